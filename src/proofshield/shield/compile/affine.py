"""Affine forms: balls that remember which errors they come from, so that errors can cancel and shrink."""

from __future__ import annotations

from dataclasses import dataclass

from proofshield.dl import syntax as s
from proofshield.native import Value
from proofshield.shield.compile.balls import Ball, BallArithmetic

HEAD = 3
"""In memory, a form is its middle, radius and rest, and then its slopes."""
_ROUNDING = 2.0**-51
_UNDERFLOW = 2.0**-400
"""Far more than an underflow loses. Its square is still a normal number, and those are quicker."""


@dataclass(frozen=True)
class Form:
    """The number `middle + Σ slopes[i] * error[i]`, give or take `rest`. Each error lies in [-1, 1]."""

    middle: Value
    radius: Value
    """At least `rest` plus the sizes of all slopes."""
    rest: Value
    slopes: Value

    @classmethod
    def load(cls, place: Value, errors: int) -> Form:
        return cls(place[0], place[1], place[2], place.offset(HEAD).load_vector(errors))

    def store(self, place: Value, ball_only: bool = False) -> None:
        place[0], place[1] = self.middle, self.radius
        if not ball_only:
            place[2] = self.rest
            place.offset(HEAD).store_vector(self.slopes)

    @property
    def size(self) -> Value:
        return abs(self.middle) + self.radius

    def __neg__(self) -> Form:
        return Form(-self.middle, self.radius, self.rest, -self.slopes)

    def __add__(self, other: Form) -> Form:
        middle, radius = self.middle + other.middle, self.radius + other.radius
        extra = (abs(middle) + radius) * _ROUNDING
        return Form(middle, radius + extra, self.rest + other.rest + extra, self.slopes + other.slopes)

    def __mul__(self, other: Form) -> Form:
        a, b = abs(self.middle), abs(other.middle)
        extra = self.radius * other.radius + self.size * other.size * _ROUNDING + _UNDERFLOW
        return Form(
            self.middle * other.middle,
            a * other.radius + b * self.radius + extra,
            a * other.rest + b * self.rest + extra,
            self.slopes * other.middle + other.slopes * self.middle,
        )

    def scaled(self, factor: Value) -> Form:
        """The factor is positive, and may have been rounded once."""
        extra = self.size * factor * _ROUNDING + _UNDERFLOW
        return Form(
            self.middle * factor, self.radius * factor + extra, self.rest * factor + extra, self.slopes * factor
        )

    def apply(self, function: s.Term, derivative: s.Term) -> Form:
        """A function of one variable, by the mean value theorem. Where a plain ball is better, as at a kink, that."""
        code = self.middle.code
        on_ball = BallArithmetic(code, lambda _: Ball(self.middle, self.radius), tight=False)
        at_middle = BallArithmetic(code, lambda _: Ball(self.middle), tight=False)(function)
        plain, slope = on_ball(function), on_ball(derivative)
        steepness = abs(slope.middle)
        extra = at_middle.reach + (slope.reach + steepness * _ROUNDING) * self.radius + _UNDERFLOW
        is_better = extra < plain.reach
        return Form(
            at_middle.middle,  # The plain ball has the same middle.
            is_better.select(steepness * self.radius + extra, plain.reach),
            is_better.select(steepness * self.rest + extra, plain.reach),
            self.slopes * is_better.select(slope.middle, 0),
        )
