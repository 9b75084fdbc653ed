// A binary search for each value.

#include "order.cuh"

KERNEL_FOR_EACH_PLACE {
    const auto key = key_of(rows.value[0]);
    rows.out.set(0, partition_point(0, arguments.n, [&](Index at) {
                     const auto probe = key_of(rows.sequence[at]);
                     return arguments.right ? probe <= key : probe < key;
                 }));
}
