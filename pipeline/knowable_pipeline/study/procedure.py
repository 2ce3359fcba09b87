"""A study's method with every name resolved. A draft and a frozen study are two values of this one type."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from knowable_pipeline.study.calendar import Calendar
from knowable_pipeline.study.candidates import Recipe, expand
from knowable_pipeline.study.expressions import Node
from knowable_pipeline.study.freeze import frozen_parts
from knowable_pipeline.study.resolving import Definition, Resolver
from knowable_pipeline.study.study_file import AllBut, StudyFile
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.study.user_code import Code, file_of
from knowable_pipeline.study.versions import versions_with
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.loading import Entities

ELIGIBLE = "(eligible)"


def per_column(expression: str) -> str:
    return f"(per {expression})"


def newest_column(target: Target, horizon: int) -> str:
    differs = target.within or horizon < 0 or isinstance(target.expression, dict)
    return f"(newest target, horizon {horizon})" if differs else "(newest target)"


@dataclass(frozen=True)
class Procedure:
    timezone: str
    # One entity, or with `entities` a panel.
    entity: str | None
    entities: Entities | None
    max_age: int
    features: dict[str, Definition]
    # Columns that are worked out like features, and that no model is shown.
    aids: dict[str, Definition]
    target: Target
    # The target's expression at each horizon.
    outcomes: dict[int, Node]
    recipes: dict[str, Recipe]
    alerts: Alerts
    code: Code
    calendar: Calendar
    cadence: Cadence
    start: int
    fold_starts: tuple[int, ...]
    freeze: int
    # The sources in use, each with the series of its that are read.
    sources: dict[str, list[str]]
    # Of Python, and of every package that it runs.
    versions: str
    fingerprint: str

    @property
    def horizons(self) -> list[int]:
        return list(self.outcomes)

    @property
    def columns(self) -> dict[str, Definition]:
        return self.features | self.aids

    @property
    def feature_series(self) -> list[str]:
        return _series_of(self.features.values())

    @property
    def target_series(self) -> list[str]:
        return _series_of(self.outcomes.values())

    @property
    def series(self) -> list[str]:
        return _series_of([*self.columns.values(), *self.outcomes.values()])

    @property
    def folds(self) -> list[np.ndarray]:
        """The origins of each fold."""
        return [self.origins(first, following - 1) for first, following in pairwise([*self.fold_starts, self.freeze])]

    def origins(self, first: int, last: int) -> np.ndarray:
        return np.arange(first, last + 1, self.cadence.stride)


def procedure_of(
    study: StudyFile, archive: Archive, frozen_sources: Mapping[str, list[str]] | None = None
) -> Procedure:
    calendar = study.calendar
    resolver = Resolver(study, archive, frozen_sources)
    features = resolver.features()
    recipes = expand(study.candidates)
    outcomes = {horizon: resolver.outcome(horizon) for horizon in study.target.horizons}
    for recipe in (leaf for whole in recipes.values() for leaf in whole.leaves):
        for name in set(recipe.features) - set(features):
            raise InputError(f"Candidate {recipe.name!r} names no feature {name!r}. {suggest(name, features)}")
    series = _series_of([*features.values(), *outcomes.values()])
    resolver.sources_of(series)
    aids = _aids(study, resolver, outcomes)
    sources = resolver.sources_of(list(dict.fromkeys([*series, *_series_of(aids.values())])))
    code = Code(study.python_files, study.folder)
    classes = {name for recipe in recipes.values() for name in recipe.class_names() if not file_of(name)}
    versions = versions_with({name.partition(".")[0] for name in classes} | code.packages())
    return Procedure(
        timezone=study.timezone,
        entity=study.entity,
        entities=_entities(study),
        max_age=study.max_age,
        features=features,
        aids=aids,
        target=study.target,
        outcomes=outcomes,
        recipes=recipes,
        alerts=study.alerts,
        code=code,
        calendar=calendar,
        cadence=calendar.cadence,
        start=calendar.cadence.parse(calendar.start),
        fold_starts=tuple(map(calendar.cadence.parse, calendar.folds)),
        freeze=calendar.cadence.parse(calendar.freeze),
        sources=sources,
        versions=versions,
        fingerprint=digest(frozen_parts(study, sources), sources, versions),
    )


def _aids(study: StudyFile, resolver: Resolver, outcomes: dict[int, Node]) -> dict[str, Definition]:
    aids = {ELIGIBLE: resolver.column(study.eligible)} if study.eligible else {}
    for candidate in study.candidates.values():
        if candidate.learns and candidate.learns.per:
            aids[per_column(candidate.learns.per)] = resolver.column(candidate.learns.per)
    for horizon, tree in outcomes.items() if study.target.kind == "number" else ():
        spacing = max(study.calendar.cadence.spacing_of(resolver.catalog[name].frequency) for name in tree.series)
        # A nowcast starts from its own period's value, where that is out. A longer period sits on its last month.
        steps_back = -horizon - (spacing - 1)
        anchor = Node("lag", (tree,), count=steps_back).as_target() if steps_back > 0 else tree
        summed_over = horizon if study.target.within else 0
        aids[newest_column(study.target, horizon)] = replace(Definition.of(anchor), summed_over=summed_over)
    return aids


def _entities(study: StudyFile) -> Entities | None:
    if isinstance(study.entities, AllBut):
        return Entities(but=tuple(study.entities.but))
    if isinstance(study.entities, list):
        return Entities(only=tuple(study.entities))
    return Entities() if study.entities else None


def _series_of(readers: Iterable[Definition | Node]) -> list[str]:
    return list(dict.fromkeys(name for reader in readers for name in reader.series))
