"""What a shield has learned. Its frames share this, and a step that conforms adds to it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.shield.compile.averaging import COUNT, LAST, LINKS, Sensor
from proofshield.shield.compile.layout import UNKNOWN_RANGE, WIDTH, Layout
from proofshield.shield.matching import Suspects
from proofshield.shield.noise import Budget, NoiseAlarm

_OPENING, _OPENINGS_KEPT = 3, 64
_STORED_CELLS = {"count": int, "used_at": int, "term": float, "least_factor": float, "most_factor": float}
"""The first cells of a sum, as a saved shield has them."""


@dataclass
class Noise:
    """What a shield keeps about its noisy readings, besides their sums."""

    budget: Budget
    alarm: NoiseAlarm = field(default_factory=NoiseAlarm)
    opening: list[list[float]] = field(default_factory=list)
    """The noisy readings in the first steps of this episode."""
    openings: list[list[list[float]]] = field(default_factory=list)

    def is_replay(self, sensors: Sequence[Sensor], cells: Sequence[float]) -> bool:
        """A simulator that is reset with the same seed repeats its noise, which would not average out."""
        if len(self.opening) == _OPENING:
            return False
        self.opening.append([cells[slot] for sensor in sensors for slot in sensor.readings])
        if self.opening in self.openings:
            return True
        if len(self.opening) == _OPENING and len(self.openings) < _OPENINGS_KEPT:
            self.openings.append(self.opening)
        return False


class Memory:
    def __init__(self, layout: Layout, given: Mapping[str, float], risk: float) -> None:
        self._layout, self.given, self._width = layout, given, layout.values[WIDTH]
        self.values = np.zeros(self._width + 1)
        """As the kernels take them."""
        self.cells: Any = self.values.data  # The same memory, quicker for single numbers.
        self.values[: len(given)] = list(given.values())
        for name in layout.intervals:
            self.interval(name)[:] = given.get(name, UNKNOWN_RANGE)
        self.noise = Noise(Budget(risk)) if layout.noise else None
        self.sums: dict[str, NDArray[np.float64]] = defaultdict(partial(np.zeros, LAST + len(layout.noise)))
        """By the sensor's text. Kernels have their addresses, so none is ever replaced."""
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
            self.empty_sums(only_linked=is_kept)

    def empty_sums(self, only_linked: bool = False) -> None:
        for total in self.sums.values():
            if total[LINKS] or not only_linked:
                total[COUNT] = 0

    def count_readings(self, count: int) -> None:
        if self.noise:
            self.cells[self._width] = self.noise.budget.spend_on_readings(count)

    def state(self) -> dict[str, Any]:
        sums = {text: _stored(total.tolist()) for text, total in self.sums.items() if total[COUNT]}
        return {
            "intervals": {name: self.interval(name).tolist() for name in self._layout.intervals},
            "noise": self.noise and asdict(self.noise) | {"sums": sums},
            "has_seen_turnover": self.has_seen_turnover,
            "suspects": list(self.suspects.items()),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Format 1 took the parameters as exact, and format 2 kept only their intervals."""
        for name, ends in state.get("intervals", {}).items():
            self.interval(name)[:] = ends
        if noise := state.get("noise"):
            budget, alarm = Budget(**noise["budget"]), NoiseAlarm(**noise["alarm"])
            self.noise = Noise(budget, alarm, noise["opening"], noise["openings"])
            for text, total in noise["sums"].items():
                cells = [*(total[name] for name in _STORED_CELLS), len(total["last"]), *total["last"]]
                self.sums[text][: len(cells)] = cells
        self.has_seen_turnover = state.get("has_seen_turnover", False)
        self.suspects = {tuple(readings): times for readings, times in state.get("suspects", ())}
        self.count_readings(0)


def _stored(total: list[float]) -> dict[str, Any]:
    first = {name: kind(cell) for (name, kind), cell in zip(_STORED_CELLS.items(), total, strict=False)}
    return first | {"last": total[LAST:][: int(total[LINKS])]}
