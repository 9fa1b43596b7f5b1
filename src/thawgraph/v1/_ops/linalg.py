"""Diagonals, decompositions and solvers. Matrices lie in the last two axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, real
from thawgraph.v1._ops.creation import eye, ones, ones_like
from thawgraph.v1._ops.families import one_op
from thawgraph.v1._ops.products import matmul
from thawgraph.v1._ops.reductions import reduce_max, reduce_sum
from thawgraph.v1._ops.shapes import matrix_transpose, shape

band_part = one_op("MatrixBandPart", "input num_lower num_upper", "Zero all but a band. -1 keeps a whole triangle.")
tensor_diag = one_op("Diag", "diagonal", "Return a tensor of twice the rank with this diagonal.")
tensor_diag_part = one_op("DiagPart", "input", "Undo `tensor_diag`.")
cholesky = one_op("Cholesky", "input", "Return the lower triangular L for which L L* is the input.")
det = one_op("MatrixDeterminant", "input", "Return the determinant.")
slogdet = one_op("LogMatrixDeterminant", "input", "Return the determinant's sign, and the logarithm of its magnitude.")
inv = one_op("MatrixInverse", "input", "Return the inverse.", adjoint=False)
solve = one_op("MatrixSolve", "matrix rhs", "Solve matrix @ x = rhs.", adjoint=False)
triangular_solve = one_op("MatrixTriangularSolve", "matrix rhs", "`solve` for a triangle.", lower=True, adjoint=False)
qr = one_op("Qr", "input", "Return an orthonormal and an upper triangular factor.", full_matrices=False)
lu = one_op("Lu", "input", "Return both triangular factors in one, and the rows' order.", output_idx_type=dtypes.int32)
expm = one_op("MatrixExponential", "input", "Return the matrix exponential.")
logm = one_op("MatrixLogarithm", "input", "Return the matrix logarithm.")
sqrtm = one_op("MatrixSquareRoot", "input", "Return the principal matrix square root.")


def diag(
    diagonal: Any,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Return matrices with this diagonal, or with these diagonals from `k[0]` to `k[1]`."""
    diagonal = convert(diagonal, name="diagonal")
    padding_value = cast(padding_value, dtypes.bool_) if diagonal.dtype.is_bool else padding_value
    return raw.MatrixDiagV3(diagonal, k, num_rows, num_cols, padding_value, align=align, name=name)


def diag_part(
    input: Any, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Return the diagonal, or the diagonals from `k[0]` to `k[1]`."""
    input = convert(input, name="input")
    padding_value = cast(padding_value, dtypes.bool_) if input.dtype.is_bool else padding_value
    return raw.MatrixDiagPartV3(input, k, padding_value, align=align, name=name)


def set_diag(input: Any, diagonal: Any, name: str | None = "set_diag", k: Any = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Return the matrices with the diagonal replaced, or the diagonals from `k[0]` to `k[1]`."""
    return raw.MatrixSetDiagV3(input, diagonal, k, align=align, name=name)


def trace(x: Any, name: str | None = None) -> Tensor:
    """Return the sum of the diagonal."""
    with name_scope(name, "Trace", [x]) as scope:
        return reduce_sum(diag_part(x), [-1], name=scope)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """Return the conjugate transpose."""
    with name_scope(name, "adjoint", [matrix]):
        return matrix_transpose(matrix, conjugate=True)


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """Return the logarithm of the determinant of a positive definite matrix."""
    with name_scope(name, "logdet", [matrix]):
        return 2.0 * reduce_sum(raw.Log(real(diag_part(cholesky(matrix)))), [-1])


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """Solve a system, given `cholesky` of its matrix."""
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def lstsq(matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None) -> Tensor:
    """Return the least-squares solution; of several, the shortest."""
    return raw.MatrixSolveLs(
        matrix, rhs, cast(l2_regularizer, dtypes.float64), fast=fast, name=name or "matrix_solve_ls"
    )


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Return the rising eigenvalues of a self-adjoint matrix, and its eigenvectors as columns."""
    return raw.SelfAdjointEigV2(tensor, compute_v=True, name=name)[:2]


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """Return the rising eigenvalues of a self-adjoint matrix."""
    return raw.SelfAdjointEigV2(tensor, compute_v=False, name=name)[0]


def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """Return the falling singular values s, and u and v for which u diag(s) v* is the matrix."""
    s, u, v = raw.Svd(tensor, compute_uv=compute_uv, full_matrices=full_matrices, name=name)
    return (real(s), u, v) if compute_uv else real(s)


def _noise_floor(a: Tensor, dtype: dtypes.DType) -> Tensor:
    """Return the share of the greatest singular value below which one may be rounding error."""
    return cast(reduce_max(shape(a)[-2:]), dtype) * float(np.finfo(dtype.as_numpy_dtype).eps)


def matrix_rank(a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """Count the singular values above a tolerance."""
    with name_scope(name, "matrix_rank", [a]):
        a = convert(a, name="a")
        s = svd(a, compute_uv=False)
        tol = reduce_max(s, -1, True) * _noise_floor(a, s.dtype) if tol is None else tol
        return reduce_sum(cast(s > tol, dtypes.int32), -1)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """Return the pseudo-inverse. Singular values up to `rcond` of the greatest count as zero."""
    with name_scope(name, "pinv", [a]):
        a = convert(a, name="a")
        s, u, v = svd(a)
        cutoff = reduce_max(s, -1) * (10 * _noise_floor(a, s.dtype) if rcond is None else rcond)
        return matmul(v / raw.SelectV2(s > cutoff[..., None], s, math.inf)[..., None, :], u, adjoint_b=True)


def _factors(lower_upper: Any) -> tuple[Tensor, Tensor]:
    lower = set_diag(band_part(lower_upper, -1, 0), ones_like(diag_part(lower_upper)))
    return lower, band_part(lower_upper, 0, -1)


def lu_reconstruct(lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None) -> Tensor:
    """Undo `lu`."""
    with name_scope(name, "lu_reconstruct", [lower_upper, perm]):
        product = matmul(*_factors(lower_upper))
        return matmul(raw.OneHot(perm, shape(product)[-1], ones([], product.dtype), 0), product, transpose_a=True)


def lu_solve(lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None) -> Tensor:
    """Solve a system, given `lu` of its matrix."""
    with name_scope(name, "lu_solve", [lower_upper, perm, rhs]):
        lower, upper = _factors(lower_upper)
        permutation = raw.OneHot(perm, shape(lower)[-1], ones([], lower.dtype), 0)
        return triangular_solve(upper, triangular_solve(lower, matmul(permutation, rhs)), lower=False)


def lu_matrix_inverse(lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None) -> Tensor:
    """Return the inverse of a matrix, given its `lu`."""
    lower_upper = convert(lower_upper)
    identity = eye(shape(lower_upper)[-1], dtype=lower_upper.dtype)
    return lu_solve(lower_upper, perm, identity, name=name or "lu_matrix_inverse")
