"""Rigid alignment of point clouds, with a verdict on the pose.

A cloud's size is its points' root mean square distance from their centroid.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from zono import _zono
from zono._arguments import flag
from zono._errors import AlignmentError
from zono._kinds import Array, copy_of, detached, is_traced, kind_of, refuse_tracers
from zono._operands import as_array
from zono._ops import ops
from zono._pickles import checksum_of_arrays, device_for
from zono._results import result_class

__all__ = ["Alignment", "Cloud", "refine", "rigid"]

Reason: TypeAlias = Literal["", "overlap", "sliding", "ambiguous"]

_REASONS: tuple[Reason, ...] = get_args(Reason)
_PICKLE_FORMAT = 1


@result_class("reason")
@dataclass(frozen=True, eq=False)
class Alignment:
    """The pose for which ``source @ rotation.T + translation`` lies on the target.

    d is the distance from a moved source point to the nearest target point. If the call is traced,
    the numbers are arrays without axes.
    """

    rotation: Array
    """``(3, 3)``, and never a reflection."""

    translation: Array
    """``(3,)``"""

    score: float
    """The mean of ``exp(-d**2 / (2 * sigma**2))``, from 0 to 1."""

    transform: Array
    """``(4, 4)``: the same pose, for columns ``(x, y, z, 1)``."""

    success: bool
    """Whether the pose can be trusted."""

    reason: Reason | None
    """Why not: too little of either surface lies on the other, what is shared leaves a motion free,
    or another pose fits about as well. It is ``""`` on success, and None if traced."""

    rival: float
    """The support of the best pose that is over 5 degrees or 0.05 sizes away, as a share of this
    one's. It is 0 in `refine`."""

    overlap: float
    """The share of the source with ``d <= sigma``."""

    rmse: float
    """The root mean square d of those points, or inf."""

    information: Array
    """``(6, 6)``: the matches' Gauss-Newton matrix over their residuals' variance, for a small turn
    about the moved source's centroid and then a shift, in the target's axes."""


class Cloud:
    """Points that are prepared once to be aligned to many times.

    It gives the same bits as its array. Threads may share it, and it can be pickled.

    Args:
        points: ``(n, 3)``. They are copied, and keep their precision and kind of array.
        device: Where the cloud lives and is aligned; by default where the points lie.

    Examples:
        >>> x, y = np.random.default_rng(0).uniform(-2, 2, (2, 3000))
        >>> scan = np.column_stack([x, y, np.sin(2 * x) * np.cos(y**2) / 2])
        >>> refine(scan + 0.02, Cloud(scan)).translation.round(4)
        array([-0.02, -0.02, -0.02])
    """

    def __init__(self, points: Array, *, device: str | None = None) -> None:
        refuse_tracers("Cloud", points)
        array = as_array("points", detached(points))
        self._native = ops.cloud_build(array, device)
        self._points = kind_of(array).copy(array)
        self._like = copy_of(self._points[0])

    @property
    def device(self) -> str:
        """Where the cloud lives."""
        return str(self._native.device)

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        return f"<Cloud of {len(self)} {self._native.precision} points on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        points = kind_of(self._points).to_numpy(self._points)
        checksum = checksum_of_arrays(self.device, [points])
        return _rebuild_cloud, (_PICKLE_FORMAT, points, self.device, checksum)


def _rebuild_cloud(version: int, points: Array, device: str, checksum: int) -> Cloud:
    if version != _PICKLE_FORMAT or checksum != checksum_of_arrays(device, [points]):
        raise ValueError("this pickled Cloud is damaged, or from a later release of Zono")
    return Cloud(points, device=device_for("Cloud", device))


def rigid(
    source: Array | Cloud,
    target: Array | Cloud,
    *,
    sigma: float | None = None,
    check: bool = True,
    device: str | None = None,
) -> Alignment:
    """Find the rotation and translation that lay one scan of a surface onto another.

    The scans may lie in any pose, be noisy, have stray points and overlap only by half. One device
    gives the same bits on every run.

    Args:
        source: ``(n, 3)``, at least 3 points in any order.
        target: ``(m, 3)`` likewise, in the same units.
        sigma: How near a point must come to count in ``score``, ``overlap`` and ``rmse``; by
            default a twentieth of the larger cloud's size. It affects nothing else.
        check: If false, a pose that cannot be trusted is returned, and not raised.
        device: Where to compute; by default where the clouds lie.

    Raises:
        AlignmentError: No pose can be trusted. Its ``result`` holds the best.
        ValueError: A shape is wrong, a point is not finite, or ``sigma`` is not positive.

    Examples:
        >>> points = np.random.default_rng(0).random((1000, 3))
        >>> rigid(points, points + [1, 2, 3]).translation.round(6)
        array([1., 2., 3.])
    """
    return _align(source, target, None, sigma, check, device)


def refine(
    source: Array | Cloud,
    target: Array | Cloud,
    initial: Array | None = None,
    *,
    sigma: float | None = None,
    check: bool = True,
    device: str | None = None,
) -> Alignment:
    """Improve a guess at the pose that lays one scan onto another, or into a larger map.

    A motion that the surfaces leave free stays as guessed. The verdict is only on poses near the
    guess.

    Args:
        source: ``(n, 3)``, at least 3 points in any order.
        target: ``(m, 3)`` likewise, in the same units. As a `Cloud`, its size hardly costs time.
        initial: ``(4, 4)``, within about 10 degrees and 0.1 sizes; None is the identity. It must be
            rigid to within 1e-3.
        sigma: How near a point must come to count in ``score``, ``overlap`` and ``rmse``; by
            default a twentieth of the larger size, of the source or of the target near it.
        check: If false, a pose that cannot be trusted is returned, and not raised.
        device: Where to compute; by default where the clouds lie.

    Raises:
        AlignmentError: No pose can be trusted. Its ``result`` holds the best.
        ValueError: A shape is wrong, a point is not finite, ``initial`` is not rigid, or ``sigma``
            is not positive.

    Examples:
        >>> x, y = np.random.default_rng(0).uniform(-2, 2, (2, 3000))
        >>> scan = np.column_stack([x, y, np.sin(2 * x) * np.cos(y**2) / 2])
        >>> guess = np.eye(4)
        >>> guess[:3, 3] = 4.95
        >>> refine(scan - 5, scan, guess).translation.round(4)
        array([5., 5., 5.])
    """
    return _align(source, target, np.eye(4) if initial is None else initial, sigma, check, device)


def _align(
    source: Array | Cloud,
    target: Array | Cloud,
    initial: Array | None,
    sigma: float | None,
    check: bool,
    device: str | None,
) -> Alignment:
    if isinstance(source, Cloud) or isinstance(target, Cloud):
        device = _common_device(source, target, device)
    points = source._points if isinstance(source, Cloud) else source
    # Then nothing can be raised here, so the operation must.
    is_followed = is_traced(points) or is_traced(target) or is_traced(initial)
    options = sigma, flag("check", check) and is_followed
    if isinstance(target, Cloud):
        found = ops.cloud_align(points, target._like, target._native, initial, *options)
    elif initial is None:
        found = ops.align_rigid(points, target, *options, device)
    else:
        found = ops.align_refine(points, target, initial, *options, device)

    transform, information, figures, score = found
    code, rival, overlap, rmse, *sizes = figures if is_followed else figures.tolist()
    result = Alignment(
        copy_of(transform[:3, :3]),
        copy_of(transform[:3, 3]),
        score,
        transform,
        code == 0,
        None if is_followed else _REASONS[int(code)],
        rival,
        overlap,
        rmse,
        information,
    )
    if check and not is_followed and not result.success:
        error = AlignmentError(_zono.explain_alignment(int(code), *sizes))
        error.result = result
        raise error
    return result


def _common_device(source: Array | Cloud, target: Array | Cloud, asked: str | None) -> str:
    clouds = {"source": source, "target": target}
    devices = {name: cloud.device for name, cloud in clouds.items() if isinstance(cloud, Cloud)}
    home = next(iter(devices.values()))
    if asked is not None:
        devices["the call"] = _zono.choose_device(home, asked)
    if len(set(devices.values())) > 1:
        places = " and ".join(f"{name} is on {device}" for name, device in devices.items())
        raise ValueError(f"a Cloud is aligned where it lives, but {places}")
    return home
