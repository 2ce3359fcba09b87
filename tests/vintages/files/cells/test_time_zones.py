import pandas as pd
import pytest

from knowable_vintages.errors import InputError
from tests.support import HEADER, tuples


def dated(project, contents, timezone="UTC", name="file.csv", format="releases", zone=None, **settings):
    project.write(name, contents)
    project.archive(format=format, path=name, timezone=zone, **settings)
    return tuples(project.edit(timezone=timezone).open().facts(), "period", "released")


@pytest.mark.parametrize(
    ("released", "timezone", "day"),
    [
        ("2021-03-31T22:00-05:00", "UTC", "2021-04-01"),
        ("2021-03-31 10:00:00 PM -0500", "UTC", "2021-04-01"),
        ("31/03/2021 23:30:00.5 UTC", "Europe/Berlin", "2021-04-01"),
        ("2021-04-01T02:00Z", "America/New_York", "2021-03-31"),
        ("2021-04-01T00:00Z", "America/New_York", "2021-04-01"),
        ("2021-03-31T00:00-11:00", "Pacific/Kiritimati", "2021-04-01"),
        ("2021-03-31 23:00", "Asia/Tokyo", "2021-03-31"),
    ],
)
def test_a_release_falls_on_its_day_in_the_studys_zone(reader, released, timezone, day):
    assert dated(reader, HEADER + f"x,2021-01,{released},1\n", timezone)[0][1] == day


@pytest.mark.parametrize(
    ("period", "timezone"),
    [("2021-02-28T23:00Z", "Europe/Berlin"), ("2021-03-01T00:00+01:00", "UTC"), ("2021-03-01T00:00Z", "America/Lima")],
)
def test_so_does_a_period_unless_its_column_holds_only_midnights(reader, period, timezone):
    assert dated(reader, HEADER + f"x,{period},2021-05-01,1\n", timezone)[0][0] == "2021-03-01"


LATE = pd.Timestamp("2021-03-31 22:00", tz="America/Lima")


@pytest.mark.parametrize(
    ("contents", "settings"),
    [
        (pd.DataFrame({"period": ["2021-01"], "released": LATE, "value": 1}).to_parquet(), {"name": "a.parquet"}),
        (f",{LATE.isoformat()}\n2021-01,1\n", {"format": "triangle"}),
        ("month,x\n2021-01,1\n", {"format": "snapshots", "name": "x_2021-03-31T2200-0500.csv"}),
        (HEADER + "x,2021-01,31|03|21 22:00-0500,1\n", {"date_format": "%d|%m|%y %H:%M%z"}),
        (HEADER + "x,2021-01,31/Mar/2021:22:00:00 -0500,1\n", {"date_format": "%d/%b/%Y:%H:%M:%S %z"}),
    ],
    ids=["parquet", "heading", "name", "date_format", "server log"],
)
def test_wherever_the_time_is_written(reader, contents, settings):
    assert dated(reader, contents, **settings) == [("2021-01-01", "2021-04-01")]


def test_a_new_zone_rereads_the_kept_copies(project):
    text = HEADER + "x,2021-01,2021-03-31T22:00Z,1\n"
    assert [dated(project, text, zone)[0][1] for zone in ("UTC", "Asia/Tokyo")] == ["2021-03-31", "2021-04-01"]


@pytest.mark.parametrize(
    ("time", "day"),
    [(" 23:30:00.123456+00:00", 5), ("T23:30:00.123Z", 5), ("_2330UTC", 5), ("T23:30:00-05", 5), ("_23-30-05", 4)],
)
def test_zones_in_names(reader, time, day):
    facts = dated(reader, "month,x\n2021-03,1\n", "Europe/Berlin", f"2021-05-04{time}.csv", "snapshots")
    assert facts == [("2021-03-01", f"2021-05-0{day}")]


BERLIN_MONTHS = ["2024-01-31T23:00:00Z", "2024-02-29T23:00:00Z", "2024-03-31T22:00:00Z"]
SPELT_OUT = {"date_format": "%Y-%m-%d %H:%M EST"}


def with_periods(periods):
    return HEADER + "".join(f"x,{period},2024-09-02,{value}\n" for value, period in enumerate(periods))


def question(project, contents, **settings):
    with pytest.raises(InputError) as raised:
        dated(project, contents, **settings)
    return raised.value


@pytest.mark.parametrize(
    ("periods", "zone"),
    [
        (BERLIN_MONTHS, "Europe/Berlin"),
        (["2024-03-01T00:00Z", "2024-03-31T23:00Z", "2024-04-30T23:00Z"], "Europe/London"),
        (["2024-01-31T18:30Z", "2024-02-29T18:30Z"], "Asia/Kolkata"),
        (["2024-01-05T15:00Z", "2024-01-12T15:00Z", "2024-01-19T15:00Z"], "Asia/Tokyo"),
        (["2024-01-31T18:00-05:00", "2024-03-31T18:00-04:00"], "Europe/Berlin"),
    ],
)
def test_periods_that_are_another_zones_midnights_raise_a_question(reader, periods, zone):
    error = question(reader, with_periods(periods))
    assert error.asks == {"timezone": zone}
    assert f"`timezone: {zone}`" in str(error)


@pytest.mark.parametrize(
    ("study_zone", "source_zone", "first"),
    [
        ("Europe/Berlin", None, "2024-02-01"),
        ("UTC", "Europe/Berlin", "2024-02-01"),
        ("America/Lima", "Europe/Berlin", "2024-02-01"),
        ("UTC", "UTC", "2024-01-01"),
    ],
)
def test_the_source_or_the_study_answers_it(reader, study_zone, source_zone, first):
    assert dated(reader, with_periods(BERLIN_MONTHS), study_zone, zone=source_zone)[0][0] == first


@pytest.mark.parametrize(
    "periods",
    [
        ["2024-01-01T05:00Z", "2024-02-01T05:00Z", "2024-03-01T05:00Z"],
        ["2024-01-01T23:00Z", "2024-02-01T23:00Z", "2024-03-01T23:00Z"],
        ["2024-01-31T23:59:59Z", "2024-02-29T23:59:59Z", "2024-03-31T23:59:59Z"],
        ["2024-01-01T12:00Z", "2024-01-02T12:00Z", "2024-01-03T12:00Z"],
        ["2024-01-01T23:00Z", "2024-01-02T21:17Z", "2024-01-03T22:00Z"],
    ],
    ids=["western midnights", "same month either way", "ends of days", "noons", "real times"],
)
def test_other_times_raise_none(reader, periods):
    assert dated(reader, with_periods(periods))[0][0] == "2024-01-01"


def test_a_zone_that_the_pattern_only_names_is_asked_for(reader):
    error = question(reader, HEADER + "x,2021-01,2021-02-15 22:00 EST,1\n", **SPELT_OUT)
    assert error.asks == {"timezone": "America/New_York"}
    assert "`timezone: America/New_York`" in str(error)


@pytest.mark.parametrize(
    ("released", "study_zone", "settings", "day"),
    [
        ("2021-02-15 22:00 EST", "UTC", {**SPELT_OUT, "zone": "America/New_York"}, 16),
        ("2021-02-15 22:00 EST", "America/New_York", SPELT_OUT, 15),
        ("2021-02-15 EST", "UTC", {"date_format": "%Y-%m-%d EST"}, 15),
        ("15.02.2021 22h00 UTC", "Asia/Tokyo", {"date_format": "%d.%m.%Y %Hh%M UTC"}, 16),
        ("2021-02-15 22:00", "UTC", {"zone": "America/New_York"}, 16),
        ("44242.9", "UTC", {"zone": "America/New_York", "date_format": "excel"}, 16),
        ("15 Feb 2021", "UTC", {"zone": "America/New_York"}, 15),
        ("2021-02-15 00:00:00", "UTC", {"zone": "Asia/Tokyo"}, 15),
        ("2021-02-14T15:00Z", "UTC", {"zone": "Asia/Tokyo"}, 15),
        ("2021-02-15T22:00Z", "UTC", {"zone": "Asia/Tokyo"}, 15),
    ],
)
def test_a_time_in_the_sources_zone_counts_on_its_day_in_the_studys(reader, released, study_zone, settings, day):
    assert dated(reader, HEADER + f"x,2021-01,{released},1\n", study_zone, **settings)[0][1] == f"2021-02-{day}"


@pytest.mark.parametrize("count", [3, 200], ids=["read singly", "read at once"])
@pytest.mark.parametrize("name", ["orders.csv", "orders.parquet"])
def test_so_does_an_event(reader, name, count):
    times = pd.date_range("2021-01-31 20:00", periods=count, freq="min")
    orders = pd.DataFrame({"customer": "ann", "at": times})
    reader.write(name, orders.to_csv(index=False) if name.endswith("csv") else orders.to_parquet())
    keys = {"entity": "customer", "time": "at", "series": {"orders": "count"}, "complete_through": "2021-02-28"}
    reader.archive(format="events", path=name, timezone="America/New_York", **keys)
    facts = reader.open().facts()
    assert tuples(facts[facts["entity"] == "ann"], "period", "value") == [("2021-02-01", count)]


@pytest.mark.parametrize("ours", ["America/New_York", "Europe/London"])
def test_another_zones_midnights_are_asked_about_in_any_study(reader, ours):
    reader.write("t.csv", "month,x\n2019-12-31T23:00:00Z,1\n2020-01-31T23:00:00Z,2\n2020-02-29T23:00:00Z,3\n")
    reader.archive(format="table", path="t.csv", release_lag=0)
    with pytest.raises(InputError, match="timezone: Europe/Berlin"):
        reader.edit(timezone=ours).open().ingest()
