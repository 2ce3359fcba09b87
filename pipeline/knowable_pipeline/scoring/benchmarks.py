"""Outside forecasts, read as of each origin and scored on the same rows as ours."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.inputs.evaluation import evaluate
from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.loading import more_facts
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.inputs.windows import windows_for
from knowable_pipeline.scoring.uncertainty import by_origin, diebold_mariano
from knowable_pipeline.study.expressions import Node, series_node
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.study.resolving import Definition
from knowable_pipeline.study.study_file import Benchmark
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts
from knowable_vintages.readers.formats.hubverse import quantile_series

# Each benchmark's keys, and its expression.
Benchmarks = Mapping[str, tuple[Benchmark, Node]]


@dataclass(frozen=True)
class Outside:
    name: str
    note: str
    horizons: list[int]
    # The key and the forecast's columns.
    forecasts: pd.DataFrame

    def at(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Its forecasts for these rows, with NaN where it has none."""
        return rows[KEY].merge(self.forecasts, on=KEY, how="left").set_axis(rows.index)


def outside_forecasts(
    benchmarks: Benchmarks, archive: Archive, outcomes: Labels, origins: np.ndarray, checked: bool = True
) -> list[Outside]:
    """Read each benchmark as of each origin. Unless `checked`, a series that lacks the study's entity is no error."""
    procedure = outcomes.procedure
    found = []
    cadence = procedure.cadence
    kind = kind_of(procedure)
    for name, (benchmark, tree) in benchmarks.items():
        first = max(procedure.fold_starts[0], _first_origin(name, benchmark, cadence))
        trees = _by_level(name, tree, procedure, archive)
        scored = origins[origins >= first]
        facts = more_facts(archive, _series_in(trees), procedure, outcomes.facts, checked)
        is_fresh = _has_new_release(facts, tree, cadence, scored)
        parts = []
        for horizon in (horizons := benchmark.horizons or procedure.horizons):
            if benchmark.forecast and len(scored):
                values = _at_the_labels_period(trees, facts, outcomes, scored, horizon)
            else:
                values = _newest(trees, facts, procedure, scored)
            panel = Panel.of_cells(kind.columns, scored, values, values, is_fresh & ~np.isnan(values).any(axis=-1))
            keys = panel.keys(cadence, facts.entities).assign(horizon=horizon)
            parts.append(keys.join(pd.DataFrame(panel.values, columns=kind.columns)))
        found.append(Outside(name, _note(benchmark, procedure), horizons, _checked(name, pd.concat(parts), kind)))
    return found


def benchmark_series(benchmarks: Benchmarks, archive: Archive, procedure: Procedure) -> list[str]:
    """Return the series that the benchmarks read, with their quantiles."""
    trees = [tree for name, (_, whole) in benchmarks.items() for tree in _by_level(name, whole, procedure, archive)]
    return _series_in(trees)


def _series_in(trees: list[Node]) -> list[str]:
    return list(dict.fromkeys(series for tree in trees for series in tree.series))


def _note(benchmark: Benchmark, procedure: Procedure) -> str:
    if not (benchmark.forecast and procedure.target.within):
        return benchmark.note
    return f"{benchmark.note} {kind_of(procedure).joining_forecasts}".strip()


def _first_origin(name: str, benchmark: Benchmark, cadence: Cadence) -> int:
    try:
        return cadence.parse(benchmark.since) if benchmark.since else -(10**6)
    except InputError as error:
        raise InputError(f"Benchmark {name!r}, `from`: {error}") from None


def _by_level(name: str, tree: Node, procedure: Procedure, archive: Archive) -> list[Node]:
    """An expression for each column of a forecast. A series that has no quantiles is the same at every level."""
    catalog = archive.catalog()
    trees = [tree]
    with_levels = [series for series in tree.series if any(other.startswith(f"{series}.q0.") for other in catalog)]
    for level in procedure.target.quantiles:
        for series in (series for series in with_levels if quantile_series(series, level) not in catalog):
            raise InputError(f"Benchmark {name!r}: {series!r} has no quantile at the target's level {level:g}.")
        trees.append(tree.substituted({series: series_node(quantile_series(series, level)) for series in with_levels}))
    return trees


def _has_new_release(facts: Facts, tree: Node, cadence: Cadence, origins: np.ndarray) -> np.ndarray:
    """By origin and entity: whether one of its series has had a release for that entity since the origin before."""
    dated = facts.dated(tree.series)
    is_fresh = np.full((len(origins), len(facts.entities)), not dated)
    for name in dated:
        places = pd.Index(origins).get_indexer(cadence.first_to_see(facts.vintages(name)))
        vintages, entities = np.nonzero(facts.has_release(name) & (places >= 0)[:, None])
        is_fresh[places[vintages], entities] = True
    return is_fresh


def _newest(trees: list[Node], facts: Facts, procedure: Procedure, origins: np.ndarray) -> np.ndarray:
    panel = newest_values({f"level {k}": Definition.of(t) for k, t in enumerate(trees)}, facts, procedure, origins)
    values = np.full((len(origins), len(facts.entities), len(trees)), np.nan)
    values[np.searchsorted(origins, panel.origins), panel.entities] = panel.values
    return values


def _at_the_labels_period(
    trees: list[Node], facts: Facts, outcomes: Labels, origins: np.ndarray, horizon: int
) -> np.ndarray:
    """Forecasts of a number `within` are added up. Probabilities cannot be, so that of the last period counts."""
    procedure = outcomes.procedure
    values = []
    steps, counts = outcomes.periods.covered(origins, horizon)
    if procedure.target.kind == "event":
        steps = steps.max(axis=0, keepdims=True)
        counts = counts[:1]
    for row, is_counted in zip(steps, counts, strict=True):
        windows = windows_for(trees, facts, procedure.cadence, procedure.cadence.as_of_day(origins), row, 1)
        found = np.concatenate([evaluate(tree.as_target(), windows, 1, strict=False) for tree in trees], axis=-1)
        values.append(np.where(is_counted[:, None, None], found, 0))
    return np.sum(values, axis=0)


def _checked(name: str, forecasts: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    wrong = forecasts[~forecasts[kind.point].between(0, 1)] if kind.name == "event" else forecasts[:0]
    if len(wrong):
        raise InputError(
            f"Benchmark {name!r} is {wrong[kind.point].iloc[0]:g} at origin {wrong['origin'].iloc[0]}, which is not a "
            "probability. Divide a percentage by 100."
        )
    # An expression that falls as its series rises turns the quantiles round.
    forecasts[kind.columns[1:]] = np.sort(forecasts[kind.columns[1:]], axis=1)
    return forecasts


def benchmark_scores(outside: list[Outside], rows: pd.DataFrame, kind: TargetKind) -> pd.DataFrame:
    """Each benchmark's score and ours, on those of our scored rows that it has too. `ratio` is ours over theirs."""
    found = []
    for benchmark in outside:
        for horizon in benchmark.horizons:
            ours = rows[rows["horizon"] == horizon]
            theirs = benchmark.at(ours).assign(outcome=ours["outcome"]).dropna()
            losses = [kind.losses_in(part) for part in (theirs, ours.loc[theirs.index])]
            score, our_score = (kind.score(pd.Series(loss).mean()) for loss in losses)
            _, p_value = diebold_mariano(by_origin(theirs, losses[1] - losses[0]))
            compared = our_score / score if score else np.nan, p_value if kind.is_enough_to_test(theirs) else np.nan
            found.append((horizon, benchmark.name, len(theirs), score, our_score, benchmark.note, *compared))
    columns = ["horizon", "benchmark", "n", kind.score_name, f"our_{kind.score_name}", "note", "ratio", "dm_p_value"]
    return pd.DataFrame(found, columns=columns).sort_values("horizon", kind="stable", ignore_index=True)
