"""A shield's side of one environment's episodes, in that environment's own units. Both wrappers are built on it."""

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proofshield.dl import syntax as s
from proofshield.dl.printer import show
from proofshield.shield.compile.search import FALLBACK, UNCHANGED
from proofshield.shield.core import Shield
from proofshield.shield.derive.computed import Computed
from proofshield.shield.derive.lemmas import always_has_an_action
from proofshield.shield.errors import ShieldError, ShieldWarning
from proofshield.shield.readers import Numbers
from proofshield.shield.spaces import Actions, Discrete, action_space

StateReader = Callable[[Any, dict[str, Any]], Numbers]
"""From an observation and its `info` to the model's state."""
_HIDDEN_RESET = (
    "If the environment resets itself inside step, let the caller reset it instead, or use gymnasium.wrappers.Autoreset"
)

_MAY_LACK_FALLBACK = "the fallback is computed from the state, so the shield may not find it among the Discrete choices"


def state_in_info(observation: Any, info: dict[str, Any]) -> Numbers:
    if "state" not in info:
        raise ShieldError(
            'the shield needs the model\'s variables in info["state"], at reset and after each step. '
            "Or pass state=, a function from an observation and its info to them"
        )
    state: Numbers = info["state"]
    return state


def check_reader(state: StateReader) -> StateReader:
    if not callable(state):
        raise ShieldError(f"state must be a function of an observation and its info, not {state!r:.60}")
    return state


def declared_actions(declared: Actions | None, is_altered: bool, shield: Shield) -> Actions:
    """What the action means, if the user did not say: the environment's `model_actions`, or the only variable."""
    if is_altered:
        raise ShieldError(
            "a wrapper below the shield may change the action. Put that wrapper above the shield, "
            "or pass actions= to confirm that the shield sees the model's units"
        )
    if declared is None and len(shield.actions) > 1 and not shield.theorem.actions:
        raise ShieldError(f"pass actions=, to say which axis is which of {', '.join(shield.actions)}")
    return shield.actions if declared is None else declared


def _cases(term: s.Term) -> list[s.Term]:
    match term:
        case s.Call("if", (_, then, otherwise)):
            return [*_cases(then), *_cases(otherwise)]
    return [term]


class Pilot:
    """Call `reset`, then `decide` and `follow` in turns."""

    def __init__(self, shield: Shield, space: gym.Space[Any], actions: Actions) -> None:
        self.shield, self._arguments = shield, (shield, space, actions)
        self._frame = shield.new_frame(exact_actions=isinstance(space, gym.spaces.Discrete))  # An index is not rounded.
        self._space = action_space(self._frame, space, actions)
        self._ready, self._ended, self._kind, self._needs_fallback = False, False, UNCHANGED, True
        if problem := self._fallback_problem(in_this_state=False):
            raise ShieldError(problem)

    def reset(self, state: Numbers) -> dict[str, Any]:
        self._ready = self._ended = False
        self.shield.reset(state)
        self._frame.load(self._frame.engine.read_all, state)
        if self._needs_fallback:
            self._check_fallback()
        self._ready = True
        return {"intervened": False, "fallback": False, "violation": False, "parameters": self.shield.parameters}

    def forget(self) -> None:
        """Note that the environment may have moved unseen, so that no step is taken before a reset."""
        self._ready = False

    def decide(self, action: Any) -> Any:
        if not self._ready:
            self._refuse_to_act()
        self._kind = UNCHANGED
        if not self.shield.speculating:
            action, self._kind = self._space.choose(action)
        self._ready = False
        return action

    def follow(self, read: StateReader, observation: Any, info: dict[str, Any], ended: bool) -> dict[str, Any]:
        """Check the step that gave this observation. `ended` tells that it was the last of its episode."""
        if ended and "final_obs" in info and "final_info" in info:  # Gymnasium's sign that a reset has followed.
            report = self._advance(read(info["final_obs"], info["final_info"]), ended=False)
            self.reset(read(observation, info))
            return report
        return self._advance(read(observation, info), ended)

    def _advance(self, state: Numbers, ended: bool) -> dict[str, Any]:
        shield, frame, violation = self.shield, self._frame, None
        try:
            frame.load_after(state)
            violation = None if shield.speculating else frame.check_step()
        except ShieldError as error:
            raise ShieldError(f"{error}. {_HIDDEN_RESET}") if ended else error from None
        if violation:
            if ended and self._is_start(state):
                violation = violation.with_remark(f". {_HIDDEN_RESET}")
            shield.report(violation, frame)
        frame.move_on(state)
        self._ready, self._ended = not ended, ended  # The environment may have reset itself unseen.
        return {
            "intervened": self._kind != UNCHANGED,
            "fallback": self._kind == FALLBACK,
            "violation": violation is not None,
            "parameters": shield.parameters,
        }

    def action_mask(self) -> NDArray[np.bool_]:
        if not isinstance(self._space, Discrete):
            raise ShieldError("only a Discrete action space has action masks")
        if self.shield.speculating or self._ended:
            return np.ones(self._space.size, bool)
        if not self._ready:
            self._refuse_to_act()
        return self._space.mask()

    def __reduce__(self) -> tuple[Any, ...]:
        progress = self._ready, self._ended, self._kind, self._needs_fallback
        return Pilot, self._arguments, (*progress, self._frame.contents())

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._ready, self._ended, self._kind, self._needs_fallback, contents = state
        self._frame.restore(*contents)

    def _refuse_to_act(self) -> NoReturn:
        cause = f"its episode has ended. {_HIDDEN_RESET}" if self._ended else "the shield does not know its state"
        raise ShieldError(f"reset the environment: {cause}")

    def _is_start(self, state: Numbers) -> bool:
        try:
            self.shield.copy().reset(state)
        except ShieldError:
            return False
        return True

    def _check_fallback(self) -> None:
        """A list of choices that holds a computed fallback in this state may well lack it in the next."""
        layout, problem = self._frame.layout, self._fallback_problem(in_this_state=True)
        computed = (Computed(name, case) for name, term in layout.monitor.fallback.items() for case in _cases(term))
        if not problem and not (isinstance(self._space, Discrete) and any(map(layout.variant.varies, computed))):
            return
        if self._always_has_an_action:
            self._needs_fallback = False
        elif problem:
            raise ShieldError(problem)
        cause = f"{problem}. With exact readings the shield can do without it" if problem else _MAY_LACK_FALLBACK
        warnings.warn(f"{cause}. In a state with no allowed action it raises an error", ShieldWarning, stacklevel=4)

    @cached_property
    def _always_has_an_action(self) -> bool:
        layout = self._frame.layout
        return always_has_an_action(layout.monitor, self.shield.constants, self._space.formula(), layout.fallback)

    def _fallback_problem(self, in_this_state: bool) -> str | None:
        """Why the action space cannot hold the fallback. Without a state, only what reads none is looked at."""
        layout = self._frame.layout
        action, reach = self._frame.fallback()
        told = []
        for index, (name, term) in enumerate(layout.monitor.fallback.items()):
            if in_this_state or s.names(term).isdisjoint(layout.measured):
                told.append((name, term, action[index]))
            else:
                action[index], reach[index] = 1, math.inf
        if self._space.holds(action, reach):
            return None
        values = ", ".join(f"{name}:={show(term)} is {value:g}" for name, term, value in told)
        return (
            f"the fallback lies outside the action space: {values}{' in this state' * in_this_state}. "
            "Give the environment that action, or the model a fallback that the environment has"
        )
