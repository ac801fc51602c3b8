"""Solving once."""

from typing import Any, Literal

from zono._arguments import device_name
from zono._kinds import Array, is_tensor, refuse_tracers, tensor_support
from zono._matrix import stored_matrix
from zono._operands import as_operand, device_of
from zono._ops import ops
from zono.sparse._options import Grid, Triangle, extents_of


def solve(
    A: Any,
    B: Array,
    *,
    method: Literal["auto", "cholesky", "cg", "ldl"] = "auto",
    grid: Grid = None,
    triangle: Triangle = None,
    rtol: float | None = None,
    x0: Array | None = None,
    device: str | None = None,
) -> Array:
    """Solve A X = B. Gradients reach B, and the stored entries of A if it is a tensor.

    Args:
        A: As for `cholesky`, like ``grid`` and ``triangle``.
        B: ``(n,)`` or ``(n, k)``.
        method: ``"auto"`` is Cholesky without ``rtol``. With it, conjugate gradients go first, and
            give way to Cholesky once they have taken as long as that is expected to. ``"cg"``
            starts with the diagonal as its preconditioner, and turns to algebraic multigrid once
            that seems cheaper. ``"ldl"`` is for a matrix that suits `ldl`.
        rtol: Conjugate gradients end a column when ``r = b - A x`` has ``|r| <= rtol |b|`` and,
            with D the diagonal, ``|r / D| <= rtol (|x| + |b / D|)``; by default 1e-10. Direct
            methods ignore it.
        x0: Where conjugate gradients start, in the shape of B. It gets no gradient.
        device: Where to compute; by default on the GPU if A or B lies on one.

    Returns:
        X, in the shape and kind of B and on its device.

    Raises:
        NotPositiveDefiniteError: As for `cholesky`. If conjugate gradients find it out, its
            ``index`` is -1.
        ConvergenceError: Conjugate gradients stagnated, or took 10 n + 100 steps.
        ValueError: As for `cholesky`, or B is misshapen or not finite.

    Examples:
        >>> import scipy.sparse as sp
        >>> solve(sp.csr_array([[4.0, 1], [1, 3]]), [5, 4]).round(6)
        array([1., 1.])
    """
    refuse_tracers("sparse.solve", B, serves_vmap=True)
    extents, stored = extents_of(grid), stored_matrix(A, triangle)
    sides, device = as_operand("B", B), device_name(device)
    may_iterate = method == "cg" or (method == "auto" and rtol is not None)
    start = x0 if may_iterate else None
    if start is not None and is_tensor(start):
        start = start.detach()
    follows_matrix = stored.home != "cpu" and device in (None, "cuda")
    matrix = stored.read(stored.home if follows_matrix else device_of("B", sides, device))
    arguments = (matrix, sides, start, method, extents, rtol)
    if is_tensor(A) and A.requires_grad and tensor_support().may_have_derivative(A):
        from zono import _matrix_gradient

        return _matrix_gradient.solve(_matrix_gradient.of_matrix(A, stored.triangle), arguments)
    return ops.sparse_solve(*arguments)
