"""Gradients of sparse solves."""

import numpy as np
import pytest
import scipy.sparse as sp

import reference_sparse as reference
from zono.sparse import cholesky, solve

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
        cholesky(as_tensor(MATRIX, "coo", device))


def test_a_compiled_function_solves_eagerly(device):
    b = torch.ones(12, dtype=torch.float64, device=device, requires_grad=True)
    torch.compile(lambda b: 2 * solve(MATRIX, b + 1), backend="aot_eager")(b).sum().backward()
    np.testing.assert_allclose(MATRIX @ b.grad.cpu().numpy(), 2)
