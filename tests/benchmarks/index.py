"""Compares nearest-neighbour libraries on the ten nearest rows of every row.

    python tests/benchmarks/index.py ROWS.npy [ROWS.npy ...]

ROWS is a matrix, such as `s3gcl embed` writes. usearch and pynndescent run if they are installed.
Times include building the index. Recall is measured on a thousand rows.
"""

import argparse
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from timing import describe_processor, print_header, print_row

from s3gcl_plugin.graph import knn
from s3gcl_plugin.tensors.normalization import normalize_rows

NEIGHBOR_COUNT = 11  # each row is its own nearest neighbour
RECALL_SAMPLE_SIZE = 1000
TARGET_RECALL = 0.965


def search_as_in_training(x):
    search = knn.build_search(x, NEIGHBOR_COUNT, len(x), prefer_approximate=True)
    _, neighbor_index = search(x)
    return neighbor_index


def search_as_in_similar(x):
    search = knn.build_search_with_recall(x, NEIGHBOR_COUNT, x, TARGET_RECALL)
    _, neighbor_index = search(x)
    return neighbor_index


def search_with_usearch(x, expansion):
    from usearch.index import Index

    index = Index(ndim=x.size(1), metric="ip", expansion_add=64, expansion_search=expansion)
    index.add(None, x.numpy())
    return index.search(x.numpy(), NEIGHBOR_COUNT).keys.astype(np.int64)


def search_with_pynndescent(x, neighbor_count):
    from pynndescent import NNDescent

    index = NNDescent(x.numpy(), "dot", n_neighbors=neighbor_count, n_jobs=-1)
    neighbor_index, _ = index.neighbor_graph
    return neighbor_index


def build_searches():
    """Return the search function of each installed library, by title."""
    searches = {
        "faiss, as in training": search_as_in_training,
        "As in `similar`": search_as_in_similar,
    }
    if find_spec("usearch"):
        for expansion in 16, 256:
            title = f"usearch, expansion {expansion}"
            searches[title] = partial(search_with_usearch, expansion=expansion)
    if find_spec("pynndescent"):
        warm_up_rows = normalize_rows(torch.randn(2000, 8))
        search_with_pynndescent(warm_up_rows, NEIGHBOR_COUNT)  # compilation is not timed
        for neighbor_count in NEIGHBOR_COUNT, 40:
            title = f"pynndescent, {neighbor_count} neighbours"
            searches[title] = partial(search_with_pynndescent, neighbor_count=neighbor_count)
    return searches


def compare_searches(searches, path):
    x = normalize_rows(torch.from_numpy(np.load(path)))
    stride = max(len(x) // RECALL_SAMPLE_SIZE, 1)
    sample = slice(1, None, stride)
    _, exact_index = knn.search_exact(x, NEIGHBOR_COUNT, x[sample])
    expected = exact_index[:, 1:]

    print_header(f"{path}: {len(x):,} × {x.size(1)}", "Seconds", "Recall")
    for title, search in searches.items():
        start_time = time.perf_counter()
        neighbor_index = search(x)
        seconds = time.perf_counter() - start_time
        actual = torch.as_tensor(neighbor_index)[sample, :NEIGHBOR_COUNT]
        is_match = actual[:, :, None] == expected[:, None, :]
        recall = is_match.any(dim=1).float().mean()
        print_row(title, f"{seconds:.1f}", f"{recall:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    arguments = parser.parse_args()
    print(describe_processor())
    searches = build_searches()
    for path in arguments.paths:
        compare_searches(searches, path)


if __name__ == "__main__":
    main()
