"""Checking the numbers that a shield is set up with."""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from typing import Any

from proofshield.dl.parser import read_entry
from proofshield.shield.compile.layout import DEFAULT_PRECISION, Layout
from proofshield.shield.derive.contract import Roles
from proofshield.shield.derive.formulas import variable
from proofshield.shield.derive.monitor import Monitor
from proofshield.shield.derive.variants import Variant
from proofshield.shield.engine import Engine
from proofshield.shield.errors import ShieldError
from proofshield.shield.frame import Frame
from proofshield.shield.memory import Memory
from proofshield.shield.noise import DEFAULT_RISK
from proofshield.shield.theorem import unproved_monitor


def check_values(
    model: Path, entry: str | None, roles: Roles, values: Mapping[str, float], **errors: Mapping[str, float]
) -> None:
    """Raise what building the shield would raise about the model's shape and these numbers, without proving."""
    monitor = unproved_monitor(read_entry(model, entry), roles)
    given = read_values(monitor, values)
    for what, sizes in errors.items():
        read_errors(what, monitor, given, sizes)
    layout = _plain_layout(monitor, given)
    check_init(Frame(Engine(layout), Memory(layout, given, DEFAULT_RISK)))


def read_values(monitor: Monitor, values: Mapping[str, float] | None) -> dict[str, float]:
    """The values, the learned parameters first."""
    given = {name: number(name, value) for name, value in _by_name("values", values).items()}
    _refuse_unknown("values", given, [*monitor.constants, *monitor.parameters, *monitor.fixed], monitor)
    if missing := [name for name in (*monitor.constants, *monitor.parameters) if name not in given]:
        raise ShieldError(
            f"values lacks {', '.join(missing)} (or name what describes an obstacle in for_each, "
            "and what nobody knows in hidden)"
        )
    return {name: given[name] for name in (*monitor.parameters, *sorted(given))}


def read_errors(
    what: str, monitor: Monitor, given: Mapping[str, float], errors: Mapping[str, float] | None
) -> dict[str, float]:
    errors = _by_name(what, errors)
    if errors:
        _refuse_unknown(what, errors, sorted(set(map(variable, _plain_layout(monitor, given).measured))), monitor)
    return {name: number(f"the {what.removeprefix('sensor_')} of {name}", size, 0) for name, size in errors.items()}


def check_init(frame: Frame) -> None:
    """Refuse values that break `init` whatever the state is."""
    if violation := frame.check_start(frame.engine.values, frame.engine.on_values):
        raise violation


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(float(value)) < math.inf:
        raise ShieldError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        raise ShieldError(f"{name} must lie between {low} and {high}, not be {value!r}")
    return float(value)


def _by_name(what: str, numbers: Mapping[str, float] | None) -> Mapping[str, float]:
    if not isinstance(numbers, Mapping | None):
        raise ShieldError(f"{what} must map the model's names to numbers, as in {{'x': 0.1}}, not be {numbers!r:.60}")
    return numbers or {}


def _plain_layout(monitor: Monitor, given: Mapping[str, float]) -> Layout:
    return Layout(Variant(monitor, frozenset(given)), tuple(given), DEFAULT_PRECISION, {}, {}, rounds=True)


def _refuse_unknown(what: str, names: Iterable[str], known: list[str], monitor: Monitor) -> None:
    for name in (name for name in names if name not in known):
        if name in monitor.hidden:
            raise ShieldError(f"{what} has {name!r}, which is hidden: leave it out of one of the two")
        close = get_close_matches(str(name), known, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it may have {', '.join(known) or 'nothing'}"
        raise ShieldError(f"{what} has {name!r}, which does not belong there ({hint})")
