"""The figures of a probe, which tries certified states on the real system."""

import numpy as np
from numpy.typing import ArrayLike


def count_escapes(depths: ArrayLike, violated: ArrayLike) -> dict[str, float]:
    """`depths` tell how far each trial ended from where the certificate said it would. Up to 0 is no escape."""
    return {
        "escape_share": float(np.logical_or(np.greater(depths, 0), violated).mean()),
        "escape_depth": max(0.0, float(np.max(depths))),
        "escape_unsafe_share": float(np.mean(np.asarray(violated))),
    }
