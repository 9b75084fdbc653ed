// Smooth activation functions and their gradients, on vectors.

// The derivative of x * sigmoid(z), given x * dz/dx. The smaller of sigmoid(z) and 1 - sigmoid(z) is never a
// difference.
INLINE Vec gated_slope(Vec z, Vec growth) {
    Vec tail = sigmoid_of(-magnitude(z)), rest = 1 - tail;
    return fused(tail * rest, growth, WHERE(z < 0, tail, rest));
}

INLINE Vec silu_of(Vec x) { return x * sigmoid_of(x); }
INLINE Vec silu_backward_of(Vec grad, Vec x) { return grad * gated_slope(x, x); }

INLINE Vec normal_below(Vec x) { return fused(erf_of(x * (T)0.7071067811865476), splat(0.5), splat(0.5)); }
INLINE Vec gelu_of(Vec x) { return x * normal_below(x); }

INLINE Vec gelu_backward_of(Vec grad, Vec x) {
    Vec density = exp_of(x * x * (T)-0.5) * (T)0.3989422804014327; // 1 / sqrt(2 pi)
    return grad * fused(x, density, normal_below(x));
}

// (1 + tanh(u)) / 2 is sigmoid(2 u), and the factor is 2 sqrt(2 / pi).
INLINE Vec gelu_cubic(Vec x, T cubic) { return x * (T)1.5957691216057308 * fused(x * x, splat(cubic), splat(1)); }
INLINE Vec gelu_tanh_of(Vec x) { return x * sigmoid_of(gelu_cubic(x, 0.044715)); }

INLINE Vec gelu_tanh_backward_of(Vec grad, Vec x) {
    return grad * gated_slope(gelu_cubic(x, 0.044715), gelu_cubic(x, 3 * 0.044715));
}
