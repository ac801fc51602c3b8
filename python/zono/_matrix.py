"""The sparse matrices of SciPy, CuPy and PyTorch, as the three arrays that native code takes."""

import sys
from dataclasses import dataclass
from typing import Any

from zono import _zono
from zono._arguments import choice
from zono._kinds import Array, as_array, common_precision, is_tensor, kind_of, type_name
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


def stored_matrix(matrix: Any, triangle: Any) -> StoredMatrix:
    """Formats other than CSR, CSC and COO are converted. The matrix itself is never changed."""
    if not _is_sparse(matrix):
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
    return StoredMatrix(name, shape[0], outer, inner, values, part)


def _is_sparse(matrix: Any) -> bool:
    if is_tensor(matrix):
        return "sparse" in str(matrix.layout)
    modules = [sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse")]
    return any(module.issparse(matrix) for module in modules if module is not None)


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
    name = str(tensor.layout).removeprefix("torch.sparse_")
    if name == "csr":
        return name, tensor.crow_indices(), tensor.col_indices(), tensor.values()
    if name == "csc":
        return name, tensor.ccol_indices(), tensor.row_indices(), tensor.values()
    entries = tensor if name == "coo" else tensor.to_sparse_coo()
    rows, columns = entries._indices()  # The public method refuses duplicates.
    return "coo", rows, columns, entries._values()
