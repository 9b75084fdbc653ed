// A bad index gives 0, so that work which is queued behind it reads nothing uninitialised.

#include "indices.cuh"

KERNEL_FOR_EACH_PLACE {
    const i64 position = position_of(arguments, rows.index[0]);
    rows.out.set(0, position < 0 ? decltype(Rows::source)::Value{} : rows.source[position]);
}
