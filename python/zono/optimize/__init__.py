"""Many small curve fits and minimisations at once."""

from zono.optimize._curve_fit import curve_fit
from zono.optimize._minimize import minimize, minimize_scalar
from zono.optimize._objective import Objective
from zono.optimize._result import STATUS_MESSAGES, FitResult, Result
from zono.optimize._scipy import chazan_miranker

__all__ = [
    "STATUS_MESSAGES",
    "FitResult",
    "Objective",
    "Result",
    "chazan_miranker",
    "curve_fit",
    "minimize",
    "minimize_scalar",
]
