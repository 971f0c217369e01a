"""The numbers of one step, and the kernels that judge them."""

import math
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from functools import partial
from typing import Any, NoReturn

import numpy as np

from proofshield.dl import syntax as s
from proofshield.native import Kernel
from proofshield.shield.averaging import Averager
from proofshield.shield.compile.scope import NOT_FINITE
from proofshield.shield.compile.search import NO_FALLBACK
from proofshield.shield.derive.formulas import variable
from proofshield.shield.derive.monitor import Condition
from proofshield.shield.diagnosis import remark_on
from proofshield.shield.engine import Engine
from proofshield.shield.errors import ModelViolation, ShieldError
from proofshield.shield.findings import Findings
from proofshield.shield.matching import Suspects, explained_origins, with_impostors
from proofshield.shield.memory import Memory, Noise
from proofshield.shield.noise import OUTLIER
from proofshield.shield.readers import Numbers, Reader
from proofshield.shield.tracking import IDS, Doubles, Tracker

_PERHAPS_ANOTHER = (
    f". If one obstacle has left and another has taken its place, tell them apart with {IDS} in the state"
)


class Frame:
    def __init__(self, engine: Engine, memory: Memory) -> None:
        self.engine, self.layout, self.memory = engine, engine.layout, memory
        layout = self.layout
        self.numbers = np.zeros(layout.size)
        self.cells: Any = self.numbers.data  # The same memory, quicker for single numbers.
        self.point, self.low, self.high = np.split(self.numbers[layout.point : layout.single], 3)
        self.action = self.numbers[layout.slots[layout.monitor.actions[0]] :][: self.point.size]
        self.low[:], self.high[:] = -math.inf, math.inf
        self._tracker, self._has_items = Tracker(engine), bool(layout.tracked)
        scratch, earlier = memory.values.copy(), memory.values.copy()
        self._scratch: Any = scratch.data
        """Stands in for the memory's values where a kernel is to learn nothing."""
        self._earlier: Any = earlier.data
        """The memory's values before a noisy step."""
        self._values, self._scratch_values, self._earlier_values, self._numbers = (
            c_void_p(array.ctypes.data) for array in (memory.values, scratch, earlier, self.numbers)
        )
        self._averager = Averager(layout, memory, self.numbers)
        self._noisy_in_state = layout.count_noisy(set(map(variable, layout.measured)))
        self._noisy_in_step = layout.count_noisy([*layout.before_step, *layout.after_step, *layout.items])
        self._broken: s.Formula = s.TRUE
        self._paired = self._tracker.items
        """The obstacles that stayed through the last step in which they were not in order."""

    def load(self, reader: Reader, state: Numbers) -> None:
        """Take in the state before a step."""
        reader(state, self.cells)
        if self._has_items:
            self._tracker.load(state)
        if self.memory.noise:
            self.memory.count_readings(_total(self._noisy_in_state, self._tracker.items))

    def load_after(self, state: Numbers) -> None:
        self.engine.read_after(state, self.cells)
        if self._has_items:
            self._tracker.load_after(state)
            self.cells[self.layout.is_certain] = float(self._tracker.has_ids)
        if self.memory.noise:
            self.memory.count_readings(_total(self._noisy_in_state, self._tracker.after))

    def move_on(self, state: Numbers) -> None:
        """Make the state that `load_after` took in the one before the next step."""
        self.engine.read_all(state, self.cells)
        if self._has_items:
            self._tracker.move_on()

    def allows(self, or_fallback: bool = False) -> bool:
        """Whether the action in the frame is allowed."""
        kernel = self.engine.guard_or_fallback if or_fallback else self.engine.guard
        answer = kernel(self._values, self._numbers, *self._tracker.arguments)
        if answer == NOT_FINITE:
            self._findings().refuse(self.layout.for_search if or_fallback else self.layout.for_guard)
        return answer > 0

    def decide(self, search: Kernel) -> int:
        """Replace the proposal in `point` by the action to take, and return which kind that is."""
        kind = search(self._values, self._numbers, *self._tracker.arguments)
        if kind == NOT_FINITE:
            self._findings().refuse(self.layout.for_search)
        if kind == NO_FALLBACK:
            self.give_up()
        return kind

    def fallback(self) -> tuple[Doubles, Doubles]:
        """The fallback as the readings give it, and how far from it an action that stands for it may lie."""
        self.engine.fallback(self._values, self._numbers, *self._tracker.arguments)
        return self.action.copy(), self.point.copy()

    def give_up(self) -> NoReturn:
        action = dict(zip(self.layout.monitor.actions, self.fallback()[0].tolist(), strict=True))
        raise ShieldError(
            f"no action is allowed, and the fallback {action} is not finite, lies outside the action space, "
            "or is computed from readings whose errors could make it unsafe here"
        )

    def check_start(self, kernel: Kernel, conditions: Sequence[Condition]) -> ModelViolation | None:
        number = kernel(self._values, self._numbers, *self._tracker.arguments)
        if number == NOT_FINITE:
            self._findings().refuse(self.layout.at_start)
        return self._findings().violation(conditions, number, partial(self._try, kernel)) if number else None

    def check_step(self) -> ModelViolation | None:
        """Run the model monitor, and learn from the step if it conforms."""
        if not (noise := self.memory.noise):
            return self._check_motion()
        self._earlier[:] = self.memory.cells
        if violation := self._check_motion() or self._check_noise(noise):
            self.memory.cells[:] = self._earlier
        return violation

    def diagnosed(self, violation: ModelViolation) -> ModelViolation:
        """What `check_step` has just found, with what the step did instead. This takes some milliseconds."""
        layout = self.layout
        step = self._findings().describe(
            {*layout.before_step, *layout.after_step, *layout.values, *layout.monitor.actions}
        )
        return violation.with_remark(remark_on(self._broken, layout, step))

    def contents(self) -> tuple[Any, ...]:
        return self.numbers, *self._tracker.contents()

    def restore(self, numbers: Doubles, *items: Any) -> None:
        self.numbers[: numbers.size] = numbers
        self._tracker.restore(*items)

    def _check_motion(self) -> ModelViolation | None:
        tracker, layout = self._tracker, self.layout
        if suspects := self.memory.suspects:
            self.memory.suspects = {}
        if tracker.unaligned is not None:
            return self._check_turnover(None, suspects)
        if not (number := self.engine.step(self._values, self._numbers, *tracker.arguments)):
            return None
        violation = partial(self._violation, self.engine.step, layout.step, number, self._findings())
        may_be_others = number in layout.on_items and not tracker.has_ids
        return self._check_turnover(violation, suspects) if may_be_others and tracker.items.size else violation()

    def _check_turnover(
        self, in_order: Callable[[], ModelViolation] | None, suspects: Suspects
    ) -> ModelViolation | None:
        """Obstacles may have appeared, left or changed places. `in_order` is what is wrong if none has."""
        tracker, engine, layout, memory = self._tracker, self.engine, self.layout, self.memory
        tracker.refuse_unless_finite()
        hint = _PERHAPS_ANOTHER * (layout.monitor.parts.admits and not tracker.has_ids)
        if tracker.has_ids:
            origins = tracker.origins_by_id()
        else:
            origins = explained_origins(tracker, lambda items: not self._try(engine.step, items))
            if in_order and not memory.has_seen_turnover and all(o in (None, i) for i, o in enumerate(origins)):
                return in_order().with_remark(hint)
            origins, memory.suspects = with_impostors(
                tracker, origins, lambda items: not self._try(engine.resemblance, items), suspects
            )
        new = [place for place, origin in enumerate(origins) if origin is None]
        if new and (number := self._try(engine.arrival, items := tracker.columns(None, new))):
            return self._violation(engine.arrival, layout.arrival, number, self._findings(items, new))
        kept = {place: origin for place, origin in enumerate(origins) if origin is not None}
        items = self._paired = tracker.columns([*kept.values()], [*kept])
        if number := engine.step(self._values, self._numbers, *tracker.arguments_for(items)):
            violation = self._violation(engine.step, layout.step, number, self._findings(items, [*kept]))
            return violation.with_remark(hint * layout.is_about_items(self._broken))
        memory.has_seen_turnover |= bool(new) or len(kept) != tracker.items.shape[1]
        tracker.unaligned = tracker.after.copy()
        return None

    def _check_noise(self, noise: Noise) -> ModelViolation | None:
        """For a step that has passed with the full error bounds."""
        self._broken, tracker, averager = s.TRUE, self._tracker, self._averager
        if noise.alarm.is_due():
            items = tracker.items if tracker.unaligned is None else self._paired
            needed_outliers = self._try_narrowly(items) > 0
            if needed_outliers and items.size and not tracker.has_ids:  # Two that stand close may have changed places.
                origins = explained_origins(tracker, lambda some: not self._try_narrowly(some))
                needed_outliers = len(origins) - origins.count(None) < items.shape[1]
            if noise.alarm.rings(needed_outliers, _total(self._noisy_in_step, items)):
                remark = f". Too many steps need a reading that is more than {OUTLIER:g} standard deviations off"
                return ModelViolation("noise", "that it is at most as declared", self.layout.noise, remark)
        if not averager.sensors:
            return None
        if noise.is_replay(averager.sensors, self.cells):
            self.memory.empty_sums()
        return averager.add_step(noise.budget)

    def _try(self, kernel: Kernel, items: Doubles) -> int:
        self._scratch[:] = self.memory.cells
        return kernel(self._scratch_values, self._numbers, *self._tracker.arguments_for(items))

    def _try_narrowly(self, items: Doubles) -> int:
        return self.engine.narrow_step(self._earlier_values, self._numbers, *self._tracker.arguments_for(items))

    def _violation(
        self, kernel: Kernel, conditions: Sequence[Condition], number: int, findings: Findings
    ) -> ModelViolation:
        if number == NOT_FINITE:
            findings.refuse([*self.layout.before_step, *self.layout.after_step])
        self._broken = conditions[number - 1].formula if number > 0 else s.TRUE
        return findings.violation(conditions, number, partial(self._try, kernel))

    def _findings(self, items: Doubles | None = None, places: Sequence[int] | None = None) -> Findings:
        items = self._tracker.items if items is None else items
        return Findings(self.layout, self.memory, self.numbers, items, places or range(items.shape[1]))


def _total(counts: tuple[int, int], items: Doubles) -> int:
    return counts[0] + (counts[1] and counts[1] * len(items.T))
