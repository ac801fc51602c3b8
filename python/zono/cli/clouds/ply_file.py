"""The one reader and writer of PLY. It decodes only the vertices, and keeps all else as it is."""

import codecs
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zono.cli.tables.writer import write_table

_HEADER = re.compile(rb"\s*ply\s.*?[\r\n][ \t]*end_header[ \t]*(?:\r*\n|\r|\Z)", re.DOTALL)
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **dict(zip(["char", "uchar", "short", "ushort", "int", "uint"], "bBhHiI", strict=True)),
    **dict(zip(["int8", "uint8", "int16", "uint16", "int32", "uint32"], "bBhHiI", strict=True)),
    **{"int64": "q", "uint64": "Q", "float": "f", "float32": "f", "double": "d", "float64": "d"},
}
_SIZES = {code: struct.calcsize(f"={code}") for code in _TYPES.values()}


class Property(NamedTuple):
    name: str

    code: str
    """Its type, as `struct` and NumPy write it."""

    length_code: str | None
    """The type of its length, if it is a list."""

    line: int
    """In the header, from 0."""


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


class Ply:
    """A whole file, which is checked against its header's counts."""

    def __init__(self, data: bytes) -> None:
        found = _HEADER.match(data, len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8))
        if found is None:
            raise ValueError("is not a PLY file, or is cut short in its header")
        self._header = data[: found.end()].splitlines(keepends=True)
        encoding, self.elements = _parse_header(self._header)
        vertex = next((element for element in self.elements if element.name == "vertex"), None)
        if vertex is None:
            raise ValueError("has no element named vertex")
        self.vertex = vertex
        body = memoryview(data)[found.end() :]
        self._body: _TextBody | _BinaryBody
        if encoding == "ascii":
            self._body = _TextBody(bytes(body), self.elements, vertex)
        else:
            self._body = _BinaryBody(body, self.elements, vertex, _BYTE_ORDERS[encoding])

    def read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """(vertices, columns), of the vertices' properties at these places."""
        for known in (self.vertex.properties[column] for column in columns):
            if known.length_code is not None:
                raise ValueError(f"has a list as its vertices' {known.name}")
        return self._body.read(columns) if self.vertex.count else np.empty((0, len(columns)))

    def write(self, file: BinaryIO, changes: Mapping[int, NDArray[Any]]) -> None:
        """With other values for some properties. Each has its old type, or else is double."""
        header = list(self._header)
        for column, values in changes.items():
            known = self.vertex.properties[column]
            if values.dtype != known.code:
                header[known.line] = re.sub(rb"(property\s+)\S+", rb"\1double", header[known.line])
        file.writelines(header)
        self._body.write(file, changes)


def write_ply(file: BinaryIO, columns: Mapping[str, NDArray[Any]]) -> None:
    """Vertices alone, as text with all digits."""
    names = {np.dtype(code): name for name, code in reversed(_TYPES.items())}
    header = ["ply", "format ascii 1.0", f"element vertex {len(columns['x'])}"]
    header += [f"property {names[values.dtype]} {name}" for name, values in columns.items()]
    file.write("\n".join([*header, "end_header\n"]).encode())
    write_table(file, ".txt", list(columns.values()))


def _parse_header(lines: Sequence[bytes]) -> tuple[str, list[Element]]:
    encoding = None
    elements: list[Element] = []
    for number, line in enumerate(lines):
        match line.decode(errors="replace").split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append(Element(name, int(count)))
            case ["property", "list", length, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(length, "f") not in "fd"
            ):
                elements[-1].properties.append(Property(name, _TYPES[kind], _TYPES[length], number))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(Property(name, _TYPES[kind], None, number))
            case ["format" | "element" | "property", *_] as words:
                raise ValueError(f"line {number + 1} is {' '.join(words)[:60]!r}, which is no PLY")
    if encoding is None:
        raise ValueError("does not state its format")
    return encoding, elements


class _TextBody:
    """A row is a line."""

    def __init__(self, body: bytes, elements: Sequence[Element], vertex: Element) -> None:
        self._lines = body.splitlines(keepends=True)
        self._vertex = vertex
        self._has_lists = any(known.length_code for known in vertex.properties)
        filled = [number for number, line in enumerate(self._lines) if line.strip()]
        elements = [element for element in elements if element.properties]
        total = sum(element.count for element in elements)
        if len(filled) != total:
            raise ValueError(f"has {len(filled)} rows of data, but its header counts {total}")
        start = 0
        for element in elements:
            rows, start = filled[start : start + element.count], start + element.count
            if element is vertex:
                self._rows = rows
            if rows:  # The file may be cut within its last row.
                _places_of(self._lines[rows[-1]].split(), element)

    def read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        lines = (self._lines[row] for row in self._rows)
        if self._has_lists:
            lines = (b" ".join(self._first_words(line.split())) for line in lines)
        try:
            values = np.loadtxt(lines, comments=None, ndmin=2, encoding="latin-1")
        except ValueError as error:
            raise ValueError(f"has a damaged vertex ({str(error).partition(';')[0]})") from None
        return values[:, columns]

    def _first_words(self, words: Sequence[bytes]) -> list[bytes]:
        return [words[place] for place in _places_of(words, self._vertex)]

    def write(self, file: BinaryIO, changes: Mapping[int, NDArray[Any]]) -> None:
        lines = list(self._lines)
        places: Sequence[int] = range(len(self._vertex.properties))
        for row, *values in zip(self._rows, *changes.values(), strict=True):
            line = lines[row]
            words = line.split()
            places = _places_of(words, self._vertex) if self._has_lists else places
            for column, value in zip(changes, values, strict=True):
                words[places[column]] = str(value).encode()
            lines[row] = b" ".join(words) + line[len(line.rstrip()) :]
        file.writelines(lines)


def _places_of(words: Sequence[bytes], element: Element) -> list[int]:
    """Where each property starts in a row of text."""
    places = [0]
    for known in element.properties:
        word = words[places[-1]] if places[-1] < len(words) else b""
        places.append(places[-1] + 1 + (int(word) if known.length_code and word.isdigit() else 0))
    if (count := places.pop()) != len(words):
        raise ValueError(
            f"is damaged or cut short: a {element.name} has {len(words)} numbers, not {count}"
        )
    return places


class _Run(NamedTuple):
    """Successive rows whose lists have the same lengths."""

    start: int
    end: int
    lengths: tuple[int, ...]


class _BinaryBody:
    def __init__(
        self, body: memoryview, elements: Sequence[Element], vertex: Element, order: str
    ) -> None:
        self._body, self._vertex, self._order = body, vertex, order
        self._runs: list[_Run] = []
        end = 0
        for element in elements:
            for run in self._runs_of(element, end):
                end = run.end
                if element is vertex:
                    self._runs.append(run)
        if bytes(body[end:]).strip(b" \t\r\n\0"):
            raise ValueError(f"has {len(body) - end} bytes more than its header counts")

    def _runs_of(self, element: Element, start: int) -> Iterator[_Run]:
        if element.count == 0 or not element.properties:
            return
        cut_short = ValueError(
            f"is cut short: it has fewer than the {element.count} rows of {element.name} that its "
            "header counts"
        )
        try:
            first = self._row_at(element, start)
            whole = first._replace(end=start + element.count * (first.end - start))
            if whole.end <= len(self._body) and self._has_equal_lists(element, whole):
                yield whole
                return
            if not any(known.length_code for known in element.properties):
                raise cut_short
            for _ in range(element.count):
                yield (row := self._row_at(element, start))
                start = row.end
        except struct.error:
            raise cut_short from None

    def _row_at(self, element: Element, start: int) -> _Run:
        end, lengths = start, []
        for known in element.properties:
            length = 1
            if known.length_code is not None:
                (length,) = struct.unpack_from(self._order + known.length_code, self._body, end)
                end += _SIZES[known.length_code]
            end += length * _SIZES[known.code]
            lengths.append(length)
        if end > len(self._body) or min(lengths) < 0:
            raise struct.error
        return _Run(start, end, tuple(lengths))

    def _has_equal_lists(self, element: Element, run: _Run) -> bool:
        rows = self._rows_of(element, run)
        lists = [column for column, known in enumerate(element.properties) if known.length_code]
        return all((rows[f"length {column}"] == run.lengths[column]).all() for column in lists)

    def _rows_of(self, element: Element, run: _Run) -> NDArray[Any]:
        """Their fields are named by the places of the properties."""
        fields: list[Any] = []
        for column, known in enumerate(element.properties):
            if known.length_code is not None:
                fields.append((f"length {column}", self._order + known.length_code))
            shape = () if known.length_code is None else (run.lengths[column],)
            fields.append((str(column), self._order + known.code, shape))
        return np.frombuffer(self._body[run.start : run.end], fields)

    def read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        parts = (self._rows_of(self._vertex, run) for run in self._runs)
        blocks = [np.column_stack([rows[str(column)] for column in columns]) for rows in parts]
        return np.concatenate(blocks, dtype=np.float64)

    def write(self, file: BinaryIO, changes: Mapping[int, NDArray[Any]]) -> None:
        types = {str(column): self._order + new.dtype.str[1:] for column, new in changes.items()}
        file.write(self._body[: self._runs[0].start])
        first = 0
        for run in self._runs:
            old = self._rows_of(self._vertex, run)
            rows = old.astype([(name, types.get(name, old.dtype[name])) for name in _fields(old)])
            for column, values in changes.items():
                rows[str(column)] = values[first : first + len(rows)]
            file.write(rows.tobytes())
            first += len(rows)
        file.write(self._body[self._runs[-1].end :])


def _fields(rows: NDArray[Any]) -> tuple[str, ...]:
    return rows.dtype.names or ()
