"""A user's function that turns a kept file into a table."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import pandas as pd

from knowable_vintages.errors import InputError
from knowable_vintages.files.frames import as_parquet
from knowable_vintages.files.unpack import File


class UserCode(Protocol):
    """Python files, as the study runs them."""

    def find(self, name: str) -> Any: ...

    def describe(self, error: Exception) -> str: ...


LoadCode = Callable[[dict[str, str], Path], UserCode]


def prepared(file: File, function: str, code: UserCode) -> File:
    """The function gets a copy under the file's own name, so it cannot harm the kept one."""
    prepare = code.find(function)
    with TemporaryDirectory() as folder:
        path = Path(folder) / file.basename
        path.write_bytes(file.data)
        try:
            frame = prepare(path)
        except Exception as error:
            raise InputError(f"{function} failed on {file.name}: {code.describe(error)}") from None
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{function} must return a pandas DataFrame, but gave {type(frame).__name__} for {file.name}.")
    return replace(file, data=as_parquet(frame))
