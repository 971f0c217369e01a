"""What a step that broke the model did instead. It only adds to a message, so plain floats will do."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from proofshield.dl import syntax as s
from proofshield.shield.compile.following import solver
from proofshield.shield.compile.layout import Layout
from proofshield.shield.compile.taylor import SPAN
from proofshield.shield.derive.computable import CONSTANTS
from proofshield.shield.derive.flows import Flow, sources, without_stop
from proofshield.shield.derive.formulas import after

Values = Mapping[str, Any]
"""A number for each symbol, or an array of them. One that is missing counts as NaN."""
Groups = Callable[[list[str]], list[list[str]]]

_METHODS: list[tuple[str, Groups]] = [
    ("explicit", lambda names: [names]),
    ("semi-implicit", lambda names: [[name] for name in reversed(names)]),
    ("semi-implicit", lambda names: [[name] for name in names]),
]
"""The groups of variables that each method updates in turn, from the newest values."""
_SUBSTEPS = np.array([*range(1, 11), 16, 20, 25, 32, 40, 50, 100])
_MAX_RUNS = 8
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power},
    **{"abs": np.abs, "min": np.minimum, "max": np.maximum},
    **{"sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "exp": np.exp},
    "until_rest": lambda time, speed, rate: np.where((rate < 0) & (speed + rate * time < 0), -speed / rate, time),
    "if": lambda gap, then, otherwise: np.where(gap >= 0, then, otherwise),
}


def remark_on(broken: s.Formula, layout: Layout, step: Values) -> str:
    """Sentences to follow the message, each after a full stop."""
    flow = without_stop(broken)
    with np.errstate(all="ignore"):
        sentences = [_solution(flow, step) if isinstance(flow, Flow) else None, _euler(layout, step)]
    return "".join(f". {sentence}" for sentence in sentences if sentence)


def _solution(flow: Flow, step: Values) -> str | None:
    rates, inputs, kernel = solver(flow.system)
    start = {name: _value(term, step) for name, term in {**flow.start, SPAN.name: flow.span}.items()}
    rows = np.nan_to_num([[_value(term, start), 0.0, 0.0] for term in inputs], nan=1.0)
    if kernel is None or not kernel(rows.ctypes.data):
        return None
    told = [name for name in rates if np.isfinite([start[source] for source in sources(rates, [name])]).all()]
    ends = [f"{name} = {row[0]:.7g}" for name, row in zip(rates, rows, strict=False) if name in told]
    return f"The ODE leads to {', '.join(ends)}" if ends else None


def _euler(layout: Layout, step: Values) -> str | None:
    plant = layout.monitor.parts.plant
    names = [name for name in sorted(s.written(plant)) if after(name) in step]

    def fits(end: Values, name: str) -> Any:
        read = step[after(name)]
        error = (abs(read) + abs(step.get(name, 0))) * max(layout.precision, 2.0**-40)
        return abs(end.get(name, np.nan) - read) <= error + 2 * layout.sensor_error.get(name, 0)

    for method, groups in _METHODS:
        runs = partial(_runs, plant, step, groups)
        for number, end in enumerate(islice(runs(_SUBSTEPS), _MAX_RUNS)):
            told = [name for name in names if not np.isnan(end.get(name, np.nan)).all()]
            fitting = np.all([np.broadcast_to(fits(end, name), _SUBSTEPS.shape) for name in told], axis=0)
            for count in _SUBSTEPS[np.flatnonzero(fitting)[:1]]:
                # Twice the substeps halve the error, which tells where the true solution lies.
                both = next(islice(runs(np.array([count, 2 * count])), number, None))
                true = {name: np.broadcast_to(both[name], 2) @ [-1, 2] for name in told}
                if not all(fits(true, name) for name in told):
                    return (
                        f"The step fits the {method} Euler method{f' with {count} substeps' * int(count > 1)}, and "
                        "not the ODE. Let the simulator solve the ODE accurately, or write its update in plant as "
                        "assignments"
                    )
    return None


def _runs(program: s.Program, state: Values, groups: Groups, substeps: Any) -> Iterator[Values]:
    """Where each way through `program` ends under Euler's method. Choices are read off, and tests are passed over."""
    match program:
        case s.Assign(name, term):
            yield {**state, name: _value(term, state)}
        case s.AssignAny(name):
            yield {**state, name: state.get(after(name), np.nan)}
        case s.ODE(equations):
            yield _evolved({equation.name: equation.value for equation in equations}, state, groups, substeps)
        case s.Choice(options):
            for option in options:
                yield from _runs(option, state, groups, substeps)
        case s.Sequence((first, *rest)):
            for middle in _runs(first, state, groups, substeps):
                yield from _runs(s.Sequence(tuple(rest)), middle, groups, substeps)
        case _:
            yield state


def _evolved(rates: Mapping[str, s.Term], start: Values, groups: Groups, substeps: Any) -> Values:
    state = {**dict.fromkeys(rates, np.nan), **start}
    clocks = sorted(
        (name for name in rates if s.names(rates[name]).isdisjoint(rates)), key=lambda n: len(s.names(rates[n]))
    )
    times = [(state.get(after(name), np.nan) - state[name]) / _value(rates[name], state) for name in clocks]
    time = next((time for time in times if np.isfinite(time).all()), np.nan)
    for done in range(substeps.max()):
        length = np.where(done < substeps, time / substeps, 0)
        for group in groups(list(rates)):
            state |= {name: state[name] + length * _value(rates[name], state) for name in group}
    return state


def _value(term: s.Node, values: Values) -> Any:
    match term:
        case s.Var(name):
            return np.asarray(values.get(name, np.nan))
        case s.Number(value):
            return np.float64(value if abs(value) < 2**1023 else np.nan)
        case s.Neg(operand):
            return -_value(operand, values)
        case s.Arith(name, left, right):
            return _OPERATIONS[name](_value(left, values), _value(right, values))
        case s.Function(name, ()):
            return np.float64(CONSTANTS.get(name, np.nan))
        case s.Call(name, arguments) | s.Function(name, arguments):
            return _OPERATIONS[name](*(_value(argument, values) for argument in arguments))
    raise AssertionError(f"the contract rules out {term}")
