from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from torch.utils._python_dispatch import TorchDispatchMode

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph import knn
from s3gcl_plugin.methods.s3gcl import S3GCL, S3GCLOptions
from s3gcl_plugin.methods.s3gcl.defaults import choose_alpha, choose_batch_size
from s3gcl_plugin.pipeline.settings import read_settings
from s3gcl_plugin.tensors import memory
from tests.graphs import SEEDS, make_irregular_graph

SMALL = S3GCLOptions(hidden_channels=16, out_channels=8, skip_channels=4, rank=4, precision="fp32")


def prepare_model(data, **changes):
    torch.manual_seed(0)
    method = S3GCL(data.num_features, replace(SMALL, **changes))
    method.prepare(data)
    return method


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("propagation", ["once", "each_step", "after_mlp"])
def test_every_weight_gets_a_gradient_on_irregular_graphs(seed, propagation):
    data = make_irregular_graph(seed)
    scaling = ("auto", "tfidf", "none")[seed % 3]
    method = prepare_model(
        data, propagation=propagation, scaling=scaling, self_positive=seed % 2 == 0
    )
    for nodes in (None, torch.arange(8)):
        method.zero_grad()
        method.loss(data, nodes).value.backward()
        for name, weight in method.named_parameters():
            if name.startswith("encoder.output"):  # it is solved
                continue
            assert weight.grad.isfinite().all(), name
            # Without edges a filter only rescales, which BatchNorm undoes.
            has_no_effect = "filter" in name and not data.num_edges
            assert has_no_effect or weight.grad.abs().max() > 1e-6, name
    assert method.eval().embed(data).isfinite().all()


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0])
def test_the_last_layer_is_the_ridge_regression_to_the_positives(alpha):
    data = sample_csbm(CSBMOptions(90, 8))
    method = prepare_model(data, alpha=alpha, ridge=0.1, positive_hops=1).eval()
    inputs = method.prepared.inputs
    low = F.normalize(method.low(inputs.low_rank, data, inputs.operator))
    high = F.normalize(method.high(inputs.low_rank, data, inputs.operator))
    structural = inputs.positives.structural.step.to_dense()
    semantic = inputs.positives.semantic.step.to_dense()
    attraction = alpha * structural @ low + (1 - alpha) * semantic @ high
    targets = F.normalize(attraction - attraction.mean(0)).detach()

    hidden = method.encoder.compute_hidden(inputs.scaled).detach()
    mean_variance = float(hidden.var(0, correction=0).mean())
    expected = Ridge(0.1 * mean_variance * 90).fit(hidden, targets).predict(hidden)
    actual = method.encoder.compute_full_pass(inputs.scaled).detach().numpy()
    assert actual == pytest.approx(expected, abs=1e-4)


def test_evaluation_during_training_changes_no_later_weight(run):
    run({"train.eval_period": 1})
    directory = run({"train.eval_period": 6}).directory
    first_path = next(directory.parent.glob("earlier/*/0/ckpt/5.ckpt"))
    first = torch.load(first_path)["state_dict"]
    second = torch.load(directory / "0/ckpt/5.ckpt")["state_dict"]
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_keywords_override_the_options_object():
    method = S3GCL(8, SMALL, out_channels=6, low_filter="cheb_low_free")
    assert method.options.low_filter == "cheb_low_free"
    assert len(method.low.filter.coefficients) == SMALL.order + 1
    assert repr(method) == "S3GCL(8, hidden_channels=16, out_channels=6, skip_channels=4)"


def test_fit_rejects_another_feature_count():
    with pytest.raises(InputError, match="in_channels is 8, but x has 6 columns"):
        S3GCL(8).fit(make_irregular_graph(5))


def test_fit_defaults_to_the_default_config():
    settings = read_settings("s3gcl_default")
    assert S3GCL.default_optim == settings.optim
    assert S3GCL.default_max_steps == settings.s3gcl.max_steps


@pytest.mark.parametrize(("epochs", "expected"), [(None, 4), (5, 5)])
def test_only_the_default_epochs_are_limited_to_the_default_steps(epochs, expected):
    data = sample_csbm(CSBMOptions(90, 8))
    reports = []
    S3GCL(8, SMALL, batch_size=10).fit(
        data, epochs=epochs, on_epoch=lambda *row: reports.append(row)
    )
    assert len(reports) == expected


def test_a_released_checkpoint_loads_into_the_projection_head():
    trained = prepare_model(make_irregular_graph(5))
    state = torch.nn.Sequential(trained).state_dict()
    state["0.stand_in.weight"] = state.pop("0.projection_head.weight")
    loaded = torch.nn.Sequential(S3GCL(6, SMALL))
    loaded.load_state_dict(state)
    assert loaded[0].projection_head.weight.equal(trained.projection_head.weight)
    assert "0.stand_in.weight" in state


def test_a_loaded_last_layer_is_not_solved_again():
    data = make_irregular_graph(5)
    trained = prepare_model(data).eval()
    loaded = prepare_model(make_irregular_graph(6))
    loaded.load_state_dict(trained.state_dict())
    assert loaded.eval()(data.x).equal(trained(data.x))


def test_weights_that_are_saved_in_training_mode_are_solved():
    data = sample_csbm(CSBMOptions(90, 8))
    method = prepare_model(data)
    loaded = S3GCL(8, SMALL)
    method.loss(data)
    loaded.load_state_dict(method.state_dict())
    assert method.training
    torch.testing.assert_close(loaded.eval().embed(data), method.eval().embed(data))


def test_automatic_widths_and_hops_depend_on_the_feature_count():
    few, many = (S3GCLOptions().resolve_sizes(count) for count in (3, 5000))
    assert (few.hidden_channels, few.out_channels, few.readout_hops) == (64, 32, 6)
    assert (many.hidden_channels, many.out_channels, many.readout_hops) == (1024, 256, 2)
    assert S3GCLOptions(out_channels=7).resolve_sizes(3).out_channels == 7


def test_the_skip_part_keeps_all_features_with_a_flat_spectrum():
    data = sample_csbm(CSBMOptions(2000, 2000))
    loaded = S3GCL(2000, replace(SMALL, skip_channels=None))
    loaded.load_state_dict(prepare_model(data, skip_channels=None).state_dict())
    assert loaded.parts[1] == 2000
    data.x = data.x + data.x[:, :1]
    assert prepare_model(data, skip_channels=None).parts[1] == 256


def test_propagating_once_is_exact():
    data = make_irregular_graph(6)
    once = prepare_model(data, propagation="once", input_dropout=0.0)
    each_step = prepare_model(data, propagation="each_step", input_dropout=0.0)
    assert once.prepared.low_components is once.prepared.high_components
    torch.testing.assert_close(once.loss(data).value, each_step.loss(data).value)


def test_a_batch_of_all_nodes_estimates_the_full_loss():
    data = sample_csbm(CSBMOptions(400, 8))
    method = prepare_model(data).eval()
    batches = torch.stack([method.loss(data, torch.arange(400)).value for _ in range(200)])
    assert batches.mean().item() == pytest.approx(method.loss(data).value.item(), abs=2e-3)


def test_memory_mapped_rows_give_the_same_loss(monkeypatch):
    data = make_irregular_graph(6)
    nodes = torch.arange(8)
    expected = prepare_model(data).loss(data, nodes).value
    monkeypatch.setattr(memory, "MAX_RESIDENT_BYTES", 0)
    method = prepare_model(data)
    assert not method.prepared.low_components.untyped_storage().resizable()  # numpy's map owns it
    assert method.loss(data, nodes).value.equal(expected)


@pytest.mark.parametrize("scaling", ["standard", "tfidf"])
def test_an_embedding_does_not_depend_on_the_other_rows(scaling):
    data = make_irregular_graph(5)
    method = prepare_model(data, scaling=scaling)
    method.loss(data)
    encoder = method.encoder.eval()
    torch.testing.assert_close(torch.cat([encoder(row[None]) for row in data.x]), encoder(data.x))


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.max_numel = 0
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.names.add(function.overloadpacket.__name__)
        self.max_numel = max(self.max_numel, result.numel() if torch.is_tensor(result) else 0)
        return result


@pytest.mark.parametrize("nodes", [None, torch.arange(1024)])
def test_a_step_allocates_no_square_tensor_and_does_not_synchronize(nodes):
    data = sample_csbm(CSBMOptions(3000, 8))
    method = prepare_model(data)
    with OperatorRecorder() as recorder:
        method.loss(data, nodes).value.backward()
    assert recorder.max_numel <= 3000 * SMALL.negatives
    assert not recorder.names & {"_local_scalar_dense", "nonzero", "repeat_interleave"}


def test_automatic_alpha_and_batch_size_depend_on_the_graph():
    assert [choose_alpha(homophily) for homophily in (-0.5, 0.1, 0.9, None)] == [0, 0.2, 0.8, 0.8]
    assert [choose_batch_size(None, nodes) for nodes in (3000, 10**6)] == [0, 2048]


def test_insufficient_memory_names_the_option():
    data = sample_csbm(CSBMOptions(300_000, 1, degree=0))
    with pytest.raises(InputError, match=r"GiB.*s3gcl\.batch_size"):
        prepare_model(data, hidden_channels=10**6, batch_size=0)


def test_only_a_run_in_mini_batches_uses_the_approximate_search(monkeypatch):
    data = sample_csbm(CSBMOptions(100, 8))
    neighbor_counts = []

    def record_search(index, k, x):
        neighbor_counts.append(k)
        return knn.search_exact(index.x, k, x)

    monkeypatch.setattr(knn, "_FAST_MAX_EXACT_ROWS", 50)
    monkeypatch.setattr(knn, "_MAX_EXACT_QUERIES", 0)
    monkeypatch.setattr(knn.InvertedFileIndex, "search", record_search)
    prepare_model(data, k=3)
    prepare_model(data, k=4, batch_size=16)
    assert neighbor_counts == [4 + 1]
