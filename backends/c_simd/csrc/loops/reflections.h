// Householder reflections, with LAPACK's choice of signs, and plane rotations.
#pragma once

#include "loops/interleaved.h"
#include "loops/products.h"

enum { FEW_ELEMENTS = 8 }; // are quicker one by one, since a load waits for a masked store to finish

static void scale_row(void *x, int64_t n, double factor) {
    SIMD
    for (int64_t i = 0; i < n; i++) ((T *)x)[i] *= (T)factor;
}

// Of x with a constant `count` of rows. In blocks, so that a tall column is summed about as well as a short one.
INLINE void inner_products(double *totals, const T *x, View rows, int64_t n, int count) {
    enum { BLOCK = 2048 };
    rows.col = SIZE;
    for (int r = 0; r < count; r++) {
        totals[r] = 0;
        for (int64_t i = 0; n <= FEW_ELEMENTS && i < n; i++) totals[r] += (double)x[i] * row_at(rows, r)[i];
    }
    for (int64_t i = 0; n > FEW_ELEMENTS && i < n; i += BLOCK) {
        T sums[DOT_COLS];
        dot_block(fused, DTYPE, (View){(char *)sums, .col = SIZE}, (View){(char *)(x + i)}, shifted(rows, 0, i),
                  DOT_COLS * rows.row, min(BLOCK, n - i), 0, 1, count);
        for (int r = 0; r < count; r++) totals[r] += sums[r];
    }
}

static double largest_magnitude(View rows, int64_t count, int64_t n) {
    Vec peaks = splat(0);
    Bits unknown = {0};
    for (; count; count--, rows.at += rows.row)
        for (int64_t i = 0; i < n; i += LANES) {
            Vec some = load_some((T *)rows.at + i, min(n - i, LANES));
            peaks = greater(absolute(some), peaks);
            unknown |= either_nan(some, some);
        }
    return any(unknown) ? NAN : fold(peaks, greater);
}

static double householder(void *column, int64_t n) {
    T *x = column, below = 0;
    if (n > FEW_ELEMENTS)
        below = largest_magnitude((View){(char *)(x + 1)}, 1, n - 1);
    else
        for (int64_t i = 1; i < n; i++) below = larger(below, MATH(fabs)(x[i]));
    if (below == 0) return 0;
    // Squares that might overflow or underflow are avoided by an exact change of scale.
    int exponent = 0;
    T peak = larger(below, MATH(fabs)(x[0]));
    if (isfinite(peak) && (peak < 0x1p-30f || peak > 0x1p30f)) {
        MATH(frexp)(peak, &exponent);
        for (int64_t i = 0; i < n; i++) x[i] = MATH(ldexp)(x[i], -exponent);
    }
    double squares;
    inner_products(&squares, x + 1, (View){(char *)(x + 1)}, n - 1, 1);
    double alpha = x[0], beta = -copysign(sqrt(alpha * alpha + squares), alpha);
    scale_row(x + 1, n - 1, 1 / (alpha - beta));
    x[0] = exponent ? ldexp(beta, exponent) : beta;
    return (beta - alpha) / beta;
}

// `count` is a constant.
INLINE void reflect_some(View rows, int count, const T *v, int64_t n, double tau) {
    double products[DOT_COLS];
    T *x[DOT_COLS], weights[DOT_COLS];
    inner_products(products, v + 1, (View){rows.at + SIZE, rows.row}, n - 1, count);
    UNROLL
    for (int r = 0; r < count; r++) {
        x[r] = (T *)(rows.at + r * rows.row);
        x[r][0] -= weights[r] = tau * (x[r][0] + products[r]);
    }
    int64_t i = 1;
    for (; i + LANES <= n; i += LANES) {
        Vec some = load(v + i);
        UNROLL
        for (int r = 0; r < count; r++) store(x[r] + i, fused(splat(-weights[r]), some, load(x[r] + i)));
    }
    for (; n - i <= FEW_ELEMENTS && i < n; i++) {
        UNROLL
        for (int r = 0; r < count; r++) x[r][i] -= weights[r] * v[i];
    }
    for (int r = 0; i < n && r < count; r++)
        store_part(x[r] + i, fused(splat(-weights[r]), load_part(v + i, n - i), load_part(x[r] + i, n - i)), n - i);
}

static void reflect(View rows, int64_t count, const void *vector, int64_t n, double tau) {
    if (tau == 0) return;
    for (; count >= DOT_COLS; count -= DOT_COLS, rows.at += DOT_COLS * rows.row)
        reflect_some(rows, DOT_COLS, vector, n, tau);
    for (; count; count--, rows.at += rows.row) reflect_some(rows, 1, vector, n, tau);
}

// `count` is a constant.
INLINE void reflect_symmetric_rows(View rows, void *const vectors[4], int64_t row, int count, int64_t start,
                                   int64_t n) {
    const T *v = vectors[0], *w = vectors[1], *u = vectors[2];
    Vec own_v[DOT_COLS], own_w[DOT_COLS], sums[DOT_COLS];
    UNROLL
    for (int r = 0; r < count; r++) own_v[r] = splat(-v[row + r]), own_w[r] = splat(-w[row + r]), sums[r] = splat(0);
    for (int64_t i = start; i < n; i += LANES) {
        Vec some_v = load(v + i), some_w = load(w + i), some_u = load(u + i);
        UNROLL
        for (int r = 0; r < count; r++) {
            T *at = (T *)(rows.at + (row + r) * rows.row) + i;
            Vec x = fused(own_v[r], some_w, fused(own_w[r], some_v, load(at)));
            store(at, x);
            sums[r] = fused(x, some_u, sums[r]);
        }
    }
    UNROLL
    for (int r = 0; r < count; r++) ((T *)vectors[3])[row + r] = fold(sums[r], plus);
}

static void reflect_symmetric(View rows, void *const vectors[4], int64_t first, int64_t last, int64_t n) {
    int64_t row = first, start = first / LANES * LANES;
    for (; row + DOT_COLS <= last; row += DOT_COLS) reflect_symmetric_rows(rows, vectors, row, DOT_COLS, start, n);
    for (; row < last; row++) reflect_symmetric_rows(rows, vectors, row, 1, start, n);
}

typedef struct {
    T cos, sin, minus_sin;
} Turn;

// `span` is a constant. What one rotation leaves for the next stays in the registers.
INLINE void rotate_columns(View rows, const Turn *rotations, int64_t count, int span) {
    Vec carried[4];
    UNROLL
    for (int j = 0; j < span; j++) carried[j] = load(rows.at + j * VECTOR_BYTES);
    for (int64_t i = 0; i < count; i++, rows.at += rows.row) {
        Vec cos = splat(rotations[i].cos), sin = splat(rotations[i].sin), minus_sin = splat(rotations[i].minus_sin);
        UNROLL
        for (int j = 0; j < span; j++) {
            Vec next = load(rows.at + rows.row + j * VECTOR_BYTES);
            store(rows.at + j * VECTOR_BYTES, fused(cos, carried[j], sin * next));
            carried[j] = fused(minus_sin, carried[j], cos * next);
        }
    }
    UNROLL
    for (int j = 0; j < span; j++) store(rows.at + j * VECTOR_BYTES, carried[j]);
}

static void rotate_rows(View rows, int64_t n, const Rotation *rotations, int64_t count) {
    enum { BLOCK = 64 };
    Turn block[BLOCK];
    rows.col = SIZE;
    for (; count > 0; count -= BLOCK, rotations += BLOCK, rows.at += BLOCK * rows.row) {
        int64_t some = min(count, BLOCK), j = 0;
        for (int64_t i = 0; i < some; i++) block[i] = (Turn){rotations[i].cos, rotations[i].sin, -rotations[i].sin};
        for (; n - j > 3 * LANES; j += 4 * LANES) rotate_columns(shifted(rows, 0, j), block, some, 4);
        for (; n - j > LANES; j += 2 * LANES) rotate_columns(shifted(rows, 0, j), block, some, 2);
        if (j < n) rotate_columns(shifted(rows, 0, j), block, some, 1);
    }
}
