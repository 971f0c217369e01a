"""A step conforms just if some hidden value explains it. The oracles are exact fractions, closed forms and Z3."""

import json
import math
import pickle
import random
from fractions import Fraction as F

import pytest
import z3

from proofshield import ModelViolation, Shield, ShieldError
from proofshield.cli import main
from proofshield.shield.derive.hidden import blind_spots
from tests.shield.models import PROOFS, model, unproved

SLOPE = {"T": 0.5, "A": 1, "B": 2, "signal": 100, "e": 0.25, "steepest": 1.5}
TERMS = {
    "g*h": lambda g, h: g * h,
    "g^2-h": lambda g, h: g * g - h,
    "g^3+h/2": lambda g, h: g * g * g + h / 2,
    "1/(g+3)-h": lambda g, h: 1 / (g + 3) - h,
    "abs(g)+h": lambda g, h: _if(g < 0, -g, g) + h,
    "max(g,h)-min(g,0)": lambda g, h: _if(g < h, h, g) - _if(g < 0, g, 0),
}


def _if(condition, then, otherwise):
    return z3.If(condition, then, otherwise) if z3.is_expr(condition) else then if condition else otherwise


def conforms(shield, before, action, after):
    try:
        return shield.observe(before, action, after)
    except ModelViolation:
        return False


@pytest.mark.parametrize("pair", range(3))
def test_two_unknowns_are_found_just_if_they_exist(pair):
    first, second = list(TERMS)[pair], list(TERMS)[pair + 3]
    plant = f"g:=*; h:=*; ?g^2+h^2<=4; x:={first}; y:={second};"
    shield = unproved(model("u:=*;", plant=plant, invariant="x<=99 & y<=99", variables="x,y,u,g,h"), hidden=("g", "h"))
    rng, start, verdicts = random.Random(pair), {"x": 0, "y": 0}, []
    for _ in range(200):  # Values that were planted, many of them on the edge of the disc.
        turn, radius = F(rng.randrange(-64, 64), 16), rng.choice([2, 2, F(rng.randrange(32), 16)])
        g, h = radius * (1 - turn**2) / (1 + turn**2), radius * 2 * turn / (1 + turn**2)
        assert shield.observe(start, {"u": 0}, {"x": float(TERMS[first](g, h)), "y": float(TERMS[second](g, h))})
    g, h = z3.Reals("g h")
    for _ in range(20):
        x, y = rng.randrange(-200, 200) / 67, rng.randrange(-200, 200) / 67
        solver = z3.Solver()
        solver.add(g * g + h * h <= 4, TERMS[first](g, h) == x, TERMS[second](g, h) == y)
        verdicts.append(solver.check() == z3.sat)
        assert conforms(shield, start, {"u": 0}, {"x": x, "y": y}) == verdicts[-1], (x, y)
    assert True in verdicts and False in verdicts


@pytest.mark.parametrize("choice", ["g:=*;", ""])
def test_a_push_under_drag_is_found_by_integrating(choice):
    plant = f"{choice} ?abs(g)<=1; t:=0; {{x'=v, v'=u+g-v/4, t'=1}}"
    shield = unproved(model("u:=*;", plant=plant, variables="x,v,u,g,t"), hidden=("g",))

    def step(g, g_of_x=None):
        def end(push):
            return 4 * push + (2 - 4 * push) * math.exp(-1 / 8), 2 * push + 4 * (2 - 4 * push) * -math.expm1(-1 / 8)

        after = {"v": end(1 + g)[0], "x": end(1 + (g_of_x or g))[1], "t": 0.5}
        return conforms(shield, {"x": 0, "v": 2}, {"u": 1}, after)

    assert [step(1.001), step(0.3, g_of_x=0.31), step(-1)] == [False, False, True]
    assert [step(-1), step(0.3), step(1)] == [True, bool(choice), bool(choice)]
    if not choice:
        assert shield.estimates["g"] == pytest.approx((-1, -1), abs=1e-3)
        shield.reset({"x": 0})  # Nothing was learned from the last episode, so the next may differ.
        assert step(0.3)


def test_a_true_position_behind_a_sensor_must_move_as_the_model_says():
    near = "(m-x)^2+(n-y)^2<=1"
    plant = f"t:=0; {{x'=u*c, y'=u*s, c'=-s, s'=c, t'=1}} m:=*; n:=*; ?{near};"
    shield = unproved(model("u:=*;", plant=plant, invariant=near, variables="x,y,m,n,c,s,u,t"), hidden=("x", "y"))
    before = {"m": 500, "n": -3, "c": 1, "s": 0}
    for angle in range(12):
        for miss in 0, 1.5, 2, 2.01:  # Two readings may be off by 1 each, in opposite directions.
            m, n = 500 + 3 * math.sin(1) + miss * math.cos(angle), -3 * math.cos(1) + miss * math.sin(angle)
            after = {"m": m, "n": n, "c": math.cos(1), "s": math.sin(1), "t": 1}
            assert conforms(shield, before, {"u": 3}, after) == (miss <= 2), (angle, miss)


def roll(slope, felt):
    return {"x": 0, "v": 1}, {"a": 0}, {"x": 0.5 + slope / 8, "v": 1 + slope / 2, "w": felt, "t": 0.5}


def test_a_constant_keeps_the_values_that_all_steps_leave_possible():
    shield = unproved((PROOFS / "slope.kyx").read_text(), SLOPE, hidden=("slope",))
    shield.reset({"x": 0, "v": 0})
    assert shield.estimates["slope"][1] == pytest.approx(1.5)
    assert shield.observe(*roll(0.5, felt=0.6)) and shield.observe(*roll(0.5, felt=0.3))
    assert shield.parameters["steepest"] == pytest.approx(0.55, abs=1e-6)
    assert shield.estimates["slope"] == pytest.approx((0.5, 0.5), abs=1e-5)
    for other in shield.copy(), pickle.loads(pickle.dumps(shield)), Shield.loads(shield.dumps()):
        other.reset({"x": 0, "v": 0})  # What it has learned rests on the slope, so that must last.
        with pytest.raises(ModelViolation, match=r"\\exists slope .* Until now, slope could lie between 0\.49999"):
            other.observe(*roll(0.45, felt=0.3))
        assert other.estimates == shield.estimates


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"ctrl": "u:=*; ?x+u+g<=10;"}, "g is hidden, but the guard reads it"),
        ({"fallback": "u:=-g;"}, "g is hidden, but the fallback reads it"),
        ({"learn": "y:=g; p:=y;"}, "g is hidden, but learn reads it"),
        ({"learn": "g:=1;"}, "g is hidden, but the shield sets it"),
        ({"ctrl": "u:=*; g:=*;"}, "g is hidden, but the agent sets it"),
        ({"plant": "x:=x+u;"}, "hidden names 'g', which the model does not use"),
    ],
)
def test_no_decision_may_rest_on_a_hidden_value(parts, message, tmp_path):
    text = model(**{"ctrl": "u:=*;", "plant": "x:=x+u+g;", **parts}, variables="x,y,u,g,p")
    (tmp_path / "model.kyx").write_text(text)
    with pytest.raises(ShieldError, match=message):
        Shield.from_model(tmp_path / "model.kyx", hidden="g")


def test_a_hidden_variable_takes_no_value_and_no_noise():
    text = (PROOFS / "slope.kyx").read_text()
    for values, noise in (SLOPE | {"slope": 0}, None), (SLOPE, {"slope": 1}):
        with pytest.raises(ShieldError, match="'slope', which is hidden"):
            unproved(text, values, hidden=("slope",), noise=noise)


def test_explain_gives_hidden_variables_and_obstacles_their_roles(tmp_path, capsys):
    plant = "g:=*; ?g>=0; o:=o+g; x:=x+u;"
    (path := tmp_path / "m.kyx").write_text(model("u:=*; ?x+u<=o;", plant=plant, invariant="x<=o", variables="x,u,o,g"))
    assert main(["explain", str(path), "--for-each", "o,g", "--hidden", "g", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["roles"]["g"].startswith("hidden") and found["roles"]["o"].startswith("of one obstacle")
    assert "An obstacle may appear where x<=o, since the theorem is proved from there" in found["derived"]
    assert main(["explain", str(path), "--hidden", "o"]) == 1
    assert "o is hidden, but the guard reads it" in capsys.readouterr().out


def test_a_reset_does_not_take_an_inexact_parameter_for_exact():
    text = model("u:=*;", plant="w:=G;", learn="P:=w;", invariant="abs(P-G)<=1", variables="u,w,P", constants="G")
    shield = unproved(text.replace("<=1", "<=1 & (P=0 | P=G)"), {"P": 0}, hidden=("G",), sensor_error={"w": 0.25})
    assert shield.observe({}, {"u": 0}, {"w": 0.75})
    shield.reset({})
    assert shield.estimates["G"] == pytest.approx((0.5, 1), abs=1e-5)


def test_an_exact_system_may_put_a_hidden_value_on_its_bound():
    text = model("u:=*;", plant="g:=*; ?0<=g & g<=1; x:=x+3*g;", variables="x,u,g")
    shield = unproved(text, hidden=("g",), precision=0)
    assert [conforms(shield, {"x": 5}, {"u": 0}, {"x": x}) for x in (5, 6, 8, 5 - 1e-9)] == [True, True, True, False]


def test_a_sensor_may_be_written_as_an_assignment(tmp_path):
    (tmp_path / "gauge.kyx").write_text("""Theorem "Gauge" ProgramVariables Real x, d, m, u; End. Problem x<=10 ->
      [{d:=*; ?-1<=d & d<=1; m:=x+d; {u:=0; ++ ?m<=8; u:=1;} x:=x+u;}*@invariant(x<=10)] x<=10 End. End.""")
    shield = Shield.from_model(tmp_path / "gauge.kyx", actions="u", hidden=("x", "d"))
    assert [shield.filter({"m": m}, {"u": 1})["u"] for m in (7.9, 8.1)] == [1, 0]
    assert [conforms(shield, {"m": 5}, {"u": 1}, {"m": m}) for m in (4, 8, 8.1)] == [True, True, False]


def test_an_unbounded_value_in_an_integrated_ode_is_warned_of():
    def spots(bounds):
        text = model("u:=*;", plant=f"g:=*; ?{bounds}; t:=0; {{x'=u-g*x, t'=1}}", variables="x,u,g,t")
        return list(blind_spots(unproved(text, hidden=("g",)).theorem.monitor))

    assert "does not bound it on both sides" in spots("g>=0")[0] and not spots("g>=0 & 2>=g") and not spots("g^2<=1")
