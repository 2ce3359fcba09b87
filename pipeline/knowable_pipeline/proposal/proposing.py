"""Propose a whole study for one table."""

import os
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from knowable_pipeline.proposal.calendar import propose_calendar
from knowable_pipeline.proposal.choosing import ModelChoice
from knowable_pipeline.proposal.history import TargetHistory
from knowable_pipeline.proposal.options import Options
from knowable_pipeline.proposal.sources import OTHERS_SOURCE, TARGET_SOURCE, TableSources, propose_sources
from knowable_pipeline.proposal.study_text import Keys, Noted, study_text, without_notes
from knowable_pipeline.proposal.timeline import Timeline
from knowable_pipeline.proposal.wording import as_flag, reworded
from knowable_pipeline.study.loading import load_study_keys, validate_source
from knowable_pipeline.study.scaffold import STUDY_FILE, refuse_overwriting, study_name, write_study
from knowable_vintages.calendar.periods import Day, Step, to_date
from knowable_vintages.connectors.local import read_file
from knowable_vintages.errors import InputError
from knowable_vintages.files.unpack import File
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.ingesting import ingest
from knowable_vintages.queries.stored import query_frame
from knowable_vintages.store.folder import Store

QUANTILES = [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]
_VARYING_SERIES = """
SELECT series FROM stored_facts WHERE released <= $day GROUP BY series, entity HAVING min(value) < max(value)"""


@dataclass(frozen=True)
class Proposal:
    """The keys of a study, and how its table lies on its calendar."""

    keys: Keys
    timeline: Timeline


def propose(name: str, folder: Path, path: str, store: Store, options: Options) -> Proposal:
    """Propose a study of the table at a path from the study's folder. Its target is ingested into the store."""
    given = options.study_keys
    table = propose_sources(File(Path(path).name, read_file(folder / path)), path, options)
    archive = Archive(
        store, {TARGET_SOURCE: validate_source(without_notes(table.keys))}, folder, given.get("timezone", "UTC")
    )
    ingest(archive, TARGET_SOURCE)
    history = TargetHistory.load(archive, options.target)
    timeline = Timeline.of(history, options)
    calendar = propose_calendar(timeline, history.entity_count, options)
    freeze = timeline.origin_named(without_notes(calendar["freeze"]))
    others = _varying_by(timeline.cadence.as_of_day(Step(freeze - 1)), table, archive)
    table = replace(table, columns=replace(table.columns, others=others))

    keys: Keys = {"name": name, "sources": table.all_sources(timeline.plan_reach)}
    if history.is_panel:
        keys["entities"] = "all"
    if timeline.period > timeline.cadence.stride or 2 * timeline.age > timeline.cadence.default_max_age:
        keys["max_age"] = Noted(timeline.age + 2, "with nothing newer than this many steps, there is no forecast")
    target = _target(history, timeline, options)
    models = ModelChoice(history, timeline, table.columns, options, target, freeze).propose(given)
    keys |= {key: value for key, value in models.items() if key in ("define", "features") and value}
    keys |= {"target": target, "candidates": models["candidates"], "challengers": models["challengers"]}
    rest = {key: value for key, value in given.items() if key not in ("name", "calendar", *models)}
    return Proposal(keys | {"calendar": calendar} | rest, timeline)


def _varying_by(day: Day, table: TableSources, archive: Archive) -> list[str]:
    """Return those of a table's other columns that had changed for any entity by a day. The rest teach nothing."""
    if not table.columns.others:
        return []
    source = validate_source(without_notes(table.all_sources(plan_reach=0)[OTHERS_SOURCE]))
    with tempfile.TemporaryDirectory() as home:
        archive = replace(archive, store=Store(Path(home)), sources={OTHERS_SOURCE: source})
        ingest(archive, OTHERS_SOURCE)
        varying = set(query_frame(archive, None, _VARYING_SERIES, day=to_date(day))["series"])
    return [name for name in table.columns.others if name in varying]


def write_proposal(folder: Path, file: Path, target: str, horizon: object, flags: Keys, settings: Keys) -> Path:
    """Write a study of a file into a folder, for `knowable init`, and return its path. It is checked on trial first."""
    refuse_overwriting(folder, [STUDY_FILE])
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    path = Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    with reworded(partial(as_flag, {"horizon", *flags}), {}), tempfile.TemporaryDirectory() as home:
        wanted = Options.parse(target, horizon, flags | settings)
        name = study_name(str(wanted.study_keys.get("name", folder.resolve().name)))
        folder.mkdir(parents=True, exist_ok=True)
        store = Store(Path(home))
        keys = propose(name, folder, path, store, wanted).keys
        archive = Archive(store, dict(load_study_keys(without_notes(keys)).sources), folder)
        for source in archive.sources:
            ingest(archive, source)
    return write_study(folder, study_text(keys))


def _target(history: TargetHistory, timeline: Timeline, options: Options) -> Keys:
    kind = options.target_keys.get("kind", "event" if history.is_event else "number")
    first, last = timeline.horizons[0], timeline.horizons[-1]
    is_range = last - first > 1 and len(timeline.horizons) == last - first + 1
    keys: Keys = {
        "kind": kind,
        "series": options.target,
        "horizons": f"{first}..{last}" if is_range else timeline.horizons,
    }
    if timeline.period > 1:
        keys["horizons"] = Noted(keys["horizons"], f"in {timeline.cadence.unit}s")
    if kind == "number":
        keys |= {"quantiles": QUANTILES} if history.has_negatives else {"quantiles": QUANTILES, "minimum": 0}
    return keys | options.target_keys
