"""Further ways to call ops that other modules define. So this one is imported last."""

from __future__ import annotations

from rushlight._define.forms import METHODS, register_function

# The in-place methods that PyTorch also has as functions.
for _name in """abs acos acosh addmv arccos arccosh arcsin arcsinh arctan arctanh as_strided asin asinh atan atanh ceil
clamp clamp_max clamp_min clip conj_physical cos cosh deg2rad erf erfc exp exp2 expm1 fix floor frac gcd i0 index_put
lcm ldexp log log10 log1p log2 logit nan_to_num neg negative rad2deg reciprocal relu round rsqrt sigmoid sin sinc sinh
sqrt square tan tanh trunc xlogy""".split():
    register_function(f"{_name}_", METHODS[f"{_name}_"])
