"""`zono align`, and its reader of points."""

import io
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import reference_align as reference
import shell
from zono.cli.clouds import read_cloud
from zono.cli.conduct import Failure
from zono.cli.options import TableOptions

pytestmark = pytest.mark.usefixtures("folder")

POINTS = np.array([[4500000.125, 2, 3], [0.5, -1, 0], [7, 8, 9.25], [1, 1, 1]])
XYZ = "property float x\nproperty float y\nproperty float z\n"
ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
FACES = "element face 2\nproperty list uchar int vertex_indices\n"
TRIANGLE, SQUARE = struct.pack("<B3i", 3, 0, 1, 2), struct.pack("<B4i", 4, 0, 1, 2, 3)


# A quarter turn about z, which takes (x, y, z) to (-y, x, z), and then a shift.
TRANSFORM = np.array([[0.0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30.5], [0, 0, 0, 1]])


def read_points(path):
    return read_cloud(path, TableOptions()).points()


def moved(source, data, target, transform=TRANSFORM):
    Path(source).write_bytes(data)
    file = io.BytesIO()
    read_cloud(Path(source), TableOptions()).write_moved(transform, Path(target), file)
    return file.getvalue()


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
        binary("<", TRIANGLE + SQUARE),
        ply(body=ROWS + "nan 0 0\n0 -inf 0\n", count=6),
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
        "mixed polygons",
        "missing returns",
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
        (ply(XYZ + FACES, ROWS + "3 0 1 2\n4 0 1 2"), "cut short"),
        (ply(XYZ.replace("float y", "real y")), "line 5 is 'property real y'"),
        (binary("<", TRIANGLE + SQUARE)[:-1], "cut short"),
        (binary("<").replace(b"vertex 4", b"vertex 3"), "32 bytes more"),
        (ply(XYZ.replace("z", "w")), "lacks x, y or z"),
        (ply(body="", count=0), "has 0 points"),
        (ply().replace(b"vertex", b"edge"), "no element named vertex"),
        (binary("<")[:-1], "cut short"),
        (binary("<").replace(b"vertex 4", b"vertex 99999999999"), "99999999999 rows of vertex"),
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


@pytest.mark.parametrize(
    "text",
    [
        "Y [m],X [m],Z [m]\n2,1,3",
        "Y (m) X (m) Z (m)\n2 1 3",
        "//Z,Y,X,R\n3,2,1,255",
        "# z y x\n3,2,1",
        "p(z),p(y),p(x)\n3,2,1",
        "t,z_m,y_m,x_m,normal_x,normal_y,normal_z\n9,3,2,1,0,0,1",
        "tx,ty,tz,qx,qy,qz,qw\n1,2,3,0,0,0,1",
        "vx,vy,vz,x,y,z,w\n0,0,0,1,2,3,9",
        'name,Z,x,y\n"a, b",3,1,2',
        ",x,y,z\n0,1,2,3",
        "x;y;z;i\nm;m;m;-\n1,000;2,000;3,000;9",
        "x\ty\tz\ti\n1,000\t2,000\t3,000\t0,5",
        "name,east,north,up\nA,1,2,3",
    ],
)
def test_points_by_name(text):
    Path("scan.csv").write_text(text + f"\n{text.splitlines()[-1]}" * 2)
    assert read_points(Path("scan.csv")).tolist() == [[1, 2, 3]] * 3


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("id,x,y", "only some of x, y and z"),
        ("t,pos_x,pos_y", "only some of x, y and z"),
        ("lat,lon,alt", "angles"),
        ("Range,Azimuth [deg],Elevation", "angles"),
        ("r,theta,phi", "angles"),
        ("nx,ny,nz", "normals"),
        ("px,py,pz,vx,vy,vz", "several sets"),
    ],
)
def test_what_may_be_no_points_is_refused(header, cause):
    np.savetxt("scan.csv", np.ones((3, header.count(",") + 1)), delimiter=",", header=header)
    with pytest.raises(Failure, match=f"line 1: .*{cause}"):
        read_points(Path("scan.csv"))


MESH = (
    "comment by a scanner\nproperty uchar red\nproperty float x\nproperty float y\n"
    "property float z\nproperty float nx\nproperty float ny\nproperty float nz\n"
    f"property list uchar short views\n{FACES}element camera 1\nproperty float focus\n"
)
BEFORE = [(1, 1, 2, 3, 1, 0, 0), (2, np.nan, 5, 6, 0, 0, 1), (3, 4, 0, 0, 0, 1, 0), (4, *[0] * 6)]
AFTER = [
    (1, 8, 21, 33.5, 0, 1, 0),
    (2, np.nan, 5, 6, 0, 0, 1),
    (3, 10, 24, 30.5, -1, 0, 0),
    (4, 10, 20, 30.5, 0, 0, 0),
]


def mesh(vertices, form, views, place="float"):
    """With so many entries in each vertex's list."""
    code = {"float": "f", "double": "d"}[place]
    rows = [
        (f"B3{code}3fB{count}h", red, *map(float, numbers), count, *range(count))
        for (red, *numbers), count in zip(vertices, views, strict=True)
    ]
    rows += [("B3i", 3, 0, 2, 3), ("B4i", 4, 0, 1, 2, 3), ("f", 0.25)]
    if form == "ascii":
        body = "".join(" ".join(map(str, row[1:])) + "\r\n" for row in rows)
    else:
        order = ">" if "big" in form else "<"
        body = b"".join(struct.pack(order + layout, *values) for layout, *values in rows)
    return ply(re.sub(r"float (?=[xyz])", f"{place} ", MESH), body, form)


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("views", [(2, 2, 2, 2), (0, 3, 1, 2)])
def test_a_moved_ply_keeps_all_else(form, views, capfd):
    source = mesh(BEFORE, form, views)
    assert moved("in.ply", source, "out.ply") == mesh(AFTER, form, views)

    far = TRANSFORM + np.outer([1, 0, 0, 0], [0, 0, 0, 4e6 + 0.0625])
    shifted = [(red, x + 4e6 + 0.0625, *others) for red, x, *others in AFTER]
    assert moved("in.ply", source, "out.ply", far) == mesh(shifted, form, views, "double")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_moved_table_keeps_all_else(encoding, capfd):
    def table(*rows):
        return "\r\n".join(["Scan of Zoë", "name;Y [m];X [m];Z [m];nx;ny;nz;i", *rows, ""])

    source = table('"a;b";2;1;3;1;0;0;0,50', "# ok", "=B;0;4;0;;;;007 # note", "C;0;0;0;0;1;0;-1")
    expected = table(
        '"a;b";21,0;8,0;33,5;0,0;1,0;0,0;0,50',
        "# ok",
        "'=B;24,0;10,0;30,5;;;;007 # note",
        "C;20,0;10,0;30,5;-1,0;0,0;0,0;-1",
    )
    assert moved("in.csv", source.encode(encoding), "out.csv") == expected.encode(encoding)
    assert capfd.readouterr().err == ""


def test_another_format_keeps_what_it_can_and_names_the_rest(capfd):
    table = b"x y z nx ny nz R G B label\n" + b'1 2 3 1 0 0 255 0 7 "a, b"\n' * 3
    assert moved("in.txt", table, "out.csv").splitlines()[:2] == [
        b"x,y,z,nx,ny,nz,R,G,B,label",
        b'8.0,21.0,33.5,0.0,1.0,0.0,255,0,7,"a, b"',
    ]
    assert capfd.readouterr().err == ""
    converted = moved("in.txt", table, "out.ply")
    assert b"property double nz\nproperty uchar red\n" in converted
    assert converted.endswith(b"8.0 21.0 33.5 0.0 1.0 0.0 255 0 7\n")
    assert capfd.readouterr().err.endswith("in.txt: label\n")
    converted = moved("in.ply", mesh(BEFORE, "ascii", [0] * 4), "out.csv")
    assert converted.splitlines()[:3] == [b"x,y,z", b"8.0,21.0,33.5", b"nan,5.0,6.0"]
    assert capfd.readouterr().err.endswith("red, nx, ny, nz, views, element face, element camera\n")


def test_an_array_keeps_its_type_unless_that_costs_accuracy():
    file = io.BytesIO()
    np.save(file, np.eye(3, dtype=np.float32))
    far = TRANSFORM * [1, 1, 1, 1e6 / 3]
    for transform, dtype in ((TRANSFORM, np.float32), (far, np.float64)):
        result = np.load(io.BytesIO(moved("in.npy", file.getvalue(), "out.npy", transform)))
        assert result.dtype == dtype
        np.testing.assert_array_equal(result, transform[:3, :3].T + transform[:3, 3])
