// Special functions, on vectors. Those that have a decomposition follow its formula.

static const T LOG_PI = 1.1447298858494002;
static const T ALL_WHOLE = (Word)1 << MANTISSA; // from here on, a number has no fraction

// The distance from the nearest integer, with its sign.
INLINE Vec off_whole(Vec x) {
    Vec shift = times_sign(splat(ALL_WHOLE), x);
    return WHERE(magnitude(x) < ALL_WHOLE, x - ((x + shift) - shift), splat(0));
}

INLINE Vec lgamma_of(Vec x) {
    Bits reflected = (Bits)(x < (T)-0.5);
    Vec size = blend(reflected, 1 - x, x), offset = size - ((size + ROUNDER) - ROUNDER);
    // Up to 2.5, step to the neighbourhood of 2, where a factor takes care of the zero.
    Vec steps = WHERE(size > (T)0.5, WHERE(size < (T)1.5, size, splat(1)), magnitude(fused(size, size, size)));
    Vec logarithm = log_of(WHERE(size < (T)2.5, steps, size));
    Vec near = fused(offset, POLYNOMIAL(offset, LGAMMA_NEAR), -logarithm) + 0; // -0 + 0 is +0
    Vec far = fused(size - (T)0.5, logarithm - 1, POLYNOMIAL(1 / size, LGAMMA_FAR));
    Vec value = WHERE(size < (T)2.5, near, far);
    if (!any(reflected)) return value;
    offset = magnitude(off_whole(x));
    Vec mirrored = LOG_PI - log_of(turned_sine(turns(offset / 2), 0)) - value;
    return blend(reflected, WHERE(offset == 0, splat(INFINITY), mirrored), value);
}

INLINE Vec digamma_of(Vec x) {
    Vec size = WHERE(x < 0, 1 - x, x), far = size + 3, inverse = 1 / far;
    Vec value = fused(-inverse, POLYNOMIAL(inverse, DIGAMMA), log_of(far)) - 1 / (size + 2) - 1 / (size + 1) - 1 / size;
    if (!ANY(x < 0)) return value;
    Vec offset = off_whole(x);
    Angle angle = turns(magnitude(offset) / 2);
    Vec pole = times_sign(PI * turned_sine(angle, 1) / turned_sine(angle, 0), offset);
    return WHERE(x < 0, WHERE(offset == 0, splat(NAN), value - pole), value);
}

INLINE Vec erfinv_of(Vec x) {
    Vec depth = -log_of((1 - x) * (1 + x)), ratio = POLYNOMIAL(depth - (T)2.5, ERFINV_CENTRE);
    if (!ANY(depth >= 5)) return x * ratio;
    Vec r = root(depth), tail = WHERE(r < INFINITY, r * POLYNOMIAL(1 / r - (T)0.3, ERFINV_TAIL), r);
    return x * WHERE(depth >= 5, tail, ratio);
}

// The modified Bessel functions have a series up to here, and beyond it are a multiple of exp(x) / sqrt(x).
static const T BESSEL_LIMIT = 8;

INLINE Vec near_i0(Vec x) { return fused(x * x, POLYNOMIAL(x * x, I0_NEAR), splat(1)); }
INLINE Vec near_i1(Vec x) { return fused(x * x, POLYNOMIAL(x * x, I1_NEAR), splat(1)) * (T)0.5 * x; }
#define FAR_BESSEL(x, coefficients) (POLYNOMIAL(2 * BESSEL_LIMIT / x - 1, coefficients) / root(x))

INLINE Vec bessel_i0e_of(Vec x) {
    Vec a = magnitude(x);
    return WHERE(a < BESSEL_LIMIT, near_i0(a) * exp_of(-a), FAR_BESSEL(a, I0_FAR));
}

INLINE Vec bessel_i1e_of(Vec x) {
    Vec a = magnitude(x), value = WHERE(a < BESSEL_LIMIT, near_i1(a) * exp_of(-a), FAR_BESSEL(a, I1_FAR));
    return WHERE(x < 0, -value, value);
}

// The exponential overflows before the result does, and so comes in two halves.
INLINE Vec bessel_i0_of(Vec x) {
    Vec a = magnitude(x), near = near_i0(a);
    if (!ANY(a >= BESSEL_LIMIT)) return near;
    Vec half = exp_of(a * (T)0.5);
    return WHERE(a >= BESSEL_LIMIT, WHERE(a == INFINITY, a, FAR_BESSEL(a, I0_FAR) * half * half), near);
}

// In three steps, of which the most extreme is the last.
INLINE Vec ldexp_of(Vec a, Vec b) {
    Vec whole = (b + ROUNDER) - ROUNDER, rest = WHERE(whole > b, whole - 1, whole), steps[3];
    UNROLL
    for (int i = 0; i < 3; i++) rest -= steps[i] = lesser(greater(rest, splat(1 - BIAS)), splat(BIAS));
    UNROLL
    for (int i = 2; i >= 0; i--) a *= scaled(splat(1), steps[i] + ROUNDER);
    return a;
}

#if FOR_float64
// The asymptotic series of x sqrt(pi) erfcx(x) in -1 / (2 x^2), whose terms are the double factorials.
static const T ERFCX_FAR[] = {135135, 10395, 945, 105, 15, 3, 1, 1};

INLINE Vec erfcx_of(Vec x) {
    Vec a = magnitude(x), inverse = 1 / a, grown = exp_of(x * x);
    Vec far = POLYNOMIAL(-0.5 * inverse * inverse, ERFCX_FAR) * (M_2_SQRTPI / 2) * inverse;
    Vec tail = WHERE(a < 28, POLYNOMIAL((a - 3) / (a + 3), ERFC) / (1 + 2 * a), far);
    return WHERE(a < 0.5, grown * (1 - small_erf(x)), WHERE(x < 0, 2 * grown - tail, tail));
}
#endif
