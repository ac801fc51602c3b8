"""Which columns hold points, normals and rotations, by their names.

Names that differ only in one letter x, y, z or w form a set, such as `pose.x` and `pose.y`.
"""

import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

Stem: TypeAlias = tuple[str, str]
"""What stands before and after the letter."""

_UNIT = re.compile(r"\s*(?:\[(?![xyzw]\])[^]]*\]|\((?![xyzw]\))[^)]*\))")
_NORMALS = frozenset(["n", "nrm", "norm", "normal", "normals"])
_ANGLES = frozenset(
    ["lat", "latitude", "lon", "long", "lng", "longitude", "azimuth", "theta", "phi"]
)
_ABOUT_XYZ = ("roll", "pitch", "yaw")
_EULER_NAMES: list[tuple[str, ...]] = [
    ("phi1", "phi", "phi2"),
    ("euler1", "euler2", "euler3"),
    _ABOUT_XYZ,
]


def plain(name: str) -> str:
    """Without letter case and without a unit in brackets."""
    return _UNIT.sub("", name.lower()).strip()


def sets_of(names: Sequence[str]) -> dict[Stem, dict[str, list[int]]]:
    """For each stem, the columns that have each letter."""
    sets: dict[Stem, dict[str, list[int]]] = {}
    for column, name in enumerate(map(plain, names)):
        for letter in re.finditer("[xyzw]", name):
            stem = name[: letter.start()], name[letter.end() :]
            sets.setdefault(stem, {}).setdefault(letter[0], []).append(column)
    return sets


def rotation_columns(names: Sequence[str]) -> list[int] | None:
    """Scalar last."""
    sets = {stem: found for stem, found in sets_of(names).items() if len(found) == 4}
    return _columns_of(_choose(sets, ("q", ""), "rotations"), "xyzw", names)


def point_columns(names: Sequence[str]) -> list[int] | None:
    sets = {
        stem: found
        for stem, found in _sets_of_vectors(names).items()
        if stem == ("", "") or not ("w" in found or _is_normal(stem))
    }
    return _columns_of(_choose(sets, ("", ""), "points"), "xyz", names)


def normal_columns(names: Sequence[str]) -> list[list[int]]:
    sets = (found for stem, found in _sets_of_vectors(names).items() if _is_normal(stem))
    return [columns for found in sets if (columns := _columns_of(found, "xyz", names))]


def angle_columns(names: Sequence[str], axes: str) -> list[int] | None:
    """Euler's angles, in the order of the axes."""
    words = [_angle_name(name) for name in names]
    complete = [known for known in _EULER_NAMES if set(known) <= set(words)]
    if len(complete) > 1:
        raise ValueError(f"has both {' and '.join(' '.join(known) for known in complete)}")
    if not complete:
        return None
    (wanted,) = complete
    if wanted == _ABOUT_XYZ:
        if len(set(axes)) < 3:
            raise ValueError(f"names roll, pitch and yaw, which are no turns about {axes}")
        wanted = tuple(_ABOUT_XYZ["xyz".index(axis)] for axis in axes.lower())
    if repeated := [name for name in wanted if words.count(name) > 1]:
        raise ValueError(f"has several columns named {repeated[0]}")
    return [words.index(name) for name in wanted]


def require_unnamed_angles(names: Sequence[str]) -> None:
    """Of the names of three columns that would go by their order."""
    known = {name for names in _EULER_NAMES for name in names} - {"phi"}  # As in phi, theta, psi.
    if known & set(map(_angle_name, names)):
        raise ValueError(f"names only some of the three angles ({', '.join(names)})")


def _angle_name(name: str) -> str:
    word = re.sub(r"[\s_]", "", re.sub("[φϕ]", "phi", plain(name)))
    return re.sub(r"(deg|rad)[a-z]*$", "", word)


def require_cartesian(names: Sequence[str]) -> None:
    """Of the names of three columns that have no set, and so would go by their order."""
    listed = ", ".join(names)
    if _ANGLES & _words_of(map(plain, names)):
        raise ValueError(f"names angles ({listed}), but points must be Cartesian: convert them")
    if normal_columns(names):
        raise ValueError(f"names normals ({listed}), but no points")
    if any(
        found.keys() & set("xyz") and (stem == ("", "") or len(found) > 1)
        for stem, found in sets_of(names).items()
    ):
        raise ValueError(f"names only some of x, y and z ({listed})")


def _sets_of_vectors(names: Sequence[str]) -> dict[Stem, dict[str, list[int]]]:
    return {stem: found for stem, found in sets_of(names).items() if found.keys() >= set("xyz")}


def _words_of(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"[a-z]+", text)}


def _is_normal(stem: Stem) -> bool:
    return bool(_NORMALS & _words_of(stem))


def _choose(
    sets: dict[Stem, dict[str, list[int]]], usual: Stem, what: str
) -> dict[str, list[int]] | None:
    if len(sets) > 1 and usual not in sets:
        found = " and ".join("x".join(stem) for stem in sets)
        raise ValueError(
            f"has several sets of columns that could be the {what} ({found}): "
            f"name the right one like {'x'.join(usual)}"
        )
    return sets.get(usual) or next(iter(sets.values()), None)


def _columns_of(
    found: dict[str, list[int]] | None, letters: str, names: Sequence[str]
) -> list[int] | None:
    if found is None:
        return None
    for first, *others in (found[letter] for letter in letters):
        if others:
            raise ValueError(f"has several columns named {plain(names[first])}")
    return [found[letter][0] for letter in letters]
