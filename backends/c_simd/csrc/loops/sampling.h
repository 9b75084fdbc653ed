// Random words, and the samples that are made of them.
#include "loops/casts.h"

#if FOR_int32
// The constants are those of Matsumoto and Nishimura's MT19937.
enum { STATE = 624, REACH = 397, LAG = STATE - REACH };

INLINE Word twisted(Word word, Word next, Word far) {
    return far ^ ((word & 0x80000000) | (next & 0x7fffffff)) >> 1 ^ (-(next & 1) & 0x9908b0df);
}

INLINE Word tempered(Word x) {
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680;
    x ^= x << 15 & 0xefc60000;
    return x ^ x >> 18;
}

// The last vector overlaps the one before it.
INLINE void twist_words(Word *to, const Word *from, const Word *far, int count) {
    for (int start = 0; start < count; start += LANES) {
        int first = min(start, count - LANES);
        SIMD
        for (int i = first; i < first + LANES; i++) to[i] = twisted(from[i], from[i + 1], far[i]);
    }
}

// A word depends on the new one LAG before it, so that many can be made at once.
static void twist(Word *to, const Word *from) {
    twist_words(to, from, from + REACH, LAG);
    twist_words(to + LAG, from + LAG, to, LAG);
    twist_words(to + 2 * LAG, from + 2 * LAG, to + LAG, STATE - 1 - 2 * LAG);
    to[STATE - 1] = twisted(from[STATE - 1], to[0], to[REACH - 1]);
}

static bool whole_blocks(int64_t n, int64_t k) { return n == STATE && k % STATE == 0; }

static void row_mt19937(const Row *row) {
    _Alignas(CACHE_LINE) Word states[2][STATE];
    Word *state = memcpy(states[0], row->x, sizeof states[0]), *out = row->out;
    for (int64_t block = 0; block < row->k / STATE; block++, out += STATE) {
        if (block) twist(state = states[block % 2], states[1 - block % 2]);
        SIMD
        for (int i = 0; i < STATE; i++) out[i] = tempered(state[i]);
    }
    memcpy(row->second_out, state, sizeof states[0]);
}
#endif

INLINE uint32_t one_word(const void *words, int64_t i) { return ((const uint32_t *)words)[i]; }

// The high word comes first.
INLINE uint64_t two_words(const void *words, int64_t i) {
    uint64_t both;
    memcpy(&both, (const uint32_t *)words + 2 * i, sizeof both);
    return both << 32 | both >> 32;
}

// A loop for samples of one word each, and one for those of two. `draw` names the function that reads them.
#define SAMPLER_LOOP(name, draw, Result, sample)                                            \
    MAP_LOOP(name) {                                                                        \
        SIMD                                                                                \
        for (int64_t i = 0; i < n; i++) ((Result *)to)[i] = sample(draw(as, i), bs, cs, i); \
        return true;                                                                        \
    }

#if IS_INTEGER
static bool one_longer(int64_t n, int64_t k) { return k == n + 1; }

static void row_shuffle(const Row *row) {
    T *out = row->out;
    row_iota(row);
    for (int64_t i = 0; i < row->n; i++) {
        int64_t other = i + one_word(row->x, i) % (uint64_t)(row->k - i);
        T moved = out[other];
        out[other] = out[i], out[i] = moved;
    }
}
#endif

#if FOR_int64
INLINE T integer(uint64_t x, const T *low, const T *last, int64_t i) {
    uint64_t count = last[i] - low[i] + 1;
    return low[i] + (count ? x % count : x);
}

// A word is so short that its quotient in float64 is never rounded up to a whole number.
INLINE T short_integer(uint32_t x, const T *low, const T *last, int64_t i) {
    uint64_t most = last[i] - low[i];
    uint32_t last_word = most >> 32 ? UINT32_MAX : most;
    uint32_t quotient = to_small(from_small(x) / (from_small(last_word) + 1));
    return low[i] + (uint32_t)(x - quotient * (last_word + 1));
}

SAMPLER_LOOP(uniform_integer_1, one_word, T, short_integer)
SAMPLER_LOOP(uniform_integer_2, two_words, T, integer)
#endif

#if IS_FLOAT
INLINE T fraction_1(const void *words, int64_t i) { return (int32_t)(one_word(words, i) & 0xffffff) * (T)0x1p-24; }

// In two parts, because only AVX-512 converts vectors of int64.
INLINE double fraction_2(const void *words, int64_t i) {
    uint64_t x = two_words(words, i);
    return (int32_t)(x >> 26 & 0x7ffffff) * 0x1p-27 + (int32_t)(x & 0x3ffffff) * 0x1p-53;
}

INLINE T between(double u, const T *lows, const T *highs, int64_t i) {
    T low = lows[i], high = highs[i], x = low + u * (T)(high - low);
    return x == high ? low : x;
}

INLINE bool below(double u, const T *p, const T *unused, int64_t i) { return u < p[i]; }

SAMPLER_LOOP(uniform_1, fraction_1, T, between)
SAMPLER_LOOP(uniform_2, fraction_2, T, between)
SAMPLER_LOOP(bernoulli_1, fraction_1, uint8_t, below)
SAMPLER_LOOP(bernoulli_2, fraction_2, uint8_t, below)

static void box_muller(void *radii, void *angles, const void *stds, int64_t n) {
    T *first = radii, *second = angles;
    for (int64_t i = 0; i < n; i += LANES) {
        int64_t lanes = min(n - i, LANES);
        Vec radius = load_part((const T *)stds + i, lanes) * root(-2 * log_of(1 - load_part(first + i, lanes)));
        Angle angle = turns(load_part(second + i, lanes));
        store_part(first + i, radius * turned_sine(angle, 1), lanes);
        store_part(second + i, radius * turned_sine(angle, 0), lanes);
    }
}

INLINE T fraction(double u, const T *unused, const T *unused_too, int64_t i) { return u; }

SAMPLER_LOOP(fractions_1, fraction_1, T, fraction)
#if FOR_float64
SAMPLER_LOOP(fractions_2, fraction_2, T, fraction)
#else
#define fractions_2 NULL // float32 would lose the tail of the distribution
#endif
#endif
