"""`zono minimize`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shell import fail, succeed, zono_command

pytestmark = pytest.mark.usefixtures("folder")

SOURCE = """real objective(const real* x, int n, GLOBAL const real* data) {
  if (ZONO_P > 0) return pow(x[0] - data[0], 2) + cosh(x[1] - data[1]);
  return pow(x[0] - 1, 2) + pow(x[1], 2);
}"""


def test_one_problem_is_printed():
    Path("f.c").write_text(SOURCE, "utf-8-sig")
    text = succeed("f.c", "--x0", "-3,4", "--lower=-inf,2", command="minimize", prints=True)
    header, row = text.splitlines()
    assert header == "x0,x1,fun,status"
    np.testing.assert_allclose(np.array(row.split(","), float), [1, 2, 4, 0], atol=1e-5)


def test_a_problem_for_each_row_and_a_plot(device):
    Path("f.c").write_text(SOURCE)
    Path("data.csv").write_text("a;b\n1,5;2\n;\n3;nan\n4;-5\n")
    options = ["--data", "data.csv", "-o", "out.csv", "--plot", "plot.png", "--device", device]
    warning = "2 of 4 problems failed: 2 had no finite value"
    succeed("f.c", "--x0", "0,0", *options, command="minimize", warning=warning)
    expected = [[1.5, 2, 1, 0], [0, 0, np.inf, 3], [0, 0, np.inf, 3], [4, -5, 1, 0]]
    np.testing.assert_allclose(
        np.loadtxt("out.csv", delimiter=",", skiprows=1), expected, atol=1e-5
    )
    assert Image.open("plot.png").width > 500


def test_the_table_is_written_although_all_problems_fail():
    Path("f.c").write_text(SOURCE)
    Path("data.csv").write_text("a,b\n1,2\n3,nan\n4,5\n")
    options = ["--data", "data.csv", "-o", "out.csv", "--maxiter", "1"]
    naming = ["f.c", "3 of 3", "2 ran out of iterations", "1 had no finite value"]
    fail("f.c", "--x0", "0,0", *options, command="minimize", naming=naming)
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, -1].tolist() == [2, 3, 2]


def test_failures():
    Path("f.c").write_text(SOURCE.replace("cosh", "kosh"))
    result = zono_command("minimize", "f.c", "--x0", "1,2", "-o", "out.csv", "--device", "cpu")
    assert result.returncode == 1
    assert result.stderr.startswith("zono: f.c: the objective did not compile")
    assert "objective:2" in result.stderr
    assert not Path("out.csv").exists()
    fail("absent.c", "--x0", "1", naming=["absent.c"], command="minimize")
    assert zono_command("minimize", "f.c", "--x0", "1,2", "--lower", "1,2,3").returncode == 2
