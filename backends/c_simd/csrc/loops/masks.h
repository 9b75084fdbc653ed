// The positions of the true elements of a row.
#include "loops/vector.h"

typedef int64_t Positions __attribute__((vector_size(VECTOR_BYTES)));

// For each byte: the positions of its set bits, and their number.
static int64_t set_bits[256][8];
static uint8_t bit_counts[256];

__attribute__((constructor)) static void tabulate_bits(void) {
    for (int byte = 0; byte < 256; byte++)
        for (int bit = 0; bit < 8; bit++)
            if (byte >> bit & 1) set_bits[byte][bit_counts[byte]++] = bit;
}

// The promised count is not trusted: no more than k positions are written, and the rest are zeros.
static void row_nonzero(const Row *row) {
    const T *mask = row->x;
    int64_t *out = row->out, *end = out + row->k, i = 0, n = row->n;
    for (; i + LANES <= n && end - out >= LANES; i += LANES) {
        uint64_t flags = byte_flags((Bits)(load(mask + i) != 0));
        if (!flags) continue;
        UNROLL
        for (int start = 0; start < LANES; start += 8) {
            uint8_t byte = flags >> start;
            UNROLL
            for (int j = 0; j < 8; j += VECTOR_BYTES / 8)
                store(out + j, (Vec)((Positions)load(set_bits[byte] + j) + (i + start)));
            out += bit_counts[byte];
        }
    }
    for (; i < n && out < end; i++) {
        *out = i;
        out += mask[i] != 0;
    }
    memset(out, 0, (end - out) * sizeof *out);
}

// The int64 sum of a mask. A byte counts up to 255.
static void count_along(Partial out, const void *x, int64_t n, int64_t first) {
    int64_t count = 0;
    for (int64_t i = 0; i < n;) {
        Bits counts = {0};
        for (int64_t end = min(i + 255 * LANES, n); i < end; i += LANES)
            counts -= (Bits)(load_some((const T *)x + i, min(end - i, LANES)) != 0);
        uint32_t total = 0;
        _Pragma("omp simd reduction(+ : total)") for (int lane = 0; lane < LANES; lane++) total += counts[lane];
        count += total;
    }
    *(int64_t *)out.values = count;
}

// There are fewer than 256 rows.
static void count_across(Partial out, View x, int64_t rows, int64_t cols, int64_t first) {
    for (int64_t i = 0; i < cols; i += LANES) {
        int64_t lanes = min(cols - i, LANES);
        Bits counts = {0};
        for (int64_t r = 0; r < rows; r++) counts -= (Bits)(load_some(x.at + r * x.row + i, lanes) != 0);
        SIMD
        for (int64_t lane = 0; lane < lanes; lane++) ((int64_t *)out.values)[i + lane] = ((const T *)&counts)[lane];
    }
}

static void count_merge(Partial out, Partial later, int64_t cols) {
    SIMD
    for (int64_t i = 0; i < cols; i++) ((int64_t *)out.values)[i] += ((const int64_t *)later.values)[i];
}
