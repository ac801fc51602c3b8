"""The sparse matrices of SciPy, CuPy and PyTorch, as the three arrays that native code takes."""

import sys
from dataclasses import dataclass
from typing import Any

from zono import _zono
from zono._arguments import choice
from zono._call import Call, common_precision
from zono._kinds import Array, as_array, is_tensor, kind_of, type_name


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
    def precision(self) -> str:
        return common_precision({"A": self.values})

    @property
    def home(self) -> str:
        return kind_of(self.values).device_of("A", self.values)

    def read(self, device: str | None) -> tuple[Any, str]:
        """The native matrix, and the device that it lies on."""
        call = self._call({"A": self.values}, device)
        call.run(_zono.read_matrix, [], self._storage())
        return call.returned, call.device

    def gradient(self, d_b: Array, x: Array, device: str, *, asynchronous: bool) -> Array:
        """For a tensor: the gradient of each entry, in a tensor of the same layout."""
        torch = sys.modules["torch"]
        arrays = {"d_b": d_b.to(self.values.device), "X": x.to(self.values.device)}
        call = self._call(arrays, device, asynchronous)
        (values,) = call.run(_zono.entry_gradients, [tuple(self.values.shape)], self._storage())
        values, shape = values.to(self.values.dtype), (self.size, self.size)
        if self.format == "coo":
            indices = torch.stack([self.outer, self.inner])
            return torch.sparse_coo_tensor(
                indices, values, shape, is_coalesced=True, check_invariants=False
            )
        layout = getattr(torch, f"sparse_{self.format}")
        return torch.sparse_compressed_tensor(
            self.outer, self.inner, values, shape, layout=layout, check_invariants=False
        )

    def _storage(self) -> Any:
        return _zono.Storage(_zono.Format[self.format], self.size, _zono.Triangle[self.triangle])

    def _call(
        self, arrays: dict[str, Array], device: str | None, asynchronous: bool = False
    ) -> Call:
        indices = {"A's outer indices": self.outer, "A's inner indices": self.inner}
        names = {type_name(array.dtype) for array in indices.values()}
        if not all("int" in name for name in names):
            raise TypeError(f"the indices of A must be integers, not {' and '.join(sorted(names))}")
        own_types = dict.fromkeys(indices, "int32" if names == {"int32"} else "int64")
        return Call(arrays | indices, device, asynchronous=asynchronous, own_types=own_types)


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
