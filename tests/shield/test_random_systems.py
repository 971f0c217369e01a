"""A hostile agent on random proved models, under every mix of errors, noise, obstacles, learning and wrapper.

An unsafe state or a false alarm fails it. For a longer hunt: python -m tests.shield.test_random_systems MINUTES [SEED]
"""

import copy
import itertools
import math
import pickle
import random
import re
import sys
import time
import traceback
import warnings
from collections import Counter
from fractions import Fraction as F

import gymnasium as gym
import numpy as np
import pytest

from proofshield import ProofError, Shield, ShieldedEnv, ShieldedVectorEnv, ShieldError
from tests.shield.models import proved
from tests.shield.random_systems import Car, Oven, Tank
from tests.shield.real_world_systems import Convoy, Fog, Hill

SYSTEMS = [Tank, Car, Tank, Oven, Tank, Car, Tank, Tank, Convoy, Hill, Fog, Hill, Convoy]
INTERFACES = ["calls", "box", "vector", "discrete"]
REFUSALS = "cannot be computed from inexact readings|the fallback lies outside the action space"
"""What may be said before the first step."""


class World(gym.Env):
    """A system behind an actuator that may round, and sensors that are as wrong as they may be."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, system, seed, action_space, reading, errors, noise):
        self.system, self.action_space, self.reading, self.errors = copy.deepcopy(system), action_space, reading, errors
        self.rng = self.system.rng = random.Random(seed)
        self.noise, self.closest = noise, math.inf

    def reset(self, *, seed=None, options=None):
        self.steps, self.rounds, self.bias = 0, self.rng.choice([0, 0.5, 1]), self.rng.choice([0, 0.5, 1])
        return np.float32([0]), self.sense(self.system.reset())

    def step(self, action):
        if isinstance(self.action_space, gym.spaces.Discrete):
            applied = self.system.table[action]
        else:
            applied = np.float32(action[0]) if self.rng.random() < self.rounds else action[0]
        info = self.sense(self.system.step(F(float(applied))))
        self.closest, self.steps = min(self.closest, self.system.clearance()), self.steps + 1
        assert self.closest >= 0, f"unsafe by {float(-self.closest)} of the room"
        return np.float32([0]), 0.0, False, self.steps == 40, info

    def sense(self, state):
        def read(name, value):
            value += F(self.errors.get(name, 0)) * (1 if self.rng.random() < self.bias else -1)
            value += F(self.rng.gauss(0, self.noise[name])) if name in self.noise else 0
            return int(value) if value == int(value) else self.reading(value)

        told = {name: value for name, value in state.items() if name not in self.system.hidden}
        arrays = {name: np.array([read(name, each) for each in v]) for name, v in told.items() if isinstance(v, list)}
        return {"state": arrays | {name: read(name, value) for name, value in told.items() if name not in arrays}}


class Calls:
    """The shield's own methods, in the shape of a wrapper."""

    def __init__(self, world, shield):
        self.unwrapped, self.shield = world, shield.copy()

    def reset(self):
        self.state = self.unwrapped.reset()[1]["state"]
        self.shield.reset(self.state)

    def step(self, proposal):
        action = self.shield.filter(self.state, {"u": proposal[0]})
        result = self.unwrapped.step([action["u"]])
        self.shield.observe(self.state, action, result[-1]["state"])
        self.state = result[-1]["state"]
        return result


def hostile(rng, system, space):
    """Proposals that come in streaks."""
    while True:
        size = rng.choice([1e300, 1e3 * system.scale, system.scale * rng.random(), *system.table])
        value = rng.choice([size, size, size, -size, math.nan, math.inf])
        with np.errstate(over="ignore"):
            proposal = rng.randrange(space.n) if isinstance(space, gym.spaces.Discrete) else space.dtype.type([value])
        yield from [proposal] * rng.choice([1, 3, 10, 40])


def attack(system, theorem, seed, steps):
    """One setting. Returns the interface and the least clearance, or raises."""
    rng = random.Random(seed)
    interface = rng.choice(INTERFACES)
    sizes = {"x": system.width, "ox": system.width, "m": system.width, "f": system.scale, "v": 1, "ov": 1}
    errors = {name: size * rng.choice([1e-5, 1e-3, 0.02]) for name, size in sizes.items() if rng.random() < 0.25}
    errors = {name: error for name, error in errors.items() if name in measured(theorem, system)}
    noise = {name: errors.pop(name) / 4 for name in list(errors) if rng.random() < 0.4}
    space = gym.spaces.Box(-50 * system.scale, 50 * system.scale, (1,), rng.choice([np.float32, np.float64]))
    actions = None
    if interface == "discrete":
        space, actions = gym.spaces.Discrete(len(system.table)), [{"u": u} for u in system.table]
    shield = Shield(theorem, system.values, sensor_error=errors, noise=noise, risk=1e-9)
    reading = rng.choice([float, np.float32])
    worlds = [World(system, f"{seed} {index}", space, reading, errors, noise) for index in range(2)]

    if interface == "vector":
        env = ShieldedVectorEnv(gym.vector.SyncVectorEnv([lambda world=world: world for world in worlds]), shield)
    else:
        env = Calls(worlds[0], shield) if interface == "calls" else ShieldedEnv(worlds[0], shield, actions)
    env.reset()
    for step, proposal in enumerate(itertools.islice(hostile(rng, system, space), steps)):
        if interface == "vector":
            env.step(np.array([proposal, -proposal]))
        elif env.step(proposal)[3]:
            env.reset()
        if step % 97 == 0:
            env = copy.deepcopy(env) if interface == "vector" else pickle.loads(pickle.dumps(env))
    for learner in env.shields if interface == "vector" else [env.shield]:
        assert system.is_borne_out(learner), "it learned too much"
    return interface, min(world.closest for world in getattr(env.unwrapped, "envs", [env.unwrapped]))


def measured(theorem, system):
    is_sensed = "f:=*" in system.text or "f:=G" in system.text
    return ({"x", "v", "m"} & set(system.reset()) | {*theorem.for_each, *["f"] * is_sensed}) - {*system.hidden}


def hunt(seed, settings, steps):
    """What came of each setting of one random system."""
    system, tally = SYSTEMS[seed % len(SYSTEMS)](seed), Counter()
    try:
        theorem = proved(system.text, system.values, system.for_each, system.hidden).theorem
    except ProofError:
        return Counter(unproved=1)
    for setting in range(settings):
        try:
            with warnings.catch_warnings(record=True, action="always") as warned:
                interface, closest = attack(system, theorem, f"{seed} {setting}", steps)
        except Exception as error:
            foretold = any("with no allowed action" in str(each.message) for each in warned)
            refusals = REFUSALS + "|no action is allowed" * foretold
            if not (isinstance(error, ShieldError) and re.search(refusals, str(error))):
                error.add_note(f"setting {setting} of system {seed}, with {system.values}:\n{system.text}")
                raise
            tally["refused"] += 1
        else:
            tally.update([interface, "ran", *["came close"] * (closest < 0.05)])
    return tally


@pytest.mark.parametrize("seeds", [range(4), range(4, 8), range(8, 11)])
def test_nothing_unsafe_gets_through_and_no_alarm_is_false(seeds):
    tally = sum((hunt(seed, settings=3, steps=400) for seed in seeds), Counter())
    assert tally["ran"] >= 6 and tally["came close"] >= 3, tally


if __name__ == "__main__":
    end, total = time.monotonic() + 60 * float(sys.argv[1]), Counter()
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(int([*sys.argv, 100][2]))):
        try:
            total += hunt(seed, settings=6, steps=1500) + Counter(systems=1)
        except Exception:
            total["failed"] += 1
            traceback.print_exc(limit=-1)
    print(dict(total))
    sys.exit(total["failed"] > 0)
