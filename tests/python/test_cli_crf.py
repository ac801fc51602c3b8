"""`zono crf`."""

import functools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import reference_crf as reference
import shell

succeed = functools.partial(shell.succeed, command="crf")
fail = functools.partial(shell.fail, command="crf")

TRUTH = (np.indices((30, 40))[1] > 17).astype(np.uint8)
PHOTO = np.uint8([[40, 90, 200], [220, 120, 30]])[TRUTH]
ROUGH = TRUTH ^ (np.random.default_rng(0).random(TRUTH.shape) < 0.1)


@pytest.fixture(autouse=True)
def photo(folder):
    Image.fromarray(PHOTO).save("photo.png")


@pytest.mark.parametrize(
    "values",
    [
        np.uint8([3, 200]),
        np.uint16([1000, 1001]),
        np.array([False, True]),
        np.uint8([[0, 128, 0], [128, 0, 0]]),
        np.uint8([[0, 0, 0, 0], [0, 0, 0, 255]]),
    ],
    ids=["grey", "16 bit", "1 bit", "colour", "alpha"],
)
def test_the_result_has_the_values_of_the_labels(values):
    Image.fromarray(values[ROUGH]).save("rough.png")
    succeed("photo.png", "rough.png", "-o", "clean.png")
    assert_array_equal(np.asarray(Image.open("clean.png")), values[TRUTH], strict=True)


def test_a_palette_with_unknown_pixels(device):
    scribbles = np.full_like(TRUTH, 2)
    scribbles[5:25, 2:8], scribbles[5:25, 30:38] = 0, 1
    colours = np.uint8([[128, 0, 0], [0, 0, 0], [224, 224, 192]])
    labels = Image.fromarray(scribbles)
    labels.putpalette(colours.tobytes())
    labels.save("rough.png")
    options = ["-o", "clean.tif", "--device", device, "--unknown"]
    succeed("photo.png", "rough.png", *options, "224,224,192")
    assert_array_equal(np.asarray(Image.open("clean.tif")), colours[TRUTH])
    succeed("photo.png", "rough.png", *options, "2", warning="224,224,192")


def test_probabilities_give_indices(rng):
    probabilities, costs = rng.dirichlet(np.ones(4), TRUTH.shape), rng.normal(size=(4, 4))
    np.save("rough.npy", probabilities)
    np.savetxt("costs.csv", costs, delimiter=",")
    options = ["--iterations", "2", "--weight", "0.5", "--compatibility", "costs.csv"]
    expected = reference.dense_crf(probabilities, PHOTO, 2, weight=0.5, compatibility=costs)
    for name, load in (("clean.npy", np.load), ("clean.png", Image.open)):
        succeed("photo.png", "rough.npy", "-o", name, *options)
        assert_array_equal(np.asarray(load(name)), expected.argmax(axis=-1))


def test_a_volume_with_an_array_of_labels():
    Image.fromarray(PHOTO).save("pages.tif", save_all=True, append_images=[Image.fromarray(PHOTO)])
    np.save("rough.npy", np.int32([-5, 70_000])[[ROUGH, ROUGH]])
    succeed("pages.tif", "rough.npy", "-o", "clean.npy")
    assert_array_equal(np.load("clean.npy"), np.int32([-5, 70_000])[[TRUTH, TRUTH]], strict=True)
    fail("pages.tif", "rough.npy", "-o", "clean.png", naming=["clean.png", "cannot hold"])


def test_bad_input_leaves_the_old_output(rng):
    Path("clean.png").write_text("old")
    Image.fromarray(ROUGH).save("rough.png")
    Image.fromarray(ROUGH[1:]).save("short.png")
    Image.fromarray(rng.integers(0, 256, PHOTO.shape, np.uint8)).save("noise.png")
    np.save("logits.npy", rng.normal(size=(30, 40, 2)))
    np.save("nan.npy", np.full((30, 40, 2), np.nan))
    for labels, cause in [
        ("short.png", "(29, 40)"),
        ("noise.png", "distinct values"),
        ("logits.npy", "probabilities"),
        ("nan.npy", "nan"),
        ("missing.png", "No such file"),
    ]:
        fail("photo.png", labels, "-o", "clean.png", naming=[labels, cause])
    fail("photo.png", "rough.png", "-o", "clean.jpg", naming=["clean.jpg", "JPEG"])
    arguments = ["crf", "photo.png", "rough.png", "-o", "clean.png", "--confidence", "1.5"]
    assert shell.zono_command(*arguments).returncode == 2
    assert Path("clean.png").read_text() == "old"
