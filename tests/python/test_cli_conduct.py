"""No command loses a file, however it is called and however it ends."""

import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from PIL import Image

from shell import COMMAND, fail, refused_here, run_here


@pytest.fixture(autouse=True)
def samples(folder, rng):
    for name in ("a.png", "b.png", "a.jpg", "b.jpg"):
        Image.fromarray(np.uint8(127 * rng.integers(1, 3, (9, 9)))).save(name)
    np.save("m.npy", np.eye(2))
    np.save("field.npy", np.ones((9, 9)))
    for name in ("p.csv", "p2.csv"):
        np.savetxt(name, rng.random((9, 3)), delimiter=",")
    np.save("cloud.npy", rng.random((500, 3)))
    for name in ("q.csv", "q2.csv"):
        Path(name).write_text("0,0,0,1\n")
    Path("f.c").write_text(
        "real objective(const real* x, int n, GLOBAL const real* d) { return 1; }"
    )
    scipy.io.mmwrite("a.mtx", sp.eye(9))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


# A command, the extension of its output, and all its inputs.
COMMANDS = [
    ("bilateral a.png --guide b.png -o", "png", "a.png b.png"),
    ("enhance a.png -o", "png", "a.png"),
    ("crf a.png b.png --compatibility m.npy -o", "png", "a.png b.png m.npy"),
    ("smooth a.png b.png -o", "png", "a.png b.png"),
    ("matte a.png b.png -o", "png", "a.png b.png"),
    ("decompose m.npy -o", "npz", "m.npy"),
    ("geodesic a.png --source 0,0 --walls b.png -o", "npy", "a.png b.png"),
    ("geodesic a.png --source 0,0 -o u.npy --plot", "png", "a.png"),
    ("geodesic field.npy --source 0,0 -o u.npy --paths", "csv", "field.npy"),
    ("solve a.mtx p.csv -o", "csv", "a.mtx p.csv"),
    ("nearest q.csv q2.csv -o", "csv", "q.csv q2.csv"),
    ("nearest q.csv q.csv --symmetry q2.csv -o", "csv", "q2.csv"),
    ("align p.csv p2.csv -o", "csv", "p.csv p2.csv"),
    ("align p.csv p2.csv --plot", "png", "p.csv"),
    ("minimize f.c --x0 1 --data p.csv --shared q.csv -o", "csv", "f.c p.csv q.csv"),
    ("fit a*x p.csv --p0 a=1 --x q.csv --mask q2.csv -o", "csv", "p.csv q.csv q2.csv"),
    ("minimize f.c --x0 1 --plot", "png", "f.c"),
]


@pytest.mark.parametrize(("line", "extension", "inputs"), COMMANDS)
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_that_is_an_input_is_refused(line, extension, inputs, link):
    for number, name in enumerate(inputs.split()):
        link(output := Path(f"out{number}.{extension}"), name)
        before = contents()
        refused_here(f"{line} {output}", str(output), name, "--overwrite")
        assert contents() == before


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("bilateral a.jpg", "a.jpg"),
        ("enhance a.png", "a.png"),
        ("crf a.png b.png", "b.png"),
        ("smooth a.png b.png", "a.png"),
        ("matte a.png b.png", "b.png"),
        ("geodesic field.npy --source 0,0", "field.npy"),
        ("nearest q.csv q2.csv", "q.csv"),
        ("align p.csv p2.csv --no-check", "p.csv"),
        ("minimize f.c --x0 1 --data p.csv", "p.csv"),
    ],
)
def test_overwrite_works_in_place_and_other_files_are_replaced(line, name):
    other = Path(name).with_stem("other")
    other.write_text("earlier")
    assert run_here(f"{line} -o {other} --device cpu") == 0
    assert run_here(f"{line} -o {name} --device cpu --overwrite") == 0
    assert Path(name).read_bytes() == other.read_bytes()


def test_a_batch_is_refused_before_anything_is_written():
    Path("more").mkdir()
    Path("more/c.jpg").write_bytes(Path("a.jpg").read_bytes())
    before = contents()
    arguments = ["more/c.jpg", "a.jpg", "b.jpg", "-o", "."]
    fail(*arguments, naming=["a.jpg", "--overwrite"], command="bilateral")
    refused_here("bilateral a.jpg -o absent/../a.jpg", "a.jpg", "--overwrite")
    assert contents() == before


def test_two_results_never_share_a_file():
    Path("link.png").symlink_to("u.npy")
    before = contents()
    for line in (
        "geodesic a.png --source 0,0 -o u.npy --paths ./u.npy",
        "geodesic a.png --source 0,0 -o u.npy --plot link.png",
        "align p.csv p2.csv -o u.npy --plot link.png",
        "minimize f.c --x0 1 -o u.npy --plot link.png",
        "bilateral one/u.npy two/u.npy -o out",
    ):
        refused_here(f"{line} --overwrite", "share", "--overwrite")
    assert contents() == before
    assert not Path("out").exists()


def start_and_signal(number, under=()):
    np.save("in.npy", np.random.default_rng(0).random((800, 800, 3), np.float32))
    arguments = ["enhance", "in.npy", "-o", "field.npy", "--device", "cpu"]
    process = subprocess.Popen([*under, *COMMAND, *arguments], stdin=subprocess.DEVNULL)
    while not list(Path().glob(".zono-*")) and process.poll() is None:
        time.sleep(0.002)
    process.send_signal(number)
    return process.wait()


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_leaves_no_file_behind(number):
    assert start_and_signal(number, ["env", "--default-signal"]) == 128 + number
    assert not list(Path().glob(".zono-*"))
    assert np.load("field.npy").shape == (9, 9)


def test_under_nohup_a_closed_terminal_does_no_harm():
    assert start_and_signal(signal.SIGHUP, ["env", "--ignore-signal=HUP"]) == 0
    assert np.load("field.npy").shape == (800, 800, 3)


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "info",
        "nearest q.csv q2.csv",
        "solve a.mtx -o p.csv",
        "geodesic a.png --source 0,0 --tip 5,5 -o m.npy",
        "align cloud.npy cloud.npy -o q.csv",
        "minimize f.c --x0 1 --plot a.png",
    ],
)
def test_a_full_standard_output_is_one_line_and_changes_no_file(line, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    before = contents()
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*COMMAND, *line.split()], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (
        1,
        b"zono: standard output: No space left on device\n",
    )
    assert contents() == before
