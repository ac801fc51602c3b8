"""The column that `--id` takes out of a table."""

import array
from collections.abc import Iterable, Iterator


class Names:
    """One name a row, as it was typed. A list of strings would take ten times the file's size."""

    def __init__(self, title: str, names: Iterable[str], *, is_marked: bool) -> None:
        self.title = title
        self.is_marked = is_marked
        """Whether the file has a byte-order mark."""

        self._bytes = bytearray()
        self._bounds = array.array("I", [0])
        for name in names:
            self._bytes += name.encode(errors="surrogateescape")
            self._bounds.append(len(self._bytes))

    def __getitem__(self, row: int) -> str:
        name = self._bytes[self._bounds[row] : self._bounds[row + 1]]
        return name.decode(errors="surrogateescape")

    def __iter__(self) -> Iterator[str]:
        return (self[row] for row in range(len(self._bounds) - 1))
