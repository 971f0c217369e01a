"""`sqrt`, `sin`, `cos` and `exp` of a ball, each as a midpoint and a radius. docs/rounding.md derives the bounds.

They use only IEEE 754 operations, so the bounds rest on no maths library, and a loop over states is vectorised.
"""

import math
from collections.abc import Sequence

from proofshield.native import Value

_PI = math.pi, 1.2246467991473532e-16
_LOG_2 = 0.6931471805599453, 2.3190468138462996e-17
"""Each as a sum of two doubles, to within 2⁻¹⁰⁶."""
_ERROR = 2.0**-46
"""Bounds the effect of reducing the argument, cutting off the series and rounding in Horner's rule."""
_UNDERFLOW = 2.0**-1000
_LARGEST_ANGLE = 2.0**40
_LEAST_EXPONENT, _LARGEST_EXPONENT = -700, 700
"""Below the first, the result counts as an underflow. Above the second, it is infinite."""


def sqrt(middle: Value, radius: Value) -> tuple[Value, Value]:
    """The root of the argument, or of 0 where that is negative. The caller decides whether it may be."""
    code = middle.code
    root, lowest, spread = (code.intrinsic("sqrt", x.at_least(0)) for x in (middle, middle - radius, radius))
    error = radius.equals(0).select(0, radius / (root + lowest).at_least(spread) + _UNDERFLOW)
    is_exact = code.intrinsic("fma", root, root, -middle).equals(0) & (middle > 2.0**-900)
    return root, error + is_exact.select(0, root * 2.0**-52)


def sin(middle: Value, radius: Value) -> tuple[Value, Value]:
    half_turns, rest = _reduced(middle, _PI)
    value = rest * _horner([(-1) ** n / math.factorial(2 * n + 1) for n in range(12)], rest * rest)
    return _on_circle(half_turns, value, radius + middle.equals(0).select(0, abs(rest) * _ERROR + _UNDERFLOW))


def cos(middle: Value, radius: Value) -> tuple[Value, Value]:
    half_turns, rest = _reduced(middle, _PI)
    value = _horner([(-1) ** n / math.factorial(2 * n) for n in range(12)], rest * rest)
    return _on_circle(half_turns, value, radius + middle.equals(0).select(0, _ERROR))


def exp(middle: Value, radius: Value) -> tuple[Value, Value]:
    value, steepest = _exp(middle), _exp(middle + radius)
    error = radius * steepest + value * _ERROR + _UNDERFLOW
    return value, (middle.equals(0) & radius.equals(0)).select(0, error + middle * 0)  # An overflow stays NaN.


def _exp(x: Value) -> Value:
    doublings, rest = _reduced(x.at_least(_LEAST_EXPONENT).at_most(_LARGEST_EXPONENT), _LOG_2)
    value = _horner([1 / math.factorial(n) for n in range(15)], rest) * doublings.power_of_two()
    return (x > _LARGEST_EXPONENT).select(math.inf, value)


def _reduced(x: Value, period: tuple[float, float]) -> tuple[Value, Value]:
    """A whole number of periods, and what is left of `x` without them."""
    code = x.code
    count = code.intrinsic("rint", x * (1 / period[0]))
    for part in period:
        x = code.intrinsic("fma", count, code.constant(-part), x)
    return count, x


def _on_circle(half_turns: Value, value: Value, error: Value) -> tuple[Value, Value]:
    is_even = half_turns.code.intrinsic("rint", half_turns * 0.5).equals(half_turns * 0.5)
    is_lost = abs(half_turns) > _LARGEST_ANGLE
    error += abs(half_turns) * 2.0**-100
    return is_lost.select(0, is_even.select(value, -value)), is_lost.select(error + 1, error)


def _horner(coefficients: Sequence[float], x: Value) -> Value:
    value = x.code.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value
