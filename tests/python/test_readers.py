"""Tables and matrices as people save them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from zono.cli.conduct import Failure
from zono.cli.matrix_reader import read_matrix
from zono.cli.table_reader import read_table

pytestmark = pytest.mark.usefixtures("folder")

TABLE = [[1.5, -2.0, 3e-5], [0.1, 5.0, 6.25]]
XYZ = [("qx", "qy", "qz"), ("x", "y", "z")]


def table(text, *arguments, encoding="utf-8", **options):
    Path("in.csv").write_bytes(text.encode(encoding))
    return read_table(Path("in.csv"), *arguments, **options).values


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3e-5\n0.1,5,6.25",
        "1.5, -2, 3e-5\r\n\r\n0.1, +5, 6.25\r\n,,\r\n",
        "  1.5   -2  3e-5 \r  0.1    5  6.25\r",
        "1.5\t-2\t3E-05\n0.1\t5\t6.25\n",
        "1,5\t-2\t3,0E-05\n0,1\t5\t6,25\n",
        "sep=;\na;b;c\n1,5;-2;3e-5\n;;\n0,1;5;6,25\n",
        '"a","b","c"\n"1.5","-2","3e-5"\n"0.1","5","6.25"\n',
        '"1.5", "-2", "3e-5"\n"0.1", "5", "6.25"\n',
        "Größen, Lauf B\n\n# 2 rows\n1.5,-2,3e-5 # first\n# between\n0.1,5,6.25\n",
        ",1.5,-2,3e-5,\n,0.1,5,6.25,\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_ways_to_save_a_table(text, encoding):
    assert table(text, encoding=encoding).tolist() == TABLE


@pytest.mark.parametrize(
    "text",
    [
        'name,Z,x,y\n"a, b",3e-5,1.5,-2\nsample #2,6.25,0.1,5\n',
        "# z y x\n3e-5,-2,1.5\n6.25,5,0.1\n",
        "x;y;z;qx;qy;qz\nm;m;m;-;-;-\n9;9;9;1,5;-2;3e-5\n9;9;9;0,1;5;6,25\n",
        ",x,y,z\n0,1.5,-2,3e-5\n1,0.1,5,6.25\n",
    ],
)
def test_columns_by_name(text):
    assert table(text, XYZ).tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "line 4 has 3 cells"),
        ("1,2\n# no\n3\n6,7\n", "line 3 has 1 cells"),
        ("x,y,z\n1,2,3\n1,2,3,4\n1,2,3\n", "line 3 has 4 cells"),
        ("1,2\n3,\n", "line 2 has in column 2 nothing"),
        ("1,\n3,4\n", "line 1 has in column 2 nothing"),
        ("1,2\n#N/A,4\n5,6\n", "line 2 has in column 1 '#N/A'"),
        ("1,2\n3,nan\n", "line 2 has in column 2 'nan'"),
        ("0.5\t1\n1,234\t2\n", "line 2 has in column 1 '1,234'"),
        ('1,2\n3,"4\n5",6\n7,8\n', "line [23] "),
        ("x y z\n0 1 2 3\n", "line 1: the header must name each of the 4"),
        ("a,b\n", "no row of numbers"),
        ("", "is empty"),
    ],
)
def test_a_bad_table_names_its_line(text, message):
    with pytest.raises(Failure, match=f"in.csv: .*{message}"):
        table(text, XYZ)


def test_missing_cells_where_they_are_allowed():
    found = table("a,b\n,\n1,\n\nnan,2\n,\n", allows_missing=True)
    np.testing.assert_array_equal(found, [[np.nan] * 2, [1, np.nan], [np.nan, 2], [np.nan] * 2])


def test_a_header_of_0_1_2_gets_a_warning(capsys):
    assert len(table("0,1,2\n4,5,6\n")) == 2
    assert "header" in capsys.readouterr().err


def test_all_digits_are_read(rng):
    values = rng.standard_normal((500, 2)) * 10.0 ** rng.integers(-300, 300, (500, 2))
    assert (table("\n".join(f"{a!r},{b!r}" for a, b in values.tolist())) == values).all()


def test_a_huge_table_is_refused():
    with Path("in.csv").open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(Failure, match="1000000001 bytes"):
        read_table(Path("in.csv"))


def market(kind, body):
    return f"%%MatrixMarket matrix {kind}\n% A comment.\n{body}".encode()


SYMMETRIC = market("coordinate real symmetric", "2 2 3\n1 1 4.\n2 1 -1e0\n2 2 3 ")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.mtx", SYMMETRIC),
        ("a.MTX.GZ", gzip.compress(SYMMETRIC, mtime=0)),
        ("a.mtx", b"\xef\xbb\xbf" + SYMMETRIC.replace(b"\n", b"\r\n")),
        ("a.mtx", market("coordinate integer symmetric", "2 2 3\n 1\t1 4\n1 2 -1\n\n2 2 3\n\n")),
        ("a.mtx", market("coordinate real general", "2 2 4\n1 1 4\n1 2 -1\n2 1 -1\n2 2 3\n")),
        ("a.mtx", market("array real symmetric", "2 2\n4\n-1\n3\n")),
    ],
)
def test_ways_to_save_a_matrix(name, content):
    Path(name).write_bytes(content)
    assert read_matrix(Path(name)).toarray().tolist() == [[4, -1], [-1, 3]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mtx", SYMMETRIC.replace(b"4.", b"4,5"), "line 4 is '1 1 4,5'"),
        ("a.mtx", SYMMETRIC.replace(b"4.", b"4.0D+02"), "line 4"),
        ("a.mtx", SYMMETRIC.replace(b"real", b"integer"), "line 4"),
        ("a.mtx", SYMMETRIC.replace(b"2 2 3 ", b"1 2 -1"), "both triangles"),
        ("a.mtx", SYMMETRIC.replace(b"2 2 3 ", b""), "Truncated"),
        ("a.mtx", SYMMETRIC.replace(b"2 2 3 ", b"3 2 3"), "out of bounds"),
        ("a.mtx", SYMMETRIC.replace(b"real", b"pattern"), "pattern"),
        ("a.mtx", SYMMETRIC.replace(b"real", b"complex"), "complex"),
        ("a.mtx", SYMMETRIC.replace(b"2 2 3\n", b"2 2 99999999999\n"), "counts 99999999999"),
        ("a.mtx", SYMMETRIC.replace(b"2 2 3\n", b"2 2 " + b"9" * 30 + b"\n"), ""),
        ("a.mtx", b"1,2\n3,4\n", "Not a Matrix Market file"),
        ("a.mtx.gz", gzip.compress(SYMMETRIC, mtime=0)[:-9], "cut short"),
        ("a.mtx.gz", SYMMETRIC, "gzip"),
        ("a.npz", SYMMETRIC, "damaged"),
    ],
)
def test_bad_matrices(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(Failure, match=f"{name}: .*{message}"):
        read_matrix(Path(name))


def test_scipys_own_files():
    sp.save_npz("a.npz", sp.csc_array([[4, -1], [-1, 3]]))
    assert read_matrix(Path("a.npz")).toarray().tolist() == [[4, -1], [-1, 3]]
    np.savez("dense.npz", np.eye(2))
    with pytest.raises(Failure, match="sparse"):
        read_matrix(Path("dense.npz"))
