"""A run leaks no test data, is reproducible from its seed, and has replaceable components."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.datasets.splits import split_randomly
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.serving.model import Model


def sample_split_graph(**options):
    graph = sample_csbm(CSBMOptions(200, 16, **options))
    return split_randomly(graph, (0.6, 0.2, 0.2), 0)


def flip_test_labels(graph):
    flipped = graph.clone()
    flipped.y[flipped.test_mask] ^= 1
    return flipped


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("config", ["s3gcl_csbm", "s3gcl_default"])
def test_test_labels_affect_neither_the_weights_nor_the_best_epoch(run, config):
    graph = sample_split_graph(homophily=0.6)
    first = run(config=config, graph=graph)
    second = run(config=config, graph=flip_test_labels(graph))
    assert_same_weights(first.model, second.model)
    assert first.best["val"]["epoch"] == second.best["val"]["epoch"]
    assert first.best["test"]["accuracy"] == pytest.approx(1 - second.best["test"]["accuracy"])


def test_with_alpha_set_no_label_reaches_the_encoder(run):
    graph = sample_split_graph()
    shuffled = sample_split_graph()
    shuffled.y = shuffled.y[torch.randperm(200)]
    settings = {"s3gcl.alpha": 0.5, "train.eval_period": 100}
    first = run(settings, graph=graph)
    second = run(settings, graph=shuffled)
    assert_same_weights(first.model.encoder, second.model.encoder)


def test_cold_start_never_reads_a_test_node(run):
    graph = sample_split_graph()
    changed = sample_split_graph()
    changed.x[changed.test_mask] += 5
    has_test_endpoint = changed.test_mask[changed.edge_index].any(dim=0)
    changed.edge_index = changed.edge_index[:, ~has_test_endpoint]
    first = run({"probe.cold_start": True}, graph=graph)
    second = run({"probe.cold_start": True}, graph=changed)
    assert_same_weights(first.model, second.model)
    assert first.best["test"]["accuracy"] > 0.7


def test_the_seed_determines_the_result(run):
    model = run({"seed": 1}).model
    same_seed_model = run({"seed": 1}).model
    other_seed_model = run({"seed": 2}).model
    assert_same_weights(model, same_seed_model)
    assert not model.encoder.weight.equal(other_seed_model.encoder.weight)


def test_run_i_uses_split_i_for_any_seed(run, read_rows):
    def compute_validation_losses(first_seed):
        directory = run({"model.type": "raw", "seed": first_seed}, repeat=2).directory
        seeds = (first_seed, first_seed + 1)
        return [read_rows(directory / f"{seed}/val/stats.json")[0]["loss"] for seed in seeds]

    losses = compute_validation_losses(first_seed=7)
    assert losses == compute_validation_losses(first_seed=0)
    assert losses[0] != losses[1]


def test_the_saved_model_gives_the_reported_score(run):
    graph = sample_split_graph()
    results = run({"s3gcl.readout": "mlp"}, graph=graph)
    model = Model.load(results.directory / "0/model")
    inputs = NodeInputs(Graph.from_features(graph.x), model.encoder(graph.x))
    is_correct = model.predict(inputs).argmax(dim=1) == graph.y
    accuracy = is_correct[graph.test_mask].float().mean()
    assert accuracy == pytest.approx(results.best["test"]["accuracy"])


def test_the_graph_readout_predicts_labels_that_depend_on_neighbor_features(run):
    graph = sample_csbm(CSBMOptions(1000, 4, degree=8, mu=0.0))
    source, target = graph.edge_index
    neighbor_sum = torch.zeros(1000).index_add(0, source, graph.x[target, 0])
    graph.y = (neighbor_sum > 0).long()
    mlp_results = run({"s3gcl.readout": "mlp"}, graph=graph)
    graph_results = run({"s3gcl.readout": "graph"}, graph=graph)
    assert mlp_results.best["test"]["auc"] < 0.65
    assert graph_results.best["test"]["auc"] > 0.95


def test_a_graph_without_labels_trains_and_is_saved(run):
    graph = sample_split_graph()
    graph.y = None
    results = run(config="s3gcl_default", graph=graph)
    assert list(results.best) == ["train"]
    assert Model.load(results.directory / "0/model").head is None


@pytest.mark.parametrize(
    "settings",
    [
        {"s3gcl.loss": "cross_pass_plain"},
        {"s3gcl.low_filter": "gcnconv"},
        {"s3gcl.high_filter": "cheb_high_free"},
        {"s3gcl.propagation": "after_mlp"},
        {"s3gcl.batch_size": 64},
    ],
)
def test_a_config_replaces_components(run, settings):
    default_results = run()
    results = run(settings)
    assert not default_results.model.encoder.weight.equal(results.model.encoder.weight)
    assert results.best["test"]["accuracy"] > 0.7


def test_tensorboard_gets_losses_scores_and_filters(run):
    directory = run({"tensorboard_each_run": True, "tensorboard_agg": True}).directory

    def read_scalar_tags(path):
        return set(EventAccumulator(str(directory / path)).Reload().Tags()["scalars"])

    assert {"loss", "loss_low", "filter_low/gain_at_0.0"} <= read_scalar_tags("0/train")
    for path in ("0/val", "0/test", "agg/test"):
        assert {"accuracy", "f1", "auc"} <= read_scalar_tags(path)


def test_a_nan_loss_stops_the_run(run, tmp_path):
    with pytest.raises(InputError, match="became NaN"):
        run({"optim.base_lr": 1e30, "optim.optimizer": "sgd", "optim.weight_decay": 1e9})
    assert not list(tmp_path.rglob("best.json"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("config", "batch_size"), [("s3gcl_csbm", 0), ("s3gcl_default", 64), ("gsr_default", 0)]
)
def test_an_available_gpu_is_used(run, config, batch_size):
    torch.cuda.reset_peak_memory_stats()
    settings = {"s3gcl.batch_size": batch_size, "s3gcl.precision": "auto", "optim.max_epoch": 30}
    results = run(settings, config)
    assert torch.cuda.max_memory_allocated() > 0
    assert results.best["test"]["accuracy"] > 0.7


def test_a_binary_task_rejects_three_classes(run):
    graph = sample_split_graph()
    graph.y[::3] = 2
    with pytest.raises(InputError, match="There are 3 classes"):
        run({"dataset.task_type": "classification_binary"}, graph=graph)


def test_debug_and_info_records_do_not_reach_the_root_logger(run, caplog):
    assert "loss" in (run().directory / "0/logging.log").read_text()
    assert [record for record in caplog.records if record.levelname in ("DEBUG", "INFO")] == []


@pytest.mark.parametrize(("batch_size", "epochs"), [(50, 2), (0, 6)])
def test_max_steps_shortens_only_a_run_of_mini_batches(run, read_rows, batch_size, epochs):
    directory = run({"s3gcl.batch_size": batch_size, "s3gcl.max_steps": 5}, repeat=2).directory
    for split in "train", "val":
        assert read_rows(directory / "1" / split / "stats.json")[-1]["epoch"] == epochs - 1


def test_runs_with_different_loss_terms_are_aggregated(run, monkeypatch):
    alphas = iter([0.5, 0.0])
    monkeypatch.setattr("s3gcl_plugin.methods.s3gcl.method.choose_alpha", lambda _: next(alphas))
    train = run(repeat=2).best["train"]
    assert "loss_high" in train
    assert "loss_low" not in train


@pytest.mark.parametrize("settings", [{}, {"model.type": "dgi"}, {"probe.cold_start": True}])
def test_the_stacking_ensemble_scores_any_method_and_reads_no_test_label(run, settings):
    graph = sample_split_graph(homophily=0.9)
    settings = settings | {"probe.head": "blend", "dataset.split_mode": "standard"}
    auc = run(settings, graph=graph).best["test"]["auc"]
    flipped_auc = run(settings, graph=flip_test_labels(graph)).best["test"]["auc"]
    assert auc == pytest.approx(1 - flipped_auc, abs=1e-3)
    assert auc > (0.8 if "probe.cold_start" in settings else 0.97)


def test_a_regression_ensemble_is_saved_with_the_encoder_of_the_best_epoch(run):
    graph = sample_split_graph()
    settings = {"dataset.task_type": "regression"}
    graph.y = 50 + 10 * graph.y + graph.x[:, 0]
    with pytest.raises(InputError, match=r"probe\.head blend"):
        run(settings, graph=graph)
    results = run(settings | {"probe.head": "blend", "s3gcl.readout": "graph"}, graph=graph)
    model = Model.load(results.directory / "0/model")
    train_targets = graph.y.where(graph.train_mask, torch.nan)
    inputs = NodeInputs(Graph(graph.x, graph.edge_index), model.encoder(graph.x), train_targets)
    errors = model.predict(inputs)[:, 0] - graph.y
    test_mae = errors[graph.test_mask].abs().mean()
    assert test_mae == pytest.approx(results.best["test"]["mae"], abs=1e-3)
    assert results.best["test"]["mae"] < 3
