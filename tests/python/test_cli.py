"""The `zono` command, as a user runs it. Pillow and tifffile make and read the files."""

import functools
import os
import signal
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms, ImageOps
from skimage import data

import shell
import zono
from shell import COMMAND, zono_command
from zono.image import bilateral

PHOTO = data.astronaut()[100:140, 200:250]
GREY = PHOTO[..., 1]
ALPHA = np.arange(2000).reshape(40, 50, 1).astype(np.uint8)
IS_VISIBLE = ALPHA[..., 0] > 0


pytestmark = pytest.mark.usefixtures("folder")
succeed = functools.partial(shell.succeed, command="bilateral")
fail = functools.partial(shell.fail, command="bilateral")


def read(name):
    """libvips is the only reader here that keeps 16-bit colour PNG whole."""
    if name.endswith(".png") and Image.open(name).mode in ("RGB", "RGBA"):
        return pyvips.Image.new_from_file(name, revalidate=True).numpy()
    return tifffile.imread(name) if name.endswith(".tif") else np.asarray(Image.open(name))


def assert_filtered(found, original, sigmas=(8, 0.1), **options):
    """Rounded to the nearest level of the original's type."""
    white = 1 if original.dtype.kind == "f" else np.iinfo(original.dtype).max
    expected = white * bilateral(original.astype(np.float32) / white, *sigmas, **options)
    assert found.dtype == original.dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * white + 0.5 * (white > 1))


def test_info():
    result = zono_command("info")
    assert result.returncode == 0
    assert all(text in result.stdout for text in (zono.__version__, "threads", *zono.devices()))
    assert ("compute capabilities: " in result.stdout) == ("with CUDA" in result.stdout)


@pytest.mark.parametrize(
    ("module", "package"), [("typer", "typer"), ("pyvips", "'pyvips[binary]'")]
)
def test_a_missing_package_is_named_in_one_line(module, package):
    Image.new("L", (4, 4)).save("in.png")
    script = f"import sys; sys.modules['{module}'] = None; import zono.__main__ as m; m.main()"
    command = [sys.executable, "-c", script, "bilateral", "in.png", "-o", "out.png"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == f"zono: a package is missing: pip install {package}\n"


def test_help_has_an_example_and_loads_no_reader():
    result = zono_command("bilateral", "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    assert "Example: zono bilateral" in result.stdout
    assert "pyvips" not in result.stderr


def test_a_1080p_photograph(device):
    photo = np.asarray(Image.fromarray(data.astronaut()).resize((1920, 1080)))
    Image.fromarray(photo).save("in.png", compress_level=1)
    succeed("in.png", "-o", "out.tif", "--sigma-space", "16", "--device", device)
    assert_filtered(read("out.tif"), photo, (16, 0.1), device="cpu")


@pytest.mark.parametrize("extension", ["png", "tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_depth_and_alpha_are_kept(folder, extension, dtype):
    factor = dtype(np.iinfo(dtype).max // 255)
    originals = {"grey": GREY, "rgb": PHOTO, "rgba": np.dstack([PHOTO, ALPHA])}
    for name, original in originals.items():
        interpretation = [["b-w", "srgb"], ["grey16", "rgb16"]][int(factor > 1)][name != "grey"]
        image = pyvips.Image.new_from_array(original * factor, interpretation=interpretation)
        image.write_to_file(f"{name}.{extension}")
    succeed(*[f"{name}.{extension}" for name in originals], "-o", "out")
    assert_filtered(read(f"out/grey.{extension}"), GREY * factor)
    assert_filtered(read(f"out/rgb.{extension}"), PHOTO * factor)
    assert_filtered(read(f"out/rgba.{extension}")[..., :3], PHOTO * factor, weights=IS_VISIBLE)
    np.testing.assert_array_equal(read(f"out/rgba.{extension}")[..., 3:], ALPHA * factor)


def test_files_as_people_save_them():
    photo = Image.fromarray(PHOTO)
    palette = photo.quantize(50)
    palette.save("palette.png")
    palette.save("palette.tif", compression="tiff_lzw")
    Image.fromarray(np.dstack([GREY, ALPHA])).save("grey and alpha [1].PNG")
    Image.fromarray(GREY > 128).save("bilevel.png")
    Image.fromarray(GREY > 128).save("bilevel.tif", compression="group4")
    tifffile.imwrite("planes.tif", PHOTO.transpose(2, 0, 1), photometric="rgb", planarconfig=2)
    tifffile.imwrite("float.tif", 3 * PHOTO.astype(">f4") / 255 - 1, photometric="rgb")
    tifffile.imwrite("negative.tif", 255 - GREY, photometric="miniswhite")
    succeed(*os.listdir(), "-o", "out")  # noqa: PTH208

    for name in ("palette.png", "palette.tif"):
        assert_filtered(read(f"out/{name}"), np.asarray(palette.convert("RGB")))
    assert_filtered(read("out/grey and alpha [1].PNG")[..., 0], GREY, weights=IS_VISIBLE)
    np.testing.assert_array_equal(read("out/grey and alpha [1].PNG")[..., 1:], ALPHA)
    for name in ("bilevel.png", "bilevel.tif"):
        np.testing.assert_array_equal(Image.open(f"out/{name}"), GREY > 128, strict=True)
    assert_filtered(read("out/planes.tif").transpose(1, 2, 0), PHOTO)
    assert_filtered(read("out/float.tif"), 3 * PHOTO.astype("f4") / 255 - 1)
    assert_filtered(read("out/negative.tif"), GREY)


def test_orientation_is_applied_once_and_the_profile_is_kept():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PHOTO).save("in.jpg", exif=exif, icc_profile=profile)
    upright = np.asarray(ImageOps.exif_transpose(Image.open("in.jpg")))
    for name in ("out.png", "out.jpeg", "out.tif"):
        succeed("in.jpg", "-o", name)
        result = ImageOps.exif_transpose(Image.open(name))
        assert result.size == (40, 50)
        assert Image.open(name).info["icc_profile"] == profile
        assert np.abs(np.asarray(result) - bilateral(upright, 8, 25.5)).mean() < 2


def test_cmyk_becomes_srgb():
    pyvips.Image.new_from_array(PHOTO, interpretation="srgb").colourspace("cmyk").write_to_file(
        "in.tif"
    )
    succeed("in.tif", "-o", "out.png", "--sigma-range", "0.001")
    assert np.abs(read("out.png") - PHOTO.astype(float)).mean() < 8
    assert "icc_profile" not in Image.open("out.png").info


def test_pages_are_a_volume():
    volume = np.stack([GREY, GREY[::-1], GREY // 2, GREY, 255 - GREY])
    tifffile.imwrite("in.tif", volume)
    succeed("in.tif", "-o", "out.tif", "--sigma-space", "1,4,4")
    assert_filtered(read("out.tif"), volume, ((1, 4, 4), 0.1), channel_axis=None)
    succeed("in.tif", "-o", "slices.tif", "--spatial-ndim", "2")
    assert_filtered(read("slices.tif")[1], volume[1])
    fail("in.tif", "-o", "out.png", naming=["out.png", "5 pages"])


def test_arrays_and_guides():
    array = PHOTO.transpose(2, 0, 1) / 255
    np.save("in.npy", array)
    Image.fromarray(GREY).save("guide.png")
    succeed(
        "in.npy", "-o", "out.npy", "--channel-axis", "0", "--guide", "guide.png", "--origin", "3,4"
    )
    expected = bilateral(array, 8, 0.1, guide=GREY / np.float32(255), channel_axis=0, origin=(3, 4))
    result = np.load("out.npy")
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, atol=1e-10)
    Image.fromarray(GREY[1:]).save("small.png")
    fail("guide.png", "-o", "out.png", "--guide", "small.png", naming=["small.png", "shape"])


def test_what_a_format_cannot_keep_gets_a_warning():
    Image.fromarray(np.dstack([PHOTO, ALPHA])).save("alpha.png")
    succeed("alpha.png", "-o", "out.jpg", warning="alpha")
    assert np.abs(read("out.jpg") - bilateral(PHOTO, 8, 25.5)).mean() < 2
    np.save("floats.npy", PHOTO / np.float32(255))
    succeed("floats.npy", "-o", "out.png", warning="16 bits")
    assert_filtered(read("out.png"), PHOTO * np.uint16(257))


def png_header(width, height):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b"")


def test_each_bad_file_gets_a_line_while_the_others_go_on(folder):
    for name in ("good.png", "good.jpg", "good.tif"):
        Image.fromarray(data.astronaut()).save(name)
        (folder / name.replace("good", "cut")).write_bytes((folder / name).read_bytes()[:20_000])
    (folder / "empty.png").touch()
    (folder / "text.png").write_text("not an image")
    (folder / "text.npy").write_text("not an array")
    (folder / "notes.txt").write_text("notes")
    (folder / "folder.png").mkdir()
    (folder / "bomb.png").write_bytes(png_header(20_000, 20_000))
    with (folder / "huge.tif").open("wb") as file:
        file.truncate(5 * 10**9)
    with (folder / "liar.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        )
    np.save("pickle.npy", np.array([[{}]]))
    np.save("nan.npy", [[[0, np.nan]]])
    np.save("complex.npy", np.ones((3, 3), complex))
    causes = {
        **{f"cut.{extension}": "cut short" for extension in ("png", "jpg", "tif")},
        "missing.png": "No such file",
        "empty.png": "empty",
        "text.png": "not a PNG",
        "text.npy": "not a .npy",
        "notes.txt": "extension",
        "folder.png": "not a regular file",
        "bomb.png": "20000 x 20000",
        "huge.tif": "5000000000 bytes",
        "liar.npy": "cut short",
        "pickle.npy": "Python objects",
        "nan.npy": "is nan",
        "complex.npy": "complex128",
    }
    result = zono_command("bilateral", *causes, "good.png", "-o", "out")
    assert result.returncode == 1
    for line, (name, cause) in zip(result.stderr.splitlines(), causes.items(), strict=True):
        assert line.startswith(f"zono: {name}: ")
        assert cause in line
    assert [path.name for path in (folder / "out").iterdir()] == ["good.png"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["in.png"],
        ["in.png", "-o", "out.png", "--sigma-space", "0"],
        ["in.png", "-o", "out.png", "--sigma-range", "wide"],
        ["in.png", "-o", "out.png", "--device", "tpu"],
    ],
)
def test_a_wrong_call_exits_with_2(arguments):
    result = zono_command("bilateral", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr


def test_an_output_that_cannot_be_written_fails_before_the_input_is_read(folder):
    (folder / "in.png").write_text("never read")
    fail("in.png", "-o", "absent/out.png", naming=["absent/out.png", "No such file"])
    fail("in.png", "-o", "out.gif", naming=["out.gif", "extension"])
    fail("in.png", "other.png", "-o", "in.png", naming=["in.png", "folder"])
    fail("in.png", "-o", "out.png", "--device", "cuda:63", naming=["cuda:63"])


@pytest.mark.parametrize("name", ["out.png", "out.npy"])
def test_a_full_disk_leaves_the_earlier_file(folder, name):
    Image.fromarray(data.astronaut()).save("in.png")
    (folder / name).write_text("earlier")
    fail("in.png", "-o", name, "--device", "cpu", naming=[name], under=["prlimit", "--fsize=10000"])
    assert (folder / name).read_text() == "earlier"
    assert sorted(path.name for path in folder.iterdir()) == ["in.png", name]


def test_ctrl_c_exits_at_once_and_leaves_the_earlier_file(folder):
    np.save("in.npy", np.random.default_rng(0).random((1500, 1500, 3), np.float32))
    (folder / "out.png").write_text("earlier")
    process = subprocess.Popen([*COMMAND, "bilateral", "in.npy", "-o", "out.png"])
    while not list(folder.glob(".zono-*")) and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=1) == 130
    assert (folder / "out.png").read_text() == "earlier"
    assert sorted(path.name for path in folder.iterdir()) == ["in.npy", "out.png"]


@pytest.mark.parametrize("packed", [False, True])
def test_decompose(packed, device):
    matrices = np.array([[[2, 1], [1, 3]], [[1, 1000], [1000, 1000001]]], ">f4", order="F")
    with Path("IN.NPY").open("wb") as file:
        np.save(file, matrices.reshape(2, 4)[:, [0, 2, 3]] if packed else matrices)
    succeed(
        "IN.NPY", "-o", "OUT.NPZ", "--device", device, *["--packed"] * packed, command="decompose"
    )
    with np.load("OUT.NPZ") as saved:
        assert {name: saved[name].dtype for name in saved} == {"weights": "f4", "offsets": "i4"}
        np.testing.assert_array_equal(zono.voronoi.reconstruct(**saved), matrices)


def test_decompose_names_the_file_and_the_cause(folder):
    causes = {
        "matrices[1] is not positive definite": [np.eye(2), [[1, 2], [2, 1]]],
        "matrices[0, 0] is nan": [[np.nan]],
        "d from 1 to 6": np.eye(7),
        "complex128": np.eye(2, dtype=complex),
        "not a .npy file of numbers": np.array([[None]]),
    }
    (folder / "out.npz").write_text("earlier")
    for cause, matrices in causes.items():
        np.save("bad.npy", matrices)
        fail("bad.npy", "-o", "out.npz", naming=["bad.npy", cause], command="decompose")
    fail("absent.npy", "-o", "out.npz", naming=["absent.npy", "No such file"], command="decompose")
    fail("bad.npy", "-o", "out.npy", naming=["out.npy", ".npz"], command="decompose")
    assert sorted(path.name for path in folder.iterdir()) == ["bad.npy", "out.npz"]
    assert (folder / "out.npz").read_text() == "earlier"
