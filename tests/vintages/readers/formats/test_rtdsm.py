from tests.support import workbook


def test_rtdsm_columns_are_whole_snapshots_known_at_their_months_end(reader):
    rows = [["DATE", "m164M11", "m164M12", "m105Q1"], ["1964:10", "#N/A", 1, "#N/A"], ["1964:11", "#N/A", 2, 4]]
    assert reader.read(workbook(Sheet=rows), "rtdsm", "m1.xlsx") == [
        ("m1", "1964-10-01", "1964-12-31", 1),
        ("m1", "1964-10-01", "2005-02-28", None),
        ("m1", "1964-11-01", "1964-12-31", 2),
        ("m1", "1964-11-01", "2005-02-28", 4),
    ]
    assert reader.open().facts()["assumed"].all()
