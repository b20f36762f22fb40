from types import SimpleNamespace

import numpy as np
import pytest

from s3gcl_plugin.errors import use_option_syntax
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.sources.table_source import TableSource

NODES = """\
id,age,mean income,city,active,label
a,34,1200.5,Zürich,true,spam
007,29,52000.25,Paris,false,ham
7,51,-3.5,Paris,true,spam
NA,34,1800.75,Zürich,false,ham
e,,930.5,Paris,true,
"""
EDGES = "source,target\na,007\n7,NA\ne,a\n"


@pytest.fixture(autouse=True)
def use_command_syntax():
    with use_option_syntax("command"):
        yield


@pytest.fixture
def reference():
    return SimpleNamespace(nodes=NODES, edges=EDGES)


@pytest.fixture
def make_source(tmp_path):
    """Make a source of tables, each of which is text, bytes, a path or a data frame."""

    def write_if_text(name, table):
        if not isinstance(table, str | bytes):
            return table
        (tmp_path / name).write_bytes(table.encode() if isinstance(table, str) else table)
        return tmp_path / name

    def build_source(nodes=NODES, edges=EDGES, **options):
        tables = write_if_text("nodes.csv", nodes), write_if_text("edges.csv", edges)
        return TableSource(*tables, TableOptions(**options))

    return build_source


@pytest.fixture
def read_graph(make_source):
    return lambda *tables, **options: make_source(*tables, **options).read()


@pytest.fixture
def assert_reference_graph(read_graph):
    """Assert that a graph equals the one in `NODES` and `EDGES`."""
    expected = read_graph()

    def assert_graph(graph):
        assert graph.ids.text.to_pylist() == ["a", "007", "7", "NA", "e"]
        assert graph.edges[0].tolist() == [[0, 2, 4], [1, 3, 0]]
        assert graph.classes == ("ham", "spam")
        assert graph.y.tolist() == [1, 0, 1, 0, -1]
        np.testing.assert_array_equal(graph.x, expected.x)

    return assert_graph


@pytest.fixture
def read_column(read_graph):
    """Read a graph whose only feature column, `value`, has these cells."""

    def read_cells(cells, **options):
        rows = [f'n{row},"{cell}"' for row, cell in enumerate(cells)]
        return read_graph("\n".join(["id,value", *rows]), "source,target\nn0,n1", **options)

    return read_cells
