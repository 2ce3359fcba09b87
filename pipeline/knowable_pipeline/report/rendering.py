"""Fill the HTML templates. Everything is escaped, and styles, scripts and the charting library go inside the page."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from markupsafe import Markup

from knowable_pipeline.scoring.sentences import counted

if TYPE_CHECKING:  # commands that render nothing load this module too
    from jinja2 import Environment

TEMPLATES = Path(__file__).parent / "templates"


def _number(value: float | None, digits: int = 4, absent: str = "undefined") -> str:
    return absent if value is None or pd.isna(value) else f"{value:,.{digits}f}"


def _percent(value: float, digits: int = 0) -> str:
    return "undefined" if pd.isna(value) else f"{value:.{digits}%}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _plotly_script() -> Markup:
    return Markup((files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))


@cache
def _environment(folders: tuple[Path, ...]) -> "Environment":
    """Set Jinja up. It is kept, so that a process compiles each template once."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader([TEMPLATES, *folders])

    def inlined(name: str) -> Markup:
        source, _, _ = loader.get_source(environment, name)
        return Markup(source)

    environment = Environment(
        loader=loader,
        extensions=["jinja2.ext.do"],
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"number": _number, "percent": _percent, "capital": _capital}
    environment.globals |= {"inlined": inlined, "plotly_script": _plotly_script, "counted": counted}
    environment.tests["absent"] = pd.isna
    return environment


def render(template: str, folders: Sequence[Path] = (), **values: object) -> str:
    """Fill a template with values. It may use the files in `TEMPLATES`, and in any further `folders`."""
    return _environment(tuple(folders)).get_template(template).render(**values)
