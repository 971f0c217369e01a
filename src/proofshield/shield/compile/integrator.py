"""A validated integrator: balls that hold every solution of an ODE that starts in given balls.

It takes Taylor steps with Lagrange's remainder. docs/rounding.md has the argument.
"""

from proofshield.native import FLAG, INDEX, REALS, Code, Kernel, Value
from proofshield.shield.compile.affine import HEAD, Form
from proofshield.shield.compile.balls import RADIUS_ROUNDING
from proofshield.shield.compile.taylor import ORDER, Taylor

SMALL = 2.0**-3
"""A variable smaller than this is integrated with the absolute error of one this large.

That covers the sine of an angle that was rounded to float32."""
_MAX_TRIALS = 2000
_LEAST_STEP = 2.0**-36
_SHRINK, _GROW = 0.7, 1.4
_GRID = 2.0**12
"""Adding this and taking it off again leaves a multiple of 2⁻⁴⁰. Such steps add up exactly."""
_SMOOTH, _AT_KINK = (2.0**-27, 2.0**-10), (2.0**-24, 2.0**-2)
"""What one step's remainder may add to a variable's radius: shares of its size, and of its radius so far."""


def compile_integrator(taylor: Taylor) -> Kernel:
    """The kernel takes rows of three numbers, for the variables and then the constants, and tells whether it succeeded.

    A row starts with a middle and a radius. A variable's row ends with those at the end, and the way that it has gone.
    """
    return _Integrator(taylor).code.compile()


class _Integrator:
    def __init__(self, taylor: Taylor) -> None:
        self.taylor, self.count = taylor, len(taylor.variables)
        self.code = code = Code.new(REALS)
        (rows,) = code.arguments
        self.series, self.tube = code.cells(taylor.size), code.cells(taylor.size)
        """Taylor coefficients at the present state, and over a box that is meant to hold the next step."""
        self.constants = code.cells(len(taylor.constants) * taylor.width)
        self.expand, self.expand_tube = (taylor.expansion(code, balls_only) for balls_only in (False, True))
        self.moves, self.is_smooth = code.cells(self.count), code.cells(self.count, FLAG)
        self._read(rows)

        left, step = code.array([code.constant(1)]), code.array([code.constant(1)])
        code.call(self.expand, self.series, self.constants)
        with code.loop(_MAX_TRIALS):
            with code.when(step[0] < _LEAST_STEP):
                code.give(0)
            h = (step[0] + _GRID - _GRID).at_most(left[0])
            step[0] = h * _SHRINK
            with code.when(self._guess_tube(h)), code.when(self._check_tube(h)):
                with code.loop(self.count) as row:
                    end = self._advance(row, h)
                    rows[row * 3], rows[row * 3 + 1] = end[0], end[1]
                    rows[row * 3 + 2] += self.moves[row]
                left[0], step[0] = left[0] - h, h * _GROW
                with code.when(left[0].equals(0)):
                    code.give(1)
                code.call(self.expand, self.series, self.constants)
        code.give(0)

    def _read(self, rows: Value) -> None:
        taylor = self.taylor
        zeros = self.code.table([0.0] * taylor.width)
        for row, term in enumerate([*taylor.variables, *taylor.constants]):
            if row < self.count:
                place = taylor.place(self.series, row, 0)
                Form.load(zeros, taylor.errors).store(taylor.place(self.tube, row, 0))
            else:
                place = self.constants.offset((row - self.count) * taylor.width)
            Form.load(zeros, taylor.errors).store(place)
            error = HEAD + taylor.inexact.index(term) if term in taylor.inexact else HEAD - 1
            place[0], place[1], place[error], rows[row * 3 + 2] = rows[row * 3], rows[row * 3 + 1], rows[row * 3 + 1], 0

    def _guess_tube(self, h: Value) -> Value:
        """Choose a box around the present state. Returns False if the step is plainly too long."""
        code = self.code
        (hopeful := code.cells(1, FLAG))[0] = True
        with code.loop(self.count) as row:
            move = code.array([code.constant(0)])
            with code.loop(ORDER) as index:
                move[0] = (move[0] + self._form(self.series, row, -index + ORDER).size) * h
            self.is_smooth[row] = move[0].is_finite()
            self.moves[row] = self.is_smooth[row].select(move[0], self._form(self.series, row, 1).size * h * 2)
            start, box = self._form(self.series, row, 0), self.taylor.place(self.tube, row, 0)
            box[0] = start.middle
            box[1] = box[2] = start.radius + self.moves[row] + self._tolerance(row, _AT_KINK) * 2
            last = self._form(self.series, row, ORDER).size * _power(h)
            hopeful[0] &= ~self.is_smooth[row] | (last <= self._tolerance(row, _SMOOTH))
        return hopeful[0]

    def _check_tube(self, h: Value) -> Value:
        """Whether no solution leaves the box within the step, and each variable has a small remainder."""
        code = self.code
        code.call(self.expand_tube, self.tube, self.constants)
        (holds := code.cells(1, FLAG))[0] = True
        with code.loop(self.count) as row:
            box, rate, last = (self._form(self.tube, row, order) for order in (0, 1, ORDER))
            radius, remainder = self._form(self.series, row, 0).radius, last.size * _power(h)
            smooth = self.is_smooth[row] & (remainder <= self._tolerance(row, _SMOOTH))
            move = smooth.select(self.moves[row] + remainder, rate.size * h)
            is_inside = (radius + move) * RADIUS_ROUNDING < box.radius
            holds[0] &= is_inside & (smooth | (rate.radius * h <= self._tolerance(row, _AT_KINK)))
            self.is_smooth[row] = smooth
        return holds[0]

    def _advance(self, row: Value, h: Value) -> Value:
        """Sum a variable's series in place of its value, and return that place."""
        code, taylor = self.code, self.taylor
        order = self.is_smooth[row].select(ORDER, 1, INDEX)
        last = self._form(self.tube, row, order)
        no_slopes = self._form(self.tube, row, 0).slopes
        Form(last.middle, last.radius, last.radius, no_slopes).store(total := code.cells(taylor.width))
        with code.loop(order) as index:
            (Form.load(total, taylor.errors).scaled(h) + self._form(self.series, row, order - index - 1)).store(total)
        Form.load(total, taylor.errors).store(place := taylor.place(self.series, row, 0))

        # All but the inputs' errors becomes one error of this variable, which can shrink in the next step.
        first = HEAD + len(taylor.inexact)
        gathered, inherited = code.array([place[2]]), code.array([code.constant(0)])
        with code.loop(first, HEAD) as index:
            inherited[0] += abs(place[index])
        with code.loop(first + self.count, first) as index:
            gathered[0] += abs(place[index])
            place[index] = 0
        place[2], place[row + first] = 0, gathered[0] * RADIUS_ROUNDING
        place[1] = (inherited[0] + place[row + first]) * RADIUS_ROUNDING
        return place

    def _tolerance(self, row: Value, shares: tuple[float, float]) -> Value:
        start = self._form(self.series, row, 0)
        return (abs(start.middle) + self.moves[row] + SMALL) * shares[0] + start.radius * shares[1]

    def _form(self, table: Value, row: Value, order: Value | int) -> Form:
        return Form.load(self.taylor.place(table, row, order), self.taylor.errors)


def _power(h: Value) -> Value:
    result = h
    for _ in range(ORDER - 1):
        result *= h
    return result
