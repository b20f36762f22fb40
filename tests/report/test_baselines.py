import json

import pytest

from s3gcl_plugin.graphgym.run.replay import reload_graph
from s3gcl_plugin.report import baselines


@pytest.mark.parametrize("cold_start", [False, True])
@pytest.mark.parametrize("max_features", [4096, 4])  # projecting 12 features to rank 12 is lossless
def test_baseline_metrics_match_a_run_of_the_baseline(
    create_results, monkeypatch, cold_start, max_features
):
    monkeypatch.setattr(baselines, "MAX_FEATURES", max_features)
    overrides = {
        "model.type": "smoothed",
        "seed": 5,
        "probe.cold_start": cold_start,
        "optim.max_epoch": 1,
    }
    results = create_results(overrides, repeat=2)
    graph = reload_graph(results / "config.yaml", 6)

    metrics = baselines.evaluate_baselines(graph)

    logged_metrics = json.loads((results / "6" / "test" / "stats.json").read_text())
    assert metrics["Smoothed, Â²X"]["test"]["auc"] == pytest.approx(logged_metrics["auc"], abs=1e-4)

    majority_class = graph.y[graph.train_mask].mode().values
    evaluation_graph = graph.get("cold_start_graph", graph)
    test_labels = evaluation_graph.y[evaluation_graph.test_mask]
    expected_accuracy = (test_labels == majority_class).float().mean().item()
    assert metrics["Majority class"]["test"]["accuracy"] == pytest.approx(expected_accuracy)
