"""`geodesic.signed_distance`, and scikit-fmm's interface to it."""

import numpy as np
import pytest

import reference_fronts as exact
import reference_grid as reference
from zono.compat import skfmm
from zono.geodesic import signed_distance

LEVELS = {
    "distance": lambda moves, gaps, radius: gaps,
    "squares": lambda moves, gaps, radius: gaps * (gaps + 2 * radius),
    "tilted": lambda moves, gaps, radius: 1e-20 * gaps * np.exp(moves[..., 0] / 15),
}


def ball(grid, radius, centre=None):
    moves = exact.places(grid) - (np.divide(grid, 2) + 0.3 if centre is None else centre)
    return moves, exact.travel(moves) - radius


@pytest.mark.parametrize("level_of", LEVELS.values(), ids=LEVELS)
@pytest.mark.parametrize(
    ("grid", "radius", "centre"),
    [((60, 60), 8, None), ((90, 90), 30, None), ((30, 40), 12, [2.2, 5]), ((36,) * 3, 8, None)],
    ids=str,
)
def test_a_ball(device, dtype, level_of, grid, radius, centre):
    moves, gaps = ball(grid, radius, centre)
    cosines = moves[..., 0] / (gaps + radius)
    level = level_of(moves, gaps, radius).astype(dtype)
    result, carried = signed_distance(level, extend=cosines.astype(dtype), device=device)
    assert result.dtype == carried.dtype == dtype
    # The nearest point of the whole ball may lie outside the grid.
    feet = exact.places(grid) - moves * (gaps / (gaps + radius))[..., None]
    has_foot = np.all((feet >= 0) & (feet <= np.subtract(grid, 1)), axis=-1)
    errors, is_off_kink = abs(result - gaps) * has_foot, gaps + radius > 4
    assert errors[abs(gaps) <= 1].max() < 0.03
    assert errors[is_off_kink].max() < 0.15
    assert errors.max() < 0.5
    assert abs(carried - cosines)[has_foot & (gaps + radius > radius / 3)].max() < 1 / radius
    assert abs(signed_distance(gaps < 0, device=device) - gaps)[has_foot].max() < 0.75


def test_repeated_calls_hardly_move_the_set(device):
    level = gaps = ball((50, 50), 12)[1]
    for _ in range(10):
        level = signed_distance(level, device=device)
    assert abs(level - gaps)[abs(gaps) < 1].max() < 0.05


@pytest.mark.parametrize("order", [1, 2])
def test_a_plane_in_a_matrix_with_spacing(device, order):
    matrix, normal, spacing = reference.along([1, 0.6], 9), np.array([1, 0.0]), [0.5, 2]
    level = (exact.places((40, 60)) * spacing - 9.8) @ normal
    expected = level / np.sqrt(normal @ np.linalg.solve(matrix, normal))
    metric = np.tile(matrix, (40, 60, 1, 1))
    result = signed_distance(5 * level, metric, spacing=spacing, order=order, device=device)
    np.testing.assert_allclose(result[:, 20:40], expected[:, 20:40], atol=1e-3)


def test_zeros_walls_limits_and_no_zero_set(device):
    line = np.array([[2.0, 0, 1, 1, 1, 1]])
    assert signed_distance(line, 3.0, device=device)[0].tolist() == pytest.approx(
        [3, 0, 3, 6, 9, 12]
    )
    for options in ({"limit": 2.5}, {"walls": np.arange(6)[None] == 4}):
        result, carried = signed_distance(-line, extend=line + 7, device=device, **options)
        assert result[0].tolist() == pytest.approx([-1, 0, -1, -2, -np.inf, -np.inf])
        assert carried[0].tolist() == pytest.approx([7, 7, 7, 7, 0, 0])
    assert (signed_distance(np.ones((3, 3), bool), device=device) == -np.inf).all()


@pytest.mark.parametrize("order", [1, 2])
def test_batches_periods_and_limits_agree_with_plain_calls(device, rng, order):
    levels = np.array([ball((70, 90), radius)[1] for radius in (5, 20, 30)])
    costs, options = rng.uniform(1, 2, levels.shape), {"order": order, "periodic": True}
    shifted = [np.roll(array, (31, 44), (1, 2)) for array in (levels, costs)]
    results = signed_distance(*shifted, spatial_ndim=2, limit=6, device=device, **options)
    for level, cost, result in zip(
        levels, costs, np.roll(results, (-31, -44), (1, 2)), strict=True
    ):
        alone = signed_distance(level, cost, device=device, **options)
        np.testing.assert_allclose(result, np.where(abs(alone) > 6, alone * np.inf, alone), 1e-7)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"level": [[1, np.nan]]}, r"level\[0, 1\] is nan"),
        ({"level": [1, -1]}, "2 to 6 axes"),
        ({"extend": [[np.inf, 0]]}, r"extend\[0, 0\] is inf"),
        ({"extend": [[0, 0, 0]]}, "extend must have shape"),
        ({"metric": 0}, "must be positive"),
        ({"metric": np.ones((2, 2))}, "metric must be one number"),
    ],
)
def test_refuses(device, changes, message):
    with pytest.raises(ValueError, match=message):
        signed_distance(**{"level": [[1.0, -1]]} | changes, device=device)


def test_skfmm_on_a_line(device):
    phi = np.float32([-3, -1, 1, 3, 5])
    result = skfmm.distance(phi, 2, device=device)
    assert type(result) is np.ndarray
    assert result.dtype == np.float64
    assert result.tolist() == pytest.approx([-3, -1, 1, 3, 5])
    assert skfmm.distance(phi, [2], periodic=[True], device=device)[-1] == pytest.approx(1.25)
    assert skfmm.distance(phi, narrow=1, device=device).mask.tolist() == [1, 0, 0, 1, 1]
    assert skfmm.distance(phi, narrow=0.1, device=device).mask.all()
    times = skfmm.travel_time(phi, [2, 2, 2, -1, 2], device=device)
    assert times.tolist() == pytest.approx([0.75, 0.25, 0.25, None, None])
    walled = skfmm.distance(np.ma.masked_greater(phi, 4), device=device)
    assert walled.mask.tolist() == [0, 0, 0, 0, 1]


def test_skfmm_leaves_masked_speeds_out(device):
    gaps = ball((30, 30), 8)[1]
    speed = np.where(gaps < 0, 100, 2.0)
    result, carried = skfmm.extension_velocities(gaps, speed, ext_mask=gaps < 0, device=device)
    np.testing.assert_allclose(result, gaps, atol=0.5)
    np.testing.assert_allclose(carried, 2)


def test_skfmm_refuses_a_level_without_a_contour(device):
    with pytest.raises(ValueError, match="no zero contour"):
        skfmm.distance(np.ones((3, 3)), device=device)
    with pytest.raises(ValueError, match="speed must have phi's shape"):
        skfmm.travel_time([1, -1], [1, 1, 1], device=device)
