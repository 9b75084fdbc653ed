// Loops that read or write the elements that indices name.

enum { ROWS_AHEAD = 4, BYTES_AHEAD = 512 }; // of the slices that are requested before their turn

// Whether an index is in bounds, after which it counts from the start. It is read once, since it may change.
INLINE bool resolve(const Table *table, int64_t *index) {
    if (__builtin_expect((uint64_t)*index < (uint64_t)table->size, true)) return true;
    return (uint64_t)(*index = table_position(table, *index)) < (uint64_t)table->size;
}

INLINE T merged(T old, T value, Merge merge) {
#if IS_WIDE
    if (merge == KEEP_SMALLER) return smaller(old, value);
    if (merge == KEEP_LARGER) return larger(old, value);
#endif
    return merge == ADD ? sum_of(old, value) : value;
}

INLINE void merge_into(T *to, const T *from, int64_t n, Merge merge) {
    if (merge == REPLACE && n > 1) {
        copy_row((char *)to, (const char *)from, n * SIZE);
        return;
    }
    SIMD
    for (int64_t i = 0; i < n; i++) to[i] = merged(to[i], from[i], merge);
}

// Without a branch: an index outside the range sets the top bit of one of the differences.
static bool within(const Table *table, const int64_t *index, int64_t n) {
    int64_t low = table->wrap ? -table->size : 0, high = table->size - 1, signs = 0;
    _Pragma("omp simd reduction(| : signs)") for (int64_t i = 0; i < n; i++) signs |=
        (index[i] - low) | (high - index[i]);
    return signs >= 0;
}

INLINE bool exchange_each(Table table, View view, const int64_t *index, int64_t n, Merge merge, bool writes) {
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < n; i++) {
        int64_t position = index[i];
        if (!resolve(&table, &position)) return false;
        T *found = (T *)(table.at + i * table.step + position * table.stride), *own = (T *)(view.at + i * view.row);
        *(writes ? found : own) = writes ? merged(*found, *own, merge) : *found;
    }
    return true;
}

// Merges the rows of the view into the table or, unless `writes`, the other way.
INLINE bool exchange(Table table, View view, const int64_t *index, int64_t n, int64_t width, Merge merge, bool writes) {
    if (width == 1 && !table.step && table.stride == SIZE) { // as constants, these make the loop half as long
        table.step = 0, table.stride = SIZE;
        if (view.row == SIZE) return exchange_each(table, (View){view.at, SIZE}, index, n, merge, writes);
        if (writes && !view.row)
            return exchange_each(table, (View){(char *)(T[]){*(T *)view.at}}, index, n, merge, true);
    }
    if (width == 1) return exchange_each(table, view, index, n, merge, writes);
    for (int64_t i = 0; i < n; i++, table.at += table.step, view.at += view.row) {
        int64_t position = index[i], later = index[min(i + ROWS_AHEAD, n - 1)];
        if (!resolve(&table, &position)) return false;
        if (!table.step && resolve(&table, &later))
            prefetch(table.at + later * table.stride, min(width * SIZE, BYTES_AHEAD));
        T *found = (T *)(table.at + position * table.stride), *own = (T *)view.at;
        merge_into(writes ? found : own, writes ? own : found, width, merge);
    }
    return true;
}

static bool gather(View out, Table source, const int64_t *index, int64_t n, int64_t width) {
    return exchange(source, out, index, n, width, REPLACE, false);
}

static bool scatter(Table target, View values, const int64_t *index, int64_t n, int64_t width, Merge merge) {
#if IS_WIDE
    if (merge == KEEP_SMALLER) return exchange(target, values, index, n, width, KEEP_SMALLER, true);
    if (merge == KEEP_LARGER) return exchange(target, values, index, n, width, KEEP_LARGER, true);
#endif
    if (merge == ADD) return exchange(target, values, index, n, width, ADD, true);
    return exchange(target, values, index, n, width, REPLACE, true);
}
