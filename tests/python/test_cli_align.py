"""`zono align`, and its reader of points."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import reference_align as reference
import shell
from zono.cli.conduct import Failure
from zono.cli.point_reader import read_points

pytestmark = pytest.mark.usefixtures("folder")

POINTS = np.array([[4500000.125, 2, 3], [0.5, -1, 0], [7, 8, 9.25], [1, 1, 1]])
XYZ = "property float x\nproperty float y\nproperty float z\n"
ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
FACES = "element face 2\nproperty list uchar int vertex_indices\n"


def ply(properties=XYZ, body=ROWS, form="ascii", count=4):
    header = f"ply\nformat {form} 1.0\nelement vertex {count}\n{properties}end_header\n"
    return header.encode("latin-1") + (body if isinstance(body, bytes) else body.encode())


def binary(order, faces=b""):
    rows = np.column_stack([np.zeros(4), POINTS[:, ::-1]]).astype(f"{order}f8")
    properties = "".join(f"property double {name}\n" for name in ("quality", *"zyx"))
    form = "binary_big_endian" if order == ">" else "binary_little_endian"
    return ply(properties + FACES * bool(faces), rows.tobytes() + faces, form)


def test_prints_the_transform_and_writes_the_moved_points(device):
    pair = reference.synthetic_pair(0)
    np.savetxt("source.csv", pair.source[:, ::-1], delimiter=",", header="Z,Y,X", comments="")
    Path("target.ply").write_bytes(
        ply(XYZ, pair.target.astype("<f4").tobytes(), "binary_little_endian", 3000)
    )
    files = ("source.csv", "target.ply", "-o", "moved.ply", "--plot", "pose.png")
    printed = shell.succeed(*files, "--device", device, command="align", prints=True)
    transform = np.loadtxt(printed.splitlines())
    rotation, translation = transform[:3, :3], transform[:3, 3]
    assert np.less(pair.errors(rotation, translation), (2, 0.02)).all()
    expected = pair.source @ rotation.T + translation
    np.testing.assert_allclose(read_points(Path("moved.ply")), expected, rtol=0, atol=1e-14)
    assert Image.open("pose.png").width > 1000


def test_bad_input_is_named_and_nothing_is_written():
    np.save("good.npy", POINTS)
    Path("two.xyz").write_text("1 2 3\n4 5 6\n")
    shell.fail(
        "good.npy", "two.xyz", "-o", "a.ply", naming=["two.xyz", "2 points"], command="align"
    )
    assert not Path("a.ply").exists()


@pytest.mark.parametrize(
    "data",
    [
        ply(),
        b"\xef\xbb\xbf" + ply().replace(b"\n", b"\r\n\r\n"),
        ply().replace(b"\n", b"\r"),
        ply().replace(b" ", b"\t").rstrip(),
        ply(XYZ + "comment caf\xe9 element end_header\nobj_info 1\n"),
        ply().replace(b"ply\n", b"ply\ncomment first\n"),
        ply(XYZ + FACES, ROWS + "3 0 1 2\n4 0 1 2 3\n"),
        ply(XYZ + "property uchar red\nelement face 0\n", ROWS.replace("\n", " 255 \n")),
        binary("<"),
        binary(">", (b"\3" + np.array([0, 1, 2], ">i4").tobytes()) * 2),
    ],
    ids=[
        "plain",
        "windows",
        "cr",
        "tabs",
        "comments",
        "comment first",
        "mesh",
        "colours",
        "le",
        "be mesh",
    ],
)
def test_ply_as_people_save_it(data):
    Path("scan.PLY").write_bytes(data)
    np.testing.assert_array_equal(read_points(Path("scan.PLY")), POINTS)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"solid cube\n", "not a PLY file"),
        (ply()[:50], "cut short in its header"),
        (ply(count=5), "4 rows of data, but its header counts 5"),
        (ply(count=3), "4 rows of data, but its header counts 3"),
        (ply()[:-5], "damaged or cut short"),
        (ply(body=ROWS.replace(".", ",")), "damaged"),
        (ply(body=ROWS.replace("0.5", "nan")), "point 1, counted from 0, is not finite"),
        (ply(XYZ.replace("z", "w")), "lacks x, y or z"),
        (ply(body="", count=0), "has 0 points"),
        (ply().replace(b"vertex", b"edge"), "no element named vertex"),
        (binary("<")[:-1], "cut short"),
        (binary("<").replace(b"vertex 4", b"vertex 99999999999"), "counts 99999999999 vertices"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_ply_names_the_cause(data, message):
    Path("scan.ply").write_bytes(data)
    with pytest.raises(Failure, match=f"scan.ply: .*{message}"):
        read_points(Path("scan.ply"))


def test_a_table_needs_three_columns_or_their_names():
    np.savetxt("scan.xyz", np.hstack([POINTS, POINTS]))
    with pytest.raises(Failure, match="three columns"):
        read_points(Path("scan.xyz"))
    np.savetxt("scan.xyz", np.hstack([-POINTS, POINTS]), header="nx ny nz x y z")
    np.testing.assert_array_equal(read_points(Path("scan.xyz")), POINTS)
