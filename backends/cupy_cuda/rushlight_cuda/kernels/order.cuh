// The order of sorting, as that of unsigned integers.

#include "arguments.cuh"

// NaNs are equal and above every number, and the two zeros are equal.
template <class V> Unsigned<V> key_of(V value) {
    using Key = Unsigned<V>;
    const Key top = Key(1) << (8 * sizeof(Key) - 1);
    if constexpr (IS_FLOAT(V)) {
        const Key bits = bit_cast<Key>(value);
        return value != value ? ~Key(0) : value == 0 ? top : bits & top ? ~bits : bits | top;
    } else {
        return Key(value) ^ top;
    }
}

// The first position from `begin` to `end` that is not `is_before`, which holds of a prefix of them.
template <class Predicate> Index partition_point(Index begin, Index end, Predicate is_before) {
    while (begin < end) {
        const Index middle = begin + (end - begin) / 2;
        if (is_before(middle))
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}
