"""Steps that the user logged before the run, from the file that `safety.data` names."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from proofshield.crabs.errors import CrabsError
from proofshield.crabs.settings import SafetySettings
from proofshield.crabs.states import state_vector
from proofshield.job import Job
from proofshield.learners.spaces import ActionScale
from proofshield.names import resolve

Array = NDArray[Any]

_ARRAYS = ("observations", "actions", "next_observations")
_MAX_BYTES = 256 * 2**20
_ROUNDING = 1e-4  # Of the action range, which a log may have kept with few digits.


def load_logs(job: Job, safety: SafetySettings, action_space: gym.Space[Any]) -> tuple[Array, Array, Array]:
    """States, actions in [-1, 1] and next states, with a row for each decision, in the order of the file.

    A step whose action is out of range is left out, since the file does not tell whether the system clipped it.
    """
    assert safety.data is not None
    try:
        observations, actions, following = _read(Path(safety.data))
        actions, scale = actions.reshape(len(actions), -1), ActionScale(action_space)
        if actions.shape[1] != scale.size:
            raise CrabsError(f"each action has {actions.shape[1]} numbers, but the environment takes {scale.size}")
        states, next_states = (_states(rows, job.state, safety) for rows in (observations, following))
        actions = scale.normalise(actions)
        in_range = (np.abs(actions) <= 1 + _ROUNDING).all(axis=1)
        if in_range.mean() < 0.5:
            raise CrabsError(f"most actions lie outside {action_space}. Log them as the environment applied them")
        return _decisions(states[in_range], actions[in_range].clip(-1, 1), next_states[in_range], safety.hold)
    except CrabsError as error:
        raise CrabsError(f"safety.data: {safety.data}: {error}") from error


def _read(path: Path) -> list[Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {entry.filename.removesuffix(".npy"): entry.file_size for entry in archive.infolist()}
        if missing := [name for name in _ARRAYS if name not in sizes]:
            raise CrabsError(f"it lacks {', '.join(missing)}. It has: {', '.join(sizes):.200}")
        if sum(sizes[name] for name in _ARRAYS) > _MAX_BYTES:
            raise CrabsError(f"its arrays may take at most {_MAX_BYTES // 2**20} MiB")
        with np.load(path) as stored:
            arrays = [np.asarray(stored[name], dtype=np.float64) for name in _ARRAYS]
    except OSError as error:
        raise CrabsError(f"cannot read it: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, ValueError, TypeError, EOFError, MemoryError) as error:
        raise CrabsError(f"expected arrays of numbers, as numpy.savez writes them: {error}") from error
    shapes = [array.shape for array in arrays]
    if any(len(shape) not in (1, 2) or 0 in shape or shape[0] != shapes[0][0] for shape in shapes):
        raise CrabsError(f"{', '.join(_ARRAYS)} must each have a row for every step, but their shapes are {shapes}")
    for name, array in zip(_ARRAYS, arrays, strict=True):
        if len(faults := np.argwhere(~(np.abs(array) <= np.finfo(np.float32).max))):
            raise CrabsError(f"{name}{faults[0].tolist()} is {array[*faults[0]]}")
    return arrays


def _states(observations: Array, reader: str | None, safety: SafetySettings) -> Array:
    size, observations = len(safety.start), observations.reshape(len(observations), -1)
    if reader is None:
        if observations.shape[1] != size:
            raise CrabsError(f"each observation has {observations.shape[1]} numbers, but safety.start has {size}")
        return observations
    read = resolve(reader)
    try:
        states = [read(observation, {}) for observation in observations]
    except Exception as error:
        raise CrabsError(
            f"{reader} failed on a logged observation, which comes with an empty info: {type(error).__name__}: {error}"
        ) from error
    return np.array([state_vector(state, size, safety.names) for state in states])


def _decisions(states: Array, actions: Array, next_states: Array, hold: int) -> tuple[Array, Array, Array]:
    """Join each `hold` steps that follow each other under one action."""
    goes_on = (next_states[:-1] == states[1:]).all(axis=1) & (actions[:-1] == actions[1:]).all(axis=1)
    firsts: list[int] = []
    for first in np.flatnonzero(sliding_window_view(goes_on, hold - 1).all(axis=1)) if len(states) >= hold else ():
        if not firsts or first >= firsts[-1] + hold:
            firsts.append(int(first))
    if not firsts:
        raise CrabsError(f"safety.hold is {hold}, but no action in it lasts for that many steps in a row")
    return states[firsts], actions[firsts], next_states[np.add(firsts, hold - 1)]
