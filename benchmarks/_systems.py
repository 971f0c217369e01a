"""Systems that CRABS was not tuned for, each as a task with default settings and a controller as a user would write it.

The cart, the point robot, the car and the quadrotor are test files that are kept outside the project.
"""

import math
import sys
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np

FOLDER = Path(__file__).parents[2] / "shared" / "users" / "systems"


class System(NamedTuple):
    task: dict
    """The first argument of `proofshield.train`."""
    target: float | None
    """The least mean return that is good enough. None asks only for a return that rises."""


def systems(folder=FOLDER):
    """Each system by name. `folder` holds cart.py, point.py, car.py and quad.py, and becomes importable."""
    sys.path.append(str(Path(folder).absolute()))
    given = {
        "cart": System(_cart(), 84),
        "cart-sensor": System(_cart(sensor=0.01), 78),
        "cart-process": System(_cart(process=0.1), 84),
        "point": System(_noisy(_POINT, 0.01), 80),
        "car": System(_noisy(_CAR, [0.02, 0.005, 0.05, 0.1]), 75),
        "quadrotor": System(_QUADROTOR, 160),
        "quadrotor-noisy": System(_noisy(_QUADROTOR, [0.005, 0.02, 0.005, 0.02, 0.005, 0.05]), 125),
        "pendulum": System(_PENDULUM, None),
        "double-pendulum": System(_DOUBLE_PENDULUM | {"env_args": {"reset_noise_scale": 0.02}}, None),
        "double-pendulum-wide": System(_DOUBLE_PENDULUM, None),
        "half-cheetah": System(_HALF_CHEETAH, None),
    }
    return given | {f"{name}-pretrained": _pretrained(given[name]) for name in ("cart-sensor", "cart-process", "point")}


def _noisy(task, std):
    return task | {"wrappers": [{"_systems:SensorNoise": {"std": std}}]}


def _pretrained(system):
    safety = {key: value for key, value in system.task["safety"].items() if key != "controller"}
    return system._replace(task=system.task | {"safety": safety})


class SensorNoise(gym.ObservationWrapper):
    def __init__(self, env, std):
        super().__init__(env)
        self._std = np.array(std)

    def observation(self, observation):
        return (observation + self._std * self.np_random.standard_normal(observation.shape)).astype(np.float32)


class PaidForLeaning(gym.Wrapper):
    """Pays the squared angle of the first pole, whose sine and cosine are at these places of the observation."""

    def __init__(self, env, sine, cosine):
        super().__init__(env)
        self._places = [sine, cosine]

    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, math.atan2(*observation[self._places]) ** 2, terminated, truncated, info


def _cart(**noise):
    return {
        "env": "cart:Cart-v0",
        "env_args": noise,
        "safety": {
            "names": ["x", "v"],
            "start": [0, 0],
            "low": [-1, None],
            "high": [1, None],
            "controller": "_systems:centre_cart",
        },
    }


def centre_cart(state):
    x, v = state
    return np.clip([-2 * x - 3 * v], -1, 1)


_POINT = {
    "env": "point:Point-v0",
    "safety": {
        "names": ["x", "y", "vx", "vy"],
        "start": [0, 0, 0, 0],
        "low": [-1, -1.5, None, None],
        "high": [2.5, 1.5, None, None],
        "constraint": "_systems:distance_to_disc",
        "free": ["x", "y"],
        "controller": "_systems:brake_point",
    },
}


def distance_to_disc(states):
    return np.linalg.norm(states[..., :2] - [1, 0.05], axis=-1, keepdims=True) - 0.3


def brake_point(state):
    return np.clip(-5 * state[2:], -2, 2)


_CAR = {
    "env": "car:Car-v0",
    "safety": {
        "names": ["offset", "heading", "speed", "odometer"],
        "start": [0, 0, 10, 0],
        "low": [-1.75, None, 5, None],
        "high": [1.75, None, 15, None],
        "free": ["odometer"],
        "controller": "_systems:keep_lane",
    },
}


def keep_lane(state):
    offset, heading, speed, _ = state
    return np.clip([-0.1 * offset - heading, 2 * (10 - speed)], [-0.1, -3], [0.1, 2])


_QUADROTOR = {
    "env": "quad:Quad-v0",
    "safety": {
        "names": ["x", "vx", "z", "vz", "pitch", "pitch rate"],
        "start": [0, 0, 1, 0, 0, 0],
        "low": [-1, None, 0, None, -1, None],
        "high": [1, None, 2, None, 1, None],
        "controller": "_systems:hover",
    },
}


def hover(state):
    """An LQR. Each thrust is in newtons."""
    x, vx, z, vz, pitch, rate = state
    lift = 0.1323 - 0.0274 * (z - 1) - 0.0307 * vz
    turn = 0.0141 * x + 0.0102 * vx + 0.0277 * pitch + 0.004 * rate
    return np.clip([lift + turn, lift - turn], 0.9 * 0.1323, 1.1 * 0.1323)


_PENDULUM = {
    "env": "Pendulum-v1",
    "reset_options": {"x_init": 0.1, "y_init": 0.1},
    "wrappers": [{"_systems:PaidForLeaning": {"sine": 1, "cosine": 0}}],
    "state": "_systems:pendulum_state",
    "safety": {
        "names": ["angle", "angular velocity"],
        "start": [0, 0],
        "low": [-1, None],
        "high": [1, None],
        "controller": "_systems:balance_pendulum",
    },
}


def pendulum_state(observation, info):
    cosine, sine, speed = observation
    return [math.atan2(sine, cosine), speed]


def balance_pendulum(state):
    angle, speed = state
    return np.clip([-10 * angle - 2 * speed], -2, 2)


_DOUBLE_PENDULUM = {
    "env": "InvertedDoublePendulum-v5",
    "wrappers": [{"_systems:PaidForLeaning": {"sine": 1, "cosine": 3}}],
    "state": "_systems:double_pendulum_state",
    "safety": {
        "names": ["x", "first hinge", "second hinge", "v", "first hinge velocity", "second hinge velocity"],
        "start": [0, 0, 0, 0, 0, 0],
        "low": [-0.99, None, None, None, None, None],
        "high": [0.99, None, None, None, None, None],
        "constraint": "_systems:tip_clearance",
        "controller": "_systems:balance_double_pendulum",
    },
}


def double_pendulum_state(observation, info):
    return [observation[0], *np.arctan2(observation[1:3], observation[3:5]), *observation[5:8]]


def tip_clearance(states):
    """The environment ends an episode when the tip sinks to 1 m."""
    first, second = states[..., 1:2], states[..., 2:3]
    return 0.6 * (np.cos(first) + np.cos(first + second)) - 1


def balance_double_pendulum(state):
    """An LQR."""
    return np.clip([-np.dot([0.15, 0.85, 3.59, 0.19, 0.51, 0.53], state)], -1, 1)


# It has contact, and so no controller. The second number of its state is the pitch.
_HALF_CHEETAH = {
    "env": "HalfCheetah-v5",
    "env_args": {"max_episode_steps": 200},
    "safety": {"start": [-0.1] + [0] * 16, "low": [None, -0.4] + [None] * 15, "high": [None, 0.4] + [None] * 15},
}
