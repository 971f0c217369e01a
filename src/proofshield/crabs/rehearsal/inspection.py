"""Looking at a rehearsed certificate from outside. Nothing measured here reaches the learner."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from proofshield.crabs.escapes import count_escapes
from proofshield.crabs.rehearsal.certificate import Rehearsal, Safeguard
from proofshield.crabs.rehearsal.dynamics import root
from proofshield.crabs.rehearsal.filtering import settled_belief, update
from proofshield.crabs.safe_set import Array
from proofshield.crabs.simulator import Simulator

_SURVEYED, _BATCH, _SHOWN = 768, 256, 300
_WIDER = 1.6  # Times the data's deviation, so that the survey's samples cover the set.
_FAR, _BISECTIONS = 6.0, 8
_PROBE_DECISIONS = 20_000
_RECENT, _TIGHT_ONE_IN = 10_000, 4


def survey(safeguard: Safeguard, seen: Array, rng: np.random.Generator) -> tuple[float, Array]:
    """Estimate the volume of the states from which the backup passes, and return some of them.

    A free number that no room reads, such as an odometer, is left out of the volume.
    """
    model, safe_set = safeguard.certificate.model, safeguard.safe_set
    chart, size = model.dynamics.chart, seen.shape[1]
    counted = ~np.isin(np.arange(size), safe_set.safety.free_axes) | safe_set.reads()
    offsets = chart.offsets(seen)[:, counted]
    axes = _WIDER * root(np.cov(offsets.T) + np.diag((1e-2 * chart.scale[:size][counted]) ** 2))
    draws, states = rng.standard_normal((_SURVEYED, len(axes))), np.tile(safeguard.rest, (_SURVEYED, 1))
    states[:, counted] += offsets.mean(0) + draws @ axes.T
    inside = _passes(safeguard, states) & (abs(states - safeguard.rest)[:, chart.angles] <= math.pi).all(1)
    inverse_densities = np.exp((draws**2).sum(1) / 2) * math.tau ** (len(axes) / 2) * abs(np.linalg.det(axes))
    return float((inside * inverse_densities).mean()), chart.as_read(states[inside][:_SHOWN])


def probe(
    safeguard: Safeguard, simulators: Sequence[Simulator], seen: Array, count: int, rng: np.random.Generator
) -> dict[str, float]:
    """Put real systems on certified states, and let the backup alone bring them home.

    Half lie on the boundary, and half are `seen` ones of late with little to spare. One escapes if it violates safety,
    or is not home within the lookahead. Return nothing if no state can be set.
    """
    certificate = safeguard.certificate
    model, home = certificate.model, certificate.home
    count = max(1, min(count, _PROBE_DECISIONS // certificate.lookahead) // len(simulators)) * len(simulators)
    tried = np.concatenate(
        [_boundary(safeguard, seen, count - count // 2, rng), _tightest(safeguard, seen, count // 2, rng)]
    )
    distances, unsafe = [], []
    for states in tried.reshape(-1, len(simulators), tried.shape[1]):
        belief = settled_belief(model, states)
        truths = states + (root(belief.covariances) @ rng.standard_normal((*states.shape, 1)))[..., 0]
        is_safe = (safeguard.safe_set.rooms(model.dynamics.chart.as_read(truths)) > 0).all(1, keepdims=True)
        pairs = zip(simulators, model.dynamics.chart.as_read(np.where(is_safe, truths, states)), strict=True)
        if any(simulator.place(state) is None for simulator, state in pairs):
            return {}
        nearest = np.full(len(states), np.inf)
        for time in range(certificate.lookahead):
            actions = certificate.fall_back(belief.states)
            readings = belief.states.copy()
            for copy, simulator in enumerate(simulators):
                if not simulator.violated:
                    readings[copy] = simulator.step(actions[copy])[0]
            belief = update(model, belief, actions, readings)
            lengths = np.linalg.norm(model.dynamics.chart.offsets(belief.states) @ home.shape, axis=1)
            nearest = np.minimum(nearest, lengths / home.spread**0.5)
            if time >= home.stay and (lengths <= 1).all():
                break
        distances.append(nearest)
        unsafe.append([simulator.violated for simulator in simulators])
    return count_escapes(np.array(distances) - 1, unsafe)


def _rehearse(safeguard: Safeguard, states: Array) -> Iterator[Rehearsal]:
    for batch in np.array_split(states, -(-len(states) // _BATCH)):
        yield safeguard.rehearse(settled_belief(safeguard.certificate.model, batch))


def _passes(safeguard: Safeguard, states: Array) -> Array:
    model = safeguard.certificate.model
    passed = np.concatenate([rehearsal.passed for rehearsal in _rehearse(safeguard, states)])
    passes: Array = passed & (safeguard.safe_set.rooms(model.dynamics.chart.as_read(states)) > 0).all(1)
    return passes


def _tightest(safeguard: Safeguard, seen: Array, count: int, rng: np.random.Generator) -> Array:
    """Of some recent real states, the certified ones with the least to spare. Others were passed for another backup."""
    states = rng.choice(seen[-_RECENT:], _TIGHT_ONE_IN * count + 1)
    spare = np.concatenate([np.where(each.covered, each.spare, np.inf) for each in _rehearse(safeguard, states)])
    tightest: Array = np.where(np.isfinite(spare)[:, None], states, safeguard.rest)[spare.argsort()[:count]]
    return tightest


def _boundary(safeguard: Safeguard, seen: Array, count: int, rng: np.random.Generator) -> Array:
    """Bisect along random lines from real states that pass, so the boundary is found on all sides of an obstacle."""
    inner, one, other = seen[rng.integers(len(seen), size=(3, count))]
    inner = np.where(_passes(safeguard, inner)[:, None], inner, safeguard.rest)
    chart = safeguard.certificate.model.dynamics.chart
    outer = inner + _FAR * (chart.offsets(one) - chart.offsets(other))
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        passes = _passes(safeguard, middle)[:, None]
        inner, outer = np.where(passes, middle, inner), np.where(passes, outer, middle)
    return inner
