// The distances from many points, with a lane for each, to those of a table.
#include "loops/vector.h"

enum { OTHERS = 8, COORDINATES = 64 }; // that are taken together; and that are summed apart, for a smaller error

INLINE Vec size_of(Vec x) { return (Vec)((Bits)x & ~(Bits)splat(-0.0)); }
INLINE Vec plus_size(Vec total, Vec x) { return total + size_of(x); }

// Sizes have the order of their bits, in which NaN is the largest.
INLINE Vec larger_size(Vec best, Vec x) { return WHERE((Bits)size_of(x) > (Bits)best, size_of(x), best); }

INLINE void measure(const Bundle *rows, const Columns *all, Vec (*absorb)(Vec, Vec), Vec (*join)(Vec, Vec),
                    bool roots) {
    for (int64_t j = 0, m = all->k; j < m; j += OTHERS) {
        const T *others[OTHERS];
        Vec totals[OTHERS] = {0};
        UNROLL
        for (int o = 0; o < OTHERS; o++) others[o] = (T *)all->of[2].at + min(j + o, m - 1) * rows->n;
        for (int64_t first = 0; first < rows->n; first += COORDINATES) {
            Vec parts[OTHERS] = {0};
            for (int64_t i = first; i < min(first + COORDINATES, rows->n); i++) {
                Vec x = get(rows, 1, i);
                UNROLL
                for (int o = 0; o < OTHERS; o++) parts[o] = absorb(parts[o], x - others[o][i]);
            }
            UNROLL
            for (int o = 0; o < OTHERS; o++) totals[o] = join(totals[o], parts[o]);
        }
        UNROLL
        for (int o = 0; o < OTHERS; o++)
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
