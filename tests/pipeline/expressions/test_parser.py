import pytest

from knowable import InputError
from knowable_pipeline.expressions.parser import parse


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lag(x, -1)", "would read the future"),
        ("grwth(x, 1)", "Did you mean 'growth'"),
        ("__import__('os').system('true')", "no function"),
        ("x +", "expected a series or a number"),
        ("0 < x < 1", "chains comparisons"),
        ("(" * 500 + "x" + ")" * 500, "deeper than the limit"),
        ("-" * 5000 + "x", "deeper than the limit"),
        ("+".join("x" * 500), "deeper than the limit"),
        ("x" * 20_000, "longer than the limit"),
        ("lag(lag(x, 1000), 1000)", "further than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_expressions_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "a-(b-c)/-2",
        "-(a+b)*`S&P 500`",
        "(a<b)==(b<c)",
        "(-a) ** -b ** 2",
        "not (a or b) and coalesce(a, b) * 2",
        "+".join("x" * 99),
        "-" * 99 + "x",
    ],
    ids=lambda text: text[:20],
)
def test_an_expression_survives_being_stored_as_text(text):
    assert parse(str(parse(text))) == parse(text)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("a-(b-c)/-2.0", "a - ((b - c) / -2)"),
        ("mean( `S&P 500`,03 )", "mean(`S&P 500`, 3)"),
        ("not plan=='pro' or(-a)**2", '(not (plan == "pro")) or ((-a) ** 2)'),
        ("coalesce(x,time_of_year( ))", "coalesce(x, time_of_year())"),
    ],
)
def test_the_stored_text_stays_as_earlier_releases_wrote_it(typed, stored):
    assert str(parse(typed)) == stored
