"""Makes the classes of results pytrees, so that they pass through transforms and graphs."""

import dataclasses
import json
from typing import Any

from torch.utils import _pytree

from zono._results import RESULT_CLASSES


def register() -> None:
    for kind, constants in RESULT_CLASSES.items():
        _register(kind, constants)


def _register(kind: type, constants: tuple[str, ...]) -> None:
    names = [field.name for field in dataclasses.fields(kind)]

    def flatten(result: Any) -> tuple[list[Any], Any]:
        """`vmap` takes None for no leaf, so such a field counts as a constant."""
        leaves = [n for n in names if n not in constants and getattr(result, n) is not None]
        others = [[name, getattr(result, name)] for name in names if name not in leaves]
        return [getattr(result, name) for name in leaves], [leaves, others]

    def flatten_with_keys(result: Any) -> tuple[list[Any], Any]:
        values, context = flatten(result)
        return list(zip(map(_pytree.GetAttrKey, context[0]), values, strict=True)), context

    def unflatten(values: Any, context: Any) -> Any:
        leaves, others = context
        return kind(**dict(zip(leaves, values, strict=True)), **dict(others))

    _pytree.register_pytree_node(
        kind,
        flatten,
        unflatten,
        serialized_type_name=f"zono.{kind.__name__}",
        to_dumpable_context=json.dumps,
        from_dumpable_context=json.loads,
        flatten_with_keys_fn=flatten_with_keys,
    )
