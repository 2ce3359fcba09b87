"""The `hubverse` format: a forecasting hub's model output."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from typing_extensions import override

from knowable_vintages.calendar.periods import day_text, period_start
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.files.header import header_with
from knowable_vintages.files.opening import open_table
from knowable_vintages.files.table import Table
from knowable_vintages.files.unpack import DATA_SUFFIXES, File
from knowable_vintages.readers.context import ReadContext
from knowable_vintages.readers.formats.snapshots import dates_in_name
from knowable_vintages.readers.layouts.fact_rows import to_snapshots
from knowable_vintages.readers.parts import Copy, Part, Snapshot
from knowable_vintages.readers.source import Source
from knowable_vintages.settings import Settings
from knowable_vintages.store.manifest import Receipt

TASKS_FILE = "hub-config/tasks.json"
# In a series' name, it stands for each model's.
EACH_MODEL = "*"
_LEVEL_SUFFIX = re.compile(r"\.q(0|1|0\.\d+|[\d.]+e-\d+)$")
_AFTER_DATE = re.compile(r"\d{4}-?\d\d-?\d\d[-_ ]+(.+)")
# Hubs also name a Parquet file's compression, as in `.snappy.parquet`.
_FILE_SUFFIXES = re.compile("({})+$".format("|".join(map(re.escape, [*DATA_SUFFIXES, ".snappy", ".zstd"]))), re.I)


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


def without_level(series: str) -> str:
    """Return the name of the series that this one is a quantile of, or else its own."""
    return _LEVEL_SUFFIX.sub("", series)


class Output(Settings):
    """Which of a hub's rows make a series."""

    target: str
    output_type_id: str | None = Field(None, description="One category, such as `large_increase`.")

    def rows_of(self, table: Table) -> Table:
        """Return the table with only these rows."""
        return table.keep(table.fits(self.model_dump(exclude_none=True)))


class Hubverse(Source):
    """Reads a forecast hub's files: one model's, or as the series "*" all. Each reference date is a whole snapshot."""

    snapshots_are_whole = True
    serves_benchmarks_only = True

    format: Literal["hubverse"]
    series: dict[str, Output] = {}
    made_before_reference: str = Field(
        "0 days", pattern=r"^\d{1,3} *days?$", description="How long before its reference date a forecast is due."
    )
    projections: bool = True

    @model_validator(mode="after")
    def _check_wildcard(self) -> Self:
        if self.has_many_models and len(self.series) > 1:
            raise ValueError('a series with "*" must be its source\'s only one. Give the others their own source.')
        return self

    @property
    def has_many_models(self) -> bool:
        """Whether it has a series for each model."""
        return any(EACH_MODEL in name for name in self.series)

    @override
    def snapshot_group(self, series: str) -> str:
        return without_level(series) if self.has_many_models else ""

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
        newest: dict[tuple[str, str, int], Snapshot] = {}
        models: set[str] = set()
        table = None
        for file in context.files(copies):
            with context.in_copy(file.receipt):
                table = open_table(file, context.options, header_with(["output_type_id"]))
                for model, rows in self._rows_by_model(table, file, context).items():
                    models.add(model)
                    if rows is not None:
                        _refuse_repeats(rows, table.name)
                        snapshots = to_snapshots(rows, Copy(file.name, file.receipt), context)
                        newest |= {(file.name, model, snapshot.released): snapshot for snapshot in snapshots}
        found = {series for snapshot in newest.values() for series, _ in snapshot.keys}
        if table:
            self._check_found(found, table)
        if self.has_many_models:
            found |= models  # even one with no median or mean, so that none goes missing unseen
        context.frequencies |= dict.fromkeys(found, self.frequency or "weekly")
        yield from newest.values()

    def _check_found(self, found: set[str], last: Table) -> None:
        """Check that some file had rows for each of the source's series."""
        if not self.series:
            raise InputError(
                "say which rows to read, as `series: {NAME: {target: TARGET}}` on the source. "
                f"{suggest('', _distinct_texts(last, 'target'))}"
            )
        names = found | set(map(without_level, found))
        for name, output in self.series.items():
            if not (found if self.has_many_models else name in names):
                raise _no_rows_error(name, output, last)

    def _rows_by_model(self, table: Table, file: File, context: ReadContext) -> dict[str, pd.DataFrame | None]:
        """Return a file's rows under each model's series, or under "" if the source has one model.

        Among many models, one that has the target but no number that can be read has None.
        """
        if not self.has_many_models:
            parts = []
            for name, output in self.series.items():
                if len((picked := output.rows_of(table)).lines):
                    parts.append(_name_series(self._rows(picked, context), picked, name, output))
            return {"": pd.concat(parts, ignore_index=True)} if parts else {}

        ((pattern, output),) = self.series.items()
        by_model: dict[str, pd.DataFrame | None] = {}
        for model, picked in _split_by_model(output.rows_of(table), file):
            name = pattern.replace(EACH_MODEL, model)
            if without_level(name) != name:
                raise InputError(f"{table.name}: {name!r} would be taken for another model's quantile. Rename it.")
            if output.output_type_id is None:
                # Samples can be most of a file, and are not worth parsing.
                picked = picked.keep(picked.fits({"output_type": ["quantile", "median", "mean"]}))
            if len(picked.lines):
                by_model[name] = _name_series(self._rows(picked, context), picked, name, output, mean_will_do=True)
            else:
                by_model[name] = None
                context.notes.append(f"{table.name} has no quantile, median or mean of {output.target!r} by {model}.")
        return by_model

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
                f"{table.name} holds several models. Keep one, as with `where: {{model_id: {models[0]}}}`, or name "
                'the series "*" to read them all.',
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


def _split_by_model(table: Table, file: File) -> Iterator[tuple[str, Table]]:
    """Yield each model's name and rows. `model_id` names it, or else the file's name after the date."""
    if not len(table.lines):
        return
    column = table.find("model_id")
    if column is not None:
        table.refuse_rows(~table.is_filled(column), column, "names no model. Fill it in")
        models = table.text(column).dictionary_encode()
        codes = models.indices.to_numpy()
        for code, model in enumerate(models.dictionary.to_pylist()):
            yield model, table.keep(codes == code)
    elif match := _AFTER_DATE.search(_FILE_SUFFIXES.sub("", file.basename)):
        yield match[1], table
    else:
        raise InputError(
            f"{table.name} does not say which model made it. Name it like 2020-01-11-Team-model.csv, or add a column "
            "`model_id`."
        )


def _name_series(
    rows: pd.DataFrame, table: Table, name: str, output: Output, mean_will_do: bool = False
) -> pd.DataFrame:
    """Name each row's series. Each quantile is one, and `name` itself goes to the median.

    With no median it goes to the mean, but beside quantiles only if `mean_will_do`.
    """
    if output.output_type_id is not None:
        return rows.assign(series=name)
    is_quantile, is_median, is_mean = (table.fits({"output_type": kind}) for kind in ("quantile", "median", "mean"))
    if not (is_quantile | is_median | is_mean).any():
        raise _no_numbers_error(output, table)
    if not is_quantile.any():
        return rows[is_median if is_median.any() else is_mean].assign(series=name)
    levels = _levels(table.keep(is_quantile))
    distinct, codes = np.unique(levels, return_inverse=True)
    quantiles = rows[is_quantile].assign(series=np.array([quantile_series(name, level) for level in distinct])[codes])
    is_point = is_mean if mean_will_do and not is_median.any() else is_median
    points = quantiles[levels == 0.5] if 0.5 in distinct else rows[is_point]
    return pd.concat([quantiles, points.assign(series=name)], ignore_index=True)


def _no_numbers_error(output: Output, of_target: Table) -> InputError:
    return InputError(
        f"{of_target.name} has no quantile, median or mean of {output.target!r}. Pick one category with "
        f"`output_type_id`. {suggest('', _distinct_texts(of_target, 'output_type_id'))}"
    )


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
    if len(of_target.lines):
        return _no_numbers_error(output, of_target)
    hint = suggest(output.target, _distinct_texts(last, "target"))
    return InputError(f"no file has the target {output.target!r} for {name!r}. {hint}")
