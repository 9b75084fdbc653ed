// Windows that slide over a volume: along each axis, tap t of window p lies at p * stride + t * dilation - padding.
//
// A triple is three settings, for depth, height and width. An operand that is read as a volume has a step of 1, and
// the triple of its name holds its strides.

#include "arguments.cuh"

using Signed = Choice<sizeof(Index) == 8, i64, i32>::Type;

struct Triple {
    Signed d, h, w;
};

#define TRIPLE(name) (Triple{Signed(arguments.name##_d), Signed(arguments.name##_h), Signed(arguments.name##_w)})
#define ELEMENT(name, at) rows.name[offset_of(at, TRIPLE(name))]

inline Index offset_of(Triple at, Triple strides) {
    return Index(at.d) * Index(strides.d) + Index(at.h) * Index(strides.h) + Index(at.w) * Index(strides.w);
}

inline Index position_in(Triple size, Triple at) { return (Index(at.d) * size.h + at.h) * size.w + at.w; }

// Where a place of the walk lies in a volume of that size. Each coordinate steps once in a `period` of places.
inline Triple coordinates(const Arguments &arguments, Index place, Triple size) {
    const Triple period = TRIPLE(period);
    return {Signed(place / period.d % size.d), Signed(place / period.h % size.h), Signed(place / period.w % size.w)};
}

struct Axis {
    Signed size, windows, taps, stride, padding, dilation;

    Signed place(Signed window, Signed tap) const { return window * stride + tap * dilation - padding; }

    bool has(Signed at) const { return 0 <= at && at < size; }

    // Calls `visit(place, tap)` for the taps of a window that are inside, in order.
    template <class Visit> void each_tap(Signed window, Visit visit) const {
        const Signed origin = place(window, 0), first = origin < 0 ? (dilation - 1 - origin) / dilation : 0;
        for (Signed tap = first; tap < taps && place(window, tap) < size; tap++) visit(place(window, tap), tap);
    }

    // Calls `visit(window, tap)` for the windows that have a tap on a place, in order.
    template <class Visit> void each_window(Signed at, Visit visit) const {
        const Signed beyond = at - place(0, taps - 1), first = beyond > 0 ? (beyond + stride - 1) / stride : 0;
        for (Signed window = first; window < windows && place(window, 0) <= at; window++) {
            const Signed distance = at - place(window, 0);
            if (dilation == 1)
                visit(window, distance);
            else if (distance % dilation == 0)
                visit(window, distance / dilation);
        }
    }
};

struct Windows {
    Axis d, h, w;

#define AXIS(a) \
    a { TRIPLE(size).a, TRIPLE(windows).a, TRIPLE(taps).a, TRIPLE(stride).a, TRIPLE(padding).a, TRIPLE(dilation).a }
    explicit Windows(const Arguments &arguments) : AXIS(d), AXIS(h), AXIS(w) {}

#define ALONG_ALL_AXES(each)                                                                          \
    template <class Visit> void each(Triple from, Visit visit) const {                                \
        d.each(from.d, [&](Signed z, Signed i) {                                                      \
            h.each(from.h, [&](Signed y, Signed j) {                                                  \
                w.each(from.w, [&](Signed x, Signed k) { visit(Triple{z, y, x}, Triple{i, j, k}); }); \
            });                                                                                       \
        });                                                                                           \
    }
    ALONG_ALL_AXES(each_tap)
    ALONG_ALL_AXES(each_window)
};
