"""The Taylor coefficients of an ODE's solution, as affine forms, by the recurrences of automatic differentiation."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ONE, ZERO
from proofshield.native import REALS, Code, Value
from proofshield.shield.compile.affine import HEAD, Form
from proofshield.shield.derive.computable import as_power

ORDER = 12
SPAN = s.Var("#span")
"""Each rate is multiplied by the span, so that the solution runs from 0 to 1 and an inexact span is one more error."""

_X, _HALF = s.Var("#x"), s.Number(Fraction(1, 2))
_INVERSE = s.Arith("/", ONE, _X)
_DERIVATIVES: dict[s.Term, s.Term] = {
    _INVERSE: s.Neg(s.Arith("*", _INVERSE, _INVERSE)),
    s.Function("sqrt", (_X,)): s.Arith("/", _HALF, s.Function("sqrt", (_X,))),
    s.Function("exp", (_X,)): s.Function("exp", (_X,)),
    s.Function("sin", (_X,)): s.Function("cos", (_X,)),
    s.Function("cos", (_X,)): s.Neg(s.Function("sin", (_X,))),
    s.Call("abs", (_X,)): s.Call("sign", (_X,)),
    s.Call("sign", (_X,)): ZERO,
}


class _Operation(NamedTuple):
    kind: str | s.Term
    """One of `-`, `+` and `*`, or a function of `_X`, whose operands are its argument and its derivative there."""
    operands: tuple[s.Term, ...]


class Taylor:
    """The rates as a list of simple operations, and the place of each coefficient in a table."""

    def __init__(self, rates: Mapping[str, s.Term]) -> None:
        self.variables: list[s.Term] = [s.Var(name) for name in rates]
        self.constants: list[s.Term] = [SPAN]
        """The largest terms that do not change."""
        self._rates = rates
        self._operations: dict[s.Term, _Operation] = {}
        self._degrees: dict[s.Term, int] = {}
        self._results = [self._take_apart(rate) for rate in rates.values()]

        self.inexact = [*self.variables, *filter(s.names, self.constants)]
        """The inputs that have an error of their own. After these come errors for what each variable has gathered."""
        self.errors = -(-(len(self.inexact) + len(self.variables)) // 4) * 4
        self.width = HEAD + self.errors
        series = [
            operand
            for kind, operands in self._operations.values()
            if kind not in ("+", "-") and not (kind == "*" and any(term in self.constants for term in operands))
            for operand in operands
            if operand not in self.constants
        ]
        self._rows = {term: row for row, term in enumerate(dict.fromkeys([*self.variables, *series]))}
        self.size = len(self._rows) * (ORDER + 1) * self.width
        """How many numbers a table holds. Its first rows are those of the variables."""

    def place(self, table: Value, row: Value | int, order: Value | int) -> Value:
        return table.offset(row * ((ORDER + 1) * self.width)).offset(order * self.width)

    def expansion(self, caller: Code, balls_only: bool) -> Code:
        """A function of a table and the constants' forms. From the variables' values, it fills in all orders.

        A coefficient is not finite if it may not exist, as at a kink or a pole. With `balls_only`, only middles and
        radii are stored, and the compiler drops the work on the rest.
        """
        code = Code(caller.module, REALS, REALS, may_fuse=True)
        code.function.attributes.add("noinline")
        table, constants = code.arguments
        for pointer in code.arguments:
            pointer.raw.add_attribute("noalias")
        fixed = {
            term: Form.load(constants.offset(i * self.width), self.errors) for i, term in enumerate(self.constants)
        }
        with code.loop(ORDER) as order:
            current = self._coefficients(table, fixed, order, balls_only)
            factor = fixed[SPAN].scaled(code.constant(1) / (order + 1).real())
            for row, rate in enumerate(self._results):
                (current[rate] * factor).store(self.place(table, row, order + 1), balls_only)
        code.give(0)
        return code

    def _coefficients(
        self, table: Value, fixed: Mapping[s.Term, Form], order: Value, balls_only: bool
    ) -> dict[s.Term, Form]:
        """Each term's coefficient of this order, given all lower ones."""
        code, is_first = table.code, order.equals(0).select(1, 0)

        def stored(term: s.Term, index: Value | int) -> Form:
            return fixed[term] if term in fixed else Form.load(self.place(table, self._rows[term], index), self.errors)

        def total(summand: Callable[[Value], Form], count: Value) -> Form:
            summand(order * 0).store(cells := code.cells(self.width))
            with code.loop(count, 1) as index:
                (Form.load(cells, self.errors) + summand(index)).store(cells)
            return Form.load(cells, self.errors)

        def product(short: s.Term, long: s.Term) -> Form:
            if short in fixed:
                return fixed[short] * current[long]
            count = order.at_most(self._degree(short)) + 1
            return total(lambda j: stored(short, j) * stored(long, order - j), count)

        def chain(function: s.Term, argument: s.Term, derivative: s.Term) -> Form:
            def summand(j: Value) -> Form:
                return (stored(derivative, j) * stored(argument, order - j)).scaled((order - j).real() / order.real())

            cells = code.cells(self.width)
            with code.when(order.equals(0)):
                current[argument].apply(function, _DERIVATIVES[function]).store(cells)
            with code.when(order > 0):
                total(summand, order.at_most(self._degree(derivative) + 1)).store(cells)
            return Form.load(cells, self.errors)

        current = {term: form.scaled(is_first) for term, form in fixed.items()}
        current |= {variable: stored(variable, order) for variable in self.variables}
        for term, (kind, operands) in self._operations.items():
            if isinstance(kind, s.Term):
                current[term] = chain(kind, *operands)
            elif kind == "*":
                current[term] = product(*sorted(operands, key=lambda each: (each not in fixed, self._degree(each))))
            else:
                current[term] = -current[operands[0]] if kind == "-" else current[operands[0]] + current[operands[1]]
            if term in self._rows:
                current[term].store(self.place(table, self._rows[term], order), balls_only)
        return current

    def _take_apart(self, term: s.Term) -> s.Term:
        """Note the operations that compute `term`, each after those that it needs. Returns the term for the last."""
        if s.names(term).isdisjoint(self._rates):
            self.constants += [term] * (term not in self.constants)
            return term
        if term in self._operations or isinstance(term, s.Var):
            return term
        if (simpler := _simpler(term)) is not None:
            return self._take_apart(simpler)
        match term:
            case s.Neg(operand):
                self._operations[term] = _Operation("-", (self._take_apart(operand),))
            case s.Arith("+" | "*" as op, left, right):
                self._operations[term] = _Operation(op, (self._take_apart(left), self._take_apart(right)))
            case s.Arith("/", _, argument) | s.Call(_, (argument,)) | s.Function(_, (argument,)):
                function = _INVERSE if isinstance(term, s.Arith) else s.map_children(term, lambda _: _X)
                inner = self._take_apart(argument)
                # The derivative may read the function itself, whose next coefficient needs only its earlier ones.
                self._operations[term] = _Operation(function, ())
                derivative = self._take_apart(s.substitute(_DERIVATIVES[function], {_X.name: argument}))
                self._operations[term] = _Operation(function, (inner, derivative))
        return term

    def _degree(self, term: s.Term) -> int:
        """An order above which the coefficients are 0, or `ORDER`."""
        if term not in self._degrees:
            self._degrees[term] = degree = ORDER  # It stays so for what depends on itself.
            if term in self.constants:
                degree = 0
            elif term in self.variables:
                degree = self._degree(self._results[self.variables.index(term)]) + 1
            elif isinstance(kind := self._operations[term].kind, str):
                degrees = [self._degree(operand) for operand in self._operations[term].operands]
                degree = sum(degrees) if kind == "*" else max(degrees)
            self._degrees[term] = min(degree, ORDER)
        return self._degrees[term]


def _simpler(term: s.Term) -> s.Term | None:
    """The same in terms of sums, products and the functions of one variable."""
    match term:
        case s.Arith("-", left, right):
            return s.Arith("+", left, s.Neg(right))
        case s.Arith("/", left, right) if left != ONE:
            return s.Arith("*", left, s.Arith("/", ONE, right))
        case s.Call("min" | "max" as name, (a, b)):
            gap = s.Call("abs", (s.Arith("-", a, b),))
            return s.Arith("*", _HALF, s.Arith("+" if name == "max" else "-", s.Arith("+", a, b), gap))
    if (power := as_power(term)) is None:
        return None
    base, n = power
    if n in (0, 1):
        return base if n else s.Arith("+", ONE, s.Arith("*", ZERO, base))  # It must not become a constant.
    first, second, inverse = (s.Arith("^", base, s.Number(Fraction(part))) for part in (n // 2, n - n // 2, -n))
    return s.Arith("*", first, second) if n > 0 else s.Arith("/", ONE, inverse)
