// Additions to memory that other threads add to as well.

#include "arithmetic.cuh"

// For any element of up to 4 bytes: swaps the aligned word around it, until no other thread has come between.
template <class Stored> void add_by_swapping(Stored *address, ValueOf<Stored> value) {
    using Bits = typename Choice<sizeof(Stored) == 1, u8, typename Choice<sizeof(Stored) == 2, u16, u32>::Type>::Type;
    const u32 offset = u64(address) % 4, shift = 8 * offset, mask = u32(Bits(~0u)) << shift;
    u32 *const word = (u32 *)((char *)address - offset);
    u32 found = *(volatile u32 *)word, expected;
    do {
        expected = found;
        const Stored sum = narrow<Stored>(add_(widen(bit_cast<Stored>(Bits(expected >> shift))), value));
        const u32 wanted = (expected & ~mask) | u32(bit_cast<Bits>(sum)) << shift;
        if (wanted == expected) return;
        found = atomicCAS(word, expected, wanted);
    } while (found != expected);
}

template <class Stored> void add_atomically(Stored *address, ValueOf<Stored> value) {
    if constexpr (IS_COMPLEX(Stored)) {
        add_atomically(&address->re, value.re);
        add_atomically(&address->im, value.im);
    } else if constexpr (SAME(Stored, float)) {
        // The hardware's addition flushes denormals. One vanishes beside a value above 2**-100, and none can result.
        if (fabs(value) > 1e-30f)
            atomicAdd(address, value);
        else
            add_by_swapping(address, value);
    } else if constexpr (SAME(Stored, double)) {
        atomicAdd(address, value);
    } else if constexpr (sizeof(Stored) >= 4) {
        atomicAdd((Unsigned<Stored> *)address, Unsigned<Stored>(value));
    } else {
        add_by_swapping(address, value);
    }
}
