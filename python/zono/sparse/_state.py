"""What a pickle of an `Analysis` or a `Factor` holds: plain values, and the bytes of arrays."""

from typing import Any

from zono._pickles import checksum_of

_FORMAT = 1


def sealed(settings: dict[str, Any], **arrays: Any) -> dict[str, Any]:
    state = {
        "format": _FORMAT,
        "settings": settings,
        "arrays": {name: array.tobytes() for name, array in arrays.items()},
    }
    return state | {"checksum": _checksum_of(state)}


def opened(name: str, state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The settings and the arrays."""
    try:
        if state["format"] > _FORMAT:
            raise ValueError(f"this {name} is damaged, or was pickled by a later release of Zono")
        is_whole = state["checksum"] == _checksum_of(state)
    except (LookupError, TypeError, AttributeError):
        is_whole = False
    if not is_whole:
        raise ValueError(f"this {name} is damaged: its checksum does not match")
    return state["settings"], state["arrays"]


def _checksum_of(state: dict[str, Any]) -> int:
    arrays = state["arrays"]
    return checksum_of((state["format"], state["settings"], *arrays), *arrays.values())
