"""Matrices as people save them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from zono.cli.conduct import Failure
from zono.cli.matrix_reader import read_matrix

pytestmark = pytest.mark.usefixtures("folder")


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
