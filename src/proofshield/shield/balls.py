"""Deciding formulas over the reals with doubles: each number is a ball, a midpoint and a radius that bounds its error.

docs/shield.md has the argument. A NaN or an overflow ends up in the radius, and then no comparison is met.
"""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import exponent
from proofshield.shield.monitor import Assigned, variable
from proofshield.shield.native import FLAG, Code, Value

DEFAULT_PRECISION = 2.0**-22
"""Four times the error of rounding to single precision."""
MARGIN = 16
"""The guard allows for this many times the error that the model monitor tolerates."""
_FLOOR = 2.0**-18
"""A number smaller than this is taken to have the absolute error of one this large, since it may be a difference."""

_ROUNDING = 2.0**-52
_UNDERFLOW = 2.0**-1000
_NO_UNDERFLOW = 2.0**-900
_RADIUS_ROUNDING = 1 + 2.0**-30
"""Radii are rounded too. This covers a chain of millions of operations on them."""
_NEGATION = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}


class Ball(NamedTuple):
    middle: Value
    radius: Value | None = None
    """None stands for zero, and saves instructions."""


@dataclass(frozen=True)
class Sensors:
    """How far the true value of each measured symbol may be from its reading."""

    symbols: frozenset[str]
    precision: float
    error: tuple[tuple[str, float], ...]


class Arithmetic:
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
            case s.Arith("^", base, power) if (n := exponent(power)) is not None:
                return self._power(self(base), n)
            case s.Call("abs", (operand,)):
                return Ball(abs(self(operand).middle), self(operand).radius)
            case s.Call("min" | "max" as name, (left, right)):
                a, b = self(left), self(right)
                middle = a.middle.at_most(b.middle) if name == "min" else a.middle.at_least(b.middle)
                return Ball(middle, total(a.radius, b.radius))
        raise AssertionError(f"the contract rules out {term}")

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
        least = abs(b.middle) if b.radius is None else abs(b.middle) - b.radius * _RADIUS_ROUNDING
        radius = size * _ROUNDING + _UNDERFLOW
        if (spread := total(a.radius, None if b.radius is None else size * b.radius)) is not None:
            radius += (spread + _UNDERFLOW) / least
        if self._tight:
            unrounded = self.code.intrinsic("fma", middle, b.middle, -a.middle).equals(0)
            exact = a.middle.equals(0) | (unrounded & (abs(a.middle) > _NO_UNDERFLOW) & (abs(middle) > _NO_UNDERFLOW))
            radius = (exact & self._are_points(a, b)).select(0, radius)
        return Ball(middle, ((least > 0) & (least * 2 >= abs(b.middle))).select(radius, math.nan))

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


def total(*radii: Value | None) -> Value | None:
    present = [radius for radius in radii if radius is not None]
    return reduce(Value.__add__, present) if present else None


class Judge:
    """Turns formulas into flags, for one set of readings."""

    def __init__(self, code: Code, read: Callable[[str], Value], sensors: Sensors) -> None:
        self._code, self._read, self._sensors = code, read, sensors
        self._error: Mapping[str, float] = dict(sensors.error)
        self._arithmetic: dict[float, Arithmetic] = {}

    def ball(self, term: s.Term, widths: float = 0) -> Ball:
        """`term`, with each reading off by up to its sensor's error plus `widths` times the precision."""
        precision = 0 if s.names(term).isdisjoint(self._sensors.symbols) else widths * self._sensors.precision
        if precision not in self._arithmetic:
            self._arithmetic[precision] = Arithmetic(self._code, lambda n: self._reading(n, precision), not precision)
        return self._arithmetic[precision](term)

    def certain(self, formula: s.Formula, single: Value) -> Value:
        """Whether `formula` is true for all values within the margin. `single` tells that actions are float32."""

        def atom(op: str, compare: s.Compare) -> Value:
            if isinstance(compare, Assigned):
                action, (value, radius) = self.ball(compare.left).middle, self.ball(compare.right)
                matches = action.equals(value) | (single & action.equals(value.single()))
                return matches if radius is None else matches & radius.is_finite()
            gap, radius = self._difference(compare, 0 if op in ("=", "!=") else MARGIN)
            if op == "=":
                return gap.equals(0) & radius.equals(0)
            return _least(op, gap, -radius)

        return self._combine(formula, True, atom)

    def possible(self, formula: s.Formula, exact: bool = False) -> Value:
        """Whether `formula` may be true within the precision. With `exact`, only equations get that tolerance."""

        def atom(op: str, compare: s.Compare) -> Value:
            gap, radius = self._difference(compare, 0 if op == "!=" or (exact and op != "=") else 1)
            return radius.is_finite() & (abs(gap) <= radius if op == "=" else _least(op, gap, radius))

        return self._combine(formula, True, atom)

    def _reading(self, name: str, precision: float) -> Ball:
        value = self._read(name)
        if name not in self._sensors.symbols:
            return Ball(value)
        error = self._error.get(variable(name))
        relative = None
        if precision:
            relative = (abs(value) + _FLOOR) * precision
            if precision > self._sensors.precision:
                # A guard takes a reading of exactly 0 at its word, or a system at rest could not be told to stay so.
                relative = value.equals(0).select(0, relative)
        return Ball(value, total(relative, self._code.constant(error) if error else None))

    def _difference(self, compare: s.Compare, widths: float) -> tuple[Value, Value]:
        left, right = self.ball(compare.left, widths), self.ball(compare.right, widths)
        radius = total(left.radius, right.radius)
        return left.middle - right.middle, self._code.constant(0) if radius is None else radius * _RADIUS_ROUNDING

    def _combine(self, formula: s.Formula, wanted: bool, atom: Callable[[str, s.Compare], Value]) -> Value:
        """Push negations down to the comparisons, where they are exact. Rounding then errs to one side only."""
        match formula:
            case s.Truth(value):
                return self._code.constant(value == wanted, FLAG)
            case s.Compare(op):
                return atom(op if wanted else _NEGATION[op], formula)
            case s.Not(operand):
                return self._combine(operand, not wanted, atom)
            case s.Implies(left, right):
                return self._combine(s.Or((s.Not(left), right)), wanted, atom)
            case s.Equiv(left, right):
                return self._combine(s.And((s.Implies(left, right), s.Implies(right, left))), wanted, atom)
            case s.And(operands) | s.Or(operands):
                every = isinstance(formula, s.And) == wanted
                flags = [self._combine(operand, wanted, atom) for operand in operands]
                return reduce(operator.and_ if every else operator.or_, flags, self._code.constant(every, FLAG))
        raise AssertionError(f"the contract rules out {formula}")


def _least(op: str, gap: Value, allowance: Value) -> Value:
    """Whether `gap op 0` holds once `allowance` is counted in its favour. Infinity minus infinity is NaN, so false."""
    slack = (abs(gap) if op == "!=" else gap if op[0] == ">" else -gap) + allowance
    return slack >= 0 if op in ("<=", ">=") else slack > 0
