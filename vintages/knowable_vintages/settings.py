"""The base class of the models that the study file is parsed into."""

from pydantic import BaseModel, ConfigDict, model_validator

from knowable_vintages.errors import suggest


class UnknownKey(ValueError):
    """A key that this part of the study file does not have."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Settings(BaseModel):
    """A part of the study file. An unknown key is an error that suggests the nearest right one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,  # most of these classes are only ever validated as a part of another
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in keys:
                raise UnknownKey(str(key), f"unknown key {key!r}. {suggest(str(key), keys)}")
        return given
