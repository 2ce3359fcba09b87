"""Run the benchmarks that are named on the command line, or all of them."""

import sys
from importlib import import_module

JOBS = (
    "commands",
    "views",
    "fred_md",
    "recession",
    "flu",
    "nowcast",
    "panel",
    "days",
    "one_call",
    "own_rows",
    "events",
    "startup",
    "growth",
    "large",
    "cluster",
    "significance",
    "silences",
    "ranges",
    "diagnostics",
    "models",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(JOBS):
        sys.exit(f"There is no job {unknown.pop()}. Choose from: {', '.join(JOBS)}.")
    for job in sys.argv[1:] or JOBS:
        print(f"\n{job}", flush=True)
        try:
            import_module(f"benchmarks.{job}").main()
        except FileNotFoundError as missing:
            print(f"  Skipped: {missing}")
