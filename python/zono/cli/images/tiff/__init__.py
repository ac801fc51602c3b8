"""TIFF. tifffile decodes and encodes the pages, and the file's description says what they are.

tifffile's own series would do for whole files, but it mends a cut or odd one with only a log.
"""

from zono.cli.images.tiff.reader import read
from zono.cli.images.tiff.writer import require_writable, write

__all__ = ["read", "require_writable", "write"]
