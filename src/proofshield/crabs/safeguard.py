"""The run-time filter, and the agent that users keep: an actor together with its safeguard."""

from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from proofshield.checkpoint import State, load_state, save_state
from proofshield.crabs.certificate import Certificate, Forecast
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.policy import Policy
from proofshield.crabs.settings import CrabsSettings, Form
from proofshield.sac.spaces import ActionScale

_NOVELTY_MARGIN = 0.3
_KIND = "CRABS agent"


@torch.no_grad()
def safeguard(
    certificate: Certificate, margin: float, states: Tensor, proposals: Tensor, candidates: int = 24
) -> tuple[Tensor, Forecast]:
    """Let each proposal pass if it keeps the set by `margin`. Return the actions to take, and the forecast for them.

    Otherwise take the nearest that does on the way to the certified policy's action, or else that action itself.
    An action beyond the range that the model has seen needs more margin, as the actuator may saturate there.
    """
    candidates //= min(2, certificate.lookahead)  # With lookahead, each costs a rollout.
    fallback = certificate.policy.forward(states)
    proposals = torch.where(proposals.isfinite(), proposals.clamp(-1, 1), fallback)
    actions = torch.lerp(fallback, proposals, torch.linspace(0, 1, candidates)[:, None, None]).flatten(0, 1)
    forecast = certificate.forecast(states.repeat(candidates, 1), actions)
    allowed = forecast.risk(margin) + _NOVELTY_MARGIN * certificate.novelty(actions) <= 0
    chosen = (allowed * torch.arange(len(actions))).view(candidates, -1).amax(0).maximum(torch.arange(len(states)))
    return actions[chosen], Forecast(*(part[chosen] for part in forecast))


class GuardedAgent(torch.nn.Module):
    """An actor behind an accepted certificate. The actor alone is unsafe, so the two are saved and run together."""

    def __init__(self, state_size: int, action_size: int, settings: CrabsSettings, form: Form) -> None:
        super().__init__()
        self._arguments = [state_size, action_size, settings.model_dump(), form]
        self.certificate = Certificate(state_size, action_size, settings, form)
        self.actor = Policy(state_size, action_size) if form == "crabs" else self.certificate.policy
        self.margin = settings.certificate.guard_margin

    def forward(self, states: Tensor, proposals: Tensor | None = None) -> Tensor:
        """Return safeguarded actions in [-1, 1], one for each row: the actor's, unless others are proposed."""
        proposals = self.actor.forward(states) if proposals is None else proposals
        return safeguard(self.certificate, self.margin, states, proposals)[0]

    @torch.no_grad()
    def act(self, observation: ArrayLike, action_space: gym.Space[Any]) -> NDArray[Any]:
        """Choose the action for one observation, in the environment's units. Hold it for `safety.hold` steps."""
        state = torch.from_numpy(np.array(observation, dtype=np.float32))
        if state.shape != self.actor.frame.centre.shape or not state.isfinite().all():
            raise CrabsError(
                f"expected an observation of {len(self.actor.frame.centre)} finite numbers: {state.tolist()}"
            )
        return ActionScale(action_space)(self.forward(state[None])[0].numpy())

    def state(self) -> State:
        return {"arguments": self._arguments, "weights": dict(self.state_dict()), "margin": self.margin}

    @classmethod
    def from_state(cls, state: State) -> Self:
        state_size, action_size, settings, form = state["arguments"]
        with torch.random.fork_rng(devices=[]):
            agent = cls(state_size, action_size, CrabsSettings(**settings), form)
        agent.load_state_dict(state["weights"])
        agent.margin = state["margin"]
        return agent

    def save(self, path: Path) -> None:
        save_state(path, _KIND, self.state())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls.from_state(load_state(Path(path), _KIND))
