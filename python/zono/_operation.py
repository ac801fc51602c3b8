"""Functions that take part in PyTorch's autograd, described without importing PyTorch."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from numpy import ndarray

from zono._call import Typed
from zono._kinds import Array, Shape, as_array, tensor_support

Arrays: TypeAlias = dict[str, Array]


class Tracking(NamedTuple):
    """How a call stands to autograd."""

    tape: Any
    """If not None, the native record on which `forward` leaves what `backward` can reuse."""

    asynchronous: bool
    """As PyTorch's own operators: do not wait for the GPU, and let infinite gradients flow."""


UNTRACKED = Tracking(None, False)


class Operation(ABC):
    """A differentiable function of arrays, with one result or with integer ones after it.

    A subclass is a dataclass of the function's other arguments. If it has an `op_name`, its fields
    become arguments of the custom operator `zono::<op_name>`, which `torch.compile` traces.
    """

    name: ClassVar[str]
    """As errors call it."""

    op_name: ClassVar[str | None] = None
    inputs: ClassVar[tuple[str, ...]]
    optional_inputs: ClassVar[tuple[str, ...]] = ()
    integer_count: ClassVar[int] = 0

    @abstractmethod
    def result_shape(self, arrays: Arrays) -> Shape:
        """Anything will do for shapes that disagree: native code refuses those."""

    def integer_results(self, arrays: Arrays) -> list[Typed]:
        """The `integer_count` results that follow the first."""
        return []

    @abstractmethod
    def forward(self, arrays: Arrays, tracking: Tracking) -> Array:
        """Compute the result, or the tuple of them."""

    @abstractmethod
    def backward(
        self, grad: Array, arrays: Arrays, shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        """Return the gradient of each array whose shape is given, and None for the others."""

    def named(self, values: Sequence[Any]) -> Arrays:
        """The values as arrays, by the names of the inputs."""
        arrays = {}
        for place, name in enumerate(self.inputs):
            value = values[place]
            is_ready = type(value) is ndarray or (value is None and name in self.optional_inputs)
            arrays[name] = value if is_ready else as_array(name, value)
        return arrays

    def apply(self, *values: Any) -> Array:
        """The result, with its place in autograd or in a compiled graph if tensors ask for one."""
        torch = sys.modules.get("torch")
        for value in values:
            if type(value) is not ndarray and torch is not None and isinstance(value, torch.Tensor):
                is_compiling = torch.compiler.is_compiling()
                if is_compiling or tensor_support().may_have_derivative(value):
                    import zono._torch as support

                    run = support.apply_in_graph if is_compiling else support.apply_eagerly
                    return run(self, values, value)
        return self.forward(self.named(values), UNTRACKED)
