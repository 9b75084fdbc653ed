// The passes of a `put` in a fixed order, for a row of the target that has `count` values.
//
// A stable sort of their positions gives their `order`, in which those for one element form a segment. Each round adds
// up `radix` terms of a segment that are `span` apart, into the first of them, so a long segment takes many threads.
//
// These are templates in the types of the arguments and the rows, so that only the one named OPERATION needs its
// settings and operands to exist.

#include "atomics.cuh"
#include "indices.cuh"
#include "order.cuh"

template <class A, class R> void check_indices(const A &arguments, const R &rows, Index) {
    rows.positions.set(0, position_of(arguments, rows.index[0]));
}

template <class R> i64 position_at(const R &rows, Index at) { return rows.positions[rows.order[at]]; }

template <class A, class R> void add_terms(const A &arguments, const R &rows, Index at) {
    const i64 position = position_at(rows, at);
    if (position < 0) return;
    const u64 count = arguments.count, span = arguments.span, reach = span * arguments.radix;
    const Index first = partition_point(0, at, [&](Index i) { return position_at(rows, i) < position; });
    if ((at - first) % reach) return;
    auto total = rows.terms[rows.order[at]];
    for (u64 next = at + span; next < count && next < at + reach && position_at(rows, next) == position; next += span)
        total = add_(total, rows.terms[rows.order[next]]);
    if (reach < count)
        rows.terms.set(rows.order[at], total);
    else // no other thread has this position, but the rows of a target may overlap
        add_atomically(rows.target.first + Index(position) * rows.target.step, total);
}

template <class A, class R> void write_last(const A &arguments, const R &rows, Index at) {
    const i64 position = position_at(rows, at);
    if (position >= 0 && (at + 1 == Index(arguments.count) || position_at(rows, at + 1) != position))
        rows.target.set(position, rows.terms[rows.order[at]]);
}

// Neighbouring threads take neighbouring places, such as the columns of an embedding.
KERNEL {
    const Index places = arguments.places, at = thread_number() / places;
    if (at < Index(arguments.count)) OPERATION(arguments, locate(arguments, thread_number() % places), at);
}
