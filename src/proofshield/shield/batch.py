"""The guard on arrays of states and actions."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.shield.compile.guard import Shape
from proofshield.shield.compile.scope import NOT_FINITE
from proofshield.shield.derive.formulas import variable
from proofshield.shield.engine import Engine
from proofshield.shield.errors import ShieldError
from proofshield.shield.memory import Memory
from proofshield.shield.readers import Numbers, look_up


def allows_many(engine: Engine, memory: Memory, state: Numbers, action: Numbers) -> NDArray[np.bool_]:
    """Arrays broadcast as in NumPy. The last axis of a `for_each` array runs over the items."""
    layout, monitor = engine.layout, engine.layout.monitor
    readings = {symbol: look_up(state, variable(symbol), "the state") for symbol in layout.for_guard}
    actions = {name: look_up(action, name, "the action") for name in monitor.actions}
    items = {name: np.atleast_1d(look_up(state, name, "the state")) for name in layout.tracked}
    engine.screen(state)
    count = engine.count_items({name: array.shape[-1] for name, array in items.items()})
    shapes = {name: array.shape for name, array in (readings | actions).items()}
    shapes |= {name: array.shape[:-1] for name, array in items.items()}
    try:
        shape = np.broadcast_shapes(*shapes.values())
    except ValueError as error:
        raise ShieldError(f"the arrays do not broadcast to one shape of states: {shapes}") from error

    columns: dict[str, NDArray[Any]] = {}
    kinds = []
    for name, array in (readings | actions | items).items():
        shared, per_item = math.prod(shapes[name]) == 1, name in items
        spread = array if shared else np.broadcast_to(array, (*shape, count) if per_item else shape)
        columns[name] = np.require(spread, np.float64, ["C_CONTIGUOUS", "ALIGNED"])
        kinds.append((name, Shape((not shared) + 2 * per_item)))

    memory.count_readings(
        sum(array.size for name, array in (readings | items).items() if variable(name) in layout.noise)
    )
    answers = np.empty(shape, np.bool_)
    single = all(array.dtype == np.float32 for array in actions.values())
    kernel = engine.batch(tuple(kinds), single, bool(items) and not count)
    addresses = [array.ctypes.data for array in (memory.values, *columns.values())]
    if kernel(answers.ctypes.data, answers.size, count, *addresses) == NOT_FINITE:
        broken = [name for name in (*readings, *items) if not np.isfinite(columns[name]).all()]
        raise ShieldError(f"NaN or infinity in the state: {', '.join(broken)}")
    return answers
