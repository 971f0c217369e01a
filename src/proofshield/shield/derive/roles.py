"""Sorting the statements of any loop into the agent's and the world's. docs/models.md has the argument."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import chain

from proofshield.dl import syntax as s
from proofshield.dl.binding import free_variables, rename
from proofshield.dl.printer import show
from proofshield.shield.derive.elimination import arithmetic
from proofshield.shield.derive.formulas import gap, ghost, linear_zero, symbols
from proofshield.shield.derive.parts import NO_FALLBACK, Claim, Parts, choice, odes_of, sequence, steps_of
from proofshield.shield.derive.turns import Turn, is_determined, turns
from proofshield.shield.errors import OutsideContract


@dataclass(frozen=True)
class _Statement:
    program: s.Program
    sources: frozenset[str]
    """The actions, and the world's choices in this turn, on which it depends."""
    chooses: frozenset[str]
    """The variables for which it is the world's choice."""


def reshape(
    claim: Claim, body: s.Program, learn: s.Program, actions: tuple[str, ...], items: Iterable[str], hidden: Set[str]
) -> Parts:
    """`body` is the loop's, without `learn`. The fallback and the invariant are left to the caller."""
    steps, changed_by_events = turns(sequence(list(_with_sensors(body, actions, hidden))), claim, frozenset(actions))
    unavoidable = set.intersection(*(set(turn.control) for turn in steps))
    controls = [_Control(turn, claim, frozenset(actions), unavoidable, hidden) for turn in steps]
    sensed = frozenset(chain(*(control.sensed for control in controls)))
    lasting = free_variables(body) | symbols([learn, claim.safe, *claim.loop.invariants])

    branches = tuple(dict.fromkeys((control.ctrl(sensed), control.plant(sensed, lasting)) for control in controls))
    ctrl, plant = (choice(programs) for programs in zip(*branches, strict=True))
    sensing = controls[0].sensing(sensed)  # It rests on statements that all turns share.
    used = symbols([ctrl, plant, sensing]) | lasting
    # A branch that chooses an obstacle anew picks one of those that there are.
    picked = set(items) - s.written(sequence(list(unavoidable))) - changed_by_events
    return Parts(
        claim,
        actions,
        claim.init,
        ctrl,
        NO_FALLBACK,
        plant,
        learn,
        s.TRUE,
        claim.safe,
        readings=tuple(sorted(((sensed | changed_by_events) & used).difference(actions, picked))),
        sensing=sensing,
        branches=branches,
    )


def _with_sensors(body: s.Program, actions: tuple[str, ...], hidden: Set[str]) -> Iterator[s.Program]:
    """Before the agent acts, `m:=x+d` with hidden x is a reading. `m:=*; ?m=x+d;` says the same in the form of one."""
    has_acted = False
    for step in steps_of(body):
        has_acted |= not s.written(step).isdisjoint(actions) or bool(odes_of(step))
        match step:
            case s.Assign(name, term) if (
                not has_acted and s.names(term) & hidden and name not in {*hidden, *s.names(term)}
            ):
                yield from (s.AssignAny(name), s.Test(s.Compare("=", s.Var(name), term)))
            case _:
                yield step


class _Control:
    """What one turn does before its plant."""

    def __init__(
        self, turn: Turn, claim: Claim, actions: frozenset[str], unavoidable: set[s.Program], hidden: Set[str]
    ) -> None:
        self._turn, self._claim, self._actions, self._unavoidable = turn, claim, actions, unavoidable
        self._statements = _traced(turn.control, actions, unavoidable)
        self._decisions = [each for each in self._statements if not actions.isdisjoint(s.written(each.program))]
        self._responses = self._find_responses()
        self._guard = [each for each in self._tests() if self._is_the_agents(each)]
        promised = [each for each in self._tests() if each.sources & self._responses and not self._is_shared(each)]
        self._projected = [each for each in self._statements if each.sources & self._responses] if promised else []
        read = {name for each in (*self._guard, *self._decisions, *self._projected) for name in each.sources}
        self.sensed = read - actions - self._responses
        """The world's choices on which the agent's depend, and those that a sensor's test ties to them."""
        sensors = [each for each in self._tests() if self._is_shared(each) and s.names(each.program) & hidden]
        for _ in sensors:
            tied = (each.sources for each in sensors if each.sources & self.sensed)
            self.sensed = self.sensed.union(*(each for each in tied if each.isdisjoint(actions | self._responses)))

    def ctrl(self, sensed: frozenset[str]) -> s.Program:
        """The agent's statements. They work on copies of the bookkeeping, which `plant` does for good."""
        possible = arithmetic(s.Diamond(sequence([each.program for each in self._projected]), s.TRUE))
        candidates = [each for each in self._without_choices_of(sensed) if not each.sources & self._responses]
        steps = _needed(candidates, [*self._guard, *self._decisions], s.names(possible))
        program = sequence([*steps, *steps_of(s.Test(possible))])
        copies = {name: ghost(name, "ctrl") for name in s.written(program) - self._actions}
        first = [s.Assign(copies[name], s.Var(name)) for name in sorted(copies.keys() & free_variables(program))]
        return sequence([*first, rename(program, copies)])

    def plant(self, sensed: frozenset[str], lasting: set[str]) -> s.Program:
        others = [each for each in self._without_choices_of(sensed) if each not in self._decisions]
        tests = [each for each in self._tests() if each not in self._guard and not each.sources <= sensed]
        tests += [each for each in others if each.chooses and not isinstance(each.program, s.AssignAny)]
        steps = _needed(others, tests, lasting | symbols(self._turn.plant))
        for step in steps:
            later = sequence(self._turn.control[self._turn.control.index(step) :])
            for name in sorted(self._actions & free_variables(step) & s.written(later)):
                raise OutsideContract(
                    f"`{show(step)}` reads {name} before the agent has set it for the last time", step
                )
        return sequence([*steps, *self._turn.plant])

    def sensing(self, sensed: frozenset[str]) -> s.Formula:
        tests = [each for each in self._tests() if each not in self._guard and each.sources <= sensed]
        return arithmetic(s.Diamond(sequence(_needed(self._without_choices_of(sensed), tests, set())), s.TRUE))

    def _tests(self) -> list[_Statement]:
        return [each for each in self._statements if isinstance(each.program, s.Test)]

    def _is_shared(self, test: _Statement) -> bool:
        return test.program in self._unavoidable

    def _is_the_agents(self, test: _Statement) -> bool:
        """The world answers for a test that is about its own choices, and that the agent has no way around."""
        is_the_worlds = test.sources and test.sources.isdisjoint(self._actions) and self._is_shared(test)
        return not is_the_worlds and test.sources.isdisjoint(self._responses)

    def _find_responses(self) -> frozenset[str]:
        """The world's choices that follow the agent's and drive the plant, such as the acceleration achieved."""
        drivers = symbols(
            node.value for step in self._turn.plant for node in s.walk(step) if isinstance(node, s.Assign | s.Equation)
        )
        driving = drivers.union(*(each.sources for each in self._statements if s.written(each.program) & drivers))
        following = self._statements[self._statements.index(self._decisions[0]) :] if self._decisions else []
        chosen = {name for each in following for name in each.chooses} & driving
        chosen -= {name for each in self._decisions for name in each.sources}
        return frozenset(filter(self._leaves_safety_to_the_guard, chosen))

    def _leaves_safety_to_the_guard(self, name: str) -> bool:
        """Nobody would see to a test about safety on a value that the world is free to choose after the guard."""
        tests = [each.program.condition for each in self._tests() if name in each.sources and not self._is_shared(each)]  # type: ignore[attr-defined]
        is_determined = any(isinstance(c, s.Compare) and c.op == "=" and linear_zero(gap(c), name) for c in tests)
        return is_determined or symbols(tests).isdisjoint(s.names(self._claim.safe) & s.written(self._claim.loop))

    def _without_choices_of(self, sensed: frozenset[str]) -> list[_Statement]:
        """The choice of a sensed variable picks the value that it has, since the state gives it."""
        for each in self._statements:
            if each.chooses & sensed and not _may_change_nothing(each.program):
                raise OutsideContract(
                    f"the agent depends on the world's choice `{show(each.program)}`. Write it with `:=*` and a test, "
                    "or name what it sets in actions",
                    each.program,
                )
        return [each for each in self._statements if each.chooses.isdisjoint(sensed)]


def _traced(control: Sequence[s.Program], actions: frozenset[str], shared: set[s.Program]) -> list[_Statement]:
    sources = {name: frozenset({name}) for name in actions}
    statements = []
    for program in control:
        chooses = frozenset(() if is_determined(program) else s.written(program) - actions)
        read = chooses.union(*(sources.get(name, ()) for name in free_variables(program)))
        if program not in shared and s.written(program) and not chooses:
            read |= actions  # The agent decides whether it runs.
        for name in s.written(program):
            kept = () if isinstance(program, s.Assign | s.AssignAny) else sources.get(name, ())
            sources[name] = read.union(kept, actions & {name})
        statements.append(_Statement(program, read, chooses))
    return statements


def _may_change_nothing(program: s.Program) -> bool:
    if isinstance(program, s.Choice):
        return any(map(_may_change_nothing, program.options))
    return all(isinstance(step, s.AssignAny) for step in steps_of(program))


def _needed(statements: Sequence[_Statement], wanted: Sequence[_Statement], variables: set[str]) -> list[s.Program]:
    """Those that are wanted, and those that give them and `variables` their values."""
    kept: list[s.Program] = []
    variables = set(variables)
    for each in reversed(statements):
        if each in wanted or s.written(each.program) & variables:
            kept.insert(0, each.program)
            variables |= free_variables(each.program)
    return kept
