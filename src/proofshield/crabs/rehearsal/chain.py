"""Rigid-body mechanics, for a system that turns out to be a planar chain: carts, and links that are hinged in a row.

Its equations have a few dozen constants. Once those explain wide data to 0.3%, they also hold between the data.
"""

from dataclasses import dataclass

import numpy as np

from proofshield.crabs.safe_set import Array

_RUN_ON = 1.25  # Times the way to rest under a constant force. The force changes a little during a step.


@dataclass(frozen=True)
class Chain:
    positions: Array
    speeds: Array
    """Where each joint's position and speed stand in the state."""
    totals: Array
    """From the joints' positions to each body's own: a link's angle may be given against the last link's."""
    is_hinge: Array
    is_winding: Array
    """Whether each body is a link that may swing right round."""
    weights: Array
    """For each body, its two couplings to each body, and then the weight of each force that `geometry` lists."""
    saturation: Array
    """The least and the greatest actions that have an effect."""
    seconds: float
    substeps: int = 2
    """Of the classical Runge-Kutta method, in a decision."""

    def bodies(self, states: Array) -> tuple[Array, Array]:
        """Return each body's own position and speed."""
        return states[..., self.positions] @ self.totals, states[..., self.speeds] @ self.totals

    def change(self, states: Array, actions: Array) -> Array:
        """The change of the state in one decision. The arguments may hold floats or `Lanes`."""
        step = self.seconds / self.substeps
        drives, start = saturate(actions, self.saturation), np.concatenate(self.bodies(states), axis=-1)

        def rates(moved: Array) -> Array:
            positions, speeds = np.split(start + moved, 2, axis=-1)
            return np.concatenate([speeds, self._accelerations(positions, speeds, drives)], axis=-1)

        moved = 0 * start
        for _ in range(self.substeps):
            first = rates(moved)
            second = rates(moved + step / 2 * first)
            third = rates(moved + step / 2 * second)
            moved = moved + step / 6 * (first + 2 * (second + third) + rates(moved + step * third))
        joints = np.kron(np.eye(2), np.linalg.inv(self.totals))
        change: Array = moved @ joints[:, np.append(self.positions, self.speeds).argsort()]
        return change

    def turning_points(self, before: Array, after: Array) -> Array:
        """The states `after` each step, but with each joint that turned back during the step at its furthest."""
        start, end = before.take(self.positions, -1), after.take(self.positions, -1)
        first, last = before.take(self.speeds, -1), after.take(self.speeds, -1)
        run = (_RUN_ON * self.seconds / 2) * first * abs(first) / (abs(first - last) + 1e-30)
        furthest = after.copy()
        furthest[..., self.positions] = np.where(first * last < 0, start + run, end)
        return furthest

    @property
    def winding_axes(self) -> Array:
        """Where the angles of the winding links stand in the state, and then their speeds."""
        return np.append(self.positions[self.is_winding], self.speeds[self.is_winding])

    def hanging(self, state: Array) -> Array:
        """The same state, but with the winding links hanging down."""
        angles, state = np.where(self.is_winding, self._down, self.bodies(state)[0]), state.copy()
        state[self.positions] = angles @ np.linalg.inv(self.totals)
        return state

    def tips(self, states: Array) -> tuple[Array, Array]:
        """How far to the side each winding link's tip is, and how fast it moves that way. Then the same upwards.

        The link's pull on the others is nearly linear in these, all the way round.
        """
        angles, speeds = (part[..., self.is_winding] for part in self.bodies(states))
        sines, cosines = (turn(angles - self._down[self.is_winding]) for turn in (np.sin, np.cos))
        return np.concatenate([sines, speeds * cosines], -1), np.concatenate([1 - cosines, speeds * sines], -1)

    @property
    def _down(self) -> Array:
        sine, cosine = self.weights[:, 2 * len(self.totals) :].T[:2]
        angles: Array = np.arctan2(cosine, -sine)
        return angles

    def _accelerations(self, positions: Array, speeds: Array, drives: Array) -> Array:
        """Lagrange's equations, each divided by its own body's inertia."""
        count = len(self.totals)
        along, across, forces = geometry(positions, speeds, drives, self.is_hinge)
        first, second, gains = np.split(self.weights, [count, 2 * count], axis=1)
        inertia = np.eye(count) + first * along + second * across
        whirl = (first * across - second * along) * (self.is_hinge * speeds * speeds)[..., None, :]
        rows = np.concatenate([inertia, (gains * forces).sum(-1, keepdims=True) - whirl.sum(-1, keepdims=True)], -1)
        for pivot in range(count):  # Gauss-Jordan elimination. A matrix of inertias needs no exchange of rows.
            row = rows[..., pivot, :] / rows[..., pivot, pivot, None]
            rows = rows - rows[..., pivot, None] * row[..., None, :]
            rows[..., pivot, :] = row
        return rows[..., -1]


def geometry(positions: Array, speeds: Array, drives: Array, is_hinge: Array) -> tuple[Array, Array, Array]:
    """Return the cosine and the sine of the angle between each two bodies, and the forces that may act on each body.

    Those are gravity, in two parts, the friction of each body, each actuator, and a constant.
    """
    sines, cosines = 0 * positions, 0 * positions + 1
    sines[..., is_hinge], cosines[..., is_hinge] = np.sin(positions[..., is_hinge]), np.cos(positions[..., is_hinge])
    sines, cosines = sines[..., None], cosines[..., None]
    shared = np.concatenate([speeds, drives, np.ones_like(drives[..., :1])], axis=-1)[..., None, :]
    forces = np.concatenate([sines, is_hinge[:, None] * cosines, shared.repeat(len(is_hinge), -2)], axis=-1)
    return cosines * cosines.mT + sines * sines.mT, sines * cosines.mT - cosines * sines.mT, forces


def saturate(actions: Array, saturation: Array) -> Array:
    """Clip the actions, with arithmetic that `Lanes` have too."""
    low, high = saturation
    clipped: Array = (abs(actions - low) - abs(actions - high) + (low + high)) / 2
    return clipped
