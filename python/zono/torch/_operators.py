"""An operator ``zono::<name>`` for each traceable entry.

An operator cannot hold a native tape, so its backward pass works that out again.
"""

from collections.abc import Sequence
from typing import Any

import torch

from zono._arguments import plain_option
from zono._kinds import Array, common_precision, precision_of
from zono._table import OPERATIONS, Operation, Slot
from zono.torch import _eager

_SCHEMA_TYPES = {
    "flag": "bool",
    "integer": "int",
    "integers": "int[]",
    "number": "float",
    "numbers": "float[]",
    "choice": "str",
    "text": "str",
    "device": "str",
}


def call(operation: Operation, arguments: Sequence[Any]) -> Any:
    """Call the operator as the native function is called. Dynamo traces this."""
    count = len(operation.operands)
    tensors = [_tensor(operation, place, arguments) for place in range(count)]
    options = [
        plain_option(option, arguments[count + place])
        for place, option in enumerate(operation.options)
    ]
    results = getattr(torch.ops.zono, operation.name)(*tensors, *options)
    if not operation.is_backward:
        return results
    return tuple(
        result if _is_wanted(slot, tensors, options[-1]) else None
        for slot, result in zip(operation.results, _as_tuple(results), strict=True)
    )


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _is_wanted(gradient: Slot, operands: Sequence[Any], wanted: int) -> bool:
    return bool(wanted >> gradient.parameter & 1) and operands[gradient.parameter] is not None


def _tensor(operation: Operation, place: int, arguments: Sequence[Any]) -> Array:
    """NumPy's arrays and lists become constants."""
    slots, value = operation.operands, arguments[place]
    # PyTorch 2.11 compiles `torch.is_tensor` to True for a NumPy array too.
    if value is None or isinstance(value, torch.Tensor):
        return value
    device = next(other.device for other in arguments if isinstance(other, torch.Tensor))
    if hasattr(value, "dtype"):
        return torch.as_tensor(value).to(device)
    name = slots[place].type
    if name == "real":
        others = [arguments[i] for i, slot in enumerate(slots) if slot.type == "real"]
        asked = [precision_of(other.dtype) for other in others if isinstance(other, torch.Tensor)]
        name = "float32" if "float32" in asked and "float64" not in asked else "float64"
    return torch.tensor(value, dtype=getattr(torch, name), device=device)


def _schema(operation: Operation) -> str:
    tensors = [f"Tensor{'?' * slot.is_optional} {slot.name}" for slot in operation.operands]
    options = [
        f"{_SCHEMA_TYPES[option.kind]}{'?' * option.is_optional} {option.name}"
        for option in operation.options
    ]
    return f"({', '.join(tensors + options)}) -> ({', '.join(['Tensor'] * len(operation.results))})"


def _returned(results: Sequence[Array], like: Array) -> Any:
    """A gradient that is not wanted is an empty tensor."""
    tensors = [like.new_empty(0) if result is None else result for result in results]
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def _example(extent: Any) -> int:
    """Reading it so adds no guard. One that depends on data has none, and any large number does."""
    hint = extent if isinstance(extent, int) else extent.node.hint
    return 1000 if hint is None else int(hint)


def _result_shapes(operation: Operation, arguments: Sequence[Any]) -> list[list[Any]]:
    """Native code plans with the example's extents, and says which input's each result's is."""
    count = len(operation.operands)
    shapes = [None if tensor is None else tensor.shape for tensor in arguments[:count]]
    examples = [None if shape is None else list(map(_example, shape)) for shape in shapes]
    try:
        results, specialised = operation.entry.plan_shapes((*examples, *arguments[count:]))
    except ValueError:
        # Dynamo would wrap the error in its own. The graph raises it when it runs.
        if not torch.compiler.is_compiling() or torch.compiler.is_exporting():
            raise
        return [[] for _ in operation.results]
    for operand, axis in specialised:
        int(arguments[operand].shape[axis])
    return [
        [each if isinstance(each, int) else arguments[each[0]].shape[each[1]] for each in extents]
        for extents in results
    ]


def _define(operation: Operation) -> None:
    count = len(operation.operands)

    def compute(*arguments: Any) -> Any:
        with torch.no_grad():
            results = _eager.run(operation, arguments, is_training=True)
        return _returned(_as_tuple(results), arguments[0])

    def fake(*arguments: Any) -> Any:
        slots = operation.operands
        precision = common_precision(
            {slot.name: arguments[i] for i, slot in enumerate(slots) if slot.type == "real"}
        )
        results = []
        for slot, shape in zip(
            operation.results, _result_shapes(operation, arguments), strict=True
        ):
            dtype = getattr(torch, precision if slot.type == "real" else slot.type)
            is_made = not operation.is_backward or _is_wanted(slot, arguments, arguments[-1])
            results.append(arguments[0].new_empty(shape, dtype=dtype) if is_made else None)
        return _returned(results, arguments[0])

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        for place, slot in enumerate(operation.operands):
            if place not in operation.differentiable and ctx.needs_input_grad[place]:
                raise TypeError(f"no gradient reaches {slot.name}, which requires one: detach it")
        ctx.save_for_backward(*inputs[:count])
        ctx.options = inputs[count:]

    def pull_back(ctx: Any, grad: Array, *of_integers: Array) -> tuple[Array, ...]:
        assert operation.backward is not None
        wanted = sum(ctx.needs_input_grad[place] << place for place in range(count))
        found = call(operation.backward, (*ctx.saved_tensors, grad, *ctx.options, wanted))
        by_place = dict(zip(operation.differentiable, found, strict=True))
        return tuple(by_place.get(place) for place in range(len(ctx.needs_input_grad)))

    operator = torch.library.custom_op(
        f"zono::{operation.name}",
        compute,
        schema=_schema(operation),
        mutates_args=(),
        tags=(torch.Tag.cudagraph_unsafe,),  # They wait for the stream, to read sizes and checks.
    )
    operator.register_fake(fake)
    operator.register_autograd(pull_back, setup_context=setup_context)


for _operation in OPERATIONS.values():
    if _operation.is_traceable:
        _define(_operation)
