"""Benchmarks: other people's forecasts, read as of each origin."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.backtest.record import KEY
from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.expressions.tree import WILDCARD, Node, series_node
from knowable_pipeline.inputs.features import newest_values
from knowable_pipeline.inputs.grids import build_windows
from knowable_pipeline.inputs.labels import Labels
from knowable_pipeline.inputs.loading import load_more_facts
from knowable_pipeline.inputs.panel import Panel
from knowable_pipeline.scoring.issued import IssuedNumbers, has_new_release, has_new_vintage
from knowable_pipeline.study.benchmarks import Benchmark
from knowable_pipeline.study.procedure import Procedure, series_read_by
from knowable_pipeline.study.resolving import ColumnDefinition, Resolver
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.targets import kind_of
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts
from knowable_vintages.readers.formats.hubverse import Hubverse, quantile_series, without_level

# By name, each benchmark's settings and its parsed expression.
BenchmarkSettings = Mapping[str, tuple[Benchmark, Node]]
_MOST_LEVELS_NAMED = 6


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
    """Return the study's benchmarks, each with its expression parsed.

    "*" becomes a `forecast` for each model that is not listed by name. Those keep its `source`.
    """
    resolver = Resolver(study, archive)
    resolved = {}
    for name, benchmark in study.benchmarks.items():
        if (name == WILDCARD) != (benchmark.source is not None):
            raise InputError(f'Benchmark {name!r}: `source` and the name "*" go together, as "*": {{source: NAME}}.')
        if benchmark.source is None:
            resolved[name] = benchmark, resolver.tree(benchmark.text)
            continue
        for model in _models_of(benchmark.source, archive):
            if model not in study.benchmarks:
                tree = series_node(model)
                resolved[model] = benchmark.model_copy(update={"forecast": str(tree)}), tree
    return resolved


def _models_of(name: str, archive: Archive) -> list[str]:
    """Return the series of each model in a source."""
    source = archive.sources.get(name)
    if source is None:
        raise InputError(f"Benchmark '*': the study has no source {name!r}. {suggest(name, archive.sources)}")
    if not (isinstance(source, Hubverse) and source.has_many_models):
        raise InputError(
            f"Benchmark '*': source {name!r} has no models. It needs `format: hubverse` and "
            '`series: {"*": {target: TARGET}}`. For one series, write NAME: {forecast: SERIES}.'
        )
    build = archive.builds().get(name)
    if build is None:
        raise InputError(f"Benchmark '*': source {name!r} has no models yet. Read its files with `knowable ingest`.")
    return sorted(set(map(without_level, build.frequencies)))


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
    """Read one benchmark at those origins, from the first fold on, at which it had something new."""
    procedure = outcomes.procedure
    cadence = procedure.cadence
    kind = kind_of(procedure)
    origins = origins[origins >= max(procedure.first_forecast, _first_origin(name, benchmark, cadence))]
    horizons = benchmark.horizons or procedure.horizons
    trees = _trees_read(name, benchmark, tree, procedure, archive)
    # Among a hub's models, one that lacks the study's entity only has no forecasts.
    checked = checked and not (benchmark.source and procedure.entity)
    facts = load_more_facts(archive, trees, procedure, outcomes.facts, checked)

    notes = [_note(benchmark, procedure)]
    if not len(origins):
        values = np.empty((len(horizons), 0, len(facts.entities), len(kind.columns)))
    elif benchmark.source:
        given = np.stack([_values_for_label_periods(trees, facts, outcomes, origins, ahead) for ahead in horizons])
        series = series_read_by(trees)
        given[:, ~has_new_vintage(facts, series, cadence, origins)] = np.nan
        values, remarks = _at_target_levels(given, series, procedure.target.quantiles)
        notes += remarks
    elif benchmark.forecast:
        issued = IssuedNumbers(archive, facts, tree, procedure, origins)
        values = np.stack(
            [_values_for_label_periods(trees, facts, outcomes, origins, ahead, issued) for ahead in horizons]
        )
    else:
        is_fresh = has_new_release(archive, facts, tree, cadence, origins)
        newest = np.where(is_fresh[..., None], _newest_values(trees, facts, procedure, origins), np.nan)
        values = np.broadcast_to(newest, (len(horizons), *newest.shape))

    parts = []
    for horizon, cells in zip(horizons, values, strict=True):
        is_complete = np.asarray(~np.isnan(cells).any(axis=-1))
        panel = Panel.from_cells(kind.columns, origins, cells, cells, is_complete)
        keys = panel.keys(cadence, facts.entities).assign(horizon=horizon)
        parts.append(keys.join(pd.DataFrame(panel.values, columns=kind.columns)))
    forecasts = pd.concat(parts)
    kind.check_benchmark(name, forecasts)
    # An expression that falls as its series rises turns the quantiles round.
    forecasts[kind.quantile_columns] = np.sort(forecasts[kind.quantile_columns], axis=1)
    return BenchmarkForecasts(name, " ".join(filter(None, notes)), horizons, forecasts)


def benchmark_series(benchmarks: BenchmarkSettings, archive: Archive, procedure: Procedure) -> list[str]:
    """Return the series that the benchmarks read, with their quantiles."""
    trees = []
    for name, (benchmark, tree) in benchmarks.items():
        trees += _trees_read(name, benchmark, tree, procedure, archive)
    return series_read_by(trees)


def _trees_read(name: str, benchmark: Benchmark, tree: Node, procedure: Procedure, archive: Archive) -> list[Node]:
    """Return the expressions that a benchmark is read through. A hub's model has one for each of its own levels."""
    if benchmark.source is None:
        return _trees_by_level(name, tree, procedure, archive)
    levels = [series for series in archive.catalog() if series != name and without_level(series) == name]
    return [tree, *map(series_node, levels)]


def _at_target_levels(given: np.ndarray, series: list[str], levels: list[float]) -> tuple[np.ndarray, list[str]]:
    """Return a model's forecasts at the target's levels, and remarks on those that do not fit them.

    The last axis of `given` is by series: the model's own, and then its quantiles. A forecast with no quantiles is
    the same at every level. One that lacks only some has NaN there, since filling them in would score our guess.
    """
    model = series[0]
    wanted = [model, *(quantile_series(model, level) for level in levels)]
    columns = pd.Index(series).get_indexer(pd.Index(wanted))
    values = np.where(columns >= 0, given[..., columns], np.nan)
    is_given = ~np.isnan(given)
    is_point = is_given[..., 0] & ~is_given[..., 1:].any(axis=-1)
    values[is_point] = values[is_point][:, :1]

    remarks = []
    if levels and is_point.any():
        remarks.append(f"Forecasts with no quantiles, taken as the same at every level: {is_point.sum():,}.")
    is_lacking = np.isnan(values[is_given.any(axis=-1)])
    if is_lacking.any():
        names = np.array(["a median or mean", *(f"q{level:g}" for level in levels)])[is_lacking.any(axis=0)]
        shown = ", ".join([*names[:_MOST_LEVELS_NAMED], *(["..."] if len(names) > _MOST_LEVELS_NAMED else [])])
        remarks.append(f"Forecasts not scored, for lack of {shown}: {is_lacking.any(axis=1).sum():,}.")
    if not is_given.any():
        remarks.append("It has no forecast for the study's origins, entities and horizons.")
    return values, remarks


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


def _newest_values(trees: list[Node], facts: Facts, procedure: Procedure, origins: np.ndarray) -> np.ndarray:
    """Return each expression's newest known value, by origin, entity and expression."""
    definitions = {f"level {number}": ColumnDefinition.from_tree(tree) for number, tree in enumerate(trees)}
    return newest_values(definitions, facts, procedure, origins).to_cells(origins, len(facts.entities))


def _values_for_label_periods(
    trees: list[Node],
    facts: Facts,
    outcomes: Labels,
    origins: np.ndarray,
    horizon: int,
    issued: IssuedNumbers | None = None,
) -> np.ndarray:
    """Return each expression's value for the periods that the label covers, by origin, entity and expression.

    With `issued`, it is NaN unless each of those periods has had a number since the origin before.
    """
    cadence = outcomes.procedure.cadence
    covered = kind_of(outcomes.procedure).benchmark_steps(*outcomes.periods.covered(origins, horizon))
    terms = []
    for steps, is_counted in zip(*covered, strict=True):
        windows = build_windows(trees, facts, cadence, cadence.as_of_day(origins), steps, 1)
        values = np.concatenate([evaluate(tree.as_target(), windows, 1, strict=False) for tree in trees], axis=-1)
        if issued:
            values = np.where(issued.at(windows)[..., None], values, np.nan)
        terms.append(np.where(is_counted[:, None, None], values, 0))
    return np.sum(terms, axis=0)
