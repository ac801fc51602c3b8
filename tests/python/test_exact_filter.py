"""`gaussian_filter` over all pairs, and when the default method takes them."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reference import Reference, assert_close
from zono.lattice import gaussian_filter, gaussian_filter_backward

torch = pytest.importorskip("torch")
reference = pytest.importorskip("reference_exact")

exact = partial(gaussian_filter, method="exact")


def expected(*arrays, **options):
    return reference.gaussian_filter(*arrays, **options).numpy()


def true_gradients(grad, values, positions, queries=None, normalize=True):
    arrays = [a for a in (values, positions, queries) if a is not None]
    leaves = [reference.wide(array).requires_grad_() for array in arrays]
    result = reference.gaussian_filter(*leaves, normalize=normalize)
    return [each.numpy() for each in torch.autograd.grad(result, leaves, reference.wide(grad))]


def clusters(rng, count, d, spread, dtype):
    """Along a random line, as the patches of an image are."""
    line = np.random.default_rng(d).normal(size=d)
    along = rng.integers(0, 12, (count, 1)) * line * spread / np.linalg.norm(line)
    return (along + rng.normal(0, min(1, 2 / d**0.5), (count, d))).astype(dtype)


def test_small_sums_are_true_by_default(device):
    found = gaussian_filter([[1], [3]], [[0, 0], [1, 0]], normalize=False, device=device)
    np.testing.assert_allclose(found[:, 0], [1 + 3 * np.exp(-0.5), 3 + np.exp(-0.5)])
    assert gaussian_filter([[5]], [[0] * 5], queries=[[2, 0, 0, 0, 0]], device=device) == 5


@given(
    d=st.sampled_from([1, 2, 5, 7, 16, 40]),
    channels=st.sampled_from([0, 1, 3, 35]),
    count=st.integers(1, 300),
    queries=st.none() | st.integers(0, 70),
    normalize=st.booleans(),
)
def test_results_and_gradients_are_the_definition_s(
    d, channels, count, queries, normalize, device, dtype
):
    rng = np.random.default_rng(count)
    values, positions = (
        rng.normal(size=(count, channels)).astype(dtype),
        clusters(rng, count, d, 2, dtype),
    )
    at = None if queries is None else clusters(rng, queries, d, 2, dtype)
    options = {"queries": at, "normalize": normalize}
    found = exact(values, positions, device=device, **options)
    assert_close(found, expected(values, positions, **options), None if channels else 1)
    grad = rng.normal(size=found.shape).astype(dtype)
    gradients = gaussian_filter_backward(
        grad, values, positions, method="exact", device=device, **options
    )
    for own, true in zip(
        gradients, true_gradients(grad, values, positions, **options), strict=False
    ):
        assert_close(own, true, max(np.abs(true).max(initial=0), 1 + channels), slack=2)


@pytest.mark.parametrize(("d", "spread"), [(1, 30), (3, 4), (6, 1e4), (16, 5), (100, 20)])
@pytest.mark.parametrize("has_queries", [False, True])
def test_pairs_out_of_reach_are_skipped_without_harm(d, spread, has_queries, rng, device, dtype):
    """Items far apart and of enough points to be sorted; the first few readers carry the loss."""
    count, some = (9000, 120) if device == "cpu" else (32000, 40)
    positions = np.stack([clusters(rng, count, d, spread, dtype) + shift for shift in (0, 300)])
    values = rng.random((2, count, 2)).astype(dtype)
    queries = np.stack([1.02 * clusters(rng, count - 99, d, spread, dtype) + s for s in (0, 300)])
    options = {"queries": queries if has_queries else None, "method": "exact", "device": device}
    found = gaussian_filter(values, positions, **options)
    grad = np.zeros_like(found)
    grad[:, :some] = 1, -2
    d_values, d_positions, d_queries = gaussian_filter_backward(grad, values, positions, **options)

    at = (queries if has_queries else positions)[1, :some]
    nearest = reference.squared_distances(*map(reference.wide, (at, positions[1]))).min(1).values
    slack = max(1, float(nearest.max()) / 25)
    assert_close(found[1, :some], expected(values[1], positions[1], at), slack=slack)
    true = true_gradients(grad[1, :some], values[1], positions[1], at)
    if has_queries:
        assert_close(d_queries[1, :some], true[2], scale=slack, slack=5 * slack)
    else:
        true[1][:some] += true[2]
    assert_close(d_values[1], true[0], scale=1, slack=5 * slack)
    assert_close(d_positions[1], true[1], scale=slack, slack=5 * slack)


@pytest.mark.parametrize("count", [5, 5000])
@pytest.mark.parametrize("distance", [1e3, 9e6])
def test_a_far_query_gets_the_nearest_value(count, distance, rng, device, dtype):
    positions = rng.normal(size=(count, 3)).astype(dtype)
    positions[3] = 30, 0, 0
    values = rng.random((count, 2)).astype(dtype)
    queries = np.tile(np.array([distance, 0, 0], dtype), (4000, 1))
    found = exact(values, positions, queries=queries, device=device)
    assert_close(found, np.tile(values[3], (4000, 1)))
    assert not exact(values, positions, queries=queries, normalize=False, device=device).any()


def test_accuracy_holds_far_from_the_origin(rng, device, dtype):
    values, positions = (
        rng.random((500, 1)).astype(dtype),
        rng.normal(1e5, 2, (500, 4)).astype(dtype),
    )
    assert_close(exact(values, positions, device=device), expected(values, positions))


def test_a_long_sum_loses_no_digits(device):
    positions = np.full((2_000_000, 1), 0.3, np.float32)
    found = exact(positions, positions, queries=positions[:1] * 0, normalize=False, device=device)
    assert_close(found, 2e6 * positions[:1] * np.exp(-(positions[:1].astype(float) ** 2) / 2))


def test_without_points_the_result_is_zero(device):
    found = exact(np.ones((0, 2)), np.ones((0, 3)), queries=np.ones((4, 3)), device=device)
    np.testing.assert_array_equal(found, np.zeros((4, 2)))


@pytest.mark.parametrize(
    ("d", "count", "queries", "normalize", "method"),
    [
        (2, 4096, None, True, "exact"),
        (2, 4097, None, True, "lattice"),
        (2, 5000, 4096, True, "exact"),
        (8, 4097, None, False, "lattice"),
        (9, 4097, None, True, "exact"),
        (9, 100_001, None, True, "lattice"),
        (9, 100_001, None, False, "exact"),
    ],
)
def test_the_default_method_follows_its_rule(d, count, queries, normalize, method, rng, device):
    spread = 40 if count > 10**5 else 1
    values, positions = rng.random((count, 1)), rng.normal(size=(count, d))
    positions[:, 0] *= spread**2
    at = None if queries is None else positions[:queries] + 0.1
    run = partial(
        gaussian_filter, values, positions, queries=at, normalize=normalize, device=device
    )
    assert_close(run(), run(method=method))
    assert np.abs(run(method="exact") - run(method="lattice")).max() > 1e-3


@pytest.mark.parametrize("normalize", [True, False])
def test_queries_that_the_lattice_misses_get_the_exact_result(normalize, rng, device, dtype):
    positions = rng.uniform(0, 40, (2, 4200, 4)).astype(dtype)
    queries = rng.uniform(0, 40, (2, 4300, 4)).astype(dtype)
    queries[0, 50:4200] = positions[0, 50:]
    values, grad = rng.random((2, 4200, 2)).astype(dtype), rng.random((2, 4300, 2)).astype(dtype)
    options = {"queries": queries, "normalize": normalize, "device": device}
    run = partial(gaussian_filter, values, positions, **options)
    pull_back = partial(gaussian_filter_backward, values=values, positions=positions, **options)
    masses = [
        Reference(p, q).apply(np.ones((4200, 1))) for p, q in zip(positions, queries, strict=True)
    ]
    missed = np.array(masses) == 0
    assert 0 < missed[0].sum() < 200 < missed[1].sum() < 4300
    assert_close(run(), np.where(missed, run(method="exact"), run(method="lattice")))
    parts = pull_back(grad * missed, method="exact"), pull_back(grad * ~missed, method="lattice")
    for found, first, second in zip(pull_back(grad), *parts, strict=True):
        assert_close(found, first + second)


@pytest.mark.parametrize("normalize", [True, False])
def test_gradcheck_with_broadcasts(normalize, rng, device):
    shapes = (2, 5, 2), (5, 3), (3, 1, 4, 3)
    leaves = [torch.tensor(rng.normal(size=s), device=device, requires_grad=True) for s in shapes]
    options = {"normalize": normalize, "position_gradient": "gaussian"}
    assert torch.autograd.gradcheck(
        lambda v, p, q: gaussian_filter(v, p, queries=q, **options), leaves
    )


def test_only_the_exact_method_takes_many_dimensions(rng, device):
    values, positions = rng.random((20, 1)), rng.normal(0, 0.03, (20, 1025))
    assert_close(exact(values, positions[:, 1:], device=device), expected(values, positions[:, 1:]))
    for method, d in ("auto", 17), ("lattice", 17), ("exact", 1025):
        with pytest.raises(ValueError, match="method"):
            gaussian_filter(values, positions[:, :d], method=method, device=device)
    with pytest.raises(ValueError, match="method must be"):
        gaussian_filter(values, values, method="fast")


@pytest.mark.parametrize("name", ["values", "positions", "queries"])
@pytest.mark.parametrize("count", [9, 30_000])
def test_a_bad_number_is_named(name, count, rng, device):
    arrays = {key: rng.normal(0, 50, (count, 8)) for key in ("values", "positions", "queries")}
    arrays[name][7, 1] = np.nan
    with pytest.raises(ValueError, match=rf"{name}\[7, 1\] is nan"):
        exact(**arrays, device=device)
