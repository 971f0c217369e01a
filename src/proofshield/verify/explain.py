"""Failed obligations and witnesses, in the model's own names."""

from collections import defaultdict
from collections.abc import Iterable

from proofshield.dl import syntax as s
from proofshield.dl.errors import place
from proofshield.dl.printer import show
from proofshield.verify.kernel.goals import Obligation
from proofshield.verify.search.arithmetic import Stuck
from proofshield.verify.search.relevance import stale_symbols

_LONGEST_FORMULA = 240


def explain_failure(stuck: Stuck, entry: s.Entry) -> str:
    task = stuck.task
    goal = task.origin if isinstance(task, Obligation) else task
    located = [node for node in (*s.walk(task.claim), *s.walk(goal.claim)) if node.at and isinstance(node, s.Formula)]
    at = located[0].at if located else entry.problem.at
    # An obligation is about symbols. The model's formula at the same place says it in the user's terms.
    written = [node for node in s.walk(goal.claim) if node.at == at and type(node) is type(task.claim)]
    claim = written[0] if written else goal.claim
    text = show(_renamed(claim))
    text = text if len(text) <= _LONGEST_FORMULA else f"{text[:_LONGEST_FORMULA]}..."
    parts = [f"{place(entry.path, at)}: could not show that {goal.purpose}: {text}"]
    if stuck.values:
        relevant = stuck.values.keys() - stale_symbols(map(s.names, (*task.facts, task.claim)))
        parts.append(f"counterexample to this step: {_history(relevant, stuck.values)}")
    return "; ".join([*parts, stuck.advice] if stuck.advice else parts)


def explain_witness(values: dict[str, str]) -> str:
    initial = sorted(name for name in values if name.endswith("#0"))
    start = f"false when {_history(initial, values)}" if initial else "false in every state"
    choices = [name for name in values if name not in initial]
    return f"{start}; values chosen along the way: {_history(choices, values)}" if choices else start


def _history(symbols: Iterable[str], values: dict[str, str]) -> str:
    """Each variable with the values that it takes, in order."""
    taken = defaultdict(list)
    for symbol in sorted(symbols, key=lambda symbol: int(symbol.partition("#")[2].lstrip("b"))):
        taken[symbol.partition("#")[0]].append(values[symbol])
    return ", ".join(f"{name}={' then '.join(history)}" for name, history in sorted(taken.items()))


def _renamed(node: s.Node) -> s.Node:
    if isinstance(node, s.Var) and "#" in node.name:
        return s.Call("old", (s.Var(node.name.partition("#")[0]),))
    return s.map_children(node, _renamed)
