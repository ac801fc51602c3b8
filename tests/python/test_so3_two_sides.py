"""A symmetry on each side of a rotation."""

import pickle

import numpy as np
import pytest

import reference_so3 as reference
from reference_so3 import TOLERANCE, clustered, uniform
from test_so3_index import check_nearest, check_radius, queries_for, table_of, turned_group
from zono.so3 import Index, cdist, distance, relative

PAIRS = {
    "cubes": ("O", "O"),
    "cube and hexagon": ("O", "D6"),
    "the most": ("I", "I"),
    "one axis": ("C4", "C6"),
    "only the other": (None, "T"),
    "turned": (turned_group("D4", float), "D3"),
}
every_pair = pytest.mark.parametrize(("symmetry", "other"), PAIRS.values(), ids=PAIRS)


def least_distance(p, q, right, left):
    images = (reference.product(h, reference.unit(q)) for h in reference.members(left))
    return np.min([reference.distance(p, image, symmetry=right) for image in images], axis=0)


@every_pair
def test_the_distance_is_the_least_over_both_groups(symmetry, other, device, dtype):
    q = uniform(12, 1)
    images = reference.product(reference.members(other)[-1], q[:6] + 1e-6 * uniform(6, 2))
    p, q = np.concatenate([images, uniform(6, 0)]).astype(dtype), q.astype(dtype)
    expected = least_distance(p[:, None], q, symmetry, other)
    for options in (
        {"symmetry": symmetry, "other_symmetry": other},
        {"symmetry": other, "other_symmetry": symmetry, "symmetry_side": "left"},
    ):
        for found in (
            distance(p[:, None], q, **options, device=device),
            cdist(p, q, **options, device=device),
        ):
            np.testing.assert_allclose(found, expected, 0, TOLERANCE[dtype])


def test_a_misorientation_does_not_depend_on_how_its_crystals_are_described(device, rng):
    a, b = uniform(50, 0), uniform(50, 1)
    same_a = reference.product(a, rng.choice(reference.members("D6"), 50))
    same_b = reference.product(b, rng.choice(reference.members("O"), 50))
    pair = relative(a, b), relative(same_a, same_b)
    assert distance(*pair, symmetry="O", other_symmetry="D6", device=device).max() < 1e-14


def test_the_gradient_is_that_of_the_nearest_image(device):
    torch = pytest.importorskip("torch")
    pair = [torch.tensor(uniform(9, seed), device=device, requires_grad=True) for seed in (0, 1)]
    assert torch.autograd.gradcheck(
        lambda p, q: distance(p, q, symmetry="O", other_symmetry="D3"), pair
    )


@every_pair
@pytest.mark.parametrize(("make", "side"), [(uniform, "right"), (clustered, "left")])
def test_the_index_names_each_row_once(symmetry, other, make, side, device, dtype):
    options = {"symmetry": symmetry, "other_symmetry": other, "symmetry_side": side}
    near_identity = np.array([0, 0, 0, 1]) + 0.01 * uniform(20, 5)
    borders = reference.members(other)[:20] + np.array([0, 0, 0, 1.0000001])
    rows = np.concatenate([make(900, 0), near_identity, borders]).astype(dtype)
    q = np.concatenate([queries_for(rows)[::5], borders[:5]]).astype(dtype)
    index, table = Index(rows[:-30], **options, device=device), table_of(q, rows, **options)
    index.add(rows[-30:])
    for k in (1, 5, 40):
        check_nearest(index, q, k, table)
    check_nearest(index, q[::20], len(rows), table[::20])
    check_radius(index, q, 0.1, table)
    check_radius(index, q[::20], np.pi, table[::20])


def test_the_nearest_of_many_rows(device):
    rows, q = np.float32(uniform(20_000, 0)), np.float32(uniform(200, 1))
    options = {"symmetry": "O", "other_symmetry": "O"}
    check_nearest(Index(rows, **options, device=device), q, 1, table_of(q, rows, **options))


def test_a_pickle_keeps_both_groups(device):
    index = Index(uniform(500, 0), symmetry="O", other_symmetry=reference.members("D3"))
    copy = pickle.loads(pickle.dumps(index))
    np.testing.assert_array_equal(copy.query(uniform(50, 1), 3), index.query(uniform(50, 1), 3))


@pytest.mark.parametrize("function", [distance, cdist, lambda p, _, **more: Index(p, **more)])
@pytest.mark.parametrize(
    ("other", "message"),
    [("C61", "limit of their product is 3600"), (np.ones((2, 3)), "other_symmetry must")],
)
def test_refuses(function, other, message):
    with pytest.raises(ValueError, match=message):
        function(uniform(2, 0), uniform(2, 1), symmetry="I", other_symmetry=other)
