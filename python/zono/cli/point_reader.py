"""The one reader of point clouds."""

import codecs
import io
import re
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zono import _zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import blaming
from zono.cli.options import TABLE_EXTENSIONS, require_extension, require_file

POINT_EXTENSIONS = (".ply", ".npy", *TABLE_EXTENSIONS)

_HEADER = re.compile(rb"\s*ply\s(.*?)[\r\n] *end_header[ \t]*(?:\r*\n|\r|\Z)", re.DOTALL)


def read_points(path: Path) -> NDArray[np.float64]:
    """(n, 3): at least three points, all finite."""
    from zono.cli.table_reader import read_table

    extension = require_extension(path, *POINT_EXTENSIONS)
    with blaming(path):
        if extension in TABLE_EXTENSIONS:
            points = read_table(path, [("x", "y", "z")]).values
        else:
            _zono.require_room(4 * require_file(path, most_gigabytes=4))
            points = read_array(path) if extension == ".npy" else _read_ply(path.read_bytes())
        if points.ndim != 2 or points.shape[1] != 3:
            raise ValueError(
                f"has shape {points.shape}, but points need three columns, or the names x, y and z"
            )
        if len(points) < 3:
            raise ValueError(f"has {len(points)} points, but at least 3 are needed")
        if not (is_finite := np.isfinite(points).all(axis=1)).all():
            raise ValueError(f"point {is_finite.argmin()}, counted from 0, is not finite")
    return np.asarray(points, np.float64)


def _read_ply(data: bytes) -> NDArray[np.float64]:
    from trimesh.exchange.ply import load_ply

    header, body, count = _for_trimesh(data.removeprefix(codecs.BOM_UTF8))
    stream = io.BytesIO(b"\n".join([b"ply", *header, b"end_header", body]))
    try:
        with warnings.catch_warnings(action="error"):  # Older NumPy only warns of a bad number.
            vertices = load_ply(stream, fix_texture=False, skip_materials=True).get("vertices", [])
            return np.array(vertices, np.float64).reshape(count, 3)
    except (ValueError, LookupError, TypeError, OverflowError, Warning) as error:
        raise ValueError(
            "is damaged or cut short, lacks x, y or z, or is binary with polygons of mixed sizes "
            f"({error})"
        ) from None


def _for_trimesh(data: bytes) -> tuple[list[bytes], bytes, int]:
    """The header's lines, the body and the number of vertices.

    trimesh trips over comments and blank lines, and believes any count.
    """
    found = _HEADER.match(data)
    if found is None:
        raise ValueError("is not a PLY file, or is cut short in its header")
    lines = [b" ".join(line.split()) for line in found[1].splitlines()]
    header = [line for line in lines if line.startswith((b"format ", b"element ", b"property "))]
    elements = re.findall(rb"(?m)^element (\S+) (\d+)$", b"\n".join(header))
    counts = {name: int(count) for name, count in elements}
    if b"vertex" not in counts:
        raise ValueError("has no element named vertex")
    body, total = data[found.end() :], sum(counts.values())
    if not header[0].startswith(b"format ascii"):
        if counts[b"vertex"] > len(body):
            raise ValueError(
                f"counts {counts[b'vertex']} vertices, but has {len(body)} bytes of data"
            )
        return header, body, counts[b"vertex"]
    rows = [row for row in body.splitlines() if row.strip()]
    if len(rows) != total:
        raise ValueError(f"has {len(rows)} rows of data, but its header counts {total}")
    # Text keeps all its digits, whatever type it claims.
    header = [re.sub(rb"^property float(32)? ", b"property double ", line) for line in header]
    return header, b"\n".join(rows), counts[b"vertex"]
