// Householder reflections, with LAPACK's choice of signs, and plane rotations.
#pragma once

#include "loops/interleaved.h"
#include "loops/products.h"

enum { FEW_ELEMENTS = 8 }; // are quicker one by one, since a load waits for a masked store to finish

static void scale_row(void *x, int64_t n, double factor) {
    SIMD
    for (int64_t i = 0; i < n; i++) ((T *)x)[i] *= (T)factor;
}

// In blocks, so that a tall column is summed about as well as a short one.
static double inner_product(const T *x, const T *y, int64_t n) {
    enum { BLOCK = 2048 };
    double total = 0;
    if (n <= FEW_ELEMENTS) {
        for (int64_t i = 0; i < n; i++) total += (double)x[i] * y[i];
        return total;
    }
    for (int64_t i = 0; i < n; i += BLOCK) {
        T sum;
        dot_block(fused, DTYPE, (View){(char *)&sum}, (View){(char *)(x + i)}, (View){(char *)(y + i), 0, SIZE},
                  min(BLOCK, n - i), 0, 1, 1);
        total += sum;
    }
    return total;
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
    double alpha = x[0], beta = -copysign(sqrt(alpha * alpha + inner_product(x + 1, x + 1, n - 1)), alpha);
    scale_row(x + 1, n - 1, 1 / (alpha - beta));
    x[0] = exponent ? ldexp(beta, exponent) : beta;
    return (beta - alpha) / beta;
}

static void reflect(View rows, int64_t count, const void *vector, int64_t n, double tau) {
    const T *v = vector;
    for (; tau != 0 && count; count--, rows.at += rows.row) {
        T *x = (T *)rows.at, weight = tau * (x[0] + inner_product(x + 1, v + 1, n - 1));
        x[0] -= weight;
        int64_t i = 1;
        for (; i + LANES <= n; i += LANES) store(x + i, fused(splat(-weight), load(v + i), load(x + i)));
        if (n - i <= FEW_ELEMENTS)
            for (; i < n; i++) x[i] -= weight * v[i];
        else
            store_part(x + i, fused(splat(-weight), load_part(v + i, n - i), load_part(x + i, n - i)), n - i);
    }
}

// `span` is a constant. What one rotation leaves for the next stays in the registers.
INLINE void rotate_columns(View rows, const Rotation *rotations, int64_t count, int span) {
    Vec carried[4];
    UNROLL
    for (int j = 0; j < span; j++) carried[j] = load(rows.at + j * VECTOR_BYTES);
    for (int64_t i = 0; i < count; i++, rows.at += rows.row) {
        Vec cos = splat(rotations[i].cos), sin = splat(rotations[i].sin);
        UNROLL
        for (int j = 0; j < span; j++) {
            Vec next = load(rows.at + rows.row + j * VECTOR_BYTES);
            store(rows.at + j * VECTOR_BYTES, fused(cos, carried[j], sin * next));
            carried[j] = fused(-sin, carried[j], cos * next);
        }
    }
    UNROLL
    for (int j = 0; j < span; j++) store(rows.at + j * VECTOR_BYTES, carried[j]);
}

static void rotate_rows(View rows, int64_t n, const Rotation *rotations, int64_t count) {
    for (; n > 3 * LANES; n -= 4 * LANES, rows.at += 4 * VECTOR_BYTES) rotate_columns(rows, rotations, count, 4);
    for (; n > LANES; n -= 2 * LANES, rows.at += 2 * VECTOR_BYTES) rotate_columns(rows, rotations, count, 2);
    if (n > 0) rotate_columns(rows, rotations, count, 1);
}
