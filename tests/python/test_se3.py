"""Distances among poses and their index, against brute force."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial import transform

import reference_so3 as reference
from reference_so3 import TOLERANCE, uniform
from test_so3_index import assert_in_order
from zono.se3 import Index, distance


def even(n, seed):
    return np.c_[np.random.default_rng(seed).uniform(0, 10, (n, 3)), uniform(n, seed + 9)]


def along_a_path(n):
    t = np.linspace(0, 20, n)
    return np.c_[t, np.sin(t), 0 * t, 0 * t, 0 * t, np.sin(t / 2), np.cos(t / 2)]


SETS = {
    "even": lambda: even(3000, 0),
    "a few": lambda: even(20, 0),
    "one place": lambda: even(3000, 0) * [0, 0, 0, 1, 1, 1, 1],
    "one rotation": lambda: even(3000, 0) * [1, 1, 1, 0, 0, 0, 0] + [0, 0, 0, 0, 0.6, 0, 0.8],
    "a path": lambda: along_a_path(3000),
    "all equal": lambda: np.tile(even(1, 0), (1000, 1)),
    "a speck": lambda: 0.5 + 1e-9 * even(1000, 0),
    "far away": lambda: even(3000, 0) + np.array([4e5, 6e6, 0, 0, 0, 0, 0]),
    "with outliers": lambda: np.r_[even(2000, 0), even(3, 1) * [1e30, 1, 1e-30, 1, 1, 1, 1]],
}


def matrices_of(rows):
    matrices = np.tile(np.eye(4), (len(rows), 1, 1))
    matrices[:, :3, :3] = transform.Rotation.from_quat(rows[:, 3:]).as_matrix()
    matrices[:, :3, 3] = rows[:, :3]
    return matrices


def true_distance(p, q, weight=1.0, symmetry=None):
    shift = p[..., :3].astype(np.longdouble) - q[..., :3]
    angle = reference.distance(p[..., 3:], q[..., 3:], symmetry=symmetry)
    return (np.sqrt((shift * shift).sum(axis=-1)) + weight * angle).astype(float)


def slack(exact, dtype, weight=1.0):
    return weight * TOLERANCE[dtype] + 4 * np.finfo(dtype).eps * exact


def check(index, q, table, weight=1.0):
    dtype = index.dtype.type
    for k in (1, 7, 40, 300):
        distances, indices = index.query(q, k)
        assert (distances.dtype, distances.shape) == (dtype, (len(q), k))
        assert_in_order(distances, indices)
        count = min(k, len(index))
        assert np.isinf(distances[:, count:]).all()
        assert (indices[:, count:] == len(index)).all()
        distances, indices = distances[:, :count], indices[:, :count]
        assert (np.diff(np.sort(indices)) > 0).all()
        for exact in (np.sort(table)[:, :count], np.take_along_axis(table, indices, 1)):
            assert (abs(distances - exact) <= slack(exact, dtype, weight)).all()
    for radius in (0, np.quantile(table, 0.02), np.inf):
        distances, indices, starts = index.query_radius(q, radius)
        owners = np.repeat(np.arange(len(q)), np.diff(starts))
        counts = np.zeros(table.shape, int)
        np.add.at(counts, (owners, indices), 1)
        assert (counts >= (table + slack(table, dtype, weight) <= radius)).all()
        assert (counts <= (table - slack(table, dtype, weight) <= radius)).all()
        assert (np.lexsort((indices, distances, owners)) == np.arange(len(owners))).all()


@pytest.mark.parametrize("symmetry", [None, "O"])
@pytest.mark.parametrize(("weight", "origin"), [(1, 0), (1e-3, 1e6), (500, 0)])
def test_the_distance_from_near_to_far(weight, origin, symmetry, device, dtype):
    p = even(30, 0) + np.array([origin, 0, 0, 0, 0, 0, 0])
    q = p + np.logspace(-12, 3, 16)[:, None, None] * even(30, 1)
    p, q = p.astype(dtype), q.astype(dtype)
    found = distance(p, q, weight=weight, symmetry=symmetry, device=device)
    exact = true_distance(p, q, weight, symmetry)
    assert found.dtype == dtype
    assert (abs(found - exact) <= slack(exact, dtype, weight)).all()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_any_unit_of_length(unit, device):
    p, q = even(50, 0), even(300, 1)
    exact, scale = unit * true_distance(p[:, None], q), [unit] * 3 + [1] * 4
    found = distance(p[:, None] * scale, q * scale, weight=unit, device=device)
    np.testing.assert_allclose(found, exact, 1e-14)
    check(Index(q * scale, weight=unit, device=device), p * scale, exact, unit)


def test_all_forms_of_a_pose_agree(device):
    p, q = even(4, 0), even(4, 1)
    forms = [lambda rows: rows[:, [0, 1, 2, 6, 3, 4, 5]], matrices_of]
    if hasattr(transform, "RigidTransform"):
        forms.append(lambda rows: transform.RigidTransform.from_matrix(matrices_of(rows)))
    for form in forms:
        found = distance(form(p), matrices_of(q), scalar_first=True, device=device)
        np.testing.assert_allclose(found, true_distance(p, q), 1e-14)
        index = Index(form(p), scalar_first=True, device=device)
        index.add(form(q))
        assert index.query(form(q))[1].tolist() == [[4], [5], [6], [7]]
    assert distance(matrices_of(p)[0], q, device=device).shape == (4,)
    assert Index(p, device=device).query(np.eye(4), 2)[0].shape == (2,)


@pytest.mark.parametrize("name", SETS)
def test_the_index_against_brute_force(name, device, dtype):
    rows = SETS[name]().astype(dtype)
    chosen = rows[:: len(rows) // 20]
    q = np.r_[chosen, chosen + 1e-3 * even(len(chosen), 2), even(20, 1)].astype(dtype)
    check(Index(rows, device=device), q, true_distance(q[:, None], rows))


@pytest.mark.parametrize(("weight", "symmetry"), [(1e-4, None), (1e3, None), (5, "O"), (30, "C2")])
def test_the_index_with_weight_and_symmetry(weight, symmetry, device, dtype):
    rows, q = even(1500, 0).astype(dtype), even(30, 1).astype(dtype)
    index = Index(rows, weight=weight, symmetry=symmetry, device=device)
    check(index, q, true_distance(q[:, None], rows, weight, symmetry), weight)


def test_many_queries_of_many_rows(device):
    rows, q = np.float32(even(20_000, 0)), np.float32(even(9000, 1))
    distances, indices = Index(rows, device=device).query(q)
    np.testing.assert_allclose(distances[:, 0], true_distance(q, rows[indices[:, 0]]), 0, 3e-6)
    least = distance(q[::90, None], rows, device="cpu").min(axis=1)
    np.testing.assert_allclose(distances[::90, 0], least, 0, 3e-6)


def test_a_growing_index_answers_as_a_new_one_and_as_its_pickle(device, dtype):
    rows, q = even(4000, 0).astype(dtype), even(30, 1).astype(dtype)
    index = Index(rows[:0], weight=0.5, device=device)
    assert np.isinf(index.query(q)[0]).all()
    for row in rows[:300]:
        index.add(row)
    for batch in np.split(rows[300:], [1, 700, 720, 900, 3500]):
        index.add(batch)
    check(index, q, true_distance(q[:, None], rows, 0.5), 0.5)
    for other in (Index(rows, weight=0.5, device=device), pickle.loads(pickle.dumps(index))):
        np.testing.assert_array_equal(other.query(q, 9), index.query(q, 9))


def test_a_damaged_pickle_is_refused():
    stored = bytearray(pickle.dumps(Index(even(500, 0))))
    stored[len(stored) // 2] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(stored)


def test_threads_may_add_and_query(device):
    index = Index([], device=device)

    def work(seed):
        for row in even(150, seed):
            index.add(row)
            assert index.query(row)[0] < 1e-14

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(index) == 600


def test_every_kind_of_array(library):
    rows = np.float32(even(200, 0))
    _, indices = Index(library.array(rows)).query(library.array(rows[::-1].copy()))
    np.testing.assert_array_equal(library.numpy(indices)[::-1, 0], np.arange(200))


def with_entry(poses, place, value):
    poses[place] = value
    return poses


@pytest.mark.parametrize(
    ("poses", "message"),
    [
        (np.ones((5, 6)), r"\(\.\.\., 7\) or \(\.\.\., 4, 4\)"),
        (with_entry(even(500, 0), (300, 1), np.nan), r"\[300, 1\] is nan"),
        (with_entry(even(5, 0), np.s_[2, 3:], 0), r"\[2, .*zero"),
        (with_entry(matrices_of(even(5, 0)), (3, 3, 0), 0.5), r"\[3\] is no pose"),
        (with_entry(matrices_of(even(5, 0)), (4, 0, 3), np.inf), r"\[4\] is no pose"),
        (np.diag([1.0, 1, -1, 1]), "is no pose"),
    ],
)
def test_bad_poses_are_named_and_change_nothing(poses, message, device):
    index = Index(even(10, 0), device=device)
    for call in (index.add, index.query, lambda p: distance(p, np.eye(4), device=device)):
        with pytest.raises(ValueError, match=message):
            call(poses)
    assert len(index) == 10


@pytest.mark.parametrize("weight", [0, -1, np.inf, np.nan])
def test_the_weight_is_positive(weight):
    for call in (
        lambda: distance(np.eye(4), np.eye(4), weight=weight),
        lambda: Index([], weight=weight),
    ):
        with pytest.raises(ValueError, match="weight must be positive"):
            call()
