"""`proofshield explain`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proofshield.dl import syntax as s
from proofshield.dl.parser import read_entry
from proofshield.dl.printer import show
from proofshield.shield.building import build_theorem
from proofshield.shield.derive.contract import Roles
from proofshield.shield.derive.formulas import symbols, variable
from proofshield.shield.derive.monitor import Monitor
from proofshield.shield.derive.parts import odes_of
from proofshield.shield.derive.rest import stops_in
from proofshield.shield.errors import Unshieldable
from proofshield.shield.theorem import Theorem
from proofshield.verify.errors import BackendError, ProofError
from proofshield.verify.settings import ProofSettings


def run_explain(model: Path, entry: str | None, roles: Roles, timeout: float | None, as_json: bool) -> int:
    """Print the shield and return 0, or print why there is none and return 1. Unreadable input raises."""
    findings: dict[str, Any] = {"entry": read_entry(model, entry).name}
    try:
        findings |= {"shield": True, **explain(build_theorem(model, entry, roles, ProofSettings(timeout=timeout)))}
    except BackendError:
        raise
    except (Unshieldable, ProofError) as error:
        findings |= {"shield": False, "reasons": str(error).splitlines()}
    print(json.dumps(findings) if as_json else "\n".join(_lines(findings)))
    return 0 if findings["shield"] else 1


def explain(theorem: Theorem) -> dict[str, Any]:
    monitor = theorem.monitor
    return {
        "roles": _roles(monitor),
        "guard": list(map(show, monitor.guard)),
        "fallback": {name: show(term) for name, term in monitor.fallback.items()},
        "checked_at_reset": [show(condition.formula) for condition in monitor.start],
        "monitored": [f"{source}: {show(formula)}" for source, formula, _ in monitor.step],
        "assumed": theorem.assumptions,
        "derived": list(_derived(theorem)),
    }


def _roles(monitor: Monitor) -> dict[str, str]:
    loop = monitor.parts.claim.loop
    step = symbols(condition.formula for condition in monitor.step)
    read = set(map(variable, step | symbols([*monitor.guard, *monitor.fallback.values()])))
    moved = {name for ode in odes_of(loop) for name in s.written(ode)}
    chosen = {node.name for node in s.walk(loop) if isinstance(node, s.AssignAny)}
    items = [name for name in monitor.for_each if name in read or name not in monitor.moving]
    kinds = (
        (monitor.actions, "action: the agent sets it"),
        (monitor.unknown_constants, "hidden constant: the shield keeps the values that the steps leave possible"),
        (monitor.hidden, "hidden: a step conforms if some value explains it"),
        (monitor.parameters, "learned: give its first value"),
        (monitor.constants, "constant: give its value"),
        (
            [n for n in items if n in chosen & monitor.moving and n not in step | symbols(monitor.guard)],
            "of one obstacle: the state after a step gives an array",
        ),
        (items, "of one obstacle: the state gives an array"),
        (monitor.fixed, "unchanging: give its value, or let the state give it"),
        (monitor.parts.readings, "reading: the state gives it, and it may change between steps"),
        (sorted((chosen - moved) & read), "the world's choice: the state after a step gives it"),
        (sorted(s.written(loop) & read), "state: the state gives it"),
        (sorted(s.written(loop)), "bookkeeping: the shield computes it, or does not need it"),
    )
    roles: dict[str, str] = {}
    for names, role in kinds:
        roles |= {name: role for name in names if name not in roles}
    return roles


def _derived(theorem: Theorem) -> Iterator[str]:
    parts = theorem.monitor.parts
    yield f"The loop invariant is {show(parts.invariant)}"
    if theorem.fallback is not None:
        yield f"The fallback `{theorem.fallback}` is proved safe in every state of the invariant"
    if theorem.for_each and theorem.admits:
        yield f"An obstacle may appear where {show(parts.init)}, since the theorem is proved from there"
    elif theorem.for_each:
        yield "An obstacle that appears is a model violation, since the theorem could not be proved from the invariant"
    if stops := stops_in(parts.plant):
        speeds = " or ".join(vehicle.speed for vehicle in stops.vehicles)
        outcome = "is proved safe" if parts.rests else "could not be proved safe, so it is a model violation"
        yield f"A step in which {speeds} falls to 0 and stays there {outcome}"


def _lines(findings: dict[str, Any]) -> Iterator[str]:
    yield f"{findings['entry']!r}: {'a' if findings['shield'] else 'no'} shield can be made"
    for key, value in findings.items():
        if isinstance(value, dict | list) and value:
            yield f"\n{key.replace('_', ' ').capitalize()}"
            separator = " := " if key == "fallback" else ": "
            items = [f"{name}{separator}{text}" for name, text in value.items()] if isinstance(value, dict) else value
            yield from (f"  {item}" for item in items)
