"""`zono decompose`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import blaming
from zono.cli.options import (
    DeviceOption,
    OverwriteOption,
    choose_device,
    input_file,
    output_file,
    require_extension,
)
from zono.cli.output import refuse_losses, replacing


def decompose(
    matrices: Annotated[Path, input_file("MATRICES", "A .npy of shape (..., d, d), d up to 6.")],
    output: Annotated[Path, output_file("A .npz for the arrays weights and offsets.")],
    packed: Annotated[
        bool, typer.Option("--packed", help="A matrix is one row: m00, m10, m11, m20, ...")
    ] = False,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Write positive definite matrices as weighted integer stencils."""
    device = choose_device(device)
    require_extension(matrices, ".npy")
    require_extension(output, ".npz")
    refuse_losses([matrices], [output], overwrite)
    with replacing(output) as file:
        with blaming(matrices):
            array = read_array(matrices)
            weights, offsets = zono.voronoi.decompose(array, packed=packed, device=device)
        np.savez(file, weights=weights, offsets=offsets)
