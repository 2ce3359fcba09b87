"""The keys of the study file that every source takes, whatever its format."""

import os
import re
from datetime import date
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    PlainSerializer,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from knowable_vintages.calendar.clock import ZoneName
from knowable_vintages.calendar.lags import Lag
from knowable_vintages.calendar.periods import MONTH_NAMES, DatedFrequency, Month
from knowable_vintages.files.parse_options import ParseOptions, Wanted
from knowable_vintages.readers.column_roles import USUAL_NAMES
from knowable_vintages.settings import Settings

CommitStart = Annotated[str, Field(pattern=r"^[0-9a-f]{7,40}$")]
# The keys that say where the files are and how to get them, and not how to read them.
PLACE_KEYS = frozenset({"path", "url", "git", "headers"})
_KEYS_THAT_SHAPE_NO_FACT = {*PLACE_KEYS, "prepare_files", "changes"}
# As git has it: a scheme or a host comes before a colon. A variable that is not set could stand for either.
_ON_A_SERVER = re.compile(r"(?!file://)[^/\\]{2,}:|\$\{")
# The heading of the column of entities, or those of several columns that name one together.
EntityColumns = str | Annotated[list[str], Field(min_length=1)]
Summary = Literal["mean", "last", "sum"]

# What is written out in place of an address that may hold a password.
WITHHELD = "?withheld"
Secret = Annotated[str, PlainSerializer(lambda _: WITHHELD)]
Marks = Annotated[
    list[str],
    BeforeValidator(
        lambda given: given if isinstance(given, list) else [given],
        json_schema_input_type=list[str | float] | str | float,
    ),
]


class Sql(Settings):
    """A database, and the query to run on it."""

    connection: str = Field(repr=False, description="A SQLAlchemy URL, such as postgresql://me:${PASSWORD}@host/db.")
    query: str

    @field_serializer("connection")
    def _without_secrets(self, connection: str) -> str:
        """Withhold any connection that could hold a password. Each driver has its own places for one."""
        return connection if re.fullmatch(r"\$\{\w+\}|(sqlite|duckdb):///[^?]*", connection) else WITHHELD


class SourceKeys(Settings):
    """The keys that every source takes. The class variables say how a format's files behave."""

    # Whether a new file's facts can be merged into those held, without rereading the older files.
    files_stand_alone: ClassVar[bool] = True
    # Whether a snapshot speaks for every series of the source, or only for those that it names.
    snapshots_are_whole: ClassVar[bool] = False
    # Whether it speaks only for the entities that it names, too.
    entities_stand_alone: ClassVar[bool] = False
    # Whether an entity has a value only when something happens to it, so that it is never late.
    has_quiet_entities: ClassVar[bool] = False
    # Whether every row of data has a number or a date, so that rows with neither are labels or notes.
    has_dated_rows: ClassVar[bool] = True
    # Whether a query's result is the state on the day that it was seen.
    is_dated_by_query: ClassVar[bool] = False
    needs_files: ClassVar[bool] = True
    # Whether the days on which a copy was seen can date its rows.
    is_dated_by_day_seen: ClassVar[bool] = False
    # Whether its series are dated earlier than they were public, and so must be no feature or target.
    serves_benchmarks_only: ClassVar[bool] = False

    format: str
    path: str | list[str] | None = Field(None, description="Files, folders or globs, from the study file.")
    url: str | None = Field(None, repr=False)
    headers: dict[str, Secret] = Field({}, repr=False, description="Sent with `url`. Values may hold ${NAME}.")
    git: str | None = Field(None, repr=False, description="A repository, clone or bundle. `path` is then inside it.")
    sql: Sql | None = Field(None, description="A database and a query. Each changed result is a copy.")
    skip_commits: list[CommitStart] = Field([], description="Commits whose files are not read.")
    corrections: Literal["refuse", "accept"] = "refuse"
    corrected_dates: dict[date, date] = Field({}, description="Mistyped release dates, and the right ones.")
    release_lag: Lag | None = Field(None, description="Added to each stated date: whole months, or `3 days`.")
    projections: bool = Field(False, description="Allow values released before their period has ended.")
    frequency: DatedFrequency | None = None
    weeks: Literal["ending", "starting", "iso", "epi"] | None = Field(
        None, description="Which day dates a week, or how weeks are numbered."
    )
    year_ends: Month | None = Field(None, description="The last month of a fiscal year.")
    monthly: Summary = "mean"
    weekly: Summary = "mean"
    encoding: str = "utf-8-sig"
    decimal: Literal[".", ","] | None = None
    date_format: str | None = Field(None, description="A pattern such as %d/%m/%Y, or `excel`.")
    timezone: ZoneName | None = Field(None, description="The zone of its times and dates, such as Europe/Berlin.")
    sheet: str | None = None
    table: int | None = Field(None, ge=1, description="Which of several tables in a file or sheet, from 1.")
    where: dict[str, Wanted | list[Wanted]] = Field({}, description="Only rows with these values in these columns.")
    missing: Marks | None = Field(None, description="Marks that mean no value. [] says that all numbers are real.")
    prepare: str | None = Field(None, pattern=r"\.py:\w+$", description="FILE.py:NAME, from a path to a DataFrame.")
    # Filled in when the study file is loaded: the files that `prepare` runs, and a hash of their code.
    prepare_files: SkipJsonSchema[dict[str, str]] = Field({}, repr=False)
    prepare_code: SkipJsonSchema[str] = ""
    ids: Literal["same", "distinct"] | None = Field(
        None, description="Whether names that differ only in case, spaces, leading zeros or `.0` are one entity."
    )
    no_entity: Literal["skip", "shared", "above"] | None = Field(
        None, description="What a row with a blank entity, or with a total, stands for."
    )

    @model_validator(mode="after")
    def _one_location(self) -> Self:
        if self.sql and (self.path or self.url or self.git):
            raise ValueError("`sql` takes no `path`, `url` or `git`.")
        if self.git and (self.url or not self.path):
            raise ValueError("`git` needs `path`, the files inside the repository, and takes no `url`.")
        if self.git and any(".." in path.split("/") or not path.strip("/") for path in self.paths):
            raise ValueError("with `git`, `path` must lie inside the repository.")
        if self.headers and not self.url:
            raise ValueError("`headers` are sent with a `url`, and this source has none.")
        if self.path and self.url:
            raise ValueError("give `path` or `url`, not both.")
        if self.url and not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("`url` must begin with http:// or https://. For a local file, use `path`.")
        return self

    @field_validator("headers", mode="before")
    @classmethod
    def _check_header_names(cls, given: object) -> object:
        """Refuse a bad name without repeating it. With no space after its colon, it holds the value."""
        names = given if isinstance(given, dict) else {}
        if not all(re.fullmatch(r"(?i)(?!content-length$|transfer-encoding$)[a-z0-9_-]+", str(name)) for name in names):
            raise ValueError("write each as `Name: value`, with a space after the colon, and none about a body's size.")
        return given

    @property
    def paths(self) -> list[str]:
        """The source's `path`, as a list."""
        return [self.path] if isinstance(self.path, str) else list(self.path or ())

    @property
    def last_month(self) -> int:
        """The last month of the source's year, from 1 to 12."""
        return MONTH_NAMES.index(self.year_ends or "december") + 1

    @property
    def entity_headings(self) -> tuple[str, ...]:
        """The names that a column of entities may have."""
        named = getattr(self, "entity", None)
        if isinstance(named, list):
            return tuple(named)
        return (named,) if named else USUAL_NAMES["entity"]

    @property
    def entity_heading(self) -> str | None:
        """The heading that the source gives its column of entities, once any that name one together are joined."""
        named = getattr(self, "entity", None)
        return "/".join(named) if isinstance(named, list) else named

    @property
    def keeps_snapshot_repeats(self) -> bool:
        """Whether a snapshot's unchanged values are stored too. Only they show whose projections it issued again."""
        return self.entities_stand_alone and self.projections

    def snapshot_group(self, series: str) -> str:
        """Name the group of series that a whole snapshot speaks for, if it holds this one. Most sources are one."""
        return ""

    def parse_options(self, timezone: str) -> ParseOptions:
        """Return the options for parsing the source's files, in a study with this time zone."""
        return ParseOptions(
            encoding=self.encoding,
            decimal=self.decimal,
            date_format=self.date_format,
            sheet=self.sheet,
            timezone=timezone,
            source_timezone=self.timezone,
            lists_events=self.format == "events",
            table=self.table,
            where=self.where,
            missing=self.missing,
            frequency=self.frequency,
            weeks=self.weeks,
            has_dated_rows=self.has_dated_rows,
            keeps_times=self.timezone is not None,
            filled_down=self.entity_headings if self.no_entity == "above" else (),
        )

    @property
    def is_remote(self) -> bool:
        """Whether ingesting asks a server, unless a folder stands in for it."""
        return bool(self.url or self.sql or _ON_A_SERVER.match(os.path.expandvars(self.git or "")))

    def how_read(self) -> dict[str, JsonValue]:
        """Return the settings that shape the facts. Defaults are left out, so that a new key changes nothing."""
        shaping = self.model_dump(mode="json", exclude=_KEYS_THAT_SHAPE_NO_FACT, exclude_defaults=True)
        if self.sql:
            shaping["sql"] = {"query": " ".join(self.sql.query.split())}
        return {**shaping, "format": self.format}
