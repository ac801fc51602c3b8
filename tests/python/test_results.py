"""Large results on the host, whose memory comes from Zono's pool."""

import pickle

import numpy as np
import pytest

import shell
from reference import assert_close
from zono import so3
from zono.voronoi import decompose, reconstruct

COUNT = 1_500_000  # Both results of `decompose` pass 16 MiB.

PRELUDE = f"""
import os, resource, sys
import numpy as np
import zono
matrices = np.broadcast_to(np.float32([[2, 1], [1, 3]]), ({COUNT}, 2, 2)).copy()

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
"""


@pytest.fixture
def matrices(rng):
    scales = 1 + rng.random((COUNT, 1, 1), np.float32)
    return scales * np.float32([[2, 1], [1, 3]])


@pytest.mark.parametrize("compute_on", [None, "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_later_calls_leave_a_result_alone(library, matrices, compute_on):
    weights, offsets = decompose(library.array(matrices), device=compute_on)
    part = weights[1:]
    del weights
    decompose(library.array(2 * matrices), device=compute_on)
    assert_close(library.numpy(reconstruct(part, offsets[1:])), matrices[1:])


def test_a_result_is_an_ordinary_array(device, matrices):
    for result in decompose(matrices, device=device):
        assert result.flags.c_contiguous
        assert result.flags.aligned
        result[-1] = 7
        assert np.array_equal(pickle.loads(pickle.dumps(result)), result)


def test_a_result_may_be_changed_in_place_under_autograd(rng):
    torch = pytest.importorskip("torch")
    p = torch.tensor(rng.normal(size=(1500, 1, 4)), requires_grad=True)
    q = torch.tensor(rng.normal(size=(1500, 4)))
    so3.distance(p, q).mul_(2).sum().backward()
    (expected,) = torch.autograd.grad(2 * so3.distance(p[:3], q).sum(), p)
    assert_close(p.grad[:3].numpy(), expected[:3].numpy())


def test_dropped_results_are_reused_and_given_back():
    shell.run_script(
        """
        before = resident()
        places, others = set(), []
        for turn in range(10):
            places |= {result.ctypes.data for result in zono.voronoi.decompose(matrices)}
            others.append(np.empty((len(matrices), 6), np.int32))  # Takes any place that is free.
        assert len(places) == 2
        used = resident()
        assert used - before < 100e6
        zono.empty_cache()
        assert used - resident() > 30e6
        """,
        prelude=PRELUDE,
    )


def test_a_result_outlives_a_fork_an_emptied_cache_and_the_program():
    shell.run_script(
        """
        weights, offsets = sys.keep = zono.voronoi.decompose(matrices)
        expected = weights.copy()
        zono.empty_cache()
        if (child := os.fork()) == 0:
            weights[:] = 0
            del weights, offsets, sys.keep
            os._exit(0 if (zono.voronoi.decompose(matrices)[0] == expected).all() else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert (weights == expected).all()
        """,
        prelude=PRELUDE,
    )
