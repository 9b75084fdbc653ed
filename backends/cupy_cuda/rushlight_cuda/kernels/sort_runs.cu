// Sorts each run of `length` elements of a row of n, into their positions in `out` and, for merging, their `keys`.
//
// The order is `descending` if that is set, and only the first k of each run are written.
//
// A block takes TILE / length runs through a bitonic network in shared memory. Ties go by position, so it is stable.

#include "order.cuh"

using Key = Unsigned<decltype(Rows::x)::Value>;

KERNEL {
    __shared__ Key keys[TILE];
    __shared__ Index positions[TILE];
    const Index n = arguments.n;
    const u32 length = arguments.length;
    const Index runs = divide_up(n, length), first_run = Index(blockIdx.x) * (TILE / length);
    const auto each_slot = [&](auto visit) {
        for (u32 slot = threadIdx.x; slot < TILE; slot += THREADS) {
            const Index run = first_run + slot / length, place = run / runs, at = run % runs * length + slot % length;
            visit(slot, place, at, place < Index(arguments.places) && at < n);
        }
    };

    // Padding has the highest key and a later position than any element, so it stays at the end.
    each_slot([&](u32 slot, Index place, Index at, bool exists) {
        keys[slot] = exists ? key_of(locate(arguments, place).x[at]) ^ -Key(arguments.descending) : ~Key(0);
        positions[slot] = at;
    });
    __syncthreads();

    for (u32 size = 2; size <= length; size *= 2) {
        for (u32 distance = size / 2; distance; distance /= 2) {
            for (u32 pair = threadIdx.x; pair < TILE / 2; pair += THREADS) {
                // The first step of a merge pairs mirror images, so every comparison points the same way.
                const u32 low = 2 * pair - (pair & (distance - 1)),
                          high = low ^ (2 * distance == size ? size - 1 : distance);
                const Key low_key = keys[low], high_key = keys[high];
                const Index low_at = positions[low], high_at = positions[high];
                if (low_key > high_key || (low_key == high_key && low_at > high_at)) {
                    keys[low] = high_key, keys[high] = low_key;
                    positions[low] = high_at, positions[high] = low_at;
                }
            }
            __syncthreads();
        }
    }

    each_slot([&](u32 slot, Index place, Index at, bool exists) {
        if (!exists || slot % length >= Index(arguments.k)) return;
        const Rows rows = locate(arguments, place);
        rows.out.set(at, positions[slot]);
        if (!rows.keys.is_scalar()) rows.keys.set(at, keys[slot]);
    });
}
