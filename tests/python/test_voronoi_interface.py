"""Shapes, kinds of array, errors and gradients of the decomposition, and agd's conventions."""

import contextlib
import pickle
import time

import numpy as np
import pytest

import reference_voronoi as reference
import zono
from reference_voronoi import NUM_WEIGHTS, pack
from zono.compat.agd import Reconstruct, Selling, VoronoiDecomposition
from zono.voronoi import decompose, reconstruct, reduce

each_dimension = pytest.mark.parametrize("d", range(1, 7))


def assert_same(found, expected):
    for array, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(array, other, strict=True)


def fields(reduction):
    return reduction.basis, reduction.vertex, reduction.objective


@each_dimension
@pytest.mark.parametrize("batch", [(), (0,), (2, 0, 3), (2, 1, 33)])
def test_any_batch_packed_or_full(d, batch, dtype, device, rng):
    count = int(np.prod(batch))
    matrices = reference.random_matrices(rng, count, d).astype(dtype)
    weights, offsets = decompose(matrices, device=device)
    expected = weights.reshape(*batch, NUM_WEIGHTS[d]), offsets.reshape(*batch, NUM_WEIGHTS[d], d)
    matrices = matrices.reshape(*batch, d, d)
    assert_same(decompose(matrices, device=device), expected)
    assert_same(decompose(pack(matrices), packed=True, device=device), expected)
    np.testing.assert_allclose(reconstruct(*expected, device=device), matrices, atol=1e-5)

    reduction = reduce(pack(matrices), packed=True, device=device)
    assert [(array.shape, array.dtype) for array in fields(reduction)] == [
        ((*batch, d, d), np.int32),
        (batch, np.int64),
        (batch, dtype),
    ]
    assert_same(reduction.decompose(), expected)


def test_only_the_symmetric_part_counts(device, rng):
    matrices, skew = reference.random_matrices(rng, 50, 4), rng.uniform(0, 0.02, (50, 4, 4))
    roots = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    matrices += (skew - skew.swapaxes(1, 2)) * roots[:, None] * roots[:, :, None]
    symmetric = (matrices + matrices.swapaxes(1, 2)) / 2
    assert_same(decompose(matrices, device=device), decompose(symmetric, device=device))


def test_strides_byte_order_lists_and_integers(device):
    matrix = np.array([[3.0, 1, 0], [1, 4, -2], [0, -2, 5]])
    expected = decompose(np.stack([matrix] * 4), device=device)
    padded = np.zeros((4, 3, 6))
    padded[..., ::-2] = matrix
    repeated = np.broadcast_to(matrix, (4, 3, 3))
    for same in (
        padded[..., ::-2],
        repeated,
        repeated.astype(">f8"),
        repeated.astype(int),
        repeated.tolist(),
    ):
        assert_same(decompose(same, device=device), expected)
    assert decompose(matrix.astype(np.int8), device=device)[0].dtype == np.float32


@pytest.mark.parametrize("elsewhere", [False, True])
def test_every_kind_of_array(library, elsewhere, device, rng):
    options = {"device": device} if elsewhere else {}
    matrices = reference.random_matrices(rng, 70, 5).astype(np.float32)
    weights, offsets = decompose(library.array(matrices), **options)
    assert_same(map(library.numpy, (weights, offsets)), decompose(matrices))
    np.testing.assert_allclose(
        library.numpy(reconstruct(weights, offsets, **options)), matrices, atol=1e-5
    )
    reduction = reduce(library.array(matrices), **options)
    for found, expected in zip(fields(reduction), fields(reduce(matrices)), strict=True):
        np.testing.assert_array_equal(library.numpy(found), expected)
    assert_same(map(library.numpy, reduction.decompose()), decompose(matrices))

    first = matrices.transpose(1, 2, 0)
    found = VoronoiDecomposition(library.array(first), np.int8, steps="Split", **options)
    assert_same(map(library.numpy, found), VoronoiDecomposition(first, np.int8, steps="Split"))
    np.testing.assert_allclose(library.numpy(Reconstruct(*found[3:], **options)), first, atol=1e-5)


def test_a_reduction_outlives_its_input_and_pickles(device, rng):
    matrices = reference.random_matrices(rng, 5, 6)
    expected, reduction = decompose(matrices), reduce(matrices, device=device)
    matrices[:] = 0
    assert_same(pickle.loads(pickle.dumps(reduction)).decompose(), expected)


def not_definite(d):
    """Negative, zero, indefinite and singular matrices."""
    cases = [-np.eye(d), np.zeros((d, d)), np.diag([1.0] * (d - 1) + [0])]
    for block in (
        [[1, 2], [2, 1]],
        [[1, 1], [1, 1]],
        [[1e-30, 1e30], [1e30, 1e-30]],
        [[9, 3000], [3000, 1e6]],
        np.outer([1, 2], [1, 2]) * 1e-9,
    ):
        if d > 1:
            cases.append(np.eye(d))
            cases[-1][-2:, -2:] = block
    factor = np.random.default_rng(d).integers(-99, 99, (d, d - 1))
    return [*cases, factor @ factor.T]


@each_dimension
@pytest.mark.parametrize("function", [decompose, reduce])
def test_the_first_matrix_that_is_not_definite_is_named(d, function, dtype, device, rng):
    good = reference.random_matrices(rng, 600, d).astype(dtype).reshape(2, 300, d, d)
    for bad in not_definite(d):
        matrices = good.copy()
        matrices[1, [7, 290]] = bad
        with pytest.raises(zono.NotPositiveDefiniteError, match=r"matrices\[1, 7\] ") as caught:
            function(matrices, device=device)
        assert pickle.loads(pickle.dumps(caught.value)).index == 307
    assert_same(decompose(good, device=device), decompose(good))


@pytest.mark.parametrize("d", range(2, 7))
def test_singular_but_for_rounding(d, device, rng):
    for factor in rng.normal(size=(50, d, d - 1)):
        with pytest.raises(zono.NotPositiveDefiniteError, match="singular"):
            decompose(factor @ factor.T, device=device)


@each_dimension
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_entry_that_is_not_finite_is_named(d, bad, dtype, device):
    for i, j in np.ndindex(d, d):
        matrices = np.tile(np.eye(d, dtype=dtype), (40, 1, 1))
        matrices[33:, i, j] = bad
        with pytest.raises(ValueError, match=rf"matrices\[33, {i}, {j}\] is {bad}"):
            decompose(matrices, device=device)
    with pytest.raises(ValueError, match=r"matrices\[0\] is"):
        decompose([bad] * (d * (d + 1) // 2), packed=True, device=device)


@pytest.mark.parametrize("d", range(2, 7))
def test_beyond_the_promised_condition_it_is_right_or_refused(d, dtype, device, rng):
    units = 10.0 ** rng.uniform(-9, 9, (60, d, 1))
    graded = reference.random_matrices(rng, 60, d) * (units * units.swapaxes(1, 2))
    conditions = np.geomspace(1e7, 1e18, 12)
    rotated = [reference.conditioned_matrices(rng, 5, d, condition) for condition in conditions]
    solved = 0
    for matrix in np.concatenate([graded, *rotated]).astype(dtype)[:, None]:
        with contextlib.suppress(ValueError):
            weights, offsets = decompose(matrix, device=device)
            reference.assert_optimal(matrix, weights, offsets, reduce(matrix, device=device))
            solved += 1
    assert solved >= 3


@each_dimension
def test_random_bits_end_in_a_result_or_an_error(d, dtype, device, rng):
    matrices = np.frombuffer(rng.bytes(3000 * d * d * 8), dtype).reshape(-1, d, d).copy()
    diagonal = np.arange(d)
    matrices[:, diagonal, diagonal] = np.abs(matrices[:, diagonal, diagonal])
    with pytest.raises(ValueError, match=r"matrices\["):
        decompose(matrices, device=device)
    assert decompose(np.eye(d), device=device)[0].sum() == d


@pytest.mark.parametrize("d", range(2, 7))
def test_an_offset_past_the_limit(d, device):
    matrix = np.eye(d)
    matrix[:2, :2] = [[2.0**-70, 2.0**-36], [2.0**-36, 1]]
    with pytest.raises(ValueError, match=r"matrices\[1\] is too ill-conditioned.*2\^31 - 1"):
        decompose([np.eye(d), matrix], device=device)


def test_an_objective_that_overflows(device):
    matrix = np.eye(3, dtype=np.float32) * np.float32(3e38)
    assert decompose(matrix, device=device)[0].max() == matrix.max()
    with pytest.raises(ValueError, match="objective of matrices overflows"):
        reduce(matrix, device=device)


@pytest.mark.parametrize("function", [decompose, reduce])
def test_wrong_shapes_and_types(function, device):
    for shape in [(), (3,), (2, 3), (7, 7), (5, 0, 0), (0, 7, 7)]:
        with pytest.raises(ValueError, match=r"\(\.\.\., d, d\) with d from 1 to 6"):
            function(np.ones(shape), device=device)
    for shape in [(), (4,), (2, 2), (28,), (0,)]:
        with pytest.raises(ValueError, match=r"packed matrices .* d from 1 to 6"):
            function(np.ones(shape), packed=True, device=device)
    with pytest.raises(TypeError, match="real numbers"):
        function(np.eye(2, dtype=complex), device=device)

    start = time.perf_counter()
    with pytest.raises(MemoryError):
        function(np.broadcast_to(np.eye(3), (10**12, 3, 3)), device=device)
    assert time.perf_counter() - start < 2


def test_reconstruct_refuses_bad_stencils(device):
    weights, offsets = np.ones((4, 3)), np.ones((4, 3, 2), int)
    for pair in [
        (weights[:, :2], offsets),
        (weights[:3], offsets),
        (weights, offsets[0, 0]),
        (1.0, offsets),
    ]:
        with pytest.raises(
            ValueError, match=r"(weights|offsets) (must have shape \(\.\.\., |.* do not broadcast)"
        ):
            reconstruct(*pair, device=device)
    for bad in (2**31, 0.5, np.nan):
        with pytest.raises(ValueError, match=r"offsets\[0, 0, 1\] is .* must be an integer"):
            reconstruct(weights, offsets * [1, bad], device=device)
    with pytest.raises(ValueError, match=r"weights\[0, 2\] is inf"):
        reconstruct(weights * [1, 1, np.inf], offsets, device=device)
    with pytest.raises(ValueError, match="overflows"):
        reconstruct(weights * 1e308, offsets, device=device)
    with pytest.raises(TypeError, match="offsets must hold real numbers"):
        reconstruct(weights, offsets * 1j, device=device)


@each_dimension
@pytest.mark.parametrize("packed", [False, True])
def test_gradcheck(d, packed, device, rng):
    torch = pytest.importorskip("torch")
    matrices = reference.random_matrices(rng, 3, d)
    given = torch.tensor(pack(matrices) if packed else matrices, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda m: decompose(m, packed=packed)[0], given, eps=1e-7)


@each_dimension
def test_the_gradient_at_every_form_and_at_ties(d, dtype, device, rng):
    """The weights are linear in the matrix, and their sum's gradient is half the perfect form."""
    torch = pytest.importorskip("torch")
    forms = range(len(reference.EXCEPTIONS[d]))
    parts = [
        reference.in_cone(rng, d, v, rng.random((50, len(reference.minimal_vectors(d, v)))))
        for v in forms
    ]
    matrices = np.concatenate([*parts, reference.tied_matrices(rng, 50, d)]).astype(dtype)
    given = torch.tensor(matrices, device=device, requires_grad=True)
    weights, offsets = decompose(given)
    assert not offsets.requires_grad

    reduction = reduce(matrices)
    perfect = (
        reduction.basis.swapaxes(1, 2)
        @ reference.perfect_forms(d)[reduction.vertex]
        @ reduction.basis
    )
    (of_sum,) = torch.autograd.grad(weights.sum(), given, retain_graph=True)
    np.testing.assert_allclose(of_sum.cpu(), perfect / 2, atol=1e-9)

    grad = torch.tensor(rng.integers(-4, 5, weights.shape) * 12, dtype=weights.dtype, device=device)
    (found,) = torch.autograd.grad(weights, given, grad)
    terms = found.double() * given.detach()
    excess = terms.sum((1, 2)) - (grad.double() * weights.detach()).sum(1)
    scale = terms.abs().sum((1, 2)) + grad.abs().max() * weights.detach().sum(1)
    assert (excess.abs() <= 4 * np.finfo(dtype).eps * scale).all()


def test_compiled_and_transformed(device, rng):
    torch = pytest.importorskip("torch")
    given = torch.tensor(reference.random_matrices(rng, 9, 4), device=device, requires_grad=True)

    def loss(matrices):
        weights, offsets = decompose(matrices)
        return (weights**2 * offsets.abs().sum(-1)).sum()

    (expected,) = torch.autograd.grad(loss(given), given)
    torch.testing.assert_close(torch.func.grad(loss)(given), expected)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(given), given)[0], expected)
    torch.library.opcheck(torch.ops.zono.decompose, (given, False, None, True))
    for function in (loss, compiled):
        with pytest.raises(zono.NotPositiveDefiniteError):
            function(-given)


def test_the_other_functions_refuse_gradients():
    torch = pytest.importorskip("torch")
    matrix = torch.eye(2, requires_grad=True)
    for call in (reduce, VoronoiDecomposition, lambda m: reconstruct(*decompose(m))):
        with pytest.raises(TypeError, match="detach"):
            call(matrix)


@each_dimension
@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
def test_agd_has_geometry_first(d, shape, dtype, device, rng):
    matrices = (
        reference.random_matrices(rng, int(np.prod(shape)), d).astype(dtype).reshape(*shape, d, d)
    )
    weights, offsets = decompose(matrices)
    basis, vertex, objective = fields(reduce(matrices))
    both = np.moveaxis(weights, -1, 0), np.moveaxis(offsets, (-1, -2), (0, 1))
    single = np.moveaxis(basis, (-2, -1), (0, 1)).astype(dtype), vertex.astype(np.int32), objective

    full, flat = np.moveaxis(matrices, (-2, -1), (0, 1)), np.moveaxis(pack(matrices), -1, 0).copy()
    for steps, expected in {"Both": both, "Single": single, "Split": single + both}.items():
        assert_same(VoronoiDecomposition(full, steps=steps, device=device), expected)
        found = VoronoiDecomposition(flat, np.int32, True, 64, {}, steps, 1e-3, "gpu", device)
        assert_same(found, expected)
        assert all(array.flags.c_contiguous for array in found)
    np.testing.assert_array_equal(flat, np.moveaxis(pack(matrices), -1, 0))
    np.testing.assert_allclose(Reconstruct(*both, device=device), full, atol=1e-5)


def test_agds_wrapper_and_selling(rng):
    m = np.moveaxis(reference.random_matrices(rng, 5, 3), 0, -1)
    weights, offsets = VoronoiDecomposition(m)
    assert VoronoiDecomposition.default_mode is None
    for found in (VoronoiDecomposition(m, "gpu_transfer"), Selling.Decomposition(m)):
        np.testing.assert_array_equal(found[0], weights)
        np.testing.assert_array_equal(found[1], offsets)
    assert VoronoiDecomposition(m, "int8")[1].dtype == np.int8
    with pytest.raises(NotImplementedError, match="smooth=True"):
        VoronoiDecomposition(m, smooth=True)
    with pytest.raises(NotImplementedError, match="sb="):
        Selling.Decomposition(m, sb=offsets)
    with pytest.raises(ValueError, match="up to 3"):
        Selling.Decomposition(np.eye(4))


def test_agd_types(device):
    matrix = np.array([[1, 1000], [1000, 1000001]], np.float32)
    weights, offsets = VoronoiDecomposition(matrix, np.int16, retry64_tol=0, device=device)
    assert (weights.dtype, offsets.dtype) == (np.float64, np.int16)
    np.testing.assert_array_equal(Reconstruct(weights, offsets, device=device), matrix)
    for narrow in (np.int8, np.uint8):
        with pytest.raises(ValueError, match=f"does not fit {narrow.__name__}"):
            VoronoiDecomposition(matrix, narrow, device=device)
    with pytest.raises(ValueError, match="steps must be"):
        VoronoiDecomposition(matrix, steps="both")
    with pytest.raises(ValueError, match=r"m must have shape \(d, d, \*shape\)"):
        VoronoiDecomposition(np.ones((5, 2, 2)))
