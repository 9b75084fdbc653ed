// The order of m rows after k exchanges. Each depends on those before it, so one thread does them all.

#include "arguments.cuh"

KERNEL_FOR_EACH_PLACE {
    for (Index at = 0; at < Index(arguments.m); at++) rows.out.set(at, at);
    for (Index at = 0; at < Index(arguments.k); at++) {
        const i64 partner = rows.swaps[at];
        if (u64(partner) >= u64(arguments.m)) return report(arguments, Faults::BAD_INDEX, partner, arguments.m);
        const i64 moved = rows.out[partner];
        rows.out.set(partner, rows.out[at]);
        rows.out.set(at, moved);
    }
}
