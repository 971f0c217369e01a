"""One look for all figures."""

import zlib

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Colour = tuple[float, float, float]

PALETTE: list[Colour] = list(sns.color_palette("colorblind"))
SAFE, UNSAFE, NEUTRAL = PALETTE[2], PALETTE[3], (0.25, 0.25, 0.25)

_METHODS = {
    "sac": ("SAC, unprotected", UNSAFE),
    "jsl": ("JSL, fixed limits", PALETTE[7]),
    "ljsl": ("LJSL", PALETTE[0]),
    "ljsl-braking": ("LJSL, braking model", PALETTE[9]),
    "crabs": ("CRABS", SAFE),
    "crabs-paper": ("CRABS as published", PALETTE[4]),
}
_SPARE = [PALETTE[index] for index in (1, 5, 6, 8)]


def label(method: str) -> str:
    return _METHODS[method][0] if method in _METHODS else method


def colour(method: str) -> Colour:
    """A method has the same colour in every figure."""
    return _METHODS[method][1] if method in _METHODS else _SPARE[zlib.crc32(method.encode()) % len(_SPARE)]


def panels(rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.4, 3.2)) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is that of one panel, in inches."""
    # Names come from the configuration, so a dollar sign in one is text.
    sns.set_theme("notebook", "whitegrid", "colorblind", font_scale=0.85, rc={"text.parse_math": False})
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, list(np.ravel(figure.subplots(rows, columns, squeeze=False)))
