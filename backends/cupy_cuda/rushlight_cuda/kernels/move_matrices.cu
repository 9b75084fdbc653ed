// Copies m x n matrices, of which a place is one row. The `lower` or the `upper` triangle may become zeros.
//
// If it `screens`, an element that is not finite becomes 0 and sets the matrix's second flag. If it `spoils`, a matrix
// that has either flag becomes NaN.

#include "arguments.cuh"

template <class V> bool is_finite(V x) {
    if constexpr (IS_COMPLEX(V))
        return is_finite(x.re) && is_finite(x.im);
    else
        return fabs(x) < infinity<V>();
}

KERNEL {
    using V = decltype(Rows::out)::Value;
    const Index place = thread_number() / Index(arguments.n), column = thread_number() % Index(arguments.n);
    if (place >= Index(arguments.places)) return;
    const Rows rows = locate(arguments, place);
    const Index row = place % Index(arguments.m);
    V x = (column < row && !arguments.lower) || (column > row && !arguments.upper) ? V{} : rows.x[column];
    if (arguments.screens && !is_finite(x)) {
        rows.flags.set(1, 1);
        x = V{};
    }
    if (arguments.spoils && (rows.flags[0] || rows.flags[1])) x = narrow<V>(bit_cast<float>(0x7fc00000u));
    rows.out.set(column, x);
}
