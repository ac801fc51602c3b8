"""Deferred errors, on every device."""

import re
import threading

import numpy as np
import pytest

import zono
from calls import chain
from reference_sparse import dirichlet
from samples import SAMPLES, every_queued
from zono import _zono

torch = pytest.importorskip("torch")

GOOD, ZERO = [0.0, 0, 0, 1], [0.0, 0, 0, 0]


def check_deferral(function, arrays, bad_value=np.nan, has_items=True):
    """Spoils the second item of the first array."""
    good = function(*arrays)
    arrays[0][1].view(-1)[-1] = bad_value
    with pytest.raises(ValueError, match=r"\[1") as eager:
        function(*arrays)
    with pytest.raises(eager.type, match=re.escape(str(eager.value))), zono.deferred_errors():  # noqa: PT012
        before = _zono.count_waits()
        found = function(*arrays)
        waits = _zono.count_waits() - before
    assert waits == 0
    assert not found[0][1].isfinite().all()
    for one, other in zip(found, good, strict=True) if has_items else ():
        torch.testing.assert_close((one[0], one[2:]), (other[0], other[2:]))
    return found


@every_queued
def test_a_bad_item_spoils_itself_and_raises_later(sample, device):
    arrays = [torch.tensor(each, device=device) for each in sample.arrays()]
    check_deferral(sample.results, arrays, has_items=sample.has_items)


@pytest.mark.parametrize("d", [2, 3, 4, 6])
@pytest.mark.parametrize("entry", [(-1, -1), (0, 1)], ids=["indefinite", "asymmetric"])
def test_a_matrix_that_is_refused_has_no_weights(d, entry, device):
    matrices = torch.eye(d, device=device).repeat(70, 1, 1)
    matrices[1][entry] = -0.5
    with pytest.raises(ValueError, match=r"matrices\[1\] is not"), zono.deferred_errors():
        weights, _ = zono.voronoi.decompose(matrices)
    assert weights[1].isnan().all()
    assert weights[2:].sum() == 68 * d


def test_methods(device, rng):
    rows = torch.tensor(rng.normal(size=(5, 1100, 4)), device=device)
    lattice, index = zono.lattice.Lattice(rows[0]), zono.so3.Index(rows[0])
    check_deferral(lambda values: (lattice.filter(values),), [rows.clone()])
    for k in (1, 1050):
        _, indices = check_deferral(lambda q, k=k: index.query(q, k), [rows[:, 0].clone()])
        assert 0 <= indices.min() <= indices.max() <= len(index)
    factor, sides = zono.sparse.cholesky(chain(1100), device=device), rows[:, :, 0].T.clone()
    expected = factor.solve(sides)
    sides[7, 1] = torch.inf
    with pytest.raises(ValueError, match=r"B\[7, 1\] is inf"), zono.deferred_errors():
        found = factor.solve(sides)
    assert not found[:, 1].isfinite().all()
    torch.testing.assert_close(found[:, 2:], expected[:, 2:])


@pytest.mark.parametrize("half", [None, "forward", "backward"])
def test_a_solve_ends_on_the_nan_by_which_it_marks_what_is_still_to_come(half, device):
    factor = zono.sparse.cholesky(dirichlet(60, 60), device=device)
    sides = torch.full((3600,), 0x7FF4_9E37_79B9_7F4A, device=device).view(torch.float64)
    with pytest.raises(ValueError, match=r"B\[0\] is nan"), zono.deferred_errors():
        found = factor.solve(sides, half=half)
    assert found.isnan().all()


def test_pose_matrices_and_lists_need_no_wait(device):
    poses = torch.eye(4, device=device).repeat(2, 1, 1)
    with pytest.raises(ValueError, match="pose matrices"), zono.deferred_errors():  # noqa: PT012
        before = _zono.count_waits()
        zono.so3.distance(poses, GOOD, symmetry="I")
        waits = _zono.count_waits() - before
    assert waits == 0


def test_the_first_error_is_kept_however_many_calls_follow(device):
    good, zero = torch.tensor([GOOD, ZERO], device=device)
    with pytest.raises(ValueError, match=r"q\[0\] is 0"), zono.deferred_errors():  # noqa: PT012
        zono.so3.distance(good, zero)
        for _ in range(5000):
            zono.so3.distance(good, good)
        zono.so3.distance(zero, good)
    zono.raise_deferred()


def test_only_the_outermost_block_raises_and_not_over_another_exception(device):
    zero, reached = torch.tensor(ZERO, device=device), []
    with pytest.raises(ValueError, match="all zero"), zono.deferred_errors():  # noqa: PT012
        with zono.deferred_errors():
            zono.so3.distance(zero, zero)
        reached.append(True)
    assert reached
    with pytest.raises(KeyError), zono.deferred_errors():  # noqa: PT012
        zono.so3.distance(zero, zero)
        raise KeyError
    zono.raise_deferred()


def test_shapes_functions_that_wait_and_other_threads_raise_at_once(device):
    zero, errors = torch.tensor(ZERO, device=device), []

    def elsewhere():
        with pytest.raises(ValueError, match="all zero") as error:
            zono.so3.distance(zero, zero)
        errors.append(error)

    with zono.deferred_errors():
        with pytest.raises(ValueError, match="q must have shape"):
            zono.so3.distance(zero, zero[:3])
        with pytest.raises(ValueError, match="positions"):
            SAMPLES["gaussian_filter"].function(zero[None], zero[None] / 0)
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
    assert len(errors) == 1
