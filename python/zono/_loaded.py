"""The array libraries that the caller has imported."""

import sys
from typing import Any


class _Libraries:
    """`sys.modules` as attributes, which are None until they are imported.

    ``torch.compile`` goes through any dictionary that it meets, and PyTorch 2.11 fails if another
    thread imports something meanwhile.
    """

    cupy: Any = None
    jax: Any = None
    torch: Any = None

    def __init__(self) -> None:
        self.__dict__ = sys.modules


loaded = _Libraries()
