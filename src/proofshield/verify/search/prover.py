"""One attempt at a proof, with a fixed effort. It follows the structure of the claim."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from proofshield.dl import syntax as s
from proofshield.dl.polynomial import ZERO, NotSmooth, Polynomial
from proofshield.verify.kernel import odes, rules
from proofshield.verify.kernel.fragment import Refused
from proofshield.verify.kernel.goals import Goal, Invariance, Obligation, Task
from proofshield.verify.kernel.proof import Proof, Rule
from proofshield.verify.search import candidates
from proofshield.verify.search.arithmetic import Arithmetic, Stuck

Attempt = Callable[[], Proof]


class Prover:
    """`reach` says how far to look for invariants: 0 for what the model states, 1 and 2 for guesses."""

    def __init__(self, arithmetic: Arithmetic, reach: int) -> None:
        self.arithmetic, self.reach = arithmetic, reach

    def prove(self, task: Task) -> Proof:
        """A proof, or `Stuck` at the task where the most natural attempt ended."""
        if isinstance(task, Obligation):
            return self.arithmetic.prove(task)
        if isinstance(task, Invariance):
            return self._keep(task)
        match task.claim:
            case s.Box(s.Loop() as loop, post):
                return _first(task, self._loop_attempts(task, loop, post))
            case s.Box(s.ODE()):
                return _first(task, [partial(self._by, odes.solve, task), partial(self._by_invariants, task)])
            case s.Or(operands) if not candidates.is_plain(task.claim):
                picks = [
                    partial(self._by, rules.pick, task, i) for i, o in enumerate(operands) if not candidates.is_plain(o)
                ]
                return _first(task, [*picks, partial(self._by, rules.translate, task)])
            case s.And() if candidates.is_plain(task.claim):
                return self._by(rules.translate, task)
        try:
            premises = rules.decompose(task)
        except Refused:
            return self._by(rules.translate, task)
        return Proof(rules.decompose, (), tuple(map(self.prove, premises)))

    def _by(self, rule: Rule, task: Task, *arguments: Any) -> Proof:
        return Proof(rule, arguments, tuple(map(self.prove, rule(task, *arguments))))

    def _loop_attempts(self, goal: Goal, loop: s.Loop, post: s.Formula) -> Iterator[Attempt]:
        if loop.invariants:  # Several are tried together, then as alternatives.
            invariants = [s.conjoin(loop.invariants), *loop.invariants]
        else:
            wanted, known = candidates.wanted(post), candidates.known(goal, s.written(loop))
            invariants = [post, s.conjoin(wanted), s.conjoin(known), s.conjoin(wanted + known)]
        for invariant in dict.fromkeys(invariants):
            yield partial(self._by, rules.induct, goal, invariant)
        if self.reach and not loop.invariants:
            yield lambda: self._by(rules.induct, goal, self._inductive_part(goal, loop, wanted + known))

    def _inductive_part(self, goal: Goal, loop: s.Loop, guesses: list[s.Formula]) -> s.Formula:
        """The largest set of guesses that hold at first and that the loop body keeps together."""
        kept = [guess for guess in dict.fromkeys(candidates.relaxed(guesses)) if self._holds(goal.showing(guess))]
        while True:
            anywhere = goal.forgetting(s.written(loop)).assuming(s.conjoin(kept))
            surviving = [guess for guess in kept if self._holds(anywhere.showing(s.Box(loop.body, guess)))]
            if surviving == kept:
                return s.conjoin(kept)
            kept = surviving

    def _holds(self, task: Task) -> bool:
        with suppress(Stuck):
            return bool(self.prove(task))
        return False

    def _by_invariants(self, goal: Goal) -> Proof:
        """Cut in each guess that can be proved, which may help with the others, until the domain gives the claim."""
        ode, post = odes.parts_of(goal)
        stated = candidates.annotated(ode, goal)
        wanted = [part for part in candidates.wanted(post) if s.names(part) & s.written(ode)]
        batches = [stated, wanted] if self.reach or not stated else [stated]
        if self.reach:
            batches.append(list(candidates.conserved(ode)))
            batches.append(list(candidates.relaxed(wanted + candidates.known(goal, s.written(ode)))))
            batches.append(list(candidates.signs(ode)))
        cuts: list[tuple[s.Formula, Proof]] = []
        failures: dict[s.Formula, Stuck] = {}
        tried_with = None
        for batch in batches:
            goal = self._saturate(goal, [*batch, *failures], cuts, failures)
            if tried_with == len(cuts):
                continue
            tried_with = len(cuts)
            try:
                proof = self._by(odes.weaken, goal)
            except Stuck as stuck:
                last = stuck
                continue
            for invariant, kept in reversed(cuts):
                proof = Proof(odes.cut, (invariant,), (kept, proof))
            return proof
        if not stated:
            last.advice = last.advice or "the ODE may need an @invariant"
        raise next((failures[formula] for formula in stated if formula in failures), last)

    def _saturate(
        self,
        goal: Goal,
        guesses: list[s.Formula],
        cuts: list[tuple[s.Formula, Proof]],
        failures: dict[s.Formula, Stuck],
    ) -> Goal:
        """Add to `cuts` the guesses that can be proved, and to `failures` the others."""
        pending = [guess for guess in dict.fromkeys(guesses) if all(guess != done for done, _ in cuts)]
        idle = 0
        while idle < len(pending):
            guess = pending.pop(0)
            try:
                kept, narrowed = odes.cut(goal, guess)
                assert isinstance(narrowed, Goal)
                cuts.append((guess, self.prove(kept)))
                failures.pop(guess, None)
                goal, idle = narrowed, 0
            except Refused as refusal:
                failures[guess] = Stuck(goal.showing(guess, "the ODE keeps its invariant"), advice=str(refusal))
            except Stuck as stuck:
                failures[guess] = stuck
                pending.append(guess)
                idle += 1
        return goal

    def _keep(self, goal: Invariance) -> Proof:
        """Prove that the ODE keeps its postcondition."""
        ode, post = odes.parts_of(goal)
        self.prove(odes.initially(goal))
        attempts = [partial(self._by, odes.darboux, goal, cofactor) for cofactor in _cofactors(ode, post)]
        attempts.append(partial(self._by, odes.separately, goal))
        attempts += [partial(self._by, odes.barrier, goal, order) for order in range(1, 3 + self.reach)]
        return _first(goal, attempts)


def _first(task: Task, attempts: Iterable[Attempt]) -> Proof:
    """The first attempt that succeeds. If none does, the first failure that more time might mend, or else the first."""
    failures, refusals = [], []
    for attempt in attempts:
        try:
            return attempt()
        except Stuck as stuck:
            failures.append(stuck)
        except Refused as refusal:
            refusals.append(str(refusal))
    raise min(failures, key=lambda stuck: bool(stuck.values)) if failures else Stuck(task, advice=refusals[0])


def _cofactors(ode: s.ODE, invariant: s.Formula) -> list[s.Term]:
    """The quotient of p' by p, and 0 for a plain differential invariant."""
    if not isinstance(invariant, s.Compare):
        return []
    _, p = odes.against_zero(invariant)
    try:
        (quotient,), remainder = p.derivative({e.name: Polynomial.of(e.value) for e in ode.equations}).divide([p])
    except NotSmooth:
        return []
    return list(dict.fromkeys([ZERO, quotient.term()] if remainder else [quotient.term()]))
