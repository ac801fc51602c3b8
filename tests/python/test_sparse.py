"""The mathematics of Cholesky and conjugate gradients."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import reference_sparse as reference
import zono
from reference_sparse import backward_error, laplacian, permuted, shifted
from sparse_matrices import MATRICES, named, random_graph, whittaker
from zono.sparse import cholesky, solve


@pytest.fixture(scope="module", params=MATRICES)
def matrix(request):
    return named(request.param)


def test_cholesky_is_backward_stable(matrix, device, rng):
    b = rng.standard_normal((matrix.shape[0], 3))
    factor = cholesky(matrix, device=device)
    assert backward_error(matrix, factor.solve(b), b) < 1e-13
    assert factor.logdet() == pytest.approx(reference.logdet(matrix), rel=1e-10)


def test_the_fill_stays_near_that_of_minimum_degree(matrix, request, device):
    name = request.node.callspec.params["matrix"]
    is_grid = "point" in name or name in ("thin grid", "field")
    least = reference.lu(matrix).L.nnz
    bound = (4 if is_grid else 2) * least + (64 if is_grid else 8) * matrix.shape[0]
    assert zono.sparse.analyze(matrix, device=device).num_entries <= bound


def test_every_run_gives_the_same_bits(matrix, device, rng):
    b = rng.standard_normal((matrix.shape[0], 2))
    first, second = (cholesky(matrix, device=device) for _ in range(2))
    assert first.logdet() == second.logdet()
    np.testing.assert_array_equal(first.solve(b), second.solve(b))


def test_scaling_by_powers_of_two_changes_nothing(matrix, device, rng):
    b = rng.standard_normal(matrix.shape[0])
    scales = 2.0 ** rng.integers(-150, 151, len(b))
    scaled = sp.diags_array(scales) @ matrix @ sp.diags_array(scales)
    np.testing.assert_array_equal(
        solve(scaled, scales * b, device=device) * scales, solve(matrix, b, device=device)
    )


def test_the_number_of_threads_changes_no_bit(rng):
    matrix = MATRICES["solid mesh"](rng)
    b = rng.standard_normal(matrix.shape[0])
    threads, results = zono.get_num_threads(), []
    try:
        for count in (1, 7):
            zono.set_num_threads(count)
            results.append([solve(matrix, b, method=method) for method in ("cholesky", "cg")])
    finally:
        zono.set_num_threads(threads)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("name", "logdet"),
    [
        ("LFAT5.mtx", 73.5327761433),
        ("bcsstk01.mtx", 818.977529944),
        ("494_bus.mtx", 1628.40603261),
        ("bcsstk13.mtx.gz", 38330.0446165),
    ],
)
def test_suitesparse(name, logdet, reference_data, device, rng):
    matrix = scipy.io.mmread(reference_data / "sparse" / name, spmatrix=False)
    b = rng.standard_normal((matrix.shape[0], 2))
    factor = cholesky(matrix, device=device)
    assert backward_error(matrix, factor.solve(b), b) < 1e-13
    assert factor.logdet() == pytest.approx(logdet, rel=1e-10)


@given(seed=st.integers(0, 2**32), n=st.integers(1, 400), degree=st.floats(0, 12))
def test_any_graph(seed, n, degree, device):
    rng = np.random.default_rng(seed)
    matrix = random_graph(rng, n, int(n * degree / 2))
    b = rng.standard_normal(n)
    assert backward_error(matrix, solve(matrix, b, device=device), b) < 1e-13


@given(seed=st.integers(0, 2**32), extents=st.lists(st.integers(1, 20), min_size=1, max_size=3))
def test_any_grid(seed, extents, device):
    rng = np.random.default_rng(seed)
    matrix = reference.weighted_grid(rng, *extents)
    b = rng.standard_normal(matrix.shape[0])
    assert backward_error(matrix, solve(matrix, b, grid=extents, device=device), b) < 1e-13


@pytest.mark.parametrize("grid", [None, (60, 90), (90, 60), (5400,), (1, 5400, 1), (15, 18, 20)])
@pytest.mark.parametrize("kind", ["grid", "long edge", "shuffled"])
def test_a_false_grid_costs_neither_accuracy_nor_much_fill(grid, kind, device, rng):
    matrix = reference.weighted_grid(rng, 60, 90)
    usual = cholesky(matrix, grid=(60, 90), device=device).num_entries
    if kind == "long edge":
        matrix = matrix + laplacian(5400, [7], [5333])
    matrix = permuted(rng, matrix) if kind == "shuffled" else matrix
    b = rng.standard_normal(5400)
    factor = cholesky(matrix, grid=grid, device=device)
    assert backward_error(matrix, factor.solve(b), b) < 1e-13
    assert factor.num_entries < 1.5 * usual


@pytest.mark.parametrize("shape", [(2, 2), (2, 700), (301, 3), (17, 250), (250, 40), (63, 127)])
def test_a_five_point_grid_of_any_shape(shape, device, rng):
    matrix = reference.weighted_grid(rng, *shape)
    b = rng.standard_normal(matrix.shape[0])
    factor = cholesky(matrix, grid=shape, device=device)
    assert backward_error(matrix, factor.solve(b), b) < 1e-13


def test_five_points_fill_less_than_six(device, rng):
    matrix = reference.weighted_grid(rng, 200, 200)
    with_a_diagonal = matrix + laplacian(40_000, [0], [201])
    five, six = (cholesky(a, grid=(200, 200), device=device) for a in (matrix, with_a_diagonal))
    assert five.num_entries < 0.9 * six.num_entries


@pytest.mark.parametrize("columns", [0, 1, 8, 9, 33, 129])
@pytest.mark.parametrize("method", ["cholesky", "cg"])
def test_any_number_of_columns(columns, method, device, rng):
    matrix = reference.dirichlet(11, 12, 13)
    b = rng.standard_normal((2 * columns, matrix.shape[0])).T[::-1, ::2]
    x = solve(matrix, b, method=method, device=device)
    assert x.shape == b.shape
    np.testing.assert_allclose(matrix @ x, b, atol=1e-8 if method == "cg" else 1e-12)


@pytest.mark.parametrize("ordering", ["auto", "natural"])
def test_equal_terms_do_not_add_up_their_rounding(ordering, device):
    n = 300_000
    star = shifted(laplacian(n, np.arange(n - 1), np.full(n - 1, n - 1)), 5)
    x = cholesky(star, ordering=ordering, device=device).solve(np.full(n, 5.0))
    np.testing.assert_allclose(x, 1, rtol=1e-10)


def test_float32_is_taken_as_exact(device, rng):
    matrix = reference.dirichlet(60000).astype(np.float32)  # Its condition number is 1.5e9.
    b = rng.standard_normal(60000).astype(np.float32)
    factor = cholesky(matrix, device=device)
    x, exact = factor.solve(b), reference.lu(matrix).solve(b.astype(np.float64))
    assert x.dtype == np.float32
    assert abs(x - exact).max() < 1e-5 * abs(exact).max()
    assert backward_error(matrix, factor.solve(b.astype(np.float64)), b) < 1e-13


def failed_row(matrix, **options):
    with pytest.raises(zono.NotPositiveDefiniteError) as raised:
        solve(matrix, np.ones(matrix.shape[0]), **options)
    return raised.value.index


@pytest.mark.parametrize("method", ["auto", "cholesky", "cg"])
def test_the_lowest_bad_diagonal_comes_before_symmetry(method, device):
    options = {"method": method, "device": device}
    assert failed_row(sp.diags_array([1.0, 0, -1]), **options) == 1
    assert failed_row(sp.csr_array([[1.0, 5, 0], [0, 1, 0], [0, 0, -1]]), **options) == 2
    assert failed_row(sp.csr_array((3, 3)), **options) == 0


def test_indefinite(device):
    matrix = sp.csr_array([[1.0, 2], [2, 1]])
    assert failed_row(matrix, device=device) in (0, 1)
    with pytest.raises(zono.NotPositiveDefiniteError) as raised:
        solve(matrix, [1, 0], method="cg", device=device)
    assert raised.value.index == -1
    with pytest.raises(zono.NotPositiveDefiniteError) as raised:
        solve(matrix, [1, 0], rtol=1e-8, device=device)
    assert raised.value.index in (0, 1)


@pytest.mark.parametrize("size", [4, 30, 3000])
def test_the_failed_row_lies_in_the_component_that_nothing_pins(size, device, rng):
    parts = [reference.mesh_laplacian(rng.random((n, 2))) for n in (2000, size, 20)]
    order = rng.permutation(2020 + size)
    matrix = sp.block_diag([shifted(parts[0], 1), parts[1], shifted(parts[2], 1)], format="csr")
    matrix = matrix[order][:, order]
    assert 2000 <= order[failed_row(matrix, device=device)] < 2000 + size
    cholesky(shifted(matrix, 1e-10), device=device)


def test_of_several_failures_the_lowest_row_is_named(device):
    bad = sp.csr_array([[1.0, 1e300], [1e300, 1e-300]])
    matrix = sp.block_diag([sp.eye_array(5), bad, sp.eye_array(300), bad, bad])
    assert failed_row(matrix, device=device) in (5, 6)


EPSILON = np.finfo(float).eps


def pair(eigenvalue):
    return sp.csr_array([[1, 1 - eigenvalue], [1 - eigenvalue, 1]])


@pytest.mark.parametrize("scale", [1, 2.0**150])
@pytest.mark.parametrize("others", [0, 20_000])
def test_the_least_eigenvalue_decides(others, scale, device, rng):
    """Two entries a row, so 10 epsilon must pass, even in a crowd, and 2 must not."""
    crowd = sp.kron(sp.eye_array(others), pair(10 * EPSILON), format="csr")

    def with_pair(eigenvalue):
        scales = sp.diags_array(scale ** rng.integers(-1, 2, 2 * others + 2).astype(float))
        return scales @ sp.block_diag([crowd, pair(eigenvalue)]) @ scales

    cholesky(with_pair(10 * EPSILON), device=device)
    assert failed_row(with_pair(2 * EPSILON), device=device) >= 2 * others


@pytest.mark.parametrize("spread", [0, 4, 12])
@pytest.mark.parametrize("n", [3, 10, 200, 3000])
@pytest.mark.parametrize("kind", ["path", "star", "tree", "graph"])
def test_every_laplacian_is_refused(kind, n, spread, device, rng):
    later = np.arange(1, n)
    for _ in range(20 if n < 100 else 2):
        first = {"path": later - 1, "star": 0 * later}.get(kind, rng.integers(later))
        edges = np.array([first, later])
        if kind == "graph":
            edges = np.hstack([edges, [rng.integers(later), later]])
        weights = 10 ** rng.uniform(0, spread, edges.shape[1]) / 3
        matrix = sp.block_diag([whittaker(50, 1e12), laplacian(n, *edges, weights)])
        with pytest.raises(zono.NotPositiveDefiniteError, match="indefinite or singular") as raised:
            cholesky(matrix, device=device)
        assert raised.value.index >= (50 if n <= 200 else 0)


def test_a_singular_matrix_whose_pivots_are_all_one(device):
    root = sp.diags_array([1.0, -2], offsets=[0, -1], shape=(3000, 3000))
    assert failed_row(sp.block_diag([sp.eye_array(7), root @ root.T]), device=device) >= 7


@pytest.mark.parametrize(("n", "lam"), [(200_000, 1e12), (1000, 1e13), (50_000, 1e10)])
def test_a_stiff_smoother_is_solved(n, lam, device):
    x = solve(whittaker(n, lam), np.ones(n), device=device)
    np.testing.assert_allclose(x, 1, atol=20 * lam * EPSILON)


@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e30])
@pytest.mark.parametrize("extents", [(100,), (30, 20)])
@pytest.mark.parametrize("method", ["cg", "auto"])
def test_penalty_rows_do_not_hide_the_others(penalty, extents, method, device):
    matrix = reference.dirichlet(*extents)
    is_held = matrix.sum(axis=1) > 0
    matrix.setdiag(np.where(is_held, penalty, matrix.diagonal()))
    b = np.outer(matrix.sum(axis=1), [1, 0, 1e-100])
    x = solve(matrix, b, method=method, rtol=1e-10, device=device)
    np.testing.assert_allclose(x, np.broadcast_to([1, 0, 1e-100], x.shape), rtol=1e-6)


@pytest.mark.parametrize("rtol", [1e-2, 1e-9])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_cg_meets_its_test_in_the_units_of_x(rtol, scale, device, rng):
    units = sp.diags_array(10 ** rng.uniform(-3, 3, 600))
    matrix = units @ reference.weighted_grid(rng, 20, 30) @ units
    b = matrix @ rng.standard_normal(600)
    x = solve(scale * matrix, scale * b, method="cg", rtol=rtol, device=device)
    norm, diagonal = np.linalg.norm, matrix.diagonal()
    assert norm((b - matrix @ x) / diagonal) <= rtol * (norm(x) + norm(b / diagonal))


def relative_residuals(matrix, x, b):
    return np.linalg.norm(b - matrix @ x, axis=0) / np.linalg.norm(b, axis=0)


@pytest.mark.parametrize("rtol", [None, 1e-3, 1e-12])
@pytest.mark.parametrize("method", ["cg", "auto"])
def test_each_column_reaches_the_tolerance(rtol, method, device, rng):
    matrix = reference.weighted_grid(rng, 12, 13, 14)
    b = rng.standard_normal((matrix.shape[0], 3))
    scales = np.array([1e-300, 1, 1e300])
    x = solve(matrix, b * scales, method=method, rtol=rtol, device=device)
    assert relative_residuals(matrix, x / scales, b).max() <= (rtol or 1e-10)


def test_cg_repeats_and_gives_zeros_for_zeros(device, rng):
    matrix = reference.dirichlet(90, 70)
    b = rng.standard_normal((6300, 3)) * [1, 0, 1]
    x = solve(matrix, b, method="cg", device=device)
    np.testing.assert_array_equal(x, solve(matrix, b, method="cg", device=device))
    np.testing.assert_array_equal(x[:, 1], 0)
    np.testing.assert_array_equal(solve(sp.eye_array(3), [0, 0, 0], method="cg", device=device), 0)


@pytest.mark.parametrize("rtol", [1e-18, 1e-300, 0])
def test_a_tolerance_that_rounding_forbids(rtol, device, rng):
    matrix, b = reference.weighted_grid(rng, 20, 20), rng.standard_normal(400)
    with pytest.raises(zono.ConvergenceError, match="rtol"):
        solve(matrix, b, method="cg", rtol=rtol, device=device)
    assert backward_error(matrix, solve(matrix, b, rtol=rtol, device=device), b) < 1e-13


def test_cg_gives_up_on_a_system_without_a_solution(device):
    with pytest.raises(np.linalg.LinAlgError):
        solve(
            laplacian(400, *reference.grid_edges(20, 20)), np.ones(400), method="cg", device=device
        )
