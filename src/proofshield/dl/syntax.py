"""The syntax tree of differential dynamic logic. Nodes are immutable and compare by structure."""

from __future__ import annotations

from collections import abc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar


class Position(NamedTuple):
    """A place in a file, counted from 1."""

    line: int
    column: int


@dataclass(frozen=True)
class Node:
    """Any term, formula or program. Where it was written is no part of its identity."""

    at: Position | None = field(default=None, compare=False, repr=False, kw_only=True)


class Term(Node):
    """Denotes a real number."""


class Formula(Node):
    """Is true or false in a state."""


class Program(Node):
    """Relates a state to the states that it may lead to."""


@dataclass(frozen=True)
class Number(Term):
    value: Fraction


@dataclass(frozen=True)
class Var(Term):
    """A program variable, a quantified variable or a constant: `c` and `c()` are both `Var("c")`."""

    name: str


@dataclass(frozen=True)
class Neg(Term):
    operand: Term


@dataclass(frozen=True)
class Arith(Term):
    """`op` is one of `+ - * / ^`."""

    op: str
    left: Term
    right: Term


@dataclass(frozen=True)
class Call(Term):
    """`abs`, `min`, `max` or `old`."""

    name: str
    args: tuple[Term, ...]


@dataclass(frozen=True)
class Function(Term):
    """A function that no term defines, such as `sin` or a declared `f(Real x)`."""

    name: str
    args: tuple[Term, ...]
    declared: bool = False
    """It is the file's own. Whatever its name, it is then not the function of `kyx.math`."""


@dataclass(frozen=True)
class Differential(Term):
    """`x'` or `(e)'`."""

    operand: Term


@dataclass(frozen=True)
class Truth(Formula):
    value: bool


@dataclass(frozen=True)
class Compare(Formula):
    """`op` is one of `= != < <= > >=`."""

    op: str
    left: Term
    right: Term


@dataclass(frozen=True)
class Not(Formula):
    operand: Formula


@dataclass(frozen=True)
class And(Formula):
    operands: tuple[Formula, ...]


@dataclass(frozen=True)
class Or(Formula):
    operands: tuple[Formula, ...]


@dataclass(frozen=True)
class Implies(Formula):
    left: Formula
    right: Formula


@dataclass(frozen=True)
class Equiv(Formula):
    left: Formula
    right: Formula


@dataclass(frozen=True)
class Forall(Formula):
    name: str
    body: Formula


@dataclass(frozen=True)
class Exists(Formula):
    name: str
    body: Formula


@dataclass(frozen=True)
class Box(Formula):
    program: Program
    body: Formula


@dataclass(frozen=True)
class Diamond(Formula):
    program: Program
    body: Formula


@dataclass(frozen=True)
class Predicate(Formula):
    """A predicate that has no definition."""

    name: str
    args: tuple[Term, ...]


@dataclass(frozen=True)
class Assign(Program):
    name: str
    value: Term


@dataclass(frozen=True)
class AssignAny(Program):
    """`x:=*;`"""

    name: str


@dataclass(frozen=True)
class Test(Program):
    __test__ = False  # Keeps pytest from collecting it.

    condition: Formula


@dataclass(frozen=True)
class Sequence(Program):
    steps: tuple[Program, ...]


@dataclass(frozen=True)
class Choice(Program):
    """`if (p) {a} else {b}` is read as `{?p; a} ++ {?!p; b}`."""

    options: tuple[Program, ...]


@dataclass(frozen=True)
class Loop(Program):
    body: Program
    invariants: tuple[Formula, ...] = ()


@dataclass(frozen=True)
class Equation(Node):
    """`name' = value`, within an ODE."""

    name: str
    value: Term


@dataclass(frozen=True)
class ODE(Program):
    equations: tuple[Equation, ...]
    domain: Formula = Truth(True)
    invariants: tuple[Formula, ...] = ()


@dataclass(frozen=True)
class Dual(Program):
    """`{a}^@`, which hands the choices in `a` to an opponent."""

    body: Program


@dataclass(frozen=True)
class ProgramSymbol(Program):
    """A program that has no definition."""

    name: str


@dataclass(frozen=True)
class Tactic:
    """A KeYmaera X tactic, as it was written."""

    name: str
    text: str


class Hint(NamedTuple):
    """A formula that a tactic such as `loop` or `dC` is given. It may be false, or of no use."""

    tactic: str
    formula: Formula


@dataclass(frozen=True)
class Entry:
    """One archive entry, with every definition expanded."""

    name: str
    problem: Formula
    programs: Mapping[str, Program]
    """The defined `HP`s, by name."""
    constants: tuple[str, ...]
    """Symbols of the `Definitions` block that have no value."""
    variables: tuple[str, ...]
    tactics: tuple[Tactic, ...] = ()
    path: str = "<text>"
    source: str = ""
    """An archive of the shared definitions and this entry alone, for KeYmaera X 5, up to the end of its problem."""
    hints: abc.Sequence[Hint] = field(default=(), compare=False, repr=False)
    """What its tactics propose, in their order."""


TRUE, FALSE = Truth(True), Truth(False)
NEGATED = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_NAMED = Var, Assign, AssignAny, Equation, Forall, Exists
N = TypeVar("N", bound=Node)


def children(node: Node) -> list[Node]:
    """The nodes directly below `node`, annotations included."""
    found: list[Node] = []
    for value in vars(node).values():
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is tuple:
            found += value
    return found


def walk(node: Node) -> Iterator[Node]:
    """`node` and all below it, annotations included, in reading order."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += children(node)[::-1]


def map_children(node: N, change: Callable[[Any], Node]) -> N:
    """A copy of `node` with `change` applied to each node directly below it."""
    changed: dict[str, Any] = {}
    for name, value in vars(node).items():
        if isinstance(value, Node):
            changed[name] = change(value)
        elif type(value) is tuple:
            changed[name] = tuple(map(change, value))
    return replace(node, **changed) if changed else node


def names(node: Node) -> set[str]:
    """Every variable and constant that occurs in `node`, free or bound."""
    return {n.name for n in walk(node) if isinstance(n, _NAMED)}


def written(program: Program) -> set[str]:
    """The variables that some run of `program` may change."""
    match program:
        case Assign(name) | AssignAny(name):
            return {name}
        case ODE(equations):
            return {equation.name for equation in equations}
        case Sequence(parts) | Choice(parts):
            return set().union(*map(written, parts))
        case Loop(body) | Dual(body):
            return written(body)
        case Test():
            return set()
    raise ValueError(f"cannot tell what {program} writes")


def substitute(node: N, values: Mapping[str, Term]) -> N:
    """Replace variables all at once, in a term or in a formula that binds none, so that nothing can be captured."""
    if isinstance(node, Var):
        return values.get(node.name, node)  # type: ignore[return-value]
    if isinstance(node, Forall | Exists | Box | Diamond | Program):
        raise ValueError("cannot substitute below a quantifier or a program")
    return map_children(node, lambda child: substitute(child, values))


def conjuncts(formula: Formula) -> list[Formula]:
    """The parts of a conjunction, however it is nested."""
    if isinstance(formula, And):
        return [part for operand in formula.operands for part in conjuncts(operand)]
    return [] if formula == TRUE else [formula]


def conjoin(formulas: abc.Sequence[Formula]) -> Formula:
    """The conjunction of any number of formulas."""
    return And(tuple(formulas)) if len(formulas) > 1 else formulas[0] if formulas else TRUE
