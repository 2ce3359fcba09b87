import pytest

from knowable_vintages.connectors.sql.statements import split_statements


@pytest.mark.parametrize(
    ("dialect", "sql", "count"),
    [
        ("postgresql", "select $$a;b$$, $x$ $$; $x$", 1),
        ("postgresql", "select 1 as a$b$; delete from t as c$b$", 2),
        ("postgresql", r"select E'it\'s;', e'a''\';'", 1),
        ("postgresql", r"select 'C:\'; delete from t --'", 2),
        ("postgresql", r"select date'\'; delete from t --'", 2),
        ("postgresql", "select 1 /* a /* b */ ; c */", 1),
        ("postgresql", "select 1 # 2; delete from t", 2),
        ("postgresql", 'select 1 as "a;b"', 1),
        ("mysql", r"""select 'it\'s;', "a\";", `b;c` # d; e""", 1),
        ("mysql", "select 1--1; delete from t", 2),
        ("mysql", "select 1 /* a /* b */; delete from t", 2),
        ("mariadb", "select 1 /*! ; delete from t */", 2),
        ("sqlite", "select [a;b] from t", 1),
        ("other", "; select '--'; select '/*'", 2),
        ("other", "-- nothing\n;", 0),
    ],
)
def test_each_database_has_its_own_quotes_and_comments(dialect, sql, count):
    assert len(split_statements(sql, dialect)) == count
