// Merges pairs of sorted runs of `length` elements. A thread moves one element, past those of the other run that
// belong before it; of equal keys, those of the earlier run go first.

#include "order.cuh"

KERNEL {
    using Key = Unsigned<decltype(Rows::old_keys)::Value>;
    const Index n = arguments.n, length = arguments.length, place = thread_number() / n, at = thread_number() % n;
    if (place >= Index(arguments.places)) return;
    const Rows rows = locate(arguments, place);
    const Index left = at / length / 2 * 2 * length, right = lesser(n, left + length), end = lesser(n, right + length);
    const Key key = rows.old_keys[at];
    const Index other = at < right
                            ? partition_point(
                                  right, end, [&](Index i) { return Key(rows.old_keys[i]) < key; })
                            : partition_point(left, right, [&](Index i) { return Key(rows.old_keys[i]) <= key; });
    const Index target = at + other - right;
    rows.out.set(target, rows.old_positions[at]);
    if (!rows.keys.is_scalar()) rows.keys.set(target, key);
}
