"""The names of `rushlight` that are not ops: types, constants, settings and namespaces."""

from rushlight._dtypes import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int16,
    int32,
    int64,
)

short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128
newaxis = None
