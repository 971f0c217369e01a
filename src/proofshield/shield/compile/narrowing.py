"""Narrowing a box of unknowns to where a formula can hold, by propagating intervals up and down its terms.

This is HC4 (Benhamou, Goualard, Granvilliers and Puget, 1999). Each operation rounds outwards, and each reading counts
with its error, so no value is ever cut off with which the formula holds for the true readings.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import reduce
from itertools import product

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ONE
from proofshield.native import FLAG, Value, some
from proofshield.shield.compile.balls import Ball, Interval
from proofshield.shield.compile.evaluator import Evaluator
from proofshield.shield.compile.following import follow
from proofshield.shield.derive.computable import as_power
from proofshield.shield.derive.flows import Flow
from proofshield.shield.derive.hidden import by_cases

Box = Mapping[str, Interval]
_TWO = s.Number(Fraction(2))
_TOO_WIDE = 2.0**20
"""An ODE is not integrated from values that are known no better than this."""


def narrowed(formula: s.Formula, box: Box, evaluator: Callable[[Mapping[str, Ball]], Evaluator]) -> tuple[Box, Value]:
    """The smaller box, and whether anything is left of it. `evaluator` takes balls for the unknowns."""
    narrowing = _Narrowing(box, evaluator)
    narrowing.require(by_cases(formula))
    return narrowing.box, narrowing.is_left


class _Narrowing:
    def __init__(self, box: Box, evaluator: Callable[[Mapping[str, Ball]], Evaluator]) -> None:
        self._evaluator, self._known = evaluator, evaluator({})
        self.box, self.is_left = dict(box), self._known.code.constant(True, FLAG)
        self._infinity = self._known.code.constant(math.inf)
        self._ranges: dict[s.Term, Interval] = {}

    def require(self, formula: s.Formula) -> None:
        match formula:
            case _ if s.names(formula).isdisjoint(self.box):
                self.is_left &= self._known.possible(formula)
            case s.And(operands):
                for operand in sorted(operands, key=lambda each: isinstance(each, Flow)):
                    self.require(operand)
            case s.Or(operands):
                self._require_one_of(operands)
            case Flow():
                self._follow(formula.as_displacement())
            case s.Compare(op, left, right) if op != "!=":
                self._ranges, infinity = {}, self._infinity
                lesser, greater = map(_plain, (right, left) if op[0] == ">" else (left, right))
                low, high = self._range(lesser), self._range(greater)
                self._confine(lesser, high if op == "=" else Interval(-infinity, high.high))
                self._confine(greater, low if op == "=" else Interval(low.low, infinity))

    def _require_one_of(self, options: tuple[s.Formula, ...]) -> None:
        start, was_left, ends = self.box, self.is_left, []
        for option in options:
            self.box, self.is_left = dict(start), was_left
            self.require(option)
            ends.append((self.box, self.is_left))
        self.is_left = some(self._known.code, [is_left for _, is_left in ends])
        self.box = {
            name: Interval(
                reduce(Value.at_most, [is_left.select(box[name].low, high) for box, is_left in ends]),
                reduce(Value.at_least, [is_left.select(box[name].high, low) for box, is_left in ends]),
            )
            for name, (low, high) in start.items()
        }

    def _follow(self, flow: Flow) -> None:
        balls = {name: Ball.between(*ends) for name, ends in self.box.items()}
        evaluator = self._evaluator(
            {name: Ball(b.middle, (b.reach < _TOO_WIDE).select(b.reach, math.nan)) for name, b in balls.items()}
        )
        follows, ends = follow(flow, lambda term: evaluator.ball(term, 1), evaluator.layout.precision, self.is_left)
        self.is_left &= follows
        for name, ball in ends.items():
            self._ranges = {}
            self._confine(_plain(flow.end[name]), self._outward(*ball.ends()))

    def _range(self, term: s.Term) -> Interval:
        if term not in self._ranges:
            self._ranges[term] = self._outward(*self._ends(term))
        return self._ranges[term]

    def _ends(self, term: s.Term) -> tuple[Value, Value]:
        match term:
            case _ if s.names(term).isdisjoint(self.box):
                return self._known.ball(term, 1).ends()
            case s.Var(name):
                return self.box[name]
            case s.Neg(operand):
                return _negated(self._range(operand))
            case s.Arith("+", left, right):
                return _sum(self._range(left), self._range(right))
            case s.Arith("*", left, right):
                return self._product(self._range(left), self._range(right))
            case s.Arith("/", left, right):
                return self._quotient(self._range(left), self._range(right))
            case s.Arith("^", operand, _) | s.Call("abs", (operand,)):
                low, high = self._range(operand)
                least, most = low.at_least(-high).at_least(0), high.at_least(-low)
                return (least * least, most * most) if isinstance(term, s.Arith) else (least, most)
            case s.Function("sqrt", (operand,)):
                return _root(self._range(operand))
            case s.Call("min" | "max" as call, (left, right)):
                pick = Value.at_most if call == "min" else Value.at_least
                return Interval(*map(pick, self._range(left), self._range(right)))
        return self._evaluator({name: Ball.between(*ends) for name, ends in self.box.items()}).ball(term, 1).ends()

    def _confine(self, term: s.Term, allowed: Interval) -> None:
        """Narrow the box, given that the term lies in `allowed`."""
        value = self._range(term).within(allowed)
        if isinstance(term, s.Var) and term.name in self.box:
            value = self.box[term.name] = self.box[term.name].within(allowed)
        self.is_left &= value.low <= value.high
        for operand, ends in self._operands(term, value):
            if not s.names(operand).isdisjoint(self.box):
                self._confine(operand, self._outward(*ends))

    def _operands(self, term: s.Term, value: Interval) -> Iterator[tuple[s.Term, tuple[Value, Value]]]:
        """Where each operand must lie for the term to have that value."""
        match term:
            case _ if s.names(term).isdisjoint(self.box):
                pass
            case s.Neg(operand):
                yield operand, _negated(value)
            case s.Arith("+", left, right):
                yield left, _sum(value, _negated(self._range(right)))
                yield right, _sum(value, _negated(self._range(left)))
            case s.Arith("*", left, right):
                yield left, self._quotient(value, self._range(right))
                yield right, self._quotient(value, self._range(left))
            case s.Arith("/", left, right):
                yield left, self._product(value, self._range(right))
                yield right, self._quotient(self._range(left), value)
            case s.Arith("^", operand, _) | s.Call("abs", (operand,)):
                least, most = self._outward(*_root(value)) if isinstance(term, s.Arith) else value
                low, high = self._range(operand)
                yield operand, ((low > -least).select(least, -most), (high < least).select(-least, most))
            case s.Function("sqrt", (operand,)):
                yield operand, self._product(value, value)
            case s.Call("min" | "max" as call, (left, right)):
                for one, other in (left, self._range(right)), (right, self._range(left)):
                    if call == "min":
                        yield one, (value.low, (other.low > value.high).select(value.high, self._infinity))
                    else:
                        yield one, ((other.high < value.low).select(value.low, -self._infinity), value.high)

    def _product(self, a: Interval, b: Interval) -> Interval:
        """0 times infinity is NaN, which is passed over. The other corners cover it, unless there is none."""
        corners = [x * y for x, y in product(a, b)]
        low, high = reduce(Value.at_most, corners, self._infinity), reduce(Value.at_least, corners, -self._infinity)
        return Interval(low.at_most(high), high.at_least(low))

    def _quotient(self, a: Interval, b: Interval) -> Interval:
        one, is_signed = self._known.code.constant(1), (b.low > 0) | (b.high < 0)
        ends = self._product(a, self._outward(one / b.high, one / b.low))
        return Interval(*(is_signed.select(end, math.nan) for end in ends))

    def _outward(self, low: Value, high: Value) -> Interval:
        """With room for the rounding of one operation. An end that is NaN is not known."""
        low, high = (end + (abs(end) * 2.0**-51 + 2.0**-500) * side for end, side in ((low, -1), (high, 1)))
        return Interval(-self._infinity, self._infinity).within(Interval(low, high))


def _plain(term: s.Term) -> s.Term:
    """With no subtraction, and no power but the square."""
    match term:
        case s.Arith("-", left, right):
            return s.Arith("+", _plain(left), s.Neg(_plain(right)))
        case s.Arith("*", left, right) if left == right:
            return s.Arith("^", _plain(left), _TWO)
        case s.Arith("^") if power := as_power(term):
            return _power(_plain(power[0]), power[1])
    return s.map_children(term, _plain)


def _power(base: s.Term, n: int) -> s.Term:
    if n < 2:
        return base if n == 1 else s.Arith("/", ONE, _power(base, -n)) if n else ONE
    return s.Arith("*", base, _power(base, n - 1)) if n % 2 else s.Arith("^", _power(base, n // 2), _TWO)


def _negated(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def _root(a: Interval) -> Interval:
    return Interval(*(end.code.intrinsic("sqrt", end.at_least(0)) for end in a))
