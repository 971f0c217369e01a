"""Many obstacles as many runs of one model. docs/real-world.md has the argument."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from proofshield.dl import syntax as s
from proofshield.dl.binding import free_variables
from proofshield.dl.printer import show
from proofshield.shield.derive.formulas import pieces, without_items, without_old
from proofshield.shield.derive.parts import SKIP, Parts, steps_of
from proofshield.shield.errors import OutsideContract


def faults_of_items(parts: Parts, items: Collection[str]) -> Iterator[OutsideContract]:
    """Where the agent's side of a run depends on an obstacle, other than through the tests in `ctrl`."""
    settings = [node for node in s.walk(parts.ctrl) if isinstance(node, s.Assign) and node.name in parts.actions]
    for title, program in {"ctrl": parts.ctrl, "fallback": parts.fallback, "learn": parts.learn}.items():
        for name in sorted(s.written(program).intersection(items)):
            yield OutsideContract(f"{name} is in for_each, so {title} must not change it", program)
        for reader in settings if title == "ctrl" else [program]:
            yield from _dependence(free_variables(reader), items, title, reader)
    yield from _faults_of_plant(parts.plant, {*items}, set())


def _faults_of_plant(program: s.Program, items: set[str], moved: set[str]) -> Iterator[OutsideContract]:
    """`moved` gathers the obstacle's variables that have been set so far. A test of those is the obstacle's to meet."""
    match program:
        case s.Assign(name, value) if name not in items:
            yield from _dependence(s.names(value), items, f"{name} in plant", program)
        case s.Test(condition):
            for piece in (piece for piece in pieces(condition) if s.names(piece).isdisjoint(moved)):
                yield from _dependence(s.names(piece), items, "a test in plant", piece)
        case s.ODE(equations, domain):
            for each in (each for each in equations if each.name not in items):
                yield from _dependence(s.names(each.value), items, f"{each.name} in plant", each)
            for piece in (piece for piece in pieces(domain) if s.names(piece) & s.written(program) - items):
                yield from _dependence(s.names(piece), items, "how long plant runs", piece)
        case s.Choice() if s.written(program) and s.written(program) <= items:
            pass  # The obstacle's own controller.
        case s.Choice(options):
            tests = [step for option in options for step in steps_of(option)[:1] if isinstance(step, s.Test)]
            for test in tests:
                yield from _dependence(s.names(test) & moved, items, "which way plant goes", test)
            for option in options:
                yield from _faults_of_plant(option, items, set(moved))
        case s.Sequence(steps):
            for step in steps:
                yield from _faults_of_plant(step, items, moved)
    moved |= s.written(program) & items


def _dependence(read: set[str], items: Collection[str], what: str, node: s.Node) -> Iterator[OutsideContract]:
    for name in sorted(read.intersection(items)):
        yield OutsideContract(
            f"{name} is in for_each, but {what} depends on it, in `{show(node)}`. The agent may depend on an obstacle "
            "only through the tests in ctrl. A variable that belongs to the obstacle must be in for_each too",
            node,
        )


def open_to_arrivals(parts: Parts) -> Parts:
    """The theorem from any state of the invariant, which is where the run of an obstacle that appears begins."""
    facts = [*parts.claim.steady_facts, *s.conjuncts(without_old(parts.invariant))]
    return replace(parts, init=s.conjoin(list(dict.fromkeys(facts))), admits=True)


def alone(parts: Parts, items: Collection[str]) -> Parts:
    """What is left of the theorem with no obstacle."""

    def reduced(node: s.Node) -> Any:
        match node:
            case s.Formula():
                return without_items(node, items)
            case s.Assign(name) if name in items:
                return SKIP
            case s.ODE(equations):
                node = replace(node, equations=tuple(each for each in equations if each.name not in items))
                return s.map_children(node, reduced) if node.equations else SKIP
        return s.map_children(node, reduced)

    names = ("init", "ctrl", "plant", "invariant", "safe", "sensing")
    return replace(parts, **{name: reduced(getattr(parts, name)) for name in names})
