"""`zono nearest`."""

from pathlib import Path

import numpy as np
import pytest

import reference_so3 as reference
from shell import fail, succeed, zono_command

pytestmark = pytest.mark.usefixtures("folder")

STORED, QUERIES = reference.uniform(90, 0), reference.uniform(5, 1)


def assert_nearest(lines, k, **options):
    assert lines[0] == "query,rank,index,angle"
    table = reference.cdist(QUERIES, STORED, **options)
    expected = [np.arange(5).repeat(k), np.tile(np.arange(k), 5)]
    expected += [table.argsort()[:, :k].ravel(), np.sort(table)[:, :k].ravel()]
    np.testing.assert_allclose(np.loadtxt(lines[1:], delimiter=",").T, expected, rtol=0, atol=1e-14)


def test_printing(device):
    np.save("stored.npy", STORED)
    np.savetxt("queries.txt", QUERIES)
    text = succeed("stored.npy", "queries.txt", "--device", device, command="nearest", prints=True)
    assert_nearest(text.splitlines(), 1)


def test_names_count_before_the_option():
    columns = np.column_stack([np.arange(90), STORED[:, ::-1]])
    np.savetxt("stored.csv", columns, delimiter=",", header="time,QW,QZ,QY,QX", comments="")
    np.savetxt("queries.tsv", np.roll(QUERIES, 1, axis=1), delimiter="\t")
    options = ["-o", "out.csv", "-k", "1000", "--symmetry", "O", "--scalar-first"]
    succeed("stored.csv", "queries.tsv", *options, command="nearest")
    assert_nearest(Path("out.csv").read_text().splitlines(), 90, symmetry="O")


def test_refusals():
    Path("zero.csv").write_text("x,y,z,w\n0,0,0,1\n\n0,0,0,0\n")
    np.savetxt("wide.txt", np.ones((2, 5)))
    np.savetxt("good.txt", STORED)
    fail("good.txt", "zero.csv", naming=["zero.csv", "line 4"], command="nearest")
    fail("wide.txt", "good.txt", naming=["wide.txt", "four columns"], command="nearest")
    fail("good.txt", "good.txt", "--symmetry", "good.txt", naming=["no group"], command="nearest")
    assert zono_command("nearest", "good.txt", "good.txt", "--symmetry", "Q").returncode == 2
