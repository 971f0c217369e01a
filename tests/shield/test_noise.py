"""The statistics, at a risk at which failure can be seen. For longer runs: python -m tests.shield.test_noise"""

import contextlib
import copy
import math
import random
import sys
from statistics import NormalDist, mean

import gymnasium as gym
import numpy as np
import pytest

from proofshield import ModelViolation, Shield, ShieldedEnv, ShieldedVectorEnv, ShieldError
from proofshield.native import REALS, Code
from proofshield.shield.compile.averaging import next_up
from proofshield.shield.noise import Budget
from tests.shield.models import model, proved, unproved

TEXT = model(
    "u:=*; ?x+u+P<=10;",
    "u:=-3;",
    plant="w:=G; x:=x+u+G;",
    learn="P:=min(P,w);",
    invariant="x<=10 & G<=P & P<=3",
    variables="x, u, w, P",
    constants="G",
).replace("(x<=10 & G<=P & P<=3) End.", "(x<=10) End.")
NOISE, DRIFT = {"x": 0.1, "w": 0.3}, 0.25


def shield(risk=0.1, noise=NOISE):
    return proved(TEXT, {"P": 3}, hidden=("G",), noise=noise, risk=risk)


class Drift(gym.Env):
    observation_space = action_space = gym.spaces.Box(-3, 3, (1,), np.float64)

    def __init__(self, seed=0, scale=1):
        self.rng, self.scale, self.x = random.Random(seed), scale, 0

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return np.zeros(1), {"state": self.read()}

    def step(self, action):
        self.x += action[0] + DRIFT
        return np.zeros(1), 0, False, False, {"state": self.read()}

    def read(self):
        self.errors = {name: self.rng.gauss(0, size * self.scale) for name, size in NOISE.items()}
        return {"x": self.x + self.errors["x"], "w": DRIFT + self.errors["w"]}


def steps(shield, world, count):
    """Pushes for the limit, and yields after each step."""
    state = world.reset()[1]["state"]
    shield.reset(state)
    for _ in range(count):
        action = shield.filter(state, {"u": 3})
        before, state = state, world.step([action["u"]])[-1]["state"]
        shield.observe(before, action, state)
        yield


def failures(runs, length):
    """In how many runs a reading left its bound, an estimate lost the truth, the alarm rang or the limit was passed."""
    fresh, count = shield(), 0
    for seed in range(runs):
        own, world, held = fresh.copy(), Drift(seed), 0
        with contextlib.suppress(ModelViolation):
            for _ in steps(own, world, length):
                (low, high), bounds = own.estimates["G"], own.error_bounds
                is_bounded = all(abs(error) <= bounds[name] for name, error in world.errors.items())
                held += is_bounded and low <= DRIFT <= high and own.parameters["P"] >= DRIFT and world.x <= 10
        count += held < length
        assert own.risk_spent < 0.1
    return count


def test_at_a_risk_of_a_tenth_a_bound_fails_in_at_most_a_tenth_of_the_runs():
    assert 0 < failures(runs=2000, length=12) <= 200


def test_the_budget_is_never_overdrawn():
    budget, tails = Budget(0.1), 0
    for count in [*[1] * 300, *(3**power for power in range(40))]:
        tails += count * math.erfc(budget.spend_on_readings(count) / math.sqrt(2))
        tails += math.erfc(budget.spend_on_a_mean() / math.sqrt(2)) / 2
    assert 0.09 < tails == pytest.approx(budget.spent) and tails < 0.1


def test_estimates_tighten_as_readings_accumulate():
    own = shield(1e-6)
    excess = [own.parameters["P"] - DRIFT for _ in steps(own, Drift(), 3000)]
    assert excess[2] > 0.4 > 0.1 > excess[99] > 0.005 > excess[-1] > 0
    assert "with probability at least 1 - 1e-06" in own.guarantee and own.violations == 0


def test_noise_that_repeats_with_the_seed_is_not_averaged_again():
    own = shield(1e-6)
    for _ in range(300):
        list(steps(own, Drift(seed=1), 10))
    low, high = own.estimates["G"]
    assert low < DRIFT - 0.02 and high > DRIFT + 0.02


@pytest.mark.parametrize(("scale", "within"), [(2, 600), (5, 50)])
def test_noise_that_is_larger_than_declared_raises_the_alarm(scale, within):
    own = shield(1e-6)
    with pytest.raises(ModelViolation):
        list(steps(own, Drift(scale=scale), within))
    assert "is gone" in own.guarantee


def test_what_was_spent_survives_saving_and_copying():
    env = ShieldedEnv(Drift(), shield(1e-6))
    env.reset()
    for _ in range(100):
        env.step([3.0])
    twin = copy.deepcopy(env)
    for _ in range(50):
        assert env.step([3.0])[-1]["shield"]["action"] == twin.step([3.0])[-1]["shield"]["action"]
    used = env.shield
    assert used.error_bounds["x"] > shield(1e-6).error_bounds["x"]
    for other in used.copy(), Shield.loads(used.dumps()), twin.shield:
        assert (other.risk_spent, other.error_bounds, other.dumps()) == (
            used.risk_spent,
            used.error_bounds,
            used.dumps(),
        )


def test_sub_environments_share_the_risk():
    envs = ShieldedVectorEnv(
        gym.vector.SyncVectorEnv([lambda seed=seed: Drift(seed) for seed in range(8)]), shield(1e-6)
    )
    envs.reset()
    for _ in range(50):
        envs.step(np.full((8, 1), 3.0))
    assert 0.5e-6 < sum(each.risk_spent for each in envs.shields) < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [({"risk": 0}, "risk must lie"), ({"noise": {"x": -1}}, "noise of x"), ({"noise": {"X": 1}}, "noise has 'X'")],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ShieldError, match=message):
        shield(**options)


@pytest.mark.parametrize(
    ("plant", "learn", "decay"),
    [
        ("x:=0.9*x+u+G;", "P:=min(P,x-0.9*w-u);", 0.9),
        ("t:=0; {x'=u+G, t'=1 & t<=1 & x>=0}", "if (t>0) {P:=min(P,(x-w)/t-u);}", 1),
    ],
)
def test_differences_of_noisy_readings_tighten_an_estimate_too(plant, learn, decay):
    text = model("u:=*;", plant=f"w:=x; {plant}", learn=learn, invariant="G<=P", variables="x,u,w,t,P", constants="G")
    own, rng = unproved(text, {"P": 3}, hidden=("G",), rests=True, noise={"x": 0.1}), random.Random(0)
    for _ in range(3):
        x, state = 5, {"x": rng.gauss(5, 0.1)}
        own.reset(state)
        for step in range(400):
            u = -3 if step < 9 and decay == 1 else 0.1  # It stands for a while, which tells nothing.
            x = max(0, decay * x + u + DRIFT)
            before, state = state, {"x": rng.gauss(x, 0.1), "w": state["x"], "t": 1}
            own.observe(before, {"u": u}, state)
    low, high = own.estimates["G"]
    assert DRIFT - 0.02 < low < DRIFT < high <= own.parameters["P"] < DRIFT + 0.02


def test_a_sum_is_rounded_up_as_by_nextafter():
    code = Code.new(REALS)
    code.arguments[0][0] = next_up(code.arguments[0][0])
    code.give(0)
    kernel, rng = code.compile(), random.Random(100)
    sizes = [0.0, 5e-324, sys.float_info.min, 1.0, sys.float_info.max, math.inf, math.nan]
    for size in sizes + [rng.lognormvariate(0, 100) for _ in range(100)]:
        for number in size, -size:
            cell = np.array([number])
            kernel(cell.ctypes.data)
            assert cell.item().hex() == math.nextafter(number, math.inf).hex()


def test_an_estimate_is_the_mean_of_the_readings_and_its_error():
    text = model(
        "u:=*;", plant="w:=G; x:=u;", learn="P:=min(P,w);", invariant="G<=P", variables="x,u,w,P", constants="G"
    )
    own = unproved(text, {"P": 3}, hidden=("G",), noise={"w": 0.3}, risk=0.1)
    readings = [0.3, 0.1, 0.25, 0.2, 0.4, 0.15]
    for w in readings:
        own.observe({"x": 0}, {"u": 0}, {"x": 0, "w": w})
    # Each step takes two portions of the means' half of the risk, first for the lower end and then for the upper.
    down, up = (-NormalDist().inv_cdf(0.05 / (j * (j + 1))) * 0.3 / math.sqrt(6) for j in (11, 12))
    assert own.estimates["G"] == pytest.approx((mean(readings) - down, mean(readings) + up), abs=1e-5)


def test_a_constant_that_shifts_within_the_noise_is_found_by_its_mean():
    own, world = shield(1e-6), Drift(seed=100)
    list(steps(own, world, 3000))
    with pytest.raises(ModelViolation, match=r"that G is constant.* The last \d+ steps put it between"):
        for _ in steps(own, world, 3000):
            known = own.estimates["G"]
            world.x -= 0.05
    assert own.estimates["G"] == known


def steps_to_the_alarm(seed, scale):
    count = 1
    with contextlib.suppress(ModelViolation):
        for _ in steps(shield(1e-6), Drift(seed, scale), 20_000):
            count += 1
    return count


if __name__ == "__main__":
    print("Of 2,000 runs of 1,000 steps at a risk of 0.1, a bound failed in", failures(runs=2000, length=1000))
    for scale in 1, 1.5, 2, 3:
        counts = sorted(steps_to_the_alarm(seed, scale) for seed in range(21))
        print(f"With {scale} times the noise, the alarm came at steps {counts[0]} to {counts[-1]}, median {counts[10]}")
