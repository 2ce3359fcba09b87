"""Kinds of value that several parts of a study file take."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from knowable_pipeline.study.expressions import parse
from knowable_vintages.errors import InputError
from knowable_vintages.settings import Settings


def checked(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Let pydantic say where in the study file an InputError arose."""

    def validator(given: Any) -> Any:
        try:
            return check(given)
        except InputError as error:
            raise ValueError(str(error)) from None

    return validator


def or_shorthand(key: str, kind: Any) -> BeforeValidator:
    """A value that stands for a mapping with this one key."""
    return BeforeValidator(
        lambda given: given if isinstance(given, dict | Settings) else {key: given}, json_schema_input_type=kind
    )


Expression = Annotated[str, AfterValidator(checked(lambda text: str(parse(text))))]
