import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.integrate import solve_ivp

from proofshield.envs.robot import distance_to_arc

NAMES = ["CACC", "Dock", "GoalFinding", "Pointmess"]


def started(name, **attributes):
    env = gym.make(f"proofshield/{name}-v0").unwrapped
    env.reset(seed=0)
    vars(env).update(attributes)
    env._observe()
    return env


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", NAMES)
def test_check_env_rendering_and_nan(name):
    env = gym.make(f"proofshield/{name}-v0", render_mode="rgb_array").unwrapped
    check_env(env)
    env.reset(seed=0)
    first = env.render()
    for _ in range(6):
        env.step(env.action_space.high)
    assert first.dtype == np.uint8 and (first != env.render()).any()
    with pytest.raises(gym.error.InvalidAction):
        env.step(np.full(env.action_space.shape, np.nan))


@pytest.mark.parametrize(("x", "cost"), [(0.125, 0), (math.nextafter(0.125, 0), 1)])
def test_a_car_that_dips_behind_the_wall_between_samples_has_crashed(x, cost):
    _, _, terminated, _, info = started("CACC", x=x, v=-5.0).step(np.float32([100]))
    assert info["state"]["x"] > 0.1 and info["cost"] == terminated == cost


def test_leaving_the_road_is_no_crash():
    _, reward, terminated, _, info = started("CACC", x=99.9, v=5.0).step(np.float32([0]))
    assert (reward, terminated, info["cost"]) == (0, True, 0)


def test_dock_pays_for_nearness():
    assert started("Dock").step(np.float32([0]))[1] == pytest.approx(math.exp(-5))


def test_the_robot_follows_its_differential_equation():
    def rates(_, y, a, r):
        return [y[4] * y[2], y[4] * y[3], -y[4] * y[3] / r, y[4] * y[2] / r, a]

    env, random, names = started("GoalFinding"), np.random.default_rng(0), ["x", "y", "dx", "dy", "v"]
    state = env.reset(seed=0)[1]["state"]
    for a, curvature in random.uniform([-2, -1], [2, 1], (80, 2)).astype(np.float32).tolist():
        time, radius = min(0.1, -state["v"] / a) if a < 0 else 0.1, np.clip(1 / curvature, -5, 5)
        path = solve_ivp(rates, (0, time), [state[n] for n in names], args=(a, radius), rtol=1e-10, atol=1e-12)
        state = env.step([a, curvature])[-1]["state"]
        assert [state[name] for name in [*names, "t", "r"]] == pytest.approx([*path.y[:, -1], time, radius], abs=1e-8)


def test_distance_to_an_arc_against_dense_samples():
    for x, y, radius, length in np.random.default_rng(0).uniform([-3, -3, -2, 0], [3, 3, 2, 8], (300, 4)):
        angles = np.linspace(0, length / radius, 4001)
        sampled = np.hypot(radius * np.sin(angles) - x, radius * (1 - np.cos(angles)) - y).min()
        assert -1e-12 <= sampled - distance_to_arc(complex(x, y), radius, length) <= 1e-3


@pytest.mark.parametrize(("offset", "cost"), [(0.5 - 1e-9, 1), (0.5 + 1e-9, 0)])
def test_a_robot_that_grazes_an_obstacle_between_samples_has_crashed(offset, cost):
    obstacle = 5j - 1j * (5 + offset) * np.exp(0.1j)
    env = started("GoalFinding", speed=10.0, obstacles=np.array([obstacle, 9 + 9j]))
    _, reward, terminated, _, info = env.step(np.float32([0, 0]))
    assert min(abs(obstacle), abs(obstacle - env.position)) > 0.7
    assert info["cost"] == terminated == cost == (reward < -5)


def test_arrival():
    _, reward, terminated, _, info = started("GoalFinding", position=5.9 + 7j, speed=2.0).step(np.float32([0, 0]))
    assert terminated and info["is_success"] and reward == pytest.approx(10.2, abs=0.01)


def test_each_mess_pays_once():
    env = started("Pointmess", speed=1.0, messes=np.array([8 + 0j, 0.55 + 0j, -5 + 0j]), obstacles=np.array([9j]))
    rewards = [env.step(np.float32([0, 0]))[1] for _ in range(4)]
    assert [round(reward) for reward in rewards] == [2, 0, 0, 0] and env.messes.tolist() == [8, -5]
