"""The memory that the kernels work on, and the reading of their verdicts."""

import math
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.dl import syntax as s
from proofshield.dl.printer import show
from proofshield.shield.engine import Engine, Numbers, Reader, look_up
from proofshield.shield.errors import ModelViolation, ShieldError
from proofshield.shield.kernels import CANNOT_LEARN
from proofshield.shield.layout import NOT_FINITE
from proofshield.shield.monitor import Condition, Monitor, after
from proofshield.shield.native import Kernel
from proofshield.shield.search import NO_FALLBACK

Doubles = NDArray[np.float64]


def check_count(monitor: Monitor, counts: set[int]) -> int:
    """The number of items, given the length of each `for_each` array."""
    names = ", ".join(monitor.for_each)
    if len(counts) > 1:
        raise ShieldError(f"{names} must keep one length, but have lengths {sorted(counts)}")
    if 0 in counts and monitor.needs_an_item:
        raise ShieldError(f"{names} must not be empty, since the proof of `safe` may rest on there being one")
    return max(counts, default=0)


class Frame:
    """The numbers of one step. `values` is shared with the shield, and a step that conforms updates it."""

    def __init__(self, engine: Engine, values: Doubles) -> None:
        self.engine, self.layout, self.values = engine, engine.layout, values
        self.numbers = np.zeros(self.layout.size)
        self.cells: Any = self.numbers.data  # The same memory, quicker for single numbers.
        self.point, self.low, self.high = np.split(self.numbers[self.layout.point : self.layout.single], 3)
        self.low[:], self.high[:] = -math.inf, math.inf
        self._for_each = self.layout.monitor.for_each
        self._resize(1)

    def load(self, reader: Reader, state: Numbers) -> None:
        """Take in the state before a step."""
        reader(state, self.cells)
        if self._for_each and not self._copy_items(state, self._rows_before):
            arrays = self._item_arrays(state)
            self._resize(check_count(self.layout.monitor, {array.size for array in arrays}))
            self.items[: len(arrays)] = arrays

    def load_after(self, state: Numbers) -> None:
        self.engine.read_after(state, self.cells)
        if self._for_each and not self._copy_items(state, self._rows_after):
            arrays = self._item_arrays(state)
            check_count(self.layout.monitor, {self.items.shape[1], *(array.size for array in arrays)})
            self.items[len(arrays) :] = arrays

    def move_on(self, state: Numbers) -> None:
        """Make the state that `load_after` took in the one before the next step."""
        self.engine.read_all(state, self.cells)
        if self._for_each:
            self._items_before[:] = self._items_after

    def allows(self) -> bool:
        return self._finite(self.engine.guard(*self.arguments)) > 0

    def decide(self, search: Kernel) -> int:
        """Replace the proposal in `point` by the action to take, and return which kind that is."""
        kind = search(*self.arguments)
        if kind < 0 and self._finite(kind) == NO_FALLBACK:
            action = {name: self.cells[self.layout.slots[name]] for name in self.layout.monitor.actions}
            raise ShieldError(
                f"no action is allowed, and the fallback {action} is not finite or lies outside the action space"
            )
        return kind

    def check(self, kernel: Kernel, conditions: Sequence[Condition]) -> ModelViolation | None:
        verdict = kernel(*self.arguments)
        if verdict == 0:
            return None
        if self._finite(verdict) == CANNOT_LEARN:
            learn = self.layout.monitor.learn
            names = {
                name for update in learn for n in (update.condition, *update.values.values()) for name in s.names(n)
            }
            return ModelViolation("learn", "that it has a finite result", self._describe(names, 0))
        source, formula, _ = conditions[verdict - 1]
        item = 0 if s.names(formula).isdisjoint(self.layout.items) else self._culprit(kernel, verdict)
        return ModelViolation(source, show(formula), self._describe(s.names(formula), item))

    def _resize(self, count: int) -> None:
        self.items = np.zeros((len(self.layout.items), count))
        rows = list(zip(2 * self._for_each, self.items, strict=True))
        self._rows_before, self._rows_after = rows[: len(self._for_each)], rows[len(self._for_each) :]
        self._items_before, self._items_after = (half.data for half in np.split(self.items.reshape(-1), 2))
        self.arguments = self._arguments(self.values, self.items)

    def _arguments(self, values: Doubles, items: Doubles) -> tuple[c_void_p | c_int64, ...]:
        return *(c_void_p(array.ctypes.data) for array in (values, self.numbers, items)), c_int64(items.shape[1])

    @staticmethod
    def _copy_items(state: Numbers, rows: list[tuple[str, Doubles]]) -> bool:
        """The quick way, for arrays of numbers of the same length as last time."""
        try:
            for name, row in rows:
                array = state[name]
                if array.shape != row.shape or array.dtype.kind != "f":
                    return False
                row[...] = array
        except (LookupError, AttributeError, TypeError):
            return False
        return True

    def _item_arrays(self, state: Numbers) -> list[Doubles]:
        arrays = [np.atleast_1d(look_up(state, name, "the state")) for name in self._for_each]
        if any(array.ndim > 1 for array in arrays):
            raise ShieldError(f"{', '.join(self._for_each)} must be flat arrays, with one number for each item")
        return arrays

    def _finite(self, verdict: int) -> int:
        if verdict != NOT_FINITE:
            return verdict
        found = {symbol: self.numbers[slot] for symbol, slot in self.layout.slots.items()}
        found |= {symbol: self.items[row] for symbol, row in self.layout.items.items()}
        learned = map(after, self.layout.monitor.parameters)
        broken = sorted({symbol for symbol, value in found.items() if not np.isfinite(value).all()}.difference(learned))
        measured = [symbol for symbol in broken if symbol in self.layout.sensors.symbols]
        self.numbers[: self.layout.point] = self.items[...] = 0  # So that the next error names only its own causes.
        raise ShieldError(
            f"NaN or infinity in the {'state' if measured else 'action'}: {', '.join(measured or broken)}"
        )

    def _culprit(self, kernel: Kernel, verdict: int) -> int:
        """The first item that fails the same condition when it is alone."""
        for item in range(self.items.shape[1]):
            values, alone = self.values.copy(), self.items[:, item : item + 1].copy()
            if kernel(*self._arguments(values, alone)) == verdict:
                return item
        raise AssertionError("a condition on items fails for some item")

    def _describe(self, symbols: set[str], item: int) -> dict[str, float]:
        layout, values = self.layout, {}
        for symbol in sorted(symbols):
            if symbol in layout.items:
                values[f"{symbol}[{item}]"] = float(self.items[layout.items[symbol], item])
            elif symbol in layout.values:
                values[symbol] = float(self.values[layout.values[symbol]])
            else:
                values[symbol] = float(self.numbers[layout.slots[symbol]])
        return values
