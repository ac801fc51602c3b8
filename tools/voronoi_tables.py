"""Write the tables of the perfect forms as C++.

python tools/voronoi_tables.py > src/voronoi/form_tables.hpp
"""

import textwrap
from collections.abc import Iterable

import numpy as np

from perfect_forms import (
    EXCEPTIONS,
    Form,
    Integers,
    cross,
    perfect_forms,
    rays,
    scaled_inverse,
    support,
)

WALKED_FROM = 4  # Below this dimension no neighbour is ever looked up.

PREAMBLE = """\
#pragma once

// Written by tools/voronoi_tables.py. form_types.hpp explains the members.

#include "voronoi/form_types.hpp"

// clang-format off
namespace zono::voronoi {
"""
CLOSING = """\
}  // namespace zono::voronoi
// clang-format on"""


def listed(items: Iterable[str], indent: int = 4) -> str:
    """A braced list whose lines break between items, and inside long sums."""
    glued = [
        item.replace(" ", "~") if item.startswith("{") or len(item) < 90 else item for item in items
    ]
    margin = " " * indent
    wrapper = textwrap.TextWrapper(98, margin, margin, break_long_words=False)
    return "{\n" + wrapper.fill(", ".join(glued)).replace("~", " ") + "}"


def braced(numbers: Integers) -> str:
    return "{" + ",".join(str(number) for number in numbers.ravel()) + "}"


def combination(coefficients: Integers) -> str:
    """Such as "x[0] - 2 * x[3]"."""
    terms = [
        f"{'-' if factor < 0 else '+'} {f'{abs(factor)} * ' if abs(factor) > 1 else ''}x[{index}]"
        for index, factor in enumerate(coefficients)
        if factor != 0
    ]
    first, *rest = terms
    return " ".join([first.removeprefix("+ ").replace("- ", "-"), *rest])


def linear_map(name: str, matrix: Integers) -> str:
    array = f"std::array<N, {len(matrix)}>"
    return (
        "  template <class N>\n"
        f"  ZONO_INLINE static {array} {name}(const {array}& x) {{\n"
        f"    return {listed(map(combination, matrix), 6)};\n"
        "  }"
    )


def table(element: str, name: str, items: list[str]) -> str:
    return f"  static constexpr std::array<{element}, {len(items)}> {name} = {{{listed(items)}}};"


def frames(form: Form) -> list[str]:
    """The sets of mutually orthogonal minimal vectors."""
    are_related = form.vectors @ form.gram @ form.vectors.T % 4 == 0
    return [braced(np.flatnonzero(row)) for row in np.unique(are_related, axis=0)[::-1]]


def facets(form: Form, forms: list[Form]) -> list[str]:
    items = []
    for facet, size in form.facet_orbits():
        neighbour, isometry = cross(form, facet, forms)
        items.append(f"{{{size}, {support(facet):#x}, {neighbour}, {braced(isometry.T)}}}")
    return items


def specialisation(number: int, forms: list[Form]) -> str:
    form = forms[number]
    d = len(form.gram)
    inverse, denominator = scaled_inverse(rays(form.vectors)[: form.size])
    members = [
        f"  static constexpr int kDenominator = {denominator};",
        table(f"LatticeVector<{d}>", "kVectors", [braced(vector) for vector in form.vectors]),
    ]
    if form.name == "D4":
        members.append(table("std::array<int, 4>", "kFrames", frames(form)))
    if d >= WALKED_FROM:
        members += [
            table(f"Move<{d}>", "kSymmetries", [braced(each.T) for each in form.symmetries]),
            table(f"FacetOrbit<{d}>", "kFacets", facets(form, forms)),
        ]
    members += [linear_map("weights", inverse.T), linear_map("pull_back", inverse)]
    head = f"template <>\nstruct PerfectForm<{d}, {number}> {{  // {form.name}"
    return "\n".join([head, *members, "};\n"])


def main() -> None:
    print(PREAMBLE)
    for dimension in EXCEPTIONS:
        forms = perfect_forms(dimension)
        for number in range(len(forms)):
            print(specialisation(number, forms))
    print(CLOSING)


if __name__ == "__main__":
    main()
