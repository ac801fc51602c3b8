"""`ops` has a function for each entry of the table, which calls native code or a framework."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from zono._loaded import loaded
from zono._table import OPERATIONS, Operation

__all__ = ["ops"]


def _function_for(operation: Operation) -> Callable[..., Any]:
    native, wanted_if_plain = operation.native, operation.entry.wanted_if_plain
    arrays = tuple(place for place, slot in enumerate(operation.operands) if slot.type != "object")

    def call(*arguments: Any) -> Any:
        for place in arrays:
            if type(operand := arguments[place]) is ndarray:
                continue
            if (torch := loaded.torch) is not None and isinstance(operand, torch.Tensor):
                # No call is plain under PyTorch's other tracers.
                is_traced = torch.compiler.is_dynamo_compiling()
                wanted = None if is_traced else wanted_if_plain(arguments)
                if wanted == 0:
                    break
                import zono.torch as for_torch

                return for_torch.call(operation, arguments, wanted)
            if operand is not None and isinstance(operand, getattr(loaded.jax, "Array", ())):
                import zono.jax as for_jax

                return for_jax.call(operation, arguments)
        return native(*arguments)

    # PyTorch's compiler keeps only a few variants of one code object.
    call.__code__ = call.__code__.replace(co_name=operation.name)
    return call


if TYPE_CHECKING:
    from zono import _zono as ops
else:
    ops = SimpleNamespace(**{name: _function_for(each) for name, each in OPERATIONS.items()})
