// The kernels of the catalogue that reductions and products are made of. Each is named after its entry, with a `_`.

#include "numbers.cuh"

template <class V> V add_(V a, V b) {
    if constexpr (IS_COMPLEX(V))
        return {a.re + b.re, a.im + b.im};
    else if constexpr (IS_INTEGER(V))
        return V(Unsigned<V>(a) + Unsigned<V>(b));
    else
        return V(a + b);
}

template <class V> V mul_(V a, V b) {
    if constexpr (IS_COMPLEX(V))
        return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    else if constexpr (IS_FLOAT(V))
        return a * b;
    else
        return V(Unsigned<V>(a) * Unsigned<V>(b));
}

template <class V> V maximum_(V a, V b) { return a >= b || a != a ? a : b; }
template <class V> V minimum_(V a, V b) { return a <= b || a != a ? a : b; }
