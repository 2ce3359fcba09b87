"""Write a study's keys as short YAML, with a comment wherever a value has one."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

LINE_LENGTH = 120
# Keys of a study file, or of a part of it. A value may be `Noted`.
Keys = dict[str, Any]


@dataclass(frozen=True)
class Noted:
    """A value, and the comment that goes with it."""

    value: Any
    note: str


def without_notes(value: Any) -> Any:
    """Return a value as plain data."""
    if isinstance(value, Noted):
        return without_notes(value.value)
    if isinstance(value, Mapping):
        return {key: without_notes(item) for key, item in value.items()}
    return list(map(without_notes, value)) if isinstance(value, list | tuple) else value


def study_text(keys: Keys) -> str:
    """Return the text of a study file. A blank line comes before each key that takes several lines."""
    lines: list[str] = []
    was_long = False
    for key, value in keys.items():
        own = list(_lines(key, value, ""))
        lines += ["", *own] if len(own) > 1 or was_long else own
        was_long = len(own) > 1
    return "\n".join([*lines, ""])


def _lines(key: object, noted: Any, indent: str) -> Iterator[str]:
    """Yield a key with its value: on one line if it fits there, and otherwise with a line for each part."""
    value, note = (noted.value, noted.note) if isinstance(noted, Noted) else (noted, "")
    heading = f"{indent}{_flow(key)}:"
    line = f"{heading} {_flow(value)}"
    below: list[str] = []
    if isinstance(value, dict) and value and (not indent or len(line) > LINE_LENGTH or value != without_notes(value)):
        below = [text for part in value.items() for text in _lines(*part, f"{indent}  ")]
    elif isinstance(value, list) and len(line) > LINE_LENGTH:
        below = _list_lines(value, f"{indent}  ")
    first = heading if below else line
    if note and len(first) + len(note) + 4 <= LINE_LENGTH:
        first += f"  # {note}"
    elif note:
        yield f"{indent}# {note}"
    yield first
    yield from below


def _list_lines(items: list[Any], indent: str) -> list[str]:
    """Write a long list: names as wrapped text, and steps with a line each, or a line for each setting."""
    if all(isinstance(item, str) and item.isidentifier() for item in items):
        return textwrap.wrap(_flow(items), LINE_LENGTH, initial_indent=indent, subsequent_indent=f"{indent} ")
    lines = []
    for item in items:
        if isinstance(item, dict) and len(item) == 1:
            ((name, settings),) = item.items()
            first, *rest = _lines(name, settings, f"{indent}  ")
        else:
            first, rest = _flow(item), []
        lines += [f"{indent}- {first.lstrip()}", *rest]
    return lines


def _flow(value: object) -> str:
    """Write a value on one line."""
    plain = without_notes(value)
    style = '"' if isinstance(plain, str) and not plain.isprintable() else None
    text = yaml.safe_dump(
        plain, default_flow_style=True, default_style=style, width=math.inf, sort_keys=False, allow_unicode=True
    )
    return text.removesuffix("...\n").strip()
