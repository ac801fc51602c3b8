"""What `rigid` and `refine` vouch for, and what they refuse."""

import pickle
import re

import numpy as np
import pytest
from scipy.spatial import cKDTree

import reference_align as reference
from zono import AlignmentError
from zono.align import refine, rigid


def bare_pair(shape, rng):
    scans = reference.bare(shape, rng), reference.bare(shape, rng)
    return reference.posed(*scans, rng, np.eye(3), np.zeros(3))


@pytest.mark.parametrize("shape", ["plane", "sphere", "pipe", "corridor", "corner"])
def test_a_free_motion_is_sliding(shape, device, rng):
    pair = bare_pair(shape, rng)
    assert rigid(pair.source, pair.target, check=False, device=device).reason == "sliding"
    guess = reference.guess_for(pair, rng, 2, 0.02)
    assert refine(pair.source, pair.target, guess, check=False, device=device).reason == "sliding"


def test_a_bare_box_is_ambiguous_unless_guessed(device, rng):
    pair = bare_pair("box", rng)
    result = rigid(pair.source, pair.target, check=False, device=device)
    assert (result.success, result.reason) == (False, "ambiguous")
    assert 0.8 <= result.rival <= 1
    result = refine(pair.source, pair.target, reference.guess_for(pair, rng), device=device)
    assert pair.is_solved_by(result)
    assert (result.success, result.reason, result.rival) == (True, "", 0)


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_scenes_and_other_units_are_refused(seed, device):
    room, body = reference.room_pair(seed, 6000), reference.synthetic_pair(seed)
    for source, target in [
        (room.source, reference.room_pair(seed + 10, 6000).target),
        (body.source, reference.synthetic_pair(seed + 10).target),
        (room.source, 1000 * room.target),
        (25.4 * body.source, body.target),
    ]:
        assert not rigid(source, target, check=False, device=device).success


def test_views_that_share_little_are_right_or_refused(device):
    pairs = [reference.synthetic_pair(seed, common=0.3) for seed in range(20)]
    results = [rigid(pair.source, pair.target, check=False, device=device) for pair in pairs]
    pairs_and_results = zip(pairs, results, strict=True)
    assert sum(r.success and not pair.is_solved_by(r) for pair, r in pairs_and_results) <= 1


def test_the_error_holds_the_pose_and_says_what_to_do(device, rng):
    points = reference.bare("sphere", rng)
    with pytest.raises(AlignmentError, match=r"same units.*check=False") as raised:
        rigid(points, 1000 * points, device=device)
    sizes = re.search(r"size is (\S+) and the target's (\S+)", str(raised.value)).groups()
    np.testing.assert_allclose(np.float64(sizes), [1, 1000], 0.01)
    assert isinstance(raised.value, RuntimeError)
    unchecked = rigid(points, 1000 * points, check=False, device=device)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert error.result.reason == "overlap"
        np.testing.assert_array_equal(error.result.transform, unchecked.transform)


def test_sigma_sets_overlap_and_rmse_but_not_the_verdict(device, dtype):
    pair = reference.synthetic_pair(1)
    source, target = pair.source.astype(dtype), pair.target.astype(dtype)
    usual, result, narrow = (
        rigid(source, target, sigma=sigma, device=device) for sigma in (None, 0.03, 1e-12)
    )
    gaps = cKDTree(target).query(source @ result.rotation.T.astype(float) + result.translation)[0]
    assert result.overlap == pytest.approx(np.mean(gaps <= 0.03), abs=1e-7)
    assert result.rmse == pytest.approx(np.sqrt(np.mean(gaps[gaps <= 0.03] ** 2)), 1e-6)
    assert (narrow.overlap, narrow.rmse, narrow.success) == (0, np.inf, True)
    assert narrow.rival == usual.rival
    np.testing.assert_array_equal(narrow.information, usual.information)


def test_the_information_is_weak_along_a_corridor(device, rng):
    source, target = (reference.bare("corridor", rng) + np.array([50, -20, 7]) for _ in range(2))
    information = refine(source, target, check=False, device=device).information
    np.testing.assert_array_equal(information, information.T)
    strengths, motions = np.linalg.eigh(information)
    assert 0 <= strengths[0] < 0.1 * strengths[1]
    assert abs(motions[3, 0]) > 0.99


def test_the_information_predicts_the_error(device):
    """The squared error in its metric would have a mean of 6 if all residuals were independent."""
    squares = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        source, target = reference.bare("box", rng), reference.bare("box", rng)
        result = refine(source, target, device=device)
        centroid, skew = source.mean(axis=0), (result.rotation - result.rotation.T) / 2
        shift = result.rotation @ centroid + result.translation - centroid
        error = np.r_[skew[[2, 0, 1], [1, 2, 0]], shift]
        squares.append(error @ result.information @ error)
    assert 2 < np.mean(squares) < 30
