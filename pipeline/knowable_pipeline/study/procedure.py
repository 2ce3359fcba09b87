"""The procedure: a study file with every name resolved against its archive, ready to run."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from knowable_pipeline.expressions.tree import Node, series_node
from knowable_pipeline.study.calendar import Calendar
from knowable_pipeline.study.candidates import PRETRAINED, Recipe, expand
from knowable_pipeline.study.pretrained import pin_weights
from knowable_pipeline.study.resolving import ColumnDefinition, Resolver
from knowable_pipeline.study.selection import Selection, challenger_definitions, frozen_parts
from knowable_pipeline.study.study_file import AllBut, StudyFile
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.study.user_code import Code, python_file_in
from knowable_pipeline.study.versions import versions_with
from knowable_vintages.calendar.cadence import Cadence
from knowable_vintages.calendar.periods import Step
from knowable_vintages.digest import digest
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.loading import EntityChoice

# The name of the auxiliary column that says whether an entity gets a row.
ELIGIBLE = "(eligible)"
# The packages that our own models of histories rest on.
_PACKAGES_BEHIND = {PRETRAINED: {"chronos-forecasting", "torch"}}


def anchor_column(target: Target, horizon: int) -> str:
    """Return the name of the auxiliary column that holds a horizon's *anchor*: the target's newest known value."""
    differs_by_horizon = target.within or horizon < 0 or isinstance(target.expression, dict)
    return f"(newest target, horizon {horizon})" if differs_by_horizon else "(newest target)"


@dataclass(frozen=True)
class Procedure:
    """All that decides a study's forecasts, apart from the facts. A draft and a frozen study are both of this type."""

    timezone: str
    # One entity, or with `entities` a panel.
    entity: str | None
    entities: EntityChoice | None
    max_age: int
    features: dict[str, ColumnDefinition]
    # Columns that are worked out like features, and that no model is shown.
    auxiliary_columns: dict[str, ColumnDefinition]
    target: Target
    # The target's expression at each horizon.
    outcomes: dict[int, Node]
    recipes: dict[str, Recipe]
    # The other series that models of histories are handed.
    model_series: dict[str, Node]
    select_by: str | None
    alerts: Alerts
    code: Code
    calendar: Calendar
    cadence: Cadence
    start: Step
    fold_starts: tuple[Step, ...]
    freeze: Step
    # The sources in use, each with those of its series that are read.
    sources: dict[str, list[str]]
    # Of Python, and of every package that it runs.
    versions: str
    # By name, the commit of each pretrained model from the hub.
    revisions: dict[str, str]
    # A hash of all that a selection freezes, and of the versions.
    fingerprint: str
    # What messages call one of its recipes.
    role: str = "Candidate"

    @property
    def horizons(self) -> list[int]:
        """The target's horizons, in order."""
        return list(self.outcomes)

    @cached_property
    def columns(self) -> dict[str, ColumnDefinition]:
        """The stored columns: the features, then the auxiliary ones. One `at_target` is there once for each horizon."""
        return _stored_columns(self.features | self.auxiliary_columns, self.horizons)

    def stored_names_at(self, horizon: int) -> dict[str, str]:
        """Return the stored column behind each feature and auxiliary column, at one horizon."""
        defined = self.features | self.auxiliary_columns
        return {name: _stored_name(name, column, horizon) for name, column in defined.items()}

    def stored_names(self, name: str) -> list[str]:
        """Return the stored columns behind a feature or an auxiliary column, at all horizons."""
        column = (self.features | self.auxiliary_columns)[name]
        return list(_stored_columns({name: column}, self.horizons))

    @property
    def feature_columns(self) -> dict[str, ColumnDefinition]:
        """The stored columns of the features alone."""
        return _stored_columns(self.features, self.horizons)

    @property
    def auxiliary_names(self) -> list[str]:
        """The names of the stored columns that are no features."""
        return list(_stored_columns(self.auxiliary_columns, self.horizons))

    @property
    def trees(self) -> list[Node]:
        """Every expression that a column, a model or the target reads."""
        defined = self.features | self.auxiliary_columns
        trees = [column.tree for column in defined.values() if column.tree]
        return [*trees, *self.outcomes.values(), *self.model_series.values()]

    @cached_property
    def model_candidates(self) -> frozenset[str]:
        """The names of the candidates that are, or average, a model of histories."""
        return frozenset(name for name, recipe in self.recipes.items() if recipe.has_model)

    @property
    def feature_series(self) -> list[str]:
        """The series that forecasts are made from: those of the features, and those that models are handed."""
        handed = [*self.outcomes.values(), *self.model_series.values()] if self.model_candidates else []
        return series_read_by([*self.features.values(), *handed])

    @property
    def target_series(self) -> list[str]:
        """The series that the target reads."""
        return series_read_by(self.outcomes.values())

    @property
    def series(self) -> list[str]:
        """The series that any column, model or the target reads."""
        return series_read_by([*self.columns.values(), *self.outcomes.values(), *self.model_series.values()])

    @property
    def first_forecast(self) -> Step:
        """The first origin that is forecast, in a fold or after the freeze."""
        return min([*self.fold_starts, self.freeze])

    @property
    def folds(self) -> list[np.ndarray]:
        """The origins of each fold."""
        bounds = pairwise([*self.fold_starts, self.freeze])
        return [self.origins(first, Step(following - 1)) for first, following in bounds]

    @cached_property
    def forecast_cadence(self) -> Cadence:
        """The cadence of the origins that are forecast from the freeze on."""
        return self.calendar.forecast_cadence

    def test_origins(self, origins: np.ndarray) -> np.ndarray:
        """Return those of some origins that are forecast from the freeze on."""
        return origins[(origins >= self.freeze) & (self.forecast_cadence.on_or_after(origins) == origins)]

    def is_forecast(self, origins: np.ndarray) -> np.ndarray:
        """Mark the origins that are forecast, in a fold or from the freeze on."""
        in_folds = [fold[:: self.calendar.stride] for fold in self.folds]
        return np.isin(origins, np.concatenate([*in_folds, self.test_origins(origins)]))

    def partition_of(self, cutoff: Step) -> Step:
        """Return the test origin with which a cutoff is audited: the last by then, or else the freeze."""
        return max(self.forecast_cadence.on_or_before(cutoff), self.freeze)

    def origins(self, first: Step, last: Step) -> np.ndarray:
        """Return the origins from `first`, which must be one, up to `last`."""
        return np.arange(first, last + 1, self.cadence.stride)


def _stored_name(name: str, column: ColumnDefinition, horizon: int) -> str:
    return f"{name}@{horizon}" if column.is_at_target else name


def _stored_columns(defined: dict[str, ColumnDefinition], horizons: list[int]) -> dict[str, ColumnDefinition]:
    columns: dict[str, ColumnDefinition] = {}
    for name, column in defined.items():
        if column.is_at_target:
            columns |= {_stored_name(name, column, horizon): replace(column, horizon=horizon) for horizon in horizons}
        else:
            columns[name] = column
    return columns


def resolve_procedure(study: StudyFile, archive: Archive, selection: Selection | None = None) -> Procedure:
    """Resolve a study against its archive. A frozen one keeps to its selection's sources and pretrained weights."""
    calendar = study.calendar
    resolver = Resolver(study, archive, selection.sources if selection else None)
    features = resolver.features()
    recipes, revisions, weights = _pin_weights(
        expand(study.candidates), study.folder, selection.revisions if selection else {}
    )
    model_series = _model_series(recipes, resolver)
    outcomes = {horizon: resolver.outcome(horizon) for horizon in study.target.horizons}
    _check_features_exist(recipes, features)
    _check_at_target_names(features, recipes, model_series)
    series = series_read_by([*features.values(), *outcomes.values(), *model_series.values()])
    resolver.sources_of(series)  # refuses an unknown series, before the anchors look its frequency up
    auxiliary_columns = _auxiliary_columns(study, resolver, outcomes)
    sources = resolver.sources_of(list(dict.fromkeys(series + series_read_by(auxiliary_columns.values()))))
    code = Code(study.python_files, study.folder)
    versions = _versions(recipes, code, weights, [*(features | auxiliary_columns).values()])
    return Procedure(
        timezone=study.timezone,
        entity=study.entity,
        entities=entity_choice(study),
        max_age=study.max_age,
        features=features,
        auxiliary_columns=auxiliary_columns,
        target=study.target,
        outcomes=outcomes,
        recipes=recipes,
        model_series=model_series,
        select_by=study.select_by,
        alerts=study.alerts,
        code=code,
        calendar=calendar,
        cadence=calendar.cadence,
        start=calendar.cadence.parse(calendar.start),
        fold_starts=tuple(map(calendar.cadence.parse, calendar.folds)),
        freeze=calendar.cadence.parse(calendar.freeze),
        sources=sources,
        versions=versions,
        revisions=revisions,
        fingerprint=digest(frozen_parts(study, sources), sources, versions),
    )


def resolve_challengers(study: StudyFile, archive: Archive, official: Procedure) -> dict[str, Procedure | InputError]:
    """Return, for each challenger, the procedure that has it as its one candidate, or why there can be none."""
    procedures: dict[str, Procedure | InputError] = {}
    definitions = challenger_definitions(study)
    for name, recipe in study.challenger_recipes().items():
        try:
            procedure = _resolve_challenger(recipe, Resolver(study, archive), official)
        except InputError as error:
            procedures[name] = InputError(f"Challenger {name!r}: {error}")
        else:
            fingerprint = digest(official.fingerprint, name, definitions[name], procedure.versions)
            procedures[name] = replace(procedure, fingerprint=fingerprint)
    return procedures


def _resolve_challenger(recipe: Recipe, resolver: Resolver, official: Procedure) -> Procedure:
    """Put a challenger in place of a procedure's candidates. The features and the rows stay as they are."""
    study = resolver.study
    recipes, _, weights = _pin_weights({recipe.name: recipe}, study.folder, official.revisions)
    _check_features_exist(recipes, official.features)
    model_series = _model_series(recipes, resolver)
    _check_at_target_names(official.features, recipes, model_series)
    own_columns = {name: resolver.column(text) for name, text in recipe.expressions.items()}
    procedure = replace(
        official,
        role="Challenger",
        recipes=recipes,
        model_series=model_series,
        auxiliary_columns=official.auxiliary_columns | own_columns,
    )
    # One that is a candidate too keeps the official code and versions, so that its fits are not made twice.
    if recipe.name not in official.recipes:
        code = Code(study.python_files | study.files_run_by(recipe), study.folder)
        procedure = replace(
            procedure, code=code, versions=_versions(recipes, code, weights, list(procedure.columns.values()))
        )
    return replace(procedure, sources=resolver.sources_of(procedure.series))


def _model_series(recipes: dict[str, Recipe], resolver: Resolver) -> dict[str, Node]:
    names = (name for recipe in recipes.values() for leaf in recipe.leaves for name in leaf.series)
    return {name: resolver.tree(str(series_node(name))) for name in names}


def _pin_weights(
    recipes: dict[str, Recipe], folder: Path, frozen: Mapping[str, str]
) -> tuple[dict[str, Recipe], dict[str, str], list[str]]:
    """Fill in each pretrained model's revision: the one that it names, or else the frozen one, or else the newest.

    Returns the recipes, the revisions that were not named, and a word for each model to go with the versions.
    """
    revisions = {}
    words = set()

    def pinned(recipe: Recipe) -> Recipe:
        if recipe.members:
            return replace(recipe, members=tuple(map(pinned, recipe.members)))
        class_name, given = recipe.steps[0]
        if class_name != PRETRAINED:
            return recipe
        name = str(given.get("name"))
        settings, word = pin_weights(({"revision": frozen[name]} if name in frozen else {}) | given, folder)
        if "revision" in settings and "revision" not in given:
            revisions[name] = settings["revision"]
        words.add(word)
        return replace(recipe, steps=((PRETRAINED, settings),))

    return {name: pinned(recipe) for name, recipe in recipes.items()}, revisions, sorted(words)


def _versions(recipes: dict[str, Recipe], code: Code, weights: list[str], columns: list[ColumnDefinition]) -> str:
    packages = code.packages()
    packages |= {one.package for column in columns if column.tree for one in column.tree.operations if one.package}
    for name in {name for recipe in recipes.values() for name in recipe.class_names() if not python_file_in(name)}:
        packages |= _PACKAGES_BEHIND.get(name, {name.partition(".")[0]})
    return " ".join([versions_with(packages), *weights])


def _check_features_exist(recipes: dict[str, Recipe], features: dict[str, ColumnDefinition]) -> None:
    """Check the candidates' `features` against those that there are once patterns are matched."""
    leaves = [leaf for recipe in recipes.values() for leaf in recipe.leaves]
    for leaf in leaves:
        for name in leaf.features:
            if name not in features:
                raise InputError(f"Candidate {leaf.name!r} names no feature {name!r}. {suggest(name, features)}")


def _check_at_target_names(
    features: dict[str, ColumnDefinition], recipes: dict[str, Recipe], model_series: dict[str, Node]
) -> None:
    """Check that no `at_target` feature has the name of another column: a stored one, or one that a model is handed."""
    has_model = any(recipe.has_model for recipe in recipes.values())
    for name, column in features.items():
        if not column.is_at_target:
            continue
        if has_model and re.fullmatch(r"entity|horizon|period|target|value|probability|q0\.\d+", name):
            raise InputError(f"A model's tables have a column `{name}` of their own. Rename that feature.")
        if name in model_series and str(column.tree) != str(model_series[name]):
            raise InputError(
                f"Feature {name!r} would continue the series {name!r} in a model's `future`, so it must be "
                f"at_target({model_series[name]}). Give {column.text} another name."
            )
        if any(other.rpartition("@")[0] == name for other in features):
            raise InputError(f"Feature {name!r} is stored as `{name}@HORIZON`, so no other may be named so.")


def _auxiliary_columns(study: StudyFile, resolver: Resolver, outcomes: dict[int, Node]) -> dict[str, ColumnDefinition]:
    """Return the columns for `eligible`, for each `learns.per` and `weight`, and for the target's newest value."""
    columns = {}
    if study.eligible:
        columns[ELIGIBLE] = ColumnDefinition.from_tree(resolver.tree(study.eligible), study.eligible)
    for candidate in study.candidates.values():
        columns |= {name: resolver.column(text) for name, text in candidate.expressions.items()}
    if study.target.traits.has_anchor:
        for horizon, tree in outcomes.items():
            columns[anchor_column(study.target, horizon)] = _anchor(study, resolver, tree, horizon)
    return columns


def _anchor(study: StudyFile, resolver: Resolver, outcome: Node, horizon: int) -> ColumnDefinition:
    """Define the target's newest known value, from which a change is counted."""
    spacing = max(study.calendar.cadence.spacing_of(resolver.catalog[name].frequency) for name in outcome.series)
    # A nowcast starts from its own period's value, where that is out. A longer period sits on its last month.
    steps_back = -horizon - (spacing - 1)
    tree = outcome.lagged(steps_back).as_target() if steps_back > 0 else outcome
    return replace(ColumnDefinition.from_tree(tree), summed_over=horizon if study.target.within else 0)


def entity_choice(study: StudyFile) -> EntityChoice | None:
    """Return the entities of a panel, or None for a study of one."""
    if isinstance(study.entities, AllBut):
        return EntityChoice(but=tuple(study.entities.but))
    if isinstance(study.entities, list):
        return EntityChoice(only=tuple(study.entities))
    return EntityChoice() if study.entities else None


def series_read_by(readers: Iterable[ColumnDefinition | Node]) -> list[str]:
    """Return the distinct series that some columns or expressions read, in order."""
    return list(dict.fromkeys(name for reader in readers for name in reader.series))
