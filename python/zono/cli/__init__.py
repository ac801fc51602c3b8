"""The `zono` command: files in, files out.

Commands import their readers when they run, so that `--help` answers at once.
"""

import typer

from zono.cli import (
    align,
    bilateral,
    crf,
    decompose,
    enhance,
    fit,
    geodesic,
    info,
    matting,
    minimize,
    nearest,
    solve,
)
from zono.cli.conduct import run

app = typer.Typer(
    help="Fast numerical kernels for images and geometry, on GPU and CPU.",
    epilog="Example: zono bilateral photo.jpg -o smooth.png",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(epilog="Example: zono info")(info.info)
app.command(epilog="Example: zono bilateral photo.jpg -o smooth.png --sigma-space 16")(
    bilateral.bilateral
)
app.command(epilog="Example: zono crf photo.jpg rough.png -o clean.png --unknown 0")(crf.crf)
app.command(epilog="Example: zono decompose tensors.npy -o stencils.npz")(decompose.decompose)
app.command(epilog="Example: zono enhance print.png -o clear.png --time 20")(enhance.enhance)
app.command(
    epilog="Example: zono geodesic map.png --source 10,20 --tip 90,5 -o u.npy --plot u.png"
)(geodesic.geodesic)
app.command(epilog="Example: zono solve stiffness.mtx loads.csv -o shifts.csv")(solve.solve)
app.command(epilog="Example: zono smooth stylized.png photo.jpg -o real.png")(matting.smooth)
app.command(epilog="Example: zono matte photo.jpg trimap.png -o alpha.png")(matting.matte)
app.command(epilog="Example: zono nearest poses.csv goals.csv -k 3")(nearest.nearest)
app.command(epilog="Example: zono align scan1.ply scan2.ply -o moved.ply --plot pose.png")(
    align.align
)
app.command(epilog='Example: zono fit "a * exp(-x / tau)" decays.csv --p0 a=1,tau=5 -o fits.csv')(
    fit.fit
)
app.command(epilog="Example: zono minimize decay.c --x0 1,0.5 --data curves.csv -o fits.csv")(
    minimize.minimize
)


def main() -> None:
    run(lambda: app(prog_name="zono"))
