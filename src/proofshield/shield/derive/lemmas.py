"""Where a shield needs more than its theorem says, it writes that down as a formula and gives it to the checker."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import takewhile

from proofshield.dl import syntax as s
from proofshield.dl.binding import rename
from proofshield.dl.printer import show
from proofshield.shield.derive.formulas import before, ghost, without_old
from proofshield.shield.derive.monitor import Monitor
from proofshield.shield.derive.obstacles import alone
from proofshield.shield.derive.parts import SKIP, Parts, choice, odes_of, sequence, steps_of
from proofshield.shield.errors import OutsideContract
from proofshield.verify.cache import remembered
from proofshield.verify.checker import DEFAULT_TIMEOUT, Checker
from proofshield.verify.verdict import Verdict

_LEMMA_TIMEOUT = 20.0
"""Several lemmas may be tried in turn, and most that fail are false."""
_SHORT_TIMEOUT = 4.0


_checker: ContextVar[Callable[[], Checker]] = ContextVar("checker")


@contextmanager
def one_checker() -> Iterator[Callable[[], Checker]]:
    """The lemmas proved within share one process, which is started when the first needs it."""
    with ExitStack() as stack:
        if _checker.get(None) is None:
            stack.callback(_checker.reset, _checker.set(cache(lambda: stack.enter_context(closing(Checker())))))
        yield _checker.get()


def _check(entry: s.Entry, timeout: float) -> Verdict:
    with one_checker() as checker:
        return checker().check(entry, timeout)


@lru_cache(maxsize=256)
def verdict_on(lemma: s.Formula, timeout: float = DEFAULT_TIMEOUT, hints: tuple[s.Hint, ...] = ()) -> Verdict:
    entry = s.Entry("lemma", lemma, {}, (), (), hints=hints)
    return remembered((lemma, hints), partial(_check, entry, timeout), failures=True)


def proof_of(lemma: s.Formula, hints: Iterable[s.Hint] = ()) -> Verdict | None:
    verdict = verdict_on(lemma, _LEMMA_TIMEOUT, tuple(hints))
    return verdict if verdict.status == "proved" else None


def is_proved(lemma: s.Formula, hints: Iterable[s.Hint] = ()) -> bool:
    return proof_of(lemma, hints) is not None


def is_proved_with_patience(lemma: s.Formula, hints: Iterable[s.Hint]) -> bool:
    """For a lemma without which ordinary physics raises the alarm. It gets as long as a theorem, for a busy machine."""
    return verdict_on(lemma, DEFAULT_TIMEOUT, tuple(hints)).status == "proved"


def is_readily_proved(lemma: s.Formula) -> bool:
    """For a lemma that is seldom true, and easy if it is. That it took too long is remembered too."""
    entry = s.Entry("lemma", lemma, {}, (), ())
    verdict = remembered(
        ("readily", lemma), lambda: replace(_check(entry, _SHORT_TIMEOUT), interrupted=False), failures=True
    )
    return verdict.status == "proved"


def choosing(actions: Sequence[str], condition: s.Formula) -> s.Program:
    """The program that picks any action that meets a condition of the guard's kind."""
    picking, outcome = with_old_actions(actions, sequence(list(map(s.AssignAny, actions))), condition)
    return sequence([picking, s.Test(outcome)])


def with_old_actions(actions: Sequence[str], program: s.Program, condition: s.Formula) -> tuple[s.Program, s.Formula]:
    """`program` after copying the actions, and a condition of the guard's kind that reads `old` from the copies."""
    copying = [s.Assign(ghost(name, "old"), s.Var(name)) for name in actions]
    return sequence([*copying, program]), rename(condition, {before(name): ghost(name, "old") for name in actions})


def confirm_reshaping(parts: Parts, hints: Iterable[s.Hint]) -> None:
    """Raise unless the parts of a loop that had to be taken apart are safe by themselves, and leave the plant a run."""
    for ctrl, plant in parts.branches:
        if not can_run(parts, ctrl, plant):
            raise OutsideContract(_why_it_may_not_run(parts, _opening(plant)), parts.claim.loop)
    if parts.branches and not is_proved(parts.with_step(choice(list(map(sequence, parts.branches)))), hints):
        raise OutsideContract(
            "the checker could not prove the theorem with the loop's tests shared out between the agent and the world",
            parts.claim.loop,
        )


def _why_it_may_not_run(parts: Parts, opening: s.Program) -> str:
    chosen = {node.name for node in s.walk(opening) if isinstance(node, s.AssignAny)}
    for test in (node for node in s.walk(opening) if isinstance(node, s.Test)):
        names = s.names(test)
        read, unread = (", ".join(sorted(names.intersection(each))) for each in (parts.readings, chosen))
        if read and unread and names.isdisjoint(parts.actions):
            return (
                f"`{show(test)}` is about both {read}, which the agent reads, and {unread}, which it does not. So the "
                f"world chooses {unread} after the agent has acted, and a test may fail then. If this is a sensor, "
                "give each axis a test of its own, or name in hidden what nobody measures in this test"
            )
    return (
        "a test in it may fail after the agent has acted, and the model does not say what happens then. "
        "Test the action where it is chosen, or name in actions all that the test is about"
    )


def can_run(parts: Parts, ctrl: s.Program, plant: s.Program) -> bool:
    """Whether `plant` has a run after each of `ctrl`, as far as its first ODE."""
    opening = _opening(plant)
    has_tests = any(isinstance(node, s.Test) and node != SKIP for node in s.walk(opening))
    return not has_tests or is_proved(parts.always(s.Box(ctrl, s.Diamond(opening, s.TRUE))))


def _opening(plant: s.Program) -> s.Program:
    if isinstance(plant, s.Choice):
        return choice(list(map(_opening, plant.options)))
    return sequence(list(takewhile(lambda step: not odes_of(step), steps_of(plant))))


def holds_without_items(parts: Parts, for_each: tuple[str, ...]) -> bool:
    """Whether what `safe` says of other things holds when there is no obstacle. Its proof may have rested on one."""
    left = alone(parts, for_each)
    return left.safe == s.TRUE or is_proved(left.theorem())


def always_has_an_action(
    monitor: Monitor, constants: Mapping[str, float], space: s.Formula, fallback: Sequence[s.Formula]
) -> bool:
    """Whether in each state some action meets `space`, and meets either the guard or `fallback`."""
    if monitor.for_each:  # An action for each obstacle is no action for all.
        return False
    given = [s.Compare("=", s.Var(name), s.Number(Fraction(value))) for name, value in constants.items()]
    permitted = s.Or((s.conjoin(monitor.guard), s.conjoin(tuple(fallback))))
    exists = s.Diamond(choosing(monitor.actions, s.And((space, permitted))), s.TRUE)
    return is_proved(s.Implies(s.conjoin([*given, without_old(monitor.parts.invariant)]), exists))
