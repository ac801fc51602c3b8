"""pydensecrf's interface: put ``zono.compat.`` before ``pydensecrf`` in a script's imports."""

from zono.compat.pydensecrf import densecrf, utils

__all__ = ["densecrf", "utils"]
