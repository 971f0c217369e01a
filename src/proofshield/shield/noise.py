"""Gaussian noise as error bounds that all hold together, within a risk. docs/real-world.md has the argument."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

DEFAULT_RISK = 1e-6
OUTLIER = 3.0
"""How many standard deviations a reading must be off to count as a sign of too much noise."""
_OUTLIER_RATE = 2 * NormalDist().cdf(-OUTLIER)
_ODDS = 8.0
"""How many times as often as declared the alarm suspects such readings to come."""
_FALSE_ALARM = 1e-9


@dataclass
class Budget:
    """Half of the risk goes to single readings, and half to means. Each half is dealt out as 1/2, 1/6, 1/12, ..."""

    risk: float
    share: float = 1.0
    """How much of each later portion is this shield's. The rest belongs to others that serve the same run."""
    spent: float = 0.0
    readings: int = 0
    means: int = 0

    def spend_on_readings(self, count: int) -> float:
        """How many standard deviations bound these readings. Each doubling of their number takes one portion."""
        self.readings += count
        chance, width = _per_reading(self.risk * self.share, self.readings.bit_length() or 1)
        self.spent += count * chance
        return width

    def spend_on_a_mean(self) -> float:
        """How many of its own standard deviations bound a mean on one side."""
        self.means += 1
        portion = _portion(self.risk * self.share, self.means)
        self.spent += portion
        return -NormalDist().inv_cdf(portion)

    @property
    def width(self) -> float:
        return self.spend_on_readings(0)


def _portion(risk: float, number: int) -> float:
    return risk / 2 / (number * (number + 1))


@lru_cache(maxsize=256)
def _per_reading(risk: float, doublings: int) -> tuple[float, float]:
    """The chance that a reading exceeds its bound, and that bound in standard deviations."""
    chance = _portion(risk, doublings) / (1 << doublings - 1)
    return chance, -NormalDist().inv_cdf(chance / 2)


@dataclass
class NoiseAlarm:
    """Page's test for steps that only outliers explain. It takes every other step, so no two share a reading."""

    steps: int = 0
    evidence: float = 0.0

    def is_due(self) -> bool:
        self.steps += 1
        return self.steps % 2 == 1

    def rings(self, needed_outliers: bool, readings: int) -> bool:
        if not (needed_outliers or self.evidence):
            return False
        chance = 1 - (1 - _OUTLIER_RATE) ** readings
        self.evidence = max(0.0, self.evidence + needed_outliers * math.log(_ODDS) - math.log1p(chance * (_ODDS - 1)))
        if rings := self.evidence > math.log(self.steps * (self.steps + 1) / _FALSE_ALARM):
            self.evidence = 0.0
        return rings
