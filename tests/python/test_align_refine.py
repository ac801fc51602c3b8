"""`align.refine` and `align.Cloud`."""

import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reference_align as reference
from zono.align import Cloud, refine, rigid


@pytest.mark.parametrize("seed", range(4))
def test_views_and_rooms_from_ten_degrees_off(seed, device, rng):
    for pair in (reference.synthetic_pair(seed), reference.room_pair(seed)):
        guess = reference.guess_for(pair, rng)
        assert pair.is_solved_by(refine(pair.source, pair.target, guess, device=device))


@pytest.mark.parametrize("name", ["room", "apartment", "kinect_a", "kinect_b", "yard", "street"])
def test_real_scans_to_a_degree(name, device, rng, reference_data):
    source, target, pose = runpy.run_path(reference_data / "poses/workloads.py")["real_pair"](name)
    pair = reference.Pair(source, target, pose[:3, :3], pose[:3, 3])
    for result in (
        refine(source, target, reference.guess_for(pair, rng), device=device),
        rigid(source, target, device=device),
    ):
        assert np.less(pair.errors(result.rotation, result.translation), (1, 0.02)).all()


@pytest.mark.parametrize("seed", range(2))
def test_a_hall_to_millimetres(seed, device, reference_data):
    workloads = runpy.run_path(reference_data / "poses/workloads.py")
    source, target, pose = workloads["hall_pair"](seed, 20_000)
    pair = reference.Pair(source, target, pose[:3, :3], pose[:3, 3])
    for result in (
        refine(source, target, workloads["guess"](source, target, pose, seed), device=device),
        rigid(source, target, device=device),
    ):
        degrees, sizes = pair.errors(result.rotation, result.translation)
        assert degrees < 0.03
        assert sizes * reference.size_of(target) < 0.003


def test_a_moved_copy_to_rounding(device, rng):
    points = reference.boxes(rng)(5000)
    pair = reference.posed(points, points, rng, np.eye(3), np.zeros(3))
    result = refine(pair.source, points, reference.guess_for(pair, rng), device=device)
    np.testing.assert_allclose(pair.errors(result.rotation, result.translation), 0, atol=1e-6)


def test_a_scan_inside_a_larger_map(device, rng):
    pair = reference.room_pair(0)
    others = [reference.room_pair(1).target + np.array([15 * k, 0, 0]) for k in (-2, 1, 3, 40)]
    cloud = Cloud(np.concatenate([pair.target, *others]), device=device)
    assert pair.is_solved_by(refine(pair.source, cloud, reference.guess_for(pair, rng)))


def test_a_free_motion_stays_as_guessed(device, rng):
    source, target = reference.bare("corridor", rng), reference.bare("corridor", rng)
    guess = np.eye(4)
    guess[:3, 3] = 0.2, 0.03, -0.03
    result = refine(source, target, guess, check=False, device=device)
    np.testing.assert_allclose(result.translation, [0.2, 0, 0], atol=0.02)


def test_surfaces_that_are_not_found_are_refused(device):
    points = reference.synthetic_pair(0).target
    result = refine(points + 100, points, check=False, device=device)
    assert result.reason == "overlap"
    assert np.isfinite(result.transform).all()


def test_a_rounded_guess_is_made_rigid(device, rng):
    pair = reference.synthetic_pair(0)
    guess = reference.guess_for(pair, rng).round(4)
    rotation = refine(pair.source, pair.target, guess, device=device).rotation
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-14)


@pytest.mark.parametrize(
    "initial",
    [
        np.eye(3),
        1.01 * np.eye(4),
        np.diag([1, 1, -1, 1]),
        np.eye(4) + np.eye(4, k=-3),
        np.full((4, 4), np.nan),
    ],
)
def test_a_guess_must_be_rigid(initial, device):
    with pytest.raises(ValueError, match="initial"):
        refine(np.eye(3), np.eye(3), initial, device=device)


def numbers_of(result):
    figures = result.score, result.rival, result.overlap, result.rmse
    return np.r_[result.transform.ravel(), result.information.ravel(), figures]


def test_a_cloud_gives_the_bits_of_its_array(device, dtype, rng):
    pair = reference.synthetic_pair(0)
    source, target = pair.source.astype(dtype), pair.target.astype(dtype)
    overwritten = target.copy()
    cloud, guess = Cloud(overwritten, device=device), reference.guess_for(pair, rng).astype(dtype)
    overwritten[:] = 0
    assert len(cloud) == len(target)
    pairs = [(source, cloud), (Cloud(source, device=device), target)]
    pairs.append((source, pickle.loads(pickle.dumps(cloud))))
    for align in (rigid, lambda *clouds, **more: refine(*clouds, guess, **more)):
        expected = numbers_of(align(source, target, device=device))
        with ThreadPoolExecutor(3) as pool:
            for result in pool.map(align, *zip(*pairs, strict=True)):
                assert result.transform.dtype == dtype
                np.testing.assert_array_equal(numbers_of(result), expected)


def test_a_cloud_keeps_its_kind_of_array(library):
    cloud = Cloud(library.array(np.float32(reference.synthetic_pair(0).target)))
    np.testing.assert_allclose(library.numpy(refine(cloud, cloud).transform), np.eye(4), atol=1e-6)


def test_a_cloud_past_the_limit_is_refused_before_it_is_copied(device):
    with pytest.raises(ValueError, match=r"limit is 2\^31 - 1"):
        Cloud(np.broadcast_to(1.0, (2**31, 3)), device=device)


@pytest.mark.gpu
def test_clouds_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="source is on cpu and target is on cuda"):
        rigid(Cloud(np.eye(3)), Cloud(np.eye(3), device="cuda"))
