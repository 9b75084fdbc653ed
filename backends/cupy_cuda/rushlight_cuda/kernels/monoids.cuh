// What reductions and scans combine elements with.

#include "arithmetic.cuh"

template <class V> struct Sum {
    static V identity() { return V{}; }
    static V merge(V a, V b) { return add_(a, b); }
};

template <class V> struct Product {
    static V identity() { return narrow<V>(1); }
    static V merge(V a, V b) { return mul_(a, b); }
};

template <class V> struct Largest {
    static V identity() { return lowest<V>(); }
    static V merge(V a, V b) { return maximum_(a, b); }
    static bool beats(V a, V b) { return a > b || (a != a && b == b); }
};

template <class V> struct Smallest {
    static V identity() { return highest<V>(); }
    static V merge(V a, V b) { return minimum_(a, b); }
    static bool beats(V a, V b) { return a < b || (a != a && b == b); }
};
