"""Methods, weights and holes in `zono bilateral`, and `zono matte --cutout`."""

from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
import typer
from PIL import Image, ImageCms
from skimage import data

from shell import refused_here, run_here
from zono.image import bilateral, foreground, matte

pytestmark = pytest.mark.usefixtures("folder")

PHOTO = data.astronaut()[100:130, 200:240]
TRIMAP = np.tile(np.repeat(np.uint8([0, 128, 128, 255]), 10), (30, 1))


@pytest.fixture(autouse=True)
def photo(folder):
    Image.fromarray(PHOTO).save(folder / "photo.png")
    Image.fromarray(TRIMAP).save(folder / "trimap.png")


@pytest.mark.parametrize(
    ("options", "settings"),
    [("--method exact", {"method": "exact"}), ("--radius 1,2", {"radius": (1, 2)})],
)
def test_the_method(options, settings, device):
    run_here(f"bilateral photo.png -o out.npy {options} --device {device}")
    np.testing.assert_allclose(
        np.load("out.npy"), bilateral(PHOTO / 255, 8, 0.1, **settings), 0, 1e-5
    )


@pytest.mark.parametrize(
    "options", ["--method box", "--radius 1.5", "--radius 1 --method lattice", "--unknown none"]
)
def test_a_wrong_call(options):
    with pytest.raises(typer.BadParameter):
        run_here(f"bilateral photo.png -o out.png {options}")


@pytest.mark.parametrize("name", ["trimap.png", "weights.npy"])
def test_weights(name, device):
    np.save("weights.npy", TRIMAP.astype(int))
    run_here(f"bilateral photo.png -o out.npy --weights {name} --device {device}")
    np.testing.assert_allclose(
        np.load("out.npy"), bilateral(PHOTO / 255, 8, 0.1, weights=TRIMAP), 0, 1e-5
    )
    refused_here(f"bilateral photo.png -o {name} --weights {name}", "--overwrite")


@pytest.mark.parametrize(
    ("dtype", "hole"),
    [(np.uint16, "0"), (np.uint16, "65535"), (np.float32, "nan"), (np.float32, "-9999.9")],
)
def test_holes_are_filled_by_a_guide_and_do_not_count_for_white(dtype, hole, rng, device):
    depth = rng.integers(1000, 4000, (30, 40)).astype(dtype)
    is_known = rng.random(depth.shape) < 0.7
    depth[~is_known] = float(hole)
    tifffile.imwrite("depth.tif", depth)
    command = f"bilateral depth.tif -o out.tif --unknown {hole} --sigma-space 2 --device {device}"
    run_here(command)
    expected = bilateral(depth, 2, 409.5, weights=is_known)
    np.testing.assert_allclose(tifffile.imread("out.tif"), expected, 0, 0.6)
    run_here(f"{command} --guide photo.png")
    expected = bilateral(depth, 2, 25.5, guide=PHOTO, weights=is_known)
    np.testing.assert_allclose(tifffile.imread("out.tif"), expected, 0, 0.6)
    assert 1000 <= expected.min() < expected.max() < 4000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("holes.npy -o out.png --unknown nan", "out.png: PNG cannot hold the holes that remain"),
        ("holes.npy -o out.npy --weights short.npy", "short.npy: weights must have the shape"),
        ("photo.png -o out.png --unknown 1,2", "--unknown has 2"),
    ],
)
def test_what_does_not_fit_is_refused(arguments, cause, capfd):
    np.save("holes.npy", np.where(TRIMAP, 0.5, np.nan))
    np.save("short.npy", np.ones((29, 40)))
    assert run_here(f"bilateral {arguments}") == 1
    assert cause in capfd.readouterr().err
    assert not list(Path().glob("out.*"))


def test_jpeg_holds_no_cut_out():
    refused_here("matte photo.png trimap.png --cutout -o out.jpg", "out.jpg", "JPEG")


def test_a_cut_out_keeps_the_profile(device):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(PHOTO).save("photo.png", icc_profile=profile)
    run_here(f"matte photo.png trimap.png --cutout -o out.png --device {device}")
    alpha = matte(PHOTO, TRIMAP)
    with Image.open("out.png") as result:
        assert result.info["icc_profile"] == profile
        np.testing.assert_allclose(
            result, np.dstack([foreground(PHOTO, alpha), 255 * alpha]), 0, 0.6
        )


@pytest.mark.parametrize("name", ["out.png", "out.tif", "out.npy"])
def test_a_grey_cut_out_keeps_its_depth(name):
    grey = PHOTO[..., 0].astype(np.uint16) * 257
    tifffile.imwrite("grey.tif", grey)
    run_here(f"matte grey.tif trimap.png --cutout -o {name}")
    found = 65535 * np.load(name) if "npy" in name else pyvips.Image.new_from_file(name).numpy()
    alpha = matte(grey, TRIMAP)
    np.testing.assert_allclose(found, np.dstack([foreground(grey, alpha), 65535 * alpha]), 0, 1)
