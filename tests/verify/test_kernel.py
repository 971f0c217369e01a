"""The kernel against a search that lies."""

import ast
import time
from contextlib import closing
from pathlib import Path

import pytest

from proofshield.dl import syntax as s
from proofshield.dl.parser import parse_formula, parse_term
from proofshield.verify import kernel
from proofshield.verify.kernel import odes, rules
from proofshield.verify.kernel.fragment import Refused
from proofshield.verify.kernel.goals import Invariance, Obligation
from proofshield.verify.kernel.proof import Proof, check, start
from proofshield.verify.kernel.solver import Solver
from proofshield.verify.kernel.translate import Translator


@pytest.fixture
def solver():
    with closing(Solver(time.monotonic() + 60)) as solver:
        yield solver


def valid(solver, tasks):
    return all(solver.refute(task.facts, task.claim, "nlsat", 10).satisfiable is False for task in tasks)


def invariance(problem):
    (goal,) = rules.decompose(start(parse_formula(problem)))
    task, _ = odes.cut(goal, goal.claim.body)
    assert isinstance(task, Invariance)
    return task


def obligation(*texts):
    *facts, claim = (Translator().weaker(parse_formula(text), {}) for text in texts)
    return Obligation(tuple(facts), claim, start(s.TRUE))


@pytest.mark.parametrize(
    "proof",
    [
        Proof(),
        Proof(lambda goal: []),
        Proof(rules.translate),
        Proof(rules.translate, (), (Proof(),)),
        Proof(rules.hide, ((),), (Proof(),)),
        Proof(rules.induct, (s.TRUE,), (Proof(),) * 3),
        Proof(odes.weaken, (), (Proof(),)),
    ],
)
def test_a_forged_proof_is_refused(solver, proof):
    with pytest.raises(Refused):
        check(parse_formula("x>0"), proof, solver)


def test_an_obligation_counts_only_once_z3_has_shown_it(solver):
    problem, proof = parse_formula("x^2>=0"), Proof(rules.translate, (), (Proof(),))
    with pytest.raises(Refused):
        check(problem, proof, solver)
    assert valid(solver, rules.translate(start(problem)))
    assert len(check(problem, proof, solver)) == 1


@pytest.mark.parametrize("name", ["x#1", "x#b0", "#time"])
def test_a_proposal_cannot_name_a_future_or_bound_symbol(name):
    with pytest.raises(Refused):
        rules.induct(start(parse_formula("[{x:=x+1;}*]x>0")), s.Compare("=", s.Var("x"), s.Var(name)))


@pytest.mark.parametrize("cofactor", ["0", "1/x", "-1/x", "2/x", "-2/x", "x"])
@pytest.mark.parametrize("problem", ["x>0 -> [{x'=-1}]x>0", "x=0 -> [{x'=1}]x=0", "x<=0 -> [{x'=1}]x<=0"])
def test_no_cofactor_proves_a_false_invariant(solver, problem, cofactor):
    assert not valid(solver, odes.darboux(invariance(problem), parse_term(cofactor)))


@pytest.mark.parametrize("order", [-1, 0, 1, 2, 3, 4])
@pytest.mark.parametrize("invariant", ["x^2<=0", "x^3<=0", "x<0", "x!=0", "x=0", "x<=0 | x>=1", "x>0 -> x>1", "!x>0"])
def test_no_order_of_barrier_proves_a_false_invariant(solver, invariant, order):
    assert not valid(solver, odes.barrier(invariance(f"({invariant}) -> [{{x'=1}}]({invariant})"), order))


def test_a_barrier_of_higher_order_proves_what_the_first_cannot(solver):
    task = invariance("x^3>=0 -> [{x'=1}]x^3>=0")
    assert not valid(solver, odes.barrier(task, 1)) and valid(solver, odes.barrier(task, 3))


def test_coordinates_must_reach_every_point(solver):
    square = {"x#0": s.Arith("*", s.Var("x#0"), s.Var("x#0"))}
    round_trip, moved = rules.change_variables(obligation("x>=0"), square, {})
    assert valid(solver, [moved]) and not valid(solver, [round_trip])


def test_only_an_equation_can_reduce():
    with pytest.raises(Refused):
        rules.expand(obligation("x>=0", "x=0"), 0)


def test_a_query_that_uses_up_its_time_ends_and_the_next_is_answered(solver):
    hard = obligation("(a*b+c*d+f*g+h)^12+(a*d+g*h+b*c*f)^12=(a+b+c+d+f+g+h)^13+1", "a^9*b+c^9*d>f^7*g*h+b^11")
    assert solver.refute(hard.facts, hard.claim, "nlsat", 0.001).satisfiable is None
    assert valid(solver, [obligation("x>1", "x>0")])


def test_the_kernel_imports_no_search():
    for path in Path(kernel.__file__).parent.glob("*.py"):
        modules = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        ours = [module for module in modules if module.startswith("proofshield")]
        assert all(module.startswith(("proofshield.dl", "proofshield.verify.kernel")) for module in ours), path
