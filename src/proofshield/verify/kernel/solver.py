"""Asking Z3, in a process that the operating system ends when a query has used up its CPU time.

Z3's own time-out is not always honoured, and counts wall time, so that a loaded machine would change its answers.
"""

import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import z3

from proofshield.dl import syntax as s
from proofshield.verify.kernel import smt


def _nlsat(**options: Any) -> Any:
    return z3.Then("simplify", "propagate-values", "solve-eqs", z3.With("qfnra-nlsat", **options)).solver()


STRATEGIES: dict[str, Callable[[], Any]] = {
    "nlsat": _nlsat,
    "linearize": lambda: z3.Then("simplify", "propagate-values", "solve-eqs", "smt").solver(),
    "brown": lambda: _nlsat(variable_ordering_strategy=1),
    "occurrences": lambda: _nlsat(variable_ordering_strategy=3),
    "quantifiers": lambda: z3.Then("simplify", "blast-term-ite", "purify-arith", "nlqsat").solver(),
    "instantiate": z3.Solver,
}


class OutOfTime(Exception):
    """The entry's time is up."""


@dataclass(frozen=True)
class Answer:
    satisfiable: bool | None
    """None if Z3 could not tell in time."""
    values: dict[str, str] = field(default_factory=dict)
    unmet: tuple[int, ...] = ()
    """Which of the probes these values do not make true."""


class Solver:
    """Answers queries until `deadline`, and remembers the answers. Only for a process with one thread, as it forks."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self._answers: dict[tuple[tuple[str, ...], tuple[str, ...]], Answer] = {}
        self._unsatisfiable: set[frozenset[str]] = set()
        self._spent: dict[tuple[tuple[str, ...], str], float] = {}
        self._texts: dict[int, tuple[str, s.Formula]] = {}
        self._child: tuple[int, Connection] | None = None

    def text(self, formula: s.Formula) -> str:
        if id(formula) not in self._texts:  # Holding the formula keeps its id from being reused.
            self._texts[id(formula)] = smt.encode(formula), formula
        return self._texts[id(formula)][0]

    def has_shown(self, facts: tuple[s.Formula, ...], claim: s.Formula) -> bool:
        """Whether the claim is one of the facts, or Z3 has found that it follows from exactly these."""
        assertions = self._negation(facts, claim)
        return self.text(claim) in assertions[1:] or frozenset(assertions) in self._unsatisfiable

    def refute(
        self,
        facts: tuple[s.Formula, ...],
        claim: s.Formula,
        strategy: str,
        seconds: float,
        probes: tuple[s.Formula, ...] = (),
    ) -> Answer:
        """Look for values that make the facts true and the claim false."""
        assertions = self._negation(facts, claim)
        query = assertions, tuple(map(self.text, probes))
        if self.has_shown(facts, claim):
            return Answer(False)
        if query not in self._answers and self._spent.get((assertions, strategy), 0) < seconds:
            answer = self._ask((*query, strategy, seconds))
            if answer.satisfiable is None:
                self._spent[assertions, strategy] = seconds
            elif answer.satisfiable:
                self._answers[query] = answer
            else:
                self._unsatisfiable.add(frozenset(assertions))
            return answer
        return self._answers.get(query, Answer(None))

    def close(self) -> None:
        if self._child:
            pid, connection = self._child
            self._child = None
            connection.close()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def _negation(self, facts: tuple[s.Formula, ...], claim: s.Formula) -> tuple[str, ...]:
        return f"(not {self.text(claim)})", *map(self.text, facts)

    def _ask(self, request: tuple[Any, ...]) -> Answer:
        if self._child is None:
            ours, theirs = Pipe()
            if (pid := os.fork()) == 0:
                try:
                    ours.close()
                    while True:
                        theirs.send(_answer(*theirs.recv()))
                finally:
                    os._exit(0)
            theirs.close()
            self._child = pid, ours
        connection = self._child[1]
        try:
            connection.send(request)
            if (left := self.deadline - time.monotonic()) <= 0 or not connection.poll(left):
                self.close()
                raise OutOfTime
            answer: Answer = connection.recv()
        except (EOFError, OSError):
            self.close()
            return Answer(None)
        return answer


def _answer(assertions: tuple[str, ...], probes: tuple[str, ...], strategy: str, seconds: float) -> Answer:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    formulas = list(z3.parse_smt2_string(smt.script(assertions + probes)))
    solver = STRATEGIES[strategy]()
    solver.add(formulas[: len(assertions)])
    result = solver.check()
    signal.setitimer(signal.ITIMER_PROF, seconds)
    answer = Answer(False if result == z3.unsat else None)
    if result == z3.sat:
        model = solver.model()
        names = smt.symbols("".join(assertions + probes))
        bound = smt.bound_symbols("".join(assertions + probes))
        values = {
            name: _decimal(model.eval(z3.Real(name), model_completion=True)) for name in names if name not in bound
        }
        unmet = [not z3.is_true(model.eval(probe, model_completion=True)) for probe in formulas[len(assertions) :]]
        answer = Answer(True, values, tuple(index for index, failed in enumerate(unmet) if failed))
    signal.setitimer(signal.ITIMER_PROF, 0)
    return answer


def _decimal(number: Any) -> str:
    """A rational exactly, and any other algebraic number to nine places."""
    return str(number.as_string() if z3.is_rational_value(number) else number.as_decimal(9).replace("?", "..."))
