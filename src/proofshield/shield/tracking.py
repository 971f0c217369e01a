"""The obstacles of one step, as the rows that the kernels take."""

import math
from collections.abc import Hashable
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proofshield.shield.engine import Engine
from proofshield.shield.errors import ShieldError
from proofshield.shield.readers import Numbers, look_up

Doubles = NDArray[np.float64]
IDS = "obstacle_ids"
_DOUBLE = np.dtype(float)


def _as_arguments(items: Doubles) -> tuple[c_void_p, c_int64]:
    return c_void_p(items.ctypes.data), c_int64(items.shape[1])


class Tracker:
    """`items` has a column for each obstacle before the step. While none comes or goes, it also has them after it."""

    def __init__(self, engine: Engine) -> None:
        self._engine, layout = engine, engine.layout
        self._names, self._names_after, self._size = layout.tracked, layout.tracked + layout.chosen, len(layout.tracked)
        self._ids: list[Hashable] | None = None
        self._ids_after: list[Hashable] | None = None
        self.unaligned: Doubles | None = None
        """The rows after the step, if they are known not to be those of the same obstacles in the same order."""
        self._resize(1)

    @property
    def after(self) -> Doubles:
        return self._aligned if self.unaligned is None else self.unaligned

    @property
    def before(self) -> Doubles:
        return self.items[: self._size]

    @property
    def now(self) -> Doubles:
        """The rows of `after` that `before` has too."""
        return self.after[: self._size]

    @property
    def has_ids(self) -> bool:
        return self._ids is not None and self._ids_after is not None

    def arguments_for(self, items: Doubles) -> tuple[c_void_p, c_int64]:
        return self.arguments if items is self.items else _as_arguments(items)

    def load(self, state: Numbers) -> None:
        if not _copy(state, self._rows):
            self._begin_with(self._read(state, self._names))
        self._ids = self._read_ids(state, self.items.shape[1]) if _has_ids(state) else None

    def load_after(self, state: Numbers) -> None:
        rows = None if _copy(state, self._rows_after) else self._read(state, self._names_after)
        if rows is not None and rows.shape[1] == self.items.shape[1]:
            self._aligned[...], rows = rows, None
        self.unaligned = rows
        self._ids_after = self._read_ids(state, self.after.shape[1]) if _has_ids(state) else None
        if self._ids != self._ids_after and self.has_ids:
            self.unaligned = self.after.copy()

    def move_on(self) -> None:
        """Make the obstacles after the step those before the next."""
        if self.unaligned is None:
            self._before[:] = self._after
        else:
            self._begin_with(self.now)
        self._ids = self._ids_after

    def refuse_unless_finite(self) -> None:
        rows = zip(self._engine.layout.items, self.before.tolist() + self.after.tolist(), strict=True)
        if broken := [symbol for symbol, row in rows if not all(map(math.isfinite, row))]:
            raise ShieldError(f"NaN or infinity in the state: {', '.join(broken)}")

    def origins_by_id(self) -> list[int | None]:
        places = {name: place for place, name in enumerate(self._ids or ())}
        return [places.get(name) for name in self._ids_after or ()]

    def columns(self, origins: list[int] | None, places: list[int]) -> Doubles:
        """For these obstacles after the step. With no `origins`, each is taken to have been as it is now."""
        before = self.now.take(places, 1) if origins is None else self.before.take(origins, 1)
        return np.ascontiguousarray(np.concatenate([before, self.after.take(places, 1)]))

    def contents(self) -> tuple[Any, ...]:
        return self.items, self._ids

    def restore(self, items: Doubles, ids: list[Hashable] | None = None) -> None:
        self._resize(items.shape[1])
        self.items[...], self._ids = items, ids

    def _begin_with(self, rows: Doubles) -> None:
        self._resize(rows.shape[1])
        self.items[: self._size] = rows

    def _resize(self, count: int) -> None:
        self.items = np.zeros((self._size + len(self._names_after), count))
        self.arguments, self._aligned = _as_arguments(self.items), self.items[self._size :]
        rows = list(zip(self._names + self._names_after, (row.data for row in self.items), strict=True))
        self._rows, self._rows_after = rows[: self._size], rows[self._size :]
        numbers, length = self.items.reshape(-1), self._size * count
        self._before, self._after = numbers[:length].data, numbers[length : 2 * length].data

    def _read(self, state: Numbers, names: list[str]) -> Doubles:
        arrays = [np.atleast_1d(look_up(state, name, "the state")) for name in names]
        if any(array.ndim > 1 for array in arrays):
            raise ShieldError(f"{', '.join(names)} must be flat arrays, with one number for each item")
        self._engine.count_items({name: array.size for name, array in zip(names, arrays, strict=True)})
        return np.array(arrays, float)

    def _read_ids(self, state: Numbers, count: int) -> list[Hashable]:
        given = state[IDS]
        try:
            ids = given.tolist() if isinstance(given, np.ndarray) else list(given)
            if len(ids) == count and (ids == self._ids or len(set(ids)) == count):
                return ids
        except TypeError:
            pass
        raise ShieldError(
            f"{IDS} must give each of the {count} obstacles a number or name of its own, not {given!r:.60}"
        )


def _has_ids(state: Numbers) -> bool:
    try:
        return IDS in state
    except TypeError:  # A NumPy record.
        return False


def _copy(state: Numbers, rows: list[tuple[str, memoryview]]) -> bool:
    """The quick way, for arrays of numbers of the same length as last time."""
    try:
        for name, row in rows:
            array = state[name]
            # A memoryview takes only doubles of its own shape.
            row[:] = array if array.dtype is _DOUBLE else array.astype(float, casting="safe")
    except (LookupError, AttributeError, TypeError, ValueError):
        return False
    return True
