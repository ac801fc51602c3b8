"""The gradients of `geodesic.distance`, against central differences."""

import numpy as np
import pytest

import reference_grid as reference
from zono.geodesic import distance

torch = pytest.importorskip("torch")

both_orders = pytest.mark.parametrize("order", [1, 2])


def check(rng, device, leaves, **fixed):
    def loss(arrays):
        result = distance(**arrays, **fixed)
        weights = torch.cos(torch.arange(result.numel(), device=device)).reshape(result.shape)
        return (weights * result)[result.isfinite()].sum()

    tensors = {
        name: torch.tensor(a, device=device, requires_grad=True) for name, a in leaves.items()
    }
    gradients = torch.autograd.grad(loss(tensors), list(tensors.values()))
    for (name, array), gradient in zip(leaves.items(), gradients, strict=True):
        step = 1e-7 * rng.normal(size=np.shape(array)) * np.where(np.isinf(array), 0, array)
        step = torch.tensor(step, device=device)
        with torch.no_grad():
            ahead, behind = (loss(tensors | {name: tensors[name] + s}) for s in (step, -step))
        size = float((gradient * step).norm())
        assert size > 0
        assert abs(float((ahead - behind) / 2 - (gradient * step).sum())) < 1e-3 * size, name
    return dict(zip(leaves, gradients, strict=True))


@both_orders
@pytest.mark.parametrize("grid", [(23, 40), (9, 11, 13), (5, 6, 5, 6), (4, 3, 4, 3, 4)], ids=str)
@pytest.mark.parametrize("kind", ["cost", "cost and drift", "matrix", "matrix and drift"])
@pytest.mark.parametrize("count", [1, 3])
def test_every_gradient(device, rng, order, grid, kind, count):
    d, last = len(grid), np.subtract(grid, 1)
    leaves = {
        "metric": rng.uniform(1, 1.3, grid)
        if "cost" in kind
        else reference.random_field(rng, grid),
        "source_values": rng.uniform(0.1, 1, count),
    }
    if "drift" in kind:
        leaves["drift"] = rng.uniform(0.1, 0.3, (*grid, d))
    fixed = {"sources": rng.uniform(0, last, (count, d)), "spacing": rng.uniform(1, 2, d)}
    check(rng, device, leaves, order=order, **fixed)
    check(rng, device, leaves | {"at": rng.uniform(0, last, (30, d))}, order=order, **fixed)


@pytest.mark.parametrize("grid", [(14, 12), (6, 7, 6)], ids=str)
def test_through_seeds_at_the_edge(device, rng, grid):
    """They count where the medium is nearly constant."""
    for _ in range(8):
        matrix = reference.along(rng.normal(size=len(grid)), 50)
        metric = matrix * rng.uniform(1, 1.02, (*grid, 1, 1))
        check(rng, device, {"metric": metric}, sources=rng.uniform(0, np.subtract(grid, 1)))


@both_orders
def test_six_axes(device, rng, order):
    metric = reference.random_field(rng, (3,) * 6)
    check(rng, device, {"metric": metric}, sources=[1] * 6, order=order)


@both_orders
def test_through_barriers_and_corners_that_stencils_miss(device, rng, order):
    metric = reference.along([np.cos(0.6), np.sin(0.6)], 100) * rng.uniform(1, 1.2, (21, 21, 1, 1))
    metric[10] = 3000 * reference.random_field(rng, (21, 21))[10]
    check(rng, device, {"metric": metric}, sources=[4, 6], order=order)


@both_orders
def test_walls_and_infinite_results_get_and_pass_nothing(device, rng, order):
    cost = np.where(rng.random((30, 30)) < 0.2, np.inf, rng.uniform(1, 2, (30, 30)))
    source = np.argwhere(np.isfinite(cost))[300]
    options = {"sources": source, "order": order, "periodic": [True, False], "limit": 17}
    assert not check(rng, device, {"metric": cost}, **options)["metric"][np.isinf(cost)].any()
    leaf = torch.tensor(cost, device=device, requires_grad=True)
    distance(leaf, **options).square().sum().backward()
    assert leaf.grad.isfinite().all()


@both_orders
@pytest.mark.parametrize("own_axes", [(), (2, 3), (1, 3)], ids=str)
def test_what_a_batch_shares_gets_the_sum(device, rng, order, own_axes):
    leaves = {
        "metric": rng.uniform(1, 1.3, (*own_axes, 12, 15)),
        "drift": np.array([0.3, -0.4]),
        "source_values": np.array([0.5, 0.2]),
        "at": rng.uniform(0, 11, (*own_axes, 9, 2)),
    }
    check(rng, device, leaves, sources=rng.uniform(0, 11, (2, 3, 2, 2)), order=order)


def test_a_mask_with_one_cost(device, rng):
    leaves = {"metric": np.array(1.5), "source_values": rng.uniform(0.1, 2, (2, 14, 15))}
    check(rng, device, leaves, sources=rng.random((2, 14, 15)) < 0.05, spatial_ndim=2)


def test_a_cost_that_is_expanded_over_a_batch_gets_each_problems_gradient(device, rng):
    cost, sources = torch.rand(9, 9, device=device) + 1, rng.uniform(0, 8, (3, 1, 2))
    expanded, copied = (a.requires_grad_() for a in (cost.expand(3, 9, 9), cost.repeat(3, 1, 1)))
    for leaf in (expanded, copied):
        distance(leaf, sources).sum().backward()
    torch.testing.assert_close(expanded.grad, copied.grad)


@both_orders
def test_the_distance_is_homogeneous_in_the_cost_and_gradients_repeat(device, dtype, rng, order):
    cost = torch.tensor(rng.uniform(1, 2, (200, 260)).astype(dtype), device=device)
    total = distance(cost.requires_grad_(), [[20.5, 30], [150, 200]], order=order).double().sum()
    first, second = (torch.autograd.grad(total, cost, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)
    tolerance = 1e-5 if dtype == np.float32 else 1e-8
    assert (first * cost).double().sum().item() == pytest.approx(total.item(), tolerance)
