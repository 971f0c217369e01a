"""The check that a step follows an ODE, as machine code."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ONE
from proofshield.native import FLAG, Kernel, Value, every
from proofshield.shield.compile.balls import Ball
from proofshield.shield.compile.integrator import SMALL, compile_integrator
from proofshield.shield.compile.taylor import SPAN, Taylor
from proofshield.shield.derive.flows import Flow, System, sources

_SIMULATOR_ERROR = 16
"""How many times the precision a simulator's own integration may be off, relative to the way that a variable goes."""
_MAX_TABLE = 2**16
"""The most numbers in one of the integrator's two tables, which lie on the stack."""


class Solver(NamedTuple):
    rates: dict[str, s.Term]
    inputs: list[s.Term]
    kernel: Kernel | None
    """None if the system is too large."""


@cache  # Other kernels call these by their addresses, so none may be freed.
def solver(system: System) -> Solver:
    rates = system.rates
    if pace := system.pace:
        rates = {name: ONE if name == pace else s.Arith("/", rate, rates[pace]) for name, rate in rates.items()}
    taylor = Taylor(rates)
    kernel = compile_integrator(taylor) if taylor.size <= _MAX_TABLE else None
    return Solver(rates, [*taylor.variables, *taylor.constants], kernel)


def follow(
    flow: Flow, enclose: Callable[[s.Term], Ball], precision: float, matters: Value
) -> tuple[Value, dict[str, Ball]]:
    """False only if no solution within the errors leads to the end, and where the solutions end if that is known.

    Unless it `matters`, nothing is integrated.
    """
    code, system, start, end = matters.code, flow.system, flow.start, flow.end
    rates, inputs, kernel = solver(system)

    def allowance(way: Value) -> Value:
        return (way + SMALL) * (_SIMULATOR_ERROR * precision)

    balls = {term: enclose(s.substitute(term, {**start, SPAN.name: flow.span})) for term in inputs}
    verdicts = []
    if pace := system.pace:
        change = balls[SPAN] = Ball(balls[SPAN].middle, balls[SPAN].reach + allowance(abs(balls[SPAN].middle)))
        for values in start, {**start, pace: end[pace]}:  # It cannot turn round, so it moves as its rate says.
            rate = enclose(s.substitute(system.rates[pace], values))
            verdicts.append(~(_is_signed(rate) & _is_signed(change) & (rate.middle * change.middle < 0)))
    if kernel is None:
        return every(code, verdicts), {}

    # Any number stands in for one that is not known, so that the variables which do not depend on it are checked.
    known = {term: _is_known(ball) for term, ball in balls.items()}
    rows = code.cells(3 * len(inputs))
    for row, (term, ball) in enumerate(balls.items()):
        rows[3 * row], rows[3 * row + 1] = known[term].select(ball.middle, 1), known[term].select(ball.reach, 0)
    (found := code.cells(1, FLAG))[0] = False
    with code.when(every(code, [matters, known[SPAN], *verdicts])):
        found[0] = code.call_kernel(kernel, rows) > 0
    ends = {}
    for row, name in enumerate(rates):
        read, needed = enclose(end[name]), sources(rates, [name])
        is_told = every(code, [known[term] for term in inputs if s.names(term) <= needed])
        reach = (found[0] & is_told).select(rows[3 * row + 1] + allowance(rows[3 * row + 2]), math.nan)
        ends[name], excess = Ball(rows[3 * row], reach), rows[3 * row] - read.middle
        verdicts.append(~((excess if system.may_end_lower else abs(excess)) > reach + read.reach))
    return every(code, verdicts), {} if system.may_end_lower else ends


def _is_known(ball: Ball) -> Value:
    return (abs(ball.middle) + ball.reach).is_finite()


def _is_signed(ball: Ball) -> Value:
    return abs(ball.middle) > ball.reach
