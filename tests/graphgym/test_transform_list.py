import json
import logging

import pytest
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.data.graphs import apply_transform, build_run_graph
from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.data.split_datasets import build_run_datasets
from s3gcl_plugin.graphgym.grid.points import read_grid
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.pipeline.config import find_config_file

SETTINGS = {
    "dataset.transform": ["perturb_edges", "gsr"],
    "perturb.add_ratio": 0.5,
    "gsr.add_ratio": 0.1,
    "gsr.remove_ratio": 0.2,
    "gsr.steps": 2,
}


def transform_graph(settings):
    """Return the set of undirected edges after `dataset.transform`, and the statistics."""
    load_config("gsr_default", settings)
    graph, statistics = apply_transform(build_run_graph(load_source(), 0))
    return set(map(frozenset, graph.edge_index.T.tolist())), statistics


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (["perturb_edges", "gsr"], "perturb_edges,gsr"),
        (("gsr",), "gsr"),
        ("[perturb_edges, gsr]", "perturb_edges,gsr"),
        ("['perturb_edges','gsr']", "perturb_edges,gsr"),
        ("perturb_edges,gsr", "perturb_edges,gsr"),
        ([], "none"),
        (None, "none"),
    ],
)
def test_a_list_is_accepted_in_a_file_and_as_an_override(tmp_path, value, expected):
    load_config("gsr_default", ["dataset.transform", value])
    assert cfg.dataset.transform == expected
    path = tmp_path / "config.yaml"
    path.write_text(json.dumps({"dataset": {"transform": value}}))
    load_config(path)
    assert cfg.dataset.transform == expected


def test_an_unknown_step_is_named():
    with pytest.raises(InputError, match=r"'perturb_edge'.*Did you mean 'perturb_edges'"):
        load_config("gsr_default", {"dataset.transform": ["gsr", "perturb_edge"]})


def test_each_step_logs_its_edits_and_the_injected_edges_that_it_removed(tiny, caplog):
    original, _ = transform_graph(tiny | {"dataset.transform": "none"})
    perturbed, _ = transform_graph(tiny | SETTINGS | {"dataset.transform": "perturb_edges"})
    with caplog.at_level(logging.INFO):
        refined, statistics = transform_graph(tiny | SETTINGS)
    injected = perturbed - original
    assert len(injected) == round(0.5 * len(original))
    assert f"perturb_edges: {len(injected)} edges added and 0 removed" in caplog.text
    assert (
        f"gsr: {len(refined - perturbed)} edges added and {len(perturbed - refined)}" in caplog.text
    )
    assert f"removed {len(injected - refined)} of the {len(injected)} edges" in caplog.text
    assert statistics["edges_added"] == len(refined - original)
    assert statistics["edges_removed"] == len(original - refined)
    assert statistics["transform_steps"][1]["edges_injected_removed"] == len(injected - refined) > 0


def test_the_perturbation_follows_the_run_seed_unless_it_has_its_own(tiny):
    settings = tiny | SETTINGS | {"dataset.transform": "perturb_edges"}
    first, _ = transform_graph(settings | {"seed": 1})
    second, _ = transform_graph(settings | {"seed": 2})
    fixed, _ = transform_graph(settings | {"seed": 2, "perturb.seed": 1})
    assert fixed == first != second


def test_a_link_task_applies_every_step(tiny):
    def count_training_edges(transform):
        link_settings = {"dataset.task": "link_pred", "dataset.transform": transform}
        load_config("gsr_default", tiny | SETTINGS | link_settings)
        return build_run_datasets(load_source(), 0)[0][0].num_edges

    expected = 1.5**2 * count_training_edges([])
    assert count_training_edges(["perturb_edges"] * 2) == pytest.approx(expected, abs=4)


def test_the_robustness_grid_varies_the_perturbation_with_and_without_gsr():
    combinations = set()
    for point in read_grid(find_config_file("grids/gsr_robustness", ".txt"), "gsr_default"):
        load_config("gsr_default", point.settings)
        combinations.add((cfg.perturb.add_ratio, cfg.dataset.transform.endswith("gsr")))
    assert len(combinations) == 10
