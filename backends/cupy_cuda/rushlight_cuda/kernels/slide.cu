// Pooling and depthwise convolution, and their gradients for the input. A thread gathers one element of the result, so
// nothing is added atomically.
//
// These are templates in the types of both parameters, so that only the one named OPERATION needs its operands to
// exist.

#include "arithmetic.cuh"
#include "windows.cuh"

using V = decltype(Rows::out)::Value;

// For a result that has an element for each window, and for one that has the size of the volume.
template <class Visit> void each_tap(const Arguments &arguments, Visit visit) {
    Windows(arguments).each_tap(coordinates(arguments, thread_number(), TRIPLE(windows)), visit);
}

template <class Visit> void each_window(const Arguments &arguments, Visit visit) {
    Windows(arguments).each_window(coordinates(arguments, thread_number(), TRIPLE(size)), visit);
}

template <class A, class R> void max_pool_(const A &arguments, const R &rows) {
    V best = lowest<V>();
    each_tap(arguments, [&](Triple at, Triple) { best = maximum_(best, ELEMENT(x, at)); });
    rows.out.set(0, best);
}

template <class A, class R> void argmax_pool_(const A &arguments, const R &rows) {
    typename decltype(rows.x)::Value best{};
    Signed found = -1;
    each_tap(arguments, [&](Triple at, Triple) {
        const auto x = ELEMENT(x, at);
        if (found < 0 || x > best || x != x) best = x, found = position_in(TRIPLE(size), at);
    });
    rows.out.set(0, found);
}

template <class A, class R> void max_pool_backward_(const A &arguments, const R &rows) {
    const i64 own = position_in(TRIPLE(size), coordinates(arguments, thread_number(), TRIPLE(size)));
    V total = 0;
    each_window(arguments, [&](Triple window, Triple) {
        if (ELEMENT(found, window) == own) total += ELEMENT(grad, window);
    });
    rows.out.set(0, total);
}

template <class A, class R> void avg_pool_(const A &arguments, const R &rows) {
    V total = 0;
    each_tap(arguments, [&](Triple at, Triple) { total += ELEMENT(x, at); });
    rows.out.set(0, total / V(rows.divisor[0]));
}

template <class A, class R> void avg_pool_backward_(const A &arguments, const R &rows) {
    V total = 0;
    each_window(arguments,
                [&](Triple window, Triple) { total += ELEMENT(grad, window) / V(ELEMENT(divisor, window)); });
    rows.out.set(0, total);
}

template <class A, class R> void conv_(const A &arguments, const R &rows) {
    V total = 0;
    each_tap(arguments, [&](Triple at, Triple tap) { total += ELEMENT(x, at) * ELEMENT(weight, tap); });
    rows.out.set(0, total + rows.bias[0]);
}

template <class A, class R> void conv_transpose_(const A &arguments, const R &rows) {
    V total = 0;
    each_window(arguments, [&](Triple window, Triple tap) { total += ELEMENT(y, window) * ELEMENT(weight, tap); });
    rows.out.set(0, total + rows.bias[0]);
}

KERNEL_FOR_EACH_PLACE { OPERATION(arguments, rows); }
