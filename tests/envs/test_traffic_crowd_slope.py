import cmath

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from proofshield.envs.crowd import comes_within
from proofshield.envs.traffic import Car, least_gap


def started(name, **attributes):
    env = gym.make(f"proofshield/{name}-v0").unwrapped
    env.reset(seed=0)
    vars(env).update(attributes)
    return env


@pytest.mark.parametrize(("name", "bad"), [("Traffic", 5), ("Crowd", [np.nan, 0]), ("Slope", [np.nan])])
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_check_env_rendering_and_bad_actions(name, bad):
    env = gym.make(f"proofshield/{name}-v0", render_mode="rgb_array").unwrapped
    check_env(env)
    env.reset(seed=0)
    first = env.render()
    for _ in range(3):
        env.step(4 if name == "Traffic" else env.action_space.high)
    assert first.dtype == np.uint8 and (first != env.render()).any()
    with pytest.raises(gym.error.InvalidAction):
        env.step(bad)


def sampled_way(speed, acceleration, times):
    speeds = np.maximum(speed + acceleration * times, 0)
    return np.append(0, np.cumsum((speeds[1:] + speeds[:-1]) / 2 * np.diff(times)))


def test_the_least_gap_against_dense_samples():
    times = np.linspace(0, 0.25, 1001)
    for v, a, vo, ao in np.random.default_rng(0).uniform([0, -6, 0, -6], [1.5, 2, 1.5, 2], (300, 4)):
        sampled = (1 + sampled_way(vo, ao, times) - sampled_way(v, a, times)).min()
        assert least_gap(Car(0, v, a), Car(1, vo, ao)) == pytest.approx(sampled, abs=1e-6)


@pytest.mark.parametrize(("gap", "cost"), [(0.0625 - 1e-9, 1), (0.0625 + 1e-9, 0)])
def test_a_car_that_touches_another_between_samples_has_crashed(gap, cost):
    env = started("Traffic", own=Car(0, 11), others=[ahead := Car(gap, 10)])
    _, _, terminated, _, info = env.step(0)
    assert ahead.x - env.own.x > 0.06 and info["cost"] == terminated == cost


def test_cars_brake_enter_and_leave_but_never_overlap():
    env, counts, numbers, hardest, before = started("Traffic"), set(), set(), 0, {}
    for _ in range(3000):
        state = env.step(0 if env.own.v > 11 or (env.others and env.others[0].x < env.own.x + 15) else 4)[-1]["state"]
        assert (np.diff(state["xo"]) > 4.5).all()
        speeds = dict(zip(state["obstacle_ids"], state["vo"], strict=True))
        assert not (speeds.keys() - before.keys()) & numbers
        hardest = max([hardest, *((before[car] - speeds[car]) / 0.25 for car in speeds.keys() & before.keys())])
        counts, numbers, before = counts | {len(speeds)}, numbers | speeds.keys(), speeds
    assert counts >= {1, 5} and max(counts) == 5 and len(numbers) > 30 and hardest == pytest.approx(6)


def test_the_crowds_crash_test_against_dense_samples():
    times, costs = np.linspace(0, 0.1, 2001), []
    env, random = started("Crowd"), np.random.default_rng(0)
    for v, a, curvature, distance, bearing, course in random.uniform(
        [0, -2, 0.2, 0.5, -2, 0], [2, 2, 4, 0.65, 2, 7], (300, 6)
    ):
        obstacle = cmath.rect(distance, bearing)
        vars(env).update(position=0j, heading=1 + 0j, speed=v**2, obstacles=np.array([obstacle]))
        env.velocities = np.array([cmath.rect(1, course)])
        info = env.step([a, curvature])[-1]
        walked = complex(*info["state"]["ox"], *info["state"]["oy"]) - obstacle
        path = 1j * (1 - np.exp(1j * curvature * sampled_way(v**2, a, times))) / curvature
        touches = (abs(path - obstacle - walked * times / 0.1) < 0.5) & (v**2 + a * times > 0)
        assert info["cost"] == touches.any() and abs(walked) == pytest.approx(0.1)
        costs.append(info["cost"])
    assert 50 < sum(costs) < 250


@pytest.mark.parametrize(("offset", "touches"), [(0.5 - 1e-9, True), (0.5 + 1e-9, False)])
def test_a_curve_that_grazes_where_its_chord_does_not(offset, touches):
    assert comes_within(0.5, lambda t: complex(t - 0.3, offset + (t - 0.3) ** 2), 1, 2) is touches


@pytest.mark.parametrize(("a", "cost"), [(-1, 0), (0, 0), (1e-6, 1)])
def test_to_be_walked_into_is_a_crash_only_for_a_robot_that_moves(a, cost):
    env = started("Crowd", obstacles=np.array([0.3 + 0j]), velocities=np.array([-1 + 0j]))
    info = env.step([a, 0])[-1]
    assert (info["cost"], info["state"]["t"]) == (cost, 0.1)


@pytest.mark.parametrize(("room", "cost"), [(-1e-9, 1), (1e-9, 0)])
def test_the_trains_crash_is_judged_by_its_true_position(room, cost):
    env = started("Slope", x=200 - 0.3**2 / (2 * (1 - 0.0981)) - room, v=0.3)
    _, reward, terminated, _, info = env.step([-1])
    assert info["cost"] == terminated == cost and reward == pytest.approx(1 - cost) and env.v == 0


def test_the_trains_sensors_have_the_stated_noise():
    env = started("Slope")
    states = [env.step([-1])[-1]["state"] for _ in range(2000)]
    for name, truth, deviation in ("x", 0, 0.1), ("v", 0, 0.02), ("w", 0.0981, 0.3):
        errors = (np.array([state[name] for state in states]) - truth) / deviation
        assert abs(errors.mean()) < 0.08 and errors.std() == pytest.approx(1, abs=0.06)
