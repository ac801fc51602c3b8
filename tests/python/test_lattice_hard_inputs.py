"""Inputs on which other lattices fail, and input that must be refused."""

import time

import numpy as np
import pytest

from on_lattice import bilateral, gaussian_filter, gaussian_filter_backward
from reference import Reference, assert_close, gaussian_scale
from zono.lattice import Lattice


def test_a_call_is_independent_of_earlier_ones(device, rng):
    clouds = [
        (rng.random((300, 3), np.float32), rng.normal(size=(300, 5)).astype(np.float32))
        for _ in "ab"
    ]
    expected = [Reference(positions).filter(values) for values, positions in clouds]
    for turn in range(20):
        assert_close(gaussian_filter(*clouds[turn % 2], device=device), expected[turn % 2])


def test_keys_do_not_wrap_at_16_bits(device, dtype):
    values = np.array([[0], [1]], dtype)
    positions = np.array([[0.2, 0.3], [0.2, 196608.3]], dtype)
    assert_close(gaussian_filter(values, positions, device=device), values)


def test_the_gradient_of_the_values_is_the_transpose(device, rng):
    positions = rng.normal(size=(60, 4))
    matrix = gaussian_filter(np.eye(60), positions, device=device)
    grad = rng.normal(size=(60, 2))
    d_values, _, _ = gaussian_filter_backward(
        grad, rng.normal(size=(60, 2)), positions, device=device
    )
    assert_close(d_values, matrix.T @ grad)


def test_a_4k_image(device, rng):
    image = np.empty((2160, 3840, 3), np.float32)
    image[:] = rng.random((27, 48, 3)).repeat(80, axis=0).repeat(80, axis=1)
    result = bilateral(image, 4, 0.1, device=device)
    corner = image[-64:, -64:]
    alone = bilateral(corner, 4, 0.1, origin=(2160 - 64, 3840 - 64), device="cpu")
    assert_close(result[-40:, -40:], alone[-40:, -40:])
    assert np.abs(result - image).mean() < 0.01


def test_21_channels_of_an_image(device, rng):
    guide = rng.random((20, 30, 3), np.float32)
    image = rng.random((20, 30, 21), np.float32)
    result = bilateral(image, 3, 0.3, guide=guide, device=device)
    assert_close(result[..., 20], bilateral(image[..., 20], 3, 0.3, guide=guide, device=device))


@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_vertex_without_neighbours_keeps_its_weight(device, d):
    # A point at the origin is all on one vertex. Its simplex is a cycle through all the axes, and
    # only the walk right round it, one step in each pass, brings anything back.
    result = gaussian_filter(np.ones((1, 1)), np.zeros((1, d)), normalize=False, device=device)
    assert result[0, 0] == pytest.approx(gaussian_scale(d) * (1 + 2.0 ** -(d + 1)), rel=1e-12)


@pytest.mark.parametrize("clusters", [1, 3])
@pytest.mark.parametrize("count", [4_000, 50_000, 200_000, 4_000_000])
def test_many_points_on_a_vertex(device, rng, clusters, count):
    which = rng.integers(0, clusters, count)
    centres = np.array([[0.3, 0.7], [40.2, 1.1], [-7.7, 90.4]], np.float32)
    values = np.full((len(which), 1), 0.7, np.float32)
    result = gaussian_filter(values, centres[which], normalize=False, device=device)
    totals = 0.7 * np.bincount(which, minlength=3)[:, None]
    np.testing.assert_allclose(result, Reference(centres).filter(totals, False)[which], rtol=1e-5)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 31, 33, 257])
def test_no_vertices_come_from_padding(device, rng, n):
    positions = 50 + rng.normal(size=(n, 3))
    assert Lattice(positions, device=device).num_vertices == Reference(positions).num_vertices


def spoiled(shape, index, value):
    array = np.ones(shape)
    array[index] = value
    return array


GOOD = {"values": np.ones((400, 3)), "positions": np.ones((400, 2))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.ones(400)}, r"values must have shape \(\.\.\., n, c\), not \(400,\)"),
        ({"values": np.ones((399, 3))}, r"agree with values \(399, 3\), not \(400, 2\)"),
        ({"positions": np.ones(400)}, r"positions must have shape \(\.\.\., 400, d\)"),
        ({"positions": np.ones((400, 17))}, "positions must .* d from 1 to 16"),
        ({"positions": np.ones((400, 0))}, "positions must .* d from 1 to 16"),
        ({"queries": np.ones((4, 3))}, r"queries must have shape \(\.\.\., m, 2\)"),
        ({"values": np.ones((2, 400, 3)), "positions": np.ones((3, 400, 2))}, "do not broadcast"),
        ({"values": spoiled((400, 3), (slice(300, None), 1), np.nan)}, r"values\[300, 1\] is nan"),
        ({"values": spoiled((2, 400, 3), (1, 7, 2), np.inf)}, r"values\[1, 7, 2\] is inf"),
        ({"positions": spoiled((400, 2), (399, 1), np.nan)}, r"positions\[399, 1\] is nan"),
        ({"positions": spoiled((400, 2), (5, 0), -np.inf)}, r"positions\[5, 0\] is -inf"),
        ({"positions": spoiled((400, 2), (5, 0), 1.1e7)}, r"positions\[5, 0\] .* 1e7"),
        ({"queries": spoiled((9, 2), (8, 1), np.nan)}, r"queries\[8, 1\] is nan"),
        ({"queries": spoiled((9, 2), (8, 1), 1e300)}, r"queries\[8, 1\] .* 1e7"),
        ({"values": np.full((400, 3), 1e308)}, "too large"),
        ({"position_gradient": "smooth"}, "position_gradient must be 'exact' or 'gaussian'"),
        ({"values": [[1, 2], [3]]}, "values is not a rectangular array"),
    ],
)
def test_bad_input_is_named_and_the_next_call_works(device, change, message):
    with pytest.raises(ValueError, match=message):
        gaussian_filter(**{**GOOD, **change}, device=device)
    assert_close(gaussian_filter(**GOOD, device=device), GOOD["values"])


def test_bad_input_of_the_other_entry_points(device):
    with pytest.raises(ValueError, match=r"support\[2, 0\] is nan"):
        Lattice(GOOD["positions"], support=spoiled((3, 2), (2, 0), np.nan), device=device)
    with pytest.raises(ValueError, match="support must have shape"):
        Lattice(GOOD["positions"], support=np.ones((3, 3)), device=device)
    lattice = Lattice(np.ones((2, 400, 2)), device=device)
    with pytest.raises(ValueError, match="values must have shape"):
        lattice.filter(np.ones((3, 3)))
    with pytest.raises(ValueError, match="do not broadcast"):
        lattice.filter(GOOD["values"], queries=np.ones((3, 5, 2)))
    with pytest.raises(ValueError, match=r"grad must have shape \(400, 3\)"):
        gaussian_filter_backward(np.ones((400, 2)), **GOOD, device=device)
    with pytest.raises(ValueError, match=r"grad\[3, 2\] is nan"):
        gaussian_filter_backward(spoiled((400, 3), (3, 2), np.nan), **GOOD, device=device)


@pytest.mark.parametrize("rows", [10**12, 10**17])
@pytest.mark.parametrize("element", [np.float32(1), np.uint8(1)])
def test_what_cannot_fit_is_refused_at_once(device, rows, element):
    endless = np.broadcast_to(element, (rows, 2))
    start = time.monotonic()
    with pytest.raises(MemoryError, match="needs"):
        gaussian_filter(endless, endless, device=device)
    with pytest.raises(MemoryError):
        gaussian_filter(endless, endless, queries=np.ones((1, 2), np.float32), device=device)
    with pytest.raises(MemoryError):
        Lattice(endless, device=device)
    with pytest.raises(MemoryError):
        bilateral(endless, 1e11, 1, device=device)
    assert time.monotonic() - start < 2
