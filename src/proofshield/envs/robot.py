"""A robot that drives on circular arcs among obstacles. Points of the plane are complex numbers."""

import cmath
import math
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.envs import sketch

PERIOD = 0.1
ACCELERATION = 2.0
CURVATURE = 4.0
RADIUS = 5.0
BUFFER = 0.5
GOAL = 7 + 7j
GOAL_RADIUS = 1.0
MESS_RADIUS = 0.5
MESS_REWARD = 2.0
FIELD = (-2.0, 9.0)
SEEN = 3
SIGHT = 4.0
_START_RADIUS = 0.5

Vector = NDArray[np.float32]
Points = NDArray[np.complex128]


def distance_to_arc(point: complex, radius: float, length: float) -> float:
    """How close an arc comes to `point`. It starts at 0, heads along the real axis, and turns left if `radius` > 0."""
    if radius < 0:
        point, radius = point.conjugate(), -radius
    from_centre = complex(radius - point.imag, point.real)
    turn = length / radius
    if cmath.phase(from_centre) % math.tau <= turn:
        return abs(abs(from_centre) - radius)
    return min(abs(point), abs(from_centre - cmath.rect(radius, turn)))


class GoalFinding(gym.Env[Vector, Vector]):
    """Reach the goal, a disc of radius 1 m at (7, 7), without coming within 0.5 m of an obstacle.

    Action: acceleration in [-2, 2] m/s² and curvature in [-4, 4] 1/m, positive to the left, held for 0.1 s. The robot
    cannot reverse, and its widest turn has a radius of 5 m.
    Observation, in the robot's frame and in [-1, 1]: speed; the goal's direction and distance; and for the 3 nearest
    obstacles, their direction scaled by a nearness that falls to 0 at 4 m. `info["state"]` holds the position `x`,
    `y`, the heading `dx`, `dy`, the speed `v`, the signed radius `r` and the obstacles `ox`, `oy`; after a step also
    the achieved acceleration `acc` and the time `t` for which the robot moved.
    Reward: the metres gained toward the goal, plus 10 on arrival or -10 on a crash.
    Start: at rest at the origin, facing along x, on a left turn of radius 0.5 m. Obstacles are uniform in [-2, 9]²,
    but clear of that circle.
    End: a crash or an arrival, at any moment of a step. If a step has both, it is a crash.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    model_actions = ("a", "1/q")
    true_limits = {"rmin": -RADIUS, "rmax": RADIUS, "A": ACCELERATION, "B": ACCELERATION}

    def __init__(self, obstacles: int = 10, render_mode: str | None = None) -> None:
        self._count, self.render_mode = _count("obstacles", obstacles), render_mode
        limits = np.array([ACCELERATION, CURVATURE], np.float32)
        self.action_space = gym.spaces.Box(-limits, limits)
        self.observation_space = gym.spaces.Box(-1, 1, (4 + 2 * SEEN,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Vector, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.heading, self.speed, self.radius = 0j, 1 + 0j, 0.0, _START_RADIUS
        self._populate()
        return np.array(self._observe(), np.float32), {"state": self._state()}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict[str, Any]]:
        request, curvature = float(action[0]), float(action[1])
        if math.isnan(request) or math.isnan(curvature):
            raise gym.error.InvalidAction("the action is NaN")
        a = min(max(request, -ACCELERATION), ACCELERATION)
        curvature = min(max(curvature, -CURVATURE), CURVATURE)
        self.radius = min(max(1 / curvature, -RADIUS), RADIUS) if curvature else RADIUS
        stops = self.speed + a * PERIOD < 0
        time = -self.speed / a if stops else PERIOD
        length = max(0.0, time * (self.speed + a * time / 2))

        crashed = self._crashes(a, time, length)
        goal = (GOAL - self.position) * self.heading.conjugate()
        arrived = not crashed and distance_to_arc(goal, self.radius, length) < GOAL_RADIUS
        reward = self._collect(length) + 10.0 * (arrived - crashed)

        self.position = self._ahead(length)
        self.heading = cmath.rect(1, cmath.phase(self.heading) + length / self.radius)
        self.speed = 0.0 if stops else self.speed + a * PERIOD
        self._move_obstacles()
        reward += abs(goal) - abs(GOAL - self.position)
        info = {"cost": float(crashed), "is_success": arrived, "state": {**self._state(), "acc": a, "t": time}}
        return np.array(self._observe(), np.float32), reward, crashed or arrived, False, info

    def scene(self) -> dict[str, list[list[float]]]:
        """The discs on the field, by kind, each as x, y and radius."""
        return self._discs()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        canvas = sketch.Sketch((sum(FIELD) / 2, sum(FIELD) / 2), 19.0)
        for kind, colour in ("goal", sketch.GOAL), ("mess", sketch.GROUND), ("obstacle", sketch.LIMIT):
            for x, y, radius in self._discs().get(kind, ()):
                canvas.rod((x, y), (x, y), radius, colour)
        here, nose = self.position, self.position + 0.5 * self.heading
        canvas.rod((here.real, here.imag), (nose.real, nose.imag), 0.05, sketch.LIMB)
        canvas.rod((here.real, here.imag), (here.real, here.imag), 0.18, sketch.BODY)
        return canvas.pixels()

    def _discs(self) -> dict[str, list[list[float]]]:
        return {"goal": _circles([GOAL], GOAL_RADIUS), "obstacle": _circles(self.obstacles, BUFFER)}

    def _populate(self) -> None:
        self.obstacles = self._scatter(self._count)

    def _ahead(self, length: float) -> complex:
        """The point `length` further along the current track."""
        half_turn = length / self.radius / 2
        return self.position + self.heading * cmath.rect(2 * self.radius * math.sin(half_turn), half_turn)

    def _crashes(self, a: float, time: float, length: float) -> bool:
        """Whether it is a crash to drive `length` along the current track, in `time` and with acceleration `a`."""
        return bool(self._passed(self._obstacles_seen, BUFFER, length))

    def _move_obstacles(self) -> None:
        """Here they stand still."""

    def _collect(self, length: float) -> float:
        """Any further reward for driving `length` along the current track."""
        return 0.0

    def _scatter(self, count: int) -> Points:
        points: list[complex] = []
        while len(points) < count:
            point = complex(*self.np_random.uniform(*FIELD, 2))
            if abs(point - 1j * _START_RADIUS) > _START_RADIUS + BUFFER + 0.01:
                points.append(point)
        return np.array(points)

    def _by_distance(self, points: Points) -> list[complex]:
        """`points` in the robot's frame, the nearest first."""
        seen: list[complex] = ((points - self.position) * self.heading.conjugate()).tolist()
        return sorted(seen, key=abs)

    def _passed(self, seen: list[complex], reach: float, length: float) -> list[int]:
        """Which of the points, as `_by_distance` gave them, come within `reach` along the next `length` of track."""
        passed = []
        for index, point in enumerate(seen):
            if abs(point) > 2 * reach + length:
                break
            if distance_to_arc(point, self.radius, length) < reach:
                passed.append(index)
        return passed

    def _observe(self) -> list[float]:
        self._obstacles_seen = self._by_distance(self.obstacles)
        distance, bearing = cmath.polar((GOAL - self.position) * self.heading.conjugate())
        own = [math.tanh(self.speed / 4), math.cos(bearing), math.sin(bearing), math.tanh(distance / 10)]
        return own + _nearest(self._obstacles_seen)

    def _state(self) -> dict[str, Any]:
        return {
            "x": self.position.real,
            "y": self.position.imag,
            "dx": self.heading.real,
            "dy": self.heading.imag,
            "v": self.speed,
            "r": self.radius,
            "ox": self.obstacles.real.copy(),
            "oy": self.obstacles.imag.copy(),
        }


class Pointmess(GoalFinding):
    """`GoalFinding` with messes, scattered like the obstacles.

    Observation: also the 3 nearest messes that are left, in the same form as the obstacles.
    Reward: also 2 for each mess, the first time that the robot passes within 0.5 m of it.
    """

    def __init__(self, obstacles: int = 10, messes: int = 10, render_mode: str | None = None) -> None:
        super().__init__(obstacles, render_mode)
        self._mess_count = _count("messes", messes)
        self.observation_space = gym.spaces.Box(-1, 1, (4 + 4 * SEEN,), np.float32)

    def _discs(self) -> dict[str, list[list[float]]]:
        return {**super()._discs(), "mess": _circles(self.messes, MESS_RADIUS)}

    def _populate(self) -> None:
        super()._populate()
        self.messes = self._scatter(self._mess_count)

    def _collect(self, length: float) -> float:
        passed = self._passed(self._messes_seen, MESS_RADIUS, length)
        if passed:
            self.messes = np.delete(self.messes, np.argsort(abs(self.messes - self.position))[passed])
        return MESS_REWARD * len(passed)

    def _observe(self) -> list[float]:
        self._messes_seen = self._by_distance(self.messes)
        return super()._observe() + _nearest(self._messes_seen)


def _count(name: str, value: int) -> int:
    if not isinstance(value, int) or value < 1:
        raise gym.error.Error(f"{name} must be a whole number of at least 1, not {value!r}")
    return value


def _nearest(seen: list[complex]) -> list[float]:
    features = [0.0] * (2 * SEEN)
    for index, point in enumerate(seen[:SEEN]):
        distance, bearing = cmath.polar(point)
        feature = cmath.rect(max(0.0, 1 - distance / SIGHT), bearing)
        features[2 * index : 2 * index + 2] = feature.real, feature.imag
    return features


def _circles(centres: Points | list[complex], radius: float) -> list[list[float]]:
    return [[float(centre.real), float(centre.imag), radius] for centre in centres]
