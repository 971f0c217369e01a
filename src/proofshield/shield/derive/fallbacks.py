"""Finding an action that is safe in every state, for a model that names none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from proofshield.dl import syntax as s
from proofshield.dl.binding import rename
from proofshield.dl.printer import show
from proofshield.shield.derive.formulas import pieces, symbols, variable
from proofshield.shield.derive.lemmas import can_run, is_proved, is_readily_proved, proof_of, with_old_actions
from proofshield.shield.derive.monitor import Monitor
from proofshield.shield.derive.parts import choice, sequence
from proofshield.shield.errors import OutsideContract
from proofshield.verify.verdict import Verdict

_MOST_CANDIDATES = 12


def find_fallback(
    monitor: Monitor, proposed: s.Program | None, hints: Sequence[s.Hint]
) -> tuple[s.Program, Verdict | None]:
    """A fallback, and the proof of the theorem with it. That is None if `ctrl` always allows it, which is best."""
    found = (each for option in sorted(monitor.options, key=len) for each in _settings(option, monitor))
    candidates = [proposed] if proposed else list(islice(dict.fromkeys(found), _MOST_CANDIDATES))
    for candidate in candidates:
        if _is_always_allowed(candidate, monitor):
            return candidate, None
    parts = monitor.parts
    cases = None if proposed else _by_cases(monitor)
    is_covered = cases is not None and _is_always_allowed(cases, monitor)
    for candidate in candidates:
        theorem = replace(parts, fallback=candidate).theorem()
        is_worth_a_try = (
            is_readily_proved(theorem) if is_covered else is_proved(parts.always(s.Diamond(candidate, s.TRUE)))
        )
        if is_worth_a_try and can_run(parts, candidate, parts.plant) and (proof := proof_of(theorem, hints)):
            return candidate, proof
    if cases and is_covered:
        return cases, None
    if proposed:
        raise OutsideContract(f"the checker could not prove that the fallback `{show(proposed)}` is always safe")
    raise OutsideContract(
        "there is no fallback: no branch of the controller, and no bound of a range in it, is proved safe in every "
        "state, and their tests do not cover all states. Propose one, as in fallback='a:=-b;'",
        monitor.parts.claim.loop,
    )


def _is_always_allowed(fallback: s.Program, monitor: Monitor) -> bool:
    allowed = s.Box(*with_old_actions(monitor.actions, fallback, s.conjoin(monitor.guard)))
    return is_proved(monitor.parts.always(s.And((s.Diamond(fallback, s.TRUE), allowed))))


def _settings(option: tuple[s.Formula, ...], monitor: Monitor) -> Iterator[s.Program]:
    """The ways to set each action to the value that a branch gives it, or to one of its bounds there."""
    comparisons = [piece for formula in option for piece in pieces(formula) if isinstance(piece, s.Compare)]
    sides = [(each.op, *pair) for each in comparisons for pair in ((each.left, each.right), (each.right, each.left))]
    known = [
        (op, left, term) for op, left, term in sides if s.names(term).isdisjoint(monitor.actions + monitor.for_each)
    ]

    def values(name: str) -> list[s.Term]:
        given = [term for op, left, term in known if left == s.Var(name) and op == "="]
        return given[:1] or [term for op, left, term in known if left == s.Var(name) and op in ("<=", ">=")]

    for terms in product(*map(values, monitor.actions)):
        assignments = (s.Assign(name, _plain(term)) for name, term in zip(monitor.actions, terms, strict=True))
        yield sequence([each for each in assignments if each.value != s.Var(each.name)])


def _by_cases(monitor: Monitor) -> s.Program | None:
    """Take the first branch whose tests hold."""
    program: s.Program | None = None
    for option in reversed(monitor.options):
        if (setting := next(_settings(option, monitor), None)) is None:
            continue
        test = _plain(s.conjoin([formula for formula in option if s.names(formula).isdisjoint(monitor.actions)]))
        if program is None:
            program = setting
        else:
            program = choice([sequence([s.Test(test), setting]), sequence([s.Test(s.Not(test)), program])])
    return program if program and s.names(program).isdisjoint(monitor.for_each) else None


def _plain(node: s.N) -> s.N:
    """With `u` for `old(u)`, as a program that has not yet set `u` reads it."""
    return rename(node, {symbol: variable(symbol) for symbol in symbols([node])})
