from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation import clustering
from s3gcl_plugin.graphgym import run_config

CLUSTERING = {"clustering.enabled": True}


def test_the_metrics_are_those_of_k_means_on_the_best_embeddings(run):
    graph = sample_csbm(CSBMOptions(200, 16, 0.8))
    outputs = {"output.embeddings": True, "output.predictions": True}
    results = run(CLUSTERING | outputs | {"metric_best": "nmi"}, graph=graph)

    embeddings = pd.read_csv(results.directory / "0/embeddings.csv").filter(like="z_")
    clusters = KMeans(2, n_init=10, random_state=0).fit_predict(embeddings.astype("float32"))
    is_validation = pd.read_csv(results.directory / "0/predictions.csv")["split"].eq("val")
    for split, index in [("val", is_validation.to_numpy()), ("test", slice(None))]:
        partitions = (graph.y.numpy()[index], clusters[index])
        expected_nmi = normalized_mutual_info_score(*partitions)
        expected_ari = adjusted_rand_score(*partitions)
        assert results.best[split]["nmi"] == pytest.approx(expected_nmi, abs=1e-4)
        assert results.best[split]["ari"] == pytest.approx(expected_ari, abs=1e-4)
    assert f"nmi {results.best['test']['nmi']:.2%}" in str(results)


def test_cold_start_nodes_are_clustered_with_their_own_labels(run):
    graph = sample_csbm(CSBMOptions(200, 16, 0.8))
    graph.x = torch.eye(2)[graph.y] + 0.01 * graph.x[:, :2]
    results = run(CLUSTERING | {"model.type": "raw", "probe.cold_start": True}, graph=graph)
    assert results.best["test"]["nmi"] == 1


def test_a_run_that_does_not_ask_for_it_never_clusters(run, monkeypatch):
    monkeypatch.setattr(clustering, "KMeans", Mock(side_effect=AssertionError))
    assert "nmi" not in run({"model.type": "raw"}).best["test"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (CLUSTERING | {"dataset.task": "link_pred"}, "needs dataset.task node"),
        ({"metric_best": "nmi"}, "Unknown metric_best"),
    ],
)
def test_unavailable_clustering_metrics_are_rejected(run, settings, message):
    with pytest.raises(InputError, match=message):
        run(settings)


def test_a_supervised_network_rejects_clustering(tmp_path):
    settings = {"dataset.format": "CSBM", "csbm.num_nodes": 60, "out_dir": tmp_path}
    with pytest.raises(InputError, match=r"clustering\.enabled has no effect"):
        run_config("baselines/gcn", CLUSTERING | settings)
