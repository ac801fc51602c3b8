"""The sparse workloads: float64, full CSR with 32-bit indices, everything on the device."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from skimage import data

import tests.python.reference_sparse as reference
import zono
from benchmarks.harness import Peer, Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import sparse as peers
from benchmarks.peers.cudss import cudss
from benchmarks.peers.images import pymatting_alpha

LAM = 1e-4
FULL_HD = (1080, 1920)


@dataclass
class System:
    matrix: Any
    sides: Any
    grid: tuple[int, int] | None = None

    def matrix_on(self, device: str) -> Any:
        if device == "cpu":
            return self.matrix
        import torch

        matrix = self.matrix
        arrays = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
        return torch.sparse_csr_tensor(
            *[to_device(array, device) for array in arrays], matrix.shape
        )

    def by_cudss(self, stage: str, device: str) -> dict[str, Callable[[], Peer]]:
        peer = functools.partial(cudss, self.matrix, self.sides, stage)
        return {} if device == "cpu" else {"cuDSS": peer}

    def check(self, solution: Any) -> dict[str, float]:
        error = reference.backward_error(self.matrix, to_numpy(solution), self.sides)
        return at_most(1e-13, error=error)

    def check_factor(self, factor: Any) -> dict[str, float]:
        return self.check(factor.solve(self.sides))

    def check_residual(self, rtol: float, solution: Any) -> dict[str, float]:
        residual = self.sides - self.matrix @ to_numpy(solution)
        return at_most(rtol, error=float(np.linalg.norm(residual) / np.linalg.norm(self.sides)))


def refactored(factor: Any, matrix: Any) -> Any:
    factor.refactor(matrix)
    return factor


def extended(photo: Any, shape: tuple[int, int]) -> Any:
    margins = [(0, wanted - own) for wanted, own in zip(shape, photo.shape, strict=False)]
    return np.pad(photo / 255, margins + [(0, 0)] * (photo.ndim - 2), mode="symmetric")


@functools.cache
def photo(height: int, width: int) -> System:
    content = extended(data.astronaut(), (height, width))
    matrix, degrees = reference.matting_laplacian(content)
    matrix.setdiag(matrix.diagonal() + LAM * degrees)
    sides = LAM * degrees[:, None] * content[::-1, :, ::-1].reshape(-1, 3)
    return System(matrix, sides, (height, width))


def wls() -> System:
    grey = extended(data.camera(), (1024, 1024)).ravel()
    first, second = reference.grid_edges(1024, 1024)
    logs = np.log(grey + 0.01)
    weights = 1 / (abs(logs[first] - logs[second]) ** 1.2 + 1e-4)
    matrix = reference.shifted(reference.laplacian(len(grey), first, second, weights), 1)
    return System(matrix, grey, (1024, 1024))


def cube() -> System:
    return System(reference.dirichlet(64, 64, 64), np.random.default_rng(0).standard_normal(64**3))


@functools.cache
def mesh() -> System:
    rng = np.random.default_rng(0)
    matrix = reference.shifted(reference.mesh_laplacian(rng.random((500_000, 2))), 1e-4)
    return System(matrix, rng.standard_normal((500_000, 3)))


def whole(make: Callable[[], System], device: str) -> Trial:
    system = make()
    matrix, sides = system.matrix_on(device), to_device(system.sides, device)
    run = functools.partial(zono.sparse.solve, matrix, sides, method="cholesky", grid=system.grid)
    pardiso = functools.partial(peers.pardiso_solve, system.matrix, system.sides)
    others = {"PARDISO": pardiso} if device == "cpu" else system.by_cudss("whole", device)
    return Trial(run, system.check, len(sides), others)


def refactor(make: Callable[[], System], device: str) -> Trial:
    system = make()
    matrix = system.matrix_on(device)
    factor = zono.sparse.cholesky(matrix, grid=system.grid)
    run = functools.partial(refactored, factor, matrix)
    return Trial(run, system.check_factor, len(system.sides), system.by_cudss("refactor", device))


def substitution(make: Callable[[], System], device: str) -> Trial:
    system = make()
    factor = zono.sparse.cholesky(system.matrix_on(device), grid=system.grid)
    sides = to_device(system.sides, device)
    run = functools.partial(factor.solve, sides)
    return Trial(run, system.check, len(sides), system.by_cudss("solve", device))


def to_tolerance(make: Callable[[], System], device: str) -> Trial:
    system = make()
    rtol = 1e-8
    check = functools.partial(system.check_residual, rtol)
    matrix, sides = system.matrix_on(device), to_device(system.sides, device)
    run = functools.partial(zono.sparse.solve, matrix, sides, rtol=rtol)
    cupy = functools.partial(peers.cupy_cg, system.matrix, system.sides, rtol)
    return Trial(run, check, len(sides), {} if device == "cpu" else {"CuPy's CG": cupy})


def stencil_residual(guide: Any, image: Any, lam: float, target: Any) -> Any:
    """(L + lam D) image - lam D target, in the pixels whose whole stencil is given."""
    matrix, degrees = reference.matting_laplacian(guide)
    pixels, wanted = (array.reshape(len(degrees), -1) for array in (image, target))
    residual = matrix @ pixels + sp.diags_array(lam * degrees) @ (pixels - wanted)
    return abs(residual).max(axis=1).reshape(guide.shape[:2])[2:-2, 2:-2]


STRIP = np.s_[500:560]
"""The rows in which images are checked."""

MOST_RESIDUAL = 1e-10
"""Over the least eigenvalue of smoothing, 9 lam, this is a tenth of the error that it may have."""


def photo_smooth(shape: tuple[int, int], device: str) -> Trial:
    content = extended(data.astronaut(), shape)
    stylized = content[::-1, :, ::-1].copy()

    def check(result: Any) -> dict[str, float]:
        error = stencil_residual(
            content[STRIP], to_numpy(result[STRIP]), LAM, stylized[STRIP]
        ).max()
        return at_most(MOST_RESIDUAL, error=error)

    arguments = to_device(stylized, device), to_device(content, device)
    return Trial(functools.partial(zono.image.photo_smooth, *arguments), check, shape[0] * shape[1])


def matte(device: str) -> Trial:
    image = extended(data.astronaut(), FULL_HD)
    y, x = np.mgrid[: FULL_HD[0], : FULL_HD[1]]
    radius = np.hypot(y / FULL_HD[0] - 0.5, x / FULL_HD[1] - 0.5)
    trimap = np.select([radius < 0.3, radius > 0.4], [1, 0], 0.5)

    def check(result: Any) -> dict[str, float]:
        alpha = to_numpy(result[STRIP])
        stencils = np.lib.stride_tricks.sliding_window_view(alpha, (5, 5))
        is_unclipped = ((stencils > 0) & (stencils < 1)).all(axis=(2, 3))
        error = stencil_residual(image[STRIP], alpha, 0, alpha)[is_unclipped].max()
        return at_most(MOST_RESIDUAL, error=error)

    arguments = to_device(image, device), to_device(trimap, device)
    pymatting = functools.partial(pymatting_alpha, image, trimap)
    others = {"PyMatting": pymatting} if device == "cpu" else {}
    return Trial(functools.partial(zono.image.matte, *arguments), check, trimap.size, others)


def workloads() -> list[Workload]:
    bind = functools.partial
    small, large = bind(photo, 512, 512), bind(photo, *FULL_HD)
    hinted = "cuDSS 0.7 with an ordering"
    return [
        Workload(
            "Sparse: photograph, 512²",
            bind(whole, small),
            15,
            0.6,
            {hinted: 124},
            cpu_target_ms=300,
        ),
        Workload(
            "Sparse: photograph, 1080p",
            bind(whole, large),
            80,
            9.7,
            {hinted: 994},
            cpu_target_ms=3000,
        ),
        Workload(
            "Sparse: photograph, 1080p, refactor", bind(refactor, large), 50, 7.5, {hinted: 161}
        ),
        Workload(
            "Sparse: photograph, 1080p, solve", bind(substitution, large), 6, 2.2, {hinted: 28}
        ),
        Workload("Sparse: smoothing, 1024²", bind(whole, wls), 15, 0.5, {"Schwarz-Schur": 52}),
        Workload("Sparse: cube, 64³", bind(whole, cube), 300, 5.8, {hinted: 580}),
        Workload("Sparse: cube, 64³, default method", bind(to_tolerance, cube), 8, 1.7),
        Workload("Sparse: triangulation", bind(whole, mesh), 300, 0.15),
        Workload("Sparse: triangulation, refactor", bind(refactor, mesh), 6, 0.07),
        Workload("Sparse: triangulation, solve", bind(substitution, mesh), 1.2, 0.08),
        Workload(
            "Matting: photo_smooth, 1080p",
            bind(photo_smooth, FULL_HD),
            80,
            9.7,
            {"cuDSS 0.7": 8911},
        ),
        Workload("Matting: photo_smooth, 4K", bind(photo_smooth, (2160, 3840))),
        Workload("Matting: matte, 1080p", matte, 30, 0.8, {"cuDSS 0.7": 2055}),
    ]


WORKLOADS = workloads()
