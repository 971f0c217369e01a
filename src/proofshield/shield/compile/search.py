"""The search for the nearest allowed action, as machine code. It only proposes: the guard judges each point.

The simple bounds in `ctrl` mark out boxes. In each, rays go from the point nearest to the proposal along the axes, to
corners and to the fallback. A ray is scanned for its first allowed point, which bisection then moves closer.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce

from proofshield.native import FLAG, INDEX, REALS, Code, Kernel, Value, every
from proofshield.shield.compile.boxes import Axis, Bound, Box, mark_out, regions
from proofshield.shield.compile.evaluator import Evaluator
from proofshield.shield.compile.guard import FLOAT32_STEP, as_applied, guard_parameters, meets, window
from proofshield.shield.compile.layout import Layout
from proofshield.shield.compile.scope import ARGUMENTS, Scope

UNCHANGED, NEAREST, FALLBACK, NO_FALLBACK = 0, 1, 2, -2

_SCAN = [2.0**-10, 2.0**-8, 2.0**-6, 2.0**-5, 2.0**-4, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 5 / 8, 3 / 4, 7 / 8, 1.0]
_BISECTIONS = 20
_MAX_CORNERS, _MAX_FALLBACK_CORNERS = 8, 1024
_LAST_MARGIN = 2
"""A fallback is taken on trust only while this many times the precision is left of the guard's margin."""


def compile_search(layout: Layout, axes: Sequence[Axis]) -> Kernel:
    """Reads the proposal at `layout.point`, leaves the action to take there, and returns which kind that is."""
    scope = Scope(layout, code := Code.new(*ARGUMENTS))
    probe = _probe(layout, axes, code)
    ray = _ray(layout, len(axes), probe)
    point = scope.frame.offset(layout.point)
    scope.refuse_unless_finite(layout.for_search, len(layout.tracked))
    with code.when(code.call(probe, *scope.common, code.constant(False, FLAG)) > 0):
        code.give(UNCHANGED)
    nearest = _nearest(layout, axes, probe, ray, for_fallback=False)
    with code.when(code.call(nearest, *scope.common) > 0):
        code.give(NEAREST)

    evaluator = scope.evaluator({})
    fallback = [axis.convert(evaluator.as_read(layout.monitor.fallback[axis.name])) for axis in axes]

    def propose_fallback() -> None:
        for i, value in enumerate(fallback):
            # Rounding may have put it just outside the environment's range.
            inside = value.at_least(scope.frame[layout.low + i]).at_most(scope.frame[layout.high + i])
            point[i] = (value.is_finite() & (abs(inside - value) <= abs(value) * FLOAT32_STEP)).select(inside, value)

    propose_fallback()
    with code.when(code.call(_nearest(layout, axes, probe, ray, for_fallback=True), *scope.common) > 0):
        code.give(FALLBACK)
    if layout.variant.trusts_fallback:
        propose_fallback()
        radii = [evaluator.ball(term).radius for term in layout.monitor.fallback.values()]
        defined = [radius.is_finite() for radius in radii if radius is not None]
        has_room = [
            scope.for_all(each, {}, partial(Evaluator.certain, widths=_LAST_MARGIN)) for each in layout.margin_left
        ]
        with code.when(every(code, [_settle(scope, axes), *defined, *has_room])):
            code.give(FALLBACK)
    propose_fallback()  # A proposal that is NaN has had no search yet.
    code.give((code.call(nearest, *scope.common) > 0).select(NEAREST, NO_FALLBACK, INDEX))
    return code.compile()


def compile_fallback(layout: Layout) -> Kernel:
    """Leaves the fallback as read in the action's slots, and its window's reach at `layout.point`."""
    scope = Scope(layout, Code.new(*ARGUMENTS))
    evaluator = scope.evaluator(guard_parameters(layout, scope.values))
    for i, name in enumerate(layout.monitor.actions):
        scope.frame[layout.slots[name]], scope.frame[layout.point + i] = window(
            evaluator, layout.monitor.fallback[name]
        )
    scope.code.give(0)
    return scope.code.compile()


def _nearest(layout: Layout, axes: Sequence[Axis], probe: Code, ray: Code, for_fallback: bool) -> Code:
    """A function that moves the point to the nearest allowed one, and tells whether it found one.

    With `for_fallback`, it takes what can stand for the fallback too, and keeps to the fallback's window unless
    some leeway is proved.
    """
    scope = Scope(layout, code := Code(probe.module, *ARGUMENTS))
    code.function.attributes.add("noinline")
    size, point, flag = len(axes), scope.frame.offset(layout.point), code.constant(for_fallback, FLAG)
    proposal = [point[i] for i in range(size)]
    with code.when(~every(code, [value.equals(value) for value in proposal])):
        code.give(0)

    evaluator, terms = scope.evaluator(guard_parameters(layout, scope.values)), layout.monitor.fallback
    fallback = [axis.convert(evaluator.as_read(terms[axis.name])) for axis in axes]
    around = [[Bound(name, "=", term) for name, term in terms.items()], *[[]] * bool(layout.variant.leeway)]
    limits = around if for_fallback else regions(layout)
    boxes = [mark_out(scope, evaluator, axes, bounds, proposal, fallback) for bounds in limits]
    lows, highs, starts = (
        code.array([side for box in boxes for side in box[part]]) for part in range(len(Box._fields))
    )
    # Distance is measured from within the hull of the starts, where it neither overflows nor drowns in rounding.
    anchor = [
        proposal[i]
        .at_least(reduce(Value.at_most, [box.start[i] for box in boxes]))
        .at_most(reduce(Value.at_least, [box.start[i] for box in boxes]))
        for i in range(size)
    ]
    widths = [scope.frame[layout.high + i] - scope.frame[layout.low + i] for i in range(size)]
    scales = [(width.is_finite() & (width > 0)).select(width, 1) for width in widths]
    best = code.array([*anchor, *anchor, *scales, code.constant(math.inf)])

    def cast(start: list[Value], end: list[Value]) -> None:
        code.call(ray, *scope.common, flag, code.array(start), code.array(end), best)

    directions = _directions(size, _MAX_FALLBACK_CORNERS if for_fallback and layout.variant.leeway else _MAX_CORNERS)
    with code.loop(len(boxes) * size, step=size) as box:
        low, high, start = ([part[box + i] for i in range(size)] for part in (lows, highs, starts))
        with code.loop(len(directions), step=size) as row:
            signs = code.table(directions).offset(row)
            cast(start, [(signs[i] > 0).select(high[i], (signs[i] < 0).select(low[i], start[i])) for i in range(size)])
        cast(start, [fallback[i].at_least(low[i]).at_most(high[i]) for i in range(size)])
    with code.when(~best[3 * size].is_finite()):
        code.give(0)

    if size > 1:  # Give back, axis by axis, whatever change was not needed.
        with code.loop(size) as axis:
            found = [best[i] for i in range(size)]
            cast([axis.equals(i).select(anchor[i], found[i]) for i in range(size)], found)
    for i in range(size):
        point[i] = best[i]
    code.give(code.call(probe, *scope.common, flag))
    return code


def _settle(scope: Scope, axes: Sequence[Axis]) -> Value:
    """Round the point as the environment will get it, put it in the model's units, and tell whether it is in range."""
    layout, frame, inside = scope.layout, scope.frame, []
    for i, axis in enumerate(axes):
        value = (frame[layout.single] > 0).select(frame[layout.point + i].single(), frame[layout.point + i])
        frame[layout.point + i], frame[layout.slots[axis.name]] = value, axis.convert(value)
        inside += [value.is_finite(), value >= frame[layout.low + i], value <= frame[layout.high + i]]
    return every(scope.code, inside)


def _probe(layout: Layout, axes: Sequence[Axis], caller: Code) -> Code:
    """A function that tells whether the point is allowed or, if its flag is set, can stand for the fallback."""
    scope = Scope(layout, code := Code(caller.module, *ARGUMENTS, FLAG))
    code.function.attributes.add("noinline")
    with code.when(~_settle(scope, axes)):
        code.give(0)
    actions = {a.name: a.in_model_units(as_applied(layout, scope.frame[layout.point + i])) for i, a in enumerate(axes)}
    with code.when(code.arguments[-1]), code.when(meets(scope, layout.fallback, actions)):
        code.give(1)
    code.give(meets(scope, layout.guard, actions).select(1, 0, INDEX))
    return code


def _ray(layout: Layout, size: int, probe: Code) -> Code:
    """A function that looks along a segment. `best` holds the best point so far, anchor, scales and least distance."""
    code = Code(probe.module, *ARGUMENTS, FLAG, REALS, REALS, REALS)
    code.function.attributes.add("noinline")
    scope = Scope(layout, code)
    flag, start, end, best = code.arguments[len(ARGUMENTS) :]
    point, least = scope.frame.offset(layout.point), best.offset(3 * size)

    def move(fraction: Value) -> None:
        for i in range(size):
            point[i] = fraction.equals(1).select(end[i], start[i] + (end[i] - start[i]) * fraction)

    def distance() -> Value:
        offsets = [(point[i] - best[size + i]) / best[2 * size + i] for i in range(size)]
        return reduce(Value.__add__, [offset * offset for offset in offsets])

    def is_allowed(fraction: Value) -> Value:
        move(fraction)
        passed = code.call(probe, *scope.common, flag) > 0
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
            ends = code.array([scan[index], scan[index + 1]])
            with code.loop(_BISECTIONS):
                middle = (ends[0] + ends[1]) * 0.5
                passed = is_allowed(middle)
                with code.when(~passed & ~(distance() < least[0])):  # The rest of the ray is farther still.
                    code.give(0)
                ends[passed.select(1, 0, INDEX)] = middle
            code.give(0)
    code.give(0)
    return code


def _directions(size: int, most_corners: int) -> list[float]:
    """Rows of -1, 0 and 1: each axis both ways, then corners spread evenly over all there are."""
    along = [[sign * (i == axis) for i in range(size)] for axis in range(size) for sign in (1.0, -1.0)]
    count = min(2**size, most_corners) if size > 1 else 0
    corners = [corner * (2**size - 1) // (count - 1) for corner in range(count)]
    return [sign for row in along for sign in row] + [1.0 - 2 * (c >> i & 1) for c in corners for i in range(size)]
