"""`geodesic.paths`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import reference_grid as reference
from zono.geodesic import distance, paths


def checked_paths(metric, sources, tips, device, walls=None, spacing=1.0):
    field = distance(metric, sources, walls=walls, spacing=spacing, device=device)
    found = paths(field, metric, tips, spacing=spacing, device=device)
    for tip, path in zip(np.asarray(tips), found, strict=True):
        assert path.dtype == metric.dtype
        if np.isinf(field[tuple(np.rint(tip).astype(int))]):
            assert path.shape == (0, field.ndim)
            continue
        np.testing.assert_allclose(path[0], tip, rtol=1e-7)
        assert path[-1].tolist() in np.asarray(sources).tolist()
        assert np.abs(np.diff(path, axis=0)).max(initial=0) <= 1
        for rounded in (np.floor(path + 0.5), np.ceil(path - 0.5)):
            assert np.isfinite(field[tuple(rounded.astype(int).T)]).all()
    return field, found


@pytest.mark.parametrize(("ratio", "tolerance"), [(1, 1.5), (25, 3.0)])
def test_paths_of_a_constant_metric_are_straight(device, dtype, ratio, tolerance):
    metric = np.tile(reference.along([2, 1], ratio).astype(dtype), (161, 161, 1, 1))
    angles = np.linspace(0, 2 * np.pi, 29)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    _, found = checked_paths(metric, [[80, 80]], 80 + 70 * directions, device)
    for (x, y), path in zip(directions, found, strict=True):
        assert np.abs((path - 80) @ [y, -x]).max() < tolerance


def test_a_path_of_the_hyperbolic_plane_is_an_arc(device):
    spacing = np.array([0.01, 0.005])
    heights = 0.5 + spacing[1] * np.arange(250)
    cost = np.tile(1 / heights, (201, 1))
    _, [path] = checked_paths(cost, [[0, 100]], [[200, 100]], device, spacing=spacing)
    np.testing.assert_allclose(np.hypot(*(path * spacing - [1, -0.5]).T), 2**0.5, atol=0.02)


def test_a_path_is_about_as_long_as_the_distance(device, rng):
    metric = reference.bumps(800, 2)
    tips = rng.integers(800, size=(30, 2))
    field, found = checked_paths(metric, [[400, 400]], tips, device)
    for tip, path in zip(tips, found, strict=True):
        steps, middles = np.diff(path, axis=0), np.rint((path[1:] + path[:-1]) / 2).astype(int)
        lengths = np.sqrt(np.einsum("ni,nij,nj->n", steps, metric[tuple(middles.T)], steps))
        assert lengths.sum() == pytest.approx(field[tuple(tip)], rel=0.04)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.sampled_from([(30, 37), (40, 3), (9, 10, 11), (5, 6, 5, 6), (3, 4, 3, 4, 3, 3)]),
)
def test_every_path_ends_on_a_source(device, dtype, seed, grid):
    rng = np.random.default_rng(seed)
    walls = rng.random(grid) < rng.choice([0, 0.05, 0.35])
    sources = rng.choice(np.argwhere(~walls), 2, replace=False)
    direction = rng.normal(size=len(grid))
    metric = reference.random_field(rng, grid, 100, rng.choice([0, 3]))
    metric += rng.choice([0, 1]) * reference.along(direction, 300)
    between = rng.uniform(0, np.subtract(grid, 1), (20, len(grid)))
    tips = np.concatenate([reference.all_points(grid)[::5], between])
    checked_paths(metric.astype(dtype), sources, tips, device, walls)


def test_a_long_maze(device):
    walls = np.zeros((101, 100), bool)
    walls[1::2] = True
    walls[1::4, -1] = walls[3::4, 0] = False
    field, [path] = checked_paths(np.ones(walls.shape), [[0, 0]], [[100, 99]], device, walls)
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).sum() == pytest.approx(field[-1, -1], 0.02)


def test_a_path_ends_only_where_equal_values_lead_to_no_lower_one(device, rng):
    tips, box = reference.all_points((20, 20)), np.ones((3, 3), bool)
    for field in (rng.random((20, 20)), rng.integers(6, size=(20, 20)), np.zeros((20, 20))):
        for path in paths(field, np.ones((20, 20)), tips, device=device):
            end = tuple(path[-1].astype(int))
            assert tuple(path[-1]) == end
            plateaus, _ = ndimage.label(field == field[end], box)
            assert (
                field[ndimage.binary_dilation(plateaus == plateaus[end], box)].min() == field[end]
            )


@pytest.mark.parametrize("thickness", [1, 6])
@pytest.mark.parametrize("epsilons", [1e-3, 1, 30])
def test_a_path_follows_a_road_on_which_distances_round_to_one_number(
    device, dtype, thickness, epsilons
):
    cost = np.ones((60, 200), dtype)
    cost[50 : 50 + thickness] = epsilons * np.finfo(dtype).eps
    _, [path] = checked_paths(cost, [[5, 5]], [[49 + thickness, 190]], device)
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).sum() < 235


def test_a_path_follows_a_free_line_of_long_offsets(device):
    metric = np.tile(np.eye(2, dtype=np.float32), (40, 80, 1, 1))
    metric[np.arange(5, 38), 2 * np.arange(5, 38)] = 1e-18 * reference.along([1, 2], 1000)
    checked_paths(metric, [[0, 15]], [[37, 74]], device)


@pytest.mark.parametrize("grid", [(40, 50), (9, 14, 11)], ids=str)
def test_a_plateau_is_crossed_by_the_fewest_steps(device, rng, grid):
    field = np.ones(grid)
    field[(4,) * len(grid)] = 0
    tips = rng.integers(grid, size=(30, len(grid)))
    for tip, path in zip(tips, paths(field, np.ones(grid), tips, device=device), strict=True):
        assert path[-1].tolist() == [4] * len(grid)
        assert np.abs(np.diff(path, axis=0)).max(axis=1, initial=0).sum() <= abs(tip - 4).max() + 1


@pytest.mark.parametrize("source", [(50, 50), (50.3, 49.6), (20.5, 20.5, 19.2)], ids=str)
def test_with_their_source_paths_are_straight_and_end_on_it(device, dtype, rng, source):
    d = len(source)
    cost = np.ones((101, 101) if d == 2 else (41,) * 3, dtype)
    tips = rng.uniform(0, len(cost) - 1, (40, d))
    found = paths(distance(cost, source, device=device), cost, tips, sources=source, device=device)
    for tip, path in zip(tips, found, strict=True):
        assert path[-1].tolist() == np.array(source, dtype).tolist()
        direction = (tip - source) / np.linalg.norm(tip - source)
        aside = path - source - np.outer((path - source) @ direction, direction)
        assert np.linalg.norm(aside, axis=1).max() < 0.25


@pytest.mark.parametrize("drift", [None, [0.5, -0.7]])
def test_a_periodic_path_ends_on_an_image_and_a_current_leaves_it_straight(device, drift):
    options = {"periodic": [True, False], "drift": drift, "device": device}
    field = distance(np.ones((80, 40)), [1.5, 20], **options)
    [path] = paths(field, 1.0, [70, 8], sources=[1.5, 20], **options)
    assert path[-1].tolist() == [81.5, 20]
    assert np.abs(np.diff(path, axis=0)).max() <= 1
    assert np.abs((path - [70, 8]) @ [12, -11.5]).max() / np.hypot(12, 11.5) < 0.5


@pytest.mark.parametrize("order", [1, 2])
def test_every_path_finds_a_source_between_points_against_a_current(device, rng, order):
    metric, sources = reference.random_field(rng, (40, 45), 100), rng.uniform(0, 39, (4, 2))
    options = {"drift": [0.6, 0.5], "spacing": [1, 0.7], "device": device}
    field = distance(metric, sources, order=order, **options)
    for path in paths(field, metric, reference.all_points((40, 45)), sources=sources, **options):
        assert path[-1].tolist() in sources.tolist()


def test_paths_end_on_a_mask_or_name_the_tip_that_does_not(device):
    mask = np.zeros((90, 90), bool)
    mask[10:50, 10:50] = mask[80, 80] = True
    field, tips = distance(1.0, mask, device=device), [[30, 70], [89, 89]]
    ends = [path[-1].tolist() for path in paths(field, 1.0, tips, sources=mask, device=device)]
    assert ends == [[30, 49], [80, 80]]
    with pytest.raises(ValueError, match=r"tips\[1\] leads down to a point where there is none"):
        paths(field, 1.0, tips, sources=[30, 49], device=device)


def test_what_lies_far_from_the_way_is_not_read(device):
    cost = np.ones((300, 300))
    field = distance(cost, [5, 5], device=device)
    cost[150:] = field[150:] = np.nan
    assert paths(field, cost, [20, 280], device=device)[0][-1].tolist() == [5, 5]


def test_no_tips_and_a_tip_on_the_source(device):
    cost = np.ones((4, 5))
    field = distance(cost, [1, 2])
    assert paths(field, cost, [], device=device) == []
    assert [path.tolist() for path in paths(field, cost, [1, 2], device=device)] == [[[1, 2]]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tips": [[0, 3.5]]}, r"tips\[0, 1\] is 3.5, but must be in the grid"),
        ({"tips": [[np.nan, 0]]}, r"tips\[0, 0\] is nan"),
        ({"tips": [[0, 0, 0]]}, "tips have 3 coordinates"),
        ({"distance": np.ones((4, 3))}, "distance must have shape"),
        ({"distance": np.full((3, 4), np.nan)}, r"distance\[0, 0\] is nan"),
        ({"metric": -np.ones((3, 4))}, "must be positive"),
    ],
)
def test_refuses(device, changes, message):
    arguments = {"distance": np.ones((3, 4)), "metric": np.ones((3, 4)), "tips": [[0, 0]]}
    with pytest.raises(ValueError, match=message):
        paths(**arguments | changes, device=device)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("limit", [3, 8, 30])
def test_a_limit_cuts_no_path_short(device, rng, order, limit):
    """The points within it are a thin ellipse, which only long offsets join."""
    for angle in rng.uniform(0, np.pi, 6):
        matrix = reference.along([np.cos(angle), np.sin(angle)], 100)
        metric = np.broadcast_to(matrix, (40, 40, 2, 2))
        for source in ([20, 20], rng.uniform(15, 25, 2)):
            field = distance(metric, source, limit=limit, order=order, device=device)
            tips = np.argwhere(np.isfinite(field))
            ends = [path[-1] for path in paths(field, metric, tips, sources=source, device=device)]
            np.testing.assert_allclose(np.reshape(ends, (-1, 2)) - source, 0, atol=1e-9)


def test_a_late_source_beside_a_wall_is_still_an_end(device, rng):
    walls = np.zeros((40, 40), bool)
    walls[20] = True
    metric = np.broadcast_to(reference.along([np.cos(0.6), np.sin(0.6)], 100), (40, 40, 2, 2))
    sources = [[5, 5], [21, 25]]
    for start in range(20, 60, 2):
        field = distance(metric, sources, source_values=[0, start], walls=walls, device=device)
        [path] = paths(field, metric, [[35, 10]], device=device)
        assert path[-1].tolist() == sources[1]


@pytest.mark.parametrize("grid", [(3, 40), (12, 12), (2, 12, 12)], ids=str)
def test_paths_lead_from_seeds_at_the_edge_to_a_source_between_points(device, rng, grid):
    for _ in range(10):
        costs = np.exp(1.5 * ndimage.gaussian_filter(rng.normal(size=grid), 1))[..., None, None]
        metric = costs * reference.along(rng.normal(size=len(grid)), 100)
        source = rng.uniform(0, np.subtract(grid, 1))
        field = distance(metric, source, device=device)
        found = paths(field, metric, np.argwhere(field < np.inf), sources=source, device=device)
        np.testing.assert_allclose([path[-1] - source for path in found], 0, atol=1e-9)
