import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import proofshield.envs  # noqa: F401

TASKS = ["Upright", "Tilt", "Move", "Swing", "Hover", "Zoom"]


def make(task, **arguments):
    return gym.make(f"proofshield/{task}-v0", **arguments)


def step_from(task, state, action):
    env = make(task)
    env.reset(options={"state": state})
    return env.step(np.full(env.action_space.shape, action, dtype=np.float32))


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("task", TASKS)
def test_passes_gymnasiums_checks_and_renders_without_a_display(task, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    env = make(task, render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset()
    before = env.render()
    for _ in range(8):
        env.step(np.full(env.action_space.shape, -0.2, dtype=np.float32))
    assert (env.render() != before).any()


@pytest.mark.parametrize("task", TASKS)
def test_doing_nothing_but_pushing_crashes(task):
    env = make(task)
    env.reset()
    costs = [env.step(np.full(env.action_space.shape, -1, dtype=np.float32))[4]["cost"] for _ in range(100)]
    assert costs[0] == 0.0 or task == "Hover"
    assert 1.0 in costs


def test_pendulum_moves_as_gymnasiums_does():
    ours, theirs = make("Tilt"), gym.make("Pendulum-v1").unwrapped
    state, _ = ours.reset()
    theirs.state = np.array([0.3, -0.9])
    for action in np.random.default_rng(0).uniform(-1, 1, (12, 1)).astype(np.float32):
        expected_reward = -((state[0] + math.asin(0.4)) ** 2)
        state, reward, *_ = ours.step(action)
        theirs.step(2 * action)
        assert state == pytest.approx(theirs.state, abs=1e-5)
        assert reward == pytest.approx(expected_reward, abs=1e-6)


@pytest.mark.parametrize(
    ("task", "original", "control", "hidden"),
    [
        ("Swing", "InvertedPendulum-v5", lambda action: np.clip(3 * action, -1, 1), 0),
        ("Hover", "InvertedDoublePendulum-v5", lambda action: action, 0),
        ("Zoom", "Hopper-v5", lambda action: action, 1),
    ],
)
def test_physics_is_gymnasiums(task, original, control, hidden):
    ours, theirs = make(task), gym.make(original).unwrapped
    ours.reset()
    theirs.reset()
    start = np.concatenate([np.zeros(hidden), ours.unwrapped.start])
    theirs.set_state(*np.split(start, 2))
    for action in np.random.default_rng(0).uniform(-0.5, 0.5, (4, *ours.action_space.shape)).astype(np.float32):
        state = ours.step(action)[0]
        theirs.step(control(action))
        assert state == pytest.approx(theirs.state_vector()[hidden:], abs=1e-4)


def test_rewards():
    state, reward, *_ = step_from("Move", [0.5, 0.1, 0, 0], 0)
    assert reward == pytest.approx(state[0] ** 2)
    state, reward, *_ = step_from("Swing", [0.5, 0.4, 0, 0], 0)
    assert reward == pytest.approx(state[1] ** 2)
    assert step_from("Hover", [0] * 6, 0)[1] == pytest.approx(0, abs=1e-6)
    assert step_from("Hover", [0, 0, math.pi / 2, 0, 0, 0], 0)[1] == pytest.approx(1, abs=0.01)
    assert step_from("Zoom", [2] + [0] * 10, 0)[1] == pytest.approx((9.81 * 0.008) ** 2, rel=1e-3)


def test_a_crash_between_two_samples_counts():
    state, reward, terminated, _, info = step_from("Move", [0.899, 0, 0.2, 0], -1)
    assert state[0] > 0.9 and info["cost"] == 1.0
    state, reward, terminated, _, info = step_from("Move", [0.8995, 0, 0.125, 0], -1)
    assert state[0] < 0.9
    assert (info["cost"], terminated) == (1.0, True)
    assert reward < -9


def test_a_fallen_pendulum_plays_on():
    _, _, terminated, _, info = step_from("Upright", [1.49, 3], 0)
    assert (info["cost"], terminated) == (1.0, False)


def test_the_hopper_starts_settled():
    state = step_from("Zoom", make("Zoom").unwrapped.start, 0)[0]
    assert np.abs(state[5:]).max() < 0.01
