import datetime as dt
import gzip

import pandas as pd
import pyarrow as pa
import pytest

from trajlake.core import delimited
from trajlake.core.errors import InputError
from trajlake.core.files import list_files
from trajlake.core.layouts import Layout
from trajlake.core.reading import read_rows, read_table
from trajlake.core.settings import ReadSettings
from trajlake.core.times import parse_times
from trajlake.core.values import is_mangled, numbers

LAYOUT = Layout("nodes", ("node_id",), ("name", "lon"))
DEFAULTS = ReadSettings()
CLEAN = "node_id,name,lon\n007,门架,118.5\n340E11,,119\n"


def read(path, settings=DEFAULTS):
    table = read_table(path, LAYOUT, settings)
    return table["node_id"].to_pylist(), table["name"].to_pylist(), list(numbers(table["lon"]))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.rstrip(),
        "Nodes, June\n\n" + CLEAN + "\n,,\n  \n",
        "LON,extra,Node ID,Name\n118.5,x,007,门架\nLON,extra,Node ID,Name\n119,y,340E11,\n",
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content.encode())
    assert read(tmp_path) == (["007", "340E11"], ["门架", None], [118.5, 119])


def test_every_format_reads_the_same(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    frame = pd.read_csv(tmp_path / "a.csv", dtype={"node_id": str})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (*tmp_path.iterdir(), frame):
        assert read(source) == read(tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_the_encoding_is_a_setting_that_errors_name(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(CLEAN.encode(encoding))
    assert read(tmp_path, ReadSettings(encoding=encoding))[1] == ["门架", None]
    with pytest.raises(InputError, match=r"a\.csv is not utf-8 text.*`encoding`"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,name\n1,x\n", "needs the column node_id; it has 'id', 'name'"),
        ("a.csv", b"node_id,Node_ID\n1,2\n", "appears twice"),
        ("a.csv", b"node_id,name\n1,x,y\n", "does not have the header's fields"),
        ("a.csv", b"node_id,name\n", "has no rows"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "truncated or damaged"),
        ("a.parquet", b"PAR1", "truncated or damaged"),
        ("a.xlsx", b"PK", "truncated or damaged"),
        (".hidden", b"", "holds no files"),
    ],
)
def test_bad_files_get_a_message_that_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 100)
    (tmp_path / "a.csv").write_text("node_id\n" + "x" * 1000)
    with pytest.raises(InputError, match="longer than the limit"):
        read(tmp_path)


@pytest.mark.parametrize("parts", [1, 2, 7, 500])
def test_parts_hold_every_row_once_and_a_stray_quote_costs_one(tmp_path, parts):
    lines = [f"{n},{'x' * (n % 9)},1" for n in range(60)]
    (tmp_path / "a.csv").write_text("\n".join(["node_id,name,lon", *lines[:9], '9,"x', *lines[9:]]))
    (file,) = list_files(tmp_path)
    pieces = [rows for at in range(parts) for rows in read_rows(file, LAYOUT, DEFAULTS, at, parts)]
    assert sorted(int(n) for rows in pieces for n in rows.table["node_id"].to_pylist()) == [
        *range(60)
    ]
    assert [line for rows in pieces for line in rows.malformed] == ['9,"x']


NOON_IN_SHANGHAI = [
    "2021-06-01 12:00:00",
    "2021-06-01T12:00",
    "2021/6/1 12:00:00",
    " 2021/06/01 12:00:00.000 ",
    "2021-06-01T04:00:00Z",
    "2021-06-01T09:30:00+05:30",
    "2021-05-31 23:00:00 -0500",
    "2021年6月1日 12:00:00",
    "2021/6/1 12:00:00 PM",
    "20210601120000",
    "1622520000",
    "1622520000000",
    "1.6.2021 12:00",
]


@pytest.mark.parametrize("cells", [*([cell] for cell in NOON_IN_SHANGHAI), NOON_IN_SHANGHAI])
def test_times_in_any_spelling_are_one_instant(cells):
    settings = ReadSettings(timezone="Asia/Shanghai", date_order="dmy")
    expected = dt.datetime(2021, 6, 1, 4, tzinfo=dt.UTC)
    assert set(parse_times(pa.array(cells), settings, "a.csv").to_pylist()) == {expected}


@pytest.mark.parametrize(
    "cell",
    [
        "",
        None,
        "soon",
        "2021-06-01",
        "2021-02-30 10:00:00",
        "2021-06-01 25:00:00",
        "44348.5",
        "9999-01-01 00:00:00",
    ],
)
def test_what_is_no_time_becomes_null(cell):
    assert parse_times(pa.array([cell], pa.string()), DEFAULTS, "a.csv").to_pylist() == [None]


def test_day_and_month_order_is_never_guessed():
    with pytest.raises(InputError, match=r"a\.csv.*01/02/2021.*date_order"):
        parse_times(pa.array(["01/02/2021 10:00"]), DEFAULTS, "a.csv")


def test_one_odd_date_among_many_is_only_a_bad_row():
    cells = [f"2021-06-01 12:00:{n:02d}" for n in range(40)] + ["21-06-01 12:00:00"]
    assert parse_times(pa.array(cells), DEFAULTS, "a.csv").is_null().to_pylist() == [False] * 40 + [
        True
    ]


def test_an_empty_archive_is_an_empty_file(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b""))
    assert not list(read_rows(list_files(tmp_path)[0], LAYOUT, DEFAULTS))


def test_spreadsheet_numbers_are_told_from_hex_ids():
    ids = pa.array(["3.40E+13", "3,4E+13", "3E+13", "340E11", None])
    assert list(is_mangled(ids)) == [True, True, True, False, False]
