"""Short messages about a study, sent through Apprise. Each goes to each address once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from knowable_pipeline.backtest.record import live_forecasts
from knowable_pipeline.results.health import source_problems
from knowable_pipeline.results.stored import Results
from knowable_pipeline.results.summary import newest_forecasts, with_alerts
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock
from knowable_vintages.digest import digest
from knowable_vintages.errors import CheckFailed, InputError
from knowable_vintages.progress import tell

MOST_LISTED = 5
# What happened, one of the kinds of `notify.when`; what makes it the same news; and the text.
Notice = tuple[str, str, str]


@contextmanager
def notifying(workspace: Workspace) -> Iterator[None]:
    """Around a run. A failure is news again after a run has succeeded."""
    if not workspace.study_file.notify:
        yield
        return
    try:
        yield
    except Exception as error:
        # Only our own messages are known to hold no secret.
        text = str(error) if isinstance(error, InputError | CheckFailed) else type(error).__name__
        _send(workspace, [("failure", text, f"The run failed. {text[:1000]}")])
        raise
    with workspace.store.edit() as manifest:
        manifest.documents["sent"] = [
            key for key in manifest.documents.get("sent", []) if not key.startswith("failure")
        ]
    results = workspace.results()
    _send(workspace, [*_of_late_series(results), *_of_live_forecasts(results)])


def _of_late_series(results: Results) -> Iterator[Notice]:
    for source in results.archive.builds():
        if problem := source_problems(results, source).get("release_is_on_time"):
            yield "late", problem, problem


def _of_live_forecasts(results: Results) -> Iterator[Notice]:
    if not results.selection:
        return
    cadence = results.study.calendar.cadence
    kind = kind_of(results.study)
    origin = cadence.name(cadence.last_complete(clock.today(results.study.timezone)))
    if not (live_forecasts(results.record(only_live=True), [results.selection.number])["origin"] == origin).any():
        return
    forecasts = results.forecasts(results.selection)
    forecasts = forecasts[forecasts["origin"] == origin]
    listed = newest_forecasts(results, forecasts, MOST_LISTED)
    alerts = with_alerts(results, forecasts)["alert"].sum()
    yield "forecast", origin, _listing(f"New live forecast, origin {origin}.", listed, len(forecasts), kind)
    if alerts:
        yield "alert", origin, _listing(f"ALERT at origin {origin}.", listed[listed["alert"]], alerts, kind)


def _listing(heading: str, listed: pd.DataFrame, total: int, kind: TargetKind) -> str:
    lines = [heading]
    for row in listed.to_dict("records"):
        parts = row["entity"], f"{row['about']}: {kind.in_words(row[kind.point])}", row["note"]
        lines.append(", ".join(filter(None, parts)))
    if total > len(listed):
        lines.append(f"And {total - len(listed):,} more.")
    return "\n".join(lines)


def _send(workspace: Workspace, notices: list[Notice]) -> None:
    """What cannot be sent is tried again after the next run."""
    study = workspace.study_file
    assert study.notify
    for variable in study.notify.variables:
        for kind, identity, text in (notice for notice in notices if notice[0] in study.notify.when):
            try:
                key = f"{kind} {digest(variable, identity)}"
                if key not in workspace.results().notes("sent"):
                    _deliver(variable, f"Knowable: {study.title or study.name}", text)
                    workspace.note("sent", key)
            except Exception as error:
                why = str(error) if isinstance(error, InputError) else type(error).__name__
                tell(f"Warning: could not notify ${{{variable}}} ({why}).")
                break


def _deliver(variable: str, title: str, text: str) -> None:
    from apprise import Apprise, NotifyFormat

    sender = Apprise()
    if not sender.add(os.getenv(variable, "")):
        raise InputError("it is not set to an address that Apprise knows")
    if not sender.notify(text, title, body_format=NotifyFormat.TEXT):
        raise InputError("the service did not take the message")
