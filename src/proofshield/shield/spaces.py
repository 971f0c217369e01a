"""Choosing the action to take, within an environment's action space and in its units."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ONE, ZERO
from proofshield.shield.compile.boxes import Axis
from proofshield.shield.compile.guard import FLOAT32_STEP
from proofshield.shield.compile.search import FALLBACK, NEAREST, UNCHANGED
from proofshield.shield.errors import ShieldError
from proofshield.shield.frame import Frame
from proofshield.shield.readers import look_up
from proofshield.shield.tracking import Doubles

Actions = Sequence[str] | Sequence[Mapping[str, float]]
"""For a Box, the model's variable on each axis, as `u` or `1/u`. For Discrete, the model's action for each choice."""


def action_space(frame: Frame, space: gym.Space[Any], actions: Actions) -> Continuous | Discrete:
    if not isinstance(actions, Iterable):
        raise ShieldError(f"actions must be a list, not {actions!r:.60}")
    if isinstance(space, gym.spaces.Discrete):
        return Discrete(frame, space, actions)
    if isinstance(space, gym.spaces.Box) and space.dtype in (np.float32, np.float64):
        return Continuous(frame, space, (actions,) if isinstance(actions, str) else actions)
    raise ShieldError(f"the shield needs a Box of float32 or float64, or a Discrete space, not {space}")


class Continuous:
    def __init__(self, frame: Frame, space: gym.spaces.Box, actions: Actions) -> None:
        names = [name.replace(" ", "") if isinstance(name, str) else "" for name in actions]
        self._axes = tuple(Axis(name.removeprefix("1/"), name.startswith("1/")) for name in names)
        wanted = frame.layout.monitor.actions
        if sorted(axis.name for axis in self._axes) != sorted(wanted) or space.low.size != len(names):
            raise ShieldError(
                f"the model's action is ({', '.join(wanted)}), since ctrl assigns these, but the environment's "
                f"{space.low.size} axes are named {tuple(actions)}"
            )
        self._frame, self._dtype, self._search = frame, space.dtype, frame.engine.search(self._axes)
        self._point = frame.point.reshape(space.shape)
        frame.low[:], frame.high[:] = space.low.ravel(), space.high.ravel()
        frame.numbers[frame.layout.single] = space.dtype == np.float32

    def choose(self, action: Any) -> tuple[Any, int]:
        """The action to take, and which kind it is."""
        proposal = np.asarray(action)
        if proposal.shape != self._point.shape or proposal.dtype.kind not in "biuf":
            raise ShieldError(f"the action must be numbers of shape {self._point.shape}, not {action!r:.60}")
        self._point[...] = proposal
        kind = self._frame.decide(self._search)
        return self._point.astype(self._dtype), kind

    def holds(self, action: Doubles, reach: Doubles) -> bool:
        """Whether the space has an action that is within `reach` of this one, in the model's units."""
        for (name, reciprocal), low, high in self._ranges():
            index = self._frame.layout.monitor.actions.index(name)
            value, allowance = float(action[index]), float(reach[index])
            if reciprocal:
                value, allowance = (1 / value, allowance / value / value) if value else (math.inf, allowance)
            if max(low - value, value - high) > allowance + FLOAT32_STEP * min(abs(value), 2.0**128):
                return False
        return True

    def formula(self) -> s.Formula:
        """What an action in the space meets."""
        parts: list[s.Formula] = []
        for (name, reciprocal), low, high in self._ranges():
            term = s.Arith("/", ONE, s.Var(name)) if reciprocal else s.Var(name)
            parts += [s.Compare("!=", s.Var(name), ZERO)] * reciprocal
            parts += [_compare(op, term, end) for op, end in ((">=", low), ("<=", high)) if math.isfinite(end)]
        return s.conjoin(parts)

    def _ranges(self) -> zip[tuple[Axis, float, float]]:
        return zip(self._axes, self._frame.low.tolist(), self._frame.high.tolist(), strict=True)


class Discrete:
    def __init__(self, frame: Frame, space: gym.spaces.Discrete[Any], actions: Actions) -> None:
        self._frame, self._names, self._first = frame, frame.layout.monitor.actions, int(space.start)
        rows = [row for row in actions if isinstance(row, Mapping)]
        if len(rows) != space.n:
            raise ShieldError(
                f"pass actions=, a list with the model's action for each of the {space.n} choices, "
                f"such as {dict.fromkeys(self._names, 0.0)}"
            )
        cells = [look_up(row, name, "actions") for row in rows for name in self._names]
        if any(cell.size != 1 for cell in cells):
            raise ShieldError("each choice in actions must give one number for each variable")
        self._table = np.array([cell.item() for cell in cells], float).reshape(len(rows), -1)
        self._action: Any = frame.action.data
        self._rows = [row.data for row in self._table]  # The same memory, quicker to copy.
        self.size = len(rows)

    def choose(self, action: Any) -> tuple[Any, int]:
        proposal = np.asarray(action)
        if proposal.size != 1 or proposal.dtype.kind not in "biuf":
            raise ShieldError(f"the action must be one number, not {action!r:.60}")
        if (index := proposal.item() - self._first) in range(self.size):
            if self._passes(int(index)):
                return int(index) + self._first, UNCHANGED
            if (choice := next(filter(self._passes, self._nearest_to(self._table[int(index)])), None)) is not None:
                return choice + self._first, NEAREST
        return self._fall_back() + self._first, FALLBACK

    def mask(self) -> NDArray[np.bool_]:
        """Which choices are allowed. If none is, the one that the shield would take."""
        mask = np.array([self._passes(choice) for choice in range(self.size)])
        if not mask.any():
            mask[self._fall_back()] = True
        return mask

    def holds(self, action: Doubles, reach: Doubles) -> bool:
        return bool(np.any(~np.any(abs(self._table - action) > reach + FLOAT32_STEP * abs(action), axis=1)))

    def formula(self) -> s.Formula:
        rows = (zip(self._names, row, strict=True) for row in self._table.tolist() if np.isfinite(row).all())
        return s.Or(tuple(s.conjoin([_compare("=", s.Var(name), value) for name, value in row]) for row in rows))

    def _fall_back(self) -> int:
        fallback, _ = self._frame.fallback()
        choices = self._nearest_to(fallback)
        for choice in choices:
            if self._passes(choice, or_fallback=True):
                return choice
        self._action[:] = self._rows[choices[0]]
        is_fallback = np.isclose(self._frame.action, fallback, rtol=FLOAT32_STEP / 2, atol=0).all()
        if not (is_fallback and self._frame.layout.variant.trusts_fallback):
            self._frame.give_up()
        return choices[0]

    def _passes(self, choice: int, or_fallback: bool = False) -> bool:
        """Leaves the choice in the frame, for the model monitor."""
        self._action[:] = self._rows[choice]
        return self._frame.allows(or_fallback)

    def _nearest_to(self, action: Doubles) -> list[int]:
        choices: list[int] = np.argsort(np.square(self._table - action).sum(1), stable=True).tolist()
        return choices


def _compare(op: str, term: s.Term, value: float) -> s.Formula:
    return s.Compare(op, term, s.Number(Fraction(value)))
