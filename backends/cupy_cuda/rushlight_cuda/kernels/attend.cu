// What lies between the matrix products of attention. A team has the scores of one query, which is the fastest
// dimension of the walk: a block of `queries`, from `first_query` on.
//
// These are templates in the rows' type, so that only the one named OPERATION needs its operands to exist.

#include "team.cuh"

using V = decltype(Rows::scores)::Value;

// Sets an element of the left factor of a product. A half type takes a second term, n elements further on, for what
// rounding took from the first. Together they keep 16 bits or more.
template <class Factor> void set_terms(const Arguments &arguments, const Factor &factor, Index at, V value) {
    using Stored = typename Factor::Stored;
    factor.set(at, value);
    if constexpr (sizeof(Stored) == 2) factor.set(at + Index(arguments.n), value - widen(narrow<Stored>(value)));
}

struct Weights {
    const Arguments &arguments;
    const Rows &rows;
    Index last_key;
    V top, total;

    Weights(const Arguments &arguments, const Team &team) : arguments(arguments), rows(team.rows) {
        last_key = arguments.causal ? arguments.first_query + team.place % Index(arguments.queries) : arguments.n;
        top = team.fold<Largest<V>>([&](Index at) { return score(at); });
        total = team.fold<Sum<V>>([&](Index at) { return exp(score(at) - top); });
    }

    V score(Index at) const {
        if (at > last_key) return -infinity<V>();
        const V scaled = rows.scores[at] * rows.scale[0];
        return arguments.biased ? scaled + rows.bias[at] : scaled;
    }

    V operator[](Index at) const {
        return arguments.biased && top == -infinity<V>() ? 0 : exp(score(at) - top) / total;
    }

    // The gain is left to the end of the product.
    V dropped(Index at, V value) const { return arguments.drops && !rows.keep[at] ? 0 * value : value; }
};

// The gradient of the scores, but for the scale and the gain, from `outer`, which is that of the dropped weights.
template <class R> auto score_gradients(const Team &team, const R &rows, const Weights &weights) {
    const V mean = team.fold<Sum<V>>([&](Index at) { return weights.dropped(at, rows.outer[at]) * weights[at]; });
    return [&, mean](Index at) { return (weights.dropped(at, rows.outer[at]) - mean) * weights[at]; };
}

template <class R> void weigh(const Arguments &arguments, const Team &team, const R &rows, const Weights &weights) {
    team.each([&](Index at) { set_terms(arguments, rows.weights, at, weights.dropped(at, weights[at]) * V(PEAK)); });
}

// The least unit in which no finite gradient of the row is above the PEAK, unless all are as good as 0.
template <class R> void find_units(const Arguments &, const Team &team, const R &rows, const Weights &weights) {
    const auto gradient = score_gradients(team, rows, weights);
    const V peak = team.fold<Largest<V>>([&](Index at) {
        const V size = fabs(gradient(at));
        return size < infinity<V>() ? size : V(0);
    });
    if (team.leads()) rows.units.set(0, maximum_(peak, V(1e-30)) / V(PEAK));
}

// Where a factor has one term, it takes the place of `scores` or `outer`. So each thread reads before it writes.
template <class R>
void weigh_backward(const Arguments &arguments, const Team &team, const R &rows, const Weights &weights) {
    const auto gradient = score_gradients(team, rows, weights);
    team.each([&](Index at) {
        V inner = gradient(at);
        if constexpr (SAME(typename decltype(rows.inner)::Stored, Half)) inner /= rows.unit[0];
        set_terms(arguments, rows.weights, at, weights.dropped(at, weights[at]) * V(PEAK));
        set_terms(arguments, rows.inner, at, inner);
    });
}

KERNEL {
    const Team team(arguments);
    OPERATION(arguments, team, team.rows, Weights(arguments, team));
}
