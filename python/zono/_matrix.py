"""The sparse matrices of SciPy, CuPy and PyTorch, as the three arrays that native code takes."""

import importlib
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from zono import _zono
from zono._arguments import choice
from zono._kinds import Array, common_precision, is_tensor, kind_of, outside_compiler, type_name
from zono._operands import as_array
from zono._ops import ops


@dataclass
class StoredMatrix:
    """Borrows the caller's arrays."""

    format: str
    size: int
    outer: Array
    inner: Array
    values: Array
    triangle: str = "both"

    is_as_given: bool = True
    """Whether the caller's format was kept, and with it the order of the entries."""

    @property
    def home(self) -> str:
        return kind_of(self.values).device_of("A", self.values)

    def read(self, device: Any) -> _zono.Object:
        """The native matrix."""
        outer, inner = self.indices()
        matrix: _zono.Object = ops.sparse_read(self.values, outer, inner, *self.storage(), device)
        return matrix

    def storage(self) -> tuple[str, int, str]:
        return self.format, self.size, self.triangle

    def indices(self) -> tuple[Array, Array]:
        """Native code takes both in one type."""
        names = {type_name(self.outer.dtype), type_name(self.inner.dtype)}
        if not all("int" in name for name in names):
            raise TypeError(f"the indices of A must be integers, not {' and '.join(sorted(names))}")
        if len(names) == 1:
            return self.outer, self.inner
        kind = kind_of(self.outer)
        return kind.converted(self.outer, "int64"), kind.converted(self.inner, "int64")


class Home(NamedTuple):
    """The library, device and precision of an array, in plain values."""

    library: str
    device: str
    precision: str

    @classmethod
    def of(cls, array: Array) -> Self:
        kind = kind_of(array)
        return cls(kind.name, kind.device_of("A", array), common_precision({"A": array}))

    def available(self, computes_on: str) -> Self:
        """Without a GPU that this process lacks."""
        if self.device == "cpu" or self.device in _zono.devices():
            return self
        library = "NumPy" if self.library == "CuPy" and computes_on == "cpu" else self.library
        return self._replace(library=library, device=computes_on)

    def of_matrices(self) -> Self:
        """JAX has none of its own."""
        return self._replace(library="NumPy", device="cpu") if self.library == "JAX" else self

    def empty(self) -> Array:
        """Native code gives its results the kind, device and precision of this."""
        index = 0 if self.device == "cpu" else int(self.device.removeprefix("cuda:"))
        if self.library == "PyTorch":
            torch = importlib.import_module("torch")
            return torch.empty(0, dtype=getattr(torch, self.precision), device=self.device)
        if self.library == "CuPy":
            cupy = importlib.import_module("cupy")
            with cupy.cuda.Device(index):
                return cupy.empty(0, self.precision)
        if self.library == "JAX":
            jax = importlib.import_module("jax")
            device = jax.local_devices(backend="cpu" if self.device == "cpu" else "gpu")[index]
            with jax.ensure_compile_time_eval():
                return jax.device_put(np.empty(0, self.precision), device)
        return np.empty(0, self.precision)

    def csc(self, starts: Array, rows: Array, values: Array) -> Any:
        """A square matrix of this library."""
        shape = (len(starts) - 1,) * 2
        values = kind_of(values).converted(values, self.precision)
        if self.library == "PyTorch":
            torch = importlib.import_module("torch")
            return torch.sparse_csc_tensor(starts, rows, values, shape, check_invariants=False)
        if self.library == "CuPy":
            return importlib.import_module("cupyx.scipy.sparse").csc_matrix(
                (values, rows, starts), shape
            )
        return importlib.import_module("scipy.sparse").csc_array((values, rows, starts), shape)


def stored_matrix(matrix: Any, triangle: Any) -> StoredMatrix:
    """Formats other than CSR, CSC and COO are converted. The matrix itself is never changed."""
    # The compiler would rewrite SciPy's conversions as PyTorch's operations.
    return outside_compiler(_stored_matrix, matrix, triangle)


def _stored_matrix(matrix: Any, triangle: Any) -> StoredMatrix:
    if not is_sparse(matrix):
        raise TypeError(
            "A must be a sparse matrix of SciPy, CuPy or PyTorch, "
            f"not {'a dense tensor' if is_tensor(matrix) else type(matrix).__name__}"
        )
    common_precision({"A": matrix})  # Refuses complex numbers.
    shape = tuple(matrix.shape)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"A must be square, not of shape {shape}")
    name, outer, inner, values = _of_tensor(matrix) if is_tensor(matrix) else _of_scipy(matrix)
    part = "both" if triangle is None else choice("triangle", triangle, ("lower", "upper"))
    outer, inner, values = (as_array("A", array) for array in (outer, inner, values))
    return StoredMatrix(name, shape[0], outer, inner, values, part, name == _format_of(matrix))


def is_sparse(matrix: Any) -> bool:
    if is_tensor(matrix):
        return "sparse" in str(matrix.layout)
    return outside_compiler(_is_of_scipy_or_cupy, matrix)


def _is_of_scipy_or_cupy(matrix: Any) -> bool:
    modules = [sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse")]
    return any(module.issparse(matrix) for module in modules if module is not None)


def _format_of(matrix: Any) -> str:
    name: str = (
        str(matrix.layout).removeprefix("torch.sparse_") if is_tensor(matrix) else matrix.format
    )
    return name


def _of_scipy(matrix: Any) -> tuple[str, Array, Array, Array]:
    """CuPy's matrices have the same interface."""
    if matrix.format in ("csr", "csc"):
        return matrix.format, matrix.indptr, matrix.indices, matrix.data
    entries = matrix if matrix.format == "coo" else matrix.tocoo()
    return "coo", entries.row, entries.col, entries.data


def _of_tensor(tensor: Any) -> tuple[str, Array, Array, Array]:
    tensor = tensor.detach()
    if tensor.dense_dim() > 0:
        raise ValueError("A must be sparse in both axes")
    name = _format_of(tensor)
    if name == "csr":
        return name, tensor.crow_indices(), tensor.col_indices(), tensor.values()
    if name == "csc":
        return name, tensor.ccol_indices(), tensor.row_indices(), tensor.values()
    entries = tensor if name == "coo" else tensor.to_sparse_coo()
    rows, columns = entries._indices()  # The public method refuses duplicates.
    return "coo", rows, columns, entries._values()
