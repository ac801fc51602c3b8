"""pydensecrf's models.

Arrays have a column for each variable, and may be of any kind, real type and strides. Results are
float32, and of the kind of the unary energies.
"""

import enum
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zono import _zono
from zono._arguments import device_name, integer, number, numbers
from zono._kinds import Array, kind_of, refuse_gradient
from zono._operands import as_array, device_of, inspected
from zono._ops import ops

_MAX_COUNT = 2**31 - 1
_NORMALIZATIONS = ("none", "before", "after", "symmetric")


class KernelType(enum.IntEnum):
    """These matter only for learning, and change nothing here."""

    CONST_KERNEL = 0
    DIAG_KERNEL = 1
    FULL_KERNEL = 2


class NormalizationType(enum.IntEnum):
    """Where a kernel is divided by the sum of its weights."""

    NO_NORMALIZATION = 0
    NORMALIZE_BEFORE = 1
    NORMALIZE_AFTER = 2
    NORMALIZE_SYMMETRIC = 3


CONST_KERNEL, DIAG_KERNEL, FULL_KERNEL = KernelType
NO_NORMALIZATION, NORMALIZE_BEFORE, NORMALIZE_AFTER, NORMALIZE_SYMMETRIC = NormalizationType


class Unary:
    """Energies of shape ``(labels, n)``."""

    energies: Array


class ConstUnary(Unary):
    """Energies as they are."""

    def __init__(self, u: Array) -> None:
        energies = as_array("u", u)
        refuse_gradient("u", energies)
        self.energies = kind_of(energies).copy(energies)


class LogisticUnary(Unary):
    """The energies ``L @ f``, of weights ``(labels, k)`` and features ``(k, n)``."""

    def __init__(self, L: Array, f: Array) -> None:
        weights, features = as_array("L", L), as_array("f", f)
        if weights.ndim != 2 or features.ndim != 2 or weights.shape[1] != features.shape[0]:
            raise ValueError(
                "the weights and f must have shapes (labels, k) and (k, n), "
                f"not {tuple(weights.shape)} and {tuple(features.shape)}"
            )
        self.energies = _as_float32("L", weights) @ _as_float32("f", features)


class DenseCRF:
    """A fully connected random field of ``nvar`` variables with ``nlabels`` labels.

    It lives on ``device``, by default where the first array that it gets lies.
    """

    def __init__(self, nvar: int, nlabels: int, device: str | None = None) -> None:
        self._shape = (
            integer("nvar", nvar, 0, _MAX_COUNT),
            integer("nlabels", nlabels, 1, _MAX_COUNT),
        )
        self._device = device_name(device)
        self._model: Any = None
        self._like: Array = None
        self._lock = threading.RLock()
        if self._device is not None:
            _zono.describe(self._device)  # Refuses a device that is not there.

    def setUnaryEnergy(self, u: Array, f: Array | None = None) -> None:
        """Set the energies to ``u``, or to ``u @ f``. Infinity forbids a label."""
        energies = as_array("u", u) if f is None else LogisticUnary(u, f).energies
        self._extend(ops.meanfield_with_unary, energies)
        self._like = kind_of(energies).copy(energies[:0])

    def setUnary(self, u: Unary) -> None:
        """Set the energies from a `ConstUnary` or a `LogisticUnary`."""
        if not isinstance(u, Unary):
            raise TypeError(f"u must be a ConstUnary or a LogisticUnary, not {type(u).__name__}")
        self.setUnaryEnergy(u.energies)

    def addPairwiseEnergy(
        self,
        features: Array,
        compat: float | Array,
        kernel: int = DIAG_KERNEL,
        normalization: int = NORMALIZE_SYMMETRIC,
    ) -> None:
        """Add a Gaussian term over ``features``, ``(d, n)`` in units of sigma.

        A number as ``compat`` is the reward for equal labels, a vector their cost, and a matrix
        the cost of each pair.
        """
        features = as_array("features", features)
        dimension = features.shape[0] if features.ndim else 0
        costs, settings = _term(dimension, compat, kernel, normalization)
        self._extend(ops.meanfield_with_term, features, costs, *settings)

    def inference(self, niter: int) -> Array:
        """Return the probabilities, ``(labels, n)``, after ``niter`` steps."""
        return ops.meanfield_infer(self._model_for(self._like), self._like, niter).T

    def startInference(self) -> tuple[Array, Array, Array]:
        """Return the first probabilities, and two empty arrays that `stepInference` ignores."""
        start = self.inference(0)
        return start, start[:0], start[:0]

    def stepInference(self, Q: Array, tmp1: Any = None, tmp2: Any = None) -> None:
        """Take one step, in place."""
        if as_array("Q", Q) is not Q:
            raise TypeError(f"Q must be the array from startInference, not {type(Q).__name__}")
        Q[...] = ops.meanfield_step(self._model_for(Q), Q).T

    def klDivergence(self, Q: Array) -> float:
        """Return the sum of ``Q (log Q + unary energy + pairwise energy)``."""
        return float(ops.meanfield_divergence(self._model_for(Q), Q))

    def _model_for(self, array: Array) -> Any:
        """The first call settles the device."""
        with self._lock:
            if self._model is None:
                device = device_of("an array", array, self._device)
                self._model = ops.meanfield_create(*self._shape, device)
            return self._model

    def _extend(self, extended: Callable[..., Any], array: Array, *others: Any) -> None:
        with self._lock:
            self._model = extended(self._model_for(array), array, *others)


class DenseCRF2D(DenseCRF):
    """A `DenseCRF` whose variables are the pixels of an image, row by row."""

    def __init__(self, w: int, h: int, nlabels: int, device: str | None = None) -> None:
        self._size = integer("h", h, 0, _MAX_COUNT), integer("w", w, 0, _MAX_COUNT)
        super().__init__(math.prod(self._size), nlabels, device)

    def addPairwiseGaussian(
        self,
        sxy: float | Sequence[float],
        compat: float | Array,
        kernel: int = DIAG_KERNEL,
        normalization: int = NORMALIZE_SYMMETRIC,
    ) -> None:
        """Add a term over the pixels' places. ``sxy`` is a sigma, or those of x and y."""
        costs, settings = _term(2, compat, kernel, normalization)
        pixels, sigmas = np.empty((*self._size, 0), np.float32), _sigmas("sxy", sxy, 2)[::-1]
        self._extend(ops.meanfield_with_pixel_term, pixels, costs, *settings, sigmas, [])

    def addPairwiseBilateral(
        self,
        sxy: float | Sequence[float],
        srgb: float | Sequence[float],
        rgbim: Array,
        compat: float | Array,
        kernel: int = DIAG_KERNEL,
        normalization: int = NORMALIZE_SYMMETRIC,
    ) -> None:
        """Add a term over the places and the colours of the pixels of ``rgbim``, ``(h, w, 3)``."""
        rgbim = as_array("rgbim", rgbim)
        if tuple(rgbim.shape) != (*self._size, 3):
            raise ValueError(f"rgbim must have shape {(*self._size, 3)}, not {tuple(rgbim.shape)}")
        costs, settings = _term(5, compat, kernel, normalization)
        sigmas = _sigmas("sxy", sxy, 2)[::-1], _sigmas("srgb", srgb, 3)
        self._extend(ops.meanfield_with_pixel_term, rgbim, costs, *settings, *sigmas)


def _as_float32(name: str, array: Array) -> Array:
    inspected(name, array)  # Refuses complex numbers, and tensors that want a gradient.
    return kind_of(array).converted(array, "float32")


def _sigmas(name: str, value: Any, count: int) -> list[float]:
    sigmas = numbers(name, value)
    if len(sigmas) not in (1, count) or not all(0 < sigma < math.inf for sigma in sigmas):
        raise ValueError(f"{name} must be one positive number or {count}, not {value!r}")
    return sigmas


def _term(dimension: int, compat: Any, kernel: Any, normalization: Any) -> tuple[Array, Any]:
    """The costs of the labels, unless they are a number, and the term's other settings."""
    integer("kernel", kernel, CONST_KERNEL, FULL_KERNEL)
    division = _NORMALIZATIONS[integer("normalization", normalization, 0, NORMALIZE_SYMMETRIC)]
    scale = 1 / (1 + 2.0**-dimension)
    costs = as_array("compat", compat)
    if costs.ndim == 0:
        return None, (number("compat", costs), division, scale)
    if costs.ndim == 2 and costs.shape[0] == costs.shape[1]:
        costs = costs / 2 + costs.T / 2
    return costs, (1, division, scale)
