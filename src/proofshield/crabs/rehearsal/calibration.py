"""Holding the model's forecasts against what really happened."""

from dataclasses import dataclass

import numpy as np

from proofshield.crabs.errors import CrabsError
from proofshield.crabs.rehearsal.certificate import FURTHEST, Safeguard
from proofshield.crabs.rehearsal.filtering import settled_belief
from proofshield.crabs.rehearsal.identification import Fit, identify
from proofshield.crabs.rehearsal.steps import Steps
from proofshield.crabs.safe_set import Array
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.stall import Obstacle

_EXPECTED = 0.75  # Among thousands of readings, chance alone uses up to about this share of a margin.
_FADE, _MAX_RISE, _MAX_CAUTION = 0.95, 2.0, 8.0  # Of the caution, after each leg.
_CRAMPED = 0.3  # The share of a room at home from which its margin is to blame for a stall.
_LEAST_LOGS, _SHARED_STEPS = 100, 20
_TOLERATED, _SIGMAS = 0.2, 2.0  # Two models may differ by this share of a step, plus so many standard deviations.


@dataclass
class Calibration:
    caution: float = 1.0
    """Multiplies the process noise and the model's uncertainty in each rehearsal."""
    overrun: float = 0.0
    """The largest share of a margin that a drill of the latest leg used."""

    def heed(self, overruns: Array) -> None:
        """Scale the caution so that the worst drill would have stayed well within its margin."""
        if len(overruns):
            self.overrun = float(overruns.max())
            self.caution = float(
                np.clip(self.caution * np.clip(self.overrun / _EXPECTED, _FADE, _MAX_RISE), 1, _MAX_CAUTION)
            )

    def growth(self, most: float) -> float:
        """The further a drill overran, the less far beyond its data the model is trusted."""
        return 1 + (most - 1) / min(4.0, max(1.0, self.overrun / _EXPECTED))


def find_obstacle(safeguard: Safeguard, calibration: Calibration) -> Obstacle:
    """Name what most limits the certificate, and tell whether its margins take much of the safe set."""
    certificate, safe_set = safeguard.certificate, safeguard.safe_set
    dynamics, labels = certificate.model.dynamics, safe_set.safety.labels
    rehearsal = safeguard.rehearse(settled_belief(certificate.model, safeguard.rest[None]))
    shares = rehearsal.margins[0, : rehearsal.lengths[0]].max(0) / safeguard.scales
    step = np.linalg.norm(certificate.model.typical_step, axis=1) + 1e-300
    sensor, process = dynamics.sensor**0.5, dynamics.process.diagonal() ** 0.5
    if calibration.caution > _MAX_RISE:
        axis = (process / step).argmax()
        cause = (
            f"real returns strayed from the model's forecasts, which are worst for {labels[axis]}. "
            "The state may lack something that the dynamics depend on, such as a delayed action"
        )
    elif (sensor / step).max() > 3 * (process / step).max():
        axis = (sensor / dynamics.chart.scale[: len(step)]).argmax()
        cause = f"the sensor noise of {labels[axis]} is {sensor[axis]:.2g}"
    else:
        axis = (process / step).argmax()
        cause = f"each step of {labels[axis]} is uncertain by {process[axis]:.2g}, from noise or the model's error"
    if shares.max() >= _CRAMPED:
        share, room = min(shares.max(), 1), safe_set.names[shares.argmax()]
        return Obstacle(f"{cause}, so the margin takes {share:.0%} of the room for {room}", True)
    if calibration.caution > _MAX_RISE:
        return Obstacle(cause, False)
    return Obstacle(f"the backup cannot bring the state home from further out, given that {cause}", False)


def require_agreement(own: Fit, logs: Steps, safety: SafetySettings, rng: np.random.Generator) -> None:
    """Refuse logs whose own model contradicts that of the real steps, in the states that both have seen."""
    if len(logs.actions) < _LEAST_LOGS:
        raise CrabsError(f"safety.data: {safety.data} has {len(logs.actions)} usable steps, and needs {_LEAST_LOGS}")
    fits = own, identify(logs, own.model.dynamics.chart.centre, safety, None, rng)
    states, actions, *_ = Steps.join([fit.steps for fit in fits])
    reaches = [fit.model.hull.sides(fit.model.dynamics.chart.inputs(states, actions)).max(1) for fit in fits]
    shared = np.maximum(*reaches) < FURTHEST
    if shared.sum() < _SHARED_STEPS:
        raise CrabsError(
            f"safety.data: {safety.data} has no steps near those of the controller, so it cannot be checked against "
            "them. Is it in other units?"
        )
    states, actions, changes, variance = states[shared], actions[shared], [], np.zeros(states.shape[1])
    for model, *_ in fits:
        following, _, features = model.dynamics.linearise(states, actions)
        changes.append(following - states)
        variance += model.error(states, actions, features).mean(0).diagonal()
    gaps = np.sqrt((np.subtract(*changes) ** 2).mean(0))
    allowed = _TOLERATED * np.linalg.norm(own.model.typical_step, axis=1) + _SIGMAS * variance**0.5 + 1e-9
    if (gaps > allowed).any():
        axis = (gaps / allowed).argmax()
        raise CrabsError(
            f"safety.data: {safety.data} does not fit the real steps: its steps of {safety.labels[axis]} are off by "
            f"{gaps[axis]:.2g}. Is it from another system, or in other units, or at another time step?"
        )
