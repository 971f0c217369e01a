"""Polynomials and solutions, against SymPy."""

import random

import pytest
import sympy

from proofshield.dl.parser import parse_program, parse_term
from proofshield.dl.polynomial import NotSmooth, Polynomial
from proofshield.dl.printer import show
from proofshield.dl.solutions import solve


def symbolic(term):
    return sympy.sympify(show(term), rational=True)


def random_term(rng, depth, divide=False):
    if depth == 0:
        return rng.choice(["x", "y", "z", "2", "0.3"])
    a, b = random_term(rng, depth - 1, divide), random_term(rng, depth - 1)
    return rng.choice([f"({a}+{b})", f"({a}-{b})", f"{a}*{b}", f"(-{a})", f"({a})^2", *[f"{a}/(1+({b})^2)"] * divide])


@pytest.mark.parametrize("seed", range(25))
def test_derivatives(seed):
    rng = random.Random(seed)
    term, dx, dy = (parse_term(random_term(rng, depth, divide=True)) for depth in (3, 2, 1))
    ours = Polynomial.of(term).derivative({"x": Polynomial.of(dx), "y": Polynomial.of(dy)})
    theirs = symbolic(term).diff("x") * symbolic(dx) + symbolic(term).diff("y") * symbolic(dy)
    point = {name: sympy.Rational(rng.randrange(1, 999), 97) for name in "xyz"}
    assert (symbolic(ours.term()) - theirs).subs(point) == 0


@pytest.mark.parametrize("seed", range(25))
def test_division(seed):
    rng = random.Random(seed)
    p, a, b = (Polynomial.of(parse_term(random_term(rng, depth))) for depth in (4, 2, 1))
    (qa, qb), remainder = p.divide([a, b])
    p_, a_, b_, qa_, qb_, remainder_ = (symbolic(each.term()) for each in (p, a, b, qa, qb, remainder))
    assert sympy.expand(qa_ * a_ + qb_ * b_ + remainder_ - p_) == 0
    assert not (p * a).divide([a])[1]


def test_abs_has_a_derivative_only_where_it_is_constant():
    p = Polynomial.of(parse_term("abs(x)*y"))
    assert show(p.derivative({"y": Polynomial.number(1)}).term()) == "abs(x)"
    with pytest.raises(NotSmooth):
        p.derivative({"x": Polynomial.number(1)})


@pytest.mark.parametrize("text", ["{x'=v, v'=a}", "{x'=v^2*t, t'=1, v'=a/b, a'=j}", "{x'=y*z, y'=z^3, z'=-2}"])
def test_solutions_solve(text):
    ode = parse_program(text)
    solution = {sympy.Symbol(name): symbolic(term) for name, term in solve(ode, "s").items()}
    for equation in ode.equations:
        curve = solution[sympy.Symbol(equation.name)]
        assert curve.subs("s", 0) == sympy.Symbol(equation.name)
        assert sympy.expand(curve.diff("s") - symbolic(equation.value).xreplace(solution)) == 0


@pytest.mark.parametrize("text", ["{x'=x}", "{x'=y, y'=-x}", "{x'=1/t, t'=1}", "{x'=abs(t), t'=1}"])
def test_other_odes_have_no_solution(text):
    assert solve(parse_program(text), "s") is None
