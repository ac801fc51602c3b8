"""One primitive for all traceable entries, and one for the tangents that only transpose."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from zono import _batching
from zono._deferred import jax_setting
from zono._kinds import NUMPY, Array, kind_of
from zono._operands import as_array
from zono._table import FIRST_ONLY, Operation
from zono.jax import _ffi
from zono.jax._call import Call, new_call

_LIBRARY = _batching.Library(_ffi.example_of, jnp.broadcast_to)

zono_p = Primitive("zono")
zono_p.multiple_results = True

tangent_p = Primitive("zono_tangent")
"""Of the first result. It takes the traced operands, and then the tangents of those that move."""


def call(operation: Operation, arguments: tuple[Any, ...]) -> Any:
    """Bind the primitive as the native function is called."""
    options = operation.entry.plain_options(arguments)
    if options[-2 if operation.is_backward else -1] is not None:
        raise ValueError(f"device cannot be given to a traced {operation.title}: XLA places it")
    operands = [
        _operand(slot.name, value) if value is not None or not slot.is_optional else None
        for slot, value in zip(operation.operands, arguments, strict=False)
    ]
    results = _bind(*new_call(operation, operands, options, jax_setting().value))
    return results[0] if len(results) == 1 and not operation.is_backward else tuple(results)


def _operand(name: str, value: Any) -> Array:
    if isinstance(value, jax.Array):
        return value
    array = as_array(name, value)
    if kind_of(array) is not NUMPY:
        raise TypeError(f"{name} is from {kind_of(array).name}, but others are from JAX")
    return array


def _bind(call: Call, traced: Sequence[Array]) -> list[Array]:
    """The results, with None for gradients that are not wanted."""
    found = zono_p.bind(*_varying_alike(traced), call=call)
    by_place = dict(zip(call.given_results(), found, strict=False))
    results = [by_place.get(place) for place in range(len(call.operation.results))]
    return [*results, *found[len(by_place) :]]


def _varying_axes(value: Any) -> frozenset[Any]:
    """Those of `shard_map`'s mesh along which it differs."""
    aval = jax.typeof(value)
    return frozenset(aval.mat.varying if hasattr(aval, "mat") else aval.vma)


def _varying_alike(arrays: Sequence[Array]) -> list[Array]:
    axes = frozenset().union(*map(_varying_axes, arrays))
    vary = getattr(jax.lax, "pcast", None)
    vary = jax.lax.pvary if vary is None else functools.partial(vary, to="varying")
    return [vary(each, tuple(axes - _varying_axes(each))) if axes else each for each in arrays]


def _like(aval: Any, shape: Sequence[Any], dtype: Any) -> Any:
    """It varies as the operands do, and is not sharded."""
    spec = jax.sharding.PartitionSpec(*[None] * len(shape))
    return aval.update(
        shape=tuple(shape),
        dtype=jax.dtypes.canonicalize_dtype(dtype),
        weak_type=False,
        sharding=aval.sharding.update(spec=spec),
    )


@zono_p.def_abstract_eval  # type: ignore[untyped-decorator]
def _result_avals(*avals: Any, call: Call) -> list[Any]:
    return [_like(avals[0], each.shape, each.dtype) for each in _ffi.result_types(call, avals)]


@zono_p.def_impl  # type: ignore[untyped-decorator]
def _compute(*traced: Array, call: Call) -> list[Array]:
    """Outside `jit`, as under `grad` alone, a call raises the eager errors."""
    arrays = [jnp.asarray(each) for each in traced]
    if any(len(array.devices()) > 1 for array in arrays):
        return list(jax.jit(functools.partial(zono_p.bind, call=call))(*arrays))
    operation, operands = call.operation, call.filled(arrays)
    for place, slot in enumerate(operation.operands):
        if isinstance(operands[place], np.ndarray):
            operands[place] = operands[place].astype(call.type_of(slot.type))
    arguments = (*operands, *call.options)
    found = operation.entry.train(arguments) if call.is_training else operation.native(*arguments)
    results = found if isinstance(found, tuple) else (found,)
    given = [result for result in results if result is not None]
    avals = _result_avals(*map(jax.typeof, arrays), call=call)
    return [jnp.asarray(result, aval.dtype) for result, aval in zip(given, avals, strict=True)]


def _lower(ctx: Any, *operands: Any, call: Call) -> Any:
    dtypes = [aval.dtype for aval in ctx.avals_out]
    with jax.enable_x64(True):
        return mlir.lower_fun(functools.partial(_ffi.custom_call, call, dtypes))(ctx, *operands)


def _map(traced: Sequence[Array], axes: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    arrays = [
        array if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(traced, axes, strict=True)
    ]
    mapped = {
        place for place, axis in zip(call.traced_places, axes, strict=True) if axis is not None
    }
    operands = call.filled(arrays)
    is_mapped = [place in mapped for place in range(len(operands))]

    def bind(operands: list[Any], options: Sequence[Any]) -> list[Array]:
        return _bind(*call.with_operands(call.operation, operands, options))

    def bind_item(items: dict[int, Array]) -> list[Array]:
        return bind([items.get(place, each) for place, each in enumerate(operands)], call.options)

    results = _batching.in_one_call(
        call.operation, bind, operands, is_mapped, call.options, _LIBRARY
    )
    if results is None:
        results = jax.lax.map(bind_item, {place: operands[place] for place in mapped})
    given = [result for result in results if result is not None]
    return given, [0] * len(given)


def _refuse(*operands: Any, call: Call, **others: Any) -> NoReturn:
    raise NotImplementedError(FIRST_ONLY.format(call.operation.title))


def _zero_tangent(result: Array) -> Any:
    return ad.Zero(jax.typeof(result).to_tangent_aval())


def _push_forward(primals: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> Any:
    operation, operands = call.operation, call.filled(primals)
    by_place = zip(call.traced_places, tangents, strict=True)
    moving = {place: tangent for place, tangent in by_place if type(tangent) is not ad.Zero}
    if operation.is_backward and call.is_training:
        if not operation.is_transpose(moving, operands, call.options):
            _refuse(call=call)
        linear: int | None = len(operands) - 1
    else:
        for place in set(moving) - set(operation.differentiable):
            name = operation.operands[place].name
            raise TypeError(f"no gradient reaches {name}: detach it with jax.lax.stop_gradient")
        linear = operation.linear if operation.is_linear_in(moving, operands) else None

    call = replace(call, is_training=True)
    results = zono_p.bind(*primals, call=call)
    pushed = list(map(_zero_tangent, results))
    if linear in moving:
        operands[linear] = moving[linear]
        pushed = zono_p.bind(*(operands[place] for place in call.traced_places), call=call)
    elif linear is None and moving:
        pushed[0] = tangent_p.bind(*primals, *moving.values(), call=call, moving=tuple(moving))
    return results, pushed


def _pull_back(call: Call, operands: list[Any], grad: Any, places: Sequence[int]) -> list[Any]:
    """The gradients of some operands, in their own types."""
    operation = call.operation
    assert operation.backward is not None
    options = [*call.options, sum(1 << place for place in places)]
    found = _bind(*call.with_operands(operation.backward, [*operands, grad], options))
    by_place = dict(zip(operation.differentiable, found, strict=True))
    return [by_place[place].astype(operands[place].dtype) for place in places]


def _transpose(grads: Sequence[Any], *traced: Any, call: Call) -> list[Any]:
    """A filter and its backward pass are each other's transposes."""
    index = next(i for i, each in enumerate(traced) if ad.is_undefined_primal(each))
    transposed: list[Any] = [None] * len(traced)
    if type(grads[0]) is ad.Zero:
        return transposed
    aval = traced[index].aval
    operands = call.filled(
        [*traced[:index], jnp.zeros(aval.shape, aval.dtype), *traced[index + 1 :]]
    )
    if call.operation.is_backward:
        forward = call.operation.forward()
        operands[forward.linear or 0] = grads[0]
        (found,) = _bind(*call.with_operands(forward, operands[:-1], call.options[:-1]))
    else:
        (found,) = _pull_back(call, operands, grads[0], [call.traced_places[index]])
    transposed[index] = found.astype(aval.dtype)
    return transposed


def _transpose_tangent(grad: Any, *arrays: Any, call: Call, moving: tuple[int, ...]) -> list[Any]:
    primals = arrays[: -len(moving)]
    if type(grad) is ad.Zero:
        return [None] * len(arrays)
    gradients = _pull_back(call, call.filled(primals), grad, moving)
    pairs = zip(gradients, arrays[len(primals) :], strict=True)
    return [None] * len(primals) + [g if ad.is_undefined_primal(t) else None for g, t in pairs]


mlir.register_lowering(zono_p, _lower)
batching.primitive_batchers[zono_p] = _map
ad.primitive_jvps[zono_p] = _push_forward
ad.primitive_transposes[zono_p] = _transpose

tangent_p.def_abstract_eval(lambda *avals, call, moving: _result_avals(*avals, call=call)[0])
tangent_p.def_impl(_refuse)
mlir.register_lowering(tangent_p, _refuse)
batching.primitive_batchers[tangent_p] = ad.primitive_jvps[tangent_p] = _refuse
ad.primitive_transposes[tangent_p] = _transpose_tangent
