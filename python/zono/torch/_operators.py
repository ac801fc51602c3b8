"""An operator for each entry whose results' shapes follow from its operands'.

It takes the entry's arguments and then ``is_training``. Those of traceable entries are
``zono::<name>``. Methods are ``zono_eager::<name>``, which take their object by a number that means
nothing in another process, and so serve only `torch.func`, forward mode and higher derivatives.

A tag keeps operators that may wait out of CUDA graphs. For a call that does not wait after all, the
compiler gets a twin without it, ``zono_queued::<name>``.
"""

import contextlib
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from zono import _tensors, _zono
from zono._arguments import plain_option
from zono._kinds import Array, common_precision, precision_of
from zono._table import OPERATIONS, Operation
from zono.torch import _eager, _tapes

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

LIBRARIES = {
    name: torch.library.Library(name, "DEF") for name in ("zono", "zono_eager", "zono_queued")
}
_objects: weakref.WeakValueDictionary[int, _zono.Object] = weakref.WeakValueDictionary()


def namespace_of(operation: Operation) -> str:
    return "zono" if operation.is_traceable else "zono_eager"


def operator_of(operation: Operation) -> Any:
    return getattr(getattr(torch.ops, namespace_of(operation)), operation.name).default


def operator_below_autograd(operation: Operation, arguments: Sequence[Any]) -> Any:
    if operation.entry.has_traits and _is_for_compiler() and not _tensors.are_transforms_active():
        operands, options, _ = split(operation, arguments)
        with contextlib.suppress(ValueError):  # The graph raises it when it runs.
            if not operation.entry.plan_traits((*_examples_of(operands), *options))[0]:
                return getattr(torch.ops.zono_queued, operation.name).default
    return operator_of(operation)


def _is_for_compiler() -> bool:
    return torch._guards.CompileContext.try_get() is not None and not torch.compiler.is_exporting()


def is_needed(operation: Operation, tensors: Sequence[Array]) -> bool:
    """Whether PyTorch must see the call, and can."""
    if operation.is_traceable and _tensors.count_dispatch_modes():
        return True
    if _tensors.tracer_of(tensors) is not None:
        return operation.is_traceable
    return operation.has_operator and _tensors.is_transformed(tensors)


def call(operation: Operation, arguments: Sequence[Any], is_training: bool = False) -> Any:
    """Call the operator as the native function is called."""
    operands = _eager.as_tensors(operation, arguments)
    options = operation.entry.plain_options(tuple(arguments))
    is_training |= not operation.is_backward and any(
        isinstance(each, torch.Tensor) and each.requires_grad for each in operands
    )
    return as_native(operation, apply(operation, operands, options, is_training))


def call_compiled(operation: Operation, arguments: Sequence[Any]) -> Any:
    """The same in code that Dynamo can trace."""
    if not torch.compiler.is_dynamo_compiling():
        return call(operation, arguments, not operation.is_backward)
    count = len(operation.operands)
    operands = [_traced_tensor(operation, place, arguments) for place in range(count)]
    options = [
        plain_option(option, arguments[count + place])
        for place, option in enumerate(operation.options)
    ]
    results = getattr(torch.ops.zono, operation.name)(
        *operands, *options, not operation.is_backward
    )
    return as_native(operation, _listed(operation, results, operands, options))


def apply(
    operation: Operation, operands: Sequence[Any], options: Sequence[Any], is_training: bool
) -> list[Array]:
    """The results in a list, with None for gradients that are not wanted."""
    for operand in operands:
        if type(operand) is _zono.Object:
            _objects[id(operand)] = operand
    numbered = [id(each) if type(each) is _zono.Object else each for each in operands]
    results = operator_of(operation)(*numbered, *options, is_training)
    return _listed(operation, results, operands, options)


def split(operation: Operation, arguments: Sequence[Any]) -> tuple[list[Any], list[Any], bool]:
    """An operator's arguments as those of `apply`."""
    count = len(operation.operands)
    operands = [_objects[each] if type(each) is int else each for each in arguments[:count]]
    return operands, list(arguments[count:-1]), arguments[-1]


def _listed(
    operation: Operation, results: Any, operands: Sequence[Any], options: Sequence[Any]
) -> list[Array]:
    listed = list(results) if isinstance(results, tuple | list) else [results]
    for place, slot in enumerate(operation.results):
        if not operation.gives(slot, operands, options):
            listed[place] = None
    return listed


def as_native(operation: Operation, results: Sequence[Array]) -> Any:
    return results[0] if len(results) == 1 and not operation.is_backward else tuple(results)


def as_returned(results: Sequence[Array], like: Array) -> Any:
    """From an operator, for which a gradient that is not wanted is an empty tensor."""
    tensors = [like.new_empty(0) if result is None else result for result in results]
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def first_tensor(operands: Sequence[Any]) -> Array:
    return next(operand for operand in operands if isinstance(operand, torch.Tensor))


def _traced_tensor(operation: Operation, place: int, arguments: Sequence[Any]) -> Array:
    """NumPy's arrays and lists become constants."""
    slots, value = operation.operands, arguments[place]
    # PyTorch 2.11 compiles `torch.is_tensor` to True for a NumPy array too.
    if value is None or isinstance(value, torch.Tensor):
        return value
    device = first_tensor(arguments).device
    if not isinstance(value, list | tuple | int | float):
        return torch.as_tensor(value).to(device)
    name = slots[place].type
    if name == "real":
        others = [arguments[i] for i, slot in enumerate(slots) if slot.type == "real"]
        asked = [precision_of(other.dtype) for other in others if isinstance(other, torch.Tensor)]
        name = "float32" if "float32" in asked and "float64" not in asked else "float64"
    return torch.tensor(value, dtype=getattr(torch, name), device=device)


def example_of(extent: Any) -> int:
    """Reading it so adds no guard. One that depends on data has none, and any large number does."""
    hint = extent if isinstance(extent, int) else extent.node.hint
    return 1000 if hint is None else int(hint)


def _examples_of(operands: Sequence[Any]) -> list[list[int] | None]:
    return [None if each is None else list(map(example_of, each.shape)) for each in operands]


def _result_shapes(operation: Operation, operands: list[Any], options: list[Any]) -> list[Any]:
    """Native code plans with the example's extents, and says which input's each result's is."""
    try:
        results, specialised = operation.entry.plan_shapes((*_examples_of(operands), *options))
    except ValueError:
        # Dynamo would wrap the error in its own. The graph raises it when it runs.
        if not _is_for_compiler():
            raise
        return [[] for _ in operation.results]
    for operand, axis in specialised:
        int(operands[operand].shape[axis])
    return [
        [each if isinstance(each, int) else operands[each[0]].shape[each[1]] for each in extents]
        for extents in results
    ]


def empty_results(
    operation: Operation, operands: list[Any], options: list[Any], like: Array
) -> list[Array]:
    """Of the right shapes and types. Only those of the operands are read."""
    slots = operation.operands
    reals = {slot.name: operands[i] for i, slot in enumerate(slots) if slot.type == "real"}
    precision = common_precision(reals, getattr(operands[0], "precision", None))
    results = [
        like.new_empty(shape, dtype=getattr(torch, precision if slot.type == "real" else slot.type))
        if operation.gives(slot, operands, options)
        else None
        for slot, shape in zip(
            operation.results, _result_shapes(operation, operands, options), strict=True
        )
    ]
    return results + [like.new_empty((), dtype=torch.float64)] * operation.returns_number


def schema_of(operation: Operation) -> str:
    operands = [
        f"{'int' if slot.type == 'object' else 'Tensor'}{'?' * slot.is_optional} {slot.name}"
        for slot in operation.operands
    ]
    options = [
        f"{_SCHEMA_TYPES[option.kind]}{'?' * option.is_optional} {option.name}"
        for option in operation.options
    ]
    results = ["Tensor"] * (len(operation.results) + operation.returns_number)
    parameters = ", ".join([*operands, *options, "bool is_training"])
    return f"{operation.name}({parameters}) -> ({', '.join(results)})"


def _define(operation: Operation, namespace: str, waits: bool) -> None:
    def compute(*arguments: Any) -> Any:
        operands, options, is_training = split(operation, arguments)
        native = (*operands, *options)
        tape = _tapes.tape_for(operation, operands, options)
        if is_training and operation.entry.wanted_if_plain(native) is not None:
            found = operation.entry.train(native, tape)
        else:
            with torch.no_grad(), _tensors.outside_forward_mode():
                found = _eager.run(operation, native, is_training, tape)
        results, like = list(found) if isinstance(found, tuple) else [found], first_tensor(operands)
        if operation.returns_number:
            results[-1] = like.new_full((), results[-1], dtype=torch.float64)
        return as_returned(results, like)

    def fake(*arguments: Any) -> Any:
        operands, options, _ = split(operation, arguments)
        like = first_tensor(operands)
        return as_returned(empty_results(operation, operands, options, like), like)

    library = LIBRARIES[namespace]
    tags = [torch.Tag.pt2_compliant_tag] + [torch.Tag.cudagraph_unsafe] * waits
    library.define(schema_of(operation), tags=tags)
    library.impl(operation.name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{namespace}::{operation.name}", fake, lib=library)


for _operation in OPERATIONS.values():
    if _operation.has_operator:
        _define(_operation, namespace_of(_operation), _operation.waits)
    if _operation.entry.has_traits:
        _define(_operation, "zono_queued", waits=False)
