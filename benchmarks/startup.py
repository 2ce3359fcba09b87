"""How quickly the command answers."""

import sys

from benchmarks.measuring import KNOWABLE, command, report


def main() -> None:
    """Time the job beside its baseline, and print the ratio."""
    dagster = command(sys.executable, "-c", "import dagster", repeats=5)
    report(
        "knowable --help, against importing Dagster", command(KNOWABLE, "--help", repeats=5), dagster, "at most 0.3x"
    )
