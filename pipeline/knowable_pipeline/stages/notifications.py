"""Short messages about a study, sent through Apprise. Each goes to each address once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pandas as pd

from knowable_pipeline.backtest.record import live_forecasts
from knowable_pipeline.results.documents import SENT_NOTIFICATIONS
from knowable_pipeline.results.health import source_problems
from knowable_pipeline.results.stored import Results, origin_among
from knowable_pipeline.results.summary import add_alerts, newest_forecasts
from knowable_pipeline.stages.workspace import Workspace
from knowable_pipeline.study.study_file import Notify
from knowable_pipeline.targets import kind_of
from knowable_pipeline.targets.kind import TargetKind
from knowable_vintages.calendar import clock
from knowable_vintages.digest import digest
from knowable_vintages.errors import CheckFailed, InputError
from knowable_vintages.progress import tell

MOST_LISTED = 5


class Notification(NamedTuple):
    """One message."""

    # One of the kinds of `notify.when`.
    kind: str
    # Two messages of one kind with the same subject are the same news.
    subject: str
    text: str


@contextmanager
def notifying(workspace: Workspace) -> Iterator[None]:
    """Send the study's notifications when the run inside ends or fails."""
    try:
        yield
    except Exception as error:
        notify_failure(workspace, error)
        raise
    notify_news(workspace)


def notify_failure(workspace: Workspace, error: Exception) -> None:
    """Say that a run has failed, and why."""
    if notify := workspace.study_file.notify:
        text = _safe_text(error)
        _send(workspace, notify, [Notification("failure", text, f"The run failed. {text[:1000]}")])


def notify_news(workspace: Workspace) -> None:
    """Tell of late series and live forecasts. Call it once the study is up to date, and so has passed its audit."""
    if notify := workspace.study_file.notify:
        # A failure is news again from now on.
        sent = SENT_NOTIFICATIONS.read(workspace.store)
        SENT_NOTIFICATIONS.write(workspace.store, [key for key in sent if not key.startswith("failure")])
        results = workspace.results()
        _send(workspace, notify, [*_about_late_series(results), *_about_live_forecasts(results)])


def _safe_text(error: Exception) -> str:
    """Describe an error. Only our own messages are known to hold no secret."""
    return str(error) if isinstance(error, InputError | CheckFailed) else type(error).__name__


def _about_late_series(results: Results) -> Iterator[Notification]:
    for source in results.archive.builds():
        if problem := source_problems(results, source).get("release_is_on_time"):
            yield Notification("late", problem, problem)


def _about_live_forecasts(results: Results) -> Iterator[Notification]:
    if not results.selection:
        return
    cadence = results.study.calendar.cadence
    kind = kind_of(results.study)
    origin = cadence.name(cadence.last_complete(clock.today(results.study.timezone)))
    if live_forecasts(results.record(origin_among([origin])), [results.selection.number]).empty:
        return
    forecasts = results.forecasts(results.selection, [origin])
    listed = newest_forecasts(results, forecasts, MOST_LISTED)
    alerts = add_alerts(results, forecasts)["alert"].sum()
    text = _listing(f"New live forecast, origin {origin}.", listed, len(forecasts), kind)
    yield Notification("forecast", origin, text)
    if alerts:
        text = _listing(f"ALERT at origin {origin}.", listed[listed["alert"]], alerts, kind)
        yield Notification("alert", origin, text)


def _listing(heading: str, listed: pd.DataFrame, total: int, kind: TargetKind) -> str:
    lines = [heading]
    for row in listed.to_dict("records"):
        parts = row["entity"], f"{row['about']}: {kind.format_point(row[kind.point])}", row["note"]
        lines.append(", ".join(filter(None, parts)))
    if total > len(listed):
        lines.append(f"And {total - len(listed):,} more.")
    return "\n".join(lines)


def _send(workspace: Workspace, notify: Notify, notifications: list[Notification]) -> None:
    """Send each wanted message to each address that has not had it. What fails is tried again after the next run."""
    study = workspace.study_file
    wanted = [notification for notification in notifications if notification.kind in notify.when]
    for variable in notify.variables:
        try:
            for notification in wanted:
                key = f"{notification.kind} {digest(variable, notification.subject)}"
                sent = SENT_NOTIFICATIONS.read(workspace.store)
                if key not in sent:
                    _deliver(variable, f"Knowable: {study.title or study.name}", notification.text)
                    SENT_NOTIFICATIONS.write(workspace.store, [*sent, key])
        except Exception as error:
            tell(f"Warning: could not notify ${{{variable}}} ({_safe_text(error)}).")


def _deliver(variable: str, title: str, text: str) -> None:
    from apprise import Apprise, NotifyFormat

    sender = Apprise()
    if not sender.add(os.getenv(variable, "")):
        raise InputError("it is not set to an address that Apprise knows")
    if not sender.notify(text, title, body_format=NotifyFormat.TEXT):
        raise InputError("the service did not take the message")
