import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.model_builder import create_model
from torch_geometric.graphgym.train import GraphGymDataModule, train

from s3gcl_plugin.datasets.cleaning import clean_graph
from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graphgym.components.gcn import GCNNetwork
from s3gcl_plugin.graphgym.components.gsr import build_transform
from s3gcl_plugin.graphgym.data.graphs import apply_transform, build_run_graph, set_dimensions
from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.results import SUMMARY_FILE
from s3gcl_plugin.pipeline.config import BUNDLED_DIRECTORY

FAST_SETTINGS = {"gsr.steps": 2, "gsr.queue_size": 16, "dataset.split_mode": "random"}
REFINEMENT_SETTINGS = FAST_SETTINGS | {
    "dataset.transform": "gsr",
    "gsr.add_ratio": 0.5,
    "gsr.remove_ratio": 0.1,
}
CONFIGS = sorted(
    str(path.relative_to(BUNDLED_DIRECTORY)) for path in BUNDLED_DIRECTORY.rglob("gsr_*.yaml")
)


@pytest.fixture
def fine_tuning(tiny):
    load_config("gsr_cora", tiny | FAST_SETTINGS)
    graph, _ = apply_transform(build_run_graph(load_source(), 0))
    set_dimensions([[graph]])
    return graph, GCNNetwork(16, 1)


@pytest.mark.parametrize("design", ["gcnconv", "sageconv", "gatconv", "s3gcl"])
def test_the_transform_runs_before_any_design(run, stock_config, read_rows, design):
    key = "model.type" if design == "s3gcl" else "gnn.layer_type"
    results = run(REFINEMENT_SETTINGS | {key: design}, stock_config)
    (summary,) = read_rows(results.directory / "0" / SUMMARY_FILE)
    assert summary["edges_added"] == round(0.5 * summary["edges_before"])
    assert summary["edges_removed"] == round(0.1 * summary["edges_before"])
    assert "accuracy" in results.best["test"]


@pytest.mark.parametrize("config", CONFIGS)
def test_every_bundled_config_runs(run, config):
    assert run(FAST_SETTINGS | {"optim.max_epoch": 1}, config).best["test"]["loss"] > 0


def test_repeats_and_other_networks_share_one_cached_refinement(run, tmp_path):
    def get_cache_inodes():
        cache_files = tmp_path.glob("data/gsr_cache/*.safetensors")
        return {path: path.stat().st_ino for path in cache_files}  # a rewrite changes the inode

    run(FAST_SETTINGS, "gsr_cora")
    initial_inodes = get_cache_inodes()
    run(FAST_SETTINGS | {"seed": 5, "gnn.dropout": 0.1}, "gsr_cora", repeat=2)
    assert initial_inodes
    assert get_cache_inodes() == initial_inodes


def test_a_plugin_can_add_a_view(run, registry, read_rows):
    registry.add("gsr_view", "signs", lambda graph: graph.x.sign())
    results = run(
        REFINEMENT_SETTINGS | {"gsr.views": [], "gsr.fixed_views": ["signs"]}, "gsr_default"
    )
    assert read_rows(results.directory / "0" / SUMMARY_FILE)[0]["edges_added"] > 0


def test_fine_tuning_starts_from_the_encoder(fine_tuning):
    graph, network = fine_tuning
    network.prepare(graph)
    assert network.gcn.weights[0].equal(graph.gsr_encoder_weight)
    assert network.gcn.biases[0].equal(graph.gsr_encoder_bias)
    assert graph.gsr_encoder_bias.any()


def test_the_published_arxiv_network_has_batch_norm_in_its_two_hidden_layers():
    load_config("paper/gsr_arxiv")
    modules = GCNNetwork(16, 3).modules()
    norms = [module for module in modules if isinstance(module, torch.nn.BatchNorm1d)]
    assert [norm.num_features for norm in norms] == [256, 256]


def test_checkpoint_weights_take_precedence_over_the_encoder(fine_tuning):
    graph, network = fine_tuning
    network.prepare(graph)
    network.gcn.weights[0].data.fill_(7)
    restored = GCNNetwork(16, 1)
    restored.load_state_dict(network.state_dict())
    restored.prepare(graph)
    assert (restored.gcn.weights[0] == 7).all()


def test_the_gcn_honours_edge_weights(fine_tuning):
    graph, network = fine_tuning
    graph.split = "test"
    graph.edge_weight = torch.zeros(graph.num_edges)
    logits, _ = network.eval()(graph)

    hidden_weight, output_weight = network.gcn.weights
    z_scores = (graph.x[graph.test_mask] - graph.x.mean(0)) / graph.x.std(0, correction=0)
    expected = (z_scores @ hidden_weight + graph.gsr_encoder_bias).relu() @ output_weight
    torch.testing.assert_close(logits, expected)


@pytest.mark.parametrize("sampler", ["neighbor", "random_node"])
def test_fine_tuning_supports_a_sampler(run, sampler):
    results = run(FAST_SETTINGS | {"train.sampler": sampler}, "gsr_cora")
    assert results.best["test"]["accuracy"] > 0.6


@pytest.mark.filterwarnings("ignore")
def test_fine_tuning_works_with_graphgyms_own_functions(tiny, tmp_path):
    load_config("gsr_cora", tiny | FAST_SETTINGS | {"gcn.scaling": "none", "optim.base_lr": 1e-5})
    cfg.accelerator = "cpu"
    cfg.run_dir = str(tmp_path)
    datamodule = GraphGymDataModule()
    model = create_model()
    train(model, datamodule, logger=False, trainer_config={"enable_progress_bar": False})
    initial_weight = datamodule.loaders[0].dataset[0].gsr_encoder_weight
    assert 0 < (model.model.gcn.weights[0] - initial_weight).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"gnn.dim_inner": 17}, "needs gnn.dim_inner 64, not 17"),
        ({"model.type": "gnn"}, "needs model.type gcn, not gnn"),
        ({"gnn.layers_mp": 1}, "gnn.layers_mp of at least 2, not 1"),
        ({"gnn.layer_type": "sageconv"}, "For gnn.layer_type sageconv, set model.type gnn"),
        ({"gsr.remove_ratio": 2}, "gsr.remove_ratio must be"),
        ({"csbm.degree": 0}, "no edges"),
    ],
)
def test_an_invalid_config_fails_before_any_result_is_written(run, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        run(FAST_SETTINGS | overrides, "gsr_cora")
    assert not (tmp_path / "results").exists()


def test_the_loss_is_invariant_to_the_scale_of_weights_and_features(run):
    def compute_test_loss(edge_weight, feature_scale):
        graph = sample_csbm(CSBMOptions(200, 16))
        graph.edge_weight = torch.full((graph.num_edges,), edge_weight)
        graph.x[:, 0] *= feature_scale
        return run(FAST_SETTINGS, "gsr_default", graph=clean_graph(graph)).best["test"]["loss"]

    expected = compute_test_loss(1.0, 1.0)
    assert compute_test_loss(2.0**-10, 2.0**16) == pytest.approx(expected, abs=1e-3)


def test_a_saved_graph_readout_is_fitted_on_the_original_edges(run):
    graph = sample_csbm(CSBMOptions(300, 16, homophily=0.0, mu=60))
    rewiring = {"gsr.add_ratio": 8, "gsr.remove_ratio": 1, "gsr.view_weights": [0, 0, 0, 1]}
    model = run(REFINEMENT_SETTINGS | rewiring, "s3gcl_default", graph=graph).model
    original_graph = Graph(graph.x, graph.edge_index)
    inputs = NodeInputs(original_graph, model.encoder(graph.x))
    predicted = model.predict(inputs).argmax(1)
    assert (predicted == graph.y).float().mean() > 0.95


@pytest.mark.parametrize(("layer_type", "is_ignored"), [("gcnconv", True), ("cheb_low", False)])
def test_added_weight_logs_a_warning_only_if_the_layer_ignores_it(caplog, layer_type, is_ignored):
    settings = {"model.type": "gnn", "gnn.layer_type": layer_type, "gsr.added_weight": 0.5}
    load_config("gsr_default", settings)
    build_transform()
    assert ("gsr.added_weight has no effect" in caplog.text) == is_ignored


def test_self_weight_sets_the_diagonal_of_the_gcn_operator(tiny):
    load_config("gsr_default", tiny | {"gcn.self_weight": 3.0})
    masks = dict.fromkeys(("train_mask", "val_mask", "test_mask"), torch.ones(2, dtype=torch.bool))
    pair = Data(x=torch.eye(2), edge_index=torch.tensor([[0], [1]]), **masks)
    _, operator = GCNNetwork(2, 2).prepare(pair)
    torch.testing.assert_close(operator.to_dense(), torch.tensor([[0.75, 0.25], [0.25, 0.75]]))
