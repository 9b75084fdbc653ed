// Loops that read or write the elements that indices name.

enum { ROWS_AHEAD = 4, BYTES_AHEAD = 512 }; // of the slices that are requested before their turn

// Whether an index is in bounds, after which it counts from the start. It is read once, since it may change.
INLINE bool resolve(const Table *table, int64_t *index) {
    if (__builtin_expect((uint64_t)*index < (uint64_t)table->size, true)) return true;
    return (uint64_t)(*index = table_position(table, *index)) < (uint64_t)table->size;
}

INLINE void merge_into(T *to, const T *from, int64_t n, Merge merge) {
    if (merge == REPLACE && n > 1) {
        copy_row((char *)to, (const char *)from, n * SIZE);
        return;
    }
    SIMD
    for (int64_t i = 0; i < n; i++) {
        T old = to[i], value = from[i];
#if IS_WIDE
        if (merge == KEEP_SMALLER) value = smaller(old, value);
        if (merge == KEEP_LARGER) value = larger(old, value);
#endif
        to[i] = merge == ADD ? sum_of(old, value) : value;
    }
}

// Merges the rows of the view into the table or, unless `writes`, the other way.
INLINE bool exchange(Table table, View view, const int64_t *index, int64_t n, int64_t width, Merge merge, bool writes) {
    if (width == 1) {
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < n; i++, table.at += table.step, view.at += view.row) {
            int64_t position = index[i];
            if (!resolve(&table, &position)) return false;
            T *found = (T *)(table.at + position * table.stride), *own = (T *)view.at;
            merge_into(writes ? found : own, writes ? own : found, 1, merge);
        }
        return true;
    }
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
