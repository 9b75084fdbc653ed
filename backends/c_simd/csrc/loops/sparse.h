// Loops over the entries of a sparse matrix. One that lies outside it is passed over.

enum { ENTRIES_AHEAD = 8 };

INLINE void *row_of(const Entries *entries, int operand, int64_t row) {
    return shifted(entries->operands[operand], row, 0).at;
}

// The row of the source for entry i, or NULL if that is not this task's. Operand k holds the entries' rows.
INLINE const T *source_of(const Entries *entries, int k, int64_t i, int64_t *row) {
    *row = *(const int64_t *)row_of(entries, k, i);
    int64_t column = *(const int64_t *)row_of(entries, k + 1, i);
    bool owned = entries->first <= *row && *row < entries->last && (uint64_t)column < (uint64_t)entries->sources;
    return owned ? row_of(entries, k + 2, column) : NULL;
}

// The same, which also requests a later one.
INLINE const T *next_source(const Entries *entries, int k, int64_t i, int64_t *row) {
    const T *later = source_of(entries, k, min(i + ENTRIES_AHEAD, entries->count - 1), row);
    if (later) prefetch((const char *)later, min(entries->width * SIZE, BYTES_AHEAD));
    return source_of(entries, k, i, row);
}

// out, rows, columns, source, weights
static void sparse_matmul(const Entries *given) {
    const Entries entries = *given;
    int64_t width = entries.width, row;
    for (row = entries.first; row < entries.last; row++) memset(row_of(&entries, 0, row), 0, width * SIZE);
    for (int64_t i = 0; i < entries.count; i++) {
        const T *from = next_source(&entries, 1, i, &row);
        if (!from) continue;
        T *to = row_of(&entries, 0, row), weight = *(const T *)row_of(&entries, 4, i);
        int64_t j = 0;
        for (; j + LANES <= width; j += LANES) store(to + j, load(to + j) + weight * load(from + j));
        for (; j < width; j++) to[j] += weight * from[j];
    }
}

// peaks, winners, rows, columns, source
static void sparse_max(const Entries *given) {
    const Entries entries = *given;
    int64_t width = entries.width, none = entries.count, row;
    for (row = entries.first; row < entries.last; row++) {
        T *peaks = row_of(&entries, 0, row);
        int64_t *winners = row_of(&entries, 1, row);
        for (int64_t j = 0; j < width; j++) peaks[j] = -INFINITY, winners[j] = none;
    }
    // Backwards, so that the first of equals is the last to win.
    for (int64_t i = entries.count - 1; i >= 0; i--) {
        const T *from = source_of(&entries, 2, i, &row);
        if (!from) continue;
        T *peaks = row_of(&entries, 0, row);
        int64_t *winners = row_of(&entries, 1, row);
        SIMD
        for (int64_t j = 0; j < width; j++) {
            T value = from[j], peak = peaks[j];
            int64_t winner = winners[j];
            bool wins = (value >= peak) | is_nan(value);
            peaks[j] = wins ? value : peak;
            winners[j] = wins ? i : winner;
        }
    }
}
