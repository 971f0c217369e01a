"""A proved theorem, and the files that carry one: the monitor file and a saved shield.

No formula is ever taken from such a file. The monitors are derived anew from the model's text, and a monitor file is
accepted only if it says the same.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from proofshield.dl import syntax as s
from proofshield.dl.parser import parse_archive, parse_formula, read_bytes, select_entry
from proofshield.dl.printer import show
from proofshield.files import write_atomically
from proofshield.shield.errors import ShieldError
from proofshield.shield.monitor import Condition, Monitor, after, derive
from proofshield.verify.errors import ProofError
from proofshield.verify.record import ProofRecord

FORMAT = 1


@dataclass(frozen=True)
class Theorem:
    """An entry that has been proved, with what the shield needs from its proof."""

    model: bytes = field(repr=False)
    entry: str
    judges: tuple[str, ...]
    invariants: tuple[tuple[str, ...], ...]
    """The differential invariants of each ODE in the problem, in reading order."""
    for_each: tuple[str, ...]
    path: str = field(default="<saved model>", compare=False)

    @classmethod
    def proved_by(cls, proof: ProofRecord, model: Path, for_each: Iterable[str]) -> "Theorem":
        content = read_bytes(model)
        if _sha256(content) != proof.model_sha256:
            raise ProofError(f"{model} is not the text that was proved: prove it again")
        entry = _entry(content, proof.entry, str(model))
        # KeYmaera X does not tell which invariants its proof used. A wrong annotation can only raise a false alarm.
        used = [proof.invariants(ode) if "z3" in proof.judges else ode.invariants for ode in _odes(entry)]
        invariants = tuple(tuple(map(show, formulas)) for formulas in used)
        names = (for_each,) if isinstance(for_each, str) else tuple(dict.fromkeys(for_each))
        return cls(content, proof.entry, tuple(proof.judges), invariants, names, str(model))

    @classmethod
    def from_header(cls, header: dict[str, Any], model: bytes, path: str = "<saved model>") -> "Theorem":
        invariants = tuple(map(tuple, header["differential_invariants"]))
        return cls(model, header["entry"], tuple(header["judges"]), invariants, tuple(header["for_each"]), path)

    def header(self) -> dict[str, Any]:
        return {
            "entry": self.entry,
            "model_sha256": _sha256(self.model),
            "judges": self.judges,
            "differential_invariants": self.invariants,
            "for_each": self.for_each,
        }

    @property
    def monitor(self) -> Monitor:
        return _monitor(self)


def write_monitor(model: Path, proof: Path, output: Path, for_each: Iterable[str] = ()) -> None:
    """Write the monitors of a proved model, for people to read and for `Shield.from_monitor` to check."""
    write_atomically(output, _monitor_text(Theorem.proved_by(ProofRecord.read(proof), model, for_each)))


def read_monitor(monitor: Path, model: Path) -> Theorem:
    """The theorem behind a monitor file, if neither that file nor the model has changed."""
    stored = unseal(read_file(monitor), "monitor", str(monitor))
    theorem = Theorem.from_header(stored, read_bytes(model), str(model))
    if stored["model_sha256"] != _sha256(theorem.model):
        raise ShieldError(f"{monitor} is stale: {model} has changed since. Prove it and generate the monitor again")
    if json.loads(_monitor_text(theorem))["sha256"] != _checksum(stored):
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
    if content.get("format") != FORMAT:
        raise ShieldError(f"{origin} has format {content.get('format')}, and this proofshield reads format {FORMAT}")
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
        "parameter_update": updates if monitor.parameters else [],
        "model_monitor": grouped(monitor.step),
    }
    return seal("monitor", content)


@lru_cache(maxsize=32)
def _monitor(theorem: Theorem) -> Monitor:
    entry = _entry(theorem.model, theorem.entry, theorem.path)
    invariants = dict(zip(_odes(entry), theorem.invariants, strict=True))
    return derive(entry, lambda ode: map(parse_formula, invariants[ode]), theorem.for_each)


@lru_cache(maxsize=32)
def _entry(model: bytes, name: str, path: str) -> s.Entry:
    return select_entry(parse_archive(model, path), name)


def _odes(entry: s.Entry) -> list[s.ODE]:
    return [node for node in s.walk(entry.problem) if isinstance(node, s.ODE)]


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(content: dict[str, Any]) -> str:
    return _sha256(json.dumps(content, sort_keys=True).encode())
