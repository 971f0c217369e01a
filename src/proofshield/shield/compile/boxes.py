"""The boxes that the simple bounds in `ctrl` mark out, in the environment's units. They only guide the search."""

from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.normal import normal
from proofshield.dl.polynomial import ONE
from proofshield.native import Value
from proofshield.shield.compile.balls import Ball, BallArithmetic
from proofshield.shield.compile.evaluator import MARGIN, Evaluator
from proofshield.shield.compile.guard import FLOAT32_STEP, window
from proofshield.shield.compile.layout import Layout
from proofshield.shield.compile.scope import Scope

_MAX_BOXES = 256
_MAX_REACH = 2.0**20
_MIRROR = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}


class Axis(NamedTuple):
    """One number of an environment's action: a variable of the model, or its reciprocal."""

    name: str
    reciprocal: bool = False

    def convert(self, value: Value) -> Value:
        """Between the two units, in either direction."""
        return value.code.constant(1) / value if self.reciprocal else value

    def in_model_units(self, ball: Ball) -> Ball:
        arithmetic = BallArithmetic(ball.middle.code, lambda _: ball, tight=True)
        return arithmetic(s.Arith("/", ONE, s.Var(self.name))) if self.reciprocal else ball


class Bound(NamedTuple):
    """`name op term`, where the term reads no action and no item."""

    name: str
    op: str
    term: s.Term


class Box(NamedTuple):
    low: list[Value]
    high: list[Value]
    start: list[Value]
    """Its point nearest to the proposal, but with each computed action at its value."""


def mark_out(
    scope: Scope,
    evaluator: Evaluator,
    axes: Sequence[Axis],
    bounds: list[Bound],
    proposal: list[Value],
    fallback: list[Value],
) -> Box:
    """A side that nothing bounds is put at a distance that suits the proposal."""
    box = Box([], [], [])
    for i, axis in enumerate(axes):
        low, high, wanted = scope.frame[scope.layout.low + i], scope.frame[scope.layout.high + i], proposal[i]
        for _, op, term in (bound for bound in bounds if bound.name == axis.name):
            if op == "=":
                value, reach = window(evaluator, term)
                ends = axis.convert(value - reach), axis.convert(value + reach)
                low, high = low.at_least(Value.at_most(*ends)), high.at_most(Value.at_least(*ends))
                wanted = axis.convert(value)
            elif not axis.reciprocal and op[0] == ">":
                low = low.at_least(_inside(evaluator, term, 1))
            elif not axis.reciprocal:
                high = high.at_most(_inside(evaluator, term, -1))
        centre = fallback[i].at_least(low).at_most(high)
        reach = (abs(proposal[i] - centre) * 2 + 1).at_most(abs(centre).at_least(1) * _MAX_REACH)
        box.low.append(low.is_finite().select(low, centre - reach))
        box.high.append(high.is_finite().select(high, centre + reach))
        box.start.append(wanted.at_least(box.low[i]).at_most(box.high[i]))
    return box


def _inside(evaluator: Evaluator, limit: s.Term, sign: int) -> Value:
    """A number just inside a limit, far enough to stay inside when it is rounded to float32."""
    middle, radius = evaluator.ball(limit, MARGIN)
    inside = middle if radius is None else middle + radius * (2 * sign)
    if not evaluator.layout.rounds:
        return inside
    return inside.equals(inside.single()).select(inside, inside + abs(inside) * (FLOAT32_STEP * sign))


def regions(layout: Layout) -> list[list[Bound]]:
    """Lists of bounds, such that each allowed action meets all in some list."""
    varying = {*layout.monitor.actions, *layout.of_items}

    def cover(formula: s.Formula) -> list[list[Bound]]:
        match formula:
            case s.Compare(op, left, right) if op != "!=":
                return [bounds(left, op, right) + bounds(right, _MIRROR[op], left)]
            case s.And(operands):
                combinations = islice(product(*map(cover, operands)), _MAX_BOXES)
                return [[bound for part in parts for bound in part] for parts in combinations]
            case s.Or(operands):
                found = [region for operand in operands for region in cover(operand)]
                return found if all(found) else [[]]
        return [[]]

    def bounds(left: s.Term, op: str, right: s.Term) -> list[Bound]:
        match left:
            case s.Var(name) if name in layout.monitor.actions and s.names(right).isdisjoint(varying):
                return [Bound(name, op, right)]
            case s.Call("abs", (operand,)) if op[0] == "<":
                return bounds(operand, op, right) + bounds(operand, _MIRROR[op], s.Neg(right))
        return []

    found = (region for option in layout.monitor.options for region in cover(normal(s.And(option))))
    return list(islice(found, _MAX_BOXES))
