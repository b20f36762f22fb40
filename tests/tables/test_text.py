import json
import random
import sys
import zlib
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.data.files import to_data
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.features import sentences, text
from s3gcl_plugin.tensors.blocks import Block

RNG = random.Random(0)
WORDS = ["".join(RNG.choices("abcdeé", k=RNG.randint(1, 6))) for _ in range(80)]
NAMES = [" ".join(RNG.choices(WORDS, k=2)).title() for _ in range(59)] + [""]
DOCUMENTS = [", ".join(RNG.choices(WORDS, k=15)) for _ in range(60)]
VECTORS = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)


def round_trip_json(encoding):
    return Encoding.from_json(json.loads(json.dumps(encoding.to_json())))


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        (NAMES, {"analyzer": "char_wb", "ngram_range": (2, 5)}),
        (DOCUMENTS, {"token_pattern": r"\w+"}),
    ],
)
def test_text_features_equal_scikit_learns_tf_idf(cells, settings, read_column):
    graph = read_column(cells)
    reference = TfidfVectorizer(min_df=2, sublinear_tf=True, **settings).fit(cells)
    order = np.argsort(graph.encoding.columns[0].terms)
    assert sorted(graph.encoding.columns[0].terms) == reference.get_feature_names_out().tolist()
    expected = reference.transform(cells).toarray()
    np.testing.assert_allclose(graph.x.toarray()[:, order], expected, atol=1e-4)


def test_blocks_describe_the_matrix_in_fitting_and_inference(monkeypatch, read_graph, make_source):
    monkeypatch.setattr(text, "MAX_COMMON_TERMS", 70)
    monkeypatch.setattr(text, "MAX_TERMS", 200)
    frame = pd.DataFrame({"a": NAMES, "b": DOCUMENTS, "c": list(VECTORS), "d": VECTORS[:, 0]})
    graph = read_graph(frame, "0,1")
    kinds, widths, _ = zip(*graph.encoding.blocks, strict=True)
    assert kinds == ("columns", "vector", "terms", "terms", "rare")
    assert widths[:2] == (1, 3)
    assert sum(widths[2:4]) == 70
    assert widths[4] == 130

    encoding = round_trip_json(graph.encoding)
    x = graph.x.toarray()
    np.testing.assert_array_equal(encoding.transform(frame), x)
    (batch,) = make_source(frame).stream_nodes(encoding, encoding.width)
    for matrix in (graph.x, batch.x):
        assert isinstance(matrix, sparse.csr_array)
        assert matrix.dtype == np.float32
        assert matrix.has_sorted_indices
        np.testing.assert_array_equal(matrix.toarray(), x)
    names = encoding.columns[2]
    name_index = np.r_[
        4 : 4 + names.common_term_count, 74 : 74 + names.width - names.common_term_count
    ]
    np.testing.assert_allclose(np.linalg.norm(x[:, name_index], axis=1), [1] * 59 + [0], atol=1e-6)

    data = to_data(graph)
    assert data.x.tolist() == x[:, :74].tolist()
    assert data.blocks == encoding.blocks[:-1]


@pytest.mark.parametrize("convert", [list, set, str, ";".join, ", ".join, "|".join])
def test_each_tag_of_a_list_is_a_term(convert, read_graph):
    tags = ["c", "c++", "go", "rust", "zig"]
    cells = [convert(RNG.sample(tags, RNG.randint(1, 3))) for _ in range(200)]
    assert (
        sorted(read_graph(pd.DataFrame({"tags": cells}), "0,1").encoding.columns[0].terms) == tags
    )


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        np.array,
        str,
        lambda row: ",".join(map(str, row)),
        lambda row: " ".join(map(str, row)),
    ],
)
def test_vectors_are_not_scaled(convert, read_graph):
    frame = pd.DataFrame({"v": [*map(convert, VECTORS.tolist()), None]})
    for nodes in (frame, frame.to_csv()) if convert is not np.array else (frame,):
        graph = read_graph(nodes, "0,1")
        assert graph.encoding.blocks == (Block("vector", 3),)
        np.testing.assert_array_equal(graph.x, [*VECTORS, [0, 0, 0]])


def test_a_vector_of_the_wrong_length_is_rejected(read_graph):
    with pytest.raises(InputError, match=r"row 3, .* is not a list of 2 numbers"):
        read_graph(pd.DataFrame({"v": [[0.5, 1], [1.5, 1], [2.5]]}), "0,1")


def test_text_over_the_length_limit_is_rejected_before_analysis(read_graph, monkeypatch):
    frame = pd.DataFrame({"a": NAMES})
    encoding = read_graph(frame, "0,1").encoding
    monkeypatch.setattr(text, "_build_vectorizer", None)
    frame.loc[3, "a"] = "x" * 1_000_001
    for encode in (lambda: read_graph(frame, "0,1"), lambda: encoding.transform(frame)):
        with pytest.raises(InputError, match=r"row 4, .* limit of 1,000,000 characters"):
            encode()


class FakeSentenceEncoder:
    """A sentence encoder whose embeddings depend on its name and on the text."""

    def __init__(self, name):
        if name == "absent":
            raise OSError("not found")
        self.name = name.split("/")[-1]

    def encode(self, texts, **_):
        seeds = [zlib.crc32((self.name + sentence).encode()) for sentence in texts]
        return np.array([np.random.default_rng(seed).random(4, np.float32) for seed in seeds])


def test_a_text_model_adds_a_block_and_is_recorded(monkeypatch, read_column, make_source):
    module = SimpleNamespace(
        SentenceTransformer=FakeSentenceEncoder, __spec__=ModuleSpec("fake", None)
    )
    monkeypatch.setitem(sys.modules, "sentence_transformers", module)
    monkeypatch.setattr(sentences, "_load_model", sentences._load_model.__wrapped__)
    graph = read_column(NAMES, text_model="hub/small")
    encoding = round_trip_json(graph.encoding)
    assert encoding.blocks[0] == Block("vector", 4)
    assert encoding.columns[0].model == "hub/small"
    expected = [*FakeSentenceEncoder("small").encode(NAMES[:-1]), [0] * 4]
    np.testing.assert_array_equal(graph.x.toarray()[:, :4], expected)

    def encode_with_model(model):
        new_nodes = make_source(pd.DataFrame({"value": NAMES}), text_model=model)
        return next(new_nodes.stream_nodes(encoding, encoding.width)).x.toarray()

    np.testing.assert_array_equal(encode_with_model(""), graph.x.toarray())
    np.testing.assert_array_equal(encode_with_model("moved/small"), graph.x.toarray())
    for model, message in [("hub/other", "is not the one"), ("absent", "can't be loaded")]:
        with pytest.raises(InputError, match=message):
            encode_with_model(model)
