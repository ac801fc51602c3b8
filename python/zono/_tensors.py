"""What a PyTorch tensor may hide: no memory of its own, a tracer that watches it, or a derivative.

Native code takes a tensor's address and reads it behind PyTorch's back, so these are found out
first. The module is imported only once the caller has shown a tensor.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

import torch
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad

# Every call asks these about every tensor, so they are looked up once.
are_transforms_active = torch._C._are_functorch_transforms_active
count_dispatch_modes = torch._C._len_torch_dispatch_stack
count_function_modes = torch._C._len_torch_function_stack
_is_dynamo_compiling = torch.compiler.is_dynamo_compiling
_is_functional = torch._is_functional_tensor
is_jit_tracing = getattr(torch._C, "_is_tracing", lambda: False)  # TorchScript is being removed.
_is_wrapper = _functorch.is_gradtrackingtensor

_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def require_memory(name: str, tensor: Any) -> None:
    """Refuse a dense tensor whose values do not lie at its address, or whose use is traced."""
    if _is_dynamo_compiling():  # The real tensor comes only when the graph runs.
        torch.compiler.disable(_require_memory)(name, tensor)
    else:
        _require_memory(name, tensor)


def _refuse_mapping(title: str, tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        if any(map(_functorch.is_batchedtensor, _layers_of(tensor))):
            raise TypeError(f"{title} cannot be mapped by vmap: use a loop")


def _require_memory(name: str, tensor: Any) -> None:
    if (tracer := tracer_of([tensor])) is not None:
        raise TypeError(f"{name} is traced by {tracer}, but Zono must read its values here")
    try:
        available = tensor.untyped_storage().nbytes()
    except NotImplementedError:
        if _is_wrapper(tensor):
            _require_memory(name, unwrapped(tensor))
        elif tensor.layout == torch.strided:  # Whoever needs a dense one says so.
            raise TypeError(
                f"{name} is mapped by vmap, but Zono must read its values here: use a loop"
            ) from None
        return
    if available < (needed := _bytes_spanned(tensor)):
        raise ValueError(
            f"{name} needs {needed} bytes, but its storage has {available}: it has been freed, "
            "as sharded training does until it gathers a parameter"
        )


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def call_eagerly(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def refuse_tracers(title: str, tensors: Sequence[Any], serves_vmap: bool = False) -> None:
    """For a function that is no operator."""
    if _is_dynamo_compiling():
        torch.compiler.disable(refuse_tracers)(title, tensors, serves_vmap)
    elif (tracer := tracer_of(tensors)) is not None:
        raise TypeError(f"{title} cannot be traced by {tracer}: call it outside, on plain tensors")
    elif not serves_vmap:
        _refuse_mapping(title, tensors)


def tracer_of(tensors: Sequence[Any]) -> str | None:
    """What stands between these tensors and their values, other than `torch.func`."""
    if (tracer := _active_tracer()) is not None:
        return tracer
    for tensor in tensors:
        *_, inmost = _layers_of(tensor)
        if type(inmost).__torch_dispatch__ is not _PLAIN_DISPATCH:
            return type(inmost).__name__
        if inmost.is_meta or _is_functional(inmost):
            return "the meta device" if inmost.is_meta else "functionalize"
    return None


def is_transformed(tensors: Sequence[Any]) -> bool:
    """Whether `torch.func`, forward mode or `is_grads_batched` may be at work on them."""
    is_active = are_transforms_active() or is_in_forward_mode()
    return is_active or any(map(_functorch.is_legacy_batchedtensor, tensors))


def is_traced(tensor: Any) -> bool:
    if torch.compiler.is_compiling():
        return True
    return _functorch.is_functorch_wrapped_tensor(tensor) or tracer_of([tensor]) is not None


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def refuse_derivative(name: str) -> NoReturn:
    raise TypeError(f"no gradient reaches {name}, which requires one: detach it")


def _active_tracer() -> str | None:
    """Other modes, such as a counter of operations, only watch real tensors."""
    if is_jit_tracing():
        return "torch.jit.trace"
    if count_dispatch_modes() or count_function_modes():
        from torch.fx.experimental.proxy_tensor import get_proxy_mode

        if get_proxy_mode() is not None:
            return "make_fx"
        keys = torch._C._TorchDispatchModeKey
        for key in (keys.FAKE, keys.FUNCTIONAL):
            if (mode := torch._C._get_dispatch_mode(key)) is not None:
                return type(mode).__name__
    if are_transforms_active() and _levels_of(_functorch.TransformType.Functionalize):
        return "functionalize"
    return None


def _levels_of(transform: Any) -> list[int]:
    stack = _functorch.get_interpreter_stack() or ()
    return [interpreter.level() for interpreter in stack if interpreter.key() == transform]


def _bytes_spanned(tensor: Any) -> int:
    size: int = tensor.nbytes  # Of its elements, however often a stride of 0 repeats them.
    if size > 0 and not tensor.is_contiguous() and not tensor.is_nested:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        size = tensor.itemsize * (1 + sum((extent - 1) * stride for extent, stride in steps))
    offset: int = tensor.storage_offset()
    return size + offset * tensor.itemsize if size and offset else size


def unwrapped(tensor: Any) -> Any:
    """Inside `torch.func.grad` and `jvp`, even a constant's values lie under wrappers."""
    while _is_wrapper(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def outside_transforms() -> AbstractContextManager[Any]:
    """Tensors that are made inside it get no wrappers."""
    return temporarily_clear_interpreter_stack() if are_transforms_active() else nullcontext()


def to_numpy(tensor: Any) -> Any:
    with outside_transforms():
        return unwrapped(tensor).numpy(force=True)


def outside_forward_mode() -> AbstractContextManager[Any]:
    """Tensors show no tangents inside it."""
    return forward_ad._set_fwd_grad_enabled(False) if is_in_forward_mode() else nullcontext()


def is_in_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


def may_have_derivative(tensor: Any) -> bool:
    """False only if it surely has none, which is quicker to tell than `has_derivative`."""
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return bool(forward_ad._current_level >= 0 or are_transforms_active())


def has_derivative(tensor: Any) -> bool:
    """Whether autograd or a transform, at any depth, expects one of what is made from it."""
    if not may_have_derivative(tensor):
        return False
    layers = list(_layers_of(tensor))
    if torch.is_grad_enabled() and any(layer.requires_grad for layer in layers):
        return True
    if not is_in_forward_mode() or tensor.layout != torch.strided:
        return False
    if has_tangent(tensor):
        return True
    # Only the innermost transform shows its tangents, so an outer one is taken to have some.
    innermost = _functorch.maybe_current_level()
    outer = set(_levels_of(_functorch.TransformType.Jvp)) - {innermost}
    if any(_functorch.maybe_get_level(layer) in outer for layer in layers):
        return True
    with outside_transforms():
        return has_tangent(layers[-1])


def _layers_of(tensor: Any) -> Iterator[Any]:
    yield tensor
    while _functorch.is_functorch_wrapped_tensor(tensor):
        yield (tensor := _functorch.get_unwrapped(tensor))


def has_tangent(tensor: Any) -> bool:
    is_possible = is_in_forward_mode() and tensor.layout == torch.strided
    return is_possible and forward_ad.unpack_dual(tensor).tangent is not None
