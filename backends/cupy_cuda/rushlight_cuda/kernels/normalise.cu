// Kernels that reduce a row and then rewrite it. A team has the whole row, and finds it in the cache after one pass.
//
// They are templates in the rows' type, so that only the one named OPERATION needs its operands to exist.

#include "team.cuh"

using V = decltype(Rows::out)::Value;

template <class R> void softmax_(const Team &team, const R &rows) {
    const V top = team.fold<Largest<V>>([&](Index at) { return rows.x[at]; });
    const V total = team.fold<Sum<V>>([&](Index at) { return exp(rows.x[at] - top); });
    team.each([&](Index at) { rows.out.set(at, exp(rows.x[at] - top) / total); });
}

template <class R> void log_softmax_(const Team &team, const R &rows) {
    const V top = team.fold<Largest<V>>([&](Index at) { return rows.x[at]; });
    const V shift = log(team.fold<Sum<V>>([&](Index at) { return exp(rows.x[at] - top); }));
    team.each([&](Index at) { rows.out.set(at, rows.x[at] - top - shift); });
}

template <class R> void softmax_backward_(const Team &team, const R &rows) {
    const V total = team.fold<Sum<V>>([&](Index at) { return rows.grad[at] * rows.y[at]; });
    team.each([&](Index at) { rows.out.set(at, (rows.grad[at] - total) * rows.y[at]); });
}

template <class R> void log_softmax_backward_(const Team &team, const R &rows) {
    const V total = team.fold<Sum<V>>([&](Index at) { return rows.grad[at]; });
    team.each([&](Index at) { rows.out.set(at, rows.grad[at] - exp(rows.y[at]) * total); });
}

template <bool centred, class R> void layer_norm_(const Team &team, const R &rows) {
    // Measured from the first element, the mean is no larger than the spread, and so its rounding is harmless.
    const V n = V(team.end), origin = centred ? rows.x[0] : V(0);
    const V mean = centred ? team.fold<Sum<V>>([&](Index at) { return rows.x[at] - origin; }) / n : V(0);
    const auto deviation = [&](Index at) { return rows.x[at] - origin - mean; };
    const V squares = team.fold<Sum<V>>([&](Index at) { return deviation(at) * deviation(at); });
    const V factor = 1 / sqrt(squares / n + rows.eps[0]);
    team.each([&](Index at) { rows.out.set(at, deviation(at) * factor * rows.weight[at] + rows.bias[at]); });
}

KERNEL {
    const Team team(arguments);
    OPERATION(team, team.rows);
}
