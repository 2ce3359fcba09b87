"""Handle addresses that may hold secrets.

What is shown and stored is the address as written, without its query and login.
"""

import os
import re
from urllib.parse import quote

from knowable_vintages.errors import InputError
from knowable_vintages.readers.source_keys import WITHHELD

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LOGIN = re.compile(r"(?<=://)[^/?#]*@")


def public_url(url: str) -> str:
    """Return an address without its login, query and fragment, so that it is safe to show."""
    bare = _LOGIN.sub("", re.split("[?#]", url)[0], count=1)
    return re.sub(r"^\w+://", lambda scheme: scheme[0].lower(), bare)


def storable_url(url: str) -> str:
    """Return an address that is safe to store, marked if anything was left out of it."""
    return url if url == public_url(url) else public_url(url) + WITHHELD


def expand_variables(url: str) -> str:
    """Return the address with each `${NAME}` taken from the environment."""
    if url.endswith(WITHHELD):
        raise InputError(f"only the study file has the whole address of {public_url(url)}. Mend that file.")
    login = _LOGIN.search(url)

    def fill(variable: re.Match[str]) -> str:
        value = _variable(variable[1], "its address")
        # A mark such as / or & in a password or token would change what the address means.
        is_one_part = url[: variable.start()].endswith("=") or (login and variable.start() < login.end())
        return quote(value, safe="%") if is_one_part else value

    return _VARIABLE.sub(fill, url)


def expand_header(name: str, value: str) -> str:
    """Return a header's value with each `${NAME}` taken from the environment."""
    if value == WITHHELD:
        raise InputError(f"only the study file has the value of its header {name}. Mend that file.")
    expanded = _VARIABLE.sub(lambda variable: _variable(variable[1], f"its header {name}"), value).strip()
    if not (expanded.isascii() and expanded.isprintable()):
        raise InputError(f"its header {name} must be one line of ASCII text. Correct it.")
    return expanded


def _variable(name: str, user: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"{user} needs the environment variable {name}, which is not set. Set it.")
    return value
