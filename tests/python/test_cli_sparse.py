"""`zono solve`, `zono smooth` and `zono matte`."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from PIL import Image
from skimage import data

import reference_sparse as reference
from shell import fail, succeed, zono_command

pytestmark = pytest.mark.usefixtures("folder")

MATRIX = reference.dirichlet(6, 5)
PHOTO = data.astronaut()[100:130, 200:240]


def solve(*arguments):
    word, residual = succeed(*arguments, command="solve", prints=True).split()
    assert word == "residual"
    return float(residual)


def test_solving_for_ones(device):
    scipy.io.mmwrite("a.mtx", MATRIX, symmetry="symmetric")
    assert solve("a.mtx", "-o", "x.npy", "--grid", "6,5", "--device", device) < 1e-14
    np.testing.assert_allclose(MATRIX @ np.load("x.npy"), np.ones(30), rtol=1e-13)


def test_tables_in_and_out(rng):
    sp.save_npz("a.npz", sp.triu(MATRIX))
    b = rng.standard_normal((30, 2))
    np.savetxt("b.csv", b, delimiter=";", header="one;two")
    options = ["--triangle", "upper", "--method", "cg", "--rtol", "1e-3"]
    residual = solve("a.npz", "b.csv", "-o", "x.TSV", *options)
    left = b - MATRIX @ np.loadtxt("x.TSV", delimiter="\t")
    expected = (np.linalg.norm(left, axis=0) / np.linalg.norm(b, axis=0)).max()
    assert 1e-6 < residual == pytest.approx(expected, rel=1e-9)
    assert residual <= 1e-3


def test_a_quasi_definite_system():
    scipy.io.mmwrite("a.mtx", sp.coo_array([[2.0, 1], [1, -3]]))
    assert solve("a.mtx", "-o", "x.npy", "--method", "ldl") < 1e-15
    np.testing.assert_allclose(np.load("x.npy"), [4 / 7, -1 / 7])


def test_a_failed_solve_leaves_the_old_output():
    Path("x.csv").write_text("old")
    scipy.io.mmwrite("a.mtx", MATRIX)
    scipy.io.mmwrite("negative.mtx", -MATRIX)
    scipy.io.mmwrite("hollow.mtx", sp.coo_array(([1.0], ([0], [0])), shape=(2**31 - 1,) * 2))
    np.save("b.npy", np.ones(7))
    fail("negative.mtx", "-o", "x.csv", naming=["negative.mtx", "definite"], command="solve")
    fail("hollow.mtx", "-o", "x.csv", naming=["hollow.mtx", "1 entries"], command="solve")
    fail("a.mtx", "b.npy", "-o", "x.csv", naming=["b.npy", "30 rows"], command="solve")
    assert zono_command("solve", "a.mtx", "-o", "x.csv", "--method", "lu").returncode == 2
    assert Path("x.csv").read_text() == "old"


def test_smoothing(device):
    stylized = np.dstack([PHOTO[::-1, :, ::-1], PHOTO[..., 0]])
    Image.fromarray(stylized).save("stylized.png")
    Image.fromarray(PHOTO).save("content.tif")
    options = ["-o", "out.png", "--lam", "0.01", "--device", device]
    succeed("stylized.png", "content.tif", *options, command="smooth")
    result = np.asarray(Image.open("out.png"))
    expected = reference.photo_smooth(stylized[..., :3], PHOTO / 255, 0.01).clip(0, 255)
    np.testing.assert_allclose(result[..., :3], expected, atol=0.51)
    assert (result[..., 3] == stylized[..., 3]).all()


def test_matting(device):
    trimap = np.full((30, 40), 128, np.uint8)
    trimap[:, :10], trimap[:, 30:] = 0, 255
    Image.fromarray(PHOTO).save("photo.png")
    Image.fromarray(trimap).convert("RGB").save("trimap.png")
    succeed("photo.png", "trimap.png", "-o", "alpha.png", "--device", device, command="matte")
    expected = 255 * reference.matte(PHOTO / 255, trimap / 255)
    np.testing.assert_allclose(np.asarray(Image.open("alpha.png")), expected, atol=0.53)


def test_images_that_do_not_belong_together():
    Image.fromarray(PHOTO).save("photo.png")
    Image.fromarray(PHOTO[1:]).save("short.png")
    naming = ["short.png", "40 x 29", "40 x 30"]
    fail("photo.png", "short.png", "-o", "out.png", naming=naming, command="smooth")
    fail("photo.png", "photo.png", "-o", "out.png", naming=["colours"], command="matte")
