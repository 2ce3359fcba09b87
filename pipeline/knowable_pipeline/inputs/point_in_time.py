"""Join a study's features to a user's own rows, each as it was known on that row's day."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knowable_pipeline.expressions.evaluation import evaluate
from knowable_pipeline.inputs.features import newest_and_age
from knowable_pipeline.inputs.grids import batches, build_windows, steps_read
from knowable_pipeline.inputs.loading import series_with_counted_releases
from knowable_pipeline.inputs.own_rows import row_days, row_entities
from knowable_pipeline.inputs.python_features import evaluate_python_feature
from knowable_pipeline.study.calendar import Calendar
from knowable_pipeline.study.procedure import entity_choice, series_read_by
from knowable_pipeline.study.resolving import ColumnDefinition, Resolver, decode_categories
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.user_code import Code
from knowable_vintages.calendar import clock
from knowable_vintages.calendar.cadence import CADENCES, Cadence
from knowable_vintages.calendar.periods import Day, day_text
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.facts import Facts
from knowable_vintages.queries.loading import EntityChoice, add_unchanged_releases, load_facts, load_panel
from knowable_vintages.queries.stored import first_period

# Most rows have a value in one of so many newest steps, so those are tried first.
_STEPS_TRIED_FIRST = 3


def features_at(
    study: StudyFile, archive: Archive, rows: pd.DataFrame, day: str | None, entity: str | list[str] | None
) -> pd.DataFrame:
    """Return the rows with each feature as known on their days. Those `at_target` have no period, and are left out."""
    if not study.features:
        raise InputError(f"{study.name} has no `features` to join.")
    study = study if study.optional_calendar else _with_calendar(study, archive)
    resolver = Resolver(study, archive)
    columns = {name: column for name, column in resolver.features().items() if not column.is_at_target}
    for name in rows.columns.intersection(list(columns)):
        raise InputError(f"The rows already have a column {name!r}, which is also a feature. Rename one.")
    series = series_read_by(columns.values())
    resolver.sources_of(series)
    days = row_days(rows, day, study.timezone)
    facts, places = _load_facts(archive, series, study, row_entities(rows, entity, study))
    trees = [column.tree for column in columns.values() if column.tree]
    facts = add_unchanged_releases(archive, facts, series_with_counted_releases(trees))
    reader = _Reader(facts, study.calendar.cadence, Code(study.python_files, study.folder), study.max_age)
    places = np.broadcast_to(places, len(days))
    values = {name: reader.newest(name, column, days, places) for name, column in columns.items()}
    return pd.concat([rows, decode_categories(pd.DataFrame(values, rows.index), columns)], axis=1)


def _with_calendar(study: StudyFile, archive: Archive) -> StudyFile:
    """Give a study a calendar up to today, whose steps are the shortest periods that its features read."""
    catalog = archive.catalog()
    features = study.features.values()
    named = {name for one in features if one.expression for name in study.expand_definitions(one.expression).series}
    named.update(name for feature in features for name in feature.series or ())
    by_frequency = {catalog[name].frequency: name for name in sorted(named & catalog.keys() or catalog)}
    every = next((every for every in ("day", "week") if CADENCES[every].frequency in by_frequency), "month")
    start = clock.today(study.timezone)
    if every == "week":
        start = Day(start + (first_period(archive, by_frequency["weekly"]) - start) % 7)
    max_age = study.max_age if "max_age" in study.model_fields_set else CADENCES[every].default_max_age
    calendar = Calendar(every=every, start=day_text(start))
    return study.model_copy(update={"optional_calendar": calendar, "max_age": max_age})


def _load_facts(
    archive: Archive, series: list[str], study: StudyFile, entities: "pd.Categorical[str] | None"
) -> tuple[Facts, np.ndarray]:
    """Load the series, and find each row's place among their entities. It is -1 for one that they lack."""
    if entities is not None:
        facts = load_panel(archive, series, entity_choice(study) or EntityChoice(), checked=False)
        places = pd.Index(facts.entities).get_indexer(entities.categories)
        if (places >= 0).any() or not len(entities):
            return facts, np.append(places, [-1])[entities.codes]
        if len(facts.entities) and len(places):
            name = entities.categories[0]
            raise InputError(f"No series has the entity {name!r}, or any other. {suggest(name, facts.entities[:21])}")
    return load_facts(archive, series, study.entity), np.zeros(1, int)


@dataclass(frozen=True)
class _Reader:
    """Reads features in the views of any days."""

    facts: Facts
    cadence: Cadence
    code: Code
    max_age: int

    def newest(self, name: str, column: ColumnDefinition, days: np.ndarray, entities: np.ndarray) -> np.ndarray:
        """Return a feature's newest value for each pair of a day and an entity."""
        values = np.full(len(days), np.nan)
        most_steps = self.max_age + 1 if self.facts.dated(column.series) else 1
        for count in sorted({min(_STEPS_TRIED_FIRST, most_steps) if column.tree else most_steps, most_steps}):
            rows = np.flatnonzero(np.isnan(values) & (entities >= 0))
            if len(rows):
                values[rows] = self._newest_within(count, name, column, days[rows], entities[rows])
        return values

    def _newest_within(
        self, count: int, name: str, column: ColumnDefinition, days: np.ndarray, entities: np.ndarray
    ) -> np.ndarray:
        """Return the newest values among the last `count` steps. Each distinct day is one view."""
        views, distinct_days = pd.factorize(days, sort=True)
        steps = self.cadence.step_of(distinct_days)
        trees = [column.tree] if column.tree else []
        width = count + steps_read(trees, self.facts, self.cadence, steps[-1])
        values = np.empty(len(days))
        for batch in batches(len(distinct_days), len(self.facts.entities) * width):
            windows = build_windows(trees, self.facts, self.cadence, distinct_days[batch], steps[batch], count)
            rows = np.flatnonzero((views >= batch.start) & (views < batch.stop))
            cells = views[rows] - batch.start, entities[rows]
            if column.tree:
                recent = evaluate(column.tree, windows, count)
            else:
                is_wanted = np.zeros((len(windows.days), len(self.facts.entities)), bool)
                is_wanted[cells] = True
                recent = evaluate_python_feature(name, column, self.code, windows, is_wanted, count, False)
            values[rows] = newest_and_age(column, windows, recent)[0][cells]
        return values
