"""A table as the diagnostics take it: typed columns, in time order."""

from dataclasses import dataclass, field, replace

import numpy as np

from knowable_pipeline.diagnostics.data.columns import Column
from knowable_pipeline.diagnostics.data.row_index import RowIndex, lag_one_correlation
from knowable_pipeline.diagnostics.diagnosis import MIN_ROWS, CannotRun, DiagnosticOptions
from knowable_pipeline.scoring.sentences import counted

# Above this autocorrelation a series is as good as a random walk.
WANDERING_AUTOCORRELATION = 0.98


@dataclass(frozen=True)
class Dataset:
    """The features and the target of a table, with each row's origin and entity."""

    features: list[Column]
    # The target, or the reason why there is none to use.
    target: Column | str
    # For each row: its position in the user's table, and what findings call it, such as `2008-09` or `row 7`.
    table_rows: np.ndarray
    row_names: np.ndarray
    index: RowIndex
    # The number of training rows, if the user gave a split.
    split: int | None = None
    # Findings about the table as a whole.
    notes: list[str] = field(default_factory=list)
    # In a study, how far each value of each feature had been revised.
    revisions: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table_rows)

    @property
    def ordered(self) -> bool:
        """Whether the rows are in time order."""
        return self.index.ordered

    @property
    def columns(self) -> list[Column]:
        """The features, and last the target if there is one."""
        return [*self.features, self.target] if isinstance(self.target, Column) else self.features

    def require_target(self) -> Column:
        """Return the target, or raise `CannotRun` if there is none with enough labels."""
        if isinstance(self.target, str):
            raise CannotRun(self.target)
        labelled = int(self.target.known.sum())
        if labelled < MIN_ROWS:
            raise CannotRun(f"too few rows have a label ({labelled}, and it needs {MIN_ROWS})")
        return self.target

    def require_features(self, minimum: int) -> None:
        """Raise `CannotRun` if there are too few features."""
        if len(self.features) < minimum:
            raise CannotRun(f"it needs {counted(minimum, 'usable feature')}, and has {len(self.features)}")

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return the dataset with only these rows."""
        return replace(
            self,
            features=[column.take(rows) for column in self.features],
            target=self.target if isinstance(self.target, str) else self.target.take(rows),
            table_rows=self.table_rows[rows],
            row_names=self.row_names[rows],
            index=self.index.take(rows),
            split=self.split_among(rows),
            revisions={name: values[rows] for name, values in self.revisions.items()},
        )

    def split_among(self, rows: np.ndarray) -> int | None:
        """Count the training rows among these, if there is a split."""
        return None if self.split is None else int((rows < self.split).sum())

    def sample(self, options: DiagnosticOptions) -> tuple["Dataset", list[str]]:
        """Return at most about `max_rows` rows, and any finding that says they are a sample."""
        rows = self.index.sample_rows(options.max_rows, options.new_rng())
        return self.take(rows), self.index.describe_sample(rows)

    def average_entities(self, columns: list[Column]) -> "Dataset":
        """Return a single series, whose features are the means of these numeric columns at each origin."""
        means = [replace(column, values=self.index.origin_means(column.values)) for column in columns]
        index = RowIndex.single_series(self.index.origin_count, self.ordered)
        return replace(self.take(self.index.origin_starts), features=means, index=index)

    def name_span(self, first: int, last: int) -> str:
        """Name the rows from `first` to `last`, such as `2008-01 to 2008-09`."""
        start = self.row_names[first]
        end = self.row_names[last]
        return start if start == end else f"{start} to {end}"

    def wanders(self, column: Column) -> bool:
        """Tell whether a column trends or strays too slowly to have a usual level."""
        if not self.ordered or column.categories or not column.varies:
            return False
        values = column.encoded[:, 0]
        # Each entity's own noise can hide that they all wander together.
        common = lag_one_correlation(self.index.origin_means(values)) if self.index.is_panel else 0.0
        return max(self.index.autocorrelation(values), common) > WANDERING_AUTOCORRELATION
