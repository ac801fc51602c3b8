"""What images hold besides their pixels, and those that would be misread."""

import struct
from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, IptcImagePlugin, PngImagePlugin

from shell import refused_here, run_here
from zono.cli.conduct import Failure
from zono.cli.images.formats import read_image

pytestmark = pytest.mark.usefixtures("folder")

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8))
THUMBNAIL = b"\xff\xd8 the unfiltered photograph \xff\xd9"
COPYRIGHT = "© Zoë".encode()
XMP = (
    '<x:xmpmeta><rdf:Description tiff:Orientation="6"><dc:rights>© Zoë</dc:rights>'
    "<xmp:Thumbnails><xmpGImg:image>unfiltered</xmpGImg:image></xmp:Thumbnails>"
    "</rdf:Description></x:xmpmeta>"
).encode()


def camera_exif(order):
    """Turned, with a date, a copyright, a rating, the pixels' size and a thumbnail."""
    exif = Image.Exif()
    exif.endian = order
    exif.update({0x0112: 6, 0x0132: "2020:01:02 03:04:05", 0x8298: COPYRIGHT, 0x4746: 4})
    exif.get_ifd(0x8769).update({0x9003: "2019:01:01 00:00:00", 0xA002: 30, 0xA003: 20})
    data = bytearray(exif.tobytes()[6:])
    struct.pack_into(
        f"{order}I", data, 10 + 12 * struct.unpack_from(f"{order}H", data, 8)[0], len(data)
    )
    entries = (0x0201, 4, 1, len(data) + 30, 0x0202, 4, 1, len(THUMBNAIL))
    return b"Exif\0\0" + data + struct.pack(f"{order}HHHIIHHIII", 2, *entries, 0) + THUMBNAIL


def iptc_segment():
    blocks = b"Photoshop 3.0\0"
    for number, data in ((0x040C, THUMBNAIL), (0x0404, b"\x1c\x02\x74\0\3Zoe")):
        blocks += b"8BIM" + struct.pack(">HHI", number, 0, len(data)) + data + bytes(len(data) % 2)
    return b"\xff\xed" + struct.pack(">H", len(blocks) + 2) + blocks


def save_photograph(name, order=">"):
    texts = PngImagePlugin.PngInfo()
    texts.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    PHOTO.save(name, exif=bytes(camera_exif(order)), xmp=XMP, pnginfo=texts, dpi=(300, 300))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("source", ["in.jpg", "in.png"])
@pytest.mark.parametrize("target", ["out.jpg", "out.png"])
def test_metadata_passes_upright_and_without_thumbnails(source, target, order, capfd):
    save_photograph(source, order)
    assert run_here(f"bilateral {source} -o {target}") == 0
    assert capfd.readouterr().err == ""
    result = Image.open(target)
    exif = result.getexif()
    assert result.size == (20, 30)
    assert [exif[tag] for tag in (0x0112, 0x0132, 0x4746)] == [1, "2020:01:02 03:04:05", 4]
    assert exif.get_ifd(0x8769) == {0x9003: "2019:01:01 00:00:00", 0xA002: 20, 0xA003: 30}
    assert not exif.get_ifd(-1)
    assert COPYRIGHT in result.info["exif"]
    assert b'tiff:Orientation="1"><dc:rights>' + COPYRIGHT in result.info["xmp"]
    assert b"unfiltered" not in Path(target).read_bytes()
    assert result.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    assert pyvips.Image.new_from_file(target, fail_on="warning", revalidate=True).avg() > 0


@pytest.mark.parametrize("line", ["enhance in.jpg", "smooth in.jpg in.jpg"])
def test_iptc_and_comments_stay_in_a_jpeg(line):
    PHOTO.save("in.jpg", extra=iptc_segment(), comment="note")
    run_here(f"{line} -o out.jpg")
    assert IptcImagePlugin.getiptcinfo(Image.open("out.jpg")) == {(2, 116): b"Zoe"}
    assert Image.open("out.jpg").info["comment"] == b"note"
    assert b"unfiltered" not in Path("out.jpg").read_bytes()


def test_what_a_format_cannot_keep_is_named(capfd):
    PHOTO.save("in.jpg", exif=bytes(camera_exif(">")), xmp=XMP, extra=iptc_segment())
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Copyright", "Zoë")
    PHOTO.save("in.png", pnginfo=texts)
    PHOTO.save("bad.png", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff")
    for source, target, lost in [
        ("in.jpg", "out.png", "IPTC"),
        ("in.jpg", "out.tif", "EXIF, IPTC"),
        ("in.jpg", "out.npy", "EXIF, XMP, IPTC"),
        ("in.png", "out.jpg", "comments"),
        ("bad.png", "out.png", "damaged EXIF"),
    ]:
        run_here(f"bilateral {source} -o {target}")
        assert capfd.readouterr().err.endswith(f"cannot keep the {lost}\n")
    assert COPYRIGHT in Image.open("out.tif").info["xmp"]
    run_here("bilateral in.png -o out.png")
    assert Image.open("out.png").text == {"Copyright": "Zoë"}


def test_png_and_jpeg_are_read_under_either_extension():
    for true, false in (("a.png", "png.jpg"), ("a.jpg", "jpg.png")):
        save_photograph(true)
        Path(false).write_bytes(Path(true).read_bytes())
        assert_array_equal(read_image(Path(false)).pixels, read_image(Path(true)).pixels)


@pytest.mark.parametrize("default_image", [False, True])
def test_an_animation_is_refused(default_image):
    others = [PHOTO.rotate(90), PHOTO.rotate(180)]
    PHOTO.save("in.png", save_all=True, append_images=others, default_image=default_image)
    with pytest.raises(Failure, match="3 frames"):
        read_image(Path("in.png"))


def test_floats_in_other_units_are_not_clipped_away(capfd):
    floats = np.float32(PHOTO)
    np.save("in.npy", floats)
    tifffile.imwrite("negative.tif", floats[..., 0] / 255 - 2)
    for line, extremes in [
        ("bilateral in.npy -o out.png", "0 to 255"),
        ("enhance in.npy -o out.jpg", "0 to 255"),
        ("bilateral negative.tif -o out.png", "-2 to -1"),
    ]:
        assert run_here(line) == 1
        message = capfd.readouterr().err
        assert extremes in message
        assert ".tif" in message
    refused_here("smooth in.npy in.npy -o out.png", "0 to 255", ".tif")
    assert not list(Path().glob("out.*"))
    assert run_here("bilateral in.npy -o out.tif") == 0
    assert tifffile.imread("out.tif").max() > 200
