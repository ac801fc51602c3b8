"""Sparse symmetric systems: Cholesky and LDL factors, their inverses, and conjugate gradients.

A matrix is any sparse one of SciPy, CuPy or PyTorch. Its entries come in any order, and duplicates
add up. All arithmetic is in float64, and one device gives the same bits on every run.
"""

from zono.sparse._factor import Analysis, Factor, analyze, cholesky, ldl
from zono.sparse._solve import solve

__all__ = ["Analysis", "Factor", "analyze", "cholesky", "ldl", "solve"]

# Pickles name them so.
Analysis.__module__ = Factor.__module__ = __name__
