"""Taking numbers from the states and actions that users pass."""

import struct
import sys
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from fractions import Fraction
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.shield.derive.formulas import variable
from proofshield.shield.errors import ShieldError

Numbers = Mapping[str, Any]
"""A state or an action, by the model's names."""
UNREPORTED = sys.float_info.max
"""Stands for an optional reading that a state lacks. It is finite, since NaN in a state is an error."""


def look_up(numbers: Numbers, name: str, what: str) -> NDArray[Any]:
    """One entry of a state or an action, or an error that says what is wrong with it."""
    if not isinstance(numbers, Mapping):
        raise ShieldError(f"{what} must map the model's names to numbers, not be of type {type(numbers).__name__}")
    if name not in numbers:
        given = [str(key) for key in numbers]
        close = [key for key in given if key.lower() == name.lower()] or get_close_matches(name, given, 1)
        hint = f"is {close[0]!r} a misspelling?" if close else f"it has {', '.join(given) or 'nothing'}"
        raise ShieldError(f"{what} lacks {name!r}, which the model needs ({hint})")
    try:
        array = np.asarray(float(value) if isinstance(value := numbers[name], Fraction) else value)
    except ValueError as error:
        raise ShieldError(f"{name!r} in {what} is ragged") from error
    if array.dtype.kind not in "biuf":
        raise ShieldError(f"{name!r} in {what} is not a number: {numbers[name]!r:.60}")
    return array


class Reader:
    """Copies some numbers of a state or an action into their slots, in one call."""

    def __init__(
        self, symbols: Iterable[str], slots: Mapping[str, int], what: str, optional: Iterable[str] = ()
    ) -> None:
        self.symbols, self.what = sorted(set(symbols), key=slots.__getitem__), what
        self.names = [variable(symbol) for symbol in self.symbols]
        self._pick = itemgetter(*self.names) if self.names[1:] else lambda numbers: [numbers[n] for n in self.names]
        self._optional = set(map(variable, optional))
        places = [slots[symbol] for symbol in self.symbols]
        self._offset = 8 * min(places, default=0)
        gaps = [place - before - 1 for before, place in pairwise(places)]
        self._pack = struct.Struct("=" + "".join(f"{8 * gap}xd" for gap in [0, *gaps][: len(places)])).pack_into

    def __call__(self, numbers: Numbers, frame: memoryview) -> None:
        try:
            self._pack(frame, self._offset, *self._pick(numbers))
        except (LookupError, TypeError, struct.error):
            if isinstance(numbers, Mapping) and (missing := self._optional.difference(numbers)):
                return self({**numbers, **dict.fromkeys(missing, UNREPORTED)}, frame)
            arrays = {name: look_up(numbers, name, self.what) for name in self.names}
            for name in (name for name, array in arrays.items() if array.size != 1):
                raise ShieldError(f"{name!r} in {self.what} must be one number: only `allows` takes many") from None
            self._pack(frame, self._offset, *[array.item() for array in arrays.values()])
