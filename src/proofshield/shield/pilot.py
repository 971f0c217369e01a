"""A shield's side of one environment's episodes, in that environment's own units. Both wrappers are built on it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from proofshield.shield.core import Shield
from proofshield.shield.engine import Numbers, look_up
from proofshield.shield.errors import ShieldError
from proofshield.shield.frame import Frame
from proofshield.shield.search import FALLBACK, NEAREST, UNCHANGED, Axis

Actions = Sequence[str] | Sequence[Mapping[str, float]]
"""For a Box, the model's variable on each axis, as `u` or `1/u`. For Discrete, the model's action for each choice."""
StateReader = Callable[[Any, dict[str, Any]], Numbers]
"""From an observation and its `info` to the model's state."""


def state_in_info(observation: Any, info: dict[str, Any]) -> Numbers:
    if "state" not in info:
        raise ShieldError(
            'the shield needs the model\'s variables in info["state"], at reset and after each step. '
            "Or pass state=, a function from an observation and its info to them"
        )
    state: Numbers = info["state"]
    return state


def declared_actions(declared: Actions | None, is_altered: bool, shield: Shield) -> Actions:
    """What the action means, if the user did not say: the environment's `model_actions`, or the only variable."""
    if is_altered:
        raise ShieldError(
            "a wrapper below the shield may change the action. Put that wrapper above the shield, "
            "or pass actions= to confirm that the shield sees the model's units"
        )
    if declared is None and len(shield.actions) > 1:
        raise ShieldError(f"pass actions=, to say which axis is which of {', '.join(shield.actions)}")
    return shield.actions if declared is None else declared


class _Continuous:
    def __init__(self, frame: Frame, space: gym.spaces.Box, actions: Actions) -> None:
        names = [name.replace(" ", "") if isinstance(name, str) else "" for name in actions]
        axes = tuple(Axis(name.removeprefix("1/"), name.startswith("1/")) for name in names)
        wanted = frame.layout.monitor.actions
        if sorted(axis.name for axis in axes) != sorted(wanted) or space.low.size != len(axes):
            raise ShieldError(
                f"the model's action is ({', '.join(wanted)}), since ctrl assigns these, but the environment's "
                f"{space.low.size} axes are named {tuple(actions)}"
            )
        self._frame, self._dtype, self._search = frame, space.dtype, frame.engine.search(axes)
        self._point = frame.point.reshape(space.shape)
        frame.low[:], frame.high[:] = space.low.ravel(), space.high.ravel()
        frame.numbers[frame.layout.single] = space.dtype == np.float32

    def __call__(self, action: Any) -> tuple[Any, int]:
        proposal = np.asarray(action)
        if proposal.shape != self._point.shape or proposal.dtype.kind not in "biuf":
            raise ShieldError(f"the action must be numbers of shape {self._point.shape}, not {action!r:.60}")
        self._point[...] = proposal
        kind = self._frame.decide(self._search)
        return self._point.astype(self._dtype), kind


class _Discrete:
    def __init__(self, frame: Frame, space: gym.spaces.Discrete[Any], actions: Actions) -> None:
        names, self._first = frame.layout.monitor.actions, int(space.start)
        rows = [row for row in actions if isinstance(row, Mapping)]
        if len(rows) != space.n:
            raise ShieldError(
                f"pass actions=, a list with the model's action for each of the {space.n} choices, "
                f"such as {dict.fromkeys(names, 0.0)}"
            )
        self._table = np.array([[float(look_up(row, name, "actions")) for name in names] for row in rows])
        self._frame = frame
        self._action = frame.numbers[frame.layout.slots[names[0]] :][: len(names)]

    def __call__(self, action: Any) -> tuple[Any, int]:
        index = np.asarray(action).item() - self._first
        if index in range(len(self._table)):
            wanted = int(index)
            self._action[...] = self._table[wanted]
            if self._frame.allows():
                return wanted + self._first, UNCHANGED
            for choice in np.argsort(np.square(self._table - self._table[wanted]).sum(1), stable=True).tolist():
                self._action[...] = self._table[choice]
                if self._frame.allows():
                    return choice + self._first, NEAREST
        self._frame.decide(self._frame.engine.fallback)
        matches = np.flatnonzero(np.isclose(self._table, self._action, rtol=2.0**-24, atol=0).all(1))
        if not matches.size:
            raise ShieldError(f"no action is allowed, and the fallback {self._action.tolist()} is not among actions")
        self._action[...] = self._table[matches[0]]
        return int(matches[0]) + self._first, FALLBACK


class Pilot:
    """Call `reset`, then `decide` and `advance` in turns."""

    def __init__(self, shield: Shield, space: gym.Space[Any], actions: Actions) -> None:
        self.shield, self._frame = shield, shield.new_frame()
        self._choose: _Continuous | _Discrete
        if isinstance(space, gym.spaces.Discrete):
            self._choose = _Discrete(self._frame, space, actions)
        elif isinstance(space, gym.spaces.Box) and space.dtype in (np.float32, np.float64):
            self._choose = _Continuous(self._frame, space, (actions,) if isinstance(actions, str) else actions)
        else:
            raise ShieldError(f"the shield needs a Box of float32 or float64, or a Discrete space, not {space}")
        self._ready, self._kind = False, UNCHANGED

    def reset(self, state: Numbers) -> dict[str, Any]:
        self._ready = False
        self.shield.reset(state)
        self._frame.load(self._frame.engine.read_all, state)
        self._ready = True
        return {"intervened": False, "fallback": False, "violation": False, "parameters": self.shield.parameters}

    def forget(self) -> None:
        """Note that the environment may have moved unseen, so that no step is taken before a reset."""
        self._ready = False

    def decide(self, action: Any) -> Any:
        if not self._ready:
            raise ShieldError("reset the environment: the shield does not know its state")
        self._kind = UNCHANGED
        if not self.shield.speculating:
            action, self._kind = self._choose(action)
        self._ready = False
        return action

    def advance(self, state: Numbers) -> dict[str, Any]:
        shield, frame, conforms = self.shield, self._frame, True
        if not shield.speculating:
            frame.load_after(state)
            conforms = shield.judge_step(frame)
            frame.move_on(state)
        self._ready = True
        return {
            "intervened": self._kind != UNCHANGED,
            "fallback": self._kind == FALLBACK,
            "violation": not conforms,
            "parameters": shield.parameters,
        }
