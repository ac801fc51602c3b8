"""The Point Cloud Library's files. What is not changed is written back as it was."""

import codecs
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zono import _zono

PADDING = "_"

_LAST_LINE = re.compile(rb"^[ \t]*DATA[ \t]+\w+[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
_CODES = {"f4", "f8", *(kind + size for kind in "iu" for size in "1248")}
_SIZES = struct.Struct("<II")  # Before compressed data: its bytes, and those that it stands for.
_MOST_COMPRESSION = 88  # LZF spends 3 bytes on at most 264.


class Field(NamedTuple):
    name: str

    code: str
    """Its type, as NumPy writes it."""

    length: int

    @property
    def size(self) -> int:
        return int(self.code[1]) * self.length


class Pcd:
    """A whole file, which is checked against its header's counts."""

    def __init__(self, data: bytes) -> None:
        if (found := _LAST_LINE.search(data)) is None:
            raise ValueError("is not a PCD file, or is cut short in its header")
        self._header = data[: found.end()].splitlines(keepends=True)
        self._entries = {words[0]: words[1:] for words in map(_words_of, self._header) if words}
        self.fields, count = _parse_header(self._entries)
        body = data[found.end() :]
        self._body: _TextBody | _BinaryBody
        match self._entries["DATA"]:
            case ["ascii"]:
                self._body = _TextBody(body, self.fields, count)
            case ["binary" | "binary_compressed" as encoding]:
                self._body = _BinaryBody(body, self.fields, count, encoding != "binary")
            case other:
                raise ValueError(f"has DATA {other[0]}, not ascii, binary or binary_compressed")

    def read(self, column: int) -> NDArray[Any]:
        if (field := self.fields[column]).length != 1:
            raise ValueError(f"has a COUNT of {field.length} for {field.name}")
        return self._body.read(column)

    def write(
        self,
        file: BinaryIO,
        changes: Mapping[int, NDArray[Any]],
        rotation: NDArray[Any],
        shift: NDArray[Any],
    ) -> None:
        """With other values for some fields, and with its viewpoint moved."""
        types = [
            changes[c].dtype.str[1:] if c in changes else f.code for c, f in enumerate(self.fields)
        ]
        entries = _entries_for(types)
        if "VIEWPOINT" in self._entries:
            entries["VIEWPOINT"] = _moved_viewpoint(self._entries["VIEWPOINT"], rotation, shift)
        for line in self._header:
            key, *words = _words_of(line) or [""]
            if entries.get(key, words) != words:
                line = " ".join([key, *entries[key]]).encode() + line[len(line.rstrip()) :]
            file.write(line)
        self._body.write(file, changes)


def write_pcd(file: BinaryIO, fields: Mapping[str, NDArray[Any]]) -> None:
    """Binary, with one row of points."""
    count = len(fields["x"])
    entries = {
        "VERSION": ["0.7"],
        "FIELDS": list(fields),
        **_entries_for([values.dtype.str[1:] for values in fields.values()]),
        "COUNT": ["1"] * len(fields),
        "WIDTH": [str(count)],
        "HEIGHT": ["1"],
        "VIEWPOINT": list("0001000"),
        "POINTS": [str(count)],
        "DATA": ["binary"],
    }
    file.writelines(f"{key} {' '.join(words)}\n".encode() for key, words in entries.items())
    file.write(np.hstack([_bytes_of(values) for values in fields.values()]).tobytes())


def _words_of(line: bytes) -> list[str]:
    return line.removeprefix(codecs.BOM_UTF8).decode(errors="replace").split()


def _entries_for(types: Sequence[str]) -> dict[str, list[str]]:
    return {"SIZE": [code[1] for code in types], "TYPE": [code[0].upper() for code in types]}


def _parse_header(entries: Mapping[str, Sequence[str]]) -> tuple[list[Field], int]:
    names = entries.get("FIELDS") or entries.get("COLUMNS") or ()
    sizes, kinds, lengths = (
        entries.get(key, [default] * len(names))
        for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))
    )
    if not len(names) == len(sizes) == len(kinds) == len(lengths) > 0:
        raise ValueError("must give each of its FIELDS one SIZE, TYPE and COUNT")
    fields = []
    for name, size, kind, length in zip(names, sizes, kinds, lengths, strict=True):
        if (code := kind.lower() + size) not in _CODES or not length.isdecimal():
            raise ValueError(f"has TYPE {kind}, SIZE {size} and COUNT {length} for {name}")
        fields.append(Field(name, code, int(length)))

    def whole(key: str, default: int | None = None) -> int:
        match entries.get(key, [str(default)]):
            case [word] if word.isdecimal():
                return int(word)
        raise ValueError(f"lacks a whole number as its {key}")

    count = whole("WIDTH") * whole("HEIGHT", 1) if "WIDTH" in entries else whole("POINTS")
    if whole("POINTS", count) != count:
        raise ValueError(f"has {whole('POINTS')} POINTS, but WIDTH times HEIGHT is {count}")
    return fields, count


def _moved_viewpoint(words: Sequence[str], rotation: NDArray[Any], shift: Any) -> list[str]:
    """It is a place, and then a quaternion with the scalar first."""
    from scipy.spatial.transform import Rotation

    try:
        place, quaternion = np.split(np.array(words, float), [3])
        turn = Rotation.from_matrix(rotation) * Rotation.from_quat(quaternion, scalar_first=True)
    except ValueError:
        raise ValueError(f"the source's VIEWPOINT {' '.join(words)} is no pose") from None
    numbers = np.r_[rotation @ place + shift, turn.as_quat(canonical=True, scalar_first=True)]
    return [repr(number) for number in numbers.tolist()]


def _lengths_stored(
    fields: Sequence[Field], units: Sequence[int], total: float
) -> list[int] | None:
    """The fields' shares of a point's `total`. Writers differ on whether padding has one."""
    unpadded = [unit * (field.name != PADDING) for field, unit in zip(fields, units, strict=True)]
    return next((list(shares) for shares in (units, unpadded) if sum(shares) == total), None)


class _TextBody:
    """A point is a line."""

    def __init__(self, body: bytes, fields: Sequence[Field], count: int) -> None:
        self._lines = body.splitlines(keepends=True)
        self._rows = [number for number, line in enumerate(self._lines) if line.strip(b" \t\r\n\0")]
        if len(self._rows) != count or count == 0:
            raise ValueError(
                f"is empty, damaged or cut short: it has {len(self._rows)} points, and its header "
                f"counts {count}"
            )
        try:
            lines = (self._lines[row] for row in self._rows)
            self._values = np.loadtxt(lines, comments=None, ndmin=2, encoding="latin-1")
        except ValueError as error:
            raise ValueError(f"is damaged or cut short ({str(error).partition(';')[0]})") from None
        width = self._values.shape[1]
        if (lengths := _lengths_stored(fields, [field.length for field in fields], width)) is None:
            raise ValueError(f"has {width} numbers for each point, which its header does not count")
        self._starts = np.cumsum([0, *lengths]).tolist()

    def read(self, column: int) -> NDArray[Any]:
        return self._values[:, self._starts[column]]

    def write(self, file: BinaryIO, changes: Mapping[int, NDArray[Any]]) -> None:
        lines = list(self._lines)
        for row, *values in zip(self._rows, *changes.values(), strict=True):
            line = lines[row]
            words = line.split()
            for column, value in zip(changes, values, strict=True):
                words[self._starts[column]] = str(value).encode()
            lines[row] = b" ".join(words) + line[len(line.rstrip()) :]
        file.writelines(lines)


class _BinaryBody:
    """Point after point; if it is compressed, field after field."""

    def __init__(
        self, body: bytes, fields: Sequence[Field], count: int, is_compressed: bool
    ) -> None:
        self._fields, self._is_compressed = fields, is_compressed
        sizes = [field.size for field in fields]
        if is_compressed:
            data, end = _decompressed(body)
            if (stored := _lengths_stored(fields, sizes, len(data) / max(count, 1))) is None:
                raise ValueError(f"holds {len(data)} bytes, which are not its {count} points")
            parts = np.split(np.frombuffer(data, np.uint8), count * np.cumsum(stored[:-1]))
            self._blocks = [part.reshape(count, -1) for part in parts]
        else:
            if len(body) < (end := count * sum(sizes)):
                raise ValueError(
                    f"is cut short: it has fewer than the {count} points that it counts"
                )
            rows = np.frombuffer(body, np.uint8, end).reshape(count, sum(sizes))
            self._blocks = np.split(rows, np.cumsum(sizes[:-1]), axis=1)
        self._trailer = body[end:]  # Zeros fill up a page.
        if self._trailer.strip(b" \t\r\n\0"):
            raise ValueError(f"has {len(self._trailer)} bytes more than its header counts")

    def read(self, column: int) -> NDArray[Any]:
        return self._blocks[column].view(f"<{self._fields[column].code}")[:, 0]

    def write(self, file: BinaryIO, changes: Mapping[int, NDArray[Any]]) -> None:
        blocks = list(self._blocks)
        for column, values in changes.items():
            blocks[column] = _bytes_of(values)
        if self._is_compressed:
            file.write(_compressed(b"".join(block.tobytes() for block in blocks)))
        else:
            file.write(np.hstack(blocks).tobytes())
        file.write(self._trailer)


def _bytes_of(values: NDArray[Any]) -> NDArray[np.uint8]:
    """A row for each."""
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))[:, None].view(np.uint8)


def _decompressed(body: bytes) -> tuple[bytes, int]:
    """The data, and where they end in the body."""
    import lzf

    stored, size = _SIZES.unpack_from(body.ljust(_SIZES.size, b"\xff"))
    if len(body) < (end := _SIZES.size + stored):
        raise ValueError("is cut short in its compressed data")
    _zono.require_room(4 * min(size, _MOST_COMPRESSION * stored))
    is_possible = 0 < size <= _MOST_COMPRESSION * stored
    data = lzf.decompress(body[_SIZES.size : end], size) if is_possible else None
    if data is None or len(data) != size:
        raise ValueError("has no points, or its compressed data are damaged")
    return data, end


def _compressed(data: bytes) -> bytes:
    import lzf

    room = len(data) + len(data) // 16 + 64  # Noise grows by a byte in 32.
    if room >= 2**32:
        raise ValueError("would be beyond the 4 GB of a compressed PCD")
    stored: bytes = lzf.compress(data, room)
    return _SIZES.pack(len(stored), len(data)) + stored
