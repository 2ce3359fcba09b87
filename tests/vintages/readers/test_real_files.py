"""As-of views equal the publishers' own snapshots, cell for cell. The files are read here without our readers."""

import json
import subprocess
import tarfile

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from python_calamine import CalamineWorkbook

from knowable import InputError
from knowable_vintages.calendar.cadence import Months
from knowable_vintages.calendar.periods import month_of, period_start
from knowable_vintages.queries.as_of import as_of_views
from knowable_vintages.queries.loading import load_facts
from tests.support import SHARED, needs_real_data, tuples

pytestmark = needs_real_data
DATA = SHARED / "data"
WORKBOOKS = [
    f"us-{month}/{name}.xlsx"
    for month in ("2024-03", "2026-01")
    for name in ("employMvMd", "iptMvMd", "hstartsMvMd", "rucQvMd")
]


def assert_views_equal(project, table, periods, days):
    archive = project.results().archive
    (name,) = archive.catalog()
    facts, days = load_facts(archive, [name], None), pd.DatetimeIndex(days).to_numpy("M8[D]").astype(int)
    first, last = month_of(facts.span([name]))
    view = as_of_views(facts, [name], Months(), days, np.full(len(days), last), last - first + 1)[name]
    rebuilt = np.full(table.shape, np.nan)
    starts = period_start(view.facts.end, facts.series[name].frequency)
    rows = np.searchsorted(pd.DatetimeIndex(periods).to_numpy("M8[D]").astype(int), starts)
    rebuilt[rows, view.day_indices] = view.facts.value
    np.testing.assert_array_equal(rebuilt, table.to_numpy(float))


def excel(path, **options):
    return pd.read_excel(path, engine="calamine", index_col=0, **options)


def large_sheet(path):
    """A first sheet of numbers. For a million cells, `read_excel` takes twice as long."""
    header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    values = [[np.nan if cell in ("", "#N/A") else cell for cell in row[1:]] for row in rows]
    return pd.DataFrame(np.array(values, float), [row[0] for row in rows], header[1:])


@pytest.mark.parametrize("file", [*WORKBOOKS, "formats/ROUTPUTQvQd.xlsx"])
def test_every_vintage_of_a_philadelphia_fed_workbook(project, file):
    project.archive(format="rtdsm", path=str(DATA / file)).ingest()
    table = large_sheet(DATA / file)
    days = [
        pd.Period(
            year=int(y) + (1900 if y >= "62" else 2000), month=int(n) if kind == "M" else 3 * int(n) - 1, freq="M"
        ).end_time
        for y, kind, n in table.columns.str.extract(r"(\d\d)([MQ])(\d+)$").to_numpy()
    ]
    periods = pd.PeriodIndex(table.index.str.replace(":", "-"), freq="Q" if "Qd" in file else "M").start_time
    assert_views_equal(project, table, periods, days)


@pytest.mark.parametrize("name", ["OPHNFB_2.xlsx", "GDPC1_2_Vintages_Starting_1991_12_04.txt", "alfred_unrate.csv"])
def test_every_vintage_of_an_alfred_download(project, name):
    path = DATA / "formats" / name
    project.archive(format="alfred", path=str(path)).ingest()
    table = (
        excel(path, sheet_name=1)
        if "xlsx" in name
        else pd.read_csv(path, sep="\t" if "txt" in name else ",", index_col=0, na_values=".")
    )
    assert_views_equal(project, table, table.index, table.columns.str[-8:])


def test_an_old_alfred_workbook_has_no_price_index_of_zero(project):
    study = project.archive(format="alfred", path=str(DATA / "formats/CPIAUCSL.xls"), zero_withdraws=True)
    values = study.as_of("1975-01-01")["value"]
    assert len(values) == 19 and (values > 0).all()


def test_chauvet_and_piger_once_their_mistyped_column_is_corrected(project):
    (path,) = (DATA / "peers").glob("*.xlsx")
    with pytest.raises(InputError, match="column '2025-01-30'"):
        project.archive(format="triangle", path=str(path)).ingest()
    project.archive(format="triangle", path=str(path), corrected_dates={"2025-01-30": "2026-01-30"}).ingest()
    table = excel(path)
    assert_views_equal(project, table, table.index, [str(day).replace("2025-01-30", "2026-01-30") for day in table])


def test_every_flu_snapshot(project):
    path = DATA / "formats/flusight-time-series.csv"
    with pytest.raises(InputError, match="release_lag"):
        project.archive(format="releases", path=str(path)).ingest()
    study = project.archive(format="releases", path=str(path), release_lag="4 days")
    for day, rows in pd.read_csv(path, dtype={"location": str}).groupby("as_of"):
        expected = sorted(tuples(rows.dropna(subset="observation"), "location", "target_end_date", "observation"))
        assert tuples(study.as_of(pd.Timestamp(day) + pd.Timedelta(days=4)), "entity", "period", "value") == expected


@pytest.mark.parametrize(("name", "frequency"), [("DGS10.csv", "daily"), ("GS10.csv", "monthly")])
def test_yields_with_no_vintages(project, name, frequency):
    study = project.archive(format="table", path=str(DATA / "formats" / name), release_lag="1 day")
    expected = pd.read_csv(DATA / "formats" / name).dropna()
    assert study.ingest()["frequency"].tolist() == [frequency]
    assert tuples(study.as_of("2030-01-01"), "period", "value") == tuples(expected, *expected.columns)


@pytest.mark.parametrize(
    ("file", "sheet", "name", "own"), [("mean_RGDP_level", "Mean_Level", "RGDP", 2), ("prob", "RECESS", "RECESS", 1)]
)
def test_the_survey_of_professional_forecasters(project, file, sheet, name, own):
    path = DATA / f"spf/{file}.xlsx"
    study, surveys = project.archive(format="spf", path=str(path), sheet=sheet), excel(path, sheet_name=sheet)
    for year, survey in surveys[::37].iterrows():
        quarter = pd.Period(year=int(year), quarter=int(survey["QUARTER"]), freq="Q")
        forecasts = survey.filter(regex=rf"{name}\d").dropna()
        expected = [(f"{(quarter + int(key[-1]) - own).start_time:%F}", value) for key, value in forecasts.items()]
        assert tuples(study.as_of(str(quarter.asfreq("M") - 1)), "period", "value") == expected


def test_the_flu_hubs_history(project):
    bundle, clone = str(DATA / "flu/FluSight-forecast-hub.bundle"), project.folder / "clone"
    subprocess.run(["git", "clone", "--quiet", bundle, clone], check=True)
    counts, places, ensemble = (
        "target-data/target-hospital-admissions.csv",
        "auxiliary-data/locations.csv",
        "model-output/FluSight-ensemble",
    )
    sources = {
        "counts": {"format": "snapshots", "path": counts},
        "places": {"format": "attributes", "path": places, "series": "population"},
        "hub": {"format": "hubverse", "path": ensemble, "series": {"hub": {"target": "wk inc flu hosp"}}},
    }
    sources = {name: keys | {"git": bundle} for name, keys in sources.items()}
    project.write("study.yaml", json.dumps({"name": "small", "sources": sources}))
    known = project.open().as_of("2025-07-31")

    def assert_holds(series, file, columns, rows="location == location"):
        expected = pd.read_csv(clone / file, dtype={"location": str}).query(rows).dropna(subset=columns)
        ours = ["entity", "period", "value"] if len(columns) == 2 else ["entity", "value"]
        assert tuples(known[known["series"] == series], *ours) == sorted(tuples(expected, "location", *columns))

    assert_holds("counts", counts, ["date", "value"])
    assert_holds("population", places, ["population"])
    lowest = "target == 'wk inc flu hosp' and output_type_id == '0.01'"
    assert_holds("hub.q0.01", f"{ensemble}/2025-05-31-FluSight-ensemble.csv", ["target_end_date", "value"], lowest)


def fred_md_vintages():
    """Each vintage's table, by the last day of its month."""
    with tarfile.open(DATA / "fred-md.tar.xz") as tar:
        for member in (member for member in tar if member.isfile()):
            table = pyarrow.csv.read_csv(tar.extractfile(member))[1:]
            day = pd.Period(member.name[-11:-4].replace("m", "-")).end_time.to_datetime64().astype("M8[D]").astype(int)
            yield day, table.filter(pc.field("sasdate") != "")


def test_all_305_vintages_of_fred_md(project):
    project.archive(format="fred-md", path=str(DATA / "fred-md.tar.xz")).ingest()
    archive = project.results().archive
    names = list(archive.catalog())
    facts = load_facts(archive, names, None)
    first, last = month_of(facts.span(names))
    days, tables = zip(*sorted(fred_md_vintages(), key=lambda vintage: vintage[0]), strict=True)
    assert len(tables) == 305
    for name in names:
        expected = np.full((len(days), last - first + 1), np.nan)
        for row, table in zip(expected, tables, strict=True):
            if table.schema.get_field_index(name) >= 0:
                row[: len(table)] = table[name].cast("float64").to_numpy()
        view = as_of_views(facts, [name], Months(), np.array(days), np.full(len(days), last), last - first + 1)[name]
        rebuilt = np.full(expected.shape, np.nan)
        rebuilt[view.day_indices, view.columns] = view.facts.value
        assert np.array_equal(rebuilt, expected, equal_nan=True), name


def test_cdnow_orders_by_customer_and_month(project):
    path, series = DATA / "cdnow/CDNOW_master.txt", {"orders": "count", "spend": {"sum": "dollar_value"}}
    keys = {"entity": "customer_id", "time": "date", "complete_through": "1998-06-30"}
    facts = project.archive(format="events", path=str(path), series=series, **keys).facts()
    orders = pd.read_csv(path, sep=r"\s+", dtype={"customer_id": str, "date": str})
    expected = orders.groupby(["customer_id", orders["date"].str[:6]])["dollar_value"].agg(orders="size", spend="sum")
    own = facts[facts["entity"] != ""].assign(month=facts["period"].dt.strftime("%Y%m"))
    stored = own.pivot(index=["entity", "month"], columns="series", values="value").fillna(0)
    assert stored.index.tolist() == expected.index.tolist() and len(facts) - len(own) == 2 * 18
    np.testing.assert_allclose(stored, expected, rtol=1e-12)
