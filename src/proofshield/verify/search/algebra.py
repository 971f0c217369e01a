"""Linear algebra on polynomials, for guessing."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from proofshield.dl.polynomial import Monomial, Polynomial


def dependencies(polynomials: Sequence[Polynomial]) -> Iterator[dict[int, Fraction]]:
    """A basis of the weights, by index, with which the polynomials sum to zero. The last weight of each is 1."""
    pivots: dict[Monomial, tuple[Polynomial, dict[int, Fraction]]] = {}
    for index, rest in enumerate(polynomials):
        weights = {index: Fraction(1)}
        while rest and (lead := max(rest.terms)) in pivots:
            row, row_weights = pivots[lead]
            scale = rest.terms[lead] / row.terms[lead]
            rest -= row * Polynomial.number(scale)
            for other, weight in row_weights.items():
                weights[other] = weights.get(other, 0) - scale * weight
        if rest:
            pivots[lead] = rest, weights
        else:
            yield {other: weight for other, weight in sorted(weights.items()) if weight}
