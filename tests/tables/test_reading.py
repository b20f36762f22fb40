import gzip
import io
import unicodedata
import uuid

import pandas as pd
import pyarrow as pa
import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.machine import Memory
from s3gcl_plugin.tables import limits
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.reading import delimited
from s3gcl_plugin.tables.reading.batches import read_batches
from s3gcl_plugin.tables.sources.paths import open_graph
from s3gcl_plugin.tables.table import Table


def transform_rows(transform):
    return lambda text: "\n".join(",".join(transform(row.split(","))) for row in text.splitlines())


def transform_header(transform):
    return lambda text: transform(text.split("\n", 1)[0]) + "\n" + text.split("\n", 1)[1]


def parse_frame(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False, na_values="")


FORMAT_VARIANTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "mark and quotes": lambda text: "\ufeff" + FORMAT_VARIANTS["quotes"](text),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "code fence": lambda text: f"```csv\n{text}```\n",
    "spaces after commas": lambda text: text.replace(",", ", "),
    "quotes": transform_rows(lambda cells: [f'"{cell}"' for cell in cells]),
    "header in capitals": transform_header(str.upper),
    "spaces in header": transform_header(lambda row: " " + row.replace(",", "  , ")),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n"),
    "rows of separators": lambda text: text + "," * text.split("\n")[0].count(",") + "\n,\n",
    "reordered columns": transform_rows(lambda cells: cells[::-1]),
    "trailing separator": transform_rows(lambda cells: [*cells, ""]),
    "decomposed accent": lambda text: text.replace("ü", unicodedata.normalize("NFD", "ü"), 1),
    "pandas index": lambda text: pd.read_csv(
        io.StringIO(text), dtype=str, na_filter=False
    ).to_csv(),
}


@pytest.mark.parametrize("transform", FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_formatting_variants_give_the_reference_graph(
    transform, reference, read_graph, assert_reference_graph
):
    assert_reference_graph(read_graph(transform(reference.nodes), transform(reference.edges)))


def test_frames_parquet_and_gzip_give_the_reference_graph(
    tmp_path, reference, read_graph, assert_reference_graph
):
    frame = parse_frame(reference.nodes)
    frame.to_parquet(tmp_path / "plain.parquet")
    frame.set_index("id").to_parquet(tmp_path / "indexed.PARQUET")
    (tmp_path / "compressed.csv.gz").write_bytes(gzip.compress(reference.nodes.encode()))
    files = [tmp_path / name for name in ("plain.parquet", "indexed.PARQUET", "compressed.csv.gz")]
    typed = frame.astype({"city": "category", "label": "category", "age": "Int32"})
    for nodes in [frame, frame.set_index("id"), typed, *files]:
        assert_reference_graph(read_graph(nodes))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_decoding_error_suggests_the_encoding_flag(
    encoding, reference, read_graph, assert_reference_graph
):
    tables = reference.nodes.encode(encoding), reference.edges.encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_graph(*tables)
    assert_reference_graph(read_graph(*tables, encoding=encoding))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("", "no rows"),
        ("id,x", "no rows"),
        ("id,x,X\na,1,2\n", "column 3, 'X', has the name of an earlier one"),
        ("id,x,y\na,1,2\nb,1,2\nc,1", "row 4: 'c,1' has 2 cells"),
        ('id,x\na,p\nb,"q\nc,r\n', "row 3, .* not closed"),
    ],
)
def test_a_malformed_file_is_rejected(nodes, message, read_graph):
    with pytest.raises(InputError, match=rf"nodes\.csv.*{message}"):
        read_graph(nodes)


def test_a_truncated_parquet_file_is_rejected(tmp_path, reference, read_graph):
    (tmp_path / "truncated.parquet").write_bytes(parse_frame(reference.nodes).to_parquet()[:-20])
    with pytest.raises(InputError, match=r"truncated\.parquet is truncated"):
        read_graph(tmp_path / "truncated.parquet")


def test_rows_keep_their_numbers_across_batches_and_blank_lines(monkeypatch, read_graph):
    monkeypatch.setattr(delimited, "_CHUNK_SIZE", 64)
    rows = ["id,x", *(f"n{row},1" if row % 7 else " " * (row % 2) for row in range(2, 90))]
    with pytest.raises(InputError, match="row 90, column 'x': 'oops'"):
        read_graph("\n".join([*rows, "last,oops"]))


def test_a_table_over_the_memory_limit_is_rejected(monkeypatch, read_graph):
    monkeypatch.setattr(limits, "get_usable_memory", lambda: Memory(100, 100))
    with pytest.raises(InputError, match="limit is half of this machine's memory"):
        read_graph()


TITLES = ["Customers", "Customers,,,,,", "Exported,2024", "sep=,", "# a, b, c, d, e, f", "Q1, 2024"]


@pytest.mark.parametrize("title", TITLES)
def test_title_rows_are_skipped(title, reference, read_graph, assert_reference_graph):
    assert_reference_graph(
        read_graph(f"{title}\n\n{reference.nodes}", f"Our links\n{reference.edges}")
    )
    assert_reference_graph(read_graph(f"{title}\n\n{reference.nodes}", node_header=3))


def test_a_header_with_too_few_names_is_not_skipped_as_a_title(read_graph):
    with pytest.raises(InputError, match=r"row 1, 'id x', has fewer values .* --node-header 2"):
        read_graph("id,x\na,1,5\nb,2,5\nc,3,5\n")


def test_a_totals_row_is_dropped_but_a_node_named_total_is_kept(
    reference, read_graph, assert_reference_graph
):
    assert_reference_graph(read_graph(reference.nodes + "Total,148,55928.5,,,\n"))
    assert len(read_graph(reference.nodes + "total,30,5,Paris,true,ham\n").ids) == 6


def test_a_space_may_come_before_a_quoted_cell(read_graph):
    rows = "".join(f'n{row}, "Paris {row % 2}, TX", {row}.5\n' for row in range(4))
    graph = read_graph("id, city, x\n" + rows, "n0, n1\n")
    assert graph.encoding.columns[0].values == ["Paris 0, TX", "Paris 1, TX"]


@pytest.mark.parametrize("column", [1, 2])
@pytest.mark.parametrize("closing", ['a 27" screen', 'screen 27"'])
def test_two_unmatched_quotes_do_not_merge_rows(column, closing, read_graph):
    rows = [[f"n{row}", "ok", "ok", "1"] for row in range(9)]
    rows[2][column] = '"big spender'
    rows[6][column] = closing
    with pytest.raises(InputError, match=r"row 4, .* not closed in its row"):
        read_graph("\n".join(["id,a,b,c", *map(",".join, rows)]), "n0,n1")


def test_cells_may_span_lines_and_batches(monkeypatch, make_source):
    monkeypatch.setattr(delimited, "_CHUNK_SIZE", 37)
    notes = [f'{row} Main St\nParis, "TX"\n\nUSA' for row in range(90)]
    table = pd.DataFrame({"id": range(90), "note": notes})
    path = make_source(table.to_csv(index=False)).node_table
    assert (
        Table.from_batches(read_batches(path, "node", TableOptions()))["note"].cells.to_pylist()
        == notes
    )


def test_a_row_over_the_length_limit_is_rejected(reference, read_graph, monkeypatch):
    nodes = reference.nodes.replace("Zürich", "x" * 300_000, 1)
    assert len(read_graph(nodes).ids) == 5
    monkeypatch.setattr(delimited, "_MAX_ROW_LENGTH", 2**18)
    with pytest.raises(InputError, match=r"row past the limit of 0\.25 MiB"):
        read_graph(nodes)


def test_a_workbook_gives_the_reference_graph(
    tmp_path, reference, read_graph, assert_reference_graph
):
    edges = pd.DataFrame({"source": ["a", "7", "e"], "target": ["007", "NA", "a"]})
    with pd.ExcelWriter(tmp_path / "graph.xlsx") as workbook:
        edges.to_excel(workbook, sheet_name="Edges", index=False)
        parse_frame(reference.nodes).to_excel(workbook, sheet_name="Nodes", index=False, startrow=2)
        workbook.sheets["Nodes"]["A1"] = "Our customers"
    assert_reference_graph(read_graph(tmp_path / "graph.xlsx"))
    assert_reference_graph(open_graph(tmp_path / "graph.xlsx", TableOptions()).read())
    (tmp_path / "truncated.xlsx").write_bytes((tmp_path / "graph.xlsx").read_bytes()[:900])
    with pytest.raises(InputError, match=r"truncated\.xlsx is truncated"):
        read_graph(tmp_path / "truncated.xlsx")


def test_a_spark_parquet_directory_is_read(tmp_path, reference, read_graph, assert_reference_graph):
    directory = tmp_path / "parts.parquet"
    frame = parse_frame(reference.nodes)
    directory.mkdir()
    frame[:2].to_parquet(directory / "part-00000.snappy.parquet", index=False)
    frame[2:].to_parquet(directory / "part-00001.snappy.parquet", index=False)
    (directory / "_SUCCESS").touch()
    (directory / ".part-00000.snappy.parquet.crc").write_text("crc")
    assert_reference_graph(read_graph(directory))
    frame.to_parquet(tmp_path / "by_city", partition_cols=["city"], index=False)
    assert read_graph(tmp_path / "by_city").encoding.names == read_graph().encoding.names


def test_uuid_interval_period_and_view_types_are_read(tmp_path, read_graph):
    ids = [uuid.UUID(int=row) for row in range(4)]
    pairs = [0, 0, 1, 1]
    frame = pd.DataFrame(
        {
            ("id", ""): ids,
            ("age", "band"): pd.cut(pairs, [0, 1, 2], right=False),
            ("age", "span"): pd.arrays.IntervalArray.from_breaks([0, 1, 2])[pairs],
            ("wait", ""): pd.to_timedelta(pairs, "s"),
            ("month", ""): pd.period_range("2020-01", periods=2, freq="M")[pairs],
        }
    )
    edges = pd.DataFrame({"source": ids[:1], "target": [str(ids[3])]})
    graph = read_graph(frame, edges)
    assert graph.encoding.names == ["age band", "age span", "month", "wait"]
    assert graph.x.tolist() == [[1, 0, 1, 0, 0, 0]] * 2 + [[0, 1, 0, 1, 1, 1]] * 2

    cells = {
        "id": pa.array([node_id.bytes for node_id in ids], pa.binary(16)),
        "city": pa.array(list("aabb"), pa.string_view()),
    }
    graph = read_graph(pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype), edges)
    assert graph.edges[0].tolist() == [[0], [3]]
    assert graph.encoding.columns[0].values == ["a", "b"]
    levels = pd.DataFrame({"id": range(4), "city": list("aabb")}).set_index(["city", "id"])
    assert read_graph(levels, "0,3").x.tolist() == graph.x.tolist()


def test_parquet_preserves_a_range_index_and_multi_level_names(tmp_path, read_graph):
    frame = pd.DataFrame({("age", "mean"): [1.5, 2.5]}, pd.RangeIndex(5, 9, 2, name="id"))
    frame.to_parquet(tmp_path / "nodes.parquet")
    graph = read_graph(tmp_path / "nodes.parquet", "7,5")
    assert graph.edges[0].tolist() == [[1], [0]]
    assert graph.encoding.names == ["age mean"]


def test_independent_errors_are_reported_together(read_graph):
    nodes = "id,x,y,label\na,1,1,p\nb,2,2,q\nb,one,3,NA\nd,4,two,p\n"
    with pytest.raises(InputError) as caught:
        read_graph(nodes, "source,target\na,z\n")
    lines = str(caught.value).splitlines()
    expected = ["is also the id", "'z' is not in", "'NA' could be", "'one' is not", "'two' is not"]
    assert [part in line for part, line in zip(expected, lines, strict=True)] == [True] * 5
    assert "encoding" not in str(caught.value)


@pytest.mark.parametrize(
    ("nodes", "feature"),
    [
        ("# id,size,label\na,1.5,x\nb,2.5,y\n", "size"),
        ("# id size label\na 1.5 x\nb 2.5 y\n", "size"),
        ("% paid,id,label\n1.5,a,x\n2.5,b,y\n", "% paid"),
        ("name,2020,label\na,1.5,x\nb,2.5,y\n", "2020"),
    ],
)
def test_a_header_may_look_like_a_comment_or_hold_a_year(nodes, feature, read_graph):
    graph = read_graph(nodes, "a,b\n")
    assert len(graph.ids) == 2
    assert graph.classes == ("x", "y")
    assert graph.encoding.names == [feature]


def test_a_quoted_cell_may_hold_both_lines_and_separators(read_graph):
    assert len(read_graph('id,note\na,"1,200 sold\n3,400 left"\nb,sold\n', "a,b\n").ids) == 2


def test_an_unsupported_format_is_not_reported_as_a_decoding_error(tmp_path, read_graph):
    pd.DataFrame({"id": ["a", "b"]}).to_csv(tmp_path / "nodes.zip")
    with pytest.raises(InputError, match="Extract it"):
        read_graph(tmp_path / "nodes.zip")
