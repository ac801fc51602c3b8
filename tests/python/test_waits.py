"""How often each function makes the host wait for the GPU, the wait for its checks included."""

import numpy as np
import pytest

import zono
from calls import CALLS, chain, picture, random_rows, tensors
from zono import _zono, lattice, so3, voronoi

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu


IN_TRAINING = {
    "Lattice": lambda rows: lattice.Lattice(rows.detach()[:, :3]).filter(rows),
    # Without a sigma it would read the image's white.
    "dense_crf": lambda rows: zono.image.dense_crf(picture(rows), picture(rows), sigma_range=0.1),
}


@pytest.fixture
def rows():
    return torch.tensor(random_rows(), dtype=torch.float32, device="cuda")


def waits_of(call, *arguments):
    call(*arguments)  # The first may compile.
    before = _zono.count_waits()
    call(*arguments)
    return _zono.count_waits() - before


@pytest.mark.parametrize(
    "name",
    [
        "decompose",
        "reduce",
        "so3.distance",
        "cdist",
        "box_distance",
        "window",
        "foreground",
        "all pairs",
    ],
)
def test_a_function_that_reads_nothing_waits_once(name, rows):
    assert waits_of(CALLS[name], rows) == 1


def test_a_method_that_reads_nothing_waits_once(rows):
    factor = zono.sparse.cholesky(chain(len(rows)), device="cuda")
    assert waits_of(factor.solve, rows) == 1
    assert waits_of(lattice.Lattice(rows[:, :3]).filter, rows) == 1
    assert waits_of(so3.Index(rows[:, :4]).query, rows[:, 4:8]) == 1
    assert waits_of(voronoi.reconstruct, *voronoi.decompose(tensors(rows))) == 1


@pytest.mark.parametrize("name", ["gaussian_filter", "bilateral"])
def test_a_filter_also_waits_for_the_numbers_of_candidates_and_of_vertices(name, rows):
    assert waits_of(CALLS[name], rows) == 3


@pytest.mark.parametrize(
    "name", ["gaussian_filter", "Lattice", "decompose", "so3.distance", "dense_crf", "window"]
)
def test_a_backward_pass_does_not_wait(name, rows):
    leaf = rows.requires_grad_()
    result = (CALLS | IN_TRAINING)[name](leaf)
    before = _zono.count_waits()
    with torch.autograd.set_multithreading_enabled(False):  # The count is this thread's.
        result.sum().backward()
    assert _zono.count_waits() == before
    assert np.isfinite(leaf.grad.numpy(force=True)).all()


def test_a_transform_keeps_the_lattice_for_its_backward_pass(rows):
    gradients = torch.vmap(torch.func.grad(lambda item: CALLS["bilateral"](item).sum()))
    with torch.autograd.set_multithreading_enabled(False):
        assert waits_of(gradients, torch.stack([rows, rows / 2])) == 3
