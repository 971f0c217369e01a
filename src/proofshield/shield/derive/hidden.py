"""Variables that nobody measures. A step conforms if some value explains it. docs/real-world.md has the argument."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ZERO, Polynomial
from proofshield.shield.derive.flows import Flow
from proofshield.shield.derive.formulas import (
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
    without_items,
)
from proofshield.shield.derive.monitor import Condition, Monitor
from proofshield.shield.errors import OutsideContract


@dataclass(frozen=True)
class Explained(s.And):
    """Some values of the hidden variables meet all the operands."""

    hidden: frozenset[str] = field(kw_only=True)

    @property
    def unknowns(self) -> list[str]:
        """What the step begins with comes first, since the rest follows from it."""
        return sorted(hidden_in(self.operands, self.hidden), key=lambda symbol: (is_after(symbol), symbol))

    @property
    def quantified(self) -> s.Formula:
        return reduce(lambda body, name: s.Exists(name, body), reversed(self.unknowns), s.conjoin(self.operands))

    def alone(self, items: Collection[str]) -> "Explained":
        """What is left with no obstacle."""
        return replace(self, operands=tuple(without_items(each, items) for each in self.operands))


def hidden_in(nodes: Iterable[s.Node], hidden: Collection[str]) -> set[str]:
    return {symbol for symbol in symbols(nodes) if variable(symbol) in hidden}


def faults_of_hidden(monitor: Monitor) -> Iterator[OutsideContract]:
    """What the shield decides may rest only on what it is told."""
    for name in (name for name in monitor.hidden if name in (*monitor.actions, *monitor.parameters)):
        yield OutsideContract(f"{name} is hidden, but the {'agent' if name in monitor.actions else 'shield'} sets it")
    readers: dict[str, Iterable[s.Node]] = {
        "the guard": monitor.guard,
        "the fallback": monitor.fallback.values(),
        "learn": [node for update in monitor.learn for node in update.nodes],
    }
    for title, nodes in readers.items():
        for name in sorted(set(map(variable, hidden_in(nodes, monitor.hidden))) - {*monitor.actions}):
            yield OutsideContract(
                f"{name} is hidden, but {title} reads it. Let it read a measurement of {name} or a bound on it"
            )
    if monitor.for_each and set(monitor.for_each) <= set(monitor.hidden):
        yield OutsideContract("all of for_each is hidden, so nothing tells how many obstacles there are")


def blind_spots(monitor: Monitor) -> Iterator[str]:
    """A large enough constant makes an ODE too stiff to integrate, and then the step passes that check."""
    flows = [node for each in monitor.step for node in s.walk(each.formula) if isinstance(node, Flow)]
    inputs = hidden_in((flow.start[name] for flow in flows for name in flow.system.constants), monitor.hidden)
    comparisons = [node for each in monitor.step for node in pieces(each.formula) if isinstance(node, s.Compare)]
    for symbol in sorted(inputs):
        sides = set()
        for each in (each for each in comparisons if symbol in s.names(each) and each.op != "!="):
            slope = gap(each).divide([Polynomial.of(s.Var(symbol))])[0][0].constant()
            sides |= {(slope > 0) == (each.op[0] == "<")} if slope and each.op != "=" else {True, False}
        if len(sides) < 2:
            yield (
                f"{variable(symbol)} is hidden, and the model does not bound it on both sides, so a huge value may "
                "pass for an explanation of any motion. Bound it, and the monitor will check the ODE in full"
            )


def explained(conditions: Sequence[Condition], monitor: Monitor) -> list[Condition]:
    """Conditions that share a hidden symbol become one, and come after those that have none.

    Those that tell of a hidden constant with no regard to an obstacle also stand alone.
    """
    alone = [each for each in conditions if variables_in(each.formula).isdisjoint(monitor.for_each)]
    groups = [each for each in _joined(alone, monitor.hidden) if s.names(each.formula) & {*monitor.unknown_constants}]
    found = _joined(conditions, monitor.hidden)
    plain = [each for each in found if not isinstance(each.formula, Explained)]
    return list(dict.fromkeys([*plain, *groups, *found]))


def _joined(conditions: Iterable[Condition], hidden: Collection[str]) -> list[Condition]:
    plain, groups = [], list[list[Condition]]()
    for condition in conditions:
        if not (unknowns := hidden_in([condition.formula], hidden)):
            plain.append(condition)
            continue
        joined = [group for group in groups if unknowns & symbols(each.formula for each in group)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(each for group in joined for each in group), condition])
    for group in groups:
        formulas = tuple(dict.fromkeys(each.formula for each in group))
        plain.append(Condition(group[0].source, Explained(formulas, hidden=frozenset(hidden))))
    return plain


def by_cases(formula: s.Formula) -> s.Formula:
    """With a case for each vehicle that moves on and each that comes to rest, in which its terms can be solved."""

    def split(comparison: s.Compare) -> s.Formula:
        if (stop := stop_in(comparison)) is None:
            return comparison
        time, speed, rate = stop.args
        final = s.Arith("+", speed, s.Arith("*", rate, time))
        moving = s.Or((s.Compare(">=", final, ZERO), s.Compare(">=", rate, ZERO)))
        at_rest = replaced(comparison, stop, s.Arith("/", s.Neg(speed), rate))
        at_rest = s.Compare(comparison.op, cancelled(gap(at_rest)).term(), ZERO)
        return s.Or(
            (
                s.And((split(replaced(comparison, stop, time)), moving)),
                s.And((s.Compare("<", final, ZERO), s.Compare("<", rate, ZERO), split(at_rest))),
            )
        )

    return map_comparisons(formula, split)
