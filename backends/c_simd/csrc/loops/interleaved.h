// Factorisations of as many small matrices as a vector has lanes. Products are not fused and multipliers are true
// quotients, so that the singular matrices of small integers which people try come out with a pivot of exactly zero.
#pragma once

#include "algebra.h"
#include "loops/vector.h"

typedef int32_t Positions __attribute__((vector_size(LANES * sizeof(int32_t)), aligned(sizeof(int32_t))));

INLINE Vec absolute(Vec x) { return (Vec)((Bits)x & ~(Bits)splat(-0.0)); }

// Exchanges row j with a later one, which each lane names for itself.
INLINE void exchange_lanes(Vec *x, int64_t rows, int64_t cols, int64_t j, Vec others) {
    for (int64_t i = j + 1; i < rows; i++) {
        Bits chosen = (Bits)(others == (T)i);
        if (!any(chosen)) continue;
        for (int64_t c = 0; c < cols; c++) {
            Vec upper = x[j * cols + c], lower = x[i * cols + c];
            x[j * cols + c] = blend(chosen, lower, upper);
            x[i * cols + c] = blend(chosen, upper, lower);
        }
    }
}

static void interleaved_lu(void *matrices, int32_t *swaps, int64_t m, int64_t n) {
    Vec *a = matrices;
    for (int64_t j = 0; j < min(m, n); j++) {
        Vec peak = absolute(a[j * n + j]), where = splat(j);
        for (int64_t i = j + 1; i < m; i++) {
            Vec size = absolute(a[i * n + j]);
            where = WHERE(size > peak, splat(i), where);
            peak = greater(size, peak);
        }
        ((Positions *)swaps)[j] = __builtin_convertvector(where, Positions);
        exchange_lanes(a, m, n, j, where);
        Vec pivot = WHERE(peak == 0, splat(1), a[j * n + j]);
        for (int64_t i = j + 1; i < m; i++) {
            Vec multiplier = a[i * n + j] /= pivot;
            for (int64_t c = j + 1; c < n; c++) a[i * n + c] -= multiplier * a[j * n + c];
        }
    }
}

static void interleaved_exchange(void *x, const int32_t *swaps, int64_t n, int64_t k) {
    for (int64_t j = 0; j < n; j++)
        exchange_lanes(x, n, k, j, __builtin_convertvector(((const Positions *)swaps)[j], Vec));
}

static void interleaved_cholesky(void *matrices, int64_t n) {
    Vec *a = matrices;
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = j; i < n; i++) {
            Vec rest = a[i * n + j];
            for (int64_t p = 0; p < j; p++) rest -= a[i * n + p] * a[j * n + p];
            a[j * n + i] = splat(0);
            a[i * n + j] = i == j ? root(rest) : rest / a[j * n + j];
        }
}

static void interleaved_substitute(View lower, View x, int64_t n, int64_t k, bool unit) {
    for (int64_t i = 0; i < n; i++)
        for (int64_t c = 0; c < k; c++) {
            Vec rest = load(shifted(x, i, c).at);
            for (int64_t j = 0; j < i; j++) rest -= load(shifted(lower, i, j).at) * load(shifted(x, j, c).at);
            store(shifted(x, i, c).at, unit ? rest : rest / load(shifted(lower, i, i).at));
        }
}
