"""Threads, fork, Ctrl-C, memory, import and exit."""

import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import shell
import zono
from reference import assert_close
from zono.lattice import Lattice, gaussian_filter

PRELUDE = """
import os, sys, time
import numpy as np
import zono
from zono.lattice import Lattice, gaussian_filter
values, positions = np.random.default_rng(0).normal(size=(2, 20_000, 3))
"""


run_script = functools.partial(shell.run_script, prelude=PRELUDE)


def test_importing_loads_nothing_heavy_and_starts_no_thread():
    run_script(
        """
        import os, sys, numpy
        threads = len(os.listdir("/proc/self/task"))
        import zono
        assert len(os.listdir("/proc/self/task")) == threads
        assert not {"torch", "jax", "cupy", "scipy", "typer", "pyvips"} & set(sys.modules)
        assert "libcuda" not in open("/proc/self/maps").read()
        assert zono.lattice and zono.image and zono.get_num_threads() == 3
        """,
        prelude="",
        OMP_NUM_THREADS="3",
    )


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (1025, ValueError), (2**70, ValueError), (2.0, TypeError)]
)
def test_the_number_of_threads_is_limited(n, error):
    with pytest.raises(error, match="threads"):
        zono.set_num_threads(n)


@pytest.mark.parametrize(("quota", "threads"), [(50_000, 1), (150_000, 2), (None, 1024)])
def test_a_containers_quota_limits_the_threads(quota, threads, tmp_path, monkeypatch):
    """The process sees a folder of ours as the root of its control groups, in either version."""
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu.max").write_text(f"{quota or 'max'} 100000")
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text(f"{quota or -1}")
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000")
    mount = 'mount --bind "$0" /sys/fs/cgroup && exec "$@"'
    confined = ["unshare", "--mount", "--map-root-user", "sh", "-c", mount, tmp_path]
    if subprocess.run([*confined, "true"], capture_output=True).returncode != 0:
        pytest.skip("no mount namespace can be made")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    script = "import zono; print(zono.get_num_threads())"
    found = int(subprocess.check_output([*confined, sys.executable, "-c", script]))
    assert found == min(threads, len(os.sched_getaffinity(0)))


def test_threads_may_call_at_once_and_share_a_lattice(device, rng):
    values, positions = rng.normal(size=(2, 20_000, 3))
    lattice = Lattice(positions, device=device)
    expected = lattice.filter(values)

    def work(factor):
        if factor % 2:
            return lattice.filter(factor * values) / factor
        return gaussian_filter(factor * values, positions, device=device) / factor

    with ThreadPoolExecutor(6) as executor:
        for result in executor.map(work, range(1, 49)):
            assert_close(result, expected)


def test_a_forked_child_computes_with_inherited_objects():
    run_script("""
        zono.set_num_threads(4)
        lattice = Lattice(positions)
        for turn in range(40):
            expected = lattice.filter(values)
            if (child := os.fork()) == 0:
                results = lattice.filter(values), gaussian_filter(values, positions)
                os._exit(0 if (np.array(results) == expected).all() else 1)
            assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.gpu
def test_a_forked_child_is_told_to_spawn_for_cuda():
    run_script("""
        lattice = Lattice(positions, device="cuda")
        if (child := os.fork()) == 0:
            try:
                lattice.filter(values)
            except zono.DeviceError as error:
                del lattice
                zono.empty_cache()
                gaussian_filter(values, positions)
                os._exit(0 if "spawn" in str(error) and "cuda:0" not in zono.devices() else 1)
            os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        lattice.filter(values)
    """)


def test_ctrl_c_stops_a_long_call():
    run_script("""
        import signal, threading
        zono.set_num_threads(2)
        far = np.random.default_rng(0).normal(0, 9, (1_000_000, 16)).astype(np.float32)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            gaussian_filter(far, far)
            sys.exit("the call was not interrupted")
        except KeyboardInterrupt:
            assert time.monotonic() - start < 1.2
        assert np.allclose(gaussian_filter(np.ones_like(values), positions), 1)
    """)


@pytest.mark.parametrize(
    "call",
    [
        "zono.image.diffuse(field, np.eye(2), 2e6)",
        "zono.image.enhance(np.float32(field), updates=100_000, time=1e6)",
        "zono.geodesic.distance(field + 1, [0, 0], walls=maze)",
        "zono.align.rigid(values * 1e-3, sphere, sigma=9, check=False)",
        # These fill a GPU, so that other tests' time would count as theirs.
        pytest.param(
            "zono.image.bilateral(field, 300, 1, method='exact')", marks=pytest.mark.alone
        ),
        pytest.param("gaussian_filter(sphere, sphere, method='exact')", marks=pytest.mark.alone),
    ],
    ids=["diffuse", "enhance", "distance", "rigid", "windows", "pairs"],
)
def test_ctrl_c_stops_the_applications(device, call):
    run_script(
        f"""
        import signal, threading
        field = np.random.default_rng(0).random((2001, 2000))
        maze = np.zeros(field.shape, bool)
        maze[1::2] = True
        maze[1::4, -1] = maze[3::4, 0] = False
        sphere = field.reshape(-1, 3) - 0.5
        sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
        zono.image.diffuse(np.eye(2), np.eye(2), 1)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            while True:
                {call}
        except KeyboardInterrupt:
            assert time.monotonic() - start < 1.3
        assert zono.geodesic.distance(np.ones((2, 2)), [0, 0])[0, 1] == 1
        """,
        ZONO_DEVICE=device,
    )


def test_exit_with_live_objects_is_silent(device):
    run_script(f"lattice = sys.keep = Lattice(positions, device={device!r})")


def test_an_address_limit_gives_a_memory_error_with_both_sizes():
    run_script("""
        import re, resource
        zono.set_num_threads(2)
        many = np.zeros((20_000_000, 3), np.float32)
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 500_000_000, resource.RLIM_INFINITY))
        try:
            gaussian_filter(many, many)
            sys.exit("nothing was refused")
        except MemoryError as error:
            assert re.search("needs .*iB .* only .*iB", str(error)), error
        assert np.allclose(gaussian_filter(np.ones_like(values), positions), 1)
    """)


def test_repeated_calls_keep_host_memory_level(device):
    run_script(
        """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        bad = values.copy()
        bad[-1] = np.nan
        for turn in range(160):
            before = resident() if turn == 40 else None if turn < 40 else before
            Lattice(positions).filter(values)
            try:
                gaussian_filter(bad, positions)
            except ValueError:
                pass
        assert resident() - before < 16e6
        """,
        ZONO_DEVICE=device,
    )


@pytest.mark.gpu
@pytest.mark.alone
def test_the_gpu_pool_stays_level_and_can_be_emptied():
    pytest.importorskip("torch")
    run_script(
        """
        import torch

        def free():
            return torch.cuda.mem_get_info()[0]

        def work():
            gaussian_filter(np.tile(values, (50, 1)), np.tile(positions, (50, 1)))
            try:
                gaussian_filter(values * np.nan, positions)
            except ValueError:
                pass

        free(), work(), zono.empty_cache()
        empty = free()
        work(), work()
        used = free()
        assert used < empty - 50e6
        for turn in range(20):
            work()
        assert free() == used
        zono.empty_cache()
        assert free() == empty
        """,
        ZONO_DEVICE="cuda",
    )
