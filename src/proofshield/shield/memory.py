"""What a shield has learned. Its frames share this, and a step that conforms adds to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from proofshield.shield.averaging import Sensor, Sum
from proofshield.shield.compile.layout import UNKNOWN_RANGE, WIDTH, Layout
from proofshield.shield.errors import ModelViolation
from proofshield.shield.matching import Suspects
from proofshield.shield.noise import Budget, NoiseAlarm

_OPENING, _OPENINGS_KEPT = 3, 64


@dataclass
class Noise:
    """All that a shield keeps about its noisy readings."""

    budget: Budget
    alarm: NoiseAlarm = field(default_factory=NoiseAlarm)
    sums: dict[str, Sum] = field(default_factory=dict)
    opening: list[list[float]] = field(default_factory=list)
    """The noisy readings in the first steps of this episode."""
    openings: list[list[list[float]]] = field(default_factory=list)

    def notice_replay(self, sensors: Sequence[Sensor], cells: Sequence[float]) -> None:
        """A simulator that is reset with the same seed repeats its noise, which would not average out."""
        if not sensors or len(self.opening) == _OPENING:
            return
        self.opening.append([cells[slot] for sensor in sensors for slot in sensor.readings])
        if self.opening in self.openings:
            self.sums.clear()
        elif len(self.opening) == _OPENING and len(self.openings) < _OPENINGS_KEPT:
            self.openings.append(self.opening)


class Memory:
    def __init__(self, layout: Layout, given: Mapping[str, float], risk: float) -> None:
        self._layout, self._given, self._width = layout, given, layout.values[WIDTH]
        self.values = np.zeros(self._width + 1)
        """As the kernels take them."""
        self.cells: Any = self.values.data  # The same memory, quicker for single numbers.
        self.values[: len(given)] = list(given.values())
        for name in layout.intervals:
            self.interval(name)[:] = given.get(name, UNKNOWN_RANGE)
        self.noise = Noise(Budget(risk)) if layout.noise else None
        self.has_seen_turnover = False
        """Whether obstacles have appeared or left within an episode."""
        self.suspects: Suspects = {}
        self.count_readings(0)

    @property
    def width(self) -> float:
        return self.cells[self._width]  # type: ignore[no-any-return]

    def interval(self, name: str) -> Any:
        """The two ends between which a learned parameter or a hidden constant lies."""
        return self.values[self._layout.intervals[name] :][:2]

    def begin_episode(self) -> None:
        """Without `learn`, nothing rests on earlier episodes, so each may have hidden constants of its own."""
        is_kept = bool(self._layout.monitor.parameters)
        for name in () if is_kept else self._layout.monitor.unknown_constants:
            self.interval(name)[:] = UNKNOWN_RANGE
        if self.noise:
            self.noise.opening = []
            self.noise.sums = {text: total for text, total in self.noise.sums.items() if is_kept and not total.last}

    def count_readings(self, count: int) -> None:
        if self.noise:
            self.cells[self._width] = self.noise.budget.spend_on_readings(count)

    def sensors(self, layout: Layout) -> list[Sensor]:
        return list(filter(None, (Sensor.of(each, layout, self._given) for each in layout.measurements)))

    def average(self, noise: Noise, sensors: Sequence[Sensor], cells: Sequence[float]) -> ModelViolation | None:
        """Add a step to each sensor's sum, and now and then use that."""
        sums, width = noise.sums, self.cells[self._width]
        for sensor in sensors:
            total = sums.pop(sensor.text, None)
            if not math.isfinite(cells[sensor.slot]):
                continue
            if total is None or total.last != ([cells[slot] for slot, _ in sensor.links] if sensor.links else []):
                total = Sum()
            if total.add(sensor, cells, width):
                name, limits = sensor.constant, total.limits(sensor, noise.budget)
                place = self._layout.intervals[name]
                low, high = self.cells[place : place + 2]
                if limits[0] > high or limits[1] < low:
                    remark = f". The last {total.count} steps put it between {limits[0]:.7g} and {limits[1]:.7g}"
                    known = {f"least {name}": low, f"greatest {name}": high}
                    return ModelViolation("plant", f"that {name} is constant", known, remark)
                self.cells[place], self.cells[place + 1] = max(low, limits[0]), min(high, limits[1])
            sums[sensor.text] = total
        return None

    def state(self) -> dict[str, Any]:
        return {
            "intervals": {name: self.interval(name).tolist() for name in self._layout.intervals},
            "noise": self.noise and asdict(self.noise),
            "has_seen_turnover": self.has_seen_turnover,
            "suspects": list(self.suspects.items()),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Format 1 took the parameters as exact, and format 2 kept only their intervals."""
        for name, ends in state.get("intervals", {}).items():
            self.interval(name)[:] = ends
        if noise := state.get("noise"):
            sums = {text: Sum(**total) for text, total in noise["sums"].items()}
            self.noise = Noise(
                **noise | {"budget": Budget(**noise["budget"]), "alarm": NoiseAlarm(**noise["alarm"]), "sums": sums}
            )
        self.has_seen_turnover = state.get("has_seen_turnover", False)
        self.suspects = {tuple(readings): times for readings, times in state.get("suspects", ())}
        self.count_readings(0)
