"""Options that commands share."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from zono import _zono
from zono.cli.conduct import Failure
from zono.cli.tables.cells import Mark

TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".xyz")

DeviceOption = Annotated[
    str, typer.Option(metavar="NAME", help="auto (the GPU if there is one), cpu, cuda or cuda:N.")
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="An output may replace an input.")
]
HeaderOption = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header", help="Whether a table's first row of numbers is a header."
    ),
]
DecimalOption = Annotated[
    str | None,
    typer.Option(metavar="MARK", help="point or comma, for tables that could have either."),
]
ChannelAxisOption = Annotated[
    str,
    typer.Option(
        metavar="AXIS",
        help="For .npy: auto, none or an axis. none makes slices of a flat TIFF's channels.",
    ),
]
IdOption = Annotated[
    str | None,
    typer.Option("--id", metavar="COLUMN", help="The rows' names: by header, or a number from 1."),
]


@dataclass(frozen=True)
class TableOptions:
    """What settles how a table is read, where its text does not."""

    has_header: bool | None = None
    decimal: Mark | None = None
    id: str | None = None

    remedy: str = "pass --header or --no-header"
    """For a first row that may be a header."""


def parse_table_options(
    header: bool | None, decimal: str | None, id_column: str | None = None
) -> TableOptions:
    marks: dict[str, Mark] = {"point": ".", "comma": ","}
    mark = None if decimal is None else marks[parse_choice("--decimal", decimal, *marks)]
    return TableOptions(header, mark, id_column)


def input_file(name: str, description: str) -> Any:
    """Left unchecked here, since a missing file is bad input and not a wrong call."""
    return typer.Argument(metavar=name, readable=False, help=description)


def output_file(description: str) -> Any:
    return typer.Option("-o", "--output", metavar="OUT", readable=False, help=description)


def file_option(description: str) -> Any:
    return typer.Option(metavar="FILE", readable=False, help=description)


def number_option(description: str) -> Any:
    return typer.Option(metavar="NUMBER", help=description)


def numbers_option(description: str) -> Any:
    return typer.Option(metavar="NUMBERS", help=description)


@contextlib.contextmanager
def refusing_as_wrong_call() -> Iterator[None]:
    """Around a trial of the options on an input that cannot be at fault."""
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def choose_device(name: str) -> str:
    """Raises `DeviceError` for a device that is not there, before any file is touched."""
    if name == "auto":
        return next((device for device in _zono.devices() if device.startswith("cuda")), "cpu")
    try:
        _zono.describe(name)
    except (ValueError, TypeError):
        message = f"must be auto, cpu, cuda or cuda:N, not {name!r}"
        raise typer.BadParameter(message, param_hint="--device") from None
    return name


def extension_of(path: Path) -> str:
    """In lower case. It picks the format."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def require_extension(path: Path, *extensions: str) -> str:
    if extension_of(path) not in extensions:
        raise Failure(f"{path}: the extension must be {' or '.join(extensions)}")
    return extension_of(path)


def table_extension(output: Path | None, options: TableOptions) -> str:
    """That of a table of results, which is printed if it has no file."""
    extension = ".csv" if output is None else require_extension(output, ".npy", *TABLE_EXTENSIONS)
    if extension == ".npy" and options.id is not None:
        raise Failure(f"{output}: a .npy cannot hold the names of --id: write a table")
    return extension


def require_file(path: Path, most_gigabytes: float = math.inf) -> int:
    """Its size in bytes."""
    size = path.stat().st_size
    if not path.is_file():
        raise ValueError("is not a regular file")
    if size == 0:
        raise ValueError("is empty")
    if size > most_gigabytes * 10**9:
        raise ValueError(f"has {size} bytes, but the limit for its kind is {most_gigabytes} GB")
    return size


def parse_choice(option: str, text: str, *choices: str) -> str:
    if text not in choices:
        raise typer.BadParameter(f"must be {' or '.join(choices)}, not {text!r}", param_hint=option)
    return text


def parse_number(option: str, text: str, *, positive: bool = False) -> float:
    numbers = parse_numbers(option, text, positive=positive)
    if len(numbers) > 1:
        raise typer.BadParameter(f"must be one number, not {text!r}", param_hint=option)
    return numbers[0]


def parse_integers(option: str, text: str) -> list[int]:
    numbers = parse_numbers(option, text)
    if not all(number.is_integer() and number >= 0 for number in numbers):
        raise typer.BadParameter(f"must be whole numbers from 0, not {text}", param_hint=option)
    return [int(number) for number in numbers]


def parse_numbers(
    option: str, text: str, *, positive: bool = False, infinite: bool = False
) -> list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        message = f"must be a number, or several separated by commas, not {text!r}"
        raise typer.BadParameter(message, param_hint=option) from None
    if not infinite and not all(
        math.isfinite(number) and (number > 0 or not positive) for number in numbers
    ):
        message = f"must be finite{' and positive' * positive}, not {text}"
        raise typer.BadParameter(message, param_hint=option)
    return numbers


def parse_axis(text: str) -> int | str | None:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    try:
        return int(text)
    except ValueError:
        message = f"must be auto, none or an axis, not {text!r}"
        raise typer.BadParameter(message, param_hint="--channel-axis") from None
