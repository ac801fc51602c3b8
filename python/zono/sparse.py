"""Sparse symmetric positive definite systems: Cholesky factors and conjugate gradients.

A matrix is any sparse one of SciPy, CuPy or PyTorch. Its entries come in any order, and duplicates
add up. All arithmetic is in float64, and one device gives the same bits on every run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from zono import _zono
from zono._arguments import choice, integer, number
from zono._call import Call, device_name
from zono._kinds import Array, Shape, as_array, is_tensor, refuse_gradient
from zono._matrix import stored_matrix
from zono._operation import Arrays, Operation, Tracking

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
        stored = stored_matrix(A, triangle)
        matrix, self._device = stored.read(device_name(device))
        self._triangle = triangle
        self._precision = stored.precision
        self._native = Call({}, self._device).make(_zono.cholesky, matrix, extents)

    @property
    def device(self) -> str:
        """Where the factor lives."""
        return self._device

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrix."""
        return self._native.size, self._native.size

    @property
    def num_entries(self) -> int:
        """How many float64 numbers the factor stores."""
        return int(self._native.num_entries)

    def solve(self, B: Array) -> Array:
        """Return X with A X = B, in the shape and kind of B: ``(n,)`` or ``(n, k)``.

        Gradients reach B, unless `refactor` is called before the backward pass.
        """
        return _Substitution(self, self._native.revision).apply(B)

    def refactor(self, A: Any) -> None:
        """Factor new values without a new analysis. The first matrix's ``triangle`` applies.

        Raises:
            ValueError: As for `cholesky`, or a nonzero lies outside the first matrix's pattern.
                The old factor stays usable.
            NotPositiveDefiniteError: `solve` and `logdet` then raise it too, until a `refactor`
                succeeds.
        """
        refuse_gradient("A", A)
        stored = stored_matrix(A, self._triangle)
        Call({}, self._device).make(self._native.refactor, stored.read(self._device)[0])
        self._precision = stored.precision

    def logdet(self) -> float:
        """The logarithm of the matrix's determinant."""
        return float(self._native.logdet())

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
    options = (
        choice("method", method, ("auto", "cholesky", "cg")),
        _extents(grid),
        None if rtol is None else number("rtol", rtol),
    )
    operation = _Solve(A, triangle, options, device_name(device))
    return operation.apply(A if is_tensor(A) and A.requires_grad else None, B)


def _extents(grid: Any) -> list[int]:
    if grid is None:
        return []
    extents = as_array("grid", grid).tolist() if hasattr(grid, "tolist") else grid
    extents = extents if isinstance(extents, list | tuple) else [extents]
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"grid must have one to three extents, not {len(extents)}")
    return [integer("grid", extent, 0, 2**63 - 1) for extent in extents]


@dataclass
class _Substitution(Operation):
    name = "Factor.solve"
    inputs = ("B",)

    factor: Factor
    revision: int

    def result_shape(self, arrays: Arrays) -> Shape:
        return tuple(arrays["B"].shape)

    def forward(self, arrays: Arrays, tracking: Tracking) -> Array:
        call = Call(arrays, self.factor.device, self.factor._precision)
        return call.run(self.factor._native.solve, [self.result_shape(arrays)])[0]

    def backward(
        self, grad: Array, arrays: Arrays, shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        if self.factor._native.revision != self.revision:
            raise RuntimeError(
                "refactor has changed the factor between solve and its backward pass"
            )
        call = Call({"grad": grad}, self.factor.device, asynchronous=tracking.asynchronous)
        return call.run(self.factor._native.solve_backward, shapes)


@dataclass
class _Solve(Operation):
    """A is an input only if it wants a gradient."""

    name = "sparse.solve"
    inputs = ("A", "B")
    optional_inputs = ("A",)

    given: Any
    triangle: Triangle
    options: tuple[str, list[int], float | None]
    device: str | None

    # What the forward pass leaves for the backward pass.
    matrix: Any = None
    factor: Any = None
    solution: Array = None

    def result_shape(self, arrays: Arrays) -> Shape:
        return tuple(arrays["B"].shape)

    def forward(self, arrays: Arrays, tracking: Tracking) -> Array:
        stored = stored_matrix(self.given, self.triangle)
        follows_matrix = stored.home != "cpu" and self.device in (None, "cuda")
        device = stored.home if follows_matrix else self.device
        call = Call({"B": arrays["B"]}, device, stored.precision)
        self.matrix, self.device = stored.read(call.device)
        solution = self._solve(call, self.result_shape(arrays))
        self.factor = call.returned
        if arrays["A"] is not None and tracking.tape is not None:
            self.solution = solution.clone()  # The caller may change the result in place.
        return solution

    def backward(
        self, grad: Array, arrays: Arrays, shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        call = Call({"grad": grad}, self.device, asynchronous=tracking.asynchronous)
        # The graph often outlives this pass, and a second one can factor again.
        factor, self.factor = self.factor, None
        if factor is None:
            d_b = self._solve(call, tuple(grad.shape))
        else:
            (d_b,) = call.run(factor.solve_backward, [tuple(grad.shape)])
        d_a = None
        if shapes[0] is not None:
            # Autograd adds up duplicates in a gradient, so each place gets one entry.
            matrix = arrays["A"].detach().coalesce() if arrays["A"].is_sparse else arrays["A"]
            d_a = stored_matrix(matrix, self.triangle).gradient(
                d_b, self.solution, call.device, asynchronous=tracking.asynchronous
            )
        return [d_a, None if shapes[1] is None else d_b]

    def _solve(self, call: Call, shape: Shape) -> Array:
        method, grid, rtol = self.options
        options = _zono.SolveOptions(_zono.Method[method], grid, rtol)
        return call.run(_zono.solve, [shape], self.matrix, options)[0]
