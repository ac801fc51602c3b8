"""Sparse solves and log determinants in PyTorch's autograd, for entries that want a gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, Protocol

import torch

from zono import _zono
from zono._kinds import Array, refuse_tracers
from zono._matrix import StoredMatrix, stored_matrix
from zono._table import FIRST_ONLY, OPERATIONS
from zono.torch import _eager

_WANTS_B = 0b10


class Entries(NamedTuple):
    """A sparse tensor, or values that follow a pattern."""

    tensor: Array
    pattern: Callable[[], StoredMatrix]

    def gradient(self, name: str, before: tuple[Any, ...], *after: Any) -> Array:
        """By the entry of this name, which takes the pattern between these arguments."""
        stored = self.pattern()
        moved = (
            each.to(stored.values.device) if torch.is_tensor(each) else each for each in before
        )
        arguments = (*moved, *stored.indices(), *stored.storage(), *after)
        values = _eager.run(OPERATIONS[name], arguments, is_training=True).to(self.tensor.dtype)
        if self.tensor.layout == torch.strided:
            return values
        shape = (stored.size, stored.size)
        if stored.format == "coo":
            indices = torch.stack([stored.outer, stored.inner])
            return torch.sparse_coo_tensor(
                indices, values, shape, is_coalesced=True, check_invariants=False
            )
        return torch.sparse_csr_tensor(
            stored.outer, stored.inner, values, shape, check_invariants=False
        )


def of_matrix(tensor: Array, triangle: str) -> Entries:
    def pattern() -> StoredMatrix:
        # Autograd adds up duplicates in a gradient, so each place gets one entry.
        entries = tensor.detach().coalesce() if tensor.is_sparse else tensor
        return stored_matrix(entries, None if triangle == "both" else triangle)

    return Entries(
        _CscValues.apply(tensor) if tensor.layout == torch.sparse_csc else tensor, pattern
    )


class _CscValues(torch.autograd.Function):  # type: ignore[misc]
    """PyTorch cannot add gradients in CSC, so they meet as plain values first."""

    @staticmethod
    def forward(tensor: Array) -> Array:
        return tensor.detach().values().clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        ctx.pattern = inputs[0].detach()

    @staticmethod
    def backward(ctx: Any, grad: Array) -> Array:
        indices = ctx.pattern.ccol_indices(), ctx.pattern.row_indices()
        return torch.sparse_csc_tensor(*indices, grad, ctx.pattern.shape, check_invariants=False)


def solve(entries: Entries, arguments: tuple[Any, ...]) -> Array:
    """The arguments are those of the native call."""
    _, sides, start = _eager.as_tensors(_Solve.OPERATION, arguments, entries.tensor.device)
    return _Forward.apply(_Solve(entries, arguments, start), entries.tensor, sides)


def factor_solve(entries: Entries, arguments: tuple[Any, ...]) -> Array:
    """The arguments are those of the native call."""
    refuse_tracers("Factor.solve", arguments[1], serves_vmap=True)
    _, sides = _eager.as_tensors(_FactorSolve.OPERATION, arguments, entries.tensor.device)
    return _Forward.apply(_FactorSolve(entries, arguments), entries.tensor, sides)


def logdet(entries: Entries, factor: _zono.Object, like: Array) -> Array:
    return _Forward.apply(_Logdet(entries, factor, like), entries.tensor)


class _Rule(Protocol):
    """What the two passes share. The tensors are the entries', and then any others."""

    title: str

    def forward(self, *tensors: Array) -> Array: ...

    def pull_back(self, grad: Array) -> tuple[Array, ...]: ...


class _Solve:
    OPERATION = OPERATIONS["sparse_solve"]
    title = OPERATION.title

    def __init__(self, entries: Entries, arguments: tuple[Any, ...], start: Array | None) -> None:
        self._entries, self._matrix, self._start = entries, arguments[0], start
        self._options = self.OPERATION.entry.plain_options(arguments)
        self._tape: _zono.Object | None = _zono.Object()

    def forward(self, *tensors: Array) -> Array:
        arguments = (self._matrix, tensors[1], self._start, *self._options)
        solution = _eager.run(self.OPERATION, arguments, True, self._tape)
        self._solution = solution.clone()  # The caller may change the result in place.
        return solution

    def pull_back(self, grad: Array) -> tuple[Array, ...]:
        # The graph often outlives this pass, and a second one can factor again.
        tape, self._tape = self._tape, None
        arguments = (self._matrix, grad, None, grad, *self._options, _WANTS_B)
        (d_b,) = _eager.run(OPERATIONS["sparse_solve_backward"], arguments, True, tape)
        sides = (d_b, self._solution)
        return self._entries.gradient("sparse_entry_gradients", sides, self._matrix.device), d_b


class _FactorSolve:
    OPERATION = OPERATIONS["factor_solve"]
    title = OPERATION.title

    def __init__(self, entries: Entries, arguments: tuple[Any, ...]) -> None:
        self._entries, self._factor, self._options = entries, arguments[0], arguments[2:]

    def forward(self, *tensors: Array) -> Array:
        solution = _eager.run(self.OPERATION, (self._factor, tensors[1], *self._options), True)
        self._solution = solution.clone()
        return solution

    def pull_back(self, grad: Array) -> tuple[Array, ...]:
        arguments = (self._factor, grad, grad, *self._options, _WANTS_B)
        (d_b,) = _eager.run(OPERATIONS["factor_solve_backward"], arguments, True)
        operands = (self._factor, d_b, self._solution)
        return self._entries.gradient("factor_entry_gradients", operands), d_b


class _Logdet:
    title = "Factor.logdet"

    def __init__(self, entries: Entries, factor: _zono.Object, like: Array) -> None:
        self._entries, self._factor, self._like = entries, factor, like
        self._revision = _zono.factor_revision(factor)

    def forward(self, *tensors: Array) -> Array:
        return _eager.run(OPERATIONS["factor_logdets"], (self._factor, self._like))

    def pull_back(self, grad: Array) -> tuple[Array, ...]:
        if _zono.factor_revision(self._factor) != self._revision:
            raise RuntimeError(
                "refactor has changed the factor between logdet and its backward pass"
            )
        return (self._entries.gradient("factor_logdet_gradients", (self._factor, grad)),)


def _refuse(ctx: Any, *arguments: Any) -> NoReturn:
    raise NotImplementedError(FIRST_ONLY.format(ctx.rule.title))


def _refuse_mapping(info: Any, axes: Any, rule: _Rule, *tensors: Array) -> NoReturn:
    raise TypeError(f"{rule.title} cannot be mapped by vmap while A requires a gradient")


class _Forward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(rule: _Rule, *tensors: Array) -> Array:
        return rule.forward(*tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        ctx.rule = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Array) -> tuple[Array, ...]:
        return None, *_PullBack.apply(ctx.rule, grad, *ctx.saved_tensors)

    jvp = staticmethod(_refuse)
    vmap = staticmethod(_refuse_mapping)


class _PullBack(torch.autograd.Function):  # type: ignore[misc]
    """Keeps a second derivative from being zero."""

    @staticmethod
    def forward(rule: _Rule, grad: Array, *tensors: Array) -> tuple[Array, ...]:
        return rule.pull_back(grad)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.rule = inputs[0]

    backward = jvp = staticmethod(_refuse)
    vmap = staticmethod(_refuse_mapping)
