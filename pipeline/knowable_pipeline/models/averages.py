"""An average that has a model of histories among its members. Each member is asked for its own forecasts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from typing_extensions import override

from knowable_pipeline.models import trainer
from knowable_pipeline.models.forecaster import CachedAnswers, CombinedSpec, Forecaster, OriginView, Request
from knowable_pipeline.study.candidates import Recipe
from knowable_pipeline.study.procedure import Procedure
from knowable_pipeline.targets.model import indented
from knowable_pipeline.targets.training_set import FeatureRows
from knowable_vintages.digest import digest


@dataclass(frozen=True, eq=False)
class AverageSpec(CombinedSpec):
    """The mean of the answers to one request of each member. Where a member has failed, so has the mean."""

    members: list[Request]

    @cached_property
    @override
    def key(self) -> str:
        return digest([member.key for member in self.members])

    @property
    @override
    def training_hash(self) -> str:
        return digest([member.spec.training_hash for member in self.members])

    @property
    @override
    def train_rows(self) -> int:
        return max(member.spec.train_rows for member in self.members)

    @property
    @override
    def nbytes(self) -> int:
        return sum(member.spec.nbytes for member in self.members)

    @override
    def rows_key(self, rows: FeatureRows) -> tuple[object, ...]:
        return ()

    @override
    def parts(self, request: Request, answers: CachedAnswers) -> dict[str, Callable[[], Request]]:
        return {member.key: partial(replace, member) for member in self.members}

    @override
    def newest_parts(self, request: Request) -> list[str]:
        return [key for member in self.members for key in member.keys_to_refit()]

    @override
    def combine(self, request: Request, answers: CachedAnswers) -> np.ndarray:
        return np.mean([answers(member.key) for member in self.members], axis=0)

    @override
    def describe(self, request: Request) -> list[str]:
        lines = []
        for member in self.members:
            lines += [f"{member.spec.recipe.name}:", *indented(trainer.describe(member))]
        return ["The mean of:", *indented(lines)]


@dataclass(frozen=True)
class AverageForecaster(Forecaster):
    """The mean of other forecasters, column by column."""

    procedure: Procedure
    recipe: Recipe
    members: list[Forecaster]

    @override
    def can_forecast(self, rows: FeatureRows, horizon: int) -> np.ndarray:
        return np.logical_and.reduce([member.can_forecast(rows, horizon) for member in self.members])

    @override
    def hash_reads(self, view: OriginView, horizon: int) -> str:
        return digest([member.hash_reads(view, horizon) for member in self.members])

    @override
    def prepare(self, view: OriginView, wanted: Sequence[tuple[int, FeatureRows]]) -> Iterator[Request]:
        by_member = [member.prepare(view, wanted) for member in self.members]
        for (horizon, rows), *requests in zip(wanted, *by_member, strict=True):
            yield Request(AverageSpec(self.procedure, self.recipe, requests), horizon, rows)
