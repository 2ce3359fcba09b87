"""What `run` and `validate` print."""

import re
from collections.abc import Mapping

import pandas as pd

from knowable.output import print_json, print_sections, print_table, records, say
from knowable_pipeline.backtest.selection import choose, fold_scores
from knowable_pipeline.results import summary, tables
from knowable_pipeline.results.health import source_warnings
from knowable_pipeline.results.readiness import readiness
from knowable_pipeline.results.status import Status
from knowable_pipeline.results.stored import Results, TableName, without_lone_entity
from knowable_pipeline.scoring.margins import margin_sentences
from knowable_pipeline.scoring.sentences import count
from knowable_pipeline.stages.previews import Validation
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind, widest_range
from knowable_vintages.progress import tell

MOST_SHOWN = 5


def print_results(results: Results, format: str) -> None:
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
    scores = results.table(TableName.SCORES)
    say(f"\nBacktest scores from {study.calendar.freeze}, under selection {selection.number}", format)
    print_table(summary.headline_scores(scores, kind_of(study)) if format == "table" else scores, format, "undefined")
    for horizon, findings in summary.findings(results).items():
        say("\n  ".join([f"\nHorizon {horizon}: {selection.candidates[horizon]}", *findings]), format)
    if format == "table":
        kind = kind_of(study)
        newest = summary.newest_forecasts(results, results.forecasts(selection), MOST_SHOWN)
        newest = without_lone_entity(newest.drop(columns=[c for c in kind.columns if c not in kind.brief_columns]))
        say(f"\nNewest forecasts: the top {MOST_SHOWN}" if study.entities else "\nNewest forecast", format)
        print_table(newest if newest["note"].any() else newest.drop(columns="note"))
    say(f"\n{results.verdict()}", format)
    if summary.is_simulated(results):
        say(summary.SIMULATED, format)
    say(f"Report: {results.report_path}", format)


def print_validation(validation: Validation, kind: TargetKind, format: str) -> None:
    predictions = validation.predictions
    overall = choose(predictions, kind).drop(columns="threshold")
    overall["best"] = overall.pop("selected")
    sections = {f"The {kind.score_title} in each fold": fold_scores(predictions, kind), "Over all folds": overall}
    if len(validation.benchmarks):
        sections["The best candidates beside the benchmarks, on the rows that both have"] = validation.benchmarks.drop(
            columns="note"
        )
    print_sections(sections, format)
    lines = [f"Horizon {horizon}: {sentence}" for horizon, sentence in margin_sentences(predictions, kind).items()]
    if predictions["fallback"].any():
        lines.append(
            "`fallbacks` counts the rows forecast by the smoothed base rate, since training held one class only."
        )
    lines.append(
        f"Nothing was frozen. {validation.look}"
        if validation.look
        else "Nothing was frozen, and nothing of the test period was used."
    )
    say("\n".join(["", *lines]), format)


def print_provisional(table: pd.DataFrame, supposed: Mapping[str, str], format: str) -> None:
    day = table.attrs["day"]
    releases = pd.DataFrame(table.attrs["releases"])
    heading = f"Provisional forecast for origin {table['origin'].iloc[0]}, from what was known on {day}"
    if supposed:
        heading += f", supposing {', '.join(f'{name} = {value}' for name, value in supposed.items())}"
    if format == "table":
        ranges = widest_range([name for name in table if re.fullmatch(r"q[\d.e-]+", name)])
        always = ["horizon", "entity", "probability", "value", *ranges, "last_origin", "last_forecast", "change"]
        caveats = [name for name in ("stale", "missing", "fallback", "label_known") if table[name].astype(bool).any()]
        if table["last_origin"].isna().all():
            heading += ". No earlier forecast was of the same period"
            table = table.drop(columns=["last_origin", "last_forecast", "change"])
        table = table[[name for name in [*always, *caveats] if name in table]]
    print_sections(
        {heading: table, **({"Released since the last recorded forecast": releases} if len(releases) else {})}, format
    )
    say(
        "\nNothing was recorded." if len(releases) else "\nNothing has been released since. Nothing was recorded.",
        format,
    )


def print_status(status: Status, format: str) -> None:
    if format == "json":
        print_json(
            {name: records(part) if isinstance(part, pd.DataFrame) else part for name, part in vars(status).items()}
        )
        return
    sections = {"Series": status.series}
    if status.origin:
        age = count(status.age_days or 0, "day")
        sections = {
            f"Newest forecast: origin {status.origin}, as of {status.as_of}, {age} ago": status.forecasts,
            **sections,
        }
    else:
        say("There is no forecast yet. Make one with `knowable run`.\n", format)
    print_sections(sections, format)
    say(f"\n{status.audit}", format)
    say(
        f"Next scheduled run: {status.next_run}, while `knowable ui` runs."
        if status.next_run
        else "No run is scheduled.",
        format,
    )
    if status.origin or status.study_file:
        say(status.study_file or "The study file gives the frozen procedure.", format)
