"""`zono.compat.sksparse.cholmod`, against dense algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import zono
from sparse_matrices import random_graph, with_signs
from zono.compat.sksparse import cholmod

MATRIX = sp.csc_matrix(random_graph(np.random.default_rng(0), 40, 70))
SIGNED = sp.csc_matrix(with_signs(np.random.default_rng(0), MATRIX))


def assert_factors(factor, dense):
    lower, diagonal = factor.L_D()
    order = factor.P()
    assert_allclose((lower * diagonal * lower.T).toarray(), dense[order][:, order], atol=1e-10)


@pytest.mark.parametrize("matrix", [MATRIX, SIGNED], ids=["definite", "quasi-definite"])
@pytest.mark.parametrize("kind", ["vector", "dense", "sparse"])
def test_every_solve(matrix, kind, rng):
    factor = cholmod.cholesky(sp.tril(matrix, format="csc"))
    assert_factors(factor, matrix.toarray())
    lower, diagonal = (each.toarray() for each in factor.L_D())
    assert_array_equal(factor.LD().toarray(), np.tril(lower, -1) + diagonal)
    permutation = np.eye(40)[factor.P()]
    b = rng.standard_normal(40 if kind == "vector" else (40, 3))
    for method, system in [
        (factor, matrix.toarray()),
        (factor.solve_LDLt, lower @ diagonal @ lower.T),
        (factor.solve_LD, lower @ diagonal),
        (factor.solve_DLt, diagonal @ lower.T),
        (factor.solve_L, lower),
        (factor.solve_Lt, lower.T),
        (factor.solve_D, diagonal),
        (factor.apply_P, permutation.T),
        (factor.apply_Pt, permutation),
    ]:
        x = method(sp.csc_array(b)).toarray() if kind == "sparse" else method(b)
        assert_allclose(system @ x, b, atol=1e-9)
    assert_allclose(factor.slogdet(), np.linalg.slogdet(matrix.toarray()))
    assert factor.det() == pytest.approx(np.linalg.det(matrix.toarray()))
    assert_allclose((factor.inv() * matrix).toarray(), np.eye(40), atol=1e-9)


def test_the_l_of_cholesky_needs_a_definite_matrix(rng):
    factor, b = cholmod.cholesky(MATRIX, ordering_method="natural"), rng.standard_normal(40)
    expected = np.linalg.cholesky(MATRIX.toarray())
    assert_allclose(factor.L().toarray(), expected, atol=1e-12)
    assert_allclose(expected @ factor.solve_L(b, use_LDLt_decomposition=False), b)
    assert_allclose(expected.T @ factor.solve_Lt(b, use_LDLt_decomposition=False), b)
    signed = cholmod.cholesky(SIGNED)
    for use in (signed.L, lambda: signed.solve_L(b, False), lambda: signed.solve_Lt(b, False)):
        with pytest.raises(cholmod.CholmodNotPositiveDefiniteError):
            use()


def test_new_values_keep_the_order(rng):
    wide = sp.random(40, 25, 0.1, "csc", rng=rng)
    gram, eye = (wide * wide.T).toarray(), np.eye(40)
    assert_factors(cholmod.cholesky_AAt(wide, beta=2), gram + 2 * eye)
    assert_factors(cholmod.analyze_AAt(wide).cholesky_AAt(wide, 3), gram + 3 * eye)
    analysis = cholmod.analyze(MATRIX)
    factor = analysis.cholesky(MATRIX, beta=1)
    kept = factor.copy()
    factor.update_inplace(wide)
    assert_factors(factor, MATRIX.toarray() + eye + gram)
    assert_factors(kept, MATRIX.toarray() + eye)
    factor.update_inplace(wide, subtract=True)
    assert_factors(factor, MATRIX.toarray() + eye)
    kept.cholesky_AAt_inplace(wide, 1)
    assert_factors(kept, gram + eye)
    assert_array_equal(factor.P(), analysis.P())


def test_every_error_is_a_cholmod_error():
    for use in (
        lambda: cholmod.cholesky(MATRIX.toarray()),
        lambda: cholmod.cholesky(MATRIX[:5]),
        lambda: cholmod.cholesky(MATRIX * 1j),
        lambda: cholmod.cholesky(sp.triu(MATRIX, format="csc")),
        lambda: cholmod.cholesky(MATRIX, mode="fast"),
        lambda: cholmod.analyze(MATRIX, ordering_method="rcm"),
        lambda: cholmod.analyze(MATRIX)(np.ones(40)),
        lambda: cholmod.cholesky(MATRIX)(np.ones(41)),
        lambda: cholmod.cholesky(MATRIX).update_inplace(MATRIX[:5]),
    ):
        with pytest.raises(cholmod.CholmodError):
            use()
    with pytest.raises(zono.NotPositiveDefiniteError) as raised:
        cholmod.cholesky(sp.csc_matrix([[1.0, 2], [2, 1]]), ordering_method="natural")
    assert isinstance(raised.value, cholmod.CholmodError)
    assert raised.value.column == 1
    with pytest.warns(cholmod.CholmodTypeConversionWarning):
        cholmod.cholesky(MATRIX.tocsr())
