"""Telling an obstacle that broke the model from one that has left while another appeared.

Either way the loop invariant is checked, and nothing is learned from a guess. So this only decides how early the alarm
comes.
"""

from collections.abc import Collection

from proofshield.dl import syntax as s
from proofshield.shield.derive.formulas import variables_in
from proofshield.shield.derive.hidden import hidden_in
from proofshield.shield.derive.monitor import Condition, Monitor


def resemblance(monitor: Monitor, inexact: Collection[str]) -> list[Condition]:
    """That an obstacle kept to its equations, whatever it chose. It is false if a stranger might meet it by chance."""
    equations = [
        each
        for each in monitor.step
        if each.source == "plant" and isinstance(each.formula, s.Compare) and each.formula.op == "="
        if not variables_in(each.formula).isdisjoint(monitor.for_each)
    ]
    is_telling = len(equations) > len(hidden_in((each.formula for each in equations), monitor.hidden))
    return equations if is_telling and {*inexact}.isdisjoint(monitor.for_each) else [Condition("plant", s.FALSE)]
