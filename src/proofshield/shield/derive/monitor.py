"""The monitors of a model, as formulas."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.normal import normal
from proofshield.dl.polynomial import ZERO
from proofshield.dl.printer import show
from proofshield.shield.derive.computed import Computed, computed_in
from proofshield.shield.derive.elimination import witnessed
from proofshield.shield.derive.formulas import (
    after,
    before,
    gap,
    is_after,
    linear_zero,
    pieces,
    symbols,
    variable,
    variables_in,
    without_old,
)
from proofshield.shield.derive.look_ahead import look_ahead
from proofshield.shield.derive.parts import Parts
from proofshield.shield.derive.paths import Invariants, Path, is_unknown, latest_first, run, substitute
from proofshield.shield.derive.rest import allow_for, stops_in
from proofshield.shield.derive.updates import Update, update
from proofshield.shield.errors import OutsideContract

_NO_ARRIVALS = "that no obstacle appears, since the theorem is not proved from each state of its loop invariant,"


class Condition(NamedTuple):
    source: str
    """The part of the model that it comes from."""
    formula: s.Formula
    exact: bool = False
    """Whether its inequalities get no tolerance."""


@dataclass(frozen=True, eq=False)
class Monitor:
    parts: Parts
    """The theorem, with the loop invariant that its proof used."""
    invariants: Invariants
    """The differential invariants that it used."""
    actions: tuple[str, ...]
    parameters: tuple[str, ...]
    """What `learn` assigns."""
    constants: tuple[str, ...]
    """Symbols without a value in the `Definitions` block."""
    fixed: tuple[str, ...]
    """Program variables that no program changes. They may be given as values or in the state."""
    held: tuple[str, ...]
    """Actions whose last value the model reads, so that the state gives it too."""
    for_each: tuple[str, ...]
    hidden: tuple[str, ...]
    """What nobody measures. It is neither among the `constants` nor `fixed`."""
    options: tuple[tuple[s.Formula, ...], ...]
    """What each way through `ctrl` requires. An action is allowed if it meets all of one."""
    fallback: Mapping[str, s.Term]
    learn: tuple[Update, ...]
    start: tuple[Condition, ...]
    step: tuple[Condition, ...]
    arrival: tuple[Condition, ...]
    """What an obstacle must meet that has appeared in a step."""

    @cached_property
    def moving(self) -> frozenset[str]:
        """The variables that may have another value after a step, but for the agent's and the shield's."""
        return frozenset({*s.written(self.parts.plant), *self.parts.readings})

    @cached_property
    def unknown_constants(self) -> tuple[str, ...]:
        """The hidden variables that have one value for all steps and all obstacles."""
        return tuple(sorted({*self.hidden} - s.written(self.parts.claim.loop) - {*self.for_each}))

    @property
    def guard(self) -> list[s.Formula]:
        return _any_of(self.options)

    @property
    def fallback_option(self) -> tuple[s.Formula, ...]:
        """What makes an action the fallback."""
        return tuple(s.Compare("=", s.Var(name), term) for name, term in self.fallback.items())

    @cached_property
    def computed(self) -> list[Computed]:
        return self.computed_in([*self.guard, *self.fallback_option])

    def computed_in(self, formulas: Iterable[s.Formula]) -> list[Computed]:
        return computed_in(formulas, self.actions, self.for_each)

    @cached_property
    def copies(self) -> dict[str, str]:
        """After `v0:=v` in `plant`, a state gives the last reading of `v` as `v0`."""
        found = {}
        for _, formula, _ in self.step:
            match formula:
                case s.Compare("=", s.Var(copy), s.Var(name)) if is_after(copy) and name not in self.actions:
                    found[variable(copy)] = name
        return {copy: name for copy, name in found.items() if copy != name and copy not in self.hidden}

    def with_copies(self, errors: Mapping[str, float]) -> dict[str, float]:
        """A copy of a reading is as inexact as that reading."""
        return {copy: errors[name] for copy, name in self.copies.items() if name in errors} | dict(errors)

    def bounds(self, symbol: str) -> tuple[list[s.Term], list[s.Term]]:
        """The lower and the upper bounds that `plant` sets for a value after the step, in terms of those before."""
        parts = (piece for source, formula, _ in self.step if source == "plant" for piece in pieces(formula))
        parts = (part for part in parts if variables_in(part).isdisjoint(self.hidden + self.for_each))
        ordered = [
            (part.left, part.right) if part.op[0] == "<" else (part.right, part.left)
            for part in parts
            if isinstance(part, s.Compare) and part.op[0] in "<>" and set(filter(is_after, s.names(part))) == {symbol}
        ]
        return (
            [low for low, high in ordered if high == s.Var(symbol) and symbol not in s.names(low)],
            [high for low, high in ordered if low == s.Var(symbol) and symbol not in s.names(high)],
        )

    @cached_property
    def accepted_by_plant(self) -> s.Formula:
        """What the tests in `plant` ask of the action alone. The model says nothing of any other action."""
        own = {*self.actions, *self.constants}
        paths = ([part for each in path.conditions for part in pieces(each)] for path in run(self.parts.plant, {}))
        options = [
            tuple(part for part in parts if s.names(part) <= own and s.names(part) & {*self.actions}) for parts in paths
        ]
        return s.conjoin(_any_of(options))

    def checking_only(self, proved: Mapping[str, Iterable[str]]) -> "Monitor":
        """Without the differential invariants that another proof lacks, which has them by the text of each ODE."""

        def kept(ode: s.ODE) -> list[s.Formula]:
            return [formula for formula in self.invariants(ode) if show(formula) in proved.get(show(ode), ())]

        return derive(self.parts, kept, self.constants, self.for_each, self.hidden)

    @cached_property
    def look_ahead(self) -> dict[str, s.Formula]:
        """For each computed action, when the next step keeps the invariant. Empty if that cannot be told."""
        found = look_ahead(self.parts, self.actions, {name for name, _ in self.computed}) if self.computed else {}
        return found if symbols(found.values()).isdisjoint(self.hidden) else {}


def derive(
    parts: Parts, invariants: Invariants, declared: Iterable[str], for_each: tuple[str, ...], hidden: tuple[str, ...]
) -> Monitor:
    """The monitors, given the differential invariants that the proof used, and the constants that are `declared`."""
    actions, readings = parts.actions, {*parts.readings}
    parameters, moving = tuple(sorted(s.written(parts.learn))), s.written(parts.plant) | readings
    unwritten = s.names(parts.claim.formula) - s.written(parts.claim.loop) - {*for_each, *hidden}
    earlier = {name: s.Var(before(name)) for name in actions}
    sensed = {name: s.Var(after(name)) for name in moving}
    learned = {**sensed, **{name: s.Var(after(name)) for name in parameters}}

    options = tuple(_option(path, actions) for path in run(parts.ctrl, earlier))
    fallback = _by_cases(run(parts.fallback, earlier), actions)
    learn = tuple(update(path, parameters) for path in run(parts.learn, sensed))
    paths = run(_monitored_plant(parts, fallback), {}, invariants)
    needed = symbols([parts.invariant, parts.safe, parts.ctrl, parts.fallback, parts.learn, parts.sensing])
    needed |= symbols(node for path in paths for node in (*path.conditions, *path.store.values()))
    transitions = [_transition(path, moving - readings, needed, readings) for path in paths]
    if parts.rests and (stops := stops_in(parts.plant)):
        transitions = [allow_for(stops, formulas) for formulas in transitions]
    plant = _any_of(transitions)

    def conditions(source: str, formula: s.Formula, store: Mapping[str, s.Term], exact: bool) -> list[Condition]:
        return [Condition(source, substitute(part, store), exact) for part in s.conjuncts(formula)]

    invariant = without_old(parts.invariant)
    remembered = symbols([*chain(*options), *fallback.values(), substitute(invariant, earlier)])
    held = tuple(name for name in actions if before(name) in remembered and name not in moving)
    # What else is known of a hidden value narrows it down. For a measured one it was checked earlier.
    known = [*s.conjuncts(parts.sensing), *parts.claim.steady_facts]
    about_hidden = s.conjoin([part for part in known if not s.names(part).isdisjoint(hidden)])
    afterwards = [
        *conditions("what the model says of the readings", parts.sensing, learned, False),
        *conditions("safe", parts.safe, learned, True),
    ]
    entry = conditions("what an obstacle that appears must meet", parts.init, learned, False)
    step = [
        *(Condition("plant", formula) for formula in plant),
        *(Condition("plant", s.Compare("=", s.Var(after(name)), s.Var(name))) for name in held),
        *conditions("what the model says of the readings", parts.sensing, learned, False),
        *conditions("the loop invariant", invariant, earlier, False),
        *conditions("the loop invariant", invariant, learned, False),
        *conditions("safe", parts.safe, learned, True),
        *conditions("what the model says of the hidden variables", about_hidden, earlier, False),
    ]
    return Monitor(
        parts=parts,
        invariants=invariants,
        actions=actions,
        parameters=parameters,
        constants=tuple(sorted(unwritten.intersection(declared))),
        fixed=tuple(sorted(unwritten.difference(declared))),
        held=held,
        for_each=for_each,
        hidden=hidden,
        options=options,
        fallback=fallback,
        learn=learn,
        start=(
            *conditions("init", parts.claim.init, earlier, True),
            *conditions("what the model says of the readings", parts.sensing, earlier, False),
        ),
        step=tuple(dict.fromkeys(step)),
        arrival=(*entry, *afterwards) if parts.admits else (Condition(_NO_ARRIVALS, s.FALSE),),
    )


def _option(path: Path, actions: tuple[str, ...]) -> tuple[s.Formula, ...]:
    known = _observed(path, {name: s.Var(name) for name in actions})
    results = [(s.Var(name), substitute(path.value(name), known)) for name in actions]
    assignments = [s.Compare("=", action, value) for action, value in results if action != value]
    formulas = [*assignments, *(substitute(part, known) for part in path.conditions)]
    # A choice that is overwritten leaves no trace in the action. It is enough that it could have been made.
    open_ones = [formula for formula in formulas if latest_first([formula])]
    closed = [formula for formula in formulas if formula not in open_ones]
    return tuple(dict.fromkeys([*closed, *s.conjuncts(witnessed(s.conjoin(open_ones)))]))


def _by_cases(paths: list[Path], actions: tuple[str, ...]) -> dict[str, s.Term]:
    """Each action's value on the first path that is open. `if(g,a,b)` is `a` if `g>=0`, and else `b`."""

    def cases(condition: s.Formula, then: s.Term, otherwise: s.Term) -> s.Term:
        match condition:
            case s.Compare("<" | ">" | "!=", _, _):
                return cases(normal(condition, False), otherwise, then)
            case s.Compare("=", left, right):
                return cases(s.Compare("<=", s.Call("abs", (s.Arith("-", left, right),)), ZERO), then, otherwise)
            case s.Compare(op, left, right):
                difference = s.Arith("-", left, right) if op == ">=" else s.Arith("-", right, left)
                return substitute(s.Call("if", (difference, then, otherwise)), {})
            case s.And((first, *rest)):
                return cases(first, cases(s.conjoin(rest), then, otherwise), otherwise)
            case s.Or((first, *rest)):
                return cases(first, then, cases(s.Or(tuple(rest)), then, otherwise))
        return then if condition in (s.TRUE, s.And(())) else otherwise

    tests: list[list[s.Formula]] = []
    for path in paths:  # That an earlier path is closed goes without saying.
        tests.append([c for c in path.conditions if not (isinstance(c, s.Not) and s.conjuncts(c.operand) in tests)])
    values = {name: paths[-1].value(name) for name in actions}
    for path, test in reversed(list(zip(paths, tests, strict=True))):
        for name in (name for name in actions if path.value(name) != values[name]):
            values[name] = cases(normal(s.conjoin(test)), path.value(name), values[name])
    return values


def _monitored_plant(parts: Parts, fallback: Mapping[str, s.Term]) -> s.Program:
    """`plant`, with each of its branches open only after the branch of `ctrl` that it follows."""
    if len({plant for _, plant in parts.branches}) < 2:
        return parts.plant
    earlier, changing = {name: s.Var(before(name)) for name in parts.actions}, s.written(parts.claim.loop)

    def telling(formulas: Iterable[s.Formula]) -> frozenset[s.Formula]:
        """Without the equations for actions that the shield may only come near."""
        computed = ((each, computed_in([each], parts.actions, ())) for each in formulas)
        return frozenset(
            f for f, found in computed if changing.isdisjoint(map(variable, symbols(c.term for c in found)))
        )

    ways: dict[s.Program, list[frozenset[s.Formula]]] = {}
    for ctrl, plant in parts.branches:
        ways.setdefault(plant, []).extend(telling(_option(path, parts.actions)) for path in run(ctrl, earlier))
    taken = telling(s.Compare("=", s.Var(name), term) for name, term in fallback.items())
    if not any(way <= taken for found in ways.values() for way in found):  # The fallback need not pass the tests.
        ways[parts.plant] = [taken]
    tests = (s.Or(tuple(s.conjoin(sorted(way, key=show)) for way in found)) for found in ways.values())
    return s.Choice(tuple(s.Sequence((s.Test(test), plant)) for test, plant in zip(tests, ways, strict=True)))


def _transition(path: Path, moving: set[str], needed: set[str], readings: set[str]) -> tuple[s.Formula, ...]:
    # A variable that plant only uses as a scratch pad need not be measured, if its value can be computed.
    computed = {name for name in moving - needed if isinstance(v := path.value(name), s.Var) and v.name in path.solved}
    known = _observed(path, {name: s.Var(after(name)) for name in sorted(moving - computed)})
    results = [s.Compare("=", s.Var(after(name)), path.value(name)) for name in sorted(moving & needed)]
    for name in reversed(latest_first([*path.conditions, *results])):
        if name in path.solved:
            known.setdefault(name, substitute(path.solved[name], known))
        elif name not in known:
            known |= _told_by_an_equation(name, [substitute(part, known) for part in (*path.conditions, *results)])
    formulas = [substitute(part, known) for part in (*path.conditions, *results)] + path.observed_flows(known)
    # The world may change a reading after the plant has, so where the plant left it cannot be seen.
    formulas = [
        each for each in formulas if readings.isdisjoint(name.partition("#")[0] for name in latest_first([each]))
    ]
    for symbol in latest_first(formulas):
        raise OutsideContract(
            f"plant chooses or evolves {symbol.partition('#')[0]} and then overwrites it, so that value cannot be "
            "observed: keep it in a variable of its own"
        )
    return tuple(dict.fromkeys(formula for formula in formulas if not _is_trivial(formula)))


def _told_by_an_equation(unknown: str, formulas: list[s.Formula]) -> dict[str, s.Term]:
    equations = (each for each in formulas if isinstance(each, s.Compare) and each.op == "=")
    zeros = (linear_zero(gap(each), unknown) for each in equations if latest_first([each]) == [unknown])
    return next(({unknown: zero[1]} for zero in zeros if zero), {})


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


def _any_of(options: Iterable[tuple[s.Formula, ...]]) -> list[s.Formula]:
    """Conjuncts that say that one of `options` holds. What all share stands alone, so that it can be named."""
    first, *others = options
    shared = [formula for formula in first if all(formula in other for other in others)]
    rests = [[formula for formula in option if formula not in shared] for option in (first, *others)]
    return [*shared, s.Or(tuple(map(s.conjoin, rests)))] if all(rests) else shared
