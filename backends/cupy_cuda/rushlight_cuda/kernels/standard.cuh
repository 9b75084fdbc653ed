// What standardises a row that one team has all of.

#include "team.cuh"

template <class V> struct RowStandard {
    // Measured from the first element, the mean is no larger than the spread, and so its rounding is harmless.
    V origin = 0, offset = 0, factor;

    template <class X> RowStandard(const Team &team, const X &x, V eps, bool centred) {
        const V n = V(team.end);
        if (centred) {
            origin = x[0];
            offset = team.fold<Sum<V>>([&](Index at) { return x[at] - origin; }) / n;
        }
        const V squares = team.fold<Sum<V>>([&](Index at) { return deviation(x[at]) * deviation(x[at]); });
        factor = 1 / sqrt(squares / n + eps);
    }

    V deviation(V x) const { return x - origin - offset; }

    V operator()(V x) const { return deviation(x) * factor; }
};
