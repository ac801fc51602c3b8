"""The error for what cannot be traced."""

import traceback

_LIBRARIES = ("zono", "numpy", "scipy", "functools", "contextlib")


class Untraceable(TypeError):
    """Names the operation, and the line of the user's function that asked for it."""

    def __init__(self, operation: str) -> None:
        super().__init__(
            f"{operation} cannot be traced{_users_line()}. Use np.where for a choice and the "
            "functions that the manual lists, or give minimize a plain callable"
        )

    def __reduce__(self) -> tuple[type[TypeError], tuple[str, ...]]:
        return TypeError, self.args


def _users_line() -> str:
    for frame, number in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            code = frame.f_code
            text = traceback.FrameSummary(code.co_filename, number, code.co_name).line
            place = f", in line {number} of {code.co_filename}"
            return f"{place}: `{text}`" if text else place
    return ""
