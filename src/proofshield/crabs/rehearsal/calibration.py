"""Holding the model's forecasts against what really happened."""

from dataclasses import dataclass

import numpy as np

from proofshield.crabs.errors import CrabsError
from proofshield.crabs.rehearsal.certificate import Safeguard
from proofshield.crabs.rehearsal.dynamics import Model
from proofshield.crabs.rehearsal.filtering import settled_belief
from proofshield.crabs.rehearsal.steps import Steps, wrap
from proofshield.crabs.safe_set import Array
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.stall import Obstacle

_EXPECTED = 0.75  # Among thousands of readings, chance alone uses up to about this share of a margin.
_FADE, _MAX_RISE, _MAX_CAUTION = 0.85, 2.0, 8.0  # Of the caution, in each epoch.
_CRAMPED = 0.4  # The share of a room at home from which its margin is to blame for a stall.
_SHARED_STEPS = 20
_WORSE, _TOLERATED = 3.0, 0.2  # Logs disagree if their error is this many times ours, plus this share of a step.


@dataclass
class Calibration:
    caution: float = 1.0
    """Multiplies the process noise and the model's uncertainty in each rehearsal."""
    overrun: float = 0.0
    """The largest share of a margin that a drill of the latest epoch used."""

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


def find_obstacle(safeguard: Safeguard, calibration: Calibration, states: Array) -> Obstacle:
    """Name what most limits the certificate in these states, and tell whether its margins take much of the safe set."""
    certificate, safe_set = safeguard.certificate, safeguard.safe_set
    dynamics, labels = certificate.model.dynamics, safe_set.safety.labels
    rehearsal = safeguard.rehearse(settled_belief(certificate.model, states[:: -(-len(states) // 32)]))
    live = np.arange(rehearsal.rooms.shape[1]) < rehearsal.lengths[:, None]
    shares = np.median((rehearsal.margins * live[..., None]).max(1), axis=0) / safeguard.scales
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


def require_agreement(model: Model, real: Steps, logs: Steps, safety: SafetySettings) -> None:
    """Refuse logs that contradict a model of the real steps, where that model is trusted."""
    dynamics = model.dynamics

    def errors(steps: Steps) -> Array:
        changes = steps.next_readings - steps.readings - dynamics.change(steps.readings, steps.actions)
        typical: Array = np.median(abs(wrap(changes, dynamics.chart.possible_angles)), axis=0)
        return typical

    shared = logs.take(model.hull.sides(dynamics.chart.inputs(logs.readings, logs.actions)).max(1) < 1.5)
    if len(shared.actions) < _SHARED_STEPS:
        return
    found, allowed = errors(shared), _WORSE * errors(real) + _TOLERATED * np.linalg.norm(model.typical_step, axis=1)
    if (found > allowed).any():
        axis = (found / (allowed + 1e-300)).argmax()
        raise CrabsError(
            f"safety.data: {safety.data} does not fit the real steps: its steps of {safety.labels[axis]} are off by "
            f"{found[axis]:.2g}. Is it from another system, or in other units, or at another time step?"
        )
