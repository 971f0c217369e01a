"""Deciding formulas about numbers that are known only to within their errors."""

import math
from collections.abc import Callable, Mapping

from proofshield.dl import syntax as s
from proofshield.dl.normal import normal
from proofshield.native import FLAG, Code, Value, every, some
from proofshield.shield.compile.balls import RADIUS_ROUNDING, Ball, BallArithmetic, total
from proofshield.shield.compile.following import follow
from proofshield.shield.compile.layout import WIDTH, Layout
from proofshield.shield.derive.computable import divisors, radicands
from proofshield.shield.derive.flows import Flow
from proofshield.shield.derive.formulas import variable
from proofshield.shield.readers import UNREPORTED

MARGIN = 16
"""The guard allows for this many times the error that the model monitor tolerates."""
_FLOAT32_ROUNDING = 2.0**-24
_FLOOR = 2.0**-18
"""A number smaller than this is taken to have the absolute error of one this large, since it may be a difference."""


class Evaluator:
    """Turns terms into balls and formulas into flags, for one set of readings.

    `balls` holds the symbols that are inexact without being readings: actions, learned parameters and hidden values.
    """

    def __init__(self, layout: Layout, code: Code, read: Callable[[str], Value], balls: Mapping[str, Ball]) -> None:
        self.layout, self.code, self._read, self._balls = layout, code, read, balls
        self._arithmetic: dict[float, BallArithmetic] = {}
        self._as_read = BallArithmetic(code, lambda name: Ball(read(name)), tight=False)

    def as_read(self, term: s.Term) -> Value:
        """`term`, with no regard to any error, except that a root of nearly 0 counts as defined."""
        return self._lacks_a_root(term, MARGIN).select(math.nan, self._as_read(term).middle)

    def ball(self, term: s.Term, widths: float = 0) -> Ball:
        """`term`, with each reading off by up to its sensor's error plus `widths` times the precision."""
        middle, radius = self._enclose(term, widths)
        if any(radicands(term)):
            radius = total(radius, self._lacks_a_root(term, max(widths, 1)).select(math.nan, 0))
        return Ball(middle, radius)

    def has_roots(self, node: s.Node, widths: float = MARGIN) -> Value:
        """Whether each root in `node` is certainly defined."""
        balls = [self._enclose(radicand, widths) for radicand in radicands(node)]
        return every(self.code, [ball.middle >= ball.reach for ball in balls])

    def _lacks_a_root(self, term: s.Term, widths: float) -> Value:
        """Whether some root in `term` is certainly undefined."""
        balls = [self._enclose(radicand, widths) for radicand in radicands(term)]
        return some(self.code, [ball.middle < -ball.reach for ball in balls])

    def _enclose(self, term: s.Term, widths: float) -> Ball:
        precision = 0 if s.names(term).isdisjoint(self.layout.measured) else widths * self.layout.precision
        if precision not in self._arithmetic:
            self._arithmetic[precision] = BallArithmetic(
                self.code, lambda n: self._reading(n, precision), not precision
            )
        return self._arithmetic[precision](term)

    def certain(self, formula: s.Formula, widths: float = MARGIN) -> Value:
        """Whether `formula` is true for all values within `widths` times the precision."""

        def decide(comparison: s.Compare) -> Value:
            gap, radius = self._difference(comparison, 0 if comparison.op in ("=", "!=") else widths)
            met = gap.equals(0) & radius.equals(0) if comparison.op == "=" else _holds(comparison.op, gap, -radius)
            return met & self.has_roots(comparison, widths)

        return self.combine(formula, decide)

    def possible(self, formula: s.Formula, exact: bool = False) -> Value:
        """Whether `formula` may be true within the precision.

        With `exact`, an inequality gets only the tolerance of rounding to float32, and only if its readings look so.
        """
        layout = self.layout

        def decide(comparison: s.Compare) -> Value:
            if comparison.op != "!=" and (comparison.op == "=" or not exact):
                return self._may_hold(comparison, 1)
            met = self._may_hold(comparison, 0)
            if comparison.op != "!=" and layout.precision:
                readings = [self._read(name) for name in sorted(s.names(comparison) & layout.measured)]
                are_single = every(self.code, [value.equals(value.single()) for value in readings])
                met |= are_single & self._may_hold(comparison, min(0.5, _FLOAT32_ROUNDING / layout.precision))
            return met

        return self.combine(formula, decide)

    def combine(self, formula: s.Formula, decide: Callable[[s.Compare], Value]) -> Value:
        """Negations are pushed down to the comparisons, where they are exact. Rounding then errs to one side only."""

        def visit(node: s.Formula) -> Value:
            match node:
                case s.Truth(value):
                    return self.code.constant(value, FLAG)
                case s.Compare():
                    return decide(node)
                case Flow():
                    return visit(s.And((node,)))
                case s.And(operands):
                    met = every(self.code, [visit(part) for part in operands if not isinstance(part, Flow)])
                    for flow in (part for part in operands if isinstance(part, Flow)):  # Only `plant` has these.
                        met &= follow(flow, lambda term: self.ball(term, 1), self.layout.precision, met)[0]
                    return met
                case s.Or(operands):
                    return some(self.code, map(visit, operands))
            raise AssertionError(f"the contract rules out {node}")

        return visit(normal(formula))

    def _may_hold(self, comparison: s.Compare, widths: float) -> Value:
        gap, radius = self._difference(comparison, widths)
        met = abs(gap) <= radius if comparison.op == "=" else _holds(comparison.op, gap, radius)
        return (radius.is_finite() & met) | self._is_unbounded(comparison, widths)

    def _reading(self, name: str, precision: float) -> Ball:
        if name in self._balls:
            return self._balls[name]
        value = self._read(name)
        if name not in self.layout.measured:
            return Ball(value)
        error, noise = self.layout.sensor_error.get(variable(name)), self.layout.noise.get(variable(name))
        relative = None
        if precision:
            relative = (abs(value) + _FLOOR * (precision >= self.layout.precision)) * precision
            if precision > self.layout.precision:
                # A guard takes a reading of exactly 0 at its word, or a system at rest could not be told to stay so.
                relative = value.equals(0).select(0, relative)
        missing = value.equals(UNREPORTED).select(math.nan, 0) if name in self.layout.optional else None
        errors = self.code.constant(error) if error else None, self._read(WIDTH) * noise if noise else None
        return Ball(value, total(relative, *errors, missing))

    def _difference(self, comparison: s.Compare, widths: float) -> tuple[Value, Value]:
        left, right = self.ball(comparison.left, widths), self.ball(comparison.right, widths)
        radius = total(left.radius, right.radius)
        return left.middle - right.middle, self.code.constant(0) if radius is None else radius * RADIUS_ROUNDING

    def _is_unbounded(self, comparison: s.Compare, widths: float) -> Value:
        """Whether an inexact divisor may be as near to 0 as one likes, so that the readings rule nothing out."""
        balls = [self.ball(divisor, widths) for divisor in divisors(comparison)]
        return some(self.code, [(r > 0) & (abs(middle) <= r * RADIUS_ROUNDING) for middle, r in balls if r is not None])


def _holds(op: str, gap: Value, allowance: Value) -> Value:
    """Whether `gap op 0` holds once `allowance` is counted in its favour. Infinity minus infinity is NaN, so false."""
    slack = (abs(gap) if op == "!=" else gap if op[0] == ">" else -gap) + allowance
    return slack >= 0 if op in ("<=", ">=") else slack > 0
