// Reductions of a dense row (`along`), and of the rows of a matrix into one (`across`).
#include "loops/vector.h"

enum { CHAINS = 4, SUM_BLOCK = 16 * CHAINS * LANES, AHEAD = 2048 /* bytes */ };

INLINE T added(T a, T b) { return a + b; }
INLINE T multiplied(T a, T b) { return a * b; }
INLINE Vec times(Vec a, Vec b) { return a * b; }

// `neutral` fills up the last vector. `nans` collects the lanes that have seen one.
INLINE T reduce_row(const T *x, int64_t n, T neutral, Vec (*combine)(Vec, Vec), Bits *nans) {
    Vec chains[CHAINS];
    int64_t i = 0;
    UNROLL
    for (int c = 0; c < CHAINS; c++) chains[c] = splat(neutral);
    for (; i + CHAINS * LANES <= n; i += CHAINS * LANES) {
        UNROLL
        for (int line = 0; line < CHAINS * VECTOR_BYTES; line += CACHE_LINE)
            __builtin_prefetch((const char *)(x + i) + line + AHEAD);
        UNROLL
        for (int c = 0; c < CHAINS; c++) {
            Vec next = load(x + i + c * LANES);
            chains[c] = combine(chains[c], next);
            *nans |= (Bits)(next != next);
        }
    }
    Vec all = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
    for (; i < n; i += LANES) {
        Vec next = n - i < LANES ? load_padded(x + i, n - i, splat(neutral)) : load(x + i);
        all = combine(all, next);
        *nans |= (Bits)(next != next);
    }
    return fold(all, combine);
}

INLINE T extreme_of(const T *x, int64_t n, Vec (*combine)(Vec, Vec)) {
    Bits nans = {0};
    T found = reduce_row(x, n, x[0], combine, &nans);
#if IS_FLOAT
    if (any(nans)) return NAN;
#endif
    return found;
}

static T row_max(const T *x, int64_t n) { return extreme_of(x, n, greater); }
static T row_min(const T *x, int64_t n) { return extreme_of(x, n, lesser); }

#if IS_WIDE
static T row_prod(const T *x, int64_t n) { return reduce_row(x, n, 1, times, &(Bits){0}); }

static T row_sum(const T *x, int64_t n) {
    if (n <= SUM_BLOCK) return reduce_row(x, n, 0, plus, &(Bits){0});
    int64_t half = round_up(n / 2, SUM_BLOCK);
    return row_sum(x, half) + row_sum(x + half, n - half);
}
#endif

INLINE const T *row_at(View x, int64_t row) { return (const T *)(x.at + row * x.row); }

INLINE void combine_rows(T *out, View x, int64_t rows, int64_t cols, T (*combine)(T, T)) {
    int64_t r = 1;
    memcpy(out, x.at, cols * SIZE);
    for (; r + 4 <= rows; r += 4) {
        const T *a = row_at(x, r), *b = row_at(x, r + 1), *c = row_at(x, r + 2), *d = row_at(x, r + 3);
        SIMD
        for (int64_t i = 0; i < cols; i++) out[i] = combine(out[i], combine(combine(a[i], b[i]), combine(c[i], d[i])));
    }
    for (; r < rows; r++) {
        const T *a = row_at(x, r);
        SIMD
        for (int64_t i = 0; i < cols; i++) out[i] = combine(out[i], a[i]);
    }
}

#define REDUCTION(name, combine)                                                                \
    static void name##_along(Partial out, const void *x, int64_t n, int64_t first) {            \
        *(T *)out.values = row_##name(x, n);                                                    \
    }                                                                                           \
    static void name##_across(Partial out, View x, int64_t rows, int64_t cols, int64_t first) { \
        combine_rows(out.values, x, rows, cols, combine);                                       \
    }                                                                                           \
    static void name##_merge(Partial out, Partial later, int64_t cols) {                        \
        T *a = out.values, *b = later.values;                                                   \
        SIMD                                                                                    \
        for (int64_t i = 0; i < cols; i++) a[i] = combine(a[i], b[i]);                          \
    }

REDUCTION(max, larger)
REDUCTION(min, smaller)
#if IS_WIDE
REDUCTION(sum, added)
REDUCTION(prod, multiplied)
#endif

// The position of the first element that equals `wanted`, or is NaN. The row is still in the cache.
static int64_t find(const T *x, int64_t n, T wanted) {
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        Vec next = load(x + i);
        uint64_t flags = byte_flags((Bits)((next == wanted) | (next != next)));
        if (flags) return i + __builtin_ctzll(flags) / SIZE;
    }
    while (i < n - 1 && x[i] != wanted && !is_nan(x[i])) i++;
    return min(i, n - 1);
}

INLINE bool beats_max(T later, T best) { return !(later <= best) & !is_nan(best); }
INLINE bool beats_min(T later, T best) { return !(later >= best) & !is_nan(best); }

#define KEEP_BETTER(name, values, position)                \
    SIMD                                                   \
    for (int64_t i = 0; i < cols; i++) {                   \
        T value = (values)[i], best = bests[i];            \
        int64_t here = position, there = out.positions[i]; \
        bool beats = beats_##name(value, best);            \
        bests[i] = beats ? value : best;                   \
        out.positions[i] = beats ? here : there;           \
    }

#define POSITION_REDUCTION(name)                                                                     \
    static void arg##name##_along(Partial out, const void *x, int64_t n, int64_t first) {            \
        *out.positions = first + find(x, n, *(T *)out.values = row_##name(x, n));                    \
    }                                                                                                \
    static void arg##name##_across(Partial out, View x, int64_t rows, int64_t cols, int64_t first) { \
        T *bests = memcpy(out.values, x.at, cols * SIZE);                                            \
        for (int64_t i = 0; i < cols; i++) out.positions[i] = first;                                 \
        for (int64_t r = 1; r < rows; r++) {                                                         \
            KEEP_BETTER(name, row_at(x, r), first + r)                                               \
        }                                                                                            \
    }                                                                                                \
    static void arg##name##_merge(Partial out, Partial later, int64_t cols) {                        \
        T *bests = out.values;                                                                       \
        KEEP_BETTER(name, (const T *)later.values, later.positions[i])                               \
    }

POSITION_REDUCTION(max)
POSITION_REDUCTION(min)
