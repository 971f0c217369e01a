"""The condition that a step follows an ODE which has no polynomial solution."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ZERO
from proofshield.dl.printer import show
from proofshield.shield.derive.formulas import symbols, without_parts

UNKNOWN = s.Function("unknown", ())
"""Stands for a value that cannot be observed. What depends on it is not checked."""


@dataclass(frozen=True)
class System:
    """Part of an ODE, with each equation that it depends on. It is no node, so substitution passes it by."""

    equations: tuple[s.Equation, ...]
    pace: str | None = None
    """A variable whose rate reads only itself. If there is one, progress is measured by it in place of time."""
    may_end_lower: bool = False
    """Whether the solution need only end at or below the given values."""

    @property
    def rates(self) -> dict[str, s.Term]:
        return {equation.name: equation.value for equation in self.equations}

    @property
    def constants(self) -> list[str]:
        return sorted({name for rate in self.rates.values() for name in s.names(rate)}.difference(self.rates))


@dataclass(frozen=True)
class Flow(s.Predicate):
    """The system's solution leads from `start` to `end`. The arguments come in labelled groups, for people to read."""

    system: System = field(kw_only=True)

    @classmethod
    def of(cls, system: System, span: s.Term, start: Mapping[str, s.Term], end: Mapping[str, s.Term]) -> "Flow":
        def group(label: str, names: Iterable[str], values: Mapping[str, s.Term]) -> s.Term:
            return s.Function(label, tuple(values.get(name, s.Var(name)) for name in names))

        groups = (
            s.Function(f"change of {system.pace}" if system.pace else "time", (span,)),
            group("from", system.rates, start),
            group("with", system.constants, start),
            group("to at most" if system.may_end_lower else "to", system.rates, end),
        )
        return cls(f"follows{show(s.ODE(system.equations))}", groups, system=system)

    @property
    def span(self) -> s.Term:
        """The duration, or the change of the system's `pace`."""
        return next(self._groups(0))

    @property
    def start(self) -> dict[str, s.Term]:
        """The values of the variables and the constants."""
        return dict(zip([*self.system.rates, *self.system.constants], self._groups(1, 2), strict=True))

    @property
    def end(self) -> dict[str, s.Term]:
        return dict(zip(self.system.rates, self._groups(3), strict=True))

    def as_displacement(self) -> "Flow":
        """The same, with each variable that no rate reads measured from its start. Each end then tells of the other."""
        rates, start, end = self.system.rates, self.start, self.end
        for name in rates.keys() - symbols(rates.values()) - {self.system.pace}:
            start[name], end[name] = ZERO, s.Arith("-", end[name], start[name])
        return Flow.of(self.system, self.span, start, end)

    def or_stops(self, speed: str) -> s.Formula:
        """This, or that all stands still from when `speed`, whose rate reads only itself, has fallen to 0."""
        rates, start, end = self.system.rates, self.start, self.end
        in_time = Flow.of(replace(subsystem(rates, [speed]), may_end_lower=True), self.span, start, end)
        on_the_way = Flow.of(replace(self.system, pace=speed), s.Arith("-", end[speed], start[speed]), start, end)
        return FlowOrStop((self, s.And((s.Compare("=", end[speed], ZERO), in_time, on_the_way))))

    def _groups(self, *places: int) -> Iterator[s.Term]:
        return (term for place in places for term in s.children(self.args[place]) if isinstance(term, s.Term))


class FlowOrStop(s.Or):
    """A flow, and its exception for a stop. A message shows only the flow."""


def without_stop(formula: s.Formula) -> s.Formula:
    return formula.operands[0] if isinstance(formula, FlowOrStop) else formula


def sources(rates: Mapping[str, s.Term], names: Iterable[str]) -> set[str]:
    """These variables, and all that bears on how they change."""
    found = set(names)
    while more := {read for name in found & rates.keys() for read in s.names(rates[name])} - found:
        found |= more
    return found


def subsystem(rates: Mapping[str, s.Term], names: Iterable[str], pace: str | None = None) -> System:
    needed = sources(rates, names)
    return System(tuple(s.Equation(name, rate) for name, rate in rates.items() if name in needed), pace)


def independent_systems(rates: Mapping[str, s.Term], names: Iterable[str]) -> list[System]:
    """Systems that cover these variables and share none, so that one with no enclosure does not hide another."""
    groups: list[set[str]] = []
    for name in sorted(names):
        group = sources(rates, [name]) & rates.keys()
        apart = [other for other in groups if other.isdisjoint(group)]
        groups = [*apart, group.union(*(other for other in groups if other not in apart))]
    return [subsystem(rates, group) for group in groups]


def without_flows(node: s.N) -> s.N:
    return without_parts(node, lambda part: isinstance(part, Flow))
