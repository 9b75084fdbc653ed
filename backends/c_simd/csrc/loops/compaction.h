// Packing the elements that a mask picks, and the reverse. The promised count is not trusted: nothing outside the
// packed row is touched, and what the mask leaves unfilled is zero.
#include "loops/vector.h"

#if X86 == 512 && (ITEM_BITS == 32 || ITEM_BITS == 64)
#define PACKING(name) MM(GLUE(maskz_##name##_epi, ITEM_BITS))

INLINE uint32_t picked_lanes(const uint8_t *mask) {
    __m128i bytes = _mm_maskz_loadu_epi8((1 << LANES) - 1, mask);
    return _mm_test_epi8_mask(bytes, bytes);
}
#endif

static void row_compress(const Row *row) {
    const T *x = row->x;
    const uint8_t *mask = row->others[0];
    T *out = row->out, *end = out + row->k;
    int64_t i = 0, n = row->n;
#ifdef PACKING
    for (; i + LANES <= n && end - out >= LANES; i += LANES) {
        uint32_t picked = picked_lanes(mask + i);
        store(out, (Vec)PACKING(compress)(picked, (__m512i)load(x + i)));
        out += __builtin_popcount(picked);
    }
#endif
    for (; i < n && out < end; i++) {
        *out = x[i];
        out += mask[i] != 0;
    }
    memset(out, 0, (end - out) * SIZE);
}

static void row_decompress(const Row *row) {
    const T *values = row->x, *end = values + row->n;
    const uint8_t *mask = row->others[0];
    T *out = row->out;
    int64_t i = 0, n = row->k;
#ifdef PACKING
    for (; i + LANES <= n && end - values >= LANES; i += LANES) {
        uint32_t picked = picked_lanes(mask + i);
        store(out + i, (Vec)PACKING(expand)(picked, (__m512i)load(values)));
        values += __builtin_popcount(picked);
    }
#endif
    memset(out + i, 0, (n - i) * SIZE);
    for (T unwanted; i < n && values < end; i++) {
        *(mask[i] ? out + i : &unwanted) = *values;
        values += mask[i] != 0;
    }
}
