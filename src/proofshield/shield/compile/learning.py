"""`learn` as machine code.

Inexact readings do not tell a parameter's exact value, so the shield keeps an interval that holds it. The value that
it reports moves only as far as that interval forces it to, and so never passes the exact one.
"""

from collections.abc import Iterable, Mapping

from proofshield.dl import syntax as s
from proofshield.native import FLAG, Value, every
from proofshield.shield.compile.balls import Ball, Interval
from proofshield.shield.compile.evaluator import Evaluator
from proofshield.shield.compile.layout import Layout
from proofshield.shield.compile.narrowing import Box, narrowed
from proofshield.shield.compile.scope import Scope
from proofshield.shield.derive.estimation import learn_from_constants
from proofshield.shield.derive.flows import without_flows
from proofshield.shield.derive.formulas import after, symbols, variable
from proofshield.shield.derive.updates import Update

_UNBOUNDED = 1e300
"""Stands for infinity, which JSON cannot hold."""
_FAR = 2.0**20


def intervals(layout: Layout, values: Value) -> dict[str, Interval]:
    places = {name: layout.intervals[name] for name in layout.monitor.parameters}
    return {name: Interval(values[index], values[index + 1]) for name, index in places.items()}


def parameter_balls(layout: Layout, values: Value) -> dict[str, Ball]:
    return {name: as_ball(each, values[layout.values[name]]) for name, each in intervals(layout, values).items()}


def as_ball(interval: Interval, reported: Value) -> Ball:
    """Only the monitor of a lagging shield sees one without bounds, and then allows for any likely value."""
    far = (abs(reported) + 1) * _FAR
    likely = Interval(reported - far, reported + far)
    return Ball.between(*(_is_bounded(interval).select(end, likely.nearest_to(end)) for end in interval))


def sharpened_readings(scope: Scope, balls: Mapping[str, Ball]) -> dict[str, Ball]:
    """The inexact readings of `learn`, without the values that the estimates of the hidden constants rule out."""
    layout, monitor = scope.layout, scope.layout.monitor
    read = symbols(node for update in monitor.learn for node in update.nodes) & layout.measured
    inexact = sorted(symbol for symbol in read if variable(symbol) in layout.variant.noisy)
    if not inexact or not monitor.unknown_constants:
        return {}
    unready = {*layout.of_items, *map(after, monitor.parameters)}
    facts = s.conjoin(
        [without_flows(each.formula) for each in monitor.step if s.names(each.formula).isdisjoint(unready)]
    )
    as_read = {symbol: Interval(*scope.evaluator({}).ball(s.Var(symbol), 1).ends()) for symbol in inexact}
    box: Box = scope.hidden_ranges() | as_read
    for _ in range(2):
        smaller, is_left = narrowed(facts, box, lambda unknowns: scope.evaluator({**balls, **unknowns}))
        box = {name: Interval(*map(is_left.select, smaller[name], ends)) for name, ends in box.items()}
    return {symbol: Ball.between(*box[symbol]) for symbol in inexact}


def learn(scope: Scope, balls: Mapping[str, Ball]) -> tuple[dict[str, Interval], Value]:
    """The intervals after a step, and whether they can be used."""
    layout, known = scope.layout, intervals(scope.layout, scope.values)
    learned, found = _updated(layout.monitor.learn, scope.evaluator(balls), known)
    if rewritten := learn_from_constants(layout.monitor, layout.variant.noisy):
        # Both hold the exact value, and so does their common part.
        ranges = {name: Ball.between(*ends) for name, ends in scope.hidden_ranges().items()}
        (condition, updates), evaluator = rewritten, scope.evaluator({**balls, **ranges})
        sharper, applies = _updated(updates, evaluator, known)
        applies &= evaluator.certain(condition, 1)
        for name, ends in learned.items():
            both = ends.within(sharper[name])
            learned[name] = Interval(*map((applies & (both.low <= both.high)).select, both, ends))
    bounded = [] if layout.variant.lagging else [_is_bounded(interval) for interval in learned.values()]
    return learned, every(scope.code, [found, *bounded])


def _updated(
    updates: Iterable[Update], evaluator: Evaluator, known: Mapping[str, Interval]
) -> tuple[dict[str, Interval], Value]:
    """The model's run takes the first way through `learn` that is open. The result covers each that may be that one."""
    code = evaluator.code
    learned = dict(known)
    found = settled = code.constant(False, FLAG)
    for condition, terms in updates:
        results = {name: _enclose(term, evaluator, known) for name, term in terms.items()}
        # `if (t>0)` does guard a division by a reading of 0.
        defined = every(code, [_is_bounded(result) for result in results.values()])
        applies = ~settled & (evaluator.possible(condition, exact=True) | (defined & evaluator.possible(condition)))
        for name, (low, high) in learned.items():
            new = results[name]
            hull = found.select(low.at_most(new.low), new.low), found.select(high.at_least(new.high), new.high)
            learned[name] = Interval(applies.select(hull[0], low), applies.select(hull[1], high))
        found, settled = found | applies, settled | evaluator.certain(condition, widths=1)
    return learned, found


def _is_bounded(interval: Interval) -> Value:
    return interval.high - interval.low < _UNBOUNDED / 2


def _enclose(term: s.Term, evaluator: Evaluator, known: Mapping[str, Interval]) -> Interval:
    """A ball would forget that `max(B,a)` is never less than B."""
    code = evaluator.code
    match term:
        case s.Var(name) if name in known:
            return known[name]
        case s.Neg(operand):
            low, high = _enclose(operand, evaluator, known)
            return Interval(-high, -low)
        case s.Call("min" | "max" as call, arguments):
            a, b = (_enclose(argument, evaluator, known) for argument in arguments)
            return Interval(*map(Value.at_most if call == "min" else Value.at_least, a, b))
    low, high = evaluator.ball(term, 1).ends()
    if isinstance(term, s.Var):  # A car that is asked for its known limit shows no higher one, whatever the reading.
        lower, upper = evaluator.layout.monitor.bounds(term.name)
        for bound in lower:
            low = low.at_least(_enclose(bound, evaluator, known).low).at_most(high)
        for bound in upper:
            high = high.at_most(_enclose(bound, evaluator, known).high).at_least(low)
    inputs = [_is_bounded(known[name]) for name in sorted(s.names(term) & known.keys())]
    bounded = every(code, [low > -_UNBOUNDED, high < _UNBOUNDED, *inputs])
    return Interval(bounded.select(low, -_UNBOUNDED), bounded.select(high, _UNBOUNDED))
