"""The stops of the tour, a module for each kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes


def show(axes: Axes, picture: Any) -> None:
    axes.imshow(picture.clip(0, 1), cmap="gray", vmin=0, vmax=1)


@dataclass
class Stop:
    """An input, and what a call makes of it."""

    before_title: str
    before: Any
    after_title: str
    compute: Callable[[], Any]
    draw_before: Callable[[Axes, Any], None] = show
    draw_after: Callable[[Axes, Any], None] = show
