// Weighted sums of the elements that a table names, for many rows at once, with a lane for each.
#include "loops/vector.h"

enum { TOGETHER = 4, TAPS = 64 }; // vectors that share a look at the table; taps that are summed apart

INLINE Vec finished(Vec sum, int64_t bits) {
#if IS_INTEGER
    sum = (sum + (1 << bits >> 1)) >> bits;
    return lesser(greater(sum, splat(0)), splat(UINT8_MAX));
#else
    return sum;
#endif
}

// One element of `span` vectors of rows. That is a constant, and it is 1 unless they are whole.
INLINE void weigh_taps(T *out, View x, uint64_t n, const int64_t *places, const T *weights, int64_t taps, int64_t bits,
                       int span, int64_t lanes) {
    Vec totals[TOGETHER] = {0};
    for (int64_t first = 0; first < taps; first += TAPS) {
        Vec sums[TOGETHER] = {0};
        for (int64_t t = first; t < min(first + TAPS, taps); t++) {
            uint64_t place = places[t];
            if (place >= n) continue;
            const T *row = row_at(x, place);
            UNROLL
            for (int v = 0; v < span; v++)
                sums[v] = fused(load_some(row + v * LANES, lanes), splat(weights[t]), sums[v]);
        }
        UNROLL
        for (int v = 0; v < span; v++) totals[v] += sums[v];
    }
    UNROLL
    for (int v = 0; v < span; v++) store_some(out + v * LANES, finished(totals[v], bits), lanes);
}

static void across_resample(const Columns *all) {
    int64_t n = all->n, lanes = all->lanes, taps = all->table_length / all->k, bits = clamp(all->attributes[0], 0, 30);
    const int64_t *places = (int64_t *)all->of[2].at;
    const T *weights = (T *)all->of[3].at;
    View x = {all->of[1].at, all->of[1].row, SIZE};
    for (int64_t j = 0; j < all->k; j++, places += taps, weights += taps) {
        T *out = (T *)row_at(all->of[0], j);
        int64_t lane = 0;
#define WEIGH(span, count) weigh_taps(out + lane, shifted(x, 0, lane), n, places, weights, taps, bits, span, count)
        for (; lane + TOGETHER * LANES <= lanes; lane += TOGETHER * LANES) WEIGH(TOGETHER, LANES);
        for (; lane + LANES <= lanes; lane += LANES) WEIGH(1, LANES);
        if (lane < lanes) WEIGH(1, lanes - lane);
#undef WEIGH
    }
}
