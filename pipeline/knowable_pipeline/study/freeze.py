"""What a selection freezes, and what has been edited since."""

from typing import Any

from pydantic import BaseModel

from knowable_pipeline.study.expressions import parse
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.user_code import plain_source
from knowable_vintages.connectors.addresses import storable_url
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import PLACE_KEYS

_FROZEN_KEYS = (
    *("timezone", "entity", "entities", "eligible", "max_age"),
    *("features", "optional_target", "candidates", "alerts", "python_files"),
)
_UNFROZEN_TARGET_KEYS = ("label", "unit")
_UNFROZEN_SOURCE_KEYS = (
    *PLACE_KEYS,
    *("complete_from", "complete_through", "quiet", "uncovered"),
    *("posted_within", "changes", "ids"),
)


class Selection(BaseModel):
    number: int
    made_at: str
    reason: str
    study: dict[str, Any]
    # The sources in use, and the series of theirs that features and target name.
    sources: dict[str, list[str]]
    candidates: dict[int, str]
    thresholds: dict[int, float]
    validation_inputs: str
    # Where there are several baselines, the one that did better in validation.
    baselines: dict[int, str] = {}
    # Whether the files that its Python files import are still to be taken in.
    lacks_imports: bool = False

    # Keys that a source's files raised after the freeze, and how the study file answered them.
    answers: dict[str, dict[str, Any]] = {}

    @property
    def frozen_study(self) -> StudyFile:
        sources = {name: keys | self.answers.get(name, {}) for name, keys in self.study["sources"].items()}
        return StudyFile.model_validate(self.study | {"sources": sources})


def storable(study: StudyFile) -> dict[str, Any]:
    """The study as JSON, without the parts of a URL that may hold a token."""
    stored: dict[str, Any] = study.model_dump(mode="json", exclude_defaults=True) | {"max_age": study.max_age}
    for source in stored["sources"].values():
        for key in {"url", "git"} & set(source):
            source[key] = storable_url(source[key])
    return stored


def under_selection(study: StudyFile, selection: Selection, last_sound: StudyFile) -> StudyFile:
    """The frozen study, with what is not frozen taken from the file as it is now, or else as it last was."""
    frozen = selection.frozen_study
    sources = dict(study.sources)
    for name, used in selection.sources.items():
        source = frozen.sources[name]
        edited = study.sources.get(name) or last_sound.sources.get(name, source)
        unfrozen = {key: value for key, value in edited if key in _UNFROZEN_SOURCE_KEYS and hasattr(source, key)}
        if source.sql and edited.sql:
            unfrozen["sql"] = edited.sql.model_copy(update={"query": source.sql.query})
        is_read_alike = _how_read(edited.how_read(), used) == _how_read(source.how_read(), used)
        if name not in study.sources:  # it may have been renamed, and must not be read twice
            sources = {n: s for n, s in sources.items() if n in selection.sources or _place(s) != _place(edited)}
        sources[name] = edited if is_read_alike else source.model_copy(update=unfrozen)
    is_on_its_grid = study.optional_calendar and (study.calendar.every, study.calendar.start) == (
        frozen.calendar.every,
        frozen.calendar.start,
    )
    end = study.calendar.end if is_on_its_grid else frozen.calendar.end
    calendar = frozen.calendar.model_copy(update={"end": end and max(end, frozen.calendar.freeze)})
    parts = {key: getattr(frozen, key) for key in _FROZEN_KEYS} | {"sources": sources, "optional_calendar": calendar}
    define = _definitions_used(frozen)
    parts["define"] = define | {name: text for name, text in study.define.items() if name not in _names_read(frozen)}
    if study.optional_target:
        parts["optional_target"] = frozen.target.model_copy(
            update=study.target.model_dump(include=set(_UNFROZEN_TARGET_KEYS))
        )
    return study.model_copy(update=parts)


def _place(source: Source) -> tuple:
    return source.path, source.url, source.git, source.sql and source.sql.query


def frozen_parts(study: StudyFile, sources: dict[str, list[str]]) -> dict[str, Any]:
    """Everything that a selection freezes. The order of features and candidates counts."""
    parts = study.model_dump(mode="json", include={*_FROZEN_KEYS, "optional_calendar"})
    if parts["calendar"]:
        del parts["calendar"]["end"]
        parts["target"] = {key: value for key, value in parts["target"].items() if key not in _UNFROZEN_TARGET_KEYS}
    return parts | {
        "define": _definitions_used(study),
        "python_files": {file: plain_source(text) for file, text in study.python_files.items()},
        "order": {"features": list(study.features), "candidates": list(study.candidates)},
        "sources": {
            name: _how_read(study.sources[name].how_read(), used)
            for name, used in sources.items()
            if name in study.sources
        },
    }


def _names_read(study: StudyFile) -> set[str]:
    """The series and definitions that the frozen expressions name, directly or through definitions."""
    names = {name for text in study.frozen_expressions() for name in parse(text).series}
    for name, text in reversed(study.define.items()):
        if name in names:
            names.update(parse(text).series)
    return names


def _definitions_used(study: StudyFile) -> dict[str, str]:
    names = _names_read(study)
    return {name: text for name, text in study.define.items() if name in names}


def _how_read(settings: dict[str, Any], used: list[str]) -> dict[str, Any]:
    frozen = {key: value for key, value in settings.items() if key not in _UNFROZEN_SOURCE_KEYS}
    if used and isinstance(frozen.get("series"), dict):
        frozen["series"] = {ours: theirs for ours, theirs in frozen["series"].items() if ours in used}
    return frozen


def edits(study: StudyFile, selection: Selection) -> list[str]:
    """How the study file's procedure differs from the frozen one, a line for each difference."""
    frozen = frozen_parts(selection.frozen_study, selection.sources)
    edited = frozen_parts(study, selection.sources)
    for part in ("features", "candidates"):
        if set(frozen["order"][part]) != set(edited["order"][part]):
            del frozen["order"][part], edited["order"][part]
    return _differences(frozen, edited, "")


def _differences(old: Any, new: Any, place: str) -> list[str]:
    if old == new:
        return []
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and isinstance(old[0], dict):
        old, new = ({str(k + 1): item for k, item in enumerate(items)} for items in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        keys = dict.fromkeys([*old, *new])
        return [line for key in keys for line in _differences(old.get(key), new.get(key), f"{place}.{key}")]
    if place.endswith(".prepare_code"):
        return [f"{place[1:].removesuffix('_code')}: its code has changed"]
    if place.startswith(".python_files"):
        return [f"{place.removeprefix('.python_files.')}: its code has changed"]
    return [f"{place[1:].removesuffix('.expression')}: was {_brief(old)}, now {_brief(new)}"]


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        given = {key: item for key, item in value.items() if item not in (None, [], {})}
        return str(given["expression"] if list(given) == ["expression"] else given or "its defaults")
    return "not set" if value is None else str(value)


def what_is_forecast(selection: Selection) -> Any:
    study = selection.frozen_study
    target = selection.frozen_study.target
    texts = set(map(target.expression_at, target.horizons))
    settings = target.model_dump(include={"kind", "release", "within", "quantiles"})
    trees = set(map(study.written_out, texts))
    names = {name for tree in trees for name in tree.series}
    meanings = {}
    for source, used in selection.sources.items():
        keys = _how_read(study.sources[source].how_read(), used)
        renamed = keys["series"] if isinstance(keys.get("series"), dict) else {}
        for name in names.intersection(used):
            meanings[name] = renamed.get(name, name), keys.get("value"), keys.get("where")
    return trees, meanings, settings, study.entity, study.calendar.cadence.unit
