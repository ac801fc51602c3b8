"""`bilateral` over windows, its weights by either method, and the gradients of its sigmas."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reference import Reference, assert_close, pixel_positions
from zono.image import bilateral

torch = pytest.importorskip("torch")
reference = pytest.importorskip("reference_exact")

channels_last = partial(bilateral, channel_axis=-1)


def expected(*arguments, **options):
    return reference.bilateral(*arguments, **options).numpy()


def with_holes(rng, shape, dtype=float):
    return (rng.uniform(0.1, 2, shape) * (rng.random(shape) < 0.6)).astype(dtype)


def gradients_of(function, grad, device, **arrays):
    leaves = {k: torch.tensor(a, device=device, requires_grad=True) for k, a in arrays.items()}
    result = function(**leaves)
    found = torch.autograd.grad(result, [*leaves.values()], torch.tensor(grad, device=device))
    return {name: each.numpy(force=True) for name, each in zip(leaves, found, strict=True)}


@pytest.mark.parametrize("shape", [(37, 70), (1, 9), (9, 1), (90,), (7, 9, 11), (3, 4, 3, 5)])
@pytest.mark.parametrize(
    ("channels", "of_guide"),
    [(1, 0), (2, 0), (3, 0), (4, 0), (1, 1), (1, 3), (3, 1), (3, 3), (35, 5)],
)
def test_it_is_the_mean_over_the_box(shape, channels, of_guide, rng, device, dtype):
    image = rng.random((2, *shape, channels)).astype(dtype)
    guide = rng.random((*shape, of_guide)).astype(dtype) if of_guide else None
    sigmas = [0.7, 1.3, 2.1, 0.4][: len(shape)], rng.uniform(0.2, 0.5, of_guide or channels)
    options = {"guide": None if guide is None else guide[None], "spatial_ndim": len(shape)}
    found = channels_last(image, *sigmas, method="exact", device=device, **options)
    assert_close(found[1], expected(image[1], *sigmas, guide))


@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=3),
    radius=st.sampled_from([None, 0, 1, 4, 10**12]),
    sigma=st.sampled_from([0.1, 0.9, 30.0]),
    is_guided=st.booleans(),
    is_weighted=st.booleans(),
)
def test_results_and_gradients_are_the_definition_s(
    shape, radius, sigma, is_guided, is_weighted, device, dtype
):
    rng = np.random.default_rng(sum(shape))
    arrays = {
        "image": rng.random((*shape, 2)).astype(dtype),
        "sigma_space": np.full(len(shape), sigma) * rng.uniform(0.9, 1.1, len(shape)),
        "sigma_range": np.array(0.4),
    }
    arrays |= {"guide": rng.random((*shape, 3)).astype(dtype)} if is_guided else {}
    arrays |= {"weights": with_holes(rng, shape, dtype)} if is_weighted else {}
    run = partial(channels_last, radius=radius, method="exact", spatial_ndim=len(shape))
    slack = max(1, (min(radius or 0, 9) / sigma / 5) ** 2) if is_weighted else 1
    assert_close(run(**arrays, device=device), expected(**arrays, radius=radius), slack=slack)

    grad = rng.normal(size=(*shape, 2)).astype(dtype)
    wide = {name: array.astype(float) for name, array in arrays.items()}
    true = gradients_of(partial(reference.bilateral, radius=radius), grad, "cpu", **wide)
    for name, found in gradients_of(run, grad, device, **arrays).items():
        scale = max(np.abs(true[name]).max(), 1) * (10 / sigma if "sigma" in name else 1)
        assert_close(found.astype(dtype), true[name], max(scale, 1), slack=4 * slack)


@pytest.mark.parametrize("radius", [(2, 19), (40, 40), (3, 41)])
def test_wide_boxes(radius, rng, device):
    image = rng.random((45, 50, 3)).astype(np.float32)
    found = bilateral(image, 15, 0.4, radius=radius, device=device)
    assert_close(found, expected(image, 15, 0.4, radius=radius))


@pytest.mark.parametrize("shape", [(20_000,), (100, 90)])
def test_a_box_beyond_the_image_takes_all_pairs(shape, rng, device):
    """A GPU takes so large a box in parts."""
    image, guide = rng.random((2, *shape, 1))
    weights, sigma = with_holes(rng, shape), shape[0] / 4
    options = {"guide": guide, "weights": weights, "spatial_ndim": len(shape), "device": device}
    found = bilateral(image, sigma, 0.3, radius=10**6, channel_axis=-1, **options).reshape(-1, 1)
    points = pixel_positions(guide, sigma, 0.3)
    products = np.column_stack([image.ravel() * weights.ravel(), weights.ravel()])
    sums = reference.gaussian_filter(products, points, points[::199], normalize=False).numpy()
    assert_close(found[::199], sums[:, :1] / sums[:, 1:])


@pytest.mark.parametrize("weights", [None, np.ones((12, 40), bool)])
@pytest.mark.parametrize(("offset", "unit"), [(3e5, 1), (0, 1e-30), (0, 1e30)])
def test_accuracy_holds_in_any_units(offset, unit, weights, rng, device, dtype):
    image, guide = rng.random((2, 12, 40, 1)).astype(dtype)
    guide = (offset + 3 * guide) * dtype(unit)
    found = bilateral(image, 2, unit, guide=guide, weights=weights, device=device)
    assert_close(found, expected(image, 2, unit, guide))


@pytest.mark.parametrize(
    ("shape", "sigma", "options", "method"),
    [
        ((9, 9, 3), 4.49, {}, "exact"),
        ((9, 9, 3), 4.5, {}, "lattice"),
        ((9, 9, 3), (1, 17), {}, "exact"),
        ((9, 9, 3), 9, {"radius": 27}, "exact"),
        ((5, 5, 5, 1), 1.49, {"spatial_ndim": 3}, "exact"),
        ((5, 5, 5, 1), 1.5, {"spatial_ndim": 3}, "lattice"),
        ((9, 9, 6), 9, {}, "lattice"),
        ((9, 9, 7), 16.4, {}, "exact"),
        ((9, 9, 7), 16.5, {}, "lattice"),
    ],
)
def test_the_default_method_follows_its_rule(shape, sigma, options, method, rng, device):
    run = partial(bilateral, rng.random(shape), sigma, 0.4, device=device, **options)
    assert_close(run(), run(method=method))


@pytest.mark.parametrize("scale", [1e-38, 1e30])
def test_weights_have_no_unit(scale, rng, device):
    image, guide = rng.random((2, 9, 20, 1), np.float32)
    weights = with_holes(rng, (9, 20), np.float32) * np.float32(scale)
    found = bilateral(image, 1, 0.2, guide=guide, weights=weights, device=device)
    assert_close(found, expected(image, 1, 0.2, guide, weights))


def test_a_hole_unlike_all_around_it_is_still_filled(device, dtype):
    guide = np.array([[0, 1, 5000, 2, 3]], dtype)
    image = np.array([[1, 2, np.nan, 3, 4]], dtype)
    for sigma in 1, 50:
        found = bilateral(image, sigma, 1, guide=guide, weights=~np.isnan(image), device=device)
        assert found[0, 2] == pytest.approx(4)


@pytest.mark.parametrize("is_guided", [False, True])
def test_the_lattice_divides_by_the_filtered_weights(is_guided, rng, device, dtype):
    image, guide = rng.random((2, 30, 40, 2)).astype(dtype)
    weights = with_holes(rng, (30, 40), dtype)
    has_vertices = (weights.ravel() > 0) | is_guided
    positions = pixel_positions(guide if is_guided else image, 2, 0.05, origin=(3, 4))
    products = np.dstack([image * weights[..., None], weights]).reshape(-1, 3)
    sums = np.zeros((1200, 3))
    sums[has_vertices] = Reference(positions[has_vertices]).apply(products[has_vertices])
    image[weights == 0] = np.nan
    means = np.divide(
        sums[:, :2], sums[:, 2:], out=image.reshape(-1, 2) * 1.0, where=sums[:, 2:] > 0
    )
    assert 0 < np.isnan(means).mean() < 0.5
    options = {"guide": guide if is_guided else None, "weights": weights, "origin": (3, 4)}
    found = bilateral(image, 2, 0.05, method="lattice", device=device, **options)
    assert_close(found, means.reshape(image.shape), scale=1)


def test_pixels_that_the_lattice_misses_get_the_exact_result(rng, device):
    image, guide, grad = rng.random((3, 24, 50, 3))
    weights = with_holes(rng, (24, 50)) * (np.arange(50) < 25)
    image[weights == 0] = -1
    arrays = {"image": image, "guide": guide, "weights": weights, "sigma_space": np.array(5.0)}
    run = partial(bilateral, sigma_range=0.05)
    on_lattice, exact = (run(**arrays, method=m, device=device) for m in ("lattice", "exact"))
    missed = on_lattice == -1
    assert (missed & (exact != -1)).any()
    assert (exact == -1).any()
    assert_close(run(**arrays, device=device), np.where(missed, exact, on_lattice))
    first = gradients_of(partial(run, method="exact"), grad * missed, device, **arrays)
    second = gradients_of(partial(run, method="lattice"), grad * ~missed, device, **arrays)
    for name, found in gradients_of(run, grad, device, **arrays).items():
        assert_close(found, first[name] + second[name])


@pytest.mark.parametrize("sigma", [1.0, 6.0])
@pytest.mark.parametrize("is_guided", [False, True])
def test_what_a_hole_holds_affects_nothing_else(sigma, is_guided, rng, device):
    image, guide, grad = rng.random((3, 14, 15, 2))
    weights = with_holes(rng, (14, 15))
    arrays = {
        "weights": weights,
        "sigma_space": np.array(sigma),
        "sigma_range": np.array([0.3, 0.2]),
    }
    arrays |= {"guide": guide} if is_guided else {}
    results, gradients = [], []
    for filling in 0.5, np.nan, -1e300:
        arrays["image"] = np.where(weights[..., None] > 0, image, filling)
        results.append(bilateral(**arrays, device=device)[(weights > 0) | is_guided])
        gradients.append(gradients_of(bilateral, grad, device, **arrays))
    for result, found in zip(results[1:], gradients[1:], strict=True):
        assert_close(result, results[0])
        for name in arrays:
            assert_close(found[name], gradients[0][name])
    assert np.isfinite(results[0]).all()


@pytest.mark.parametrize("is_guided", [False, True])
def test_gradcheck_of_weights_on_the_lattice(is_guided, rng, device):
    shapes = [(2, 3, 4, 2), (3, 4), *[(3, 4, 1)] * is_guided]
    leaves = [
        torch.tensor(rng.uniform(0.2, 1, s), device=device, requires_grad=True) for s in shapes
    ]

    def run(image, weights, guide=None):
        return bilateral(image, 1.3, 0.4, guide=guide, weights=weights, method="lattice")

    assert torch.autograd.gradcheck(run, leaves, nondet_tol=1e-12)


def test_on_the_lattice_sigmas_get_the_ideal_kernel_s_gradient(rng, device, dtype):
    image, grad = rng.random((2, 20, 31, 2)).astype(dtype)
    arrays = {"image": image, "sigma_space": np.array([5.0, 7]), "sigma_range": np.array(0.3)}
    found = gradients_of(bilateral, grad, device, **arrays)
    positions = pixel_positions(image, [5, 7], 0.3)
    backward = partial(Reference(positions).backward, grad.reshape(-1, 2), image.reshape(-1, 2))
    stretches = -(positions * backward(position_gradient="gaussian")[1]).sum(0)
    assert_close(found["sigma_space"].astype(dtype), stretches[1::-1] / [5, 7], 1, slack=10)
    assert_close(found["sigma_range"].astype(dtype), stretches[2:].sum() / 0.3, 10, slack=10)
    d_values, d_positions, _ = backward()
    assert_close(found["image"], (d_values + d_positions[:, 2:] / 0.3).reshape(image.shape))


@pytest.mark.parametrize("compiles", [False, True])
def test_a_sigma_on_the_host_decides_neither_type_nor_device(compiles, rng, device):
    image = torch.tensor(rng.random((8, 9, 3), np.float32), device=device)
    space = torch.tensor([1.0, 2], dtype=torch.float64, requires_grad=True)
    colour = torch.tensor(0.3, device=device, requires_grad=True)
    run = torch.compile(bilateral, backend="aot_eager", fullgraph=True) if compiles else bilateral
    result = run(image, space, colour)
    assert (result.dtype, result.device) == (image.dtype, image.device)
    found = torch.autograd.grad(result.square().sum(), (space, colour))
    true = reference.bilateral(image.cpu().double(), space, colour.cpu().double())
    torch.testing.assert_close(
        found, torch.autograd.grad(true.square().sum(), (space, colour)), rtol=1e-4, atol=0
    )


def test_a_list_may_hold_a_learnt_sigma(rng, device):
    image, grad = rng.random((2, 6, 7, 1))
    whole = gradients_of(
        partial(bilateral, sigma_range=1), grad, device, image=image, sigma_space=[1.0, 2]
    )
    part = gradients_of(
        lambda image, down: bilateral(image, (down, 2), 1), grad, device, image=image, down=1.0
    )
    assert part["down"] == pytest.approx(whole["sigma_space"][0])


def test_many_guide_channels_need_the_exact_method(rng, device):
    image, guide = rng.random((4, 5, 1)), rng.random((4, 5, 1023))
    found = bilateral(image, 1, 9, guide=guide[..., 1:], method="exact", device=device)
    assert_close(found, expected(image, 1, 9, guide[..., 1:]))
    for method, channels in ("auto", 15), ("lattice", 15), ("exact", 1023):
        with pytest.raises(ValueError, match="method"):
            bilateral(image, 1, 9, guide=guide[..., :channels], method=method, device=device)


@pytest.mark.parametrize("sigma", [1, 8])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -1}, "radius must be a whole number"),
        ({"radius": 1.5}, "radius must be a whole number"),
        ({"radius": (1, 2, 3)}, "radius must be one number"),
        ({"radius": 2, "method": "lattice"}, "radius"),
        ({"method": "window"}, "method must be"),
        ({"weights": np.ones((6, 7, 3))}, "weights must have"),
        ({"weights": -np.eye(6, 7, 2)}, r"weights\[0, 2\] is -1"),
        ({"weights": np.full((6, 7), np.inf)}, r"weights\[0, 0\] is inf"),
        ({"weights": np.zeros((6, 7)), "guide": np.full((6, 7), np.nan)}, r"guide\[0, 0\] is nan"),
    ],
)
def test_bad_arguments_are_named(options, message, sigma, device):
    with pytest.raises(ValueError, match=message):
        bilateral(np.ones((6, 7, 3)), sigma, 1, device=device, **options)


@pytest.mark.parametrize("name", ["image", "guide"])
@pytest.mark.parametrize("sigma", [1, 8])
@pytest.mark.parametrize("weights", [None, np.ones((40, 70), bool)])
def test_a_bad_pixel_is_named(name, sigma, weights, device, dtype):
    arrays = {"image": np.ones((40, 70, 3), dtype), "guide": np.ones((40, 70, 3), dtype)}
    arrays[name][33, 66, 1] = np.inf
    with pytest.raises(ValueError, match=rf"{name}\[33, 66, 1\] is inf"):
        bilateral(**arrays, sigma_space=sigma, sigma_range=1, weights=weights, device=device)
