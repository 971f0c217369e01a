"""Which obstacle after a step is which before it, if the state does not say. docs/real-world.md has the rules."""

import math
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from proofshield.shield.tracking import Doubles, Tracker

Judge = Callable[[Doubles], bool]
"""Whether all of some columns pass."""
Origins = list[int | None]
"""For each obstacle after the step, which one it was. None stands for one that has appeared."""
Suspects = dict[tuple[float, ...], int]
"""For the readings of an obstacle, in how many steps in a row it seemed to take the place of its nearest neighbour."""
_NEIGHBOURS = 8
"""How many of the nearest obstacles may be tried as the one that an obstacle was."""
_MOST_REPLACEMENTS = 2


def explained_origins(tracker: Tracker, explains: Judge) -> Origins:
    """An obstacle is taken for an earlier one that explains it, and else for a new one."""
    count, places = tracker.before.shape[1], list(range(tracker.after.shape[1]))
    if not count:
        return [None] * len(places)
    guesses = _roughly_nearest(tracker)
    origins: Origins = [*guesses]
    for place in _failing(tracker.columns(guesses, places), explains):
        last = origins[place - 1] if place else -1
        in_order = [place] if last is None else [last + 1, last + 2]
        candidates = chain((each for each in in_order if each < count), _nearest(tracker, place))
        origins[place] = next((each for each in candidates if explains(tracker.columns([each], [place]))), None)
    return origins


def with_impostors(
    tracker: Tracker, origins: Origins, resembles: Judge, suspects: Suspects
) -> tuple[Origins, Suspects]:
    """A newcomer is taken for one that has left if it resembles that one, or if it is new again in every step."""
    taken, found, later = set(origins), list(origins), {}
    for place in (place for place, origin in enumerate(origins) if origin is None):
        nearest = list(_nearest(tracker, place))
        gone = [each for each in nearest if each not in taken]
        found[place] = next((each for each in gone if resembles(tracker.columns([each], [place]))), None)
        if gone and gone[0] == nearest[0]:
            times = suspects.get(tuple(tracker.before[:, gone[0]].tolist()), 0) + 1
            later[tuple(tracker.now[:, place].tolist())] = times
            found[place] = gone[0] if times > _MOST_REPLACEMENTS else found[place]
    return found, later


def _failing(columns: Doubles, passes: Judge, first: int = 0) -> Iterator[int]:
    if columns.size and not passes(np.ascontiguousarray(columns)):
        if half := columns.shape[1] // 2:
            yield from _failing(columns[:, :half], passes, first)
            yield from _failing(columns[:, half:], passes, first + half)
        else:
            yield first


def _nearest(tracker: Tracker, place: int) -> Iterator[int]:
    distances = abs(tracker.before - tracker.now[:, place, None]).sum(0)
    yield from np.argsort(distances, stable=True)[:_NEIGHBOURS].tolist()


def _roughly_nearest(tracker: Tracker) -> list[int]:
    """For each obstacle, the nearest of those that were level with it in the variable that varies most."""
    before, now = tracker.before, tracker.now
    row, count = np.ptp(before, axis=1).argmax(), before.shape[1]
    order, reach = np.argsort(before[row]), _NEIGHBOURS + math.isqrt(count)
    level = np.searchsorted(before[row, order], now[row])
    around: NDArray[np.intp] = order[np.clip(level[:, None] + np.arange(-reach, reach), 0, count - 1)]
    best = abs(before[:, around] - now[:, :, None]).sum(0).argmin(1)
    return around[np.arange(len(best)), best].tolist()  # type: ignore[no-any-return]
