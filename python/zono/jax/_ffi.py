"""A call as XLA's custom call. bindings/xla.cpp reads it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from zono._kinds import Array
from zono.jax._call import Call

TARGET = "zono"


def example_of(extent: Any) -> int:
    """`jax.export` may make an extent symbolic, and any large number then does."""
    return 1000 if jax.export.is_symbolic_dim(extent) else int(extent)


def result_types(call: Call, traced: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
    """As native code writes them. Wrong shapes and options raise their errors."""
    operation, operands = call.operation, call.filled(traced)
    shapes = [None if each is None else list(map(example_of, each.shape)) for each in operands]
    planned, _ = operation.entry.plan_shapes((*shapes, *call.options))
    types = [
        jax.ShapeDtypeStruct(
            [e if isinstance(e, int) else operands[e[0]].shape[e[1]] for e in planned[place]],
            call.type_of(operation.results[place].type),
        )
        for place in call.given_results()
    ]
    return types + [jax.ShapeDtypeStruct((), "float64")] * operation.returns_number


def _attributes(call: Call) -> dict[str, Any]:
    attributes = {
        "zono_entry": call.name,
        "zono_is_wide": call.precision == "float64",
        "zono_is_training": call.is_training,
        "zono_defers_errors": call.defers_errors,
        "zono_operands": np.int64(sum(bool(each) << i for i, each in enumerate(call.operands))),
        "zono_results": np.int64(sum(1 << place for place in call.given_results())),
    }
    for option, value in zip(call.operation.options, call.options, strict=True):
        if option.kind == "choice":
            attributes[option.name] = np.int64(option.choices.index(value))
        elif value is None or isinstance(value, bool | str):
            attributes[option.name] = value
        elif value != ():
            attributes[option.name] = np.array(value, "i8" if "integer" in option.kind else "f8")[
                ()
            ]
    return {name: value for name, value in attributes.items() if value is not None}


def custom_call(call: Call, dtypes: Sequence[Any], *traced: Array) -> list[Array]:
    """Trace it with 64-bit types switched on. `dtypes` are the results' outside that."""
    operands = [
        jax.numpy.asarray(operand).astype(call.type_of(slot.type))
        for slot, operand in zip(call.operation.operands, call.filled(traced), strict=True)
        if operand is not None
    ]
    results = jax.ffi.ffi_call(TARGET, result_types(call, traced))(*operands, **_attributes(call))
    return [result.astype(dtype) for result, dtype in zip(results, dtypes, strict=True)]
