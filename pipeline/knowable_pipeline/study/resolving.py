"""From the names in a study file to the series of its archive."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import pandas as pd

from knowable_pipeline.study.expressions import ACROSS, WILDCARD, Node, parse, series_node
from knowable_pipeline.study.study_file import Feature, StudyFile
from knowable_vintages.calendar.periods import to_date
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.queries.stored import query


@dataclass(frozen=True)
class Definition:
    """How a column is worked out: by an expression, or by a function that is shown these series."""

    text: str
    series: tuple[str, ...]
    tree: Node | None = None
    # One that a pattern made may have no value at all.
    is_matched: bool = False
    # For a column of text, the text that each value stands for.
    categories: dict[float, str] = field(default_factory=dict)
    # For the anchor of a sum `within` so many steps. Its value is multiplied by the periods that the label covers.
    summed_over: int = 0

    @classmethod
    def of(cls, tree: Node, text: str = "", is_matched: bool = False) -> "Definition":
        return cls(text or str(tree), tree.series, tree, is_matched)


def with_categories(table: pd.DataFrame, columns: Mapping[str, Definition]) -> pd.DataFrame:
    """Columns of text as pandas categoricals, each with only the categories that it holds."""
    of_text = {name: column.categories for name, column in columns.items() if column.categories and name in table}
    return table.assign(
        **{name: table[name].map(texts).astype("str").astype("category") for name, texts in of_text.items()}
    )


class Resolver:
    """Once a study is frozen, patterns and functions see only the sources that were in use then."""

    def __init__(self, study: StudyFile, archive: Archive, frozen: Mapping[str, list[str]] | None = None) -> None:
        self.study = study
        self.archive = archive
        self.frozen = frozen
        self.catalog = archive.catalog()
        self.categories = archive.categories()
        self.offered = [
            name
            for name, (source, _) in self.catalog.items()
            if not archive.sources[source].serves_benchmarks_only and (frozen is None or source in frozen)
        ]

    def tree(self, text: str) -> Node:
        """An expression that gives a number."""
        tree = self._resolved(self.study.written_out(text))
        if self._categories_of(tree):
            raise InputError(f'{text!r} is text, where a number is needed. Compare it, as in {text} == "something".')
        return tree

    def column(self, text: str) -> Definition:
        return Definition.of(self.tree(text), text)

    def _feature(self, tree: Node, text: str, is_matched: bool = False) -> Definition:
        tree = self._resolved(tree)
        return replace(Definition.of(tree, text, is_matched), categories=self._categories_of(tree))

    def _categories_of(self, tree: Node) -> dict[float, str]:
        if tree.form == "series":
            return self.categories.get(tree.name, {})
        parts = tree.parts if tree.form in ("lag", "coalesce") else ()
        return {code: text for part in parts for code, text in self._categories_of(part).items()}

    def _resolved(self, tree: Node) -> Node:
        tree = self._with_texts(replace(tree, parts=tuple(map(self._resolved, tree.parts))))
        if tree.form == "coalesce":
            return replace(tree, max_age=self.study.max_age)
        if tree.form not in ("transformed", *ACROSS):
            return tree
        frequencies = (self.catalog[name].frequency for name in tree.series if name in self.catalog)
        period = max(map(self.study.calendar.cadence.steps_in, frequencies), default=1)
        return replace(tree, count=max(period, self.study.max_age) if tree.form in ACROSS else period)

    def _with_texts(self, tree: Node) -> Node:
        """Beside a series of text, a name that is none is one of its categories."""
        parts = list(tree.parts)
        known = {text: code for part in parts for code, text in self._categories_of(part).items()}
        if known and tree.form not in ("==", "!=", "lag", "coalesce"):
            raise InputError(f"{tree} takes text for a number. Text can only be compared with == or !=.")
        for place, part in enumerate(parts):
            if not known or self._categories_of(part):
                continue
            text = part.name or str(part)
            if tree.form == "coalesce" or text not in known:
                raise InputError(f"In {tree}, {text!r} is not a category to compare with. {suggest(text, known)}")
            parts[place] = Node("number", name=text, number=known[text])
        return replace(tree, parts=tuple(parts))

    def outcome(self, horizon: int) -> Node:
        return self.tree(self.study.target.expression_at(horizon)).as_target()

    def features(self) -> dict[str, Definition]:
        found: dict[str, Definition] = {}
        for key, feature in self.study.features.items():
            if feature.function:
                found[key] = Definition(feature.function, tuple(feature.series or self.offered))
            elif feature.is_pattern:
                for series, column in self._matches(key, feature):
                    found[column.text if series in found or series in self.study.features else series] = column
            else:
                found[key] = self._feature(self.study.written_out(str(feature.expression)), str(feature.expression))
        return found

    def _matches(self, pattern: str, feature: Feature) -> Iterator[tuple[str, Definition]]:
        written = parse(str(feature.expression))
        calendar = self.study.calendar
        names = [name for name in self.offered if fnmatchcase(name, pattern)]
        if written.form != "series":
            names = [name for name in names if name not in self.categories]
        if self.frozen is not None:
            names = [name for name in names if name in self.frozen[self.catalog[name].source]]
        sql = "SELECT DISTINCT series FROM stored_vintages WHERE released <= ? AND facts > 0"
        if "transformed" in written.forms:
            sql += " AND transform IS NOT NULL"
        day = to_date(calendar.cadence.as_of_day(calendar.cadence.parse(calendar.freeze)))
        known = {name for (name,) in query(self.archive, None, lambda db: db.execute(sql, [day]).fetchall())}
        if not known.intersection(names):
            raise InputError(f"The feature {pattern!r} matches no series that had been released by the freeze.")
        for name in (name for name in names if name in known):
            meaning = {WILDCARD: series_node(name)}
            tree = self.study.written_out(str(feature.expression)).substituted(meaning)
            yield name, self._feature(tree, str(written.substituted(meaning)), is_matched=True)

    def sources_of(self, series: list[str]) -> dict[str, list[str]]:
        sources = self.archive.sources_of(series)
        for source in (source for source in sources if self.archive.sources[source].serves_benchmarks_only):
            raise InputError(
                f"Source {source!r} serves benchmarks only, since hubs post their files late and rewrite them. Take "
                "its series out of the features and the target."
            )
        return {source: [name for name in series if self.catalog[name].source == source] for source in sources}
