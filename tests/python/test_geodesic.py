"""`geodesic.distance`: the scheme of first order, walls, scales and errors."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import reference_grid as reference
import zono
from zono.geodesic import distance

AGD = np.load(Path(__file__).parents[1] / "data/agd_grids.npz")
GRIDS = [(45, 70), (13, 9, 18), (7, 6, 9, 5), (5, 4, 6, 3, 5), (4, 3, 5, 3, 4, 3)]


def constant(matrix, grid, dtype=float):
    return np.broadcast_to(np.asarray(matrix, dtype), (*grid, *np.shape(matrix)))


def check(metric, sources, device, **options):
    """Where the bare scheme is finite, the result is its solution."""
    result = distance(metric, sources, **options, order=1, device=device)
    expected = reference.solved(metric, sources, **options)
    reached = np.isfinite(expected)
    assert result.dtype == metric.dtype
    tolerance = 1e-4 if metric.dtype == np.float32 else 1e-7
    np.testing.assert_allclose(result[reached], expected[reached], rtol=tolerance, atol=1e-12)
    return result


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_solves_the_scheme_for_a_metric(device, dtype, rng, grid):
    metric = reference.random_field(rng, grid).astype(dtype)
    sources = rng.integers(grid, size=(3, len(grid)))
    spacing = rng.uniform(0.5, 2, len(grid))
    result = check(metric, sources, device, spacing=spacing, source_values=[0, 0.5, 1])
    assert np.isfinite(result).all()


@pytest.mark.parametrize("grid", [*GRIDS, (1, 700), (300, 1, 2), (1, 1)], ids=str)
def test_solves_the_scheme_for_a_cost(device, dtype, rng, grid):
    cost = np.exp(rng.normal(0, 2, grid)).astype(dtype)
    check(cost, [np.array(grid) // 3], device, spacing=rng.uniform(0.5, 2, len(grid)))


@pytest.mark.parametrize(("n", "d"), [(400, 2), (50, 3), (14, 4)])
def test_the_residual_is_small_and_float32_agrees(device, n, d):
    metric, source = reference.bumps(n, d), [n // 2] * d
    wide = distance(metric.astype(float), source, spacing=1 / n, order=1, device=device)
    residuals = np.abs(reference.left_sides(wide, metric, 1 / n) - 1).reshape(wide.shape)
    residuals[tuple(source)] = 0
    assert residuals.max() < 1e-6
    narrow = distance(metric, source, spacing=1 / n, order=1, device=device)
    np.testing.assert_allclose(narrow, wide, 1e-4)


@pytest.mark.parametrize("d", [2, 3, 4])
def test_agrees_with_agd(device, d):
    result = distance(AGD[f"metric{d}"], AGD[f"sources{d}"], spacing=0.5, order=1, device=device)
    reached = np.isfinite(AGD[f"distance{d}"])
    np.testing.assert_allclose(result[reached], AGD[f"distance{d}"][reached], rtol=1e-4)


def test_converges_to_the_distance_of_the_hyperbolic_plane(device, dtype):
    errors = []
    for n in (50, 200):
        x, y = np.meshgrid(*[np.linspace(1, 3, n + 1)] * 2, indexing="ij")
        exact = np.arccosh(1 + ((x - 2) ** 2 + (y - 2) ** 2) / (4 * y))
        metric = (np.eye(2) / y[..., None, None] ** 2).astype(dtype)
        result = distance(metric, [n // 2] * 2, spacing=2 / n, device=device)
        errors.append(np.abs(result - exact).max())
    assert errors[1] < min(errors[0] / 2.5, 0.01)


def test_fronts_are_round(device, dtype):
    radii = np.hypot(*np.indices((201, 201)) - 100)
    result = distance(constant(np.eye(2), radii.shape, dtype), [100, 100], device=device)
    np.testing.assert_allclose(result[radii > 80], radii[radii > 80], rtol=0.018)


def test_corners_that_stencils_miss_get_axis_steps(device, dtype):
    matrix = reference.along([np.cos(0.6), np.sin(0.6)], 100)
    metric = constant(matrix, (41, 41), dtype)
    result = check(metric, [[20, 20]], device)
    missed = np.argwhere(np.isinf(reference.solved(metric, [[20, 20]])))
    assert len(missed) >= 2
    padded = np.pad(result, 1, constant_values=np.inf)
    for i, j in missed + 1:
        nearest = [padded[[i - 1, i + 1], j].min(), padded[i, [j - 1, j + 1]].min()]
        assert padded[i, j] == pytest.approx(min(nearest + np.sqrt(matrix.diagonal())), 1e-5)
    assert np.isfinite(result).all()


@pytest.mark.parametrize("direction", [(1, 1), (1, -1), (3, 1), (1, 1, 1), (2, -1, 3)])
def test_a_thin_diagonal_wall_holds(device, dtype, direction):
    grid = (24,) * len(direction)
    level = np.indices(grid).sum(axis=0)
    metric = constant(reference.along(direction, 100), grid, dtype)
    result = distance(metric, [2] * len(grid), walls=level == 23, device=device)
    np.testing.assert_array_equal(np.isfinite(result), level < 23)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([(30, 37), (9, 10, 11), (5, 6, 5, 6)]))
def test_random_walls(device, dtype, seed, grid):
    rng = np.random.default_rng(seed)
    walls = rng.random(grid) < rng.choice([0.02, 0.1, 0.4])
    sources = rng.choice(np.argwhere(~walls), 2, replace=False)
    metric = reference.random_field(rng, grid).astype(dtype)
    result = check(metric, sources, device, walls=walls)
    rooms = ndimage.label(~walls)[0]
    np.testing.assert_array_equal(np.isfinite(result), np.isin(rooms, rooms[tuple(sources.T)]))


def test_an_infinite_cost_is_a_wall_and_nothing_is_read_on_walls(device, dtype, rng):
    walls = rng.random((40, 40)) < 0.3
    source = np.argwhere(~walls)[500]
    expected = distance(np.where(walls, np.inf, 2).astype(dtype), source, device=device)
    assert np.isinf(expected[walls]).all()
    for metric in (np.where(walls, np.nan, 2), np.where(walls, 0, 4)[..., None, None] * np.eye(2)):
        result = distance(metric.astype(dtype), source, walls=256 * walls, device=device)
        np.testing.assert_allclose(result, expected, rtol=1e-4)


@pytest.mark.parametrize("contrast", [1e6, 1e12, 1e25])
def test_costly_obstacles_leave_low_values_their_digits(device, rng, contrast):
    is_costly = ndimage.gaussian_filter(rng.normal(size=(700, 700)), 5) > 0.025
    cost = np.float32(rng.uniform(1, 2, is_costly.shape) * np.where(is_costly, contrast, 1))
    source = np.argwhere(~is_costly)[200_000]
    expected = distance(cost.astype(float), source, device="cpu")
    np.testing.assert_allclose(distance(cost, source, device=device), expected, rtol=1e-4)


def test_a_maze_keeps_its_digits(device, dtype):
    walls = np.zeros((401, 500), bool)
    walls[1::2] = True
    walls[1::4, -1] = walls[3::4, 0] = False
    result = distance(np.full(walls.shape, 0.1, dtype), [0, 0], walls=walls, device=device)
    assert result[-1, -1] == pytest.approx(0.1 * ((~walls).sum() - 1), rel=2e-5)


@pytest.mark.parametrize(
    ("grid", "direction"),
    [((60, 70), (19, 23)), ((6, 700), (1, 300)), ((9, 9), (1, 1000)), ((12, 14, 40), (2, 3, 11))],
)
def test_long_offsets(device, dtype, grid, direction):
    metric = np.linalg.inv(np.outer(direction, direction) + np.diag([0, 1, 1][: len(grid)]))
    assert np.isfinite(check(constant(metric, grid, dtype), [[2] * len(grid)], device)).all()


def test_a_source_starts_at_its_value_unless_it_is_beaten(device, dtype):
    sources, values = [[0, 0], [0, 1], [9, 9], [9, 9]], np.array([-3, 50, 2, 1])
    result = distance(np.ones((10, 10), dtype), sources, source_values=values, device=device)
    assert result[0, :3].tolist() == pytest.approx([-3, -2, -1])
    assert result[9, 9] == 1
    shifted = distance(np.ones((40, 40), dtype), [0, 0], source_values=1e6, device=device)
    assert shifted[0].tolist() == pytest.approx(1e6 + np.arange(40), abs=0.07)


@pytest.mark.parametrize("grid", GRIDS[:3], ids=str)
@pytest.mark.parametrize("kind", ["cost", "field", "rooms"])
@pytest.mark.parametrize("lateness", [30, 1e30])
def test_beaten_sources_change_nothing(device, dtype, rng, grid, kind, lateness):
    d, walls = len(grid), np.zeros(grid, bool)
    metric = {
        "cost": rng.uniform(1, 2, grid),
        "field": reference.random_field(rng, grid),
        "rooms": constant(reference.along(np.arange(d) + 1.5, 100), grid),
    }[kind].astype(dtype)
    if kind == "rooms":
        # No stencil reaches the corners, nor passes the door.
        walls[3:5] = True
        walls[(slice(3, 5), *[2] * (d - 1))] = False
    alone = distance(metric, [1] * d, walls=walls, device=device)
    corners = reference.all_points([2] * d) * np.subtract(grid, 1)
    late = np.concatenate([corners, rng.choice(np.argwhere(~walls), 20)])
    values = np.array([0, *(2 * alone[tuple(late.T)] + lateness)], float)
    result = distance(metric, [[1] * d, *late], walls=walls, source_values=values, device=device)
    np.testing.assert_allclose(result, alone, rtol=2e-4)


def test_no_source_ends_above_its_value(device, dtype, rng):
    metric = constant(reference.along([1, 0.7], 100), (30, 30), dtype)
    alone = distance(metric, [15, 15], device=device)
    points = reference.all_points((5, 5)) + 13
    values = 0.99 * alone[tuple(points.T)].astype(float)
    result = distance(metric, points, source_values=values, device=device)
    assert np.all(result[tuple(points.T)] <= values.astype(dtype))


@pytest.mark.parametrize("d", [2, 3])
def test_the_tuple_of_nonzero_is_never_read_as_points(d):
    cost, mask = np.ones([9] * d), np.zeros([9] * d, bool)
    mask[tuple(np.arange(d * d).reshape(d, d))] = True
    field = distance(cost, np.argwhere(mask))
    with pytest.raises(TypeError, match=r"sources is a tuple.*argwhere"):
        distance(cost, np.nonzero(mask))
    with pytest.raises(TypeError, match=r"tips is a tuple.*argwhere"):
        zono.geodesic.paths(field, cost, np.nonzero(mask))
    for rows in (list(np.argwhere(mask)), tuple(map(tuple, np.argwhere(mask)))):
        np.testing.assert_array_equal(distance(cost, rows), field)


def test_any_scale(device, dtype, rng):
    metric = reference.random_field(rng, (20, 20))
    expected = distance(metric, [3, 4])
    for scale in np.finfo(dtype).max ** np.array([0.45, -0.45]):
        result = distance((metric * scale**2).astype(dtype), [3, 4], spacing=scale, device=device)
        np.testing.assert_allclose(result / scale**2, expected, rtol=1e-4)


def test_no_sources_and_no_points(device):
    none = np.empty((0, 2), int)
    assert np.isinf(distance(np.ones((3, 4)), none, device=device)).all()
    assert distance(np.ones((0, 4, 2, 2)), none, device=device).shape == (0, 4)


@pytest.mark.parametrize("d", [2, 3, 5])
def test_an_indefinite_matrix_names_its_point(device, dtype, d):
    metric = constant(np.eye(d), (4,) * d, dtype).copy()
    metric[1, 3, ..., 0, 0] = metric[2, ..., 1, 1] = -1
    with pytest.raises(zono.NotPositiveDefiniteError, match=r"metric\[1, 3[], ]") as caught:
        distance(metric, [0] * d, device=device)
    assert caught.value.index == 7 * 4 ** (d - 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": [[1, 1], [0, 1]]}, r"metric\[1, 0\] is a cost, and must be positive"),
        ({"metric": [[1, np.nan]]}, r"metric\[0, 1\] is nan"),
        ({"metric": [[[[1, 0], [np.inf, 1]]]]}, r"metric\[0, 0, 1, 0\] is inf"),
        ({"metric": [[1, 1e-310]]}, r"metric\[0, 1\] is out of range"),
        ({"metric": np.full((1, 999), 1e36, "f")}, "overflows"),
        ({"metric": np.ones((3, 4, 2))}, "metric must have 2 axes"),
        ({"metric": np.ones((0, 4))}, "sources cannot lie in"),
        ({"sources": [[0, 4]]}, r"sources\[0, 1\] is 4, but must be in the grid"),
        ({"sources": [[0, 0], [-1, 0]]}, r"sources\[1, 0\] is -1"),
        ({"sources": [[0]]}, "d from 2 to 6"),
        ({"walls": np.eye(3, 4)}, r"sources\[0\] lies on a wall"),
        ({"walls": np.zeros((4, 3))}, "walls must have shape"),
        ({"walls": np.full((3, 4), np.nan)}, "walls holds NaN"),
        ({"spacing": 0}, "spacing must be positive"),
        ({"spacing": [1, 2, 3]}, "spacing must be one number"),
        ({"source_values": [1, 2]}, "source_values must be one number"),
        ({"source_values": np.nan}, "source_values.* is nan"),
    ],
)
def test_refuses(device, changes, message):
    with pytest.raises(ValueError, match=message):
        distance(**{"metric": np.ones((3, 4)), "sources": [[0, 0]]} | changes, device=device)


def test_every_kind_of_array(library, rng):
    metric = reference.random_field(rng, (12, 10)).astype(np.float32)
    walls = np.eye(10, 12, 5, bool)
    expected = distance(metric.swapaxes(0, 1), [[8, 1]], walls=walls, source_values=2)
    for sources in ([[8, 1]], library.array(np.float32([[8, 1]]))):
        turned, mask = library.array(metric).swapaxes(0, 1), library.array(walls.T).T
        result = distance(turned, sources, walls=mask, source_values=np.float64([2]))
        assert library.numpy(result).dtype == np.float32
        np.testing.assert_allclose(library.numpy(result), expected, rtol=1e-4)
    [path] = zono.geodesic.paths(result, turned, [[0, 0]])
    assert library.numpy(path)[[0, -1]].tolist() == [[0, 0], [8, 1]]
