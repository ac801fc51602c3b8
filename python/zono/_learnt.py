"""Options that may be learnt. One that a framework follows becomes an operand of the call."""

from collections.abc import Mapping, Sequence
from typing import Any

from zono._kinds import Array, common_precision, is_tensor, is_traced
from zono._operands import with_outline

_STAND_IN = 1.0
_PLAIN = (type(None), int, float, list, tuple)


def split_learnt(arrays: Mapping[str, Array], **options: Any) -> tuple[list[Array], list[Any]]:
    """For each option, the operand or None, and the plain value. `arrays` are the call's others."""
    operands, values = [], []
    for name, value in options.items():
        array = _stacked(value) if isinstance(value, (list, tuple)) else value
        is_learnt = not isinstance(array, _PLAIN) and _is_learnt(array)
        operands.append(_beside(arrays, name, array) if is_learnt else None)
        values.append(_STAND_IN if is_learnt else value)
    return operands, values


def _stacked(items: Sequence[Any]) -> Array | None:
    """If any of them is learnt."""
    learnt = [item for item in items if not isinstance(item, _PLAIN) and _is_learnt(item)]
    if not learnt:
        return None
    if not is_tensor(learnt[0]):
        import jax.numpy as jnp

        return jnp.asarray(items)
    import torch

    like = {"dtype": torch.float64, "device": learnt[0].device}
    return torch.stack([torch.as_tensor(item, **like) for item in items])


def _is_learnt(value: Any) -> bool:
    if is_traced(value):
        return True
    if not is_tensor(value):
        return False
    import zono._tensors as support

    # Native code says why a sigma on the GPU cannot be captured.
    return support.has_derivative(value) or (value.is_cuda and support.is_capturing())


def _beside(arrays: Mapping[str, Array], name: str, value: Array) -> Array:
    """In the type and on the device of the arrays, so that it has no say in either."""
    given = {
        key: with_outline(key, array)[1]
        for key, array in arrays.items()
        if not isinstance(array, _PLAIN)  # Lists have no say either.
    }
    precision = common_precision({**given, name: value}, ignored=(name,))
    if not is_tensor(value):
        import jax

        return value.astype(jax.dtypes.canonicalize_dtype(precision))
    import torch

    tensors = [array for array in arrays.values() if isinstance(array, torch.Tensor)]
    return value.to((tensors[0] if tensors else value).device, getattr(torch, precision))
