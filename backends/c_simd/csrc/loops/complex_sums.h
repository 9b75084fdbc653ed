// Sums of complex numbers, as those of twice as many reals. Real parts fall in the even lanes.
#pragma once

#include "loops/vector.h"

static Vec sum_lanes(const T *x, int64_t n) {
    if (n <= SUM_BLOCK) return reduce_lanes(x, n, 0, plus, plus, &(Bits){0});
    int64_t half = round_up(n / 2, SUM_BLOCK);
    return sum_lanes(x, half) + sum_lanes(x + half, n - half);
}

static void complex_sum_along(Partial out, const void *x, int64_t n, int64_t first) {
    Vec sum = sum_lanes(x, 2 * n);
    if (LANES > 8) sum += SHUFFLE(sum, sum, PARTNER, 8);
    if (LANES > 4) sum += SHUFFLE(sum, sum, PARTNER, 4);
    if (LANES > 2) sum += SHUFFLE(sum, sum, PARTNER, 2);
    memcpy(out.values, &sum, 2 * SIZE);
}

static void complex_sum_across(Partial out, View x, int64_t rows, int64_t cols, int64_t first) {
    sum_across(out, x, rows, 2 * cols, first);
}

static void complex_sum_merge(Partial out, Partial later, int64_t cols) { sum_merge(out, later, 2 * cols); }
