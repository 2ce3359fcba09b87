"""What the commands `run`, `validate`, `forecast` and `status` print."""

import re
from collections.abc import Mapping

import pandas as pd

from knowable.output import (
    SCREEN_LINES,
    count_lines,
    fit_to_screen,
    print_json,
    print_sections,
    print_table,
    records,
    say,
    table_lines,
)
from knowable_pipeline.backtest.seen import SEEN
from knowable_pipeline.backtest.selection import compare_candidates, fold_scores
from knowable_pipeline.results import summary, tables
from knowable_pipeline.results.explanation import Explanation
from knowable_pipeline.results.health import source_warnings
from knowable_pipeline.results.readiness import readiness
from knowable_pipeline.results.status import Status
from knowable_pipeline.results.stored import Results, TableName
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.sentences import counted
from knowable_pipeline.stages.previews import Validation
from knowable_pipeline.targets.kind import TargetKind, widest_range
from knowable_vintages.progress import tell

MOST_HORIZONS_SHOWN = 4
EFFECTS_HEADING = "The effect of each release on that change, largest first"


def print_results(results: Results, full: bool, format: str) -> None:
    """Print what a run found: the scores, what they mean, the newest forecasts and the audit's verdict."""
    study = results.study
    selection = results.selection
    for warning in source_warnings(results):
        tell(f"Warning: {warning}")
    if not study.forecasts:
        print_table(tables.series(results.archive), format)
        return
    ready = readiness(results.procedure, results.archive, study.calendar.end)
    if ready.awaited:
        tell(ready.awaited)
    if selection is None:
        say(f"No selection is made yet: {ready.too_early}. Meanwhile, `knowable validate` shows the folds.", format)
        return
    league = results.table(TableName.LEAGUE)
    scores = results.table(TableName.SCORES)
    horizons = _horizons_shown(results.procedure.horizons, full or format != "table")
    heading = f"Backtest scores from {study.calendar.freeze}, under selection {selection.number}"
    findings = [
        [f"Horizon {horizon}: {selection.candidates[horizon]}", *(f"  {sentence}" for sentence in sentences)]
        for horizon, sentences in summary.findings(results).items()
        if horizon in horizons
    ]
    simulated = [summary.SIMULATED] if summary.is_simulated(results) else []
    closing = [str(results.verdict()), *simulated, f"Report: {results.report_path}"]
    opening = [summary.headline(league, results.kind)]
    if format != "table":
        _say_sections([opening, [heading]], format)
        print_table(scores, format)
        _say_sections([*findings, closing], format)
        return
    scores = summary.headline_scores(scores[scores["horizon"].isin(horizons)], results.kind)
    sections = [opening, [heading, *table_lines(scores, "undefined")], *findings]
    if study.challengers:
        sections.append(["The league", *table_lines(league.drop(columns="note")), *_league_notes(league)])
    newest = summary.brief_forecasts(results, selection)
    newest = newest[newest["horizon"].isin(horizons)]
    top = summary.MOST_SHOWN
    has_more = horizons != results.procedure.horizons
    if study.entities and not full and count_lines([*sections, closing]) + len(newest) + 3 > SCREEN_LINES:
        top, has_more = max(top // len(horizons), 1), True  # so that each horizon keeps a row
        newest = newest.groupby("horizon").head(top)
    title = f"Newest forecasts: the top {top}" if study.entities else "Newest forecast"
    sections.append([title, *table_lines(newest if newest["note"].any() else newest.drop(columns="note"))])
    _say_on_one_screen(sections, closing, full, has_more)


def _horizons_shown(horizons: list[int], shows_all: bool) -> list[int]:
    """Return all the horizons or, if they are many, a few that are evenly spread."""
    if shows_all or len(horizons) <= MOST_HORIZONS_SHOWN:
        return horizons
    return [horizons[0], horizons[len(horizons) // 2], horizons[-1]]


def _say_sections(sections: list[list[str]], format: str = "table") -> None:
    say("\n\n".join(map("\n".join, sections)), format)


def _say_on_one_screen(sections: list[list[str]], closing: list[str], full: bool, has_more: bool) -> None:
    """Print sections and the closing lines. Unless `full`, the longest sections are cut until all fit on a screen."""
    if not full and (has_more or count_lines([*sections, closing]) > SCREEN_LINES):
        closing = ["Add --full for every row and horizon.", *closing]
        sections = fit_to_screen(sections, SCREEN_LINES - len(closing) - 1)
    _say_sections([*sections, closing])


def print_league(league: pd.DataFrame, format: str) -> None:
    """Print a league. In a terminal its notes go below it, unless it is split."""
    if format != "table" or (league.columns[0] != "forecaster" and league["note"].any()):
        print_table(league, format)
        return
    print_table(league.drop(columns="note"), format)
    if notes := _league_notes(league):
        say("\n".join(["", *notes]), format)


def _league_notes(league: pd.DataFrame) -> list[str]:
    return [f"{name}: {note}" for name, note in zip(league["forecaster"], league["note"], strict=True) if note]


def print_validation(validation: Validation, kind: TargetKind, full: bool, format: str) -> None:
    """Print each candidate's validation scores, and how sure the best one's lead is."""
    all_horizons = sorted(validation.predictions["horizon"].unique().tolist())
    horizons = _horizons_shown(all_horizons, full or format != "table")
    predictions = validation.predictions[validation.predictions["horizon"].isin(horizons)]
    overall = compare_candidates(predictions, kind).drop(columns="threshold")
    overall["best"] = overall.pop("selected")
    by_fold = fold_scores(predictions, kind)
    shown = {f"The {kind.main_score.title} in each fold": by_fold, "Over all folds": overall}
    if len(validation.benchmarks):
        benchmarks = validation.benchmarks[validation.benchmarks["horizon"].isin(horizons)]
        shown["The best candidates beside the benchmarks, on the rows that both have"] = benchmarks.drop(columns="note")
    shown["The league"] = validation.league.drop(columns="note")
    notes = _league_notes(validation.league)
    notes += [f"Horizon {horizon}: {sentence}" for horizon, sentence in margin_sentences(predictions, kind).items()]
    if kind.validation_fallback_note and not kind.model_candidates and predictions["fallback"].any():
        notes.append(kind.validation_fallback_note)
    closing = ["Nothing was frozen, and nothing of the test period was used."]
    if validation.test_period_warning:
        closing = [f"Nothing was frozen. {validation.test_period_warning}"]
    opening = [summary.headline(validation.league, kind)]
    if format != "table":
        print_table(by_fold, format)
        _say_sections([opening, notes + closing], format)
        return
    sections = [opening, *([heading, *table_lines(table)] for heading, table in shown.items())]
    _say_on_one_screen([*sections, notes] if notes else sections, closing, full, has_more=horizons != all_horizons)


def print_explanation(found: Explanation, full: bool, format: str) -> None:
    """Print what is behind a forecast. As tables, it is cut to fit a screen unless it is to be `full`."""
    if format == "json":
        parts = vars(found).items()
        print_json({name: records(part) if isinstance(part, pd.DataFrame) else part for name, part in parts})
        return
    if format == "csv":
        say(f"Origin {found.origin}, as of {found.as_of}", format)
        print_table(found.change if len(found.change) else found.training, format)
        return
    tables = {
        f"Forecasts and training sets at origin {found.origin}, as of {found.as_of}": found.training,
        "Change since the last forecast of the same period": found.change,
        EFFECTS_HEADING: found.effects,
        "Features, and their ages": found.features,
        "The facts behind them": found.facts,
    }
    sections = [[heading, *table_lines(table)] for heading, table in tables.items() if len(table)]
    if first := sorted(set(found.models) - set(found.change.get("horizon", ()))):
        which = "any horizon" if len(first) == len(found.models) > 1 else f"horizon {', '.join(map(str, first))}"
        sections.append([f"The model made no earlier forecast of the same period at {which}."])
    models = [[f"Model for horizon {horizon}", *lines] for horizon, lines in found.models.items()]
    is_cut = not full and count_lines([*sections, *models]) > SCREEN_LINES
    if is_cut:
        advice = ["Add --full for every row, or pick one --horizon."]
        _say_sections(fit_to_screen([*sections, models[0], advice]))
    else:
        _say_sections([*sections, *models])


def print_provisional(table: pd.DataFrame, supposed: Mapping[str, str], full: bool, format: str) -> None:
    """Print a provisional forecast, and what has been released since the last recorded one."""
    releases = pd.DataFrame(table.attrs["releases"])
    effects = pd.DataFrame(table.attrs["effects"])
    heading = f"Provisional forecast for origin {table['origin'].iloc[0]}, from what was known on {table.attrs['day']}"
    if supposed:
        heading += f", supposing {', '.join(f'{name} = {value}' for name, value in supposed.items())}"
    if format == "table":
        table = table[_brief_provisional_columns(table)]
        if table["last_origin"].isna().all():
            heading += ". No earlier forecast was of the same period"
            table = table.drop(columns=["last_origin", "last_forecast", "change"])
    print_sections({heading: table}, format)
    if format == "table":
        news = {EFFECTS_HEADING: effects, "Released since the last recorded forecast": releases}
        sections = [[title, *table_lines(rows)] for title, rows in news.items() if len(rows)]
        if not full and count_lines(sections) > SCREEN_LINES:
            sections = fit_to_screen([*sections, ["Add --full for every row."]])
        for lines in sections:
            say("\n".join(["", *lines]))
    say(
        "\nNothing was recorded." if len(releases) else "\nNothing has been released since. Nothing was recorded.",
        format,
    )


def _brief_provisional_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that fit a terminal: the forecast, one range, the change, and the caveats that apply."""
    bounds = widest_range([name for name in table.columns if re.fullmatch(r"q[\d.e-]+", name)])
    wanted = ["horizon", "entity", "probability", "value", *bounds, "last_origin", "last_forecast", "change"]
    caveats = [
        name
        for name in ("stale", "missing", "fallback", "label_known", SEEN)
        if name in table and table[name].astype(bool).any()
    ]
    return [name for name in wanted + caveats if name in table]


def print_status(status: Status, format: str) -> None:
    """Print how a study stands today."""
    if format == "json":
        fields = vars(status).items()
        print_json({name: records(value) if isinstance(value, pd.DataFrame) else value for name, value in fields})
        return
    sections = {}
    if status.origin:
        age = counted(status.age_days or 0, "day")
        sections[f"Newest forecast: origin {status.origin}, as of {status.as_of}, {age} ago"] = status.forecasts
    else:
        say("There is no forecast yet. Make one with `knowable run`.\n", format)
    if len(status.live):
        sections["How the live forecasts have done, beside the backtests"] = status.live
    sections["Series"] = status.series
    print_sections(sections, format)
    if status.origin and status.live.empty:
        say("\nNo live forecast has been scored yet.", format)
    say(f"\n{status.audit}", format)
    if status.next_run:
        say(f"Next scheduled run: {status.next_run}, while `knowable ui` runs.", format)
    else:
        say("No run is scheduled.", format)
    if status.origin or status.study_file:
        say(status.study_file or "The study file gives the frozen procedure.", format)
