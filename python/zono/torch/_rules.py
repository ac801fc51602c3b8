"""The operators' rules for autograd and for `vmap`.

`torch.library.register_autograd` would drop tangents, and fails under `torch.func`. So each has a
kernel as PyTorch's own operators do, which serves one level of transforms at a time.
"""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from zono import _batching, _tensors
from zono._kinds import Array
from zono._table import FIRST_ONLY, OPERATIONS, Operation
from zono.torch import _operators

_LIBRARY = _batching.Library(_operators.example_of, torch.broadcast_to)


def register() -> None:
    for operation in OPERATIONS.values():
        if operation.has_operator:
            library = _operators.LIBRARIES[_operators.namespace_of(operation)]
            kernel = functools.partial(_differentiate, operation)
            library.impl(operation.name, kernel, "Autograd", with_keyset=True)
            rule = functools.partial(_map, operation)
            torch.library.register_vmap(_operators.operator_of(operation), rule, lib=library)


def _differentiate(operation: Operation, keys: Any, *arguments: Any) -> Any:
    count = len(operation.operands)
    is_recording, is_forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def below() -> Any:
        # Autograd has switched both modes off, but outer transforms need them as they were.
        with (
            torch.set_grad_enabled(is_recording),
            forward_ad._set_fwd_grad_enabled(is_forward),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            later = keys & torch._C._after_autograd_keyset
            return _operators.operator_of(operation).redispatch(later, *arguments)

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
        return _Derivative.apply((operation, options, moving, below), *operands)


class _Derivative(_SingleLevelFunction):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: Any, *operands: Any) -> Any:
        ctx.operation, ctx.options, ctx.moving, below = call
        ctx.object = None if isinstance(operands[0], torch.Tensor) else operands[0]
        tensors = operands if ctx.object is None else operands[1:]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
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


def _map(operation: Operation, info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
    given, options, is_training = _operators.split(operation, arguments)
    is_mapped = [axis is not None for axis in axes[: len(given)]]
    operands = [each.movedim(axes[i], 0) if is_mapped[i] else each for i, each in enumerate(given)]
    like = operands[is_mapped.index(True)]

    def call(operands: list[Any], options: list[Any]) -> list[Array]:
        return _operators.apply(operation, operands, options, is_training)

    def item(index: int) -> list[Any]:
        return [each[index] if is_mapped[i] else each for i, each in enumerate(operands)]

    results = _batching.in_one_call(operation, call, operands, is_mapped, options, _LIBRARY)
    if results is None and info.batch_size == 0:
        items = [
            each.sum(0, dtype=each.dtype) if is_mapped[i] else each
            for i, each in enumerate(operands)
        ]
        examples = _operators.empty_results(operation, items, options, like)
        results = [None if each is None else each.expand(0, *each.shape) for each in examples]
    elif results is None:
        columns = zip(
            *(call(item(index), options) for index in range(info.batch_size)), strict=True
        )
        results = [None if column[0] is None else torch.stack(column) for column in columns]
    result_axes = tuple(None if result is None else 0 for result in results)
    return _operators.as_returned(results, like), result_axes if len(results) > 1 else result_axes[
        0
    ]
