"""The batched `info` of a vector environment.

Gymnasium gives each array the type and shape of the first sub-environment's value. A 0 there turns another's 9.9 into
9, and an empty array there swallows another's only obstacle. Nothing that is lost so can be told afterwards.
"""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray

Info = dict[str, Any]
_DOUBLE = np.dtype(float)
_NUMBERS = int, float, np.generic, np.ndarray


def batch_without_loss(env: VectorEnv) -> None:
    """Make `env` widen an array before it puts in a value that the array cannot hold."""
    env._add_info = partial(_add_info, env)  # type: ignore[method-assign]


def unbatched(infos: Info, count: int) -> list[Info]:
    """Each sub-environment's part of batched infos."""
    parts: list[Info] = [{} for _ in range(count)]
    for key, value in infos.items():
        if (mask := infos.get(f"_{key}")) is not None:
            values = unbatched(value, count) if isinstance(value, dict) else value
            for index in np.flatnonzero(mask).tolist():
                parts[index][key] = values[index]
    return parts


def batched(parts: Mapping[int, Info], count: int) -> Info:
    """The infos of some sub-environments in Gymnasium's layout. Under one key, all hold numbers of one shape."""
    infos: Info = {}
    for key in dict.fromkeys(chain(*parts.values())):
        values = {index: part[key] for index, part in parts.items() if key in part}
        places = np.array([*values])
        if isinstance(values[places[0]], dict):
            infos[key] = batched(values, count)
        else:
            given = np.array([*values.values()])
            infos[key] = np.zeros((count, *given.shape[1:]), given.dtype)
            infos[key][places] = given
        infos[f"_{key}"] = np.zeros(count, bool)
        infos[f"_{key}"][places] = True
    return infos


def _add_info(env: VectorEnv, infos: Info, info: Info, index: int) -> Info:
    """Gymnasium's method calls this one again for each nested dict."""
    for key in info.keys() & infos.keys():
        array, value = infos[key], info[key]
        if isinstance(array, np.ndarray):
            fits = type(value) is float and array.dtype is _DOUBLE and array.ndim == 1  # The usual case.
            if not (fits or array.dtype.hasobject):
                infos[key] = _widened(array, value)
    return type(env)._add_info(env, infos, info, index)


def _widened(array: NDArray[Any], value: Any) -> NDArray[Any]:
    if isinstance(value, _NUMBERS) and (new := np.asarray(value)).shape == array.shape[1:]:
        if new.dtype == array.dtype:
            return array
        if new.dtype.kind in "biuf" and array.dtype.kind in "biuf":
            return array.astype(np.promote_types(array.dtype, new.dtype))
    return np.fromiter(array, object, len(array))
