"""What CRABS proposes while it gathers data on a system with contact."""

import torch
from torch import Tensor

from proofshield.crabs.contact.certificate import ContactPolicy

# Standard deviations for the last copy. Strong pushes are safe while the actor is slow, and show what each action does.
_FIRST_PUSH, _LAST_PUSH = 0.35, 0.08
_PUSH_DURATION = 4  # Decisions, on average.
_DRILL_INTERVAL = 2.5  # In horizons, on average.


class Explorer:
    """The copies follow the actor, each under stronger random pushes than the one before.

    Now and then one has a *drill*, and follows the backup for about a horizon. The model must know those paths best.
    """

    def __init__(self, guarded: ContactPolicy, copies: int, horizon: int, progress: float) -> None:
        self._guarded, self._horizon = guarded, horizon
        self._strengths = torch.linspace(0, _FIRST_PUSH * (_LAST_PUSH / _FIRST_PUSH) ** progress, copies + 1)[1:, None]
        self._pushes, self._drills = torch.zeros(copies, len(guarded.actor.middle)), torch.zeros(copies, 1)

    def __call__(self, states: Tensor) -> Tensor:
        guarded, (renewal, drill, length) = self._guarded, torch.rand(3, len(states), 1)
        self._pushes = torch.where(renewal < 1 / _PUSH_DURATION, torch.randn_like(self._pushes), self._pushes)
        begins = drill < 1 / (_DRILL_INTERVAL * self._horizon)
        self._drills = torch.where(begins, self._horizon * (0.25 + 0.75 * length), self._drills - 1)
        pushed = guarded.actor.forward(states) + self._strengths * self._pushes
        return guarded.forward(
            states, torch.where(self._drills > 0, guarded.certificate.policy.forward(states), pushed)
        )
