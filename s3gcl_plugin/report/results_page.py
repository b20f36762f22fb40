"""The page of a GraphGym results directory."""

from pathlib import Path

import torch

from s3gcl_plugin.graphgym.host.config import preserve_config
from s3gcl_plugin.graphgym.host.process_state import preserve_process_state
from s3gcl_plugin.report.experiment import Experiment, read_experiment
from s3gcl_plugin.report.graph_sections import build_graph_sections
from s3gcl_plugin.report.grid import read_grid
from s3gcl_plugin.report.grid_sections import build_grid_sections
from s3gcl_plugin.report.results_sections import (
    build_headline,
    build_settings_section,
    build_training_section,
    build_transform_section,
)
from s3gcl_plugin.report.section import Page, Section


def build_results_page(directory: Path, data_directory: Path | None) -> Page:
    """Return the page of an experiment, of one of its runs, or of a grid."""
    with preserve_config(), preserve_process_state(), torch.no_grad():
        experiment = read_experiment(directory)
        if experiment is not None:
            return _build_experiment_page(experiment, data_directory)
        return _build_grid_page(directory, data_directory)


def _build_experiment_page(experiment: Experiment, data_directory: Path | None) -> Page:
    sections: list[Section] = [build_training_section(experiment)]
    if "edges_before" in experiment.runs[0].summary:
        sections.append(build_transform_section(experiment))
    sections.extend(build_graph_sections(experiment, data_directory))
    sections.append(build_settings_section(experiment))
    subtitle = _describe_experiment(experiment)
    return Page(experiment.name, subtitle, build_headline(experiment), sections)


def _build_grid_page(directory: Path, data_directory: Path | None) -> Page:
    grid = read_grid(directory)
    points = grid.rankings[0].points
    best_page = _build_experiment_page(points[0], data_directory)
    subtitle = f"The best of {len(points)} points on validation. {best_page.subtitle}"
    sections = [*build_grid_sections(grid), *best_page.sections]
    return Page(directory.name, subtitle, best_page.headline, sections)


def _describe_experiment(experiment: Experiment) -> str:
    settings = experiment.settings
    is_synthetic = settings["dataset.format"] == "CSBM"
    dataset_name = "a CSBM graph" if is_synthetic else settings["dataset.name"]
    text = f"Model {settings['model.type']} on {dataset_name}"
    if settings["model.type"] == "s3gcl":
        text += f", with the {settings['s3gcl.readout']} readout"
    if settings.get("probe.cold_start"):
        text += ", evaluated on cold-start nodes"
    if settings["dataset.transform"] != "none":
        text += (
            f", after the transform {settings['dataset.transform']}. The plots that read edges, "
            "and the baselines, use the original graph"
        )
    return f"{text}."
