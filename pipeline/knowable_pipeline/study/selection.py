"""Selections: which parts of a study they freeze, how they are stored, and what has been edited since."""

from typing import Any

from pydantic import BaseModel, JsonValue

from knowable_pipeline.expressions.parser import parse
from knowable_pipeline.expressions.tree import series_node
from knowable_pipeline.study.calendar import Calendar
from knowable_pipeline.study.study_file import StudyFile
from knowable_pipeline.study.user_code import normalise_source
from knowable_vintages.connectors.addresses import storable_url
from knowable_vintages.digest import digest
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import PLACE_KEYS

# Keys of a study file, or of a part of it, as JSON.
StoredKeys = dict[str, JsonValue]

# These are frozen whole. The calendar, the definitions and the sources are frozen in part.
_FROZEN_KEYS = {
    "timezone",
    "entity",
    "entities",
    "eligible",
    "max_age",
    "features",
    "optional_target",
    "candidates",
    "select_by",
    "alerts",
    "python_files",
}
_UNFROZEN_TARGET_KEYS = {"label", "unit"}
_UNFROZEN_SOURCE_KEYS = {
    *PLACE_KEYS,
    "complete_from",
    "complete_through",
    "quiet",
    "uncovered",
    "posted_within",
    "changes",
    "ids",
}


class Selection(BaseModel):
    """The candidates that validation chose, with the study as it then was. Forecasts are made under one."""

    number: int
    made_at: str
    reason: str
    # It is kept as it was written, and checked only when `frozen_study` is read. So a store opens even if this
    # release would refuse one of its older studies.
    study: StoredKeys
    # The sources in use, and the series of theirs that features and target name.
    sources: dict[str, list[str]]
    # By horizon.
    candidates: dict[int, str]
    thresholds: dict[int, float]
    # A hash of what validation was given.
    validation_inputs: str
    # Where there are several baselines, the one that did better in validation.
    baselines: dict[int, str] = {}
    # By name, the commit of each pretrained model from the hub.
    revisions: dict[str, str] = {}
    # Whether the files that its Python files import are still to be taken in.
    lacks_imports: bool = False
    # By source, the keys that its files raised after the freeze, as the study file answered them.
    answers: dict[str, StoredKeys] = {}

    @property
    def frozen_study(self) -> StudyFile:
        """The study as it was frozen, with the answers that were given since."""
        study: dict[str, Any] = self.study
        sources = {name: keys | self.answers.get(name, {}) for name, keys in study["sources"].items()}
        return StudyFile.model_validate(study | {"sources": sources})


class PartialSelection(BaseModel):
    """The horizons that have been chosen for so far, while others are still to come. Nothing is frozen yet."""

    # The fingerprint of the procedure. After an edit, every horizon is to be chosen for again.
    procedure: str
    horizons: list[int]


def study_as_json(study: StudyFile) -> StoredKeys:
    """Return the study as JSON, without the parts of a URL that may hold a token."""
    stored = study.model_dump(mode="json", exclude_defaults=True)
    if study.optional_calendar:
        stored["calendar"]["freeze"] = study.calendar.freeze  # its default is not a constant
    stored["max_age"] = study.max_age  # its default depends on the cadence
    for source in stored["sources"].values():
        for key in {"url", "git"} & set(source):
            source[key] = storable_url(source[key])
    return stored


def frozen_parts(study: StudyFile, sources: dict[str, list[str]]) -> StoredKeys:
    """Return everything that a selection freezes. It is hashed into a fingerprint, so the order of its keys counts."""
    parts = study.model_dump(mode="json", include={*_FROZEN_KEYS, "optional_calendar"})
    if parts["calendar"]:
        del parts["calendar"]["end"]
        for key in _UNFROZEN_TARGET_KEYS:
            del parts["target"][key]
    parts["define"] = _definitions_used(study)
    parts["python_files"] = {file: normalise_source(text) for file, text in study.python_files.items()}
    parts["order"] = {"features": list(study.features), "candidates": list(study.candidates)}
    parts["sources"] = {
        name: _frozen_source_keys(study.sources[name], used) for name, used in sources.items() if name in study.sources
    }
    return parts


def apply_selection(study: StudyFile, selection: Selection, last_valid: StudyFile) -> StudyFile:
    """Return the study that runs: the frozen one, with what is not frozen taken from the file as it is now.

    A source that the file no longer has is taken from `last_valid`, the study as it was when last worked on.
    """
    frozen = selection.frozen_study
    parts = {key: getattr(frozen, key) for key in _FROZEN_KEYS}
    parts["sources"] = _sources_under_selection(study, frozen, selection, last_valid)
    parts["optional_calendar"] = _calendar_under_selection(study.optional_calendar, frozen.calendar)
    if (study.candidates, study.features) != (frozen.candidates, frozen.features):
        # The file's challengers may rest on those edits.
        parts |= {"challengers": last_valid.challengers, "challenger_files": last_valid.challenger_files}
    frozen_names = _names_read(frozen)
    unfrozen_definitions = {name: text for name, text in study.define.items() if name not in frozen_names}
    parts["define"] = _definitions_used(frozen) | unfrozen_definitions
    if study.optional_target:
        unfrozen_keys = study.target.model_dump(include=_UNFROZEN_TARGET_KEYS)
        parts["optional_target"] = frozen.target.model_copy(update=unfrozen_keys)
    return study.model_copy(update=parts)


def describe_edits(study: StudyFile, selection: Selection) -> list[str]:
    """Describe how the study file's procedure differs from the frozen one, with a line for each difference."""
    sources = selection.sources
    return describe_changes(frozen_parts(selection.frozen_study, sources), frozen_parts(study, sources))


def describe_changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Describe how one study's `frozen_parts` differ from another's, with a line for each difference."""
    # A feature or a candidate that is added or taken out has a line of its own, and is no change of order too.
    reordered = [part for part in old["order"] if set(old["order"][part]) == set(new["order"][part])]
    old, new = (parts | {"order": {part: parts["order"][part] for part in reordered}} for parts in (old, new))
    return _differences(old, new, "")


def challenger_definitions(study: StudyFile) -> dict[str, str]:
    """Return a hash of what each challenger is: its settings, its own `define`s, and any Python code that it runs."""
    definitions = {}
    for name, recipe in study.challenger_recipes().items():
        code = {file: normalise_source(text) for file, text in study.files_run_by(recipe).items()}
        texts = [str(series_node(series)) for leaf in recipe.leaves for series in leaf.series]
        texts += recipe.expressions.values()
        reads = [str(study.expand_definitions(text)) for text in texts]
        definitions[name] = digest(recipe.identity(), recipe.saw_data_until, reads, code)
    return definitions


def target_meaning(selection: Selection) -> object:
    """Return what a selection's forecasts are of. Two selections that agree in this share their labels."""
    study = selection.frozen_study
    target = study.target
    trees = {study.expand_definitions(text) for text in set(map(target.expression_at, target.horizons))}
    names = {name for tree in trees for name in tree.series}
    series = {}
    for source, used in selection.sources.items():
        keys = _frozen_source_keys(study.sources[source], used)
        renamed = keys.get("series")
        for name in names.intersection(used):
            name_in_source = renamed.get(name, name) if isinstance(renamed, dict) else name
            series[name] = (name_in_source, keys.get("value"), keys.get("where"))
    target_keys = target.model_dump(include={"kind", "release", "within", "quantiles"})
    return trees, series, target_keys, study.entity, study.calendar.cadence.unit


def _sources_under_selection(
    study: StudyFile, frozen: StudyFile, selection: Selection, last_valid: StudyFile
) -> dict[str, Source]:
    """Return the file's sources, with those that the selection uses read as they were when it was made."""
    sources = dict(study.sources)
    for name, used in selection.sources.items():
        original = frozen.sources[name]
        edited = study.sources.get(name) or last_valid.sources.get(name, original)
        if name not in study.sources:  # it may have been renamed, and must not be read twice
            for other in sources.keys() - selection.sources.keys():
                if _location(sources[other]) == _location(edited):
                    del sources[other]
        is_read_alike = _frozen_source_keys(edited, used) == _frozen_source_keys(original, used)
        sources[name] = edited if is_read_alike else _copy_unfrozen_keys(edited, original)
    return sources


def _copy_unfrozen_keys(edited: Source, original: Source) -> Source:
    unfrozen = {key: value for key, value in edited if key in _UNFROZEN_SOURCE_KEYS and hasattr(original, key)}
    if original.sql and edited.sql:
        unfrozen["sql"] = edited.sql.model_copy(update={"query": original.sql.query})
    return original.model_copy(update=unfrozen)


def _location(source: Source) -> tuple[object, ...]:
    return source.path, source.url, source.git, source.sql.query if source.sql else None


def _calendar_under_selection(edited: Calendar | None, frozen: Calendar) -> Calendar:
    """Return the frozen calendar, with the edited one's `end` if the two have the same origins."""
    end = frozen.end
    if edited and (edited.every, edited.start) == (frozen.every, frozen.start):
        end = edited.end
    return frozen.model_copy(update={"end": max(end, frozen.freeze) if end else end})


def _names_read(study: StudyFile) -> set[str]:
    """Return the series and definitions that the frozen expressions name, directly or through definitions."""
    names = {name for text in study.frozen_expressions() for name in parse(text).series}
    names.update(name for candidate in study.candidates.values() for name in candidate.series)
    for name, text in reversed(study.define.items()):
        if name in names:
            names.update(parse(text).series)
    return names


def _definitions_used(study: StudyFile) -> dict[str, str]:
    names = _names_read(study)
    return {name: text for name, text in study.define.items() if name in names}


def _frozen_source_keys(source: Source, used: list[str]) -> dict[str, object]:
    """Return the keys that say how a source is read, as far as they bear on the series in use."""
    keys: dict[str, object] = {
        key: value for key, value in source.how_read().items() if key not in _UNFROZEN_SOURCE_KEYS
    }
    if used and isinstance(renamed := keys.get("series"), dict):
        keys["series"] = {ours: theirs for ours, theirs in renamed.items() if ours in used}
    return keys


def _differences(old: object, new: object, path: str) -> list[str]:
    """Compare two pieces of JSON that lie at a dotted path. Return a line for each innermost value that differs."""
    if old == new:
        return []
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and isinstance(old[0], dict):
        return _differences(dict(enumerate(old, 1)), dict(enumerate(new, 1)), path)
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in old | new for line in _differences(old.get(key), new.get(key), f"{path}.{key}")]
    if path.endswith(".prepare_code"):
        return [f"{path[1:].removesuffix('_code')}: its code has changed"]
    if path.startswith(".python_files"):
        return [f"{path.removeprefix('.python_files.')}: its code has changed"]
    return [f"{path[1:].removesuffix('.expression')}: was {_describe_value(old)}, now {_describe_value(new)}"]


def _describe_value(value: object) -> str:
    if value is None:
        return "not set"
    if not isinstance(value, dict):
        return str(value)
    keys_set = {key: item for key, item in value.items() if item not in (None, [], {})}
    if list(keys_set) == ["expression"]:
        return str(keys_set["expression"])
    return str(keys_set) if keys_set else "its defaults"
