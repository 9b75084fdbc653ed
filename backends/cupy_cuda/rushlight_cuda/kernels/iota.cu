// Each element's position in its row of n.

#include "arguments.cuh"

KERNEL {
    const Index place = thread_number() / Index(arguments.n), at = thread_number() % Index(arguments.n);
    if (place < Index(arguments.places)) locate(arguments, place).out.set(at, at);
}
