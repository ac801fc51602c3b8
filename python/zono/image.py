"""Image processing on Zono's kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from zono import _zono
from zono._arguments import integer, numbers
from zono._call import Call, device_name
from zono._kinds import Array, Shape
from zono._operation import Operation, Tracking

__all__ = ["bilateral"]

_MAX_AXES = 64


def bilateral(
    image: Array,
    sigma_space: float | Sequence[float],
    sigma_range: float | Sequence[float],
    *,
    guide: Array | None = None,
    channel_axis: int | Literal["auto"] | None = "auto",
    spatial_ndim: int | None = None,
    origin: float | Sequence[float] = 0,
    device: str | None = None,
) -> Array:
    """Smooth an image but keep its edges: average the pixels that are near in space and in colour.

    The time does not grow with the sigmas. Gradients reach the image and the guide.

    Args:
        image: ``(h, w)`` or ``(h, w, c)``; see ``channel_axis`` for batches and volumes.
        sigma_space: In pixels; one number, or one for each spatial axis in array order.
        sigma_range: In the guide's own units; one number, or one for each of its channels.
        guide: Whose edges are kept; by default the image's. It has the image's spatial shape, with
            or without a channel axis. Spatial axes and its channels may number 16 together.
        channel_axis: ``"auto"`` (none for a 2-D array, else the last), None, or an axis.
        spatial_ndim: How many of the last other axes are spatial; the rest are a batch. The default
            is 2, or all of them with ``channel_axis=None``.
        origin: The index of the first pixel, one number or one for each spatial axis. With it,
            tiles that have a halo of ``sqrt(6 (d + 1))`` sigmas agree with the whole image, where d
            counts the spatial axes and the guide's channels.
        device: Where to compute; by default where the arrays lie.

    Returns:
        An array of the image's shape.

    Raises:
        ValueError: Shapes disagree, a sigma is not positive, a pixel is not finite, or a pixel
            index or guide value is more than 1e7 times its sigma.
    """
    is_auto = isinstance(channel_axis, str)
    if is_auto and channel_axis != "auto":
        raise ValueError(f"channel_axis must be 'auto', None or an axis, not {channel_axis!r}")
    operation = _Bilateral(
        numbers("sigma_space", sigma_space),
        numbers("sigma_range", sigma_range),
        is_auto,
        None if is_auto else _axis("channel_axis", channel_axis, -_MAX_AXES),
        _axis("spatial_ndim", spatial_ndim, 1),
        numbers("origin", origin),
        device_name(device),
    )
    return operation.apply(image, guide)


def _axis(name: str, value: Any, lowest: int) -> int | None:
    return None if value is None else integer(name, value, lowest, _MAX_AXES)


@dataclass
class _Bilateral(Operation):
    op_name = "bilateral"
    inputs = ("image", "guide")
    optional_inputs = ("guide",)

    sigma_space: list[float]
    sigma_range: list[float]
    guess_channel_axis: bool
    channel_axis: int | None
    spatial_ndim: int | None
    origin: list[float]
    device: str | None

    def result_shape(self, *arrays: Array) -> Shape:
        return tuple(arrays[0].shape)

    def forward(self, arrays: Sequence[Array], tracking: Tracking) -> Array:
        call = Call(self.named(arrays), self.device, asynchronous=tracking.asynchronous)
        shape = self.result_shape(*arrays)
        return call.run(_zono.bilateral, [shape], self._settings(arrays[0]), tracking.tape)[0]

    def backward(
        self, grad: Array, arrays: Sequence[Array], shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        call = Call(
            {"grad": grad, **self.named(arrays)}, self.device, asynchronous=tracking.asynchronous
        )
        return call.run(_zono.bilateral_backward, shapes, self._settings(arrays[0]), tracking.tape)

    def _settings(self, image: Array) -> Any:
        channel_axis = -1 if self.guess_channel_axis and image.ndim != 2 else self.channel_axis
        return _zono.BilateralSettings(
            self.sigma_space, self.sigma_range, channel_axis, self.spatial_ndim, self.origin
        )
