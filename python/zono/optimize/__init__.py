"""Many small minimisations at once, from function values alone."""

from zono.optimize._minimize import minimize, minimize_scalar
from zono.optimize._objective import Objective
from zono.optimize._result import STATUS_MESSAGES, Result
from zono.optimize._scipy import chazan_miranker

__all__ = [
    "STATUS_MESSAGES",
    "Objective",
    "Result",
    "chazan_miranker",
    "minimize",
    "minimize_scalar",
]
