"""Sparse symmetric positive definite systems: Cholesky factors and conjugate gradients.

A matrix is any sparse one of SciPy, CuPy or PyTorch. Its entries come in any order, and duplicates
add up. All arithmetic is in float64, and one device gives the same bits on every run.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from zono._arguments import device_name, integer
from zono._kinds import (
    Array,
    as_array,
    as_operand,
    device_of,
    is_tensor,
    refuse_gradient,
    refuse_tracers,
    tensor_support,
)
from zono._matrix import stored_matrix
from zono._ops import ops

__all__ = ["Factor", "cholesky", "solve"]

Triangle: TypeAlias = Literal["lower", "upper"] | None


def cholesky(
    A: Any,
    *,
    grid: Sequence[int] | None = None,
    triangle: Triangle = None,
    device: str | None = None,
) -> "Factor":
    """Factor a matrix, to solve with it many times.

    Args:
        A: ``(n, n)``. Its triangles must agree to the root of its type's epsilon; their mean is
            used.
        grid: One to three extents, if the rows are the points of a grid in row-major order. It is
            a hint for speed: without it, or if it is false, the result is as right.
        triangle: Mirror this triangle and ignore the other, whose entries must have stored mirrors.
        device: Where the factor lives and computes; by default where the matrix lies.

    Raises:
        NotPositiveDefiniteError: The matrix is indefinite, or singular to within rounding. Its
            ``index`` is a row of a connected component that is so.
        ValueError: The matrix is malformed, not symmetric or not finite.
        MemoryError: The factor cannot fit. ``solve(method="cg")`` needs far less.
    """
    return Factor(A, grid=grid, triangle=triangle, device=device)


class Factor:
    """A Cholesky factor, made by `cholesky`. It keeps no reference to the matrix.

    Threads may share it.
    """

    def __init__(
        self,
        A: Any,
        *,
        grid: Sequence[int] | None = None,
        triangle: Triangle = None,
        device: str | None = None,
    ) -> None:
        refuse_gradient("A", A)
        extents = _extents(grid)
        self._native = ops.factor_build(stored_matrix(A, triangle).read(device), extents)
        self._triangle = triangle

    @property
    def device(self) -> str:
        """Where the factor lives."""
        return str(self._native.device)

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrix."""
        rows, columns = self._native.shape
        return rows, columns

    @property
    def num_entries(self) -> int:
        """How many float64 numbers the factor stores."""
        return int(ops.factor_num_entries(self._native))

    def solve(self, B: Array) -> Array:
        """Return X with A X = B, in the shape and kind of B: ``(n,)`` or ``(n, k)``.

        Gradients reach B, unless `refactor` is called before the backward pass.
        """
        return ops.factor_solve(self._native, B, ops.factor_revision(self._native))

    def refactor(self, A: Any) -> None:
        """Factor new values without a new analysis. The first matrix's ``triangle`` applies.

        Raises:
            ValueError: As for `cholesky`, or a nonzero lies outside the first matrix's pattern.
                The old factor stays usable.
            NotPositiveDefiniteError: `solve` and `logdet` then raise it too, until a `refactor`
                succeeds.
        """
        refuse_gradient("A", A)
        matrix = stored_matrix(A, self._triangle).read(self.device)
        ops.factor_refactor(self._native, matrix)
        self._native.precision = matrix.precision

    def logdet(self) -> float:
        """The logarithm of the matrix's determinant."""
        return float(ops.factor_logdet(self._native))

    def __repr__(self) -> str:
        return f"Factor(shape={self.shape}, num_entries={self.num_entries}, device={self.device!r})"

    def __reduce__(self) -> Any:
        raise TypeError("a Factor cannot be pickled or copied: pass the matrix and factor it again")


def solve(
    A: Any,
    B: Array,
    *,
    method: Literal["auto", "cholesky", "cg"] = "auto",
    grid: Sequence[int] | None = None,
    triangle: Triangle = None,
    rtol: float | None = None,
    device: str | None = None,
) -> Array:
    """Solve A X = B. Gradients reach B, and the stored entries of A if it is a tensor.

    Args:
        A: As for `cholesky`, like ``grid`` and ``triangle``.
        B: ``(n,)`` or ``(n, k)``.
        method: ``"auto"`` is Cholesky without ``rtol``. With it, conjugate gradients go first, and
            give way to Cholesky once they have taken as long as that is expected to.
        rtol: Conjugate gradients end a column when ``r = b - A x`` has ``|r| <= rtol |b|`` and,
            with D the diagonal, ``|r / D| <= rtol (|x| + |b / D|)``; by default 1e-10. Cholesky
            ignores it.
        device: Where to compute; by default on the GPU if A or B lies on one.

    Returns:
        X, in the shape and kind of B and on its device.

    Raises:
        NotPositiveDefiniteError: As for `cholesky`. If conjugate gradients find it out, its
            ``index`` is -1.
        ConvergenceError: Conjugate gradients stagnated, or took 10 n + 100 steps.
        ValueError: As for `cholesky`, or B is misshapen or not finite.
    """
    refuse_tracers("sparse.solve", B, serves_vmap=True)
    extents, stored = _extents(grid), stored_matrix(A, triangle)
    sides, device = as_operand("B", B), device_name(device)
    follows_matrix = stored.home != "cpu" and device in (None, "cuda")
    matrix = stored.read(stored.home if follows_matrix else device_of("B", sides, device))
    if is_tensor(A) and A.requires_grad and tensor_support().may_have_derivative(A):
        from zono import _matrix_gradient

        return _matrix_gradient.solve(A, triangle, (matrix, sides, method, extents, rtol))
    return ops.sparse_solve(matrix, sides, method, extents, rtol)


def _extents(grid: Any) -> list[int]:
    if grid is None:
        return []
    extents = as_array("grid", grid).tolist() if hasattr(grid, "tolist") else grid
    extents = extents if isinstance(extents, list | tuple) else [extents]
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"grid must have one to three extents, not {len(extents)}")
    return [integer("grid", extent, 0, 2**63 - 1) for extent in extents]
