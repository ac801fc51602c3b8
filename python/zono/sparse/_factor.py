"""Analyses and factors."""

import functools
from typing import Any, Literal, Self

import numpy as np

from zono._arguments import choice
from zono._kinds import (
    Array,
    is_tensor,
    kind_of,
    outside_compiler,
    refuse_gradient,
    refuse_tracers,
    tensor_support,
)
from zono._matrix import Home, StoredMatrix, is_sparse, stored_matrix
from zono._operands import as_array, as_operand
from zono._ops import ops
from zono._pickles import device_for
from zono.sparse._options import Grid, Order, Ordering, Triangle, holds_integers, read_order
from zono.sparse._state import opened, sealed

_NOTHING = np.empty(0, np.float32)
"""Asks native code for results in NumPy."""


def analyze(
    A: Any,
    *,
    ordering: Ordering = "auto",
    grid: Grid = None,
    triangle: Triangle = None,
    device: str | None = None,
) -> "Analysis":
    """Order a pattern and lay its factor out, to factor many matrices that have it.

    Args:
        A: ``(n, n)``. Only its pattern is read.
        ordering: ``"auto"`` for little fill, ``"natural"``, or a permutation p to use exactly.
        grid: One to three extents, if the rows are the points of a grid in row-major order. It is
            a hint for speed: without it, or if it is false, the result is as right.
        triangle: Mirror this triangle and ignore the other, whose entries must have stored mirrors.
        device: Where the analysis and its factors live; by default where the matrix lies.

    Examples:
        >>> import scipy.sparse as sp
        >>> A = sp.csr_array([[4.0, 1], [1, 3]])
        >>> analyze(A).cholesky([A.data, 2 * A.data]).solve([[5, 4]]).round(6)
        array([[1. , 1. ],
               [0.5, 0.5]])
    """
    order, stored = read_order(ordering, grid), stored_matrix(A, triangle)
    return Analysis._of(_analyze(stored, order, device), stored, order)


def _analyze(stored: StoredMatrix, order: Order, device: str | None) -> Any:
    outer, inner = stored.indices()
    options = (*stored.storage(), order.name, order.grid, device)
    return ops.analysis_build(outer, inner, order.permutation, *options)


def cholesky(
    A: Any,
    *,
    ordering: Ordering = "auto",
    grid: Grid = None,
    triangle: Triangle = None,
    device: str | None = None,
) -> "Factor":
    """Analyse and factor a positive definite matrix, to solve with it many times.

    Args:
        A: ``(n, n)``. Its triangles must agree to the root of its type's epsilon; their mean is
            used. If it is a tensor that requires a gradient, `Factor.solve` and `Factor.logdet`
            give it one.
        ordering: ``"auto"`` for little fill, ``"natural"``, or a permutation p to use exactly.
        grid: One to three extents, if the rows are the points of a grid: a hint for speed.
        triangle: Mirror this triangle and ignore the other, whose entries must have stored mirrors.
        device: Where the factor lives and computes; by default where the matrix lies.

    Raises:
        NotPositiveDefiniteError: The matrix is indefinite, or singular to within rounding. Its
            ``index`` is a row of a connected component that is so.
        ValueError: The matrix is malformed, not symmetric or not finite.
        MemoryError: The factor cannot fit. ``solve(method="cg")`` needs far less.

    Examples:
        >>> import scipy.sparse as sp
        >>> cholesky(sp.csr_array([[4.0, 1], [1, 3]])).solve([5, 4]).round(6)
        array([1., 1.])
    """
    return Factor(A, ordering=ordering, grid=grid, triangle=triangle, device=device)


def ldl(
    A: Any,
    *,
    ordering: Ordering = "auto",
    grid: Grid = None,
    triangle: Triangle = None,
    device: str | None = None,
) -> "Factor":
    """Analyse and factor a quasi-definite matrix as L S Lᵀ, with the signs S of its diagonal.

    The rows with a positive diagonal must form a positive definite block, and the others a negative
    definite one. Nothing is pivoted or perturbed, and `Factor.solve` refines its result. The
    arguments are those of `cholesky`.

    Raises:
        NotPositiveDefiniteError: A diagonal entry is zero, or a pivot has the wrong sign.

    Examples:
        >>> import scipy.sparse as sp
        >>> ldl(sp.csr_array([[2.0, 1], [1, -3]])).solve([3, -2]).round(6)
        array([1., 1.])
    """
    factor = Factor.__new__(Factor)
    factor._build(A, read_order(ordering, grid), triangle, device, "ldl")
    return factor


class Analysis:
    """All about a factor that follows from the pattern, made by `analyze`.

    It never changes, so threads may share it. It pickles.
    """

    _native: Any
    _triangle: str
    _grid: list[int] | None
    """None for an order that was asked for."""

    _takes_values: bool
    _home: Home

    @classmethod
    def _of(cls, native: Any, stored: StoredMatrix, order: Order) -> Self:
        analysis = cls.__new__(cls)
        analysis._adopt(native, stored, order)
        return analysis

    def _adopt(self, native: Any, stored: StoredMatrix, order: Order) -> None:
        native.precision = "float32"  # So that values alone decide.
        self._native, self._triangle = native, stored.triangle
        self._grid = order.grid if order.permutation is None and order.name == "auto" else None
        self._takes_values, self._home = stored.is_as_given, Home.of(stored.values)

    @property
    def device(self) -> str:
        """Where the analysis and its factors live."""
        return str(self._native.device)

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrix."""
        rows, columns = self._native.shape
        return rows, columns

    @property
    def num_entries(self) -> int:
        """How many float64 numbers the factor of one matrix stores, padding included."""
        return int(ops.analysis_num_entries(self._native))

    @property
    def permutation(self) -> Array:
        """p in int64, for which ``A[p][:, p]`` is L Lᵀ."""
        return ops.analysis_permutation(self._native, self._home.empty())

    def cholesky(self, values: Any, *, check: bool = True) -> "Factor":
        """Factor a positive definite matrix, or a batch of them.

        Args:
            values: ``(*batch, nnz)``, in the order of the analysed matrix's ``data``; or a sparse
                matrix whose nonzeros lie inside the pattern. It may require a gradient.
            check: If false, a member that is not definite raises nothing. It is marked in
                `Factor.failed`, its results are NaN, and its gradients 0.

        Raises:
            NotPositiveDefiniteError: Its ``member`` is the first that failed.
            ValueError: A member is not symmetric or not finite.
        """
        return self._factor(values, "cholesky", check)

    def ldl(self, values: Any, *, check: bool = True) -> "Factor":
        """As `cholesky`, for matrices that are quasi-definite: see `zono.sparse.ldl`."""
        return self._factor(values, "ldl", check)

    def _factor(self, values: Any, decomposition: str, check: bool) -> "Factor":
        source = _wanting_gradient("values", values)
        if is_matrix := is_sparse(values):
            matrix, home = self._read(values)
        elif not self._takes_values:
            raise TypeError("values follow the entries of a CSR, CSC or COO matrix: analyse one")
        else:
            array = as_array("values", values if source is None else values.detach())
            if isinstance(array, np.ndarray):
                array = np.asarray(array)  # Even a list has its say in the precision.
            matrix, home = ops.analysis_fill(self._native, array), Home.of(array)
        factor = Factor.__new__(Factor)
        native = ops.analysis_factor(self._native, matrix, decomposition, check)
        factor._adopt(native, self, (decomposition, bool(check), is_matrix), home, source)
        return factor

    def _read(self, A: Any) -> tuple[Any, Home]:
        stored = stored_matrix(A, None if self._triangle == "both" else self._triangle)
        if (stored.size, stored.size) != self.shape:
            raise ValueError(f"A must have shape {self.shape}, not {(stored.size, stored.size)}")
        arguments = (stored.values, *stored.indices(), *stored.storage())
        return ops.analysis_read(self._native, *arguments), Home.of(stored.values)

    def _pattern(self, like: Array) -> StoredMatrix:
        rows, columns = ops.analysis_pattern(self._native, like)
        return StoredMatrix("coo", self.shape[0], rows, columns, like, self._triangle)

    def __repr__(self) -> str:
        return (
            f"Analysis(shape={self.shape}, num_entries={self.num_entries}, device={self.device!r})"
        )

    def __getstate__(self) -> dict[str, Any]:
        pattern = self._pattern(_NOTHING)
        settings = {
            "size": pattern.size,
            "triangle": self._triangle,
            "grid": self._grid,
            "takes_values": self._takes_values,
            "home": tuple(self._home),
            "device": self.device,
        }
        order = ops.analysis_permutation(self._native, _NOTHING)
        return sealed(settings, rows=pattern.outer, columns=pattern.inner, order=order)

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings, arrays = opened("Analysis", state)
        rows, columns = (np.frombuffer(arrays[name], np.int32) for name in ("rows", "columns"))
        stored = StoredMatrix(
            "coo", settings["size"], rows, columns, _NOTHING, settings["triangle"]
        )
        given = Order(np.frombuffer(arrays["order"], np.int64), "auto", [])
        device = device_for("Analysis", settings["device"])
        # Finding our own order again also gives its supernodes, and so the same bits.
        order = given if settings["grid"] is None else Order(None, "auto", settings["grid"])
        native = _analyze(stored, order, device)
        if ops.analysis_permutation(native, _NOTHING).tobytes() != arrays["order"]:
            native = _analyze(stored, order := given, device)
        self._adopt(native, stored, order)
        self._takes_values = settings["takes_values"]
        self._home = Home(*settings["home"]).available(device)


class Factor:
    """The factor of a matrix, or those of a batch, made by `cholesky`, `ldl` or an `Analysis`.

    Threads may share it. It pickles, without a graph. Methods without B return the kind, type and
    device of what was factored.
    """

    def __init__(
        self,
        A: Any,
        *,
        ordering: Ordering = "auto",
        grid: Grid = None,
        triangle: Triangle = None,
        device: str | None = None,
    ) -> None:
        self._build(A, read_order(ordering, grid), triangle, device, "cholesky")

    def _build(
        self, A: Any, order: Order, triangle: Triangle, device: str | None, decomposition: str
    ) -> None:
        source, stored = _wanting_gradient("A", A), stored_matrix(A, triangle)
        native = ops.factor_build(stored.read(device), *order, decomposition, True)
        analysis = Analysis._of(ops.factor_analysis(native), stored, order)
        self._adopt(native, analysis, (decomposition, True, True), analysis._home, source)

    def _adopt(
        self, native: Any, analysis: Analysis, how: tuple[str, bool, bool], home: Home, source: Any
    ) -> None:
        self._native, self._analysis, self._home = native, analysis, home
        self._decomposition, self._check, self._is_of_matrix = how
        self._batch = tuple(native.shape[:-2])
        # What gradients reach, if anything.
        self._entries = None
        if source is not None and self._is_of_matrix:
            self._entries = _gradients().of_matrix(source, analysis._triangle)
        elif source is not None:
            self._entries = _gradients().Entries(source, lambda: analysis._pattern(home.empty()))

    @property
    def analysis(self) -> Analysis:
        """It can factor further matrices."""
        return self._analysis

    @property
    def device(self) -> str:
        """Where the factor lives."""
        return self._analysis.device

    @property
    def shape(self) -> tuple[int, int]:
        """That of one matrix."""
        return self._analysis.shape

    @property
    def num_entries(self) -> int:
        """How many float64 numbers the factor of one matrix stores, padding included."""
        return self._analysis.num_entries

    @property
    def permutation(self) -> Array:
        """p in int64, for which ``A[p][:, p]`` is L Lᵀ."""
        return ops.analysis_permutation(self._analysis._native, self._home.empty())

    @property
    def failed(self) -> Array:
        """``(*batch,)`` bool: the members that were not definite, under ``check=False``."""
        return ops.factor_failed(self._native, self._home.empty())

    def solve(self, B: Array, *, half: Literal["forward", "backward"] | None = None) -> Array:
        """Return X with A X = B, in the kind of B.

        Gradients reach B and what was factored, unless `refactor` precedes the backward pass.

        Args:
            B: ``(*batch, n)`` or ``(*batch, n, k)``, with 1 in place of any of the batch's axes.
            half: ``"forward"`` gives L⁻¹ B[p], and ``"backward"`` the X with X[p] = L⁻ᵀ B, which
                turns white noise into samples of covariance A⁻¹. Only B gets a gradient of those.

        Raises:
            ConvergenceError: The factor is from `ldl`, and 20 steps of refinement were too few.
        """
        if self._batch:
            B = self._spread(as_operand("B", B))
        if half is not None:
            choice("half", half, ("forward", "backward"))
            self._refuse_gradient("a half solve")
        arguments = (self._native, B, half or "both", ops.factor_revision(self._native))
        if self._wants_gradient():
            return _gradients().factor_solve(self._entries, arguments)
        return ops.factor_solve(*arguments)

    def _spread(self, B: Array) -> Array:
        """Over the batch. Native code refuses any other shape."""
        leading, rest = B.shape[: len(self._batch)], tuple(B.shape[len(self._batch) :])
        fits = rest and all(
            own in (1, full) for own, full in zip(leading, self._batch, strict=True)
        )
        if not fits or tuple(leading) == self._batch:
            return B
        return kind_of(B).broadcast_to(B, self._batch + rest)

    def refactor(self, A: Any) -> None:
        """Factor new values without a new analysis. The first matrix's ``triangle`` applies.

        Raises:
            ValueError: As for `cholesky`, or a nonzero lies outside the first matrix's pattern, or
                this is a batch. The old factor stays usable.
            NotPositiveDefiniteError: All that needs the factor then raises it too, until a
                `refactor` succeeds.
        """
        if self._batch:
            raise ValueError(
                "refactor needs the factor of one matrix: call analysis.cholesky again"
            )
        self._refuse_gradient("refactor")
        refuse_gradient("A", A)
        matrix, home = self._analysis._read(A)
        ops.factor_refactor(self._native, matrix)
        self._native.precision = matrix.precision
        self._home, self._is_of_matrix, self._entries = home, True, None

    def logdet(self) -> Any:
        """``log |det A|`` in float64, with its gradient unless the factor is from `ldl`.

        It is a float for a sparse matrix that needs no gradient, and else an array ``(*batch,)``.
        """
        if self._wants_gradient():
            return _gradients().logdet(self._entries, self._native, self._home.empty())
        if self._is_of_matrix and self._entries is None:
            return float(ops.factor_logdet(self._native))
        return ops.factor_logdets(self._native, self._home.empty())

    def L(self) -> Any:
        """The triangular factor in sorted CSC without stored zeros. For JAX it is SciPy's."""
        self._refuse_gradient("L")
        home = self._home.of_matrices()
        return outside_compiler(home.csc, *ops.factor_lower(self._native, home.empty()))

    def inverse_diagonal(self) -> Array:
        """``(*batch, n)``: the diagonal of A⁻¹, in the time of a few factorisations."""
        self._refuse_gradient("inverse_diagonal")
        return ops.factor_inverse_diagonal(self._native, self._home.empty())

    def inverse_entries(self, rows: Array, columns: Array) -> Array:
        """``(*batch, *s)``: entries of A⁻¹, for integers that broadcast to the shape s.

        All pairs inside the pattern of A or of L together take the time of a few factorisations.
        Others cost a solve for each distinct column.
        """
        self._refuse_gradient("inverse_entries")
        pairs = self._indices("rows", rows), self._indices("columns", columns)
        return ops.factor_inverse_entries(self._native, self._home.empty(), *pairs)

    def _indices(self, name: str, value: Any) -> Array:
        array = as_array(name, value)
        if not holds_integers(array):
            raise TypeError(f"{name} must hold integers, not {array.dtype}")
        return array if Home.of(array)[:2] == self._home[:2] else kind_of(array).to_numpy(array)

    def _wants_gradient(self) -> bool:
        return self._entries is not None and tensor_support().may_have_derivative(
            self._entries.tensor
        )

    def _refuse_gradient(self, what: str) -> None:
        if self._wants_gradient():
            raise TypeError(
                f"no gradient of {what} reaches the values of this factor, which require one: "
                "call it under torch.no_grad(), or detach them"
            )

    def __repr__(self) -> str:
        batch = f"batch={self._batch}, " if self._batch else ""
        return (
            f"Factor(shape={self.shape}, {batch}num_entries={self.num_entries}, "
            f"device={self.device!r})"
        )

    def __getstate__(self) -> dict[str, Any]:
        rows, columns, values = ops.factor_matrix(self._native, _NOTHING)
        settings = {
            "how": (self._decomposition, self._check, self._is_of_matrix),
            "shape": values.shape,
            "precision": self._native.precision,
            "home": tuple(self._home),
        }
        state = sealed(settings, rows=rows, columns=columns, values=values)
        return state | {"analysis": self._analysis}

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings, arrays = opened("Factor", state)
        if not isinstance(analysis := state.get("analysis"), Analysis):
            raise ValueError("this Factor is damaged: it has no analysis")
        rows, columns = (np.frombuffer(arrays[name], np.int32) for name in ("rows", "columns"))
        values = np.frombuffer(arrays["values"]).reshape(settings["shape"])
        lower = StoredMatrix("coo", analysis.shape[0], rows, columns, values, "lower")
        native = ops.analysis_factor(
            analysis._native, lower.read(analysis.device), *settings["how"][:2]
        )
        native.precision = settings["precision"]
        home = Home(*settings["home"]).available(analysis.device)
        self._adopt(native, analysis, settings["how"], home, None)


def _wanting_gradient(name: str, value: Any) -> Any:
    """The value, if it is a tensor that autograd follows."""
    refuse_tracers("a sparse factor", value)
    if is_tensor(value) and value.requires_grad and tensor_support().may_have_derivative(value):
        return value
    refuse_gradient(name, value)
    return None


@functools.cache
def _gradients() -> Any:
    """The module that imports PyTorch."""
    from zono import _matrix_gradient

    return _matrix_gradient
