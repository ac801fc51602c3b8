"""Peers of the sparse solvers."""

import functools
from types import SimpleNamespace
from typing import Any

import scipy.sparse as sp

from benchmarks.harness import Peer


def cholmod(matrix: Any, sides: Any, stage: str) -> Peer:
    from sksparse.cholmod import cholesky

    lower = sp.csc_matrix(sp.tril(matrix))
    if stage == "whole":
        return Peer(lambda: cholesky(lower)(sides))
    factor = cholesky(lower)
    if stage == "refactor":
        run = functools.partial(factor.cholesky_inplace, lower)
        return Peer(run, lambda _: SimpleNamespace(solve=factor))
    return Peer(functools.partial(factor, sides))


def qdldl(matrix: Any, sides: Any) -> Peer:
    from qdldl import Solver

    upper = sp.csc_matrix(sp.triu(matrix))
    solver = Solver(upper, upper=True)

    def run() -> Any:
        solver.update(upper, upper=True)
        return solver.solve(sides)

    return Peer(run)


def pyamg(matrix: Any, sides: Any, rtol: float) -> Peer:
    from pyamg import ruge_stuben_solver

    return Peer(lambda: ruge_stuben_solver(matrix).solve(sides, tol=rtol, accel="cg", maxiter=1000))


def pardiso_solve(matrix: Any, sides: Any) -> Peer:
    import pypardiso

    positive_definite = 2
    upper = sp.csr_matrix(sp.triu(matrix))

    def run() -> Any:
        solver = pypardiso.PyPardisoSolver(mtype=positive_definite)
        solution = solver.solve(upper, sides)
        solver.free_memory(everything=True)
        return solution

    return Peer(run)


def cupy_cg(matrix: Any, sides: Any, rtol: float) -> Peer:
    import cupy
    from cupyx.scipy import sparse
    from cupyx.scipy.sparse.linalg import cg

    matrix, sides = sparse.csr_matrix(sp.csr_matrix(matrix)), cupy.asarray(sides)
    jacobi = sparse.diags(1 / matrix.diagonal()).tocsr()
    return Peer(lambda: cg(matrix, sides, rtol=rtol, M=jacobi)[0])
