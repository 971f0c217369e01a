"""The base of every section of the configuration."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


def names_code(value: Any) -> Any:
    if not (isinstance(value, str) and re.fullmatch(r"[\w.]+:[\w.]+", value)):
        raise ValueError('expected "module:name", such as "my:read" for the function read in my.py')
    return value


Code = Annotated[str, BeforeValidator(names_code)]


class Settings(BaseModel):
    """Frozen, typed settings. Unknown keys, NaN and infinity are errors. A field's docstring documents it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_flag_for_number(cls, value: Any, info: ValidationInfo) -> Any:
        # YAML reads `yes` and `on` as true, which would otherwise pass as the number 1.
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in (int, float):
            raise ValueError("expected a number")
        return value
