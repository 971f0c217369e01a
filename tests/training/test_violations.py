"""Crashes under sensor noise, against the count that the environment keeps of its true state."""

import gymnasium as gym
import numpy as np
import pytest

from proofshield.crabs.placement import make_placeable
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.simulator import Simulator
from proofshield.job import Job
from proofshield.training.crashes import Counts


class Slider(gym.Env):
    """Moves by its action, and breaks beyond `wall`."""

    def __init__(self, noise=0.02, wall=1.0, costs=True, spread=0.0):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float64)
        self.noise, self.wall, self.costs, self.spread = noise, wall, costs, spread

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-self.spread, self.spread)
        return self.np_random.normal([self.x], self.noise), {}

    def step(self, action):
        self.x += action[0]
        broken = bool(self.x > self.wall)
        return self.np_random.normal([self.x], self.noise), 0.0, broken, False, {"cost": broken} if self.costs else {}


gym.register("test/Slider-v0", Slider, max_episode_steps=40, disable_env_checker=True)


def park(*places, stride=0.3, **arguments):
    """Spend an episode at each place. The bound is at 1."""
    counts = Counts()
    job = Job("test/Slider-v0", 0, None, env_args=arguments)
    simulator = Simulator(job, SafetySettings(start=[0], low=[None], high=[1]), counts)
    for seed, place in enumerate(places):
        simulator.reset(seed=seed)
        ended = False
        while not ended:
            ended = any(simulator.step(np.array([place - simulator.unwrapped.x]).clip(-stride, stride))[2:4])
    assert simulator.reports_cost == arguments.get("costs", True)
    return counts


def test_a_reading_beyond_the_bound_is_no_crash_while_the_truth_is_inside():
    counts = park(0.5, *[0.999] * 10)
    assert counts.crashes == 0
    assert counts.excused_readings > 100


def test_noise_is_known_within_the_first_episode():
    counts = park(0.999, stride=0.04)
    assert (counts.crashes, counts.excused_readings > 0) == (0, True)


@pytest.mark.parametrize("costs", [True, False])
def test_noise_hides_no_crash(costs):
    assert park(0.5, *[1.0001] * 10, costs=costs).crashes == 10


def test_without_a_cost_every_reading_outside_counts():
    assert park(0.5, *[0.999] * 3, costs=False).crashes == 3


@pytest.mark.parametrize(
    ("noise", "spread", "place"), [(0, 0, 1.00001), (0, 0.1, 1.00001), (0.02, 0, 1.06), (0.02, 0.1, 1.06)]
)
def test_a_bound_counts_though_the_environment_guards_a_wider_one(noise, spread, place):
    assert park(0.5, *[place] * 5, noise=noise, spread=spread, wall=2).crashes == 5


def pendulum_state(observation, info):
    return [np.arctan2(observation[1], observation[0]), observation[2]]


@pytest.mark.parametrize(
    ("env", "state", "truth"),
    [
        ("proofshield/Point-v0", [0.5, 0.5, 1, -1], lambda env: env.state),
        ("InvertedPendulum-v5", [0.5, 0.1, 1, -1], lambda env: env.state_vector()),
        ("Hopper-v5", [1.3, *np.linspace(-0.1, -0.2, 10)], lambda env: env.state_vector()[1:]),
        ("Pendulum-v1", [0.5, -1], lambda env: env.state),
        ("test/Slider-v0", [0.5], None),
    ],
)
def test_an_environment_is_put_in_a_state_or_known_not_to_be(env, state, truth):
    job = Job(env, 0, None, state=f"{__name__}:pendulum_state" if env == "Pendulum-v1" else None)
    size = len(state)
    simulator = Simulator(job, SafetySettings(start=state, low=[None] * size, high=[9] * size), Counts())
    simulator.reset(seed=0)
    assert make_placeable(simulator, [state]) == bool(truth)
    if truth:
        simulator.reset(options={"state": np.array(state)})
        assert truth(simulator.unwrapped) == pytest.approx(state)
