"""A car in one lane of a busy road."""

from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.envs import sketch
from proofshield.envs.straight import travel

PERIOD = 0.25
BRAKE = 6.0
THRUST = 2.0
PEDALS = (-BRAKE, -2.0, 0.0, 1.0, THRUST)
SPEED_LIMIT = 25.0
CAR_LENGTH = 4.5
CRASH_PENALTY = 10.0
_START_SPEED = 15.0
_CRUISING_SPEEDS = (12.0, SPEED_LIMIT)
_ENTRY_GAPS = (2.0, 100.0)
_BRAKING_STEPS = (2, 20)
_STANDSTILL_GAP = 1.0
_BRAKES, _LEAVES, _ENTERS = 0.01, 0.01, 0.06
"""Chances in one step: that a given car begins to brake, that it leaves the lane, and that a new one tries to enter."""
_SEEN = 2
_SIGHT = 100.0

Vector = NDArray[np.float32]


@dataclass
class Car:
    x: float
    """The rear bumper of a car ahead, or the front bumper of ours."""
    v: float
    a: float = 0.0
    number: int = 0
    cruising_speed: float = SPEED_LIMIT
    braking_steps: int = 0

    def after(self, time: float) -> tuple[float, float]:
        way, speed = travel(self.v, self.a, time)
        return self.x + way, speed


def least_gap(behind: Car, ahead: Car) -> float:
    """Over one step. The gap can stop shrinking only at the step's end, or where the two speeds become equal."""
    times = [0.0, PERIOD]
    if behind.a != ahead.a:
        times.append(min(max((ahead.v - behind.v) / (behind.a - ahead.a), 0.0), PERIOD))
    return min(ahead.after(time)[0] - behind.after(time)[0] for time in times)


class Traffic(gym.Env[Vector, np.int64]):
    """Drive at the speed limit of 25 m/s, behind up to `cars` others that brake at will, enter the lane and leave it.

    Action: one of the accelerations -6, -2, 0, 1 and 2 m/s², held for 0.25 s. No car can reverse.
    Observation: our speed / 25; and for the 2 nearest cars, a nearness that falls from 1 to 0 at 100 m and their speed
    relative to ours, in tens of m/s. `info["state"]` holds our front bumper `x` and speed `v`, the others' rear bumpers
    `xo`, speeds `vo` and `obstacle_ids`, and after a step its length `t`. It does not hold their accelerations.
    Reward: 1 - |v / 25 - 1| for each step, or -10 for a crash.
    Others: each cruises at 12 to 25 m/s, and about every 25 s brakes with 3 to 6 m/s² for up to 5 s. It stays for about
    25 s. About every 4 s a car tries to enter, 2 to 100 m ahead of ours, and does if whoever follows could still stop.
    Start: at 15 m/s, after `cars` such tries.
    End: to touch a car at any moment of a step is a crash.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    model_actions = tuple({"a": pedal} for pedal in PEDALS)

    def __init__(self, cars: int = 5, render_mode: str | None = None) -> None:
        if not isinstance(cars, int) or cars < 1:
            raise gym.error.Error(f"cars must be a whole number of at least 1, not {cars!r}")
        self._most, self.render_mode = cars, render_mode
        self.action_space = gym.spaces.Discrete(len(PEDALS))
        self.observation_space = gym.spaces.Box(-3, 3, (1 + 2 * _SEEN,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self.own, self._entered = Car(0.0, _START_SPEED), 0
        self.others: list[Car] = []
        """The nearest first."""
        for _ in range(self._most):
            self._try_to_enter()
        return self._observe(), {"state": self._state()}

    def step(self, action: np.int64) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(PEDALS):
            raise gym.error.InvalidAction(f"the action must be a whole number from 0 to {len(PEDALS) - 1}")
        self.own.a = PEDALS[int(action)]
        self._drive_others()
        crashed = any(least_gap(self.own, car) <= 0 for car in self.others)
        for car in self.own, *self.others:
            car.x, car.v = car.after(PERIOD)
        if not crashed:
            self._change_lanes()
        reward = -CRASH_PENALTY if crashed else 1 - abs(self.own.v / SPEED_LIMIT - 1)
        return self._observe(), reward, crashed, False, {"cost": float(crashed), "state": self._state() | {"t": PERIOD}}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        front = self.own.x
        canvas = sketch.Sketch((front + 42, 0.0), 100.0)
        for dash in range(int(front // 12) - 1, int(front // 12) + 9):
            canvas.rod((12 * dash, 3), (12 * dash + 4, 3), 0.15, sketch.GROUND)
        canvas.rod((front - 10, -3), (front + 100, -3), 0.15, sketch.GROUND)
        rears = [(car.x, sketch.LIMIT if car.a < 0 else sketch.LIMB) for car in self.others]
        for rear, colour in (*rears, (front - CAR_LENGTH, sketch.BODY)):
            canvas.rod((rear + 1.2, 0), (rear + CAR_LENGTH - 1.2, 0), 1.2, colour)
        return canvas.pixels()

    def _drive_others(self) -> None:
        random = self.np_random
        for car, ahead in zip_longest(self.others, self.others[1:]):
            if car.braking_steps:
                car.braking_steps -= 1
            elif random.random() < _BRAKES:
                car.a, car.braking_steps = -random.uniform(BRAKE / 2, BRAKE), int(random.integers(*_BRAKING_STEPS))
            else:
                car.a = min(max(car.cruising_speed - car.v, -THRUST), THRUST)
            rear, speed = car.after(PERIOD)
            if ahead and not _can_follow(rear + CAR_LENGTH, speed, ahead.x, ahead.v):
                car.a = -BRAKE

    def _change_lanes(self) -> None:
        self.others = [car for car in self.others if self.np_random.random() >= _LEAVES]
        if len(self.others) < self._most and self.np_random.random() < _ENTERS:
            self._try_to_enter()

    def _try_to_enter(self) -> None:
        x, v = self.own.x + self.np_random.uniform(*_ENTRY_GAPS), self.np_random.uniform(*_CRUISING_SPEEDS)
        lane = sorted([*self.others, Car(x, v, number=self._entered, cruising_speed=v)], key=lambda car: car.x)
        if _can_follow(self.own.x, self.own.v, x, v) and all(
            _can_follow(car.x + CAR_LENGTH, car.v, ahead.x, ahead.v)
            for car, ahead in pairwise(lane)
            if self._entered in (car.number, ahead.number)
        ):
            self.others, self._entered = lane, self._entered + 1

    def _observe(self) -> Vector:
        own, features = self.own, np.zeros(1 + 2 * _SEEN, np.float32)
        features[0] = own.v / SPEED_LIMIT
        for index, car in enumerate(self.others[:_SEEN]):
            if car.x - own.x < _SIGHT:
                features[1 + 2 * index : 3 + 2 * index] = 1 - (car.x - own.x) / _SIGHT, (car.v - own.v) / 10
        return features.clip(-3, 3)

    def _state(self) -> dict[str, Any]:
        return {
            "x": self.own.x,
            "v": self.own.v,
            "xo": np.array([car.x for car in self.others]),
            "vo": np.array([car.v for car in self.others]),
            "obstacle_ids": np.array([car.number for car in self.others], int),
        }


def _can_follow(front: float, speed: float, rear_ahead: float, speed_ahead: float) -> bool:
    """The rule of the road: a car can stop behind the one ahead, however hard that one brakes."""
    return rear_ahead - front > _STANDSTILL_GAP + max(0.0, speed**2 - speed_ahead**2) / (2 * BRAKE)
