"""What the command line spends on reading and writing, on one thread and with its imports done."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tifffile

from benchmarks.harness import Peer, Run, Trial, Workload, using_threads
from zono.cli import app
from zono.cli.images.formats import read_image, write_image
from zono.cli.options import TableOptions
from zono.cli.row_reader import read_rows


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="zono-")


def scratch(name: str) -> Path:
    return Path(_folder().name) / name


def table(allows_missing: bool, device: str) -> Trial:
    numbers, path = np.random.default_rng(0).normal(size=(10**5, 8)), scratch("table.csv")
    np.savetxt(path, numbers, "%.17g", ",")

    def check(rows: Any) -> dict[str, float]:
        assert np.array_equal(rows.values, numbers)
        return {}

    run = functools.partial(read_rows, path, TableOptions(), allows_missing=allows_missing)
    peer = Peer(lambda: np.loadtxt(path, delimiter=","), lambda rows: SimpleNamespace(values=rows))
    return Trial(run, check, numbers.size, {"numpy.loadtxt": lambda: peer})


def stack(device: str) -> Trial:
    samples = np.random.default_rng(0).integers(0, 2**16, (256, 256, 256), np.uint16)
    source, target = scratch("stack.tif"), scratch("copy.tif")
    tifffile.imwrite(source, samples)

    def copy() -> None:
        picture = read_image(source)
        with target.open("wb") as file:
            write_image(replace(picture, pixels=picture.values()), target, file)

    def copy_with_tifffile() -> None:
        values = tifffile.imread(source) / np.float32(65535)
        tifffile.imwrite(target, np.rint(values * np.float32(65535)).astype(np.uint16))

    def check(_: None) -> dict[str, float]:
        assert np.array_equal(tifffile.imread(target), samples)
        return {}

    return Trial(copy, check, samples.size, {"tifffile": lambda: Peer(copy_with_tifffile)})


def small_pages(is_described: bool, device: str) -> Trial:
    samples = np.random.default_rng(0).integers(0, 256, (2000, 8, 8), np.uint8)
    tifffile.imwrite(scratch("pages.tif"), samples, metadata={} if is_described else None)
    np.save(scratch("pages.npy"), samples)

    def bilateral(extension: str) -> Run:
        files = [str(scratch(f"{name}.{extension}")) for name in ("pages", "smooth")]
        line = ["bilateral", files[0], "-o", files[1], "--channel-axis", "none", "--device", device]

        def run() -> None:
            with using_threads(1):
                app(line, standalone_mode=False)

        return run

    def check(_: None) -> dict[str, float]:
        bilateral("npy")()
        expected = 255 * np.load(scratch("smooth.npy"))
        assert abs(tifffile.imread(scratch("smooth.tif")) - expected).max() < 0.501
        return {}

    return Trial(bilateral("tif"), check, samples.size, {"as .npy": lambda: Peer(bilateral("npy"))})


WORKLOADS = [
    Workload("Files: table as right sides", functools.partial(table, False), is_for_cpu=True),
    Workload("Files: table as --data", functools.partial(table, True), is_for_cpu=True),
    Workload("Files: stack of 256³", stack, is_for_cpu=True),
    Workload("Files: 2000 pages", functools.partial(small_pages, True), is_for_cpu=True),
    Workload("Files: 2000 bare pages", functools.partial(small_pages, False), is_for_cpu=True),
]
