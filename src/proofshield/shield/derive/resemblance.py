"""Telling an obstacle that broke the model from one that has left while another appeared.

Safety does not rest on this: either way the loop invariant is checked. It only decides how early the alarm comes.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction

from proofshield.dl import syntax as s
from proofshield.shield.derive.formulas import after, map_comparisons, variable
from proofshield.shield.derive.monitor import INVARIANT, Condition, Monitor

_TIMES = s.Number(Fraction(8))


def resemblance(step: Iterable[Condition], monitor: Monitor) -> Iterator[Condition]:
    """That an obstacle kept to its equations, with choices of up to `_TIMES` what the model allows."""
    chosen = {node.name for node in s.walk(monitor.parts.plant) if isinstance(node, s.AssignAny)}
    smaller = {after(name): s.Arith("/", s.Var(after(name)), _TIMES) for name in chosen & {*monitor.for_each}}

    def relaxed(comparison: s.Compare) -> s.Formula:
        if comparison.op == "=":
            return comparison
        is_a_limit = not s.names(comparison).isdisjoint(smaller)
        return s.Or((comparison, s.substitute(comparison, smaller))) if is_a_limit else s.TRUE

    for source, formula, _ in step:
        if source not in (INVARIANT, "safe") and not set(map(variable, s.names(formula))).isdisjoint(monitor.for_each):
            yield Condition(source, map_comparisons(formula, relaxed) if source == "plant" else formula)
