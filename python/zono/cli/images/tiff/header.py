"""What a TIFF that is made from a TIFF keeps."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

from zono.cli.images.tiff.description import Description, Plain
from zono.cli.images.tiff.layout import Layout

Tag = tuple[int, int, int, Any, bool]
"""As tifffile takes it: code, type, count, value, and whether only the first page has it."""

# The pixel's scale, tie points, matrix and keys of GeoTIFF, and rational polynomials.
GEOREFERENCING = (33550, 33920, 33922, 34264, 34735, 34736, 34737, 50844)

NO_DATA = 42113

# Names, dates and rights; GDAL's bands; ImageJ's LUTs, ranges, labels and regions.
ABOUT_VALUES = (269, 271, 272, 285, 306, 315, 316, 33432, 33723, 42112, NO_DATA, 50838, 50839)


@dataclass(frozen=True)
class TiffHeader:
    layout: Layout
    description: Description = field(default_factory=Plain)
    byte_order: str = "<"
    is_compressed: bool = False

    resolution: tuple[Any, Any] | None = None
    resolution_unit: int | None = None
    has_voxel_size: bool = False

    orientation: int = 1
    """Pixels are written upright, unless that would move them on the Earth."""

    tags: tuple[Tag, ...] = ()

    photometric: int | None = None
    """None leaves it to the number of channels."""

    alpha_place: int | None = None
    lut: NDArray[Any] | None = None

    def geometry(self) -> list[str]:
        is_georeferenced = any(code in GEOREFERENCING for code, *_ in self.tags)
        return ["voxel size"] * self.has_voxel_size + ["georeferencing"] * is_georeferenced

    def for_map(self) -> Self:
        return replace(
            self,
            description=self.description.for_map(),
            tags=tuple(tag for tag in self.tags if tag[0] in GEOREFERENCING),
            photometric=None,
            alpha_place=None,
            lut=None,
        )
