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

// `depth` is -log(1 - x^2).
INLINE Vec inverse_erf(Vec x, Vec depth) {
    Vec ratio = POLYNOMIAL(depth - (T)2.5, ERFINV_CENTRE);
    if (!ANY(depth >= 5)) return x * ratio;
    Vec r = root(depth), tail = WHERE(r < INFINITY, r * POLYNOMIAL(1 / r - (T)0.3, ERFINV_TAIL), r);
    return x * WHERE(depth >= 5, tail, ratio);
}

INLINE Vec erfinv_of(Vec x) { return inverse_erf(x, -log_of((1 - x) * (1 + x))); }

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

// Beyond the reach of erfinv, each step by the asymptotic series gains six bits.
INLINE Vec single_ndtri(Vec p) {
    Vec depth = -log_of(4 * p * (1 - p)), near = M_SQRT2 * inverse_erf(2 * p - 1, depth);
    Bits far = (Bits)((depth > 36) & (depth < INFINITY));
    if (!any(far)) return near;
    Vec square = 2 * depth;
    for (int step = 0; step < 5; step++) {
        Vec series = POLYNOMIAL(-1 / square, ERFCX_FAR);
        square = 2 * depth + log_of(series * series * (8 / PI) / square);
    }
    return blend(far, -root(square), near);
}

// The Bernoulli numbers B(2j) over (2j)!, from j = 5 down.
static const T ZETA_TAIL[] = {1.0 / 47900160, -1.0 / 1209600, 1.0 / 30240, -1.0 / 720, 1.0 / 12};

INLINE Vec zeta_term(Vec s, Vec q) { return exp_of(WHERE(q == 1, splat(0), -s * log_of(q))); }

// Eight terms, and the Euler-Maclaurin formula for the rest.
static Vec positive_zeta(Vec s, Vec q) {
    Vec sum = splat(0), series = splat(ZETA_TAIL[0]), far = q + 8, step = 1 / (far * far), last = zeta_term(s, far);
    for (int k = 0; k < 8; k++) sum += zeta_term(s, q + (T)k);
    for (int j = 4; j; j--) series = ZETA_TAIL[5 - j] + series * step * (s + (T)(2 * j - 1)) * (s + (T)(2 * j));
    return sum + WHERE(last == 0, last, last * (far / (s - 1) + 0.5 + series * s / far));
}

// The terms below zero are the difference of two sums above it.
INLINE Vec single_zeta(Vec s, Vec q) {
    Vec offset = off_whole(q), fraction = WHERE(offset < 0, offset + 1, offset);
    Vec value = positive_zeta(s, WHERE(q < 0, fraction, q));
    if (ANY(q < 0)) {
        Vec below = positive_zeta(s, WHERE(offset < 0, -offset, 1 - offset)) - positive_zeta(s, 1 - q);
        Vec sum = WHERE(off_whole(s) == 0, value + WHERE(off_whole(s / 2) == 0, below, -below), splat(NAN));
        value = WHERE(q < 0, sum, value);
    }
    value = WHERE((q <= 0) & (offset == 0), splat(INFINITY), value);
    return WHERE(s == 1, splat(INFINITY), WHERE(s < 1, splat(NAN), value));
}

SINGLES_LOOP(map_single_ndtri, single_ndtri(NEXT_SINGLES(as)))
SINGLES_LOOP(map_single_zeta, single_zeta(NEXT_SINGLES(as), NEXT_SINGLES(bs)))
#endif
