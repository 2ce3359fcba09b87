"""Work out from the store what is stale, as batches of stages in the graph's order.

The command and the notebook make each batch in turn. The sensor asks for the first, and looks again when it is done.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from knowable_pipeline.audit.plan import unaudited_cutoffs
from knowable_pipeline.results.stored import TableName
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.stage import DerivedStage, Stage
from knowable_vintages.calendar.periods import Step

# One job cannot mix partitions, so the assets fall into groups that are partitioned alike.
HORIZON_ASSETS = [stage for stage in graph.ASSETS if stage.partitions == "horizon"]
ORIGIN_ASSETS = [stage for stage in graph.ASSETS if stage.partitions == "origin"]
INPUT_ASSETS = [stage for stage in graph.in_order_of_work(graph.INPUTS) if stage in graph.ASSETS]
RESULT_ASSETS = [stage for stage in graph.ASSETS if not stage.partitions and stage not in INPUT_ASSETS]
# While these are current, the stale origins can be found without loading any facts.
STALENESS_STAGES: list[DerivedStage] = [graph.PENDING_ORIGINS, graph.CUTOFF_KEYS]


@dataclass(frozen=True)
class Batch:
    """Some stages that one run can make."""

    stages: Sequence[Stage]
    cause: str
    # For stages that are partitioned by origin, an unbroken run of origins. Other stages make every partition.
    origins: Sequence[Step] = ()


class RunLog:
    """Says which assets an orchestrator has materialised. This base class is for running without one."""

    def lacks(self, run: Run, stage: Stage) -> bool:
        """Tell whether a stage is shown as never made, as failed, or with an older output than the store's."""
        return False

    def lacking_origins(self, run: Run, stage: Stage) -> set[Step]:
        """Return the origins that a stage is not shown to have made. It will skip those whose work is done."""
        return set(run.context.test_origins)


def stale_batches(run: Run, log: RunLog) -> Iterator[Batch]:
    """Yield the batches that bring a study up to date. Each must be made before the next is asked for."""
    is_frozen = run.results.selection is not None
    if _any_stale(run, log, INPUT_ASSETS) or (is_frozen and not all(map(run.is_current, STALENESS_STAGES))):
        yield Batch(INPUT_ASSETS, "the archive, the calendar or the record has moved on")
    if not is_frozen or _any_stale(run, log, HORIZON_ASSETS):
        yield Batch(HORIZON_ASSETS, "not yet materialised")

    # What needs no selection comes first, so that it is stored even if the audit has failed.
    results = sorted(RESULT_ASSETS, key=lambda stage: stage.needs_selection)
    by_origin = _origin_batches(run, log) if run.results.selection else []
    if by_origin:
        *earlier, last = by_origin
        yield from earlier
        yield replace(last, stages=[*last.stages, *results])
    elif _any_stale(run, log, results):
        yield Batch(results, "the results are out of date")


def _any_stale(run: Run, log: RunLog, stages: Sequence[Stage]) -> bool:
    stored = [stage for stage in stages if isinstance(stage, DerivedStage) and stage.storage]
    return not all(map(run.is_current, stored)) or any(log.lacks(run, stage) for stage in stages)


def _origin_batches(run: Run, log: RunLog) -> list[Batch]:
    """Return a batch for each unbroken run of origins that are to be forecast, and then to be audited."""
    procedure = run.results.procedure
    cadence = procedure.forecast_cadence
    causes = {
        cadence.parse(origin): cause or "not yet forecast"
        for origin, cause in run.output(graph.PENDING_ORIGINS).items()
    }
    to_forecast = set(causes) | log.lacking_origins(run, graph.FORECASTS)
    unaudited = unaudited_cutoffs(run.output(graph.CUTOFF_KEYS), run.results.store.load(TableName.AUDIT))
    to_audit = set(map(procedure.partition_of, unaudited)) | log.lacking_origins(run, graph.AUDIT)
    # The verdict is about the whole study, so it is renewed even when every origin's pass stands.
    if not to_audit and (to_forecast or not run.is_current(graph.AUDIT)):
        to_audit = set(run.context.test_origins[-1:])

    def batches(stages: list[Stage], origins: set[Step], otherwise: str) -> Iterator[Batch]:
        for stretch in cadence.unbroken_runs(origins):
            cause = ", ".join(dict.fromkeys(causes[origin] for origin in stretch if origin in causes))
            yield Batch(stages, cause or otherwise, stretch)

    if to_forecast == to_audit:
        return list(batches(ORIGIN_ASSETS, to_forecast, "not yet materialised"))
    return [
        *batches([graph.FORECASTS], to_forecast, "not yet materialised"),
        *batches([graph.AUDIT], to_audit, "not yet audited"),
    ]
