// Turns rows of w random words into samples.
//
// These are templates in the rows' type, so that only the one named OPERATION needs its operands to exist.

#include "arguments.cuh"

template <class Words> u64 bits_of(const Words &words, Index w) {
    return w == 1 ? u32(words[0]) : u64(u32(words[0])) << 32 | u32(words[1]);
}

template <class Words> double fraction_of(const Words &words, Index w) {
    const u64 bits = bits_of(words, w);
    return w == 1 ? double(bits & 0xffffff) * 0x1p-24 : double(bits & 0x1fffffffffffff) * 0x1p-53;
}

template <class R> void uniform_(const R &rows, Index w) {
    using V = typename decltype(rows.out)::Value;
    const V low = rows.low[0], high = rows.high[0], result = V(low + fraction_of(rows.words, w) * (high - low));
    rows.out.set(0, result == high ? low : result);
}

template <class R> void bernoulli_(const R &rows, Index w) { rows.out.set(0, fraction_of(rows.words, w) < rows.p[0]); }

template <class R> void uniform_integer_(const R &rows, Index w) {
    const u64 low = rows.low[0], modulus = u64(rows.last[0]) - low + 1, bits = bits_of(rows.words, w);
    rows.out.set(0, low + (modulus ? bits % modulus : bits));
}

// A place is one pair of samples. `Real` holds the fractions exactly.
template <class Real, class R> void normal_pair(const R &rows, Index w) {
    const Real radius = rows.std[0] * sqrt(-2 * log(1 - Real(fraction_of(rows.radii, w))));
    const Real half_turns = 2 * Real(fraction_of(rows.angles, w));
    rows.out.set(0, radius * cospi(half_turns));
    rows.out.set(1, radius * sinpi(half_turns));
}

template <class R> void box_muller_(const R &rows, Index w) {
    if (w == 1)
        normal_pair<typename decltype(rows.out)::Value>(rows, w);
    else
        normal_pair<double>(rows, w);
}

KERNEL_FOR_EACH_PLACE { OPERATION(rows, arguments.w); }
