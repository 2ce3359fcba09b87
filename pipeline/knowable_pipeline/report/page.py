"""Fill a template. Everything is escaped, and styles, scripts and the charting library go inside the page."""

import math
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from knowable_pipeline.scoring.sentences import count

TEMPLATES = Path(__file__).parent / "templates"


def _number(value: Any, digits: int = 4, absent: str = "undefined") -> str:
    return absent if pd.isna(value) else f"{value:,.{digits}f}"


def _percent(value: float, digits: int = 0) -> str:
    return "undefined" if pd.isna(value) else f"{value:.{digits}%}"


def _amounts(*values: float) -> str:
    """One value or a range, with fewer decimals as it grows. `amounts` in page.js does the same."""
    size = max(map(abs, values))
    digits = 0 if size >= 1000 else 1 if size >= 10 else 2
    if 0 < size < 0.1:
        digits = min(1 - math.floor(math.log10(size)), 12)
    return " to ".join(_number(value, digits) for value in values)


def _inlined(name: str) -> Markup:
    folder = files("plotly") / "package_data" if name == "plotly.min.js" else TEMPLATES
    return Markup((folder / name).read_text(encoding="utf-8"))


def render(template: str, **values: Any) -> str:
    pages = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters |= {"number": _number, "percent": _percent, "amount": _amounts}
    pages.globals |= {"inlined": _inlined, "count": count}
    pages.tests["absent"] = pd.isna
    return pages.get_template(template).render(**values)
