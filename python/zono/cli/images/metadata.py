"""What a photograph says about itself: EXIF, XMP, IPTC and comments.

A filtered copy is upright and looks different, so it gets orientation 1 and no thumbnail. All else
passes byte for byte, which libvips cannot do: it drops unknown tags and recodes text.
"""

import re
import struct
from dataclasses import dataclass, replace

_ORIENTATION, _EXIF_DIRECTORY = 0x0112, 0x8769
_PAIRS_OF_AXES = ((0x0100, 0x0101), (0x011A, 0x011B), (0xA002, 0xA003))
_THUMBNAIL_STARTS_AND_LENGTHS = ((0x0201, 0x0202), (0x0111, 0x0117))
# Encoders add these by themselves, and they tell only how the pixels are stored.
_TECHNICAL_TAGS = frozenset(
    [_ORIENTATION, _EXIF_DIRECTORY, 0x0128, 0x0213, 0x9000, 0x9101, 0xA000, 0xA001]
).union(*_PAIRS_OF_AXES)
_IPTC_THUMBNAILS = (0x0409, 0x040C)


@dataclass(frozen=True)
class Metadata:
    exif: bytes = b""
    """A TIFF header and its directories."""

    xmp: bytes = b""

    iptc: bytes = b""
    """Photoshop's resource blocks."""

    jpeg_comments: tuple[bytes, ...] = ()

    png_texts: tuple[tuple[bytes, bytes], ...] = ()
    """The type and the data of each chunk."""

    unreadable: tuple[str, ...] = ()
    """What the file has, but no copy can."""

    def orientation(self) -> int | None:
        try:
            exif = _Exif(self.exif)
            return exif.value_at(exif.entries[_ORIENTATION])
        except (LookupError, struct.error):
            return None

    def for_copy(self) -> "Metadata":
        copy = replace(self, xmp=_xmp_for_copy(self.xmp), iptc=_iptc_for_copy(self.iptc))
        try:
            return replace(copy, exif=self.exif and _Exif(self.exif).for_copy())
        except (LookupError, struct.error):
            return replace(copy, exif=b"", unreadable=(*self.unreadable, "damaged EXIF"))

    def contents(self) -> list[str]:
        """What people would miss, of the result of `for_copy`."""
        parts = {
            "EXIF": self.exif and _Exif(self.exif).entries.keys() - _TECHNICAL_TAGS,
            "XMP": self.xmp,
            "IPTC": self.iptc,
            "comments": self.jpeg_comments or self.png_texts,
        }
        return [*(name for name, part in parts.items() if part), *self.unreadable]


class _Exif:
    """Edited in place, since a camera's own notes point into it by offsets."""

    def __init__(self, data: bytes) -> None:
        self._data = bytearray(data)
        self._order = {b"II": "<", b"MM": ">"}[data[:2]]
        self.entries, self._link = self._directory(self._read("I", 4))
        """Where the entry of each tag starts."""

        if _EXIF_DIRECTORY in self.entries:
            self.entries |= self._directory(self.value_at(self.entries[_EXIF_DIRECTORY]))[0]

    def _read(self, code: str, place: int) -> int:
        return int(struct.unpack_from(self._order + code, self._data, place)[0])

    def _directory(self, start: int) -> tuple[dict[int, int], int]:
        """Its entries, and the place of its link to the next."""
        places = range(start + 2, start + 2 + 12 * self._read("H", start), 12)
        return {self._read("H", place): place for place in places}, places.stop

    def value_at(self, entry: int) -> int:
        is_short = self._read("H", entry + 2) == 3
        return self._read("H" if is_short else "I", entry + 8)

    def for_copy(self) -> bytes:
        self._turn_upright()
        self._remove_thumbnail()
        return bytes(self._data)

    def _turn_upright(self) -> None:
        if (entry := self.entries.get(_ORIENTATION)) is None:
            return
        data = self._data
        for tags in _PAIRS_OF_AXES if 5 <= self.value_at(entry) <= 8 else ():
            if all(tag in self.entries for tag in tags):
                x, y = (slice(self.entries[tag] + 2, self.entries[tag] + 12) for tag in tags)
                data[x], data[y] = data[y], data[x]
        struct.pack_into(self._order + "HIHH", data, entry + 2, 3, 1, 1, 0)

    def _remove_thumbnail(self) -> None:
        if (directory := self._read("I", self._link)) == 0:
            return
        entries, _ = self._directory(directory)
        for tags in _THUMBNAIL_STARTS_AND_LENGTHS:
            if all(tag in entries for tag in tags):
                start, length = (self.value_at(entries[tag]) for tag in tags)
                self._data[start : start + length] = bytes(len(self._data[start : start + length]))
        struct.pack_into("I", self._data, self._link, 0)


def _xmp_for_copy(xmp: bytes) -> bytes:
    xmp = re.sub(rb"(tiff:Orientation(?:\s*=\s*[\"']|>\s*))\d", rb"\g<1>1", xmp)
    return re.sub(rb"(?s)<(xmp|xap):Thumbnails\b.*?</\1:Thumbnails>", b"", xmp)


def _iptc_for_copy(blocks: bytes) -> bytes:
    """A block has a mark, a number, a name and its data, the last two padded to even lengths."""
    kept, start = [], 0
    while blocks.startswith(b"8BIM", start) and start + 12 <= len(blocks):
        size_at = start + 6 + (blocks[start + 6] + 2) // 2 * 2
        end = size_at + 4 + (int.from_bytes(blocks[size_at : size_at + 4]) + 1) // 2 * 2
        if int.from_bytes(blocks[start + 4 : start + 6]) not in _IPTC_THUMBNAILS:
            kept.append(blocks[start:end])
        start = end
    return b"".join([*kept, blocks[start:]])
