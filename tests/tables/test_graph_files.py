from fractions import Fraction

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.data.files import load_files

X = np.arange(8, dtype=np.float32).reshape(4, 2)
PAIRS = np.array([[0, 1], [3, 1]])  # two edges, where only the name tells the layout
ARRAYS = {"node_features": X, "edges": PAIRS, "node_labels": np.array([5, 2, -1, 2])}


def load_npz(tmp_path, **arrays):
    np.savez(
        tmp_path / "graph.npz", **{key: array for key, array in arrays.items() if array is not None}
    )
    return load_files(tmp_path / "graph.npz")


def test_an_npz_file_is_loaded(tmp_path):
    masks = np.eye(4, dtype=bool)[:3]
    data = load_npz(tmp_path, **ARRAYS, train_masks=masks, edge_weights=np.array([2, 3]))
    assert data.x.tolist() == X.tolist()
    assert data.edge_index.tolist() == [[0, 3], [1, 1]]
    assert data.edge_weight.tolist() == [2, 3]
    assert data.y.tolist() == [1, 0, -1, 0]
    assert data.classes == (2, 5)
    assert data.train_mask.tolist() == masks.T.tolist()
    assert "val_mask" not in data


@pytest.mark.parametrize("container", [dict, Data])
def test_a_pt_file_is_loaded(container, tmp_path):
    x = torch.from_numpy(X)
    edge_index = torch.from_numpy(PAIRS)
    torch.save(container(x=x.to_sparse(), edge_index=edge_index), tmp_path / "graph.pt")
    data = load_files(tmp_path / "graph.pt")
    assert data.x.equal(x)
    assert data.edge_index.equal(edge_index)
    assert data.y is None


def test_a_directory_of_tables_is_loaded(tmp_path):
    (tmp_path / "Nodes.TSV").write_text("id\tx\tlabel\nb\t0\tno\na\t1\tyes\n")
    with pytest.raises(InputError, match="needs an edge table"):
        load_files(tmp_path)
    (tmp_path / "edges.csv").write_text("source,target\na,b\n")
    data = load_files(tmp_path)
    assert data.x.tolist() == [[0], [1]]
    assert data.edge_index.tolist() == [[1], [0]]
    assert data.classes == ("no", "yes")
    assert data.encoding.id_column == "id"
    (tmp_path / "nodes.csv").touch()
    with pytest.raises(InputError, match="has both"):
        load_files(tmp_path)


def test_a_graph_without_features_warns_that_new_nodes_need_edges(tmp_path, caplog):
    data = load_npz(tmp_path, edges=PAIRS)
    assert data.x.shape == (4, data.encoding.width)
    assert "New nodes will then need edges" in caplog.text


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"edges": None}, "has no array 'edge_index' or 'edges'"),
        ({"edges": PAIRS + 1}, r"edge 1, \[4, 2\], has an endpoint"),
        ({"edges": PAIRS / 2}, "'edges' must be integers"),
        ({"node_features": np.where(X == 5, np.nan, X)}, "feature 1 of node 2 is nan"),
        ({"node_features": X.astype(object)}, "'node_features' can't be read"),
        ({"node_labels": np.zeros(3)}, "'node_labels' must be 4 single values"),
        ({"val_mask": np.arange(4)}, "'val_mask' must be booleans"),
        ({"edge_weight": np.array([1, -1])}, "row 1, column 'edge_weight'"),
        ({"node_features": None, "num_nodes": np.array(10**13)}, "limit is half"),
    ],
)
def test_an_invalid_array_is_reported_with_its_key(override, message, tmp_path):
    with pytest.raises(InputError, match=rf"graph\.npz.*{message}"):
        load_npz(tmp_path, **ARRAYS | override)


def test_other_objects_in_a_pt_file_are_not_loaded(tmp_path):
    torch.save({"x": Fraction(1, 2)}, tmp_path / "graph.pt")
    with pytest.raises(InputError, match=r"fractions\.Fraction, and loading that could run code"):
        load_files(tmp_path / "graph.pt")


@pytest.mark.parametrize("name", ["graph.npz", "graph.pt"])
def test_a_truncated_file_is_rejected(name, tmp_path):
    np.savez(tmp_path / "graph.npz", **ARRAYS)
    torch.save({"x": torch.zeros(9)}, tmp_path / "graph.pt")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        load_files(tmp_path / name)
