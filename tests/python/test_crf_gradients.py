"""`image.dense_crf` in autograd and `torch.compile`."""

import numpy as np
import pytest

from reference import Reference
from zono.image import dense_crf

torch = pytest.importorskip("torch")

OPTIONS = {
    "iterations": 3,
    "sigma_smooth": 1.3,
    "weight_smooth": 0.7,
    "sigma_space": 2.9,
    "sigma_range": 0.4,
    "weight": 1.9,
}


def run(probabilities, image, compatibility=None, **options):
    return dense_crf(probabilities, image, compatibility=compatibility, **OPTIONS | options)


@pytest.fixture
def leaves(device, rng):
    def make(*shapes, dtype=torch.float64):
        options = {"dtype": dtype, "device": device, "requires_grad": True}
        return [torch.tensor(rng.uniform(0.05, 0.95, shape), **options) for shape in shapes]

    return make


def gradcheck(function, inputs, **options):
    assert torch.autograd.gradcheck(function, inputs, nondet_tol=1e-12, **options)


@pytest.mark.parametrize("moving", [(0,), (1,), (2,), (0, 1, 2)])
def test_gradcheck_of_any_arguments(leaves, moving):
    tensors = leaves((3, 4, 3), (3, 4, 2), (3, 3))
    gradcheck(run, [t if i in moving else t.detach() for i, t in enumerate(tensors)])


@pytest.mark.parametrize("iterations", [0, 2])
@pytest.mark.parametrize(("labels", "logits"), [(1, False), (1, True), (3, True)])
def test_gradcheck_of_logits_and_of_one_channel(leaves, labels, logits, iterations):
    tensors = leaves((3, 4, labels), (3, 4, 2), [max(labels, 2)] * 2)
    gradcheck(lambda *t: run(*t, logits=logits, iterations=iterations), tensors)


@pytest.mark.parametrize("labels", [1, 3])
def test_a_forbidden_label_passes_no_gradient(leaves, labels):
    logits, image, grad = leaves((3, 4, labels), (3, 4, 2), (3, 4, labels))
    logits.data[1, 2, 0] = -np.inf
    result = run(logits, image, logits=True)
    gradients = torch.autograd.grad(result, (logits, image), grad, retain_graph=True)
    assert gradients[0][1, 2, 0] == 0
    grad.data[1, 2, 0] = 0
    torch.testing.assert_close(gradients, torch.autograd.grad(result, (logits, image), grad))


def test_a_dark_uint8_array_keeps_its_white_beside_a_leaf(leaves, rng):
    [probabilities], image = leaves((3, 4, 2)), rng.integers(9, size=(3, 4), dtype=np.uint8)
    expected = dense_crf(probabilities, image, sigma_range=13)
    torch.testing.assert_close(dense_crf(probabilities, image), expected)


def test_gradcheck_of_other_layouts(leaves):
    gradcheck(run, leaves((2, 3, 3, 2), (3, 3)))
    gradcheck(lambda *t: run(*t, channel_axis=1), leaves((2, 2, 2, 3), (2, 1, 2, 3)))
    gradcheck(lambda *t: run(*t, spatial_ndim=3), leaves((2, 2, 3, 2), (2, 2, 3)))
    gradcheck(lambda *t: run(*t, iterations=0), leaves((2, 3, 2), (2, 3), (2, 2)))


@pytest.mark.parametrize("shapes", [[(33, 130, 9), (33, 130, 3)], [(9, 9, 300), (9, 9, 8)]])
def test_the_gradient_along_a_direction_in_a_large_image(leaves, shapes):
    labels = shapes[0][-1]
    tensors = leaves(*shapes, (labels, labels))
    weights, *steps = (t.detach() - 0.5 for t in leaves(shapes[0], *shapes, (labels, labels)))
    gradients = torch.autograd.grad(run(*tensors), tensors, weights)
    for i, (gradient, step) in enumerate(zip(gradients, steps, strict=True)):
        ends = [
            run(*tensors[:i], tensors[i] + length * step, *tensors[i + 1 :]).detach()
            for length in (1e-8, -1e-8)
        ]
        slope = ((ends[0] - ends[1]) * weights).sum() / 2e-8
        assert float((gradient * step).sum()) == pytest.approx(float(slope), rel=1e-4)


def test_clipped_probabilities_get_no_gradient(leaves, device):
    probabilities = torch.tensor([[[0, 0.5, 1.2]]], device=device, requires_grad=True)
    run(probabilities, np.zeros((1, 1), np.float32))[0, 0, 1].backward()
    assert (probabilities.grad[0, 0] != 0).tolist() == [False, True, False]


def test_float32_and_compiled_gradients_agree_with_float64(leaves):
    tensors = leaves((6, 7, 5), (6, 7, 3), (5, 5), dtype=torch.float32)
    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")

    def gradients(function, arguments):
        return torch.autograd.grad(function(*arguments).square().sum(), tensors)

    expected = gradients(run, [tensor.double() for tensor in tensors])
    for function in (run, compiled):
        torch.testing.assert_close(gradients(function, tensors), expected, atol=1e-5, rtol=1e-4)


def test_bad_values_raise_under_autograd(leaves):
    probabilities, image = leaves((3, 4, 2), (3, 4))
    with pytest.raises(ValueError, match=r"probabilities\[0, 0, 0\] is inf"):
        run(probabilities / 0, image)


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("shapes", [[(3, 4, 3), (3, 4, 2), (3, 3)], [(2, 3, 4, 1), (3, 4)]])
def test_gradcheck_of_the_weights(shapes, logits, leaves):
    arrays = [array.detach() for array in leaves(*shapes)]

    def weighted(smooth, appearance):
        return run(*arrays, weight_smooth=smooth, weight=appearance, logits=logits)

    gradcheck(weighted, leaves((), (1,)))


def ideal_crf(probabilities, image, compatibility, sigma_smooth, sigma_space, sigma_range):
    """With the lattice's matrices, whose entries get the derivatives of the Gaussian's."""
    pixels = torch.tensor(np.indices(image.shape[:2]).reshape(2, -1).T * 1.0)
    colours = image.reshape(len(pixels), -1) / sigma_range
    kernels = []
    for weight, points in (
        (OPTIONS["weight_smooth"], (pixels / sigma_smooth).flip(1)),
        (OPTIONS["weight"], torch.cat([(pixels / sigma_space).flip(1), colours], 1)),
    ):
        matrix = torch.tensor(Reference(points.detach().numpy()).apply(np.eye(len(pixels))))
        exponents = -(points[:, None] - points).square().sum(-1) / 2
        matrix = matrix * (exponents - exponents.detach()).exp()
        norms = matrix.sum(1).rsqrt()
        kernels.append(weight * norms[:, None] * matrix * norms)
    logits = probabilities.reshape(len(pixels), -1).log()
    state = logits.softmax(1)
    for _ in range(OPTIONS["iterations"]):
        state = (logits - sum(kernels) @ state @ compatibility.T).softmax(1)
    return state.reshape(probabilities.shape)


@pytest.mark.parametrize("labels", [2, 5])
@pytest.mark.parametrize("compiles", [False, True])
def test_sigmas_get_the_ideal_kernel_s_gradient(labels, compiles, leaves):
    probabilities, image, costs, grad = leaves(
        (9, 11, labels), (9, 11, 2), (labels, labels), (9, 11, labels)
    )
    given = {"sigma_smooth": [1.3, 2.2], "sigma_space": 2.9, "sigma_range": [0.4, 0.3]}
    sigmas = {k: torch.tensor(s, dtype=torch.float64, requires_grad=True) for k, s in given.items()}
    crf = torch.compile(run, backend="aot_eager", fullgraph=True) if compiles else run
    *found, d_image = torch.autograd.grad(
        crf(probabilities, image, costs, **sigmas), [*sigmas.values(), image], grad
    )
    ideal = ideal_crf(probabilities.cpu(), image.cpu(), costs.cpu(), **sigmas)
    torch.testing.assert_close(found, torch.autograd.grad(ideal, [*sigmas.values()], grad.cpu()))
    (alone,) = torch.autograd.grad(run(probabilities, image, costs, **given), image, grad)
    torch.testing.assert_close(d_image, alone)


def test_a_learnt_option_is_checked_as_a_plain_one(leaves):
    arrays = leaves((3, 4, 2), (3, 4))
    pair, table = leaves((2,), (1, 2))
    with pytest.raises(ValueError, match="weight must be one number"):
        run(*arrays, weight=pair)
    with pytest.raises(ValueError, match="sigma_space must be a number or a list"):
        run(*arrays, sigma_space=table)
    with pytest.raises(ValueError, match="sigma_smooth must be positive"):
        run(*arrays, sigma_smooth=-pair)
