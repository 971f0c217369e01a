"""Soft actor-critic (Haarnoja et al., 2018) with twin critics and a learned temperature. Actions lie in [-1, 1]."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn.functional import softplus

from proofshield.checkpoint import State
from proofshield.errors import ProofshieldError
from proofshield.sac.adam import Adam
from proofshield.sac.networks import Networks, Pass
from proofshield.sac.settings import SacSettings

Penalty = Callable[[Tensor, Tensor, Tensor], Tensor]
"""A further loss for the actor, from its observations, sampled actions and means before tanh, each (batch, size)."""

_LOG_DENSITY_OFFSET = -0.5 * math.log(2 * math.pi) - 2 * math.log(2)


class Agent:
    """An actor and two critics. Inside an update, samples are columns: see `networks`."""

    def __init__(self, observations: int, actions: int, settings: SacSettings, seed: int, device: str = "cpu") -> None:
        self.observations, self.actions, self.settings = observations, actions, settings
        self.generator = torch.Generator(device).manual_seed(seed)
        self.actor = Networks(1, (observations, *settings.hidden, 2 * actions), self.generator)
        self.critics = Networks(2, (observations + actions, *settings.hidden, 1), self.generator)
        self.targets = self.critics.weights.clone()
        self.log_temperature = self.targets.new_full((1,), math.log(settings.temperature))
        self.target_entropy = -actions if settings.target_entropy is None else settings.target_entropy
        self.actor_optimizer = Adam(self.actor.weights, settings.learning_rate)
        self.critic_optimizer = Adam(self.critics.weights, settings.learning_rate)
        self.temperature_optimizer = Adam(self.log_temperature, settings.learning_rate)

        batch = settings.batch
        self._target_layers = self.critics.split(self.targets)
        self._acting = Pass(self.actor, 1)
        self._actor = Pass(self.actor, 2 * batch, learning=batch)  # observations, then next observations
        self._critics = Pass(self.critics, batch, learning=batch)
        self._critic_observation, self._critic_action = self._critics.inputs.split([observations, actions])
        self._values = self._critics.outputs[:, 0]
        self._value_gradient = self._critics.output_gradient[:, 0]
        self._mean_gradient, self._spread_gradient = self._actor.output_gradient[0].chunk(2)

    @torch.inference_mode()
    def act(self, observation: ArrayLike, explore: bool = False) -> NDArray[np.float32]:
        """Choose the action for one observation: a sample if `explore`, else the most typical one."""
        self._acting.inputs.copy_(torch.from_numpy(np.array(observation, np.float32).reshape(-1, 1)))
        mean, spread = self._acting.forward().view(2, -1)
        if explore:
            mean = mean.addcmul(self._log_std(spread.sigmoid()).exp(), self._noise(mean))
        action: NDArray[np.float32] = mean.tanh().numpy(force=True)
        if not math.isfinite(action.sum()):
            raise ProofshieldError(
                "the agent's action is NaN: an observation, a reward or a loss was not finite. "
                "Check the environment, or lower the learning rate."
            )
        return action

    def policy(self, observations: Tensor, explore: bool = False, weights: Tensor | None = None) -> Tensor:
        """`act` for (batch, observations). Autograd can follow it, into `weights` that stand for the actor's."""
        mean, spread = self.actor(observations, weights)[0].chunk(2, dim=1)
        if explore:
            mean = mean + self._log_std(spread.sigmoid()).exp() * self._noise(mean)
        return mean.tanh()

    def value(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The lower of the two critics' values, as (batch,)."""
        return self.critics(torch.cat([observations, actions], dim=1)).amin(0)[:, 0]

    @torch.no_grad()
    def update(
        self, rows: Tensor, penalty: Penalty | None = None, actor_gradient: Tensor | None = None, actor: bool = True
    ) -> None:
        """Learn from one batch of buffer rows: the critics, then, unless `actor` is false, actor and temperature.

        `penalty` is added to the actor's loss, and `actor_gradient` to the gradient of its weights.
        """
        settings, batch = self.settings, self.settings.batch
        observation, taken, reward, terminated, following = rows.T.split_with_sizes(
            [self.observations, self.actions, 1, 1, self.observations]
        )
        temperature = self.log_temperature.exp()

        # Sample actions at both ends of each transition: action = tanh(mean + std * noise).
        torch.cat([observation, following], dim=1, out=self._actor.inputs)
        mean, spread = self._actor.forward()[0].chunk(2)
        share, noise = spread.sigmoid(), self._noise(mean)
        log_std = self._log_std(share)
        offset = log_std.exp().mul_(noise)
        raw = mean + offset
        action, next_action = raw.tanh().chunk(2, dim=1)
        # log(1 - tanh(u)^2) = 2 (log 2 + u - softplus(2u)), which stays finite for any u.
        log_density = (_LOG_DENSITY_OFFSET - log_std).addcmul_(noise, noise, value=-0.5)
        log_density.add_(softplus(raw, beta=2), alpha=4).sub_(raw, alpha=2)
        log_density, next_log_density = log_density.sum(0).chunk(2)

        # Critics: half the mean squared error against the soft Bellman target.
        target = self._evaluate(following, next_action, self._target_layers).amin(0)
        if settings.max_value is not None:
            target.clamp_(max=settings.max_value)
        target.addcmul_(next_log_density, temperature, value=-1)
        target = reward.addcmul(1 - terminated, target, value=settings.discount)
        error = torch.sub(self._evaluate(observation, taken), target, out=self._value_gradient)
        if settings.huber is not None:
            error.clamp_(-settings.huber, settings.huber)
        error.div_(batch)
        self.critic_optimizer.step(self._critics.backward_to_weights())
        self.targets.lerp_(self.critics.weights, settings.polyak)
        if not actor:
            return

        # Actor: the mean of temperature * log density - lower value.
        first, second = self._evaluate(observation, action)
        torch.le(first, second, out=self._value_gradient[0])
        torch.gt(first, second, out=self._value_gradient[1])
        by_action = self._critics.backward_to_inputs(slice(self.observations, -1)).div_(-batch)
        if penalty is not None:
            penalty_by_action, penalty_by_mean = _differentiate(penalty, observation, action, mean[:, :batch])
            by_action += penalty_by_action
        weight = temperature / batch
        by_raw = torch.addcmul(by_action, by_action * action, action, value=-1, out=self._mean_gradient)
        by_raw.addcmul_(action, weight, value=2)
        by_log_std = (by_raw * offset[:, :batch]).sub_(weight)
        share = share[:, :batch]
        torch.mul(by_log_std, share.addcmul(share, share, value=-1), out=self._spread_gradient)
        self._spread_gradient.mul_(settings.log_std[1] - settings.log_std[0])
        if penalty is not None:
            self._mean_gradient += penalty_by_mean
        gradient = self._actor.backward_to_weights()
        self.actor_optimizer.step(gradient if actor_gradient is None else gradient.add_(actor_gradient))

        # Temperature: it rises while the entropy is under its target.
        self.temperature_optimizer.step(-self.target_entropy - log_density.mean(0, keepdim=True))
        if settings.max_temperature is not None:
            self.log_temperature.clamp_(max=math.log(settings.max_temperature))

    def state(self) -> State:
        """All that `restore` needs to go on exactly as this agent would."""
        return {
            "observations": self.observations,
            "actions": self.actions,
            "settings": self.settings.model_dump(),
            "generator": {self.generator.device.type: self.generator.get_state()},
            "targets": self.targets.clone(),
            "weights": [optimizer.weights.clone() for optimizer in self._optimizers],
            "optimizers": [optimizer.state() for optimizer in self._optimizers],
        }

    def restore(self, state: State) -> None:
        # Each kind of device has its own generator, so an agent that moves keeps the one that it has.
        if (generator := state["generator"].get(self.generator.device.type)) is not None:
            self.generator.set_state(generator)
        self.targets.copy_(state["targets"])
        for optimizer, weights, moments in zip(self._optimizers, state["weights"], state["optimizers"], strict=True):
            optimizer.weights.copy_(weights)
            optimizer.restore(moments)

    @classmethod
    def from_state(cls, state: State, device: str = "cpu") -> Self:
        agent = cls(state["observations"], state["actions"], SacSettings(**state["settings"]), 0, device)
        agent.restore(state)
        return agent

    @property
    def _optimizers(self) -> tuple[Adam, Adam, Adam]:
        return self.actor_optimizer, self.critic_optimizer, self.temperature_optimizer

    def _evaluate(self, observation: Tensor, action: Tensor, layers: list[Tensor] | None = None) -> Tensor:
        self._critic_observation.copy_(observation)
        self._critic_action.copy_(action)
        self._critics.forward(layers)
        return self._values

    def _log_std(self, share: Tensor) -> Tensor:
        low, high = self.settings.log_std
        return (share * (high - low)).add_(low)

    def _noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.generator, device=like.device)


def _differentiate(penalty: Penalty, observation: Tensor, action: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
    leaves = action.T.clone().requires_grad_(), mean.T.clone().requires_grad_()
    with torch.enable_grad():
        by_action, by_mean = torch.autograd.grad(penalty(observation.T, *leaves), leaves, materialize_grads=True)
    return by_action.T, by_mean.T
