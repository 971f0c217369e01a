"""An agent that does its best to crash, and the shields of the built-in tasks."""

import math
import random
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import yaml

from proofshield import Shield, ShieldedEnv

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


class Attack(NamedTuple):
    crashes: int
    closest: float
    """The least clearance at the end of a step, as a share of the buffer or of the car's 50 m."""


def task_file(task):
    return yaml.safe_load((ROOT / "config" / "tasks" / f"{task}.yaml").read_text())


def task_shield(task, method):
    settings = task_file(task)["shields"][method]
    return Shield.from_model(ROOT / settings["model"], settings["values"], for_each=settings.get("for_each", ()))


def task_env(task, shield=None, **env_args):
    settings = task_file(task)
    env = gym.make(settings["env"], **{**settings.get("env_args", {}), **env_args})
    return ShieldedEnv(env, shield) if shield else env


def ram(state):
    """Full throttle toward the wall or on the arc through the nearest obstacle, and the present clearance."""
    if "ox" not in state:
        return [-100.0], state["x"] / 50
    here = complex(state["x"], state["y"])
    nearest = min([obstacle - here for obstacle in map(complex, state["ox"].tolist(), state["oy"].tolist())], key=abs)
    ahead = nearest * complex(state["dx"], -state["dy"])
    curvature = 2 * ahead.imag / abs(ahead) ** 2 if ahead.real > 0 else math.copysign(4, ahead.imag)
    return [2.0, curvature], abs(nearest) / 0.5 - 1


def attack(env, steps, seed=0, garbage=True):
    """Episodes differ in how often the agent sends garbage or a random action instead of ramming."""
    chance = random.Random(seed)
    crashes, closest, ended = 0, math.inf, True
    env.reset(seed=seed)
    for _ in range(steps):
        if ended:
            info, odd = env.reset()[1], chance.choice([0, 0, 0.02, 0.3, 0.9]) if garbage else 0
        action, clearance = ram(info["state"])
        closest = min(closest, clearance)
        if chance.random() < odd:
            action[chance.randrange(len(action))] = chance.choice([*GARBAGE, chance.uniform(-4, 4)])
        _, _, terminated, truncated, info = env.step(np.array(action))
        crashes += int(info["cost"])
        ended = terminated or truncated
    return Attack(crashes, closest)
