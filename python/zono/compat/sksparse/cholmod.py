"""`sksparse.cholmod` on `zono.sparse`, for real matrices.

The lower triangle of A is read, and ``A[P][:, P]`` is L D Lᵀ with a unit L. A diagonal with
negative entries must be that of a quasi-definite matrix.
"""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

import zono

_MODES = ("auto", "simplicial", "supernodal")
_ORDERINGS = ("default", "best", "natural", "amd", "metis", "nesdis", "colamd")
_BYTES_PER_BLOCK = 1 << 26


class CholmodError(Exception):
    """The base of all errors here."""


class CholmodNotPositiveDefiniteError(CholmodError, zono.NotPositiveDefiniteError):
    """``column`` is the place in P of the row ``index``. No partial ``factor`` is kept."""

    def __init__(self, message: str = "", column: int | None = None, factor: Any = None) -> None:
        zono.NotPositiveDefiniteError.__init__(self, message)
        self.column, self.factor = column, factor


class CholmodInvalidError(CholmodError):
    """An argument is wrong."""


class CholmodOutOfMemoryError(CholmodError):
    """The factor does not fit."""


class CholmodGpuProblemError(CholmodError):
    """The device is absent, or failed."""


class CholmodTooLargeError(CholmodError):
    """Never raised."""


class CholmodNotInstalledError(CholmodError):
    """Never raised."""


class CholmodWarning(UserWarning):
    """The base of all warnings here."""


class CholmodTypeConversionWarning(CholmodWarning, sp.SparseEfficiencyWarning):  # type: ignore[misc]
    """A matrix was not in CSC format."""


@contextlib.contextmanager
def _translating(order: Any = None) -> Iterator[None]:
    try:
        yield
    except CholmodError:
        raise
    except zono.NotPositiveDefiniteError as error:
        translated = CholmodNotPositiveDefiniteError(
            str(error), int(np.argmax(order == error.index))
        )
        translated.index = error.index
        raise translated from None
    except MemoryError as error:
        raise CholmodOutOfMemoryError(str(error)) from None
    except zono.DeviceError as error:
        raise CholmodGpuProblemError(str(error)) from None
    except (ValueError, TypeError) as error:
        raise CholmodInvalidError(str(error)) from None


def _read(A: Any) -> Any:
    if not sp.issparse(A) or A.ndim != 2 or A.dtype.kind not in "biuf":
        raise CholmodInvalidError("the matrix must be a real sparse one of SciPy")
    if A.format != "csc":
        message = f"converting a matrix of class {type(A).__name__} to CSC format"
        warnings.warn(message, CholmodTypeConversionWarning, stacklevel=3)
    return sp.coo_array(A, dtype=np.float64)


def _plus(A: Any, B: Any) -> Any:
    """Unlike SciPy's sum, it keeps stored zeros."""
    if A.shape != B.shape:
        raise CholmodInvalidError(f"the matrix must have shape {B.shape}, not {A.shape}")
    rows, columns = np.concatenate([A.row, B.row]), np.concatenate([A.col, B.col])
    return sp.csc_array((np.concatenate([A.data, B.data]), (rows, columns)), A.shape).tocoo()


def _shifted(A: Any, beta: float, size: int) -> Any:
    with _translating():
        return _plus(
            A, sp.coo_array((np.full(size, float(beta)), (np.arange(size),) * 2), (size, size))
        )


def _gram(A: Any) -> Any:
    return sp.coo_array(A @ A.T)


class Factor:
    """An analysis, and once it has been given values, a factor. Calling it is `solve_A`."""

    def __init__(
        self, A: Any, mode: str, ordering_method: str, use_long: bool | None, device: str | None
    ) -> None:
        if mode not in _MODES:
            raise CholmodInvalidError(f"mode must be one of {_MODES}, not {mode!r}")
        if ordering_method not in _ORDERINGS:
            raise CholmodInvalidError(
                f"ordering_method must be one of {_ORDERINGS}, not {ordering_method!r}"
            )
        if use_long not in (None, False, True):
            raise CholmodInvalidError(f"use_long must be None, False or True, not {use_long!r}")
        self._device = device
        self._analyze(
            _shifted(A, 0, A.shape[0]), "natural" if ordering_method == "natural" else "auto"
        )
        self._order = self._analysis.permutation.astype(np.int32)
        self._order.flags.writeable = False
        self._factor: zono.sparse.Factor | None = None

    def _analyze(self, A: Any, ordering: Any) -> None:
        with _translating():
            self._analysis = zono.sparse.analyze(
                A, ordering=ordering, triangle="lower", device=self._device
            )

    def _take(self, A: Any) -> None:
        """An error leaves the old factor."""
        signs = np.sign(A.diagonal())
        method = "ldl" if (signs < 0).any() else "cholesky"
        with _translating(self._order):
            try:
                factor = getattr(self._analysis, method)(A)
            except zono.NotPositiveDefiniteError:
                raise
            except ValueError:  # If entries lie outside the pattern, another analysis helps.
                self._analyze(A, self._order)
                factor = getattr(self._analysis, method)(A)
        self._factor, self._matrix, self._signs = factor, A, signs[self._order]
        self._roots: Any = None

    def _numeric(self) -> zono.sparse.Factor:
        if self._factor is None:
            raise CholmodInvalidError("this is only an analysis: call cholesky_inplace first")
        return self._factor

    def _require_definite(self) -> None:
        self._numeric()
        if (self._signs < 0).any():
            message = "the matrix is not positive definite, so it has only L D L'"
            raise CholmodNotPositiveDefiniteError(message, int(np.argmax(self._signs < 0)))

    def _lower(self) -> Any:
        """The L of L S Lᵀ."""
        with _translating():
            return sp.csc_matrix(self._numeric().L())

    def _diagonal(self) -> Any:
        """Of that L, as a column."""
        if self._factor is None or self._roots is None:
            self._roots = self._lower().diagonal()[:, None]
        return self._roots

    def _apply(self, b: Any, *steps: Callable[[Any], Any]) -> Any:
        """Each step takes and gives dense columns."""

        def run(columns: Any) -> Any:
            for step in steps:
                columns = step(columns)
            return columns

        size = len(self._order)
        with _translating(self._order):
            sides = b if sp.issparse(b) else np.asarray(b)
            if sides.dtype.kind not in "biuf" or sides.ndim not in (1, 2) or sides.shape[0] != size:
                raise CholmodInvalidError(f"b must be real, with {size} rows and one or two axes")
            columns = sides.astype(np.float64, copy=False)
            columns = columns.reshape((size, 1)) if sides.ndim == 1 else columns
            if not sp.issparse(b):
                return run(columns).reshape(sides.shape)
            columns, width = sp.csc_matrix(columns), 1 + _BYTES_PER_BLOCK // (8 * size + 1)
            starts = range(0, max(columns.shape[1], 1), width)
            blocks = [sp.csc_matrix(run(columns[:, i : i + width].toarray())) for i in starts]
            return sp.hstack(blocks, format="csc")

    def _permute(self, columns: Any) -> Any:
        return columns[self._order]

    def _restore(self, columns: Any) -> Any:
        restored = np.empty_like(columns)
        restored[self._order] = columns
        return restored

    def _forward(self, columns: Any) -> Any:
        return self._numeric().solve(self._restore(columns), half="forward")

    def _backward(self, columns: Any) -> Any:
        return self._permute(self._numeric().solve(columns, half="backward"))

    def _scale(self, columns: Any) -> Any:
        return columns * self._diagonal()

    def _divide(self, columns: Any) -> Any:
        return columns / self.D()[:, None]

    def cholesky_inplace(self, A: Any, beta: float = 0) -> None:
        """Factor A + beta I in the same order."""
        self._take(_shifted(_read(A), beta, len(self._order)))

    def cholesky_AAt_inplace(self, A: Any, beta: float = 0) -> None:
        """Factor A Aᵀ + beta I in the same order."""
        self._take(_shifted(_gram(_read(A)), beta, len(self._order)))

    def cholesky(self, A: Any, beta: float = 0) -> Self:
        """As `cholesky_inplace`, into a new factor."""
        factor = self.copy()
        factor.cholesky_inplace(A, beta)
        return factor

    def cholesky_AAt(self, A: Any, beta: float = 0) -> Self:
        """As `cholesky_AAt_inplace`, into a new factor."""
        factor = self.copy()
        factor.cholesky_AAt_inplace(A, beta)
        return factor

    def update_inplace(self, C: Any, subtract: bool = False) -> None:
        """Factor A + C Cᵀ, or A - C Cᵀ, anew in the same order."""
        self._numeric()
        change = sp.tril(_gram(_read(C)), format="coo")
        self._take(_plus(-change if subtract else change, sp.tril(self._matrix, format="coo")))

    def copy(self) -> Self:
        """It shares memory until either is changed."""
        return copy.copy(self)

    def P(self) -> Any:
        """The permutation."""
        return self._order

    def D(self) -> Any:
        """The diagonal of D."""
        return self._diagonal()[:, 0] ** 2 * self._signs

    def L(self) -> Any:
        """The L of L Lᵀ."""
        self._require_definite()
        return self._lower()

    def L_D(self) -> tuple[Any, Any]:
        """The unit L, and D."""
        lower = self._lower()
        lower.data /= np.repeat(lower.diagonal(), np.diff(lower.indptr))
        return lower, sp.dia_matrix((self.D()[None], [0]), lower.shape)

    def LD(self) -> Any:
        """The unit L with D in place of its diagonal."""
        lower = self.L_D()[0]
        lower.data[lower.indptr[:-1]] = self.D()
        return lower

    def solve_A(self, b: Any) -> Any:
        """A⁻¹ b. Sparse b gives a sparse result, here and below."""
        return self._apply(b, self._numeric().solve)

    __call__ = solve_A

    def solve_LDLt(self, b: Any) -> Any:
        """(L D Lᵀ)⁻¹ b, for permuted rows as in all that follow."""
        return self._apply(b, self._restore, self._numeric().solve, self._permute)

    def solve_LD(self, b: Any) -> Any:
        """(L D)⁻¹ b."""
        return self._apply(b, self._forward, self._scale, self._divide)

    def solve_DLt(self, b: Any) -> Any:
        """(D Lᵀ)⁻¹ b."""
        return self._apply(b, self._divide, self._scale, self._backward)

    def solve_L(self, b: Any, use_LDLt_decomposition: bool = True) -> Any:
        """L⁻¹ b, with the unit L or else that of L Lᵀ."""
        if use_LDLt_decomposition:
            return self._apply(b, self._forward, self._scale)
        self._require_definite()
        return self._apply(b, self._forward)

    def solve_Lt(self, b: Any, use_LDLt_decomposition: bool = True) -> Any:
        """L⁻ᵀ b, with the unit L or else that of L Lᵀ."""
        if use_LDLt_decomposition:
            return self._apply(b, self._scale, self._backward)
        self._require_definite()
        return self._apply(b, self._backward)

    def solve_D(self, b: Any) -> Any:
        """D⁻¹ b."""
        return self._apply(b, self._divide)

    def apply_P(self, b: Any) -> Any:
        """``b[P]``."""
        return self._apply(b, self._permute)

    def apply_Pt(self, b: Any) -> Any:
        """The reverse of `apply_P`."""
        return self._apply(b, self._restore)

    def logdet(self) -> float:
        """``log |det A|``."""
        return float(self._numeric().logdet())

    def slogdet(self) -> tuple[float, float]:
        """The sign of the determinant, and `logdet`."""
        logdet = self.logdet()
        return float(np.prod(self._signs)), logdet

    def det(self) -> float:
        """The determinant."""
        sign, logdet = self.slogdet()
        return float(sign * np.exp(logdet))

    def inv(self) -> Any:
        """A⁻¹, which is mostly dense."""
        return self.solve_A(sp.identity(len(self._order), format="csc"))


def analyze(
    A: Any,
    mode: str = "auto",
    ordering_method: str = "default",
    use_long: bool | None = None,
    *,
    device: str | None = None,
) -> Factor:
    """Order A's pattern. Only ``ordering_method="natural"`` changes the result."""
    return Factor(_read(A), mode, ordering_method, use_long, device)


def analyze_AAt(
    A: Any,
    mode: str = "auto",
    ordering_method: str = "default",
    use_long: bool | None = None,
    *,
    device: str | None = None,
) -> Factor:
    """As `analyze`, for A Aᵀ."""
    pattern = _read(A)
    ones = sp.coo_array((np.ones(pattern.nnz), (pattern.row, pattern.col)), pattern.shape)
    return Factor(_gram(ones), mode, ordering_method, use_long, device)


def cholesky(
    A: Any,
    beta: float = 0,
    mode: str = "auto",
    ordering_method: str = "default",
    use_long: bool | None = None,
    *,
    device: str | None = None,
) -> Factor:
    """Factor A + beta I."""
    matrix = _read(A)
    factor = Factor(matrix, mode, ordering_method, use_long, device)
    factor._take(_shifted(matrix, beta, matrix.shape[0]))
    return factor


def cholesky_AAt(
    A: Any,
    beta: float = 0,
    mode: str = "auto",
    ordering_method: str = "default",
    use_long: bool | None = None,
    *,
    device: str | None = None,
) -> Factor:
    """Factor A Aᵀ + beta I."""
    return cholesky(_gram(_read(A)).tocsc(), beta, mode, ordering_method, use_long, device=device)
