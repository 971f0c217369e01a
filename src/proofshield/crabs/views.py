"""The planes in which figures show a certified set."""

import numpy as np

from proofshield.crabs.safe_set import SafeSet


def planes(safe_set: SafeSet) -> list[tuple[int, int]]:
    """Pairs of axes that hold all on which safety depends. Those that only the constraint reads stay together.

    An axis that is left over gets the next one that is not shown, which is often its velocity.
    """
    reads, size = safe_set.reads(), len(safe_set.safety.start)
    shown = sorted(np.flatnonzero(reads).tolist(), key=lambda axis: axis in safe_set.axes) or [0]
    if len(shown) % 2:
        others = [(shown[-1] + step) % size for step in range(1, size)]
        shown += sorted(others, key=lambda axis: reads[axis])[:1]
    return [(min(pair), max(pair)) for pair in zip(shown[::2], shown[1::2], strict=False)]
