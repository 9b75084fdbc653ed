// Interpolation at scattered points, with a lane for each channel.
#include "loops/vector.h"

enum { FEW_CHANNELS = 4 };

// For each way to choose one tap on each axis: where that corner is, or a negative number; and its weight.
typedef struct {
    int64_t count, offsets[MOST_CORNERS][GRID_POINTS];
    T weights[MOST_CORNERS][GRID_POINTS];
} Corners;

INLINE T *tap_row(const void *table, const Grid *grid, int axis, int64_t tap) {
    return (T *)table + (axis * grid->taps + tap) * GRID_POINTS;
}

// Each axis in turn multiplies the corners. The first axis varies fastest.
static void find_corners(Corners *corners, const Grid *grid) {
    int64_t n = grid->points, count = 1;
    for (int64_t i = 0; i < n; i++) corners->offsets[0][i] = 0, corners->weights[0][i] = 1;
    for (int axis = 0; axis < grid->axes; axis++, count *= grid->taps) {
        int64_t size = grid->sizes[axis], stride = grid->strides[axis], offsets[GRID_POINTS];
        for (int64_t tap = grid->taps - 1; tap >= 0; tap--) {
            const T *places = tap_row(grid->places, grid, axis, tap),
                    *weights = tap_row(grid->weights, grid, axis, tap);
            SIMD
            for (int64_t i = 0; i < n; i++) {
                bool inside = (places[i] >= 0) & (places[i] < (T)size);
                offsets[i] = inside ? min((int64_t)(inside ? places[i] : 0), size - 1) * stride : INT64_MIN / 4;
            }
            for (int64_t old = 0, new = tap *count; old < count; old++, new ++) {
                SIMD
                for (int64_t i = 0; i < n; i++) {
                    corners->offsets[new][i] = corners->offsets[old][i] + offsets[i];
                    corners->weights[new][i] = corners->weights[old][i] * weights[i];
                }
            }
        }
    }
    corners->count = count;
}

INLINE void sum_corners(const Grid *grid, const Corners *corners, int64_t count) {
    static const T zeros[LANES];
    int64_t n = grid->points, channels = grid->channels;
    const T *x = grid->x;
    T *out = grid->values;
    for (int64_t i = 0; i < n; i++)
        for (int64_t c = 0; c < channels; c += LANES) {
            int64_t lanes = min(channels - c, LANES);
            Vec sum = {0};
            for (int64_t corner = 0; corner < count; corner++) {
                int64_t offset = corners->offsets[corner][i];
                Vec value = load_some(offset < 0 ? zeros : x + offset + c, lanes);
                sum = fused(value, splat(corners->weights[corner][i]), sum);
            }
            store(out + i * channels + c, sum);
        }
}

static void interpolate_points(const Grid *grid) {
    Corners corners;
    find_corners(&corners, grid);
    corners.count == 4 ? sum_corners(grid, &corners, 4) : sum_corners(grid, &corners, corners.count);
}

// Adds weight * grad to x_grad, and returns the sum of grad * x.
INLINE T pull_back(T *x_grad, const T *x, const T *grad, T weight, int64_t channels) {
    if (channels <= FEW_CHANNELS) { // the next point would wait for a store of part of a vector
        T product = 0;
        for (int64_t c = 0; c < channels; c++) x_grad[c] += weight * grad[c], product += grad[c] * x[c];
        return product;
    }
    Vec products = {0};
    for (int64_t c = 0; c < channels; c += LANES) {
        int64_t lanes = min(channels - c, LANES);
        Vec g = load_some(grad + c, lanes);
        store_some(x_grad + c, fused(g, splat(weight), load_some(x_grad + c, lanes)), lanes);
        products = fused(g, load_some(x + c, lanes), products);
    }
    return fold(products, plus);
}

static void interpolate_points_backward(const Grid *grid) {
    Corners corners;
    find_corners(&corners, grid);
    int64_t n = grid->points, channels = grid->channels;
    const T *x = grid->x, *grad = grid->values;
    T *x_grad = grid->x_grad, products[MOST_CORNERS][GRID_POINTS];
    for (int64_t i = 0; i < n; i++, grad += channels)
        for (int64_t corner = 0; corner < corners.count; corner++) {
            int64_t at = corners.offsets[corner][i];
            products[corner][i] =
                at < 0 ? 0 : pull_back(x_grad + at, x + at, grad, corners.weights[corner][i], channels);
        }
    memset(grid->weights_grad, 0, grid->axes * grid->taps * GRID_POINTS * SIZE);
    for (int64_t corner = 0; corner < corners.count; corner++) {
        int64_t taps[] = {corner % grid->taps, corner / grid->taps % grid->taps, corner / grid->taps / grid->taps};
        for (int axis = 0; axis < grid->axes; axis++) {
            int second = (axis + 1) % grid->axes, third = (axis + 2) % grid->axes;
            const T *a = tap_row(grid->weights, grid, second, taps[second]);
            const T *b = tap_row(grid->weights, grid, third, taps[third]);
            T *total = tap_row(grid->weights_grad, grid, axis, taps[axis]);
            SIMD
            for (int64_t i = 0; i < n; i++) total[i] += products[corner][i] * a[i] * (third == axis ? 1 : b[i]);
        }
    }
}
