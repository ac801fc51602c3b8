"""Where PNG's chunks and JPEG's segments hold metadata. Their pixels are libvips' business."""

import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from zono.cli.images.metadata import Metadata

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8"

_PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_PNG_XMP = b"XML:com.adobe.xmp\0"
_PNG_HEADER_END = 33
_MOST_XMP_BYTES = 1 << 26

_APP0, _APP1, _APP13, _COMMENT, _SCAN = 0xE0, 0xE1, 0xED, 0xFE, 0xDA
_JPEG_EXIF = b"Exif\0\0"
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_JPEG_MORE_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_JPEG_IPTC = b"Photoshop 3.0\0"
_MOST_SEGMENT_BYTES = 65533


def _png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Each one's type and, unless it holds pixels, its data."""
    size = file.seek(0, os.SEEK_END)
    file.seek(len(PNG_SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        end = file.tell() + int.from_bytes(head[:4])
        is_skipped = head[4:] in (b"IDAT", b"fdAT") or end > size
        yield head[4:], b"" if is_skipped else file.read(end - file.tell())
        file.seek(end + 4)


def count_png_frames(file: BinaryIO) -> int:
    """The still image counts as one, whether or not it is a part of the animation."""
    kinds = [kind for kind, _ in _png_chunks(file) if kind in (b"fcTL", b"IDAT")]
    return kinds.count(b"fcTL") + (kinds[:1] != [b"fcTL"])


def read_png_metadata(file: BinaryIO) -> Metadata:
    found, texts = Metadata(), []
    for kind, data in _png_chunks(file):
        if kind == b"eXIf":
            found = replace(found, exif=data.removeprefix(_JPEG_EXIF))
        elif kind in _PNG_TEXTS and not data.startswith(_PNG_XMP):
            texts.append((kind, data))
        elif kind in _PNG_TEXTS:
            try:
                found = replace(found, xmp=_png_text(kind, data.removeprefix(_PNG_XMP)))
            except zlib.error:
                found = replace(found, unreadable=("damaged XMP",))
    return replace(found, png_texts=tuple(texts))


def _png_text(kind: bytes, data: bytes) -> bytes:
    """Of what follows the keyword."""
    is_compressed = kind == b"zTXt" or (kind == b"iTXt" and data.startswith(b"\1"))
    text = {b"tEXt": data, b"zTXt": data[1:], b"iTXt": data[2:].split(b"\0", 2)[-1]}[kind]
    return zlib.decompressobj().decompress(text, _MOST_XMP_BYTES) if is_compressed else text


def write_png(encoded: bytes, metadata: Metadata, file: BinaryIO) -> Metadata:
    """Returns what PNG cannot keep."""
    chunks = [(b"eXIf", metadata.exif)] if metadata.exif else []
    chunks += [(b"iTXt", _PNG_XMP + bytes(4) + metadata.xmp)] if metadata.xmp else []
    file.write(encoded[:_PNG_HEADER_END])
    for kind, data in (*chunks, *metadata.png_texts):
        file.write(len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4))
    file.write(memoryview(encoded)[_PNG_HEADER_END:])
    return replace(metadata, exif=b"", xmp=b"", png_texts=())


def _jpeg_segments(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Those before the pixels. Decoders pass over padding between them."""
    file.seek(len(JPEG_SIGNATURE))
    previous = b""
    while byte := file.read(1):
        if previous == b"\xff" and byte not in b"\0\xff":
            if byte[0] == _SCAN:
                return
            yield byte[0], file.read(max(int.from_bytes(file.read(2)) - 2, 0))
        previous = byte


def read_jpeg_metadata(file: BinaryIO) -> Metadata:
    segments = list(_jpeg_segments(file))

    def all_of(marker: int, prefix: bytes) -> list[bytes]:
        return [
            data.removeprefix(prefix)
            for found, data in segments
            if found == marker and data.startswith(prefix)
        ]

    return Metadata(
        exif=b"".join(all_of(_APP1, _JPEG_EXIF)),
        xmp=b"".join(all_of(_APP1, _JPEG_XMP)[:1]),
        iptc=b"".join(all_of(_APP13, _JPEG_IPTC)),
        jpeg_comments=tuple(all_of(_COMMENT, b"")),
        # Phones put the unfiltered photograph there.
        unreadable=("extended XMP",) if all_of(_APP1, _JPEG_MORE_XMP) else (),
    )


def write_jpeg(
    encoded: bytes, metadata: Metadata, dots_per_inch: tuple[float, float], file: BinaryIO
) -> Metadata:
    """Returns what JPEG cannot keep, which includes what is too long for a segment."""
    lost = replace(metadata, jpeg_comments=())
    # libvips states the resolution only in an EXIF of its own, so JFIF 1.2 does it here.
    densities = [min(max(round(density), 1), 0xFFFF) for density in dots_per_inch]
    segments = [(_APP0, struct.pack(">5s3B2H2x", b"JFIF", 1, 2, 1, *densities))]
    for name, marker, prefix in (
        ("exif", _APP1, _JPEG_EXIF),
        ("xmp", _APP1, _JPEG_XMP),
        ("iptc", _APP13, _JPEG_IPTC),
    ):
        data = getattr(metadata, name)
        if 0 < len(data) <= _MOST_SEGMENT_BYTES - len(prefix):
            segments.append((marker, prefix + data))
            lost = replace(lost, **{name: data[:0]})
    segments += [(_COMMENT, comment) for comment in metadata.jpeg_comments]

    file.write(JPEG_SIGNATURE)
    for marker, data in segments:
        file.write(struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data)
    file.write(memoryview(encoded)[len(JPEG_SIGNATURE) :])
    return lost
