"""The options of one call, sorted into those of its table, its source, its target and its study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from knowable_pipeline.proposal.plain_data import plain_data, with_plain_candidates
from knowable_pipeline.proposal.study_text import Keys
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.target import Horizons
from knowable_vintages.errors import InputError, suggest
from knowable_vintages.readers import READERS

_TARGET_KEYS = {"kind", "release", "within", "quantiles", "minimum", "label", "unit"}
_STUDY_KEYS = {field.alias or name for name, field in StudyFile.model_fields.items()} - {"entity", "target", "sources"}
_SOURCE_KEYS = {key for reader in READERS.values() for key in reader.model_fields} - {"path", "url", "git", "sql"}
_OWN_KEYS = {"time", "entity", "known_ahead", "holidays"}


@dataclass(frozen=True)
class Options:
    """What the user has said about a table, and about the forecast that they want from it."""

    target: str
    # In the table's own periods.
    horizons: list[int]
    time: str | list[str] | None
    entity: list[str] | None
    known_ahead: list[str]
    holidays: str | None
    # Further keys, as a study file has them.
    source_keys: Keys
    target_keys: Keys
    study_keys: Keys

    @classmethod
    def parse(cls, target: str, horizon: object, options: Mapping[str, Any]) -> Self:
        """Sort options by name. One that is None is left out."""
        given = {key: plain_data(value) for key, value in options.items() if value is not None}
        known = _OWN_KEYS | _TARGET_KEYS | _STUDY_KEYS | _SOURCE_KEYS
        for key in given.keys() - known:
            raise InputError(f"There is no option {key!r}. {suggest(key, sorted(known))}")
        calendar = given.get("calendar", {})
        if not isinstance(calendar, dict) or not isinstance(calendar.get("folds", []), list):
            raise InputError(
                "`calendar` is a mapping of the keys to change, such as its `freeze` or its list of `folds`."
            )
        time = given.get("time", given.pop("period", None))
        return cls(
            target=str(target),
            horizons=_horizons(plain_data(horizon)),
            time=time if isinstance(time, list | None) else str(time),
            entity=_names(given["entity"]) if "entity" in given else None,
            known_ahead=_names(given.get("known_ahead", [])),
            holidays=given.get("holidays"),
            source_keys={key: given[key] for key in given if key in _SOURCE_KEYS - _OWN_KEYS - _TARGET_KEYS},
            target_keys={key: given[key] for key in given if key in _TARGET_KEYS},
            study_keys=with_plain_candidates({key: given[key] for key in given if key in _STUDY_KEYS}),
        )

    @property
    def wants_next_periods(self) -> bool:
        """Whether it asks for each of the next n periods, and not for some of them or for their sums."""
        return self.horizons == list(range(1, len(self.horizons) + 1)) and not self.target_keys.get("within")

    @property
    def judging_release(self) -> int:
        """The number of the release that judges a period. The newest counts as the first."""
        release = str(self.target_keys.get("release"))
        return int(release) if release.isdigit() else 1


def _names(headings: object) -> list[str]:
    listed: Iterable[object] = headings if isinstance(headings, list) else [headings]
    return list(dict.fromkeys(filter(None, map(str, listed))))


def _horizons(horizon: object) -> list[int]:
    """Read a number n as 1 to n, and anything else as a study file's `horizons`."""
    try:
        return TypeAdapter(Horizons).validate_python(f"1..{horizon}" if str(horizon).isdigit() and horizon else horizon)
    except ValidationError:
        raise InputError(
            f"`horizon` is the number of periods to forecast, up to 366, or a list such as [0, 1, 4]. It cannot be "
            f"{horizon!r}."
        ) from None
