"""The perfect forms of up to six dimensions, their cones and their neighbours.

A form's cone is spanned by the e e^T of its minimal vectors e. A linear function on that cone is
kept as its values on those rays, and a facet as the set of rays that are off it, in the bits of an
integer. Floating point only proposes integers: `exactly` checks each.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

# P has 2 on its diagonal and 1 elsewhere, but for these entries and their mirrors.
EXCEPTIONS: dict[int, dict[str, dict[float, str]]] = {
    1: {"A1": {}},
    2: {"A2": {}},
    3: {"A3": {}},
    4: {"D4": {0: "30"}, "A4": {}},
    5: {"D5": {0: "40"}, "A5": {}, "A5^+3": {0.5: "10 20 21 43", -1: "30 31 32 40 41 42"}},
    6: {
        "A6": {},
        "D6": {0: "10"},
        "E6": {0: "10 20"},
        "phi3": {0.5: "10 32 54"},
        "E6*": {0.5: "10 32 42 43 52 53 54"},
        "phi5": {0.5: "10 32 42 43"},
        "phi6": {0: "10 54", 0.5: "20 41 50 53"},
    },
}
MINIMUM = 4  # Gram matrices are doubled, to make them integers.


def exactly(values: NDArray[np.floating]) -> Integers:
    rounded: Integers = np.rint(values).astype(np.int64)
    if not np.allclose(values, rounded, rtol=0, atol=1e-6):
        raise ArithmeticError(f"expected integers, not {values}")
    return rounded


def doubled_gram(dimension: int, exceptions: dict[float, str]) -> Integers:
    gram = np.eye(dimension) + 1
    for value, entries in exceptions.items():
        for i, j in (map(int, entry) for entry in entries.split()):
            gram[i, j] = gram[j, i] = value
    return exactly(2 * gram)


@functools.cache
def candidates(dimension: int) -> Integers:
    """One of each pair of opposite vectors in {-3..3}^d, shortest first."""
    cube = np.array(list(itertools.product(range(-3, 4), repeat=dimension)))
    half = cube[len(cube) // 2 + 1 :][::-1]
    return half[np.lexsort((np.abs(half.sum(axis=1)), np.abs(half).sum(axis=1)))]


def rays(vectors: Integers) -> Integers:
    """The lower triangles of e e^T."""
    rows, columns = np.tril_indices(vectors.shape[1])
    return vectors[:, rows] * vectors[:, columns]


def norms(gram: Integers, vectors: Integers) -> Integers:
    values: Integers = np.sum(vectors @ gram * vectors, axis=1)
    return values


def minimal_vectors(gram: Integers) -> Integers:
    vectors = candidates(len(gram))
    return vectors[norms(gram, vectors) == MINIMUM]


def independent(rows: Integers, order: Iterable[int]) -> list[int]:
    """The first rows, in that order, that span the others."""
    chosen: list[int] = []
    for index in order:
        if np.linalg.matrix_rank(rows[[*chosen, index]]) > len(chosen):
            chosen.append(index)
    return chosen


def scaled_inverse(matrix: Integers) -> tuple[Integers, int]:
    """The inverse as integers over a positive denominator, the size of the determinant."""
    denominator = round(abs(np.linalg.det(matrix)))
    return exactly(np.linalg.inv(matrix) * denominator), denominator


def isometries(vectors: Integers, gram: Integers, wanted: Integers) -> Iterator[Integers]:
    """Unimodular U with U^T gram U = wanted, whose columns are among the vectors, up to sign."""
    signed = np.concatenate([vectors, -vectors])
    products = signed @ gram @ signed.T

    def extend(chosen: list[int]) -> Iterator[Integers]:
        if len(chosen) < len(gram):
            fits = np.all(products[:, chosen] == wanted[len(chosen), : len(chosen)], axis=1)
            for index in np.flatnonzero(fits):
                yield from extend([*chosen, index])
        elif round(abs(np.linalg.det(signed[chosen]))) == 1:
            yield signed[chosen].T

    return extend([])


def scattered_isometries(gram: Integers, wanted: Integers) -> Iterator[Integers]:
    """A sample of `isometries` without end, and the same on every run."""
    vectors = minimal_vectors(gram)
    shuffler = np.random.RandomState(0)  # Unlike a Generator's, its stream never changes.
    while True:
        yield next(isometries(shuffler.permutation(vectors), gram, wanted))


def support(values: Integers) -> int:
    return sum(1 << int(index) for index in np.flatnonzero(values))


def primitive(values: Integers) -> Integers:
    result: Integers = values // np.gcd.reduce(values)
    return result


def extreme_functions(functions: Integers, done: list[int], rest: list[int]) -> Integers:
    """Double description: cut the cone of `functions`, which are not negative on the rays `done`,
    down to those that are not negative on `rest` either."""
    for count, ray in enumerate(rest):
        supports = np.array([support(row) for row in functions[:, done + rest[:count]]])
        values = functions[:, ray]
        kept = list(functions[values >= 0])
        for a, b in itertools.product(np.flatnonzero(values > 0), np.flatnonzero(values < 0)):
            are_adjacent = np.count_nonzero(supports & ~(supports[a] | supports[b]) == 0) == 2
            if are_adjacent:
                kept.append(primitive(values[a] * functions[b] - values[b] * functions[a]))
        functions = np.array(kept)
    return functions


@dataclass
class Form:
    name: str
    gram: Integers

    @functools.cached_property
    def vectors(self) -> Integers:
        """The minimal vectors. The first `size` are the reference basis."""
        vectors = minimal_vectors(self.gram)
        basis = independent(rays(vectors), range(len(vectors)))
        return vectors[basis + [index for index in range(len(vectors)) if index not in basis]]

    @property
    def size(self) -> int:
        """The entries of a triangle, and the rays of a basis."""
        return len(self.gram) * (len(self.gram) + 1) // 2

    @functools.cached_property
    def symmetries(self) -> list[Integers]:
        """A few automorphisms. Orbits under them may be smaller than need be, but never wrong."""
        return list(itertools.islice(scattered_isometries(self.gram, self.gram), 3))

    def dual_basis(self, basis: list[int]) -> Integers:
        """For each ray of a basis, the function that is positive on it and zero on the others."""
        functions: Integers = (rays(self.vectors) @ scaled_inverse(rays(self.vectors)[basis])[0]).T
        return functions

    def orbit(self, facet: Integers) -> set[int]:
        index_of = {ray.tobytes(): index for index, ray in enumerate(rays(self.vectors))}
        images = [
            np.array([1 << index_of[ray.tobytes()] for ray in rays(self.vectors @ symmetry.T)])
            for symmetry in self.symmetries
        ]
        found, fresh = set(), {support(facet)}
        while fresh:
            found |= fresh
            members = np.array(list(fresh))[:, None] >> np.arange(len(facet)) & 1
            fresh = {mask for image in images for mask in (members @ image).tolist()} - found
        return found

    def first_facet(self) -> Integers:
        """Tilt a function that is positive everywhere until its zeros span a hyperplane."""
        everything = range(len(self.vectors))
        function = np.ones(len(self.vectors), np.int64)
        while True:
            zeros = independent(rays(self.vectors), np.flatnonzero(function == 0))
            basis = independent(rays(self.vectors), [*zeros, *everything])
            if len(zeros) == len(basis) - 1:
                return function
            function = tilted(-self.dual_basis(basis)[-1], function)

    def adjacent_facets(self, facet: Integers) -> Iterator[Integers]:
        inside = np.flatnonzero(facet == 0).tolist()
        basis = independent(rays(self.vectors), [*inside, *np.flatnonzero(facet)])
        rest = [ray for ray in inside if ray not in basis]
        for ridge in extreme_functions(self.dual_basis(basis)[:-1], basis[:-1], rest):
            yield tilted(ridge, facet)

    def facet_orbits(self) -> list[tuple[Integers, int]]:
        """One facet of each orbit, and the orbit's size. The facets of a cone are connected."""
        orbits, seen, pending = [], set(), [self.first_facet()]
        while pending:
            facet = pending.pop()
            if support(facet) not in seen:
                orbit = self.orbit(facet)
                seen |= orbit
                orbits.append((facet, len(orbit)))
                pending.extend(self.adjacent_facets(facet))
        return sorted(orbits, key=lambda orbit: (orbit[1], support(orbit[0])))

    def neighbour(self, facet: Integers) -> Integers:
        """The form across a facet: the furthest one along its normal that keeps the minimum."""
        dimension = len(self.gram)
        triangle = np.zeros((dimension, dimension), np.int64)
        inverse, _ = scaled_inverse(rays(self.vectors)[: self.size])
        triangle[np.tril_indices(dimension)] = inverse @ facet[: self.size]
        normal = triangle + triangle.T
        slopes = norms(normal, candidates(dimension))
        slack = norms(self.gram, candidates(dimension)) - MINIMUM
        return exactly(self.gram + np.min(slack[slopes < 0] / -slopes[slopes < 0]) * normal)


def tilted(function: Integers, towards: Integers) -> Integers:
    """Add the least multiple of `towards` that leaves the function nowhere negative."""
    off = np.flatnonzero(towards)
    first = off[np.argmin(function[off] / towards[off])]
    return primitive(towards[first] * function - function[first] * towards)


def cross(form: Form, facet: Integers, forms: list[Form]) -> tuple[int, Integers]:
    """The number of the P, and a U, for which the neighbour is U^-T P U^-1.

    A U that lays much of P's reference basis on the facet saves the simplex method half its pivots.
    """
    gram = form.neighbour(facet)
    determinants = [round(np.linalg.det(other.gram)) for other in forms]
    number = determinants.index(round(np.linalg.det(gram)))
    reference = forms[number].vectors[: form.size]
    on_facet = {ray.tobytes() for ray in rays(form.vectors)[facet == 0]}

    def overlap(isometry: Integers) -> int:
        return sum(ray.tobytes() in on_facet for ray in rays(reference @ isometry.T))

    sample = itertools.islice(scattered_isometries(gram, forms[number].gram), 300)
    return number, max(sample, key=overlap)


def perfect_forms(dimension: int) -> list[Form]:
    return [
        Form(name, doubled_gram(dimension, exceptions))
        for name, exceptions in EXCEPTIONS[dimension].items()
    ]
