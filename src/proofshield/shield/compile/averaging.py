"""Narrowing a hidden constant by the sum of a `Measurement` over many steps, as machine code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Self

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import Polynomial
from proofshield.dl.printer import show
from proofshield.native import INDEX, REAL, REALS, Code, Kernel, Value, every
from proofshield.shield.compile.layout import WIDTH, Layout
from proofshield.shield.derive.estimation import Measurement
from proofshield.shield.derive.formulas import after

COUNT, USED_AT, TERM, LEAST_FACTOR, MOST_FACTOR, LINKS, LAST = range(7)
"""The cells of a sum over steps that follow one another. It is empty if `COUNT` is 0.

From `LAST` on, it has the readings with which the next step must begin. `LINKS` is their number.
"""
FIRST_SENSOR, MEAN_WIDTH, LOW, HIGH = range(4)
"""The cells through which the kernel and its caller talk."""
_GROWTH = 1.1
"""A sum is used again once its number of steps has grown by this factor."""
_ROUNDING = 2.0**-48


@dataclass(frozen=True, slots=True)
class Sensor:
    """A `Measurement`, with the numbers of one shield. Its noise is given in standard deviations."""

    text: str
    constant: str
    interval: int
    """Where the values have the two ends of the constant."""
    slot: int
    """Where a step leaves the most that the term can be, and the two ends of the factor."""
    spread: float
    """What the term allows for the noise that is averaged, for each unit of width."""
    deviation: float
    """What each further step adds to the noise in the sum."""
    at_ends: float
    """What the first and the last reading add to that, for each unit of width."""
    readings: tuple[int, ...]
    """The slots of the noisy readings after the step."""
    links: tuple[tuple[int, int], ...]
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
            layout.intervals[measurement.constant],
            layout.measurements[measurement],
            sum(abs(first) + abs(second) for first, second in gains.values()),
            math.hypot(*map(sum, gains.values())),
            sum(2 * abs(first) for first, _ in gains.values()),
            tuple(layout.slots[after(name)] for name in gains),
            tuple((layout.slots[name], layout.slots[after(name)]) for name, (first, _) in gains.items() if first),
        )


@lru_cache(maxsize=32)
def compile_averaging(layout: Layout, sensors: tuple[Sensor, ...]) -> Kernel:
    """Adds a step to each sensor's sum, and now and then uses that. Takes values, frame, the sums and the exchange.

    Returns 0, or stops at sensor number n, counted from 1:
    - With n if its sum needs a `MEAN_WIDTH`, which serves once. Give one, and call again with n as `FIRST_SENSOR`.
    - With -n if its sum puts the constant between `LOW` and `HIGH`, where earlier steps have ruled it out.
    """
    code = Code.new(REALS, REALS, REALS.as_pointer(), REALS)
    values, frame, sums, exchange = code.arguments
    width, first = values[layout.values[WIDTH]], exchange[FIRST_SENSOR]
    exchange[FIRST_SENSOR] = 0
    for number, sensor in enumerate(sensors, 1):
        total, is_measured = sums[number - 1], frame[sensor.slot].is_finite()
        with code.when((first <= number) & ~is_measured):
            total[COUNT] = 0
        with code.when((first <= number) & is_measured):
            new = _added(sensor, total, frame, width)
            is_due = (new[COUNT] >= new[USED_AT] * _GROWTH) & (new[LEAST_FACTOR] * new[MOST_FACTOR] > 0)
            if sensor.deviation:
                with code.when(is_due & exchange[MEAN_WIDTH].equals(0)):
                    code.give(number)
            for cell, value in enumerate(new):
                total[cell] = value
            with code.when(is_due):
                total[USED_AT] = new[COUNT]
                low, high = exchange[LOW], exchange[HIGH] = _limits(sensor, new, width, exchange[MEAN_WIDTH])
                exchange[MEAN_WIDTH] = 0
                known = values.offset(sensor.interval)
                with code.when((low > known[1]) | (high < known[0])):
                    code.give(-number)
                known[0], known[1] = known[0].at_least(low), known[1].at_most(high)
    code.give(0)
    return code.compile()


def _added(sensor: Sensor, total: Value, frame: Value, width: Value) -> list[Value]:
    """The cells of a sum with one more step. Each addition is rounded to the safe side."""
    code, step = total.code, frame.offset(sensor.slot)
    linked = [total[cell].equals(frame[slot]) for cell, (slot, _) in enumerate(sensor.links, LAST)]
    goes_on = every(code, [total[COUNT] > 0, total[LINKS].equals(len(linked)), *linked])
    count, used_at, term, least, most = (goes_on.select(total[cell], 0) for cell in range(LINKS))
    return [
        count + 1,
        used_at,
        next_up(term + (step[0] - width * sensor.spread)),
        -next_up(-(least + step[1])),
        next_up(most + step[2]),
        code.constant(len(linked)),
        *(frame[slot] for _, slot in sensor.links),
    ]


def _limits(sensor: Sensor, total: list[Value], width: Value, mean_width: Value) -> tuple[Value, Value]:
    """Between which the constant lies, if the factor's sum has a known sign."""
    error = width * sensor.at_ends
    if sensor.deviation:
        error += mean_width * sensor.deviation * width.code.intrinsic("sqrt", total[COUNT])
    most = total[TERM] + error + (abs(total[TERM]) + error) * _ROUNDING
    one, other, is_positive = most / total[LEAST_FACTOR], most / total[MOST_FACTOR], total[LEAST_FACTOR] > 0
    return is_positive.select(-math.inf, one.at_most(other)), is_positive.select(one.at_least(other), math.inf)


def next_up(number: Value) -> Value:
    """`math.nextafter(number, math.inf)`. Doubles of one sign are in the order of their bits, and -0 + 0 is +0."""
    code = number.code
    bits = Value(code, code.builder.bitcast((number + 0).raw, INDEX)) + (number < 0).select(-1, 1, INDEX)
    return (number < math.inf).select(Value(code, code.builder.bitcast(bits.raw, REAL)), number)
