"""What goes into `zono.sparse`, what is refused, and how a factor behaves."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import reference_sparse as reference
import shell
import zono
from zono.sparse import cholesky, solve

MATRIX = reference.weighted_grid(np.random.default_rng(1), 7, 6)
B = np.random.default_rng(2).standard_normal((42, 3))
X = np.linalg.solve(MATRIX.toarray(), B)

run_script = functools.partial(
    shell.run_script,
    prelude="""
import os, sys, time
import numpy as np, scipy.sparse as sp
import zono
from zono.sparse import cholesky, solve
def cube(side):
    line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return sp.kronsum(sp.kronsum(line, line), line).tocsr()
""",
)


@pytest.mark.parametrize("name", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
@pytest.mark.parametrize("flavour", ["array", "matrix"])
def test_every_format_of_scipy(name, flavour, device):
    assert_allclose(solve(getattr(sp, f"{name}_{flavour}")(MATRIX), B, device=device), X, 1e-9)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
def test_pytorch_matrices(layout, device):
    torch = pytest.importorskip("torch")
    dense = torch.tensor(MATRIX.toarray(), device=device)
    matrix = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"))
    x = solve(matrix, torch.tensor(B, device=device))
    assert x.device == dense.device
    assert_allclose(x.cpu(), X, 1e-9)
    assert cholesky(matrix).device.startswith(device)
    assert_allclose(solve(matrix, B), X, 1e-9)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["csr", "csc", "coo", "dia"])
def test_cupy_matrices(name):
    cupy, sparse = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
    matrix = getattr(sparse, f"{name}_matrix")(sp.csr_matrix(MATRIX).asformat(name))
    assert_allclose(solve(matrix, cupy.asarray(B)).get(), X, 1e-9)


def test_the_result_takes_the_kind_of_b(library, device):
    b = library.array(B.astype(np.float32))
    matrix = MATRIX.astype(np.float32)
    expected = solve(matrix, B.astype(np.float32), device="cpu")
    assert expected.dtype == np.float32
    assert_allclose(library.numpy(solve(matrix, b, device=device)), expected, 1e-5)
    assert_allclose(library.numpy(cholesky(matrix, device=device).solve(b)), expected, 1e-5)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_duplicates_add_up_and_stay_as_they_are(index_type, device):
    arrays = [[1.0, 1, 3, 1, 2], [1, 0, 0, 0, 1], [0, 3, 5]]
    matrix = sp.csr_array(tuple(arrays))
    matrix.indices, matrix.indptr = (np.array(a, index_type) for a in arrays[1:])
    assert_allclose(solve(matrix, [5, 3], device=device), [1, 1])
    assert [matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()] == arrays
    twice = sp.coo_array(([1, 3], ([0, 0], [0, 0])))
    assert solve(twice, [8], device=device).tolist() == [2]
    assert twice.nnz == 2


@pytest.mark.parametrize("entry", [1, 1023, 1024, 1025, 2999])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_one_stray_index_among_many_is_noticed(entry, index_type, device):
    diagonal, places = np.arange(1.0, 3001), np.arange(3000)
    places[[entry - 1, entry]] = entry, entry - 1
    matrix = sp.coo_array((diagonal[places], (places, places)))
    matrix.coords = places.astype(index_type), places.astype(index_type)
    assert_allclose(solve(matrix, diagonal, device=device), 1)
    for stray in (-1, 3000, np.iinfo(index_type).min):
        matrix.coords[1][entry] = stray
        with pytest.raises(ValueError, match=f"entry {entry} of A has the index"):
            solve(matrix, diagonal, device=device)


@pytest.mark.parametrize("method", ["cholesky", "cg"])
def test_one_triangle(method, device):
    upper = sp.csr_array([[2.0, 1], [0, 2]])
    with pytest.raises(ValueError, match=r"symmetric.*\[(0, 1|1, 0)\]"):
        solve(upper, [3, 3], method=method, device=device)
    options = {"method": method, "device": device}
    assert_allclose(solve(upper, [3, 3], triangle="upper", **options), [1, 1])
    assert_allclose(solve(sp.tril(upper), [3, 3], triangle="lower", **options), [1.5, 1.5])
    assert_allclose(solve(upper.T, [3, 3], triangle="lower", **options), [1, 1])


def test_slight_asymmetry_is_averaged(device):
    skewed = np.array([[2, 1 + 1e-4], [1 - 1e-4, 2]])
    assert_allclose(solve(sp.csr_array(skewed, dtype="f4"), [3.0, 3], device=device), 1, 1e-6)
    with pytest.raises(ValueError, match="symmetric"):
        solve(sp.csr_array(skewed), [3, 3], device=device)


def test_nothing_to_solve(device):
    factor = cholesky(sp.csr_array((0, 0)), device=device)
    assert factor.logdet() == 0
    assert factor.solve(np.zeros((0, 2))).shape == (0, 2)
    assert solve(sp.coo_array((0, 0)), np.zeros(0), method="cg", device=device).shape == (0,)


def spoiled(name, index, value):
    matrix = MATRIX.copy()
    getattr(matrix, name)[index] = value
    return matrix


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((MATRIX.toarray(), B), {}, TypeError, "sparse"),
        ((MATRIX * 1j, B), {}, TypeError, "real"),
        ((MATRIX, B * 1j), {}, TypeError, "real"),
        ((MATRIX[:5], B), {}, ValueError, "square"),
        ((MATRIX, B[:5]), {}, ValueError, r"B must have shape \(42,\)"),
        ((spoiled("data", 5, np.nan), B), {}, ValueError, "A.*finite"),
        ((spoiled("data", 0, np.inf), B), {"method": "cg"}, ValueError, "A.*finite"),
        ((MATRIX, np.where(B[4, 1] == B, np.inf, B)), {}, ValueError, r"B\[4, 1\]"),
        ((spoiled("indices", 9, 42), B), {}, ValueError, "42"),
        ((spoiled("indices", 9, -1), B), {}, ValueError, "-1"),
        ((spoiled("indptr", 9, 10**9), B), {}, ValueError, "A"),
        ((spoiled("indptr", 9, -5), B), {}, ValueError, "A"),
        ((spoiled("indptr", -1, 10**6), B), {}, ValueError, "A"),
        ((sp.coo_array((2**31, 2**31)), B), {}, ValueError, "A|B"),
        ((MATRIX, B), {"method": "lu"}, ValueError, "method"),
        ((MATRIX, B), {"triangle": "left"}, ValueError, "triangle"),
        ((MATRIX, B), {"grid": (6, 6)}, ValueError, "grid"),
        ((MATRIX, B), {"grid": (1, 1, 6, 7)}, ValueError, "grid"),
        ((MATRIX, B), {"method": "cg", "rtol": -1}, ValueError, "rtol"),
    ],
)
def test_bad_arguments(arguments, options, error, message, device):
    with pytest.raises(error, match=message):
        solve(*arguments, **options, device=device)
    assert_allclose(solve(MATRIX, B, device=device), X, 1e-9)


def test_refactor_takes_anything_inside_the_first_pattern(device):
    matrix = MATRIX.copy()
    factor = cholesky(matrix, device=device)
    matrix.data[:] = np.nan  # The factor has its own copy.
    assert_allclose(factor.solve(B), X, 1e-9)
    factor.refactor((2 * MATRIX).tocoo())
    assert_allclose(factor.solve(B), X / 2, 1e-9)
    factor.refactor(sp.coo_array(([4.0] * 42 + [0], ([*range(42), 0], [*range(42), 41]))))
    assert_allclose(factor.solve(B), B / 4)
    assert factor.logdet() == pytest.approx(42 * np.log(4))


def test_a_refused_refactor_keeps_the_factor_and_a_failed_one_spoils_it(device):
    factor = cholesky(MATRIX, device=device)
    corners = sp.coo_array(([1e-9, 1e-9], ([0, 41], [41, 0])))
    for bad in (MATRIX + corners, sp.eye_array(5), spoiled("data", 3, np.nan), sp.tril(MATRIX)):
        with pytest.raises(ValueError, match="A") as caught:
            factor.refactor(bad)
        assert caught.type is ValueError
        assert_allclose(factor.solve(B), X, 1e-9)
    indefinite = reference.shifted(MATRIX, -0.02)
    for use in (lambda: factor.refactor(indefinite), lambda: factor.solve(B), factor.logdet):
        with pytest.raises(zono.NotPositiveDefiniteError):
            use()
    factor.refactor(MATRIX)
    assert_allclose(factor.solve(B), X, 1e-9)


def test_threads_see_a_factor_before_or_after_a_refactor(device):
    matrix, b = reference.dirichlet(60, 60), np.ones(3600)
    factor = cholesky(matrix, device=device)
    x = factor.solve(b)

    def work(turn):
        if turn % 8 == 0:
            factor.refactor(matrix * (4 if turn % 16 else 1))
        return factor.solve(b)

    with ThreadPoolExecutor(6) as executor:
        for result in executor.map(work, range(96)):
            assert (result == x).all() or (result == x / 4).all()


def test_a_forked_child_uses_an_inherited_factor():
    run_script("""
        zono.set_num_threads(4)
        matrix, b = cube(14), np.ones(14**3)
        factor = cholesky(matrix)
        for turn in range(10):
            x = factor.solve(b)
            if (child := os.fork()) == 0:
                factor.refactor(4 * matrix)
                os._exit(0 if (4 * factor.solve(b) == x).all() else 1)
            assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.parametrize("call", ["cholesky(matrix)", "solve(chain, np.ones(10**6), method='cg')"])
def test_ctrl_c(call):
    run_script(f"""
        import signal, threading
        zono.set_num_threads(2)
        matrix = cube(72)
        chain = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(10**6, 10**6)).tocsr()
        threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            {call}
            sys.exit("the call was not interrupted")
        except KeyboardInterrupt:
            assert time.monotonic() - start < 1.7
        assert np.isclose(solve(cube(1), [6]), 1)
    """)


def test_a_factor_that_cannot_fit_is_refused(device, rng):
    n = 400_000  # A random graph has no small separator: about 100 GB of fill.
    matrix = reference.shifted(reference.laplacian(n, *rng.integers(n, size=(2, 5 * n))), 1)
    start = time.monotonic()
    with pytest.raises(MemoryError, match="cg"):
        cholesky(matrix, device=device)
    assert time.monotonic() - start < 60
    assert_allclose(solve(matrix, np.ones(n), rtol=1e-8, device=device), 1, 1e-5)


def test_smoothing_goes_on_without_a_factor_that_does_not_fit():
    run_script("""
        import resource
        zono.set_num_threads(2)
        content, stylized = np.random.default_rng(0).random((2, 400, 400))
        expected = zono.image.photo_smooth(stylized, content, lam=0.1)
        zono.empty_cache()
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 170_000_000, resource.RLIM_INFINITY))
        found = zono.image.photo_smooth(stylized, content, lam=0.1)
        assert 0 < abs(found - expected).max() < 1e-6
    """)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize(("triangle", "other"), [("lower", "upper"), ("upper", "lower")])
def test_an_ignored_entry_needs_a_stored_mirror(layout, triangle, other, device, dtype):
    def stored(corner, mirror=()):
        rows, columns = [0, 1, 0, 1][: 3 + len(mirror)], [0, 1, 1, 0][: 3 + len(mirror)]
        places = (rows, columns) if triangle == "lower" else (columns, rows)
        return sp.coo_array((dtype([2, 8, corner, *mirror]), places)).asformat(layout)

    bound = 4 * np.finfo(dtype).eps ** 0.5
    factor = zono.sparse.cholesky(stored(5, [0]), triangle=triangle, device=device)
    factor.refactor(stored(0.9 * bound))
    entry = r"A\[0, 1\]" if triangle == "lower" else r"A\[1, 0\]"
    for corner in (1, -1.1 * bound):
        with pytest.raises(ValueError, match=f'^{entry} is .*"{other}"'):
            solve(stored(corner), [2, 8], triangle=triangle, device=device)
        with pytest.raises(ValueError, match=f'^{entry} is .*"{other}"'):
            factor.refactor(stored(corner))
    assert_allclose(factor.solve([2, 8]), 1)


def test_a_permuted_triangle_is_refused(device, rng):
    lower = reference.permuted(rng, sp.tril(reference.dirichlet(6, 7)))
    with pytest.raises(ValueError, match="not stored"):
        solve(lower, np.ones(42), triangle="lower", device=device)
