// Merges pairs of sorted runs of `length` elements, of which only the first k count. A thread moves one element, past
// those of the other run that belong before it; of equal keys, those of the earlier run go first.

#include "order.cuh"

KERNEL {
    using Key = Unsigned<decltype(Rows::old_keys)::Value>;
    const Index n = arguments.n, k = arguments.k, length = arguments.length, kept = lesser(k, length);
    const Index slots = arguments.slots, place = thread_number() / slots, slot = thread_number() % slots;
    if (place >= Index(arguments.places)) return;
    const Rows rows = locate(arguments, place);
    const Index run = slot / kept, at = run * length + slot % kept, other = (run ^ 1) * length;
    const Key key = rows.old_keys[at];
    const Index passed = other >= n ? other : partition_point(other, lesser(n, other + kept), [&](Index i) {
        return run % 2 ? Key(rows.old_keys[i]) <= key : Key(rows.old_keys[i]) < key;
    });
    const Index rank = slot % kept + (passed - other), target = run / 2 * 2 * length + rank;
    if (rank >= k) return;
    rows.out.set(target, rows.old_positions[at]);
    if (!rows.keys.is_scalar()) rows.keys.set(target, key);
}
