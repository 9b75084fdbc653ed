// The two passes of batch normalisation, forward and backward.
#include "loops/vector.h"

enum { BAND_ROWS = 16 };

typedef struct {
    Vec sum, product;
} Sums;

// Totals are doubles. Where the terms are too, what each addition rounds away is collected (Knuth's two-sum).
INLINE void accumulate(double *total, double *lost, double term) {
    double sum = *total + term, taken = sum - *total;
    if (SIZE == sizeof(double)) *lost += (*total - (sum - taken)) + (term - taken);
    *total = sum;
}

INLINE void restore(double *total, double lost) { *total += isfinite(lost) ? lost : 0; }

// `backward` is a constant. Lanes past the end of a row add nothing.
INLINE Sums absorbed(Sums sums, const Slab *slab, int64_t at, int64_t lanes, Vec pivot, bool backward) {
    const T *x = (const T *)slab->x + at;
    Vec d = (lanes == LANES ? load(x) : load_padded(x, lanes, pivot)) - pivot, u = d;
    if (backward) u = load_some((const T *)slab->grad + at, lanes);
    return (Sums){sums.sum + u, fused(u, d, sums.product)};
}

INLINE void sum_channel(const Slab *slab, double *sum, double *product, bool backward) {
    Vec pivot = splat(*slab->pivots);
    double lost[2] = {0};
    int64_t cols = slab->cols, together = clamp(SUM_BLOCK / cols, 1, BAND_ROWS);
    for (int64_t row = 0; row < slab->rows; row += together)
        for (int64_t col = 0; col < cols; col += SUM_BLOCK) {
            Sums chains[CHAINS] = {0};
            for (int64_t r = row; r < min(row + together, slab->rows); r++) {
                int64_t at = r * slab->pitch + col, end = at + min(cols - col, SUM_BLOCK);
                for (; at + CHAINS * LANES <= end; at += CHAINS * LANES) {
                    UNROLL
                    for (int c = 0; c < CHAINS; c++)
                        chains[c] = absorbed(chains[c], slab, at + c * LANES, LANES, pivot, backward);
                }
                for (; at < end; at += LANES)
                    chains[0] = absorbed(chains[0], slab, at, min(end - at, LANES), pivot, backward);
            }
            UNROLL
            for (int c = 1; c < CHAINS; c++) chains->sum += chains[c].sum, chains->product += chains[c].product;
            accumulate(sum, &lost[0], fold(chains->sum, plus));
            accumulate(product, &lost[1], fold(chains->product, plus));
        }
    restore(sum, lost[0]);
    restore(product, lost[1]);
}

INLINE void narrow_row(T *to, const double *from, int64_t n) {
    SIMD
    for (int64_t i = 0; i < n; i++) to[i] = from[i];
}

INLINE void sum_channels(const Slab *slab, double *sums, double *products, bool backward) {
    T pivots[MOST_CHANNELS] = {0}, band[2][MOST_CHANNELS];
    double lost[2][MOST_CHANNELS] = {0};
    int64_t cols = slab->cols;
    narrow_row(pivots, slab->pivots, cols);
    for (int64_t row = 0; row < slab->rows; row += BAND_ROWS) {
        for (int64_t col = 0; col < cols; col += LANES) {
            Sums found = {0};
            for (int64_t r = row; r < min(row + BAND_ROWS, slab->rows); r++)
                found =
                    absorbed(found, slab, r * slab->pitch + col, min(cols - col, LANES), load(pivots + col), backward);
            store(band[0] + col, found.sum);
            store(band[1] + col, found.product);
        }
        SIMD
        for (int64_t i = 0; i < cols; i++) {
            accumulate(&sums[i], &lost[0][i], band[0][i]);
            accumulate(&products[i], &lost[1][i], band[1][i]);
        }
    }
    for (int64_t i = 0; i < cols; i++) restore(&sums[i], lost[0][i]), restore(&products[i], lost[1][i]);
}

INLINE void next_channel(Slab *slab) {
    slab->out = (T *)slab->out + slab->cols, slab->x = (const T *)slab->x + slab->cols;
    if (slab->grad) slab->grad = (const T *)slab->grad + slab->cols;
    slab->pivots++, slab->slopes++, slab->shifts++, slab->gains++;
}

#define EACH_CHANNEL for (int64_t i = 0; i < slab.channels; i++, next_channel(&slab))

static void sum_slab(const Slab *given, double *sums, double *products) {
    Slab slab = *given;
    if (slab.across)
        slab.grad ? sum_channels(&slab, sums, products, true) : sum_channels(&slab, sums, products, false);
    else if (slab.grad)
        EACH_CHANNEL sum_channel(&slab, sums + i, products + i, true);
    else
        EACH_CHANNEL sum_channel(&slab, sums + i, products + i, false);
}

// `across` and `backward` are constants.
INLINE void map_rows(Slab slab, bool across, bool backward) {
    T pivots[MOST_CHANNELS], slopes[MOST_CHANNELS], shifts[MOST_CHANNELS], gains[MOST_CHANNELS];
    int64_t channels = across ? slab.cols : 1;
    narrow_row(pivots, slab.pivots, channels);
    narrow_row(slopes, slab.slopes, channels);
    narrow_row(shifts, slab.shifts, channels);
    if (backward) narrow_row(gains, slab.gains, channels);
    for (int64_t r = 0; r < slab.rows; r++)
        for (int64_t col = 0; col < slab.cols; col += LANES) {
            int64_t at = r * slab.pitch + col, lanes = min(slab.cols - col, LANES);
#define OWN(values) (across ? load_some(values + col, lanes) : splat(*values))
            Vec y = fused(load_some((const T *)slab.x + at, lanes) - OWN(pivots), OWN(slopes), OWN(shifts));
            if (backward) y = fused(load_some((const T *)slab.grad + at, lanes), OWN(gains), y);
#undef OWN
            store_some((T *)slab.out + at, y, lanes);
        }
}

static void map_slab(const Slab *given) {
    Slab slab = *given;
    if (slab.across)
        slab.grad ? map_rows(slab, true, true) : map_rows(slab, true, false);
    else if (slab.grad)
        EACH_CHANNEL map_rows(slab, false, true);
    else
        EACH_CHANNEL map_rows(slab, false, false);
}
