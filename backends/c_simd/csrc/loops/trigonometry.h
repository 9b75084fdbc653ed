// Trigonometric functions and their inverses, on vectors. Huge angles go to the C library.

// The parts of pi / 2. Those of float64 have 33 bits, so their multiples are exact without a fused multiply-add.
#if FOR_float32
static const T HALF_PI_PARTS[] = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50}, LARGEST_ANGLE = 0x1p17;
#else
static const T HALF_PI_PARTS[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};
static const T LARGEST_ANGLE = 0x1p20;
#endif
static const T PI = 3.141592653589793;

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

// From a fraction of a turn, whose reduction is exact.
INLINE Angle turns(Vec x) {
    Vec quarters = 4 * x, rounded = quarters + ROUNDER;
    return small_angle((Bits)rounded, (quarters - (rounded - ROUNDER)) * (PI / 2));
}

INLINE Vec turned_sine(Angle angle, Word more) {
    Bits quarters = angle.quarters + more;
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

#if FOR_float32
// The rest of the angle and its tangent each carry their rounding error along.
INLINE Vec tan_of(Vec x) {
    Vec a = magnitude(x), rounded = fused(a, splat(0.6366197723675814), splat(ROUNDER)), n = ROUNDER - rounded;
    Vec coarse = fused(n, splat(HALF_PI_PARTS[0]), a), fine = n * HALF_PI_PARTS[1], r = coarse + fine, square = r * r;
    Vec lost = ((coarse - r) + fine) + fused(n, splat(HALF_PI_PARTS[2]), fused(n, splat(HALF_PI_PARTS[1]), -fine));
    Vec rest = fused(r * square, POLYNOMIAL(square, TAN), fused(lost, square, lost)), t = r + rest, q = -1 / t;
    Vec turned = fused(q, fused(q, rest - (t - r), fused(q, t, splat(1))), q);
    Vec result = times_sign(blend(-((Bits)rounded & 1), turned, t), x);
    return PATCHED(result, a > LARGEST_ANGLE, x, tan);
}

static __attribute__((noinline, cold, unused)) Vec patch_atan2(Vec result, Bits lanes, Vec y, Vec x) {
    for (int i = 0; i < LANES; i++)
        if (lanes[i]) result[i] = atan2(y[i], x[i]);
    return result;
}

// Angles in two parts. The larger ones are multiples of 2^-20, so their sums are exact.
static const T HALF_PI_HIGH = 0x1.921fbp0, HALF_PI_LOW = 3.1391647e-7;
static const T ATAN_HALF_HIGH = 0x1.dac64p-2, ATAN_HALF_LOW = 7.2026790e-7;

// The point is mirrored into the first octant and, unless its slope is small, turned back by atan(1 / 2).
INLINE Vec atan2_of(Vec y, Vec x) {
    Vec rise = magnitude(y), run = magnitude(x), zero = {0};
    Bits steep = (Bits)(rise > run), behind = -((Bits)x >> 31), mirrored = (steep ^ behind) & SIGN;
    Vec low = blend(steep, run, rise), high = blend(steep, rise, run);
    high = WHERE(high == 0, splat(1), high);
    Vec pivot = WHERE(low > 0.4f * high, splat(0.5), zero), top = fused(-pivot, high, low);
    Vec bottom = fused(pivot, low, high), inverse = 1 / bottom, t = top * inverse, square = t * t;
    Vec lost = fused(-t, fused(pivot, low, high - bottom), fused(-t, bottom, top)) * inverse;
    Vec rest = fused(t * square, POLYNOMIAL(square, SMALL_ATAN), fused(-lost, square, lost));
    rest = (Vec)((Bits)fused(pivot, splat(2 * ATAN_HALF_LOW), rest) ^ mirrored);
    pivot = (Vec)((Bits)pivot ^ mirrored), t = (Vec)((Bits)t ^ mirrored);
    Vec quarters = blend(steep, splat(1), blend(behind, splat(2), zero));
    Vec base = fused(pivot, splat(2 * ATAN_HALF_HIGH), quarters * HALF_PI_HIGH), sum = base + t;
    Vec result = times_sign(sum + ((t - (sum - base)) + fused(quarters, splat(HALF_PI_LOW), rest)), y);
    Bits unusual = (Bits)((high > 0x1p100f) | (high < 0x1p-100f));
    return any(unusual) ? patch_atan2(result, unusual, y, x) : result;
}

// quarters * pi / 2 + factor * asin(x), where `square` is that of x, and at most 1 / 4.
INLINE Vec from_small_asin(Vec quarters, Vec factor, Vec x, Vec square) {
    Vec lead = factor * x, base = quarters * HALF_PI_HIGH, sum = base + lead;
    Vec lost = fused(quarters, splat(HALF_PI_LOW), (base - sum) + lead);
    return sum + fused(lead * square, POLYNOMIAL(square, ASIN), lost);
}

// Beyond 1 / 2, both go by the sine of half the angle to the pole.
INLINE Vec asin_of(Vec x) {
    Vec a = magnitude(x), square = lesser(fused(a, splat(-0.5), splat(0.5)), a * a);
    Bits far = (Bits)(a > 0.5f);
    Vec quarters = blend(far, splat(1), splat(0)), factor = blend(far, splat(-2), splat(1));
    return times_sign(from_small_asin(quarters, factor, blend(far, root(square), a), square), x);
}

INLINE Vec acos_of(Vec x) {
    Vec a = magnitude(x), square = lesser(fused(a, splat(-0.5), splat(0.5)), a * a), sign = times_sign(splat(1), x);
    Bits far = (Bits)(a > 0.5f);
    return from_small_asin(blend(far, 1 - sign, splat(1)), blend(far, sign + sign, -sign), blend(far, root(square), a),
                           square);
}
#else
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

INLINE Vec asin_of(Vec x) { return atan2_of(x, root((1 - x) * (1 + x))); }
INLINE Vec acos_of(Vec x) { return atan2_of(root((1 - x) * (1 + x)), x); }
#endif

INLINE Vec atan_of(Vec x) { return atan2_of(x, splat(1)); }

// Scaling by a power of two keeps the squares in range.
INLINE Vec hypot_of(Vec a, Vec b) {
    const T limit = ITEM_BITS == 32 ? 0x1p50 : 0x1p500, step = ITEM_BITS == 32 ? 0x1p90 : 0x1p600;
    a = magnitude(a), b = magnitude(b);
    Vec longer = greater(a, b), one = splat(1);
    Bits huge = (Bits)(longer > limit), tiny = (Bits)(longer < 1 / limit);
    Vec scale = blend(huge, one / step, blend(tiny, one * step, one)), x = a * scale, y = b * scale;
    Vec length = root(fused(x, x, y * y)) * blend(huge, one * step, blend(tiny, one / step, one));
    return WHERE((a == INFINITY) | (b == INFINITY), splat(INFINITY), length);
}
