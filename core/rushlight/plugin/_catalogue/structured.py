"""Kernels that work along trailing dimensions: reductions, scans, products, lookups and sorting."""

from rushlight._base.dtypes import BOOLS, COMPLEXES, DTYPES, FLOATS, INTEGERS, REALS, float32, float64, int32, int64
from rushlight.plugin._kernel import Kernel

_REDUCTION = "x: T[n] -> out: T"
_SCAN = "x: T[n] -> out: T[n]"
_POSITION = "x: T[n] -> out: index"

_NUMBERS = INTEGERS | FLOATS | COMPLEXES

_INDEX_RULE = (
    "With `wrap`, an index from -n to -1 counts from the end. Any other index outside 0 to n - 1 touches no "
    "memory and raises IndexError: at once, or on an asynchronous device by the next synchronisation."
)
_ORDER = "NaN is above every number, NaNs are equal, and so are +0 and -0."

KERNELS = (
    # Reductions and scans
    Kernel(
        "sum",
        _REDUCTION,
        _NUMBERS,
        "The sum, in an order whose error does not grow in proportion to n: pairwise, in blocks, or in a wider "
        "type. A zero may have either sign.",
        required=True,
        ulps=32,
        bound="terms",
        identity=0,
    ),
    Kernel(
        "max",
        _REDUCTION,
        REALS,
        "The largest element, or NaN if any is. Of +0 and -0, either.",
        required=True,
        either_zero=True,
    ),
    Kernel("min", _REDUCTION, REALS, "The smallest element, or NaN if any is. Of +0 and -0, either.", either_zero=True),
    Kernel("prod", _REDUCTION, _NUMBERS, "The product, in any order.", ulps=1, bound="factors", identity=1),
    Kernel("argmax", _POSITION, REALS, "The position of the first NaN, or else of the first largest element."),
    Kernel("argmin", _POSITION, REALS, "The position of the first NaN, or else of the first smallest element."),
    Kernel("cumsum", _SCAN, _NUMBERS, "The sum of each prefix, as `sum` defines it.", ulps=32, bound="terms"),
    Kernel("cumprod", _SCAN, _NUMBERS, "The product of each prefix, as `prod` defines it.", ulps=1, bound="factors"),
    Kernel("softmax", _SCAN, FLOATS, "e / sum(e), where e = exp(x - max(x)).", ulps=32, bound="exponential"),
    Kernel("log_softmax", _SCAN, FLOATS, "d - log(sum(exp(d))), where d = x - max(x).", ulps=32, bound="unit"),
    # Products
    Kernel(
        "matmul",
        "a: T[m,k], b: T[k,n] -> out: T[m,n]",
        _NUMBERS,
        "The matrix product, summed in any order, in no less than the precision of T, or float32 for a half type. "
        "A zero may have either sign.",
        required=True,
        ulps=1,
        bound="steps",
        identity=0,
    ),
    # Lookups
    Kernel(
        "take",
        "source: T[n], index: index -> out: T",
        DTYPES,
        f"source[index]. The batch dimensions of source often have stride 0. {_INDEX_RULE}",
        required=True,
        attributes={"wrap": bool},
        addresses=True,
    ),
    Kernel(
        "put",
        "index: index, value: T -> target: T[n]",
        DTYPES,
        "target[index] = value, or += with `accumulate`. The batch dimensions of target may have stride 0, so an "
        "element may be named many times: then all of the values are added, in any order and rounding to T at "
        f"any step, or else one of them wins. {_INDEX_RULE} A launch that raises at once has written nothing.",
        required=True,
        ulps=1,
        bound="steps",
        attributes={"wrap": bool, "accumulate": bool},
        addresses=True,
        updates=True,
    ),
    Kernel(
        "put_extreme",
        "index: index, value: T -> target: T[n]",
        frozenset({int32, int64, float32, float64}),
        "As `put`, but an element becomes the smallest or, with `largest`, the largest of itself and all of the values "
        "for it, or NaN if any is. Of +0 and -0, either.",
        either_zero=True,
        attributes={"wrap": bool, "largest": bool},
        addresses=True,
        updates=True,
    ),
    Kernel("flip", _SCAN, DTYPES, "The elements in reverse order.", addresses=True),
    Kernel(
        "triangle",
        "x: T[m,n] -> out: T[m,n]",
        DTYPES,
        "x[i, j] where j - i is at most `diagonal` or, with `upper`, at least that; and +0 elsewhere. diagonal is from "
        "-m to n.",
        attributes={"diagonal": int, "upper": bool},
        expects={"diagonal": lambda m, n: [0, 1, -1, n // 2, -m // 2, n, -m]},
    ),
    Kernel("iota", "-> out: T[n]", frozenset({int32, int64}), "0, 1, ..., n - 1.", attributes={"n": int}),
    Kernel(
        "nonzero",
        "mask: T[n] -> out: index[k]",
        BOOLS,
        "The positions of the true elements, in order. There are exactly k.",
        attributes={"k": int},
        expects={"k": lambda n: range(1, n + 1), "mask": "k true"},
    ),
    Kernel(
        "compress",
        "x: T[n], mask: bool[n] -> out: T[k]",
        DTYPES,
        "The elements of x where the mask is true, in order. There are exactly k.",
        attributes={"k": int},
        expects={"k": lambda n: range(1, n + 1), "mask": "k true"},
    ),
    Kernel(
        "decompress",
        "values: T[k], mask: bool[n] -> out: T[n]",
        DTYPES,
        "The values, in order, where the mask is true, which is exactly k times; and +0 elsewhere.",
        expects={"k": lambda n: range(1, n + 1), "mask": "k true"},
    ),
    # Sorting
    Kernel(
        "argsort",
        "x: T[n] -> out: index[n]",
        REALS,
        f"The positions that put x in ascending order, equal elements keeping theirs. {_ORDER}",
        required=True,
    ),
    Kernel(
        "topk",
        "x: T[n] -> out: index[k]",
        REALS,
        "The first k positions of a stable sort, in ascending order or, with `largest`, descending; k is at most "
        f"n. Either way, equal elements keep their order. {_ORDER}",
        attributes={"k": int, "largest": bool},
        expects={"k": lambda n: range(1, n + 1)},
    ),
    Kernel(
        "searchsorted",
        "sequence: T[n], value: T -> out: index",
        REALS,
        "How many elements of an ascending sequence are below value or, with `right`, not above it. The batch "
        f"dimensions of sequence often have stride 0. {_ORDER}",
        attributes={"right": bool},
        expects={"sequence": "ascending"},
        addresses=True,
    ),
)
