// What is read off each factorisation: from the n elements of its `diagonal`, its n `pivots`, which count from 1, and
// LAPACK's info, which is the first of its `flags`.
//
// These are templates in the rows' type, so that only the one named OPERATION needs its operands to exist.

#include "arguments.cuh"
#include "functions.cuh"

template <class R> void info_(const R &rows, Index) { rows.info.set(0, rows.flags[0]); }

template <class R> void swaps_(const R &rows, Index n) {
    for (Index at = 0; at < n; at++) rows.swaps.set(at, rows.pivots[at] - 1);
    info_(rows, n);
}

// cuSOLVER does not promise to count a NaN as not positive.
template <class R> void first_bad_block_(const R &rows, Index n) {
    const Index reported = rows.flags[0];
    Index size = 1;
    while (size <= n && size != reported && eq_(rows.diagonal[size - 1], rows.diagonal[size - 1])) size++;
    rows.info.set(0, size <= n ? size : 0);
}

// The factor of the determinant that one step of the elimination gives, with room for a long product.
template <class R> auto factor_at(const R &rows, Index at) {
    using Wide = typename Choice<IS_COMPLEX(typename decltype(rows.diagonal)::Value), Complex128, double>::Type;
    const Wide pivot = narrow<Wide>(rows.diagonal[at]);
    return Index(rows.pivots[at]) == at + 1 ? pivot : neg_(pivot);
}

template <class R> void det_(const R &rows, Index n) {
    auto product = factor_at(rows, 0);
    for (Index at = 1; at < n; at++) product = mul_(product, factor_at(rows, at));
    rows.out.set(0, rows.flags[0] ? decltype(product){} : product);
}

template <class R> void slogdet_(const R &rows, Index n) {
    using Wide = decltype(factor_at(rows, 0));
    Wide sign = narrow<Wide>(1);
    double logarithm = 0;
    for (Index at = 0; at < n; at++) {
        const Wide factor = factor_at(rows, at);
        if constexpr (IS_COMPLEX(Wide))
            sign = mul_(sign, div_(factor, narrow<Wide>(abs_(factor))));
        else if (factor < 0)
            sign = -sign;
        logarithm += log(abs_(factor));
    }
    rows.sign.set(0, rows.flags[0] ? Wide{} : sign);
    rows.logabsdet.set(0, rows.flags[0] ? -infinity<double>() : logarithm);
}

KERNEL_FOR_EACH_PLACE { OPERATION(rows, arguments.n); }
