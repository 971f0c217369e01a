"""Writing syntax trees as KeYmaera X text. Parsing the text gives back what the parser had made."""

from fractions import Fraction

from proofshield.dl import syntax as s

_EQUIV, _IMPLIES, _OR, _AND, _UNARY, _SUM, _NEG, _PRODUCT, _POWER, _ATOM = range(10)


def show(node: s.Node) -> str:
    """A term, formula or program on one line."""
    return _program(node) if isinstance(node, s.Program) else _ranked(node)[0]


def _within(node: s.Node, least: int) -> str:
    text, rank = _ranked(node)
    return text if rank >= least else f"({text})"


def _ranked(node: s.Node) -> tuple[str, int]:
    """The text, and how tightly its outermost operator binds."""
    match node:
        case s.Number(value):
            return _number(value)
        case s.Var(name):
            return name, _ATOM
        case s.Neg(operand):
            return f"-{_within(operand, _PRODUCT)}", _NEG
        case s.Arith("+" | "-" as op, left, right):
            return f"{_within(left, _SUM)}{op}{_within(right, _PRODUCT)}", _SUM
        case s.Arith("^", left, right):
            return f"{_within(left, _ATOM)}^{_within(right, _ATOM)}", _POWER
        case s.Arith(op, left, right):
            return f"{_within(left, _PRODUCT)}{op}{_within(right, _POWER)}", _PRODUCT
        case s.Call(name, args) | s.Function(name, args) | s.Predicate(name, args):
            return f"{name}({','.join(map(show, args))})", _ATOM
        case s.Differential(s.Var(name)):
            return f"{name}'", _ATOM
        case s.Differential(operand):
            return f"({show(operand)})'", _ATOM
        case s.Equation(name, value):
            return f"{name}'={show(value)}", _UNARY
        case s.Truth(value):
            return str(value).lower(), _ATOM
        case s.Compare(op, left, right):
            text = show(right)
            return f"{show(left)}{op}{f'({text})' if op == '<' and text[0] == '-' else text}", _UNARY
        case s.Not(operand):
            return f"!{_within(operand, _ATOM)}", _UNARY
        case s.And(operands):
            return " & ".join([_within(operand, _UNARY) for operand in operands]) or "true", _AND
        case s.Or(operands):
            return " | ".join([_within(operand, _AND) for operand in operands]) or "false", _OR
        case s.Implies(left, right):
            return f"{_within(left, _OR)} -> {_within(right, _IMPLIES)}", _IMPLIES
        case s.Equiv(left, right):
            return f"{_within(left, _OR)} <-> {_within(right, _OR)}", _EQUIV
        case s.Forall(name, body) | s.Exists(name, body):
            return f"\\{type(node).__name__.lower()} {name} ({show(body)})", _UNARY
        case s.Box(program, body):
            return f"[{_program(program)}]{_within(body, _UNARY)}", _UNARY
        case s.Diamond(program, body):
            return f"<{_program(program)}>{_within(body, _UNARY)}", _UNARY
    raise TypeError(f"cannot print {node!r}")


def _number(value: Fraction) -> tuple[str, int]:
    if value < 0:
        return f"-{_number(-value)[0]}", _NEG
    places = next((n for n in range(value.denominator.bit_length()) if 10**n % value.denominator == 0), None)
    if places is None:
        return str(value), _PRODUCT
    whole, decimals = divmod(int(value * 10**places), 10**places)
    return (f"{whole}.{decimals:0{places}}" if places else str(whole)), _ATOM


def _program(program: s.Program) -> str:
    match program:
        case s.Assign(name, value):
            return f"{name}:={show(value)};"
        case s.AssignAny(name):
            return f"{name}:=*;"
        case s.Test(condition):
            return f"?{show(condition)};"
        case s.ProgramSymbol(name):
            return f"{name};"
        case s.Sequence(steps):
            return " ".join([_braced(step, (s.Sequence, s.Choice)) for step in steps])
        case s.Choice(options):
            return " ++ ".join([_braced(option, (s.Choice,)) for option in options])
        case s.Loop(body, invariants):
            return f"{{{_program(body)}}}*{_annotation(invariants)}"
        case s.Dual(body):
            return f"{{{_program(body)}}}^@"
        case s.ODE(equations, domain, invariants):
            constraint = "" if domain == s.TRUE else f" & {show(domain)}"
            return f"{{{', '.join(map(show, equations))}{constraint}}}{_annotation(invariants)}"
    raise TypeError(f"cannot print {program!r}")


def _braced(program: s.Program, kinds: tuple[type, ...]) -> str:
    return f"{{{_program(program)}}}" if isinstance(program, kinds) else _program(program)


def _annotation(invariants: tuple[s.Formula, ...]) -> str:
    return f"@invariant({', '.join(map(show, invariants))})" if invariants else ""
