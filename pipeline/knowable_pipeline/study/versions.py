"""Which code made a result."""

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
    return " ".join(
        [f"python={platform.python_version()}", *(f"{name}={metadata.version(name)}" for name in _LIBRARIES)]
    )


def versions_with(packages: set[str]) -> str:
    """Ours, and those of these packages that are installed."""
    others = sorted(packages - {*_LIBRARIES, "sklearn", *sys.stdlib_module_names})
    return " ".join([library_versions(), *(f"{name}={found}" for name in others if (found := _version(name)))])


def _version(package: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    with suppress(Exception):  # whatever is wrong with it is told when it is used
        module = import_module(package)
        return getattr(module, "__version__", None) or digest(Path(str(module.__file__)).read_bytes())[:8]
    return None


@cache
def code_version() -> str:
    """A hash of the method's own source and of the libraries under it."""
    folders = (Path(knowable_vintages.__file__).parent, Path(__file__).parents[1])
    patterns = ("*.py", "*.html", "*.js", "*.css")
    files = sorted(path for folder in folders for pattern in patterns for path in folder.rglob(pattern))
    return digest(library_versions(), [path.read_text(encoding="utf-8") for path in files])
