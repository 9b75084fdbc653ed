// Householder reflections, with LAPACK's choice of signs.
#pragma once

#include "loops/interleaved.h"
#include "loops/products.h"

static void scale_row(void *x, int64_t n, double factor) {
    SIMD
    for (int64_t i = 0; i < n; i++) ((T *)x)[i] *= (T)factor;
}

// In blocks, so that a tall column is summed about as well as a short one.
static double inner_product(const T *x, const T *y, int64_t n) {
    enum { BLOCK = 2048 };
    double total = 0;
    for (int64_t i = 0; i < n; i += BLOCK) {
        T sum;
        dot_block(DTYPE, (View){(char *)&sum}, (View){(char *)(x + i)}, (View){(char *)(y + i), 0, SIZE},
                  min(BLOCK, n - i), 0, 1, 1);
        total += sum;
    }
    return total;
}

static double householder(void *column, int64_t n) {
    T *x = column;
    Vec peaks = splat(0);
    Bits nonzero = {0};
    for (int64_t i = 1; i < n; i += LANES) {
        Vec some = load_some(x + i, min(n - i, LANES));
        peaks = greater(absolute(some), peaks);
        nonzero |= (Bits)(some != 0);
    }
    if (!any(nonzero)) return 0;
    // Squares that might overflow or underflow are avoided by an exact change of scale.
    int exponent = 0;
    T peak = larger(fold(peaks, greater), MATH(fabs)(x[0]));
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
        if (i < n) store_part(x + i, fused(splat(-weight), load_part(v + i, n - i), load_part(x + i, n - i)), n - i);
    }
}
