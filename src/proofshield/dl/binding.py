"""Free variables, and putting arguments into a definition without capturing them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from proofshield.dl import syntax as s


def free_variables(node: s.Node) -> set[str]:
    """The variables and constants whose initial value `node` may read. Annotations do not count."""
    match node:
        case s.Var(name):
            return {name}
        case s.Forall(name, body) | s.Exists(name, body):
            return free_variables(body) - {name}
        case s.Box(program, body) | s.Diamond(program, body):
            return free_variables(program) | (free_variables(body) - _always_written(program))
        case s.Sequence(steps):
            free: set[str] = set()
            bound: set[str] = set()
            for step in steps:
                free |= free_variables(step) - bound
                bound |= _always_written(step)
            return free
        case s.Loop(body):
            return free_variables(body)
        case s.ODE(equations, domain):
            return s.written(node).union(*map(free_variables, (*equations, domain)))
    return set().union(*map(free_variables, s.children(node)))


def _always_written(program: s.Program) -> set[str]:
    match program:
        case s.Assign(name) | s.AssignAny(name):
            return {name}
        case s.Sequence(steps):
            return set().union(*map(_always_written, steps))
        case s.Choice(options):
            return set.intersection(*map(_always_written, options))
    return set()


def placeholder(parameter: str) -> s.Var:
    """Stands for a parameter in the body of a definition. No file can spell its name."""
    return s.Var(f"#{parameter}")


def instantiate(body: s.Node, arguments: Mapping[str, s.Term], declared: Mapping[str, object]) -> s.Node | None:
    """`body` with arguments for its placeholders, or None where a program in it would capture one."""
    if not arguments:
        return body
    nodes = [] if isinstance(body, s.Term) else list(s.walk(body))  # A term binds nothing.
    changed = {n.name for n in nodes if isinstance(n, s.Assign | s.AssignAny | s.Equation)}
    mentioned = changed | {n.name for n in nodes if isinstance(n, s.Var | s.Forall | s.Exists)}
    in_programs = {name for n in nodes if isinstance(n, s.Box | s.Diamond) for name in s.names(n.program)}
    for parameter, argument in arguments.items():
        if argument != s.Var(parameter) and (parameter in in_programs or s.names(argument) & changed):
            return None
    passed: set[str] = set().union(*map(s.names, arguments.values()))
    values = {placeholder(parameter).name: argument for parameter, argument in arguments.items()}

    def fill(node: s.Node) -> s.Node:
        if isinstance(node, s.Var):
            return values.get(node.name, node)
        if isinstance(node, s.Forall | s.Exists) and node.name in passed:
            candidates = (f"{node.name.partition('_')[0]}_{index}" for index in count())
            fresh = next(c for c in candidates if c not in mentioned and c not in passed and c not in declared)
            mentioned.add(fresh)
            node = _rename(node, node.name, fresh)
        return s.map_children(node, fill)

    return fill(body)


def _rename(node: s.Node, old: str, new: str) -> s.Node:
    if isinstance(node, s.Var | s.Assign | s.AssignAny | s.Equation | s.Forall | s.Exists) and node.name == old:
        node = replace(node, name=new)
    return s.map_children(node, lambda child: _rename(child, old, new))
