"""Invented studies, and ways to drive them."""

import io
import json
import socket
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pytest

import knowable
from knowable.cli import main
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.context import RunContext
from knowable_pipeline.stages.runner import Run
from knowable_pipeline.stages.workspace import RunOptions, open_workspace

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
KNOWABLE = str(Path(sys.executable).with_name("knowable"))
HEADER = "series,period,released,value\n"
LOGISTIC = ["sklearn.impute.SimpleImputer", "sklearn.linear_model.LogisticRegression"]
TREE = ["sklearn.impute.SimpleImputer", {"sklearn.tree.DecisionTreeClassifier": {"max_depth": 1}}]
STUDY = {
    "name": "small",
    "sources": {"facts": {"format": "releases", "path": "data"}},
    "features": {"level": "x", "step": "change(x, 1)"},
    "target": {"series": "event", "horizons": [1]},
    "candidates": {"logistic": LOGISTIC},
    "calendar": {"start": "2010-04", "folds": ["2011-07"], "freeze": "2012-07"},
}
needs_real_data = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the publishers' files are not in ../shared/data"
)


def invented_facts(months=36, seed=1):
    """From 2010-01. `x` comes on the 10th of the next month and is revised a month later. `event` takes two."""
    random = np.random.default_rng(seed)
    rows = []
    for month in pd.period_range("2010-01", periods=months, freq="M"):
        x = round(random.normal(10, 2), 2)
        rows.append(("x", str(month), f"{month + 1}-10", x))
        rows.append(("x", str(month), f"{month + 2}-10", round(x + random.uniform(0.1, 0.5), 2)))
        rows.append(("event", str(month), f"{month + 2}-20", float(random.uniform() < 0.4)))
    return pd.DataFrame(rows, columns=["series", "period", "released", "value"])


WEEKLY = {
    "every": "week",
    "decision_lag": "4 days",
    "start": "2020-01-18",
    "folds": ["2020-04-04"],
    "freeze": "2020-05-16",
}
PANEL = {
    "entities": "all",
    "max_age": 2,
    "features": {"level": "x", "step": "change(x, 1)", "all": "mean_across(x)"},
    "target": {"expression": "change(x, 1) > 0", "horizons": [1]},
    "calendar": WEEKLY,
}
RIDGE = ["sklearn.impute.SimpleImputer", "sklearn.linear_model.Ridge"]


def invented_panel(weeks=26, entities=("01", "02", "03"), seed=1):
    """Weeks from 2020-01-04. `x` comes on the Wednesday after its Saturday, and is revised a week later."""
    random, rows = np.random.default_rng(seed), []
    for week in pd.date_range("2020-01-04", periods=weeks, freq="7D"):
        for entity in entities:
            x = round(random.uniform(10, 30), 2)
            for days, value in ((4, x), (11, x + 1)):
                rows.append(("x", entity, str(week.date()), str((week + pd.Timedelta(days=days)).date()), value))
    return pd.DataFrame(rows, columns=["series", "entity", "period", "released", "value"])


DAILY = {"every": "day", "start": "2024-01-08", "folds": ["2024-02-05"], "freeze": "2024-02-19"}


def invented_stores(frequency, periods, stores=1):
    """The `date, store, units` of some stores of different sizes, up to the end of 2023."""
    dates = pd.date_range(end="2023-12-31", periods=periods, freq=frequency)
    table = pd.MultiIndex.from_product([dates, range(stores)], names=["date", "store"]).to_frame(index=False)
    return table.assign(units=50 * (1 + table["store"]) * np.random.default_rng(0).normal(1, 0.05, len(table)))


def invented_sales(days=70, stores=("a", "b"), seed=1):
    """Days from 2024-01-01. Each store's `units` fall with its `price`."""
    random = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-01", periods=days).strftime("%Y-%m-%d")
    rows = pd.MultiIndex.from_product([stores, dates], names=["store", "date"]).to_frame(index=False)
    rows["price"] = random.uniform(1, 3, len(rows)).round(2)
    return rows.assign(units=(100 - 20 * rows["price"] + random.normal(0, 6, len(rows))).round(1))


def monthly(entity, values, lag=10, series="x"):
    """Facts from 2020-01, each released so many days after its month. NaN is a month with no row."""
    months = pd.period_range("2020-01", periods=len(values), freq="M")
    released = (months.end_time + pd.Timedelta(days=lag)).strftime("%Y-%m-%d")
    columns = {"series": series, "entity": entity, "period": months.astype(str), "released": released, "value": values}
    return pd.DataFrame(columns).dropna()


class Project:
    def __init__(self, folder):
        self.folder, self.path, self.home = folder, folder / "study.yaml", folder / "home"

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        contents = contents.to_csv(index=False) if isinstance(contents, pd.DataFrame) else contents
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def small(self, facts=None, through="2012-12-31", **changes):
        """Forecasts from 2012-07 to 2012-12."""
        facts = invented_facts() if facts is None else facts
        self.write("data/facts.csv", facts[facts["released"] <= through])
        self.write("study.yaml", json.dumps(STUDY | changes))
        return self

    def panel(self, facts=None, through="2020-07-01", **changes):
        """Weekly forecasts from 2020-05-16 to 2020-06-27."""
        return self.small(invented_panel() if facts is None else facts, through, **PANEL | changes)

    def shop(self, sales=None, through="2024-02-25", **changes):
        """Daily forecasts from 2024-02-19, with prices that are planned three days ahead."""
        sales = invented_sales() if sales is None else sales
        self.write("sales.csv", sales.loc[sales["date"] <= through, ["store", "date", "units"]])
        planned_to = str((pd.Timestamp(through) + pd.Timedelta(days=3)).date())
        self.write("plan.csv", sales.loc[sales["date"] <= planned_to, ["store", "date", "price"]])
        table = {"format": "table", "entity": "store"}
        keys = {
            "sources": {
                "sales": table | {"path": "sales.csv", "release_lag": 0},
                "plan": table | {"path": "plan.csv", "known_ahead": "3 days"},
            },
            "entities": "all",
            "features": {"usual": "mean(units, 3)", "planned": "at_target(price)"},
            "target": {"kind": "number", "series": "units", "horizons": [1, 2]},
            "candidates": {"ridge": RIDGE},
            "calendar": DAILY,
        }
        self.write("study.yaml", json.dumps(STUDY | keys | changes))
        return self

    def backtest(self):
        """The forecasts, with no audit, diagnostics or report."""
        self.open().ingest()
        run = self.stages(preview=False)
        for stage in (graph.SELECTION, graph.FORECASTS):
            run.bring_up_to_date(stage)
        return self.open().table("forecasts")

    def rows(self):
        """The feature rows, by origin and any entity."""
        self.open().ingest()
        run = self.stages()
        panel, facts = run.output(graph.FEATURES), run.output(graph.AS_OF)
        table = panel.table(panel.values, run.results.procedure.cadence, facts.entities)
        return table.set_index(["origin", "entity"] if facts.is_panel else "origin")

    def labels(self):
        return pd.concat(self.output(graph.LABELS)(), ignore_index=True)

    def edit(self, **changes):
        self.write("study.yaml", json.dumps(json.loads(self.path.read_text()) | changes))
        return self

    def archive(self, **source):
        self.write("study.yaml", json.dumps({"name": "small", "sources": {"s": source}}))
        return self.open()

    def read(self, contents, format="releases", name="file.csv", **settings):
        """Ingest one file, and return its facts as tuples."""
        self.write(name, contents)
        study = self.archive(format=format, path=name, **settings)
        study.ingest()
        return tuples(study.facts(), "series", "period", "released", "value")

    def open(self, **options):
        return knowable.open(self.path, **{"home": self.home, "workers": 1} | options)

    def workspace(self):
        return open_workspace(self.path, RunOptions(self.home, workers=1))

    def results(self):
        return self.workspace().results()

    def stages(self, preview=True):
        return Run(RunContext(self.results(), self.workspace().workers), preview)

    def output(self, stage):
        return self.stages().output(stage)

    def cli(self, command, *arguments):
        return cli(command, self.path, *arguments, "--home", self.home)

    def tables(self, names=("features", "labels", "validation", "selection", "forecasts", "scores", "facts")):
        return {name: self.open().table(name).to_csv() for name in names}

    def files(self):
        paths = (path for path in (self.home / "small").rglob("*") if path.is_file() and path.name != "lock")
        return {path: path.read_bytes() for path in paths}


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["knowable", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return SimpleNamespace(status=ended.value.code, out=out.getvalue(), err=err.getvalue())


def tuples(frame, *columns):
    """Rows with dates as ISO text, and None for no value."""
    rows = frame[list(columns)]
    plain = rows.astype({name: str for name in columns if rows[name].dtype.kind == "M"})
    return list(plain.astype(object).where(rows.notna(), None).itertuples(index=False, name=None))


def view(study, day):
    return dict(tuples(study.as_of(day), "period", "value"))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.3)
    return result


def read_windows_late(monkeypatch, module, days_late):
    """Plant a leak: make a module build its windows from what was known some days after each origin."""
    honest = module.build_windows
    monkeypatch.setattr(
        module,
        "build_windows",
        lambda trees, facts, cadence, days, *rest: honest(trees, facts, cadence, days + days_late, *rest),
    )
