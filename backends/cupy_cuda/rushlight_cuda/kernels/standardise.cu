// The passes of batch and group normalisation that sum, and those of the gradients of layer normalisation.
//
// They are templates in the types of the arguments and the rows, so that only the one named OPERATION needs its
// settings and operands to exist.

#include "standard.cuh"

using V = VALUE;

// The elements of a channel are runs of `run` elements, one for each sample.
#define IN_CHANNEL(name, at)                                                    \
    rows.name[at / Index(arguments.run) * Index(arguments.name##_sample_step) + \
              at % Index(arguments.run) * Index(arguments.name##_run_step)]

template <class Read> V sum(const Team &team, Read read) { return team.fold<Sum<V>>(read); }

// For each chunk of a channel, its mean and the sum of the squared deviations from that. Measured from an element, the
// `origin`, the mean is no larger than the spread, and so its rounding is harmless.
template <class A, class R> void chunk_moments(const A &arguments, const Team &team, const R &rows) {
    const V origin = rows.origin[0];
    const V mean = sum(team, [&](Index at) { return IN_CHANNEL(x, at) - origin; }) / V(team.end - team.begin);
    const V squares = sum(team, [&](Index at) {
        const V deviation = IN_CHANNEL(x, at) - origin - mean;
        return deviation * deviation;
    });
    if (team.leads()) rows.means.set(team.chunk, mean), rows.squares.set(team.chunk, squares);
}

// Those of a group, from a row of all its channels' chunks. A channel has `count` elements, `length` to a chunk.
template <class A, class R> void group_moments(const A &arguments, const Team &team, const R &rows) {
    const Index count = arguments.count, length = arguments.length, chunks = divide_up(count, length);
    const Index channels = Index(arguments.n) / chunks;
    const auto size = [&](Index at) { return V(lesser(length, count - at % chunks * length)); };
    const V total = V(count) * V(channels),
            mean = sum(team, [&](Index at) { return size(at) * rows.means[at]; }) / total;
    const V variance = sum(team,
                           [&](Index at) {
                               const V deviation = rows.means[at] - mean;
                               return rows.squares[at] + size(at) * deviation * deviation;
                           }) /
                       total;
    team.each([&](Index at) {
        if (at >= channels) return;
        rows.mean.set(at, rows.origin[0] + mean);
        rows.variance.set(at, variance);
        rows.offset.set(at, mean);
        rows.gain.set(at, rows.weight[at] / sqrt(variance + rows.eps[0]));
    });
}

// For each chunk of a channel, the sums of grad and of grad * (x - mean).
template <class A, class R> void chunk_gradients(const A &arguments, const Team &team, const R &rows) {
    const V mean = rows.mean[0];
    const V plain = sum(team, [&](Index at) { return IN_CHANNEL(grad, at); });
    const V weighted = sum(team, [&](Index at) { return IN_CHANNEL(grad, at) * (IN_CHANNEL(x, at) - mean); });
    if (team.leads()) rows.plain_parts.set(team.chunk, plain), rows.weighted_parts.set(team.chunk, weighted);
}

// From those sums for a row of the channels of a group, all but x_grad = grad * gain + (x - mean) * slope + shift.
template <class A, class R> void group_gradients(const A &arguments, const Team &team, const R &rows) {
    const auto factor = [&](Index at) { return 1 / sqrt(rows.variance[at] + rows.eps[0]); };
    const V total = V(arguments.count) * V(arguments.n);
    const V shift = sum(team, [&](Index at) { return rows.plain[at] * rows.weight[at]; }) / -total;
    const V slope = sum(team, [&](Index at) { return rows.weighted[at] * factor(at) * rows.weight[at]; }) / -total;
    team.each([&](Index at) {
        const V r = factor(at);
        rows.bias_grad.set(at, rows.plain[at]);
        rows.weight_grad.set(at, rows.weighted[at] * r);
        rows.gain.set(at, rows.weight[at] * r);
        rows.slope.set(at, slope * r * r);
        rows.shift.set(at, shift * r);
    });
}

// The gradient for a row of a layer, and what standardises that row: z = (x - origin - offset) * factor.
template <bool centred, class A, class R> void row_gradients(const A &, const Team &team, const R &rows) {
    const RowStandard<V> standard(team, rows.x, rows.eps[0], centred);
    const auto g = [&](Index at) { return rows.grad[at] * rows.weight[at]; };
    const V n = V(team.end), shift = centred ? sum(team, g) / n : V(0);
    const V slope = sum(team, [&](Index at) { return g(at) * standard(rows.x[at]); }) / n;
    team.each([&](Index at) { rows.x_grad.set(at, (g(at) - standard(rows.x[at]) * slope - shift) * standard.factor); });
    if (team.leads())
        rows.origin.set(0, standard.origin), rows.offset.set(0, standard.offset), rows.factor.set(0, standard.factor);
}

// For each chunk of a column of a layer, the sums of grad and of grad * z.
template <class A, class R> void column_gradients(const A &, const Team &team, const R &rows) {
    const V plain = sum(team, [&](Index at) { return rows.grad[at]; });
    const V weighted = sum(team, [&](Index at) {
        return rows.grad[at] * ((rows.x[at] - rows.origin[at] - rows.offset[at]) * rows.factor[at]);
    });
    if (team.leads()) rows.plain_parts.set(team.chunk, plain), rows.weighted_parts.set(team.chunk, weighted);
}

// Both sums for a whole channel or column, from those of its chunks.
template <class A, class R> void add_chunks(const A &, const Team &team, const R &rows) {
    const V plain = sum(team, [&](Index at) { return rows.plain_parts[at]; });
    const V weighted = sum(team, [&](Index at) { return rows.weighted_parts[at]; });
    if (team.leads()) rows.plain.set(0, plain), rows.weighted.set(0, weighted);
}

KERNEL {
    const Team team(arguments);
    OPERATION(arguments, team, team.rows);
}
