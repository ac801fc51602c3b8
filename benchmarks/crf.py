"""The dense CRF's workloads: 21 labels and 10 iterations, in float32."""

import functools
from typing import Any

import numpy as np
from scipy.special import softmax
from skimage import transform

import tests.python.reference as reference
import zono
from benchmarks.harness import Trial, Workload, to_device
from benchmarks.lattice import photo
from zono.compat.pydensecrf import densecrf, utils

LABELS = 21
ITERATIONS = 10
SMALL, LARGE = (375, 500), (1080, 1920)


@functools.cache
def rough_probabilities(size: tuple[int, int]) -> Any:
    rng = np.random.default_rng(0)
    blobs = transform.resize(3 * rng.standard_normal((12, 16, LABELS)), size, order=1)
    return softmax(blobs + rng.standard_normal((*size, LABELS)), axis=-1).astype(np.float32)


def check_by_filters(result: Any, size: tuple[int, int], device: str) -> dict[str, float]:
    """The mean distance from the same steps in float64, made of whole filters."""
    import torch

    image = photo(*size)
    logits = torch.tensor(rough_probabilities(size), device=device).double().clip(1e-5).log()
    logits = logits.reshape(-1, LABELS)
    terms = []
    for weight, guide, sigma in ((3, image[..., :0], 3), (10, image, 80)):
        lattice = zono.lattice.Lattice(reference.pixel_positions(guide, sigma, 13), device=device)
        blur = functools.partial(lattice.filter, normalize=False)
        terms.append((weight, blur, blur(torch.ones_like(logits[:, :1])).rsqrt()))
    state = logits.softmax(1)
    for _ in range(ITERATIONS):
        state = (logits + sum(w * norms * blur(norms * state) for w, blur, norms in terms)).softmax(
            1
        )
    error = float((torch.as_tensor(result).reshape(-1, LABELS) - state).abs().mean())
    assert error < 1e-6, error
    return {"error": error}


def whole(size: tuple[int, int], device: str) -> Trial:
    arrays = rough_probabilities(size), photo(*size).astype(np.float32)
    return Trial(
        functools.partial(
            zono.image.dense_crf, *(to_device(a, device) for a in arrays), iterations=ITERATIONS
        ),
        lambda result: check_by_filters(result, size, device),
        size[0] * size[1],
    )


def script(device: str) -> Trial:
    unary = utils.unary_from_softmax(np.moveaxis(rough_probabilities(SMALL), -1, 0))
    image = photo(*SMALL)

    def run() -> Any:
        crf = densecrf.DenseCRF2D(SMALL[1], SMALL[0], LABELS, device)
        crf.setUnaryEnergy(unary)
        crf.addPairwiseGaussian(sxy=3, compat=3)
        crf.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
        return np.array(crf.inference(ITERATIONS))

    return Trial(run, lambda result: check_by_filters(result.T, SMALL, device), unary.shape[1])


WORKLOADS = [
    Workload("Dense CRF: 375 x 500", functools.partial(whole, SMALL), 1.2, 0.063, {"MXNet": 15.1}),
    Workload("Dense CRF: 1080 x 1920", functools.partial(whole, LARGE), 5.5, 0.7, {"MXNet": 131}),
    Workload(
        "Dense CRF: 375 x 500, a pydensecrf script",
        script,
        cpu_quoted_ms={"pydensecrf": 837},
        is_for_cpu=True,
        cpu_target_ms=80,
    ),
]
