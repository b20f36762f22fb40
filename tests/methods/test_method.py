"""The interface that S3GCL and the trained baselines share."""

import copy
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from scipy.sparse import csr_array
from torch import nn
from torch.utils._pytree import tree_leaves
from torch_geometric.data import Data
from torch_geometric.transforms import ToSparseTensor

from s3gcl_plugin.datasets.csbm import CSBM, CSBMOptions, sample_csbm
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.methods import (
    BGRL,
    CCASSG,
    DGI,
    GGD,
    GRACE,
    S3GCL,
    GraphMAE,
    Method,
    SmoothedFeatures,
)

FACTORIES = {
    "s3gcl": partial(S3GCL, 12, hidden_channels=16, out_channels=8, rank=4, precision="fp32"),
    "dgi": partial(DGI, 12, dim_inner=8),
    "grace": partial(GRACE, 12, dim_inner=8, encoder="free", act="prelu"),
    "bgrl": partial(BGRL, 12, dim_inner=8, predictor_channels=8),
    "cca_ssg": partial(CCASSG, 12, dim_inner=8, stage_type="skipsum"),
    "ggd": partial(GGD, 12, dim_inner=8),
    "graphmae": partial(GraphMAE, 12, dim_inner=8),
}


@pytest.fixture(params=FACTORIES)
def build_method(request):
    return FACTORIES[request.param]


@pytest.fixture
def data():
    graph = sample_csbm(CSBMOptions(120, 12, homophily=0.65))
    return Data(x=graph.x, edge_index=graph.edge_index, y=graph.y)


def compute_embeddings(method, data):
    return method(data.x) if isinstance(method, S3GCL) else method(data.x, data.edge_index)


def compute_seeded_loss(method, data):
    torch.manual_seed(0)
    return copy.deepcopy(method).loss(data).value


def assert_same_state(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def list_reachable_tensors(value):
    """Return the tensors in `value`, in its containers and in the attributes of its objects."""
    tensors = []
    for leaf in tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            tensors.append(leaf)
        elif isinstance(leaf, nn.Module) or hasattr(leaf, "__dataclass_fields__"):
            tensors += list_reachable_tensors(vars(leaf))
    return tensors


def test_fit_depends_only_on_its_seed_and_keeps_the_global_generator(build_method, data):
    first = build_method()
    second = build_method().fit(data, epochs=3, seed=1)
    rng_state = torch.get_rng_state()
    assert first.fit(data, epochs=2) is first
    assert not first.training
    assert torch.get_rng_state().equal(rng_state)
    assert not compute_embeddings(first, data).equal(compute_embeddings(second, data))
    torch.manual_seed(5)
    assert_same_state(second.fit(data, epochs=2), first)


def test_fit_without_a_seed_follows_the_global_generator(data):
    method = FACTORIES["s3gcl"]()
    torch.manual_seed(1)
    first = method.fit(data, epochs=1, seed=None)(data.x)
    second = method.fit(data, epochs=1, seed=None)(data.x)
    torch.manual_seed(1)
    assert method.fit(data, epochs=1, seed=None)(data.x).equal(first)
    assert not second.equal(first)


def test_fit_seeds_the_stock_layers_of_a_subclass(data):
    class DenoisingAutoencoder(Method):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Dropout(0.5), nn.Linear(12, 12))

        def embed(self, graph):
            return self.layers(graph.x)

        def loss(self, graph, nodes=None):
            assert not hasattr(graph, "y")
            return (self.embed(graph) - graph.x).square().mean()

    first = DenoisingAutoencoder().fit(data, epochs=2)
    assert_same_state(DenoisingAutoencoder().fit(data, epochs=2), first)


def test_fit_reads_only_the_labels_under_the_training_mask(data, caplog):
    build_model = FACTORIES["s3gcl"]
    unlabeled = build_model().fit(Data(x=data.x, edge_index=data.edge_index), epochs=2)
    assert_same_state(build_model().fit(data, epochs=2), unlabeled)

    data.train_mask = torch.arange(120) < 90
    labeled = build_model().fit(data, epochs=2)
    assert not labeled(data.x).equal(unlabeled(data.x))
    data.y = data.y.where(data.train_mask, 1 - data.y)
    assert_same_state(build_model().fit(data, epochs=2), labeled)

    data.train_mask = data.train_mask[:, None].expand(-1, 10)
    with caplog.at_level(logging.WARNING):
        assert_same_state(build_model().fit(data, epochs=2), unlabeled)
    assert "[120, 10]" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epochs": 0}, "max_epoch"),
        ({"epochs": 2.5}, "integer"),
        ({"seed": 0.5}, "integer"),
        ({"lr": -1}, "base_lr"),
        ({"seed": -1}, "seed"),
    ],
)
def test_fit_rejects_invalid_arguments(data, arguments, message):
    with pytest.raises(InputError, match=message):
        FACTORIES["s3gcl"]().fit(data, **arguments)


def test_an_unknown_option_is_a_type_error(build_method):
    with pytest.raises(TypeError, match="chanels"):
        build_method(chanels=3)


def test_loss_rejects_a_graph_that_was_not_prepared(build_method, data):
    method = build_method()
    with pytest.raises(InputError, match=r"Call prepare\(graph\) first"):
        method.loss(data)
    method.prepare(data)
    changes = [
        {"x": data.x + 1},
        {"x": torch.cat([data.x, data.x])},
        {"edge_index": data.edge_index[:, :20]},
        {"edge_weight": torch.rand(data.num_edges)},
    ]
    for change in changes:
        other = copy.copy(data).update(change)
        with pytest.raises(InputError, match="differ from those that the method was prepared on"):
            method.loss(other)
    method.prepare(other)
    assert method.loss(other).value.isfinite()


def test_loss_accepts_an_equal_graph(build_method, data):
    method = build_method().fit(data, epochs=1)
    reordered = Data(x=data.x.double(), edge_index=data.edge_index.flip(1))
    assert compute_seeded_loss(method, reordered).equal(compute_seeded_loss(method, data))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_to_converts_every_tensor(build_method, data, is_sparse):
    if is_sparse:
        data.x = (data.x > data.x.quantile(0.95)).float()
    method = build_method().fit(data, epochs=1)
    expected = compute_seeded_loss(method, data)

    method.double()
    tensors = list_reachable_tensors(method)
    assert {tensor.dtype for tensor in tensors if tensor.is_floating_point()} == {torch.float64}
    loss = compute_seeded_loss(method, data)
    assert loss.dtype == torch.float64
    assert loss.item() == pytest.approx(expected.item(), rel=0.02)
    assert data.x.dtype == torch.float32

    method.to("meta")
    assert all(tensor.is_meta for tensor in list_reachable_tensors(method))


def test_torch_sparse_features_give_the_dense_result(build_method, data):
    expected = compute_embeddings(build_method().fit(data, epochs=1), data)
    data.x = data.x.to_sparse()
    assert compute_embeddings(build_method().fit(data, epochs=1), data).equal(expected)


def test_a_double_precision_method_fits(build_method, data):
    data.x = data.x.double()
    method = build_method().double().fit(data, epochs=2)
    assert {parameter.dtype for parameter in method.parameters()} == {torch.float64}
    assert compute_embeddings(method, data).isfinite().all()


def test_copies_and_state_dicts_give_the_same_embeddings(build_method, data):
    method = build_method().fit(data, epochs=2)
    expected = compute_embeddings(method, data)
    loaded = build_method()
    loaded.load_state_dict(method.state_dict())
    assert compute_embeddings(loaded.eval(), data).equal(expected)
    for duplicate in copy.deepcopy(method), pickle.loads(pickle.dumps(method)):
        assert compute_embeddings(duplicate, data).equal(expected)
        assert compute_seeded_loss(duplicate, data).equal(compute_seeded_loss(method, data))
        duplicate.fit(data, epochs=1, seed=1)
        duplicate.load_state_dict(method.state_dict())
        assert_same_state(duplicate, method)


def test_fit_does_not_reseed_the_global_generator_of_another_thread(build_method, data):
    method = build_method()
    torch.manual_seed(7)
    expected = [torch.rand(1), torch.rand(1), torch.rand(1)]
    torch.manual_seed(7)
    samples = []
    with ThreadPoolExecutor(1) as pool:

        def sample_in_other_thread(*_):
            samples.append(pool.submit(torch.rand, 1).result())

        method.fit(data, epochs=2, on_epoch=sample_in_other_thread)
        sample_in_other_thread()
    assert samples == expected


def test_concurrent_fits_with_stock_layers_match_serial_fits(data):
    class DropoutFilter(nn.Dropout):
        def forward(self, x, edge_index, edge_weight):
            return super().forward(x)

    def fit_model(model, seed):
        return model.fit(data, epochs=5, seed=seed)

    models = [FACTORIES["s3gcl"](low_filter=lambda _: DropoutFilter()) for _ in range(2)]
    expected = [fit_model(copy.deepcopy(model), seed) for seed, model in enumerate(models)]
    rng_state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        actual = list(pool.map(fit_model, models, range(2)))
    assert torch.get_rng_state().equal(rng_state)
    for concurrent, serial in zip(actual, expected, strict=True):
        assert_same_state(concurrent, serial)


@pytest.mark.parametrize("build_method", [*FACTORIES.values(), partial(SmoothedFeatures, 12)])
def test_forward_takes_the_features_that_fit_takes_and_checks_their_width(build_method, data):
    method = build_method().fit(data, epochs=1)
    x = data.x
    expected = compute_embeddings(method, data)
    for features in x.double(), x.numpy(), csr_array(x.numpy()), x.to_sparse():
        data.x = features
        torch.testing.assert_close(compute_embeddings(method, data), expected)
    data.x = x[:, :1]
    with pytest.raises(InputError, match="in_channels is 12, but x has 1 columns"):
        compute_embeddings(method, data)


def test_edges_that_are_only_in_adj_t_are_rejected(build_method, data):
    data = ToSparseTensor(layout=torch.sparse_coo)(data)
    method = build_method()
    for function in method.fit, method.prepare:
        with pytest.raises(InputError, match="adj_t, but no edge_index"):
            function(data)


def test_forward_rejects_invalid_edges(data):
    method = FACTORIES["dgi"]()
    adj_t = ToSparseTensor(layout=torch.sparse_coo)(data).adj_t
    cases = [
        (adj_t, "sparse"),
        (data.edge_index + 120, "120 nodes"),
        (data.edge_index / 2, "non-integer"),
    ]
    for edge_index, message in cases:
        with pytest.raises(InputError, match=message):
            method(data.x, edge_index)


def test_fit_rejects_a_dataset():
    with pytest.raises(TypeError, match=r"dataset\[0\]"):
        FACTORIES["s3gcl"]().fit(CSBM(num_nodes=20, num_features=12))


def test_a_filter_must_be_a_factory_and_not_a_module():
    with pytest.raises(TypeError, match="low_filter must be a name or a function"):
        FACTORIES["s3gcl"](low_filter=nn.Identity())


def test_the_representation_of_binary_labels_does_not_change_the_fit(data):
    build_model = FACTORIES["s3gcl"]
    data.y = torch.arange(120) % 2  # independent of the edges, so alpha is not its default
    data.train_mask = torch.arange(120) < 90
    expected = build_model().fit(data, epochs=1)
    for change in (
        {"y": data.y.float()},
        {"y": data.y.numpy()},
        {"train_mask": data.train_mask[:, None]},
    ):
        other = copy.copy(data).update(change)
        assert_same_state(build_model().fit(other, epochs=1), expected)


def test_a_method_is_fp32_under_another_default_dtype(build_method, data):
    torch.set_default_dtype(torch.float64)
    try:
        z = compute_embeddings(build_method().fit(data, epochs=1), data)
    finally:
        torch.set_default_dtype(torch.float32)
    assert z.dtype == torch.float32
