"""Sparse factors of any pattern, batches, inverses, LDL and multigrid, in float64."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

import tests.python.reference_sparse as reference
import zono
from benchmarks import matrices
from benchmarks.harness import Peer, Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import sparse as peers
from benchmarks.sparse import System, refactored

STAGES = ("whole", "refactor", "solve")

TARGETS = {
    "solid": (70, 12, 1.8),
    "poses": (60, 2, 0.5),
    "bundle": (50, 5, 0.9),
    "crossed": (40, 3, 0.7),
    "field": (40, 3.5, 0.85),
    "network": (70, 1.2, 0.5),
    "hubs": (90, 7, 1.3),
    "band": (8, 2, 0.7),
    "mesh": (120, 3.5, 1.2),
}

STIFFNESS = Path(os.environ.get("ZONO_REFERENCE_DATA", ""), "sparse/bcsstk13.mtx.gz")


def with_noise(matrix: Any) -> System:
    return System(matrix, np.random.default_rng(0).standard_normal(matrix.shape[0]))


@functools.lru_cache(1)
def system_of(name: str) -> System:
    if name == "bcsstk13":
        return with_noise(matrices.finished(scipy.io.mmread(STIFFNESS, spmatrix=False)))
    return with_noise(getattr(matrices, name)())


def of_matrix(name: str, stage: str, device: str) -> Trial:
    return direct(system_of(name), stage, device)


def direct(system: System, stage: str, device: str) -> Trial:
    matrix, sides = system.matrix_on(device), to_device(system.sides, device)
    cholmod = functools.partial(peers.cholmod, system.matrix, system.sides, stage)
    others = {"CHOLMOD": cholmod} if device == "cpu" else system.by_cudss(stage, device)
    if stage == "whole":
        run = functools.partial(zono.sparse.solve, matrix, sides)
        return Trial(run, system.check, len(sides), others)
    factor = zono.sparse.cholesky(matrix)
    if stage == "solve":
        return Trial(functools.partial(factor.solve, sides), system.check, len(sides), others)
    return Trial(
        functools.partial(refactored, factor, matrix), system.check_factor, len(sides), others
    )


def batch(device: str) -> Trial:
    """One small pose graph, with its rows and columns scaled anew for each member."""
    pattern, rng = matrices.poses(100), np.random.default_rng(0)
    scales, (rows, columns) = rng.uniform(0.5, 2, (1024, 600)), pattern.tocoo().coords
    values = np.ascontiguousarray(pattern.data * (scales[:, rows] * scales[:, columns]))
    members = [sp.csr_array((each, pattern.indices, pattern.indptr)) for each in values]
    whole = System(matrices.finished(sp.block_diag(members)), rng.standard_normal(scales.size))
    analysis = zono.sparse.analyze(pattern, device=device)
    values, sides = to_device(values, device), to_device(whole.sides.reshape(1024, 600), device)

    def as_one_matrix() -> Peer:
        matrix = whole.matrix_on(device)
        factor = zono.sparse.cholesky(matrix)
        return Peer(lambda: refactored(factor, matrix).solve(sides.ravel()))

    return Trial(
        lambda: analysis.cholesky(values).solve(sides),
        lambda solution: whole.check(solution.ravel()),
        len(values),
        {"one block diagonal matrix": as_one_matrix},
    )


def variances(device: str) -> Trial:
    side = 1000
    matrix = with_noise(reference.dirichlet(side, side)).matrix_on(device)
    factor = zono.sparse.cholesky(matrix)

    def run() -> Any:
        return refactored(factor, matrix).inverse_diagonal()

    def check(found: Any) -> dict[str, float]:
        """By the grid's eigenvectors, which are products of sines."""
        angles = np.pi * np.arange(1, side + 1) / (side + 1)
        squares = np.sin(np.outer(np.arange(1, side + 1), angles)) ** 2 * 2 / (side + 1)
        eigenvalues = 4 * np.sin(angles / 2) ** 2
        expected = squares @ (1 / np.add.outer(eigenvalues, eigenvalues)) @ squares.T
        return at_most(1e-9, error=abs(to_numpy(found) / expected.ravel() - 1).max())

    def probes() -> Peer:
        noise = to_device(np.random.default_rng(0).choice([-1.0, 1.0], (side**2, 100)), device)
        return Peer(lambda: (noise * refactored(factor, matrix).solve(noise)).mean(1))

    return Trial(run, check, side**2, {"100 random probes": probes})


def saddle_point(device: str) -> Trial:
    system = with_noise(matrices.kkt())
    analysis = zono.sparse.analyze(system.matrix_on(device))
    values, sides = to_device(system.matrix.data, device), to_device(system.sides, device)
    qdldl = functools.partial(peers.qdldl, system.matrix, system.sides)
    others = {"QDLDL": qdldl} if device == "cpu" else {}
    return Trial(lambda: analysis.ldl(values).solve(sides), system.check, len(sides), others)


def conduction(side: int, contrast: float, device: str) -> Trial:
    system, rtol = System(*matrices.rock(side, contrast)), 1e-8
    matrix, sides = system.matrix_on(device), to_device(system.sides, device)
    run = functools.partial(zono.sparse.solve, matrix, sides, method="cg", rtol=rtol)
    pyamg = functools.partial(peers.pyamg, system.matrix, system.sides, rtol)
    others = {"PyAMG": pyamg} if device == "cpu" else {}
    return Trial(run, functools.partial(system.check_residual, rtol), len(sides), others)


def workloads() -> list[Workload]:
    bind = functools.partial
    general = [
        Workload(f"Factors: {name}, {stage}", bind(of_matrix, name, stage), target)
        for name, targets in TARGETS.items()
        for stage, target in zip(STAGES, targets, strict=True)
    ]
    stiffness = [
        Workload(f"Factors: bcsstk13, {stage}", bind(of_matrix, "bcsstk13", stage), is_for_cpu=True)
        for stage in STAGES
        if STIFFNESS.exists()
    ]
    contrasts = [
        Workload(
            f"Factors: rock, 48³, contrast 1e{power}",
            bind(conduction, 48, 10**power),
            is_for_cpu=True,
        )
        for power in (0, 4, 6)
    ]
    return [
        *general,
        *stiffness,
        Workload("Factors: batch", batch, 0.7),
        Workload("Factors: inverse diagonal", variances, 18),
        Workload("Factors: saddle point", saddle_point, 5),
        Workload("Factors: rock, 96³", bind(conduction, 96, 1e4), 60),
        *contrasts,
    ]


WORKLOADS = workloads()
