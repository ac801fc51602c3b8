"""Writing TIFF files for the shell, and reading what it wrote."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from shell import HAS_OLD_CODECS, run_here

GREY = {"photometric": "minisblack"}
COPY = "bilateral in.tif -o out.tif --radius 0 --device cpu"
GEO_TAGS = [
    (33550, "d", 3, (30.0, 30.0, 0.0)),
    (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),
    (34737, "s", 0, "WGS 84 / UTM zone 33N|"),
]


def noise(shape, dtype=np.uint16):
    dtype, rng = np.dtype(dtype), np.random.default_rng(0)
    if dtype.kind == "f":
        return rng.normal(0, 100, shape).astype(dtype)
    return rng.integers(
        max(np.iinfo(dtype).min, -1000), min(np.iinfo(dtype).max, 4000), shape, dtype
    )


def series_of(name):
    with tifffile.TiffFile(name) as tiff:
        (series,) = tiff.series
        return series.kind, series.axes, series.asarray()


def write_input(samples, options):
    if "bitspersample" in options and HAS_OLD_CODECS:
        pytest.skip("this imagecodecs cannot write packed integers")
    tifffile.imwrite("in.tif", samples, **options)


def page_of(name):
    """Its tags, by name."""
    with tifffile.TiffFile(name) as tiff:
        return {tag.name: tag.value for tag in tiff.pages.first.tags}


def assert_copied(line=COPY):
    assert run_here(line) == 0
    (*described, samples), (*kept, result) = series_of("in.tif"), series_of("out.tif")
    assert kept == described
    assert_array_equal(result, samples, strict=True)


def write_hyperstack(name, kind, samples, axes="TZCYX"):
    """With voxels of 2 by 0.25 by 0.5 µm."""
    if kind == "imagej":
        luts = [np.uint8(np.eye(3)[:, [k]] * np.arange(256)) for k in range(2)]
        metadata = {"spacing": 2, "unit": "um", "finterval": 1.5, "LUTs": luts, "Info": "Zoë"}
        options = {"imagej": True, "resolution": (2, 4)}
    else:
        metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "TimeIncrement": 1.5}
        metadata |= {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm"}
        metadata |= {"Channel": {"Name": ["DAPI", "α-tubulin"]}}  # noqa: RUF001
        options = {"ome": True}
    tifffile.imwrite(name, samples, metadata={"axes": axes, **metadata}, **options, **GREY)


def assert_geometry(name, kind):
    with tifffile.TiffFile(name) as tiff:
        if kind == "imagej":
            assert (tiff.imagej_metadata["spacing"], tiff.imagej_metadata["unit"]) == (2, "um")
            assert tiff.pages.first.resolution == (2, 4)
        else:
            pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
            sizes = [pixels[f"PhysicalSize{name}"] for name in ("X", "Y", "Z", "ZUnit")]
            assert sizes == [0.5, 0.25, 2000, "nm"]


def ome_xml(planes, depth=3):
    return (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:1">'
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" '
        f'SizeX="9" SizeY="8" SizeZ="{depth}" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
    )
