// The two passes of batch normalisation, forward and backward.
#include "loops/vector.h"

enum { BAND_ROWS = 16, LEAD_ROWS = 4, PER_LINE = CACHE_LINE / SIZE };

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

INLINE void fetch_inputs(const Slab *slab, int64_t at, int vectors, bool backward) {
    UNROLL
    for (int line = 0; line < vectors * VECTOR_BYTES; line += CACHE_LINE) {
        prefetch((const char *)slab->x + at * SIZE + line, 1);
        if (backward) prefetch((const char *)slab->grad + at * SIZE + line, 1);
    }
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

// Some rows of `span` vectors, which is a constant. The next rows are more streams than the processor follows.
INLINE void sum_down(const Slab *slab, T band[2][MOST_CHANNELS], const T *pivots, int64_t row, int64_t rows,
                     int64_t col, int span, int64_t lanes, bool backward) {
    Sums found[CHAINS] = {0};
    for (int64_t at = row * slab->pitch + col; rows--; at += slab->pitch) {
        fetch_inputs(slab, at + BAND_ROWS * slab->pitch, span, backward);
        UNROLL
        for (int v = 0; v < span; v++)
            found[v] = absorbed(found[v], slab, at + v * LANES, lanes, load(pivots + col + v * LANES), backward);
    }
    UNROLL
    for (int v = 0; v < span; v++)
        store(band[0] + col + v * LANES, found[v].sum), store(band[1] + col + v * LANES, found[v].product);
}

INLINE void sum_channels(const Slab *slab, double *sums, double *products, bool backward) {
    T pivots[MOST_CHANNELS] = {0}, band[2][MOST_CHANNELS];
    double lost[2][MOST_CHANNELS] = {0};
    int64_t cols = slab->cols;
    narrow_row(pivots, slab->pivots, cols);
    for (int64_t row = 0; row < slab->rows; row += BAND_ROWS) {
        int64_t col = 0, rows = min(BAND_ROWS, slab->rows - row);
        for (; col + CHAINS * LANES <= cols; col += CHAINS * LANES)
            sum_down(slab, band, pivots, row, rows, col, CHAINS, LANES, backward);
        for (; col < cols; col += LANES)
            sum_down(slab, band, pivots, row, rows, col, 1, min(cols - col, LANES), backward);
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

typedef struct {
    T pivots[MOST_CHANNELS], slopes[MOST_CHANNELS], shifts[MOST_CHANNELS], gains[MOST_CHANNELS];
} Coefficients;

// `across` and `backward` are constants.
INLINE void map_vector(const Slab *slab, const Coefficients *by, int64_t row, int64_t col, int64_t lanes, bool across,
                       bool backward) {
    int64_t at = row * slab->pitch + col;
#define OWN(values) (across ? load_some(by->values + col, lanes) : splat(*by->values))
    Vec y = fused(load_some((const T *)slab->x + at, lanes) - OWN(pivots), OWN(slopes), OWN(shifts));
    if (backward) y = fused(load_some((const T *)slab->grad + at, lanes), OWN(gains), y);
#undef OWN
    store_some((T *)slab->out + at, y, lanes);
}

INLINE void map_rows(Slab slab, bool across, bool backward) {
    Coefficients by;
    int64_t channels = across ? slab.cols : 1, ahead = across ? LEAD_ROWS * slab.pitch : slab.ahead;
    narrow_row(by.pivots, slab.pivots, channels);
    narrow_row(by.slopes, slab.slopes, channels);
    narrow_row(by.shifts, slab.shifts, channels);
    if (backward) narrow_row(by.gains, slab.gains, channels);
    for (int64_t row = 0; row < slab.rows; row++) {
        int64_t col = 0, later = row * slab.pitch + ahead;
        for (; col + PER_LINE <= slab.cols; col += PER_LINE) {
            fetch_inputs(&slab, later + col, 1, backward);
            if (across) prefetch((char *)slab.out + (later + col) * SIZE, 1);
            UNROLL
            for (int v = 0; v < PER_LINE; v += LANES) map_vector(&slab, &by, row, col + v, LANES, across, backward);
        }
        for (; col < slab.cols; col += LANES)
            map_vector(&slab, &by, row, col, min(slab.cols - col, LANES), across, backward);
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
