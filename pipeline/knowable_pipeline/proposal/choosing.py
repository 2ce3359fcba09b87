"""Choose the features and the candidates that suit a table."""

from dataclasses import dataclass
from functools import cached_property

from knowable_pipeline.proposal import candidates, features
from knowable_pipeline.proposal.features import FeatureSet, reference
from knowable_pipeline.proposal.history import TargetHistory
from knowable_pipeline.proposal.options import Options
from knowable_pipeline.proposal.sources import Columns
from knowable_pipeline.proposal.study_text import Keys, Noted
from knowable_pipeline.proposal.timeline import Timeline
from knowable_vintages.calendar.periods import Day, Step

LEAST_ROWS_FOR_BOOSTING = 200
_SLOW_MEMBERS = ("boosting", "forest")


@dataclass(frozen=True)
class ModelChoice:
    """What decides a study's features and candidates."""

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
        built = FeatureSet(self.timeline, self.freeze - self.timeline.first_period, series)
        if "features" in given:
            built.features = given["features"]
            built.learns = {"change": True} if self._is_number else {}
            numeric_keys = all_keys = self._step_keys(built)
        else:
            self._add_features(built)
            all_keys = self._step_keys(built)
            numeric_keys = all_keys | {"features": list(built.features)} if columns.categories else all_keys
            for name in columns.categories:
                built.add(f"{name}_group", reference(name))

        def completed(own: Keys) -> Keys:
            return own if "features" in given else {name: _on_our_features(own[name], numeric_keys) for name in own}

        if "candidates" in given:
            chosen = completed(given["candidates"])
        elif "features" in given or not self._nowcasts:
            chosen = self._candidates(numeric_keys, all_keys, has_own_features="features" in given)
        else:
            chosen = {} if self._only_nowcasts else self._candidates(numeric_keys, all_keys, has_own_features=False)
            chosen |= self._add_nowcast(built)
        # An average of steps is one fit, so as challengers its members are fitted again. Slow ones are not worth that.
        listed = [name for name in chosen if name not in _SLOW_MEMBERS or "candidates" in given or not self._is_number]
        challengers = given.get("challengers", Noted(listed, "each is scored in the league"))
        return {
            "define": built.definitions | given.get("define", {}),
            "features": built.features,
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

    def _add_features(self, built: FeatureSet) -> None:
        target = reference(self.options.target)
        if not self._is_number:
            features.add_event_features(built, target)
        elif self._only_nowcasts:
            built.add("newest", target)
            return
        elif self._has_waves:
            features.add_wave_features(built, target)
        else:
            is_sparse = self.history.is_sparse(self._day_before_freeze)
            features.add_number_features(built, target, self.history.has_negatives, is_sparse)
        features.add_other_features(built, self.columns, self.options.holidays)

    def _step_keys(self, built: FeatureSet) -> Keys:
        """Return the keys that every candidate with steps has."""
        timeline = self.timeline
        keys: Keys = {"learns": built.learns} if built.learns else {}
        if timeline.first_origin - timeline.first_period > timeline.age + timeline.period:
            keys["training"] = Noted("extended", "the first vintage reaches back to before there were any")
        return keys

    def _candidates(self, numeric_keys: Keys, all_keys: Keys, has_own_features: bool) -> Keys:
        if not self._is_number:
            return candidates.event_candidates(numeric_keys, all_keys)
        if self._has_waves:
            return candidates.wave_candidates(numeric_keys, bool(self.target["quantiles"]))
        return self._number_candidates(numeric_keys, all_keys, has_own_features)

    def _number_candidates(self, numeric_keys: Keys, all_keys: Keys, has_own_features: bool) -> Keys:
        """Smoothers are blind to plans and days off. Where those matter, regressions with enough rows do without."""
        columns = self.columns
        rows = self.history.count_by(self._day_before_freeze)
        has_effects = bool(columns.plans or self.options.holidays) or self.timeline.cadence.unit == "day"
        has_boosting = rows >= LEAST_ROWS_FOR_BOOSTING and (has_effects or bool(columns.categories))
        boosting = {"boosting": candidates.boosting(all_keys, rows)} if has_boosting else {}
        if has_boosting and has_effects:
            return candidates.averaged({"ridge": candidates.ridge(numeric_keys)} | boosting)
        # With few rows a ridge then shrinks to no change, and not to the mean of unlike series.
        ridge = candidates.ridge(numeric_keys | {"learns": numeric_keys["learns"] | {"change": True}})
        has_other_inputs = has_effects or has_own_features or bool(columns.others)
        return candidates.with_smoothers({"ridge": ridge} | boosting, has_other_inputs)

    def _add_nowcast(self, built: FeatureSet) -> Keys:
        """Add the features of a chain ladder, and return the candidate that corrects it."""
        target = reference(self.options.target)
        estimate = features.add_chain_ladder(built, target, self.options.judging_release)
        earlier = set(built.features)
        features.add_nowcast_features(built, target, estimate)
        if (reach := self.timeline.reach) > 0:  # candidates are compared on the rows that all can forecast
            estimate = f"coalesce({estimate}, lag({estimate}, {reach}))"
        return candidates.nowcast_candidate(estimate, [name for name in built.features if name not in earlier])


def _on_our_features(candidate: Keys, keys: Keys) -> Keys:
    """Give a user's steps what the proposed features call for: an imputer, and the scale that they are on."""
    if "steps" not in candidate:
        return candidate
    return keys | candidate | {"steps": [candidates.IMPUTER, *candidate["steps"]]}
