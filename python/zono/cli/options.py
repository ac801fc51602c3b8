"""Options that commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

import zono
from zono import _zono
from zono.cli.conduct import Failure

DeviceOption = Annotated[
    str, typer.Option(metavar="NAME", help="auto (the GPU if there is one), cpu, cuda or cuda:N.")
]


def choose_device(name: str) -> str:
    """Raises `DeviceError` for a device that is not there, before any file is touched."""
    if name == "auto":
        return next((device for device in zono.devices() if device.startswith("cuda")), "cpu")
    try:
        _zono.describe(name)
    except (ValueError, TypeError):
        message = f"must be auto, cpu, cuda or cuda:N, not {name!r}"
        raise typer.BadParameter(message, param_hint="--device") from None
    return name


def require_extension(path: Path, *extensions: str) -> str:
    """The path's extension in lower case, which picks its format."""
    if path.suffix.lower() not in extensions:
        raise Failure(f"{path}: the extension must be {' or '.join(extensions)}")
    return path.suffix.lower()


def parse_numbers(option: str, text: str, *, positive: bool = False) -> list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        message = f"must be a number, or several separated by commas, not {text!r}"
        raise typer.BadParameter(message, param_hint=option) from None
    if not all(math.isfinite(number) and (number > 0 or not positive) for number in numbers):
        message = f"must be finite{' and positive' * positive}, not {text}"
        raise typer.BadParameter(message, param_hint=option)
    return numbers
