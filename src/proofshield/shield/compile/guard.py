"""The guard as machine code: for one state, and for arrays of them."""

from collections.abc import Mapping, Sequence
from enum import Enum

from proofshield.dl import syntax as s
from proofshield.native import BYTE, BYTES, FLAG, INDEX, REALS, Code, Kernel, Value, every
from proofshield.shield.compile.balls import Ball
from proofshield.shield.compile.evaluator import MARGIN, Evaluator
from proofshield.shield.compile.layout import Layout
from proofshield.shield.compile.learning import parameter_balls
from proofshield.shield.compile.scope import ARGUMENTS, NOT_FINITE, Scope
from proofshield.shield.derive.computed import Near, Nearness
from proofshield.shield.derive.formulas import without_items

FLOAT32_STEP = 2.0**-23
"""The largest relative distance between two neighbours in float32."""
_LEAST_FLOAT32 = 2.0**-149
_WINDOW = 4
"""How many times its own error a computed action may be moved. Balls overstate errors, so once would not do."""
_BLOCK = 1024
_ITEMS_PER_PASS = 5


class Shape(Enum):
    """How the numbers for one symbol lie in a batch."""

    ONE = 0
    PER_STATE = 1
    PER_ITEM = 2
    PER_STATE_AND_ITEM = 3


def as_applied(layout: Layout, action: Value) -> Ball:
    """What an actuator may make of an action."""
    return Ball(action, abs(action - action.single()) if layout.rounds else None)


def guard_parameters(layout: Layout, values: Value) -> dict[str, Ball]:
    """The learned parameters for which the guard must hold, if not just the ones that the shield reports."""
    return {} if layout.variant.lagging else parameter_balls(layout, values)


def window(evaluator: Evaluator, term: s.Term, wide: bool = True) -> tuple[Value, Value]:
    """The value of `term` as read, and how far from it an action may lie. A narrow window allows only for float32."""
    nominal, (middle, radius) = evaluator.as_read(term), evaluator.ball(term, MARGIN)
    error = evaluator.code.constant(0) if radius is None else radius + abs(middle - nominal)
    # An error that is NaN stays so, and then nothing lies in the window.
    reach = error * (_WINDOW if wide else 0) + abs(nominal) * FLOAT32_STEP + _LEAST_FLOAT32
    return nominal, (error.equals(0) & nominal.equals(nominal.single())).select(0, reach)


def meets(scope: Scope, formulas: Sequence[s.Formula], actions: Mapping[str, Ball]) -> Value:
    """Whether the formulas certainly hold, for any action in these balls."""
    balls = {**guard_parameters(scope.layout, scope.values), **actions}
    flags = [action.middle.is_finite() for action in actions.values()]
    return every(scope.code, [*flags, *(scope.for_all(formula, balls, _certain) for formula in formulas)])


def _certain(evaluator: Evaluator, formula: s.Formula) -> Value:
    def decide(comparison: s.Compare) -> Value:
        if not isinstance(comparison, Near):
            return evaluator.certain(comparison)
        action = evaluator.as_read(comparison.left)
        nominal, reach = window(evaluator, comparison.right, comparison.nearness is Nearness.WITHIN_ERROR)
        near = (abs(action - nominal) <= reach) & evaluator.has_roots(comparison)
        if comparison.nearness is Nearness.ROUNDED:
            near &= action.equals(nominal) | action.equals(nominal.single())
        return near

    return evaluator.combine(formula, decide)


def compile_guard(layout: Layout, or_fallback: bool) -> Kernel:
    """Returns 1 if the action in the frame is allowed, else 0."""
    scope, monitor = Scope(layout, Code.new(*ARGUMENTS)), layout.monitor
    scope.refuse_unless_finite(layout.for_search if or_fallback else layout.for_guard, len(layout.tracked))
    actions = {name: as_applied(layout, scope[name]) for name in monitor.actions}
    passes = meets(scope, layout.guard, actions)
    if or_fallback:
        passes |= meets(scope, layout.fallback, actions)
    scope.code.give(passes.select(1, 0, INDEX))
    return scope.code.compile()


def compile_batch(layout: Layout, shapes: Mapping[str, Shape], single: bool, no_items: bool) -> Kernel:
    """The guard for many states. It takes the answers' address, the numbers of states and items, and the columns."""
    code, monitor = Code.new(BYTES, INDEX, INDEX, REALS, *[REALS] * len(shapes)), layout.monitor
    answers, states, count, values, *arrays = code.arguments
    answers.raw.add_attribute("noalias")
    columns = dict(zip(shapes, arrays, strict=True))
    parameters = guard_parameters(layout, values)
    finite = code.cells(1, FLAG)
    finite[0] = True

    def decide(formulas: list[s.Formula], measured: Sequence[str], state: Value, item: Value | int) -> Value:
        def read(symbol: str) -> Value:
            if symbol in layout.values:
                return values[layout.values[symbol]]
            return columns[symbol][(0, state, item, state * count + item)[shapes[symbol].value]]

        finite[0] &= every(code, [read(symbol).is_finite() for symbol in measured])
        actions = {} if single else {name: as_applied(layout, read(name)) for name in monitor.actions}
        verdict = _certain(Evaluator(layout, code, read, parameters | actions), s.conjoin(formulas))
        return verdict & every(code, [read(name).is_finite() for name in monitor.actions])

    guard = [without_items(formula, layout.items) for formula in layout.guard] if no_items else layout.guard
    shared = [formula for formula in guard if s.names(formula).isdisjoint(layout.items)]
    each = [formula for formula in guard if formula not in shared]
    # The states are innermost, so that the loop is vectorised, and come in blocks that stay in the cache.
    with code.loop(states, step=_BLOCK) as first:
        last = (first + _BLOCK).at_most(states)
        with code.loop(last, first) as state:
            answers[state] = decide(shared, layout.for_guard, state, 0).select(1, 0, BYTE)
        if monitor.for_each:
            # The items of one pass share all work that depends on the state alone. The last one may be repeated.
            with code.loop(count, step=_ITEMS_PER_PASS) as item, code.loop(last, first) as state:
                items = [(item + offset).at_most(count - 1) for offset in range(_ITEMS_PER_PASS)]
                verdicts = [decide(each, layout.tracked, state, one) for one in items]
                answers[state] &= every(code, verdicts).select(1, 0, BYTE)
    code.give(finite[0].select(0, NOT_FINITE, INDEX))
    return code.compile()
