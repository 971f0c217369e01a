"""A kernel's verdict, in words."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from proofshield.dl import syntax as s
from proofshield.dl.printer import show
from proofshield.shield.compile.conformance import CANNOT_LEARN
from proofshield.shield.compile.layout import UNKNOWN_RANGE, Layout
from proofshield.shield.derive.flows import without_stop
from proofshield.shield.derive.formulas import symbols, without_items
from proofshield.shield.derive.hidden import Explained
from proofshield.shield.derive.monitor import Condition
from proofshield.shield.errors import ModelViolation, ShieldError
from proofshield.shield.memory import Memory
from proofshield.shield.readers import UNREPORTED
from proofshield.shield.tracking import Doubles


class Findings(NamedTuple):
    """What a kernel was given."""

    layout: Layout
    memory: Memory
    numbers: Doubles
    items: Doubles
    places: Sequence[int]
    """Where the obstacle of each column stands in the state's arrays."""

    def violation(
        self, conditions: Sequence[Condition], number: int, again: Callable[[Doubles], int]
    ) -> ModelViolation:
        """`again` runs the kernel on other obstacles."""
        layout = self.layout
        if number == CANNOT_LEARN:
            read = symbols(node for each in layout.monitor.learn for node in each.nodes)
            return ModelViolation("learn", "that it has a finite result", self.describe(read))
        source, formula, _ = conditions[number - 1]
        item, names = None, s.names(formula)
        if layout.is_about_items(formula):
            columns = (self.items[:, each : each + 1].copy() for each in range(self.items.shape[1]))
            item = next((each for each, column in enumerate(columns) if again(column) == number), None)
        if isinstance(formula, Explained):
            formula = (formula if self.items.size else formula.alone(layout.of_items)).quantified
        elif layout.is_about_items(formula) and not self.items.size:
            formula = without_items(formula, layout.of_items)
        ends = {name: self.memory.interval(name).tolist() for name in layout.monitor.unknown_constants if name in names}
        remark = "".join(
            f". Until now, {name} could lie between {low:.7g} and {high:.7g}"
            for name, (low, high) in ends.items()
            if (low, high) != UNKNOWN_RANGE
        )
        formula = without_stop(formula)
        return ModelViolation(source, show(formula), self.describe(s.names(formula), item), remark)

    def describe(self, names: Iterable[str], item: int | None = None) -> dict[str, float]:
        layout, values = self.layout, {}
        for symbol in sorted(names):
            if symbol in layout.items and item is not None:
                values[f"{symbol}[{self.places[item]}]"] = float(self.items[layout.items[symbol], item])
            elif symbol in layout.values:
                values[symbol] = float(self.memory.values[layout.values[symbol]])
            elif symbol in layout.slots and self.numbers[layout.slots[symbol]] != UNREPORTED:
                values[symbol] = float(self.numbers[layout.slots[symbol]])
        return values

    def refuse(self, readings: Iterable[str]) -> NoReturn:
        """Name what is not finite. The frame stays as it is, so that trying again fails again."""
        layout = self.layout
        rows = [symbol for symbol, row in layout.items.items() if not np.isfinite(self.items[row]).all()]
        broken = [symbol for symbol in readings if not math.isfinite(self.numbers[layout.slots[symbol]])]
        broken += [symbol for symbol in rows if symbol in layout.tracked]
        # The rows after the step may be left from an earlier call, so they are named only if nothing else is wrong.
        if broken or rows:
            raise ShieldError(f"NaN or infinity in the state: {', '.join(broken or rows)}")
        broken = [name for name in layout.monitor.actions if not math.isfinite(self.numbers[layout.slots[name]])]
        raise ShieldError(f"NaN or infinity in the action: {', '.join(broken)}")
