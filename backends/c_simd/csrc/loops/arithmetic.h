// Operations that are too long for a line of elementwise.def.
#include "loops/casts.h"

#if FOR_bfloat16
// A float32 lane holds two elements, so the even and the odd ones are widened without a shuffle.
typedef uint32_t Twos __attribute__((vector_size(VECTOR_BYTES)));
typedef float Widened __attribute__((vector_size(VECTOR_BYTES)));

INLINE Widened evens(Vec x) { return (Widened)((Twos)x << 16); }
INLINE Widened odds(Vec x) { return (Widened)((Twos)x & 0xffff0000); }

// A NaN that arithmetic made of bfloat16 has no low bits, so rounding leaves it alone.
INLINE Twos rounded(Widened x) { return (Twos)x + 0x7fff + ((Twos)x >> 16 & 1); }
INLINE Vec paired(Widened even, Widened odd) { return (Vec)(rounded(even) >> 16 | (rounded(odd) & 0xffff0000)); }

INLINE Vec add_of(Vec a, Vec b) { return paired(evens(a) + evens(b), odds(a) + odds(b)); }
INLINE Vec sub_of(Vec a, Vec b) { return paired(evens(a) - evens(b), odds(a) - odds(b)); }
INLINE Vec mul_of(Vec a, Vec b) { return paired(evens(a) * evens(b), odds(a) * odds(b)); }
INLINE Vec div_of(Vec a, Vec b) { return paired(evens(a) / evens(b), odds(a) / odds(b)); }
#endif

#if IS_FLOAT
// A mask is a NaN.
INLINE Vec clamp_of(Vec x, Vec low, Vec high) {
    return (Vec)((Bits)lesser(high, greater(low, x)) | either_nan(low, high));
}
INLINE Vec nan_to_num_of(Vec x, Vec nan, Vec limit) { return WHERE(x == x, lesser(limit, greater(-limit, x)), nan); }
#endif

#if IS_INTEGER
// The hardware traps on the most negative integer divided by -1.
INLINE bool is_minus_one(T x) { return (int64_t)x == -1; }
INLINE T quotient(T a, T b) { return is_minus_one(b) ? -a : a / b; }

// Whether the truncated quotient q is above the exact one.
INLINE T rounded_up(T a, T b, T q) { return (a != (T)(q * b)) & ((a < 0) != (b < 0)); }

// No instruction divides vectors of integers. But below 2^53, a quotient is never rounded up to a whole number.
INLINE T float_quotient(T a, T b) {
    return ITEM_BITS < 64 ? (T)((double)a / (double)b) : to_small(from_small(a) / from_small(b));
}

// Whether that serves all of these pairs: none has a zero divisor, a rounded operand or a quotient that overflows.
static bool divisible_as_floats(const T *as, const T *bs, int64_t n) {
    const T limit = ITEM_BITS < 64 ? INT64_MAX >> (64 - ITEM_BITS) : SMALL_LIMIT - 1;
    Word unfit = 0;
    _Pragma("omp simd reduction(| : unfit)") for (int64_t i = 0; i < n; i++) unfit |=
        (bs[i] == 0) | (as[i] > limit) | (as[i] < -limit) | (bs[i] > limit) | (bs[i] < -limit);
    return !unfit;
}

INLINE bool shifts_out(T count) { return (uint64_t)count >= ITEM_BITS; }

// No instruction shifts bytes. They go in twos, and lose the bits of their neighbours afterwards.
#if ITEM_BITS == 8
typedef uint16_t Shiftable __attribute__((vector_size(VECTOR_BYTES)));
#else
typedef Bits Shiftable;
#endif

INLINE Vec shift_left_of(Vec x, T count) {
    if (shifts_out(count)) return splat(0);
    return (Vec)((Bits)((Shiftable)x << (int)count) & (Word)((Word)-1 << count));
}

INLINE Vec shift_right_of(Vec x, T count) {
    Bits negative = (Bits)(x < 0);
    if (shifts_out(count)) return (Vec)negative;
    return (Vec)(((Bits)((Shiftable)((Bits)x ^ negative) >> (int)count) & (Word)((Word)-1 >> count)) ^ negative);
}

INLINE T integer_power(T base, T exponent) {
    if ((int64_t)exponent < 0) return is_minus_one(base) ? (exponent & 1 ? base : 1) : base == 1;
    T power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}
#endif
