"""What holds for every function: threads, fork, streams, leaks and sizes that do not fit."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shell
import zono
from calls import BOWL, CALLS, random_rows

PRELUDE = f"""
import os, sys
import numpy as np
import zono
sys.path.insert(0, {str(Path(__file__).parent)!r})
from calls import CALLS, random_rows
"""


def test_threads_may_call_anything_at_once(device, monkeypatch):
    monkeypatch.setenv("ZONO_DEVICE", device)
    rows = random_rows()
    expected = {name: call(rows) for name, call in CALLS.items()}
    names = [name for name in CALLS for _ in range(3)] + list(CALLS)
    with ThreadPoolExecutor(8) as executor:
        results = executor.map(lambda name: CALLS[name](rows), names)
        for name, result in zip(names, results, strict=True):
            np.testing.assert_allclose(result, expected[name], 1e-7, 1e-9, err_msg=name)


def test_threads_share_a_lattice_and_a_stream(device):
    rows = random_rows()
    lattice = zono.lattice.Lattice(9 * rows[:, :3], device=device)
    expected = lattice.filter(rows)
    with ThreadPoolExecutor(4) as executor:
        results = executor.map(lambda factor: lattice.filter(factor * rows), range(16))
        for factor, result in enumerate(results):
            np.testing.assert_allclose(result, factor * expected, 1e-7, 1e-9)


def test_a_forked_child_may_call_anything():
    shell.run_script(
        """
        zono.set_num_threads(4)
        expected = {name: call(random_rows()) for name, call in CALLS.items()}
        for name, call in CALLS.items():
            if (child := os.fork()) == 0:
                os._exit(0 if np.array_equal(call(random_rows()), expected[name]) else 1)
            assert os.waitpid(child, 0)[1] == 0, name
        """,
        PRELUDE,
    )


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_a_call_waits_for_a_slow_producer_on_a_side_stream(name):
    torch = pytest.importorskip("torch")
    rows = torch.tensor(random_rows(), device="cuda")
    expected = CALLS[name](rows)
    late = torch.full_like(rows, np.nan)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        late.copy_(rows)
        result = CALLS[name](late).cpu()
    np.testing.assert_allclose(result, expected.cpu(), 1e-7, 1e-9)


@pytest.mark.parametrize("name", CALLS)
def test_a_nan_is_refused_and_the_library_works_afterwards(device, monkeypatch, name):
    monkeypatch.setenv("ZONO_DEVICE", device)
    rows = random_rows(300)
    bad = rows.copy()
    bad[-1] = np.nan
    if name in ("minimize", "curve_fit"):  # There a problem fails alone.
        assert np.isnan(CALLS[name](bad)[-1]).all()
    else:
        with pytest.raises(ValueError, match="nan"):
            CALLS[name](bad)
    assert np.isfinite(CALLS[name](rows)).all()


def test_repeated_and_failed_calls_keep_memory_level(device):
    shell.run_script(
        """
        import contextlib, ctypes, gc

        class Heap(ctypes.Structure):
            _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap

        def held():
            gc.collect(), zono.empty_cache()
            heap = mallinfo()
            return heap.mapped + heap.used

        def work(call, times):
            for turn in range(times):
                call(rows)
                with contextlib.suppress(ValueError):
                    call(rows * np.nan)

        rows = random_rows()
        for name, call in CALLS.items():
            work(call, 3)
            before = held()
            work(call, 2 if name in ("rigid", "refine") else 10)
            assert held() - before < 100_000, (name, held() - before)
        """,
        PRELUDE,
        ZONO_DEVICE=device,
    )


def huge(*shape):
    return np.broadcast_to(np.float32(1), shape)


M = 10**6
TOO_LARGE = {
    "gaussian_filter": lambda: zono.lattice.gaussian_filter(huge(M * M, 1), huge(M * M, 1)),
    "Lattice": lambda: zono.lattice.Lattice(huge(M * M, 2)),
    "decompose": lambda: zono.voronoi.decompose(huge(M, M, 1, 1)),
    "reduce": lambda: zono.voronoi.reduce(huge(M, M, 1, 1)),
    "solve": lambda: zono.sparse.solve(pytest.importorskip("scipy.sparse").eye(1), huge(1, M * M)),
    "cdist": lambda: zono.so3.cdist(huge(M, 4), huge(M, 4)),
    "grid": lambda: zono.so3.grid(M * M),
    "Index": lambda: zono.so3.Index(huge(M * M, 4)),
    "k": lambda: zono.so3.Index(np.eye(4)).query(np.eye(4), M * M),
    "minimize": lambda: zono.optimize.minimize(BOWL, huge(M * M, 2), data=[1, 2]),
    "bilateral": lambda: zono.image.bilateral(huge(M, M), 1, 1),
    "dense_crf": lambda: zono.image.dense_crf(huge(M, M, 2), huge(M, M)),
    "photo_smooth": lambda: zono.image.photo_smooth(huge(M, M), huge(M, M)),
    "matte": lambda: zono.image.matte(huge(M, M), huge(M, M)),
    "channels": lambda: zono.image.enhance(huge(1000, 1000, M), channel_axis=-1),
    "tips": lambda: zono.geodesic.paths(huge(2, 2), huge(2, 2), huge(M * M, 2)),
    "sources": lambda: zono.geodesic.distance(huge(2, 2), huge(M * M, 2)),
    "rigid": lambda: zono.align.rigid(huge(M * M, 3), np.eye(3)),
}
EDGE = 46_341  # Its square is the first above 2^31 - 1.
PAST_A_LIMIT = {
    "metric.*2147483647": lambda: zono.geodesic.distance(huge(EDGE, EDGE), [0, 0]),
    "distance.*2147483647": lambda: zono.geodesic.paths(*[huge(EDGE, EDGE)] * 2, [0, 0]),
    "image.*2147483647": lambda: zono.image.diffuse(huge(EDGE, EDGE), np.eye(2), 1),
    "image.* 2147483647": lambda: zono.image.enhance(huge(EDGE, EDGE, 3)),
    "rotations.*2147483647": lambda: zono.so3.Index(huge(2**31, 4)),
    "k.*9223372036854775807": lambda: zono.so3.Index(np.eye(4)).query(np.eye(4), 2**63),
    "maxiter.*9223372036854775807": lambda: zono.optimize.minimize(BOWL, [1, 2], maxiter=2**63),
    "sigma_space": lambda: zono.image.bilateral(np.eye(2), 1, 1, origin=2e7),
    "sigma_range": lambda: zono.image.bilateral(np.eye(2), 1, 1e-8),
    "time.*1e7": lambda: zono.image.diffuse(np.eye(500), np.eye(2), 3e6),
    "rho.*1000": lambda: zono.image.enhance(np.eye(2), rho=1001),
    "updates.*100000": lambda: zono.image.enhance(np.eye(2), updates=100_001),
    "iterations.*100000": lambda: zono.image.dense_crf(huge(2, 2, 2), huge(2, 2), iterations=M),
    "symmetry.*1000": lambda: zono.so3.distance(np.eye(4), np.eye(4), symmetry="C1001"),
    "x0.*4096": lambda: zono.optimize.minimize(BOWL, np.zeros(4097), data=[1, 2]),
}


def assert_refused_quickly(call, error, message=None):
    start = time.monotonic()
    with pytest.raises(error, match=message):
        call()
    assert time.monotonic() - start < 2


@pytest.mark.parametrize("name", TOO_LARGE)
def test_what_cannot_fit_is_refused_at_once(device, monkeypatch, name):
    monkeypatch.setenv("ZONO_DEVICE", device)
    zono.so3.cdist(np.eye(4), np.eye(4))  # Starts the device.
    assert_refused_quickly(TOO_LARGE[name], (MemoryError, ValueError), "needs|limit")


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_what_passes_a_limit_is_refused_at_once(device, monkeypatch, message):
    monkeypatch.setenv("ZONO_DEVICE", device)
    zono.so3.cdist(np.eye(4), np.eye(4))
    assert_refused_quickly(PAST_A_LIMIT[message], ValueError, message)
