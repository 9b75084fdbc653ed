// The steps of optimisers. An output may be one of the inputs, so each iteration reads all before it writes any.
#include "loops/vector.h"

INLINE void sgd_step_with(void *const at[], const T *constants, int64_t n, bool decays, bool nesterov) {
    T *new_params = at[0], *new_velocities = at[1];
    const T *params = at[2], *velocities = at[3], *grads = at[4];
    T weight_decay = constants[0], momentum = constants[1], gain = constants[2], step = constants[3];
    SIMD
    for (int64_t i = 0; i < n; i++) {
        T param = params[i], d = decays ? grads[i] + weight_decay * param : grads[i];
        T velocity = momentum * velocities[i] + gain * d;
        new_velocities[i] = velocity;
        new_params[i] = param + step * (nesterov ? d + momentum * velocity : velocity);
    }
}

UPDATE_LOOP(sgd_step) {
    bool decays = attributes[0], nesterov = attributes[1];
    if (decays)
        nesterov ? sgd_step_with(at, constants, n, true, true) : sgd_step_with(at, constants, n, true, false);
    else
        nesterov ? sgd_step_with(at, constants, n, false, true) : sgd_step_with(at, constants, n, false, false);
}

UPDATE_LOOP(adam_step) {
    T *new_params = at[0], *new_means = at[1], *new_squares = at[2];
    const T *params = at[3], *means = at[4], *squares = at[5], *grads = at[6], *c = constants;
    T beta1 = c[0], gain1 = c[1], beta2 = c[2], gain2 = c[3], eps = c[4], shrink = c[5], step = c[6];
    SIMD
    for (int64_t i = 0; i < n; i++) {
        T param = params[i], grad = grads[i];
        T mean = beta1 * means[i] + gain1 * grad, square = beta2 * squares[i] + gain2 * grad * grad;
        new_means[i] = mean;
        new_squares[i] = square;
        new_params[i] = shrink * param + step * (mean / (MATH(sqrt)(square) + eps));
    }
}

UPDATE_LOOP(rmsprop_step) {
    T *new_params = at[0], *new_squares = at[1];
    const T *params = at[2], *squares = at[3], *grads = at[4], *c = constants;
    T alpha = c[0], gain = c[1], eps = c[2], step = c[3];
    SIMD
    for (int64_t i = 0; i < n; i++) {
        T param = params[i], grad = grads[i], square = alpha * squares[i] + gain * grad * grad;
        new_squares[i] = square;
        new_params[i] = param + step * (grad / (MATH(sqrt)(square) + eps));
    }
}
