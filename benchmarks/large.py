"""An archive of 100 million facts, within 4 GB of memory."""

import sys

import knowable
from benchmarks.growth import simulated_study
from benchmarks.measuring import KNOWABLE, command, scratch

FEATURES = """
import sys
from knowable_pipeline.stages import graph
from knowable_pipeline.stages.previews import preview
from knowable_pipeline.stages.workspace import RunOptions, open_workspace
with preview(open_workspace(sys.argv[1], RunOptions.resolve(sys.argv[2]))) as run:
    print(len(run.output(graph.FEATURES)))
"""


def main() -> None:
    """Time the ingest and the features of a very large archive."""
    queries = []
    for series in (6, 16_700):
        with scratch() as folder:
            study = simulated_study(folder, series, months=600, releases=10, used=6)
            ingest = command(KNOWABLE, "ingest", study, "--home", folder)
            queries.append(command(sys.executable, "-c", FEATURES, study, folder))
            facts = knowable.open(study, home=folder).table("series")["facts"].sum()
    few, many = queries
    print(f"  Ingest {facts:,} facts: {ingest.seconds:.0f} s, peak {ingest.megabytes:,.0f} MB (target at most 4,000)")
    print(f"  Six features at {int(many.result)} month ends: {many.seconds:.1f} s, peak {many.megabytes:,.0f} MB")
    print(f"  The same in an archive of only those series: {few.seconds:.1f} s, peak {few.megabytes:,.0f} MB")
