"""Point clouds in files. A moved copy keeps all that its format can, and warns about the rest."""

from collections.abc import Callable
from pathlib import Path

from zono import _zono
from zono.cli.clouds.cloud import Cloud
from zono.cli.clouds.las import LAS_EXTENSIONS, LasCloud
from zono.cli.clouds.plain import ArrayCloud, TableCloud
from zono.cli.clouds.records import PcdCloud, PlyCloud
from zono.cli.conduct import Failure, blaming
from zono.cli.options import (
    TABLE_EXTENSIONS,
    TableOptions,
    extension_of,
    require_extension,
    require_file,
)

_READERS: dict[str, Callable[[Path], Cloud]] = {
    ".ply": PlyCloud,
    ".pcd": PcdCloud,
    ".npy": ArrayCloud,
}
_EXTENSIONS = (*_READERS, *LAS_EXTENSIONS, *TABLE_EXTENSIONS)


def read_cloud(path: Path, options: TableOptions) -> Cloud:
    extension = require_extension(path, *_EXTENSIONS)
    with blaming(path):
        if extension in TABLE_EXTENSIONS:
            cloud: Cloud = TableCloud(path, options)
        else:
            _zono.require_room(4 * require_file(path, most_gigabytes=4))
            cloud = LasCloud(path) if extension in LAS_EXTENSIONS else _READERS[extension](path)
        if (count := len(cloud.points())) < 3:
            raise ValueError(f"has {count} points, but at least 3 are needed")
    return cloud


def require_writable(output: Path, source: Path) -> None:
    is_las = require_extension(output, *_EXTENSIONS) in LAS_EXTENSIONS
    if is_las and extension_of(source) not in LAS_EXTENSIONS:
        raise Failure(f"{output}: LAS is written only from LAS, whose scales it keeps: write PLY")
