// Pooling. The lanes are planes, so that no window, stride or dilation needs code of its own.
#include "loops/vector.h"
#include "windows.h"

// The taps of one window that lie inside the volume. Places count elements of the covered part, and positions those of
// a whole plane.
typedef struct {
    int64_t taps[BOX_RANK], place, position;
    int64_t place_step[BOX_RANK], position_step[BOX_RANK];
} Window;

// Given where the window's own vector is, of which so many lanes are planes.
typedef void Visit(void *const at[3], const Window *window, int64_t own, int64_t lanes);

INLINE Window clipped(Window window, const Pool *pool, int dim, int64_t index, int64_t places, int64_t positions) {
    const Axis *axis = &pool->axes[dim];
    int64_t start = reach(axis, pool->windows[dim].first + index, 0), first = 0, last = axis->taps;
    if (start < 0) first = ceiling(-start, axis->dilation);
    if (start + (last - 1) * axis->dilation >= pool->volume[dim])
        last = ceiling(pool->volume[dim] - start, axis->dilation);
    start += first * axis->dilation;
    window.taps[dim] = last - first;
    window.place += (start - pool->covered[dim].first) * places;
    window.position += start * positions;
    window.place_step[dim] = axis->dilation * places;
    window.position_step[dim] = axis->dilation * positions;
    return window;
}

INLINE void each_window(const Pool *given, Visit *visit) {
    Axis axes[BOX_RANK];
    Pool copy = *given, *pool = &copy; // which no store can alias
    pool->axes = memcpy(axes, given->axes, sizeof axes);
    int64_t planes = pool->planes, row = planes * pool->covered[WIDTH_DIM].count, own = 0;
    int64_t sheet = row * pool->covered[HEIGHT_DIM].count, width = pool->volume[WIDTH_DIM];
    for (int64_t d = 0; d < pool->windows[DEPTH_DIM].count; d++) {
        Window in_sheet = clipped((Window){0}, pool, DEPTH_DIM, d, sheet, width * pool->volume[HEIGHT_DIM]);
        for (int64_t h = 0; h < pool->windows[HEIGHT_DIM].count; h++) {
            Window in_row = clipped(in_sheet, pool, HEIGHT_DIM, h, row, width);
            for (int64_t w = 0; w < pool->windows[WIDTH_DIM].count; w++, own += planes) {
                Window window = clipped(in_row, pool, WIDTH_DIM, w, planes, 1);
                for (int64_t plane = 0; plane < planes; plane += LANES, window.place += LANES)
                    visit(pool->at, &window, own + plane, min(planes - plane, LANES));
            }
        }
    }
}

#define TAPS_ALONG(index, dim) for (int64_t index = 0; index < window->taps[dim]; index++)
#define EACH_TAP TAPS_ALONG(d, DEPTH_DIM) TAPS_ALONG(h, HEIGHT_DIM) TAPS_ALONG(w, WIDTH_DIM)
#define OF_TAP(what)                                                                           \
    (window->what + d * window->what##_step[DEPTH_DIM] + h * window->what##_step[HEIGHT_DIM] + \
     w * window->what##_step[WIDTH_DIM])

INLINE void take_largest(void *const at[3], const Window *window, int64_t own, int64_t lanes) {
    Vec best = splat(-INFINITY);
    Bits nans = {0};
    EACH_TAP {
        Vec x = load((T *)at[1] + OF_TAP(place));
        best = greater(x, best);
        nans |= (Bits)(x != x);
    }
    store((T *)at[0] + own, blend(nans, splat(NAN), best));
}

INLINE Bits position_of_largest(const T *x, const Window *window) {
    bool empty = min(window->taps[DEPTH_DIM], min(window->taps[HEIGHT_DIM], window->taps[WIDTH_DIM])) <= 0;
    Vec best = splat(-INFINITY);
    Bits found = (Bits){0} + (Word)(empty ? -1 : window->position);
    EACH_TAP {
        Vec next = load(x + OF_TAP(place));
        Bits better = (Bits)((next > best) | (next != next));
        best = blend(better, next, best);
        found = (Bits)blend(better, (Vec)((Bits){0} + (Word)OF_TAP(position)), (Vec)found);
    }
    return found;
}

INLINE void find_largest(void *const at[3], const Window *window, int64_t own, int64_t lanes) {
    store((T *)at[0] + own, (Vec)position_of_largest(at[1], window));
}

// Lanes that are not planes belong to the next place, and get zeros.
INLINE void add_to_largest(void *const at[3], const Window *window, int64_t own, int64_t lanes) {
    Bits found = position_of_largest(at[2], window), grad = (Bits)load((T *)at[1] + own) & first_lanes(lanes);
    EACH_TAP {
        T *out = (T *)at[0] + OF_TAP(place);
        store(out, load(out) + (Vec)(grad & (Bits)(found == (Word)OF_TAP(position))));
    }
}

INLINE void take_average(void *const at[3], const Window *window, int64_t own, int64_t lanes) {
    Vec sum = {0};
    EACH_TAP sum += load((T *)at[1] + OF_TAP(place));
    store((T *)at[0] + own, sum / load((T *)at[2] + own));
}

INLINE void add_to_all(void *const at[3], const Window *window, int64_t own, int64_t lanes) {
    Vec share = (Vec)((Bits)(load((T *)at[1] + own) / load((T *)at[2] + own)) & first_lanes(lanes));
    EACH_TAP {
        T *out = (T *)at[0] + OF_TAP(place);
        store(out, load(out) + share);
    }
}

#define POOLING(name, visit, finds_positions)                               \
    static void pool_##name(const Pool *pool) { each_window(pool, visit); } \
    static const Pooling name##_loop = {pool_##name, finds_positions};

POOLING(max_pool, take_largest, false)
POOLING(argmax_pool, find_largest, true)
POOLING(max_pool_backward, add_to_largest, true)
POOLING(avg_pool, take_average, false)
POOLING(avg_pool_backward, add_to_all, false)
