"""Benchmarks: other people's forecasts, read as of each origin."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.tree import Node, series_node
from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.grids import build_windows
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.loading import load_more_facts
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.study.benchmarks import Benchmark
from knowable_pipeline.study.procedure import Procedure, series_read_by
from knowable_pipeline.study.resolving import ColumnDefinition, Resolver
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import InputError
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts
from knowable_vintages.readers.formats.hubverse import quantile_series

# By name, each benchmark's settings and its parsed expression.
BenchmarkSettings = Mapping[str, tuple[Benchmark, Node]]


@dataclass(frozen=True)
class BenchmarkForecasts:
    """One benchmark's forecasts, at every origin where it has any."""

    name: str
    note: str
    horizons: list[int]
    # The key and the forecast's columns.
    forecasts: pd.DataFrame

    def at(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return its forecasts for these rows, with NaN where it has none."""
        return rows[KEY].merge(self.forecasts, on=KEY, how="left").set_axis(rows.index)


def resolve_benchmarks(study: StudyFile, archive: Archive) -> BenchmarkSettings:
    """Return the study's benchmarks, each with its expression parsed."""
    resolver = Resolver(study, archive)
    return {name: (benchmark, resolver.tree(benchmark.text)) for name, benchmark in study.benchmarks.items()}


def read_benchmarks(
    benchmarks: BenchmarkSettings, archive: Archive, outcomes: Labels, origins: np.ndarray, checked: bool = True
) -> list[BenchmarkForecasts]:
    """Read each benchmark as of each origin. Unless `checked`, a series that lacks the study's entity is no error."""
    return [
        _read_benchmark(name, benchmark, tree, archive, outcomes, origins, checked)
        for name, (benchmark, tree) in benchmarks.items()
    ]


def _read_benchmark(
    name: str, benchmark: Benchmark, tree: Node, archive: Archive, outcomes: Labels, origins: np.ndarray, checked: bool
) -> BenchmarkForecasts:
    """Read one benchmark at those origins, from the first fold on, at which it had a new release."""
    procedure = outcomes.procedure
    cadence = procedure.cadence
    kind = kind_of(procedure)
    origins = origins[origins >= max(procedure.first_forecast, _first_origin(name, benchmark, cadence))]
    trees = _trees_by_level(name, tree, procedure, archive)
    facts = load_more_facts(archive, series_read_by(trees), procedure, outcomes.facts, checked)
    is_fresh = _has_new_release(facts, tree, cadence, origins)
    horizons = benchmark.horizons or procedure.horizons
    parts = []
    for horizon in horizons:
        if benchmark.forecast and len(origins):
            values = _values_for_label_periods(trees, facts, outcomes, origins, horizon)
        else:
            values = _newest_values(trees, facts, procedure, origins)
        panel = Panel.from_cells(kind.columns, origins, values, values, is_fresh & ~np.isnan(values).any(axis=-1))
        keys = panel.keys(cadence, facts.entities).assign(horizon=horizon)
        parts.append(keys.join(pd.DataFrame(panel.values, columns=kind.columns)))
    forecasts = pd.concat(parts)
    kind.check_benchmark(name, forecasts)
    # An expression that falls as its series rises turns the quantiles round.
    forecasts[kind.quantile_columns] = np.sort(forecasts[kind.quantile_columns], axis=1)
    return BenchmarkForecasts(name, _note(benchmark, procedure), horizons, forecasts)


def benchmark_series(benchmarks: BenchmarkSettings, archive: Archive, procedure: Procedure) -> list[str]:
    """Return the series that the benchmarks read, with their quantiles."""
    trees = []
    for name, (_, tree) in benchmarks.items():
        trees += _trees_by_level(name, tree, procedure, archive)
    return series_read_by(trees)


def _note(benchmark: Benchmark, procedure: Procedure) -> str:
    """Return the user's note on a benchmark, and how its forecasts were combined for a `within` label."""
    if not (benchmark.forecast and procedure.target.within):
        return benchmark.note
    return f"{benchmark.note} {kind_of(procedure).within_benchmark_note}".strip()


def _first_origin(name: str, benchmark: Benchmark, cadence: Cadence) -> int:
    try:
        return cadence.parse(benchmark.since) if benchmark.since else -(10**6)
    except InputError as error:
        raise InputError(f"Benchmark {name!r}, `from`: {error}") from None


def _trees_by_level(name: str, tree: Node, procedure: Procedure, archive: Archive) -> list[Node]:
    """Return an expression for each column of a forecast. A series with no quantiles is the same at every level."""
    catalog = archive.catalog()
    trees = [tree]
    with_levels = [series for series in tree.series if any(other.startswith(f"{series}.q0.") for other in catalog)]
    for level in procedure.target.quantiles:
        for series in with_levels:
            if quantile_series(series, level) not in catalog:
                raise InputError(f"Benchmark {name!r}: {series!r} has no quantile at the target's level {level:g}.")
        trees.append(tree.substituted({series: series_node(quantile_series(series, level)) for series in with_levels}))
    return trees


def _has_new_release(facts: Facts, tree: Node, cadence: Cadence, origins: np.ndarray) -> np.ndarray:
    """Tell, by origin and entity, whether any of its series has had a release since the origin before."""
    dated = facts.dated(tree.series)
    is_fresh = np.full((len(origins), len(facts.entities)), not dated)
    for name in dated:
        places = pd.Index(origins).get_indexer(cadence.first_to_see(facts.vintages(name)))
        vintages, entities = np.nonzero(facts.has_release(name) & (places >= 0)[:, None])
        is_fresh[places[vintages], entities] = True
    return is_fresh


def _newest_values(trees: list[Node], facts: Facts, procedure: Procedure, origins: np.ndarray) -> np.ndarray:
    """Return each expression's newest known value, by origin, entity and expression."""
    definitions = {f"level {number}": ColumnDefinition.from_tree(tree) for number, tree in enumerate(trees)}
    return newest_values(definitions, facts, procedure, origins).to_cells(origins, len(facts.entities))


def _values_for_label_periods(
    trees: list[Node], facts: Facts, outcomes: Labels, origins: np.ndarray, horizon: int
) -> np.ndarray:
    """Return each expression's value for the periods that the label covers, by origin, entity and expression."""
    cadence = outcomes.procedure.cadence
    covered = kind_of(outcomes.procedure).benchmark_steps(*outcomes.periods.covered(origins, horizon))
    terms = []
    for steps, is_counted in zip(*covered, strict=True):
        windows = build_windows(trees, facts, cadence, cadence.as_of_day(origins), steps, 1)
        values = np.concatenate([evaluate(tree.as_target(), windows, 1, strict=False) for tree in trees], axis=-1)
        terms.append(np.where(is_counted[:, None, None], values, 0))
    return np.sum(terms, axis=0)
