// Elementwise kernels of complex numbers, in vectors of their real parts and of their imaginary ones.
// Infinities, NaN and the ends of the range go to the C library.
#include "loops/butterflies.h"

typedef _Complex double ComplexFunction(_Complex double z);
ComplexFunction cexp, clog, csqrt; // without <complex.h>, which claims the names `complex` and `I`

static __attribute__((noinline, cold, unused)) Phasors patch_complex(Phasors result, Bits lanes, Phasors z,
                                                                     ComplexFunction *function) {
    for (int i = 0; i < LANES; i++) {
        if (!lanes[i]) continue;
        _Complex double exact = function(__builtin_complex((double)z.re[i], (double)z.im[i]));
        result.re[i] = __real__ exact, result.im[i] = __imag__ exact;
    }
    return result;
}
#define UNLESS(usual, result, z, function) \
    (ANY(~(usual)) ? patch_complex(result, (Bits) ~(usual), z, function) : result)

// Smith's method, which divides by the larger part of b first.
INLINE Phasors complex_div(Phasors a, Phasors b) {
    Bits flat = (Bits)(magnitude(b.re) >= magnitude(b.im));
    Vec major = blend(flat, b.re, b.im), minor = blend(flat, b.im, b.re), ratio = minor / major;
    // Halves keep the sums from overflowing.
    Vec scale = WHERE(greater(magnitude(major), magnitude(a.re) + magnitude(a.im)) > LARGEST / 2, splat(0.5), splat(1));
    Vec re = a.re * scale, im = a.im * scale, size = fused(minor * scale, ratio, major * scale);
    Vec p = blend(flat, splat(1), ratio), q = blend(flat, ratio, splat(1));
    Phasors top = {fused(re, p, im * q), fused(im, p, -(re * q))};
    size = WHERE(major == 0, magnitude(minor), size);
    return (Phasors){WHERE(major == 0, re, top.re) / size, WHERE(major == 0, im, top.im) / size};
}

#if FOR_float64 || HAS_FMA
INLINE Phasors complex_exp(Phasors z) {
    Angle angle = split_angle(magnitude(z.im));
    Vec size = exp_of(z.re);
    Phasors result = {size * turned_sine(angle, 1), size * times_sign(turned_sine(angle, 0), z.im)};
    return UNLESS((size < INFINITY) & (magnitude(z.im) <= LARGEST_ANGLE), result, z, cexp);
}

INLINE Phasors complex_sqrt(Phasors z) {
    Vec size = hypot_of(z.re, z.im), major = root((size + magnitude(z.re)) * (T)0.5);
    Vec minor = magnitude(z.im) / (major + major);
    Phasors result = {WHERE(z.re < 0, minor, major), times_sign(WHERE(z.re < 0, major, minor), z.im)};
    return UNLESS((size > SMALLEST * 4) & (size < LARGEST / 4), result, z, csqrt);
}
#endif

#if HAS_FMA
// Near the unit circle, the real part comes from the excess of the squares over 1, in which their roundings are undone.
INLINE Phasors complex_log(Phasors z) {
    Vec x = greater(magnitude(z.re), magnitude(z.im)), y = lesser(magnitude(z.im), magnitude(z.re));
    Vec xx = x * x, yy = y * y, sum = xx + yy, lost = (yy - (sum - xx)) + (fused(x, x, -xx) + fused(y, y, -yy));
    Logarithm parts = split_normal(sum);
    parts.shortfall -= lost / sum;
    Phasors result = {(T)0.5 * join_logarithm(parts), atan2_of(z.im, z.re)};
    return UNLESS((sum > SMALLEST * ROUNDER) & (sum < INFINITY), result, z, clog);
}
#endif

#define NEXT_PHASORS(from) load_phasors((const Root *)from + i, lanes)
#define COMPLEX_LOOP(name, Result, put, expression)                                  \
    MAP_LOOP(map_##name) {                                                           \
        int64_t i = 0, lanes = LANES;                                                \
        for (; i + LANES <= n; i += LANES) put((Result *)to + i, expression, LANES); \
        if ((lanes = n - i)) put((Result *)to + i, expression, lanes);               \
        return true;                                                                 \
    }

INLINE Vec complex_abs(Phasors z) { return hypot_of(z.re, z.im); }

COMPLEX_LOOP(complex_abs, T, store_some, complex_abs(NEXT_PHASORS(as)))
COMPLEX_LOOP(complex_imag, T, store_some, NEXT_PHASORS(as).im)
COMPLEX_LOOP(complex, Root, store_phasors,
             ((Phasors){load_some((const T *)as + i, lanes), load_some((const T *)bs + i, lanes)}))
COMPLEX_LOOP(complex_div, Root, store_phasors, complex_div(NEXT_PHASORS(as), NEXT_PHASORS(bs)))
#if FOR_float64 || HAS_FMA
COMPLEX_LOOP(complex_exp, Root, store_phasors, complex_exp(NEXT_PHASORS(as)))
COMPLEX_LOOP(complex_sqrt, Root, store_phasors, complex_sqrt(NEXT_PHASORS(as)))
#endif
#if HAS_FMA
COMPLEX_LOOP(complex_log, Root, store_phasors, complex_log(NEXT_PHASORS(as)))
#endif
