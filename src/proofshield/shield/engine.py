"""The compiled code of one model. Each kernel is built when first needed, and shared by all shields of that model."""

import math
import struct
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.dl import syntax as s
from proofshield.shield import kernels
from proofshield.shield.errors import ShieldError
from proofshield.shield.layout import Layout
from proofshield.shield.monitor import Monitor, variable
from proofshield.shield.native import Kernel
from proofshield.shield.search import compile_fallback, compile_search

Numbers = Mapping[str, Any]
"""A state or an action, by the model's names."""


def look_up(numbers: Numbers, name: str, what: str) -> NDArray[Any]:
    """One entry of a state or an action, or an error that says what is wrong with it."""
    if not isinstance(numbers, Mapping):
        raise ShieldError(f"{what} must map the model's names to numbers, not be of type {type(numbers).__name__}")
    if name not in numbers:
        given = [str(key) for key in numbers]
        close = [key for key in given if key.lower() == name.lower()] or get_close_matches(name, given, 1)
        hint = f"is {close[0]!r} a misspelling?" if close else f"it has {', '.join(given) or 'nothing'}"
        raise ShieldError(f"{what} lacks {name!r}, which the model needs ({hint})")
    try:
        array = np.asarray(numbers[name])
    except ValueError as error:
        raise ShieldError(f"{name!r} in {what} is ragged") from error
    if array.dtype.kind not in "biuf":
        raise ShieldError(f"{name!r} in {what} is not a number: {numbers[name]!r:.60}")
    return array


class Reader:
    """Copies some numbers of a state or an action into their slots, in one call."""

    def __init__(self, symbols: Iterable[str], slots: Mapping[str, int], what: str) -> None:
        self.symbols, self.what = sorted(set(symbols), key=slots.__getitem__), what
        self.names = [variable(symbol) for symbol in self.symbols]
        places = [slots[symbol] for symbol in self.symbols]
        self._offset = 8 * min(places, default=0)
        gaps = [place - before - 1 for before, place in pairwise(places)]
        self._pack = struct.Struct("=" + "".join(f"{8 * gap}xd" for gap in [0, *gaps][: len(places)])).pack_into

    def __call__(self, numbers: Numbers, frame: memoryview) -> None:
        try:
            self._pack(frame, self._offset, *[numbers[name] for name in self.names])
        except (LookupError, TypeError, struct.error):
            arrays = {name: look_up(numbers, name, self.what) for name in self.names}
            for name in (name for name, array in arrays.items() if array.size != 1):
                raise ShieldError(f"{name!r} in {self.what} must be one number: only `allows` takes many") from None
            self._pack(frame, self._offset, *[array.item() for array in arrays.values()])


class Engine:
    def __init__(self, layout: Layout) -> None:
        self.layout, slots = layout, layout.slots
        self.search = cache(lambda axes: compile_search(layout, axes))
        self.batch = cache(lambda shapes, single: kernels.compile_batch(layout, dict(shapes), single))
        self.on_values = [c for c in layout.monitor.start if s.names(c.formula) <= layout.values.keys()]
        self.read_start = Reader(layout.at_start, slots, "the state")
        self.read_guard = Reader(layout.for_guard, slots, "the state")
        self.read_search = Reader(layout.for_search, slots, "the state")
        self.read_before = Reader(layout.before_step, slots, "the state before the step")
        self.read_all = Reader([*layout.for_search, *layout.before_step], slots, "the state")
        self.read_after = Reader(layout.after_step, slots, "the state after the step")
        self.read_action = Reader(layout.monitor.actions, slots, "the action")
        self._unguarded = sorted({*self.read_start.names, *self.read_all.names}.difference(self.read_guard.names))

    def screen(self, state: Numbers) -> None:
        """Refuse NaN and infinity also in those of the model's variables that the guard does not read, if given."""
        for name in self._unguarded:
            value = state.get(name, 0.0)
            if not (
                math.isfinite(value) if type(value) is float else np.isfinite(look_up(state, name, "the state")).all()
            ):
                raise ShieldError(f"NaN or infinity in the state: {name}")

    @cached_property
    def guard(self) -> Kernel:
        return kernels.compile_guard(self.layout)

    @cached_property
    def fallback(self) -> Kernel:
        return compile_fallback(self.layout)

    @cached_property
    def values(self) -> Kernel:
        return kernels.compile_start(self.layout, self.on_values)

    @cached_property
    def start(self) -> Kernel:
        return kernels.compile_start(self.layout, self.layout.monitor.start)

    @cached_property
    def step(self) -> Kernel:
        return kernels.compile_step(self.layout)


@lru_cache(maxsize=32)
def engine_for(
    monitor: Monitor, given: tuple[str, ...], precision: float, error: tuple[tuple[str, float], ...]
) -> Engine:
    return Engine(Layout(monitor, given, precision, error))
