"""The symbols of the monitors, and ways to take their formulas apart.

`x` is a variable's value before a step and `next(x)` its value after. For an action variable, `u` is the action and
`old(u)` the value that it had before.
"""

from collections.abc import Callable, Collection, Iterable

from proofshield.dl import syntax as s
from proofshield.dl.normal import normal
from proofshield.dl.polynomial import Polynomial


def after(name: str) -> str:
    return f"next({name})"


def ghost(name: str, role: str) -> str:
    """A name for a copy of a variable. No file can spell it."""
    return f"{role}_{name}"


def is_after(symbol: str) -> bool:
    return symbol.startswith("next(")


def before(name: str) -> str:
    return f"old({name})"


def variable(symbol: str) -> str:
    """The model's name for what a symbol stands for."""
    return symbol.removeprefix("next(").removeprefix("old(").removesuffix(")")


def symbols(nodes: Iterable[s.Node]) -> set[str]:
    return {name for node in nodes for name in s.names(node)}


def variables_in(node: s.Node) -> set[str]:
    """The model's names for the symbols in `node`."""
    return set(map(variable, s.names(node)))


def has_old(node: s.Node) -> bool:
    return any(isinstance(part, s.Call) and part.name == "old" for part in s.walk(node))


def without_old(invariant: s.Formula) -> s.Formula:
    """The parts of a loop invariant that one state can tell."""
    return s.conjoin([part for part in s.conjuncts(invariant) if not has_old(part)])


def map_comparisons(formula: s.Formula, change: Callable[[s.Compare], s.Formula]) -> s.Formula:
    """`formula` in negation normal form, with each comparison changed, and `true` and `false` folded away."""

    def visit(node: s.Formula) -> s.Formula:
        if not isinstance(node, s.And | s.Or):
            return change(node) if isinstance(node, s.Compare) else node
        neutral = s.Truth(isinstance(node, s.And))
        operands = tuple(dict.fromkeys(part for part in map(visit, node.operands) if part != neutral))
        if any(isinstance(part, s.Truth) for part in operands):
            return s.Truth(not neutral.value)
        return type(node)(operands) if operands[1:] else operands[0] if operands else neutral

    return visit(normal(formula))


def pieces(formula: s.Formula) -> list[s.Formula]:
    """The smallest formulas whose conjunction is `formula`. `abs(x)<=c` makes two."""
    return s.conjuncts(map_comparisons(formula, _without_abs))


def _without_abs(comparison: s.Compare) -> s.Formula:
    match comparison:
        case s.Compare("<" | "<=" as op, s.Call("abs", (inner,)), limit):
            return s.And((s.Compare(op, s.Neg(limit), inner), s.Compare(op, inner, limit)))
        case s.Compare(">" | ">=" as op, limit, s.Call("abs") as size):
            return _without_abs(s.Compare(op.replace(">", "<"), size, limit))
    return comparison


def without_parts(node: s.N, is_dropped: Callable[[s.Node], bool]) -> s.N:
    """With `true` for these operands of its conjunctions and disjunctions."""
    if is_dropped(node):
        return s.TRUE  # type: ignore[return-value]
    is_compound = isinstance(node, s.And | s.Or)
    return s.map_children(node, lambda part: without_parts(part, is_dropped)) if is_compound else node


def without_items(formula: s.Formula, items: Collection[str]) -> s.Formula:
    """What is left of `formula` with no obstacle: `min` and `max` pass over it, and its comparisons are met."""

    def passed_over(node: s.N) -> s.N:
        if isinstance(node := s.map_children(node, passed_over), s.Call) and node.name in ("min", "max"):
            left = [argument for argument in node.args if s.names(argument).isdisjoint(items)]
            return left[0] if len(left) == 1 else node  # type: ignore[return-value]
        return node

    others = without_parts(formula, lambda part: isinstance(part, s.Predicate) and not s.names(part).isdisjoint(items))
    return map_comparisons(
        others, lambda each: rest if s.names(rest := passed_over(each)).isdisjoint(items) else s.TRUE
    )


def replaced(node: s.N, old: s.Term, new: s.Term) -> s.N:
    return new if node == old else s.map_children(node, lambda child: replaced(child, old, new))  # type: ignore[return-value]


def stop_in(node: s.Node) -> s.Call | None:
    """The first `until_rest(t,v,a)` in it."""
    return next((part for part in s.walk(node) if isinstance(part, s.Call) and part.name == "until_rest"), None)


def gap(comparison: s.Compare) -> Polynomial:
    return Polynomial.of(comparison.left) - Polynomial.of(comparison.right)


def settled(comparison: s.Compare) -> s.Formula:
    """`true` or `false` if the sides differ by a number."""
    if (by := gap(comparison).constant()) is None:
        return comparison
    return s.Truth(comparison.op in (("<", "<=", "!=") if by < 0 else (">", ">=", "!=") if by else ("<=", ">=", "=")))


def cancelled(polynomial: Polynomial) -> Polynomial:
    """With `e * (1/e)` taken as one."""
    inverses = [atom.term for atom in polynomial.atoms() if isinstance(atom.term, s.Arith) and atom.term.op == "/"]
    ones = [Polynomial.of(inverse) * Polynomial.of(inverse.right) - Polynomial.number(1) for inverse in inverses]
    return polynomial.divide(ones)[1]


def as_line(polynomial: Polynomial, name: str) -> tuple[Polynomial, Polynomial] | None:
    """The slope and the intercept, if `polynomial` is a linear function of a variable."""
    (slope,), rest = polynomial.divide([Polynomial.of(s.Var(name))])
    return (slope, rest) if slope and name not in symbols([slope.term(), rest.term()]) else None


def linear_zero(polynomial: Polynomial, name: str) -> tuple[s.Term, s.Term] | None:
    """If `polynomial` is a linear function of a variable, a multiple of its slope, and where it is 0 unless that is."""
    if not (line := as_line(polynomial, name)):
        return None
    slope, rest = line
    scale = Polynomial.number(1 / slope.terms[min(slope.terms)])
    divisor = (slope * scale).term()
    return divisor, Polynomial.of(s.Arith("/", (-rest * scale).term(), divisor)).term()
