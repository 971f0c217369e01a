"""The guard and the model monitor as machine code."""

from collections.abc import Mapping, Sequence
from enum import Enum
from functools import partial

from proofshield.dl import syntax as s
from proofshield.shield.balls import Judge
from proofshield.shield.layout import ARGUMENTS, NOT_FINITE, Layout, Scope, every
from proofshield.shield.monitor import Condition, after
from proofshield.shield.native import BYTE, BYTES, FLAG, INDEX, REALS, Code, Kernel, Value

CANNOT_LEARN = -2
_BLOCK = 1024
_ITEMS_PER_PASS = 5


class Shape(Enum):
    """How the numbers for one symbol lie in a batch."""

    ONE = 0
    PER_STATE = 1
    PER_ITEM = 2
    PER_STATE_AND_ITEM = 3


def allowed(scope: Scope) -> Value:
    """Whether the action in the frame is certainly allowed."""
    layout = scope.layout
    flags = [scope.frame[layout.slots[name]].is_finite() for name in layout.monitor.actions]
    for formula in layout.monitor.guard:
        flags.append(scope.for_all(formula, partial(Judge.certain, formula=formula, single=scope.single)))
    return every(scope.code, flags)


def compile_guard(layout: Layout) -> Kernel:
    """Returns 1 if the action is allowed, else 0."""
    scope = Scope(layout, Code.new(*ARGUMENTS))
    scope.refuse_unless_finite(layout.for_guard, len(layout.monitor.for_each))
    scope.code.give(allowed(scope).select(1, 0, INDEX))
    return scope.code.compile()


def compile_batch(layout: Layout, shapes: Mapping[str, Shape], single: bool) -> Kernel:
    """The guard for many states. It takes the answers' address, the numbers of states and items, and the columns."""
    code = Code.new(BYTES, INDEX, INDEX, REALS, *[REALS] * len(shapes))
    answers, states, count, values, *arrays = code.arguments
    answers.raw.add_attribute("noalias")
    columns = dict(zip(shapes, arrays, strict=True))
    finite = code.cells(1, FLAG)
    finite[0] = True

    def decide(formulas: list[s.Formula], measured: Sequence[str], state: Value, item: Value | int) -> Value:
        def read(symbol: str) -> Value:
            if symbol in layout.values:
                return values[layout.values[symbol]]
            return columns[symbol][(0, state, item, state * count + item)[shapes[symbol].value]]

        finite[0] &= every(code, [read(symbol).is_finite() for symbol in measured])
        verdict = Judge(code, read, layout.sensors).certain(s.conjoin(formulas), code.constant(single, FLAG))
        return verdict & every(code, [read(name).is_finite() for name in layout.monitor.actions])

    shared = [formula for formula in layout.monitor.guard if s.names(formula).isdisjoint(layout.items)]
    each = [formula for formula in layout.monitor.guard if formula not in shared]
    # The states are innermost, so that the loop is vectorised, and come in blocks that stay in the cache.
    with code.loop(states, step=_BLOCK) as first:
        last = (first + _BLOCK).at_most(states)
        with code.loop(last, first) as state:
            answers[state] = decide(shared, layout.for_guard, state, 0).select(1, 0, BYTE)
        if layout.monitor.for_each:
            # The items of one pass share all work that depends on the state alone. The last one may be repeated.
            with code.loop(count, step=_ITEMS_PER_PASS) as item, code.loop(last, first) as state:
                items = [(item + offset).at_most(count - 1) for offset in range(_ITEMS_PER_PASS)]
                verdicts = [decide(each, layout.monitor.for_each, state, one) for one in items]
                answers[state] &= every(code, verdicts).select(1, 0, BYTE)
    code.give(finite[0].select(0, NOT_FINITE, INDEX))
    return code.compile()


def compile_start(layout: Layout, conditions: Sequence[Condition]) -> Kernel:
    """Returns the number of the first condition that fails, counted from 1, or 0."""
    scope = Scope(layout, Code.new(*ARGUMENTS))
    scope.refuse_unless_finite(layout.at_start, len(layout.monitor.for_each))
    _check(scope, conditions)
    scope.code.give(0)
    return scope.code.compile()


def compile_step(layout: Layout) -> Kernel:
    """Like `compile_start`, for `layout.step`. Only if all conditions hold are the learned parameters updated."""
    scope, monitor = Scope(layout, Code.new(*ARGUMENTS)), layout.monitor
    code, judge = scope.code, scope.judge()
    scope.refuse_unless_finite([*layout.before_step, *layout.after_step, *monitor.actions], len(layout.items))

    learned = {name: scope.values[layout.values[name]] for name in monitor.parameters}
    can_learn = code.constant(False, FLAG)
    for update in reversed(monitor.learn):
        balls = {name: judge.ball(term) for name, term in update.values.items()}
        defined = every(code, [ball.radius.is_finite() for ball in balls.values() if ball.radius is not None])
        applies = judge.possible(update.condition, exact=True) & defined
        learned = {name: applies.select(balls[name].middle, value) for name, value in learned.items()}
        can_learn |= applies
    for name, value in learned.items():
        scope.frame[layout.slots[after(name)]] = value

    _check(scope, layout.step)
    with code.when(~can_learn):
        code.give(CANNOT_LEARN)
    for name, value in learned.items():
        scope.values[layout.values[name]] = value
    code.give(0)
    return code.compile()


def _check(scope: Scope, conditions: Sequence[Condition]) -> None:
    for number, (_, formula, exact) in enumerate(conditions, 1):
        with scope.code.when(~scope.for_all(formula, partial(Judge.possible, formula=formula, exact=exact))):
            scope.code.give(number)
