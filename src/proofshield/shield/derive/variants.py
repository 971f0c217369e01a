"""Variants of the theorem that carry it over to inexact numbers. docs/rounding.md has the argument.

`u:=term` asks for one exact value, which inexact readings do not give, and neither does `learn`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from proofshield.dl import syntax as s
from proofshield.dl.binding import rename
from proofshield.dl.printer import show
from proofshield.shield.derive.computed import Computed, Near, Nearness, attainable, is_float32
from proofshield.shield.derive.formulas import before, ghost, pieces, symbols, variable
from proofshield.shield.derive.lemmas import choosing, is_proved, proof_of
from proofshield.shield.derive.monitor import Monitor
from proofshield.shield.derive.parts import Parts
from proofshield.shield.derive.updates import direction, operands
from proofshield.shield.errors import ShieldError

LOOK_AHEAD = "look ahead"

Leeway = tuple[tuple[str, str], ...]
"""What some computed actions may be in place of their terms: any that passes the `LOOK_AHEAD`, or any `<=` or `>=`."""


@dataclass(frozen=True)
class Variant:
    """Which theorem a shield rests on. By default, the one that the user wrote."""

    monitor: Monitor
    given: frozenset[str]
    """The symbols that have values, so that the state does not give them."""
    noisy: frozenset[str] = frozenset()
    """The variables that have a sensor error."""
    leeway: Leeway = ()
    lagging: bool = False
    """Guard and fallback may use any value of a learned limit between its last one and its exact one."""
    trusts_fallback: bool = True
    """The fallback's error is no more than rounding, so it may be taken as computed if nothing better is found."""

    @property
    def parts(self) -> Parts:
        monitor, parts = self.monitor, self.monitor.parts
        if self.leeway:
            options = (self._attainable(option, self._proved) for option in (*monitor.options, monitor.fallback_option))
            parts = replace(parts, ctrl=s.Choice(tuple(choosing(monitor.actions, s.conjoin(each)) for each in options)))
        return _lagging(parts, monitor) if self.lagging else parts

    @property
    def guard(self) -> list[s.Formula]:
        """The guard as the shield checks it."""
        return self._attainable(self.monitor.guard, self._near)

    @property
    def fallback(self) -> list[s.Formula]:
        """When an action can stand for the fallback, short of taking it on trust."""
        looks_ahead = self.monitor.look_ahead and not self.leeway
        return self._attainable(self.monitor.fallback_option, self._near if looks_ahead else self._proved)

    def varies(self, computed: Computed) -> bool:
        """Whether the term reads more than the values and the action's own last one."""
        return bool(_read([computed]) - self.given) and computed.term != s.Var(before(computed.action))

    def margin_left(self, computed: Iterable[Computed]) -> list[s.Formula]:
        """What must hold with room to spare for these actions to be taken on trust. Errors of readings may add up."""
        monitor = self.monitor
        if not any(self.varies(each) for each in computed):
            return []
        limits = (piece for piece in pieces(monitor.parts.safe) if isinstance(piece, s.Compare) and piece.op != "=")
        known = s.names(monitor.parts.invariant).difference(monitor.actions, monitor.hidden)
        return [piece for piece in limits if s.names(piece) <= known]

    def _attainable(self, formulas: Iterable[s.Formula], otherwise: Callable[[Computed], s.Formula]) -> list[s.Formula]:
        return [attainable(formula, self.monitor.actions, self.monitor.for_each, otherwise) for formula in formulas]

    def _leeway_of(self, computed: Computed) -> list[str]:
        """An action that keeps its value needs none, unless that value is not known."""
        is_kept = computed.term == s.Var(before(computed.action)) and computed.action not in self.noisy
        return [kind for action, kind in self.leeway if action == computed.action and not is_kept]

    def _proved(self, computed: Computed) -> s.Formula:
        action, term = computed
        kinds = self._leeway_of(computed)
        free = [
            self.monitor.look_ahead[action] if k == LOOK_AHEAD else s.Compare(k, s.Var(action), term) for k in kinds
        ]
        return s.And((s.Or(tuple(free)), self.monitor.accepted_by_plant))

    def _near(self, computed: Computed) -> s.Formula:
        sides = s.Var(computed.action), computed.term
        if self._leeway_of(computed):
            return s.And((Near("=", *sides, Nearness.WITHIN_ERROR), self._proved(computed)))
        if look_ahead := self.monitor.look_ahead.get(computed.action):
            return s.And((Near("=", *sides, Nearness.NEIGHBOUR), look_ahead))
        return s.And((Near("=", *sides, Nearness.ROUNDED), *self.margin_left([computed])))


def rounded_constants(monitor: Monitor, constants: Mapping[str, float]) -> frozenset[str]:
    """The actions that are set to a constant which float32 does not hold."""
    numbers = {name: s.Number(Fraction(value)) for name, value in constants.items()}
    terms = ((action, s.substitute(term, numbers)) for action, term in monitor.computed)
    return frozenset(action for action, term in terms if not s.names(term) and not is_float32(term))


def choose_variant(monitor: Monitor, given: frozenset[str], noisy: frozenset[str], rounded: frozenset[str]) -> Variant:
    """The most capable variant that the checker proves. `noisy` are the variables that have a sensor error."""
    blurred = _blurred_parameters(monitor, noisy)
    can_lag = (
        (bool(blurred) or _amplifies(monitor))
        and not monitor.parts.readings
        and all(direction(p, monitor.learn) for p in monitor.parameters)
    )
    in_fallback = monitor.computed_in(monitor.fallback_option)
    for lagging in [True] * can_lag + [False]:
        inexact = noisy if lagging else noisy | blurred
        needed = [each for each in monitor.computed if _read([each]) & inexact]
        variant = _with_leeway(Variant(monitor, given, noisy, (), lagging), needed, rounded)
        lacking = [each for each in needed if each.action not in dict(variant.leeway)]
        if lacking or (lagging and not is_proved(variant.parts.theorem())):
            continue
        # Where a nearby action is proved to be safe, one that cannot be shown to be such is not taken on trust.
        doubtful = [each for each in in_fallback if each.action in dict(variant.leeway) and variant.varies(each)]
        variant = replace(variant, trusts_fallback=not doubtful and _read(in_fallback).isdisjoint(inexact))
        proof = proof_of(variant.parts.theorem()) if variant.leeway else None
        return replace(variant, monitor=monitor.checking_only(proof.invariants)) if proof else variant

    action, term = lacking[0]
    raise ShieldError(
        f"{action}:={show(term)} cannot be computed from inexact readings of {', '.join(sorted(noisy))}, and the "
        "checker could not prove that a nearby action would do. In ctrl, allow a range, as in "
        "`u:=*; ?(low<=u & u<=high);`. In fallback, use constants. Or give the reading a variable of its own, "
        "which plant keeps near the true value"
    )


def _with_leeway(variant: Variant, needed: list[Computed], rounded: frozenset[str]) -> Variant:
    """With as much leeway as the checker proves, for the actions that gain from some."""
    monitor = variant.monitor
    varying = [each for each in monitor.computed if variant.varies(each)]
    if monitor.look_ahead and (needed or varying):
        looking = replace(variant, leeway=tuple((action, LOOK_AHEAD) for action in monitor.look_ahead))
        if is_proved(looking.parts.theorem()):
            # At the edge of the invariant the look-ahead may be certain of nothing, so the fallback gains from a side.
            in_fallback = monitor.computed_in(monitor.fallback_option)
            variant, needed, varying = looking, [], [each for each in in_fallback if each in (*needed, *varying)]
    # For a constant it is enough that a look-ahead is checked. What follows a divisor cannot go on to either side.
    divisors = symbols(
        node.right for node in s.walk(monitor.parts.plant) if isinstance(node, s.Arith) and node.op == "/"
    )
    wanted = [*needed, *(each for each in varying if _read([each]).isdisjoint(divisors - variant.given))]
    for action in sorted({each.action for each in wanted}.union(() if monitor.look_ahead else rounded)):
        sides = (replace(variant, leeway=(*variant.leeway, (action, side))) for side in ("<=", ">="))
        variant = next((each for each in sides if is_proved(each.parts.theorem())), variant)
    return variant


def _read(computed: list[Computed]) -> set[str]:
    return set(map(variable, symbols(term for _, term in computed)))


def _blurred_parameters(monitor: Monitor, noisy: frozenset[str]) -> set[str]:
    """Those that a sensor error reaches."""
    sources = {
        name: set(
            map(variable, symbols(node for each in monitor.learn for node in (each.condition, each.values[name])))
        )
        for name in monitor.parameters
    }
    blurred: set[str] = set()
    for _ in sources:
        blurred = {name for name, read in sources.items() if read & (noisy | blurred)}
    return blurred


def _amplifies(monitor: Monitor) -> bool:
    """Whether `learn` does arithmetic, which can make much of a small error."""
    terms = (term for each in monitor.learn for value in each.values.values() for term in operands(value))
    return any(isinstance(node, s.Arith) for term in terms for node in s.walk(term))


def _lagging(parts: Parts, monitor: Monitor) -> Parts:
    """The controller reads a copy of each parameter, which follows the exact one part of the way."""
    held = {name: ghost(name, "held") for name in monitor.parameters}
    follow: list[s.Program] = []
    behind = []
    for name in monitor.parameters:
        exact, copy, last = s.Var(name), s.Var(held[name]), s.Var(ghost(name, "last"))
        op = "<=" if direction(name, monitor.learn) == "max" else ">="
        behind.append(s.Compare(op, copy, exact))
        follow += [s.AssignAny(copy.name), s.Test(s.And((s.Compare(op, last, copy), behind[-1])))]
    remember = [s.Assign(ghost(name, "last"), s.Var(name)) for name in held]
    if symbols([parts.plant, parts.safe]).isdisjoint(held):
        # Nothing else needs the exact value, so the copy takes its place. That is much quicker to prove.
        adopt = [s.Assign(name, s.Var(copy)) for name, copy in held.items()]
        return replace(parts, learn=s.Sequence((*remember, parts.learn, *follow, *adopt)))
    return replace(
        parts,
        init=s.conjoin([rename(parts.init, held), *behind, parts.init]),
        ctrl=rename(parts.ctrl, held),
        fallback=rename(parts.fallback, held),
        learn=s.Sequence((parts.learn, *(rename(each, held) for each in remember), *follow)),
        invariant=s.conjoin([rename(parts.invariant, held), *behind, parts.invariant]),
    )
