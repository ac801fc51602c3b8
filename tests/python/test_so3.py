"""Distances between rotations, and to boxes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import reference_so3 as reference
from reference_so3 import TOLERANCE, uniform
from zono.so3 import Index, box_distance, cdist, child_distances, distance, grid

METRICS = ["geodesic", "pseudo", "pseudo_signed"]


def assert_within(found, expected, tolerance):
    assert_allclose(found, expected, rtol=0, atol=tolerance)


def pairs_at_all_angles(rng, count, dtype):
    """A third each nearly equal, nearly half a turn apart, and anywhere."""
    small = 10 ** rng.uniform(-12, 0, (2, count // 3))
    angles = np.concatenate([small[0], np.pi - small[1], rng.uniform(0, np.pi, count // 3)])
    axes = reference.unit(rng.standard_normal((len(angles), 3))).astype(float)
    p = Rotation.from_quat(uniform(len(angles), 7))
    q = p * Rotation.from_rotvec(angles[:, None] * axes)
    lengths = rng.choice([-1, 1], (2, len(angles), 1)) * 10 ** rng.uniform(-25, 25, (2, len(p), 1))
    return (lengths * [p.as_quat(), q.as_quat()]).astype(dtype)


@pytest.mark.parametrize("metric", METRICS)
def test_accuracy_from_zero_to_pi(metric, device, dtype, rng):
    p, q = pairs_at_all_angles(rng, 30_000, dtype)
    found = distance(p, q, metric=metric, device=device)
    assert found.dtype == dtype
    assert_within(found, reference.distance(p, q, metric), TOLERANCE[dtype])
    assert float(found.max()) <= {"geodesic": np.pi, "pseudo": 1, "pseudo_signed": 2}[metric]
    table = cdist(p[::97], q[::97], metric=metric, device=device)
    assert_within(table, reference.cdist(p[::97], q[::97], metric=metric), TOLERANCE[dtype])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (17, 4), (33, 1027), (2000, 2)])
def test_every_shape_of_table(shape, device, dtype):
    p, q = uniform(shape[0], 0).astype(dtype), uniform(shape[1], 1).astype(dtype)
    assert_within(cdist(p, q, device=device), reference.cdist(p, q), TOLERANCE[dtype])


def test_a_rotation_is_at_zero_from_itself_and_its_negative(device, dtype):
    p = 3 * uniform(500, 0).astype(dtype)
    for q in (p, -p):
        for metric in METRICS[:2]:
            assert not distance(p, q, metric=metric, device=device).any()
            assert not cdist(p, q, metric=metric, device=device).diagonal().any()
        assert not Index(p, device=device).query(q)[0].any()
    assert_allclose(distance(p, -p, metric="pseudo_signed", device=device), 2, 1e-6)


def test_tiny_angles_and_extreme_lengths(device, dtype):
    info = np.finfo(dtype)
    for angle in (5e-5, 1e-12, 1000 * info.tiny):
        p, q = np.array([[0, 0, 0, 1], [0, angle / 2, 0, 1]], dtype)
        assert_allclose(distance(p, q, device=device), angle, 1e-6)
    p = np.array([[info.max, 0, 0, info.max], [info.smallest_subnormal, 0, 0, 0]], dtype)
    assert_allclose(distance(p, [0, 0, 0, 1], device=device), [np.pi / 2, np.pi], 1e-6)


def test_scipys_rotations_and_the_order_of_components(device):
    p, q = (Rotation.from_quat(uniform(50, seed)) for seed in (0, 1))
    expected = (p.inv() * q).magnitude()
    assert_within(distance(p, q, device=device), expected, 1e-14)
    options = {"scalar_first": True, "device": device}
    assert_within(distance(p, q.as_quat(scalar_first=True), **options), expected, 1e-14)
    group = Rotation.create_group("D3")
    expected = distance(p, q, symmetry="D3")
    for symmetry in (group, group.as_quat(scalar_first=True), "D3"):
        assert_within(distance(p, q, symmetry=symmetry, **options), expected, 1e-14)


@pytest.mark.parametrize("symmetry", ["C1", "C2", "C7", "D1", "D2", "D6", "T", "O", "I", "C1000"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_symmetry(symmetry, side, device, dtype, rng):
    p, q = pairs_at_all_angles(rng, 24, dtype)
    options = {"symmetry": symmetry, "symmetry_side": side}
    expected = reference.cdist(p, q, **options)
    assert_within(cdist(p, q, **options, device=device), expected, TOLERANCE[dtype])
    assert_within(distance(p[:, None], q, **options, device=device), expected, TOLERANCE[dtype])


def test_the_border_of_the_zone(device, dtype):
    p, q = Rotation.from_rotvec([[0, 0, -np.pi / 4], [0, 0, np.pi / 4]]).as_quat().astype(dtype)
    assert distance(p, q, symmetry="O", device=device) < TOLERANCE[dtype]
    assert Index([p], symmetry="O", device=device).query(q)[0] < TOLERANCE[dtype]


def test_a_group_in_any_order_with_repeats(device):
    members = reference.members("T")[::-1]
    p, q = uniform(40, 0), uniform(40, 1)
    found = distance(p, q, symmetry=np.concatenate([3 * members, -members]), device=device)
    assert_within(found, reference.distance(p, q, symmetry="T"), 1e-14)


ROW = np.array([0.0, 0, 0, 1])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((ROW, [ROW, 0 * ROW]), {}, r"q\[1, 0\] is 0.*not all zero"),
        (([ROW, [0, 1, np.nan, 0]], [ROW]), {}, r"p\[1, 2\] is nan"),
        ((ROW, [[0, np.inf, 0, 0]]), {}, r"q\[0, 1\] is inf"),
        ((ROW[:3], ROW), {}, r"p must have shape"),
        ((ROW, ROW), {"metric": "chordal"}, "metric"),
        ((ROW, ROW), {"symmetry_side": "both"}, "symmetry_side"),
        ((ROW, ROW), {"symmetry": "O", "metric": "pseudo_signed"}, "symmetry"),
        *[((ROW, ROW), {"symmetry": name}, "'Cn'") for name in ("", "C", "C0", "D-1", "Oh", "o")],
        *[((ROW, ROW), {"symmetry": name}, "1000") for name in ("D501", "C" + "9" * 30)],
        ((ROW, ROW), {"symmetry": np.ones((1001, 4))}, "1000"),
        ((ROW, ROW), {"symmetry": reference.members("O")[1:]}, "no group"),
        ((ROW, ROW), {"symmetry": [ROW, 0 * ROW]}, r"symmetry\[1\]"),
    ],
)
@pytest.mark.parametrize("function", [distance, cdist])
def test_bad_arguments(function, arguments, options, message, device):
    with pytest.raises(ValueError, match=message):
        function(*map(np.atleast_2d, arguments), **options, device=device)


def test_each_library(library):
    p, q = uniform(70, 0).astype(np.float32), uniform(70, 1).astype(np.float32)
    calls = [distance, cdist, lambda p, q: child_distances(p, q - 0.3, q + 0.3)]
    calls += [lambda p, q: Index(p).query(q, 3)[0], lambda p, q: Index(p).query_radius(q, 1)[0]]
    for call in calls:
        assert_within(library.numpy(call(library.array(p), library.array(q))), call(p, q), 1e-4)


def random_boxes(rng, count):
    """Small and large, around the sphere and through it, with q often just outside."""
    centres = uniform(count, 5) * rng.choice([1, 1, 0.9, 0.5, 1.1], (count, 1))
    halves = rng.uniform(0.01, 1, (count, 4)) * rng.choice([0.01, 0.3, 1], (count, 1))
    near = centres + 1.1 * halves * rng.uniform(-1, 1, (count, 4))
    q = np.where(rng.random((count, 1)) < 0.3, near, uniform(count, 1))
    return q, centres - halves, centres + halves


@pytest.mark.parametrize("metric", METRICS)
def test_boxes_against_their_faces(metric, device, dtype, rng):
    q, lower, upper = (array.astype(dtype) for array in random_boxes(rng, 4000))
    expected = reference.box_distance(q, lower, upper, metric)
    assert 0.05 < np.isinf(expected).mean() < 0.5
    found = box_distance(q, lower, upper, metric=metric, device=device)
    assert_within(found, expected, 1e-4 if dtype == np.float32 else 1e-9)


def test_children_are_the_boxes_of_the_halves(device, dtype, rng):
    q, lower, upper = (array.astype(dtype) for array in random_boxes(rng, 500))
    expected = box_distance(q[:, None], *reference.children(lower, upper), device=device)
    assert (child_distances(q, lower, upper, device=device) == expected).all()


@pytest.mark.parametrize("metric", METRICS)
def test_boxes_for_q_with_zeros(metric, device, rng):
    q, lower, upper = random_boxes(rng, 2000)
    is_zero = np.arange(4) < rng.integers(1, 4, (2000, 1))
    is_zero = rng.permuted(is_zero, axis=1)
    expected = reference.box_distance(np.where(is_zero, 1e-13, q), lower, upper, metric)
    found = box_distance(np.where(is_zero, 0, q), lower, upper, metric=metric, device=device)
    assert_within(found, expected, 1e-9)


def test_flat_boxes_and_points(device, dtype):
    p, q = uniform(300, 0).astype(dtype), uniform(300, 1).astype(dtype)
    assert not box_distance(p, p, p, device=device).any()
    assert not box_distance(-3 * p, p - 0.01, p + 1e30, device=device).any()
    assert_within(box_distance(q, p, p, device=device), distance(p, q), 10 * TOLERANCE[dtype])
    in_plane = box_distance(q, [-1, -1, -1, 0], [1, 1, 1, 0], device=device)
    assert_within(in_plane, distance(q, q * [1, 1, 1, 0]), 10 * TOLERANCE[dtype])
    assert np.isinf(box_distance(q, 0.999 * p, 0.999 * p, metric="pseudo", device=device)).all()


def test_a_box_just_beside_q(device):
    found = box_distance([1, 3e-9, 0, 0], [0.9, -1, 4e-9, -1], [1, 1, 1, 1], device=device)
    assert found == pytest.approx(8e-9, rel=1e-6)


def test_bad_boxes(device):
    with pytest.raises(ValueError, match=r"lower\[1, 2\] is greater than upper\[2\]"):
        box_distance(ROW, [[0, 0, 0, 0], [0, 0, 2, 0]], [1, 1, 1, 1], device=device)
    with pytest.raises(ValueError, match=r"upper\[3\] is nan"):
        child_distances(ROW, [0, 0, 0, 0], [1, 1, 1, np.nan], device=device)
    with pytest.raises(ValueError, match=r"upper .*broadcast"):
        box_distance([ROW] * 2, ROW, [ROW] * 3, device=device)


@pytest.mark.parametrize("n", [20, 333, 20_000])
def test_the_grid_covers_evenly(n):
    rows = grid(n)
    assert_allclose(np.linalg.norm(rows, axis=1), 1, 1e-15)
    index = Index(rows)
    assert index.query(uniform(100_000, 0))[0].max() < 4.5 / np.cbrt(n)
    assert index.query(rows, 2)[0][:, 1].min() > 1.5 / np.cbrt(n)
    with pytest.raises(ValueError, match="n must"):
        grid(0)
