"""Downloads from a mock server, which can truncate a file."""

import io
import urllib.request

import numpy as np
import pytest
import scipy.sparse as sp

from s3gcl_plugin.datasets import downloads, load_benchmark
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.host.config import load_config


def encode_npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def build_response_body(url):
    if "graph_edges" in url:
        rows = [f"{i % 183}\t{i // 183}\n" for i in range(325)]
        return "".join(["from\tto\n", *rows]).encode()
    if "node_feature" in url:
        rows = [f"{i}\t0,1\t{i % 2}\n" for i in range(183)]
        return "".join(["id\tx\ty\n", *rows]).encode()
    if "split" in url:
        return encode_npz(**{f"{split}_mask": np.ones(183) for split in ("train", "val", "test")})
    matrix = sp.csr_matrix(1 - np.eye(3))
    arrays = {}
    for field in ("data", "indices", "indptr", "shape"):
        arrays[f"adj_{field}"] = arrays[f"attr_{field}"] = getattr(matrix, field)
    return encode_npz(**arrays, labels=np.arange(3))


@pytest.fixture
def truncated_urls(monkeypatch):
    """Substrings of the URLs of which the mock server sends only the first half."""
    substrings = []

    def open_url(url, **_):
        body = build_response_body(url)
        if any(substring in url for substring in substrings):
            body = body[: len(body) // 2]
        return io.BytesIO(body)

    monkeypatch.setattr(urllib.request, "urlopen", open_url)
    monkeypatch.setitem(downloads._VERIFIED_SIZES, "AmazonPhoto", [(3, 6)])
    return substrings


@pytest.mark.parametrize(
    ("format_name", "name", "url_substring", "num_edges"),
    [
        ("Benchmark", "Texas", "graph_edges", 325),
        ("Benchmark", "AmazonPhoto", "photo", 6),
        ("PyG", "AmazonPhoto", "photo", 6),
    ],
)
def test_a_truncated_download_leaves_no_file_and_a_retry_succeeds(
    tmp_path, truncated_urls, format_name, name, url_substring, num_edges
):
    settings = {"dataset.format": format_name, "dataset.name": name, "dataset.dir": tmp_path}
    load_config("s3gcl_default", settings)
    truncated_urls.append(url_substring)
    with pytest.raises(InputError, match=f"Could not download or read {name}"):
        load_source()
    assert not list(tmp_path.iterdir())
    truncated_urls.clear()
    load_source()
    assert load_benchmark(name, tmp_path).num_edges == num_edges


def test_an_existing_truncated_file_is_rejected_and_not_deleted(tmp_path, truncated_urls):
    load_benchmark("Texas", tmp_path)
    edge_file = tmp_path / "Texas/texas/raw/out1_graph_edges.txt"
    lines = edge_file.read_text().splitlines(keepends=True)
    edge_file.write_text("".join(lines[:166]))
    (tmp_path / "Texas/texas/processed/data.pt").unlink()
    with pytest.raises(InputError, match=r"165 edges, but should have 183 and 325.*delete it"):
        load_benchmark("Texas", tmp_path)
    assert edge_file.exists()


def test_a_truncated_cache_file_gets_the_advice_to_delete_it(tmp_path, truncated_urls):
    load_benchmark("Texas", tmp_path)
    cache_file = tmp_path / "Texas/texas/processed/data.pt"
    cache_file.write_bytes(cache_file.read_bytes()[:500])
    with pytest.raises((InputError, RuntimeError), match="is damaged, delete it"):
        load_benchmark("Texas", tmp_path)


@pytest.mark.parametrize("error_type", [AttributeError, TypeError, ValueError, RuntimeError])
def test_a_programming_error_propagates_with_its_type_and_message(tmp_path, error_type):
    error = error_type("a bug")

    def raise_error(directory):
        raise error

    with pytest.raises(error_type) as raised:
        downloads.load_or_download("Cora", tmp_path / "Cora", raise_error)
    assert raised.value is error
    assert not list(tmp_path.iterdir())
