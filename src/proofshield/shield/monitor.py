"""The monitors of a model, as formulas.

In them `x` is a variable's value before a step and `next(x)` its value after. For an action variable, `u` is the
action and `old(u)` the value that it had before.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.shield.contract import OutsideContract, Parts, split
from proofshield.shield.paths import Invariants, Path, is_unknown, run, substitute


@dataclass(frozen=True)
class Assigned(s.Compare):
    """`u = term`, from `u := term` in ctrl. It is met by the floating-point value of the term."""


class Condition(NamedTuple):
    source: str
    """The part of the model that it comes from."""
    formula: s.Formula
    exact: bool = False
    """Whether its inequalities get no tolerance."""


class Update(NamedTuple):
    """One way through `learn`."""

    condition: s.Formula
    values: Mapping[str, s.Term]


@dataclass(frozen=True, eq=False)
class Monitor:
    actions: tuple[str, ...]
    parameters: tuple[str, ...]
    """What `learn` assigns."""
    constants: tuple[str, ...]
    """Symbols without a value in the `Definitions` block."""
    fixed: tuple[str, ...]
    """Program variables that no program changes. They may be given as values or in the state."""
    for_each: tuple[str, ...]
    options: tuple[tuple[s.Formula, ...], ...]
    """What each way through `ctrl` requires. An action is allowed if it meets all of one."""
    fallback: Mapping[str, s.Term]
    learn: tuple[Update, ...]
    start: tuple[Condition, ...]
    step: tuple[Condition, ...]
    needs_an_item: bool
    """Whether `safe` also claims something that is not about an item, whose proof may rest on there being one."""

    @property
    def guard(self) -> list[s.Formula]:
        return _any_of(self.options)


def after(name: str) -> str:
    return f"next({name})"


def variable(symbol: str) -> str:
    """The model's name for what a symbol stands for."""
    return symbol.removeprefix("next(").removeprefix("old(").removesuffix(")")


def symbols(nodes: Iterable[s.Node]) -> set[str]:
    return {name for node in nodes for name in s.names(node)}


def derive(entry: s.Entry, invariants: Invariants, for_each: tuple[str, ...] = ()) -> Monitor:
    """The monitors of an entry, given the differential invariants that its proof used."""
    try:
        return _derive(entry, split(entry, for_each), invariants, for_each)
    except OutsideContract as problem:
        raise problem.located(entry) from None
    except RecursionError:
        raise OutsideContract("its assignments build terms that nest too deeply").located(entry) from None


def _derive(entry: s.Entry, parts: Parts, invariants: Invariants, for_each: tuple[str, ...]) -> Monitor:
    assigned = (node.name for node in s.walk(parts.ctrl) if isinstance(node, s.Assign | s.AssignAny))
    actions = tuple(dict.fromkeys(assigned))
    parameters, moving = tuple(sorted(s.written(parts.learn))), s.written(parts.plant)
    before = {name: s.Var(f"old({name})") for name in actions}
    sensed = {name: s.Var(after(name)) for name in moving}
    learned = {**sensed, **{name: s.Var(after(name)) for name in parameters}}

    options = tuple(_option(path, actions) for path in run(parts.ctrl, before))
    (fallback,) = run(parts.fallback, before)
    learn = tuple(
        Update(s.conjoin(path.conditions), {name: path.value(name) for name in parameters})
        for path in run(parts.learn, sensed)
    )
    needed = s.names(parts.invariant) | s.names(parts.safe) | s.names(parts.ctrl) | s.names(parts.fallback)
    paths = run(parts.plant, {}, invariants)
    needed |= s.names(parts.learn) | symbols(
        node for path in paths for node in (*path.conditions, *path.store.values())
    )
    plant = _any_of([_transition(path, moving, needed) for path in paths])

    def conditions(source: str, formula: s.Formula, store: Mapping[str, s.Term], exact: bool) -> list[Condition]:
        return [Condition(source, substitute(part, store), exact) for part in s.conjuncts(formula)]

    step = [
        *(Condition("plant", formula) for formula in plant),
        *conditions("the loop invariant", parts.invariant, before, False),
        *conditions("the loop invariant", parts.invariant, learned, False),
        *conditions("safe", parts.safe, learned, True),
    ]
    unwritten = s.names(entry.problem) - {*actions, *parameters, *moving, *for_each}
    return Monitor(
        actions=actions,
        parameters=parameters,
        constants=tuple(sorted(unwritten & set(entry.constants))),
        fixed=tuple(sorted(unwritten - set(entry.constants))),
        for_each=for_each,
        options=options,
        fallback={name: fallback.value(name) for name in actions},
        learn=learn,
        start=tuple(conditions("init", parts.init, before, True)),
        step=tuple(dict.fromkeys(step)),
        needs_an_item=any(s.names(part).isdisjoint(for_each) for part in s.conjuncts(parts.safe)),
    )


def _option(path: Path, actions: tuple[str, ...]) -> tuple[s.Formula, ...]:
    known = _observed(path, {name: s.Var(name) for name in actions})
    results = [(s.Var(name), substitute(path.value(name), known)) for name in actions]
    assignments = [Assigned("=", action, value) for action, value in results if action != value]
    return _without_unknowns([*assignments, *(substitute(part, known) for part in path.conditions)], "ctrl")


def _transition(path: Path, moving: set[str], needed: set[str]) -> tuple[s.Formula, ...]:
    # A variable that plant only uses as a scratch pad need not be measured, if its value can be computed.
    computed = {name for name in moving - needed if isinstance(v := path.value(name), s.Var) and v.name in path.solved}
    known = _observed(path, {name: s.Var(after(name)) for name in sorted(moving - computed)})
    for name, solution in path.solved.items():
        known.setdefault(name, substitute(solution, known))
    results = [s.Compare("=", s.Var(after(name)), path.value(name)) for name in sorted(moving & needed)]
    formulas = [substitute(part, known) for part in (*path.conditions, *results)]
    return _without_unknowns([formula for formula in formulas if not _is_trivial(formula)], "plant")


def _observed(path: Path, results: Mapping[str, s.Term]) -> dict[str, s.Term]:
    """The unknowns that can be read off, since a variable ends with one as its value."""
    known: dict[str, s.Term] = {}
    # An unknown is read from the variable that it was made for, if that still holds it, and else from a copy.
    for own in (True, False):
        for name, result in results.items():
            value = path.value(name)
            if isinstance(value, s.Var) and is_unknown(value.name) and value.name.startswith(f"{name}#") == own:
                known.setdefault(value.name, result)
    return known


def _is_trivial(formula: s.Formula) -> bool:
    return isinstance(formula, s.Compare) and formula.op == "=" and formula.left == formula.right


def _without_unknowns(formulas: list[s.Formula], program: str) -> tuple[s.Formula, ...]:
    for symbol in sorted(filter(is_unknown, symbols(formulas))):
        name = symbol.partition("#")[0]
        raise OutsideContract(
            f"{program} chooses or evolves {name} and then overwrites it, so that value cannot be observed: "
            "keep it in a variable of its own"
        )
    return tuple(dict.fromkeys(formulas))


def _any_of(options: Iterable[tuple[s.Formula, ...]]) -> list[s.Formula]:
    """Conjuncts that say that one of `options` holds. What all share stands alone, so that it can be named."""
    first, *others = options
    shared = [formula for formula in first if all(formula in other for other in others)]
    rests = [[formula for formula in option if formula not in shared] for option in (first, *others)]
    return [*shared, s.Or(tuple(map(s.conjoin, rests)))] if all(rests) else shared
