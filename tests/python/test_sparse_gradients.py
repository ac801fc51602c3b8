"""Gradients of sparse solves."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp

import reference_sparse as reference
from zono.sparse import analyze, cholesky, solve

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

MATRIX = reference.shifted(reference.dirichlet(3, 4), 1)


def as_tensor(matrix, layout, device):
    entries = matrix.tocoo()
    tensor = torch.sparse_coo_tensor(np.stack(entries.coords), entries.data, device=device)
    return tensor.coalesce().to_sparse(layout=getattr(torch, f"sparse_{layout}")).requires_grad_()


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize("triangle", [None, "lower", "upper"])
@pytest.mark.parametrize(("method", "shape"), [("cholesky", (12,)), ("cg", (12, 2))])
def test_against_a_dense_solve(layout, triangle, method, shape, device, rng):
    matrix = as_tensor(MATRIX, layout, device)
    b, weights = torch.tensor(rng.standard_normal((2, *shape)), device=device)
    x = solve(matrix, b.requires_grad_(), triangle=triangle, method=method, rtol=1e-13)
    d_a, d_b = torch.autograd.grad(x, (matrix, b), weights)

    dense = torch.tensor(MATRIX.toarray(), device=device, requires_grad=True)
    lower = dense if triangle == "lower" else dense.T
    used = (dense + dense.T) / 2 if triangle is None else lower.tril() + lower.tril(-1).T
    expected_a, expected_b = torch.autograd.grad(torch.linalg.solve(used, b), (dense, b), weights)
    assert d_a.layout == matrix.layout
    torch.testing.assert_close(d_a.to_dense(), expected_a * (dense != 0))
    torch.testing.assert_close(d_b, expected_b)


def test_gradcheck_through_entries_with_duplicates(device, rng):
    indices = torch.tensor([[0, 1, 0, 1, 2, 2, 1], [0, 0, 0, 1, 2, 1, 0]], device=device)
    values = torch.tensor([2, 0.5, 1, 4, 3, -1, 0.2], dtype=torch.float64, device=device)
    b = torch.tensor(rng.standard_normal((3, 2)), device=device, requires_grad=True)

    def function(values, b):
        return solve(torch.sparse_coo_tensor(indices, values), b, triangle="lower")

    assert torch.autograd.gradcheck(function, (values.requires_grad_(), b))


def test_nothing_dense_is_formed(device):
    n = 300_000
    matrix = as_tensor(4 * sp.eye_array(n, dtype=np.float32), "csr", device)
    b = torch.ones(n, device=device, requires_grad=True)
    solve(matrix, b).sum().backward()
    assert b.grad.shape == (n,)
    assert (b.grad == 1 / 4).all()
    assert (matrix.grad.values() == -1 / 16).all()


def test_a_factor_passes_gradients_until_it_changes(device, rng):
    factor = cholesky(MATRIX, device=device)
    b = torch.tensor(rng.standard_normal(12), device=device, requires_grad=True)
    assert torch.autograd.gradcheck(factor.solve, b)
    x = factor.solve(b)
    factor.refactor(2 * MATRIX)
    with pytest.raises(RuntimeError, match="refactor"):
        x.sum().backward()
    with pytest.raises(TypeError, match="detach"):
        factor.refactor(as_tensor(MATRIX, "coo", device))


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize("triangle", [None, "lower", "upper"])
def test_a_factor_of_a_matrix_against_a_dense_one(layout, triangle, device, rng):
    matrix = as_tensor(MATRIX, layout, device)
    b = torch.tensor(rng.standard_normal((12, 2)), device=device)
    factor = cholesky(matrix, triangle=triangle)
    (found,) = torch.autograd.grad(factor.solve(b).square().sum() + 3 * factor.logdet(), matrix)

    dense = torch.tensor(MATRIX.toarray(), device=device, requires_grad=True)
    lower = dense if triangle == "lower" else dense.T
    used = (dense + dense.T) / 2 if triangle is None else lower.tril() + lower.tril(-1).T
    loss = torch.linalg.solve(used, b).square().sum() + 3 * torch.logdet(used)
    torch.testing.assert_close(found.to_dense(), torch.autograd.grad(loss, dense)[0] * (dense != 0))


@pytest.mark.parametrize("method", ["cholesky", "ldl"])
@pytest.mark.parametrize("layout", ["coo", "csc"])
def test_gradcheck_through_a_batch_of_values(method, layout, device, rng):
    pattern = sp.csc_array(([1.0] * 7, [0, 1, 1, 0, 1, 2, 2], [0, 3, 6, 7])).asformat(layout)
    analysis = analyze(pattern, triangle="lower", device=device)
    values = [2, 0.5, 0.2, 9, 4, -1, 3 if method == "cholesky" else -3]
    values = torch.tensor(values * rng.uniform(1, 1.2, (2, 3, 1)), device=device)
    b = torch.tensor(rng.standard_normal((1, 3, 3, 2)), device=device)

    def function(values, b):
        factor = getattr(analysis, method)(values)
        return factor.solve(b), factor.logdet() if method == "cholesky" else b

    assert torch.autograd.gradcheck(function, (values.requires_grad_(), b.requires_grad_()))


@pytest.mark.parametrize("half", ["forward", "backward"])
def test_gradcheck_through_a_half(half, device, rng):
    factor = cholesky(MATRIX, ordering=rng.permutation(12), device=device)
    b = torch.tensor(rng.standard_normal(12), device=device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda b: factor.solve(b, half=half), b)


def test_a_member_that_failed_gets_zeros(device):
    values = torch.tensor(np.outer([1, -1, 2], MATRIX.data), dtype=torch.float32, device=device)
    b = torch.ones((1, 12), device=device, requires_grad=True)
    factor = analyze(MATRIX, device=device).cholesky(values.requires_grad_(), check=False)
    assert factor.logdet().dtype == torch.float64
    (factor.solve(b).square().sum() + factor.logdet().sum()).backward()
    assert (values.grad[1] == 0).all()
    assert (values.grad[::2] != 0).all()
    assert values.grad.isfinite().all()
    assert b.grad.isfinite().all()


def test_what_has_no_gradient_says_so(device):
    values = torch.tensor(MATRIX.data, device=device, requires_grad=True)
    analysis = analyze(MATRIX, device=device)
    factor = analysis.cholesky(values)
    for use in (
        lambda: factor.solve(np.ones(12), half="forward"),
        factor.L,
        factor.inverse_diagonal,
        lambda: factor.inverse_entries(0, 1),
        lambda: factor.refactor(MATRIX),
    ):
        with pytest.raises(TypeError, match="no_grad"):
            use()
        with torch.no_grad():
            use()
    with pytest.raises(ValueError, match="ldl"):
        analysis.ldl(values).logdet().backward()
    copied = copy.deepcopy(analysis.cholesky(values))
    assert not copied.logdet().requires_grad


def test_a_start_gets_no_gradient(device):
    matrix = as_tensor(MATRIX, "csr", device)
    b, start = torch.ones((2, 12), dtype=torch.float64, device=device).unbind()
    x = solve(matrix, b, method="cg", x0=start.clone().requires_grad_())
    expected = torch.autograd.grad(solve(matrix, b).sum(), matrix)[0]
    torch.testing.assert_close(torch.autograd.grad(x.sum(), matrix)[0], expected)


def test_a_compiled_function_solves_eagerly(device):
    b = torch.ones(12, dtype=torch.float64, device=device, requires_grad=True)
    torch.compile(lambda b: 2 * solve(MATRIX, b + 1), backend="aot_eager")(b).sum().backward()
    np.testing.assert_allclose(MATRIX @ b.grad.cpu().numpy(), 2)
