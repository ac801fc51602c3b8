"""Zono's functions in JAX. Importing this registers their targets with XLA.

The first call with one of JAX's arrays imports it.
"""

import dataclasses
from typing import Any

import jax

from zono import _zono
from zono._kinds import refuse_tracers
from zono._results import RESULT_CLASSES
from zono._table import Operation
from zono.jax import _ffi, _primitive

__all__: list[str] = []


def call(operation: Operation, arguments: tuple[Any, ...]) -> Any:
    """Send a call that has one of JAX's arrays among its operands on its way."""
    operands = arguments[: len(operation.operands)]
    if not any(isinstance(operand, jax.core.Tracer) for operand in operands):
        return operation.native(*arguments)
    if not operation.is_traceable:
        refuse_tracers(operation.title, *operands)
    return _primitive.call(operation, arguments)


for _platform in ("cpu", "CUDA"):
    jax.ffi.register_ffi_target(_ffi.TARGET, _zono.xla_handler(_platform != "cpu"), _platform)

for _kind, _constants in RESULT_CLASSES.items():
    _fields = [field.name for field in dataclasses.fields(_kind) if field.name not in _constants]
    jax.tree_util.register_dataclass(_kind, _fields, _constants)
