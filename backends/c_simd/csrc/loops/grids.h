// Interpolation at scattered points, a vector of them at a time. If they have many channels, those are the lanes.
#include "loops/vector.h"

enum { FEW_CHANNELS = 4, PLACED = 128 };

// For each way to choose a tap on every axis, of which the first varies fastest: where it is, or -1; and its weight.
typedef struct {
    Places offsets[MOST_CORNERS];
    Vec weights[MOST_CORNERS];
} Corners;

INLINE T *taps_at(View table, int axis, int tap, int64_t point) { return (T *)shifted(table, axis, tap).at + point; }

// Returns how many there are.
INLINE int find_corners(Corners *corners, const Grid *grid, int64_t first, int64_t n, int axes, int taps) {
    int count = 1;
    corners->offsets[0] = (Places){0}, corners->weights[0] = splat(1);
    UNROLL
    for (int axis = 0; axis < axes; axis++, count *= taps) {
        UNROLL
        for (int tap = taps - 1; tap >= 0; tap--) {
            Vec place = load_some(taps_at(grid->places, axis, tap, first), n);
            Vec weight = load_some(taps_at(grid->weights, axis, tap, first), n);
            Bits inside = (Bits)((place >= 0) & (place < (T)grid->sizes[axis]));
            Places offset = __builtin_convertvector((Vec)((Bits)place & inside), Places) * (Place)grid->strides[axis];
            for (int old = 0; old < count; old++) {
                Places before = corners->offsets[old];
                corners->offsets[tap * count + old] = (before + offset) | (before < 0) | ~(Places)inside;
                corners->weights[tap * count + old] = corners->weights[old] * weight;
            }
        }
    }
    return count;
}

// Some channels of some points, as a matrix with a row for each point. They are more streams than the processor
// follows.
INLINE View values_at(const Grid *grid, int64_t point, int64_t channel) {
    View values = shifted(grid->values, point, channel);
    for (int64_t c = 0; c < min(grid->channels - channel, LANES); c++)
        __builtin_prefetch(shifted(values, 4 * LANES, c).at, 0, 2);
    return values;
}

static const T OUTSIDE[LANES];

#if FOR_float32
#define OF_GROUP(i, member) ((i) / GROUP * GROUP + (member))

// The colours of a pixel are one short read, which costs less than gathering them, and gives the same sums. Declines
// if it would read past the last pixel.
INLINE bool interpolate_colours(const Grid *grid, const Corners *corners, int count, int64_t first, int64_t n) {
    Place last = 0;
    for (int axis = 0; axis < grid->axes; axis++) last += (grid->sizes[axis] - 1) * grid->strides[axis];
    Places overruns = {0};
    for (int k = 0; k < count; k++) overruns |= corners->offsets[k] > last + (Place)grid->channels - GROUP;
    if (ANY(overruns) || last + grid->channels < GROUP) return false;
    Vec sums[GROUP] = {0}; // each has one point of every group
    for (int k = 0; k < count; k++) {
        Vec weights = corners->weights[k];
        Vec spread[GROUP] = {SHUFFLE(weights, weights, OF_GROUP, 0), SHUFFLE(weights, weights, OF_GROUP, 1),
                             SHUFFLE(weights, weights, OF_GROUP, 2), SHUFFLE(weights, weights, OF_GROUP, 3)};
        Places offsets = corners->offsets[k], inside = offsets >= 0;
        Places masks[GROUP] = {SHUFFLE(inside, inside, OF_GROUP, 0), SHUFFLE(inside, inside, OF_GROUP, 1),
                               SHUFFLE(inside, inside, OF_GROUP, 2), SHUFFLE(inside, inside, OF_GROUP, 3)};
        Place at[LANES], *held_at = at;
        store(at, (Vec)(offsets & inside));
        __asm__("" : "+r"(held_at) : "m"(at)); // or the compiler extracts each lane, which is slower than a load
        UNROLL
        for (int i = 0; i < GROUP; i++) {
            const void *pixels[LANES / GROUP];
            UNROLL
            for (int g = 0; g < LANES / GROUP; g++) pixels[g] = (const T *)grid->x + held_at[g * GROUP + i];
            sums[i] = fused((Vec)((Places)load_groups(pixels) & masks[i]), spread[i], sums[i]);
        }
    }
    transpose_groups(sums);
    UNROLL
    for (int c = 0; c < GROUP; c++)
        if (c < grid->channels) store_some(shifted(grid->values, first, c).at, sums[c], n);
    return true;
}
#endif

INLINE void interpolate_some(const Grid *grid, int64_t first, int64_t n, int axes, int taps) {
    Corners corners;
    int count = find_corners(&corners, grid, first, n, axes, taps);
    const T *x = grid->x;
#if FOR_float32
    bool colours = grid->channels > 1 && grid->channels <= GROUP && grid->channel_stride == 1;
    if (colours && interpolate_colours(grid, &corners, count, first, n)) return;
#endif
    if (grid->channels <= FEW_CHANNELS || grid->channel_stride != 1) {
        for (int64_t c = 0; c < grid->channels; c++) {
            Vec sum = {0};
            for (int k = 0; k < count; k++)
                sum = fused(gathered(x + c * grid->channel_stride, corners.offsets[k]), corners.weights[k], sum);
            store_some(shifted(grid->values, first, c).at, sum, n);
        }
        return;
    }
    for (int64_t c = 0; c < grid->channels; c += LANES) {
        int64_t lanes = min(grid->channels - c, LANES);
        Vec sums[LANES];
        for (int i = 0; i < n; i++) {
            Vec sum = {0};
            UNROLL
            for (int k = 0; k < count; k++) {
                Place at = corners.offsets[k][i];
                sum = fused(load_some(at < 0 ? OUTSIDE : x + at + c, lanes), splat(corners.weights[k][i]), sum);
            }
            sums[i] = sum;
        }
        move(values_at(grid, first, c), (View){(char *)sums, VECTOR_BYTES, SIZE}, n, lanes);
    }
}

// These two add to x_grad, and to the sums of grad * x for each corner. In the first, the points are the lanes.
INLINE void pull_back_few(const Grid *grid, const Corners *corners, int count, Vec *products, int64_t first,
                          int64_t n) {
    for (int64_t c = 0; c < grid->channels; c++) {
        Vec grad = load_some(shifted(grid->values, first, c).at, n);
        T *x_grad = (T *)grid->x_grad + c, shares[LANES];
        for (int k = 0; k < count; k++) {
            Vec terms = grad * gathered((const T *)grid->x + c, corners->offsets[k]);
            products[k] += WHERE(corners->offsets[k] < 0, splat(0), terms);
            store(shares, grad * corners->weights[k]);
            for (int i = 0; i < n; i++)
                if (corners->offsets[k][i] >= 0) x_grad[corners->offsets[k][i]] += shares[i];
        }
    }
}

INLINE void pull_back_many(const Grid *grid, const Corners *corners, int count, Vec *products, int64_t first,
                           int64_t n) {
    for (int64_t c = 0; c < grid->channels; c += LANES) {
        int64_t lanes = min(grid->channels - c, LANES);
        Vec grads[LANES] = {0};
        move((View){(char *)grads, VECTOR_BYTES, SIZE}, values_at(grid, first, c), n, lanes);
        for (int i = 0; i < n; i++)
            for (int k = 0; k < count; k++) {
                Place at = corners->offsets[k][i];
                if (at < 0) continue;
                T *x_grad = (T *)grid->x_grad + at + c;
                store_some(x_grad, fused(grads[i], splat(corners->weights[k][i]), load_some(x_grad, lanes)), lanes);
                ((T *)&products[k])[i] += fold(grads[i] * load_some((const T *)grid->x + at + c, lanes), plus);
            }
    }
}

INLINE void differentiate_some(const Grid *grid, int64_t first, int64_t n, int axes, int taps) {
    Corners corners;
    int count = find_corners(&corners, grid, first, n, axes, taps);
    Vec products[MOST_CORNERS];
    memset(products, 0, count * sizeof(Vec));
    if (grid->channels <= FEW_CHANNELS)
        pull_back_few(grid, &corners, count, products, first, n);
    else
        pull_back_many(grid, &corners, count, products, first, n);
    for (int axis = 0; axis < axes; axis++) {
        Vec totals[MOST_CORNERS];
        memset(totals, 0, taps * sizeof(Vec));
        for (int k = 0; k < count; k++) {
            int chosen[] = {k % taps, k / taps % taps, k / taps / taps};
            Vec term = products[k];
            for (int other = 0; other < axes; other++)
                if (other != axis) term *= load_some(taps_at(grid->weights, other, chosen[other], first), n);
            totals[chosen[axis]] += term;
        }
        for (int tap = 0; tap < taps; tap++) store_some(taps_at(grid->weights_grad, axis, tap, first), totals[tap], n);
    }
}

// The commonest case, whole vectors of bilinear points, has code of its own.
INLINE void each_vector(Grid grid, void (*loop)(const Grid *, int64_t, int64_t, int, int)) {
    int64_t i = grid.first;
    for (; grid.axes == 2 && grid.taps == 2 && i + LANES <= grid.last; i += LANES) loop(&grid, i, LANES, 2, 2);
    for (; i < grid.last; i += LANES) loop(&grid, i, min(grid.last - i, LANES), grid.axes, grid.taps);
}

static void interpolate_points(const Grid *grid) { each_vector(*grid, interpolate_some); }

// Finds the linear taps of some points. A point is rounded once: in a large image its last place shows in the result.
INLINE void place_points(T places[][2][PLACED], T weights[][2][PLACED], const Grid *grid, int64_t first, int64_t n,
                         int axes) {
    const T *coordinates = row_at(grid->coordinates, first);
    double scales[3], shift = grid->aligned ? 0 : -0.5;
    for (int axis = 0; axis < axes; axis++) scales[axis] = (grid->sizes[axis] - grid->aligned) / 2.0;
    SIMD
    for (int64_t i = 0; i < n; i++) {
        UNROLL
        for (int axis = 0; axis < axes; axis++) {
            T point = (coordinates[i * axes + axis] + 1) * scales[axis] + shift, below = MATH(floor)(point);
            places[axis][0][i] = below, places[axis][1][i] = below + 1;
            weights[axis][0][i] = 1 - (point - below), weights[axis][1][i] = point - below;
        }
    }
}

static void interpolate_grid(const Grid *given) {
    T places[3][2][PLACED], weights[3][2][PLACED];
    Grid some = *given;
    some.places = (View){(char *)places, sizeof *places, sizeof **places};
    some.weights = (View){(char *)weights, sizeof *weights, sizeof **weights};
    for (int64_t first = given->first; first < given->last; first += PLACED) {
        some.first = 0, some.last = min(given->last - first, PLACED), some.values = shifted(given->values, first, 0);
        if (given->axes == 2)
            place_points(places, weights, given, first, some.last, 2);
        else
            place_points(places, weights, given, first, some.last, 3);
        interpolate_points(&some);
    }
}

static void interpolate_points_backward(const Grid *grid) { each_vector(*grid, differentiate_some); }
