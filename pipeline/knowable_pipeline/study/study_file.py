"""The study file's keys."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import BeforeValidator, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from knowable_pipeline.study.calendar import Calendar
from knowable_pipeline.study.candidates import Candidate, expand
from knowable_pipeline.study.expressions import WILDCARD, Node, parse
from knowable_pipeline.study.fields import Expression, checked, or_shorthand
from knowable_pipeline.study.target import Alerts, Horizon, Target
from knowable_pipeline.study.user_code import file_of
from knowable_vintages.calendar.cadence import CADENCES, Months, Weeks
from knowable_vintages.calendar.clock import ZoneName
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.readers import READERS
from knowable_vintages.readers.source import Source
from knowable_vintages.settings import Settings


def _with_known_format(given: Any) -> Any:
    if isinstance(given, dict) and str(given.get("format")) not in READERS:
        problem = f"unknown format {given['format']!r}" if "format" in given else "`format` is missing"
        raise ValueError(f"{problem}. {suggest(str(given.get('format', '')), READERS)}")
    return given


def _with_event_defaults(source: Any, defaults: dict[str, str]) -> Any:
    """Make a source of events count by the study's own steps, unless it names another frequency."""
    if not defaults or not isinstance(source, dict) or source.get("format") != "events":
        return source
    return defaults | source if source.get("frequency", defaults["frequency"]) == defaults["frequency"] else source


if TYPE_CHECKING:
    AnySource = Source
else:
    AnySource = Annotated[Union[*READERS.values()], Field(discriminator="format"), BeforeValidator(_with_known_format)]


class Feature(Settings):
    expression: Expression | None = None
    function: str | None = Field(None, pattern=r"\.py:\w+$", description="FILE.py:NAME, beside the study.")
    series: list[str] | None = Field(None, description="The series in the function's view. Default: all.")

    @model_validator(mode="before")
    @classmethod
    def _function_shorthand(cls, given: Any) -> Any:
        text = given.get("expression") if isinstance(given, dict) else None
        return {"function": text} if isinstance(text, str) and re.fullmatch(r"[^()]+\.py:\w+", text) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.expression is None) == (self.function is None) or (self.expression and self.series):
            raise ValueError("a feature is an expression, or a `function` with its `series`.")
        return self

    @property
    def is_pattern(self) -> bool:
        return self.expression is not None and WILDCARD in parse(self.expression).series


class Benchmark(Settings):
    expression: Expression | None = Field(None, description="Its newest value is the forecast.")
    forecast: Expression | None = Field(None, description="Worked out at the period that the label is about.")
    horizons: list[Horizon] | None = None
    since: str | None = Field(None, alias="from", description="Earlier origins are left out.")
    note: str = ""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.expression is None) == (self.forecast is None):
            raise ValueError("give either `expression` or `forecast`.")
        return self

    @property
    def text(self) -> str:
        return str(self.forecast or self.expression)


class AllBut(Settings):
    but: list[str] = Field(alias="except")


class Schedule(Settings):
    day: int = Field(1, ge=1, le=28, description="How many days after an origin's last it is forecast.")
    hour: int = Field(6, ge=0, le=23)
    poll_hours: float = Field(24, gt=0, description="How often to ask servers for news.")


class Notify(Settings):
    to: list[str] = Field(min_length=1, description="Environment variables that hold Apprise addresses, as ${NAME}.")
    when: list[Literal["forecast", "alert", "late", "failure"]] = ["forecast", "alert", "late", "failure"]

    @field_validator("to", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _only_variables(cls, given: Any) -> Any:
        listed = given if isinstance(given, list) else [given]
        if not all(re.fullmatch(r"\$\{\w+\}|\w+", str(address)) for address in listed):
            raise ValueError("an address is a secret. Put it in an environment variable, and write ${NAME} here.")
        return listed

    @property
    def variables(self) -> list[str]:
        return [address.strip("${}") for address in self.to]


class AuditSettings(Settings):
    may_equal_target: list[str] = Field([], description="Features that are meant to equal the target.")


class StudyFile(Settings):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    title: str = Field("", description="The report's heading. It is not frozen.")
    timezone: ZoneName = "UTC"
    entity: str | None = None
    entities: Literal["all"] | Annotated[list[str], Field(min_length=1)] | AllBut | None = None
    entity_names: str | None = Field(None, description="An attribute that labels entities in the report.")
    eligible: Expression | None = Field(None, description="Only rows where this is 1 are kept.")
    max_age: int = Field(
        Months.default_max_age,
        ge=0,
        le=600,
        description=f"In months or weeks. For weeks the default is {Weeks.default_max_age}.",
    )
    sources: dict[str, AnySource] = Field(min_length=1)
    define: dict[str, Expression] = Field({}, description="Names for use in later expressions.")
    features: dict[str, Annotated[Feature, or_shorthand("expression", Feature | str)]] = {}
    # A study that is only an archive has no target and no calendar.
    optional_target: Target | None = Field(None, alias="target")
    candidates: dict[str, Annotated[Candidate, or_shorthand("steps", Candidate | list)]] = {}
    optional_calendar: Calendar | None = Field(None, alias="calendar")
    alerts: Alerts = Alerts()
    benchmarks: dict[str, Annotated[Benchmark, or_shorthand("expression", Benchmark | str)]] = {}
    schedule: Schedule = Schedule()
    notify: Annotated[Notify, or_shorthand("to", Notify | list[str] | str)] | None = None
    audit: AuditSettings = AuditSettings()
    # Filled in when the file is loaded.
    python_files: SkipJsonSchema[dict[str, str]] = {}
    folder: SkipJsonSchema[Path] = Field(Path(), exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_cadence(cls, given: Any) -> Any:
        calendar = given.get("calendar") if isinstance(given, dict) else None
        cadence = CADENCES.get(str(calendar.get("every"))) if isinstance(calendar, dict) else None
        if calendar is None or cadence is None:
            return given
        if isinstance(sources := given.get("sources"), dict):
            defaults = cadence.event_source_defaults(str(calendar.get("start")))
            given = given | {"sources": {name: _with_event_defaults(keys, defaults) for name, keys in sources.items()}}
        return {"max_age": cadence.default_max_age, **given}

    @field_validator("entities", mode="wrap")
    @classmethod
    def _one_message(cls, given: Any, validate: Any) -> Any:
        try:
            return validate(given)
        except ValueError:
            raise ValueError("write `all`, a list such as [a, b], or {except: [a, b]}.") from None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        parts = {
            "features": self.features,
            "target": self.optional_target,
            "candidates": self.candidates,
            "calendar": self.optional_calendar,
        }
        if any(parts.values()) and (missing := [name for name, part in parts.items() if not part]):
            raise ValueError(f"a study that forecasts also needs: {', '.join(missing)}.")
        if self.entity and self.entities:
            raise ValueError("give `entity` or `entities`, not both.")
        if self.forecasts:
            checked(StudyFile._check_names)(self)
            checked(StudyFile._check_target)(self)
        return self

    def _check_names(self) -> None:
        for key in ("origin", "entity") if self.entities else ("origin",):
            if key in self.features:
                raise InputError(f"a feature cannot be named `{key}`. Rename it.")
        named = {"`may_equal_target`": self.audit.may_equal_target}
        named |= {f"candidate {name!r}": candidate.features for name, candidate in self.candidates.items()}
        has_patterns = any(feature.is_pattern for feature in self.features.values())
        for owner, names in named.items():
            unknown = [name for name in names if name not in self.features]
            if unknown and not has_patterns:
                raise InputError(f"{owner} names no feature {unknown[0]!r}. {suggest(unknown[0], self.features)}")
        for text in [*self.frozen_expressions(), *(benchmark.text for benchmark in self.benchmarks.values())]:
            tree = self.written_out(text)
            if not tree.series and "time_of_year" not in tree.forms:
                raise InputError(f"{text!r} names no series.")
        expand(self.candidates)

    def _check_target(self) -> None:
        target = self.target
        cadence = self.calendar.cadence
        is_number = target.kind == "number"
        for name, benchmark in self.benchmarks.items():
            if not set(benchmark.horizons or ()) <= set(target.horizons):
                raise InputError(f"benchmark {name!r} has a horizon that the target lacks.")
        if wrong := [horizon for horizon in target.horizons if horizon % cadence.stride]:
            raise InputError(f"horizons count months, so every quarter they are multiples of 3. {wrong[0]} is not.")
        has_level = self.alerts.above is not None or self.alerts.below is not None
        if has_level != is_number and self.alerts != Alerts():
            raise InputError("`alerts` on a number need `above` or `below`, and those on an event take neither.")
        if self.alerts.top and not self.entities:
            raise InputError("`alerts: {top: K}` picks among `entities`, and the study has none.")
        for name, candidate in self.candidates.items():
            if candidate.calibrate if is_number else candidate.learns:
                key = "calibrate" if is_number else "learns"
                raise InputError(f"candidate {name!r} has `{key}`, which is not for `kind: {target.kind}`.")
            if candidate.sets_quantiles and not target.quantiles:
                raise InputError(f"candidate {name!r} has a quantile setting, but the target has no `quantiles`.")

    @property
    def forecasts(self) -> bool:
        """False for a study that is only an archive."""
        return self.optional_calendar is not None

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

    def _only_an_archive(self) -> InputError:
        return InputError(f"{self.name} is only an archive. Add `features`, `target`, `candidates` and `calendar`.")

    def written_out(self, text: str) -> Node:
        meanings: dict[str, Node] = {}
        for name, definition in self.define.items():
            meanings[name] = parse(definition).substituted(meanings)
        return parse(text).substituted(meanings)

    def frozen_expressions(self) -> list[str]:
        texts = [self.eligible, *(feature.expression for feature in self.features.values())]
        texts += [candidate.learns.per for candidate in self.candidates.values() if candidate.learns]
        if self.forecasts:
            texts += map(self.target.expression_at, self.target.horizons)
        return list(filter(None, texts))

    def named_python_files(self) -> list[str]:
        names = [feature.function or "" for feature in self.features.values()]
        names += [name for recipe in expand(self.candidates).values() for name in recipe.class_names()]
        return sorted({file for name in names if (file := file_of(name))})
