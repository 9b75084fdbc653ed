// The innermost loops of matrix products. Each element is summed in the same order, whichever block it falls in.
#pragma once

#include "loops/vector.h"

// A block of c takes three quarters of the registers.
enum { HEIGHT = 6, SPAN = REGISTERS / 8, WIDTH = SPAN * LANES, GRAIN = HAS_MASKS ? 1 : LANES, DOTS = 4 };

typedef Vec MultiplyAdd(Vec a, Vec b, Vec c);

// `multiply_add`, `height` and `span` are constants. A block of one vector may have fewer `lanes`.
INLINE void multiply_block(MultiplyAdd *multiply_add, View c, View a, View b, int64_t k, bool add, int height, int span,
                           int64_t lanes) {
    Vec sums[HEIGHT][SPAN];
    UNROLL
    for (int i = 0; i < height; i++) {
        __builtin_prefetch(c.at + i * c.row, 1);
        UNROLL
        for (int j = 0; j < span; j++) sums[i][j] = splat(0);
    }
    _Pragma("GCC unroll 2") for (int64_t p = 0; p < k; p++) {
        Vec right[SPAN];
        UNROLL
        for (int j = 0; j < span; j++)
            right[j] =
                span == 1 && HAS_MASKS ? load_part(b.at + p * b.row, lanes) : load(b.at + p * b.row + j * VECTOR_BYTES);
        UNROLL
        for (int i = 0; i < height; i++) {
            T left; // a pair of bfloat16 may be misaligned
            memcpy(&left, a.at + i * a.row + p * a.col, SIZE);
            UNROLL
            for (int j = 0; j < span; j++) sums[i][j] = multiply_add(splat(left), right[j], sums[i][j]);
        }
    }
    UNROLL
    for (int i = 0; i < height; i++) {
        UNROLL
        for (int j = 0; j < span; j++) {
            char *out = c.at + i * c.row + j * VECTOR_BYTES;
            if (lanes == LANES)
                store(out, add ? load(out) + sums[i][j] : sums[i][j]);
            else
                store_part(out, add ? load_part(out, lanes) + sums[i][j] : sums[i][j], lanes);
        }
    }
}

INLINE void multiply_rows(MultiplyAdd *multiply_add, View c, View a, View b, int64_t panel, int64_t n, int64_t k,
                          bool add, int height) {
    for (; n >= WIDTH; n -= WIDTH, c.at += WIDTH * SIZE, b.at += panel)
        multiply_block(multiply_add, c, a, b, k, add, height, SPAN, LANES);
    if (SPAN > 2 && n >= 2 * LANES) {
        multiply_block(multiply_add, c, a, b, k, add, height, 2, LANES);
        n -= 2 * LANES, c.at += 2 * VECTOR_BYTES, b.at += 2 * VECTOR_BYTES;
    }
    for (; n > 0; n -= LANES, c.at += VECTOR_BYTES, b.at += VECTOR_BYTES)
        multiply_block(multiply_add, c, a, b, k, add, height, 1, min(n, LANES));
}

INLINE void multiply_strip_by(MultiplyAdd *multiply_add, View c, View a, View b, int64_t panel, int64_t m, int64_t n,
                              int64_t k, bool add) {
    for (int64_t rows; m; m -= rows, c = shifted(c, rows, 0), a = shifted(a, rows, 0)) {
        if (m == HEIGHT)
            multiply_rows(multiply_add, c, a, b, panel, n, k, add, rows = HEIGHT);
        else if (m >= 4)
            multiply_rows(multiply_add, c, a, b, panel, n, k, add, rows = 4);
        else if (m >= 2)
            multiply_rows(multiply_add, c, a, b, panel, n, k, add, rows = 2);
        else
            multiply_rows(multiply_add, c, a, b, panel, n, k, add, rows = 1);
    }
}

static void multiply_strip(View c, View a, View b, int64_t panel, int64_t m, int64_t n, int64_t k, bool add) {
    multiply_strip_by(fused, c, (View){a.at, a.row, SIZE}, b, panel, m, n, k, add);
}

#if IS_FLOAT
static void multiply_column_strip(View c, View a, View b, int64_t panel, int64_t m, int64_t n, int64_t k, bool add) {
    multiply_strip_by(fused, c, (View){a.at, SIZE, a.col}, b, panel, m, n, k, add);
}
#endif

INLINE void dot_rows(T *c, const T *a, View bt, int64_t k, bool add, int count) {
    Vec even[DOTS] = {0}, odd[DOTS] = {0};
    int64_t p = 0;
    for (; p + 2 * LANES <= k; p += 2 * LANES) {
        UNROLL
        for (int j = 0; j < count; j++) {
            even[j] = fused(load(a + p), load(row_at(bt, j) + p), even[j]);
            odd[j] = fused(load(a + p + LANES), load(row_at(bt, j) + p + LANES), odd[j]);
        }
    }
    for (; p < k; p += LANES) {
        int64_t lanes = min(k - p, LANES);
        UNROLL
        for (int j = 0; j < count; j++)
            even[j] = fused(load_part(a + p, lanes), load_part(row_at(bt, j) + p, lanes), even[j]);
    }
    UNROLL
    for (int j = 0; j < count; j++) c[j] = fold(even[j] + odd[j], plus) + (add ? c[j] : 0);
}

static void multiply_dots(void *c, const void *a, View bt, int64_t n, int64_t k, bool add) {
    int64_t j = 0;
    for (; j + DOTS <= n; j += DOTS) dot_rows((T *)c + j, a, shifted(bt, j, 0), k, add, DOTS);
    for (; j < n; j++) dot_rows((T *)c + j, a, shifted(bt, j, 0), k, add, 1);
}
