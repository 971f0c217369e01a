"""The compiled code of one model. Each kernel is built when first needed, and shared by all shields of that model."""

import math
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache

import numpy as np

from proofshield.dl import syntax as s
from proofshield.native import Kernel
from proofshield.shield.compile.conformance import compile_start, compile_step, compile_with_width
from proofshield.shield.compile.guard import compile_batch, compile_guard
from proofshield.shield.compile.layout import Layout
from proofshield.shield.compile.search import compile_fallback, compile_search
from proofshield.shield.derive.lemmas import holds_without_items, one_checker
from proofshield.shield.derive.monitor import Monitor
from proofshield.shield.derive.variants import choose_variant
from proofshield.shield.errors import ShieldError
from proofshield.shield.noise import OUTLIER
from proofshield.shield.readers import Numbers, Reader, look_up


class Engine:
    def __init__(self, layout: Layout) -> None:
        self.layout, slots = layout, layout.slots
        self.search = cache(lambda axes: compile_search(layout, axes))
        self.batch = cache(lambda shapes, *flags: compile_batch(layout, dict(shapes), *flags))
        self.on_values = [c for c in layout.start if s.names(c.formula) <= layout.values.keys()]
        self.read_start = Reader(layout.at_start, slots, "the state")
        self.read_guard = Reader(layout.for_guard, slots, "the state")
        self.read_search = Reader(layout.for_search, slots, "the state")
        before, after = (layout.optional.intersection(each) for each in (layout.before_step, layout.after_step))
        self.read_before = Reader(layout.before_step, slots, "the state before the step", before)
        unguarded = before.difference(layout.for_search)
        self.read_all = Reader([*layout.for_search, *layout.before_step], slots, "the state", unguarded)
        self.read_after = Reader(layout.after_step, slots, "the state after the step", after)
        self.read_action = Reader(layout.monitor.actions, slots, "the action")
        self._unguarded = sorted({*self.read_start.names, *self.read_all.names}.difference(self.read_guard.names))

    def screen(self, state: Numbers) -> None:
        """Refuse NaN and infinity also in those of the model's variables that the guard does not read, if given."""
        for name in self._unguarded:
            value = state.get(name, 0.0) if isinstance(state, Mapping) else None
            if not (
                math.isfinite(value) if type(value) is float else np.isfinite(look_up(state, name, "the state")).all()
            ):
                raise ShieldError(f"NaN or infinity in the state: {name}")

    def count_items(self, lengths: Mapping[str, int]) -> int:
        """The number of items, given the length of each `for_each` array."""
        if len(counts := set(lengths.values())) > 1:
            raise ShieldError(f"{', '.join(lengths)} must have one length, but have lengths {list(lengths.values())}")
        if 0 in counts and not self._holds_without_items:
            raise ShieldError(
                f"{', '.join(lengths)} must not be empty, since the proof of `safe` rests on there being one"
            )
        return max(counts, default=0)

    @cached_property
    def _holds_without_items(self) -> bool:
        return holds_without_items(self.layout.variant.parts, self.layout.monitor.for_each)

    @cached_property
    def guard(self) -> Kernel:
        return compile_guard(self.layout, or_fallback=False)

    @cached_property
    def guard_or_fallback(self) -> Kernel:
        return compile_guard(self.layout, or_fallback=True)

    @cached_property
    def fallback(self) -> Kernel:
        return compile_fallback(self.layout)

    @cached_property
    def values(self) -> Kernel:
        return compile_start(self.layout, self.on_values)

    @cached_property
    def start(self) -> Kernel:
        return compile_start(self.layout, self.layout.start)

    @cached_property
    def step(self) -> Kernel:
        return compile_step(self.layout, self.layout.step)

    @cached_property
    def narrow_step(self) -> Kernel:
        return compile_with_width(self.layout, self.step, OUTLIER)

    @cached_property
    def arrival(self) -> Kernel:
        return compile_step(self.layout, self.layout.arrival, as_reported=True)

    @cached_property
    def resemblance(self) -> Kernel:
        return compile_step(self.layout, self.layout.resemblance)


@lru_cache(maxsize=32)
def engine_for(
    monitor: Monitor,
    given: tuple[str, ...],
    precision: float,
    error: tuple[tuple[str, float], ...],
    noise: tuple[tuple[str, float], ...],
    rounded: frozenset[str] | None,
) -> Engine:
    """`rounded` are the actions whose constants change in float32. It is None if no action is ever rounded."""
    noisy = frozenset(name for name, size in (*error, *noise) if size)
    with one_checker():
        variant = choose_variant(monitor, frozenset(given), noisy, rounded or frozenset())
    return Engine(Layout(variant, given, precision, dict(error), dict(noise), rounds=rounded is not None))
