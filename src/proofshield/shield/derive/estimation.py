"""What many noisy steps tell of a hidden constant. docs/real-world.md has the argument."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ZERO, Polynomial
from proofshield.shield.derive.formulas import (
    after,
    as_line,
    cancelled,
    gap,
    is_after,
    map_comparisons,
    pieces,
    replaced,
    stop_in,
    symbols,
    variable,
    variables_in,
)
from proofshield.shield.derive.monitor import Monitor
from proofshield.shield.derive.updates import Update


class Gain(NamedTuple):
    """How much of a variable's noise is in a term, through its readings before and after the step."""

    name: str
    before: s.Term
    after: s.Term


class Measurement(NamedTuple):
    """`factor * constant <= term` holds for a hidden constant, in each step that meets the condition."""

    condition: s.Formula
    constant: str
    factor: s.Term
    term: s.Term
    gains: tuple[Gain, ...]


def measurements(monitor: Monitor, given: Collection[str], noisy: Collection[str]) -> Iterator[Measurement]:
    """The bounds on a hidden constant into which some noise enters with a constant gain, so that it averages out."""
    steady = set(given).difference(monitor.parameters)
    for condition, comparison in _facts(monitor):
        for sign in {"<": [1], ">": [-1], "=": [1, -1], "!": []}[comparison.op[0]]:
            excess = gap(comparison) * Polynomial.number(sign)
            slopes = {name: line[0].term() for name in sorted(s.names(comparison)) if (line := as_line(excess, name))}
            constant_gains = {name: slope for name, slope in slopes.items() if s.names(slope) <= steady}
            gains = tuple(
                Gain(name, constant_gains.get(name, ZERO), constant_gains[after(name)])
                for name in sorted(noisy)
                if after(name) in constant_gains and monitor.copies.get(name) not in noisy  # Its noise is not fresh.
            )
            for constant in monitor.unknown_constants:
                factor = slopes.get(constant)
                if gains and factor and variables_in(factor).isdisjoint({*noisy, *monitor.hidden}):
                    term = (Polynomial.of(factor) * Polynomial.of(s.Var(constant)) - excess).term()
                    yield Measurement(condition, constant, factor, term, gains)


def learn_from_constants(monitor: Monitor, inexact: Collection[str]) -> tuple[s.Formula, list[Update]] | None:
    """`learn`, with what the plant says in place of each inexact reading, and the condition for that.

    So `(v-v0)/t-a` becomes the slope that it measures. None if that brings in no hidden constant.
    """
    read = symbols(node for update in monitor.learn for node in update.nodes)
    conditions: list[s.Formula] = []
    solutions: dict[str, s.Term] = {}
    for condition, fact in _facts(monitor):
        match fact:
            case s.Compare("=", s.Var(name), term) if name in read and is_after(name) and variable(name) in inexact:
                unknown = variables_in(term) & {*monitor.hidden} - {*monitor.unknown_constants}
                if not unknown and s.names(term).isdisjoint(map(after, monitor.parameters)):
                    conditions, solutions = [*conditions, condition], {name: term} | solutions
    if symbols(solutions.values()).isdisjoint(monitor.unknown_constants):
        return None

    def solved(comparison: s.Compare) -> s.Formula:
        return s.Compare(comparison.op, _solved(s.Arith("-", comparison.left, comparison.right), solutions), ZERO)

    return s.conjoin(conditions), [
        Update(map_comparisons(condition, solved), {name: _solved(term, solutions) for name, term in values.items()})
        for condition, values in monitor.learn
    ]


def _solved(term: s.Term, solutions: Mapping[str, s.Term]) -> s.Term:
    if isinstance(term, s.Call | s.Neg) or s.names(term).isdisjoint(solutions):
        return s.map_children(term, lambda operand: _solved(operand, solutions))
    return cancelled(Polynomial.of(s.substitute(term, solutions))).term()


def _facts(monitor: Monitor) -> Iterator[tuple[s.Formula, s.Compare]]:
    """The comparisons that each step meets, for vehicles that are still moving after it. Each comes with that."""
    found = (piece for each in monitor.step for piece in pieces(each.formula) if isinstance(piece, s.Compare))
    for comparison in dict.fromkeys(found):
        moving: list[s.Formula] = []
        while (stop := stop_in(comparison)) and len(speeds := s.names(stop.args[1])) == 1:
            if Polynomial.of(stop.args[1]).term() != s.Var(speed := speeds.pop()):
                break
            moving.append(s.Compare(">", s.Var(after(speed)), ZERO))
            comparison = replaced(comparison, stop, stop.args[0])
        if not stop and variables_in(comparison).isdisjoint(monitor.for_each):
            yield s.conjoin(moving), comparison
