// The check that stands between an index and memory.

#include "arguments.cuh"

// The position that an index names in a row of n elements; or, once the fault is reported, a negative number.
inline i64 position_of(const Arguments &arguments, i64 index) {
    const i64 position = index < 0 && arguments.wrap ? index + arguments.n : index;
    if (u64(position) < u64(arguments.n)) return position;
    report(arguments, Faults::BAD_INDEX, index, arguments.n);
    return -1;
}
