"""Every command and Python method on a small and a large study, each beside the least that its work could cost."""

import pickle
import sys
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import pandas as pd

import knowable
from benchmarks.measuring import KNOWABLE, Measured, call, command, real_data, report, scratch
from knowable.exporting import EXPORTED, SHEET_ROWS
from knowable_pipeline.backtest.forecasts import plan_forecasts
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.workspace import RunOptions, open_workspace

STUDIES = ("gdp", "juice")
IMPORTS = "import pandas, duckdb"
FITS = f"""{IMPORTS}, pickle, sys
for request in pickle.load(open(sys.argv[1], "rb")):
    request.spec.forecast(request.spec.fit(), request.horizon, request.rows)
"""
WRITES = f"""{IMPORTS}, pathlib, sys
folder, layout = pathlib.Path(sys.argv[1]), sys.argv[2]
tables = {{path.stem: pandas.read_pickle(path) for path in folder.glob("*.pickle")}}
if layout == "xlsx":
    with pandas.ExcelWriter(folder / "tables.xlsx") as book:
        for name, table in tables.items():
            table.to_excel(book, sheet_name=name, index=False)
else:
    for name, table in tables.items():
        getattr(table, f"to_{{layout}}")(folder / f"{{name}}.{{layout}}", index=False)
"""


class Timings:
    """Times the jobs of one study that has been run."""

    def __init__(self, path: Path | str, home: Path, folder: Path) -> None:
        self.path = path
        self.home = home
        self.folder = folder
        self.study = knowable.open(path, home=home)
        self.imports = command(sys.executable, "-c", IMPORTS, repeats=5)
        newest = self.study.table("forecasts").sort_values("origin").iloc[-1]
        self.origin = newest["origin"]
        self.horizon = int(newest["horizon"])
        self.entity = newest.get("entity")
        self.of_entity = ["--entity", self.entity] if self.entity else []
        self.day = self.study.explain(self.origin, entity=self.entity, horizon=self.horizon).as_of
        self.series = self.study.table("sources")["series"].iloc[0]

    def time(self, name: str, *arguments: object, beside: Measured, target: str = "none", repeats: int = 1) -> None:
        """Time a command on the study, and print its ratio."""
        measured = command(KNOWABLE, name, self.path, *arguments, "--home", self.home, repeats=repeats)
        words = [str(word) for word in arguments if not isinstance(word, Path) and word != "--to"]
        report(" ".join([name, *words]), measured, beside, target)

    def reading(self) -> None:
        """Time the commands that print what is stored, beside the imports."""
        jobs = [["status"], ["show", "scores"], ["show", "league"], ["show", "forecasts"], ["as-of", self.day]]
        for name, *arguments in jobs:
            self.time(name, *arguments, beside=self.imports, target="at most 2x", repeats=3)

    def refitting(self) -> None:
        """Time the commands that fit one origin again, beside the imports and those fits."""
        with preview(open_workspace(self.path, RunOptions.resolve(self.home))) as run:
            inputs = run.output(graph.INPUTS)
            fitter = run.context.fitter
            plans = plan_forecasts(inputs, run.results.selection, fitter, [inputs.procedure.cadence.parse(self.origin)])
            (self.folder / "requests").write_bytes(pickle.dumps([plan.request(inputs, fitter) for plan in plans]))
        fits = command(sys.executable, "-c", FITS, self.folder / "requests")
        self.time("explain", self.origin, *self.of_entity, beside=fits, target="at most 2x")
        self.time("forecast", "--as-of", self.day, beside=fits, target="at most 2x")
        self.time("reproduce", self.origin, beside=fits, target="at most 2x")

    def exporting(self) -> None:
        """Time the exports beside pandas' writing of the same tables."""
        tables = {name: self.study.table(name) for name in EXPORTED}
        for name, table in tables.items():
            table.to_pickle(self.folder / f"{name}.pickle")
        layouts = ["csv", "parquet"]
        if max(map(len, tables.values())) <= SHEET_ROWS:
            layouts.append("xlsx")
        for layout in layouts:
            written = command(sys.executable, "-c", WRITES, self.folder, layout)
            options = ["--as", layout, "--to", self.folder / "out"]
            self.time("export", *options, "--no-charts", beside=written, target="at most 1x")
            self.time("export", *options, beside=written)

    def others(self) -> None:
        """Time the other commands beside the imports, which is all that is sure to be needed."""
        source = self.study.table("receipts")["source"].iloc[0]
        for name in ("run", "ingest", "validate", "audit", "diagnose"):
            self.time(name, beside=self.imports)
        self.time("revisions", self.series, *self.of_entity, beside=self.imports)
        self.time("forget", source, beside=self.imports)
        self.time("verify", beside=self.imports)

    def methods(self) -> None:
        """Time the Python methods, with the libraries loaded, beside reading all of the store's tables."""
        study = self.study
        files = list(self.home.rglob("*.parquet"))
        reading = call(lambda: [len(pd.read_parquet(file)) for file in files])
        rows = pd.DataFrame({"day": [self.day]} | ({"entity": [self.entity]} if self.entity else {}))
        methods = {
            "table": lambda: study.table("forecasts"),
            "as_of": lambda: study.as_of(self.day),
            "facts": study.facts,
            "revisions": lambda: study.revisions(self.series, entity=self.entity),
            "features": lambda: study.features(at=rows),
            "training_set": lambda: study.training_set(self.origin, horizon=self.horizon),
            "model": lambda: study.model(self.origin, horizon=self.horizon),
            "explain": lambda: study.explain(self.origin, entity=self.entity),
            "forecast": lambda: study.forecast(self.day),
            "reproduce": lambda: study.reproduce(self.origin),
            "plot": lambda: study.plot(entity=self.entity),
            "ingest": study.ingest,
            "validate": study.validate,
            "run": study.run,
            "hindsight": study.hindsight,
            "verify": study.verify,
        }
        for name, method in methods.items():
            with redirect_stderr(StringIO()):
                measured = call(method)
            report(f"study.{name}", measured, reading, "none")


def main() -> None:
    """Run each study, and time all that can then be asked of it."""
    for name in STUDIES:
        path = real_data("").with_name("studies") / f"{name}.yaml"
        with scratch() as folder:
            command(KNOWABLE, "run", path, "--home", folder / "home")
            print(f" {name}", flush=True)
            timings = Timings(path, folder / "home", folder)
            for jobs in (timings.reading, timings.refitting, timings.exporting, timings.others, timings.methods):
                jobs()
