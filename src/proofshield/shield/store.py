"""The files that carry a proved theorem: the monitor file and a saved shield.

No formula of the guard is ever taken from such a file. The monitors are derived anew from the model's text.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from proofshield.dl.parser import read_bytes
from proofshield.dl.printer import show
from proofshield.files import write_atomically
from proofshield.shield.derive.contract import Roles
from proofshield.shield.derive.formulas import after
from proofshield.shield.derive.monitor import Condition
from proofshield.shield.errors import ShieldError
from proofshield.shield.theorem import Theorem
from proofshield.verify.record import ProofRecord

FORMAT = 3


def write_monitor(
    model: Path,
    proof: Path,
    output: Path,
    for_each: Iterable[str] = (),
    actions: Iterable[Any] | None = None,
    fallback: str | None = None,
    hidden: Iterable[str] = (),
) -> None:
    """Write the monitors of a proved model, for people to read and for `Shield.from_monitor` to check."""
    theorem = Theorem.proved_by(ProofRecord.read(proof), model, Roles.of(actions, for_each, fallback, hidden))
    write_atomically(output, _monitor_text(theorem))
    theorem.warn()


def read_monitor(monitor: Path, model: Path) -> Theorem:
    """The theorem behind a monitor file, if neither that file nor the model has changed."""
    stored = unseal(read_file(monitor), "monitor", str(monitor))
    theorem = Theorem.from_header(stored, read_bytes(model), str(model))
    if stored["model_sha256"] != theorem.sha256:
        raise ShieldError(f"{monitor} is stale: {model} has changed since. Prove it and generate the monitor again")
    if stored["format"] == FORMAT and json.loads(_monitor_text(theorem))["sha256"] != _checksum(stored):
        raise ShieldError(f"{monitor} is stale: it is not what {model} gives. Generate it again")
    return theorem


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ShieldError(f"cannot read {path}: {error.strerror}") from error


def seal(kind: str, content: dict[str, Any]) -> str:
    """JSON text with a format number and a checksum."""
    labelled = {"kind": kind, "format": FORMAT, **content}
    return json.dumps({**labelled, "sha256": _checksum(labelled)}, indent=2) + "\n"


def unseal(text: str | bytes, kind: str, origin: str) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ShieldError(f"{origin} is damaged or is not a {kind} file") from error
    if not isinstance(content, dict) or content.get("kind") != kind:
        raise ShieldError(f"{origin} is not a {kind} file")
    if content.get("format") not in range(1, FORMAT + 1):
        raise ShieldError(f"{origin} has format {content.get('format')}, which needs a newer proofshield")
    if content.pop("sha256", None) != _checksum(content):
        raise ShieldError(f"{origin} was edited or damaged. Change the model instead, and generate the file again")
    return content


def _monitor_text(theorem: Theorem) -> str:
    monitor = theorem.monitor

    def grouped(conditions: Iterable[Condition]) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for source, formula, _ in conditions:
            groups.setdefault(source, []).append(show(formula))
        return groups

    updates = [
        {"if": show(condition), **{after(name): show(term) for name, term in values.items()}}
        for condition, values in monitor.learn
    ]
    content = {
        "reading": "x is a value before a step and next(x) after it. For an action u, old(u) is its earlier value.",
        **theorem.header(),
        "actions": monitor.actions,
        "constants": monitor.constants,
        "learned_parameters": monitor.parameters,
        "at_reset": [show(condition.formula) for condition in monitor.start],
        "controller_monitor": list(map(show, monitor.guard)),
        "fallback": {name: show(term) for name, term in monitor.fallback.items()},
        "look_ahead": {name: show(formula) for name, formula in monitor.look_ahead.items()},
        "parameter_update": updates if monitor.parameters else [],
        "model_monitor": grouped(monitor.step),
        "at_arrival": [show(condition.formula) for condition in monitor.arrival if monitor.for_each],
    }
    return seal("monitor", content)


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
