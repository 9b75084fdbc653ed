// Floating-point division with a remainder, on vectors.

static __attribute__((noinline)) Vec exact_rests(Vec a, Vec b) {
    for (int i = 0; i < LANES; i++) a[i] = MATH(fmod)(a[i], b[i]);
    return a;
}

// While the quotient is small, a fused multiply-add finds what it leaves without any rounding.
INLINE Vec fmod_of(Vec a, Vec b) {
#if HAS_FMA
    Vec top = magnitude(a), bottom = magnitude(b), times = top / bottom;
    if (!ANY(~((times < ROUNDER / 3) & (bottom < INFINITY)))) {
        Vec left = fused(ROUNDER - (times + ROUNDER), bottom, top);
        return times_sign(WHERE(left < 0, left + bottom, left), a);
    }
#endif
    return exact_rests(a, b);
}

INLINE Bits opposed(Vec left, Vec b) { return (Bits)((left != 0) & ((left > 0) ^ (b > 0))); }

INLINE Vec remainder_of(Vec a, Vec b) {
    Vec left = fmod_of(a, b);
    return blend(opposed(left, b), left + b, left);
}

INLINE Vec floor_divide_of(Vec a, Vec b) {
    Vec left = fmod_of(a, b), near = (a - left) / b, whole; // a whole number but for rounding
    near = blend(opposed(left, b), near - 1, near);
    for (int i = 0; i < LANES; i++) whole[i] = MATH(floor)(near[i]);
    whole = WHERE(near - whole > 0.5f, whole + 1, whole);
    return WHERE(b == 0, a / b, WHERE(near == 0, times_sign(splat(0), a / b), whole));
}
