"""The body of a kernel, and how it reads its arguments."""

from collections.abc import Callable, Mapping

from proofshield.dl import syntax as s
from proofshield.native import FLAG, INDEX, REALS, Code, Value, every
from proofshield.shield.compile.balls import Ball, Interval
from proofshield.shield.compile.evaluator import Evaluator
from proofshield.shield.compile.layout import UNKNOWN_RANGE, Layout
from proofshield.shield.derive.formulas import without_items

NOT_FINITE = -1
"""What a kernel returns if a reading is NaN or infinite."""
ARGUMENTS = (REALS, REALS, REALS, INDEX)


class Scope:
    """The body of a function that takes `ARGUMENTS`, and perhaps more."""

    def __init__(self, layout: Layout, code: Code) -> None:
        self.layout, self.code = layout, code
        self.values, self.frame, self.items, self.count = self.common = code.arguments[: len(ARGUMENTS)]

    def __getitem__(self, symbol: str) -> Value:
        return self.frame[self.layout.slots[symbol]]

    def evaluator(self, balls: Mapping[str, Ball], item: Value | None = None) -> Evaluator:
        layout = self.layout

        def read(symbol: str) -> Value:
            if symbol in layout.values:
                return self.values[layout.values[symbol]]
            if item is not None and symbol in layout.items:
                return self.items[self.count * layout.items[symbol] + item]
            return self[symbol]

        return Evaluator(layout, self.code, read, balls)

    def for_all(
        self, formula: s.Formula, balls: Mapping[str, Ball], decide: Callable[[Evaluator, s.Formula], Value]
    ) -> Value:
        """`decide` for each item if `formula` speaks of one, else once. With no item, all the rest of it must hold."""
        if not self.layout.is_about_items(formula):
            return decide(self.evaluator(balls), formula)
        return self.for_items(
            lambda item: decide(self.evaluator(balls, item), formula),
            lambda: decide(self.evaluator(balls), without_items(formula, self.layout.of_items)),
        )

    def for_items(self, each: Callable[[Value], Value], if_none: Callable[[], Value]) -> Value:
        result = self.code.cells(1, FLAG)
        result[0] = self._every(self.count, each)
        with self.code.when(self.count.equals(0)):
            result[0] = if_none()
        return result[0]

    def hidden_ranges(self) -> dict[str, Interval]:
        """Where the hidden values that belong to no obstacle may lie, as far as earlier steps tell."""
        layout, constants = self.layout, self.layout.monitor.unknown_constants
        whole = Interval(*map(self.code.constant, UNKNOWN_RANGE))
        kept = {name: Interval(*(self.values[layout.intervals[name] + end] for end in (0, 1))) for name in constants}
        return dict.fromkeys(sorted(layout.hidden - layout.of_items), whole) | kept

    def refuse_unless_finite(self, readings: list[str], rows: int) -> None:
        code = self.code
        finite = every(code, [self[symbol].is_finite() for symbol in readings])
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
