"""A theorem in the pieces from which a shield is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.dl.binding import free_variables
from proofshield.shield.derive.formulas import without_old

SKIP = s.Test(s.TRUE)
NO_FALLBACK = s.Test(s.FALSE)
"""Stands in until one is found. It adds no run."""


class Claim(NamedTuple):
    """`init -> [{body}*] safe`."""

    init: s.Formula
    loop: s.Loop
    safe: s.Formula

    @property
    def formula(self) -> s.Formula:
        return s.Implies(self.init, s.Box(self.loop, self.safe))

    @property
    def steady_facts(self) -> list[s.Formula]:
        """What `init` says of things that the loop never changes."""
        return [part for part in s.conjuncts(self.init) if free_variables(part).isdisjoint(s.written(self.loop))]


@dataclass(frozen=True)
class Parts:
    """One step of the system is `{ctrl; ++ fallback;} plant; learn;`, from a state that meets the invariant."""

    claim: Claim
    """The theorem that they come from."""
    actions: tuple[str, ...]
    init: s.Formula
    ctrl: s.Program
    fallback: s.Program
    plant: s.Program
    learn: s.Program
    invariant: s.Formula
    safe: s.Formula
    readings: tuple[str, ...] = ()
    """Variables that the world may change between two steps, as long as the invariant and `sensing` hold."""
    sensing: s.Formula = s.TRUE
    """What the model says of those, as that a measured position is near the true one."""
    branches: tuple[tuple[s.Program, s.Program], ...] = ()
    """For a loop that had to be taken apart: each branch of `ctrl`, with the branch of `plant` that follows it."""
    rests: bool = False
    """Whether a vehicle may come to rest within a step, and stand for the rest of it."""
    admits: bool = False
    """Whether obstacles may appear. `init` is then what they must meet, which is less than the claim asks."""

    def theorem(self, *invariants: s.Formula) -> s.Formula:
        """The parts put together again. The checker tries the `invariants` together, then each alone."""
        return self.with_step(s.Sequence((s.Choice((self.ctrl, self.fallback)), self.plant)), *invariants)

    def with_step(self, acting: s.Program, *invariants: s.Formula) -> s.Formula:
        world = [*map(s.AssignAny, self.readings), s.Test(s.conjoin([self.invariant, *s.conjuncts(self.sensing)]))]
        step = (*steps_of(acting), self.learn)
        body = s.Sequence((*world, *step) if self.readings else step)
        return Claim(self.init, s.Loop(body, invariants or (self.invariant,)), self.safe).formula

    def always(self, formula: s.Formula) -> s.Formula:
        """That `formula` holds in each state from which a step begins."""
        invariant = without_old(self.invariant)
        return s.Implies(s.And((*self.claim.steady_facts, invariant, self.sensing)), formula)


def sequence(steps: Sequence[s.Program]) -> s.Program:
    return s.Sequence(tuple(steps)) if steps[1:] else steps[0] if steps else SKIP


def choice(options: Sequence[s.Program]) -> s.Program:
    distinct = tuple(dict.fromkeys(options))
    return s.Choice(distinct) if distinct[1:] else distinct[0]


def steps_of(program: s.Program) -> list[s.Program]:
    """The steps of a sequence, however it is nested."""
    if isinstance(program, s.Sequence):
        return [step for part in program.steps for step in steps_of(part)]
    return [] if program == SKIP else [program]


def assigned(program: s.Program) -> list[str]:
    """The variables that `:=` or `:=*` sets, in reading order."""
    return list(dict.fromkeys(node.name for node in s.walk(program) if isinstance(node, s.Assign | s.AssignAny)))


def odes_of(program: s.Node) -> list[s.ODE]:
    return [node for node in s.walk(program) if isinstance(node, s.ODE)]
