"""Telling from the training curve that a run has stalled, and why."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from proofshield.training.loop import Row, Training

_OPENING = "The run has stalled"
_EPOCHS = 4  # The latest, by which a run is judged.
_GAIN = 0.1  # Of the return's size. Less is no progress.
_WIDENING = 1.15  # Of the set's radius. Less is no growth.
_HELD_BACK = 0.5  # The share of replaced proposals from which the safeguard, and not the actor, is in control.


class Obstacle(NamedTuple):
    """What most likely keeps the set from growing."""

    cause: str
    is_cramping: bool
    """Whether the margins for it take much of the safe set."""


def watch(run: Training, row: Row, last: str | None, obstacle: Obstacle, epochs: int, state_size: int) -> str | None:
    """Judge a run after the epoch of this row, and tell the user if the verdict differs from the `last`."""
    stall = diagnose([*run.curve, row], obstacle, epochs, state_size)
    if bool(stall) != bool(last):
        run.note(stall or f"The run went on again in epoch {len(run.curve)}.")
    return stall


def diagnose(curve: Sequence[Row], obstacle: Obstacle, epochs: int, state_size: int) -> str | None:
    """Return a sentence if the run has stalled. A set that still grows is an excuse until the last of the `epochs`."""
    if len(curve) <= _EPOCHS:
        return None
    before, recent = curve[-1 - _EPOCHS], curve[-_EPOCHS:]
    returns = [row["return"] for row in curve]
    now, earlier = fmean(returns[-2:]), fmean(returns[-2 - _EPOCHS : -_EPOCHS])
    has_learned, is_rising = (now - past > _GAIN * abs(past) for past in (returns[0], earlier))
    is_growing = recent[-1]["volume"] > _WIDENING**state_size * before["volume"]
    replaced = sum(row.get("replaced", 0) for row in recent) / _EPOCHS
    if not is_rising and recent[-1]["rejections"] - before["rejections"] == _EPOCHS:
        return f"{_OPENING}: the last {_EPOCHS} certificates were all rejected. The likely cause: {obstacle.cause}."
    if is_rising or (has_learned and not obstacle.is_cramping) or (is_growing and len(curve) <= epochs):
        return None
    if replaced >= _HELD_BACK or obstacle.is_cramping:
        held = f", and the safeguard replaces {replaced:.0%} of the actor's proposals" * (replaced >= _HELD_BACK)
        return f"{_OPENING}: the return no longer rises{held}. The likely cause: {obstacle.cause}."
    return (
        f"{_OPENING}: the return is no higher than at the start, though the safeguard rarely interferes. "
        "The likely cause: the reward is flat in the states reached so far, or the first policy was already the best."
    )
