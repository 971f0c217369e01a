"""Roots, `sin`, `cos` and `exp`, against mpmath."""

import math
import random

import mpmath
import numpy as np
import pytest

from proofshield import ModelViolation, Shield, ShieldError
from proofshield.dl import syntax as s
from proofshield.native import REALS, Code
from proofshield.shield.compile.balls import Ball, BallArithmetic
from tests.shield.models import model, proved, unproved


def shield_of(*programs, values=None, options=None, **parts):
    text = model(*programs, **parts).replace("abs,min,max", "abs,min,max,sqrt,sin,cos,exp,tan,pi")
    return unproved(text, values, **options or {})


def enclosure(name):
    code = Code.new(REALS)
    (cells,) = code.arguments
    ball = BallArithmetic(code, lambda _: Ball(cells[0], cells[1]), tight=False)(s.Function(name, (s.Var("x"),)))
    cells[0], cells[1] = ball.middle, ball.reach
    code.give(0)
    kernel = code.compile()

    def enclose(middle, radius):
        kernel((numbers := np.array([middle, radius], float)).ctypes.data)
        return numbers.tolist()

    return enclose


@pytest.mark.parametrize("name", ["sqrt", "sin", "cos", "exp"])
def test_a_ball_holds_the_true_value_and_is_narrow(name):
    chance, enclose = random.Random(0), enclosure(name)
    points = [0.0, 5e-324, 1e-310, 1e-200, 1.0, 4.0, 699.9, 700.1, 745.2, 2.0**41, 2.0**42, 1e22, 1e300]
    points += [n * math.pi / 2 for n in (1, 2, 3, 4, 1001, 10**9)] + [(n + 0.5) * math.log(2) for n in range(9)]
    points += [10 ** chance.uniform(-9, 13) for _ in range(150)] + [chance.uniform(0, 9) for _ in range(150)]
    with mpmath.workprec(2400):
        for x in points + [-x for x in points]:
            for radius in 0, abs(x) * 2**-22, 10 ** chance.uniform(-3, 1):
                middle, reach = enclose(x, radius)
                if name == "exp" and x + radius > 699.95:
                    assert not math.isfinite(reach)
                    continue
                for share in (-1, chance.uniform(-1, 1), 1) if radius else (0,):
                    true = mpmath.mpf(x) + share * mpmath.mpf(radius)
                    assert abs(getattr(mpmath, name)(max(true, 0) if name == "sqrt" else true) - middle) <= reach
                assert radius or abs(x) > 1e12 or reach < 1e-13 * max(abs(middle), 1)
    assert all(math.isnan(sum(enclose(*broken))) for broken in [(math.nan, 0), (1, math.nan)])
    assert not math.isfinite(sum(enclose(math.inf, 0)))


@pytest.mark.parametrize(
    ("term", "true"),
    [
        ("sqrt(x)", mpmath.sqrt),
        ("x^(1/2)+x^1.5-x^(-1/2)", lambda x: x**0.5 + x**1.5 - x**-0.5),
        ("sin(pi()*x)*exp(-x)+cos(x)", lambda x: mpmath.sinpi(x) * mpmath.exp(-x) + mpmath.cos(x)),
    ],
)
def test_the_guard_stops_just_short_of_the_true_limit_singly_and_in_a_batch(term, true):
    shield = shield_of(f"u:=*; ?u<={term};", "u:=-1000;")
    xs = np.random.default_rng(0).uniform(0.01, 9, 200)
    with mpmath.workprec(200):
        limits = np.array([float(true(mpmath.mpf(x))) for x in xs])
    assert not shield.allows({"x": xs}, {"u": limits}).any()
    assert shield.allows({"x": xs}, {"u": limits - 1e-3}).all()
    for x, limit in zip(xs[:20], limits, strict=False):
        assert not shield.allows({"x": x}, {"u": limit})
        assert limit - 1e-3 < shield.filter({"x": x}, {"u": 99.0})["u"] < limit


@pytest.mark.parametrize(
    "test", ["u<=sqrt(x-1)", "!(u>(x-1)^0.5)", "u<=0*sqrt(x-1)", "u<=max(1,sqrt(x-1))", "u!=sqrt(x-1)"]
)
def test_a_root_that_may_be_undefined_permits_nothing(test):
    shield, xs = shield_of(f"u:=*; ?{test};"), [-3.0, 1 - 1e-15, 1 + 1e-9, 1.1]
    assert [shield.allows({"x": x}, {"u": -1.0}) for x in xs] == [False, False, False, True]
    assert shield.allows({"x": np.array(xs)}, {"u": -1.0}).tolist() == [False, False, False, True]


def test_a_root_of_a_sum_of_squares_is_defined_at_zero():
    shield = shield_of("u:=*; ?u<=1-sqrt((x-1)^2+y*y)-sqrt(max(0,-x));", variables="x, y, u")
    assert shield.allows({"x": 1.0, "y": 0.0}, {"u": 0.5})


def test_a_fallback_takes_the_root_of_nearly_zero_but_of_nothing_less():
    shield = shield_of("u:=sqrt(x-1);", "u:=-sqrt(x-1);", invariant="true")
    assert shield.filter({"x": 5.0}, {"u": 7.0})["u"] == pytest.approx(2)
    assert not shield.allows({"x": 1 - 1e-15}, {"u": 0.0})
    assert shield.filter({"x": 1 - 1e-15}, {"u": 7.0}) == {"u": 0}
    with pytest.raises(ShieldError, match="no action is allowed"):
        shield.filter({"x": 0.99}, {"u": 0.0})


def test_the_monitor_and_learn_accept_a_root_of_nearly_zero_but_of_nothing_less():
    parts = {"plant": "x:=*; y:=sqrt(x-1);", "learn": "p:=sqrt(x-1);", "variables": "x, y, u, p"}
    shield = shield_of("u:=*;", **parts, invariant="sqrt(x-1)<=3 & y>=0", values={"p": 0})
    state, action = {"x": 1 - 1e-15, "y": 0.0}, {"u": 0.0}
    shield.reset(state)
    assert shield.observe(state, action, state) and shield.parameters == {"p": 0}
    assert shield.observe(state, action, {"x": 3.0, "y": math.sqrt(2)})
    assert math.sqrt(2) - 1e-6 < shield.parameters["p"] < math.sqrt(2)
    for wrong in {"x": 0.99, "y": 0.0}, {"x": 3.0, "y": 1.4142}:
        with pytest.raises(ModelViolation):
            shield.observe(state, action, wrong)


@pytest.mark.parametrize(("term", "advice"), [("x^(1/3)", "or half of one"), ("tan(x)", "define `tan`")])
def test_other_functions_are_refused(term, advice):
    with pytest.raises(ShieldError, match=advice):
        shield_of(f"u:=*; ?u<={term};")


def test_a_function_that_the_file_declares_is_not_the_sine():
    with pytest.raises(ShieldError, match="define `sin`"):
        unproved(model("u:=*; ?u<=sin(x);", constants="sin(Real z)"))


def test_a_proved_model_keeps_its_functions_through_saving():
    plant = "t:=0; {x'=u*cos(x)^2, t'=1 & t<=1}@invariant(t>=0, x<=old(x)+t*u)"
    text = model("u:=*; ?(0<=u & x+u<=sqrt(c));", plant=plant, invariant="c>=0 & x<=sqrt(c)", variables="x, u, t, c")
    shield = Shield.loads(proved(text.replace("abs,min,max", "sqrt,cos"), {"c": 2}).dumps())
    u = shield.filter({"x": 0.0}, {"u": 9.0})["u"]
    assert math.sqrt(2) - 1e-5 < u < math.sqrt(2)
    assert shield.observe({"x": 0.0}, {"u": u}, {"x": math.atan(u), "t": 1.0})
    with pytest.raises(ModelViolation, match=r"The ODE leads to x = 0\.9553"):
        shield.observe({"x": 0.0}, {"u": u}, {"x": 0.95, "t": 1.0})
