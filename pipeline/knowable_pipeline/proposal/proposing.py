"""Propose a whole study for one table."""

import os
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from knowable_pipeline.proposal import candidates, features
from knowable_pipeline.proposal.calendar import Timeline, propose_calendar
from knowable_pipeline.proposal.features import FeatureSet, reference
from knowable_pipeline.proposal.history import TargetHistory
from knowable_pipeline.proposal.options import Options
from knowable_pipeline.proposal.sources import TARGET_SOURCE, Columns, propose_sources
from knowable_pipeline.proposal.study_text import Keys, Noted, study_text, without_notes
from knowable_pipeline.proposal.wording import as_flag, reworded
from knowable_pipeline.study.loading import load_study_keys, validate_source
from knowable_pipeline.study.scaffold import STUDY_FILE, refuse_overwriting, study_name, write_study
from knowable_vintages.calendar.periods import Day, Step
from knowable_vintages.connectors.local import read_file
from knowable_vintages.errors import InputError
from knowable_vintages.files.unpack import File
from knowable_vintages.ingest.archive import Archive
from knowable_vintages.ingest.ingesting import ingest
from knowable_vintages.store.folder import Store

LEAST_ROWS_FOR_BOOSTING = 200
_SLOW_MEMBERS = ("boosting", "forest")
QUANTILES = [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975]


@dataclass(frozen=True)
class Proposal:
    """The keys of a study, and how its table lies on its calendar."""

    keys: Keys
    timeline: Timeline


def propose(name: str, folder: Path, path: str, store: Store, options: Options) -> Proposal:
    """Propose a study of the table at a path from the study's folder. Its target is ingested into the store."""
    given = options.study_keys
    table = propose_sources(File(Path(path).name, read_file(folder / path)), path, options)
    archive = Archive(store, {TARGET_SOURCE: validate_source(table.keys)}, folder, given.get("timezone", "UTC"))
    ingest(archive, TARGET_SOURCE)
    history = TargetHistory.load(archive, options.target)
    timeline = Timeline.of(history, options)
    calendar = propose_calendar(timeline, history.entity_count, options)

    keys: Keys = {"name": name, "sources": table.all_sources(timeline.plan_reach)}
    if history.is_panel:
        keys["entities"] = "all"
    if timeline.period > timeline.cadence.stride or 2 * timeline.age > timeline.cadence.default_max_age:
        keys["max_age"] = Noted(timeline.age + 2, "with nothing newer than this many steps, there is no forecast")
    target = _target(history, timeline, options)
    freeze = timeline.cadence.parse(timeline.cadence.origin_name(str(without_notes(calendar["freeze"]))))
    models = _Models(history, timeline, table.columns, options, target, freeze).propose(given)
    keys |= {key: value for key, value in models.items() if key in ("define", "features") and value}
    keys |= {"target": target, "candidates": models["candidates"], "challengers": models["challengers"]}
    rest = {key: value for key, value in given.items() if key not in ("name", "calendar", *models)}
    return Proposal(keys | {"calendar": calendar} | rest, timeline)


def write_proposal(folder: Path, file: Path, target: str, horizon: object, options: Keys) -> Path:
    """Write a study of a file into a folder, for `knowable init`, and return its path. It is checked on trial first."""
    refuse_overwriting(folder, [STUDY_FILE])
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    path = Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    with reworded(as_flag, {}), tempfile.TemporaryDirectory() as home:
        wanted = Options.sort(target, horizon, options)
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
    if kind == "number":
        keys |= {"quantiles": QUANTILES} if history.has_negatives else {"quantiles": QUANTILES, "minimum": 0}
    return keys | options.target_keys


@dataclass(frozen=True)
class _Models:
    """The choice of features and candidates."""

    history: TargetHistory
    timeline: Timeline
    columns: Columns
    options: Options
    target: Keys
    freeze: Step

    @property
    def _day_before_freeze(self) -> Day:
        return self.timeline.cadence.as_of_day(Step(self.freeze - 1))

    def propose(self, given: Keys) -> Keys:
        """Return `define`, `features`, `candidates` and `challengers`. Any that are given take the place of ours."""
        columns = self.columns
        series = [self.options.target, *columns.plans, *columns.others, *columns.categories, *given.get("define", ())]
        found = FeatureSet(self.timeline, self.freeze - self.timeline.first_period, series)
        if "features" in given:
            found.features = given["features"]
            found.learns = {"change": True} if self._is_number else {}
            numeric_keys = all_keys = self._step_keys(found)
        else:
            self._add_features(found)
            all_keys = self._step_keys(found)
            numeric_keys = all_keys | {"features": list(found.features)} if columns.categories else all_keys
            for name in columns.categories:
                found.add(f"{name}_group", reference(name))

        def completed(own: Keys) -> Keys:
            return own if "features" in given else {name: _on_our_features(own[name], numeric_keys) for name in own}

        if "candidates" in given:
            chosen = completed(given["candidates"])
        else:
            chosen = self._candidates(found, numeric_keys, all_keys, has_own_features="features" in given)
        # An average of steps is one fit, so as challengers its members are fitted again. Only quick ones are worth it.
        listed = [name for name in chosen if name not in _SLOW_MEMBERS or "candidates" in given or not self._is_number]
        challengers = given.get("challengers", Noted(listed, "each is scored in the league"))
        return {
            "define": found.define | given.get("define", {}),
            "features": found.features,
            "candidates": chosen,
            "challengers": completed(challengers) if isinstance(challengers, dict) else challengers,
        }

    @property
    def _is_number(self) -> bool:
        return self.target["kind"] == "number"

    @cached_property
    def _has_waves(self) -> bool:
        return self._is_number and not self.columns.plans and self.history.comes_in_waves(self._day_before_freeze)

    @property
    def _nowcasts(self) -> bool:
        """Whether it forecasts any period that has been reported, and is judged by a later release."""
        timeline = self.timeline
        is_reported = min(timeline.horizons) + timeline.age <= 0 and timeline.period == 1
        return self._is_number and is_reported and self.options.judging_release > 1 and not self.history.has_negatives

    @property
    def _only_nowcasts(self) -> bool:
        return self._nowcasts and self.timeline.reach <= 0

    def _add_features(self, found: FeatureSet) -> None:
        target = reference(self.options.target)
        if not self._is_number:
            features.add_event_features(found, target)
        elif self._only_nowcasts:
            found.add("newest", target)
            return
        elif self._has_waves:
            features.add_wave_features(found, target)
        else:
            is_sparse = self.history.is_sparse(self._day_before_freeze)
            features.add_number_features(found, target, self.history.has_negatives, is_sparse)
        features.add_other_features(found, self.columns, self.options.holidays)

    def _step_keys(self, found: FeatureSet) -> Keys:
        """Return the keys that every candidate with steps has."""
        timeline = self.timeline
        keys: Keys = {"learns": found.learns} if found.learns else {}
        if timeline.first_origin - timeline.first_period > timeline.age + timeline.period:
            keys["training"] = Noted("extended", "the first vintage reaches back to before there were any")
        return keys

    def _candidates(self, found: FeatureSet, numeric_keys: Keys, all_keys: Keys, has_own_features: bool) -> Keys:
        if not self._is_number:
            return candidates.event_candidates(numeric_keys, all_keys)
        if self._has_waves:
            chosen = candidates.wave_candidates(numeric_keys, bool(self.target["quantiles"]))
        else:
            chosen = self._number_candidates(numeric_keys, all_keys, has_own_features)
        if has_own_features or not self._nowcasts:
            return chosen
        return self._nowcast(found) if self._only_nowcasts else chosen | self._nowcast(found)

    def _number_candidates(self, numeric_keys: Keys, all_keys: Keys, has_own_features: bool) -> Keys:
        """Smoothers are blind to plans and days off. Where those matter, regressions with enough rows do without."""
        columns = self.columns
        rows = self.history.count_by(self._day_before_freeze)
        has_effects = bool(columns.plans or self.options.holidays) or self.timeline.cadence.unit == "day"
        regressions = {"ridge": candidates.ridge(numeric_keys)}
        if rows >= LEAST_ROWS_FOR_BOOSTING and (has_effects or columns.categories):
            regressions["boosting"] = candidates.boosting(all_keys, rows)
            if has_effects:
                return candidates.averaged(regressions)
        return candidates.with_smoothers(regressions, has_effects or has_own_features or bool(columns.others))

    def _nowcast(self, found: FeatureSet) -> Keys:
        """Add the features of a chain ladder, and return the candidate that corrects it."""
        target = reference(self.options.target)
        estimate = features.add_chain_ladder(found, target, self.options.judging_release)
        earlier = set(found.features)
        features.add_nowcast_features(found, target, estimate)
        if (reach := self.timeline.reach) > 0:  # candidates are compared on the rows that all can forecast
            estimate = f"coalesce({estimate}, lag({estimate}, {reach}))"
        return candidates.nowcast_candidate(estimate, [name for name in found.features if name not in earlier])


def _on_our_features(candidate: Keys, keys: Keys) -> Keys:
    """Give a user's steps what the proposed features call for: an imputer, and the scale that they are on."""
    if "steps" not in candidate:
        return candidate
    return keys | candidate | {"steps": [candidates.IMPUTER, *candidate["steps"]]}
