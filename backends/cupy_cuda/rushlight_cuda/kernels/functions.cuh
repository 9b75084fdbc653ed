// The elementwise kernels, on single values. Each is named after its entry in the catalogue, with a `_`.

#include "arithmetic.cuh"

template <class V> V copy_(V x) { return x; }
template <class V> V where_(bool condition, V a, V b) { return condition ? a : b; }
template <class V> V muladd_(V a, V b, V c) { return add_(mul_(a, b), c); }
template <class V> V clamp_(V x, V low, V high) { return minimum_(maximum_(x, low), high); }
template <class V> V sign_(V x) { return x > 0 ? V(1) : x == 0 || x != x ? V(0) : V(-1); }

template <class V> V neg_(V x) {
    if constexpr (IS_COMPLEX(V))
        return {-x.re, -x.im};
    else if constexpr (IS_FLOAT(V))
        return -x;
    else
        return V(0 - Unsigned<V>(x));
}

template <class V> V sub_(V a, V b) { return add_(a, neg_(b)); }

template <class V> auto abs_(V x) {
    if constexpr (IS_COMPLEX(V))
        return hypot(x.re, x.im);
    else if constexpr (IS_FLOAT(V))
        return fabs(x);
    else
        return x > 0 ? x : neg_(x);
}

// Comparisons and bits

template <class V> bool eq_(V a, V b) {
    if constexpr (IS_COMPLEX(V))
        return a.re == b.re && a.im == b.im;
    else
        return a == b;
}

template <class V> bool ne_(V a, V b) { return !eq_(a, b); }
template <class V> bool lt_(V a, V b) { return a < b; }
template <class V> bool le_(V a, V b) { return a <= b; }
template <class V> V and_(V a, V b) { return V(a & b); }
template <class V> V or_(V a, V b) { return V(a | b); }
template <class V> V xor_(V a, V b) { return V(a ^ b); }
template <class V> V shift_left_(V a, V b) { return u64(b) < 8 * sizeof(V) ? V(Unsigned<V>(a) << b) : V(0); }
template <class V> V shift_right_(V a, V b) { return V(u64(b) < 8 * sizeof(V) ? a >> b : i64(a) >> 63); }
template <class V> bool signbit_(V x) { return bit_cast<Unsigned<V>>(x) >> (8 * sizeof(V) - 1); }

// Division. An integer divisor of 0 gives 0 here, and map.cu reports it.

template <class V> V div_(V a, V b) {
    if constexpr (IS_COMPLEX(V)) {
        // Smith's method, which never squares the divisor.
        if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.re)};
        if (fabs(b.re) < fabs(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
        const auto ratio = b.im / b.re, scale = b.re + b.im * ratio;
        return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
    } else {
        return a / b;
    }
}

template <class V> V idiv_(V a, V b) { return b == 0 ? V(0) : i64(b) == -1 ? neg_(a) : V(a / b); }

template <class V> V fmod_(V a, V b) {
    if constexpr (IS_FLOAT(V))
        return fmod(a, b);
    else
        return b == 0 || i64(b) == -1 ? V(0) : V(a % b);
}

// Whether rounding a quotient down differs from rounding it towards zero.
template <class V> bool rounds_away(V rest, V b) { return rest != 0 && (rest > 0) != (b > 0); }

template <class V> V remainder_(V a, V b) {
    const V rest = fmod_(a, b);
    return rounds_away(rest, b) ? add_(rest, b) : rest;
}

template <class V> V floor_divide_(V a, V b) {
    const V rest = fmod_(a, b);
    if constexpr (IS_FLOAT(V)) {
        if (b == 0) return a / b;
        const V quotient = (a - rest) / b - V(rounds_away(rest, b)), below = floor(quotient);
        if (quotient == 0) return copysign(V(0), a / b);
        return quotient - below > V(0.5) ? below + 1 : below;
    } else {
        return sub_(idiv_(a, b), V(rounds_away(rest, b)));
    }
}

template <class V> V gcd_(V a, V b) {
    using U = Unsigned<V>;
    U x = a > 0 ? U(a) : 0 - U(a), y = b > 0 ? U(b) : 0 - U(b);
    while (y) {
        const U rest = x % y;
        x = y, y = rest;
    }
    return V(x);
}

template <class V> V ipow_(V a, V b) {
    if (i64(b) < 0) return a == 1 || i64(a) == -1 ? (b & 1 ? a : V(1)) : V(0);
    V result = 1;
    for (; b; b >>= 1, a = mul_(a, a))
        if (b & 1) result = mul_(result, a);
    return result;
}

// CUDA's own functions, whose documented errors are within those that the catalogue allows

#define UNARY(name) \
    template <class V> V name##_(V x) { return name(x); }
#define BINARY(name) \
    template <class V> V name##_(V a, V b) { return name(a, b); }

// clang-format off
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(sqrt) UNARY(rsqrt) UNARY(exp) UNARY(exp2) UNARY(expm1)
UNARY(log) UNARY(log10) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc) UNARY(lgamma)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(copysign)

template <class V> V round_(V x) { return rint(x); }
// clang-format on

// CUDA allows its log2 an error of one place, even at a power of 2.
template <class V> V log2_(V x) {
    int exponent;
    return frexp(x, &exponent) == V(0.5) ? V(exponent - 1) : log2(x);
}

template <class V> V sigmoid_(V x) {
    const V small = exp(-fabs(x));
    return (x < 0 ? small : V(1)) / (1 + small);
}

// Complex numbers

template <class Real> Complex<Real> complex_(Real re, Real im) { return {re, im}; }
template <class Real> Real imag_(Complex<Real> x) { return x.im; }
template <class Real> Complex<Real> conj_(Complex<Real> x) { return {x.re, -x.im}; }

// Activations

template <class V> V relu_backward_(V grad, V y) { return y <= 0 ? V(0) : grad; }
template <class V> V leak_(V value, V x, V slope) { return x > 0 ? value : value * slope; }
template <class V> V dropout_(V x, bool keep, V scale) { return x * (keep ? scale : V(0)); }
template <class V> V silu_(V x) { return x * sigmoid_(x); }
template <class V> V silu_backward_(V grad, V x) { return grad * sigmoid_(x) * (1 + x * sigmoid_(-x)); }

#define SQRT_HALF 0.70710678118654752440
#define SQRT_2_OVER_PI 0.79788456080286535588

template <class V> V normal_share(V x) { return erfc(-x * V(SQRT_HALF)) * V(0.5); }
template <class V> V gelu_(V x) { return x * normal_share(x); }

template <class V> V gelu_backward_(V grad, V x) {
    return grad * (normal_share(x) + x * exp(x * x * V(-0.5)) * V(SQRT_2_OVER_PI / 2));
}
