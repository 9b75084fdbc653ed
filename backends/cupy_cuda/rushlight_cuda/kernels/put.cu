// Writes or adds at indices, which may repeat.

#include "indices.cuh"
#include "atomics.cuh"

// A thread takes every `threads`-th place, in order. Usually that is only one.
KERNEL {
    if (thread_number() >= Index(arguments.threads)) return;
    for (Index place = thread_number(); place < Index(arguments.places); place += Index(arguments.threads)) {
        const Rows rows = locate(arguments, place);
        const i64 position = position_of(arguments, rows.index[0]);
        if (position < 0) continue;
        if (arguments.accumulate)
            add_atomically(rows.target.first + Index(position) * rows.target.step, rows.value[0]);
        else
            rows.target.set(position, rows.value[0]);
    }
}
