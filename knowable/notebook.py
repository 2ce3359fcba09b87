"""A study as a Python object. Nothing here loads Dagster, and scikit-learn loads only when a model is needed."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

import pandas as pd

from knowable_pipeline.audit.verdict import AuditScope, Verdict
from knowable_pipeline.backtest.selection import fold_scores
from knowable_pipeline.diagnostics.diagnosis import Diagnosis, OptionKeywords
from knowable_pipeline.inputs.point_in_time import features_at
from knowable_pipeline.proposal.plain_data import plain_data, with_plain_candidates
from knowable_pipeline.results.explanation import Explanation, explain
from knowable_pipeline.results.fitted import fitted_estimator, training_table
from knowable_pipeline.results.tables import filter_entity, read_table, series
from knowable_pipeline.stages import drafts, graph, previews
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.leagues import league
from knowable_pipeline.stages.provisional_forecast import provisional_forecast
from knowable_pipeline.stages.reproduction import reproduce
from knowable_pipeline.stages.runner import Run, TooEarly
from knowable_pipeline.stages.storage import SCORE_TABLES
from knowable_pipeline.stages.update import Executor, running, update, warn_if_behind
from knowable_pipeline.stages.workspace import RunOptions, StudyGiven, Workspace, open_workspace, verify_store
from knowable_pipeline.study.loading import find_study
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.periods import parse_day
from knowable_vintages.errors import InputError
from knowable_vintages.files.parquet import as_frame
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.ingesting import ingest
from knowable_vintages.progress import tell
from knowable_vintages.queries.as_of import archive_as_of
from knowable_vintages.queries.revisions import revision_table
from knowable_vintages.queries.stored import stored_facts

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from sklearn.base import BaseEstimator

# Text such as 2008-09, a period, or a day in it.
Origin: TypeAlias = str | date | pd.Period


def open_study(
    study: str | Path | dict[str, Any],
    *,
    home: str | Path | None = None,
    data: str | Path | None = None,
    sources: Mapping[str, pd.DataFrame] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> "Study":
    """Open a study file, a bundled study or a dict of its keys. Each table in `sources` is that source's file."""
    return Study(study, RunOptions.resolve(home, data, workers, cluster), dict(sources or {}))


class Study:
    """A study and its store. The study file or the dict is read again at each call, so edits show at once."""

    def __init__(self, study: StudyGiven, options: RunOptions, frames: dict[str, pd.DataFrame]) -> None:
        self._given = study if isinstance(study, dict) else find_study(study)
        self._options = options
        self._frames = frames
        workspace = self._workspace()
        for name, frame in frames.items():
            workspace.claim()
            ingest(workspace.results(draft=True).archive, name, frame=frame)

    def __repr__(self) -> str:
        return f"<knowable.Study {self._given.get('name') if isinstance(self._given, dict) else self._given}>"

    @property
    def _study(self) -> StudyGiven:
        return with_plain_candidates(plain_data(self._given)) if isinstance(self._given, dict) else self._given

    def _workspace(self) -> Workspace:
        return open_workspace(self._study, self._options, {name: {"format": "releases"} for name in self._frames})

    def _checked_workspace(self) -> Workspace:
        """Open the workspace, with a warning if its results are behind the archive."""
        workspace = self._workspace()
        warn_if_behind(workspace)
        return workspace

    def _draft_or_checked_workspace(self) -> Workspace:
        workspace = self._workspace()
        if workspace.results().selection:
            warn_if_behind(workspace)
        else:
            workspace.ingest_untouched_sources()
        return workspace

    def _ingested_workspace(self) -> Workspace:
        workspace = self._workspace()
        workspace.ingest_untouched_sources()
        return workspace

    def _archive(self) -> Archive:
        return self._ingested_workspace().results(draft=True).archive

    def ingest(self, *, replace: bool = False) -> pd.DataFrame:
        """Take new files into the archive, and return a row for each series. `replace` is the command's `--replace`."""
        self._workspace().ingest(self._frames, replaces=replace)
        return series(self._archive())

    def accept(self, source: str, copy: str) -> str:
        """Take a copy, given by its file or hash, as right although it rescales a series or removes events."""
        return self._workspace().accept(source, copy, self._frames.get(source))

    def verify(self) -> list[str]:
        """List what is wrong with the store, each with its mend. An empty list means that it is sound."""
        _, problems = verify_store(self._study, self._options)
        return problems

    def as_of(self, day: str | date, *series: str | list[str]) -> pd.DataFrame:
        """Return `series, entity, period, value, released`, as known at the end of the day."""
        return archive_as_of(self._archive(), parse_day(_text(day)), _names(series))

    def facts(self, *series: str | list[str]) -> pd.DataFrame:
        """Return the whole change log: `series, entity, period, released, value, assumed`."""
        return stored_facts(self._archive(), _names(series))

    def revisions(self, series: str, *, entity: str | None = None, nth: int = 3) -> pd.DataFrame:
        """Return each period's first, nth and latest value."""
        return revision_table(self._workspace().load_revisions(series, entity), series, nth)

    def table(
        self,
        name: str,
        *,
        selection: int | None = None,
        entity: str | None = None,
        by: Literal["horizon", "entity", "origin"] | None = None,
        release: str | int | None = None,
        live: bool = False,
    ) -> pd.DataFrame:
        """Return any table of `knowable show`."""
        workspace = self._checked_workspace() if name in SCORE_TABLES else self._workspace()
        if name != "league" and (release is not None or live):
            raise InputError("Only `league` takes --release and --live.")
        if name in drafts.DRAFT_TABLES and not (workspace.results().selections or selection or by):
            return filter_entity(drafts.draft_table(self._ingested_workspace(), name), name, entity)
        if name != "league" or selection is not None:
            return read_table(workspace.results(), name, selection, entity, by)
        if entity is not None and by not in (None, "entity"):
            raise InputError("The league of one entity cannot be split again.")
        if workspace.study_file.only_scores:
            workspace.ingest_untouched_sources()
        table = league(workspace, by if entity is None else "entity", None if release is None else str(release), live)
        return filter_entity(table, name, entity)

    def features(
        self, *, at: pd.DataFrame, day: str | None = None, entity: str | list[str] | None = None
    ) -> pd.DataFrame:
        """Return your rows with each feature as known on that row's day. `day` and `entity` name their columns."""
        workspace = self._workspace()
        workspace.ingest_local_files(but=self._frames)
        return features_at(workspace.study_file, workspace.results(draft=True).archive, as_frame(at), day, entity)

    def plot(self, *, entity: str | None = None, horizon: int | None = None) -> "Figure":
        """Draw one entity's forecasts and errors: those in the folds until the study is frozen, and then the later."""
        from knowable_pipeline.stages.plotting import plot_forecasts  # Matplotlib is slow to load

        return plot_forecasts(self._draft_or_checked_workspace(), entity, horizon)

    def validate(self) -> pd.DataFrame:
        """Return the folds' scores for the study file as it stands. It freezes nothing."""
        workspace = self._workspace()
        workspace.ingest(self._frames)
        validation = previews.validate_draft(workspace)
        if validation.test_period_warning:
            tell(validation.test_period_warning)
        return fold_scores(validation.predictions, kind_of(workspace.study_file))

    def run(self, *, refreeze: str | None = None) -> Path | None:
        """Bring everything up to date. Returns the report's path, or None if no selection can be made yet."""
        workspace = self._workspace()
        with running(workspace, refreeze):
            update(Executor(workspace, self._frames), refreeze=refreeze)
        results = workspace.results()
        if results.selection:
            return results.report_path
        if results.study.forecasts:
            tell(str(TooEarly(str(RunContext(results, workspace.workers).readiness.too_early))))
        return None

    def audit(self, *cutoffs: Origin, refit_all: bool = False) -> Verdict:
        """Audit afresh, at every origin or at the cutoffs given."""
        workspace = self._ingested_workspace()
        with workspace.working():
            results = workspace.results()
            results.study.require_candidates()
            only = tuple(results.study.calendar.cadence.parse(_text(cutoff)) for cutoff in cutoffs)
            scope = AuditScope(reuse=False, only=only, refit_all=refit_all)
            return Run(RunContext(results, workspace.workers, audit_scope=scope)).make(graph.AUDIT).verdict

    def hindsight(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the scores with and without hindsight, and the largest differences."""
        return previews.hindsight(self._workspace())

    def diagnose(
        self,
        *,
        as_of: Origin | None = None,
        horizon: int | None = None,
        only: str | Sequence[str] | None = None,
        **options: Unpack[OptionKeywords],
    ) -> list[Diagnosis]:
        """Diagnose the features as they were known at an origin, by default the freeze."""
        return previews.diagnose_draft(
            self._ingested_workspace(), _text(as_of) if as_of else None, horizon, only, options
        )

    def explain(self, origin: Origin, *, entity: str | None = None, horizon: int | None = None) -> Explanation:
        """Return what is behind an origin's forecast, and why it moved."""
        ask = partial(explain, horizon=horizon)
        return drafts.inspect_forecast(ask, self._draft_or_checked_workspace(), _text(origin), entity)

    def forecast(
        self,
        as_of: str | date | None = None,
        *,
        suppose: Mapping[str, float | str] | None = None,
        entity: str | None = None,
        top: int | None = None,
    ) -> pd.DataFrame:
        """Forecast provisionally on a day, by default today. `attrs` has that `day`, `releases` and `effects`."""
        workspace = self._workspace()
        workspace.results().require_selection()  # refuses a study with no selection
        try:
            if as_of is None or not workspace.asks_a_server():
                workspace.ingest(self._frames, draft=False)
        except InputError as error:
            tell(f"Warning: this rests on what the archive already held. {error}")
        found = provisional_forecast(workspace, _text(as_of) if as_of else None, suppose or {}, entity, top)
        found.forecasts.attrs = {
            "day": found.day,
            "releases": found.releases.to_dict("records"),
            "effects": found.effects.to_dict("records"),
        }
        return found.forecasts

    def training_set(self, origin: Origin, *, horizon: int | None = None) -> pd.DataFrame:
        """Return the rows behind an origin's forecast. The last column is the `outcome`.

        For an average whose members train in different ways, a first index level, `training`, tells their rows apart.
        """
        return drafts.inspect_forecast(training_table, self._draft_or_checked_workspace(), _text(origin), horizon)

    def model(self, origin: Origin, *, horizon: int | None = None) -> "BaseEstimator":
        """Return the fitted estimator that gives an origin's forecast, from the other columns of `training_set`."""
        return drafts.inspect_forecast(fitted_estimator, self._draft_or_checked_workspace(), _text(origin), horizon)

    def reproduce(self, origin: Origin, *, entity: str | None = None) -> pd.DataFrame:
        """Rebuild an origin's first forecast from the files held then, and return it beside the recorded one."""
        workspace = self._workspace()
        return reproduce(workspace.results(), workspace.workers, _text(origin), entity)


def _text(origin: Origin) -> str:
    """Write a day or an origin as on the command line. A period of whole days stands for its last."""
    if isinstance(origin, pd.Period):
        is_whole_days = (origin + 1).start_time - origin.start_time >= pd.Timedelta(days=1)
        return str(origin.end_time.date() if is_whole_days else origin.end_time)
    return str(origin)


def _names(series: tuple[str | list[str], ...]) -> list[str] | None:
    """Flatten names and lists of names. None stands for all."""
    names: list[str] = []
    for given in series:
        names += [given] if isinstance(given, str) else given
    return names or None
