"""Reword the messages about a proposed study in the terms of the call or the command that proposed it."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

import yaml

from knowable_vintages.errors import InputError

# Writes an option, with its value as YAML if there is one.
Spelling = Callable[[str, str | None], str]
_OPTION_NAMES = {"period": "time", "horizons": "horizon"}
_KEY = re.compile(r"`([a-z_]+)(?:: ([^`]+))?`")
_ABOUT_THE_STUDY_FILE = re.compile(
    r"^Source '\w+': |^(The study|.*study\.yaml)(, line \d+)?: (sources\.\w+\.|target\.)?"
    r"| on the source\b| A layout that no key describes.*",
    re.MULTILINE,
)


def as_keyword(option: str, value: str | None) -> str:
    """Write an option as Python's keyword argument."""
    if value is None:
        return option
    with suppress(yaml.YAMLError, TypeError):
        parsed = yaml.safe_load(value)
        value = repr(parsed) if isinstance(parsed, bool) else json.dumps(parsed, ensure_ascii=False, default=str)
    return f"{option}={value}"


def as_flag(flags: Collection[str], option: str, value: str | None) -> str:
    """Write an option as `knowable init` takes it. Those that have no flag of their own go after `--set`."""
    if option in flags:
        return " ".join([f"--{option.replace('_', '-')}", *([shlex.quote(value)] if value else [])])
    return f"--set {shlex.quote(f'{option}={value}')}" if value else option


@contextmanager
def reworded(spell: Spelling, file_names: dict[str, str]) -> Iterator[None]:
    """Reword any `InputError` in the block. `file_names` has what to call each file that the user never saw."""

    def as_option(key: re.Match[str]) -> str:
        return f"`{spell(_OPTION_NAMES.get(key[1], key[1]), key[2])}`"

    try:
        yield
    except InputError as error:
        text = _KEY.sub(as_option, _ABOUT_THE_STUDY_FILE.sub("", str(error)))
        for file, name in file_names.items():
            text = text.replace(file, name)
        raise InputError(re.sub("^the ", "The ", text), asks=error.asks) from None
