"""The inputs that stages take from a run's context, and when each makes a stage stale."""

from collections.abc import Callable
from typing import TypeVar

from pydantic.main import IncEx

from knowable_pipeline.backtest.selection import ValidatedSelection
from knowable_pipeline.results import documents
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.stage import ContextValue
from knowable_pipeline.study.selection import Selection, study_as_json
from knowable_vintages.calendar import clock
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive

T = TypeVar("T")
# The parts of a source's build that can change while its facts stay the same.
_SAME_FACTS: dict[str, IncEx | bool] = {
    "outdated_by": True,
    "receipts": True,
    "facts": {"modified"},
    "vintages": {"modified"},
    "repeats": True,
}


def _versioned(read: Callable[[RunContext], T]) -> ContextValue[T]:
    """Declare a value that is small enough to be its own version."""
    return ContextValue(read, version=read)


def _facts_version(archive: Archive, series: list[str]) -> object:
    """Return what changes when the facts of these series do. A copy that adds no fact changes nothing."""
    builds = archive.builds()
    return [builds[source].model_dump(exclude=_SAME_FACTS) for source in archive.sources_of(series)]


def _archive_version(context: RunContext) -> object:
    return _facts_version(context.results.archive, context.results.procedure.series)


def _benchmarks_version(context: RunContext) -> object:
    series = [name for _, tree in context.benchmarks.values() for name in tree.series]
    archive = context.results.archive
    # A number that is issued again, unchanged, adds no fact and is scored all the same.
    repeats = [archive.builds()[source].repeats for source in archive.sources_of(series)]
    return context.benchmarks, _facts_version(archive, series), [file.sha256 for file in repeats if file]


def _challengers_version(context: RunContext) -> object:
    archive = context.results.archive
    return {
        name: str(one) if isinstance(one, InputError) else (one.fingerprint, _facts_version(archive, one.series))
        for name, one in context.results.challenger_procedures.items()
    }


def _results_version(context: RunContext) -> object:
    """Return what the report shows beyond the outputs of other stages."""
    results = context.results
    names = [name for name in results.archive.categories() if name == results.study.entity_names]
    return study_as_json(results.study), documents.LOOKS.read(results.store), _facts_version(results.archive, names)


def _comparable_selections(context: RunContext) -> dict[int, Selection]:
    results = context.results
    return {
        number: results.require_selection(number)
        for number in results.comparable_selections(results.require_selection())
    }


def _official_origin(context: RunContext) -> str | None:
    """Return the origin whose first forecasts, if recorded now, are live."""
    cadence = context.results.procedure.cadence
    today = clock.today(context.results.procedure.timezone)
    return cadence.name(cadence.last_complete(today)) if context.may_go_live else None


def _frozen_validation(context: RunContext) -> ValidatedSelection | None:
    selection = context.results.selection
    return ValidatedSelection(selection, context.results.validation_forecasts(selection)) if selection else None


ARCHIVE = ContextValue(lambda context: context.results.archive, _archive_version)
BENCHMARKS = ContextValue(lambda context: context.benchmarks, _benchmarks_version)
CHALLENGER_PROCEDURES = ContextValue(lambda context: context.results.challenger_procedures, _challengers_version)
RESULTS = ContextValue(lambda context: context.results, _results_version)
PROCEDURE = ContextValue(
    lambda context: context.results.procedure, lambda context: context.results.procedure.fingerprint
)
ORIGINS = _versioned(lambda context: context.origins)
LIVE_ORIGIN = _versioned(lambda context: context.readiness.last_complete)
LABEL_DAY = _versioned(lambda context: context.label_day)
ACCEPTED_COPIES = _versioned(lambda context: context.results.accepted_hashes())
MAY_EQUAL_TARGET = _versioned(lambda context: context.results.study.audit.may_equal_target)
REQUESTED_HORIZONS = _versioned(lambda context: context.requested_horizons)
SOURCE_WARNINGS = _versioned(lambda context: context.source_warnings)

# These follow from what has a version, or say how the work is done and not what it gives.
STUDY = ContextValue(lambda context: context.results.study)
FITTER = ContextValue(lambda context: context.fitter)
AUDIT_SCOPE = ContextValue(lambda context: context.audit_scope)
REQUESTED_ORIGINS = ContextValue(lambda context: context.requested_origins)
OFFICIAL_ORIGIN = ContextValue(_official_origin)
RECORD_SO_FAR = ContextValue(lambda context: context.results.record())
CHALLENGER_RECORD_SO_FAR = ContextValue(lambda context: context.results.challenger_record())
RESTATEMENT_CAUSES = ContextValue(lambda context: context.results.causes_since)
COMPARABLE_SELECTIONS = ContextValue(_comparable_selections)
FROZEN_VALIDATION = ContextValue(_frozen_validation)
PARTIAL_SELECTION = ContextValue(lambda context: documents.PARTIAL_SELECTION.read(context.results.store))
SELECTION_NUMBER = ContextValue(lambda context: len(context.results.selections) + 1)
SELECTION_REASON = ContextValue(lambda context: context.selection_reason)
