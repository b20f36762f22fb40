import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.reading.batches import read_batches
from s3gcl_plugin.tables.table import Table

SIZES = [0.5 + row for row in range(24)]


def read_columns(path):
    return Table.from_batches(read_batches(path, "node", TableOptions())).cells.to_pydict()


def write_parts(directory, frames, template="part.{}.parquet"):
    for number, frame in enumerate(frames):
        path = directory / template.format(number)
        path.parent.mkdir(exist_ok=True)
        frame.to_parquet(path)
    return directory


def split_rows(frame):
    return [frame.iloc[start : start + 2] for start in range(0, len(frame), 2)]


@pytest.mark.parametrize("template", ["part.{}.parquet", "part-{:05}.parquet", "day={}/0.parquet"])
def test_parts_are_read_in_numeric_order(template, tmp_path):
    write_parts(tmp_path, split_rows(pd.DataFrame({"size": SIZES})), template)
    columns = read_columns(tmp_path)
    assert columns["size"] == SIZES
    assert set(columns) <= {"size", "day"}


def test_uuids_in_file_names_are_ordered_as_text(tmp_path):
    for size, prefix in enumerate(["12ab", "3fab"]):
        name = f"part-00000-{prefix}cdef-1111-2222-3333-444455556666-c000.parquet"
        pd.DataFrame({"size": [size]}).to_parquet(tmp_path / name)
    assert read_columns(tmp_path)["size"] == [0, 1]


@pytest.mark.parametrize("name", ["id", None])
@pytest.mark.parametrize("writer", ["file", "pandas", "arrow", "mixed"])
def test_a_range_index_gives_the_ids(name, writer, tmp_path, read_graph):
    frame = pd.DataFrame({"size": SIZES}, pd.RangeIndex(101, 125, name=name))
    path = tmp_path / "nodes.parquet"
    if writer == "file":
        frame.to_parquet(path)
    elif writer == "arrow":
        limits = {"max_rows_per_file": 2, "max_rows_per_group": 2, "preserve_order": True}
        ds.write_dataset(pa.Table.from_pandas(frame), path, format="parquet", **limits)
    else:
        write_parts(path, split_rows(frame))
    if writer == "mixed":
        frame.iloc[2:4].to_parquet(path / "part.1.parquet", index=True)
    graph = read_graph(path, "source,target\n101,124\n")
    assert graph.ids.values.to_pylist() == list(range(101, 125))
    assert graph.edges[0].tolist() == [[0], [23]]


def test_an_index_that_partitioning_loses_is_not_replaced_by_row_numbers(
    tmp_path, make_source, caplog
):
    frame = pd.DataFrame({"size": SIZES, "city": [1, 2] * 12})
    frame.index = pd.RangeIndex(101, 125, name="id")
    pq.write_to_dataset(pa.Table.from_pandas(frame), tmp_path / "nodes", partition_cols=["city"])
    with pytest.raises(InputError, match="each node needs an id"):
        list(make_source(tmp_path / "nodes", None).stream_nodes(None, 2))
    assert "index=True" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pd.array([1], "int8"), [70_000], [1, 70_000]),
        ([1], [2.5], [1, 2.5]),
        ([None], ["a"], [None, "a"]),
        ([7], ["007"], ["7", "007"]),
        (pd.Categorical(["a"]), ["b"], ["a", "b"]),
        (pd.Categorical(["a"]), pd.Categorical(["b"]), ["a", "b"]),
    ],
)
def test_the_schemas_of_all_parts_are_unified(first, second, expected, tmp_path):
    frames = [
        pd.DataFrame({"id": ["a"], "value": first, "early": [1]}),
        pd.DataFrame({"late": [2], "value": second, "id": ["b"]}),
    ]
    columns = read_columns(write_parts(tmp_path, frames))
    assert columns == {"id": ["a", "b"], "value": expected, "early": [1, None], "late": [None, 2]}


def test_incompatible_types_are_reported_with_the_part_and_the_column(tmp_path):
    write_parts(tmp_path, [pd.DataFrame({"value": [1]}), pd.DataFrame({"value": [[1, 2]]})])
    with pytest.raises(InputError, match=r"part\.1\.parquet: column 'value' has the type list"):
        read_columns(tmp_path)


@pytest.mark.parametrize(
    "values", [["007", "01", "1"], [-3, 2, 10], ["a b/c", "é=1", None], [1, None, 2]]
)
def test_partition_values_round_trip(values, tmp_path):
    table = pa.table({"id": ["a", "b", "c"], "label": values})
    pq.write_to_dataset(table, tmp_path / "year=2024", partition_cols=["label"])
    columns = read_columns(tmp_path / "year=2024")
    assert list(columns) == ["id", "label"]
    assert dict(zip(*columns.values(), strict=True)) == dict(zip("abc", values, strict=True))
