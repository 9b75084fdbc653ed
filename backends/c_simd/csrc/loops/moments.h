// The variance, from moments that are found for each leaf about a pivot near its mean, and then merged by Chan's
// formula.
#include "loops/vector.h"

// The mean is pivot + offset. Keeping the two apart keeps the digits that a large mean would round away.
typedef struct {
    double pivot, offset, squares, count;
} Moments;

enum { MOST_MOMENTS = PARTIAL_BYTES / sizeof(Moments), SAMPLE_LENGTH = 64 };

// From the sum of the deviations from a pivot that is near the mean, and the sum of their squares.
INLINE Moments moments(double pivot, double sum, double squares, double count) {
    return (Moments){pivot, sum / count, squares - sum * (sum / count), count};
}

// Returns the sum of x - pivot, and adds that of their squares to `squares`.
INLINE double deviations(const T *x, int64_t n, T pivot, double *squares) {
    double total = 0;
    for (int64_t i = 0; i < n;) {
        Vec sums[CHAINS] = {0}, powers[CHAINS] = {0};
        int64_t end = min(i + SUM_BLOCK, n);
        for (; i + CHAINS * LANES <= end; i += CHAINS * LANES) {
            UNROLL
            for (int line = 0; line < CHAINS * VECTOR_BYTES; line += CACHE_LINE)
                __builtin_prefetch((const char *)(x + i) + line + AHEAD);
            UNROLL
            for (int c = 0; c < CHAINS; c++) {
                Vec d = load(x + i + c * LANES) - pivot;
                sums[c] += d, powers[c] = fused(d, d, powers[c]);
            }
        }
        for (; i < end; i += LANES) {
            Vec d = load_padded(x + i, min(end - i, LANES), splat(pivot)) - pivot;
            sums[0] += d, powers[0] = fused(d, d, powers[0]);
        }
        total += fold((sums[0] + sums[1]) + (sums[2] + sums[3]), plus);
        *squares += fold((powers[0] + powers[1]) + (powers[2] + powers[3]), plus);
    }
    return total;
}

static void variance_along(Partial out, const void *row, int64_t n, int64_t first) {
    const T *x = row;
    int64_t some = min(n, SAMPLE_LENGTH);
    double squares = 0;
    T pivot = x[0] + deviations(x, some, x[0], &(double){0}) / some;
    double sum = deviations(x, n, pivot, &squares);
    if (!(sum * (sum / n) <= squares / 8)) { // the pivot is so far from the mean that digits would be lost
        pivot += sum / n, squares = 0;
        sum = deviations(x, n, pivot, &squares);
    }
    *(Moments *)out.values = moments(pivot, sum, squares, n);
}

static void variance_across(Partial out, View x, int64_t rows, int64_t cols, int64_t first) {
    T pivots[MOST_MOMENTS], sums[MOST_MOMENTS], squares[MOST_MOMENTS];
    memcpy(pivots, x.at, cols * SIZE);
    for (int pass = 0; pass < 2; pass++) {
        SIMD
        for (int64_t i = 0; i < cols; i++) pivots[i] += pass ? sums[i] / rows : 0, sums[i] = squares[i] = 0;
        for (int64_t r = 0; r < rows; r++) {
            const T *row = row_at(x, r);
            SIMD
            for (int64_t i = 0; i < cols; i++) {
                T d = row[i] - pivots[i];
                sums[i] += d, squares[i] += d * d;
            }
        }
    }
    for (int64_t i = 0; i < cols; i++) ((Moments *)out.values)[i] = moments(pivots[i], sums[i], squares[i], rows);
}

static void variance_merge(Partial out, Partial later, int64_t cols) {
    for (Moments *a = out.values, *b = later.values; cols--; a++, b++) {
        double gap = (b->pivot - a->pivot) + (b->offset - a->offset), share = b->count / (a->count + b->count);
        a->squares += b->squares + gap * share * gap * a->count;
        a->offset += gap * share;
        a->count += b->count;
    }
}

static void variance_finish(void *values, int64_t cols) {
    for (int64_t i = 0; i < cols; i++) {
        Moments found = ((Moments *)values)[i];
        ((T *)values)[i] = found.squares < 0 ? 0 : found.squares / found.count;
    }
}
