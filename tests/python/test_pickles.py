"""A pickled object comes back whole, or not at all."""

import itertools
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import zono
from on_lattice import gaussian_filter
from zono.lattice import Lattice
from zono.so3 import Index, grid


def test_a_flipped_bit_of_an_index_is_found(device):
    index = Index(grid(3), symmetry=[[0, 0, 0, 1], [0.6, 0.8, 0, 0]], device=device)
    saved, state = pickle.dumps(index), index.__getstate__()
    parts = [state["rows"], struct.pack(">d", 0.6), b"float64", b"rows", b"checksum", b"format"]
    places = [saved.index(part) + offset for part in parts for offset in range(len(part))]
    places += [saved.index(b"K\x02") + 1, saved.index(index.device.encode())]
    # The highest bit would make a name no UTF-8, which pickle itself refuses.
    for place, bit in itertools.product(places, range(7)):
        flipped = bytearray(saved)
        flipped[place] ^= 1 << bit
        with pytest.raises(ValueError, match="damaged"):
            pickle.loads(flipped)
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(saved.replace(b"\x89\x89", b"\x88\x89"))  # The symmetry's side.


def test_an_index_that_looks_like_a_pose_comes_back(device):
    index = Index(2 * np.eye(4)[[1, 2, 0, 3]], device=device)
    assert pickle.loads(pickle.dumps(index)).query([1, 0, 0, 0])[1] == 2


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_flipped_bit_of_a_lattice_is_found(protocol):
    positions = np.full((5, 2), 2.0, ">f8", order="F")
    lattice = Lattice(positions, support=[[1, 2]])
    saved = pickle.dumps(lattice, protocol)
    assert pickle.loads(saved).num_vertices == lattice.num_vertices
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(saved.replace(b"\x40\0\0", b"\x41\0\0", 1))


def stored(name):
    return pickle.loads((Path(__file__).parents[1] / f"data/{name}.pickle").read_bytes())


def test_a_stored_index_with_two_groups_opens(rng):
    queries, groups = rng.normal(size=(50, 4)), {"symmetry": "D3", "other_symmetry": "C2"}
    distances, _ = stored("index_format_2").query(queries, k=40)
    expected = np.sort(zono.so3.cdist(queries, grid(40), **groups))
    np.testing.assert_allclose(distances, expected, atol=1e-12)


def test_a_stored_index_of_poses_opens(rng):
    poses = np.column_stack([np.arange(120.0).reshape(40, 3) / 50, grid(40)])
    queries = rng.normal(size=(50, 7))
    distances, _ = stored("se3_index_format_1").query(queries, k=40)
    expected = zono.se3.distance(queries[:, None], poses, weight=0.5, symmetry="C2")
    np.testing.assert_allclose(distances, np.sort(expected), atol=1e-12)


def test_a_stored_cloud_opens():
    points = np.float32(grid(40)[:, :3])
    result = zono.align.refine(points, stored("cloud_format_1"), sigma=1e-4, check=False)
    assert result.overlap == 1
    assert result.transform.dtype == np.float32


def test_a_stored_lattice_with_support_opens():
    positions, support = grid(40)[:, :2], grid(40)[:, 2:]
    expected = Lattice(positions, support=support).filter(positions, queries=support)
    found = stored("lattice_0_2").filter(positions, queries=support)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_lattice_of_the_first_release_opens():
    lattice = stored("lattice_0_1")
    positions = np.arange(12.0).reshape(6, 2) / 4
    np.testing.assert_allclose(lattice.filter(positions), gaussian_filter(positions, positions))


@pytest.mark.parametrize("kind", [Index, Lattice])
def test_zono_device_replaces_a_device_that_is_absent(kind, device, monkeypatch):
    original = kind(grid(5))
    with monkeypatch.context() as patch:  # So that it is saved as if from that GPU.
        patch.setattr(kind, "device", "cuda:63")
        saved = pickle.dumps(original)
    monkeypatch.delenv("ZONO_DEVICE", raising=False)
    with pytest.raises(zono.DeviceError, match=r"cuda:63.*ZONO_DEVICE"):
        pickle.loads(saved)
    monkeypatch.setenv("ZONO_DEVICE", device)
    assert pickle.loads(saved).device.startswith(device)
    assert pickle.loads(pickle.dumps(kind(grid(5), device="cpu"))).device == "cpu"
