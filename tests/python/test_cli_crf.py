"""`zono crf`."""

import functools
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from skimage import data

import reference_crf as reference
import shell
from shell import refused_here, run_here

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


def save_indices(name, indices, colours, **options):
    """`colours` maps indices to theirs. The others are black."""
    palette = np.zeros((256, 3), np.uint8)
    palette[list(colours)] = list(colours.values())
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(palette.tobytes())
    image.save(name, **options)
    return image.getpalette()


SCRIBBLES = np.full_like(TRUTH, 255)
SCRIBBLES[5:25, 2:8], SCRIBBLES[5:25, 30:38] = 0, 1
VOC = {0: (128, 0, 0), 1: (0, 0, 0), 255: (224, 224, 192)}


@pytest.mark.parametrize("source", ["rough.png", "rough.tif"])
@pytest.mark.parametrize("unknown", ["255", "224,224,192"])
def test_a_palette_keeps_its_indices(source, unknown, device, capfd):
    palette = save_indices(source, SCRIBBLES, VOC)
    for name in ("clean.png", "clean.tif", "clean.npy"):
        run_here(f"crf photo.png {source} -o {name} --unknown {unknown} --device {device}")
    for image in map(Image.open, ("clean.png", "clean.tif")):
        assert (image.mode, image.getpalette()) == ("P", palette)
        assert_array_equal(np.asarray(image), TRUTH)
    assert_array_equal(np.load("clean.npy"), TRUTH, strict=True)
    assert capfd.readouterr().err == ""


def test_indices_that_share_a_colour_stay_apart_and_order_the_costs():
    save_indices("rough.png", 2 + 5 * ROUGH, {2: (9, 9, 9), 7: (9, 9, 9)}, transparency=2)
    run_here("crf photo.png rough.png -o clean.png")
    assert_array_equal(np.asarray(Image.open("clean.png")), 2 + 5 * TRUTH)
    assert Image.open("clean.png").info["transparency"] == 2
    save_indices("rough.png", ROUGH, {0: (200, 0, 0), 1: (0, 0, 0)})
    Path("costs.csv").write_text("0,1\n0.0,0.0\n9.0,9.0\n")
    run_here("crf photo.png rough.png -o clean.npy --compatibility costs.csv")
    assert not np.load("clean.npy").any()


def test_one_number_for_unknown_is_an_index_or_a_grey(capfd):
    save_indices("rough.png", np.minimum(SCRIBBLES, 2), {0: (1, 2, 3), 2: (77, 77, 77)})
    for unknown in (2, 77):
        run_here(f"crf photo.png rough.png -o clean.npy --unknown {unknown}")
        assert_array_equal(np.load("clean.npy"), TRUTH)
    refused_here("crf photo.png rough.png -o clean.npy --unknown 0", "index 0", "grey", "1,2,3")
    run_here("crf photo.png rough.png -o clean.npy --unknown 9")
    assert "no pixel has the value" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["rough.png", "rough.tif"])
def test_a_turned_palette_image(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    save_indices(name, np.rot90(ROUGH), VOC, exif=exif)
    run_here(f"crf photo.png {name} -o clean.png")
    assert_array_equal(np.asarray(ImageOps.exif_transpose(Image.open("clean.png"))), TRUTH)


def test_a_volume_with_a_palette():
    Image.fromarray(PHOTO).save("pages.tif", save_all=True, append_images=[Image.fromarray(PHOTO)])
    colours = np.arange(768, dtype=np.uint16).reshape(3, 256) * 77
    tifffile.imwrite("rough.tif", np.stack([ROUGH] * 2), photometric="palette", colormap=colours)
    run_here("crf pages.tif rough.tif -o clean.tif")
    with tifffile.TiffFile("clean.tif") as tiff:
        assert_array_equal(tiff.asarray(), [TRUTH] * 2)
        assert_array_equal(tiff.pages[1].colormap, colours)


def test_probabilities_give_indices(rng):
    probabilities, costs = rng.dirichlet(np.ones(4), TRUTH.shape), rng.normal(size=(4, 4))
    np.save("rough.npy", probabilities)
    np.savetxt("costs.csv", costs, delimiter=",")
    options = ["--iterations", "2", "--weight", "0.5", "--compatibility", "costs.csv"]
    expected = reference.dense_crf(probabilities, PHOTO, 2, weight=0.5, compatibility=costs)
    for name, load in (("clean.npy", np.load), ("clean.png", Image.open)):
        succeed("photo.png", "rough.npy", "-o", name, *options)
        assert_array_equal(np.asarray(load(name)), expected.argmax(axis=-1))


@pytest.mark.parametrize(
    ("array", "option"),
    [
        (np.where(ROUGH, 0.7, 0.3)[..., None], ""),
        (np.where(ROUGH, 1.0, -1), "--logits"),
        (np.eye(2)[ROUGH] - 7, "--logits"),
        (1.2 * np.eye(2)[TRUTH] - 0.1, ""),
    ],
    ids=["sigmoid", "one logit", "logits", "overshoot"],
)
def test_one_channel_and_logits(array, option):
    np.save("rough.npy", array)
    run_here(f"crf photo.png rough.npy -o clean.npy {option}")
    assert_array_equal(np.load("clean.npy"), TRUTH)


def test_a_single_label_stays():
    Image.fromarray(np.full_like(TRUTH, 9)).save("rough.png")
    run_here("crf photo.png rough.png -o clean.npy --confidence 0.4")
    assert_array_equal(np.load("clean.npy"), 9)


@pytest.mark.parametrize(("labels", "confidence"), [(2, 0.4), (2, 0.5), (4, 0.25)])
def test_a_label_must_be_likelier_than_the_others(labels, confidence):
    np.save("rough.npy", np.indices(TRUTH.shape)[1] % labels)
    refused_here(f"crf photo.png rough.npy -o a.npy --confidence {confidence}", "--confidence")


@pytest.mark.parametrize(
    "line",
    [
        "crf {} rough.npy",
        "bilateral rough.npy --guide {}",
        "matte {} trimap.npy",
        "smooth rough.npy {}",
    ],
)
def test_commands_read_an_image_by_its_white(line):
    photo = data.astronaut()[40:190:5, 150:350:5]
    np.save("rough.npy", np.eye(2)[ROUGH] * 0.4 + 0.3)
    np.save("trimap.npy", np.linspace(0, 1, 40) + 0 * TRUTH)
    Image.fromarray(photo).save("photo.png")
    tifffile.imwrite("twelve.tif", np.uint16(np.rint(photo * (4095 / 255))))
    tifffile.imwrite("floats.tif", np.float32(photo), photometric="rgb")
    results = []
    for name in ("photo.png", "twelve.tif", "floats.tif"):
        run_here(f"{line.format(name)} -o out.npy")
        results.append(np.load("out.npy"))
        assert np.abs(results[-1] - results[0]).mean() < 2e-3


def test_bilateral_finds_the_white_of_each_input_unless_sigma_range_is_given(rng):
    noise = 0.5 + 0.02 * rng.standard_normal((20, 20))
    for white in (1, 255):
        np.save(f"{white}.npy", white * noise)
    run_here("bilateral 1.npy 255.npy -o found")
    run_here("bilateral 255.npy -o given.npy --sigma-range 25.5")
    for name in ("found/255.npy", "given.npy"):
        np.testing.assert_allclose(np.load(name), 255 * np.load("found/1.npy"), rtol=1e-6)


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
