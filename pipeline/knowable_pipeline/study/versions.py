"""The versions of the code and libraries that make a result, so that a change in them makes it stale."""

import hashlib
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

import knowable_vintages
from knowable_vintages.digest import digest

_LIBRARIES = ("knowable", "scikit-learn", "numpy", "scipy", "pandas", "duckdb")


@cache
def library_versions() -> str:
    """Return the versions of Python and of the libraries that every study runs on, as `name=version` words."""
    libraries = " ".join(f"{name}={metadata.version(name)}" for name in _LIBRARIES)
    return f"python={platform.python_version()} {libraries}"


def versions_with(packages: set[str]) -> str:
    """Return `library_versions`, followed by the versions of those of these packages that are installed."""
    others = sorted(packages - {*_LIBRARIES, "sklearn", *sys.stdlib_module_names})
    installed = [f"{name}={version}" for name in others if (version := _version(name))]
    return " ".join([library_versions(), *installed])


def _version(package: str) -> str | None:
    """Return a package's version or, for a module that has none, a hash of its file."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    with suppress(Exception):  # whatever is wrong with it is reported when it is used
        module = import_module(package)
        return getattr(module, "__version__", None) or digest(Path(str(module.__file__)).read_bytes())[:8]
    return None


@cache
def code_version() -> str:
    """Return a hash of the source of the archive and the pipeline, and of the versions of the libraries under them."""
    folders = (Path(knowable_vintages.__file__).parent, Path(__file__).parents[1])
    source = hashlib.sha256()
    for folder in folders:
        for parent, _, names in sorted(os.walk(folder)):
            for name in sorted(name for name in names if name.endswith((".py", ".html", ".js", ".css"))):
                source.update(Path(parent, name).read_bytes())
    return digest(library_versions(), source.hexdigest())
