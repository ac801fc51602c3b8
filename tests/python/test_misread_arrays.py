"""Arrays that would give a wrong result without a word: masked, triangular, or poses."""

import collections

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import zono
from zono import geodesic, image, so3, voronoi
from zono.compat import agd
from zono.compat.pydensecrf import densecrf, utils


class Wrapper:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def lazily(array):
    return pytest.importorskip("dask.array").from_array(array, chunks=1, asarray=False)


CONTAINERS = {
    "list": list,
    "tuples": lambda array: tuple((row[0], *row[1:].data) for row in array),
    "deque": collections.deque,
    "__array__": Wrapper,
    "wrapped rows": lambda array: [Wrapper(row) for row in array],
    "dask": lazily,
}
MASKED_USES = {
    "bilateral": lambda array: image.bilateral(array, 1, 1),
    "decompose": lambda array: voronoi.decompose(array)[0],
    "softmax": utils.unary_from_softmax,
    "labels": lambda array: utils.unary_from_labels(array, 2, 0.7),
    "pairwise": lambda array: utils.create_pairwise_bilateral([1], [1], array),
    "unary": lambda array: densecrf.ConstUnary(array).energies,
}


@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("use", MASKED_USES.values(), ids=MASKED_USES)
def test_a_masked_element_is_refused_wherever_it_arrives(contain, use):
    plain = np.array([[2.0, 1], [1, 2]])
    with pytest.raises(ValueError, match="masked"):
        use(contain(np.ma.array(plain, mask=[[0, 0], [1, 0]])))
    assert_array_equal(use(contain(np.ma.array(plain, mask=False))), use(plain))


def test_a_masked_option_is_refused():
    for options in ({"time": np.ma.array(1.0, mask=True)}, {"updates": np.ma.array(1, mask=True)}):
        with pytest.raises(ValueError, match="masked"):
            image.enhance(np.ones((2, 2)), **options)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="deep"):
        voronoi.decompose(endless)


def test_masked_blocks_are_refused_by_the_lazy_functions():
    lazy = pytest.importorskip("zono.dask")
    for hidden in (0, 1):
        array = np.ma.array(np.eye(4), mask=np.eye(4) * hidden)
        results = [
            lazy.bilateral(lazily(array), 1, 1),
            lazy.bilateral(np.eye(4), 1, 1, guide=lazily(array[:, :])),
            lazy.diffuse(lazily(array), np.eye(2), 1),
            lazy.decompose(lazily(array))[0],
            lazy.query(so3.Index(so3.grid(9)), lazily(array))[0],
            lazy.minimize(lambda x: (x**2).sum(axis=1), lazily(array)).x,
        ]
        for result in results:
            if hidden:
                with pytest.raises(ValueError, match="masked"):
                    result.compute()
            else:
                assert np.isfinite(result.compute()).all()


def on_grid(function):
    return lambda field, device: function(field, field.shape[:-2], device)


MATRIX_USES = {
    "decompose": lambda field, device: voronoi.decompose(field, device=device)[0],
    "reduce": lambda field, device: voronoi.reduce(field, device=device).objective,
    "agd": lambda field, device: agd.VoronoiDecomposition(
        np.moveaxis(field, (-2, -1), (0, 1)), device=device
    )[0],
    "diffuse": on_grid(
        lambda field, grid, device: image.diffuse(
            np.indices(grid, field.dtype).sum(axis=0), field, 0.1, device=device
        )
    ),
    "distance": on_grid(
        lambda field, grid, device: geodesic.distance(field, [0] * len(grid), device=device)
    ),
    "paths": on_grid(
        lambda field, grid, device: geodesic.paths(
            np.indices(grid, field.dtype).sum(axis=0), field, [1] * len(grid), device=device
        )[0]
    ),
}


@pytest.mark.parametrize(
    ("name", "d"),
    [(name, d) for name in MATRIX_USES for d in range(2, 4 if name == "diffuse" else 7)],
)
def test_a_matrix_may_be_only_a_little_asymmetric(name, d, device, dtype):
    scales = np.array([1, 8, 2, 4, 1, 2][:d], dtype)
    field = np.tile(np.diag(scales**2), (*{2: (8, 9), 3: (4, 4, 5)}.get(d, (2,) * d), 1, 1))
    first, later = (0,) * (d - 1) + (1,), (1,) * d
    for i, j in ((1, 0), (0, d - 1), (d - 1, d - 2)):
        skewed = field.copy()
        skewed[..., i, j] = 0.0499 * scales[i] * scales[j]
        symmetric = (skewed + skewed.swapaxes(-1, -2)) / 2
        use = MATRIX_USES[name]
        assert_allclose(use(skewed, device), use(symmetric, device), rtol=1e-5, atol=1e-5)
        skewed[first][i, j] *= -1.01
        skewed[later][i, j] *= 1000
        with pytest.raises(
            ValueError, match=rf"{list(first)} is not symmetric".replace("[", r"\[")
        ):
            use(skewed, device)


@pytest.mark.parametrize("exponent", [-0.9, 0, 0.9])
def test_a_triangle_is_refused_at_any_scale(exponent, device, dtype):
    scale = dtype(2.0 ** int(exponent * np.finfo(dtype).maxexp))
    with pytest.raises(ValueError, match="matrices is not symmetric"):
        voronoi.decompose(np.array([[2, 0], [1, 2]], dtype) * scale, device=device)
    assert voronoi.decompose(np.array([[1, 0], [0.1, 100]], dtype) * scale, device=device)[0].any()


def test_an_inverse_in_float32_counts_as_symmetric(device, rng):
    turns = Rotation.random(2000, rng=rng).as_matrix()
    matrices = np.float32(turns * [1, 1e-2, 1e-5] @ turns.swapaxes(1, 2))
    inverses = np.linalg.inv(matrices) * np.float32(1 + 1e-7 * rng.normal(size=(2000, 3, 3)))
    assert (inverses != inverses.swapaxes(1, 2)).any()
    assert (voronoi.decompose(inverses, device=device)[0] >= 0).all()


def poses(count):
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3] = Rotation.random(count, rng=0).as_matrix()
    matrices[:, :3, 3] = [10, -20, 30]
    return matrices


ONE = [0, 0, 0, 1]
POSE_USES = {
    "distance": lambda q: so3.distance(q, q),
    "second": lambda q: so3.distance(ONE, q),
    "cdist": lambda q: so3.cdist([ONE], q),
    "box_distance": lambda q: so3.box_distance(q, [-1] * 4, [1] * 4),
    "child_distances": lambda q: so3.child_distances(q, [-1] * 4, [1] * 4),
    "Index": so3.Index,
    "add": lambda q: so3.Index([ONE]).add(q),
    "query": lambda q: so3.Index([ONE]).query(q),
    "query_radius": lambda q: so3.Index([ONE]).query_radius(q, 1),
}


@pytest.mark.parametrize("use", POSE_USES.values(), ids=POSE_USES)
def test_pose_matrices_are_refused(use, device, dtype, monkeypatch):
    monkeypatch.setenv("ZONO_DEVICE", device)
    stack = poses(6).astype(dtype)
    last_only = np.concatenate([np.ones_like(stack), stack])
    for matrices in (
        stack,
        stack[0],
        stack[:, :3],
        stack[0, :3],
        stack.swapaxes(1, 2),
        stack.round(3),
        stack.reshape(2, 3, 4, 4),
        last_only,
        last_only[::-1],
        np.eye(4, dtype=dtype)[None],
    ):
        with pytest.raises(ValueError, match=r"pose matrices.*from_matrix.*se3"):
            use(matrices)


def test_poses_in_small_chunks():
    distances, _ = pytest.importorskip("zono.dask").query(so3.Index([ONE]), lazily(poses(2)))
    with pytest.raises(ValueError, match="pose matrices"):
        distances.compute()


def test_poses_in_each_library(library):
    with pytest.raises(ValueError, match="pose matrices"):
        so3.distance(library.array(np.float32(poses(3))).swapaxes(1, 2), ONE)


def test_quaternions_in_threes_and_fours_are_no_poses(device, rng):
    pose = poses(1)[0]
    turned = np.eye(4)[[1, 2, 0, 3]]
    for q in (
        np.eye(4),
        np.eye(4)[:3],
        rng.normal(size=(5, 4, 4)),
        pose * [-1, 1, 1, 1],
        pose * 1.01,
        pose + np.eye(4)[3][:, None] * [0.1, 0, 0, 0],
        np.empty((0, 4, 4)),
        Rotation.from_quat(turned),
    ):
        assert not so3.distance(q, q, device=device).any()
    assert so3.distance(ONE, [1, 0, 0, 0], symmetry=turned, device=device) == 0
    assert zono.so3.Index(2 * turned, device=device).query(ONE)[1] == 3
