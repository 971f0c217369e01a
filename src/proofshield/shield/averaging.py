"""Narrowing a hidden constant by the sum of a `Measurement` over many steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import hypot, inf, nextafter, sqrt
from typing import Self

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import Polynomial
from proofshield.dl.printer import show
from proofshield.shield.compile.layout import Layout
from proofshield.shield.derive.estimation import Measurement
from proofshield.shield.derive.formulas import after
from proofshield.shield.noise import Budget

_GROWTH = 1.1
"""A sum is used again once its number of steps has grown by this factor."""
_ROUNDING = 2.0**-48


@dataclass(frozen=True, slots=True)
class Sensor:
    """A `Measurement`, with the numbers of one shield. Its noise is given in standard deviations."""

    text: str
    constant: str
    slot: int
    """Where a step leaves the most that the term can be, and the two ends of the factor."""
    spread: float
    """What the term allows for the noise that is averaged, for each unit of width."""
    deviation: float
    """What each further step adds to the noise in the sum."""
    at_ends: float
    """What the first and the last reading add to that, for each unit of width."""
    readings: list[int]
    """The slots of the noisy readings after the step."""
    links: list[tuple[int, int]]
    """The slots before and after the step of each variable whose reading belongs to two steps."""

    @classmethod
    def of(cls, measurement: Measurement, layout: Layout, values: Mapping[str, float]) -> Self | None:
        """None if a gain is not a rational number."""
        numbers = {name: s.Number(Fraction(value)) for name, value in values.items()}
        gains: dict[str, tuple[float, float]] = {}
        for name, *terms in measurement.gains:
            first, second = (Polynomial.of(s.substitute(term, numbers)).constant() for term in terms)
            if first is None or second is None:
                return None
            gains[name] = float(first) * layout.noise[name], float(second) * layout.noise[name]
        return cls(
            f"({show(measurement.factor)})*{measurement.constant}<={show(measurement.term)}",
            measurement.constant,
            layout.measurements[measurement],
            sum(abs(first) + abs(second) for first, second in gains.values()),
            hypot(*map(sum, gains.values())),
            sum(2 * abs(first) for first, _ in gains.values()),
            [layout.slots[after(name)] for name in gains],
            [(layout.slots[name], layout.slots[after(name)]) for name, (first, _) in gains.items() if first],
        )


@dataclass(slots=True)
class Sum:
    """Over steps that follow one another. Each addition is rounded to the safe side."""

    count: int = 0
    used_at: int = 0
    term: float = 0.0
    least_factor: float = 0.0
    most_factor: float = 0.0
    last: list[float] | None = None
    """The readings with which the next step must begin."""

    def add(self, sensor: Sensor, cells: Sequence[float], width: float) -> bool:
        """Add a step, and tell whether it is time to use the sum again."""
        slot = sensor.slot
        term, least, most = cells[slot], cells[slot + 1], cells[slot + 2]
        self.count += 1
        self.term = nextafter(self.term + (term - width * sensor.spread), inf)
        self.least_factor = nextafter(self.least_factor + least, -inf)
        self.most_factor = nextafter(self.most_factor + most, inf)
        self.last = [cells[later] for _, later in sensor.links] if sensor.links else []
        return self.count >= self.used_at * _GROWTH and self.least_factor * self.most_factor > 0

    def limits(self, sensor: Sensor, budget: Budget) -> tuple[float, float]:
        """Between which the constant lies. Call it only when `add` says so."""
        self.used_at, error = self.count, budget.width * sensor.at_ends
        if sensor.deviation:
            error += budget.spend_on_a_mean() * sensor.deviation * sqrt(self.count)
        most = self.term + error + (abs(self.term) + error) * _ROUNDING
        ends = most / self.least_factor, most / self.most_factor
        return (-inf, max(ends)) if self.least_factor > 0 else (min(ends), inf)
