"""Obstacles that move, appear and leave. `test_random_systems` has the hostile runs."""

import warnings
from itertools import pairwise

import numpy as np
import pytest

from proofshield import ModelViolation, Shield, ShieldError
from tests.shield.models import PROOFS, model, proved, unproved

COAST = {"a": 0.0}


@pytest.fixture
def shield():
    return unproved(
        (PROOFS / "traffic.kyx").read_text(), {"T": 0.5, "A": 2, "B": 4}, ("xo", "vo", "ao"), ("ao",), rests=True
    )


def step(shield, before, after, ids=(None, None)):
    """Our car goes from 0 to 2.5 m. The others are pairs of position and speed."""
    states = [{"x": 0.0, "v": 5.0}, {"x": 2.5, "v": 5.0, "t": 0.5}]
    for state, cars, names in zip(states, (before, after), ids, strict=True):
        state |= {"xo": np.array([x for x, _ in cars], float), "vo": [v for _, v in cars]}
        state |= {} if names is None else {"obstacle_ids": names}
    return shield.observe(states[0], COAST, states[1])


TWO, NEAR, FAR, FAR_BRAKING_TOO_HARD, NEW = [(40, 10), (70, 1)], (45, 10), (70.125, 0), (70.1, 0), (99, 3)


@pytest.mark.parametrize("after", [[NEAR, FAR], [FAR, NEAR], [FAR], [], [NEW, NEAR, FAR], [FAR, NEW]])
def test_cars_may_stop_change_places_leave_and_appear(shield, after):
    assert step(shield, TWO, after) and step(shield, [], after)


@pytest.mark.parametrize("others", [[NEAR], [], [NEW, NEAR]])
def test_a_car_that_breaks_the_model_is_not_taken_for_a_new_one(shield, others):
    with pytest.raises(ModelViolation, match=rf"\\exists next\(ao\).* next\(xo\)\[{len(others)}\] = 70.1,"):
        step(shield, TWO, [*others, FAR_BRAKING_TOO_HARD])


def test_a_car_that_appears_must_meet_the_invariant(shield):
    with pytest.raises(ModelViolation, match=r"an obstacle that appears.* next\(xo\)\[1\] = 5.0"):
        step(shield, TWO, [NEAR, (5, 0), FAR])


def test_one_car_in_the_place_of_another_needs_ids_or_earlier_turnover(shield):
    with pytest.raises(ModelViolation, match="tell them apart with obstacle_ids"):
        step(shield, TWO, [NEAR, NEW])
    assert step(shield.copy(), TWO, [NEAR, NEW], ids=(["a", "b"], ["a", "c"]))
    assert step(shield, TWO, [NEAR]) and step(shield.copy(), TWO, [NEAR, NEW])
    with pytest.raises(ModelViolation):
        step(shield, TWO, [NEAR, FAR], ids=([1, 2], np.array([2, 1])))
    for ids in [1, 1], [1], 7, [[1], [2]]:
        with pytest.raises(ShieldError, match="obstacle_ids must give each of the 2 obstacles"):
            step(shield, TWO, [NEAR, FAR], ids=([1, 2], ids))


def test_a_car_that_is_new_in_every_step_is_one_that_breaks_the_model(shield):
    """It reports its speed in km/h."""
    assert step(shield, [], [(40, 36)])
    assert step(shield, [(40, 36)], [(45, 36)]) and step(shield, [(45, 36)], [(50, 36)])
    with pytest.raises(ModelViolation, match="obstacle_ids"):
        step(Shield.loads(shield.dumps()), [(50, 36)], [(55, 36)])


def test_a_thousand_cars_are_matched_in_any_order(shield):
    before = [(40 + 9 * index, index % 13) for index in range(1000)]
    after = [(x + v / 2, v) for x, v in np.random.default_rng(0).permutation(before)[10:]]
    assert step(shield, before, [*after, NEW])
    with pytest.raises(ModelViolation):
        step(shield, before, [*after[1:], (after[0][0] + 0.5, after[0][1] + 2)])


def test_nothing_may_appear_if_the_proof_knew_more_than_its_invariant():
    """Each wall starts beyond 20, so the agent may go to 10 blindly. One that appears might stand before that."""
    text = model("u:=*; ?x+u<=10;", constants="o").replace("Problem x<=10", "Problem x<=10 & (o>=20 | o>=30 & x<0)")
    shield = proved(text.replace("(x<=10) End.", "(x<=o) End."), for_each=("o",))
    assert shield.observe({"x": 0, "o": [25, 40]}, {"u": 1}, {"x": 1, "o": [40]})
    with pytest.raises(ModelViolation, match="no obstacle appears"):
        shield.observe({"x": 0, "o": [25]}, {"u": 1}, {"x": 1, "o": [25, 5]})


def test_an_arrival_is_judged_by_the_limit_that_the_guard_goes_by():
    text = model("u:=*;", plant="f:=*;", learn="P:=max(P,f);", invariant="o+P>=5", variables="u,f,P,o")
    shield = unproved(text, {"P": 2}, ("o",), sensor_error={"f": 1})
    with pytest.raises(ModelViolation, match="an obstacle that appears"):  # P may be 3.5 now, but that is not known.
        shield.observe({"o": [9]}, {"u": 0}, {"o": [9, 2], "f": 2.5})


@pytest.mark.parametrize(("scale", "has_ids"), [(1, False), (2.5, False), (2.5, True)])
def test_the_noise_alarm_follows_obstacles_that_change_places(scale, has_ids):
    text = model("u:=*;", plant="t:=0;", invariant="o>=0", variables="u,t,o")
    shield, rng = unproved(text, for_each=("o",), noise={"o": 0.2}, on_violation="warn"), np.random.default_rng(0)
    orders = [rng.permutation(3) for _ in range(600)]
    states = [
        {"o": rng.normal(9 + 2 * each, 0.2 * scale)} | ({"obstacle_ids": each} if has_ids else {}) for each in orders
    ]
    with warnings.catch_warnings(action="ignore"):
        for before, after in pairwise(states):
            shield.observe(before, {"u": 0}, after)
    assert (shield.violations > 0) == (scale > 1)


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_hidden_constant_is_estimated_only_from_obstacles_that_are_known_again(has_ids):
    text = model("u:=*;", plant="o:=o+c; w:=*; ?c<=w;", invariant="o>=0 & c>=0", variables="u,o,w", constants="c")
    shield = unproved(text, for_each=("o",), hidden=("c",))
    before, after = ({"obstacle_ids": ids} if has_ids else {} for ids in ([1, 2], [2]))
    assert shield.observe({"o": [1, 9]} | before, {"u": 0}, {"o": [9.5], "w": 3} | after)
    assert shield.estimates["c"] == pytest.approx((0.5, 0.5) if has_ids else (0, 3), abs=1e-5)
