"""The lattice's workloads: float32, arrays on the device, the lattice built in every call."""

import functools
from typing import Any

import numpy as np
from skimage import data, transform

import tests.python.reference as reference
import zono
from benchmarks.harness import Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import images as peers

SAMPLE = 300


@functools.cache
def photo(height: int, width: int) -> Any:
    resized = transform.resize(
        data.astronaut(), (height, width), order=1, preserve_range=True, anti_aliasing=False
    )
    return np.round(resized).astype(np.uint8)


def check_against_gaussian(
    result: Any, values: Any, positions: Any, most: float
) -> dict[str, float]:
    """The RMS distance from the exact filter, at a sample of the points."""
    sample = np.random.default_rng(1).choice(len(values), SAMPLE, replace=False)
    exact = reference.exact_filter(values, positions, positions[sample])
    found = to_numpy(result).reshape(values.shape)[sample]
    return at_most(most, rms_error=np.sqrt(np.mean((found - exact) ** 2)))


def photograph(sigmas: tuple[int, int], most_error: float, as_image: bool, device: str) -> Trial:
    image = photo(1080, 1920).astype(np.float32)
    values = image.reshape(-1, 3)
    positions = reference.pixel_positions(image, *sigmas).astype(np.float32)
    if as_image:
        pixels = to_device(image, device)
        run = functools.partial(zono.image.bilateral, pixels, *sigmas, method="lattice")
    else:
        arrays = to_device(values, device), to_device(positions, device)
        run = functools.partial(zono.lattice.gaussian_filter, *arrays)

    opencv = functools.partial(peers.opencv_bilateral, image, *sigmas)
    return Trial(
        run=run,
        check=lambda result: check_against_gaussian(result, values, positions, most_error),
        items=len(values),
        # Its window for the coarse sigma would take seconds a call.
        peers={"OpenCV": opencv} if device == "cpu" and sigmas[0] <= 4 else {},
    )


def gradients(position_gradient: str, by_autograd: bool, device: str) -> Trial:
    """Forward and backward. Without autograd's record, each of the two builds the lattice."""
    import torch

    side, channels = 512, 21
    rng = np.random.default_rng(0)
    values = rng.random((side * side, channels)).astype(np.float32)
    grad = rng.standard_normal((side * side, channels)).astype(np.float32)
    positions = reference.pixel_positions(photo(side, side), 8, 16).astype(np.float32)
    leaves = [
        torch.tensor(a, device=device, requires_grad=by_autograd) for a in (values, positions)
    ]
    grad_tensor = torch.tensor(grad, device=device)

    def run() -> Any:
        out = zono.lattice.gaussian_filter(*leaves, position_gradient=position_gradient)
        if by_autograd:
            return torch.autograd.grad(out, leaves, grad_tensor)
        return zono.lattice.gaussian_filter_backward(
            grad_tensor, *leaves, position_gradient=position_gradient
        )[:2]

    def corner(array: Any, size: int) -> Any:
        return array.reshape(side, side, -1)[:size, :size].reshape(size * size, -1)

    def check(result: Any) -> dict[str, float]:
        # A gradient reaches twice the filter's 6 sigmas, so a corner with that halo stands alone.
        inner, outer = 24, 120
        expected = reference.Reference(corner(positions, outer)).backward(
            corner(grad, outer), corner(values, outer), True, position_gradient
        )
        for found, wanted in zip(result, expected[:2], strict=True):
            wanted = wanted.reshape(outer, outer, -1)[:inner, :inner].reshape(inner * inner, -1)
            reference.assert_close(corner(to_numpy(found), inner), wanted, slack=3)
        return {}

    return Trial(run=run, check=check, items=len(values))


def patch_points() -> tuple[Any, Any]:
    """The values and positions of non-local means."""
    noisy = data.camera() / 255 + 0.05 * np.random.default_rng(0).standard_normal((512, 512))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(noisy, (1, 2), "reflect"), (4, 4))
    return noisy.reshape(-1, 1).astype(np.float32), (windows.reshape(-1, 16) / 0.1).astype(
        np.float32
    )


def patches(device: str) -> Trial:
    values, positions = patch_points()
    arrays = to_device(values, device), to_device(positions, device)
    return Trial(
        run=functools.partial(zono.lattice.gaussian_filter, *arrays),
        check=lambda result: check_against_gaussian(result, values, positions, 0.025),
        items=len(values),
    )


def workloads() -> list[Workload]:
    bind = functools.partial
    wide, narrow = bind(photograph, (16, 32), 1.2), bind(photograph, (4, 8), 0.5)
    exact, gaussian = bind(gradients, "exact"), bind(gradients, "gaussian")
    on_wide = {"MXNet": 2.64, "MONAI": 5.12, "Monteiro": 3.33}
    on_narrow = {"MXNet": 4.12, "MONAI": 6.63, "Monteiro": 6.24}
    on_patches = {"MXNet": 14.2, "MONAI": 15.8, "Monteiro": 16.3}
    on_gradients = {"MXNet": 15.6}
    rows = [
        ("gaussian_filter, 1080p, wide sigmas", bind(wide, False), 0.30, 0.031, on_wide),
        ("bilateral, 1080p, wide sigmas", bind(wide, True), 0.30, 0.017, on_wide),
        ("gaussian_filter, 1080p, narrow sigmas", bind(narrow, False), 1.0, 0.031, on_narrow),
        ("bilateral, 1080p, narrow sigmas", bind(narrow, True), 1.0, 0.017, on_narrow),
        ("exact gradients by autograd", bind(exact, True), 0.55, 0.033, on_gradients),
        ("exact gradients by two calls", bind(exact, False), 0.55, 0.033, on_gradients),
        ("Gaussian gradients by autograd", bind(gaussian, True), 1.6, 0.033, on_gradients),
        ("Gaussian gradients by two calls", bind(gaussian, False), 1.6, 0.033, on_gradients),
        ("patches in 16 dimensions", bind(patches), 2.8, 0.006, on_patches),
    ]
    return [Workload(f"Lattice: {row[0]}", *row[1:]) for row in rows]


WORKLOADS = workloads()
