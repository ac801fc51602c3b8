"""TIFF files that are cut, damaged or too large."""

import struct
from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from shell import fail, run_here, run_script
from tiff_files import (
    COPY,
    noise,
    ome_xml,
)
from zono.cli.conduct import Failure
from zono.cli.images.formats import read_image

pytestmark = pytest.mark.usefixtures("folder")


STACKS = {
    "shaped": {},
    "plain": {"metadata": None, "compression": "zlib"},
    "imagej": {"imagej": True},
    "one directory": {"imagej": True, "truncate": True},
    "ome": {"ome": True},
}


@pytest.mark.parametrize("kind", [*STACKS, "pillow", "libvips"])
def test_a_cut_stack_is_refused_wherever_it_ends(kind):
    samples = noise((5, 4, 6))
    tifffile.imwrite("whole.tif", samples, **STACKS.get(kind, {}))
    if kind == "pillow":
        first, *others = map(Image.fromarray, samples)
        first.save("whole.tif", save_all=True, append_images=others)
    elif kind == "libvips":
        pyvips.Image.new_from_array(samples.reshape(20, 6)).tiffsave("whole.tif", page_height=4)
    whole, expected = Path("whole.tif").read_bytes(), read_image(Path("whole.tif"))
    refused = 0
    for size in range(1, len(whole)):
        Path("in.tif").write_bytes(whole[:size])
        try:
            picture = read_image(Path("in.tif"))
        except Failure as failure:
            refused += "cut short" in str(failure)
        else:  # Only padding went.
            assert_array_equal(picture.pixels, expected.pixels)
            assert type(picture.header.description) is type(expected.header.description)
    assert refused >= len(whole) - 32


@pytest.mark.parametrize("kind", STACKS)
def test_any_damage_gives_a_result_or_one_line(kind, rng):
    tifffile.imwrite("whole.tif", noise((5, 4, 6)), **STACKS[kind])
    whole = np.fromfile("whole.tif", np.uint8)
    outcomes = set()
    for _ in range(150):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=2)] = rng.choice([0, 1, 2, 3, 5, 8, 49, 127, 255], 2)
        damaged.tofile("in.tif")
        outcomes.add(run_here(COPY))
    assert outcomes == {0, 1}


@pytest.mark.parametrize("last", [(), (0,)], ids=["lost", "zero"])
@pytest.mark.parametrize(
    "tag", ["StripByteCounts", "StripOffsets", "TileByteCounts", "TileOffsets"]
)
def test_a_segment_that_tifffile_would_fill_in_is_refused(tag, last):
    segments = {"tile": (16, 16)} if tag.startswith("Tile") else {"rowsperstrip": 8}
    tifffile.imwrite("in.tif", noise((32, 33)), compression="zlib", **segments)
    with tifffile.TiffFile("in.tif", mode="r+") as tiff:
        entries = tiff.pages.first.tags[tag]
        entries.overwrite(entries.value[:-1] + last)
    with pytest.raises(Failure, match="damaged"):
        read_image(Path("in.tif"))


def test_directories_in_a_circle_are_refused():
    tifffile.imwrite("in.tif", noise((200, 2, 2)), metadata=None)
    with tifffile.TiffFile("in.tif") as tiff:
        link = tiff.pages.next_page_offset
    with Path("in.tif").open("r+b") as file:
        file.seek(link)
        file.write(struct.pack("<I", 8))
    with pytest.raises(Failure, match="damaged"):
        read_image(Path("in.tif"))


def test_what_is_not_one_image_is_refused_with_its_cause():
    def refused(cause):
        with pytest.raises(Failure, match=f"in.tif: .*{cause}"):
            read_image(Path("in.tif"))

    for options, second, cause in [
        ({"ome": True}, noise((8, 10)), "2 OME images"),
        ({}, noise((4, 5)), "unequal size, 10 x 8 and 5 x 4"),
        ({}, noise((8, 10), np.int16), "unequal type"),
    ]:
        with tifffile.TiffWriter("in.tif", **options) as tiff:
            tiff.write(noise((8, 10)))
            tiff.write(second)
        refused(cause)
    tifffile.imwrite("other.tif", noise((8, 9)))
    other = '<TiffData FirstZ="1"><UUID FileName="other.tif">urn:uuid:2</UUID></TiffData>'
    tifffile.imwrite("in.tif", noise((8, 9)), description=ome_xml(other, 2), metadata=None)
    refused("several files")
    tifffile.imwrite("in.tif", np.ones((8, 9), complex))
    refused("complex128")


@pytest.mark.parametrize("kind", ["page", "tile", "imagej", "ome", "shaped"])
def test_sizes_are_refused_from_the_header_under_a_cap_on_memory(kind):
    descriptions = {
        "imagej": "ImageJ=1.11a\nimages=400000000\nframes=20000\nslices=20000\n",
        "ome": ome_xml("<TiffData/>", depth=10**12),
        "shaped": '{"shape": [100000, 100000, 8, 9]}',
    }
    options = {"description": descriptions.get(kind), "tile": (16, 16) if kind == "tile" else None}
    tifffile.imwrite("in.tif", noise((8, 9)), metadata=None, **options)
    with tifffile.TiffFile("in.tif", mode="r+") as tiff:
        for name in {
            "page": ("ImageWidth", "ImageLength"),
            "tile": ("TileWidth", "TileLength"),
        }.get(kind, ()):
            tiff.pages.first.tags[name].overwrite(60000)
    Path("out.tif").write_text("earlier")
    cap = ["prlimit", f"--data={2**31}"]
    fail(
        "in.tif",
        "-o",
        "out.tif",
        "--device",
        "cpu",
        command="bilateral",
        naming=["2^28"],
        under=cap,
    )
    assert Path("out.tif").read_text() == "earlier"


@pytest.mark.parametrize(
    ("name", "reader"), [("in.tif", "tifffile"), ("in.png", "pyvips"), ("in.npy", None)]
)
def test_only_the_reader_of_the_format_is_imported(name, reader):
    for path in ("in.tif", "in.png"):
        Image.fromarray(noise((8, 9), np.uint8)).save(path)
    np.save("in.npy", noise((8, 9)))
    run_script(f"""
        import sys
        from zono.cli import app
        app("crf {name} {name} -o out_{name}".split(), standalone_mode=False)
        loaded = {{"tifffile", "pyvips", "nibabel", "PIL"}} & sys.modules.keys()
        assert loaded == {{{reader!r}}} - {{None}}, loaded
    """)
