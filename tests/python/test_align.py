"""`align.rigid`."""

import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import reference_align as reference
from zono.align import rigid


def assert_proper(result):
    rotation, tolerance = result.rotation.astype(float), 50 * np.finfo(result.rotation.dtype).eps
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=tolerance)
    assert np.linalg.det(rotation) > 0
    expected = np.block([[result.rotation, result.translation[:, None]], [0, 0, 0, 1]])
    np.testing.assert_array_equal(result.transform, expected)
    assert np.isfinite(result.transform).all()
    assert 0 <= result.score <= 1


def test_solves_noisy_cluttered_partial_views(device):
    """`python -m benchmarks.alignment` tries all hundred on the CPU too."""
    pairs = [reference.synthetic_pair(seed) for seed in range(20 if device == "cpu" else 100)]
    results = [rigid(pair.source, pair.target, check=False, device=device) for pair in pairs]
    solved = [r.success and pair.is_solved_by(r) for pair, r in zip(pairs, results, strict=True)]
    assert np.mean(solved) >= 0.95


def test_solves_real_scans_that_overlap_by_half(device, rng, reference_data):
    pairs = list(reference.bunny_pairs(np.load(reference_data / "so3/bunny.npz"), rng, 0.5))
    assert len(pairs) == 30
    for pair in pairs:
        source, target = np.float32(pair.source), np.float32(pair.target)
        assert pair.is_solved_by(rigid(source, target, device=device))


@pytest.mark.parametrize("count", [4000, None])
@pytest.mark.parametrize("name", ["room", "apartment", "kinect_a", "kinect_b", "yard", "street"])
def test_solves_real_scans_of_uneven_density(name, count, device, rng, reference_data):
    scans = np.load(reference_data / "poses/scans.npz")
    source, target = (
        rng.permutation(scans[f"{name}_{role}"])[:count] * scans[f"{name}_unit"]
        for role in ("source", "target")
    )
    pose = scans[f"{name}_pose"]
    pair = reference.posed(source, target, rng, pose[:3, :3], pose[:3, 3])
    assert pair.is_solved_by(rigid(np.float32(pair.source), np.float32(pair.target), device=device))


@pytest.mark.parametrize(("seed", "rays"), [(0, 20_000), (1, 20_000), (2, 6000), (3, 4000)])
def test_solves_two_sweeps_of_a_lidar_in_a_hall(seed, rays, device, rng, reference_data):
    hall_pair = runpy.run_path(reference_data / "poses/workloads.py")["hall_pair"]
    source, target, pose = hall_pair(seed, rays)
    pair = reference.posed(source, target, rng, pose[:3, :3], pose[:3, 3])
    assert pair.is_solved_by(rigid(pair.source, pair.target, device=device))


@pytest.mark.parametrize("seed", range(4))
def test_a_dense_patch_and_repeats_do_not_hide_the_rest(seed, device):
    """Nine tenths of each scan lie on a small part of the surface, and not on the same."""
    rng = np.random.default_rng(seed)
    sample = (reference.boxes if seed % 2 else reference.bumpy_body)(rng)

    def scan():
        points = sample(100_000)
        is_near = np.linalg.norm(points - points[0], axis=1) < 0.3
        dense = rng.choice(points[is_near], 50_000) + rng.normal(0, 0.002, (50_000, 3))
        return rng.permutation(np.concatenate([points[:8000], dense, np.zeros((9000, 3))]))

    pair = reference.posed(scan(), scan(), rng, np.eye(3), np.zeros(3))
    assert pair.is_solved_by(rigid(pair.source, pair.target, device=device))


@pytest.mark.parametrize("clutter", [0, 0.05, 0.1, 0.2])
def test_clutter_does_not_take_over_the_voxels(clutter, device):
    for seed in (2, 3):
        pair = reference.synthetic_pair(seed, count=30_000, clutter=clutter)
        assert pair.is_solved_by(rigid(pair.source, pair.target, device=device))


@pytest.mark.parametrize("count", [40, 4096])
def test_a_copy_is_found_exactly(device, dtype, rng, count):
    points = reference.bumpy_body(rng)(count)
    pair = reference.posed(points, points, rng, np.eye(3), np.zeros(3))
    result = rigid(pair.source.astype(dtype), points.astype(dtype), check=count > 40, device=device)
    assert_proper(result)
    assert result.transform.dtype == dtype
    np.testing.assert_allclose(pair.errors(result.rotation, result.translation), 0, atol=1e-4)
    assert result.score == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("count", "depth"), [(6, 1), (100, 0)])
def test_a_tiny_or_flat_copy_is_found(device, rng, count, depth):
    points = rng.normal(size=(count, 3)) * [1, 0.6, depth]
    points[:, 1] += 0.4 * points[:, 0] ** 2 + 0.1 * points[:, 0] ** 3
    pair = reference.posed(points, points, rng, np.eye(3), np.zeros(3))
    assert pair.is_solved_by(rigid(pair.source, pair.target, check=False, device=device))


@pytest.mark.parametrize("count", [500, 3000])
def test_points_that_fill_a_volume_and_their_copy(device, rng, count):
    for points in (rng.random((count, 3)), rng.normal(size=(count, 3))):
        pair = reference.posed(points, points, rng, np.eye(3), np.zeros(3))
        result = rigid(pair.source, points, device=device)
        np.testing.assert_allclose(pair.errors(result.rotation, result.translation), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("unit", "offset", "dtype"),
    [(1e-200, 0, "d"), (1e200, 0, "d"), (3, 1e7, "d"), (1e-25, 0, "f"), (1e25, 1e3, "f")],
)
def test_any_unit_and_far_from_the_origin(device, unit, offset, dtype):
    pair = reference.synthetic_pair(0)
    shifts = offset * np.array([[1, -0.5, 0.3], [-0.2, 1, 1]])
    clouds = (unit * (np.array([pair.source, pair.target]) + shifts[:, None])).astype(dtype)
    result = rigid(*clouds, device=device)
    rotation = result.rotation.astype(float)
    translation = result.translation.astype(float) / unit + rotation @ shifts[0] - shifts[1]
    assert np.less(pair.errors(rotation, translation), (2, 0.02)).all()
    assert result.score > 0.3


def test_far_outliers_and_repeated_points_do_no_harm(device):
    pair = reference.synthetic_pair(2, count=1300, clutter=0)
    source = np.concatenate([pair.source] * 3 + [[[1e30, 0, 0]]])
    target = np.concatenate([[[0, -1e12, 1e12]], pair.target, np.zeros((2000, 3))])
    assert pair.is_solved_by(rigid(source, target, device=device))


def test_the_score_is_exact_and_sigma_changes_nothing_else(device, dtype):
    pair = reference.synthetic_pair(1, count=30_000)
    source, target = pair.source.astype(dtype), pair.target.astype(dtype)
    usual = rigid(source, target, device=device)
    assert pair.is_solved_by(usual)
    for sigma in (1e-300, 0.004, 0.5):
        result = rigid(source, target, sigma=sigma, device=device)
        np.testing.assert_array_equal(result.transform, usual.transform)
        expected = reference.score(source, target, result, max(sigma, 1e-100))
        assert result.score == pytest.approx(expected, abs=1e-10)
    assert rigid(source, target, device=device).score == usual.score


def test_the_default_sigma_is_a_twentieth_of_the_size(device):
    pair = reference.synthetic_pair(4, clutter=0)
    result = rigid(pair.source, pair.target, device=device)
    sigma = max(map(reference.size_of, (pair.source, pair.target))) / 20
    expected = reference.score(pair.source, pair.target, result, sigma)
    assert result.score == pytest.approx(expected, abs=0.003)


def test_a_million_points_with_a_far_outlier(device):
    pair = reference.synthetic_pair(6, count=1_100_000, clutter=0)
    target = np.concatenate([pair.target, [[1e15, 0, 0]]])
    result = rigid(pair.source, target, sigma=1e-3, device=device)
    assert pair.is_solved_by(result)
    assert result.score == pytest.approx(
        reference.score(pair.source[:20_000], target, result, 1e-3), abs=0.01
    )


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(3, 300), st.integers(3, 300)),
    st.tuples(*[st.sampled_from([0, 1e-9, 1])] * 3),
    st.booleans(),
)
def test_mirrored_flat_and_collinear_clouds_give_a_rotation(
    device, dtype, counts, stretch, is_coarse
):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 3)).round(0 if is_coarse else 9) * stretch
    mirrored = points * [-1, 1, 1] @ Rotation.random(rng=rng).as_matrix()
    source, target = points[: counts[0]].astype(dtype), mirrored[: counts[1]].astype(dtype)
    assert_proper(rigid(source, target, check=False, device=device))


def test_equal_points_are_laid_on_each_other(device):
    source, target = np.full((5000, 3), 2.0), np.full((200_000, 3), -1.0)
    result = rigid(source, target, sigma=1e-6, check=False, device=device)
    assert not result.success
    assert_proper(result)
    assert result.score == pytest.approx(1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": np.ones((2, 3))}, "source must have shape .* at least 3 points"),
        ({"target": np.ones((5, 2))}, "target must have shape"),
        ({"target": np.ones(3)}, "target must have shape"),
        ({"source": [[0, 0, 0], [1, 1, np.nan], [2, 0, 0]]}, r"source\[1, 2\] is nan"),
        ({"target": np.full((4, 3), np.inf)}, r"target\[0, 0\] is inf"),
        ({"source": np.broadcast_to(1.0, (2**31, 3))}, r"limit is 2\^31 - 1"),
        ({"sigma": 0}, "sigma must be positive"),
        ({"sigma": np.nan}, "sigma must be positive"),
    ],
)
def test_refuses(device, changes, message):
    with pytest.raises(ValueError, match=message):
        rigid(**{"source": np.eye(3), "target": np.eye(3)} | changes, device=device)


def test_every_kind_of_array(library):
    pair = reference.synthetic_pair(0)
    result = rigid(
        library.array(np.float32(pair.source.T)).T, library.array(np.float32(pair.target))
    )
    rotation, translation = library.numpy(result.rotation), library.numpy(result.translation)
    assert np.less(pair.errors(rotation, translation), (2, 0.02)).all()
    np.testing.assert_array_equal(library.numpy(result.transform)[:3, 3], translation)
