"""What the objects that can be pickled share."""

import os
import zlib
from typing import Any

import numpy as np

from zono import _zono
from zono._errors import DeviceError


def checksum_of(settings: tuple[Any, ...], *buffers: Any) -> int:
    """The CRC-32 of plain values and of contiguous memory."""
    checksum = zlib.crc32(ascii(settings).encode())
    for buffer in buffers:
        checksum = zlib.crc32(buffer, checksum)
    return checksum


def checksum_of_arrays(settings: str, given: list[Any]) -> int:
    """Of their values, since a pickle may change the order of their bytes. None is left out."""
    arrays = [np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for a in given if a is not None]
    return checksum_of((settings, *((array.shape, array.dtype.str) for array in arrays)), *arrays)


def device_for(name: str, stored: str) -> str:
    """Where the object lived or, if this process lacks that device, the one in ``ZONO_DEVICE``."""
    if stored == "cpu" or stored in _zono.devices():
        return stored
    if replacement := os.environ.get("ZONO_DEVICE"):
        return replacement
    raise DeviceError(
        f"this {name} was pickled on {stored}, which is not available: "
        "set ZONO_DEVICE, for example to cpu, to load it there"
    )
