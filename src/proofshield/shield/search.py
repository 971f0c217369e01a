"""The search for the nearest allowed action, as machine code. It only proposes: the guard judges each point.

The simple bounds in `ctrl` mark out boxes. In each, rays go from the point nearest to the proposal along the axes, to
corners and to the fallback. A ray is scanned for its first allowed point, which bisection then moves closer.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice, product
from typing import NamedTuple

from proofshield.dl import syntax as s
from proofshield.shield.balls import MARGIN, Judge
from proofshield.shield.kernels import allowed
from proofshield.shield.layout import ARGUMENTS, Layout, Scope, every
from proofshield.shield.monitor import Assigned
from proofshield.shield.native import INDEX, REALS, Code, Kernel, Value

UNCHANGED, NEAREST, FALLBACK, NO_FALLBACK = 0, 1, 2, -2

_SCAN = [2.0**-10, 2.0**-8, 2.0**-6, 2.0**-5, 2.0**-4, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1.0]
_BISECTIONS = 20
_MAX_CORNERS = 8
_MAX_BOXES = 256
_MAX_REACH = 2.0**20
_MIRROR = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}


class Axis(NamedTuple):
    """One number of an environment's action: a variable of the model, or its reciprocal."""

    name: str
    reciprocal: bool = False

    def convert(self, value: Value) -> Value:
        """Between the two units, in either direction."""
        return value.code.constant(1) / value if self.reciprocal else value


class Bound(NamedTuple):
    """`name op term`, where the term reads no action and no item."""

    name: str
    op: str
    term: s.Term


def compile_search(layout: Layout, axes: Sequence[Axis]) -> Kernel:
    """Reads the proposal at `layout.point`, leaves the action to take there, and returns which kind that is."""
    code = Code.new(*ARGUMENTS)
    scope, size = Scope(layout, code), len(axes)
    probe = _probe(layout, axes, code)
    ray = _ray(layout, size, probe)
    point = scope.frame.offset(layout.point)
    scope.refuse_unless_finite(layout.for_search, len(layout.monitor.for_each))
    proposal = [point[i] for i in range(size)]
    with code.when(code.call(probe, *scope.common) > 0):
        code.give(UNCHANGED)

    judge = scope.judge()
    fallback = [axis.convert(judge.ball(layout.monitor.fallback[axis.name]).middle) for axis in axes]
    boxes = [_box(scope, judge, axes, bounds, proposal, fallback) for bounds in islice(_regions(layout), _MAX_BOXES)]
    lows, highs = (_array(code, [side for box in boxes for side in box[end]]) for end in (0, 1))
    # Distance is measured from within the boxes' hull, where it neither overflows nor drowns in rounding.
    anchor = [
        proposal[i]
        .at_least(reduce(Value.at_most, [low[i] for low, _ in boxes]))
        .at_most(reduce(Value.at_least, [high[i] for _, high in boxes]))
        for i in range(size)
    ]
    widths = [scope.frame[layout.high + i] - scope.frame[layout.low + i] for i in range(size)]
    scales = [(width.is_finite() & (width > 0)).select(width, 1) for width in widths]
    best = _array(code, [*anchor, *anchor, *scales, code.constant(math.inf)])
    least = best.offset(3 * size)

    def cast(start: list[Value], end: list[Value]) -> None:
        code.call(ray, *scope.common, _array(code, start), _array(code, end), best)

    directions = _directions(size)
    is_number = every(code, [value.equals(value) for value in proposal])
    with code.when(is_number), code.loop(len(boxes) * size, step=size) as box:
        low, high = ([ends[box + i] for i in range(size)] for ends in (lows, highs))
        start = [proposal[i].at_least(low[i]).at_most(high[i]) for i in range(size)]
        with code.loop(len(directions), step=size) as row:
            signs = code.table(directions).offset(row)
            cast(start, [(signs[i] > 0).select(high[i], (signs[i] < 0).select(low[i], start[i])) for i in range(size)])
        cast(start, [fallback[i].at_least(low[i]).at_most(high[i]) for i in range(size)])

    with code.when(least[0].is_finite()):
        if size > 1:  # Give back, axis by axis, whatever change was not needed.
            with code.loop(size) as axis:
                found = [best[i] for i in range(size)]
                cast([axis.equals(i).select(anchor[i], found[i]) for i in range(size)], found)
        for i in range(size):
            point[i] = best[i]
        with code.when(code.call(probe, *scope.common) > 0):
            code.give(NEAREST)

    _fall_back(scope, axes)
    return code.compile()


def compile_fallback(layout: Layout) -> Kernel:
    """Like `compile_search`, but it goes straight to the fallback."""
    scope = Scope(layout, Code.new(*ARGUMENTS))
    scope.refuse_unless_finite(layout.for_search, len(layout.monitor.for_each))
    _fall_back(scope, [Axis(name) for name in layout.monitor.actions])
    return scope.code.compile()


def _fall_back(scope: Scope, axes: Sequence[Axis]) -> None:
    layout, frame, defined = scope.layout, scope.frame, []
    for i, axis in enumerate(axes):
        middle, radius = scope.judge().ball(layout.monitor.fallback[axis.name])
        value = axis.convert(middle)
        # Rounding may have put it just outside the environment's range.
        inside = value.at_least(frame[layout.low + i]).at_most(frame[layout.high + i])
        frame[layout.point + i] = (value.is_finite() & (abs(inside - value) <= abs(value) * 2.0**-24)).select(
            inside, value
        )
        defined += [] if radius is None else [radius.is_finite()]
    scope.code.give(every(scope.code, [_settle(scope, axes), *defined]).select(FALLBACK, NO_FALLBACK, INDEX))


def _settle(scope: Scope, axes: Sequence[Axis]) -> Value:
    """Round the point as the environment will get it, put it in the model's units, and tell whether it is in range."""
    layout, frame, inside = scope.layout, scope.frame, []
    for i, axis in enumerate(axes):
        value = scope.single.select(frame[layout.point + i].single(), frame[layout.point + i])
        frame[layout.point + i], frame[layout.slots[axis.name]] = value, axis.convert(value)
        inside += [value.is_finite(), value >= frame[layout.low + i], value <= frame[layout.high + i]]
    return every(scope.code, inside)


def _probe(layout: Layout, axes: Sequence[Axis], caller: Code) -> Code:
    """A function that tells whether the point is allowed."""
    scope = Scope(layout, Code(caller.module, *ARGUMENTS))
    scope.code.function.attributes.add("noinline")
    with scope.code.when(~_settle(scope, axes)):
        scope.code.give(0)
    scope.code.give(allowed(scope).select(1, 0, INDEX))
    return scope.code


def _ray(layout: Layout, size: int, probe: Code) -> Code:
    """A function that looks along a segment. `best` holds the best point so far, anchor, scales and least distance."""
    code = Code(probe.module, *ARGUMENTS, REALS, REALS, REALS)
    code.function.attributes.add("noinline")
    scope = Scope(layout, code)
    start, end, best = code.arguments[len(ARGUMENTS) :]
    point, least = scope.frame.offset(layout.point), best.offset(3 * size)

    def move(fraction: Value) -> None:
        for i in range(size):
            point[i] = fraction.equals(1).select(end[i], start[i] + (end[i] - start[i]) * fraction)

    def distance() -> Value:
        offsets = [(point[i] - best[size + i]) / best[2 * size + i] for i in range(size)]
        return reduce(Value.__add__, [offset * offset for offset in offsets])

    def is_allowed(fraction: Value) -> Value:
        move(fraction)
        passed = code.call(probe, *scope.common) > 0
        with code.when(passed & (distance() < least[0])):
            least[0] = distance()
            for i in range(size):
                best[i] = point[i]
        return passed

    with code.when(is_allowed(code.constant(0)) | every(code, [start[i].equals(end[i]) for i in range(size)])):
        code.give(0)
    scan = code.table([0.0, *_SCAN])
    with code.loop(len(_SCAN)) as index:
        with code.when(~(distance() < least[0])):
            code.give(0)
        with code.when(is_allowed(scan[index + 1])):
            ends = _array(code, [scan[index], scan[index + 1]])
            with code.loop(_BISECTIONS):
                middle = (ends[0] + ends[1]) * 0.5
                passed = is_allowed(middle)
                with code.when(~passed & ~(distance() < least[0])):  # The rest of the ray is farther still.
                    code.give(0)
                ends[passed.select(1, 0, INDEX)] = middle
            code.give(0)
    code.give(0)
    return code


def _array(code: Code, values: list[Value]) -> Value:
    cells = code.cells(len(values))
    for index, value in enumerate(values):
        cells[index] = value
    return cells


def _directions(size: int) -> list[float]:
    """Rows of -1, 0 and 1: each axis both ways, then corners spread evenly over all there are."""
    along = [[sign * (i == axis) for i in range(size)] for axis in range(size) for sign in (1.0, -1.0)]
    count = min(2**size, _MAX_CORNERS) if size > 1 else 0
    corners = [corner * (2**size - 1) // (count - 1) for corner in range(count)]
    return [sign for row in along for sign in row] + [1.0 - 2 * (c >> i & 1) for c in corners for i in range(size)]


def _box(
    scope: Scope, judge: Judge, axes: Sequence[Axis], bounds: list[Bound], proposal: list[Value], fallback: list[Value]
) -> tuple[list[Value], list[Value]]:
    """The lowest and the highest corner. A side that nothing bounds is put at a distance that suits the proposal."""
    lows, highs = [], []
    for i, axis in enumerate(axes):
        low, high = scope.frame[scope.layout.low + i], scope.frame[scope.layout.high + i]
        for _, op, term in (bound for bound in bounds if bound.name == axis.name):
            middle, radius = judge.ball(term, MARGIN)
            inward = 0 if radius is None else radius * 2
            if op == "=":
                low = high = axis.convert(middle)
            elif not axis.reciprocal and op[0] == ">":
                low = low.at_least(middle + inward)
            elif not axis.reciprocal:
                high = high.at_most(middle - inward)
        centre = fallback[i].at_least(low).at_most(high)
        reach = (abs(proposal[i] - centre) * 2 + 1).at_most(abs(centre).at_least(1) * _MAX_REACH)
        lows.append(low.is_finite().select(low, centre - reach))
        highs.append(high.is_finite().select(high, centre + reach))
    return lows, highs


def _regions(layout: Layout) -> Iterator[list[Bound]]:
    """Lists of bounds, such that each allowed action meets all in some list."""
    varying = {*layout.monitor.actions, *layout.items}

    def regions(formula: s.Formula) -> list[list[Bound]]:
        match formula:
            case s.Compare(op, left, right) if op != "!=":
                sides = [(left, op, right)] + ([] if isinstance(formula, Assigned) else [(right, _MIRROR[op], left)])
                return [[bound for side in sides for bound in bounds(*side)]]
            case s.And(operands):
                combinations = islice(product(*map(regions, operands)), _MAX_BOXES)
                return [[bound for part in parts for bound in part] for parts in combinations]
            case s.Or(operands):
                found = [region for operand in operands for region in regions(operand)]
                return found if all(found) else [[]]
        return [[]]

    def bounds(left: s.Term, op: str, right: s.Term) -> list[Bound]:
        match left:
            case s.Var(name) if name in layout.monitor.actions and s.names(right).isdisjoint(varying):
                return [Bound(name, op, right)]
            case s.Call("abs", (operand,)) if op[0] == "<":
                return bounds(operand, op, right) + bounds(operand, _MIRROR[op], s.Neg(right))
        return []

    for option in layout.monitor.options:
        yield from regions(s.And(option))
