"""NIfTI volumes and series."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import zono
from shell import fail, refused_here, run_here, status_here
from zono.cli.conduct import Failure
from zono.cli.images.formats import read_image
from zono.image import bilateral, dense_crf, enhance

pytestmark = pytest.mark.usefixtures("folder")

SIZES = (1, 1.5, 3)
QFORM = np.array([[0, -1.5, 0, 40], [1, 0, 0, -30], [0, 0, -3, 20], [0, 0, 0, 1]])
SFORM = QFORM + np.outer([1, 2, 3, 0], [0, 0, 0, 1])
SERIES = np.random.default_rng(0).integers(-200, 1500, (9, 8, 6, 4), np.int16)
VOLUME = SERIES[..., 0]


def save(name, voxels, scaling=(1, 0), kind=nibabel.Nifti1Image, shift=0, order="<"):
    header = kind.header_class(endianness=order)
    image = kind(voxels, None, header, dtype=voxels.dtype)
    image.set_qform(QFORM, "scanner")
    image.set_sform(SFORM + np.outer([shift, 0, 0, 0], [0, 0, 0, 1]), "mni")
    image.header.set_xyzt_units("mm", "msec")
    image.header["pixdim"][4] = 800
    image.header["descrip"], image.header["cal_max"] = b"echoes", 900
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a remark"))
    image.header.set_slope_inter(*scaling)
    image.to_filename(name)
    return nibabel.load(name).get_fdata() if voxels.dtype.names is None else None


def header_of(name):
    with nibabel.openers.ImageOpener(name) as file:
        return type(nibabel.load(name).header).from_fileobj(file)


def assert_geometry(name):
    header = header_of(name)
    assert_allclose(header.get_qform(), QFORM, atol=1e-5)
    assert_array_equal(header.get_sform(), SFORM)
    assert (header["qform_code"], header["sform_code"]) == (1, 4)
    assert header.get_xyzt_units() == ("mm", "msec")
    assert header["pixdim"][1:5].tolist() == [*SIZES, 800]


@pytest.mark.parametrize("name", ["a.nii", "a.NII.GZ"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("command", ["bilateral --sigma-space 1.5 --sigma-range 90", "enhance"])
def test_a_series_is_filtered_frame_by_frame_and_keeps_its_header(name, kind, command, device):
    frames = np.moveaxis(save(name, SERIES, (0.25, -10), kind, order=">"), -1, 0)
    for output in ("out/", "out.npy"):
        assert run_here(f"{command} {name} -o {output} --device {device}") == 0
    if command == "enhance":
        expected = [enhance(frame, spacing=SIZES, channel_axis=None) for frame in frames]
    else:
        expected = [bilateral(frame, (1.5, 1, 0.5), 90, channel_axis=None) for frame in frames]
    assert_allclose(np.load("out.npy"), np.stack(expected, -1), atol=0.05)
    assert_allclose(nibabel.load(f"out/{name}").get_fdata(), np.load("out.npy"), atol=0.126)
    before, after = header_of(name), header_of(f"out/{name}")
    assert (after.binaryblock, after.extensions) == (before.binaryblock, before.extensions)


RGB = np.dtype([("R", "u1"), ("G", "u1"), ("B", "u1")])


@pytest.mark.parametrize("shape", [(9, 8), (9, 8, 1), (9, 8, 6, 1), (9, 8, 1, 5), (9, 8, 6, 1, 2)])
@pytest.mark.parametrize(
    ("dtype", "scaling"),
    [("u1", (1, 0)), ("u2", (1e-3, 1e6)), ("i8", (1, 0)), ("f4", (2, 8)), ("f8", (None, None))],
)
def test_any_shape_and_type_comes_back(shape, dtype, scaling):
    voxels = np.random.default_rng(0).integers(0, 250, shape).astype(dtype)
    values = save("in.nii", voxels, scaling)
    for output in ("out.nii", "out.npy"):
        run_here(f"bilateral in.nii -o {output} --radius 0")
    assert Path("out.nii").read_bytes() == Path("in.nii").read_bytes()
    assert_allclose(np.load("out.npy"), values, 1e-7)


def test_colours_are_channels():
    colours = np.uint8(SERIES[..., :3])
    save("in.nii", np.ascontiguousarray(colours).view(RGB)[..., 0], (None, None))
    for output in ("out.nii", "out.npy"):
        run_here(f"bilateral in.nii -o {output} --sigma-space 1,1,1")
    assert_allclose(np.load("out.npy"), bilateral(colours, 1, 25.5, spatial_ndim=3), atol=1e-3)
    assert_array_equal(
        nibabel.load("out.nii").dataobj[...]["G"], np.rint(np.load("out.npy")[..., 1])
    )


def test_an_axis_without_a_size_counts_as_the_finest():
    save("in.nii", VOLUME)
    with Path("in.nii").open("r+b") as file:
        file.seek(80)
        file.write(bytes(4))
    assert read_image(Path("in.nii")).voxel_size == (1.5, 1.5, 3)


def test_one_guide_and_one_weight_serve_all_frames():
    save("in.nii", SERIES)
    save("guide.nii.gz", VOLUME)
    weights = save("weights.nii", np.uint8(VOLUME > 0))
    np.save("guide.npy", VOLUME)
    settings = {"guide": VOLUME, "weights": weights, "channel_axis": None}
    expected = [
        bilateral(frame, (1, 2 / 3, 1 / 3), 204.7, **settings) for frame in SERIES.T.swapaxes(1, 3)
    ]
    for guide in ("guide.nii.gz", "guide.npy"):
        run_here(
            f"bilateral in.nii -o out.npy --guide {guide} --weights weights.nii --sigma-space 1"
        )
        assert_allclose(np.load("out.npy"), np.stack(expected, -1), atol=0.01)


@pytest.mark.parametrize(
    "line",
    [
        "bilateral a.nii --guide b.nii -o out.nii",
        "bilateral a.nii --weights b.nii -o out.nii",
        "crf a.nii b.nii -o out.nii",
        "geodesic a.nii --walls b.nii --source 0,0,0 -o out.nii",
        "fit 'a * x' series/a.nii --mask b.nii --x 1,2,3,4 --p0 a=1 -o maps",
    ],
)
def test_inputs_must_lie_in_one_place(line, capfd):
    Path("series").mkdir()
    save("series/a.nii", SERIES)
    save("a.nii", abs(VOLUME) + np.int16(1))
    marks = np.uint8(np.indices(VOLUME.shape)[0] > 4)
    save("b.nii", marks, shift=0.012)  # Along an axis of 1.5.
    assert run_here(line) == 0
    save("b.nii", marks, shift=0.018)
    fail(
        *line.replace("'a * x'", "a*x").split()[1:],
        command=line.split()[0],
        naming=["a.nii", "b.nii", "affines"],
    )


def test_nifti_and_other_images_do_not_mix():
    save("in.nii", VOLUME[..., 0])
    np.save("in.npy", VOLUME[..., 0])
    refused_here("crf in.npy in.npy -o out.nii", "NIfTI input")
    refused_here("geodesic in.npy --source 0,0 -o out.nii.gz", "NIfTI input")
    for line in (
        "enhance in.npy -o out.nii",
        "enhance in.nii -o out.tif",
        "enhance in.nii -o out.png",
    ):
        assert run_here(line) == 1
    assert not list(Path().glob("out*"))


def test_labels_keep_their_type_and_probabilities_lie_along_the_fourth_axis(device):
    save("in.nii", VOLUME)
    rough = np.float32(np.random.default_rng(0).dirichlet([1, 1, 1], VOLUME.shape))
    options = f"-o out.nii.gz --weight-smooth 0.5 --weight 1 --device {device}"
    sigmas = {"sigma_smooth": (3, 2, 1), "sigma_space": (80, 160 / 3, 80 / 3), "spatial_ndim": 3}

    def refined(probabilities):
        return dense_crf(probabilities, VOLUME, weight_smooth=0.5, weight=1, **sigmas)

    save("rough.nii", rough)
    np.save("rough.npy", rough)
    for name in ("rough.nii", "rough.npy"):
        run_here(f"crf in.nii {name} {options}")
        expected = np.uint8(refined(rough).argmax(-1))
        assert_array_equal(nibabel.load("out.nii.gz").dataobj, expected, strict=True)
        assert_geometry("out.nii.gz")

    save("sigmoid.nii", rough[..., :1])
    run_here(f"crf in.nii sigmoid.nii {options}")
    assert_array_equal(nibabel.load("out.nii.gz").dataobj, refined(rough[..., :1])[..., 0] > 0.5)

    for values in (np.int32([-7, 0, 2**30 + 1]), np.float32([0, 1, 2])):
        save("labels.nii", values[rough.argmax(-1)][..., None])
        run_here(f"crf in.nii labels.nii {options}")
        expected = refined(np.float32(0.15 + 0.55 * np.eye(3))[rough.argmax(-1)]).argmax(-1)
        assert_array_equal(
            nibabel.load("out.nii.gz").dataobj, values[expected][..., None], strict=True
        )
        assert header_of("out.nii.gz").binaryblock == header_of("labels.nii").binaryblock


def test_distances_are_floats_in_the_units_of_the_voxels(device):
    speeds = save("in.nii", np.uint8(VOLUME) | np.uint8(1), (0.01, 1))
    run_here(f"geodesic in.nii --source 1,2,3 -o u.nii.gz --nearest n.nii --device {device}")
    expected = zono.geodesic.distance(np.float32(1 / speeds), [1, 2, 3], spacing=SIZES)
    assert header_of("u.nii.gz").get_data_dtype() == np.float32
    assert_allclose(nibabel.load("u.nii.gz").get_fdata(), expected, 1e-4)
    assert header_of("u.nii.gz")["cal_max"] == 0
    assert_array_equal(nibabel.load("n.nii").dataobj, np.zeros(VOLUME.shape, np.int32), strict=True)
    for name in ("u.nii.gz", "n.nii"):
        assert_geometry(name)
    save("series.nii", SERIES)
    refused_here("geodesic series.nii --source 1,2,3 -o u.npy", "4 frames")


@pytest.mark.parametrize("mask", ["mask.nii", "mask.npy"])
def test_a_series_gives_a_map_of_each_parameter(mask, device, capfd):
    t2, times = 60 + abs(VOLUME) / 20, np.array([10, 20, 40, 80, 160])
    save("in.nii.gz", np.int16(np.rint(20000 * np.exp(-times / t2[..., None]))), (0.05, 0))
    is_fitted = VOLUME > 0
    save("mask.nii", np.uint8(is_fitted))
    np.save("mask.npy", is_fitted)
    fit = "fit 's0 * exp(-x / t2)' --p0 s0=800,t2=80 --x 10,20,40,80,160 -o maps"
    run_here(f"{fit} in.nii.gz --mask {mask} --device {device}")
    assert capfd.readouterr().err == ""
    maps = {path.name: nibabel.load(path).get_fdata() for path in Path("maps").iterdir()}
    assert len(maps) == 6
    assert_allclose(maps["t2.nii.gz"], np.where(is_fitted, t2, np.nan), 1e-3)
    assert_allclose(maps["s0.nii.gz"][is_fitted], 1000, 1e-3)
    assert_array_equal(maps["status.nii.gz"], np.where(is_fitted, 0, 3))
    for name in maps:
        assert_geometry(f"maps/{name}")
    refused_here(f"{fit} mask.nii", "must be a series")


def test_a_damaged_file_is_refused():
    save("whole.nii", VOLUME)
    plain = Path("whole.nii").read_bytes()
    zipped = gzip.compress(plain, compresslevel=0)
    flipped = bytearray(zipped)
    flipped[-100] ^= 1
    cuts = [
        whole[:size] for whole in (plain, zipped) for size in (1, 100, 350, 600, len(whole) - 1)
    ]
    for contents in (*cuts, flipped, b"text" * 200):
        Path("in.nii.gz").write_bytes(contents)
        with pytest.raises(Failure, match=r"damaged|cut short"):
            read_image(Path("in.nii.gz"))
    for name, contents in (("in.nii.gz", plain), ("in.nii", zipped)):
        Path(name).write_bytes(contents)
        assert_array_equal(read_image(Path(name)).pixels[..., 0], VOLUME)


def test_any_damage_to_the_header_gives_a_result_or_one_line(rng):
    save("whole.nii", VOLUME[:3, :3, :3] % 2)
    whole, outcomes = np.fromfile("whole.nii", np.uint8), set()
    for _ in range(300):
        damaged = whole.copy()
        damaged[rng.integers(352, size=4)] = rng.choice([0, 1, 2, 8, 32, 127, 128, 255], 4)
        damaged.tofile("in.nii")
        for command in ("crf in.nii in.nii", "enhance in.nii"):
            outcomes.add(status_here(f"{command} -o out.nii --device cpu")[0])
    assert outcomes == {0, 1}


@pytest.mark.parametrize(
    ("shape", "cause"), [((256, 256, 256, 17), "2^28"), ((256, 256, 256, 16), "cut short")]
)
@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
def test_sizes_are_refused_from_the_header_under_a_cap_on_memory(shape, cause, name):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(np.float64)
    with nibabel.openers.ImageOpener(name, "wb") as file:
        header.write_to(file)
    cap = ["prlimit", f"--data={2**31}"]
    fail(name, "-o", "out.npy", "--device", "cpu", command="enhance", naming=[cause], under=cap)
