# The extension module; see bindings/. Only the modules beside it call it.
from typing import Any

def __getattr__(name: str) -> Any: ...
