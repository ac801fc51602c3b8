"""`limit` leaves the distances below it as they are, whatever lies beyond."""

import numpy as np
import pytest

from reference_fronts import places
from reference_grid import random_medium
from zono.geodesic import distance, signed_distance

both_orders = pytest.mark.parametrize("order", [1, 2])
all_media = pytest.mark.parametrize("kind", ["cost", "matrix", "drift"])


def needle(grid, ratio=10):
    along = np.array([np.cos(0.6), np.sin(0.6)])
    return np.tile(ratio**2 * np.eye(2) - (ratio**2 - 1) * np.outer(along, along), (*grid, 1, 1))


def check_limits(metric, sources, shares, **options):
    whole = distance(metric, sources, **options)
    for limit in np.quantile(whole[np.isfinite(whole)], shares) + 1e-3:
        is_clear = abs(whole - limit) > 1e-4
        result = distance(metric, sources, limit=limit, **options)
        expected = np.where(whole > limit, np.inf, whole)
        np.testing.assert_allclose(result[is_clear], expected[is_clear], atol=1e-5)


@both_orders
@all_media
@pytest.mark.parametrize("grid", [(150, 170), (40, 30, 50)], ids=str)
def test_a_limit_leaves_the_lower_distances(device, dtype, rng, order, kind, grid):
    metric, drift = random_medium(rng, grid, kind, dtype)
    sources = rng.uniform(10, 25, (2, len(grid)))
    options = {"drift": drift, "order": order, "source_values": [-2, 1], "device": device}
    whole = distance(metric, sources, **options)
    limit = float(np.quantile(whole, 0.03)) + 1e-3
    result, nearest = distance(metric, sources, limit=limit, return_nearest=True, **options)
    is_clear = abs(whole - limit) > 1e-4
    expected = np.where(whole > limit, np.inf, whole)
    np.testing.assert_allclose(result[is_clear], expected[is_clear], atol=1e-5)
    np.testing.assert_array_equal(nearest < 0, np.isinf(result))
    assert np.isinf(distance(metric, sources, limit=-3, **options)).all()


@both_orders
@all_media
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("scene", ["noise", "road", "spot"])
def test_a_limit_leaves_them_where_speeds_differ_widely(device, rng, order, kind, count, scene):
    grid = 230, 260
    sources = rng.uniform(100, 130, (count, 2))
    cost = np.exp(1.5 * rng.normal(size=grid)) if scene == "noise" else np.ones(grid)
    if scene == "road":
        cost[round(sources[0, 0])] = 0.02
    if scene == "spot":
        cost[round(sources[0, 0]), round(sources[0, 1]) + 5] = 1e-3
    metric = cost[..., None, None] ** 2 * [[3, 2.2], [2.2, 2]] if kind == "matrix" else cost
    drift = [0.3, -0.4] / cost[..., None] if kind == "drift" else None
    options = {"drift": drift, "order": order, "periodic": [False, True], "device": device}
    check_limits(metric, sources, [0.001, 0.01, 0.05], **options)


@both_orders
@pytest.mark.parametrize("count", [1, 3])
def test_a_front_is_followed_where_every_tile_has_a_cheap_point(device, rng, order, count):
    cost = rng.uniform(1, 2, (900, 900))
    cost[::16, ::16] = 1e-3
    cost[450:454, 450:520] = 0.05
    sources = rng.uniform(440, 460, (count, 2))
    check_limits(cost, sources, [0.0001, 0.002, 0.01], order=order, device=device)


@both_orders
@pytest.mark.parametrize("share", [0.1, 0.25])
@pytest.mark.parametrize("sources", [[[200, 190]], [[200, 190], [170, 215]]], ids=["one", "two"])
def test_pockets_among_scattered_walls(device, rng, order, share, sources):
    walls = rng.random((400, 380)) < share
    walls[tuple(np.transpose(sources))] = False
    options = {"walls": walls, "order": order, "device": device}
    check_limits(needle(walls.shape), sources, [0.0003, 0.003, 0.02], **options)


@both_orders
@pytest.mark.parametrize("has_gate", [False, True])
@pytest.mark.parametrize("source", [[96, 56], [96, 60]], ids=["aside", "in sight of the edge"])
def test_a_slit_whose_far_side_may_be_reached_another_way(device, order, has_gate, source):
    walls = np.zeros((300, 200), bool)
    walls[99:102] = True
    walls[:, 60] = False
    walls[:, 170:] &= not has_gate
    options = {"walls": walls, "order": order, "device": device}
    check_limits(needle(walls.shape), source, [0.005, 0.02], **options)


@both_orders
def test_a_source_in_a_closet_leaves_all_else_to_steps(device, order):
    walls = np.zeros((400, 400), bool)
    walls[190:211, 190:211] = True
    walls[194:207, 194:207] = walls[:, 200] = False
    check_limits(needle(walls.shape), [200, 200], [0.005], walls=walls, order=order, device=device)


def test_second_order_does_not_feel_how_late_the_far_side_of_a_wall_is(device, rng):
    walls = np.zeros((300, 400), bool)
    walls[150, :380] = True
    turns = rng.uniform(0, np.pi, walls.shape)
    along = np.stack([np.cos(turns), np.sin(turns)], -1)
    metric = 9 * np.eye(2) - 8 * along[..., None] * along[..., None, :]
    check_limits(metric, [147.3, 60.2], [0.002, 0.01], walls=walls, device=device)


@all_media
@pytest.mark.parametrize("height", [30, 100])
def test_a_point_may_lean_on_far_higher_ones_behind_a_ridge(device, kind, height):
    cost = np.ones((64, 64))
    cost[:, 34:38] = np.multiply(height, [1, 3, 9, 3])
    metric = cost[..., None, None] ** 2 * needle(cost.shape, 3) if kind == "matrix" else cost
    drift = [0.58, 0.13] / cost[..., None] if kind == "drift" else None
    options = {"drift": drift, "spacing": [2, 0.7], "device": device}
    check_limits(metric, [32, 30], [0.01, 0.1, 0.3, 0.5, 0.54], **options)


@both_orders
def test_at_reads_cheap_corners_behind_costly_ones(device, rng, order):
    cost = rng.lognormal(0, 1.5, (30, 30, 30))
    at, options = rng.uniform(10, 20, (2000, 3)), {"order": order, "device": device}
    whole = distance(cost, [15, 15, 15], at=at, **options)
    nearest = distance(cost, [15, 15, 15], at=np.rint(at), **options)
    for limit in np.quantile(whole, [0.02, 0.1, 0.3]) + 1e-3:
        result = distance(cost, [15, 15, 15], at=at, limit=limit, **options)
        expected = np.where(np.maximum(whole, nearest) > limit, np.inf, whole)
        np.testing.assert_allclose(result, expected, atol=1e-9)


def test_a_band_may_be_narrower_than_the_costliest_steps(device):
    rng, grid = np.random.default_rng(2), (14, 14, 14, 14)
    cost, level = rng.lognormal(0, 1.5, grid), np.linalg.norm(places(grid) - 7, axis=-1) - 3
    whole = abs(signed_distance(level, cost, device=device))
    for limit in np.quantile(whole, [0.002, 0.005, 0.01, 0.02, 0.05]) + 1e-9:
        result = abs(signed_distance(level, cost, limit=limit, device=device))
        np.testing.assert_allclose(result, np.where(whole > limit, np.inf, whole), atol=1e-9)
