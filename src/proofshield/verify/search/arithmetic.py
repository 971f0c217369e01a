"""Proving obligations: choosing the facts that matter, splitting cases, and trying Z3's strategies in turn."""

from collections.abc import Mapping
from types import MappingProxyType

from proofshield.dl import syntax as s
from proofshield.verify.kernel import rules, smt
from proofshield.verify.kernel.goals import Obligation, Task
from proofshield.verify.kernel.proof import Proof
from proofshield.verify.kernel.solver import Answer, Solver
from proofshield.verify.search.symmetry import Symmetry, find_symmetry

Facts = tuple[s.Formula, ...]
LEAST_SECONDS = 0.03
# Each strategy, with its share of the time for a query.
_STRATEGIES = (("nlsat", 1.0), ("linearize", 0.3), ("order 3", 0.3), ("shuffle 3", 0.2))
_QUANTIFIED = (("quantifiers", 1.0), ("instantiate", 0.3))


class Stuck(Exception):
    """A task was not proved. With `values`, they are a counterexample to it."""

    def __init__(self, task: Task, values: Mapping[str, str] = MappingProxyType({}), advice: str = "") -> None:
        self.task, self.values, self.advice = task, dict(values), advice


class Arithmetic:
    """Gives each query `seconds` of CPU time. `gave_up` tells whether more might have helped."""

    def __init__(self, solver: Solver, seconds: float) -> None:
        self.solver, self.seconds = solver, seconds
        self.gave_up = False

    def prove(self, task: Obligation) -> Proof:
        if self.solver.has_shown(task.facts, task.claim):
            return Proof()
        if isinstance(task.claim, s.And | s.Implies):
            return Proof(rules.split, (), tuple(self.prove(part) for part in _obligations(rules.split(task))))
        return self._select(task, [])

    def ask(self, facts: Facts, claim: s.Formula, probes: Facts = (), briefly: bool = False) -> Answer:
        """The first answer that any strategy gives. `briefly` tries only the best one."""
        strategies = _QUANTIFIED if any(map(self._is_quantified, (*facts, claim))) else _STRATEGIES
        for strategy, share in strategies[:1] if briefly else strategies:
            answer = self.solver.refute(facts, claim, strategy, max(LEAST_SECONDS, self.seconds * share), probes)
            if answer.satisfiable is not None:
                return answer
        self.gave_up |= not briefly
        return answer

    def _select(self, task: Obligation, kept: list[int]) -> Proof:
        """Add to the kept facts only those that a counterexample breaks, the most closely related first."""
        while True:
            rest = [index for index in range(len(task.facts)) if index not in kept]
            facts, probes = (tuple(task.facts[index] for index in part) for part in (kept, rest))
            answer = self.ask(facts, task.claim, probes, briefly=True)
            if answer.satisfiable is None and (symmetry := find_symmetry(task, kept)):
                return self._by_symmetry(task, kept, symmetry)
            if answer.satisfiable is None:
                answer = self.ask(facts, task.claim, probes)
            if answer.satisfiable is None and rest:
                kept = [*kept, *rest]
            elif answer.satisfiable is False:
                return Proof(rules.hide, (tuple(kept),), (Proof(),))
            elif not answer.unmet:
                raise Stuck(task, answer.values)
            else:
                known = set().union(*map(self._symbols, (*facts, task.claim)))
                distances = {rest[index]: self._distance(probes[index], known) for index in answer.unmet}
                kept = [*kept, *(index for index, far in distances.items() if far == min(distances.values()))]

    def _by_symmetry(self, task: Obligation, kept: list[int], symmetry: Symmetry) -> Proof:
        round_trip, moved = _obligations(rules.change_variables(task, symmetry.old, symmetry.new))
        (expanded,) = _obligations(rules.expand(moved, symmetry.equation))
        try:
            another = find_symmetry(expanded, kept)
            rest = self._by_symmetry(expanded, kept, another) if another else self._select(expanded, kept)
        except Stuck as stuck:
            raise Stuck(task, symmetry.restore(stuck.values)) from None
        rest = Proof(rules.expand, (symmetry.equation,), (rest,))
        return Proof(rules.change_variables, (symmetry.old, symmetry.new), (self.prove(round_trip), rest))

    def _distance(self, fact: s.Formula, known: set[str]) -> tuple[bool, bool, int]:
        symbols = self._symbols(fact)
        return self._is_quantified(fact), symbols.isdisjoint(known), len(symbols - known)

    def _symbols(self, formula: s.Formula) -> set[str]:
        return set(smt.symbols(self.solver.text(formula)))

    def _is_quantified(self, formula: s.Formula) -> bool:
        return "#b" in self.solver.text(formula)


def _obligations(tasks: list[Task]) -> list[Obligation]:
    return [task for task in tasks if isinstance(task, Obligation)]
