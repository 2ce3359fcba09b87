"""The base of every part of the study file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from knowable_vintages.errors import suggest


class Settings(BaseModel):
    """A part of the study file. An unknown key is an error that suggests the nearest right one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in keys:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), keys)}")
        return given
