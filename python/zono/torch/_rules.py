"""The operators' rules for autograd and for `vmap`.

`torch.library.register_autograd` would drop tangents, and fails under `torch.func`; and
`register_vmap` takes longer than most calls. So each has kernels as PyTorch's own operators do,
which serve one level of transforms at a time.
"""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch._C import _functorch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from zono import _batching, _tensors
from zono._kinds import Array
from zono._table import FIRST_ONLY, OPERATIONS, Operation
from zono.torch import _operators, _tapes

_LIBRARY = _batching.Library(_operators.example_of, torch.broadcast_to)
_BATCHED = torch._C.DispatchKeySet(torch._C.DispatchKey.FuncTorchBatched)


def register() -> None:
    for operation in OPERATIONS.values():
        if operation.has_operator:
            library = _operators.LIBRARIES[_operators.namespace_of(operation)]
            kernel = functools.partial(_differentiate, operation)
            library.impl(operation.name, kernel, "Autograd", with_keyset=True)
            library.impl(operation.name, functools.partial(_map, operation), "FuncTorchBatched")


def _differentiate(operation: Operation, keys: Any, *arguments: Any) -> Any:
    count = len(operation.operands)
    is_recording, is_forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def below() -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            operator = _operators.operator_below_autograd(operation, arguments)
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def below_function() -> Any:
        # Autograd has switched both modes off, but outer transforms need them as they were.
        with torch.set_grad_enabled(is_recording), forward_ad._set_fwd_grad_enabled(is_forward):
            return below()

    moving = [
        place
        for place, operand in enumerate(arguments[:count])
        if isinstance(operand, torch.Tensor)
        and ((is_recording and operand.requires_grad) or _tensors.has_tangent(operand))
    ]
    if not moving:
        return below()
    operands, options, is_training = _operators.split(operation, arguments)
    if not (operation.is_backward and is_training):
        for place in moving:
            if place not in operation.differentiable:
                _tensors.refuse_derivative(operation.operands[place].name)
    with enable_single_level_autograd_function():
        return _Derivative.apply((operation, options, moving, below_function), *operands)


class _Derivative(_SingleLevelFunction):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: Any, *operands: Any) -> Any:
        ctx.operation, ctx.options, ctx.moving, below = call
        ctx.object = None if isinstance(operands[0], torch.Tensor) else operands[0]
        tensors = operands if ctx.object is None else operands[1:]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        if ctx.operation.is_backward:
            return below()
        ctx.carrier = _tapes.Carrier()
        with ctx.carrier:
            return below()

    @staticmethod
    def backward(ctx: Any, *grads: Array) -> tuple[Array, ...]:
        operation, operands = ctx.operation, _saved_operands(ctx)
        gradients: list[Array] = [None] * len(operands)
        if operation.is_backward:
            # A filter and its backward pass are each other's transposes.
            forward = _linear_forward(ctx, operands)
            operands[forward.linear] = grads[forward.differentiable.index(forward.linear)]
            if operands[forward.linear] is not None and len(operands) - 1 in ctx.moving:
                gradients[-1] = _operators.apply(forward, operands[:-1], ctx.options[:-1], True)[0]
        elif grads[0] is not None:
            options = [*ctx.options, sum(1 << place for place in ctx.moving)]
            with ctx.carrier:
                found = _operators.apply(operation.backward, [*operands, grads[0]], options, True)
            for place, gradient in zip(operation.differentiable, found, strict=True):
                gradients[place] = gradient
        return None, *gradients

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Array) -> Any:
        operation, operands = ctx.operation, _saved_operands(ctx)
        moving = [place for place, tangent in enumerate(tangents) if tangent is not None]
        if operation.is_backward:
            _linear_forward(ctx, operands)
            place = len(operands) - 1
        elif operation.is_linear_in(moving, operands):
            place = operation.linear
        else:
            _refuse(operation)
        is_zero = tangents[place] is None
        operands[place] = torch.zeros_like(operands[place]) if is_zero else tangents[place]
        results = _operators.apply(operation, operands, ctx.options, True)
        return _operators.as_returned(results, operands[place])


def _saved_operands(ctx: Any) -> list[Any]:
    return [*ctx.saved_tensors] if ctx.object is None else [ctx.object, *ctx.saved_tensors]


def _linear_forward(ctx: Any, operands: Sequence[Any]) -> Any:
    """The forward entry of a backward pass that is linear in `grad`, and in which no more moves."""
    forward = ctx.operation.forward()
    if not ctx.operation.is_transpose(ctx.moving, operands, ctx.options):
        _refuse(forward)
    return forward


def _refuse(operation: Operation) -> NoReturn:
    raise NotImplementedError(FIRST_ONLY.format(operation.title))


def _map(operation: Operation, *arguments: Any) -> Any:
    level = _functorch.peek_interpreter_stack().level()
    operands, options, is_training = _operators.split(operation, arguments)
    is_mapped = [False] * len(operands)
    with torch._C._ExcludeDispatchKeyGuard(_BATCHED):
        for place, operand in enumerate(operands):
            if isinstance(operand, torch.Tensor):
                items, axis = _functorch._unwrap_batched(operand, level)
                operands[place] = items.movedim(axis, 0) if axis else items
                is_mapped[place] = axis is not None
        if not any(is_mapped):
            return _operators.operator_of(operation)(*arguments)
        results = _map_first_axis(operation, operands, is_mapped, options, is_training)
        mapped = [
            each if each is None else _functorch._add_batch_dim(each, 0, level) for each in results
        ]
        return _operators.as_returned(mapped, operands[is_mapped.index(True)])


def _map_first_axis(
    operation: Operation,
    operands: list[Any],
    is_mapped: list[bool],
    options: list[Any],
    is_training: bool,
) -> list[Array]:
    def call(operands: list[Any], options: list[Any]) -> list[Array]:
        return _operators.apply(operation, operands, options, is_training)

    def item(index: int) -> list[Any]:
        return [each[index] if is_mapped[i] else each for i, each in enumerate(operands)]

    results = _batching.in_one_call(operation, call, operands, is_mapped, options, _LIBRARY)
    if results is not None:
        return results
    like = operands[is_mapped.index(True)]
    if like.shape[0] == 0:
        items = [
            each.sum(0, dtype=each.dtype) if is_mapped[i] else each
            for i, each in enumerate(operands)
        ]
        examples = _operators.empty_results(operation, items, options, like)
        return [None if each is None else each.expand(0, *each.shape) for each in examples]
    columns = zip(*(call(item(index), options) for index in range(like.shape[0])), strict=True)
    return [None if column[0] is None else torch.stack(column) for column in columns]
