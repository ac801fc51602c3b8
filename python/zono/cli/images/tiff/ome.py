"""OME's description: XML, which a copy keeps whole but for where its planes are."""

import copy
import math
from dataclasses import dataclass
from typing import Any, Self
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from zono.cli.images.reading import RefusalError
from zono.cli.images.tiff.description import Stack, in_one_unit, stack_of
from zono.cli.images.tiff.layout import Layout
from zono.cli.images.tiff.pages import Page, Pages

_TYPES = {"bool": "bit", "float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Ome:
    root: Element
    has_luts = True

    @classmethod
    def of(cls, page: Page) -> Self:
        root = ElementTree.fromstring(page.description)
        files = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
        if root.find("{*}BinaryOnly") is not None or len(files | {root.get("UUID")} - {None}) > 1:
            raise RefusalError("is one of several files of an OME set: export the set as one file")
        if (images := len(root.findall("{*}Image"))) > 1:
            raise RefusalError(f"has {images} OME images: save each as a file of its own")
        return cls(root)

    def read(self, pages: Pages) -> Stack:
        pixels, page = _pixels_of(self.root), pages.first
        sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in "XYZCT"}
        sizes["C"] = max(sizes["C"] // page.samplesperpixel, 1)
        axes = pixels.attrib["DimensionOrder"].removeprefix("XY")[::-1]
        shape = tuple(sizes[axis] for axis in axes)
        if (sizes["X"], sizes["Y"]) != (page.imagewidth, page.imagelength) or min(shape) < 1:
            raise ValueError("OME's description has other sizes than the pages")
        count = math.prod(shape)
        pages.require_few(count)
        if count > len(pages):
            raise ValueError(f"it describes {count} pages, but has {len(pages)}")
        directories = _directories(pixels, axes, shape, len(pages))
        is_in_order = directories == list(range(count))
        samples = pages.read_declared(count) if is_in_order else pages.read(directories)
        return stack_of(pages, axes, shape, samples)

    def voxel_size(self, page: Page) -> dict[str, float]:
        pixels = _pixels_of(self.root)
        return in_one_unit(
            {
                axis: (float(size), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
                for axis in "XYZ"
                if (size := pixels.get(f"PhysicalSize{axis}"))
            }
        )

    def for_map(self) -> Self:
        root = copy.deepcopy(self.root)
        root[:] = root.findall("{*}Image")
        root[0][:] = [pixels := _pixels_of(root)]
        pixels.attrib.pop("SignificantBits", None)
        pixels[:] = pixels.findall("{*}Channel")
        for channel in pixels:
            channel[:] = []
        return type(self)(root)

    def transposed(self) -> Self:
        root = copy.deepcopy(self.root)
        pixels, swap = _pixels_of(root), str.maketrans("XY", "YX")
        pixels.attrib = {
            name.translate(swap) if name.startswith("PhysicalSize") else name: value
            for name, value in pixels.items()
        }
        return type(self)(root)

    def text(self, layout: Layout, dtype: np.dtype[Any]) -> bytes:
        root = copy.deepcopy(self.root)
        root.attrib.pop("UUID", None)  # It names the original.
        pixels, samples = _pixels_of(root), layout.extent("S")
        space = root.tag.removesuffix("OME")
        channels = pixels.findall("{*}Channel")
        if len(channels) != layout.extent("C"):
            names = (f"Channel:0:{channel}" for channel in range(layout.extent("C")))
            channels = [Element(f"{space}Channel", ID=name) for name in names]
        for channel in channels:
            channel.set("SamplesPerPixel", str(samples))
        count = math.prod(map(layout.extent, "ZCT"))
        data = Element(f"{space}TiffData", IFD="0", PlaneCount=str(count))
        pixels[:] = [
            *channels,
            data,
            *pixels.findall("{*}Plane"),
            *pixels.findall("{*}AnnotationRef"),
        ]
        pixels.attrib |= {f"Size{axis}": str(layout.extent(axis)) for axis in "XYZT"}
        pixels.set("SizeC", str(layout.extent("C") * samples))
        pixels.set("Type", _TYPES.get(dtype.name, dtype.name))
        ElementTree.register_namespace("", space.strip("{}"))
        return bytes(ElementTree.tostring(root, "UTF-8", xml_declaration=True))


def _pixels_of(root: Element) -> Element:
    if (pixels := root.find("{*}Image/{*}Pixels")) is None:
        raise ValueError("OME's description has no pixels")
    return pixels


def _directories(pixels: Element, axes: str, shape: tuple[int, ...], pages: int) -> list[int]:
    """That of each plane."""
    directories = np.full(math.prod(shape), -1)
    for data in pixels.findall("{*}TiffData") or [Element("TiffData")]:
        first = np.ravel_multi_index([int(data.get(f"First{axis}", 0)) for axis in axes], shape)
        count = data.get("PlaneCount") or data.get("NumPlanes") or (1 if data.get("IFD") else pages)
        planes = directories[first : first + int(count)]
        planes[:] = int(data.get("IFD", 0)) + np.arange(len(planes))
    if directories.min() < 0 or directories.max() >= pages:
        raise ValueError("some of the planes that OME's description counts are missing")
    return list(map(int, directories))
