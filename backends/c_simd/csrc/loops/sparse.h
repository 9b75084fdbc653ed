// Loops over the entries of a sparse matrix. One that lies outside it is passed over.

enum { ENTRIES_AHEAD = 8, LONGEST_RUN = 32, HELD_VECTORS = 8 };

INLINE void *row_of(const Entries *entries, int operand, int64_t row) {
    return shifted(entries->operands[operand], row, 0).at;
}

INLINE int64_t index_of(const Entries *entries, int operand, int64_t i) {
    return *(const int64_t *)row_of(entries, operand, i);
}

INLINE bool owns(const Entries *entries, int64_t row) { return entries->first <= row && row < entries->last; }

// The row of the source for entry i, if there is one. Operand k holds the columns, and the next is the source.
INLINE const T *source_of(const Entries *entries, int k, int64_t i) {
    int64_t column = index_of(entries, k, i);
    return (uint64_t)column < (uint64_t)entries->sources ? row_of(entries, k + 1, column) : NULL;
}

// Adds the columns from j on of n weighted rows, in order, to sums that stay in registers meanwhile.
INLINE void add_run(T *to, const T *const from[], const T *weights, int n, int64_t j, int vectors, int64_t lanes) {
    Vec sums[HELD_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) sums[v] = load_some(to + j + v * LANES, lanes);
    for (int i = 0; i < n; i++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = fused(splat(weights[i]), load_some(from[i] + j + v * LANES, lanes), sums[v]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        if (lanes == LANES)
            store(to + j + v * LANES, sums[v]);
        else
            store_part(to + j, sums[v], lanes);
    }
}

// out, rows, columns, source, weights. Neighbouring entries of one row, as those of a bag are, make a run.
static void sparse_matmul(const Entries *given) {
    const Entries entries = *given;
    int64_t width = entries.width;
    for (int64_t row = entries.first; row < entries.last; row++) memset(row_of(&entries, 0, row), 0, width * SIZE);
    for (int64_t i = 0; i < entries.count;) {
        const T *from[LONGEST_RUN];
        T weights[LONGEST_RUN];
        int64_t row = index_of(&entries, 1, i), j = 0;
        if (!owns(&entries, row)) {
            i++;
            continue;
        }
        int n = 0;
        do {
            weights[n] = *(const T *)row_of(&entries, 4, i);
            if ((from[n] = source_of(&entries, 2, i))) __builtin_prefetch(from[n++]);
        } while (++i < entries.count && n < LONGEST_RUN && index_of(&entries, 1, i) == row);
        int64_t later = index_of(&entries, 1, min(i + ENTRIES_AHEAD, entries.count - 1));
        if (owns(&entries, later)) prefetch(row_of(&entries, 0, later), min(width * SIZE, BYTES_AHEAD));
        T *to = row_of(&entries, 0, row);
        for (; j + HELD_VECTORS * LANES <= width; j += HELD_VECTORS * LANES)
            add_run(to, from, weights, n, j, HELD_VECTORS, LANES);
        for (; j + 2 * LANES <= width; j += 2 * LANES) add_run(to, from, weights, n, j, 2, LANES);
        for (; j + LANES <= width; j += LANES) add_run(to, from, weights, n, j, 1, LANES);
        if (j < width) add_run(to, from, weights, n, j, 1, width - j);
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
        const T *from = source_of(&entries, 3, i);
        if (!from || !owns(&entries, row = index_of(&entries, 2, i))) continue;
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
