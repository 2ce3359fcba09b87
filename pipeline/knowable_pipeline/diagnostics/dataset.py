"""A table as the parts take it: typed columns, in time order."""

from dataclasses import dataclass, field, replace

import numpy as np

from knowable_pipeline.diagnostics.columns import Column
from knowable_pipeline.diagnostics.diagnosis import FEWEST_ROWS, CannotRun, DiagnosticOptions
from knowable_pipeline.diagnostics.layout import Layout
from knowable_pipeline.diagnostics.persistence import neighbour_correlation
from knowable_pipeline.diagnostics.phrases import counted, sampled

WANDERING = 0.98


@dataclass(frozen=True)
class Dataset:
    features: list[Column]
    # The target, or the reason why there is none to use.
    target: Column | str
    # For each row: its position in the user's table, and what findings call it.
    rows: np.ndarray
    labels: np.ndarray
    layout: Layout
    # The number of training rows, if the user gave a split.
    split: int | None = None
    notes: list[str] = field(default_factory=list)
    revisions: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def ordered(self) -> bool:
        return self.layout.ordered

    @property
    def columns(self) -> list[Column]:
        return [*self.features, self.target] if isinstance(self.target, Column) else self.features

    def require_target(self) -> Column:
        if isinstance(self.target, str):
            raise CannotRun(self.target)
        if (labelled := int(self.target.known.sum())) < FEWEST_ROWS:
            raise CannotRun(f"too few rows have a label ({labelled}, and it needs {FEWEST_ROWS})")
        return self.target

    def require_features(self, least: int) -> None:
        if len(self.features) < least:
            raise CannotRun(f"it needs {counted(least, 'usable feature')}, and has {len(self.features)}")

    def take(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            features=[column.take(rows) for column in self.features],
            target=self.target if isinstance(self.target, str) else self.target.take(rows),
            rows=self.rows[rows],
            labels=self.labels[rows],
            layout=self.layout.take(rows),
            split=self.split_among(rows),
            revisions={name: values[rows] for name, values in self.revisions.items()},
        )

    def split_among(self, rows: np.ndarray) -> int | None:
        return None if self.split is None else int((rows < self.split).sum())

    def sample(self, options: DiagnosticOptions) -> tuple["Dataset", list[str]]:
        """About `max_rows` rows, and the sentence that says so."""
        rows = self.layout.sample(options.max_rows, options.generator())
        return self.take(rows), sampled(rows, self.layout)

    def by_origin(self, columns: list[Column]) -> "Dataset":
        """One series, whose features are the means of these numeric columns at each origin."""
        starts = self.layout.starts
        means = [replace(column, values=self.layout.origin_means(column.values)) for column in columns]
        return replace(self.take(starts), features=means, layout=Layout.series(len(starts), self.ordered))

    def span(self, first: int, last: int) -> str:
        start, end = self.labels[first], self.labels[last]
        return start if start == end else f"{start} to {end}"

    def wanders(self, column: Column) -> bool:
        """Whether the column trends or strays too slowly to have a usual level."""
        if not self.ordered or column.levels or not column.varies:
            return False
        values = column.encoded[:, 0]
        # Each entity's own noise can hide that they all wander together.
        common = neighbour_correlation(self.layout.origin_means(values)) if self.layout.is_panel else 0.0
        return max(self.layout.memory(values), common) > WANDERING
