"""Types and validators that several parts of the study file share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from knowable_pipeline.expressions.parser import parse
from knowable_vintages.errors import InputError
from knowable_vintages.settings import Settings


@contextmanager
def as_validation_error() -> Iterator[None]:
    """Raise any InputError as a ValueError, so that pydantic says where in the study file it arose."""
    try:
        yield
    except InputError as error:
        raise ValueError(str(error)) from None


def or_shorthand(key: str, schema_type: object) -> BeforeValidator:
    """Return a validator that lets a bare value stand for a mapping with this one key."""

    def expand(value: object) -> object:
        return value if isinstance(value, dict | Settings) else {key: value}

    return BeforeValidator(expand, json_schema_input_type=schema_type)


def _standard_text(expression: str) -> str:
    with as_validation_error():
        return str(parse(expression))


# An expression, checked and rewritten in the standard form, so that a change of spacing is no edit.
Expression = Annotated[str, AfterValidator(_standard_text)]
