"""The search for hidden values that explain a step, as machine code. It only proposes: the monitor judges each point.

It narrows a box of values, tries its middle, and else halves it. A box is dropped only if it holds no explanation.
"""

import math
from collections.abc import Callable, Mapping
from functools import reduce

from proofshield.native import FLAG, INDEX, REALS, Code, Value
from proofshield.shield.compile.balls import Ball, Interval
from proofshield.shield.compile.evaluator import Evaluator
from proofshield.shield.compile.layout import UNKNOWN_RANGE
from proofshield.shield.compile.narrowing import narrowed
from proofshield.shield.compile.scope import ARGUMENTS, Scope
from proofshield.shield.derive.hidden import Explained

_POINT = 2.0**-44
"""The relative radius of a point, so that it can stand for a number that no double holds."""
_COARSE, _COARSE_FROM = 2.0**-10, 1024
"""After this many boxes, one of this relative width counts as a point. The readings are then just on an edge."""
_MAX_BOXES, _MAX_DEPTH = 8192, 512
_PASSES, _SHAVINGS = 3, 40
_FAR = 2.0**20
_SIGNATURE = (*ARGUMENTS, INDEX, REALS, REALS)
"""The further arguments are the item, the other balls, and the box: two ends for each unknown."""


class Witnesses:
    """The hidden values of one kernel. Those that belong to no obstacle keep what each search has found out."""

    def __init__(self, scope: Scope, balls: Mapping[str, Ball], knows_items: Value) -> None:
        """Unless it `knows_items`, a past may be paired with the wrong obstacle, so nothing is learned from one."""
        self._knows_items = knows_items
        self._scope, self._balls, layout = scope, balls, scope.layout
        self._whole = Interval(*map(scope.code.constant, UNKNOWN_RANGE))
        self._shared = {name: scope.code.array([*ends]) for name, ends in scope.hidden_ranges().items()}
        self._constants = layout.monitor.unknown_constants

    def exist(self, formula: Explained) -> Value:
        scope = self._scope
        if not scope.layout.is_about_items(formula):
            return self._search(formula, None)
        return scope.for_items(
            lambda item: self._search(formula, item), lambda: self._search(formula.alone(scope.layout.of_items), None)
        )

    def balls(self) -> dict[str, Ball]:
        return {name: Ball.between(cells[0], cells[1]) for name, cells in self._shared.items()}

    def remember(self) -> None:
        for name in self._constants:
            _copy(self._shared[name], self._scope.values.offset(self._scope.layout.intervals[name]), 1)

    def _search(self, formula: Explained, item: Value | None) -> Value:
        scope, code, unknowns = self._scope, self._scope.code, formula.unknowns
        if not unknowns:
            return scope.evaluator(self._balls).possible(formula)
        shared = {index: self._shared[name] for index, name in enumerate(unknowns) if name in self._shared}
        box = code.array([end for _ in unknowns for end in self._whole])
        for index, cells in shared.items():
            _copy(cells, box.offset(2 * index), 1)
        search = _Search(scope, formula, list(self._balls))
        balls = code.array([part for ball in self._balls.values() for part in (ball.middle, ball.reach)] or [box[0]])
        arguments = (*scope.common, code.constant(0, INDEX) if item is None else item, balls, box)
        found = code.call(search.find, *arguments) > 0
        with code.when(found if item is None else found & self._knows_items):
            for index, cells in shared.items():
                if unknowns[index] in self._constants:
                    code.call(search.shaving(index), *arguments)
                if unknowns[index] in self._constants or item is None:  # Each obstacle's run is explained by itself.
                    _copy(box.offset(2 * index), cells, 1)
        return found


class _Search:
    """Functions with `_SIGNATURE`, for one formula."""

    def __init__(self, caller: Scope, formula: Explained, balls: list[str]) -> None:
        self._caller, self._formula, self._balls, self._size = caller, formula, balls, len(formula.unknowns)
        self._narrow, self._accepts = self._compile_narrow(), self._compile_accepts()
        self.find = self._compile_find()
        """Tells whether some value in the box explains the step. The box is left around all that may."""

    def shaving(self, index: int) -> Code:
        """A function that cuts slices off both ends of one side of the box, as long as they hold no explanation."""
        code, call = self._function()
        box, trial = code.arguments[-1], code.cells(2 * self._size)
        for own, other in (2 * index, 2 * index + 1), (2 * index + 1, 2 * index):
            limit, is_open = code.array([box[other]]), code.cells(1, FLAG)
            is_open[0] = True
            with code.loop(_SHAVINGS) as turn, code.when(is_open[0]):
                # Most steps tell nothing new, which the thinnest slice shows at once.
                cut = turn.equals(0).select(box[own], _middle(box[own].at_most(limit[0]), box[own].at_least(limit[0])))
                _copy(box, trial, self._size)
                trial[other] = cut
                is_left = call(self._narrow, trial)
                box[own], limit[0] = is_left.select(box[own], cut), is_left.select(cut, limit[0])
                is_open[0] = ~(is_left & turn.equals(0))
        code.give(0)
        return code

    def _function(self) -> tuple[Code, Callable[[Code, Value], Value]]:
        code = Code(self._caller.code.module, *_SIGNATURE)
        return code, lambda other, box: code.call(other, *code.arguments[:-1], box) > 0

    def _evaluator(self, code: Code) -> Callable[[Mapping[str, Ball]], Evaluator]:
        scope, (item, given, _) = Scope(self._caller.layout, code), code.arguments[len(ARGUMENTS) :]
        balls = {name: Ball(given[2 * index], given[2 * index + 1]) for index, name in enumerate(self._balls)}
        return lambda unknowns: scope.evaluator({**balls, **unknowns}, item)

    def _sides(self, box: Value) -> dict[str, Interval]:
        return {name: Interval(box[2 * i], box[2 * i + 1]) for i, name in enumerate(self._formula.unknowns)}

    def _compile_narrow(self) -> Code:
        code, _ = self._function()
        box = code.arguments[-1]
        sides, is_left = narrowed(self._formula, self._sides(box), self._evaluator(code))
        for index, name in enumerate(self._formula.unknowns):
            box[2 * index], box[2 * index + 1] = sides[name]
        code.give(is_left.select(1, 0, INDEX))
        return code

    def _compile_accepts(self) -> Code:
        """The ordinary monitor."""
        code, _ = self._function()
        balls = {name: Ball.between(*ends) for name, ends in self._sides(code.arguments[-1]).items()}
        code.give(self._evaluator(code)(balls).possible(self._formula).select(1, 0, INDEX))
        return code

    def _compile_find(self) -> Code:
        (code, call), size = self._function(), self._size
        root, box, trial = code.arguments[-1], code.cells(2 * size), code.cells(2 * size)
        stack, depth = code.cells(2 * size * _MAX_DEPTH), code.cells(1, INDEX)

        def try_middle(of: Value) -> None:
            for index in range(size):
                _fix(of, trial, index)
            with code.when(call(self._accepts, trial)):
                code.give(1)

        with code.when(~call(self._narrow, root)):
            code.give(0)
        try_middle(root)
        _copy(root, stack, size)
        depth[0] = 1
        with code.loop(_MAX_BOXES) as visited:
            with code.when(depth[0].equals(0)):
                code.give(0)
            depth[0] -= 1
            _copy(stack.offset(depth[0] * (2 * size)), box, size)
            (is_left := code.cells(1, FLAG))[0] = True
            with code.loop(_PASSES if size > 1 else 1), code.when(is_left[0]):
                is_left[0] = call(self._narrow, box)
            with code.when(is_left[0]):
                _copy(box, trial, size)
                with code.loop(size - 1) as index, code.when(is_left[0]):  # The later ones may follow from this one.
                    _fix(trial, trial, index)
                    is_left[0] = call(self._narrow, trial)
                with code.when(is_left[0]):
                    try_middle(trial)
                is_a_point = self._is_narrow(box, None, _POINT)
                will_do = is_a_point | ((visited > _COARSE_FROM) & self._is_narrow(box, root, _COARSE))
                with code.when(will_do), code.when(call(self._accepts, box)):
                    code.give(1)
                with code.when(~is_a_point & (depth[0] < _MAX_DEPTH - 1)):
                    self._halve(box, stack.offset(depth[0] * (2 * size)))
                    depth[0] += 2
        code.give(0)
        return code

    def _is_narrow(self, box: Value, root: Value | None, share: float) -> Value:
        flags = []
        for index, (low, high) in enumerate(self._sides(box).values()):
            scale = abs(low) + 1 if root is None else (abs(low) + 1).at_most(root[2 * index + 1] - root[2 * index])
            flags.append(high - low <= scale * share)
        return reduce(Value.__and__, flags)

    def _halve(self, box: Value, halves: Value) -> None:
        """Along the widest side. The half that is nearer to 0 comes last, and so is searched first."""
        code, length = box.code, 2 * self._size
        widest, width = code.constant(0, INDEX), code.constant(-math.inf)
        for index, (low, high) in enumerate(self._sides(box).values()):
            widest, width = (high - low > width).select(2 * index, widest, INDEX), width.at_least(high - low)
        for place in 0, length:
            _copy(box, halves.offset(place), self._size)
        cut = _middle(box[widest], box[widest + 1])
        halves[widest + (cut < 0).select(1, 0, INDEX)] = cut
        halves[widest + (cut < 0).select(length, length + 1, INDEX)] = cut


def _middle(low: Value, high: Value) -> Value:
    """Between ends that are far apart, 0 or the middle of their orders of magnitude."""
    size = low.code.intrinsic("sqrt", abs(low).at_least(1) * abs(high).at_least(1))
    distant = (low >= 0).select(size, (high <= 0).select(-size, 0))
    return (high - low > _FAR).select(distant, low + (high - low) * 0.5)


def _fix(box: Value, trial: Value, index: Value | int) -> None:
    middle = _middle(box[index * 2], box[index * 2 + 1])
    radius = (abs(middle) + _POINT) * _POINT
    trial[index * 2], trial[index * 2 + 1] = middle - radius, middle + radius


def _copy(source: Value, target: Value, sides: int) -> None:
    for index in range(2 * sides):
        target[index] = source[index]
