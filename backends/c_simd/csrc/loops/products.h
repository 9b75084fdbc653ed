// The innermost loops of matrix products. Each element is summed in the same order, whichever block it falls in.
#pragma once

#include "loops/vector.h"

// A block of c takes three quarters of the registers.
enum { HEIGHT = 6, SPAN = REGISTERS / 8, WIDTH = SPAN * LANES, GRAIN = HAS_MASKS ? 1 : LANES };
enum { DOT_ROWS = IS_FLOAT ? REGISTERS / 16 : 1, DOT_COLS = 4 };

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

// `rows` and `cols` are constants.
INLINE void dot_block(View c, View a, View bt, int64_t k, bool add, int rows, int cols) {
    Vec sums[2][DOT_ROWS * DOT_COLS] = {0}; // of the even and of the odd vectors
    int64_t p = 0;
    for (; p + 2 * LANES <= k; p += 2 * LANES) {
        UNROLL
        for (int at = 0; at < 2 * rows * cols; at++) {
            int odd = at / (rows * cols), s = at % (rows * cols);
            Vec left = load(row_at(a, s % rows) + p + odd * LANES),
                right = load(row_at(bt, s / rows) + p + odd * LANES);
            sums[odd][s] = fused(left, right, sums[odd][s]);
        }
    }
    for (; p < k; p += LANES) {
        int64_t lanes = min(k - p, LANES);
        UNROLL
        for (int s = 0; s < rows * cols; s++) {
            Vec left = load_part(row_at(a, s % rows) + p, lanes), right = load_part(row_at(bt, s / rows) + p, lanes);
            sums[0][s] = fused(left, right, sums[0][s]);
        }
    }
    UNROLL
    for (int s = 0; s < rows * cols; s++) {
        T *out = (T *)shifted(c, s % rows, 0).at + s / rows;
        *out = fold(sums[0][s] + sums[1][s], plus) + (add ? *out : 0);
    }
}

INLINE void dot_columns(View c, View a, View bt, int64_t m, int64_t k, bool add, int cols) {
    int64_t i = 0;
    for (; i + DOT_ROWS <= m; i += DOT_ROWS) dot_block(shifted(c, i, 0), shifted(a, i, 0), bt, k, add, DOT_ROWS, cols);
    if (DOT_ROWS > 1 && i < m) dot_block(shifted(c, i, 0), shifted(a, i, 0), bt, k, add, 1, cols);
}

static void multiply_dots(View c, View a, View bt, int64_t m, int64_t n, int64_t k, bool add) {
    int64_t j = 0;
    c.col = SIZE;
    for (; j + DOT_COLS <= n; j += DOT_COLS) dot_columns(shifted(c, 0, j), a, shifted(bt, j, 0), m, k, add, DOT_COLS);
    for (; j < n; j++) dot_columns(shifted(c, 0, j), a, shifted(bt, j, 0), m, k, add, 1);
}
