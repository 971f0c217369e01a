"""The check of `init` and the model monitor as machine code."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from proofshield.native import FLAG, Code, Kernel
from proofshield.shield.compile.balls import Ball
from proofshield.shield.compile.evaluator import Evaluator
from proofshield.shield.compile.guard import FLOAT32_STEP, as_applied
from proofshield.shield.compile.layout import WIDTH, Layout
from proofshield.shield.compile.learning import as_ball, learn, parameter_balls, sharpened_readings
from proofshield.shield.compile.scope import ARGUMENTS, Scope
from proofshield.shield.compile.witness import Witnesses
from proofshield.shield.derive.formulas import after
from proofshield.shield.derive.hidden import Explained
from proofshield.shield.derive.monitor import Condition

CANNOT_LEARN = -2


def compile_start(layout: Layout, conditions: Sequence[Condition]) -> Kernel:
    """Returns the number of the first condition that fails, counted from 1, or 0."""
    scope = Scope(layout, Code.new(*ARGUMENTS))
    scope.refuse_unless_finite(layout.at_start, len(layout.tracked))
    witnesses = Witnesses(scope, parameter_balls(layout, scope.values), scope.code.constant(True, FLAG))
    _check(scope, conditions, {}, witnesses)
    witnesses.remember()
    scope.code.give(0)
    return scope.code.compile()


def compile_step(layout: Layout, conditions: Sequence[Condition], as_reported: bool = False) -> Kernel:
    """Like `compile_start`, for a step. Only if all conditions hold is anything learned.

    With `as_reported`, they must hold for the parameters that the guard goes by, as at a reset.
    """
    scope, monitor = Scope(layout, code := Code.new(*ARGUMENTS)), layout.monitor
    scope.refuse_unless_finite([*layout.before_step, *layout.after_step, *monitor.actions], len(layout.items))
    balls = parameter_balls(layout, scope.values)
    applied = {name: as_applied(layout, scope[name]) for name in monitor.actions}
    inputs = balls | applied
    if layout.precision:  # An actuator may round the action in other units than the model's.
        balls |= {name: Ball(scope[name], abs(scope[name]) * FLOAT32_STEP) for name in monitor.actions}
    learned, can_learn = learn(scope, inputs | sharpened_readings(scope, balls))
    for name, interval in learned.items():
        scope.frame[layout.slots[after(name)]] = interval.nearest_to(scope.values[layout.values[name]])
    earlier = dict(balls)
    balls |= {after(name): as_ball(each, scope[after(name)]) for name, each in learned.items()}
    witnesses = Witnesses(scope, balls, scope.frame[layout.is_certain] > 0)
    _check(scope, conditions, earlier if as_reported else balls, witnesses)
    with code.when(~can_learn):
        code.give(CANNOT_LEARN)

    evaluator = scope.evaluator(balls | witnesses.balls())
    for measurement, slot in layout.measurements.items():
        most = evaluator.ball(measurement.term, 1).ends()[1]
        scope.frame[slot] = evaluator.certain(measurement.condition, 1).select(most, math.nan)
        scope.frame[slot + 1], scope.frame[slot + 2] = evaluator.ball(measurement.factor, 1).ends()
    witnesses.remember()
    for name, interval in learned.items():
        scope.values[layout.values[name]] = scope[after(name)]
        scope.values[layout.intervals[name]], scope.values[layout.intervals[name] + 1] = interval
    code.give(0)
    return code.compile()


def compile_with_width(layout: Layout, step: Kernel, width: float) -> Kernel:
    """What `step` would return with this width of the noise. It runs on copies, and so changes nothing."""
    scope = Scope(layout, code := Code.new(*ARGUMENTS))
    values = code.array([*(scope.values[index] for index in range(layout.values[WIDTH])), code.constant(width)])
    frame = code.array([scope.frame[index] for index in range(layout.size)])
    code.give(code.call_kernel(step, values, frame, scope.items, scope.count))
    return code.compile()


def _check(scope: Scope, conditions: Sequence[Condition], balls: Mapping[str, Ball], witnesses: Witnesses) -> None:
    for number, (_, formula, exact) in enumerate(conditions, 1):
        if isinstance(formula, Explained):
            holds = witnesses.exist(formula)
        else:
            holds = scope.for_all(formula, balls, partial(Evaluator.possible, exact=exact))
        with scope.code.when(~holds):
            scope.code.give(number)
