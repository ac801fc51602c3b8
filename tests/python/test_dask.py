"""`zono.dask`, on a cluster of two processes."""

import os
import signal
import time

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import reference_grid
import reference_voronoi
import zono

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
lazy = pytest.importorskip("zono.dask")

WORKER_MEMORY = 500e6
DECAY = zono.optimize.Objective("""
    real objective(const real* x, int n, GLOBAL const real* data, GLOBAL const real* times) {
      real sum = 0;
      for (int i = 0; i < ZONO_P; ++i) sum += pow(x[0] * exp(-x[1] * times[i]) - data[i], 2);
      return sum;
    }
""")


def start_cluster(**options):
    return distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        host="127.0.0.1",
        **options,
    )


@pytest.fixture(scope="module", autouse=True)
def client():
    with start_cluster() as client:
        yield client


def assert_same(found, expected, tolerance=0.0):
    assert isinstance(found, da.Array)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    result = found.compute()
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("shape", "chunks", "guide", "options"),
    [
        ((90, 70), (30, 25), None, {}),
        ((90, 70, 3), (40, 7, 1), None, {"origin": [-5, 1000]}),
        ((20, 70), 6, (20, 70, 2), {"sigma_space": [30, 1]}),
        ((2, 3, 40, 50), (1, 2, 20, 25), (40, 50), {"channel_axis": 1}),
        ((2, 3, 40, 50), 20, (1, 2, 40, 50), {"channel_axis": 1, "sigma_range": [0.2, 0.4]}),
        ((30, 31, 32), 16, None, {"channel_axis": None, "sigma_space": 1}),
        ((90, 70), (30, 25), None, {"method": "lattice", "origin": [-5, 1000]}),
        (
            (150, 70),
            (50, 70),
            (150, 70),
            {"sigma_space": 5, "weights": np.eye(150, 70, dtype=bool)},
        ),
        ((2, 40, 50, 3), 20, None, {"radius": (1, 9), "weights": np.tri(40, 50, dtype=bool)}),
        ((0, 9), 4, None, {}),
    ],
)
def test_bilateral_equals_the_plain_function(device, rng, shape, chunks, guide, options):
    image = rng.integers(256, size=shape, dtype=np.uint8)
    guide = None if guide is None else rng.random(guide, np.float32)
    options = {"sigma_space": 2, "sigma_range": 40, "guide": guide, "device": device} | options
    found = lazy.bilateral(da.from_array(image, chunks), **options)
    assert found.chunks == da.from_array(image, chunks).chunks
    assert_same(found, zono.image.bilateral(image, **options), 1e-3)


@pytest.mark.parametrize(
    ("grid", "channels", "chunks", "time"),
    [
        ((200, 170), (), 60, 3),
        ((150, 20), (2,), 7, 1),
        ((20, 30), (), 9, 500),
        ((90, 9, 80), (), 45, 1),
    ],
)
def test_diffuse_equals_the_plain_function(device, rng, grid, channels, chunks, time):
    image = np.float32(np.cumsum(rng.random(grid + channels) < 0.05, axis=0) % 2)
    field = np.float32(reference_grid.random_field(rng, grid))
    for tensors in (da.from_array(field, 50), reference_grid.along([1] * len(grid), 0.1).tolist()):
        found = lazy.diffuse(da.from_array(image, chunks), tensors, time, device=device)
        assert_same(found, zono.image.diffuse(image, dask.compute(tensors)[0], time), 1e-4)
    options = {"spacing": [0.4, 1.5, 1][: len(grid)], "device": device}
    found = lazy.diffuse(da.from_array(image, chunks), field, time, **options)
    assert_same(found, zono.image.diffuse(image, field, time, **options), 1e-4)


@pytest.mark.parametrize("batch", [(), (0,), (7, 9)])
def test_decompose_equals_the_plain_function(device, rng, batch):
    matrices = reference_voronoi.random_matrices(rng, np.prod(batch, dtype=int), 4)
    for packed, rows in ((False, matrices), (True, reference_voronoi.pack(matrices))):
        given = rows.reshape(batch + rows.shape[1:])
        found = lazy.decompose(da.from_array(given, 3), packed=packed, device=device)
        for pair in zip(found, zono.voronoi.decompose(given, packed=packed), strict=True):
            assert_same(*pair)


def test_an_indefinite_matrix_is_named_in_the_whole_array():
    tensors = np.tile(np.eye(2), (8, 9, 1, 1))
    tensors[5, 7] *= -1
    with pytest.raises(zono.NotPositiveDefiniteError, match=r"matrices\[5, 7\] is not") as caught:
        lazy.decompose(da.from_array(tensors, 4))[0].compute()
    assert caught.value.index == 52
    with pytest.raises(zono.NotPositiveDefiniteError, match=r"tensors\[5, 7\] is not"):
        lazy.diffuse(da.ones((8, 9)), da.from_array(tensors, 4), 1)


def test_query_equals_the_plain_function_on_the_index_as_it_was(device, rng):
    rows, queries = np.float32(rng.normal(size=(500, 4))), rng.normal(size=(6, 50, 4))
    index = zono.so3.Index(rows, symmetry="O", scalar_first=True, device=device)
    turns = Rotation.random(5, rng=rng)
    found = [*lazy.query(index, da.from_array(queries, (4, 20, 2)), 3), *lazy.query(index, turns)]
    expected = [*index.query(queries, 3), *index.query(turns)]
    index.add(queries[0])
    for pair in zip(found, expected, strict=True):
        assert_same(*pair)


def test_the_index_is_in_the_graph_once(rng):
    index = zono.so3.Index(rng.normal(size=(20_000, 4)))
    distances, _ = lazy.query(index, da.ones((1000, 4), chunks=(10, 4)))
    graph = dict(dask.optimize(distances)[0].dask)
    assert (
        sum(len(distributed.protocol.pickle.dumps(task)) for task in graph.values()) < 2 * 640_000
    )


def test_minimize_equals_the_plain_function(device, rng):
    times = np.linspace(0, 2, 12)
    curves = np.float32(
        rng.uniform(1, 2, (5, 8, 1)) * np.exp(-rng.uniform(1, 2, (5, 8, 1)) * times)
    )
    options = {"lower": 0, "upper": np.full((8, 2), 1.7), "device": device}
    expected = zono.optimize.minimize(DECAY, [1, 1], data=curves, shared=times, **options)
    data, shared = da.from_array(curves, (2, 3, 5)), da.from_array(times, 5)
    found = lazy.minimize(DECAY, [1, 1], data=data, shared=shared, **options)
    for field in ("x", "fun", "nit", "nfev", "status", "success"):
        assert_same(getattr(found, field), getattr(expected, field))
    assert found.time.compute() > 0


@pytest.mark.parametrize("batch", [(), (9,)])
def test_minimize_takes_a_callable_and_keeps_its_history(rng, batch):
    def quartic(x):
        return ((x - [1, 2]) ** 4 + x**2).sum(axis=1)

    starts = rng.normal(size=(*batch, 2)) * 10.0 ** rng.integers(3, size=(*batch, 1))
    expected = zono.optimize.minimize(quartic, starts, history=True)
    [found] = dask.compute(lazy.minimize(quartic, da.from_array(starts, 2), history=True))
    for field in ("x", "x_history", "fun_history"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field), strict=True)


def test_nothing_runs_before_compute():
    def unread(*shape):
        return da.from_delayed(dask.delayed(pytest.fail)("an input was read"), shape, float)

    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("a graph was computed")):
        results = [
            lazy.bilateral(unread(9, 9), 1, 1, guide=unread(9, 9, 2)),
            *lazy.decompose(unread(9, 2, 2)),
            *lazy.query(zono.so3.Index(np.eye(4)), unread(9, 4)),
            *vars(lazy.minimize(DECAY, unread(9, 2), shared=unread(3), history=True)).values(),
        ]
    assert all(isinstance(result, da.Array) for result in results)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: lazy.bilateral(a, -1, 1), "sigma_space must be positive"),
        (lambda a: lazy.bilateral(a, 1, 1, channel_axis=2), "channel_axis is 2"),
        (lambda a: lazy.bilateral(a, 1, 1, guide=a.T), "guide must have the image's shape"),
        (lambda a: lazy.bilateral(a[a[:, 0] > 0], 1, 1), "compute_chunk_sizes"),
        (lambda a: lazy.diffuse(a, np.eye(2), -1), "time must be"),
        (lambda a: lazy.diffuse(a, np.ones((5, 6, 2, 2)), 1), "tensors must have shape"),
        (lambda a: lazy.diffuse(a, np.eye(2), 1, scheme="implicit"), "must be 'explicit'"),
        (lambda a: lazy.decompose(a), "matrices must have shape"),
        (lambda a: lazy.query(zono.so3.Index(np.eye(4)), a), "q must have shape"),
        (lambda a: lazy.minimize(DECAY, a, method="newton"), "method must be"),
    ],
)
def test_wrong_arguments_are_refused_at_once(call, message):
    with pytest.raises(ValueError, match=message):
        call(da.ones((6, 5), chunks=3))


def test_losing_a_worker_costs_only_time(client, rng):
    def slowly(block):
        time.sleep(0.1)
        return block

    index, queries = zono.so3.Index(rng.normal(size=(5000, 4))), rng.normal(size=(400, 4))
    image = rng.random((120, 120))
    found = client.persist(
        [
            lazy.query(index, da.from_array(queries, 20).map_blocks(slowly))[1],
            lazy.bilateral(da.from_array(image, 30).map_blocks(slowly), 2, 0.2),
        ]
    )
    first = next(distributed.as_completed(distributed.futures_of(found)))
    [holder] = client.who_has([first])[first.key][:1]
    os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
    assert_same(found[0], index.query(queries)[1])
    assert_same(found[1], zono.image.bilateral(image, 2, 0.2), 1e-12)


def test_an_image_larger_than_a_workers_memory():
    image = da.ones((12_000, 12_000), dtype=np.float32, chunks=1000) * 7
    assert image.nbytes > WORKER_MEMORY
    with start_cluster(memory_limit=WORKER_MEMORY, set_as_default=False) as small:
        workers = small.run(os.getpid)
        mean = small.compute(lazy.bilateral(image, 8, 0.1).mean(dtype=float)).result()
        assert mean == pytest.approx(7)
        assert small.run(os.getpid) == workers


def test_curve_fit_is_lazy_and_agrees_with_the_plain_call(rng):
    def model(x, a, b):
        return a * np.asarray(x[0]) + b * x[1] + x[2]

    x = rng.random(9).astype("f4"), rng.random((5, 1, 9)).astype("f4"), 0.5
    y, sigma = rng.random((5, 4, 9), "f4"), 1 + rng.random((4, 1), "f4")
    options = {"sigma": sigma, "lower": [0, -1], "upper": 9, "loss": "huber", "starts": 2}
    lazy_x = da.from_array(x[0], 4), da.from_array(x[1], 3), x[2]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
        found = lazy.curve_fit(model, lazy_x, da.from_array(y, (2, 3, 5)), [1, 1], **options)
    expected = zono.optimize.curve_fit(model, x, y, [1, 1], **options)
    for name in ("x", "fun", "nit", "nfev", "status", "cov", "stderr", "success"):
        field, plain = getattr(found, name), getattr(expected, name)
        assert (field.shape, field.dtype) == (plain.shape, plain.dtype)
        np.testing.assert_array_equal(field.compute(), plain, strict=True)


def test_curve_fit_takes_one_curve_and_refuses_wrong_calls_at_once(rng):
    rows, y = rng.random((2, 9)), da.ones((4, 9), chunks=2)
    found = lazy.curve_fit(lambda x, a: a * x[0] + x[1], rows, da.asarray([3, 1] @ rows), [1])
    assert found.x.compute() == pytest.approx(3)
    with pytest.raises(TypeError, match="cannot be traced"):
        lazy.curve_fit(lambda x, a: float(a) * x, rows[0], y, [1])
    with pytest.raises(ValueError, match="xdata must broadcast"):
        lazy.curve_fit(lambda x, a: a * x, rows, y, [1])
    with pytest.raises(ValueError, match="loss"):
        lazy.curve_fit(lambda x, a: a * x, rows[0], y, [1], loss="l2")
