"""The `hubverse` format: a forecasting hub's model output."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from typing_extensions import override

from knowable_vintages.calendar.periods import day_text, period_start
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import File
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.formats.snapshots import dates_in_name
from knowable_vintages.readers.layouts.fact_rows import to_snapshots
from knowable_vintages.readers.parts import Copy, Part, Snapshot
from knowable_vintages.readers.source import Source
from knowable_vintages.settings import Settings
from knowable_vintages.store.manifest import Receipt

TASKS_FILE = "hub-config/tasks.json"


def quantile_tasks(config: bytes) -> list[dict[str, Any]]:
    """Return the tasks in a hub's task list that take quantiles, or none if it cannot be read."""
    try:
        tasks = [task for one in json.loads(config)["rounds"] for task in one["model_tasks"]]
        return [
            task for task in tasks if "task_ids" in task and "output_type_id" in task["output_type"].get("quantile", {})
        ]
    except (ValueError, KeyError, TypeError):
        return []


def quantile_series(name: str, level: float) -> str:
    """Return the name of the series that holds one quantile."""
    return f"{name}.q{level:g}"


class Output(Settings):
    """Which of a hub's rows make a series."""

    target: str
    output_type_id: str | None = Field(None, description="One category, such as `large_increase`.")


class Hubverse(Source):
    """One model's forecasts. Each reference date is a whole snapshot."""

    snapshots_are_whole = True
    serves_benchmarks_only = True

    format: Literal["hubverse"]
    series: dict[str, Output] = {}
    made_before_reference: str = Field(
        "0 days", pattern=r"^\d{1,3} *days?$", description="How long before its reference date a forecast is due."
    )
    projections: bool = True

    @property
    def days_before_reference(self) -> int:
        """`made_before_reference`, as a number of days."""
        return int(self.made_before_reference.partition("day")[0])

    @override
    def copies_read(self, receipts: list[Receipt], timezone: str) -> list[Receipt]:
        """Keep only the newest copy of a file that is named for its reference date, since that replaces it whole."""
        receipts = super().copies_read(receipts, timezone)
        newest = {receipt.file: receipt for receipt in receipts}
        return [receipt for receipt in receipts if receipt is newest[receipt.file] or not dates_in_name(receipt.file)]

    @override
    def read_all(self, copies: Iterable[File], context: ReadContext) -> Iterator[Part]:
        newest: dict[tuple[str, int], Snapshot] = {}
        table = None
        for file in context.files(copies):
            with context.in_copy(file.receipt):
                table = open_table(file, context.options, header_with(["output_type_id"]))
                snapshots = self._snapshots(table, Copy(file.name, file.receipt), context)
                newest |= {(file.name, snapshot.released): snapshot for snapshot in snapshots}
        found = {series for snapshot in newest.values() for series, _ in snapshot.keys}
        if table and not self.series:
            raise InputError(
                "say which rows to read, as `series: {NAME: {target: TARGET}}` on the source. "
                f"{suggest('', _distinct_texts(table, 'target'))}"
            )
        for name, output in self.series.items():
            if table and not any(series == name or series.startswith(f"{name}.q") for series in found):
                raise _no_rows_error(name, output, table)
        context.frequencies |= dict.fromkeys(found, self.frequency or "weekly")
        yield from newest.values()

    def _snapshots(self, table: Table, copy: Copy, context: ReadContext) -> Iterator[Snapshot]:
        parts = []
        for name, output in self.series.items():
            picked = table.keep(table.fits(output.model_dump(exclude_none=True)))
            if len(picked.lines):
                parts.append(_name_series(self._rows(picked, context), picked, name, output))
        if parts:
            rows = pd.concat(parts, ignore_index=True)
            _refuse_repeats(rows, table.name)
            yield from to_snapshots(rows, copy, context)

    def _rows(self, table: Table, context: ReadContext) -> pd.DataFrame:
        reference = table.find("reference_date", "origin_date")
        target_end = table.need("target_end_date")
        if reference is None:
            reference = table.need("reference_date")
        ends, references = table.dates(target_end, reference)
        if self.frequency is None and (len(np.unique(ends.days % 7)) > 1 or ends.months_spanned.any()):
            raise InputError(
                f"{table.name}: its target end dates are not weeks apart. Set `frequency` on the source.",
                asks={"frequency": None},
            )
        if (model := table.find("model_id")) is not None and len(models := table.text(model).unique()) > 1:
            raise InputError(
                f"{table.name} holds several models. Keep one, as with `where: {{model_id: {models[0]}}}`.",
                asks={"where": {"model_id": str(models[0])}},
            )
        stated, _ = context.release_days(references, table.place)
        location = table.find("location")
        value = table.need("value")
        table.refuse_broken(value)
        return pd.DataFrame(
            {
                "entity": "" if location is None else context.entities.respell(table.text(location)).to_pandas(),
                "period": period_start(ends.days, self.frequency or "weekly", self.last_month),
                "released": stated - self.days_before_reference,
                "assumed": True,
                "value": table.numbers([value])[0],
                "line": table.lines,
            }
        )


def _name_series(rows: pd.DataFrame, table: Table, name: str, output: Output) -> pd.DataFrame:
    """Name each row's series. Each quantile is one, and `name` itself goes to the median, or else the mean."""
    if output.output_type_id is not None:
        return rows.assign(series=name)
    is_quantile, is_median, is_mean = (table.fits({"output_type": kind}) for kind in ("quantile", "median", "mean"))
    if not (is_quantile | is_median | is_mean).any():
        raise InputError(
            f"{table.name} has no quantile, median or mean of {output.target!r}. Pick one category with "
            f"`output_type_id`. {suggest('', _distinct_texts(table, 'output_type_id'))}"
        )
    if not is_quantile.any():
        return rows[is_median if is_median.any() else is_mean].assign(series=name)
    levels = _levels(table.keep(is_quantile))
    distinct, codes = np.unique(levels, return_inverse=True)
    quantiles = rows[is_quantile].assign(series=np.array([quantile_series(name, level) for level in distinct])[codes])
    medians = quantiles[levels == 0.5] if 0.5 in distinct else rows[is_median]
    return pd.concat([quantiles, medians.assign(series=name)])


def _levels(table: Table) -> np.ndarray:
    column = table.need("output_type_id")
    (levels,) = table.numbers([column])
    table.refuse_rows(~((levels >= 0) & (levels <= 1)), column, "is not a quantile's level. Write a number from 0 to 1")
    return levels


def _refuse_repeats(rows: pd.DataFrame, file: str) -> None:
    key = ["series", "entity", "period", "released"]
    if (is_repeat := rows.duplicated(key)).any():
        row = rows[is_repeat].iloc[0]
        raise InputError(
            f"{file}, row {row['line']}: a second value of {row['series']!r} in {row['entity']!r} for "
            f"{day_text(row['period'])}. A file must hold one model, and tell its forecasts apart by location alone."
        )


def _distinct_texts(table: Table, column: str) -> list[str]:
    return table.text(table.need(column)).unique().to_pylist()


def _no_rows_error(name: str, output: Output, last: Table) -> InputError:
    """Return the error for a series that no file has, with a suggestion from the last file."""
    of_target = last.keep(last.fits({"target": output.target}))
    if len(of_target.lines) and output.output_type_id is not None:
        hint = suggest(output.output_type_id, _distinct_texts(of_target, "output_type_id"))
        return InputError(f"no file has the output_type_id {output.output_type_id!r} for {name!r}. {hint}")
    hint = suggest(output.target, _distinct_texts(last, "target"))
    return InputError(f"no file has the target {output.target!r} for {name!r}. {hint}")
