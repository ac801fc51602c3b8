"""`geodesic.distance` at second order, against distances that are known."""

import numpy as np
import pytest
from scipy import ndimage

import reference_fronts as exact
import reference_grid as reference
from zono.geodesic import distance

GRIDS = [(41, 50), (15, 17, 13), (7, 8, 6, 7), (5, 4, 5, 4, 5), (4, 4, 3, 4, 3, 4)]


def field_of(matrix, grid, dtype):
    return np.broadcast_to(np.asarray(matrix, dtype), (*grid, *np.shape(matrix)))


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize("spread", [0, 1.5])
def test_a_constant_diagonal_medium_is_exact(device, dtype, rng, grid, spread):
    spacing, costs = np.exp(rng.normal(0, spread, (2, len(grid))))
    between = rng.uniform(0, np.subtract(grid, 1))
    for source in (between, np.rint(between), np.zeros(len(grid))):
        moves = (exact.places(grid) - source) * spacing
        for metric, expected in (
            (np.full(grid, 3, dtype), 3 * exact.travel(moves)),
            (field_of(np.diag(costs**2), grid, dtype), exact.travel(moves * costs)),
        ):
            result = distance(metric, source, spacing=spacing, device=device)
            np.testing.assert_allclose(result, expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize("grid", GRIDS[:4], ids=str)
@pytest.mark.parametrize("row", [0, 3])
def test_a_face_of_sources_gives_a_flat_front(device, dtype, grid, row):
    mask, spacing = np.zeros(grid, bool), np.arange(len(grid), 0, -1) / 2
    mask[row] = True
    expected = spacing[0] * abs(np.indices(grid)[0] - row)
    result = distance(np.ones(grid, dtype), mask, spacing=spacing, device=device)
    np.testing.assert_allclose(result, expected, atol=1e-5 * expected.max())
    listed = distance(np.ones(grid, dtype), np.argwhere(mask), spacing=spacing, device=device)
    np.testing.assert_array_equal(listed, result)


@pytest.mark.parametrize("kind", ["matrix", "drift"])
def test_a_constant_matrix_or_current_is_exact_near_the_source(device, dtype, rng, kind):
    for angle in (0.4175, 0.497, 0.6, 0.69, *rng.uniform(0, 2 * np.pi, 8)):
        direction, source = np.array([np.cos(angle), np.sin(angle)]), rng.uniform(37, 43, 2)
        matrix = reference.along(direction, 100 if kind == "matrix" else 1)
        drift = 0.9 * direction if kind == "drift" else None
        moves = exact.places((81, 81)) - source
        expected, is_near = exact.travel(moves, matrix, drift), exact.travel(moves) <= 10
        result = distance(field_of(matrix, (81, 81), dtype), source, drift=drift, device=device)
        assert abs(result - expected).max() < 0.01 * expected.max()
        np.testing.assert_allclose(result[is_near], expected[is_near], rtol=1e-4)


def warped_plane(n, device):
    """The plane in curved coordinates."""
    x, y = np.moveaxis(exact.places((n + 1, n + 1)) / n, -1, 0)
    jacobian = np.zeros((n + 1, n + 1, 2, 2)) + np.diag([2, 1])
    jacobian[..., 0, 1] = 0.9 * np.cos(3 * y) + 0.8
    flat = np.stack([2 * x + 0.3 * np.sin(3 * y) + 0.8 * y, y], -1)
    result = distance(
        jacobian.swapaxes(2, 3) @ jacobian, [n // 2] * 2, spacing=1 / n, device=device
    )
    return result - exact.travel(flat - flat[n // 2, n // 2])


def whirlpool(n, device):
    """A rigid rotation about the source leaves the fronts round."""
    moves = exact.places((n + 1, n + 1)) / n - 0.5
    drift = moves[..., ::-1] * [-0.9, 0.9]
    cost = np.ones((n + 1, n + 1))
    result = distance(cost, [n // 2] * 2, spacing=1 / n, drift=drift, device=device)
    return result - exact.travel(moves)


@pytest.mark.parametrize("errors_of", [warped_plane, whirlpool])
def test_the_error_falls_faster_than_the_spacing(device, errors_of):
    coarse, fine = (
        abs(errors_of(n, device))[n // 5 : -n // 5, n // 5 : -n // 5].max() for n in (40, 160)
    )
    assert coarse > 6 * fine


@pytest.mark.parametrize(("n", "d", "tolerance"), [(101, 2, 3e-4), (41, 3, 1.5e-3)])
@pytest.mark.parametrize("fraction", [0, 0.3, 0.5])
def test_the_ramp_on_its_points_and_between(device, dtype, rng, n, d, tolerance, fraction):
    source, cost = np.add([n // 10] + [n // 2] * (d - 1), fraction), exact.ramp_cost(n, d)
    options = {"spacing": 1 / (n - 1), "device": device}
    expected = exact.ramp_time(n, source, exact.places(cost.shape))
    inside = int(0.8 * (n - 1))
    result = distance(cost.astype(dtype), source, **options)
    np.testing.assert_allclose(result[:inside], expected[:inside], atol=tolerance * expected.max())
    far = rng.uniform(0, [inside - 1] + [n - 1] * (d - 1), (300, d))
    at = np.concatenate([far, source + rng.uniform(-2, 2, (100, d)), [source]])
    read = distance(cost.astype(dtype), source, at=at, **options)
    np.testing.assert_allclose(
        read, exact.ramp_time(n, source, at), atol=tolerance * expected.max()
    )


@pytest.mark.parametrize("grid", [(100, 120), (30, 32, 34)], ids=str)
@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("tries", [1, 4, 60])
def test_scattered_sources(device, dtype, rng, grid, periodic, tries):
    period = np.array(grid) if periodic else None
    sources = exact.scattered(rng, grid, tries, period)
    at = rng.uniform(0, np.subtract(grid, 1), (2000, len(grid)))
    for points, options in ((exact.places(grid), {}), (at, {"at": at})):
        each = np.array([exact.travel(exact.shortest(points - s, period)) for s in sources])
        result, nearest = distance(
            np.ones(grid, dtype),
            sources,
            periodic=periodic,
            return_nearest=True,
            device=device,
            **options,
        )
        errors = abs(result - each.min(axis=0))
        assert errors.max() < 0.25
        assert errors.mean() < 0.02
        assert (np.take_along_axis(each, nearest[None], 0) - each.min(axis=0)).max() < 1


@pytest.mark.parametrize(("grid", "tolerance"), [((100, 120), 0.75), ((30, 32, 34), 1)], ids=str)
@pytest.mark.parametrize(("blur", "share"), [(0, 0.01), (0, 0.2), (3, 0.1)])
def test_a_mask_against_the_exact_transform(device, rng, grid, tolerance, blur, share):
    noise = ndimage.gaussian_filter(rng.normal(size=grid), blur)
    mask = noise < np.quantile(noise, share)
    expected = ndimage.distance_transform_edt(~mask)
    result, nearest = distance(1.0, mask, return_nearest=True, device=device)
    np.testing.assert_allclose(result, expected, atol=tolerance)
    assert mask.ravel()[nearest].all()
    feet = np.stack(np.unravel_index(nearest, grid), -1)
    assert (exact.travel(exact.places(grid) - feet) - expected).max() < 1


def test_a_head_wave_runs_along_a_faster_layer(device, dtype):
    cost, offsets = np.ones((60, 200), dtype), np.arange(200)
    cost[10:] = 1 / 3
    expected = np.minimum(offsets, offsets / 3 + 2 * 9.5 * np.sqrt(8 / 9))
    np.testing.assert_allclose(distance(cost, [0, 0], device=device)[0], expected, atol=0.5)


@pytest.mark.parametrize("grid", [(30, 30), (12, 12, 12)], ids=str)
@pytest.mark.parametrize("contrast", [1.3, 2, 3, 1000])
def test_rough_costs_leave_no_pit_and_no_short_cut(device, rng, grid, contrast):
    around = np.arange(3 ** len(grid)).reshape([3] * len(grid)) != 3 ** len(grid) // 2
    for blur in (0, 0, 0.7, 1.5):
        cost = np.where(ndimage.gaussian_filter(rng.normal(size=grid), blur) > 0, contrast, 1.0)
        source = rng.integers(grid)
        result = distance(cost, source, device=device)
        assert np.all(result >= 0.97 * exact.travel(exact.places(grid) - source))
        lowest = ndimage.minimum_filter(result, footprint=around, mode="constant", cval=np.inf)
        assert np.argwhere(lowest >= result).tolist() == [source.tolist()]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("direction", [(np.cos(0.6), np.sin(0.6)), (5, 1), (1, 0), (3, 1, 2)])
def test_long_offsets_do_not_jump_a_costly_row(device, dtype, order, direction):
    d = len(direction)
    grid = (41,) + (41 if d == 2 else 15,) * (d - 1)
    metric = field_of(reference.along(direction, 100), grid, dtype).copy()
    metric[20] = 1e12 * np.eye(d)
    result = distance(metric, [8] + [12] * (d - 1), spacing=2, order=order, device=device)
    assert result[21:].min() > 1e6
    assert result[21:].max() < 4e6


def test_the_distance_is_continuous_in_the_metric(device, rng):
    """Stencils change, and seeds come and go, as the matrices turn and stretch."""
    cost = np.exp(ndimage.gaussian_filter(rng.normal(size=(15, 15)), 1))[..., None, None]
    fields = [
        cost * reference.along([np.cos(t), np.sin(t)], 1 + 20 * t) for t in np.linspace(0, 1, 1500)
    ]
    results = distance(np.array(fields), np.tile([7.3, 6.8], (1500, 1, 1)), device=device)
    assert abs(np.diff(results[:, 4:11, 4:11], axis=0)).max() < 0.05
