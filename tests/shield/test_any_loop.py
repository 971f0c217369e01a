"""Shields for loops of any shape. The simulator here shares no code with the shield."""

import json
import math
import random
import tempfile
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from proofshield import ModelViolation, Shield, ShieldedEnv, ShieldError
from proofshield.cli import main

VALUES = {"A": 0.7, "B": 2.3, "T": 0.5}
SPARE = "2*B*(wall-x)-v^2-(A+B)*(A*T^2+2*T*v)"
ROOM = "2*B*(wall-x)>=v^2+(A+B)*(A*T^2+2*T*v)"
DRIVE = "t:=0; {x'=v, v'=a, t'=1 & v>=0 & t<=T}"
STOPPABLE = "v>=0 & v^2<=2*B*(wall-x)"
CONTROLLERS = {
    "a branch with no test": f"{{a:=-B; ++ ?{ROOM}; a:=A;}} {DRIVE}",
    "tests that cover all cases": f"{{?!({ROOM}); a:=-B; ++ ?{ROOM}; a:=A;}} {DRIVE}",
    "an override": f"a:=*; ?(-B<=a & a<=A); spare:={SPARE}; if (spare<0) {{a:=-B;}} {DRIVE}",
    "a bound of a range": f"a:=*; ?(-B<=a & a<=A & (a<=-B | {ROOM})); {DRIVE}",
    "a measured wall": f"{{a:=-B; ++ wall:=*; ?{ROOM}; a:=A;}} {DRIVE}",
    "an event": f"{{spare:=wall; wall:=*; ?wall>=spare; ++ {{a:=-B; ++ ?{ROOM}; a:=A;}} {DRIVE}}}",
    "a prediction": f"{{a:=-B; ++ ?[t:=0; {{x'=v, v'=A, t'=1 & t<=T}}]v^2<=2*B*(wall-x); a:=A;}} {DRIVE}",
    "a quantifier": f"{{a:=-B; ++ ?\\forall s (0<=s & s<=v -> {ROOM.replace('T*v', 'T*s')}); a:=A;}} {DRIVE}",
}


def text_of(body, invariant=STOPPABLE, safe="x<=wall", init=STOPPABLE, variables="x, v, a, t, wall, spare"):
    annotation = f"@invariant({invariant})" if invariant else ""
    return f"""Theorem "Loop" Definitions Real A, B, T; End. ProgramVariables Real {variables}; End.
    Problem A>0 & B>0 & T>0 -> {init} -> [{{ {body} }}*{annotation}] ({safe}) End. End."""


@cache
def built(text, actions=("a",), **options):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "loop.kyx")).write_text(text)
        return Shield.from_model(path, VALUES, actions=actions, **options)


def roll(x, v, a, time=0.5):
    """A car stops, and does not reverse."""
    time = min(time, -v / a) if a < 0 else time
    return x + v * time + a * time**2 / 2, max(v + a * time, 0.0)


class Road(gym.Env):
    """It reports the length of the step, however long the car moved."""

    action_space, observation_space = gym.spaces.Box(-3, 3, (1,)), gym.spaces.Box(0, 1, (1,))

    def __init__(self, brake=math.inf):
        self.brake = brake

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.v, self.wall = 0.0, 0.0, self.np_random.uniform(1, 30)
        return np.float32([0]), self.info()

    def step(self, action):
        self.x, self.v = roll(self.x, self.v, max(float(action[0]), -self.brake))
        return np.float32([0]), 0.0, False, False, self.info()

    def info(self):
        return {"state": {"x": np.float32(self.x), "v": np.float32(self.v), "wall": self.wall, "t": 0.5}}


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_a_hostile_driver_gets_near_the_wall_and_a_weak_brake_raises_the_alarm(controller):
    shield, rng = Shield.loads(built(text_of(CONTROLLERS[controller])).dumps()), random.Random(0)
    env = ShieldedEnv(road := Road(), shield)
    for seed in range(10):
        env.reset(seed=seed)
        for _ in range(150):
            env.step([rng.choice([3] * 20 + [-3, 0, math.nan])])
            assert road.x <= road.wall
        assert road.x > road.wall - 0.5
    env = ShieldedEnv(Road(brake=2.2), shield)
    env.reset(seed=0)
    with pytest.raises(ModelViolation, match="plant"):
        for _ in range(80):
            env.step([3])


RANGE = "a:=*; ?(-B<=a & a<=A);"
DRIVE_AS_ANSWERED = DRIVE.replace("=a", "=got")
MORE = "x, v, a, t, wall, spare, got"


@pytest.mark.parametrize(
    "control",
    [
        f"{RANGE} if (a>-B) {{spare:={SPARE}; ?spare>=0;}}",
        f"{RANGE} {{?{ROOM}; spare:=1; ++ ?a=-B; spare:=0;}}",
        f"{RANGE} spare:=spare+1; ?(a=-B | {ROOM});",
        "wall:=*; ?v^2<=2*B*(wall-x); {a:=-B; spare:=v^2; ++ a:=A; spare:=v^2+(A+B)*(A*T^2+2*T*v);} "
        "?2*B*(wall-x)>=spare;",
    ],
)
def test_a_test_after_the_agents_choice_is_in_the_guard(control):
    shield, x, v = built(text_of(f"{control} {DRIVE}")), 0.0, 0.0
    for _ in range(60):
        x, v = roll(x, v, shield.filter({"x": x, "v": v, "wall": 20.0, "spare": 0.0}, {"a": 0.7})["a"])
        assert x <= 20
    assert x > 19.5


@pytest.mark.parametrize(
    "body",
    [
        f"{RANGE} {{?a=-B; {DRIVE} ++ ?{ROOM}; {DRIVE}}}",
        f"{RANGE} got:=*; ?got=a; ?(got=-B | {ROOM}); {DRIVE_AS_ANSWERED}",
    ],
)
def test_a_model_is_refused_if_the_plant_could_have_no_run_after_an_allowed_action(body):
    with pytest.raises(ShieldError, match="may fail after the agent has acted"):
        built(text_of(body, variables=MORE))


def test_a_sensor_whose_second_axis_nothing_reads_is_told_what_to_change():
    body = "mx:=*; my:=*; ?(mx-x)^2+(my-y)^2<=1; {a:=0; ++ ?mx<=8; a:=1;} t:=0; {x'=a, y'=1, t'=1 & t<=1}"
    text = text_of(body, "x<=10", "x<=10", "x<=10", "x, y, mx, my, a, t")
    with pytest.raises(ShieldError, match=r"both mx, which the agent reads, and my, which it does not.*name in hidden"):
        built(text)


def test_a_fallback_is_refused_if_it_is_safe_only_since_the_plant_has_no_run_after_it():
    body = f"{{a:=-B; ++ ?{ROOM}; a:=A;}} got:=*; ?(-B<=got & got<=A & got=a); {DRIVE_AS_ANSWERED}"
    with pytest.raises(ShieldError, match="fallback"):
        built(text_of(body, variables=MORE), fallback="a:=2*A;")


def test_a_step_must_follow_the_plant_of_the_branch_that_was_open():
    far = f"?wall-x>=1000 & {ROOM.replace('T', '(4*T)')}; a:=A; spare:=4*T;"
    control = f"{{a:=-B; spare:=T; ++ ?{ROOM}; a:=A; spare:=T; ++ {far}}}"
    shield, (x, v) = built(text_of(f"{control} {DRIVE.replace('<=T', '<=spare')}")), roll(0.0, 2.0, 0.7, 2.0)
    assert shield.observe({"x": 0.0, "v": 2.0, "wall": 2e3}, {"a": 0.7}, {"x": x, "v": v, "t": 2.0, "wall": 2e3})
    with pytest.raises(ModelViolation):
        shield.copy().observe({"x": 0.0, "v": 2.0, "wall": 20}, {"a": 0.7}, {"x": x, "v": v, "t": 2.0, "wall": 20})


def test_a_controller_that_counts_on_being_woken_at_a_border_is_refused():
    body = "{a:=-B; ++ ?v<5; a:=A;} {{v'=a & v<=5} ++ {v'=a & v>=5}}"
    with pytest.raises(ShieldError, match="holds only because plant assumes it"):
        built(text_of(body.replace("v'=a & v>=5", "v'=a & v>=5 & a<0"), "v<=5", "v<=5", "v<=5"))


def test_a_gap_keeps_changing_after_one_vehicle_has_stopped():
    body = f"{{a:=-B; ++ ?{ROOM.replace('(wall-x)', 'x')}; a:=A;}} t:=0; {{x'=w-v, v'=a, t'=1 & v>=0 & t<=T}}"
    invariant = "w>=0 & v>=0 & v^2<=2*B*x"
    shield = built(text_of(body, invariant, "x>=0", invariant, "x, v, a, t, w"))
    state = {"x": 10.0, "v": 0.23, "w": 1.0}
    assert shield.observe(state, {"a": -2.3}, {"x": 10.4885, "v": 0.0, "w": 1.0, "t": 0.5})
    with pytest.raises(ModelViolation):
        shield.copy().observe(state, {"a": -2.3}, {"x": 10.0885, "v": 0.0, "w": 1.0, "t": 0.5})


def test_a_reading_is_never_changed_and_may_jump_within_the_invariant():
    shield, state = built(text_of(CONTROLLERS["a measured wall"])), {"x": 0.0, "v": 2.0, "wall": 1.5}
    assert shield.filter(state, {"a": 0.7, "wall": 99}) == {"a": -2.3}
    x, v = roll(0.0, 2.0, -2.3)
    assert shield.observe(state, {"a": -2.3}, {"x": x, "v": v, "t": 0.5, "wall": 1.0})
    with pytest.raises(ModelViolation, match="loop invariant"):
        shield.copy().observe(state, {"a": -2.3}, {"x": x, "v": v, "t": 0.5, "wall": 0.8})


def test_a_car_at_rest_may_not_creep_or_reverse():
    shield, state = built(text_of(CONTROLLERS["a branch with no test"])), {"x": 1.0, "v": 0.23, "wall": 9.0}
    assert shield.observe(state, {"a": -2.3}, {"x": 1.0115, "v": 0.0, "t": 0.5})
    for x, v in (1.02, 0.0), (1.0, 0.0), (0.8275, 0.0), (0.8275, -0.92):
        with pytest.raises(ModelViolation):
            shield.copy().observe(state, {"a": -2.3}, {"x": x, "v": v, "t": 0.5})


def two_cars(follow, invariant):
    lead = "b:=*; ?(-B<=b & b<=A);"
    body = f"{lead} {follow} t:=0; {{x'=v, v'=a, y'=w, w'=b, t'=1 & v>=0 & w>=0 & t<=T}}"
    return text_of(body, invariant, "x<=y", invariant, "x, v, a, y, w, b, t")


def test_what_was_proved_of_the_time_until_a_stop_is_not_asked_of_the_whole_step():
    theorem = built(text_of(CONTROLLERS["a branch with no test"])).theorem
    shield = Shield(replace(theorem, invariants=(("old(v)+a*t>=0",),)), VALUES)
    assert shield.observe({"x": 1.0, "v": 0.23, "wall": 9.0}, {"a": -2.3}, {"x": 1.0115, "v": 0.0, "t": 0.5})


def test_a_lead_car_may_stop_while_the_follower_moves():
    shield = built(
        two_cars(f"{{a:=-B; ++ ?{ROOM.replace('wall', 'y')}; a:=A;}}", "w>=0 & " + STOPPABLE.replace("wall", "y"))
    )
    (x, v), (y, w) = roll(0.0, 1.0, 0.7), roll(9.0, 0.2, -2.0)
    state, moved = {"x": 0.0, "v": 1.0, "y": 9.0, "w": 0.2}, {"x": x, "v": v, "y": y, "w": w, "b": -2.0, "t": 0.5}
    assert shield.observe(state, {"a": 0.7}, moved)
    with pytest.raises(ModelViolation):  # The follower may not stop with it.
        shield.copy().observe(state, {"a": 0.7}, moved | dict(zip("xv", roll(0.0, 1.0, 0.7, 0.1), strict=True)))


def test_a_stop_is_a_violation_if_the_theorem_rests_on_time_ending_with_it():
    # y comes nearer only for as long as the model lets the car move.
    body = "{a:=-B; ++ ?v+A*T<=B*(y-T); a:=A;} t:=0; {v'=a, y'=-1, t'=1 & v>=0 & t<=T}"
    with warnings.catch_warnings(action="ignore"):
        shield = built(text_of(body, "v>=0 & v<=B*y", "y>=0", "v=0 & y=1", "v, a, y, t"))
    assert shield.observe({"v": 0.23, "y": 1}, {"a": -2.3}, {"v": 0, "y": 0.9, "t": 0.1})
    with pytest.raises(ModelViolation):
        shield.copy().observe({"v": 0.23, "y": 1}, {"a": -2.3}, {"v": 0, "y": 0.5, "t": 0.5})


def test_the_world_may_answer_the_agents_choice():
    body = f"{{a:=-B; ++ ?{ROOM}; a:=A;}} share:=*; ?(1<=share & share<=2); got:=min(a,share*a); "
    body += DRIVE.replace("=a", "=got")
    shield = built(text_of(body, variables="x, v, a, t, wall, share, got"))
    state, (x, v) = {"x": 0.0, "v": 2.0, "wall": 9.0}, roll(0.0, 2.0, -3.45)
    assert shield.allows(state, {"a": 0.7}) and shield.observe(
        state, {"a": -2.3}, {"x": x, "v": v, "t": 0.5, "share": 1.5}
    )
    with pytest.raises(ModelViolation):
        shield.copy().observe(state, {"a": -2.3}, {"x": x, "v": v, "t": 0.5, "share": 1.2})


def test_a_sensor_of_the_model_is_checked_and_the_guard_reads_it():
    body = f"seen:=*; ?abs(seen-x)<=1; {{a:=-B; ++ ?{ROOM.replace('x', 'seen-1')}; a:=A;}} {DRIVE}"
    shield = built(text_of(body, variables="x, v, a, t, wall, seen"))
    rest = {"x": 0.0, "v": 0.0, "wall": 1.5}
    assert shield.allows(rest | {"seen": -0.9}, {"a": 0.7}) and not shield.allows(rest | {"seen": 0.9}, {"a": 0.7})
    with pytest.raises(ModelViolation, match="readings"):
        shield.reset(rest | {"seen": -1.1})
    with pytest.raises(ModelViolation, match="readings"):
        shield.copy().observe(rest | {"seen": 0}, {"a": -2.3}, rest | {"seen": -1.1, "t": 0.5})


def test_a_divisor_is_assumed_not_to_be_zero_and_that_is_checked_at_each_reset():
    body = f"{{a:=-B; ++ ?{ROOM}; a:=A; r:=*; ?r!=0;}} " + DRIVE.replace("t'", "spare'=a/r, t'")
    shield, rest = (
        built(text_of(body, variables="x, v, a, t, wall, spare, r").replace("T>0 ->", "T>0 &")),
        {"x": 0, "v": 0, "wall": 1},
    )
    shield.reset(rest | {"r": 1})
    with pytest.raises(ModelViolation, match="r!=0"):
        shield.reset(rest | {"r": 0})


SWITCH = text_of("{?x<=5; a:=A; ++ ?x>=5; a:=-A;} x:=x+a;", "0<=x & x<=10", "0<=x & x<=10", "x=5 & A<=4", "x, a")


def test_where_no_one_action_is_always_safe_the_fallback_follows_the_tests():
    shield = built(SWITCH)
    assert [shield.filter({"x": x}, {"a": math.nan})["a"] for x in (0, 5, 5 + 1e-9, 10)] == [0.7, 0.7, -0.7, -0.7]
    (road := Road()).action_space = gym.spaces.Discrete(2)
    with warnings.catch_warnings(action="error"):  # Each of its cases is a choice.
        ShieldedEnv(road, shield, [{"a": 0.7}, {"a": -0.7}], state=lambda *_: {"x": 5.0}).reset()


def test_a_proposed_fallback_is_proved_first():
    text = text_of("a:=*; ?(abs(x+2*a)<=1 & a!=0); x:=x+2*a;", "abs(x)<=1", "abs(x)<=1", "x=0", "x, a")
    with pytest.raises(ShieldError, match="there is no fallback"):
        built(text)
    with pytest.raises(ShieldError, match="could not prove that the fallback `a:=1;`"):
        built(text, fallback="a:=1")
    for slip in "x:=0;", "a:=*;", "a:=z;", "a=0":
        with pytest.raises(ShieldError, match="the fallback"):
            built(text, fallback=slip)
    assert Shield.loads(built(text, fallback="a:=0").dumps()).filter({"x": 1}, {"a": math.nan}) == {"a": 0}


def test_the_invariant_may_be_found_by_the_checker_and_control_may_have_its_own_turn():
    shield = built(text_of("{a:=*; ?a>=0; ++ {x'=a}}", None, "x>=0", "x>=0 & a=0", "x, a"))
    assert shield.filter({"x": 1, "a": 0}, {"a": -1}) == {"a": 0} and shield.observe(
        {"x": 1, "a": 0}, {"a": 2}, {"x": 7}
    )


def test_what_an_ode_with_no_clock_conserves_is_checked():
    shield = built(text_of("{a:=1; ++ a:=-1;} {x'=a*v, v'=-a*x}", "x^2+v^2<=4", "x<=2", "x=1 & v=0", "x, v, a"))
    assert shield.observe({"x": 1, "v": 0}, {"a": 1}, {"x": 0.6, "v": 0.8})
    with pytest.raises(ModelViolation):
        shield.copy().observe({"x": 1, "v": 0}, {"a": 1}, {"x": 0.6, "v": 0.7})


@pytest.mark.parametrize(
    ("body", "actions", "message"),
    [
        (CONTROLLERS["a measured wall"], (), "say in actions .* The candidates are a, wall"),
        (CONTROLLERS["a measured wall"], ("b",), "actions names 'b', which the loop never assigns"),
        (f"{DRIVE} a:=-B;", ("a",), "must set a before its ODE"),
        (f"{{spare:=0; ++ spare:=1;}} {{a:=-B; ++ ?spare=1; a:=A;}} {DRIVE}", ("a",), "depends on the world's choice"),
        (f"x:=x+a; a:=-B; {DRIVE}", ("a",), "reads a before the agent has set it"),
    ],
    ids=range(5),
)
def test_roles_are_never_guessed(body, actions, message):
    with pytest.raises(ShieldError, match=message):
        built(text_of(body), actions)


def explained(tmp_path, capsys, text, *arguments):
    (tmp_path / "m.kyx").write_text(text)
    return main(["explain", str(tmp_path / "m.kyx"), *arguments]), capsys.readouterr()


def test_explain_shows_the_shield_without_values(tmp_path, capsys):
    text = text_of(CONTROLLERS["an override"])
    code, printed = explained(tmp_path, capsys, text, "--actions", "a")
    assert code == 0 and "spare: bookkeeping" in printed.out and "a := -B" in printed.out
    code, printed = explained(tmp_path, capsys, text, "--actions", "a", "--json")
    assert json.loads(printed.out)["fallback"] == {"a": "-B"}


def test_explain_gives_all_faults_of_shape_at_once_and_before_any_proof(tmp_path, capsys):
    code, printed = explained(
        tmp_path, capsys, text_of("a:=x^v; {x:=x+1;}*", safe="false"), "--for-each", "oz", "--json"
    )
    reasons = json.loads(printed.out)["reasons"]
    assert code == 1 and len(reasons) == 4 and not any("not proved" in reason for reason in reasons)
    assert explained(tmp_path, capsys, SWITCH.replace("A<=4", "A<=6"), "--actions", "a")[0] == 1
    assert explained(tmp_path, capsys, "Theorem")[0] == 2
