"""What `knowable.forecast` returns."""

import shutil
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from knowable.notebook import Study
from knowable.output import table_lines, write_csv
from knowable_pipeline.results.stored import TableName, drop_lone_entity
from knowable_pipeline.results.summary import headline
from knowable_pipeline.results.tables import filter_entity
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.stages.previews import validate_draft
from knowable_pipeline.stages.workspace import DEFAULT_HOME, Workspace
from knowable_pipeline.study.scaffold import refuse_overwriting
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.periods import day_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENTITIES_PLOTTED = 4
ROWS_SHOWN = 12


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A forecast from the end of a table, with the backtest and the study behind it."""

    # With `entity, period, horizon`, and then `value` and the quantiles, or `probability`.
    table: pd.DataFrame
    # How the forecasters did in the test period or, if that has no outcome yet, in the fold.
    league: pd.DataFrame
    report: Path
    study: Study
    _workspace: Workspace

    @classmethod
    def of(cls, study: Study, workspace: Workspace, rows: pd.DataFrame) -> Self:
        """Gather the results of a study that has been run, given the rows of its last forecast."""
        results = workspace.results()
        columns = [
            "entity",
            "period",
            "horizon",
            *results.kind.columns,
            *(["alert"] if results.kind.has_events else []),
        ]
        league = study.table("league")
        league = league if len(league) else validate_draft(workspace).league
        return cls(drop_lone_entity(rows[columns]), league, results.report_path, study, workspace)

    def plot(self, *entities: str | list[str]) -> "Figure":
        """Draw the history and then the forecast, for the entities named or else for the few largest."""
        from knowable_pipeline.report.plots import fan_figure  # Matplotlib is slow to load

        results = self._workspace.results()
        forecasts = self.table if "entity" in self.table else self.table.assign(entity="")
        names = [str(name) for given in entities for name in (given if isinstance(given, list) else [given])]
        for name in names:
            filter_entity(forecasts, "of forecasts", name)
        largest = forecasts.groupby("entity")[results.kind.point].mean().abs().nlargest(ENTITIES_PLOTTED)
        (target,) = results.procedure.target_series
        history = self.study.as_of(day_text(clock.today(results.study.timezone)), target)
        history["entity"] = history["entity"].fillna("")
        return fan_figure(history, forecasts, names or largest.index.tolist(), results.kind, target)

    def save(self, folder: str | Path) -> Path:
        """Copy the study, its table, its store, the report and the forecast into a folder. Returns the study file."""
        folder = Path(folder).expanduser()
        workspace = self._workspace
        store = Path(DEFAULT_HOME, workspace.store.root.name)
        files = [path.name for path in workspace.path.parent.iterdir()]
        refuse_overwriting(folder, [*files, self.report.name, "forecast.csv", str(store)])
        shutil.copytree(workspace.path.parent, folder, dirs_exist_ok=True)
        with workspace.store.lock():
            shutil.copytree(workspace.store.root, folder / store)
        shutil.copyfile(self.report, folder / self.report.name)
        if (linked := workspace.store.root / "revisions").exists():
            shutil.copytree(linked, folder / linked.name, dirs_exist_ok=True)
        with (folder / "forecast.csv").open("w", encoding="utf-8", newline="") as stream:
            write_csv(self.table, stream)
        return folder / workspace.path.name

    def _summary(self) -> list[str]:
        results = self._workspace.results()
        (target,) = results.procedure.target_series
        first, last = (str(day.date()) for day in self.table["period"].agg(["min", "max"]))
        sentence = f"Forecast of {target} for {first if first == last else f'{first} to {last}'}"
        if "entity" in self.table:
            headings = next(iter(results.study.sources.values())).entity_heading or "entity"
            sentence += f", for {counted(self.table['entity'].nunique(), 'value')} of {headings}"
        calendar = results.study.calendar
        is_tested = len(results.table(TableName.LEAGUE)) > 0
        first_origin = calendar.freeze if is_tested else calendar.folds[0]
        backtest = f"Backtest from {first_origin}. {headline(self.league, results.kind)}"
        return [f"{sentence}.", backtest, str(results.verdict())]

    def __repr__(self) -> str:
        more = [f"... and {len(self.table) - ROWS_SHOWN:,} more in .table"] if len(self.table) > ROWS_SHOWN else []
        return "\n".join([*self._summary(), "", *table_lines(self.table[:ROWS_SHOWN]), *more])

    def _repr_html_(self) -> str:
        sentences = "".join(f"<p>{escape(sentence)}</p>" for sentence in self._summary())
        tables = (table.to_html(index=False, max_rows=ROWS_SHOWN, na_rep="") for table in (self.table, self.league))
        return sentences + "<p>The league:</p>".join(tables)
