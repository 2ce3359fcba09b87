"""Resolve the names and patterns in a study file's expressions to the series and categories of its archive."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import chain

import pandas as pd

from knowable_pipeline.expressions.functions import AT_TARGET
from knowable_pipeline.expressions.parser import parse
from knowable_pipeline.expressions.tree import WILDCARD, Node, series_node
from knowable_pipeline.study.study_file import StudyFile
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.as_of import series_released_by

_TEXT_COMPARISONS = ("==", "!=")


@dataclass(frozen=True)
class ColumnDefinition:
    """How a column is worked out: by an expression's `tree` or, without one, by the Python function in `text`."""

    text: str
    series: tuple[str, ...]
    tree: Node | None = None
    # Whether a pattern made it. Then it may have no value at all.
    is_matched: bool = False
    # For a column of text, the text that each value stands for.
    categories: dict[float, str] = field(default_factory=dict)
    # For the anchor of a sum `within` so many steps. Its value is multiplied by the periods that the label covers.
    summed_over: int = 0
    # Whether its tree is worked out at the period that the label is about. It is then stored once for each `horizon`.
    is_at_target: bool = False
    horizon: int | None = None

    @classmethod
    def from_tree(cls, tree: Node, text: str = "") -> "ColumnDefinition":
        """Define a column by an expression. `text` is the expression as the study file has it."""
        return cls(text or str(tree), tree.series, tree)


def decode_categories(table: pd.DataFrame, columns: Mapping[str, ColumnDefinition]) -> pd.DataFrame:
    """Decode the columns of text into pandas categoricals, each with only the categories that it holds."""
    decoded = {}
    for name, column in columns.items():
        if column.categories and name in table:
            texts = table[name].map(column.categories)
            categories = pd.Index(texts.dropna().unique(), dtype="str").sort_values()
            decoded[name] = pd.Categorical(texts, categories)
    return table.assign(**decoded)


class Resolver:
    """Turns a study's expressions into trees that can be worked out on its archive.

    Once a study is frozen, patterns and Python features see only the sources that were in use then.
    """

    def __init__(
        self, study: StudyFile, archive: Archive, frozen_sources: Mapping[str, list[str]] | None = None
    ) -> None:
        self.study = study
        self.archive = archive
        self.frozen_sources = frozen_sources
        self.catalog = archive.catalog()
        self.categories = archive.categories()
        # The series that patterns and Python features see.
        self.visible_series = [
            name
            for name, info in self.catalog.items()
            if not archive.sources[info.source].serves_benchmarks_only
            and (frozen_sources is None or info.source in frozen_sources)
        ]

    def tree(self, text: str) -> Node:
        """Resolve an expression that must give a number, and is the same at every horizon."""
        column = self.column(text)
        if column.is_at_target:
            raise _misplaced_at_target(text)
        assert column.tree, "only a Python feature has none"
        return column.tree

    def column(self, text: str) -> ColumnDefinition:
        """Define a column by an expression that must give a number."""
        column = self._define(self.study.expand_definitions(text), text)
        if column.categories:
            raise InputError(f'{text!r} is text, where a number is needed. Compare it, as in {text} == "something".')
        return column

    def outcome(self, horizon: int) -> Node:
        """Resolve the target's expression at a horizon."""
        tree = self.tree(self.study.target.expression_at(horizon))
        if tree.reads_revisions:
            raise InputError("A target takes no `release(...)` or `before(...)`. Its own key `release` picks one.")
        for name in filter(self.catalog.__contains__, tree.series):
            source = self.catalog[name].source
            if self.archive.sources[source].is_plan:
                raise InputError(
                    f"The target reads {name!r}, which source {source!r} says is `known_ahead`, so there would be "
                    "nothing to forecast. Read it with a source of its own that has `release_lag`."
                )
        return tree.as_target()

    def features(self) -> dict[str, ColumnDefinition]:
        """Define each feature, with a pattern replaced by one feature for each series that it matches."""
        features: dict[str, ColumnDefinition] = {}
        # The expression of each feature so far, written out.
        earlier: dict[str, Node] = {}
        for name, feature in self.study.features.items():
            if feature.function:
                features[name] = ColumnDefinition(feature.function, tuple(feature.series or self.visible_series))
                continue
            text = str(feature.expression)
            written_out = self._expand_features(name, self.study.expand_definitions(text), earlier)
            if feature.is_pattern:
                for series, column in self._expand_pattern(name, text, written_out).items():
                    is_name_taken = series in features or series in self.study.features
                    features[column.text if is_name_taken else series] = column
            else:
                earlier[name] = written_out
                features[name] = self._define(written_out, text)
        if all(column.is_at_target for column in features.values()):
            return self._newest_values() | features
        return features

    def _newest_values(self) -> dict[str, ColumnDefinition]:
        """Define the features that give rows to models of histories: the newest values of all that they are handed."""
        candidates = self.study.candidates.values()
        if any(candidate.steps for candidate in candidates):
            raise InputError(
                "`at_target` features alone make no rows. Add one that is read at the origin, such as the target's "
                "newest value. A candidate's `features` can leave it out."
            )
        target = self.study.target
        texts = {"target": target.expression_at(target.horizons[0])}
        texts |= {name: str(series_node(name)) for candidate in candidates for name in candidate.series}
        return {name: ColumnDefinition.from_tree(self.tree(text), text) for name, text in texts.items()}

    def _expand_features(self, name: str, tree: Node, earlier: dict[str, Node]) -> Node:
        """Write out the earlier features that a feature names. A series of the same name comes first."""
        series = self.catalog if self.frozen_sources is None else set(chain(*self.frozen_sources.values()))
        named = [other for other in tree.series if other in self.study.features and other not in series]
        for other in named:
            if other not in earlier and other not in (name, WILDCARD):
                raise InputError(
                    f"Feature {name!r} names {other!r}, which must be an expression that is listed above it."
                )
        return tree.substituted({other: earlier[other] for other in named if other in earlier})

    def sources_of(self, series: list[str]) -> dict[str, list[str]]:
        """Group series by their sources, and check that each may be used in a forecast."""
        sources = self.archive.sources_of(series)
        for source in sources:
            if self.archive.sources[source].serves_benchmarks_only:
                raise InputError(
                    f"Source {source!r} serves benchmarks only, since hubs post their files late and rewrite them. "
                    "Take its series out of the features and the target."
                )
        return {source: [name for name in series if self.catalog[name].source == source] for source in sources}

    def _define(self, tree: Node, text: str) -> ColumnDefinition:
        is_at_target = tree.form == AT_TARGET
        inner = tree.arguments[0] if is_at_target else tree
        if AT_TARGET in inner.forms:
            raise _misplaced_at_target(str(tree))
        inner = self._resolve(inner)
        column = ColumnDefinition.from_tree(inner, text)
        return replace(column, categories=self._categories_of(inner), is_at_target=is_at_target)

    def _resolve(self, tree: Node) -> Node:
        """Fill in what a tree needs from the study and the archive: categories' codes, `max_age` and an implied `n`."""
        operation = tree.operation
        if operation is None:
            return tree
        tree = self._encode_categories(replace(tree, arguments=tuple(map(self._resolve, tree.arguments))))
        for parameter, argument in zip(operation.parameters, tree.arguments, strict=False):
            is_attribute = argument.name in self.catalog and self.catalog[argument.name].frequency == "timeless"
            if parameter.kind == "series" and (is_attribute or not argument.is_series):
                raise InputError(f"In {tree}, {argument} must be a series that has periods. Put any function outside.")
        if operation.fills_gaps:
            tree = replace(tree, max_age=self.study.max_age)
        if operation.implied_n:
            frequencies = (self.catalog[name].frequency for name in tree.series if name in self.catalog)
            steps_in_period = max(map(self.study.calendar.cadence.steps_in, frequencies), default=1)
            tree = replace(tree, n=operation.implied_n(steps_in_period, self.study.max_age))
        return tree

    def _categories_of(self, tree: Node) -> dict[float, str]:
        """Return the text that each of an expression's values stands for. One that gives numbers has none."""
        if tree.is_series:
            return self.categories.get(tree.name, {})
        if not (tree.operation and tree.operation.passes_text):
            return {}
        return {code: text for argument in tree.arguments for code, text in self._categories_of(argument).items()}

    def _encode_categories(self, tree: Node) -> Node:
        """Replace the word that a series of text is compared with by the code of that category."""
        codes = {text: code for argument in tree.arguments for code, text in self._categories_of(argument).items()}
        if not codes:
            return tree
        is_comparison = tree.form in _TEXT_COMPARISONS
        if not is_comparison and not self._categories_of(tree):
            raise InputError(f"{tree} takes text for a number. Text can only be compared with == or !=.")
        arguments = []
        for argument in tree.arguments:
            if self._categories_of(argument):
                arguments.append(argument)
                continue
            word = argument.name or str(argument)
            if not is_comparison or word not in codes:
                raise InputError(f"In {tree}, {word!r} is not a category to compare with. {suggest(word, codes)}")
            arguments.append(Node("number", name=word, number=codes[word]))
        return replace(tree, arguments=tuple(arguments))

    def _expand_pattern(self, pattern: str, text: str, written_out: Node) -> dict[str, ColumnDefinition]:
        """Define a feature for each series that matches a pattern and had been released by the freeze."""
        template = parse(text)
        names = [name for name in self.visible_series if fnmatchcase(name, pattern)]
        if not template.is_series:
            names = [name for name in names if name not in self.categories]
        if self.frozen_sources is not None:
            names = [name for name in names if name in self.frozen_sources[self.catalog[name].source]]
        released = self._released_by_freeze(any(operation.needs_transform_code for operation in template.operations))
        names = [name for name in names if name in released]
        if not names:
            raise InputError(f"The feature {pattern!r} matches no series that had been released by the freeze.")
        features = {}
        for name in names:
            meaning = {WILDCARD: series_node(name)}
            feature = self._define(written_out.substituted(meaning), str(template.substituted(meaning)))
            features[name] = replace(feature, is_matched=True)
        return features

    def _released_by_freeze(self, needs_transform_code: bool) -> set[str]:
        calendar = self.study.calendar
        day = calendar.cadence.as_of_day(calendar.cadence.parse(calendar.freeze))
        return series_released_by(self.archive, day, needs_transform_code)


def _misplaced_at_target(text: str) -> InputError:
    return InputError(
        f"In {text[:200]!r}, `at_target` must be the whole of a feature, a `weight` or a `per`. Put it around all that "
        "is read at the target's period, as in at_target(log(price) - log(lag(price, 1))). A benchmark's `forecast` "
        "is read there without it."
    )
