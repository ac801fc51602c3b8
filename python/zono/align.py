"""Rigid alignment of point clouds, with no starting guess."""

from dataclasses import dataclass

from zono._kinds import Array, copy_of
from zono._ops import ops
from zono._results import result_class

__all__ = ["Alignment", "rigid"]


@result_class()
@dataclass(frozen=True, eq=False)
class Alignment:
    """The pose for which ``source @ rotation.T + translation`` lies on the target."""

    rotation: Array
    """``(3, 3)``, and never a reflection."""

    translation: Array
    """``(3,)``"""

    score: float
    """The mean over the moved source of ``exp(-d**2 / (2 * sigma**2))``, from 0 to 1, where d is
    the distance to the nearest target point. If traced, it is an array without axes."""

    transform: Array
    """``(4, 4)``: the same pose, for columns ``(x, y, z, 1)``."""


def rigid(
    source: Array, target: Array, *, sigma: float | None = None, device: str | None = None
) -> Alignment:
    """Find the rotation and translation that lay one scan of a surface onto another.

    The scans may be noisy, have stray points and overlap only by half. One device gives the same
    bits on every run.

    Args:
        source: ``(n, 3)``, at least 3 points in any order.
        target: ``(m, 3)`` likewise, in the same units.
        sigma: How near a point must come to count in the score; by default a twentieth of the
            larger cloud's RMS radius. It does not affect the pose.
        device: Where to compute; by default where the arrays lie.

    Raises:
        ValueError: A shape is wrong, a point is not finite, or ``sigma`` is not positive.
    """
    transform, score = ops.align_rigid(source, target, sigma, device)
    return Alignment(copy_of(transform[:3, :3]), copy_of(transform[:3, 3]), score, transform)
