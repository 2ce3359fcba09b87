"""Python files beside a study. They run from their text, so a frozen study carries them with it."""

import ast
import builtins
import posixpath
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError, suggest


def file_of(name: str) -> str | None:
    """The file in `features.py:slope`."""
    file = name.rpartition(":")[0]
    return file if file.endswith(".py") else None


@dataclass(frozen=True)
class Code:
    files: dict[str, str]
    folder: Path

    def find(self, name: str) -> Any:
        """`FILE.py:NAME` or `package.module.Name`. Files run afresh, so no state outlives one use."""
        file = file_of(name)
        where, _, attribute = name.rpartition(":" if file else ".")
        try:
            module = _Importer(self, file).run(file, file.removesuffix(".py")) if file else import_module(where)
        except Exception as error:
            raise InputError(f"cannot load {name}: {self.describe(error)}") from None
        if not hasattr(module, attribute):
            public = [found for found in dir(module) if not found.startswith("_")]
            raise InputError(f"{where} has no {attribute!r}. {suggest(attribute, public)}")
        return getattr(module, attribute)

    def describe(self, error: Exception) -> str:
        """The error, with the line of the user's file that raised it."""
        ours = {str(self.folder / file): file for file in self.files}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in ours]
        place = f" ({ours[frames[-1].filename]}, line {frames[-1].lineno})" if frames else ""
        return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{place}"

    def packages(self) -> set[str]:
        """What the files import by name, which may include one another."""
        return {name.partition(".")[0] for text in self.files.values() for name, level in _imports(text) if not level}


class _Importer:
    """Runs one named file, and serves its imports from the study's files before it asks Python."""

    def __init__(self, code: Code, entry: str) -> None:
        self.code = code
        self.entry = entry
        self.modules: dict[str, ModuleType] = {}

    def run(self, file: str | None, stem: str) -> ModuleType:
        """With no file, it is a folder of modules."""
        module = self.modules[stem] = ModuleType(f"knowable_user_{digest(stem, self.code.files)}")
        sys.modules[module.__name__] = module
        if file:

            def import_from_here(name: str, _: Any = None, __: Any = None, fromlist: Any = (), level: int = 0) -> Any:
                return self._import(file, name, fromlist or (), level)

            module.__file__ = str(self.code.folder / file)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_from_here}
            exec(compile(self.code.files[file], module.__file__, "exec"), vars(module))
        return module

    def _import(self, importer: str, name: str, fromlist: Sequence[str], level: int) -> ModuleType:
        for stems in _places(name, level, importer, self.entry):
            inner = [stem for item in fromlist if self._file(stem := posixpath.join(stems[-1], item))]
            if self._file(stems[-1]) or inner:
                for stem in [*stems, *inner]:
                    self._load(stem)
                return self.modules[stems[-1] if fromlist else stems[0]]
        return builtins.__import__(name, fromlist=fromlist)

    def _file(self, stem: str) -> str | None:
        return next((file for file in _files_of(stem) if file in self.code.files), None)

    def _load(self, stem: str) -> None:
        module = self.modules.get(stem) or self.run(self._file(stem), stem)
        parent, name = posixpath.split(stem)
        if parent in self.modules:
            vars(self.modules[parent]).setdefault(name, module)


def _places(name: str, level: int, importer: str, entry: str) -> Iterator[list[str]]:
    """Where an import may lie: beside the named file, or beside the study. Each is the path of every dotted part."""
    relative = posixpath.normpath(posixpath.join(importer, *[".."] * level)).removeprefix(".") if level else ""
    for root in [relative] if level else dict.fromkeys([posixpath.dirname(entry), ""]):
        yield list(accumulate(name.split("."), posixpath.join, initial=root))[1:] if name else [root]


def _files_of(stem: str) -> tuple[str, str]:
    return posixpath.join(stem, "__init__.py"), f"{stem}.py"


def _imports(text: str) -> Iterator[tuple[str, int]]:
    """Each dotted name that may be a module, with the number of dots before it."""
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from ((alias.name, 0) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((f"{node.module or ''}.{alias.name}".strip("."), node.level) for alias in node.names)


def read_code(folder: Path, entries: Collection[str]) -> Code:
    """These files, and every file beside them that they import."""
    files: dict[str, str] = {}
    for entry in entries:
        waiting = [entry]
        seen = {entry}
        while waiting:
            file = waiting.pop()
            files[file] = text = _read(folder / file)
            found = {other for other in _maybe_imported(text, file, entry) if (folder / other).is_file()} - seen
            waiting += found
            seen |= found
    return Code(dict(sorted(files.items())), folder)


def _maybe_imported(text: str, file: str, entry: str) -> Iterable[str]:
    places = (stems for name, level in _imports(text) for stems in _places(name, level, file, entry))
    return (other for stems in places for stem in stems for other in _files_of(stem))


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} ({type(error).__name__}). It must be a UTF-8 Python file.") from None


def plain_source(text: str) -> str:
    """The code without its comments and layout, which change nothing."""
    try:
        return ast.unparse(ast.parse(text))
    except SyntaxError:
        return text
