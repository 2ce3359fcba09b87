"""The keys of a study file, and the checks that they agree with one another."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self, Union

from pydantic import BeforeValidator, Field, TypeAdapter, ValidatorFunctionWrapHandler, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from knowable_pipeline.expressions.parser import parse
from knowable_pipeline.expressions.tree import WILDCARD, Node
from knowable_pipeline.study.benchmarks import Benchmark
from knowable_pipeline.study.calendar import Calendar
from knowable_pipeline.study.candidates import Candidate, Recipe, expand, recipes_by_name
from knowable_pipeline.study.fields import Expression, as_validation_error, or_shorthand
from knowable_pipeline.study.target import Alerts, Target
from knowable_pipeline.study.user_code import files_behind, python_file_in
from knowable_vintages.calendar.cadence import CADENCES, Days, Months, Weeks
from knowable_vintages.calendar.clock import ZoneName
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.readers import READERS
from knowable_vintages.readers.source import Source
from knowable_vintages.settings import Settings


def _check_format(source: object) -> object:
    """Check a source's `format` before pydantic does, to suggest the nearest one."""
    if isinstance(source, dict) and str(source.get("format")) not in READERS:
        problem = f"unknown format {source['format']!r}" if "format" in source else "`format` is missing"
        raise ValueError(f"{problem}. {suggest(str(source.get('format', '')), READERS)}")
    return source


def _add_event_defaults(source: object, defaults: dict[str, str]) -> object:
    """Make a source of events count by the study's own steps, unless it names another frequency."""
    if not defaults or not isinstance(source, dict) or source.get("format") != "events":
        return source
    has_other_frequency = source.get("frequency", defaults["frequency"]) != defaults["frequency"]
    return source if has_other_frequency else defaults | source


if TYPE_CHECKING:
    AnySource = Source
else:
    AnySource = Annotated[Union[*READERS.values()], Field(discriminator="format"), BeforeValidator(_check_format)]


class Feature(Settings):
    """A column that models see: an expression, or a Python function of the as-of view."""

    expression: Expression | None = None
    function: str | None = Field(None, pattern=r"\.py:\w+$", description="FILE.py:NAME, beside the study.")
    series: list[str] | None = Field(None, description="The series in the function's view. Default: all.")

    @model_validator(mode="before")
    @classmethod
    def _recognise_function(cls, keys: object) -> object:
        text = keys.get("expression") if isinstance(keys, dict) else None
        return {"function": text} if isinstance(text, str) and re.fullmatch(r"[^()]+\.py:\w+", text) else keys

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        if (self.expression is None) == (self.function is None) or (self.expression and self.series):
            raise ValueError("a feature is an expression, or a `function` with its `series`.")
        return self

    @property
    def is_pattern(self) -> bool:
        """Whether it stands for one feature for each series that its name matches."""
        return self.expression is not None and WILDCARD in parse(self.expression).series


AnyCandidate = Annotated[Candidate, or_shorthand("steps", Candidate | list)]
_NEW_CHALLENGERS = TypeAdapter(dict[str, AnyCandidate])


class AllBut(Settings):
    """All entities but those listed."""

    but: list[str] = Field(alias="except")


class Schedule(Settings):
    """When Dagster forecasts, and how often it looks for new data."""

    day: int = Field(1, ge=1, le=28, description="How many days after an origin's last it is forecast.")
    hour: int = Field(6, ge=0, le=23)
    poll_hours: float = Field(24, gt=0, description="How often to ask servers for news.")


class Notify(Settings):
    """Where notifications go, and what they are sent for."""

    to: list[str] = Field(min_length=1, description="Environment variables that hold Apprise addresses, as ${NAME}.")
    when: list[Literal["forecast", "alert", "late", "failure"]] = ["forecast", "alert", "late", "failure"]

    @field_validator("to", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _refuse_plain_addresses(cls, to: object) -> object:
        listed = to if isinstance(to, list) else [to]
        if not all(re.fullmatch(r"\$\{\w+\}|\w+", str(address)) for address in listed):
            raise ValueError("an address is a secret. Put it in an environment variable, and write ${NAME} here.")
        return listed

    @property
    def variables(self) -> list[str]:
        """The names of the environment variables that hold the addresses."""
        return [address.strip("${}") for address in self.to]


class AuditSettings(Settings):
    """What the audit is to let pass."""

    may_equal_target: list[str] = Field([], description="Features that are meant to equal the target.")


class StudyFile(Settings):
    """A study: its sources and, if it forecasts, its features, target, candidates and calendar."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    title: str = Field("", description="The report's heading. It is not frozen.")
    timezone: ZoneName = "UTC"
    entity: str | None = None
    entities: Literal["all"] | Annotated[list[str], Field(min_length=1)] | AllBut | None = None
    entity_names: str | None = Field(None, description="An attribute that labels entities in the report.")
    entity_label: str | tuple[str, str] = Field(
        "entity", description="What the report calls an entity, such as `state` or `[person, people]`. Not frozen."
    )
    eligible: Expression | None = Field(None, description="Only rows where this is 1 are kept.")
    max_age: int = Field(
        Months.default_max_age,
        ge=0,
        le=600,
        description=f"In steps. The default is {Weeks.default_max_age} for weeks, and {Days.default_max_age} for days.",
    )
    sources: dict[str, AnySource] = Field(min_length=1)
    define: dict[str, Expression] = Field({}, description="Names for use in later expressions.")
    features: dict[str, Annotated[Feature, or_shorthand("expression", Feature | str)]] = {}
    # A study that is only an archive has no target and no calendar.
    optional_target: Target | None = Field(None, alias="target")
    candidates: dict[str, AnyCandidate] = {}
    select_by: str | None = Field(None, description="The main score.")
    challengers: Literal["all"] | list[str] | dict[str, AnyCandidate] = Field(
        [], description="What forecasts beside the selected candidate. It is not frozen."
    )
    optional_calendar: Calendar | None = Field(None, alias="calendar")
    alerts: Alerts = Alerts()
    benchmarks: dict[str, Annotated[Benchmark, or_shorthand("expression", Benchmark | str)]] = {}
    schedule: Schedule = Schedule()
    notify: Annotated[Notify, or_shorthand("to", Notify | list[str] | str)] | None = None
    audit: AuditSettings = AuditSettings()
    # Filled in when the file is loaded.
    python_files: SkipJsonSchema[dict[str, str]] = {}
    challenger_files: SkipJsonSchema[dict[str, str]] = {}
    folder: SkipJsonSchema[Path] = Field(Path(), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _add_defaults_of_cadence(cls, keys: object) -> object:
        if not isinstance(keys, dict) or not isinstance(keys.get("calendar"), dict):
            return keys
        cadence = CADENCES.get(str(keys["calendar"].get("every")))
        if cadence is None:
            return keys
        filled = {"max_age": cadence.default_max_age, **keys}
        if isinstance(keys.get("sources"), dict):
            defaults = cadence.event_source_defaults(str(keys["calendar"].get("start")))
            filled["sources"] = {name: _add_event_defaults(one, defaults) for name, one in keys["sources"].items()}
        return filled

    @field_validator("challengers", mode="wrap")
    @classmethod
    def _check_one_form(cls, challengers: object, validate: ValidatorFunctionWrapHandler) -> object:
        if isinstance(challengers, dict):
            return _NEW_CHALLENGERS.validate_python(challengers)
        try:
            return validate(challengers)
        except ValueError:
            raise ValueError("write `all`, a list of candidates, or a mapping that defines new ones.") from None

    @field_validator("entities", mode="wrap")
    @classmethod
    def _give_one_message(cls, entities: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(entities)
        except ValueError:
            raise ValueError("write `all`, a list such as [a, b], or {except: [a, b]}.") from None

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        parts = {
            "features": self.features,
            "target": self.optional_target,
            "candidates": self.candidates,
            "calendar": self.optional_calendar,
        }
        is_archive = not (self.optional_target or self.candidates or self.challengers or self.select_by)
        is_archive &= bool(self.features or not self.optional_calendar)  # features alone are for `features(at=...)`
        if self.benchmarks and not (self.features or self.candidates or self.challengers):
            del parts["features"], parts["candidates"]  # it only scores its benchmarks
        elif self.candidates and not any(candidate.steps for candidate in self.candidates.values()):
            del parts["features"]
        missing = [name for name, part in parts.items() if not part]
        if missing and not is_archive:
            raise ValueError(f"a study that forecasts also needs: {', '.join(missing)}.")
        if self.optional_calendar and bool(self.optional_calendar.folds) != bool(self.candidates):
            raise ValueError("the calendar has `folds` and `freeze` if the study has candidates, and not otherwise.")
        if self.entity and self.entities:
            raise ValueError("give `entity` or `entities`, not both.")
        if not is_archive:
            with as_validation_error():
                self._check_names()
                self._check_target()
        return self

    def _check_names(self) -> None:
        """Check that the features and candidates that are named exist, and that each expression reads something."""
        key_columns = ["origin", "entity"] if self.entities else ["origin"]
        for key in key_columns:
            if key in self.features:
                raise InputError(f"a feature cannot be named `{key}`. Rename it.")
        others = {name for one in self.all_candidates.values() for name in [*one.series, *one.expressions]}
        named = {"`may_equal_target`": [name for name in self.audit.may_equal_target if name not in others]}
        named |= {f"candidate {name!r}": candidate.features for name, candidate in self.all_candidates.items()}
        has_patterns = any(feature.is_pattern for feature in self.features.values())
        for owner, names in named.items():
            unknown = [name for name in names if name not in self.features]
            if unknown and not has_patterns:
                raise InputError(f"{owner} names no feature {unknown[0]!r}. {suggest(unknown[0], self.features)}")
        benchmarks = [one.text for one in self.benchmarks.values() if one.expression or one.forecast]
        for text in [*self.frozen_expressions(), *benchmarks]:
            tree = self.expand_definitions(text)
            if not tree.series and not any(operation.reads_calendar for operation in tree.operations):
                raise InputError(f"{text!r} names no series.")
        expand(self.candidates)
        self.challenger_recipes()

    def _check_target(self) -> None:
        """Check that the calendar, benchmarks, alerts and candidates suit the target."""
        target = self.target
        cadence = self.calendar.cadence
        for name, benchmark in self.benchmarks.items():
            if not set(benchmark.horizons or ()) <= set(target.horizons):
                raise InputError(f"benchmark {name!r} has a horizon that the target lacks.")
        for horizon in target.horizons:
            if abs(horizon) > cadence.max_horizon:
                raise InputError(f"horizons reach at most {cadence.max_horizon} {cadence.unit}s, and one is {horizon}.")
            if horizon % cadence.stride:
                raise InputError(
                    f"horizons count {cadence.unit}s, so every {cadence.every} they are multiples of {cadence.stride}. "
                    f"{horizon} is not."
                )
        has_level = self.alerts.above is not None or self.alerts.below is not None
        if has_level != target.traits.has_range and self.alerts != Alerts():
            raise InputError("`alerts` on a number need `above` or `below`, and those on an event take neither.")
        if self.alerts.top and not self.entities:
            raise InputError("`alerts: {top: K}` picks among `entities`, and the study has none.")
        if self.select_by and self.select_by not in target.traits.scores:
            raise InputError(f"for `kind: {target.kind}`, `select_by` is one of {', '.join(target.traits.scores)}.")
        if self.select_by == "wis" and not target.quantiles:
            raise InputError("`select_by: wis` scores quantiles, and the target has no `quantiles`.")
        for name, candidate in self.all_candidates.items():
            if candidate.model and len(set(map(target.expression_at, target.horizons))) > 1:
                raise InputError(
                    f"candidate {name!r} is handed the target's history, so the target needs one expression for all "
                    "horizons."
                )
            for key in target.traits.refused_candidate_keys:
                if getattr(candidate, key):
                    raise InputError(f"candidate {name!r} has `{key}`, which is not for `kind: {target.kind}`.")
            if candidate.sets_quantiles and not target.quantiles:
                raise InputError(f"candidate {name!r} has a quantile setting, but the target has no `quantiles`.")

    @property
    def forecasts(self) -> bool:
        """Whether the study has candidates. Otherwise it only scores benchmarks, or is only an archive."""
        return bool(self.candidates)

    @property
    def only_scores(self) -> bool:
        """Whether the study has a target and benchmarks, and no candidates."""
        return self.optional_target is not None and not self.candidates

    @property
    def all_candidates(self) -> dict[str, Candidate]:
        """The candidates, and any challengers that are defined as new ones."""
        return self.candidates | (self.challengers if isinstance(self.challengers, dict) else {})

    @property
    def model_candidates(self) -> frozenset[str]:
        """The names of the candidates that are, or average, a model of histories."""
        if not any(candidate.model for candidate in self.candidates.values()):
            return frozenset()
        return frozenset(name for name, recipe in expand(self.candidates).items() if recipe.has_model)

    def files_run_by(self, recipe: Recipe) -> dict[str, str]:
        """Return the text of each Python file that a candidate or challenger names, and of those that these import."""
        entries = filter(None, map(python_file_in, recipe.class_names()))
        return files_behind(entries, self.challenger_files | self.python_files)

    def challenger_recipes(self) -> dict[str, Recipe]:
        """Return the recipe of each challenger, by its name."""
        if self.challengers == "all":
            return expand(self.candidates)
        if isinstance(self.challengers, dict) and (taken := sorted(self.challengers.keys() & self.candidates.keys())):
            raise InputError(
                f"{taken[0]!r} is both a candidate and a new challenger. Take it out of one, or rename it."
            )
        recipes = recipes_by_name(self.all_candidates)
        for name in self.challengers:
            if name not in recipes:
                raise InputError(f"the challenger {name!r} is no candidate. {suggest(name, self.candidates)}")
        new = self.challengers if isinstance(self.challengers, dict) else {}
        names = [name for name in self.challengers if name not in new or new[name].competes]
        return {recipe.name: recipe for name in names for recipe in recipes[name]}

    @property
    def calendar(self) -> Calendar:
        """The calendar of a study that forecasts."""
        if self.optional_calendar is None:
            raise self._only_an_archive()
        return self.optional_calendar

    @property
    def target(self) -> Target:
        """The target of a study that forecasts."""
        if self.optional_target is None:
            raise self._only_an_archive()
        return self.optional_target

    def require_candidates(self) -> None:
        """Refuse a study that only scores benchmarks."""
        if self.only_scores:
            raise InputError(f"{self.name} has no candidates, and only scores its benchmarks. See its `league`.")

    def _only_an_archive(self) -> InputError:
        return InputError(f"{self.name} is only an archive. Add `features`, `target`, `candidates` and `calendar`.")

    def expand_definitions(self, text: str) -> Node:
        """Parse an expression, with each name from `define` replaced by its definition."""
        meanings: dict[str, Node] = {}
        for name, definition in self.define.items():
            meanings[name] = parse(definition).substituted(meanings)
        return parse(text).substituted(meanings)

    def frozen_expressions(self) -> list[str]:
        """Return the expressions that a selection freezes, which are all but those of benchmarks."""
        texts = [self.eligible, *(feature.expression for feature in self.features.values())]
        texts += [text for candidate in self.candidates.values() for text in candidate.expressions.values()]
        if self.optional_target:
            texts += map(self.target.expression_at, self.target.horizons)
        return list(filter(None, texts))

    def named_python_files(self) -> list[str]:
        """Return the Python files that features and candidates name."""
        names = [feature.function or "" for feature in self.features.values()]
        names += [name for recipe in expand(self.candidates).values() for name in recipe.class_names()]
        return sorted({file for name in names if (file := python_file_in(name))})

    def named_challenger_files(self) -> list[str]:
        """Return the Python files that challengers name."""
        names = [name for recipe in self.challenger_recipes().values() for name in recipe.class_names()]
        return sorted({file for name in names if (file := python_file_in(name))})
