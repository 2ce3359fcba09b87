"""Read and run the Python files beside a study. They run from their text, so a frozen study carries them with it."""

import ast
import builtins
import posixpath
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError, suggest


def python_file_in(name: str) -> str | None:
    """Return the file in a name like `features.py:slope`, or None if the name is of an installed class."""
    file = name.rpartition(":")[0]
    return file if file.endswith(".py") else None


@dataclass(frozen=True)
class Code:
    """The user's Python files, as text."""

    # The text of each, by its path from the study's folder.
    files: dict[str, str]
    folder: Path

    def find(self, name: str) -> Any:
        """Load what `FILE.py:NAME` or `package.module.Name` names. Files run afresh, so no state outlives one use."""
        file = python_file_in(name)
        module_name, _, attribute = name.rpartition(":" if file else ".")
        try:
            module = _Importer(self, file).run_entry() if file else import_module(module_name)
        except Exception as error:
            raise InputError(f"cannot load {name}: {self.describe(error)}") from None
        if not hasattr(module, attribute):
            public = [other for other in dir(module) if not other.startswith("_")]
            raise InputError(f"{module_name} has no {attribute!r}. {suggest(attribute, public)}")
        return getattr(module, attribute)

    def describe(self, error: Exception) -> str:
        """Describe an error in one line, with the line of the user's file that raised it."""
        files_by_path = {str(self.folder / file): file for file in self.files}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files_by_path]
        place = f" ({files_by_path[frames[-1].filename]}, line {frames[-1].lineno})" if frames else ""
        first_line = str(error).strip().partition("\n")[0]
        return f"{type(error).__name__}: {first_line}{place}"

    def packages(self) -> set[str]:
        """Return the top-level names that the files import. Some may be the files themselves."""
        return {name.partition(".")[0] for text in self.files.values() for name, level in _imports(text) if not level}


class _Importer:
    """Runs one named file, and serves its imports from the study's files before it asks Python.

    A module is known by its stem: its path from the study's folder, without `.py`.
    """

    def __init__(self, code: Code, entry: str) -> None:
        self.code = code
        self.entry = entry
        self.modules: dict[str, ModuleType] = {}

    def run_entry(self) -> ModuleType:
        return self._run(self.entry, self.entry.removesuffix(".py"))

    def _run(self, file: str | None, stem: str) -> ModuleType:
        """Run a file as a new module. With no file, make the empty module of a folder."""
        module = ModuleType(f"knowable_user_{digest(stem, self.code.files)}")
        self.modules[stem] = module
        sys.modules[module.__name__] = module
        if file:

            def import_from_here(
                name: str, _globals: object = None, _locals: object = None, fromlist: Sequence[str] = (), level: int = 0
            ) -> ModuleType:
                return self._import(file, name, fromlist or (), level)

            module.__file__ = str(self.code.folder / file)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_from_here}
            exec(compile(self.code.files[file], module.__file__, "exec"), vars(module))
        return module

    def _import(self, importer: str, name: str, fromlist: Sequence[str], level: int) -> ModuleType:
        """Do the work of `__import__` for one of the study's files."""
        for stems in _search_paths(name, level, importer, self.entry):
            submodules = list(filter(self._file, (posixpath.join(stems[-1], item) for item in fromlist)))
            if self._file(stems[-1]) or submodules:
                for stem in [*stems, *submodules]:
                    self._load(stem)
                return self.modules[stems[-1] if fromlist else stems[0]]
        return builtins.__import__(name, fromlist=fromlist)

    def _file(self, stem: str) -> str | None:
        return next((file for file in _files_of(stem) if file in self.code.files), None)

    def _load(self, stem: str) -> None:
        module = self.modules.get(stem) or self._run(self._file(stem), stem)
        parent, name = posixpath.split(stem)
        if parent in self.modules:
            vars(self.modules[parent]).setdefault(name, module)


def _search_paths(name: str, level: int, importer: str, entry: str) -> Iterator[list[str]]:
    """Yield each place where an import may lie, as the stems of its dotted parts.

    An absolute import may lie beside the named file, or beside the study.
    """
    if level:
        roots = [posixpath.normpath(posixpath.join(importer, *[".."] * level)).removeprefix(".")]
    else:
        roots = list(dict.fromkeys([posixpath.dirname(entry), ""]))
    for root in roots:
        yield list(accumulate(name.split("."), posixpath.join, initial=root))[1:] if name else [root]


def _files_of(stem: str) -> tuple[str, str]:
    return posixpath.join(stem, "__init__.py"), f"{stem}.py"


def _imports(text: str) -> Iterator[tuple[str, int]]:
    """Yield each imported name that may be a module, with the number of dots before it."""
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from ((alias.name, 0) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((f"{node.module or ''}.{alias.name}".strip("."), node.level) for alias in node.names)


def read_code(folder: Path, entries: Collection[str]) -> Code:
    """Read these files, and every file beside them that they import."""
    return Code(
        _follow_imports(entries, lambda file: _read(folder / file), lambda file: (folder / file).is_file()), folder
    )


def files_behind(entries: Iterable[str], files: dict[str, str]) -> dict[str, str]:
    """Return those of some files that are among the entries, or that those import."""
    return _follow_imports(set(entries) & set(files), files.__getitem__, files.__contains__)


def _follow_imports(
    entries: Iterable[str], read: Callable[[str], str], exists: Callable[[str], bool]
) -> dict[str, str]:
    files: dict[str, str] = {}
    for entry in entries:
        waiting = [entry]
        seen = {entry}
        while waiting:
            file = waiting.pop()
            files[file] = read(file)
            imported = set(filter(exists, _maybe_imported(files[file], file, entry)))
            waiting += imported - seen
            seen |= imported
    return dict(sorted(files.items()))


def _maybe_imported(text: str, file: str, entry: str) -> Iterator[str]:
    """Yield every path at which one of a file's imports could lie."""
    for name, level in _imports(text):
        for stems in _search_paths(name, level, file, entry):
            for stem in stems:
                yield from _files_of(stem)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} ({type(error).__name__}). It must be a UTF-8 Python file.") from None


def normalise_source(text: str) -> str:
    """Return the code without its comments and layout, which change nothing."""
    try:
        return ast.unparse(ast.parse(text))
    except SyntaxError:
        return text
