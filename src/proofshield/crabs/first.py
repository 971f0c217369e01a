"""The first certificate, found from nothing but steps of the noisy initial policy."""

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from proofshield.crabs.bounds import inner_bounds
from proofshield.crabs.certificate import Certificate
from proofshield.crabs.ensemble import Transitions
from proofshield.crabs.errors import CrabsError
from proofshield.crabs.growth import Grower
from proofshield.crabs.settings import CrabsSettings, Form, SafetySettings

_ROUNDS = 6
_STUCK = "no first certificate was found: in the first data, some number of the state does not answer to the actions"


def find_first_certificate(
    certificate: Certificate,
    data: Transitions,
    starts: Tensor,
    safety: SafetySettings,
    settings: CrabsSettings,
    form: Form,
) -> None:
    """Fit the model, guess an ellipsoid and train it until it passes. The certificate holds the initial policy."""
    certificate.model.fit(data, 4 * settings.model.updates)
    centre = data.states.mean(0)
    least, most = certificate.model.action_range(data)
    if certificate.lookahead > 1:  # Given time, the initial policy returns to the bulk of its own data.
        gain, axes = None, _surround(data.states)
    else:
        gain, axes = _regulate(data._replace(actions=data.actions.clamp(least, most)))
        # The ellipsoid holds the starts, and as much of the data as the gain can handle without saturating.
        radii = ((torch.cat([data.states, starts]) - centre) @ axes.inverse()).norm(dim=1)
        unsaturated = ((most - least) / 2 / (axes @ gain).norm(dim=0)).min()
        axes = axes * max(min(radii.quantile(0.9), unsaturated), 1.1 * radii[-len(starts) :].max())

    low, high = inner_bounds(safety, settings, centre, data)
    certificate.barrier.initialise(centre, axes, low, high, starts[0])
    certificate.policy.adapt(centre, axes, least, most)
    if form == "crabs" and gain is not None:
        certificate.policy.imitate(gain, data.actions.mean(0))

    for attempt in range(_ROUNDS):
        if attempt:
            certificate.model.fit(data, 4 * settings.model.updates)
        grower = Grower(certificate, starts, settings.certificate.min_margin, settings.certificate)
        grower.grow(
            torch.cat([data.states, starts]),
            settings.certificate.max_growth,
            starts[:0],
            eagerness=0.3 ** (attempt % 3),
        )
        fault = grower.certify()
        if fault is None:
            return
    raise CrabsError(f"no first certificate was found: {fault}. More crabs.initial_steps or pretraining may help.")


def _surround(states: Tensor) -> Tensor:
    """Return the axes of an ellipsoid that holds most of the states."""
    factor, failed = torch.linalg.cholesky_ex(states.T.double().cov().reshape(states.shape[1], -1), upper=True)
    if failed:
        raise CrabsError(_STUCK)
    axes: Tensor = 1.3 * states.shape[1] ** 0.5 * factor.float()
    return axes


def _regulate(data: Transitions) -> tuple[Tensor, Tensor]:
    """Fit a linear model to the data. Return its LQR gain, and the axes of an ellipsoid that the gain contracts."""
    size = data.states.shape[1]
    inputs = torch.cat([data.states, data.actions], dim=1).double().numpy()
    scale = inputs.std(0) + 1e-9
    inputs, outputs = (inputs - inputs.mean(0)) / scale, data.next_states.numpy() / scale[:size]
    by_state, by_action = np.hsplit(np.linalg.lstsq(inputs, outputs - outputs.mean(0))[0].T, [size])
    effort = np.eye(by_action.shape[1]) * size
    try:
        cost = scipy.linalg.solve_discrete_are(by_state, by_action, np.eye(size), effort)
        gain = -np.linalg.solve(effort + by_action.T @ cost @ by_action, by_action.T @ cost @ by_state)
        closed = by_state + by_action @ gain
        rate = (1 + np.abs(np.linalg.eigvals(closed)).max()) / 2
        spread = inputs[:, :size].T @ inputs[:, :size] / len(inputs)
        axes = np.linalg.cholesky(scipy.linalg.solve_discrete_lyapunov(closed / rate, spread)).T
    except ValueError as error:
        raise CrabsError(_STUCK) from error
    gain = gain.T / scale[:size, None] * scale[size:]
    return torch.tensor(gain, dtype=torch.float32), torch.tensor(axes * scale[:size], dtype=torch.float32)
