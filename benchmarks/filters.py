"""Exact filters, a CRF in training, and cut-outs: float32, with the arrays on the device."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tests.python.reference as reference
import zono
from benchmarks.crf import SMALL, rough_probabilities
from benchmarks.harness import Peer, Run, Trial, Workload, at_most, to_device, to_numpy
from benchmarks.lattice import patch_points, photo
from benchmarks.peers import images as peers
from zono.image import bilateral, dense_crf
from zono.lattice import gaussian_filter

LARGE = 1080, 1920
SAMPLE = 200


def within(tolerance: float, found: Any, expected: Any) -> dict[str, float]:
    return at_most(tolerance, error=np.abs(found - expected).max())


def mean_over_box(image: Any, pixel: Any, sigma_space: int, sigma_range: float) -> Any:
    box = tuple(slice(max(at - 3 * sigma_space, 0), at + 3 * sigma_space + 1) for at in pixel)
    colours = image[box].astype(float)
    corner = np.array([part.start for part in box])
    offsets = np.moveaxis(np.indices(colours.shape[:-1]), 0, -1) + corner - pixel
    differences = np.concatenate(
        [offsets / sigma_space, (colours - image[*pixel]) / sigma_range], -1
    )
    terms = np.exp(-np.sum(differences**2, -1) / 2)
    return np.tensordot(terms, colours, terms.ndim) / terms.sum()


def windows(image: Any, sigmas: tuple[int, Any], device: str) -> Trial:
    pixels = to_device(image, device)
    run = functools.partial(bilateral, pixels, *sigmas, spatial_ndim=image.ndim - 1)
    sample = np.random.default_rng(1).integers(0, image.shape[:-1], (SAMPLE, image.ndim - 1))

    def check(result: Any) -> dict[str, float]:
        expected = [mean_over_box(image, pixel, *sigmas) for pixel in sample]
        return within(1e-5 * image.max(), to_numpy(result)[*sample.T], expected)

    others: dict[str, Callable[[], Peer]] = {
        "the lattice": lambda: Peer(functools.partial(run, method="lattice"))
    }
    if image.ndim == 3 and device == "cpu":
        others["OpenCV"] = functools.partial(peers.opencv_bilateral, image, *sigmas)
    elif image.ndim == 3:
        others["Kornia"] = functools.partial(peers.kornia_bilateral, pixels, *sigmas)
    return Trial(run, check, image[..., 0].size, others)


def photograph(sigmas: tuple[int, int], device: str) -> Trial:
    return windows(photo(*LARGE).astype(np.float32), sigmas, device)


def volume(device: str) -> Trial:
    z, y, x = np.ogrid[:256, :256, :256]
    ball = np.where((z - 127.5) ** 2 + (y - 127.5) ** 2 + (x - 127.5) ** 2 < 100**2, 0.7, 0.2)
    noisy = ball + 0.05 * np.random.default_rng(0).standard_normal(ball.shape)
    return windows(noisy[..., None].astype(np.float32), (1, 0.1), device)


def true_means(values: Any, positions: Any, queries: Any) -> Any:
    exponents = [-np.sum((positions - query.astype(float)) ** 2, 1) / 2 for query in queries]
    terms = [np.exp(row - row.max()) for row in exponents]
    return np.array([row @ values / row.sum() for row in terms])


def all_pairs(device: str) -> Trial:
    values, positions = patch_points()
    arrays = to_device(values, device), to_device(positions, device)
    sample = np.random.default_rng(1).choice(len(values), SAMPLE // 4)
    expected = true_means(values, positions, positions[sample])
    attention = functools.partial(peers.torch_attention, *arrays)
    return Trial(
        functools.partial(gaussian_filter, *arrays, method="exact"),
        lambda result: within(1e-5, to_numpy(result)[sample], expected),
        len(values),
        {} if device == "cpu" else {"PyTorch's attention": attention},
    )


def upsampling(device: str) -> Trial:
    image = photo(*LARGE)
    queries = reference.pixel_positions(image, 4, 10).astype(np.float32)
    positions = queries.reshape(*LARGE, 5)[::4, ::4].reshape(-1, 5)
    values = image[::4, ::4, 1].reshape(-1, 1).astype(np.float32)
    *arrays, at = (to_device(array, device) for array in (values, positions, queries))
    run = functools.partial(gaussian_filter, *arrays, queries=at)

    def check(result: Any) -> dict[str, float]:
        found = to_numpy(result)
        ones = gaussian_filter(arrays[0] * 0 + 1, arrays[1], queries=at, method="lattice")
        missed = to_numpy(ones)[:, 0] == 0
        within(0.01, found[~missed], to_numpy(run(method="lattice"))[~missed])
        sample = np.random.default_rng(1).choice(np.flatnonzero(missed), SAMPLE)
        expected = true_means(values, positions, queries[sample])
        return within(255e-5, found[sample], expected) | {"missed": float(missed.mean())}

    alone = Peer(functools.partial(run, method="lattice"))
    return Trial(run, check, len(queries), {"the lattice, which leaves zeros": lambda: alone})


def crf_by_filters(logits: Any, image: Any, **options: Any) -> Any:
    """The same steps in PyTorch, with the Gaussian gradient pulled back to the sigmas."""
    import torch

    grid = torch.tensor(np.indices(SMALL).reshape(2, -1).T[:, ::-1].copy()).to(logits)
    colours = image.reshape(len(grid), -1) / options["sigma_range"]
    terms = []
    for weight, positions in (
        (options["weight_smooth"], grid / options["sigma_smooth"]),
        (options["weight"], torch.cat([grid / options["sigma_space"], colours], 1)),
    ):
        blur = functools.partial(
            gaussian_filter, positions=positions, normalize=False, position_gradient="gaussian"
        )
        terms.append((weight, blur, blur(torch.ones_like(grid[:, :1])).rsqrt()))
    scores = unary = logits.reshape(len(grid), -1)
    for _ in range(5):
        state = scores.softmax(1)
        scores = unary + sum(w * norms * blur(norms * state) for w, blur, norms in terms)
    return scores.log_softmax(1)


def training(device: str) -> Trial:
    import torch

    start = {
        "sigma_smooth": 3,
        "weight_smooth": 3,
        "sigma_space": 80,
        "sigma_range": 13,
        "weight": 10,
    }

    def step_by(crf: Callable[..., Any], dtype: Any) -> Run:
        leaf = functools.partial(torch.tensor, dtype=dtype, device=device, requires_grad=True)
        logits, image = leaf(np.log(rough_probabilities(SMALL))), leaf(photo(*SMALL)).detach()
        options = {name: leaf(float(value)) for name, value in start.items()}
        return lambda: torch.autograd.grad(
            crf(logits, image, **options)[..., 0].mean(), [logits, *options.values()]
        )

    def check(result: Any) -> dict[str, float]:
        expected = step_by(crf_by_filters, torch.float64)()
        pairs = zip(result, expected, strict=True)
        return within(0.01, np.array([float((a - b).norm() / b.norm()) for a, b in pairs]), 0)

    run = step_by(functools.partial(dense_crf, logits=True), torch.float32)
    loop = Peer(step_by(crf_by_filters, torch.float32))
    return Trial(run, check, SMALL[0] * SMALL[1], {"a PyTorch loop": lambda: loop})


def cut_out(device: str) -> Trial:
    import torch

    from tests.python.reference_exact import foreground

    y, x = np.indices(LARGE)
    radii = np.hypot(y / LARGE[0] - 0.5, x / LARGE[1] - 0.5)
    arrays = [
        to_device(array.astype(np.float32), device)
        for array in (photo(*LARGE), np.clip(4 - 10 * radii, 0, 1))
    ]
    steps = functools.partial(foreground, *map(torch.as_tensor, arrays))
    others: dict[str, Callable[[], Peer]] = {"the same steps in PyTorch": lambda: Peer(steps)}
    if device == "cpu":
        others["PyMatting"] = functools.partial(peers.pymatting_foreground, *arrays)
    return Trial(
        functools.partial(zono.image.foreground, *arrays),
        lambda result: within(0.255, to_numpy(result), to_numpy(steps())),
        y.size,
        others,
    )


WORKLOADS = [
    Workload(
        "Exact filters: bilateral, 1080p, sigma 1",
        functools.partial(photograph, (1, 25)),
        0.10,
        0.017,
    ),
    Workload(
        "Exact filters: bilateral, 1080p, sigma 4",
        functools.partial(photograph, (4, 8)),
        0.75,
        0.017,
    ),
    Workload("Exact filters: bilateral, 256³, sigma 1", volume, 2.5, 0.045),
    Workload("Exact filters: all pairs of patches", all_pairs, 45, 0.006),
    Workload("Exact filters: upsampling", upsampling, 2.5, 0.018),
    Workload("Dense CRF: 375 x 500, a training step", training, 6),
    Workload("Matting: foreground, 1080p", cut_out, 0.35, 0.019),
]
