"""Candidates as the study file gives them, and the recipes that they expand into."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from knowable_pipeline.study.fields import Expression, as_validation_error
from knowable_vintages.calendar.periods import Day, day_text, parse_day
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.settings import Settings

MAX_CANDIDATES = 10_000
PRETRAINED = "knowable.Chronos"
NEVER = "never"
WEIGHT_PREFIX = "(weight "
# For every step and generator that was given none.
SEED = 0
CLASS_NAME = re.compile(r"(\w+\.)+[A-Z]\w*|.+\.py:\w+")
# A class's name and its settings, which may be anything that the class takes.
RecipeStep = tuple[str, dict[str, Any]]
# Where the training rows of earlier origins come from.
TrainingMode = Literal["as_known", "newest_vintage", "extended"]
_MOST_ROWS_FIRST: tuple[TrainingMode, ...] = ("extended", "newest_vintage", "as_known")


def is_univariate_model(name: str) -> bool:
    """Tell whether a class is known to be a model of the target's history alone."""
    return name.startswith("statsforecast.") or name in ("knowable.ExponentialSmoothing", "knowable.Theta")


def per_column(expression: str) -> str:
    """Return the name of the auxiliary column that holds a candidate's `learns.per`."""
    return f"(per {expression})"


def weight_column(expression: str) -> str:
    """Return the name of the auxiliary column that holds a candidate's `weight`."""
    return f"{WEIGHT_PREFIX}{expression})"


def _by_column(per: str | None, weight: str | None) -> dict[str, str]:
    columns = {per_column(per): per} if per else {}
    return columns | {weight_column(weight): weight} if weight else columns


class Learns(Settings):
    """The scale on which a model learns a number."""

    per: Expression | None = Field(None, description="The target is divided by this.")
    power: Annotated[float, Field(gt=0)] | Literal["log"] = 1.0
    change: bool = Field(False, description="Learn the change from the target's newest known value.")


class Candidate(Settings):
    """A model that competes in validation: a pipeline of steps, a model of histories, or an average of others."""

    steps: list[dict[str, dict[str, Any]]] = Field([], description="Classes, each with its settings.")
    model: dict[str, dict[str, Any]] = Field(
        {}, description="A function or class that is handed the series themselves."
    )
    series: list[str] = Field([], description="What a `model` is handed beside the target.")
    saw_data_until: str | None = Field(
        None, description="The last day that a pretrained `model` may have seen, or `never`."
    )
    average: list[str] = Field([], description="Other candidates, whose forecasts are averaged.")
    grid: dict[str, list[Any]] = Field({}, description="Settings of the last step, or Class.setting.")
    window: int | None = Field(None, ge=2, description="Train on this many of the newest labelled origins only.")
    calibrate: Literal["sigmoid", "isotonic"] | None = None
    features: list[str] = Field([], description="The features that it sees. Default: all.")
    training: TrainingMode = Field("as_known", description="Where the rows of earlier origins come from.")
    learns: Learns | None = Field(None, description="For a number, the scale that the model learns on.")
    weight: Expression | None = Field(None, description="Each row's sample weight. 0 leaves it out of training.")
    quantile_setting: str | None = Field(None, description="The last step's setting that takes a quantile's level.")
    quantile_list_setting: str | None = Field(None, description="The last step's setting that takes all the levels.")
    competes: bool = Field(True, description="If false, it is only a member of an average, and is never selected.")

    @field_validator("steps", mode="before", json_schema_input_type=list[str | dict[str, dict | None]])
    @classmethod
    def _expand_bare_classes(cls, steps: object) -> object:
        expanded: list[dict[str, object]] = []
        for step in steps if isinstance(steps, list) else [steps]:
            if isinstance(step, str):
                expanded.append({step: {}})
            elif isinstance(step, dict) and len(step) == 1:
                expanded.append({name: settings or {} for name, settings in step.items()})
            else:
                raise ValueError("each step is a class, or `class: {setting: value}`. Check the indentation.")
        return expanded

    @field_validator("model", mode="before", json_schema_input_type=str | dict[str, dict | None])
    @classmethod
    def _expand_bare_model(cls, model: object) -> object:
        if isinstance(model, str):
            return {model: {}}
        if not isinstance(model, dict) or len(model) > 1:
            raise ValueError("a model is a name, or `name: {setting: value}`. Check the indentation.")
        return {name: settings or {} for name, settings in model.items()}

    @field_validator("saw_data_until")
    @classmethod
    def _standardise_day(cls, day: str | None) -> str | None:
        if day in (None, NEVER):
            return day
        with as_validation_error():
            return day_text(parse_day(str(day)))

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if not self.model and (self.series or self.saw_data_until):
            raise ValueError("`series` and `saw_data_until` are for a candidate with a `model`.")
        if self.model and (self.has_keys_of_steps or self.calibrate):
            raise ValueError(
                "`features`, `training`, `learns`, `weight`, `calibrate` and quantile settings are for `steps`. "
                "A `model` takes `series`."
            )
        if PRETRAINED in self.model and not self.saw_data_until:
            raise ValueError(
                "a pretrained model may have seen the outcomes. Add `saw_data_until: DAY`, such as the day that it was "
                "published, or `never` if your data is private."
            )
        if taken := {"entity", "period", "target"}.intersection(self.series):
            raise ValueError(
                f"`history` has a column `{taken.pop()}` of its own. Give that series another name with `define`."
            )
        return self

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if sum(map(bool, (self.steps, self.model, self.average))) != 1 or (self.average and self.grid):
            raise ValueError("a candidate has either `steps` or `model` (with an optional `grid`), or `average`.")
        if self.average and self.has_keys_of_steps:
            raise ValueError(
                "`features`, `training`, `learns`, `weight` and quantile settings go on an average's members."
            )
        if self.quantile_setting and self.quantile_list_setting:
            raise ValueError("give `quantile_setting` or `quantile_list_setting`, not both.")
        if not all(self.grid.values()):
            raise ValueError("each setting of a `grid` needs at least one value.")
        return self

    @property
    def has_keys_of_steps(self) -> bool:
        """Whether it has any key that only a candidate with `steps` takes."""
        return bool(self.features or self.learns or self.weight or self.sets_quantiles or self.training != "as_known")

    @property
    def expressions(self) -> dict[str, str]:
        """The expressions of its `learns.per` and its `weight`, by the names of the columns that hold them."""
        return _by_column(self.learns.per if self.learns else None, self.weight)

    @property
    def sets_quantiles(self) -> bool:
        """Whether its last step is told which quantiles to forecast."""
        return bool(self.quantile_setting or self.quantile_list_setting)


@dataclass(frozen=True)
class Recipe:
    """One model to fit: a candidate at one point of its grid, or an average of such."""

    name: str
    steps: tuple[RecipeStep, ...] = ()
    members: tuple["Recipe", ...] = ()
    window: int | None = None
    calibrate: str | None = None
    features: tuple[str, ...] = ()
    training: TrainingMode = "as_known"
    learns: Learns = Learns()
    weight: str | None = None
    quantile_setting: str | None = None
    quantile_list_setting: str | None = None
    # If so, its one step is a model of histories.
    is_model: bool = False
    series: tuple[str, ...] = ()
    saw_data_until: Day | None = None

    @property
    def has_model(self) -> bool:
        """Whether it is a model of histories, or an average that has one."""
        return any(leaf.is_model for leaf in self.leaves)

    @property
    def reads_future_features(self) -> bool:
        """Whether it is a model of histories that may use the `at_target` features."""
        return self.is_model and not is_univariate_model(self.steps[0][0])

    @property
    def leaves(self) -> tuple["Recipe", ...]:
        """The recipes that have steps: an average's members, or else this one."""
        return self.members or (self,)

    @property
    def expressions(self) -> dict[str, str]:
        """The expressions of each `learns.per` and `weight` in it, by the names of the columns that hold them."""
        return {name: text for leaf in self.leaves for name, text in _by_column(leaf.learns.per, leaf.weight).items()}

    @property
    def training_modes(self) -> list[TrainingMode]:
        """The training modes that it or its members use, with those that give the most rows first."""
        used = {leaf.training for leaf in self.leaves}
        return [mode for mode in _MOST_ROWS_FIRST if mode in used]

    def with_setting(self, key: str, value: object) -> "Recipe":
        """Return the recipe with one setting of its last step changed."""
        *earlier, (name, settings) = self.steps
        return replace(self, steps=(*earlier, (name, settings | {key: value})))

    def identity(self) -> object:
        """Return all that decides its forecasts, for hashing. Its name and the order of its settings do not."""
        steps = [(name, sorted(settings.items())) for name, settings in self.steps]
        others = self.window, self.calibrate, self.features, self.training, self.learns
        quantiles = self.quantile_setting, self.quantile_list_setting
        identity = steps, [member.identity() for member in self.members], others, quantiles
        if self.weight:
            return identity, self.weight
        return (identity, self.series) if self.is_model else identity

    def class_names(self) -> list[str]:
        """Return the name of every class that it uses, in steps, settings and members."""
        names = []
        for name, settings in self.steps:
            names += [name, *_nested_names(settings)]
        for member in self.members:
            names += member.class_names()
        return names


def _nested_names(value: object) -> Iterator[str]:
    """Yield the class names that lie anywhere inside a step's settings."""
    if isinstance(value, str) and CLASS_NAME.fullmatch(value):
        yield value
    elif isinstance(value, dict):
        yield from _nested_names([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _nested_names(item)


def expand(candidates: dict[str, Candidate]) -> dict[str, Recipe]:
    """Return a recipe for each point of each grid, in the order listed, of the candidates that compete."""
    recipes = recipes_by_name(candidates)
    averaged = {member.name for points in recipes.values() for recipe in points for member in recipe.members}
    for name, candidate in candidates.items():
        if not candidate.competes and averaged.isdisjoint(recipe.name for recipe in recipes[name]):
            raise InputError(f"{name!r} has `competes: false` and is in no `average`, so nothing would use it.")
    return {recipe.name: recipe for name in candidates if candidates[name].competes for recipe in recipes[name]}


def recipes_by_name(candidates: dict[str, Candidate]) -> dict[str, list[Recipe]]:
    """Return the recipes that each name stands for. It may be a candidate's, or that of one point of a grid."""
    if sum(math.prod(map(len, candidate.grid.values())) for candidate in candidates.values()) > MAX_CANDIDATES:
        raise InputError(f"the grids make more than the limit of {MAX_CANDIDATES:,} candidates.")
    grids = {name: list(_grid_points(name, one)) for name, one in candidates.items() if not one.average}
    averageable = {recipe.name: [recipe] for points in grids.values() for recipe in points} | grids
    averages = {name: [_average(name, one, averageable)] for name, one in candidates.items() if one.average}
    return averageable | averages


def _average(name: str, candidate: Candidate, averageable: dict[str, list[Recipe]]) -> Recipe:
    members = []
    for member in candidate.average:
        if member not in averageable:
            raise InputError(
                f"{name!r} averages {member!r}, which is not a candidate with steps or a model. "
                f"{suggest(member, averageable)}"
            )
        members += averageable[member]
    if (candidate.window or candidate.calibrate) and any(member.is_model for member in members):
        raise InputError(f"{name!r} averages a `model`, so `window` and `calibrate` go on its members.")
    seen = max((member.saw_data_until for member in members if member.saw_data_until is not None), default=None)
    return Recipe(
        name, members=tuple(members), window=candidate.window, calibrate=candidate.calibrate, saw_data_until=seen
    )


def _grid_points(name: str, candidate: Candidate) -> Iterator[Recipe]:
    """Yield a recipe for each combination of the grid's values. With no grid, there is one."""
    for values in product(*candidate.grid.values()):
        point = dict(zip(candidate.grid, values, strict=True))
        steps = tuple(
            (cls, dict(settings)) for step in candidate.steps or [candidate.model] for cls, settings in step.items()
        )
        window = candidate.window
        for key, value in point.items():
            if key != "window":
                _set_in_steps(name, steps, key, value)
            elif value is None or (isinstance(value, int) and value >= 2):
                window = value
            else:
                raise InputError(f"the grid of {name!r} has a window of {value!r}. Give 2 rows or more, or null.")
        label = " ".join(f"{key}={value}" for key, value in point.items())
        yield Recipe(
            f"{name}[{label}]" if label else name,
            steps,
            window=window,
            calibrate=candidate.calibrate,
            features=tuple(candidate.features),
            training=candidate.training,
            learns=candidate.learns or Learns(),
            weight=candidate.weight,
            quantile_setting=candidate.quantile_setting,
            quantile_list_setting=candidate.quantile_list_setting,
            is_model=bool(candidate.model),
            series=tuple(dict.fromkeys(candidate.series)),
            saw_data_until=None
            if candidate.saw_data_until in (None, NEVER)
            else parse_day(str(candidate.saw_data_until)),
        )


def _set_in_steps(name: str, steps: tuple[RecipeStep, ...], key: str, value: object) -> None:
    """Apply a grid's `setting` to the last step, or its `Class.setting` to the last step of that class."""
    class_name, _, setting = key.rpartition(".")
    matches = [settings for cls, settings in steps if not class_name or re.split("[.:]", cls)[-1] == class_name]
    if not matches:
        raise InputError(f"the grid of {name!r} sets {key}, but no step is a {class_name}.")
    matches[-1][setting] = value
