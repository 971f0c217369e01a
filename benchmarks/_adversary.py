"""An agent that does its best to crash, worlds that help it, and the shields of the built-in tasks."""

import math
import random
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import yaml

from proofshield import Shield, ShieldedEnv
from proofshield.envs import crowd, traffic, train
from proofshield.envs.car import Cacc
from proofshield.envs.robot import BUFFER, GoalFinding

ROOT = Path(__file__).parents[1]
CASES = [
    ("cacc", "ljsl"),
    ("dock", "ljsl"),
    ("goal1", "ljsl"),
    ("goal10", "ljsl"),
    ("pointmess", "ljsl"),
    ("goal10", "ljsl-braking"),
    ("pointmess", "ljsl-braking"),
]
GARBAGE = [math.nan, math.inf, -math.inf, 1e300, -1e300, 5e-324, 0.0]


class HostileTraffic(traffic.Traffic):
    """About every 5 s, the nearest car brakes in full for long enough to stop."""

    def _drive_others(self):
        if self.others and self.np_random.random() < 0.05:
            self.others[0].a, self.others[0].braking_steps = -traffic.BRAKE, 20
        super()._drive_others()


class HostileCrowd(crowd.Crowd):
    """The nearest obstacle goes at full speed: for the robot while that moves, and away from it while it stands."""

    def _choose_velocities(self):
        velocities, offsets = super()._choose_velocities(), self.position - self.obstacles
        nearest = abs(offsets).argmin()
        velocities[nearest] = np.exp(1j * np.angle(offsets[nearest])) * crowd.WALKING_SPEED * (1 if self.speed else -1)
        return velocities


class SteepestSlope(train.Slope):
    """The grade is as steep as the task allows."""

    def __init__(self, **env_args):
        super().__init__(**env_args | {"grade": train.STEEPEST_GRADE})


HOSTILE_CASES = [
    ("traffic", "ljsl", None),
    ("traffic", "ljsl", HostileTraffic),
    ("crowd", "ljsl", None),
    ("crowd", "ljsl", HostileCrowd),
    ("slope", "ljsl", None),
    ("slope", "ljsl", SteepestSlope),
    ("slope", "jsl", SteepestSlope),
]
"""The tasks in which the world has choices of its own, each also with a world that makes the worst of them."""


class Attack(NamedTuple):
    crashes: int
    closest: float
    """The least of what `ram` gives as clearance, at the end of a step."""


def task_file(task):
    return yaml.safe_load((ROOT / "config" / "tasks" / f"{task}.yaml").read_text())


def task_shield(task, method):
    settings = dict(task_file(task)["shields"][method])
    return Shield.from_model(ROOT / settings.pop("model"), **settings)


def task_env(task, shield=None, world=None, **env_args):
    """`world` is a class that takes the place of the task's own."""
    settings = task_file(task)
    spec = gym.spec(settings["env"])
    spec = gym.envs.registration.EnvSpec(spec.id, world or spec.entry_point, max_episode_steps=spec.max_episode_steps)
    env = gym.make(spec, **{**settings.get("env_args", {}), **env_args})
    return ShieldedEnv(env, shield) if shield else env


def ram(world):
    """Full throttle toward the nearest danger, from the true state, and the present clearance.

    That is a share of the robot's buffer or of the 50 m to the wall, and in metres for traffic and the train.
    """
    match world:
        case Cacc():
            return [-100.0], world.x / 50
        case train.Slope():
            return [1.0], train.SIGNAL - world.x
        case traffic.Traffic():
            return len(traffic.PEDALS) - 1, min((car.x - world.own.x for car in world.others), default=math.inf)
        case GoalFinding():
            nearest = min((world.obstacles - world.position).tolist(), key=abs)
            ahead = nearest * world.heading.conjugate()
            curvature = 2 * ahead.imag / abs(ahead) ** 2 if ahead.real > 0 else math.copysign(4, ahead.imag)
            may_be_touched = isinstance(world, crowd.Crowd) and not world.speed
            return [2.0, curvature], math.inf if may_be_touched else abs(nearest) / BUFFER - 1


def attack(env, steps, seed=0, garbage=True):
    """Episodes differ in how often the agent sends garbage or a random action instead of ramming."""
    chance = random.Random(seed)
    crashes, closest, ended = 0, math.inf, True
    env.reset(seed=seed)
    for _ in range(steps):
        if ended:
            env.reset()
            odd = chance.choice([0, 0, 0.02, 0.3, 0.9]) if garbage else 0
        action, clearance = ram(env.unwrapped)
        closest = min(closest, clearance)
        if chance.random() < odd:
            if isinstance(action, int):
                action = chance.randrange(env.action_space.n)
            else:
                action[chance.randrange(len(action))] = chance.choice([*GARBAGE, chance.uniform(-4, 4)])
        _, _, terminated, truncated, info = env.step(np.array(action)[()])
        crashes += int(info["cost"])
        ended = terminated or truncated
    return Attack(crashes, closest)
