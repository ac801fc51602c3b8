"""The one reader of sparse matrices: Matrix Market, plain or gzipped, and SciPy's `.npz`."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from zono import _zono
from zono.cli.conduct import blaming
from zono.cli.options import require_extension, require_file

MATRIX_EXTENSIONS = (".mtx", ".gz", ".npz")

_CHUNK_BYTES = 1 << 26
_HEAD = re.compile(rb"(?:[ \t]*+(?:%.*+)?\n)*+.*+\n")
_NUMBERS = {"real": rb"-?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?", "integer": rb"-?\d++"}


def read_matrix(path: Path) -> Any:
    """A SciPy sparse array."""
    extension = require_extension(path, *MATRIX_EXTENSIONS)
    with blaming(path):
        size = require_file(path)
        if extension == ".npz":
            return _read_npz(path)
        _zono.require_room(4 * size)
        text = _unzipped(path) if extension == ".gz" else path.read_bytes()
        # SciPy crashes on a last line that ends in a space.
        text = b"\n".join(text.removeprefix(codecs.BOM_UTF8).splitlines()) + b"\n"
        try:
            return _read_market(text)
        except OverflowError as error:
            raise ValueError(f"has a number that is too large ({error})") from None


def _read_npz(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            _zono.require_room(sum(member.file_size for member in archive.infolist()))
        matrix = scipy.sparse.load_npz(path)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"is damaged or not a sparse matrix saved by SciPy ({error})") from None
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"holds {matrix.dtype}, not real numbers")
    return matrix


def _unzipped(path: Path) -> bytes:
    chunks: list[bytes] = []
    try:
        with gzip.open(path) as file:
            while chunk := file.read(_CHUNK_BYTES):
                chunks.append(chunk)
                _zono.require_room(4 * sum(map(len, chunks)))
    except (EOFError, zlib.error) as error:
        raise ValueError(f"is damaged or cut short ({error})") from None
    return b"".join(chunks)


def _read_market(text: bytes) -> Any:
    rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    if field not in _NUMBERS:
        raise ValueError(f"is a {field} matrix, but real or integer values are needed")
    is_dense = layout == "array"
    if (rows * columns if is_dense else 5 * entries) > len(text):
        count = rows * columns if is_dense else entries
        raise ValueError(f"counts {count} entries, more than its {len(text)} bytes can hold")
    _require_plain_numbers(text, field, is_dense)
    if is_dense or symmetry not in ("symmetric", "hermitian"):
        return _read_as_it_stands(text)

    banner = f"%%MatrixMarket matrix coordinate {field} general".encode()
    half = _read_as_it_stands(banner + text[text.index(b"\n") :])
    below, above = scipy.sparse.tril(half, -1), scipy.sparse.triu(half, 1)
    if below.nnz > 0 and above.nnz > 0:
        raise ValueError("says that it is symmetric but has both triangles: call it general")
    return _joined(half, (below if below.nnz > 0 else above).T)


def _require_plain_numbers(text: bytes, field: str, is_dense: bool) -> None:
    """SciPy would read as far as it understands: 4 of 4,5 and of 4.0D+02."""
    indices = b"" if is_dense else rb"\d++[ \t]++\d++[ \t]++"
    good_lines = re.compile(rb"(?:[ \t]*+(?:%s%s)?[ \t]*+\n)*+" % (indices, _NUMBERS[field]))
    head = _HEAD.match(text)
    good = head and good_lines.match(text, head.end())
    if good and (end := good.end()) < len(text):
        number, line = text.count(b"\n", 0, end) + 1, text[end : text.index(b"\n", end)]
        example = "-4" if field == "integer" else "-4.5e2"
        expected = f"a number such as {example}" if is_dense else f"an entry such as 1 2 {example}"
        raise ValueError(f"line {number} is {ascii(line[:60])[1:]}, not {expected}")


def _read_as_it_stands(text: bytes) -> Any:
    return scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text), spmatrix=False), dtype=float)


def _joined(first: Any, second: Any) -> Any:
    """Unlike a sum, this takes no memory for each row, of which the header may claim any number."""
    values, rows, columns = (
        np.concatenate([getattr(first, name), getattr(second, name)])
        for name in ("data", "row", "col")
    )
    return scipy.sparse.coo_array((values, (rows, columns)), shape=first.shape)
