"""The audit of a function on tables as their owners keep them."""

import numpy as np
import pandas as pd
import pytest

import knowable

ORIGINS = pd.date_range("2021-02-01", periods=4, freq="MS", name="origin")
MONTH = pd.Timedelta(days=30)


def make_shop(count=120):
    random, start = np.random.default_rng(5), pd.Timestamp("2021-01-01")
    customers = pd.DataFrame(
        {
            "customer": np.arange(100, 112),
            "signed_up": start + pd.to_timedelta(np.arange(12) * 9, "D"),
            "region": pd.Categorical(random.choice(["north", "south"], 12)),
        }
    )
    buyers = customers.iloc[random.integers(12, size=count)].reset_index(drop=True)
    room = pd.Timestamp("2021-06-20") - buyers["signed_up"]
    orders = pd.DataFrame(
        {
            "order": [f"o{number}" for number in range(count)],
            "customer": buyers["customer"],
            "created_at": (buyers["signed_up"] + room * random.random(count)).dt.floor("s"),
            "amount": random.gamma(2, 20, count),
            "items": pd.array(random.choice([1, 2, 3, None], count), "Int64"),
            "gift": pd.array(random.choice([True, False, None], count), "boolean"),
            "channel": random.choice(["web", "shop", "phone"], count),
            "tags": [["new"] * (number % 3) for number in range(count)],
        }
    )
    return orders.sort_values("created_at", ignore_index=True), customers


ORDERS, CUSTOMERS = make_shop()


def snapshots(orders):
    """Sum up each customer's orders before each origin."""
    rows, origins = np.nonzero(orders["created_at"].to_numpy()[:, None] < ORIGINS.to_numpy())
    past = orders.iloc[rows].assign(origin=ORIGINS[origins]).groupby(["origin", "customer"])
    columns = {
        "spent": past["amount"].sum(),
        "basket": past["items"].mean(),
        "gifts": past["gift"].any(),
        "last_channel": past["channel"].last(),
        "last_order": past["created_at"].max(),
    }
    return pd.DataFrame(columns).reset_index()


def with_column(values):
    return lambda orders: snapshots(orders).assign(suspect=lambda rows: values(orders, rows))


def next_month(orders):
    """Who ordered in the 30 days from each origin, and for how much."""
    rows = orders.merge(ORIGINS.to_frame(index=False), how="cross")
    rows = rows[rows["created_at"].between(rows["origin"], rows["origin"] + MONTH, inclusive="right")]
    return rows.groupby(["origin", "customer"], as_index=False).agg(outcome=("amount", "sum"))


def audit(function, orders=ORDERS, **keywords):
    return knowable.audit(function, orders, **{"known": "created_at"} | keywords)


def leaking(result):
    return [leak.column for leak in result.leaks]


def shuffled(rows):
    return rows.sample(frac=1, random_state=len(rows))


SHAPES = {
    "columns, in any order": shuffled,
    "index levels, origin last": lambda rows: shuffled(rows.set_index(["customer", "origin"])),
    "levels without names": lambda rows: rows.set_index(["origin", "customer"]).rename_axis([None, None]),
    "renamed ids as text": lambda rows: shuffled(rows.assign(who="c" + rows.pop("customer").astype(str))),
    "the only date": lambda rows: rows.drop(columns="last_order").rename(columns={"origin": "as_of"}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_panel_is_matched_by_its_keys(shape):
    honest = audit(lambda orders: SHAPES[shape](snapshots(orders)))
    assert honest and (honest.cutoffs, honest.partial) == (4, False), honest
    # Only there might another date have been the origin.
    assert bool(honest.notes) == (shape == "levels without names")
    leaky = with_column(lambda orders, rows: rows["customer"].map(orders["customer"].value_counts()))
    assert leaking(audit(lambda orders: SHAPES[shape](leaky(orders)), cutoffs=1)) == ["suspect"]


@pytest.mark.parametrize("column", ["amount", "items", "gift", "channel", "created_at", "tags"])
def test_a_leak_through_a_column_of_any_type_is_named(column):
    leaky = with_column(lambda orders, rows: rows["customer"].map(orders.groupby("customer")[column].last()))
    (leak,) = audit(leaky, cutoffs="2021-03").leaks
    assert (leak.column, leak.first_origin, leak.series) == ("suspect", "2021-02", ("the table",))


def test_joined_tables_name_the_one_that_leaks_and_the_static_one():
    def joined(orders, customers, rates):
        rows = snapshots(orders).merge(customers, validate="many_to_one")
        return rows.merge(rates, validate="many_to_one")

    def leaky(orders, customers, rates):
        return joined(orders, customers, rates).assign(share=1 / len(customers))

    rates = pd.DataFrame({"region": ["north", "south"], "tax": [0.1, 0.2]})
    tables = {"customers": CUSTOMERS, "orders": ORDERS, "rates": rates}
    known = {"orders": "created_at", "customers": "signed_up"}
    result = knowable.audit(lambda tables: joined(**tables), tables, known=known)
    assert result and any("'rates' is static" in note and "'tax'" in note for note in result.notes)
    (leak,) = knowable.audit(leaky, tables, known=known, cutoffs="2021-02").leaks
    assert (leak.column, leak.series) == ("share", ("customers",))


def test_listing_customers_before_they_come_is_a_leak():
    def everyone(orders):
        grid = pd.MultiIndex.from_product([ORIGINS, orders["customer"].unique()], names=["origin", "customer"])
        return snapshots(orders).set_index(["origin", "customer"])["spent"].reindex(grid, fill_value=0)

    assert leaking(audit(everyone, cutoffs="2021-02")) == ["(rows)"]


def test_keeping_only_the_customers_who_came_back_is_a_leak_even_with_the_outcome_ignored():
    def training_set(how):
        return lambda orders: snapshots(orders).merge(next_month(orders), how=how)

    assert audit(training_set("left"), ignore="outcome")
    result = audit(training_set("inner"), ignore="outcome", origins_mean="instant", cutoffs="2021-02")
    assert leaking(result) == ["(rows)"]


def totals(frequency):
    return lambda orders: orders.resample(frequency, on="created_at")["amount"].sum()


@pytest.mark.parametrize("frequency, strict, lenient", [("MS", "day", "month"), ("D", "instant", "day")])
def test_a_row_that_uses_all_of_the_period_that_it_opens_brings_a_question(frequency, strict, lenient):
    orders = ORDERS if frequency == "MS" else ORDERS.tail(6)
    with pytest.raises(knowable.InputError, match=f"origins_mean='{lenient}'.*origins_mean='{strict}'"):
        audit(totals(frequency), orders)
    assert audit(totals(frequency), orders, origins_mean=lenient)
    assert audit(totals(frequency), orders, origins_mean=strict).verdict == "leak"
    assert audit(lambda orders: totals(frequency)(orders).shift(1), orders)
    assert audit(lambda orders: totals(frequency)(orders).shift(-1), orders).verdict == "leak"


def test_month_ends_and_periods_mean_their_end():
    assert audit(totals("ME"))
    assert audit(lambda orders: totals("W")(orders).to_period("W"), cutoffs=3)
    assert audit(lambda orders: totals("W")(orders).to_period("W").shift(-1), cutoffs=3).verdict == "leak"


@pytest.mark.parametrize("measure", ["sum", "count"])
def test_a_leak_cannot_hide_by_dropping_the_last_row(measure):
    def ahead(orders):
        return orders.resample("ME", on="created_at")["amount"].agg(measure).shift(-1).dropna()

    assert [(leak.column, leak.months_ahead) for leak in audit(ahead).leaks] == [("amount", 1)]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_an_hour_too_many_is_a_leak_in_any_zone(zone):
    """The clocks go back during these hours."""
    hours = pd.date_range("2021-11-07 03:00", periods=6, freq="h", tz="UTC")
    readings = pd.DataFrame({"created_at": hours.tz_convert("America/New_York"), "load": np.arange(6.0)})
    if zone:
        readings["created_at"] = readings["created_at"].map(pd.Timestamp.isoformat)

    def load(slack):
        def total(readings):
            times = pd.to_datetime(readings["created_at"], utc=True)
            sums = [readings["load"][times <= hour + pd.Timedelta(slack)].sum() for hour in hours]
            return pd.Series(sums, hours.tz_convert(zone or "America/New_York"))

        return total

    honest = audit(load("59min"), readings)
    assert honest and honest.cutoffs == 6
    assert audit(load("1h"), readings).verdict == "leak"


def test_rows_that_share_their_keys_are_compared_as_a_set():
    orders = ORDERS.head(30).assign(created_at=ORDERS["created_at"].dt.floor("7D"))[
        ["created_at", "customer", "amount"]
    ]
    assert orders.duplicated(["created_at", "customer"]).any()
    assert audit(shuffled, orders)
    centred = audit(lambda orders: orders.assign(gap=orders["amount"] - orders["amount"].mean()), orders, cutoffs=1)
    assert leaking(centred) == ["gap"]


def test_calendar_dummies_that_come_later_are_no_leak():
    def with_dummies(orders):
        sales = totals("ME")(orders).to_frame()
        return sales.join(pd.get_dummies(sales.index.to_series().dt.month, prefix="month"))

    assert audit(with_dummies)


@pytest.mark.parametrize("values", [np.arange(8.0), list("abcabcab"), [True, False] * 4])
def test_a_table_published_late_may_be_shifted_by_its_lag_and_no_less(values):
    months = pd.date_range("2021-01-31", periods=8, freq="ME")
    table = pd.DataFrame({"year": months.year, "month": months.month, "value": values})
    table["created_at"] = months + pd.Timedelta(days=45)

    def shifted(lag):
        return lambda t: t.set_index(pd.PeriodIndex.from_fields(year=t["year"], month=t["month"], freq="M"))[
            "value"
        ].shift(lag)

    result = audit(shifted(2), table)
    assert result and any("nothing is proved" in note and "'month'" in note for note in result.notes), result
    assert leaking(audit(shifted(1), table)) == ["value"]


def test_the_time_may_be_the_index_and_the_tables_are_not_changed():
    def spoiling(orders):
        orders["amount"] = orders["amount"].cumsum()
        return orders["amount"]

    orders = ORDERS.set_index("created_at")
    assert audit(spoiling, orders, cutoffs=3)
    assert orders.equals(ORDERS.set_index("created_at"))


def test_a_column_that_may_have_been_filled_in_later_is_named():
    result = audit(snapshots, ORDERS.assign(refunded_at=(ORDERS["created_at"] + MONTH).where(ORDERS["amount"] > 50)))
    assert result and "'refunded_at'" in result.notes[0]


def test_with_nothing_known_after_any_origin_nothing_is_audited():
    assert audit(snapshots, ORDERS[ORDERS["created_at"] < ORIGINS[0]]).verdict == "not audited"


@pytest.mark.parametrize(
    "function, given, keywords, message",
    [
        (snapshots, ORDERS, {"known": None}, "known='created_at'"),
        (snapshots, ORDERS, {"known": "created"}, "Did you mean 'created_at'"),
        (snapshots, ORDERS, {"known": "amount"}, "pd.to_datetime"),
        (snapshots, ORDERS, {"known": "channel"}, "pd.to_datetime"),
        (snapshots, ORDERS.assign(created_at=ORDERS["created_at"].shift()), {}, "some are missing"),
        (snapshots, {"orders": ORDERS}, {"known": {"order": "created_at"}}, "Did you mean 'orders'"),
        (lambda a, b: a, {"orders": ORDERS, "customers": CUSTOMERS}, {}, r"parameters, \['a', 'b'\]"),
        (snapshots, ORDERS, {"origins_mean": "months"}, "Did you mean 'month'"),
        (snapshots, ORDERS, {"keys": "customers"}, "Did you mean 'customer'"),
        (snapshots, ORDERS, {"cutoffs": "2020-01"}, "from 2021-02-01 to 2021-05-01"),
        (lambda o: snapshots(o).rename(columns={"origin": "as_of"}), ORDERS, {}, "origin='as_of'"),
        (lambda o: snapshots(o)[["origin", "spent"]], ORDERS, {}, "keys="),
        (lambda o: o.groupby("customer")["amount"].sum(), ORDERS, {}, "indexed by origin"),
    ],
)
def test_unclear_input_says_what_to_write(function, given, keywords, message):
    with pytest.raises(knowable.InputError, match=message):
        audit(function, given, **keywords)
