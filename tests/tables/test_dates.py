import numpy as np
import pandas as pd
import pytest

from s3gcl_plugin.errors import InputError

DAYS = pd.date_range("2019-12-25", periods=60, freq="19D").insert(0, pd.Timestamp("2019-12-24"))
FORMATS = [
    *("%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%Y", "%Y/%m/%d"),
    *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y %H:%M:%S GMT", "%m/%d/%Y %I:%M %p"),
    *("%a %b %d %H:%M:%S +0000 %Y", "%Y-%m-%d %H:%M CET"),
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT02:00:00.000+02:00", "%Y-%m-%dT%H:%M:%SZ"),
]


@pytest.mark.parametrize("date_format", FORMATS)
def test_every_date_format_gives_the_same_features(date_format, read_column):
    expected = read_column([*DAYS.strftime("%Y-%m-%d"), ""])
    np.testing.assert_array_equal(read_column([*DAYS.strftime(date_format), "NA"]).x, expected.x)


def test_dates_follow_the_documented_formula(read_graph):
    graph = read_graph(pd.DataFrame({"day": [*DAYS, None]}), "0,1")
    (date,) = graph.encoding.columns
    days = (DAYS - pd.Timestamp("1970")).days.to_numpy()
    cycles = [
        function(2 * np.pi * days / period)
        for period in (365.2425, 7)
        for function in (np.sin, np.cos)
    ]
    expected = np.stack([(days - date.center) / date.scale, 0 * days, *cycles], 1)
    np.testing.assert_allclose(graph.x, [*expected, [0, 1, 0, 0, 0, 0]], atol=1e-6)
    for cells in (DAYS.date, DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), days + 25_569):
        transformed = graph.encoding.transform(pd.DataFrame({"day": cells}))
        np.testing.assert_array_equal(transformed, graph.x[:-1])


def test_an_ambiguous_date_order_is_rejected(read_column):
    with pytest.raises(InputError, match=r"row 2, .* --date-order 'dmy' or --date-order 'mdy'"):
        read_column(["01/02/2024", "03/04/2024"])
    day_first = read_column(["01/02/2024", "03/04/2024"], date_order="dmy").encoding.columns[0]
    assert day_first.center == read_column(["2024-02-01", "2024-04-03"]).encoding.columns[0].center
    with pytest.raises(InputError, match="'13/02/2024' is not a date"):
        read_column(["02/13/2024", "13/02/2024"])


def test_ambiguous_new_dates_use_the_fitted_date_order(read_column):
    encoding = read_column(DAYS.strftime("%d/%m/%Y")).encoding
    x = [encoding.transform(pd.DataFrame({"value": [day]})) for day in ("01/02/2021", "2021-02-01")]
    np.testing.assert_array_equal(*x)


def test_a_column_of_only_zero_dates_is_ignored(read_column):
    assert read_column(["0000-00-00"] * 3).encoding.names == []
