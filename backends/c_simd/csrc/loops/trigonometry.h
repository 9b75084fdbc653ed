// Trigonometric functions and their inverses, on vectors. Huge angles go to the C library.

// The parts of pi / 2. Those of float64 have 33 bits, so their multiples are exact without a fused multiply-add.
#if FOR_float32
static const T HALF_PI_PARTS[] = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50}, LARGEST_ANGLE = 0x1p17;
#else
static const T HALF_PI_PARTS[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};
static const T LARGEST_ANGLE = 0x1p20, PI = 3.141592653589793;
#endif

// An angle of `quarters` right angles, counted in the low bits, plus a rest with this sine and cosine.
typedef struct {
    Bits quarters;
    Vec sine, cosine;
} Angle;

INLINE Angle small_angle(Bits quarters, Vec x) {
    Vec square = x * x;
    return (Angle){quarters, fused(x * square, POLYNOMIAL(square, SIN), x),
                   fused(square, POLYNOMIAL(square, COS), splat(1))};
}

INLINE Angle split_angle(Vec x) {
    Vec rounded = fused(x, splat(0.6366197723675814), splat(ROUNDER)), n = rounded - ROUNDER;
    UNROLL
    for (size_t i = 0; i < sizeof HALF_PI_PARTS / SIZE; i++) x = fused(n, splat(-HALF_PI_PARTS[i]), x);
    return small_angle((Bits)rounded, x);
}

INLINE Vec turned_sine(Angle angle, Word turns) {
    Bits quarters = angle.quarters + turns;
    return times_sign(blend(-(quarters & 1), angle.cosine, angle.sine), (Vec)(quarters << (ITEM_BITS - 2)));
}

INLINE Vec sin_of(Vec x) {
    Vec a = magnitude(x), result = times_sign(turned_sine(split_angle(a), 0), x);
    return PATCHED(result, a > LARGEST_ANGLE, x, sin);
}

INLINE Vec cos_of(Vec x) {
    Vec a = magnitude(x), result = turned_sine(split_angle(a), 1);
    return PATCHED(result, a > LARGEST_ANGLE, x, cos);
}

#if FOR_float64
INLINE Vec tan_of(Vec x) {
    Vec a = magnitude(x);
    Angle angle = split_angle(a);
    Vec result = times_sign(turned_sine(angle, 0) / turned_sine(angle, 1), x);
    return PATCHED(result, a > LARGEST_ANGLE, x, tan);
}

INLINE Vec atan2_of(Vec y, Vec x) {
    Vec rise = magnitude(y), run = magnitude(x);
    Bits steep = (Bits)(rise > run);
    Vec slope = blend(steep, run, rise) / blend(steep, rise, run);
    slope = WHERE(rise == run, WHERE(rise == 0, rise, splat(1)), slope);
    Vec square = slope * slope, angle = fused(slope * square, POLYNOMIAL(square, ATAN), slope);
    angle = blend(steep, PI / 2 - angle, angle);
    return times_sign(WHERE(times_sign(splat(1), x) < 0, PI - angle, angle), y);
}

INLINE Vec atan_of(Vec x) { return atan2_of(x, splat(1)); }
INLINE Vec asin_of(Vec x) { return atan2_of(x, root((1 - x) * (1 + x))); }
INLINE Vec acos_of(Vec x) { return atan2_of(root((1 - x) * (1 + x)), x); }

// Scaling by a power of two keeps the squares in range.
INLINE Vec hypot_of(Vec a, Vec b) {
    a = magnitude(a), b = magnitude(b);
    Vec longer = greater(a, b),
        scale = WHERE(longer > 0x1p500, splat(0x1p-600), WHERE(longer < 0x1p-500, splat(0x1p600), splat(1)));
    Vec x = a * scale, y = b * scale;
    return WHERE((a == INFINITY) | (b == INFINITY), splat(INFINITY), root(fused(x, x, y * y)) / scale);
}
#endif
