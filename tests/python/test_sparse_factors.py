"""Analyses, batches, the parts of a factor, its inverse, LDL and pickles."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reference_sparse as reference
import zono
from reference_sparse import backward_error, laplacian
from sparse_matrices import MATRICES, dense, named, random_graph, with_signs
from zono.sparse import analyze, cholesky, ldl, solve

GRID = reference.weighted_grid(np.random.default_rng(1), 7, 6)


@pytest.fixture(scope="module", params=MATRICES)
def matrix(request):
    return named(request.param)


def test_l_and_the_halves_belong_to_the_permutation(matrix, device, rng):
    factor = cholesky(matrix, device=device)
    lower, order, b = factor.L(), factor.permutation, rng.standard_normal(matrix.shape[0])
    assert (lower.format, order.dtype) == ("csc", np.int64)
    assert lower.has_sorted_indices
    assert_array_equal(lower.indices[lower.indptr[:-1]], np.arange(len(b)))
    product = matrix[order][:, order] @ b
    assert_allclose(lower @ (lower.T @ b), product, atol=1e-12 * abs(product).max())
    forward = factor.solve(b, half="forward")
    assert backward_error(lower, forward, b[order]) < 1e-13
    assert_array_equal(factor.solve(forward, half="backward"), factor.solve(b))


@pytest.mark.parametrize("sizes", [[2], [4], [5], [7], [12], [2, 4], [3, 6], [2, 3]])
def test_vertices_of_several_unknowns(sizes, device, rng):
    graph = random_graph(rng, 400, 500)
    vertices = np.repeat(np.arange(400), rng.choice(sizes, 400))
    noise = sp.csr_array(graph[vertices][:, vertices])
    noise.data = rng.uniform(-1, 1, noise.nnz)
    matrix = noise + noise.T + sp.diags_array(2.0 * np.diff(noise.indptr))
    b = rng.standard_normal(len(vertices))
    assert backward_error(matrix, solve(matrix, b, method="cholesky", device=device), b) < 1e-14


def test_the_inverse_on_and_off_the_pattern(matrix, device, rng):
    n = matrix.shape[0]
    factor = cholesky(matrix, device=device)
    columns = rng.integers(n, size=36)
    expected = reference.lu(matrix).solve(np.equal.outer(np.arange(n), columns).astype(float))
    diagonal = factor.inverse_diagonal()
    assert_allclose(diagonal[columns], expected[columns, np.arange(36)], 1e-7)
    found = factor.inverse_entries(np.arange(n)[:, None], columns)
    assert (abs(found - expected) <= 1e-7 * np.sqrt(np.outer(diagonal, diagonal[columns]))).all()
    # Each row of A times its column of the inverse is 1.
    entries = matrix.tocoo()
    products = entries.data * factor.inverse_entries(*entries.coords)
    assert_allclose(np.bincount(entries.row, products), 1, 1e-7)


def test_a_quasi_definite_batch(matrix, device, rng):
    matrix = matrix.sorted_indices()
    members = [with_signs(rng, matrix), -matrix]
    factor = analyze(matrix, device=device).ldl([member.data for member in members])
    b = rng.standard_normal((1, matrix.shape[0], 2))
    for member, x in zip(members, factor.solve(b), strict=True):
        assert backward_error(member, x, b[0]) < 1e-13
    assert factor.logdet()[1] == pytest.approx(reference.logdet(matrix), rel=1e-10)


@pytest.mark.parametrize("members", [300, 2000])
@pytest.mark.parametrize("method", ["cholesky", "ldl"])
def test_a_batch_that_fills_a_gpu(method, members, device, rng):
    matrix = sp.csr_array(reference.weighted_grid(rng, 15, 14)).sorted_indices()
    scales = rng.uniform(0.5, 2, members)
    scales[7] = 0
    analysis = analyze(matrix, device=device)
    factor = getattr(analysis, method)(np.outer(scales, matrix.data), check=False)
    assert_array_equal(np.flatnonzero(factor.failed), [7])
    b = rng.standard_normal((1, matrix.shape[0], 3))
    expected = reference.lu(matrix).solve(b[0]) / np.where(scales, scales, np.nan)[:, None, None]
    assert_allclose(factor.solve(b), expected, atol=1e-10 * abs(expected[0]).max())


@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 200),
    degree=st.floats(0, 8),
    is_signed=st.booleans(),
)
def test_any_order_is_followed_exactly(seed, n, degree, is_signed, device):
    rng = np.random.default_rng(seed)
    matrix, order = random_graph(rng, n, int(n * degree / 2)), rng.permutation(n)
    matrix = with_signs(rng, matrix) if is_signed else matrix
    factor = (ldl if is_signed else cholesky)(matrix, ordering=order, device=device)
    assert_array_equal(factor.permutation, order)
    permuted, lower = matrix.toarray()[order][:, order], factor.L()
    assert lower.has_sorted_indices
    lower = lower.toarray()
    assert_array_equal(np.triu(lower, 1), 0)
    signs = np.sign(permuted.diagonal())
    assert_allclose(lower * signs @ lower.T, permuted, atol=1e-10)
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(permuted)[1], abs=1e-8)
    b = rng.standard_normal(n)
    assert_allclose(lower @ factor.solve(b, half="forward"), b[order], atol=1e-9)
    assert_allclose(lower.T @ factor.solve(b, half="backward")[order], b, atol=1e-9)
    if not is_signed:
        assert_allclose(factor.inverse_diagonal()[order], np.linalg.inv(permuted).diagonal(), 1e-9)


@pytest.mark.parametrize("name", ["band", "wide band", "5 points", "arrow"])
def test_the_natural_order_and_its_reverse(name, device, rng):
    matrix = named(name)
    b = rng.standard_normal(matrix.shape[0])
    ordering = np.arange(len(b))[::-1] if name == "arrow" else "natural"
    factor = cholesky(matrix, ordering=ordering, device=device)
    assert backward_error(matrix, factor.solve(b), b) < 1e-13
    assert_array_equal(factor.permutation, np.arange(len(b))[:: -1 if name == "arrow" else 1])


@pytest.mark.parametrize(
    "ordering",
    ["amd", [0] * 42, range(41), range(1, 43), np.arange(42.0), [range(42)], -np.arange(42)],
)
def test_what_is_no_permutation(ordering, device):
    with pytest.raises(ValueError, match="ordering"):
        analyze(GRID, ordering=ordering, device=device)


def test_an_analysis_reads_no_values_and_allocates_no_factor(device):
    n = 2_000_000  # With its hub first, a star fills completely: 16 TB.
    star = laplacian(n, np.zeros(n - 1, int), np.arange(1, n))
    star.data[:] = np.nan
    analysis = analyze(star, ordering="natural", device=device)
    assert analysis.num_entries == pytest.approx(n * n / 2, rel=1e-3)
    with pytest.raises(MemoryError, match="cg"):
        analysis.cholesky(np.where(star.indices == star.tocoo().row, 1.0, 0))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("triangle", [None, "lower", "upper"])
def test_values_follow_the_stored_entries(layout, triangle, device, dtype, rng):
    entries = GRID.tocoo()
    shuffle = rng.permutation(2 * GRID.nnz)
    twice = (np.tile(each, 2)[shuffle] for each in (entries.data / 2, *entries.coords))
    stored = sp.coo_array((next(twice).astype(dtype), tuple(twice))).asformat(layout)
    values = stored.data * np.array([1, 2, 4, 8], dtype).reshape(2, 2, 1)
    factor = analyze(stored, triangle=triangle, device=device).cholesky(values)
    b = rng.standard_normal((2, 1, 42)).astype(dtype)
    x = factor.solve(b)
    assert (x.shape, x.dtype, factor.logdet().dtype) == ((2, 2, 42), dtype, np.float64)
    expected = np.linalg.solve(stored.toarray().astype(float), b[:, 0].T).T[:, None]
    assert_allclose(x * [[[1], [2]], [[4], [8]]], np.broadcast_to(expected, x.shape), 1e-4, 1e-4)
    assert factor.inverse_entries([[0], [1]], [1, 2, 3]).shape == (2, 2, 2, 3)
    assert factor.inverse_diagonal().dtype == dtype


@pytest.mark.parametrize("name", ["blocks", "7 points", "star"])
def test_members_do_not_touch_one_another(name, device, rng):
    matrix = named(name)
    analysis, b = analyze(matrix, device=device), rng.standard_normal((1, matrix.shape[0]))
    singular = laplacian(matrix.shape[0], *sp.triu(matrix, 1).coords).sorted_indices()
    assert_array_equal(singular.indices, matrix.indices)
    good = analysis.cholesky(np.outer([1, 2, 3, 4], matrix.data))
    values = [matrix.data, singular.data, -matrix.data, 4 * matrix.data]
    mixed = analysis.cholesky(values, check=False)
    assert mixed.failed.tolist() == [False, True, True, False]
    for use in (lambda f: f.solve(b), lambda f: f.logdet(), lambda f: f.inverse_diagonal()):
        assert_array_equal(use(mixed)[::3], use(good)[::3])
        assert np.isnan(use(mixed)[1:3]).all()
    with pytest.raises(zono.NotPositiveDefiniteError, match=r"A\[0, 1\]") as raised:
        analysis.cholesky(np.reshape(values, (2, 2, -1)))
    assert raised.value.member == (0, 1)


@pytest.mark.parametrize(("value", "message"), [(np.inf, "finite"), (7, "symmetric")])
def test_a_bad_value_names_its_member(value, message, device):
    values = np.tile(GRID.data, (2, 3, 1))
    values[1, 1:, 1] = value
    with pytest.raises(ValueError, match=message) as raised:
        analyze(GRID, device=device).cholesky(values, check=False)
    assert raised.value.member == (1, 1)


def test_an_empty_batch(device):
    factor = analyze(GRID, device=device).cholesky(np.zeros((0, 3, GRID.nnz)))
    assert factor.solve(np.ones((1, 1, 42, 2))).shape == (0, 3, 42, 2)
    assert factor.logdet().shape == factor.failed.shape == (0, 3)
    assert factor.inverse_diagonal().shape == (0, 3, 42)


def test_wrong_calls(device):
    analysis = analyze(GRID, device=device)
    batch, single = analysis.cholesky([GRID.data] * 2), analysis.ldl(GRID)
    for use, error, message in [
        (lambda: analysis.cholesky(GRID.data[1:]), ValueError, "values"),
        (lambda: analyze(GRID.todia()).cholesky(GRID.data), TypeError, "CSR"),
        (lambda: analysis.cholesky(GRID + laplacian(42, [0], [41])), ValueError, "outside"),
        (lambda: batch.refactor(GRID), ValueError, "one matrix"),
        (batch.L, ValueError, "batch"),
        (lambda: batch.solve(np.ones(42)), ValueError, r"\(2, 42\)"),
        (lambda: batch.solve(np.ones((3, 42))), ValueError, r"\(2, 42\)"),
        (lambda: single.solve(np.ones(42), half="both"), ValueError, "half"),
        (single.inverse_diagonal, ValueError, "ldl"),
        (lambda: batch.inverse_entries([0, 42], 1), ValueError, r"rows\[1\] is 42"),
        (lambda: batch.inverse_entries(0, [-1]), ValueError, r"columns\[0\] is -1"),
        (lambda: batch.inverse_entries([0, 1], [0, 1, 2]), ValueError, "broadcast"),
        (lambda: batch.inverse_entries(0.5, 1), TypeError, "integers"),
    ]:
        with pytest.raises(error, match=message):
            use()


def test_results_take_the_kind_of_the_values(library, device):
    values = library.array(GRID.data.astype(np.float32))
    factor = analyze(GRID, device=device).cholesky(values)
    expected = np.linalg.inv(GRID.toarray())
    for each in (factor, pickle.loads(pickle.dumps(factor))):
        results = (
            each.inverse_diagonal(),
            each.inverse_entries([0], [1]),
            each.failed,
            each.logdet(),
        )
        assert {type(result) for result in results} == {type(values)}
        assert results[0].dtype == values.dtype
        assert_allclose(library.numpy(results[0]), expected.diagonal(), 1e-3)
        assert each.L().shape == (42, 42)
    assert type(factor.analysis.cholesky(GRID).logdet()) is float


def test_l_in_float32_stores_no_zeros(device):
    ring = reference.shifted(laplacian(300, np.arange(300), np.roll(np.arange(300), 1)), 1)
    lower = cholesky(ring.astype(np.float32), ordering="natural", device=device).L()
    assert lower.dtype == np.float32
    assert lower.data.all()
    assert_allclose((lower @ lower.T).toarray(), ring.toarray(), atol=1e-6)


def test_threads_share_an_analysis(device):
    matrix = named("blocks")
    analysis, b = analyze(matrix, device=device), np.ones(matrix.shape[0])
    expected = analysis.cholesky(matrix.data).solve(b)
    with ThreadPoolExecutor(4) as executor:
        for x in executor.map(
            lambda k: analysis.cholesky(k * matrix.data).solve(k * b), [1, 4] * 4
        ):
            assert_array_equal(x, expected)


def kkt(rng, regularization):
    constraints = sp.random_array((150, 400), density=0.01, rng=rng) + sp.eye_array(150, 400)
    cost = sp.diags_array(rng.integers(2, size=400) + regularization)
    corner = -regularization * sp.eye_array(150)
    return sp.block_array([[cost, constraints.T], [constraints, corner]], format="csr")


@pytest.mark.parametrize("ordering", ["auto", "natural", np.arange(550)[::-1]], ids=["a", "n", "r"])
def test_refinement_makes_up_for_little_regularization(ordering, device, rng):
    matrix, b = kkt(rng, 2e-6), rng.standard_normal((550, 35))
    assert backward_error(matrix, ldl(matrix, ordering=ordering, device=device).solve(b), b) < 1e-13
    assert backward_error(matrix, solve(matrix, b, method="ldl", device=device), b) < 1e-13


def test_what_is_not_quasi_definite(device, rng):
    singular = reference.mesh_laplacian(rng.random((50, 2))) / 3
    wrong_block = sp.block_diag([-dense(rng, 3), sp.csr_array([[1.0, 2], [2, 1]])])
    for matrix, rows in [
        (kkt(rng, 0) + sp.diags_array([1.0] * 400 + [0] * 150), [400]),
        (wrong_block, [3, 4]),
        (-singular, range(50)),
    ]:
        with pytest.raises(zono.NotPositiveDefiniteError, match="regularize") as raised:
            ldl(matrix, device=device)
        assert raised.value.index in rows


def test_hopeless_growth_is_an_error_and_never_a_wrong_result(device, rng):
    errors = []
    for exponent in np.arange(14, 19, 0.1):
        couplings = rng.uniform(1, 2, (1, 3))
        blocks = [[[[10**-exponent]], couplings], [couplings.T, -dense(rng, 3).toarray()]]
        matrix, b = (
            sp.csr_array(np.block([[np.array(x) for x in row] for row in blocks])),
            np.ones(4),
        )
        try:
            x = ldl(matrix, ordering="natural", device=device).solve(b)
        except np.linalg.LinAlgError as error:
            errors.append(type(error))
        else:
            assert backward_error(matrix, x, b) < 1e-13
    assert zono.ConvergenceError in errors


@pytest.mark.parametrize("name", ["5 points", "blocks", "band"])
@pytest.mark.parametrize("ordering", ["auto", "natural"])
def test_a_copy_gives_the_same_bits_and_is_independent(name, ordering, device, rng):
    matrix = named(name)[:1500, :1500] if ordering == "natural" else named(name)
    factor = ldl(sp.tril(matrix), ordering=ordering, triangle="lower", device=device)
    factor.refactor(sp.tril(with_signs(rng, matrix)))
    b = rng.standard_normal(matrix.shape[0])
    x = factor.solve(b)
    for other in (pickle.loads(pickle.dumps(factor)), copy.copy(factor)):
        assert other.device == factor.device
        assert_array_equal(other.permutation, factor.permutation)
        assert_array_equal(other.solve(b), x)
        other.refactor(sp.tril(matrix))
        assert_array_equal(factor.solve(b), x)
    values = sp.tril(matrix).data
    analysis = pickle.loads(pickle.dumps(factor.analysis))
    assert_array_equal(
        analysis.cholesky(values).solve(b), factor.analysis.cholesky(values).solve(b)
    )


def test_a_stored_factor_opens():
    """Of [[2, 1], [1, -3]] and twice that, as lower triangles in float32, in the order 1, 0."""
    factor = pickle.loads((Path(__file__).parents[1] / "data/factor_format_1.pickle").read_bytes())
    assert factor.permutation.tolist() == [1, 0]
    assert_allclose(factor.solve([[3, -2]]), [[1, 1], [0.5, 0.5]])
    assert_allclose(factor.analysis.ldl([2, 1, -3]).solve([3, -2]), 1)


def test_a_damaged_pickle():
    data = bytearray(pickle.dumps(cholesky(GRID)))
    data[data.index(GRID.data[:1].tobytes())] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(data)
