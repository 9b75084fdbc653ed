// Smooth activation functions and their gradients, on vectors.

INLINE Vec begin_silu(Vec x) { return begin_sigmoid(x); }
INLINE Vec end_silu(Vec x, Vec e) { return x * end_sigmoid(x, e); }
INLINE Vec silu_of(Vec x) { return end_silu(x, begin_silu(x)); }

// The smaller of sigmoid(x) and 1 - sigmoid(x) is never a difference.
INLINE Vec silu_backward_of(Vec grad, Vec x) {
    Vec tail = sigmoid_of(-magnitude(x)), rest = 1 - tail;
    return grad * fused(tail * rest, x, WHERE(x < 0, tail, rest));
}

INLINE Vec normal_below(Vec x) { return fused(erf_of(x * (T)0.7071067811865476), splat(0.5), splat(0.5)); }
INLINE Vec gelu_of(Vec x) { return x * normal_below(x); }

INLINE Vec gelu_backward_of(Vec grad, Vec x) {
    Vec density = exp_of(x * x * (T)-0.5) * (T)0.3989422804014327; // 1 / sqrt(2 pi)
    return grad * fused(x, density, normal_below(x));
}
