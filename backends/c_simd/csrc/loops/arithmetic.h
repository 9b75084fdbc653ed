// Operations that are too long for a line of elementwise.def.
#include "loops/vector.h"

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

#if IS_INTEGER
// The hardware traps on the most negative integer divided by -1.
INLINE bool is_minus_one(T x) { return (int64_t)x == -1; }
INLINE T quotient(T a, T b) { return is_minus_one(b) ? -a : a / b; }
INLINE T rest(T a, T b) { return is_minus_one(b) ? 0 : a % b; }

INLINE bool shifts_out(T count) { return (uint64_t)count >= ITEM_BITS; }

INLINE T integer_power(T base, T exponent) {
    if ((int64_t)exponent < 0) return is_minus_one(base) ? (exponent & 1 ? base : 1) : base == 1;
    T power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

INLINE bool opposed(T left, T b) { return left != 0 && (left > 0) != (b > 0); }

INLINE T floored_rest(T a, T b) {
    T left = rest(a, b);
    return opposed(left, b) ? left + b : left;
}

INLINE T floored_quotient(T a, T b) { return quotient(a, b) - opposed(rest(a, b), b); }
#endif
