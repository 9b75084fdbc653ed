// Layer normalisation of a row, and its gradients.

// An element x becomes (x - pivot - offset) * scale.
typedef struct {
    T pivot, offset, scale;
} Standard;

INLINE T standardised(T x, Standard by) { return (x - by.pivot - by.offset) * by.scale; }

static Standard standard_of(const T *x, int64_t n, T eps, bool centred) {
    Moments found = {0};
    if (centred)
        variance_along((Partial){&found}, x, n, 0);
    else
        found.squares = row_sum_squares(x, n);
    return (Standard){found.pivot, found.offset, 1 / sqrt((found.squares < 0 ? 0 : found.squares) / n + eps)};
}

static void row_layer_norm(const Row *row) {
    const T *x = row->x, *weight = row->others[0], *bias = row->others[1], *eps = row->others[2];
    T *out = row->out;
    int64_t n = row->n;
    Standard by = standard_of(x, n, *eps, row->attributes[0]);
    SIMD
    for (int64_t i = 0; i < n; i++) out[i] = standardised(x[i], by) * weight[i] + bias[i];
}

// The row's shares of the gradients of the weight and of the bias are added to the two halves of `second_out`.
static void row_layer_norm_backward(const Row *row) {
    const T *grad = row->x, *x = row->others[0], *weight = row->others[1], *eps = row->others[2];
    int64_t n = row->n;
    T *out = row->out, *weight_grad = row->second_out, *bias_grad = weight_grad + n, *products = row->scratch;
    bool centred = row->attributes[0];
    Standard by = standard_of(x, n, *eps, centred);
    SIMD
    for (int64_t i = 0; i < n; i++) {
        T z = standardised(x[i], by), g = grad[i] * weight[i];
        weight_grad[i] += grad[i] * z, bias_grad[i] += grad[i];
        out[i] = g, products[i] = g * z;
    }
    T mean = centred ? row_sum(out, n) / n : 0, slope = row_sum(products, n) / n;
    SIMD
    for (int64_t i = 0; i < n; i++) out[i] = (out[i] - mean - standardised(x[i], by) * slope) * by.scale;
}
