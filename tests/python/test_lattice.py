"""The filter against its definition."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from on_lattice import gaussian_filter
from reference import Reference, assert_close, exact_filter, gaussian_scale, locate
from zono.lattice import Lattice


def cloud(rng, n, d, c=3, dtype=np.float64):
    """Dense enough in any dimension that vertices have neighbours."""
    spread = 3 if d < 4 else 3 / d
    return rng.normal(size=(n, c)).astype(dtype), rng.normal(0, spread, (n, d)).astype(dtype)


def test_reference_gives_the_documented_example():
    keys, weights, _ = locate(np.array([[0.3, -1.2]]))
    assert keys.tolist() == [[[0, -3, 3], [-2, -2, 4], [-1, -1, 2]]]
    np.testing.assert_allclose(weights, [[0.346410, 0.026795, 0.626795]], atol=1e-6)
    assert [round(gaussian_scale(d), 4) for d in (1, 5, 16)] == [0.7236, 1.3744, 2.9814]


@pytest.mark.parametrize("d", range(1, 17))
def test_every_dimension(device, dtype, rng, d):
    values, positions = cloud(rng, 501, d, dtype=dtype)
    reference = Reference(positions)
    assert Lattice(positions, device=device).num_vertices == reference.num_vertices
    for normalize in (True, False):
        result = gaussian_filter(values, positions, normalize=normalize, device=device)
        assert result.dtype == dtype
        assert_close(result, reference.filter(values, normalize))


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7, 8, 21, 31, 32, 33, 70, 1100])
@pytest.mark.parametrize("normalize", [True, False])
def test_any_number_of_channels(device, dtype, rng, channels, normalize):
    values, positions = cloud(rng, 300, 3, channels, dtype)
    result = gaussian_filter(values, positions, normalize=normalize, device=device)
    assert_close(result, Reference(positions).filter(values, normalize))


@pytest.mark.parametrize("d", [1, 2, 3, 5, 8, 16])
@pytest.mark.parametrize("step", [1, 0.5, 1.5])
def test_points_on_faces_break_ties_as_defined(device, rng, d, step):
    positions = step * rng.integers(-2, 3, (400, d)) * (rng.random((400, d)) < 0.6)
    values = rng.normal(size=(400, 2))
    reference = Reference(positions)
    assert Lattice(positions, device=device).num_vertices == reference.num_vertices
    assert_close(gaussian_filter(values, positions, device=device), reference.filter(values))


@pytest.mark.parametrize(
    ("d", "extent"), [(1, 1e7), (2, 1e7), (3, 1e7), (5, 1e4), (16, 50), (16, 1e7)]
)
def test_clusters_far_apart_need_wide_keys(device, rng, d, extent):
    values, positions = cloud(rng, 600, d)
    positions += rng.choice([20 - extent, 0, extent - 20], (6, d))[rng.integers(0, 6, 600)]
    queries = positions[::3] + rng.normal(0, 0.1, (200, d))
    result = gaussian_filter(values, positions, queries=queries, device=device)
    assert_close(result, Reference(positions, queries).filter(values))


@pytest.mark.parametrize("d", [1, 3, 9])
def test_keys_hold_a_box_of_any_length(device, rng, d):
    """Whenever a box just fills the bits of a field, its two ends must stay apart."""
    for axis in {0, d // 2, d - 1}:
        for length in range(36):
            line = np.outer(np.linspace(0, length, 60), np.eye(d)[axis])
            queries = np.outer(np.linspace(-9, length + 9, 99), np.eye(d)[axis])
            values = rng.normal(size=(60, 1))
            lattice = Lattice(line, support=line[:0], device=device)  # Support makes the box tight.
            expected = Reference(line, queries).filter(values, normalize=False)
            assert_close(lattice.filter(values, queries=queries, normalize=False), expected)


@pytest.mark.parametrize("length", [215, 221, 300, 441, 442, 600])
def test_points_at_the_edge_of_the_guessed_box(device, rng, length):
    along = np.linspace(-length, length, 1500)
    for axis in (0, 6):
        line = np.outer(along, np.eye(7)[axis])
        values = rng.normal(size=(1500, 1))
        result = gaussian_filter(values, line, queries=1.02 * line, device=device)
        assert_close(result, Reference(line, 1.02 * line).filter(values))


def test_many_tiles(device, dtype, rng):
    values, positions = cloud(rng, 70_001, 4, dtype=dtype)
    assert_close(
        gaussian_filter(values, positions, device=device), Reference(positions).filter(values)
    )


@pytest.mark.parametrize("d", [1, 2, 5, 9, 16])
@pytest.mark.parametrize("normalize", [True, False])
def test_queries_and_support(device, dtype, rng, d, normalize):
    values, positions = cloud(rng, 300, d, dtype=dtype)
    queries = 1.5 * cloud(rng, 400, d, dtype=dtype)[1]
    result = gaussian_filter(values, positions, queries=queries, normalize=normalize, device=device)
    assert_close(result, Reference(positions, queries).filter(values, normalize))

    lattice = Lattice(positions, support=queries, device=device)
    reference = Reference(positions, queries, support=queries)
    assert lattice.num_vertices == reference.num_vertices
    result = lattice.filter(values, queries=queries, normalize=normalize)
    assert_close(result, reference.filter(values, normalize))


def test_far_queries_get_zero_and_never_wrap_onto_vertices(device, rng):
    values, positions = cloud(rng, 200, 2)
    along = np.concatenate([np.arange(-3000, 3000, 0.37), [1e7, -1e7]])
    queries = np.concatenate([np.outer(along, [1, 0]), np.outer(along, [0, 1])])
    result = gaussian_filter(values, positions, queries=queries, device=device)
    assert_close(result, Reference(positions, queries).filter(values))
    assert not result[np.abs(queries).max(axis=1) > 20].any()


@pytest.mark.parametrize(
    ("values_batch", "positions_batch", "queries_batch"),
    [
        ((3,), (3,), None),
        ((3,), (), None),
        ((), (3,), None),
        ((2, 1), (3,), None),
        ((2, 3, 2), (3, 1), None),
        ((), (), (3,)),
        ((2, 1), (), (2, 3)),
        ((2, 3), (2, 1), ()),
        ((1,), (), (1, 1)),
    ],
)
def test_batches_broadcast(device, rng, values_batch, positions_batch, queries_batch):
    values = rng.normal(size=(*values_batch, 45, 2))
    positions = rng.normal(size=(*positions_batch, 45, 3))
    queries = None if queries_batch is None else rng.normal(size=(*queries_batch, 17, 3))
    batch = np.broadcast_shapes(values_batch, positions_batch, queries_batch or ())

    def item(array, index):
        return None if array is None else np.broadcast_to(array, batch + array.shape[-2:])[index]

    expected = [
        Reference(item(positions, i), item(queries, i)).filter(item(values, i))
        for i in np.ndindex(batch)
    ]
    expected = np.reshape(expected, (*batch, -1, 2))
    assert_close(gaussian_filter(values, positions, queries=queries, device=device), expected)
    assert_close(Lattice(positions, device=device).filter(values, queries=queries), expected)


def test_vertices_are_summed_over_a_batch_of_small_items(device, rng):
    positions = rng.normal(size=(700, 3, 2))
    expected = sum(Reference(item).num_vertices for item in positions)
    assert Lattice(positions, device=device).num_vertices == expected


@pytest.mark.parametrize(
    ("values", "positions", "queries", "result"),
    [
        ((0, 3), (0, 2), None, (0, 3)),
        ((0, 3), (0, 2), (4, 2), (4, 3)),
        ((5, 3), (5, 2), (0, 2), (0, 3)),
        ((5, 0), (5, 2), None, (5, 0)),
        ((0, 5, 3), (0, 5, 2), None, (0, 5, 3)),
        ((0, 5, 3), (5, 2), None, (0, 5, 3)),
        ((2, 0, 3), (2, 0, 2), (2, 4, 2), (2, 4, 3)),
    ],
)
def test_empty_input(device, values, positions, queries, result):
    queries = None if queries is None else np.ones(queries)
    out = gaussian_filter(np.ones(values), np.ones(positions), queries=queries, device=device)
    np.testing.assert_array_equal(out, np.zeros(result), strict=True)


def test_a_lattice_keeps_its_own_positions_and_widens_for_float64(device, rng):
    values, positions = cloud(rng, 200, 3)
    positions = positions.astype(np.float32)
    reference = Reference(positions)
    lattice = Lattice(positions, device=device)
    positions[:] = 0
    for precision in (np.float32, np.float64, np.float32):
        result = lattice.filter(values.astype(precision))
        assert result.dtype == precision
        assert_close(result, reference.filter(values))
    for clone in (pickle.loads(pickle.dumps(lattice)), copy.deepcopy(lattice)):
        assert clone.device == lattice.device
        assert_close(clone.filter(values), reference.filter(values))


@pytest.mark.parametrize(("d", "median"), [(1, 1.0), (2, 0.999), (3, 0.997)])
def test_approximates_the_gaussian(device, rng, d, median):
    positions = rng.normal(0, 3, (100_000, d))
    ones = np.ones((100_000, 1))
    result = gaussian_filter(ones, positions, normalize=False, device=device)
    ratio = result[:200] / exact_filter(ones, positions, positions[:200], normalize=False)
    assert np.median(ratio) == pytest.approx(median, abs=0.01)


@given(st.integers(1, 16), st.integers(1, 300), st.floats(0.01, 1e4), st.integers(0, 2**32))
def test_invariants(device, d, n, spread, seed):
    rng = np.random.default_rng(seed)
    positions = rng.normal(0, spread, (n, d))
    values = np.column_stack([rng.normal(size=n), np.full(n, 7.0)])
    result = gaussian_filter(values, positions, device=device)
    assert_close(result, Reference(positions).filter(values))
    assert_close(result[:, 1], values[:, 1])
    assert values[:, 0].min() - 1e-12 <= result[:, 0].min()
    assert result[:, 0].max() <= values[:, 0].max() + 1e-12
    order = rng.permutation(n)
    assert_close(gaussian_filter(values[order], positions[order], device=device), result[order])
