// The parts of a large factorisation that are too narrow to halve. They round as those of interleaved.h do.
#pragma once

#include "loops/interleaved.h"

INLINE T *real_at(View x, int64_t row, int64_t col) { return (T *)shifted(x, row, col).at; }

// The first of the largest magnitudes from position j on, or j itself if that is NaN.
INLINE int64_t find_pivot(const T *column, int64_t j, T peak) {
    if (is_nan(column[j])) return j;
    for (;; j += LANES) {
        uint64_t flags = byte_flags((Bits)(absolute(load(column + j)) == peak));
        if (flags) return j + __builtin_ctzll(flags) / SIZE;
    }
}

// Each column catches up with all of the earlier ones in one pass. Its padding stays 0 or NaN, so it is never a pivot.
static void leaf_lu(View columns, int32_t *swaps, int64_t m, int64_t n) {
    columns.col = SIZE;
    for (int64_t j = 0; j < n; j++) store(real_at(columns, j, m), splat(0));
    for (int64_t j = 0; j < n; j++) {
        T *column = real_at(columns, j, 0);
        for (int64_t p = 0; p < j; p++)
            for (int64_t i = p + 1; i < j; i++) column[i] -= *real_at(columns, p, i) * column[p];
        Vec peak = splat(0);
        for (int64_t i = j; i < m; i += LANES) {
            Vec rest = load(column + i);
            for (int64_t p = 0; p < j; p++) rest -= load(real_at(columns, p, i)) * column[p];
            store(column + i, rest);
            peak = greater(absolute(rest), peak);
        }
        int64_t other = swaps[j] = find_pivot(column, j, fold(peak, greater));
        T pivot = column[other];
        for (int64_t p = 0; p < n; p++) {
            T *each = real_at(columns, p, 0), displaced = each[j];
            each[j] = each[other], each[other] = displaced;
        }
        if (pivot != 0)
            for (int64_t i = j + 1; i < m; i += LANES) store(column + i, load(column + i) / pivot);
    }
}

static void leaf_cholesky(View a, int64_t n) {
    _Alignas(CACHE_LINE) T u[LEAF][LEAF] = {0};
    for (int64_t i = 0; i < n; i++) memcpy(u[i], real_at(a, i, 0), n * SIZE);
    for (int64_t j = 0; j < n; j++) {
        T diagonal = MATH(sqrt)(u[j][j]);
        for (int c = 0; c < LEAF; c += LANES) store(u[j] + c, load(u[j] + c) / diagonal);
        for (int64_t i = j + 1; i < n; i++)
            for (int c = 0; c < LEAF; c += LANES) store(u[i] + c, load(u[i] + c) - u[j][i] * load(u[j] + c));
        u[j][j] = diagonal;
    }
    for (int64_t i = 0; i < n; i++) memcpy(real_at(a, i, 0), u[i], n * SIZE);
}

// A vector's width of all the rows stays in the registers.
static void leaf_substitute(View lower, View x, int64_t n, int64_t k, bool unit) {
    T columns[LEAF][LEAF] = {0};
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j < i + !unit; j++) columns[j][i] = *real_at(lower, i, j);
    for (; k > 0; k -= LANES, x.at += VECTOR_BYTES) {
        int64_t lanes = min(k, LANES);
        Vec rows[LEAF];
        UNROLL
        for (int i = 0; i < LEAF; i++) rows[i] = i < n ? load_some(x.at + i * x.row, lanes) : splat(0);
        UNROLL
        for (int j = 0; j < LEAF; j++) {
            if (j == n) break;
            if (!unit) rows[j] /= columns[j][j];
            if (lanes == LANES)
                store(x.at + j * x.row, rows[j]);
            else
                store_part(x.at + j * x.row, rows[j], lanes);
            UNROLL
            for (int i = j + 1; i < LEAF; i++) rows[i] -= columns[j][i] * rows[j];
        }
    }
}

static void swap_rows(void *first, void *second, int64_t n) {
    T *x = first, *y = second;
    SIMD
    for (int64_t i = 0; i < n; i++) {
        T displaced = x[i];
        x[i] = y[i], y[i] = displaced;
    }
}

// A swap that is out of range is passed over.
static void row_swap_order(const Row *row) {
    const int64_t *swaps = row->x;
    int64_t *order = row->out;
    for (int64_t i = 0; i < row->k; i++) order[i] = i;
    for (int64_t i = 0; i < min(row->n, row->k); i++) {
        int64_t other = swaps[i], displaced = order[i];
        if (0 <= other && other < row->k) order[i] = order[other], order[other] = displaced;
    }
}
