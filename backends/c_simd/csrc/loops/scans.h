// Loops from a row to a row as long: running sums, products and extremes, softmax, and counting.
#include "loops/vector.h"

#if IS_INTEGER
static void row_iota(const Row *row) {
    T *out = row->out;
    int64_t n = row->k;
    SIMD
    for (int64_t i = 0; i < n; i++) out[i] = i;
}

static void row_cumsum(const Row *row) {
    T sum = 0, *out = row->out;
    const T *x = row->x;
    for (int64_t i = 0, n = row->n; i < n; i++) out[i] = sum += x[i];
}
#endif

#if !FOR_float32
static void row_cumprod(const Row *row) {
    T product = 1, *out = row->out;
    const T *x = row->x;
    for (int64_t i = 0, n = row->n; i < n; i++) out[i] = product *= x[i];
}
#endif

INLINE void running_extreme(const Row *row, T (*choose)(T, T)) {
    const T *x = row->x;
    T best = x[0], *out = row->out;
    for (int64_t i = 0, n = row->n; i < n; i++) out[i] = best = choose(best, x[i]);
}

static void row_cummax(const Row *row) { running_extreme(row, larger); }
static void row_cummin(const Row *row) { running_extreme(row, smaller); }

INLINE void follow_leader(const Row *row, bool largest) {
    const T *x = row->x;
    T best = x[0], *values = row->out;
    int64_t leader = 0, *positions = row->second_out, i = 0, n = row->n;
    for (; i < n; i++) {
        // A whole vector in which the lead does not change is usual, and needs no order.
        for (; i % LANES == 0 && i + LANES <= n; i += LANES) {
            if (ANY(~(largest ? load(x + i) < best : load(x + i) > best))) break;
            store(values + i, splat(best));
            SIMD
            for (int lane = 0; lane < LANES; lane++) positions[i + lane] = leader;
        }
        if (i == n) return;
        bool leads = (largest ? x[i] >= best : x[i] <= best) | is_nan(x[i]);
        values[i] = best = leads ? x[i] : best;
        positions[i] = leader = leads ? i : leader;
    }
}

static void row_running_extreme(const Row *row) {
    row->attributes[0] ? follow_leader(row, true) : follow_leader(row, false);
}

#if IS_FLOAT
// Of elements that have a constant number of `parts`. Each step's rounding error is found by Knuth's two-sum, and added
// back, unless the sums are wider than the elements anyway.
INLINE void running_sums(const Row *row, int parts) {
    double sums[] = {-0.0, -0.0}, lost[] = {-0.0, -0.0};
    T *out = row->out;
    const T *x = row->x;
    for (int64_t i = 0, n = row->n; i < n; i++, x += parts, out += parts) {
        UNROLL
        for (int p = 0; p < parts; p++) {
            double next = sums[p] + x[p], added = next - sums[p];
            lost[p] += (sums[p] - (next - added)) + (x[p] - added);
            out[p] = ITEM_BITS < 64 || isnan(lost[p]) ? next : next + lost[p];
            sums[p] = next;
        }
    }
}

static void row_complex_cumsum(const Row *row) { running_sums(row, 2); }
#endif

#if FOR_float32
// Each sum is relative to the peak so far, and kept in float64. The exponentials and logarithms are taken in between.
static void row_logcumsumexp(const Row *row) {
    enum { BLOCK = 256 };
    _Alignas(VECTOR_BYTES) T peaks[BLOCK + LANES + 1] = {-INFINITY}, terms[BLOCK + LANES] = {0};
    double sum = 0;
    for (int64_t start = 0; start < row->n; start += BLOCK) {
        int64_t n = min(BLOCK, row->n - start);
        const T *x = (const T *)row->x + start;
        T *out = (T *)row->out + start, peak = peaks[0];
        for (int64_t i = 0; i < n; i++) peaks[i + 1] = peak = x[i] > peak ? x[i] : peak;
        for (int64_t i = 0; i < n; i += LANES) {
            Vec next = load_some(x + i, min(n - i, LANES)), own = load(peaks + i + 1);
            store(terms + i, exp_of(WHERE(next == own, splat(0), next - own))); // equal infinities have no difference
        }
        for (int64_t i = 0; i < n; i++) {
            if (peaks[i + 1] > peaks[i]) sum *= exp((double)peaks[i] - peaks[i + 1]);
            terms[i] = sum += terms[i];
        }
        for (int64_t i = 0; i < n; i += LANES)
            store_some(out + i, load(peaks + i + 1) + log_of(load(terms + i)), min(n - i, LANES));
        peaks[0] = peak;
    }
}
#endif

#if FOR_float64
static void row_cumsum(const Row *row) { running_sums(row, 1); }

// The last lane of the lower half of each block of 2 * half lanes, for the lanes of its upper half.
#define MIDDLE(i, half) ((i) & (half) ? ((i) & -(half)) - 1 : (i))
#define LAST(i, x) (LANES - 1)
#define IN_UPPER(i, half) ((i) & (half) ? UINT64_MAX : 0)
#define CARRIED(x, half) (Vec)((Bits)SHUFFLE(x, x, MIDDLE, half) & (Bits){EACH_LANE(IN_UPPER, half)})

INLINE Vec running_sum(Vec x, Vec *before) {
    x += CARRIED(x, 1);
    if (LANES > 2) x += CARRIED(x, 2);
    if (LANES > 4) x += CARRIED(x, 4);
    Vec sums = x + *before;
    *before += SHUFFLE(x, x, LAST, );
    return sums;
}

// float32 is summed in float64, so each sum is as good as correctly rounded.
static void row_single_cumsum(const Row *row) {
    float *out = row->out;
    const float *x = row->x;
    int64_t i = 0, n = row->n;
    Vec before = {0};
    for (; i + LANES <= n; i += LANES) store_singles(out + i, running_sum(load_singles(x + i, LANES), &before), LANES);
    for (double sum = before[0]; i < n; i++) out[i] = sum += x[i];
}

#define CARRIED_FACTOR(x, half) blend((Bits){EACH_LANE(IN_UPPER, half)}, SHUFFLE(x, x, MIDDLE, half), splat(1))

static void row_single_cumprod(const Row *row) {
    float *out = row->out;
    const float *given = row->x;
    int64_t i = 0, n = row->n;
    Vec before = splat(1);
    for (; i + LANES <= n; i += LANES) {
        Vec x = load_singles(given + i, LANES);
        x *= CARRIED_FACTOR(x, 1);
        if (LANES > 2) x *= CARRIED_FACTOR(x, 2);
        if (LANES > 4) x *= CARRIED_FACTOR(x, 4);
        store_singles(out + i, x * before, LANES);
        before *= SHUFFLE(x, x, LAST, );
    }
    for (double product = before[0]; i < n; i++) out[i] = product *= given[i];
}

static void row_discounted_sums(const Row *row) {
    const T *x = row->x, *factors = row->others[0];
    T *out = row->out, sum = out[row->n - 1] = x[row->n - 1];
    for (int64_t i = row->n - 2; i >= 0; i--) out[i] = sum = x[i] + factors[i] * sum;
}

// The first lane of the upper half of each block of 2 * half lanes.
#define AFTER_MIDDLE(i, half) ((((i) & -(half)) | (half)) % LANES)

// Each lane stands for the steps from the end of its block down to it: sum -> terms + factors * sum.
#define JOIN_STEPS(half)                                                                               \
    do {                                                                                               \
        Bits upper = {EACH_LANE(IN_UPPER, half)};                                                      \
        terms = blend(upper, terms, fused(factors, SHUFFLE(terms, terms, AFTER_MIDDLE, half), terms)); \
        factors = blend(upper, factors, factors * SHUFFLE(factors, factors, AFTER_MIDDLE, half));      \
    } while (0)

static void row_single_discounted_sums(const Row *row) {
    const float *x = row->x, *given = row->others[0];
    float *out = row->out;
    int64_t i = row->n - 1;
    double sum = out[i] = x[i];
    while (i % LANES) i--, out[i] = sum = x[i] + given[i] * sum;
    for (Vec later = splat(sum); (i -= LANES) >= 0;) {
        Vec terms = load_singles(x + i, LANES), factors = load_singles(given + i, LANES);
        JOIN_STEPS(1);
        if (LANES > 2) JOIN_STEPS(2);
        if (LANES > 4) JOIN_STEPS(4);
        store_singles(out + i, fused(factors, later, terms), LANES);
        later = fused(splat(factors[0]), later, splat(terms[0]));
    }
}
#endif

#if IS_FLOAT
// Writes exp(x - peak) to the output, and returns its sum.
static T exponentiate(const Row *row, T peak) {
    T *out = row->out;
    const T *x = row->x;
    int64_t i = 0, n = row->n;
    for (; i + LANES <= n; i += LANES) store(out + i, exp_of(load(x + i) - peak));
    if (i < n) store_part(out + i, exp_of(load_padded(x + i, n - i, splat(peak)) - peak), n - i);
    return row_sum(out, n);
}

static void row_softmax(const Row *row) {
    int64_t n = row->n;
    T *out = row->out, scale = 1 / exponentiate(row, row_max(row->x, n));
    SIMD
    for (int64_t i = 0; i < n; i++) out[i] *= scale;
}

static void row_log_softmax(const Row *row) {
    int64_t n = row->n;
    const T *x = row->x;
    T *out = row->out, peak = row_max(x, n), excess = MATH(log)(exponentiate(row, peak));
    SIMD
    for (int64_t i = 0; i < n; i++) out[i] = (x[i] - peak) - excess;
}

// The slope and the loss of one row, from its target and from what both are divided by.
static void row_cross_entropy(const Row *row) {
    int64_t n = row->n, target = *(const int64_t *)row->others[0];
    const T *x = row->x, divisor = *(const int64_t *)row->others[1];
    T *slope = row->out, *loss = row->second_out;
    if (target == row->attributes[0]) {
        memset(slope, 0, n * SIZE);
        *loss = 0 / divisor; // the mean of no rows is NaN
        return;
    }
    T peak = row_max(x, n), total = exponentiate(row, peak), scale = 1 / (total * divisor);
    T shortfall = (slope[target] / total - 1) / divisor;
    *loss = (MATH(log)(total) - (x[target] - peak)) / divisor;
    SIMD
    for (int64_t i = 0; i < n; i++) slope[i] *= scale;
    slope[target] = shortfall;
}

static void row_softmax_backward(const Row *row) {
    int64_t n = row->n;
    const T *grad = row->x, *y = row->others[0];
    T *out = row->out;
    SIMD
    for (int64_t i = 0; i < n; i++) out[i] = grad[i] * y[i];
    T mean = row_sum(out, n);
    SIMD
    for (int64_t i = 0; i < n; i++) out[i] = (grad[i] - mean) * y[i];
}

static void row_log_softmax_backward(const Row *row) {
    const T *grad = row->x, *y = row->others[0];
    int64_t i = 0, n = row->n;
    T *out = row->out, total = row_sum(grad, n);
    for (; i + LANES <= n; i += LANES) store(out + i, load(grad + i) - exp_of(load(y + i)) * total);
    if (i < n) store_part(out + i, load_part(grad + i, n - i) - exp_of(load_part(y + i, n - i)) * total, n - i);
}
#endif
