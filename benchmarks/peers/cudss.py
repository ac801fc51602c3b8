"""NVIDIA's cuDSS through its C interface, with pooled memory and all of the host's threads."""

import ctypes
import functools
from ctypes import byref, c_int64, c_size_t, c_void_p
from importlib.metadata import distribution
from types import SimpleNamespace
from typing import Any, Self

import scipy.sparse as sp

from benchmarks.harness import Peer

ANALYSIS, FACTORIZATION, REFACTORIZATION, SOLVE = 0b11, 0b100, 0b1000, 0b11_1111_0000
FLOAT64, INT32 = 1, 10
POSITIVE_DEFINITE, LOWER, ZERO_BASED, COLUMN_MAJOR = 3, 1, 0, 0

Allocate = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, ctypes.POINTER(c_void_p), c_size_t, c_void_p)
Free = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p, c_size_t, c_void_p)


class MemoryHandler(ctypes.Structure):
    _fields_ = (
        ("context", c_void_p),
        ("allocate", Allocate),
        ("free", Free),
        ("name", ctypes.c_char * 64),
    )


def allocate(_context: int, address: Any, size: int, stream: int | None) -> int:
    import torch

    address[0] = torch.cuda.caching_allocator_alloc(size, stream=stream or 0)
    return 0


def free(_context: int, address: int | None, _size: int, _stream: int | None) -> int:
    import torch

    if address:
        torch.cuda.caching_allocator_delete(address)
    return 0


POOL = MemoryHandler(None, Allocate(allocate), Free(free), b"PyTorch's pool")


def path_of(name: str) -> str:
    return str(distribution("nvidia-cudss-cu13").locate_file(f"nvidia/cu13/lib/{name}"))


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(path_of("libcudss.so.1"))


def call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise RuntimeError(f"{name} returned the status {status}")


def create(name: str, *arguments: Any) -> c_void_p:
    created = c_void_p()
    call(name, byref(created), *arguments)
    return created


@functools.cache
def handle() -> c_void_p:
    created = create("cudssCreate")
    call("cudssSetThreadingLayer", created, path_of("libcudss_mtlayer_gomp.so.1").encode())
    call("cudssSetDeviceMemHandler", created, byref(POOL))
    return created


class Solver:
    """One system on the GPU."""

    def __init__(self, matrix: Any, sides: Any) -> None:
        import torch

        lower = sp.csr_array(sp.tril(matrix))
        lower.sort_indices()
        self.shape, rows = sides.shape, c_int64(len(sides))
        csr = lower.indptr.astype("i4"), lower.indices.astype("i4"), lower.data
        self.csr = [torch.tensor(array, device="cuda") for array in csr]
        self.sides = torch.tensor(sides.reshape(len(sides), -1).T.copy(), device="cuda")
        self.solution = torch.empty_like(self.sides)

        def dense(columns: Any) -> c_void_p:
            sizes, address = (rows, c_int64(len(columns)), rows), c_void_p(columns.data_ptr())
            return create("cudssMatrixCreateDn", *sizes, address, FLOAT64, COLUMN_MAJOR)

        starts, indices, values = (c_void_p(array.data_ptr()) for array in self.csr)
        arrays = rows, rows, c_int64(lower.nnz), starts, None, indices, values
        form = INT32, INT32, FLOAT64, POSITIVE_DEFINITE, LOWER, ZERO_BASED
        sparse = create("cudssMatrixCreateCsr", *arrays, *form)
        self.operands = sparse, dense(self.solution), dense(self.sides)
        self.config, self.data = create("cudssConfigCreate"), c_void_p()

    def execute(self, phase: int) -> Self:
        call("cudssExecute", handle(), phase, self.config, self.data, *self.operands)
        return self

    def factor(self) -> Self:
        self.forget()
        call("cudssDataCreate", handle(), byref(self.data))
        return self.execute(ANALYSIS).execute(FACTORIZATION)

    def solve(self) -> Any:
        return self.execute(SOLVE).solution.T.reshape(self.shape)

    def forget(self) -> None:
        if self.data:
            call("cudssDataDestroy", handle(), self.data)

    __del__ = forget


def cudss(matrix: Any, sides: Any, stage: str) -> Peer:
    solver = Solver(matrix, sides)
    if stage == "whole":
        return Peer(lambda: solver.factor().solve())
    solver.factor()
    if stage == "solve":
        return Peer(solver.solve)
    run = functools.partial(solver.execute, REFACTORIZATION)
    return Peer(run, lambda _: SimpleNamespace(solve=lambda _: solver.solve()))
