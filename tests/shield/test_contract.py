"""Models other than the built-in ones."""

import math

import numpy as np
import pytest

from proofshield import ModelViolation, ShieldError
from tests.shield.models import PROOFS, model, proved, unproved


def test_choices_give_discrete_actions():
    shield = proved(model("{?x<=9; u:=1;} ++ {?x<=9.9; u:=0.1;} ++ u:=-3;"))
    assert shield.allows({"x": 0}, {"u": [1, 0.1, -3, 0, 0.5]}).tolist() == [True, True, True, False, False]
    assert shield.allows({"x": 0}, {"u": np.float32(0.1)}) and not shield.allows({"x": 0}, {"u": 0.1000001})
    assert [shield.filter({"x": x}, {"u": 0.8})["u"] for x in (0, 9.5, 10)] == [1, 0.1, -3]
    assert shield.parameters == {}


def test_a_disjunction_in_a_test_is_searched_too():
    shield = proved(model("u:=*; ?((u=2 | u=-1 | 5<=u & u<=6) & x+u<=10);"))
    assert [shield.filter({"x": 0}, {"u": u})["u"] for u in (-9, 1, 4, 5.5, 1e300)] == [-1, 2, 5, 5.5, 6]


def test_several_action_variables():
    shield = proved(model("u:=*; w:=*; ?(u^2+w^2<=1 & x+u<=10);", "u:=0; w:=0;", variables="x, u, w"))
    assert shield.filter({"x": 0}, {"u": 3, "w": 4}) == pytest.approx({"u": 0.6, "w": 0.8}, abs=1e-3)
    assert shield.filter({"x": 9.5}, {"u": 0.7, "w": 0.2}) == pytest.approx({"u": 0.5, "w": 0.2}, abs=1e-3)
    assert shield.allows({"x": 0}, shield.filter({"x": 0}, {"u": 1e300, "w": -math.inf}))


def test_a_mode_with_a_continuous_action():
    ctrl = "{gear:=1; u:=*; ?(abs(u)<=1 & x+u<=10);} ++ {gear:=2; u:=*; ?(2<=u & u<=5 & x+2*u<=10);}"
    shield = proved(model(ctrl, "gear:=1; u:=0;", "x:=x+gear*u;", variables="x, u, gear"))
    assert shield.filter({"x": 4}, {"gear": 2, "u": 5}) == pytest.approx({"gear": 2, "u": 3}, abs=1e-3)
    assert shield.filter({"x": 8}, {"gear": 2, "u": 5}) == {"gear": 1, "u": 1}


def test_an_action_that_a_branch_leaves_alone_keeps_its_value():
    shield = proved(model("{u:=*; ?u<=0;} ++ ?x+u<=10;"))
    assert shield.allows({"x": 0, "u": 3}, {"u": 3}) and not shield.allows({"x": 0, "u": 3}, {"u": 2})


def test_names_are_only_names():
    names = "x, u, lambda, class, self, np"
    shield = proved(model("u:=*; ?(x+u<=10 & lambda+class<=self+np);", variables=names), {"np": 1})
    assert shield.allows({"x": 0, "lambda": 1, "class": 1, "self": 2}, {"u": 1})


def test_a_variable_that_nothing_changes_may_come_in_the_state_but_must_stay():
    shield = proved(model("u:=*; ?x+u<=wall;", invariant="x<=wall", variables="x, u, wall"))
    assert shield.filter({"x": 0, "wall": 3}, {"u": 9})["u"] == pytest.approx(3, abs=1e-3)
    assert shield.observe({"x": 0, "wall": 3}, {"u": 1}, {"x": 1})
    with pytest.raises(ModelViolation, match=r"next\(wall\)=wall"):
        shield.observe({"x": 0, "wall": 3}, {"u": 1}, {"x": 1, "wall": 2})


def test_choices_in_plant_and_learn():
    plant = "{x:=x+u; ++ x:=x+u/2;}"
    text = model("u:=*; ?(0<=u & x+u<=10);", plant=plant, learn="if (x>best) {best:=x;}", variables="x, u, best")
    shield = proved(text, {"best": 1.5})
    assert shield.observe({"x": 0}, {"u": 2}, {"x": 1}) and shield.parameters == {"best": 1.5}
    assert shield.observe({"x": 0}, {"u": 2}, {"x": 2}) and shield.parameters == pytest.approx({"best": 2})
    with pytest.raises(ModelViolation, match="plant"):
        shield.observe({"x": 0}, {"u": 2}, {"x": 1.5})


def test_a_running_clock_and_an_assignment_after_the_ode():
    plant = "{x'=u, t'=2} x:=x/2;"
    shield = proved(model("u:=*; ?u<=0;", plant=plant, variables="x, u, t"))
    assert shield.observe({"x": 4, "t": 7}, {"u": -1}, {"x": 1.5, "t": 9})
    for after in {"x": 3, "t": 9}, {"x": 2.5, "t": 5}:
        with pytest.raises(ModelViolation):
            shield.observe({"x": 4, "t": 7}, {"u": -1}, after)


def test_learning_that_divides_by_zero_is_a_violation():
    shield = unproved(model("u:=*;", learn="p:=1/x;", variables="x, u, p"), {"p": 1})
    with pytest.raises(ModelViolation, match="learn"):
        shield.observe({"x": 1}, {"u": -1}, {"x": 0})
    assert shield.parameters == {"p": 1}


def test_exact_readings_reach_the_boundary():
    shield = proved(model("u:=*; ?x+u<=10;"), precision=0)
    assert shield.filter({"x": 7}, {"u": 3}) == {"u": 3}


PLAIN = model("u:=*; ?x+u<=10;")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("fallback", "backup"), "say in actions .* The candidates are u, x"),
        (PLAIN.replace("{ctrl; ++ fallback;}", "ctrl;"), "say in actions"),
        (PLAIN.replace("{ctrl; ++ fallback;}", "{?false; ctrl; ++ fallback;}"), "say in actions"),
        (model("u:=*;", learn="p:=0;", variables="x, u, p").replace("plant; learn;", "plant;"), "plant; learn;"),
        (PLAIN.replace("Problem x<=10 ->", "Problem x>10 |"), "give the problem the form"),
        (model("u:=*;", "u:=0; ?x>0;"), "fallback must always have one answer"),
        (model("u:=*;", "u:=0; ++ u:=1;"), "fallback must always have one answer"),
        (model("u:=*;", "x:=0;"), "fallback assigns x"),
        (model("?x>0;", "x:=0;"), "ctrl must assign the action"),
        (model("u:=*;", plant="x:=*; ?x<u; x:=x^3;"), "cannot be observed"),
        (model("u:=*; {x'=u}"), "move the ODE"),
        (model("u:=*; ?[{x:=x+u;}*]x<=10;"), "without quantifiers"),
        (model("u:=*; ?f(x)>0;", constants="f(Real x)"), "define `f`"),
        (model("u:=*; ?x^u>0;"), "whole number as the exponent"),
        (model("u:=*;", plant="{x:=x+u;}*"), "inner loop"),
        (model("u:=*;", learn="x:=0;"), "x is assigned by learn"),
        (model("u:=*;", learn="p:=*;", variables="x, u, p"), "learn must compute"),
        (model("{u:=u+1; ++ u:=u+2;}" * 9), "more than 256 ways"),
        (model("u:=x;" + "u:=u*u;" * 40), "grows past"),
    ],
    ids=lambda value: value[:30] if "Theorem" not in value else "",
)
def test_a_model_outside_the_contract_is_told_what_to_change(text, message):
    with pytest.raises(ShieldError, match=message):
        unproved(text)


def test_a_proved_model_must_fit_the_contract_too():
    with pytest.raises(ShieldError, match=r"model.kyx:\d+:\d+: .*say in actions"):
        proved(model("u:=*; ?x+u<=10;", "u:=99;").replace("{ctrl; ++ fallback;}", "ctrl;"))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"fallback": "u:=o-x;"}, "fallback depends on it"),
        ({"ctrl": "u:=o-x;"}, "ctrl depends on it"),
        ({"plant": "x:=x+u; ?x<=o;"}, "a test in plant depends on it"),
        ({"plant": "t:=*; ?t<=o-x; x:=x+t; o:=o+1;"}, "a test in plant depends on it"),
        ({"plant": "o:=o+1; if (o>3) {x:=x+u;}"}, "which way plant goes depends on it"),
        ({"plant": "t:=o; x:=x+u;"}, "t in plant depends on it"),
        ({"plant": "{x'=o-x, o'=1}"}, "x in plant depends on it"),
        ({"plant": "t:=0; {x'=u, t'=1 & x<=o}"}, "how long plant runs depends on it"),
        ({"learn": "o:=o+1;"}, "learn must not change it"),
        ({"learn": "t:=o;"}, "learn depends on it"),
    ],
)
def test_for_each_is_refused_where_it_would_be_unsound(parts, message):
    text = model(**{"ctrl": "u:=*; ?x+u<=o;", **parts}, invariant="x<=o", variables="x, u, o, t")
    with pytest.raises(ShieldError, match=message):
        unproved(text, for_each=("o",))


def test_for_each_must_name_a_constant_of_the_model():
    text = (PROOFS / "orbit.kyx").read_text()
    for name, message in ("oz", "does not use"), ("T", "how long plant runs depends on it"):
        with pytest.raises(ShieldError, match=message):
            unproved(text, for_each=(name,))


def test_no_obstacles_is_refused_if_the_proof_may_need_one():
    shield = proved(model("u:=*; ?x+u<=o;", invariant="x<=o & o<=10 & x<=10", constants="o"), for_each=("o",))
    with pytest.raises(ShieldError, match="must not be empty"):
        shield.allows({"x": 0, "o": []}, {"u": 99})
