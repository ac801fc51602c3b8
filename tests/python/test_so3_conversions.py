"""Quaternions from matrices, from Euler's angles and from pairs."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import reference_so3 as reference
from reference_so3 import TOLERANCE, uniform
from zono.so3 import from_euler, from_matrix, relative

FIXED_AXES = [a + b + c for a, b, c in itertools.product("xyz", repeat=3) if a != b != c]


def assert_same_rotations(found, expected, dtype, tolerance=None):
    assert found.dtype == dtype
    np.testing.assert_allclose(np.linalg.norm(found, axis=-1), 1, 3 * np.finfo(dtype).eps)
    assert reference.distance(found, expected).max() <= (tolerance or TOLERANCE[dtype])


def test_matrices_from_the_identity_to_half_turns(device, dtype):
    axes = np.concatenate([uniform(50, 0)[:, :3], np.eye(3), [[1, 1, 0], [1, -1, 1]]])
    angles = np.array([0, 1e-9, 1e-3, 1, 2, 3, np.pi - 1e-4, np.pi - 1e-9, np.pi])[:, None, None]
    vectors = angles * axes / np.linalg.norm(axes, axis=1, keepdims=True)
    turns = Rotation.from_rotvec(vectors.reshape(-1, 3))
    found = from_matrix(turns.as_matrix().astype(dtype).reshape(9, -1, 3, 3), device=device)
    assert_same_rotations(found.reshape(-1, 4), turns.as_quat(), dtype)


def test_a_rounded_matrix_gives_the_nearest_rotation(device, dtype, rng):
    noise = rng.uniform(-2.5e-4, 2.5e-4, (500, 3, 3))
    matrices = (Rotation.random(500, rng=rng).as_matrix() + noise).astype(dtype)
    left, _, right = np.linalg.svd(matrices.astype(float))
    nearest = Rotation.from_matrix(left @ right).as_quat()
    assert_same_rotations(from_matrix(matrices, device=device), nearest, dtype, 1e-6)


@pytest.mark.parametrize(
    "bad", [np.diag([1, 1, -1]), 1.001 * np.eye(3), np.zeros((3, 3)), np.diag([1, np.nan, 1])]
)
def test_what_is_no_rotation_is_named(bad, device):
    matrices = np.tile(np.eye(3), (2, 5, 1, 1))
    matrices[1, 3:] = bad
    with pytest.raises(ValueError, match=r"matrices\[1, 3"):
        from_matrix(matrices, device=device)


@pytest.mark.parametrize("axes", FIXED_AXES + [axes.upper() for axes in FIXED_AXES])
def test_angles_as_in_scipy_and_at_gimbal_lock(axes, device, dtype, rng):
    angles = rng.uniform(-7, 7, (40, 3))
    angles[:20, 1] = np.pi / 2 * np.arange(-10, 10)
    for degrees, given in [(False, angles.astype(dtype)), (True, np.degrees(angles).astype(dtype))]:
        expected = Rotation.from_euler(axes, given.astype(float), degrees).as_quat()
        found = from_euler(axes, given, degrees=degrees, device=device)
        assert_same_rotations(found, expected, dtype)


@pytest.mark.parametrize("axes", ["xy", "xYz", "xxy", "abc", "ZXZX", ""])
def test_other_axes_are_refused(axes):
    with pytest.raises(ValueError, match="axes must be three letters"):
        from_euler(axes, [0, 0, 0])


def test_an_angle_must_be_finite(device):
    with pytest.raises(ValueError, match=r"angles\[1, 2\] is inf"):
        from_euler("ZXZ", [[0, 0, 0], [0, 0, np.inf]], device=device)


def test_relative_broadcasts_and_ignores_lengths(device, dtype):
    p, q = (1e20 * uniform(5, 0)[:, None]).astype(dtype), (1e-20 * uniform(7, 1)).astype(dtype)
    expected = reference.product(reference.unit(p) * [-1, -1, -1, 1], reference.unit(q))
    assert_same_rotations(relative(p, q, device=device), expected, dtype)
    with pytest.raises(ValueError, match=r"q\[.*zero"):
        relative(p, 0 * q, device=device)


def test_the_scalar_may_come_first(device):
    p, q = Rotation.from_quat(uniform(6, 0)), Rotation.from_quat(uniform(6, 1))
    options = {"scalar_first": True, "device": device}
    for found in (
        from_matrix(q.as_matrix(), **options),
        from_euler("ZXZ", q.as_euler("ZXZ"), **options),
        relative(p, (p * q).as_quat(scalar_first=True), **options),
    ):
        assert_same_rotations(np.roll(found, -1, axis=1), q.as_quat(), np.float64)
