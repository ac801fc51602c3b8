"""Many short texts in little memory. A list takes 60 bytes more for each, ten times a cell."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_MOST_IN_LIST = 1000
_GROUP = 32
_SEPARATOR = "\0"  # No table has it.


def packed(texts: Iterable[str]) -> Sequence[str]:
    """A list, if they are few."""
    rest = iter(texts)
    first = list(itertools.islice(rest, _MOST_IN_LIST))
    return first if len(first) < _MOST_IN_LIST else _Packed(itertools.chain(first, rest))


class _Packed(Sequence[str]):
    def __init__(self, texts: Iterator[str]) -> None:
        self._groups: list[bytes] = []
        self._count = 0
        self._last_used: tuple[int, list[str]] = (-1, [])
        while group := list(itertools.islice(texts, _GROUP)):
            self._groups.append(_SEPARATOR.join(group).encode(errors="surrogatepass"))
            self._count += len(group)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return packed(itertools.islice(self, *index.indices(self._count)))
        group, place = divmod(range(self._count)[index], _GROUP)
        if group != self._last_used[0]:
            self._last_used = group, _unpacked(self._groups[group])
        return self._last_used[1][place]

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(map(_unpacked, self._groups))


def _unpacked(group: bytes) -> list[str]:
    return group.decode(errors="surrogatepass").split(_SEPARATOR)
