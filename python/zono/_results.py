"""The classes of results, which the frameworks' bridges make pytrees of."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

RESULT_CLASSES: dict[type, tuple[str, ...]] = {}
"""Each dataclass, with its fields that hold no arrays and are the same for traced results."""


def result_class(*constants: str) -> Callable[[Class], Class]:
    def enrol(kind: Class) -> Class:
        RESULT_CLASSES[kind] = constants
        return kind

    return enrol
