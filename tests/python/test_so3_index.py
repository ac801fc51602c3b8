"""The index of rotations, against brute force."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import reference_so3 as reference
import shell
from reference_so3 import TOLERANCE, clustered, uniform
from zono.so3 import Index, cdist, distance, grid


def on_circle(n):
    angles = np.linspace(0, np.pi, n)
    return np.stack([np.sin(angles), 0 * angles, 0 * angles, np.cos(angles)], axis=1)


def converging(n):
    """Trajectories whose steps halve."""
    return uniform(n // 30, 3).repeat(30, 0) + uniform(n, 4) * 0.5 ** (np.arange(n)[:, None] % 30)


SETS = {
    "even": lambda: uniform(6000, 0),
    "a few": lambda: uniform(50, 0),
    "a hundred": lambda: uniform(100, 0),
    "a hundred, with both signs": lambda: np.concatenate([uniform(100, 0), -uniform(100, 0)]),
    "clustered": lambda: clustered(6000, 3),
    "half of space": lambda: uniform(6000, 0) + np.array([0, 0, 0, 0.5]),
    "one speck": lambda: 0.5 + 1e-9 * uniform(3000, 0),
    "specks in specks": lambda: (
        [0, 0, 0.6, 0.8] + uniform(3000, 0) * 1e-3 ** (2 + np.arange(3000)[:, None] % 4)
    ),
    "all equal": lambda: np.tile([0.5, -0.5, 0.5, 0.5], (3000, 1)),
    "each thrice": lambda: np.tile(uniform(1000, 0), (3, 1)) * np.repeat([1, -2, 4], 1000)[:, None],
    "a circle": lambda: on_circle(3000),
    "borders of charts": lambda: np.random.default_rng(0).choice([-1, 1, 1, 0.3], (3000, 4)),
    "converging": lambda: converging(6000),
}


def queries_for(rows):
    chosen = rows[:: max(len(rows) // 60, 1)]
    nearby = chosen + 1e-3 * uniform(len(chosen), 9)
    return np.concatenate([uniform(100, 1), chosen, nearby, np.eye(4), -np.ones((1, 4))])


def assert_in_order(distances, indices):
    is_tied = distances[..., 1:] == distances[..., :-1]
    is_later = (indices[..., 1:] > indices[..., :-1]) | np.isinf(distances[..., 1:])
    assert ((distances[..., 1:] > distances[..., :-1]) | (is_tied & is_later)).all()


def check_nearest(index, q, k, table):
    distances, indices = index.query(q, k)
    tolerance, count = TOLERANCE[index.dtype.type], min(k, len(index))
    assert (distances.dtype, indices.dtype) == (index.dtype, np.int64)
    assert distances.shape == indices.shape == (len(q), k)
    assert_in_order(distances, indices)
    assert np.isinf(distances[:, count:]).all()
    assert (indices[:, count:] == len(index)).all()
    distances, indices = distances[:, :count], indices[:, :count]
    assert (np.diff(np.sort(indices)) > 0).all()
    assert (abs(distances - np.sort(table)[:, :count]) <= tolerance).all()
    assert (abs(distances - np.take_along_axis(table, indices, 1)) <= tolerance).all()


def check_radius(index, q, radius, table):
    distances, indices, starts = index.query_radius(q, radius)
    tolerance = TOLERANCE[index.dtype.type]
    assert (starts.dtype, starts[0], starts[-1]) == (np.int64, 0, len(indices))
    owners = np.repeat(np.arange(len(q)), np.diff(starts))
    counts = np.zeros(table.shape, int)
    np.add.at(counts, (owners, indices), 1)
    assert (counts >= (table <= radius - tolerance if radius < np.pi else 1)).all()
    assert (counts <= (table <= radius + tolerance)).all()
    assert (distances.astype(float) <= radius).all()
    assert (abs(distances - table[owners, indices]) <= tolerance).all()
    assert (np.lexsort((indices, distances, owners)) == np.arange(len(owners))).all()


def table_of(q, rows, **options):
    """By `cdist` in float64, which its own tests hold against the reference."""
    return cdist(q.astype(np.float64), rows.astype(np.float64), device="cpu", **options)


@pytest.mark.parametrize("name", SETS)
def test_against_brute_force(name, device, dtype):
    rows = SETS[name]().astype(dtype)
    q = queries_for(rows).astype(dtype)
    index, table = Index(rows, device=device), table_of(q, rows)
    for k in (1, 2, 4, 8, 13, 20, 32, 33, 120):
        check_nearest(index, q, k, table)
    check_nearest(index, q[::20], len(rows) + 2, table[::20])
    for radius in (0, 0.002, 0.3):
        check_radius(index, q, radius, table)
    for radius in (2.5, np.pi, np.inf):
        check_radius(index, q[::20], radius, table[::20])


def turned_group(name, dtype):
    turn = Rotation.from_rotvec([0.3, -0.8, 0.5])
    return (turn * Rotation.create_group(name) * turn.inv()).as_quat().astype(dtype)


SYMMETRIES = {name: name for name in ("C2", "C12", "D2", "D6", "T", "O", "I", "D60")}
SYMMETRIES |= {"turned": turned_group("D4", float), "inexact": turned_group("O", np.float32)}


@pytest.mark.parametrize("symmetry", SYMMETRIES)
@pytest.mark.parametrize(("name", "side"), [("even", "right"), ("clustered", "left")])
def test_symmetry_names_each_row_once(symmetry, name, side, device, dtype):
    options = {"symmetry": SYMMETRIES[symmetry], "symmetry_side": side}
    borders = reference.members(SYMMETRIES[symmetry])[:30] + np.array([0, 0, 0, 1.0000001])
    rows = np.concatenate([SETS[name]()[:1500], borders]).astype(dtype)
    q = np.concatenate([queries_for(rows)[::2], borders]).astype(dtype)
    index, table = Index(rows, **options, device=device), table_of(q, rows, **options)
    for k in (1, 16, 40):
        check_nearest(index, q, k, table)
    check_nearest(index, q[::30], len(rows), table[::30])
    check_radius(index, q, 0.1, table)
    check_radius(index, q[::30], np.pi, table[::30])


@pytest.mark.parametrize("rows", [uniform, clustered])
def test_many_queries_of_many_rows(rows, device):
    stored = rows(300_000, 0).astype(np.float32)
    q = np.concatenate([rows(290_000, 1), uniform(10_000, 2)]).astype(np.float32)
    index = Index(stored, device=device)
    distances, indices = index.query(q, 5)
    assert (index.query(q)[0] == distances[:, :1]).all()
    assert abs(distance(q[:, None], stored[indices]) - distances).max() <= 2e-6
    nearest = np.partition(table_of(q[::3000], stored), range(5))[:, :5]
    assert abs(distances[::3000] - nearest).max() <= 2e-6


def test_equal_rows_come_by_index(device):
    distances, indices = Index(np.ones((200_000, 4)), device=device).query(uniform(2000, 0), 3)
    assert (indices == [0, 1, 2]).all()
    assert (distances == distances[:, :1]).all()


def test_a_radius_includes_its_border(device, dtype):
    index, q = Index(uniform(3000, 0).astype(dtype), device=device), uniform(30, 1)
    for row, distances in zip(q, index.query(q, 5)[0], strict=True):
        assert (index.query_radius(row, float(distances[-1]))[0] == distances).all()


@given(
    seed=st.integers(0, 2**32),
    steps=st.lists(st.sampled_from([0, 1, 1, 5, 63, 64, 65, 300, 2000]), max_size=12),
    symmetry=st.sampled_from([None, "O"]),
)
def test_a_grown_index_answers_as_a_fresh_one(seed, steps, symmetry, device, dtype):
    rng = np.random.default_rng(seed)
    batches = [rng.choice([uniform, clustered])(n, rng.integers(3)).astype(dtype) for n in steps]
    grown = Index(np.empty((0, 4), dtype), symmetry=symmetry, device=device)
    for batch in batches:
        grown.add(batch)
    rows = np.concatenate([np.empty((0, 4), dtype), *batches])
    fresh, q = Index(rows, symmetry=symmetry, device=device), queries_for(rows)
    assert len(grown) == len(rows)
    np.testing.assert_equal(grown.query(q, 4), fresh.query(q, 4))
    np.testing.assert_equal(grown.query_radius(q, 0.2), fresh.query_radius(q, 0.2))


def test_a_planners_loop(device, dtype):
    rows = uniform(1500, 0).astype(dtype)
    table, index = table_of(rows, rows), Index(rows[:1], device=device)
    for i in range(1, len(rows)):
        (found,), (nearest,) = index.query(rows[i])
        assert nearest == table[i, :i].argmin()
        assert abs(found - table[i, nearest]) <= TOLERANCE[dtype]
        index.add(rows[i])


def drifting(n, seed):
    """As on a planner's path: each row lies near the one before."""
    steps = 0.05 * np.random.default_rng(seed).normal(size=(n, 4))
    return uniform(1, seed) + steps.cumsum(axis=0)


@pytest.mark.parametrize("symmetry", [None, "O"])
@pytest.mark.parametrize("first", [0, 3000])
@pytest.mark.parametrize("later", [uniform, clustered, drifting])
def test_rows_taken_in_place_answer_as_fresh_ones(later, first, symmetry, dtype):
    rows = np.concatenate([uniform(first + 1000, 0), later(1500, 1), uniform(1500, 2)])
    rows, q = rows.astype(dtype), uniform(100, 3)
    grown = Index(rows[:first], symmetry=symmetry, device="cpu")
    while len(grown) < len(rows):
        for row in rows[len(grown) :][:397]:
            grown.add(row)
        fresh = Index(rows[: len(grown)], symmetry=symmetry, device="cpu")
        for k in (1, 5, 40):
            np.testing.assert_equal(grown.query(q, k), fresh.query(q, k))
        np.testing.assert_equal(grown.query_radius(q[:3], 4), fresh.query_radius(q[:3], 4))
        assert pickle.dumps(grown) == pickle.dumps(fresh)
        grown.add(rows[len(grown) :][: len(grown) % 3 * 40])


def test_every_form_of_one_row(device):
    rows = uniform(200, 0).astype(np.float32)
    index = Index(rows, device=device)
    rows[:] = np.nan  # The index has its own copy.
    row = np.array([1.0, -2, 3, 5])
    misaligned = np.frombuffer(b" " + row.tobytes(), offset=1)
    forms = [row, row.astype("f4"), row.astype(">f8"), row.astype(int), row.repeat(2)[::2]]
    forms += [misaligned, row.tolist(), row * 2.0**900, Rotation.from_quat(row)]
    expected = index.query(row[None], 3)
    for form in forms:
        distances, indices = index.query(form, 3)
        assert distances.dtype == np.float32
        np.testing.assert_allclose(distances, expected[0][0], atol=1e-6)
        assert (indices == expected[1][0]).all()
    for form in forms:
        index.add(form)
    assert sorted(index.query(row, 9)[1]) == list(range(200, 209))


def test_empty_indices_and_batches(device):
    index = Index([], device=device)
    np.testing.assert_equal(index.query([0, 0, 0, 1], 2), ([np.inf] * 2, [0, 0]))
    np.testing.assert_equal(index.query_radius(np.ones((2, 3, 4)), 4), ([], [], [0] * 7))
    index.add(grid(100))
    assert index.query(np.ones((2, 0, 4)), 3)[1].shape == (2, 0, 3)
    np.testing.assert_equal(index.query_radius(np.ones((0, 4)), 1), ([], [], [0]))


@pytest.mark.parametrize("count", [1, 5, 500])
def test_a_refused_call_changes_nothing(count, device):
    index, q = Index(uniform(100, 0), device=device), uniform(20, 1)
    before = index.query(q, 3)
    for value in (0, np.nan):
        bad = uniform(count, 2)
        bad[-1] = value
        for call in (index.add, index.query, lambda rows: index.query_radius(rows, 1), Index):
            with pytest.raises(ValueError, match=r"\[.*0\] is (0|nan), but a quaternion"):
                call(bad.squeeze())
    for shape in [(3,), (count, 5), (2, count, 4), ()]:
        with pytest.raises(ValueError, match="rotations must have shape"):
            index.add(np.ones(shape))
    assert len(index) == 100
    np.testing.assert_equal(index.query(q, 3), before)


def test_bad_k_and_radius_and_sizes(device):
    index, row = Index(uniform(100, 0), device=device), np.ones(4)
    for k, error in [(0, ValueError), (2**63, ValueError), (2**50, MemoryError), (1.0, TypeError)]:
        with pytest.raises(error):
            index.query(row, k)
    for radius in (-1e-9, np.nan):
        with pytest.raises(ValueError, match="radius"):
            index.query_radius(row, radius)
    with pytest.raises(ValueError, match="2147483647"):
        Index(np.broadcast_to(row, (2**31, 4)), device="cpu")


def test_an_answer_that_cannot_fit_is_refused(device):
    rows = uniform(200_000, 0).astype(np.float32)
    start = time.monotonic()
    with pytest.raises(MemoryError, match="radius"):
        Index(rows, device=device).query_radius(rows, np.pi)
    assert time.monotonic() - start < 2


def test_counting_stops_at_the_room_and_at_ctrl_c():
    shell.run_script("""
        import os, resource, signal, sys, threading, time
        import numpy as np, zono
        zono.set_num_threads(2)
        rows = zono.so3.grid(500_000)
        index = zono.so3.Index(rows)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        for error in (KeyboardInterrupt, MemoryError):
            start = time.monotonic()
            try:
                index.query_radius(rows, 2)
                sys.exit("the call came to its end")
            except error:
                assert time.monotonic() - start < (1.2 if error is KeyboardInterrupt else 5)
            resource.setrlimit(resource.RLIMIT_AS, (mapped + 500_000_000, resource.RLIM_INFINITY))
    """)


def test_threads_see_an_index_before_or_after_an_add(device):
    index = Index(np.empty((0, 4)), device=device)

    def work(turn):
        if turn % 3 == 0:
            index.add(uniform(50, turn))
        found = index.query_radius([0, 0, 0, 1], np.pi)[1]
        assert len(found) % 50 == 0
        assert sorted(found) == list(range(len(found)))

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(work, range(90)))
    assert len(index) == 1500


def test_pickles_keep_every_bit(device, dtype):
    options = {"symmetry": reference.members("T"), "symmetry_side": "left", "scalar_first": True}
    index, q = Index(uniform(500, 0).astype(dtype), **options, device=device), uniform(99, 1)
    index.add(uniform(3, 2))
    saved = pickle.dumps(index)
    loaded = pickle.loads(saved)
    assert pickle.dumps(loaded) == pickle.dumps(index) == saved
    assert (loaded.device, loaded.dtype) == (index.device, index.dtype)
    np.testing.assert_equal(loaded.query(q, 3), index.query(q, 3))


def test_a_pickle_of_the_first_format_opens():
    index = pickle.loads((Path(__file__).parents[1] / "data/index_format_1.pickle").read_bytes())
    q = uniform(20, 1)
    check_nearest(index, q, 3, table_of(q, grid(70), symmetry="D3", symmetry_side="left"))
