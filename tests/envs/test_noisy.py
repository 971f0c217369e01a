import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import proofshield.envs  # noqa: F401
from proofshield.envs import point, quadrotor


def step_from(task, state, action, **arguments):
    env = gym.make(f"proofshield/{task}-v0", **arguments)
    env.reset(seed=0, options={"state": state})
    return env.step(np.array(action, dtype=np.float32))


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("task", ["Point", "Quadrotor"])
def test_passes_gymnasiums_checks_and_draws_the_true_state(task):
    env = gym.make(f"proofshield/{task}-v0", render_mode="rgb_array", noise=10)
    check_env(env.unwrapped)
    env.reset(seed=0)
    before = env.render()
    env.reset(seed=1)
    assert (env.render() == before).all()
    for _ in range(8):
        env.step(np.ones(2, dtype=np.float32))
    assert (env.render() != before).any()


@pytest.mark.parametrize(
    ("task", "deviations"), [("Point", [0.01] * 4), ("Quadrotor", [0.005, 0.02, 0.005, 0.02, 0.005, 0.05])]
)
def test_readings_have_the_stated_noise(task, deviations):
    env = gym.make(f"proofshield/{task}-v0")
    env.reset(seed=0)
    assert np.std([env.reset()[0] for _ in range(1000)], axis=0) == pytest.approx(deviations, rel=0.1)


def test_one_step_by_hand():
    state, reward, *_ = step_from("Point", [0, 0, 1, 0], [0, 1], noise=0)
    assert state == pytest.approx([0.095, 0.02, 0.95, 0.2])
    assert reward == pytest.approx(math.exp(-math.hypot(1.905, 0.02)))
    state, *_ = step_from("Quadrotor", [0, 0, 1, 0, 0, 0], [1, 1], noise=0)
    assert state[[1, 3, 5]] == pytest.approx([0, 0.98 * 0.02, 0])
    state, *_ = step_from("Quadrotor", [0, 0, 1, 0, 0, 0], [-1, 1], noise=0)
    assert state[5] == pytest.approx(0.02 * 0.02646 * 0.02807 / 1.4e-5, rel=1e-3)
    assert state[1] > 0


def test_crashes_are_judged_on_the_true_path():
    state, _, terminated, _, info = step_from("Point", [0.9, 0.34, 2.1, 0], [0, 0], noise=0)
    assert point.distance_to_disc(state) > 0
    assert (info["cost"], terminated) == (1.0, True)
    state, *_, info = step_from("Quadrotor", [0, 0, 1, 0, 0.9995, 0.5], [1, -1], noise=0)
    assert state[4] < 1
    assert info["cost"] == 1.0
    state, *_, info = step_from("Point", [0, 0, 0, 0], [0, 0], noise=1e4)
    assert abs(state[1]) > 1.5
    assert info["cost"] == 0.0


@pytest.mark.parametrize(
    ("task", "controller", "state"),
    [("Point", point.brake, [0, 0, 1, 1]), ("Quadrotor", quadrotor.hover, [0.5, 0, 1.5, 0, 0, 0])],
)
def test_the_controller_comes_to_rest(task, controller, state):
    env = gym.make(f"proofshield/{task}-v0")
    state, _ = env.reset(seed=0, options={"state": state})
    terminated = truncated = False
    while not (terminated or truncated):
        before = env.unwrapped.state.copy()
        state, _, terminated, truncated, _ = env.step(controller(state))
    assert not terminated
    assert env.unwrapped.state[:4] == pytest.approx(before[:4], abs=0.02)
