"""Computing with real numbers in doubles: each number is a ball, a midpoint and a radius that bounds its error.

docs/rounding.md has the argument. A NaN or an overflow ends up in the radius, and then no comparison is met.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.native import FLAG, Code, Value
from proofshield.shield.compile import elementary
from proofshield.shield.derive.computable import CONSTANTS, FUNCTIONS, as_power

_ROUNDING = 2.0**-52
_UNDERFLOW = 2.0**-1000
_NO_UNDERFLOW = 2.0**-900
RADIUS_ROUNDING = 1 + 2.0**-30
"""Radii are rounded too. This covers a chain of millions of operations on them."""


class Ball(NamedTuple):
    middle: Value
    radius: Value | None = None
    """None stands for zero, and saves instructions."""

    @classmethod
    def between(cls, low: Value, high: Value) -> "Ball":
        middle = low + (high - low) * 0.5
        return cls(middle, (high - middle).at_least(middle - low))

    @property
    def reach(self) -> Value:
        """The radius, with its own rounding."""
        return self.middle.code.constant(0) if self.radius is None else self.radius * RADIUS_ROUNDING

    def ends(self) -> tuple[Value, Value]:
        """Doubles that enclose the ball."""
        if self.radius is None:
            return self.middle, self.middle
        reach = self.radius.equals(0).select(0, self.radius * RADIUS_ROUNDING + abs(self.middle) * _ROUNDING)
        return self.middle - reach, self.middle + reach


class Interval(NamedTuple):
    low: Value
    high: Value

    def nearest_to(self, value: Value) -> Value:
        return value.at_least(self.low).at_most(self.high)

    def within(self, other: "Interval") -> "Interval":
        """Their common part. An end of `other` that is NaN is ignored."""
        return Interval(self.low.at_least(other.low), self.high.at_most(other.high))


class BallArithmetic:
    """Terms as balls. A `tight` one spends extra instructions to keep the radius zero wherever nothing was rounded."""

    def __init__(self, code: Code, read: Callable[[str], Ball], tight: bool) -> None:
        self.code, self._read, self._tight = code, read, tight
        self._done: dict[int, tuple[s.Term, Ball]] = {}

    def __call__(self, term: s.Term) -> Ball:
        if id(term) not in self._done:
            self._done[id(term)] = term, self._compute(term)
        return self._done[id(term)][1]

    def _compute(self, term: s.Term) -> Ball:
        match term:
            case s.Number(value):
                return self._number(value)
            case s.Var(name):
                return self._read(name)
            case s.Neg(operand):
                return Ball(-self(operand).middle, self(operand).radius)
            case s.Arith("+", left, right):
                return self._add(self(left), self(right))
            case s.Arith("-", left, right):
                return self._add(self(left), self(s.Neg(right)))
            case s.Arith("*", left, right):
                return self._multiply(self(left), self(right))
            case s.Arith("/", left, s.Number(value)) if value.denominator == 1 == value.numerator.bit_count():
                return self._multiply(self(left), self._number(1 / value))  # The same result, sooner.
            case s.Arith("/", left, right):
                return self._divide(self(left), self(right))
            case s.Arith("^") if power := as_power(term):
                return self._power(self(power[0]), power[1])
            case s.Function(name, ()):
                number = CONSTANTS.get(name, math.nan)
                return Ball(self.code.constant(number), self.code.constant(math.ulp(number)))
            case s.Function(name, (operand,)) if name in FUNCTIONS:
                return Ball(*getattr(elementary, name)(self(operand).middle, self(operand).reach))
            case s.Call("if", (gap, then, otherwise)):
                return _either(self(gap).middle >= 0, self(then), self(otherwise))
            case s.Call("until_rest", (time, speed, rate)):
                return self._until_rest(time, speed, rate)
            case s.Call("abs", (operand,)):
                return Ball(abs(self(operand).middle), self(operand).radius)
            case s.Call("sign", (operand,)):  # The derivative of `abs`.
                a = self(operand)
                return Ball((a.middle < 0).select(-1, 1), (abs(a.middle) > a.reach).select(0, math.nan))
            case s.Call("min" | "max" as name, (left, right)):
                a, b = self(left), self(right)
                middle = a.middle.at_most(b.middle) if name == "min" else a.middle.at_least(b.middle)
                return Ball(middle, total(_unless_passed_over(a, middle), _unless_passed_over(b, middle)))
        raise AssertionError(f"the contract rules out {term}")

    def _until_rest(self, time: s.Term, speed: s.Term, rate: s.Term) -> Ball:
        """`time`, or when `speed+rate*time` falls to 0 if sooner. If it is open which, a ball around both."""
        whole, stop, slope = self(time), self(s.Arith("/", s.Neg(speed), rate)), self(rate)
        final = self(s.Arith("+", speed, s.Arith("*", rate, time)))
        moves_on = (slope.middle >= slope.reach) | (final.middle >= final.reach)
        stops = (slope.middle < -slope.reach) & (final.middle < -final.reach)
        earliest = stop.reach.is_finite().select(stop.ends()[0], 0).at_least(0).at_most(whole.ends()[0])
        return _either(moves_on, whole, _either(stops, stop, Ball.between(earliest, whole.ends()[1])))

    def _number(self, value: Fraction) -> Ball:
        if abs(value) > 2**1023:
            return Ball(self.code.constant(math.nan), self.code.constant(math.nan))
        middle = float(value)
        return Ball(self.code.constant(middle), None if middle == value else self.code.constant(math.ulp(middle)))

    def _add(self, a: Ball, b: Ball) -> Ball:
        middle = a.middle + b.middle
        rounding = abs(middle) * _ROUNDING
        if self._tight:
            # One of these two differences is exact (Dekker, 1971), so both match only if the sum is exact.
            exact = (middle - a.middle).equals(b.middle) & (middle - b.middle).equals(a.middle)
            rounding = exact.select(0, rounding)
        return Ball(middle, total(a.radius, b.radius, rounding))

    def _multiply(self, a: Ball, b: Ball) -> Ball:
        middle = a.middle * b.middle
        # A fused multiply-add gives the rounding error itself.
        rounding = abs(self.code.intrinsic("fma", a.middle, b.middle, -middle) if self._tight else middle * _ROUNDING)
        radius = rounding + _UNDERFLOW
        if a.radius is not None:
            radius += a.radius * (abs(b.middle) if b.radius is None else abs(b.middle) + b.radius)
        if b.radius is not None:
            radius += b.radius * abs(a.middle)
        if self._tight:
            exact = a.middle.equals(0) | b.middle.equals(0) | (rounding.equals(0) & (abs(middle) > _NO_UNDERFLOW))
            radius = (exact & self._are_points(a, b)).select(0, radius)
        return Ball(middle, radius)

    def _divide(self, a: Ball, b: Ball) -> Ball:
        middle = a.middle / b.middle
        size = abs(middle) + _UNDERFLOW
        least = abs(b.middle) if b.radius is None else abs(b.middle) - b.radius * RADIUS_ROUNDING
        radius = size * _ROUNDING + _UNDERFLOW
        if (spread := total(a.radius, None if b.radius is None else size * b.radius)) is not None:
            radius += (spread + _UNDERFLOW) / least
        if self._tight:
            unrounded = self.code.intrinsic("fma", middle, b.middle, -a.middle).equals(0)
            exact = a.middle.equals(0) | (unrounded & (abs(a.middle) > _NO_UNDERFLOW) & (abs(middle) > _NO_UNDERFLOW))
            radius = (exact & self._are_points(a, b)).select(0, radius)
        return Ball(middle, (least > 0).select(radius, math.nan))

    def _power(self, base: Ball, n: int) -> Ball:
        one = self.code.constant(1)
        if n < 0:
            return self._divide(Ball(one), self._power(base, -n))
        if n == 0:
            return Ball(one, None if base.radius is None else base.radius * 0)  # An undefined base stays undefined.
        return reduce(self._multiply, [base] * n)

    def _are_points(self, a: Ball, b: Ball) -> Value:
        radius = total(a.radius, b.radius)
        return self.code.constant(True, FLAG) if radius is None else radius.equals(0)


def _either(condition: Value, then: Ball, otherwise: Ball) -> Ball:
    return Ball(condition.select(then.middle, otherwise.middle), condition.select(then.reach, otherwise.reach))


def _unless_passed_over(operand: Ball, chosen: Value) -> Value | None:
    """An operand of `min` or `max` that lies well beyond the chosen one does not bear on the result."""
    middle, radius = operand
    return None if radius is None else (abs(middle - chosen) > radius * 2).select(0, radius)


def total(*radii: Value | None) -> Value | None:
    present = [radius for radius in radii if radius is not None]
    return reduce(Value.__add__, present) if present else None
