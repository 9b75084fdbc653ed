// Kernels that reduce a row and then rewrite it. A team has the whole row, and finds it in the cache after one pass.
//
// They are templates in the rows' type, so that only the one named OPERATION needs its operands to exist.

#include "standard.cuh"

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
    const RowStandard<V> standard(team, rows.x, rows.eps[0], centred);
    team.each([&](Index at) { rows.out.set(at, standard(rows.x[at]) * rows.weight[at] + rows.bias[at]); });
}

KERNEL {
    const Team team(arguments);
    OPERATION(team, team.rows);
}
