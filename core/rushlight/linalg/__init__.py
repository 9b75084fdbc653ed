"""Linear algebra on batches of matrices, which are the last two dimensions of a tensor."""

from rushlight.linalg._determinants import det, slogdet
from rushlight.linalg._hermitian import cholesky, cholesky_ex, ldl_factor, ldl_factor_ex, ldl_solve
from rushlight.linalg._least_squares import lstsq, matrix_rank, pinv
from rushlight.linalg._lu import lu, lu_factor, lu_factor_ex, lu_solve
from rushlight.linalg._norms import cond, matrix_norm, norm, vector_norm
from rushlight.linalg._operands import LinAlgError
from rushlight.linalg._powers import matrix_exp, matrix_power
from rushlight.linalg._products import cross, diagonal, matmul, multi_dot, vander, vecdot
from rushlight.linalg._qr import householder_product, qr
from rushlight.linalg._solvers import inv, inv_ex, solve, solve_ex, solve_triangular, tensorinv, tensorsolve
from rushlight.linalg._spectra import eig, eigh, eigvals, eigvalsh, svd, svdvals

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "inv_ex",
    "ldl_factor",
    "ldl_factor_ex",
    "ldl_solve",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]
