"""Measure how often the diagnostics are right over 100 seeds, and how long they take on large tables."""

import io
import re
import tarfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from knowable_pipeline.diagnostics import api
from knowable_pipeline.diagnostics.registry import PARTS, TableKeywords, diagnose, diagnose_study, monitor_drift

# Tune settings on other seeds than these.
SEEDS = range(5000, 5100)
FRED_MD = Path(__file__).resolve().parents[2] / "shared" / "data" / "fred-md.tar.xz"
# For each part, whether its table reports anything.
ALARMS: dict[str, Callable[[pd.DataFrame], object]] = {
    "dependence": lambda table: table["dependent"].any(),
    "artefacts": lambda table: table["verdict"].isin(["predictable", "bunched"]).any(),
    "order": lambda table: table["flagged"].any(),
    "trust": len,
    "imputation": lambda table: table["model_pays"].any(),
    "drift": lambda table: table["drifted"].any() or table["target_drifted"].any(),
    "stability": lambda table: (table["verdict"] != "no evidence").any(),
}


def main() -> None:
    """Print every rate and timing."""
    print(f"Rates over {len(SEEDS)} seeds")
    drift_rates()
    target_rates()
    dependence_rates()
    trust_rates()
    false_alarms()
    panel_false_alarms()
    print("Timings")
    time_study()
    time_panel(52, 120)
    time_panel(100_000, 100)
    time_parts("100,000 rows by 50 columns", large_table(), target="x0", time="t")
    time_fred_md()


def persistent(seed: int, rows: int, columns: int, coefficient: float) -> pd.DataFrame:
    """Return independent AR(1) series of unit variance, or random walks if the coefficient is 1."""
    shocks = np.random.default_rng(seed).normal(size=(rows + 200, columns))
    scale = np.sqrt(1 - coefficient**2) if coefficient < 1 else 1.0
    series = lfilter([scale], [1, -coefficient], shocks, axis=0)[200:]
    return pd.DataFrame(series).add_prefix("x").assign(t=np.arange(rows))


def drift_rates() -> None:
    """Print how often `drift` flags persistent features, with and without a shift."""
    cases = [
        ("four AR(0.9) series, no drift", 0.9, 0, "at most 10%"),
        ("four AR(0.75) series, one shifted by 2 sd", 0.75, 2, "at least 85%"),
    ]
    for name, coefficient, shift, goal in cases:
        results = []
        for seed in SEEDS:
            table = persistent(seed, 240, 4, coefficient)
            table.loc[180:, "x0"] += shift
            results.append(api.drift(table, time="t", split=180))
        outcome = pd.concat(results)
        named = f", naming just that series in {(outcome['columns'] == 'x0').mean():.0%}" if shift else ""
        print(f"  drift, {name}: flagged {outcome['drifted'].mean():.0%} (goal: {goal}){named}")


def target_rates() -> None:
    """Print how often `drift` flags a target whose event rate triples."""
    for rows in (240, 60):
        found = []
        for seed in SEEDS:
            table = persistent(seed, rows, 4, 0.0)
            table["x0"] = table["x0"] > np.where(table["t"] < rows * 3 // 4, 0.84, -0.25)
            found.append(api.drift(table, target="x0", time="t")["target_drifted"].iloc[0])
        print(f"  drift, an event's rate going from 20% to 60%, {rows} rows: flagged {np.mean(found):.0%}")


def dependence_rates() -> None:
    """Print how often `dependence` flags unrelated persistent columns, and finds a product."""
    for coefficient in (0.9, 1.0):
        tables = [api.dependence(persistent(seed, 240, 4, coefficient), time="t") for seed in SEEDS]
        share = pd.concat(tables)["dependent"].mean()
        print(f"  dependence, independent AR({coefficient}) columns: {share:.1%} dependent (goal: at most 10%)")
    for model in ("linear", "polynomial"):
        found = []
        for seed in SEEDS:
            table = persistent(seed, 240, 4, 0.0)
            table["x0"] = table["x1"] * table["x2"] + 0.2 * table["x0"]
            found.append(api.dependence(table.drop(columns="t"), model=model)["dependent"].iloc[0])
        print(f"  dependence, a product of two columns, {model} model: found {np.mean(found):.0%}")


def trust_rates() -> None:
    """Print how `trust` does on five sensors of one AR(0.9) signal, each with its own AR(0.5) noise of 0.3 sd."""
    alarms = []
    found = []
    for seed in SEEDS:
        signal = persistent(len(SEEDS) + seed, 360, 1, 0.9)["x0"]
        table = (0.3 * persistent(seed, 360, 5, 0.5).drop(columns="t")).add(signal, axis=0).assign(t=range(360))
        alarms.append(len(api.trust(table, time="t")) > 0)
        table.loc[120:167, "x0"] += 2
        spans = api.trust(table, time="t")
        ends = spans[["start", "end"]].to_numpy(dtype=int)
        found.append(list(spans["column"]) == ["x0"] and np.abs(ends - [120, 167]).max() <= 3)
    print(f"  trust, five sound sensors: any span in {np.mean(alarms):.0%}")
    print(f"  trust, one biased by 2 sd for 48 of 360 rows: it alone, within 3 rows, in {np.mean(found):.0%}")


def false_alarms() -> None:
    """Print how often each part reports anything in tables of five unrelated columns."""
    cases = [
        ("independent", 240, 0.0, 0),
        ("AR(0.9)", 240, 0.9, 0),
        ("AR(0.7)", 48, 0.7, 0),
        ("random-walk", 240, 1.0, 0),
        ("noisy random-walk", 120, 1.0, 2),
    ]
    for name, rows, coefficient, noise in cases:
        tables = (noisy(persistent(seed, rows, 5, coefficient), noise, seed) for seed in SEEDS)
        if coefficient:
            rates = alarm_rates(tables, time="t")
        else:
            rates = alarm_rates(table.drop(columns="t") for table in tables)
        print(f"  any finding in unrelated columns, {rows} {name} rows: {rates}")


def noisy(table: pd.DataFrame, size: float, seed: int) -> pd.DataFrame:
    """Add independent noise of this standard deviation to every column but the time."""
    values = table.drop(columns="t")
    return (values + np.random.default_rng([seed, 3]).normal(0, size, values.shape)).assign(t=table["t"])


def alarm_rates(tables: Iterable[pd.DataFrame], **roles: Unpack[TableKeywords]) -> str:
    """Put random gaps in two columns of each table, and describe how often each part reports anything."""
    alarms = []
    for seed, table in zip(SEEDS, tables, strict=True):
        gaps = np.random.default_rng([seed, 1]).random((len(table), 2)) < 0.06
        table[["x1", "x2"]] = table[["x1", "x2"]].mask(gaps)
        results = diagnose(table, target="x0", only=list(ALARMS), **roles)
        alarms.append({result.name: bool(ALARMS[result.name](result.table)) for result in results})
    return ", ".join(f"{part} {rate:.0%}" for part, rate in pd.DataFrame(alarms).mean().items())


def panel(seed: int, entities: int, weeks: int, columns: int, coefficient: float) -> pd.DataFrame:
    """Return unrelated columns, each the sum of a common factor, an entity's level and its own AR(0.5) noise."""
    rng = np.random.default_rng([seed, 2])
    common = persistent(seed, weeks, columns, coefficient).drop(columns="t").to_numpy()
    own = lfilter([np.sqrt(0.75)], [1, -0.5], rng.normal(size=(weeks, entities, columns)), axis=0)
    values = common[:, None] + rng.normal(size=(entities, columns)) + own
    days = pd.date_range("2022-01-01", periods=weeks, freq="7D").astype(str)
    names = pd.Index([f"e{number}" for number in range(entities)])
    table = pd.DataFrame(values.reshape(-1, columns)).add_prefix("x")
    return table.assign(origin=days.repeat(entities), entity=names.take(np.tile(np.arange(entities), weeks)))


def panel_false_alarms() -> None:
    """Print how often each part reports anything in panels of unrelated columns."""
    for name, coefficient in [("AR(0.9)", 0.9), ("random-walk", 1.0)]:
        tables = (panel(seed, 20, 120, 5, coefficient) for seed in SEEDS)
        print(f"  any finding in a panel with {name} factors: {alarm_rates(tables, time='origin', entity='entity')}")


def time_panel(entities: int, weeks: int) -> None:
    """Time the diagnostics and the monitoring of a weekly study of many entities."""
    known = panel(0, entities, weeks, 8, 0.9)
    known["event"] = (known.pop("x7") + known["x0"] > 2).astype(float)
    features = known.drop(columns="event")
    revisions = features.assign(**{f"x{k}": np.roll(known[f"x{k}"], 1) for k in range(7)})
    split = known["origin"].iloc[len(known) * 3 // 4]
    started = time.perf_counter()
    diagnose_study(known, target="event", revisions=revisions, split=split, entity="entity")
    middle = time.perf_counter()
    monitor_drift(features, split, entity="entity")
    monitoring = time.perf_counter() - middle
    print(f"  {entities:,} entities by {weeks} weeks: {middle - started:.1f} s, monitoring {monitoring:.1f} s")


def time_study() -> None:
    """Time the diagnostics and the monitoring of a monthly study of one series."""
    features = persistent(0, 674, 7, 0.9).drop(columns="t")
    features["origin"] = pd.period_range("1968-02", periods=674, freq="M").astype(str)
    event = (features.pop("x6") + features["x0"] > 1.5).astype(float)
    known = features.assign(event=event).head(384)
    revisions = persistent(1, 384, 6, 0.5).assign(origin=known["origin"])
    started = time.perf_counter()
    diagnose_study(known, target="event", revisions=revisions, split="1980-01")
    middle = time.perf_counter()
    monitor_drift(features, "2000-01")
    print(f"  a study of 384 months by 6 features: {middle - started:.1f} s")
    print(f"  monitoring its 674 months: {time.perf_counter() - middle:.1f} s")


def large_table() -> pd.DataFrame:
    """Return related persistent columns with heavy-tailed noise and gaps, so that every part has work to do."""
    rng = np.random.default_rng(0)
    factors = persistent(0, 100_000, 10, 0.9).drop(columns="t").to_numpy()
    values = factors @ rng.normal(size=(10, 50)) + rng.standard_t(3, size=(100_000, 50))
    values[rng.random(values.shape) < 0.02] = np.nan
    return pd.DataFrame(values).add_prefix("x").assign(t=np.arange(len(values)))


def time_fred_md() -> None:
    """Time all parts on the newest vintage of FRED-MD, if it is present."""
    if not FRED_MD.exists():
        print(f"  FRED-MD: skipped, because {FRED_MD} is absent")
        return
    with tarfile.open(FRED_MD) as archive:
        dated = {tuple(re.findall(r"\d+", name)): name for name in archive.getnames() if name.endswith(".csv")}
        name = dated[max(dated)]
        file = archive.extractfile(name)
        assert file is not None
        # The second row holds transformation codes.
        table = pd.read_csv(io.BytesIO(file.read()), skiprows=[1], parse_dates=["sasdate"], date_format="%m/%d/%Y")
    title = f"{Path(name).name}, {len(table)} rows by {table.shape[1] - 1} series"
    time_parts(title, table, target="UNRATE", time="sasdate")


def time_parts(title: str, table: pd.DataFrame, **roles: Unpack[TableKeywords]) -> None:
    """Time all parts on one table."""
    started = time.perf_counter()
    results = diagnose(table, **roles)
    ran = sum(not result.findings[0].startswith("Not run") for result in results)
    print(f"  {title}: {time.perf_counter() - started:.0f} s for {ran} of {len(PARTS)} parts")


if __name__ == "__main__":
    main()
