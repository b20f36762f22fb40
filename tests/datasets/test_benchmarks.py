"""Each loader, on a few synthetic nodes in its data set's real format."""

import json
import pickle
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from torch_geometric.io import fs

from s3gcl_plugin.datasets import load_benchmark
from s3gcl_plugin.datasets.benchmarks import BENCHMARKS
from s3gcl_plugin.datasets.splits import MASKS, select_predefined_split
from s3gcl_plugin.errors import InputError

NUM_NODES = 510  # Planetoid takes 500 validation nodes
NODES = np.arange(NUM_NODES)
X = np.random.default_rng(0).random((NUM_NODES, 4), dtype=np.float32)
Y = NODES % 3
EDGES = np.column_stack([NODES, (NODES + 1) % NUM_NODES])
SPLIT_MASKS = [index == NODES // 170 for index in range(3)]


def write_pubmed(raw_directory):
    one_hot = np.eye(3)[Y]
    test_start = NUM_NODES - 5
    contents = {"graph": {int(source): [int(target)] for source, target in EDGES}}
    for prefix, rows in {"": NODES[:4], "all": NODES[:test_start], "t": NODES[test_start:]}.items():
        contents[f"{prefix}x"] = sp.csr_matrix(X[rows])
        contents[f"{prefix}y"] = one_hot[rows]
    for name, content in contents.items():
        (raw_directory / f"ind.pubmed.{name}").write_bytes(pickle.dumps(content))
    np.savetxt(raw_directory / "ind.pubmed.test.index", NODES[test_start:], "%d")


def write_wikics(raw_directory):
    train_mask, val_mask, test_mask = (mask.tolist() for mask in SPLIT_MASKS)
    content = {
        "features": X.tolist(),
        "labels": Y.tolist(),
        "links": EDGES[:, 1:].tolist(),
        "train_masks": [train_mask] * 2,
        "val_masks": [val_mask] * 2,
        "stopping_masks": [val_mask] * 2,
        "test_mask": test_mask,
    }
    (raw_directory / "data.json").write_text(json.dumps(content))


def write_roman_empire(raw_directory):
    arrays = {"node_features": X, "node_labels": Y, "edges": EDGES}
    for key, mask in zip(MASKS, SPLIT_MASKS, strict=True):
        arrays[f"{key}s"] = np.stack([mask, mask])
    np.savez(raw_directory / "roman_empire.npz", **arrays)


def write_arxiv(raw_directory):
    tables = {"edge": EDGES, "node-feat": X, "node-label": Y, "node_year": Y}
    tables |= {"num-node-list": [NUM_NODES], "num-edge-list": [NUM_NODES]}
    for name, mask in zip(("train", "valid", "test"), SPLIT_MASKS, strict=True):
        tables[f"../split/time/{name}"] = np.flatnonzero(mask)
    (raw_directory.parent / "split/time").mkdir(parents=True)
    (raw_directory.parent / "RELEASE_v1.txt").touch()
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(raw_directory / f"{name}.csv.gz", header=False, index=False)


def write_attributed_graph(raw_directory):
    sp.save_npz(raw_directory / "attrs.npz", sp.csr_matrix(X))
    np.savetxt(raw_directory / "edgelist.txt", EDGES, "%d")
    np.savetxt(raw_directory / "labels.txt", np.column_stack([NODES, Y + 1]), "%d")


def write_airports(raw_directory):
    np.savetxt(raw_directory / "usa-airports.edgelist", EDGES, "%d")
    label_file = raw_directory / "labels-usa-airports.txt"
    np.savetxt(label_file, np.column_stack([NODES, Y]), "%d", header="node label", comments="")


@pytest.mark.parametrize(
    ("name", "subdirectory", "write_files"),
    [
        ("PubMed", "PubMed", write_pubmed),
        ("WikiCS", "", write_wikics),
        ("Roman-empire", "roman_empire", write_roman_empire),
        ("ogbn-arxiv", "ogbn_arxiv", write_arxiv),
        ("BlogCatalog", "blogcatalog", write_attributed_graph),
        ("Flickr", "flickr", write_attributed_graph),
        ("AirUSA", "usa", write_airports),
    ],
)
def test_raw_files_load_and_reload_from_the_cache(tmp_path, name, subdirectory, write_files):
    raw_directory = tmp_path / name / subdirectory / "raw"
    raw_directory.mkdir(parents=True)
    write_files(raw_directory)
    one_hot_degrees = np.tile([0, 0, 1], (NUM_NODES, 1))
    expected_x = one_hot_degrees if name == "AirUSA" else X
    for root in (tmp_path, str(tmp_path)):
        data = select_predefined_split(load_benchmark(name, root), (0.6, 0.2, 0.2), 0)
        assert data.y.tolist() == Y.tolist()
        assert data.x.numpy() == pytest.approx(expected_x)
        assert all(data[key].shape == (NUM_NODES,) and data[key].any() for key in MASKS)


def test_a_network_error_becomes_an_input_error(tmp_path, monkeypatch):
    def raise_network_error(*args, **kwargs):
        raise URLError("no network")

    monkeypatch.setattr(fs, "cp", raise_network_error)
    with pytest.raises(InputError, match=r"Could not download or read Cora.*no network"):
        load_benchmark("Cora", tmp_path)


def test_the_docstring_lists_every_benchmark():
    assert [name for name in BENCHMARKS if f"`{name}`" not in load_benchmark.__doc__] == []
