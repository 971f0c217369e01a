"""Solutions of ODEs that are polynomials in time. The proof kernel trusts this module."""

from fractions import Fraction
from graphlib import CycleError, TopologicalSorter

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import Polynomial


def solve(ode: s.ODE, time: str) -> dict[str, s.Term] | None:
    """Each variable's value after `time`, in terms of the values at the start, or None if that is no polynomial.

    It is the Taylor series, which ends if the rates are polynomials and no variable's rate depends on itself.
    """
    if time in s.names(ode):
        raise ValueError(f"{time} occurs in the ODE")
    field = {equation.name: Polynomial.of(equation.value) for equation in ode.equations}
    for atom in (atom for rate in field.values() for atom in rate.atoms()):
        if not isinstance(atom.term, s.Var) and not s.names(atom.term).isdisjoint(field):
            return None
    try:
        TopologicalSorter({name: rate.atoms() for name, rate in field.items()}).prepare()
    except CycleError:
        return None
    return {name: _taylor_series(name, field, Polynomial.of(s.Var(time))).term() for name in field}


def _taylor_series(name: str, field: dict[str, Polynomial], time: Polynomial) -> Polynomial:
    total, summand, order = Polynomial(), Polynomial.of(s.Var(name)), 0
    while summand:
        total += summand
        order += 1
        summand = summand.derivative(field) * time * Polynomial.number(Fraction(1, order))
    return total
