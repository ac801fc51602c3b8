"""Peers of the searches among rotations, and of alignment."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

import zono
from benchmarks.harness import Peer


def both_signs(rotations: Any) -> Any:
    """A tree in four dimensions needs these to find the nearest rotation."""
    return np.concatenate([rotations, -rotations])


def as_angles(found: Any) -> tuple[Any, Any]:
    """A tree measures chords between unit quaternions, and gives one neighbour no axis."""
    chords, indices = (array.reshape(len(array), -1) for array in found)
    return 4 * np.arcsin(chords / 2), indices


def as_index(tree: Any) -> Any:
    return SimpleNamespace(query=lambda queries: as_angles(tree.query(queries)))


def scipy_build(rotations: Any) -> Peer:
    from scipy.spatial import cKDTree

    fastest = {"balanced_tree": False, "compact_nodes": False}
    return Peer(lambda: cKDTree(both_signs(rotations), **fastest), as_index)


def scipy_query(rotations: Any, queries: Any, k: int) -> Peer:
    tree = scipy_build(rotations).run()
    return Peer(
        functools.partial(tree.query, queries, k, workers=zono.get_num_threads()), as_angles
    )


def pykdtree_build(rotations: Any) -> Peer:
    from pykdtree.kdtree import KDTree

    return Peer(lambda: KDTree(both_signs(rotations)), as_index)


def pykdtree_query(rotations: Any, queries: Any, k: int) -> Peer:
    return Peer(functools.partial(pykdtree_build(rotations).run().query, queries, k), as_angles)


def torch_cdist(p: Any, q: Any) -> Peer:
    import torch

    p, q = torch.as_tensor(p), torch.as_tensor(q)
    return Peer(lambda: (p @ q.T).abs_().clamp_(max=1).acos_().mul_(2))


def torch_nearest(rows: Any, queries: Any) -> Peer:
    import torch

    def run() -> Any:
        cosines = [(part @ rows.T).abs_().amax(1) for part in queries.split(4096)]
        return (torch.cat(cosines).clamp_(max=1).acos_().mul_(2)[:, None],)

    return Peer(run)


def kiss_matcher(source: Any, target: Any, voxel: float) -> Peer:
    from kiss_matcher import KISSMatcher, KISSMatcherConfig

    return Peer(lambda: KISSMatcher(KISSMatcherConfig(voxel)).estimate(source, target))


def small_gicp(source: Any, target: Any, initial: Any) -> Peer:
    from small_gicp import align

    def as_alignment(result: Any) -> Any:
        pose = result.T_target_source
        return SimpleNamespace(rotation=pose[:3, :3], translation=pose[:3, 3])

    clouds = target.astype(np.float64), source.astype(np.float64)
    settings = {"downsampling_resolution": 0.1, "num_threads": zono.get_num_threads()}
    return Peer(functools.partial(align, *clouds, initial, **settings), as_alignment)
