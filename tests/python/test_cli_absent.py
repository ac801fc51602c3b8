"""Pixels that are transparent, NaN or marked as no data."""

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from shell import run_here

pytestmark = pytest.mark.usefixtures("folder")

IS_ABSENT = np.random.default_rng(0).random((24, 30)) < 0.05
IS_ABSENT[:, :8] = True
SHADES = np.random.default_rng(1).integers(100, 140, IS_ABSENT.shape)
COMMANDS = [
    "bilateral --sigma-space 2",
    "bilateral --sigma-space 16 --sigma-range 300",
    "bilateral --guide guide.npy",
    "enhance",
    "enhance --kind edge",
]


def write_with_no_data(name, samples, mark):
    tifffile.imwrite(name, samples, extratags=[(42113, "s", 0, mark)])


def filtered(command, kind, shades, stored):
    """The shades before and after, with the absent pixels stored in one of two ways."""
    np.save("guide.npy", np.ones(IS_ABSENT.shape, np.float32))
    name = {"alpha": "in.png", "nan": "in.nii"}.get(kind, "in.tif")
    if kind == "alpha":
        samples = np.uint8(np.where(IS_ABSENT, [0, 255][stored], shades))
        Image.fromarray(np.dstack([samples, np.uint8(~IS_ABSENT * 200)])).save(name)
    elif kind == "nan":
        samples = np.float32(np.where(IS_ABSENT, np.nan, shades))
        nibabel.Nifti1Image(samples, np.eye(4)).to_filename(name)
    else:
        marks = {"i2": [-9999, 0], "u2": [0, 65535], "f4": [np.finfo("f4").min, -1]}[kind]
        samples = np.where(IS_ABSENT, marks[stored], shades).astype(kind)
        write_with_no_data(name, samples, f"{marks[stored]:g}")
    assert run_here(f"{command} {name} -o out/") == 0
    if kind == "alpha":
        return samples, np.asarray(Image.open("out/in.png"))[..., 0]
    if kind == "nan":
        return samples, nibabel.load("out/in.nii", mmap=False).get_fdata()
    return samples, tifffile.imread("out/in.tif")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kind", ["alpha", "nan", "i2", "u2", "f4"])
def test_they_have_no_effect_and_come_out_unchanged(command, kind, device):
    command += f" --device {device}"
    samples, result = filtered(command, kind, 200, 0)
    assert_allclose(result, samples, 1e-5)
    runs = [filtered(command, kind, SHADES, stored) for stored in (0, 1)]
    for samples, result in runs:
        assert_array_equal(result[IS_ABSENT], samples[IS_ABSENT])
        assert result[~IS_ABSENT].std() < 0.95 * samples[~IS_ABSENT].std()
    assert_array_equal(runs[0][1][~IS_ABSENT], runs[1][1][~IS_ABSENT])


@pytest.mark.parametrize(("kind", "mark"), [("nan", "nan"), ("i2", -9999), ("alpha", 0)])
def test_a_guide_fills_those_that_unknown_names(kind, mark):
    _, result = filtered(f"bilateral --guide guide.npy --unknown {mark}", kind, 200, 0)
    assert_allclose(result, 200, 1e-5)


def test_those_of_a_guide_stay_as_they_are():
    np.save("in.npy", np.where(IS_ABSENT, 1.0, 0.5))
    np.save("guide.npy", np.where(IS_ABSENT, np.nan, 0))
    run_here("bilateral in.npy --guide guide.npy -o out.npy")
    assert_allclose(np.load("out.npy"), np.load("in.npy"))


@pytest.mark.parametrize("mark", [np.nan, -9999, np.finfo("f4").min])
def test_they_hide_no_edge_from_a_segmentation(mark):
    truth = np.indices(IS_ABSENT.shape)[0] // 12
    write_with_no_data("in.tif", np.float32(np.where(IS_ABSENT, mark, 100 * truth)), f"{mark:g}")
    np.save("rough.npy", np.indices(IS_ABSENT.shape)[0] // 14)
    run_here("crf in.tif rough.npy -o out.npy")
    assert_array_equal(np.load("out.npy")[~IS_ABSENT], truth[~IS_ABSENT])


def test_a_mark_in_one_channel_is_a_value():
    samples = np.full((8, 9, 3), 100, np.uint8)
    samples[4, 4, 0] = 0
    write_with_no_data("in.tif", samples, "0")
    run_here("bilateral in.tif -o out.tif --sigma-range 10")
    assert tifffile.imread("out.tif")[4, 4, 0] > 90


def test_no_result_is_rounded_to_the_mark():
    write_with_no_data("in.tif", np.int16(2 * (np.indices((8, 9)).sum(0) % 2) - 1), "0")
    run_here("bilateral in.tif -o out.tif --sigma-range 100")
    assert_array_equal(abs(tifffile.imread("out.tif")), 1)


def test_they_are_walls_and_missing_samples():
    speeds = np.full((3, 8, 9), 50, np.uint8)
    speeds[:, :, 4] = speeds[1, 0, 0] = 255
    options = {"extratags": [(42113, "s", 0, "255")], "photometric": "minisblack"}
    tifffile.imwrite("in.tif", speeds, **options)
    run_here("geodesic in.tif --source 0,2,2 -o u.npy")
    assert np.isinf(np.load("u.npy")[..., 4:]).all()
    run_here("fit 'a + 0 * x' in.tif --x 1,2,3 --p0 a=1 -o maps")
    assert_allclose(tifffile.imread("maps/a.tif"), np.where(speeds[0] == 255, np.nan, 50), 1e-6)
