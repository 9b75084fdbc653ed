// The gradient of a depthwise convolution for its weight. A place is a tap, and its row is the windows of all samples,
// for each chunk of which this leaves a partial sum.

#include "team.cuh"
#include "windows.cuh"

KERNEL {
    using V = decltype(Rows::partials)::Value;
    const Team team(arguments);
    const Rows &rows = team.rows;
    const Windows axes(arguments);
    const Triple tap = coordinates(arguments, team.place, TRIPLE(taps));
    const V total = team.fold<Sum<V>>([&](Index term) {
        const Index line = term / axes.w.windows, plane = line / axes.h.windows, sample = plane / axes.d.windows;
        const Triple window{Signed(plane % axes.d.windows), Signed(line % axes.h.windows),
                            Signed(term % axes.w.windows)};
        const Triple at{axes.d.place(window.d, tap.d), axes.h.place(window.h, tap.h), axes.w.place(window.w, tap.w)};
        if (!(axes.d.has(at.d) && axes.h.has(at.h) && axes.w.has(at.w))) return V(0);
        return rows.y[sample * Index(arguments.y_n) + offset_of(window, TRIPLE(y))] *
               rows.x[sample * Index(arguments.x_n) + offset_of(at, TRIPLE(x))];
    });
    if (team.leads()) rows.partials.set(team.chunk, total);
}
