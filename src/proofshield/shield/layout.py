"""Where the compiled code finds each number.

Every kernel takes `values` (constants and learned parameters), `frame` (the readings and the action of one step),
`items` (a row for each `for_each` symbol) and `count` (the length of such a row).
"""

from collections.abc import Callable, Iterable
from functools import reduce

from proofshield.dl import syntax as s
from proofshield.shield.balls import Judge, Sensors
from proofshield.shield.monitor import Condition, Monitor, after, symbols
from proofshield.shield.native import FLAG, INDEX, REALS, Code, Value

NOT_FINITE = -1
"""What a kernel returns if a reading is NaN or infinite."""
ARGUMENTS = (REALS, REALS, REALS, INDEX)


class Layout:
    def __init__(
        self, monitor: Monitor, given: tuple[str, ...], precision: float, error: tuple[tuple[str, float], ...]
    ) -> None:
        self.monitor = monitor
        self.values = {name: index for index, name in enumerate(given)}
        self.steady = [name for name in (*monitor.fixed, *monitor.for_each) if name not in given]
        """What the state gives, though the model never changes it."""
        unchanged = [Condition("plant", s.Compare("=", s.Var(after(name)), s.Var(name))) for name in self.steady]
        self.step = (*unchanged, *monitor.step)
        self.items = {name: row for row, name in enumerate((*monitor.for_each, *map(after, monitor.for_each)))}

        computed = [*monitor.actions, *map(after, monitor.parameters)]
        learning = [node for update in monitor.learn for node in (update.condition, *update.values.values())]

        def readings(nodes: Iterable[s.Node]) -> list[str]:
            return sorted(symbols(nodes).difference(given, computed, self.items))

        self.at_start = readings(condition.formula for condition in monitor.start)
        self.for_guard = readings(monitor.guard)
        self.for_search = readings([*monitor.guard, *monitor.fallback.values()])
        self.trusted = readings([*learning, *monitor.fallback.values()])
        """Readings that the shield acts on or learns from as they are."""
        in_step = readings([*(condition.formula for condition in self.step), *learning])
        self.after_step = [symbol for symbol in in_step if symbol.startswith("next(")]
        self.before_step = [symbol for symbol in in_step if symbol not in self.after_step]
        measured = [*sorted({*self.at_start, *self.for_search, *self.before_step}), *self.after_step]
        self.sensors = Sensors(frozenset((*measured, *self.items)), precision, error)

        self.slots = {symbol: index for index, symbol in enumerate((*measured, *computed))}
        # The search's own numbers: an action in the environment's units, that space's box, and its precision.
        self.point, self.low, self.high, self.single = (len(self.slots) + i * len(monitor.actions) for i in range(4))
        self.size = self.single + 1


class Scope:
    """The body of a function that takes `ARGUMENTS`, and perhaps more."""

    def __init__(self, layout: Layout, code: Code) -> None:
        self.layout, self.code = layout, code
        self.values, self.frame, self.items, self.count = self.common = code.arguments[: len(ARGUMENTS)]

    def judge(self, item: Value | None = None) -> Judge:
        layout = self.layout

        def read(symbol: str) -> Value:
            if symbol in layout.values:
                return self.values[layout.values[symbol]]
            if item is not None and symbol in layout.items:
                return self.items[self.count * layout.items[symbol] + item]
            return self.frame[layout.slots[symbol]]

        return Judge(self.code, read, layout.sensors)

    @property
    def single(self) -> Value:
        return self.frame[self.layout.single] > 0

    def for_all(self, formula: s.Formula, decide: Callable[[Judge], Value]) -> Value:
        """`decide` for each item if `formula` speaks of one, else once."""
        if s.names(formula).isdisjoint(self.layout.items):
            return decide(self.judge())
        return self._every(self.count, lambda item: decide(self.judge(item)))

    def refuse_unless_finite(self, readings: list[str], rows: int) -> None:
        code = self.code
        finite = every(code, [self.frame[self.layout.slots[symbol]].is_finite() for symbol in readings])
        if rows:
            finite &= self._every(self.count * rows, lambda index: self.items[index].is_finite())
        with code.when(~finite):
            code.give(NOT_FINITE)

    def _every(self, count: Value, decide: Callable[[Value], Value]) -> Value:
        result = self.code.cells(1, FLAG)
        result[0] = True
        with self.code.loop(count) as index:
            result[0] &= decide(index)
        return result[0]


def every(code: Code, flags: Iterable[Value]) -> Value:
    return reduce(Value.__and__, flags, code.constant(True, FLAG))
