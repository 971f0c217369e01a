"""The run-time filter, and the agent that users keep: an actor together with its safeguard."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from proofshield.checkpoint import State, load_state, save_state
from proofshield.crabs.certificate import Certificate, Forecast
from proofshield.crabs.conditions import GUARDED_POLICY, Conditions
from proofshield.crabs.contact.certificate import ContactPolicy
from proofshield.crabs.deployment import Decision, HeldAgent, Sight
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.forms import FORMS, Form
from proofshield.crabs.rehearsal.agent import RehearsingAgent
from proofshield.crabs.settings import CrabsSettings
from proofshield.learners.spaces import ActionScale

_CANDIDATES = 24
_NOVELTY_MARGIN = 0.3  # The further margin for an action that lies half the seen range beyond it.


@torch.no_grad()
def safeguard(
    certificate: Certificate, margin: float, states: Tensor, proposals: Tensor, candidates: int = _CANDIDATES
) -> tuple[Tensor, Forecast]:
    """Let each proposal pass if it keeps the set by `margin`. Return the actions to take, and the forecast for them.

    Otherwise take the nearest that does on the way to the certified policy's action, or else that action itself.
    An action beyond the range that the model has seen needs more margin, as the actuator may saturate there.
    """
    candidates = int(candidates * certificate.candidate_share)
    fallback = certificate.policy.forward(states)
    proposals = torch.where(proposals.isfinite(), proposals.clamp(-1, 1), fallback)
    actions = torch.lerp(fallback, proposals, torch.linspace(0, 1, candidates)[:, None, None]).flatten(0, 1)
    forecast = certificate.forecast(states.repeat(candidates, 1), actions)
    allowed = forecast.risk(margin) + _NOVELTY_MARGIN * certificate.novelty(actions) <= 0
    chosen = (allowed * torch.arange(len(actions))).view(candidates, -1).amax(0).maximum(torch.arange(len(states)))
    return actions[chosen], Forecast(*(part[chosen] for part in forecast))


class GuardedPolicy(torch.nn.Module):
    """An actor behind a certificate, as training sees it. The actor alone is unsafe, so the two stay together."""

    def __init__(self, state_size: int, action_size: int, settings: CrabsSettings, form: Form) -> None:
        super().__init__()
        self._arguments = [state_size, action_size, settings.model_dump(), form.name]
        self.certificate, self.actor = form.build(state_size, action_size, settings)
        self.margin = settings.certificate.guard_margin

    def forward(self, states: Tensor, proposals: Tensor | None = None) -> Tensor:
        """Return safeguarded actions in [-1, 1], one for each row: the actor's, unless others are proposed."""
        proposals = self.actor.forward(states) if proposals is None else proposals
        return safeguard(self.certificate, self.margin, states, proposals)[0]

    def intervene(self, states: Tensor, proposals: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return what `forward` does, and whether each action differs from its proposal."""
        proposals = self.actor.forward(states).clamp(-1, 1) if proposals is None else proposals
        actions = self.forward(states, proposals)
        return actions, (actions != proposals).any(1)

    def state(self) -> State:
        return {"arguments": self._arguments, "weights": dict(self.state_dict()), "margin": self.margin}

    @classmethod
    def from_state(cls, state: State) -> Self:
        state_size, action_size, settings, form = state["arguments"]
        with torch.random.fork_rng(devices=[]):
            agent = cls(state_size, action_size, CrabsSettings(**settings), FORMS[form])
        agent.load_state_dict(state["weights"])
        agent.margin = state["margin"]
        return agent

    def save(self, path: Path, conditions: Conditions) -> None:
        save_state(path, GUARDED_POLICY, self.state() | conditions.state())


class GuardedAgent(HeldAgent):
    """A trained actor with its safeguard. Every action that it returns has passed that safeguard."""

    def __init__(self, policy: GuardedPolicy | ContactPolicy, conditions: Conditions) -> None:
        super().__init__(len(policy.actor.frame.centre), conditions)
        self.policy = policy

    @classmethod
    def load(
        cls, path: Path | str, *, allow_refuted: bool = False, hold: int | None = None
    ) -> "Self | RehearsingAgent":
        """Open an `agent.pt`. `hold` is needed only for a file that lacks it and has no run.json beside it."""
        stored = load_state(Path(path), GUARDED_POLICY)
        conditions = Conditions.read(stored, Path(path), hold)
        if conditions.refuted and not allow_refuted:
            raise CrabsError(
                f"{path} is not safe: a violation in training refuted its certificate. "
                "To load it all the same, pass allow_refuted=True."
            )
        if "rehearsal" in stored:
            return RehearsingAgent(stored, conditions)
        return cls((ContactPolicy if "contact" in stored else GuardedPolicy).from_state(stored), conditions)

    def __call__(self, states: Tensor, proposals: Tensor | None = None, *, held: bool = False) -> Tensor:
        """Safeguard a batch of actions in [-1, 1], one for each row: the actor's, unless others are proposed."""
        self._require_holding(held or self._seen is not None)
        return self.policy.forward(states, proposals)

    def _certifies(self, sight: Sight) -> bool:
        return bool(self.policy.certificate.covers(sight.state))

    @torch.inference_mode()
    def _decide(self, sight: Sight, proposal: NDArray[Any] | None) -> Decision:
        scale = self._scale
        taken, intervened = self.policy.intervene(sight.state, None if proposal is None else _unscale(scale, proposal))
        return Decision(scale(taken[0].numpy()) if intervened or proposal is None else proposal, bool(intervened))


def _unscale(scale: ActionScale, action: NDArray[Any]) -> Tensor:
    """From the environment's units to one row in [-1, 1]."""
    low, high = (scale(np.full(scale.size, end)).astype(float) for end in (-1, 1))
    return torch.tensor((2 * action - low - high) / np.where(high > low, high - low, 1)).float()[None]
