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
