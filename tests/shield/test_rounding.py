"""A guard that passes is true in exact arithmetic. The oracles here work on fractions and share no code with it."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from tests.shield.models import braking, cacc, model, orbit, pose, unproved

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
EXTREMES = [0.0, 5e-324, 1e-310, 1e-200, 1e-160, 2**-53, 0.1, 1 / 3, 1.0, 3.0, 2.0**53, 1e160, 1e200, 1.7e308]


def exact(*mappings):
    return {name: Fraction(float(np.ravel(value)[0])) for each in mappings for name, value in each.items()}


def cacc_guard(x, v, u, T, k, A, B):
    a = min(u, A)
    if v + a * T < 0:
        return -k * B <= u <= k * A and 2 * A * (x + v * T + a * T * T / 2) >= (v + a * T) ** 2
    return -k * B <= u <= k * A and (v >= 0 or 2 * a * x >= v * v)


def clear(x, y, dx, dy, ox, oy, radius, distance):
    return (x - dy * radius - ox) ** 2 + (y + dx * radius - oy) ** 2 >= (abs(radius) + distance) ** 2


def orbit_guard(x, y, dx, dy, ox, oy, a, q, **_):
    return abs(a) <= 2 and 0 < abs(q) <= 2 and clear(x, y, dx, dy, ox, oy, q, Fraction(1, 2))


def braking_guard(x, y, dx, dy, ox, oy, a, q, v, **_):
    time, half, tight = Fraction(0.1), Fraction(1, 2), Fraction(1, 4)
    stride = v * time + max(a, 0) * time**2 / 2
    reach = v * v + (2 * max(a, -half) + 1) * stride
    options = (q, half), (0, half + reach), (min(max(q, -tight), tight), half + stride)
    return abs(a) <= 1 and q != 0 and any(clear(x, y, dx, dy, ox, oy, *option) for option in options)


def around_the_edge(holds, inside, outside):
    """Doubles at, next to and near the place between two points where `holds` changes."""
    while (middle := (inside + outside) / 2) not in (inside, outside):
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    steps = [0, 1, 2, 3, 10, 2**20, 2**29, 2**36]
    near = [inside + sign * step * math.ulp(inside) for step in steps for sign in (-1, 1)]
    return near + [float(np.nextafter(np.float32(inside), np.float32(side))) for side in (-np.inf, inside, np.inf)]


@pytest.mark.parametrize("precision", [None, 0])
@pytest.mark.parametrize("width", [float, np.float32])
def test_cacc_at_its_boundary(precision, width):
    chance, passed = random.Random(0), 0
    for _ in range(60):
        values = {"T": chance.choice([0.1, 0.25]), "k": 1.3, "A": chance.uniform(1, 99), "B": chance.uniform(1, 99)}
        shield = cacc(values, precision=precision)
        v, action = -(10 ** chance.uniform(-6, 2)), {"u": width(chance.uniform(-values["B"], 1.3 * values["A"]))}

        def holds(x, v=v, action=action, values=values):
            return cacc_guard(**exact({"x": x, "v": v}, action, values))

        points = around_the_edge(holds, 1e5, -1.0)
        answers = shield.allows({"x": points, "v": v}, action)
        assert answers.tolist() == [shield.allows({"x": x, "v": v}, action) for x in points]
        assert all(holds(x) for x, allowed in zip(points, answers, strict=True) if allowed)
        assert shield.allows({"x": points[0] * (1.0001 if precision is None else 1 + 1e-12) + 1e-9, "v": v}, action)
        passed += answers.sum()
        for u in around_the_edge(lambda u, values=values: u >= -Fraction(1.3) * Fraction(values["B"]), 0.0, -1e3):
            state = {"x": 1e4, "v": 0.0}
            assert not shield.allows(state, {"u": u}) or cacc_guard(**exact(state, {"u": u}, values))
            assert cacc_guard(**exact(state, shield.filter(state, {"u": width(u)}), values))
    assert passed


@pytest.mark.parametrize("precision", [None, 0])
@pytest.mark.parametrize(("make", "guard"), [(orbit, orbit_guard), (braking, braking_guard)])
def test_the_robot_at_its_boundary(make, guard, precision):
    chance, shield = random.Random(1), make(precision=precision)
    for _ in range(40):
        angle, x, y = chance.uniform(0, 7), chance.uniform(-9, 9), chance.uniform(-9, 9)
        state = pose(x=x, y=y, dx=math.cos(angle), dy=math.sin(angle), v=chance.uniform(0, 2), oy=[y + 0.1])
        action = {"a": np.float32(chance.uniform(-1, 1)), "q": np.float32(chance.uniform(-2, 2))}

        def holds(ox, state=state, action=action):
            return guard(**exact({**state, "ox": ox}, action))

        points = around_the_edge(holds, x + 20, x)
        for ox in points:
            assert not shield.allows({**state, "ox": [ox]}, action) or holds(ox)
        assert shield.allows({**state, "ox": [points[0] + 2e-3]}, action)


def random_term(chance, depth):
    """Text, and a function from fractions to its value."""
    if depth == 0:
        name = chance.choice(["x", "y", "u", "c", "0.1", "3"])
        return name, lambda values: values[name] if name in values else Fraction(name)
    (left, f), (right, g) = random_term(chance, depth - 1), random_term(chance, chance.randrange(depth))
    form, combine = chance.choice(
        [
            ("({}+{})", operator.add),
            ("({}-{})", operator.sub),
            ("({}*{})", operator.mul),
            ("({}/{})", operator.truediv),
            ("min({},{})", min),
            ("max({},{})", max),
            ("abs({})", lambda a, _: abs(a)),
            ("(({})^3)", lambda a, _: a**3),
            ("(({})^(-2))", lambda a, _: a**-2),
            ("({}/4)", lambda a, _: a / 4),
        ]
    )
    return form.format(left, right), lambda values: combine(f(values), g(values) if form.count("{}") > 1 else None)


@pytest.mark.parametrize("seed", range(30))
def test_any_comparison_with_overflow_underflow_and_cancellation(seed):
    chance, passed = random.Random(seed), 0
    (text, value), op, negated = random_term(chance, 3), chance.choice(list(COMPARISONS)), seed % 3 == 0
    ctrl = f"u:=*; ?({'!' * negated}({text}+0*(x+y+c){op}z));"
    precision = 0 if seed % 2 else 1e-300  # Exact readings, in each of the two kinds of arithmetic.
    shield = unproved(model(ctrl, variables="x, y, z, u", constants="c"), {"c": 0.7}, precision=precision)
    for _ in range(150):
        numbers = {n: chance.choice([-1, 1]) * chance.choice([*EXTREMES, *[chance.random()] * 9]) for n in "xyu"}
        try:
            truth = value(exact(numbers, {"c": 0.7}))
        except ZeroDivisionError:
            assert not shield.allows({**numbers, "z": [-1.0, 0.0, 1.0]}, numbers).any()
            continue
        nearest = float(max(min(truth, Fraction(1e308)), Fraction(-1e308)))
        points = [nearest + step * math.ulp(nearest) for step in (0, -1, 1, -2, 2, -9, 9, -(2**30), 2**30)] + [0.0]
        for z, allowed in zip(points, shield.allows({**numbers, "z": points}, numbers), strict=True):
            assert not allowed or COMPARISONS[op](truth, Fraction(z)) != negated, (text, numbers, z)
            passed += allowed
    assert passed or (op == "=" and not negated)


def test_division_by_zero_never_permits():
    shield = unproved(model("u:=*; ?(x^2/(2*u)<10 | !(x/u>=1));"))
    assert shield.allows({"x": 1.0}, {"u": 1.0})
    assert not shield.allows({"x": [-1.0, 0.0, 1.0]}, {"u": [[0.0], [-0.0]]}).any()
