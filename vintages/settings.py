"""The keys that every source takes, and the contract of a reader."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from vintages.errors import suggest
from vintages.files.spelling import Spelling
from vintages.files.unpack import File, unpack
from vintages.periods import Frequency

if TYPE_CHECKING:
    from vintages.reading import Part, Reading

SeriesNames = str | dict[str, str] | None


class Settings(BaseModel):
    """A part of the study file. An unknown key is an error that suggests the nearest right one."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return given


class Source(Settings):
    """Where a source's files are, and how to read them."""

    # Whether a new file's facts can be merged into those held, without rereading the older files.
    files_stand_alone: ClassVar[bool] = True
    # Whether a snapshot speaks for every series of the source, or only for those that it names.
    snapshots_are_whole: ClassVar[bool] = False
    needs_files: ClassVar[bool] = True

    format: str
    path: str | list[str] | None = Field(None, description="Files, folders or globs, from the study file.")
    url: str | None = Field(None, repr=False)
    corrections: Literal["refuse", "accept"] = "refuse"
    corrected_dates: dict[date, date] = Field({}, description="Mistyped release dates, and the right ones.")
    projections: bool = Field(False, description="Allow values released before their period has ended.")
    frequency: Frequency | None = None
    weeks: Literal["ending", "starting"] | None = Field(None, description="Which day dates a week.")
    monthly: Literal["mean", "last", "sum"] = "mean"
    encoding: str = "utf-8-sig"
    decimal: Literal[".", ","] | None = None
    date_format: str | None = Field(None, description="A pattern such as %d/%m/%Y, or `excel`.")
    sheet: str | None = None

    @model_validator(mode="after")
    def _one_location(self) -> Self:
        if self.path and self.url:
            raise ValueError("give `path` or `url`, not both.")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("`url` must begin with http:// or https://. For a local file, use `path`.")
        return self

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.encoding, self.decimal, self.date_format, self.sheet)

    def how_read(self) -> dict[str, Any]:
        """The settings that shape the facts. Defaults are left out, so that a new key changes nothing."""
        shaping = self.model_dump(mode="json", exclude={"path", "url"}, exclude_defaults=True)
        return {**shaping, "format": self.format}

    def read(self, file: File, reading: "Reading") -> Iterator["Part"]:
        raise NotImplementedError

    def read_all(self, copies: Iterable[File], reading: "Reading") -> Iterator["Part"]:
        """Read kept copies, which come in the order that they were seen."""
        for copy in copies:
            for file in unpack(copy):
                yield from self.read(file, reading)
