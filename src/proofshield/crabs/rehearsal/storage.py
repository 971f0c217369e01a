"""Between the rehearsal's records of arrays and what a checkpoint may hold."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
import torch

Record = TypeVar("Record")


def pack(value: Any) -> Any:
    """Turn nested dataclasses and named tuples into dicts, and their arrays into tensors."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    if names := _field_names(type(value)):
        return {name: pack(getattr(value, name)) for name in names}
    return value.item() if isinstance(value, np.generic) else value


def unpack(kind: type[Record], stored: Any) -> Record:
    """A field that an earlier format lacks keeps its default."""
    if isinstance(stored, dict):
        record: type[Record] = (get_args(kind) or (kind,))[0]  # The record of an optional field.
        kinds = get_type_hints(record)
        return record(**{name: unpack(kinds[name], value) for name, value in stored.items()})
    value: Record = stored.numpy().copy() if isinstance(stored, torch.Tensor) else stored  # type: ignore[assignment]
    return value


def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else list(getattr(kind, "_fields", ()))
