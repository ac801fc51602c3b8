"""TIFF as microscopes, scanners and satellites write it."""

from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import zono
from shell import refused_here, run_here
from tiff_files import (
    COPY,
    GEO_TAGS,
    GREY,
    assert_copied,
    assert_geometry,
    noise,
    ome_xml,
    page_of,
    series_of,
    write_hyperstack,
    write_input,
)
from zono.cli.images.formats import read_image
from zono.image import bilateral, dense_crf, enhance

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    ("kind", "axes"), [("imagej", "TZCYX"), ("ome", "TZCYX"), ("ome", "CTZYX")]
)
@pytest.mark.parametrize("command", ["bilateral --sigma-space 2", "enhance --kind edge"])
def test_a_hyperstack_keeps_its_channels_apart_and_all_that_it_says(kind, axes, command, device):
    frames = noise((3, 4, 10, 12, 2)) // 20 + np.uint16([1000, 3000])
    order = ["TZYXC".index(axis) for axis in axes]
    write_hyperstack("in.tif", kind, frames.transpose(order), axes)
    for name in ("out.tif", "out.npy"):
        assert run_here(f"{command} in.tif -o {name} --device {device}") == 0
    if command.startswith("bilateral"):
        expected = bilateral(frames, (0.25, 2, 1), 409.5, spatial_ndim=3)
    else:
        expected = [enhance(frame, kind="edge", spacing=(8, 1, 2)) for frame in frames]
    assert_allclose(np.load("out.npy") * 65535, expected, atol=0.2)
    found_kind, found_axes, result = series_of("out.tif")
    assert (found_kind, found_axes, result.dtype) == (kind, axes, np.uint16)
    assert_allclose(result, np.transpose(expected, order), atol=0.7)
    assert_geometry("out.tif", kind)
    with tifffile.TiffFile("in.tif") as before, tifffile.TiffFile("out.tif") as after:
        if kind == "imagej":
            np.testing.assert_equal(after.imagej_metadata, before.imagej_metadata)
        else:
            assert 'TimeIncrement="1.5"' in after.ome_metadata
            assert 'Name="α-tubulin"' in after.ome_metadata  # noqa: RUF001
            assert "urn:uuid" not in after.ome_metadata


@pytest.mark.parametrize(
    ("shape", "options", "read_as", "frames"),
    [
        ((2, 8, 9), {"imagej": True, "metadata": {"axes": "CYX"}}, (8, 9, 2), 0),
        ((5, 8, 9), {"imagej": True, "metadata": {"axes": "TYX"}}, (5, 8, 9, 1), 1),
        ((5, 8, 9, 3), {"imagej": True, "metadata": {"axes": "ZYXS"}}, (5, 8, 9, 3), 0),
        (
            (5, 8, 9),
            {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}},
            (5, 8, 9, 1),
            0,
        ),
        ((2, 5, 6, 8, 9), {"imagej": True, "truncate": True, "byteorder": ">"}, (2, 5, 8, 9, 6), 1),
        ((5, 8, 9, 3), {"ome": True, "metadata": {"axes": "ZYXS"}}, (5, 8, 9, 3), 0),
        (
            (2, 3, 8, 9),
            {"ome": True, "photometric": "rgb", "metadata": {"axes": "CSYX"}},
            (8, 9, 6),
            0,
        ),
        ((5, 8, 9), {"truncate": True}, (5, 8, 9, 1), 0),
        ((5, 8, 9), {"volumetric": True, **GREY}, (5, 8, 9, 1), 0),
        ((5, 8, 9), {"metadata": None}, (5, 8, 9, 1), 0),
        ((5, 8, 1), {"metadata": None}, (5, 8, 1, 1), 0),
        ((5, 1, 9), GREY, (5, 1, 9, 1), 0),
        ((5, 8, 9, 1), GREY, (5, 8, 9, 1), 0),
        ((5, 2, 8, 9), {}, (5, 2, 8, 9, 1), 1),
        ((5, 2, 8, 9), {"metadata": {"axes": "ZCYX", "mine": 1}}, (5, 8, 9, 2), 0),
        ((2, 6, 5, 8, 9), {"metadata": {"axes": "RTZYX"}}, (2, 6, 5, 8, 9, 1), 2),
        ((8, 9, 5), {"metadata": {"axes": "YXC"}, **GREY}, (8, 9, 5), 0),
        ((8, 9, 3), {"metadata": {"axes": "YXC"}}, (8, 9, 3), 0),
        ((9, 8, 5), {"metadata": {"axes": "XYZ"}, **GREY}, (5, 8, 9, 1), 0),
        ((4, 8, 9), {"metadata": {"axes": "ZYX"}, "photometric": "rgb"}, (4, 8, 9, 1), 0),
        ((8, 9, 2), {"planarconfig": "contig", **GREY}, (8, 9, 2), 0),
        ((13, 8, 9), {"planarconfig": "separate", **GREY}, (8, 9, 13), 0),
        ((8, 9, 4), {"photometric": "rgb", "extrasamples": [0]}, (8, 9, 4), 0),
        ((8, 9, 5), {"photometric": "rgb", "extrasamples": [2, 0]}, (8, 9, 4), 0),
        ((8, 9, 2), {"extrasamples": [2], **GREY}, (8, 9, 1), 0),
    ],
)
def test_axes_are_understood_and_come_back_in_their_order(shape, options, read_as, frames):
    tifffile.imwrite("in.tif", noise(shape, np.uint8), **options)
    picture = read_image(Path("in.tif"))
    assert (picture.pixels.shape, picture.frame_axes) == (read_as, frames)
    assert_copied()
    if read_as[-1] > 1:
        assert page_of("out.tif").get("ExtraSamples") == page_of("in.tif").get("ExtraSamples")


@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "i4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
def test_other_types_count_as_they_stand_and_come_back(dtype, byteorder):
    samples = noise((8, 9), dtype)
    tifffile.imwrite("in.tif", samples, byteorder=byteorder)
    np.save("in.npy", samples)
    expected = bilateral(np.float64(samples), 1, 300)
    for source in ("in.tif", "in.npy"):
        for target in ("out.tif", "out.npy"):
            run_here(f"bilateral {source} -o {target} --sigma-space 1 --sigma-range 300")
        assert_allclose(np.load("out.npy"), expected, atol=1e-3)
        assert tifffile.imread("out.tif").dtype == dtype
        assert_allclose(tifffile.imread("out.tif"), expected, atol=0.501)
        refused_here(f"bilateral {source} -o out.png", "range", ".tif")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i4", "i8", "u8"])
def test_the_ends_of_a_type_do_not_wrap(dtype):
    ends = np.array([[np.iinfo(dtype).min, np.iinfo(dtype).max]], dtype)
    tifffile.imwrite("in.tif", ends)
    assert_copied()


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "predictor": True},
        {"compression": "lzw", "tile": (16, 16)},
        {"compression": "lzma", "rowsperstrip": 3},
        {"compression": "packbits", "bigtiff": True},
        {"compression": "jpeg2000", "compressionargs": {"reversible": True}},
        {"bitspersample": 12},
        {"tile": (16, 16)},
    ],
    ids=str,
)
def test_any_compression_is_read_and_becomes_deflate(options):
    samples = noise((2, 20, 30))
    write_input(samples, options)
    assert_allclose(read_image(Path("in.tif")).values()[..., 0], samples / 65535, 1e-6)
    assert_copied()
    assert page_of("out.tif")["Compression"] == (8 if "compression" in options else 1)


@pytest.mark.parametrize("kind", ["pages", "subifds", "ome", "thumbnail first", "libvips"])
def test_of_a_pyramid_the_full_size_is_read(kind):
    samples = noise((300, 400), np.uint8)
    with tifffile.TiffWriter("in.tif", ome=kind == "ome") as tiff:
        if kind == "thumbnail first":
            tiff.write(noise((5, 6, 3), np.uint8), subfiletype=1)
        tiff.write(samples, subifds=int(kind in ("subifds", "ome")))
        tiff.write(samples[::2, ::2], subfiletype=1)
    if kind == "libvips":
        pyvips.Image.new_from_array(samples).tiffsave("in.tif", pyramid=True, tile=True)
    run_here(COPY)
    assert_array_equal(series_of("out.tif")[2], samples)


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"metadata": {"axes": "ZYX"}}])
def test_pages_that_were_appended_are_one_volume(options):
    samples = noise((7, 8, 9))
    for part in (samples[:2], samples[2:3], samples[3:]):
        tifffile.imwrite("in.tif", part, append=True, **options, **GREY)
    run_here("bilateral in.tif -o out.tif --sigma-space 1 --sigma-range 1")
    expected = bilateral(samples, 1, 65535, channel_axis=None)
    assert_allclose(series_of("out.tif")[2], expected, atol=0.51)


@pytest.mark.parametrize("options", [{"imagej": True}, {"photometric": "rgb"}], ids=str)
def test_channels_of_a_flat_image_may_be_slices(options):
    samples = noise((4, 8, 9))
    tifffile.imwrite("in.tif", samples, **options)
    expected = bilateral(samples, 1, 65535, channel_axis=None)
    for name in ("out.tif", "out.npy"):
        run_here(f"bilateral in.tif -o {name} --sigma-space 1 --sigma-range 1 --channel-axis none")
    assert_allclose(np.load("out.npy") * 65535, expected, atol=0.1)
    assert series_of("out.tif")[:2] == series_of("in.tif")[:2]
    assert_allclose(tifffile.imread("out.tif"), expected, atol=0.51)


def test_ome_planes_are_found_wherever_they_lie():
    samples = noise((3, 8, 9))
    planes = "".join(f'<TiffData IFD="{2 - z}" FirstZ="{z}"/>' for z in range(3))
    tifffile.imwrite("in.tif", samples, description=ome_xml(planes), metadata=None, **GREY)
    run_here(COPY)
    assert_array_equal(tifffile.imread("out.tif"), samples[::-1])


COLOUR_MAP = noise((3, 256), np.uint8) * np.uint16(257)


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        *(((8, 9, 3), "u1", {"extratags": [(274, "H", 1, turn)]}) for turn in range(1, 9)),
        ((8, 9), "u2", {"photometric": "miniswhite"}),
        ((8, 9), "f4", {"photometric": "miniswhite"}),
        ((8, 9, 2), "u1", {"photometric": "miniswhite", "extrasamples": [2]}),
        ((8, 9), "u1", {"colormap": COLOUR_MAP}),
        ((8, 9), "u1", {"colormap": COLOUR_MAP // 257}),
        ((8, 9), "u1", {"colormap": COLOUR_MAP[[0, 0, 0]]}),
        ((8, 9), "u2", {"colormap": noise((3, 65536)) * np.uint16(16)}),
        ((8, 9, 4), "u1", {"photometric": "separated"}),
        ((8, 9, 4), "u2", {"photometric": "separated"}),
        ((8, 9, 5), "u1", {"photometric": "separated", "extrasamples": [2]}),
        ((32, 32, 3), "u1", {"compression": "jpeg"}),
        *(((8, 9), "u1", {"bitspersample": bits, **GREY}) for bits in (2, 4)),
        ((8, 9), "u1", {"bitspersample": 4, "photometric": "miniswhite"}),
        ((8, 9), "?", {"photometric": "miniswhite"}),
        ((8, 9), "?", GREY),
    ],
)
def test_colours_and_orientation_are_those_of_libvips(shape, dtype, options):
    samples = noise(shape, "u1") > 127 if dtype == "?" else noise(shape, dtype)
    if "bitspersample" in options:
        samples %= 2 ** options["bitspersample"]
    write_input(samples, options)
    shown = pyvips.Image.tiffload("in.tif", revalidate=True).autorot()
    if shown.interpretation == "cmyk":
        shown = shown.colourspace("rgb16" if dtype == "u2" else "srgb")
    expected = shown.numpy().reshape(shown.height, shown.width, -1)
    assert_allclose(read_image(Path("in.tif")).samples(), expected, atol=1)
    run_here(COPY)
    copy = pyvips.Image.tiffload("out.tif", revalidate=True).autorot()
    assert_allclose(copy.numpy().reshape(expected.shape), expected, atol=1)


@pytest.mark.parametrize("compression", ["tiff_ccitt", "group3", "group4"])
@pytest.mark.parametrize(
    "tags", [{262: 0}, {266: 2}, {278: 8}, *({274: turn} for turn in range(1, 9))], ids=str
)
def test_the_pages_of_a_fax_are_those_of_libvips(compression, tags):
    first, *others = map(Image.fromarray, noise((3, 37, 45), "u1") > 180)
    first.save(
        "in.tif", compression=compression, tiffinfo=tags, save_all=True, append_images=others
    )
    pages = (pyvips.Image.tiffload("in.tif", page=page, revalidate=True) for page in range(3))
    expected = [page.autorot().numpy() / 255 for page in pages]
    assert_allclose(read_image(Path("in.tif")).values()[..., 0], expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_luma_and_chroma_become_rgb(orientation):
    image = Image.fromarray(noise((8, 9, 3), np.uint8)).convert("YCbCr")
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite("in.tif", np.asarray(image), photometric="ycbcr", extratags=tags)
    tifffile.imwrite("rgb.tif", np.asarray(image.convert("RGB")), extratags=tags)
    assert_allclose(read_image(Path("in.tif")).pixels, read_image(Path("rgb.tif")).pixels, atol=1)


def test_four_pixels_may_share_their_chroma():
    units = np.resize(np.uint8([100, 110, 120, 130, 90, 200]), (8, 8, 3))
    tifffile.imwrite("in.tif", units, photometric="ycbcr", metadata=None)
    with tifffile.TiffFile("in.tif", mode="r+") as tiff:
        tiff.pages.first.tags["YCbCrSubSampling"].overwrite((2, 2))
        tiff.pages.first.tags["StripByteCounts"].overwrite(units.size // 2)
    expected = pyvips.Image.tiffload("in.tif", revalidate=True).numpy()[..., :3]
    assert_array_equal(read_image(Path("in.tif")).pixels, expected)


@pytest.mark.parametrize("photometric", ["cielab", "icclab"])
@pytest.mark.parametrize("bits", [8, 16])
def test_lab_has_its_own_signs(photometric, bits):
    step = 2 ** (bits - 8)
    orange = [round(0.67 * (2**bits - 1)), 43 * step, 74 * step]
    teal = [round(0.48 * (2**bits - 1)), -29 * step, -8 * step]
    samples = (
        np.array([[orange, teal]]) + np.array([0, 1, 1]) * (photometric == "icclab") * 128 * step
    )
    tifffile.imwrite("in.tif", samples.astype(f"uint{bits}"), photometric=photometric)
    assert_allclose(read_image(Path("in.tif")).values(), [[[1, 0.5, 0], [0, 0.5, 0.5]]], atol=0.04)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_premultiplied_colours_are_divided_by_their_alpha(dtype):
    white = 1 if dtype == "f4" else np.iinfo(dtype).max
    samples = np.array([[[0.2, 0.4, 0, 0.4], [0, 0, 0, 0], [0.2, 0.4, 1, 1]]]) * white
    tifffile.imwrite("in.tif", samples.astype(dtype), photometric="rgb", extrasamples=[1])
    run_here(COPY)
    expected = [[[0.5, 1, 0, 0.4], [0, 0, 0, 0], [0.2, 0.4, 1, 1]]]
    assert_allclose(tifffile.imread("out.tif") / white, expected, atol=0.005)
    assert page_of("out.tif")["ExtraSamples"] == (2,)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_lut_is_only_for_display(dtype):
    tifffile.imwrite("in.tif", noise((2, 8, 9), dtype), imagej=True, colormap=COLOUR_MAP)
    assert_copied()
    assert_array_equal(page_of("out.tif")["ColorMap"], COLOUR_MAP)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resolution": (100, 300), "resolutionunit": "inch"}, None),
        ({"resolution": (100, 300), "resolutionunit": "centimeter"}, None),
        ({"resolution": (100, 300), "resolutionunit": "inch", "imagej": True}, None),
        ({"resolution": (2, 4), "imagej": True}, (0.25, 0.25, 0.5)),
        ({"imagej": True, "metadata": {"unit": "mm", "spacing": -50, "zunit": "um"}}, (0.05, 1, 1)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 2, "PhysicalSizeZ": 3}}, (3, 2, 2)),
    ],
)
def test_the_voxel_size_is_never_dots_per_inch(options, size):
    metadata = {"axes": "ZYX", **options.get("metadata", {})}
    tifffile.imwrite("in.tif", noise((5, 8, 9)), **{**options, "metadata": metadata})
    assert read_image(Path("in.tif")).voxel_size == pytest.approx(size)
    assert_copied()
    for name in ("XResolution", "YResolution", "ResolutionUnit"):
        assert page_of("out.tif")[name] == page_of("in.tif")[name]


@pytest.mark.parametrize("kind", ["imagej", "ome", "geo", "plain"])
def test_a_turned_image_keeps_the_sizes_of_its_pixels(kind):
    samples, tags = noise((8, 9)), [(274, "H", 1, 6), *GEO_TAGS * (kind == "geo")]
    options = {"imagej": kind == "imagej", "ome": kind == "ome", "resolution": (2, 4)}
    metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25}
    tifffile.imwrite("in.tif", samples, extratags=tags, metadata=metadata, **options)
    run_here(COPY)
    for picture in (read_image(Path("in.tif")), read_image(Path("out.tif"))):
        assert_array_equal(picture.pixels[..., 0], np.rot90(samples, -1))
        assert picture.voxel_size == ((0.5, 0.25) if kind in ("imagej", "ome") else None)
    assert_array_equal(
        tifffile.imread("out.tif"), samples if kind == "geo" else np.rot90(samples, -1)
    )


@pytest.mark.parametrize("byteorder", "<>")
def test_a_geotiff_keeps_its_place(byteorder, capfd):
    tags = [*GEO_TAGS, (42113, "s", 0, "65535"), (33432, "s", 0, "© Zoë".encode())]
    tifffile.imwrite("in.tif", 1 + noise((8, 9)), byteorder=byteorder, extratags=tags)
    np.save("rough.npy", np.eye(8, 9, dtype=int))
    before = page_of("in.tif")
    for line, keeps_values in [
        ("enhance in.tif", True),
        ("crf in.tif rough.npy", False),
        ("geodesic in.tif --source 0,0", False),
    ]:
        run_here(f"{line} -o out.tif")
        after = page_of("out.tif")
        for code, *_ in tags:
            name = tifffile.TIFF.TAGS[code]
            assert after.get(name) == (
                before[name] if keeps_values or code in range(33550, 35000) else None
            )
    assert capfd.readouterr().err == ""
    run_here("enhance in.tif -o out.png")
    assert "cannot keep the georeferencing" in capfd.readouterr().err


def test_bands_never_become_alpha():
    tifffile.imwrite("in.tif", noise((8, 9, 4)), photometric="rgb", extrasamples=[0])
    refused_here("bilateral in.tif -o out.png", "4 channels", ".tif")


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_distances_and_segmentations_follow_the_voxels(kind, device):
    speeds = noise((4, 10, 12)) + np.uint16(30000)
    write_hyperstack("in.tif", kind, np.stack([speeds, speeds], 1), "ZCYX")
    line = f"geodesic in.tif --source 0,1,2 -o u.tif --nearest n.tif --device {device}"
    for option, spacing in (("", (2, 0.25, 0.5)), ("--spacing 1", 1)):
        run_here(f"{line} {option}")
        assert series_of("u.tif")[:2] == (kind, "ZYX")
        expected = zono.geodesic.distance(65535 / speeds, [0, 1, 2], spacing=spacing)
        assert_allclose(tifffile.imread("u.tif"), expected, 1e-4)
    assert not tifffile.imread("n.tif").any()
    rough = np.random.default_rng(0).dirichlet([1, 1, 1], speeds.shape)
    np.save("rough.npy", rough)
    run_here(
        "crf in.tif rough.npy -o labels.tif --sigma-space 1,2,3 --weight-smooth 0.5 --weight 1"
    )
    sigmas = {"sigma_smooth": (0.375, 3, 1.5), "sigma_space": (1, 2, 3), "spatial_ndim": 3}
    expected = dense_crf(rough, np.stack([speeds] * 2, -1), weight_smooth=0.5, weight=1, **sigmas)
    assert_array_equal(tifffile.imread("labels.tif"), expected.argmax(-1))
    for name in ("u.tif", "n.tif", "labels.tif"):
        assert_geometry(name, kind)


def test_labels_keep_their_type_to_the_last_bit():
    labels = np.uint64(2**63 + 1) + np.uint64(np.arange(12) // 6) + np.zeros((3, 8, 1), np.uint64)
    tifffile.imwrite("labels.tif", labels, metadata={"axes": "TYX"}, **GREY)
    tifffile.imwrite("in.tif", np.uint8(labels % 2 * 200), metadata={"axes": "TYX"}, **GREY)
    run_here("crf in.tif labels.tif -o out.tif")
    assert series_of("out.tif")[1] == "TYX"
    assert_array_equal(tifffile.imread("out.tif"), labels, strict=True)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
@pytest.mark.parametrize(("axes", "along"), [("TZCYX", "T"), ("ZCYX", "Z"), ("ZCYX", "C")])
def test_curves_run_through_a_stack_in_its_own_units(kind, axes, along, device):
    extents = {"T": 5, "Z": 3, "C": 2, "Y": 8, "X": 9}
    place, count = axes.index(along), extents[along]
    slopes = 100 + noise([extents[axis] for axis in axes if axis != along]) // 10
    stack = np.stack([slopes * k for k in range(1, count + 1)], place)
    write_hyperstack("in.TIFF", kind, stack, axes)
    space = [extents[axis] for axis in axes if axis in "ZYX" and axis != along]
    mask = noise(space, np.uint8) % 4
    tifffile.imwrite("mask.tif", mask, **GREY)
    x = ",".join(map(str, range(1, count + 1)))
    run_here(f"fit 'a * x' in.TIFF --p0 a=1 --x {x} -o maps --mask mask.tif --device {device}")
    names = ["a.tiff", "a_stderr.tiff", "fun.tiff", "status.tiff"]
    assert sorted(path.name for path in Path("maps").iterdir()) == names
    is_fitted = np.broadcast_to(
        mask > 0 if along == "C" else mask[..., None, :, :] > 0, slopes.shape
    )
    assert series_of("maps/a.tiff")[:2] == (kind, axes.replace(along, ""))
    assert_allclose(tifffile.imread("maps/a.tiff"), np.where(is_fitted, slopes, np.nan), 1e-5)
    assert_array_equal(tifffile.imread("maps/status.tiff"), np.where(is_fitted, 0, 3))
    assert tifffile.imread("maps/status.tiff").dtype == np.int32
    assert_geometry("maps/a.tiff", kind)
    refused_here("fit 'a * x' in.TIFF --p0 a=1 --x 1,2,3,4 -o maps", "--x has 4")
    refused_here("fit 'a * x' in.TIFF --p0 a=1 -o maps", "--x")
