// A matrix product for what cuBLAS lacks, such as integers. A place is an element of the result.

#include "arguments.cuh"
#include "arithmetic.cuh"

KERNEL_FOR_EACH_PLACE {
    decltype(Rows::out)::Value total{};
    for (Index at = 0; at < Index(arguments.k); at++) total = add_(total, mul_(rows.a[at], rows.b[at]));
    rows.out.set(0, total);
}
