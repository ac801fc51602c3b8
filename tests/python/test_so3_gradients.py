"""Gradients of the distance between rotations."""

import functools

import numpy as np
import pytest

from reference_so3 import members, uniform
from zono.so3 import cdist, distance

torch = pytest.importorskip("torch")


def leaves(device, *arrays, dtype=torch.float64):
    return [torch.tensor(array, dtype=dtype, device=device, requires_grad=True) for array in arrays]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "pseudo", "scalar_first": True},
        {"metric": "pseudo_signed"},
        {"symmetry": "O"},
        {"symmetry": "D3", "symmetry_side": "left", "scalar_first": True, "metric": "pseudo"},
        {"symmetry": members("T"), "symmetry_side": "left"},
    ],
)
def test_gradcheck_through_lengths_and_broadcasting(options, device):
    p, q = leaves(device, 3 * uniform(3, 0)[:, None], 0.2 * uniform(4, 1))
    assert torch.autograd.gradcheck(functools.partial(distance, **options), (p, q))


@pytest.mark.parametrize(("dtype", "tiny"), [(torch.float32, 1e-36), (torch.float64, 1e-300)])
def test_the_gradient_has_its_full_length_except_at_zero(dtype, tiny, device):
    rows = [[0, 0, 0, 2], [tiny, 0, 0, 2], [1e-9, 0, 0, 2], [2, 0, 0, 0]]
    p, q = leaves(device, rows, [0, 0, 0, 1], dtype=dtype)
    distance(p, q).sum().backward()
    np.testing.assert_allclose(p.grad.norm(dim=1).cpu(), [0, 1, 1, 1], 1e-6)


def test_compiled(device):
    p, q = leaves(device, uniform(5, 0), uniform(5, 1))
    function = functools.partial(distance, symmetry="O")
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    found, expected = (torch.autograd.grad(f(p, q).sum(), (p, q)) for f in (compiled, function))
    torch.testing.assert_close(found, expected)


def test_refusals(device):
    p, q = leaves(device, np.zeros((1, 4)), uniform(1, 1))
    with pytest.raises(ValueError, match="zero"):
        distance(p, q)
    with pytest.raises(TypeError, match="detach"):
        cdist(q, q)
