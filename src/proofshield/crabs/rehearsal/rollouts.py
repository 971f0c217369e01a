"""Compiled rollouts of a policy on the model, with the filter in the loop. Each lane is one particle."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from proofshield.crabs.rehearsal.dynamics import BENDING, ROUGHEST, ROUGHNESS, Model, root
from proofshield.crabs.rehearsal.filtering import Belief
from proofshield.crabs.rehearsal.lanes import LANES, Lanes, Program
from proofshield.crabs.rehearsal.policies import parameter_count, respond
from proofshield.crabs.safe_set import Array

_FARTHEST = 8.0  # Times the data's reach. Without this limit, a polynomial that is fed its own output overflows.
_LAST_BEND = 1.15  # Further out the model's bends stay as they are, or one might turn and bring a lost particle back.
_FAR_FROM_HOME = 1e12
_DRIFT_SHARE = 0.5  # Of the drift that the filter has noticed. The particles' drifts deviate from it by so much.
_ARRAYS = "starts", "filters", "policies", "deviations", "noise", "limits", "paths", "summaries", "lengths"
_INTEGERS = "count", "horizon", "stay", "stride"


class Particles(NamedTuple):
    """Random draws, with the lanes last."""

    errors: Array
    """(2, state): in units of the estimate's error, and of the drift."""
    deviations: Array
    """Of each weight that is not 0, and then those beyond the data: of each number of the state, and of the bends."""
    noise: Array
    """(time, 2, state): process noise and sensor noise."""


class Home(NamedTuple):
    """The states whose offset from the chart's centre, times `shape`, is at most 1 long."""

    shape: Array
    spread: float = 1.0
    """The squared length within which noise keeps the particles there."""
    stay: int = 1
    """A rollout ends after so many steps at home."""


class Paths(NamedTuple):
    """Rollouts as (query, time, ...). Time 0 is after the first action, and entries past a length mean nothing."""

    particles: Array
    """(query, time, state + action + 1, lanes): the state, the action that led there, and `reaches`."""
    states: Array
    """Of the first lane."""
    variances: Array
    """The mean squared distance of the other lanes from that."""
    reaches: Array
    """How far the first lane was from the middle of the data before the step, with 1 at the data's edge."""
    distances: Array
    """(query, time, 2): the squared distance from home, of the first lane and of the furthest."""
    lengths: Array


def draw_particles(model: Model, steps: int, scale: float, caution: float, rng: np.random.Generator) -> Particles:
    """Draw everything that is uncertain at `scale` times its size. The first lane has no noise and the best model."""
    dynamics, size = model.dynamics, len(model.typical_step)

    def normal(*shape: int) -> Array:
        draws = rng.standard_normal((*shape, LANES)) * (np.arange(LANES) > 0)
        unit: Array = draws / np.sqrt((draws**2).sum(-1, keepdims=True) / (LANES - 1))
        return unit

    weights = model.deviations[dynamics.weights != 0] * (np.arange(LANES) > 0)
    deviations = caution * np.vstack([weights, ROUGHNESS * model.typical_step @ normal(size), BENDING * normal(1)])
    process, sensor = (
        root(dynamics.process) @ normal(steps, size),
        dynamics.sensor[:, None] ** 0.5 * normal(steps, size),
    )
    parts = normal(2, size), deviations, np.stack([caution * process, sensor], axis=1)
    return Particles(*(_floats(scale * part) for part in parts))


class Rollouts:
    def __init__(self, model: Model) -> None:
        self._model, self._sizes = model, (len(model.typical_step), model.actions.shape[1])
        self._run = _trace(model, *self._sizes).compile(_ARRAYS, _INTEGERS)

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return Rollouts, (self._model,)

    def __call__(
        self,
        belief: Belief,
        actions: Array,
        policies: Array,
        limits: Array,
        particles: Particles,
        home: Home,
        steps: int,
    ) -> Paths:
        """Take one action for each row of the belief, and then follow a policy, clipped to `limits`.

        `actions` is (query, action, lanes or 1). `policies` is (parameters, lanes), or one such for each query.
        """
        (size, width), count = self._sizes, len(belief.states)
        if steps > len(particles.noise):
            raise ValueError("the particles have too little noise for this many steps")
        starts = np.empty((count, 3 * size + width, LANES), np.float32)
        errors = root(belief.covariances) @ particles.errors[0] if belief.covariances.any() else 0
        starts[:, :size], starts[:, size : 2 * size] = belief.states[..., None] + errors, errors
        starts[:, 2 * size : -width] = belief.drifts[..., None] * (1 + _DRIFT_SHARE * particles.errors[1, 0])
        starts[:, -width:] = actions
        filters = _floats(np.concatenate([belief.slopes, belief.gains], axis=1))
        constants = _floats(np.concatenate([limits.ravel(), home.shape.ravel(), [home.spread]]))
        paths = np.empty((count, steps, size + width + 1, LANES), np.float32)
        summaries, lengths = np.zeros((count, steps, 2 * size + 3), np.float32), np.empty(count, np.int64)
        policies = _floats(policies)
        arrays = starts, filters, policies, particles.deviations, particles.noise, constants, paths, summaries, lengths
        stride = policies[0].size if policies.ndim == 3 else 0
        self._run(*(array.ctypes.data for array in arrays), count, steps, home.stay, stride)
        summaries = summaries[:, : lengths.max()]
        states, squares = summaries[..., :size], summaries[..., size:-3]
        return Paths(paths, states, squares / (LANES - 1), summaries[..., -3], summaries[..., -2:], lengths)


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, dtype=np.float32)


def _trace(model: Model, size: int, width: int) -> Program:
    """Write the loops over queries and time. The running state of a query lives in its row of `starts`."""
    code = Program()
    code.lines += ["entry:", "br label %query", "query:", "%index = phi i64 [0, %entry], [%next_index, %done]"]
    start, filters = (
        code.row("%starts", "%index", (3 * size + width) * LANES),
        code.row("%filters", "%index", 2 * size**2),
    )
    policy, first_row = code.row("%policies", "%index", "%stride"), code.emit("mul i64 %index, %horizon")
    code.lines += ["br label %step", "step:", "%time = phi i64 [0, %query], [%next_time, %step]"]
    code.lines += ["%stayed = phi i64 [0, %query], [%next_stayed, %step]"]
    row = code.emit(f"add i64 {first_row}, %time")

    states, errors, drifts, actions = np.split(code.load(start, 3 * size + width), [size, 2 * size, 3 * size])
    low, high, shape, spread = np.split(
        code.load_shared("%limits", 2 * width + size**2 + 1), [width, 2 * width, 2 * width + size**2]
    )
    process, sensor = code.load(code.row("%noise", "%time", 2 * size * LANES), 2 * size).reshape(2, -1)
    change, deviation, reach = _step(code, model, states, actions)
    surprise = deviation + drifts + process
    states = states + change + surprise
    if model.dynamics.sensor.any():
        slopes, gains = code.load_shared(filters, 2 * size**2).reshape(2, size, size)
        errors = slopes @ errors + surprise
        errors = errors - gains @ (errors + sensor)
    chart = model.dynamics.chart
    senses = model.dynamics.senses(states - errors)
    wanted = respond(code.load(policy, parameter_count(len(senses), width)), senses)
    code.store(start, [*states, *errors, *drifts, *map(_clip, wanted, low, high)])
    code.store(code.row("%paths", row, (size + width + 1) * LANES), [*states, *actions, reach])

    whitened = chart.offsets(states) @ shape.reshape(size, size)
    distance, firsts = (whitened @ whitened).at_most(_FAR_FROM_HOME), [state.first() for state in states]
    gaps = states - code.first(states)
    nearest, furthest = distance.first(), distance.greatest()
    summary = [*firsts, *(square.total() for square in gaps * gaps), reach.first(), nearest, furthest]
    code.store_single(code.row("%summaries", row, len(summary)), summary)
    code.lines += [
        f"%near = fcmp ole float {nearest}, 1.0",
        f"%gathered = fcmp ole float {furthest}, {spread[0].first()}",
        "%home = and i1 %near, %gathered",
        "%longer = add i64 %stayed, 1",
        "%next_stayed = select i1 %home, i64 %longer, i64 0",
        "%next_time = add i64 %time, 1",
        "%settled = icmp sge i64 %next_stayed, %stay",
        "%late = icmp sge i64 %next_time, %horizon",
        "%ended = or i1 %settled, %late",
        "br i1 %ended, label %done, label %step",
        "done:",
        "%length = getelementptr i64, ptr %lengths, i64 %index",
        "store i64 %next_time, ptr %length",
        "%next_index = add i64 %index, 1",
        "%more = icmp slt i64 %next_index, %count",
        "br i1 %more, label %query, label %exit",
        "exit:",
        "ret void",
    ]
    return code


def _step(code: Program, model: Model, states: Array, actions: Array) -> tuple[Array, Array, Lanes]:
    """Return the best model's change of the state, each particle's deviation from it, and the state's reach."""
    dynamics, width = model.dynamics, len(actions)
    inputs = np.array([_clip(value, -_FARTHEST, _FARTHEST) for value in dynamics.chart.inputs(states, actions)])
    straight, sides = dynamics.features(inputs), model.hull.sides(inputs).reshape(2, -1)
    near = np.array([_clip(value, -_LAST_BEND, _LAST_BEND) for value in inputs])
    features = dynamics.features(np.concatenate([near[:-width], inputs[-width:]]))
    reach = reduce(Lanes.at_least, sides[:, :-width].ravel(), abs(states[0]).at_most(0.0))
    beyond = _clip(reduce(Lanes.at_least, sides[:, -width:].ravel(), reach) - 1, 0.0, ROUGHEST)
    used = dynamics.weights != 0
    draws, weights = code.load("%deviations", used.sum() + len(states) + 1), np.zeros(used.shape, dtype=object)
    weights[used] = draws[: used.sum()]
    # Where the model is straight, the edge of the data is where the first lane meets it. The others stray further
    # only as they are exaggerated. Where it bends, each particle that strays meets a larger error still.
    products, hinges = np.split(features, [len(dynamics.features.factors)])
    change, bends = straight @ (dynamics.weights - model.bends), features @ model.bends
    change = change + dynamics.mechanics(states, actions)
    rough = draws[used.sum() : -1] * code.first(np.array([beyond])) + bends * np.array([draws[-1] * beyond])
    return change + bends, np.concatenate([products, code.first(hinges)]) @ weights + rough, reach


def _clip(value: Lanes, low: Lanes | float, high: Lanes | float) -> Lanes:
    return value.at_least(low).at_most(high)
