"""`zono fit`."""

import io
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from scipy import special

import reference_fitting as reference
from shell import fail, refused_here, run_here, succeed, zono_command
from zono.cli.formula import model_of
from zono.optimize import curve_fit

pytestmark = pytest.mark.usefixtures("folder")

DECAY = "s0 * exp(-x / t2)"
FIT = f"fit '{DECAY}' --p0 s0=1000,t2=80"
TIMES = ",".join(str(10 * k) for k in range(1, 17))


def expected_rows(curves):
    fit = curve_fit(*curves.arguments())
    return np.column_stack([fit.x, fit.stderr, fit.fun, fit.status])


def test_a_table_has_x_in_its_first_column():
    curves = reference.decay(3)
    np.savetxt(
        "data.csv",
        np.c_[curves.xdata, curves.ydata.T],
        delimiter=",",
        header="ms,a,b,c",
        comments="",
    )
    text = succeed(DECAY, "data.csv", "--p0", "s0=1000, t2=80", command="fit", prints=True)
    assert text.startswith("s0,t2,s0_stderr,t2_stderr,fun,status\n")
    found = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)
    np.testing.assert_allclose(found, expected_rows(curves), 1e-6)


def test_with_x_each_row_is_a_curve(device, capsys):
    Path("data.csv").write_text("name;a;b;c\n=one;1,5;2,5;3,5\ntwo;;;\nthree;4;;2\n")
    Path("x.txt").write_text("1.0\n2\n3\n")
    line = f"fit a+b*x data.csv --p0 a=0,b=0 --x x.txt --id name --upper a=9 --device {device}"
    assert run_here(f"{line} -o out.csv --plot plot.png") == 0
    assert "1 of 3 problems failed: 1 had too few samples" in capsys.readouterr().err
    cells = np.loadtxt("out.csv", str, delimiter=",", skiprows=1)
    assert cells[:, 0].tolist() == ["'=one", "two", "three"]
    expected = [[0.5, 1, 0], [np.nan, np.nan, 3], [5, -1, 0]]
    np.testing.assert_allclose(cells[:, [1, 2, -1]].astype(float), expected)
    assert Image.open("plot.png").width > 500


def test_a_volume_gives_a_map_of_each_column(capsys):
    curves = reference.decay(6)
    curves.ydata = curves.ydata.clip(0).astype(np.uint16)
    np.save("data.npy", curves.ydata.reshape(2, 3, 16))
    np.save("mask.npy", [[1, 0, 1], [2, 1, 0]])
    assert run_here(f"{FIT} data.npy --x {TIMES} --mask mask.npy -o maps") == 0
    assert capsys.readouterr().err == ""
    assert len(list(Path("maps").iterdir())) == 6
    expected = expected_rows(curves)[:, 1].reshape(2, 3) * [[1, np.nan, 1], [1, 1, np.nan]]
    np.testing.assert_allclose(np.load("maps/t2.npy"), expected, 1e-4)
    assert np.load("maps/t2.npy").dtype == np.float32
    assert np.load("maps/status.npy").tolist() == [[0, 3, 0], [0, 0, 3]]
    np.save("mask.npy", np.ones((3, 2)))
    refused_here(f"{FIT} data.npy --x {TIMES} --mask mask.npy", "mask.npy", "(2, 3)")
    refused_here(f"{FIT} data.npy --x 1,2", "data.npy", "16 samples")
    refused_here(f"{FIT} data.npy", "data.npy", "--x")


def test_times_that_float32_would_merge_stay_apart():
    np.save("data.npy", np.float32([1, 2, 3]))
    run_here("fit a*(x-1.7e9) data.npy --p0 a=9 --x 1700000001,1700000002,1700000003 -o out.npy")
    assert np.load("out.npy")[0, 0] == pytest.approx(1)


def test_the_table_is_written_although_all_fits_fail():
    Path("data.csv").write_text("x,y\n1,2\n2,4\n3,7\n")
    arguments = ["(a + b) * x", "data.csv", "--p0", "a=1,b=1", "-o", "out.csv"]
    fail(*arguments, command="fit", naming=["data.csv", "1 left a parameter open"])
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[-1] == 7


def test_a_formula_means_what_numpy_would():
    x = np.linspace(0.1, 3, 9)
    model = model_of("where(1 < x <= 2, -µ ** 2, erf(x / pi)) - (x > 1) * clip(x, 1, 2)", ["µ"])
    expected = np.where((x > 1) & (x <= 2), -9, special.erf(x / np.pi)) - (x > 1) * x.clip(1, 2)
    np.testing.assert_allclose(model(x, 3.0), expected)
    assert curve_fit(model, x, expected, [1]).x == pytest.approx(3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("\"a * open('ran', 'w')\" --p0 a=1", "'open'"),
        ("a*x.real --p0 a=1", "x.real"),
        ("'a * [x][0]' --p0 a=1", "may not have"),
        ("'a if x else 1' --p0 a=1", "may not have"),
        ("a*exp(x,out=x) --p0 a=1", "may not have"),
        ("a*exp(x,x) --p0 a=1", "takes 1"),
        ("a*x^2 --p0 a=1", r"\*\*"),
        ("a*b --p0 a=1", "'b'"),
        ("a*x --p0 a=1,b=2", "lacks the parameter 'b'"),
        ("'a x' --p0 a=1", "no expression"),
        (f"a{'+x' * 4000} --p0 a=1", "too deeply"),
        ("x --p0 x=1", "another meaning"),
        ("fun*x --p0 fun=1", "another column"),
        ("a*x --p0 1", "a=1,b=0.5"),
        ("a*x --p0 a=1 --lower b=0", "no name of --p0"),
        ("a*x --p0 a=1 --lower a=2 --upper a=1", "greater"),
        ("a*x --p0 a=1 --starts 3", "finite bounds"),
        ("a*x --p0 a=1 --id 1", "only with --x"),
    ],
    ids=lambda text: text[:20],
)
def test_wrong_calls(arguments, message):
    with pytest.raises(typer.BadParameter, match=message):
        run_here(f"fit {arguments} absent.csv")
    assert not Path("ran").exists()


def test_a_wrong_call_has_exit_status_2():
    assert zono_command("fit", "a * y", "absent.csv", "--p0", "a=1").returncode == 2
