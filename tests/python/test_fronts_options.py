"""The options of `geodesic.distance`, each against a plainer call."""

import numpy as np
import pytest

import reference_fronts as exact
import reference_grid as reference
import zono
from reference_grid import random_medium
from zono.geodesic import distance

GRIDS = [(45, 70), (13, 9, 18), (7, 6, 9, 5)]

both_orders = pytest.mark.parametrize("order", [1, 2])


all_media = pytest.mark.parametrize("kind", ["cost", "matrix", "drift"])


@both_orders
@all_media
def test_bits_repeat_on_any_number_of_threads(device, dtype, rng, order, kind):
    metric, drift = random_medium(rng, (150, 170), kind, dtype)
    options = {"drift": drift, "order": order, "return_nearest": True, "device": device}
    sources, threads = rng.uniform(0, 149, (5, 2)), zono.get_num_threads()
    first = distance(metric, sources, **options)
    try:
        for count in (1, 3, 7):
            zono.set_num_threads(count)
            np.testing.assert_array_equal(distance(metric, sources, **options), first)
    finally:
        zono.set_num_threads(threads)
    wide = distance(metric.astype(float), sources, **options | {"device": "cpu"})[0]
    np.testing.assert_allclose(first[0], wide, atol=1e-4 * wide.max())


@both_orders
@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_a_cost_is_its_matrix(device, rng, order, grid):
    cost, sources = rng.uniform(1, 3, grid), rng.uniform(0, 4, (2, len(grid)))
    options = {"spacing": rng.uniform(1, 2, len(grid)), "order": order, "device": device}
    matrices = cost[..., None, None] ** 2 * np.eye(len(grid))
    expected = distance(cost, sources, **options)
    np.testing.assert_allclose(distance(matrices, sources, **options), expected, rtol=1e-11)


def test_an_absent_source_changes_nothing_where_stencils_miss_a_cells_corners(device, rng):
    grid = 3, 4, 3
    for _ in range(40):
        factor = rng.normal(size=(3, 3))
        metric = np.exp(4 * rng.normal(size=(*grid, 1, 1))) * (factor @ factor.T + 0.01 * np.eye(3))
        source, options = rng.uniform(0, 2, 3), {"order": 1, "device": device}
        padded = distance(metric, [source, [0, 0, 0]], source_values=[0, np.inf], **options)
        np.testing.assert_array_equal(padded, distance(metric, source, **options))


def test_a_cost_is_its_matrix_where_a_wall_hides_a_term_at_the_edge(device):
    walls = np.zeros((8, 5, 6, 5), bool)
    walls[7, 4, 1, 0] = True
    options = {"spacing": [1.1, 1.56, 1.77, 1.49], "walls": walls, "device": device}
    matrices = np.broadcast_to(np.eye(4), (*walls.shape, 4, 4))
    expected = distance(np.ones(walls.shape), [3, 1, 3, 0], **options)
    np.testing.assert_allclose(distance(matrices, [3, 1, 3, 0], **options), expected, rtol=1e-11)


@pytest.mark.parametrize("grid", [(45, 70), (2, 33), (3, 9, 18), (1, 17), (9, 2, 3, 11)], ids=str)
@pytest.mark.parametrize("periodic", [False, True])
def test_no_axis_is_special(device, rng, grid, periodic):
    cost, spacing = rng.uniform(1, 1.5, grid), rng.uniform(1, 2, len(grid))
    sources = rng.uniform(0, np.subtract(grid, 1), (3, len(grid)))
    walls = rng.random(grid) < 0.05
    walls[tuple(np.rint(sources).astype(int).T)] = False
    options = {"periodic": periodic, "device": device}
    expected = distance(cost, sources, spacing=spacing, walls=walls, **options)
    found = distance(cost.T, sources[:, ::-1], spacing=spacing[::-1], walls=walls.T, **options)
    np.testing.assert_allclose(found.T, expected, rtol=1e-9)


def test_at_first_order_a_source_starts_the_corners_of_its_cell(device):
    result = distance(np.full((6, 6), 2.0), [2.25, 3.5], source_values=1, order=1, device=device)
    moves = exact.places((2, 2)) - [0.25, 0.5]
    np.testing.assert_allclose(result[2:4, 3:5], 1 + 2 * exact.travel(moves))


@both_orders
@all_media
@pytest.mark.parametrize("own_axes", [(), (2, 3), (2, 1), (1, 1)], ids=str)
def test_each_problem_of_a_batch_gives_what_it_gives_alone(device, rng, order, kind, own_axes):
    grid, batch = (19, 37), (2, 3)
    metrics, drifts = zip(
        *[random_medium(rng, grid, kind) for _ in np.ndindex(own_axes)], strict=True
    )
    shared = {
        "metric": np.reshape(metrics, (*own_axes, *metrics[0].shape)),
        "walls": (rng.random((*own_axes, *grid)) < 0.1) & (np.arange(37) > 10),
        "at": rng.uniform(0, 18, (*own_axes, 50, 2)),
    }
    if kind == "drift":
        shared["drift"] = np.reshape(drifts, (*own_axes, *grid, 2))
    sources, values = rng.uniform(0, 10, (*batch, 3, 2)), rng.random((*batch, 3))
    values[0, 1, 1:] = values[1, 2] = np.inf
    sources[0, 1, 1:] = -1
    options = {"order": order, "return_nearest": True, "device": device}
    results = distance(sources=sources, source_values=values, **shared, **options)
    for index in np.ndindex(batch):
        own = tuple(np.mod(index[: len(own_axes)], own_axes))
        present = np.isfinite(values[index])
        alone = distance(
            sources=sources[index][present],
            source_values=values[index][present],
            **{name: array[own] for name, array in shared.items()},
            **options,
        )
        np.testing.assert_allclose(results[0][index], alone[0], rtol=1e-11)
        np.testing.assert_array_equal(results[1][index], alone[1])


def test_a_batch_too_large_for_one_run(device, rng):
    cost, at = rng.uniform(1, 2, (3, 4)).astype(np.float32), [[2, 3], [0.5, 1]]
    sources = np.tile(rng.uniform(0, 2, (7, 1, 2)), (5000, 1, 1))
    result = distance(cost, sources, at=at, order=1, device=device)
    first = distance(cost, sources[:7], at=at, order=1, device=device)
    np.testing.assert_array_equal(result, np.tile(first, (5000, 1)))


def test_a_batch_of_masks_with_values(device, rng):
    masks, values = rng.random((3, 20, 25)) < 0.02, 3 * rng.random((3, 20, 25))
    results, nearest = distance(
        2.0, masks, source_values=values, spatial_ndim=2, return_nearest=True, device=device
    )
    for mask, own, result, labels in zip(masks, values, results, nearest, strict=True):
        expected, rows = distance(
            np.full(mask.shape, 2.0),
            np.argwhere(mask),
            source_values=own[mask],
            return_nearest=True,
            device=device,
        )
        np.testing.assert_array_equal(result, expected)
        np.testing.assert_array_equal(labels, np.flatnonzero(mask)[rows])


def test_a_metric_that_reads_both_ways_holds_matrices(device):
    metric = np.tile(4 * np.eye(2), (3, 3, 1, 1))
    assert distance(metric, np.zeros((3, 3, 1, 2)), device=device).shape == (3, 3, 3, 3)


@both_orders
@all_media
@pytest.mark.parametrize("grid", [(37, 70), (3, 21), (2, 9), (1, 9), (11, 20, 9)], ids=str)
def test_a_periodic_axis_has_no_seam(device, rng, order, kind, grid):
    (metric, drift), d = random_medium(rng, grid, kind), len(grid)
    source, at = np.full(d, 0.25), rng.uniform(0, np.subtract(grid, [0] + [1] * (d - 1)), (40, d))
    options = {"order": order, "periodic": [True] + [False] * (d - 1), "device": device}
    expected = distance(metric, source, drift=drift, **options)
    read = distance(metric, source, drift=drift, at=at, **options)

    source[0], at[:, 0] = (source[0] - 1) % grid[0], (at[:, 0] - 1) % grid[0]
    metric, drift = np.roll(metric, -1, 0), None if drift is None else np.roll(drift, -1, 0)
    result = distance(metric, source, drift=drift, **options)
    np.testing.assert_allclose(result, np.roll(expected, -1, 0), rtol=1e-9)
    np.testing.assert_allclose(distance(metric, source, drift=drift, at=at, **options), read, 1e-9)


@both_orders
def test_a_current_is_in_units_of_the_spacing_and_leads_from_the_source(device, order):
    options = {"spacing": [3, 0.5], "drift": [0, 0.25], "order": order, "device": device}
    result = distance(np.full((1, 21), 2.0), [0, 10], **options)
    np.testing.assert_allclose(result[0, [0, 20]], [5 / 0.25, 5 / 0.75], rtol=1e-9)


@both_orders
def test_reading_at_points_gives_the_field_and_respects_walls(device, rng, order):
    cost, walls = rng.uniform(1, 2, (12, 12)), np.indices((12, 12)).sum(axis=0) == 11
    options = {"walls": walls, "order": order, "return_nearest": True, "device": device}
    sources, values = [[1, 2], [3.5, 4], [10, 9]], [0, 1, 100]
    field, nearest = distance(cost, sources, source_values=values, **options)
    at = reference.all_points((12, 12))
    read, labels = distance(cost, sources, source_values=values, at=at, **options)
    np.testing.assert_array_equal(read, field.ravel())
    np.testing.assert_array_equal(labels, nearest.ravel())
    beside, _ = distance(
        cost, sources, source_values=values, at=[[5.4, 5.4], [5.4, 5.6]], **options
    )
    assert abs(beside[0] - field[5, 5]) < 2
    assert beside[1] == np.inf


@both_orders
def test_labels_go_round_walls_and_skip_beaten_sources(device, order):
    walls = np.zeros((40, 40), bool)
    walls[20, :36] = True
    walls[:3, 2] = walls[2, :3] = True
    sources, values = [[19, 5], [39, 5], [10, 5]], [0, 0, 50]
    result, nearest = distance(
        np.ones((40, 40)),
        sources,
        walls=walls,
        source_values=values,
        order=order,
        return_nearest=True,
        device=device,
    )
    assert nearest.dtype == np.int64
    np.testing.assert_array_equal(nearest < 0, np.isinf(result))
    assert (nearest[3:20, :30] == 0).all()
    assert (nearest[21:, :30] == 1).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sources": [[0, 3.5]]}, r"sources\[0, 1\] is 3.5, but must be in the grid"),
        ({"sources": [[3, 0]], "periodic": True}, r"sources\[0, 0\] is 3"),
        ({"sources": [[np.nan, 0]]}, r"sources\[0, 0\] is nan"),
        ({"sources": [[0.6, 0.6]], "walls": np.eye(3, 4)}, r"sources\[0\] lies on a wall"),
        ({"sources": np.eye(3, 4, 1, bool), "walls": np.eye(3, 4, 1)}, r"sources\[0, 1\] lies on"),
        ({"sources": np.zeros((2, 3, 4), bool)}, "spatial_ndim"),
        ({"sources": np.zeros((3, 4), bool), "source_values": [1, 2]}, "source_values"),
        ({"sources": np.zeros((2, 1, 2)), "metric": np.ones((3, 3, 4))}, "batch axes"),
        ({"metric": 1.0}, "metric must have 2 axes"),
        ({"source_values": -np.inf}, "source_values.* is -inf"),
        ({"order": 3}, "order must be"),
        ({"limit": np.nan}, "limit must be"),
        ({"periodic": [True] * 3}, "periodic must be one flag"),
        ({"drift": [0.6, 0.8]}, r"the drift at \[0, 0\] is too strong"),
        ({"drift": np.eye(3, 4, 2)[..., None] * [0, 2]}, r"the drift at \[0, 2\] is too strong"),
        ({"drift": [0, np.nan]}, r"drift\[1\] is nan"),
        ({"drift": np.zeros((4, 2))}, "drift"),
        ({"at": [[0, 0], [2.5, 0]]}, r"at\[1, 0\] is 2.5, but must be in the grid"),
        ({"at": np.zeros((2, 5, 2))}, "at must have shape"),
        ({"limit": 0.5, "metric": np.pad([[1.0]], (0, 99), constant_values=np.nan)}, "is nan"),
    ],
)
def test_refuses(device, changes, message):
    with pytest.raises(ValueError, match=message):
        distance(**{"metric": np.ones((3, 4)), "sources": [[0, 0]]} | changes, device=device)


def test_a_current_is_not_read_on_walls(device):
    walls = np.eye(5, dtype=bool)[::-1]
    drift = np.where(walls[..., None], np.nan, [0.1, 0.2])
    assert np.isfinite(
        distance(np.ones((5, 5)), [0, 0], walls=walls, drift=drift, device=device)[0, 3]
    )


def test_empty_batches_and_no_positions(device):
    assert distance(np.ones((3, 4)), np.zeros((0, 1, 2)), device=device).shape == (0, 3, 4)
    assert distance(np.ones((3, 4)), [0, 0], at=np.zeros((0, 2)), device=device).shape == (0,)
