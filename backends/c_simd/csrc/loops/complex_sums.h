// Sums of rows of complex numbers that are too short to need summing pairwise. Real parts fall in the even lanes.
#pragma once

#include "loops/vector.h"

static bool is_short_row(int64_t n, int64_t k) { return n <= 32 * LANES; }

static void row_complex_sum(const Row *row) {
    Vec sum = splat(0);
    for (int64_t i = 0; i < 2 * row->n; i += LANES) sum += load_some((const T *)row->x + i, min(2 * row->n - i, LANES));
    if (LANES > 8) sum += SHUFFLE(sum, sum, PARTNER, 8);
    if (LANES > 4) sum += SHUFFLE(sum, sum, PARTNER, 4);
    if (LANES > 2) sum += SHUFFLE(sum, sum, PARTNER, 2);
    memcpy(row->out, &sum, 2 * SIZE);
}
