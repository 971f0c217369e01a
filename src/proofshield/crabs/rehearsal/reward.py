"""The learned reward."""

import numpy as np
import torch

from proofshield.crabs.networks import Descent, Perceptrons
from proofshield.crabs.rehearsal.dynamics import Dynamics
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.safe_set import Array

_WIDTH, _UPDATES, _BATCH, _RATE = 32, 1500, 256, 0.03
_MEMBERS = 2
_SPARSITY = 1e-3  # The price of each input's weights. Most rewards read few numbers, and have a sharp peak in those.
_FOCUS = 8  # Half of each batch is drawn by this power of the reward's rank, since precision counts at the top.
_LEAST_SPAN = 0.1  # Of the range of all rewards.
_OPTIMISM = 1.0  # A predicted reward may exceed the best seen by this share of their range.


class Reward:
    """The reward as a function of the action and the state that follows it, scaled to [0, 1] on the data.

    Its top is the best `recent` reward. Pretraining may have met far higher ones, on its way to a crash.
    """

    def __init__(self, steps: Steps, recent: Array, dynamics: Dynamics) -> None:
        steps, self._dynamics = steps.take(np.isfinite(steps.rewards)), dynamics
        inputs = self._inputs(steps.next_readings, steps.actions)
        self._mean, self._scale = inputs.mean(0), inputs.std(0) + 1e-6
        inputs = (inputs - self._mean) / self._scale
        gains = steps.rewards - steps.rewards.min()
        span = max(recent.max() - steps.rewards.min(), _LEAST_SPAN * gains.max()) + 1e-300
        targets = torch.from_numpy(gains / span).float().clamp(max=1 + _OPTIMISM)
        self._network = Perceptrons(_MEMBERS, [inputs.shape[1], _WIDTH, _WIDTH, 1])
        descent = Descent(self._network.parameters(), _RATE, _UPDATES, "reward's loss")
        chances = 1 + (_FOCUS + 1) * (targets.argsort().argsort() / len(targets)) ** _FOCUS
        for rows in torch.multinomial(chances, _UPDATES * _BATCH, True).view(-1, _BATCH):
            predicted = self._network(inputs[rows].T.expand(_MEMBERS, -1, -1))[:, 0]
            loss = torch.nn.functional.smooth_l1_loss(predicted, targets[rows].expand_as(predicted), beta=0.01)
            descent.step(loss + _SPARSITY * self._network.layers[0][0].norm(dim=1).mean(0).sum())

    @torch.no_grad()
    def __call__(self, states: Array, actions: Array) -> Array:
        inputs = (self._inputs(states, actions).flatten(0, -2) - self._mean) / self._scale
        predicted = self._network(inputs.T.expand(_MEMBERS, -1, -1)).mean(0)
        rewards: Array = predicted.clamp(-1, 1 + _OPTIMISM).numpy().reshape(states.shape[:-1])
        return rewards

    def _inputs(self, states: Array, actions: Array) -> torch.Tensor:
        offsets, chart = self._dynamics.senses(states), self._dynamics.chart
        turned = offsets[..., chart.circular]
        offsets[..., chart.circular] = np.sin(turned)
        return torch.from_numpy(np.concatenate([offsets, np.cos(turned), actions], axis=-1, dtype=np.float32))
