"""`zono enhance` and `zono geodesic`."""

import functools
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import reference_grid as reference
import shell
import zono

pytestmark = pytest.mark.usefixtures("folder")

enhance = functools.partial(shell.succeed, command="enhance")
geodesic = functools.partial(shell.succeed, command="geodesic")


def test_enhance_asks_whether_a_long_last_axis_holds_channels(rng):
    np.save("cube.npy", rng.random((6, 7, 8)))
    shell.fail(
        "cube.npy", "-o", "out.npy", naming=["cube.npy", "--channel-axis"], command="enhance"
    )
    shell.run_here("enhance cube.npy -o out.npy --channel-axis none --device cpu")
    expected = zono.image.enhance(np.load("cube.npy"), channel_axis=None)
    np.testing.assert_array_equal(np.load("out.npy"), expected)


def test_enhance_takes_photographs_and_volumes(device, rng):
    photo = rng.integers(256, size=(20, 30, 4), dtype=np.uint8)
    volume = rng.random((5, 8, 9), np.float32)
    Image.fromarray(photo).save("photo.png")
    tifffile.imwrite("volume.tif", volume, photometric="minisblack")
    options = ("--kind", "edge", "--time", "3", "--rho", "1", "--device", device)
    enhance("photo.png", "volume.tif", "-o", "out", *options)
    expected = functools.partial(zono.image.enhance, kind="edge", time=3, rho=1)
    result = np.asarray(Image.open("out/photo.png"))
    visible = expected(photo[..., :3], present=photo[..., 3] > 0)
    np.testing.assert_allclose(result[..., :3], visible, atol=0.55)
    np.testing.assert_array_equal(result[..., 3], photo[..., 3])
    result = tifffile.imread("out/volume.tif")
    np.testing.assert_allclose(result, expected(volume, channel_axis=None), atol=3e-4)


def test_geodesic_takes_an_image_of_speeds(device):
    speeds = np.full((30, 40), 51, np.uint8)
    speeds[:25, 20] = speeds[5, :5] = speeds[:5, 5] = 0
    Image.fromarray(speeds).convert("RGB").save("map.png")
    ends = ("--source", "10,3", "--tip", "10,35", "--tip", "1,1")
    files = ("-o", "u.npy", "--plot", "u.png", "--paths", "paths.csv")
    printed = geodesic("map.png", *ends, *files, "--device", device, prints=True)
    result = np.load("u.npy")
    expected = zono.geodesic.distance(np.full(speeds.shape, 5), [10, 3], walls=speeds == 0)
    np.testing.assert_allclose(result, expected, rtol=1e-4)
    assert printed == f"distance at 10,35: {result[10, 35]}\ndistance at 1,1: inf\n"
    rows = np.loadtxt("paths.csv", delimiter=",", skiprows=1)
    assert rows[[0, -1]].tolist() == [[0, 10, 35], [0, 10, 3]]
    assert Image.open("u.png").width > 500


def test_geodesic_takes_a_metric_and_its_options(rng):
    metric, walls = reference.random_field(rng, (6, 7, 8)), rng.random((6, 7, 8)) < 0.1
    walls[1, 2, 3] = walls[5, 0, 0] = False
    np.save("metric.npy", metric)
    np.save("walls.npy", walls)
    sources = ("--source", "1,2,3", "--source", "5,0,0", "--source-values", "0,2")
    options = ("--spacing", "1,2,0.5", "--walls", "walls.npy", "--plot", "u.png")
    geodesic("metric.npy", *sources, *options, "-o", "u.npy")
    expected = zono.geodesic.distance(
        metric, [[1, 2, 3], [5, 0, 0]], spacing=[1, 2, 0.5], walls=walls, source_values=[0, 2]
    )
    np.testing.assert_allclose(np.load("u.npy"), expected, rtol=1e-7)


def test_geodesic_takes_fractions_periods_and_a_limit(device, rng):
    cost, sources = rng.uniform(1, 2, (20, 30)), [[3.5, 29.25], [15, 12]]
    np.save("cost.npy", cost)
    places = ("--source", "3.5,29.25", "--source", "15,12", "--tip", "2.5,4")
    options = ("--periodic", "0,1", "--limit", "12", "--order", "1", "--device", device)
    files = ("-o", "u.npy", "--nearest", "n.npy", "--paths", "p.npy")
    printed = geodesic("cost.npy", *places, *options, *files, prints=True)
    settings = {"periodic": [False, True], "limit": 12, "order": 1, "device": device}
    expected, nearest = zono.geodesic.distance(cost, sources, return_nearest=True, **settings)
    np.testing.assert_array_equal(np.load("u.npy"), expected)
    np.testing.assert_array_equal(np.load("n.npy"), nearest)
    [at_tip] = zono.geodesic.distance(cost, sources, at=[2.5, 4], **settings)
    assert printed == f"distance at 2.5,4: {at_tip}\n"
    assert np.load("p.npy")[-1].tolist() == [0, 3.5, -0.75]


def test_enhance_takes_a_spacing_for_each_axis(rng):
    np.save("cube.npy", rng.random((6, 7, 8)))
    shell.run_here("enhance cube.npy -o out.npy --channel-axis none --spacing 3,1,1 --device cpu")
    expected = zono.image.enhance(np.load("cube.npy"), channel_axis=None, spacing=[3, 1, 1])
    np.testing.assert_array_equal(np.load("out.npy"), expected)


@pytest.mark.parametrize(
    ("field", "source", "words"),
    [
        ("red.png", "0,0", ["red.png", "colours"]),
        ("black.png", "0,0", ["black.png", "on a wall"]),
        ("black.png", "4,1e30", ["black.png", "no point 4,1000"]),
        ("bad.npy", "0,0", ["bad.npy", "metric[0, 0] is not positive definite"]),
        ("none.npy", "0,0", ["none.npy", "No such file"]),
    ],
)
def test_geodesic_names_bad_input(field, source, words):
    Image.new("RGB", (5, 5), "red").save("red.png")
    Image.new("L", (5, 5)).save("black.png")
    np.save("bad.npy", np.ones((3, 3, 2, 2)))
    shell.fail(field, "--source", source, "-o", "u.npy", naming=words, command="geodesic")
    assert not Path("u.npy").exists()


@pytest.mark.parametrize(
    "call",
    [
        "enhance a.png -o b.png --kind lines",
        "enhance a.png -o b.png --time -1",
        "geodesic a.png -o u.npy",
        "geodesic a.png -o u.npy --source 1,2 --tip 1,2,3",
        "geodesic a.png -o u.npy --source 1,2 --spacing 1,2,3",
        "geodesic a.png -o u.npy --source 1,2 --periodic 0,2",
        "geodesic a.png -o u.npy --source 1,2 --order 3",
        "geodesic a.png -o u.npy --source 1,2 --limit nan",
        "enhance a.png -o b.png --spacing 0",
    ],
)
def test_wrong_calls(call):
    assert shell.zono_command(*call.split()).returncode == 2
