"""Running a loop-free program on symbols, to learn what each way through it requires and leaves behind."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import count, islice

from proofshield.dl import syntax as s
from proofshield.dl.errors import MAX_NODES
from proofshield.dl.polynomial import ZERO, NotSmooth, Polynomial
from proofshield.dl.solutions import solve
from proofshield.shield.contract import OutsideContract

MAX_PATHS = 256
_TIME = "#time"

Invariants = Callable[[s.ODE], Iterable[s.Formula]]


@dataclass(frozen=True)
class Path:
    """One way through a program. Each value that the program leaves open is an unknown, named `x#1` and so on."""

    store: Mapping[str, s.Term]
    """The value that each variable has reached."""
    conditions: tuple[s.Formula, ...] = ()
    solved: Mapping[str, s.Term] = field(default_factory=dict)
    """The unknowns for which an ODE's solution gives a value."""

    def value(self, name: str) -> s.Term:
        return self.store.get(name, s.Var(name))

    def require(self, formulas: Iterable[s.Formula]) -> "Path":
        parts = [part for formula in formulas for part in s.conjuncts(formula)]
        return replace(self, conditions=(*self.conditions, *parts))


def is_unknown(name: str) -> bool:
    return "#" in name


def substitute(node: s.N, values: Mapping[str, s.Term]) -> s.N:
    """Substitute, refusing a result so large that the next substitution could take for ever."""
    result = s.substitute(node, values)
    if next(islice(s.walk(result), MAX_NODES, None), None):
        raise OutsideContract(f"a term grows past {MAX_NODES:,} parts when the assignments are put into it", node)
    return result


def run(program: s.Program, store: Mapping[str, s.Term], invariants: Invariants = lambda ode: ()) -> list[Path]:
    """All ways through `program`, starting from `store`."""
    numbers = count(1)

    def unknown(name: str) -> s.Var:
        return s.Var(f"{name}#{next(numbers)}")

    def step(program: s.Program, paths: list[Path]) -> list[Path]:
        match program:
            case s.Assign(name, value):
                return [replace(p, store={**p.store, name: substitute(value, p.store)}) for p in paths]
            case s.AssignAny(name):
                return [replace(p, store={**p.store, name: unknown(name)}) for p in paths]
            case s.Test(condition):
                return [p.require([substitute(condition, p.store)]) for p in paths]
            case s.ODE(equations):
                ends = {equation.name: unknown(equation.name) for equation in equations}
                return [_evolve(program, p, ends, list(invariants(program))) for p in paths]
            case s.Sequence(steps):
                for part in steps:
                    paths = step(part, paths)
                return paths
            case s.Choice(options):
                branches = (path for option in options for path in step(option, paths))
                found = list(islice(branches, MAX_PATHS + 1))
                if len(found) > MAX_PATHS:
                    raise OutsideContract(f"a program has more than {MAX_PATHS} ways through its choices", program)
                return found
        raise AssertionError(f"the contract rules out {program}")

    return step(program, [Path(store)])


def _evolve(ode: s.ODE, start: Path, ends: dict[str, s.Var], invariants: list[s.Formula]) -> Path:
    """What must hold between the two ends of an evolution."""
    store = {**start.store, **ends}
    rates = {equation.name: Polynomial.of(equation.value) for equation in ode.equations}
    solutions = _solutions(ode)
    facts = [substitute(ode.domain, start.store), substitute(ode.domain, store)]
    solved: dict[str, s.Term] = {}

    clocks = [(name, speed) for name, rate in rates.items() if (speed := rate.constant())]
    if clocks:
        # A variable that the program has just set to a number is meant as the clock.
        clock, speed = min(clocks, key=lambda clock: (not isinstance(start.value(clock[0]), s.Number), clock[1] != 1))
        time: s.Term = ends[clock] if start.value(clock) == ZERO else s.Arith("-", ends[clock], start.value(clock))
        time = time if speed == 1 else s.Arith("/", time, s.Number(speed))
        facts.append(s.Compare(">=", time, ZERO))
        values = {**start.store, _TIME: time}
        solved = {ends[name].name: substitute(term, values) for name, term in solutions.items() if name != clock}
        facts += [s.Compare("=", s.Var(name), term) for name, term in solved.items()]
    elif len(solutions) == len(rates):
        raise OutsideContract("add a clock to the ODE (`t:=0; {..., t'=1}`), so that a step can be checked", ode)

    for invariant in (part for formula in invariants for part in s.conjuncts(formula)):
        facts.append(_across(invariant, start.store, store))
        facts += [
            s.Compare("=", substitute(term, store), substitute(term, start.store))
            for term in _conserved(invariant, rates)
        ]
    return Path(store, start.conditions, {**start.solved, **solved}).require(facts)


def _solutions(ode: s.ODE) -> dict[str, s.Term]:
    """The solution for each variable that has a polynomial one, even if others have none."""
    equations = {equation.name: equation for equation in ode.equations}
    reads = {name: s.names(equation.value) & equations.keys() for name, equation in equations.items()}
    if (whole := solve(ode, _TIME)) is not None:
        return whole
    order = TopologicalSorter(reads)
    with suppress(CycleError):  # The sorter still hands out all that does not depend on a cycle.
        order.prepare()
    solutions: dict[str, s.Term] = {}
    while ready := order.get_ready():
        for name in sorted(ready):
            if (found := solve(s.ODE(tuple(equations[n] for n in (*solutions, name))), _TIME)) is not None:
                solutions = found
                order.done(name)
    return solutions


def _across(node: s.N, start: Mapping[str, s.Term], end: Mapping[str, s.Term]) -> s.N:
    """`node` at the end of an evolution, with `old(...)` read at its start."""
    if isinstance(node, s.Call) and node.name == "old":
        return _across(node.args[0], start, start)  # type: ignore[return-value]
    if isinstance(node, s.Var):
        return substitute(node, end)
    return s.map_children(node, lambda child: _across(child, start, end))


def _conserved(invariant: s.Formula, rates: dict[str, Polynomial]) -> Iterator[s.Term]:
    """The sides of an inequality that the ODE keeps constant. They show a fault long before the inequality fails."""
    if not isinstance(invariant, s.Compare) or invariant.op == "=":
        return
    for side in (invariant.left, invariant.right):
        has_old = any(isinstance(node, s.Call) and node.name == "old" for node in s.walk(side))
        with suppress(NotSmooth):
            if not has_old and s.names(side) & rates.keys() and _vanishes(Polynomial.of(side).derivative(rates)):
                yield side


def _vanishes(rate: Polynomial) -> bool:
    """Whether `rate` is zero, given that `e * (1/e)` is one."""
    inverses = [atom.term for atom in rate.atoms() if isinstance(atom.term, s.Arith) and atom.term.op == "/"]
    ones = [Polynomial.of(inverse) * Polynomial.of(inverse.right) - Polynomial.number(1) for inverse in inverses]
    return not rate.divide(ones)[1]
