"""Objectives as C text, on each back end that compiles them."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference_optimize as reference
import shell
import zono
from zono.optimize import Objective, minimize, minimize_scalar

HEAD = "real objective(const real* x, int n, GLOBAL const real* data)"
ROSENBROCK = Objective(reference.ROSENBROCK)


@pytest.mark.parametrize(
    ("method", "least_solved", "most_evaluations"),
    [("auto", 247, 649), ("chazan-miranker", 244, 4960), ("bfgs", 237, 649)],
)
def test_robustness(method, least_solved, most_evaluations, device):
    outcomes = reference.try_all(method, device)
    assert len(outcomes) == 258
    assert sum(is_solved for _, _, is_solved, _ in outcomes) >= least_solved
    assert np.median([cost for _, kind, _, cost in outcomes if kind == "start"]) <= most_evaluations


def test_auto_seldom_takes_a_kink_for_a_minimum(device, rng):
    distances = Objective(HEAD + "{ return fabs(x[0] - data[0]) + fabs(x[1] - data[1]); }")
    result = minimize(distances, [0, 0], data=rng.uniform(-5, 5, (2000, 2)), device=device)
    assert np.mean(result.fun < 1e-5) > 0.99


def test_fits_in_any_order_with_masked_rows(compiling_device):
    starts, samples = reference.peak_fits(20_000)
    samples[::7, 3] = np.nan
    options = {"objective": Objective(reference.PEAK), "device": compiling_device}
    result = minimize(x0=starts, data=samples, **options)
    is_masked = np.arange(20_000) % 7 == 0
    assert_array_equal(result.status, 3 * is_masked)
    assert_array_equal(result.x[is_masked], starts[is_masked])
    assert np.mean(reference.peak_excess(result.x[~is_masked], samples[~is_masked]) < 1e-4) > 0.999
    for order in (np.random.default_rng(0).permutation(20_000), [5]):
        other = minimize(x0=starts[order], data=samples[order], **options)
        for name in ("x", "fun", "nit", "nfev"):
            assert_array_equal(getattr(other, name), getattr(result, name)[order])


@pytest.mark.parametrize(("n", "method"), [(7, "auto"), (3, "chazan-miranker"), (20, "auto")])
def test_history_within_bounds_changes_nothing(n, method, compiling_device, rng):
    starts = rng.uniform(0, 2, (70, n))
    upper = np.where(np.arange(n) == 0, 0.5, np.inf)
    options = {"lower": 0, "upper": upper, "method": method, "device": compiling_device}
    plain = minimize(ROSENBROCK, starts, **options)
    result = minimize(ROSENBROCK, starts, history=True, **options)
    assert plain.success.all()
    assert_allclose(plain.x[:, 0], 0.5, atol=1e-6)
    assert_array_equal(result.x_history[:, -1], plain.x)
    assert_array_equal(result.nfev, plain.nfev)
    assert_array_equal(result.x_history[:, 0], starts.clip(0, upper))
    assert (np.diff(result.fun_history) <= 0).all()


@pytest.mark.parametrize(("n", "method"), [(32, "chazan-miranker"), (128, "auto")])
def test_one_large_problem(n, method, device):
    objective = Objective(reference.QUARTIC)
    result = minimize(objective, np.zeros(n), method=method, target=1e-6, device=device)
    assert result.status == 1
    assert_allclose(result.x, np.arange(n) + 3, atol=0.03)


@pytest.mark.gpu
@pytest.mark.parametrize("is_bounded", [False, True])
def test_a_crowd_of_problems_with_kinks_walls_and_pauses(is_bounded, dtype, rng):
    """So many get one lane each. The data is the minimum, and then whether it lies at a kink."""
    source = """{
      real sum = 0;
      for (int i = 0; i < n; ++i) {
        real gap = x[i] - data[i];
        sum += data[n] > 0 && i == 0 ? fabs(gap) : (i + 1) * gap * gap;
      }
      return x[1] > (real)1.02 ? NAN : sum;
    }"""
    count, n = 50_000, 6
    data = np.c_[rng.uniform(-1, 1, (count, n)), np.arange(count) % 16 == 0].astype(dtype)
    bounds = {"lower": -2, "upper": 3} if is_bounded else {}
    options = {"x0": np.ones(n, dtype), "data": data, "device": "cuda", **bounds}
    objective = Objective(HEAD + source)
    result = minimize(objective, **options)
    is_solved = abs(result.x - data[:, :n]).max(axis=1) < (1e-5 if dtype == np.float64 else 1e-2)
    assert is_solved[data[:, n] == 0].all()
    assert is_solved[data[:, n] == 1].mean() > 0.9
    plain = minimize(objective, maxiter=40, **options)
    paused = minimize(objective, maxiter=40, callback=lambda _: False, **options)
    assert_array_equal(paused.x, plain.x)
    assert_array_equal(paused.nfev, plain.nfev)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["auto", "chazan-miranker"])
def test_a_few_large_problems_with_pauses(method, rng):
    """Each is spread over several blocks."""
    source = """{
      real sum = 0;
      for (int i = 0; i < n; ++i) sum += (i + 1) * (x[i] - data[i]) * (x[i] - data[i]);
      return sum;
    }"""
    data = rng.uniform(-1, 1, (3, 150))
    options = {"data": data, "method": method, "target": 1e-12, "device": "cuda"}
    plain = minimize(Objective(HEAD + source), np.ones(150), **options)
    paused = minimize(Objective(HEAD + source), np.ones(150), history=True, **options)
    assert_allclose(plain.x, data, atol=1e-5)
    assert_array_equal(paused.x, plain.x)
    assert_array_equal(paused.nfev, plain.nfev)


def test_a_thousand_variables(device):
    source = (
        HEAD + "{ real s = 0; for (int i = 0; i < n; ++i) s += (x[i] - i) * (x[i] - i); return s; }"
    )
    result = minimize(Objective(source), np.ones((2, 1000)), target=1e-9, device=device)
    assert_allclose(result.x, [np.arange(1000)] * 2, atol=1e-4)


def test_scalar(compiling_device):
    slopes = np.random.default_rng(3).uniform(0.1, 20, 100_000)
    objective = Objective(reference.EXPONENTIAL)
    result = minimize_scalar(objective, [-5, 5], data=slopes[:, None], device=compiling_device)
    assert_allclose(result.x, np.log(slopes), atol=1e-6)
    assert result.nfev.mean() < 15


def test_the_language(compiling_device, dtype):
    source = """\ufeff// Größe\r
    #define s 2
    CONSTANT real y1[] = {0.5, 1.5};
    typedef struct { real job; } Solver;
    real first(CONSTANT const real* table) { return table[0]; }
    real objective(const real* x, int n, GLOBAL const real* data, GLOBAL const real* shared) {
      Solver solver = {pow(x[0] - y1[ZONO_N - 1], 2.0)};
      real centre = fmax(data[ZONO_P - 1], 0) + shared[1] * sqrt(4) * first(y1) + cos(M_PI);
      return isnan(x[1]) ? INFINITY : solver.job + hypot(x[1] - centre, 1) * expf(s);
    } // No end of line"""
    options = {"data": [7, 3], "shared": [0, 2], "device": compiling_device}
    result = minimize(Objective(source), np.zeros(2, dtype), **options)
    assert result.x.dtype == dtype
    assert_allclose(result.x, [1.5, 4], atol=3e-3)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (f"// A comment.\n{HEAD} {{\n  return größe + y;\n}}", r"objective[:(]3\b"),
        (f"{HEAD} {{ }}", "return"),
        ("real other(void) { return 1; }", "objective"),
        (f"{HEAD[:-1]}, GLOBAL const real* shared) {{ return 1; }}", "without shared"),
    ],
)
def test_text_that_does_not_compile(source, message, compiling_device):
    with pytest.raises(zono.CompileError, match=message):
        minimize(Objective(source), [1.0], method="bfgs", device=compiling_device)


def test_each_library_and_threads(library):
    starts = library.array(np.float32([[-1.2, 1], [2, 2]]))
    objective = pickle.loads(pickle.dumps(ROSENBROCK))
    with ThreadPoolExecutor(2) as executor:
        for result in executor.map(lambda _: minimize(objective, starts), range(8)):
            assert_allclose(library.numpy(result.x), 1, atol=3e-3)


def test_an_opencl_device_that_is_not_there():
    with pytest.raises(zono.DeviceError, match=r"opencl:99|OpenCL"):
        minimize(ROSENBROCK, [1, 2], device="opencl:99")


SCRIPT = f"""
import os, sys, time, numpy as np, zono
objective = zono.optimize.Objective("{HEAD} {{ return cosh(x[0] - 2); }}")
def solve():
    assert abs(zono.optimize.minimize_scalar(objective, [0, 5]).x - 2) < 1e-6
"""


def test_processes_share_the_cache_and_mend_it(tmp_path, monkeypatch, device):
    monkeypatch.setenv("ZONO_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("ZONO_DEVICE", device)
    racers = [subprocess.Popen([sys.executable, "-c", SCRIPT + "solve()"]) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0] * 3
    (entry,) = tmp_path.iterdir()
    whole, made = entry.read_bytes(), entry.stat().st_mtime_ns
    shell.run_script("solve()", SCRIPT)
    assert entry.stat().st_mtime_ns == made
    entry.write_bytes(whole[:-500])
    shell.run_script("solve()", SCRIPT)
    assert len(entry.read_bytes()) == len(whole)
    shell.run_script("solve()", SCRIPT, ZONO_CACHE_DIR=str(entry / "not a folder"))


def test_another_compiler_compiles_again(tmp_path, monkeypatch):
    def minimum():
        source = HEAD + "{ return pow(x[0] - CENTRE, 2); }"
        return minimize_scalar(Objective(source), [0, 9], device="cpu").x

    for centre in (1, 2):
        monkeypatch.setenv("CXX", f"c++ -DCENTRE={centre}")
        assert minimum() == pytest.approx(centre)
    script = tmp_path / "compiler"
    monkeypatch.setenv("CXX", str(script))
    for centre in (3, 4.5):
        script.write_text(f'#!/bin/sh\nexec c++ -DCENTRE={centre} "$@"')
        script.chmod(0o700)
        assert minimum() == pytest.approx(centre)


@pytest.mark.parametrize(
    "directive",
    [
        '#include "{}"',
        ' # /* a\nb */ include"{}"',
        '#inc\\\nlude "{}"',
        '%:include "{}"',
        "#include <stdio.h>",
        "#include HEADER",
    ],
)
def test_an_include_is_refused(directive, compiling_device, tmp_path):
    (header := tmp_path / "centre.h").write_text("#define CENTRE 1")
    source = f"// One.\r\n{directive.format(header)}\n{HEAD} {{ return x[0] * x[0]; }}"
    with pytest.raises(zono.CompileError, match=r"line 2 .*#include.*paste"):
        minimize_scalar(Objective(source), [0, 9], device=compiling_device)


def test_math_h_and_includes_in_comments_are_ignored(compiling_device):
    source = f"""#include <math.h> // For cosh.
    // #include "a.h"
    /*
    #include "b.h" */
    {HEAD} {{ return cosh(x[0] - 2); }}"""
    result = minimize_scalar(Objective(source), [0, 9], device=compiling_device)
    assert result.x == pytest.approx(2, abs=1e-6)


def test_only_its_owner_can_write_what_the_cache_loads(tmp_path, device):
    variables = {"ZONO_CACHE_DIR": str(tmp_path / "new/cache"), "ZONO_DEVICE": device}
    shell.run_script("os.umask(0); solve()", SCRIPT, **variables)
    (entry,) = tmp_path.glob("new/cache/*")
    modes = [path.stat().st_mode & 0o777 for path in (entry, *entry.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    changes = [lambda: entry.chmod(0o620)]
    if os.geteuid() == 0:
        changes.append(lambda: os.chown(entry, 1, 1))
    for change in changes:
        change()
        shell.run_script("solve()", SCRIPT, **variables)
        assert (entry.stat().st_mode & 0o777, entry.stat().st_uid) == (0o600, os.geteuid())


def test_without_a_compiler(tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    variables = {"CXX": "no-such-compiler", "ZONO_CACHE_DIR": str(tmp_path), "ZONO_DEVICE": "cpu"}
    refused = """
        try:
            solve()
            sys.exit("it ran")
        except zono.DeviceError as error:
            assert "compiler" in str(error)
    """
    shell.run_script(refused, SCRIPT, **variables, OCL_ICD_VENDORS=str(tmp_path))
    if not Path("/etc/OpenCL/vendors/pocl.icd").exists():
        pytest.skip("no OpenCL on the CPU")
    shell.run_script("solve()", SCRIPT, **variables, OCL_ICD_VENDORS="/etc/OpenCL/vendors/")


def test_a_child_process_inherits_every_opencl_driver():
    script = """
        import os, subprocess, zono
        zono.devices()
        inherited = subprocess.check_output(["printenv", "OCL_ICD_FILENAMES"], text=True)
        assert inherited.strip() == os.environ["OCL_ICD_FILENAMES"]
    """
    shell.run_script(script, OCL_ICD_FILENAMES="libpocl.so.2:libnvidia-opencl.so.1")


def test_a_forked_child_runs_a_compiled_objective():
    script = """
        solve()
        if (child := os.fork()) == 0:
            solve()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    shell.run_script(script, SCRIPT, ZONO_DEVICE="cpu")


def test_ctrl_c(compiling_device):
    slow = "{ real s = x[0]; for (int i = 0; i < data[0]; ++i) s = cos(s); return s + cosh(x[0]); }"
    script = f"""
        import signal, threading
        objective = zono.optimize.Objective("{HEAD} {slow}")
        zono.optimize.minimize_scalar(objective, [0, 5], data=[1])
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            zono.optimize.minimize_scalar(objective, [0, 5], data=np.full((10**6, 1), 1e5))
            sys.exit("the call was not interrupted")
        except KeyboardInterrupt:
            assert time.monotonic() - start < 1.3
        assert zono.optimize.minimize_scalar(objective, [0, 5], data=[1]).success
    """
    shell.run_script(script, SCRIPT, ZONO_DEVICE=compiling_device)
