"""The formula of `zono fit`. Python's parser reads it, but only what is listed here is done."""

import ast
import functools
import importlib
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_UNARY = """abs sign floor square sqrt cbrt exp exp2 expm1 log log2 log10 log1p sinc sin cos tan
arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"""
_SPECIAL = {"erf": 1, "erfc": 1, "erfcx": 1, "expit": 1, "i0e": 1, "voigt_profile": 3}
_ARITIES = (
    dict.fromkeys(_UNARY.split(), 1)
    | dict.fromkeys(["minimum", "maximum", "logaddexp", "hypot", "arctan2"], 2)
    | {"where": 3, "clip": 3}
    | _SPECIAL
)
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Invert: np.logical_not,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}

_MOST_CHARACTERS = 10_000

Term = Callable[[Sequence[Any]], Any]
"""Of x and then the parameters."""


def model_of(text: str, parameters: Sequence[str]) -> Callable[..., Any]:
    """Raises `ValueError` with the cause."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"has more than {_MOST_CHARACTERS} characters")
    # The parser does this to the names that it reads.
    names = [unicodedata.normalize("NFKC", name) for name in parameters]
    for name in names:
        if name in ("x", "pi") or name in _ARITIES or names.count(name) > 1:
            raise ValueError(f"{name!r} has another meaning, and cannot name a parameter")
    reader = _Reader(["x", *names])
    try:
        term = reader.read(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(f"is no expression: {error.msg}") from None
    except (RecursionError, MemoryError, OverflowError):
        raise ValueError("is nested too deeply, or has too large a number") from None
    if unused := [name for name in names if name not in reader.used]:
        raise ValueError(f"lacks the parameter {unused[0]!r} of --p0")

    def model(*values: Any) -> Any:
        with np.errstate(all="ignore"):
            return term(values)

    return model


class _Reader:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        self.used: set[str] = set()

    def read(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                number = float(value)
                return lambda _: number
            case ast.Name(id=name):
                return self._named(name)
            case ast.BinOp(op=ast.BitXor()):
                raise ValueError("has ^, but a power is written **")
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _applied(_OPERATORS[type(operator)], self.read(left), self.read(right))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _applied(_OPERATORS[type(operator)], self.read(operand))
            case ast.Compare(left, operators, others) if {*map(type, operators)} <= {*_OPERATORS}:
                pairs = itertools.pairwise(map(self.read, [left, *others]))
                tests = map(
                    lambda each, pair: _applied(_OPERATORS[type(each)], *pair), operators, pairs
                )
                return functools.reduce(functools.partial(_applied, np.logical_and), tests)
            case ast.Call(ast.Name(id=name), arguments, keywords=[]):
                return _applied(_function(name, len(arguments)), *map(self.read, arguments))
        raise ValueError(f"may not have {ast.unparse(node)!r:.60}")

    def _named(self, name: str) -> Term:
        if name == "pi":
            return lambda _: np.pi
        if name not in self._names:
            raise ValueError(f"has {name!r}, which is not x, pi or a name of --p0")
        self.used.add(name)
        place = self._names.index(name)
        return lambda values: values[place]


def _function(name: str, arguments: int) -> Any:
    if name not in _ARITIES:
        raise ValueError(f"has {name!r}, which is none of the functions {' '.join(_ARITIES)}")
    if arguments != _ARITIES[name]:
        raise ValueError(f"gives {name} {arguments} arguments, but it takes {_ARITIES[name]}")
    return getattr(importlib.import_module("scipy.special") if name in _SPECIAL else np, name)


def _applied(function: Any, *terms: Term) -> Term:
    def term(values: Sequence[Any]) -> Any:
        # NumPy refuses to subtract or negate truths.
        operands = [each(values) for each in terms]
        return function(
            *(1.0 * each if getattr(each, "dtype", None) == np.bool_ else each for each in operands)
        )

    return term
