"""What a shield has learned. Its frames share this, and a step that conforms adds to it."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import Polynomial
from proofshield.dl.printer import show
from proofshield.shield.compile.layout import UNKNOWN_RANGE, WIDTH, Layout
from proofshield.shield.derive.formulas import variable
from proofshield.shield.errors import ModelViolation
from proofshield.shield.noise import Budget, Mean, Noise, NoiseAlarm


class Sensor(NamedTuple):
    """A `Measurement`, with the numbers of one shield."""

    text: str
    slot: int
    constant: str
    factor: float
    spreads: list[float]
    """The standard deviation that each noisy reading gives the term."""


class Memory:
    def __init__(self, layout: Layout, given: Mapping[str, float], risk: float) -> None:
        self._layout, self._given, self._width = layout, given, layout.values[WIDTH]
        self.values = np.zeros(self._width + 1)
        """As the kernels take them."""
        self.values[: len(given)] = list(given.values())
        for name in layout.intervals:
            self.interval(name)[:] = given.get(name, UNKNOWN_RANGE)
        self.noise = Noise(Budget(risk)) if layout.noise else None
        self.has_seen_turnover = False
        """Whether obstacles have appeared or left within an episode."""
        self.count_readings(0)

    @property
    def width(self) -> float:
        return float(self.values[self._width])

    def interval(self, name: str) -> Any:
        """The two ends between which a learned parameter or a hidden constant lies."""
        return self.values[self._layout.intervals[name] :][:2]

    def begin_episode(self) -> None:
        """Without `learn`, nothing rests on earlier episodes, so each may have hidden constants of its own."""
        if (monitor := self._layout.monitor).unknown_constants and not monitor.parameters:
            for name in monitor.unknown_constants:
                self.interval(name)[:] = UNKNOWN_RANGE
            if self.noise:
                self.noise.means.clear()

    def count_readings(self, count: int) -> None:
        if self.noise:
            self.values[self._width] = self.noise.budget.spend_on_readings(count)

    def sensors(self, layout: Layout) -> list[Sensor]:
        numbers = {name: s.Number(Fraction(value)) for name, value in self._given.items()}
        found = []
        for (constant, factor, term, gains), slot in layout.measurements.items():
            terms = (factor, *(gain for _, gain in gains))
            scale, *sizes = (Polynomial.of(s.substitute(each, numbers)).constant() for each in terms)
            if scale and None not in sizes:
                spreads = [
                    abs(float(size or 0)) * layout.noise[variable(n)] for (n, _), size in zip(gains, sizes, strict=True)
                ]
                found.append(Sensor(f"{show(factor)}*{constant}<={show(term)}", slot, constant, float(scale), spreads))
        return found

    def average(self, noise: Noise, sensor: Sensor, most: float) -> ModelViolation | None:
        """Take in the most that a sensor's term can have been in a step, and now and then use the mean."""
        mean = noise.means.get(sensor.text) or noise.means.setdefault(sensor.text, Mean())
        if not mean.add(most - self.width * sum(sensor.spreads)):
            return None
        error = noise.budget.spend_on_a_mean() * math.hypot(*sensor.spreads) / math.sqrt(mean.count)
        limit = mean.total / mean.count + error
        limit = (limit + (abs(limit) + error) * 2.0**-48) / sensor.factor
        low, high = ends = self.interval(sensor.constant)
        if limit < low if sensor.factor > 0 else limit > high:
            side = "at most" if sensor.factor > 0 else "at least"
            remark = f". The mean of the last {mean.count} steps has {sensor.constant} {side} {limit:.7g}"
            del noise.means[sensor.text]
            known = {f"least {sensor.constant}": float(low), f"greatest {sensor.constant}": float(high)}
            return ModelViolation("plant", f"that {sensor.constant} is constant", known, remark)
        ends[:] = (low, min(high, limit)) if sensor.factor > 0 else (max(low, limit), high)
        return None

    def state(self) -> dict[str, Any]:
        return {
            "intervals": {name: self.interval(name).tolist() for name in self._layout.intervals},
            "noise": self.noise and asdict(self.noise),
            "has_seen_turnover": self.has_seen_turnover,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Format 1 took the parameters as exact, and format 2 kept only their intervals."""
        for name, ends in state.get("intervals", {}).items():
            self.interval(name)[:] = ends
        if noise := state.get("noise"):
            means = {text: Mean(**mean) for text, mean in noise["means"].items()}
            self.noise = Noise(Budget(**noise["budget"]), NoiseAlarm(**noise["alarm"]), means)
        self.has_seen_turnover = state.get("has_seen_turnover", False)
        self.count_readings(0)
