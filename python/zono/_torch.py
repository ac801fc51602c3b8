"""Puts every `Operation` into PyTorch's autograd and `torch.compile`.

An eager call keeps its native state for the backward pass. A custom operator cannot hold that, so
operators serve compiled graphs only, and their backward pass works it out again.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from zono import _tensors, _zono
from zono._call import common_precision
from zono._kinds import DTYPES, Array, Shape, as_array, precision_of
from zono._operation import Arrays, Operation, Tracking

_FIRST_ONLY = "{} has first derivatives only, in reverse mode"
_WITHOUT_TAPE = Tracking(None, asynchronous=True)
_SCHEMA_TYPES: dict[Any, str] = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    str | None: "str?",
    int | None: "int?",
    float | None: "float?",
    list[float]: "float[]",
}


def apply_in_graph(operation: Operation, values: Sequence[Any], like: Array) -> Array:
    if _tensors.is_in_forward_mode():  # An operator might drop a tangent. An eager call refuses it.
        torch._dynamo.graph_break(msg=_FIRST_ONLY.format(operation.name))
        return torch.compiler.disable(apply_eagerly)(operation, values, like)
    if operation.op_name is None or any(map(_lists_tensors, values)):
        return torch.compiler.disable(apply_eagerly)(operation, values, like)
    tensors = [_traced_tensor(value, values, like) for value in values]
    options = [getattr(operation, field.name) for field in _fields(operation)]
    return getattr(torch.ops.zono, operation.op_name)(*tensors, *options)


def _lists_tensors(value: Any) -> bool:
    """`torch.tensor` would silently drop their gradients."""
    return isinstance(value, list | tuple) and any(
        isinstance(item, torch.Tensor) or _lists_tensors(item) for item in value
    )


def _fields(operation: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(operation)


def _traced_tensor(value: Any, values: Sequence[Any], like: Array) -> Array:
    # PyTorch 2.11 compiles `torch.is_tensor` to True for a NumPy array too.
    if value is None or isinstance(value, torch.Tensor):
        return value
    if not isinstance(value, list | tuple):
        return torch.as_tensor(value).to(like.device)
    precisions = [precision_of(other.dtype) for other in values if torch.is_tensor(other)]
    dtype = torch.float64 if "float64" in precisions else torch.float32
    return torch.tensor(value, dtype=dtype, device=like.device)


def apply_eagerly(operation: Operation, values: Sequence[Any], like: Array) -> Array:
    for name, value in zip(operation.inputs, values, strict=True):
        is_left_out = value is None and name in operation.optional_inputs
        if not is_left_out and not isinstance(value, torch.Tensor):
            values = _as_tensors(operation, values, like)
            break
    if not _tensors.are_transforms_active():
        return _Forward.apply(_Record(operation), *values)
    operation.named(values)  # Refuses what other transforms have made, with its name.
    return _TransformedForward.apply(_Record(operation), *values)


def _as_tensors(operation: Operation, values: Sequence[Any], like: Array) -> list[Array]:
    arrays = operation.named(values)
    precision = common_precision(arrays)
    for name, array in arrays.items():
        if isinstance(array, np.ndarray):  # Copied, as the caller may change it before backward.
            _zono.require_room(array.size * DTYPES[precision].itemsize)
            dtype = "uint8" if array.dtype == np.uint8 else precision  # It tells an image's white.
            arrays[name] = torch.from_numpy(np.array(array, dtype, order="C")).to(like.device)
    return list(arrays.values())


def _shapes(tensors: Sequence[Array], wanted: Sequence[bool]) -> list[Shape | None]:
    return [
        tuple(tensor.shape) if is_wanted else None
        for tensor, is_wanted in zip(tensors, wanted, strict=True)
    ]


class _Record:
    """An operation and its tape."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self.tracking = Tracking(_zono.Tape(), asynchronous=True)

    def forward(self, tensors: Sequence[Array]) -> Array:
        return self.operation.forward(self.operation.named(tensors), self.tracking)

    def backward(
        self, grad: Array, tensors: Sequence[Array], shapes: list[Shape | None]
    ) -> list[Array]:
        arrays = self.operation.named(tensors)
        return self.operation.backward(as_array("grad", grad), arrays, shapes, self.tracking)


def _refuse_derivative(ctx: Any, *directions: Array) -> NoReturn:
    raise NotImplementedError(_FIRST_ONLY.format(ctx.record.operation.name))


def _refuse_mapping(info: Any, axes: Any, record: _Record, *arguments: Any) -> NoReturn:
    raise TypeError(f"{record.operation.name} cannot be mapped by vmap: use a loop or a batch axis")


def _remember(ctx: Any, record: _Record, tensors: Sequence[Array]) -> None:
    ctx.record = record
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)  # Or integer results would get gradients full of zeros.


class _Forward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, record: _Record, *tensors: Array) -> Array:
        _remember(ctx, record, tensors)
        return record.forward(tensors)

    @staticmethod
    def backward(ctx: Any, grad: Array, *of_integers: None) -> tuple[Array, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        tensors = ctx.saved_tensors
        shapes = _shapes(tensors, ctx.needs_input_grad[1:])
        record = ctx.record
        if torch.is_grad_enabled() or _tensors.may_have_derivative(grad):
            gradients = _Backward.apply(record, shapes, grad, *tensors)
        else:
            gradients = record.backward(grad, tensors, shapes)
        # The graph often outlives this pass, and a second one can build the lattice again.
        record.tracking = _WITHOUT_TAPE
        return None, *gradients

    jvp = staticmethod(_refuse_derivative)


class _TransformedForward(torch.autograd.Function):  # type: ignore[misc]
    """The same in the form that `torch.func` needs, which takes longer than a small filter does."""

    @staticmethod
    def forward(record: _Record, *tensors: Array) -> Array:
        return record.forward(tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        _remember(ctx, inputs[0], inputs[1:])

    backward = _Forward.backward
    jvp = staticmethod(_refuse_derivative)
    vmap = staticmethod(_refuse_mapping)


class _Backward(torch.autograd.Function):  # type: ignore[misc]
    """Lets `torch.func.grad` unwrap its tensors, and keeps a second derivative from being zero."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Array, ...]:
        record, shapes, grad, *tensors = arguments
        return tuple(record.backward(grad, tensors, shapes))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.record = inputs[0]

    backward = jvp = staticmethod(_refuse_derivative)
    vmap = staticmethod(_refuse_mapping)


def _register(kind: type[Operation]) -> None:
    """Define `zono::<op_name>` and, since a backward pass is traced too, `..._backward`."""
    count = len(kind.inputs)
    tensors = [f"Tensor{'?' * (name in kind.optional_inputs)} {name}" for name in kind.inputs]
    options = [f"{_SCHEMA_TYPES[field.type]} {field.name}" for field in _fields(kind)]
    signature = ", ".join(tensors + options)
    results = f"(Tensor{', Tensor' * kind.integer_count})" if kind.integer_count else "Tensor"

    def split(arguments: Sequence[Any]) -> tuple[Operation, Arrays]:
        return kind(*arguments[count:]), dict(zip(kind.inputs, arguments[:count], strict=True))

    def new_result(arrays: Arrays, shape: Shape) -> Array:
        dtype = getattr(torch, common_precision(arrays))
        return arrays[kind.inputs[0]].new_empty(shape, dtype=dtype)

    def forward(*arguments: Any) -> Array:
        operation, _ = split(arguments)
        with torch.no_grad():
            return operation.forward(operation.named(arguments), _WITHOUT_TAPE)

    def fake_forward(*arguments: Any) -> Array:
        operation, arrays = split(arguments)
        first = new_result(arrays, operation.result_shape(arrays))
        integers = [
            first.new_empty(result.shape, dtype=getattr(torch, result.dtype))
            for result in operation.integer_results(arrays)
        ]
        return (first, *integers) if integers else first

    def backward(grad: Array, wanted: list[bool], *arguments: Any) -> list[Array]:
        operation, _ = split(arguments)
        arrays, shapes = operation.named(arguments), _shapes(arguments[:count], wanted)
        with torch.no_grad():
            gradients = operation.backward(as_array("grad", grad), arrays, shapes, _WITHOUT_TAPE)
        return [gradient for gradient in gradients if gradient is not None]

    def fake_backward(grad: Array, wanted: list[bool], *arguments: Any) -> list[Array]:
        _, arrays = split(arguments)
        shapes = _shapes(arguments[:count], wanted)
        return [new_result(arrays, shape) for shape in shapes if shape is not None]

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        ctx.save_for_backward(*inputs[:count])
        ctx.options = inputs[count:]

    def pull_back(ctx: Any, grad: Array, *of_integers: Array) -> tuple[Array, ...]:
        wanted = list(ctx.needs_input_grad[:count])
        gradients = iter(backward_op(grad, wanted, *ctx.saved_tensors, *ctx.options))
        found = [next(gradients) if is_wanted else None for is_wanted in wanted]
        return *found, *[None] * len(options)

    # They wait for the stream, to read sizes and checks.
    settings = {"mutates_args": (), "tags": (torch.Tag.cudagraph_unsafe,)}
    forward_op = torch.library.custom_op(
        f"zono::{kind.op_name}", forward, schema=f"({signature}) -> {results}", **settings
    )
    backward_op = torch.library.custom_op(
        f"zono::{kind.op_name}_backward",
        backward,
        schema=f"(Tensor grad, bool[] wanted, {signature}) -> Tensor[]",
        **settings,
    )
    forward_op.register_fake(fake_forward)
    backward_op.register_fake(fake_backward)
    forward_op.register_autograd(pull_back, setup_context=setup_context)


for _kind in Operation.__subclasses__():
    if _kind.op_name is not None:
        _register(_kind)
