// The distances from many points, with a lane for each, to those of a table.
#include "loops/vector.h"

enum { ABREAST = 8, SUMMED_APART = 64 }; // sums that advance together; and terms, for a smaller error

INLINE Vec size_of(Vec x) { return (Vec)((Bits)x & ~(Bits)splat(-0.0)); }
INLINE Vec plus_size(Vec total, Vec x) { return total + size_of(x); }

// Sizes have the order of their bits, in which NaN is the largest.
INLINE Vec larger_size(Vec best, Vec x) { return WHERE((Bits)size_of(x) > (Bits)best, size_of(x), best); }

INLINE void measure(const Bundle *rows, const Columns *all, Vec (*absorb)(Vec, Vec), Vec (*join)(Vec, Vec),
                    bool roots) {
    for (int64_t j = 0, m = all->k; j < m; j += ABREAST) {
        const T *others[ABREAST];
        Vec totals[ABREAST] = {0};
        UNROLL
        for (int o = 0; o < ABREAST; o++) others[o] = (T *)all->of[2].at + min(j + o, m - 1) * rows->n;
        for (int64_t first = 0; first < rows->n; first += SUMMED_APART) {
            Vec parts[ABREAST] = {0};
            for (int64_t i = first; i < min(first + SUMMED_APART, rows->n); i++) {
                Vec x = get(rows, 1, i);
                UNROLL
                for (int o = 0; o < ABREAST; o++) parts[o] = absorb(parts[o], x - others[o][i]);
            }
            UNROLL
            for (int o = 0; o < ABREAST; o++) totals[o] = join(totals[o], parts[o]);
        }
        UNROLL
        for (int o = 0; o < ABREAST; o++)
            if (j + o < m) set(rows, j + o, roots ? root(totals[o]) : totals[o]);
    }
}

INLINE void bundle_distances(const Bundle *rows, const Columns *all, void *state) {
    if (all->attributes[0] == 2)
        measure(rows, all, plus_square, plus, true);
    else if (all->attributes[0] == 1)
        measure(rows, all, plus_size, plus, false);
    else
        measure(rows, all, larger_size, larger_size, false);
}

ACROSS(distances)

// The operands are out, x, the weights and the others. Several coordinates are summed together.
INLINE void pull_together(const Bundle *rows, const Columns *all, bool by_sign) {
    for (int64_t i = 0, n = rows->n, m = all->table_length / n; i < n; i += ABREAST) {
        Vec x[ABREAST], totals[ABREAST] = {0};
        int64_t at[ABREAST];
        UNROLL
        for (int c = 0; c < ABREAST; c++) x[c] = get(rows, 1, at[c] = min(i + c, n - 1));
        for (int64_t first = 0; first < m; first += SUMMED_APART) {
            Vec parts[ABREAST] = {0};
            for (int64_t j = first; j < min(first + SUMMED_APART, m); j++) {
                Vec weight = get(rows, 2, j);
                UNROLL
                for (int c = 0; c < ABREAST; c++) {
                    Vec gap = x[c] - ((const T *)all->of[3].at)[j * n + at[c]];
                    if (by_sign) gap = WHERE(gap > 0, splat(1), WHERE(gap < 0, splat(-1), splat(0)));
                    parts[c] = fused(gap, weight, parts[c]);
                }
            }
            UNROLL
            for (int c = 0; c < ABREAST; c++) totals[c] += parts[c];
        }
        UNROLL
        for (int c = 0; c < ABREAST; c++) set(rows, at[c], totals[c]);
    }
}

INLINE void bundle_distances_backward(const Bundle *rows, const Columns *all, void *state) {
    all->attributes[0] == 1 ? pull_together(rows, all, true) : pull_together(rows, all, false);
}

ACROSS(distances_backward)
