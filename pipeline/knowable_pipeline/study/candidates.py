"""Candidates as the study file gives them, and the recipes that they expand into."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from knowable_pipeline.study.fields import Expression
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.settings import Settings

MAX_CANDIDATES = 10_000
# For every step and generator that was given none.
SEED = 0
CLASS_NAME = re.compile(r"(\w+\.)+[A-Z]\w*|.+\.py:\w+")
Step = tuple[str, dict[str, Any]]


Training = Literal["as_known", "newest_vintage", "extended"]
_WIDEST_FIRST: tuple[Training, ...] = ("extended", "newest_vintage", "as_known")


class Learns(Settings):
    per: Expression | None = Field(None, description="The target is divided by this.")
    power: Annotated[float, Field(gt=0)] | Literal["log"] = 1.0
    change: bool = Field(False, description="Learn the change from the target's newest known value.")


class Candidate(Settings):
    steps: list[dict[str, dict[str, Any]]] = Field([], description="Classes, each with its settings.")
    average: list[str] = Field([], description="Other candidates, whose forecasts are averaged.")
    grid: dict[str, list[Any]] = Field({}, description="Settings of the last step, or Class.setting.")
    window: int | None = Field(None, ge=2, description="Train on this many of the newest labelled origins only.")
    calibrate: Literal["sigmoid", "isotonic"] | None = None
    features: list[str] = Field([], description="The features that it sees. Default: all.")
    training: Training = Field("as_known", description="Where the rows of earlier origins come from.")
    learns: Learns | None = Field(None, description="For a number, the scale that the model learns on.")
    quantile_setting: str | None = Field(None, description="The last step's setting that takes a quantile's level.")
    quantile_list_setting: str | None = Field(None, description="The last step's setting that takes all the levels.")
    competes: bool = Field(True, description="If false, it is only a member of an average, and is never selected.")

    @field_validator("steps", mode="before", json_schema_input_type=list[str | dict[str, dict | None]])
    @classmethod
    def _with_settings(cls, steps: Any) -> Any:
        listed: list[Any] = [
            {step: {}} if isinstance(step, str) else step for step in (steps if isinstance(steps, list) else [steps])
        ]
        if not all(isinstance(step, dict) and len(step) == 1 for step in listed):
            raise ValueError("each step is a class, or `class: {setting: value}`. Check the indentation.")
        return [{name: settings or {} for name, settings in step.items()} for step in listed]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.steps) == bool(self.average) or (self.average and self.grid):
            raise ValueError("a candidate has either `steps` (with an optional `grid`) or `average`.")
        if self.average and (self.features or self.learns or self.sets_quantiles or self.training != "as_known"):
            raise ValueError("`features`, `training`, `learns` and quantile settings go on an average's members.")
        if self.quantile_setting and self.quantile_list_setting:
            raise ValueError("give `quantile_setting` or `quantile_list_setting`, not both.")
        if not all(self.grid.values()):
            raise ValueError("each setting of a `grid` needs at least one value.")
        return self

    @property
    def sets_quantiles(self) -> bool:
        return bool(self.quantile_setting or self.quantile_list_setting)


@dataclass(frozen=True)
class Recipe:
    """All that a fit needs to know about a candidate."""

    name: str
    steps: tuple[Step, ...] = ()
    members: tuple["Recipe", ...] = ()
    window: int | None = None
    calibrate: str | None = None
    features: tuple[str, ...] = ()
    training: Training = "as_known"
    learns: Learns = Learns()
    quantile_setting: str | None = None
    quantile_list_setting: str | None = None

    @property
    def leaves(self) -> tuple["Recipe", ...]:
        return self.members or (self,)

    @property
    def ways(self) -> list[Training]:
        """How it trains. An average's ways come in the order of how many rows they give, most first."""
        used = {leaf.training for leaf in self.leaves}
        return [way for way in _WIDEST_FIRST if way in used]

    def with_setting(self, key: str, value: Any) -> "Recipe":
        *earlier, (name, settings) = self.steps
        return replace(self, steps=(*earlier, (name, settings | {key: value})))

    def identity(self) -> Any:
        """What decides its forecasts. Its name and the order of its settings do not."""
        steps = [(name, sorted(settings.items())) for name, settings in self.steps]
        others = self.window, self.calibrate, self.features, self.training, self.learns
        quantiles = self.quantile_setting, self.quantile_list_setting
        return steps, [member.identity() for member in self.members], others, quantiles

    def class_names(self) -> list[str]:
        own = [found for name, settings in self.steps for found in (name, *_nested_names(settings))]
        return own + [name for member in self.members for name in member.class_names()]


def _nested_names(value: Any) -> Iterator[str]:
    if isinstance(value, str) and CLASS_NAME.fullmatch(value):
        yield value
    elif isinstance(value, dict):
        yield from _nested_names([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _nested_names(item)


def expand(candidates: dict[str, Candidate]) -> dict[str, Recipe]:
    """One recipe for each point of each grid, in the order listed, of the candidates that compete."""
    if sum(math.prod(map(len, candidate.grid.values())) for candidate in candidates.values()) > MAX_CANDIDATES:
        raise InputError(f"the grids make more than the limit of {MAX_CANDIDATES:,} candidates.")
    groups = {name: list(_grid_points(name, candidate)) for name, candidate in candidates.items() if candidate.steps}
    singles = {recipe.name: [recipe] for group in groups.values() for recipe in group} | groups
    for name, candidate in candidates.items():
        for member in candidate.average:
            if member not in singles:
                raise InputError(
                    f"{name!r} averages {member!r}, which is not a candidate with steps. {suggest(member, singles)}"
                )
        if members := tuple(recipe for member in candidate.average for recipe in singles[member]):
            groups[name] = [Recipe(name, (), members, candidate.window, candidate.calibrate)]
    averaged = {member.name for group in groups.values() for recipe in group for member in recipe.members}
    for name, candidate in candidates.items():
        if not candidate.competes and averaged.isdisjoint(recipe.name for recipe in groups[name]):
            raise InputError(f"{name!r} has `competes: false` and is in no `average`, so nothing would use it.")
    return {recipe.name: recipe for name in candidates if candidates[name].competes for recipe in groups[name]}


def _grid_points(name: str, candidate: Candidate) -> Iterator[Recipe]:
    for values in product(*candidate.grid.values()):
        steps = tuple((cls, dict(settings)) for step in candidate.steps for cls, settings in step.items())
        recipe = Recipe(
            name,
            steps,
            window=candidate.window,
            calibrate=candidate.calibrate,
            features=tuple(candidate.features),
            training=candidate.training,
            learns=candidate.learns or Learns(),
            quantile_setting=candidate.quantile_setting,
            quantile_list_setting=candidate.quantile_list_setting,
        )
        for key, value in zip(candidate.grid, values, strict=True):
            if key == "window":
                if value is not None and not (isinstance(value, int) and value >= 2):
                    raise InputError(f"the grid of {name!r} has a window of {value!r}. Give 2 rows or more, or null.")
                recipe = replace(recipe, window=value)
                continue
            owner, _, setting = key.rpartition(".")
            matches = [settings for cls, settings in steps if not owner or re.split("[.:]", cls)[-1] == owner]
            if not matches:
                raise InputError(f"the grid of {name!r} sets {key}, but no step is a {owner}.")
            matches[-1][setting] = value
        label = " ".join(f"{key}={value}" for key, value in zip(candidate.grid, values, strict=True))
        yield replace(recipe, name=f"{name}[{label}]") if label else recipe
