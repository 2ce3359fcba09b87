"""`knowable run recession` against a plain script that only makes the same forecasts."""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from python_calamine import CalamineWorkbook

import knowable
from benchmarks.measuring import KNOWABLE, RUN_IMPORTS, command, less_imports, real_data, report, scratch


def with_one_more_vintage(old: Path, new: Path, folder: Path) -> Path:
    """Write the old workbooks with April 2024's column, which the three monthly ones have."""
    shutil.copytree(old, folder, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    for file in new.glob("*MvMd.xlsx"):
        rows = CalamineWorkbook.from_path(file).get_sheet_by_index(0, load_merged_cells=False).to_python()
        width = next(place for place, name in enumerate(rows[0]) if str(name).endswith("24M4")) + 1
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row[:width])
        book.save(folder / file.name)
    return folder


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    data = real_data("us-2024-03")
    with scratch() as folder:
        later = with_one_more_vintage(data, real_data("us-2026-01"), folder / "later")
        run = [KNOWABLE, "run", "recession", "--home", folder, "--data"]
        study = knowable.open("recession", home=folder)
        script = command(sys.executable, "-m", "benchmarks.plain_recession", data)
        report("From nothing", command(*run, data), script, "at most 0.6x")
        plain = pd.read_csv(io.StringIO(script.result))
        np.testing.assert_allclose(study.table("forecasts")["probability"], plain["probability"], atol=1e-6)
        report("With nothing changed", command(*run, data, repeats=3), script, "at most 0.06x")
        new_month = less_imports(command(*run, later), RUN_IMPORTS)
        report(
            "One new month, less imports", new_month, less_imports(script, "benchmarks.plain_recession"), "at most 0.1x"
        )
        assert len(study.table("history")) == len(plain) + 3
