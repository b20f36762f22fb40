"""An experiment: one run of a config for each seed, and the aggregate of the runs."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.components.link_probe import get_known_edges
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.data import graphs
from s3gcl_plugin.graphgym.data.fingerprint import compute_fingerprint
from s3gcl_plugin.graphgym.data.sources import Source, get_custom_loaders, load_source
from s3gcl_plugin.graphgym.data.split_datasets import build_run_datasets
from s3gcl_plugin.graphgym.host.config import dump_config, load_config, preserve_config
from s3gcl_plugin.graphgym.host.process_state import preserve_process_state
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.run import directories
from s3gcl_plugin.graphgym.run.callbacks import find_resume_checkpoint
from s3gcl_plugin.graphgym.run.custom_loop import run_custom_loop
from s3gcl_plugin.graphgym.run.loaders import build_dataset_loaders, build_node_loaders
from s3gcl_plugin.graphgym.run.log_file import log_to_file
from s3gcl_plugin.graphgym.run.module import TrainingModule, build_model
from s3gcl_plugin.graphgym.run.outputs import check_outputs, write_outputs
from s3gcl_plugin.graphgym.run.results import (
    SUMMARY_FILE,
    Results,
    aggregate_runs,
    find_best_epoch,
    get_row_at_epoch,
    read_rows,
)
from s3gcl_plugin.graphgym.run.samplers import check_samplers
from s3gcl_plugin.graphgym.run.tracking import write_hyperparameters
from s3gcl_plugin.graphgym.run.training import train_model
from s3gcl_plugin.graphgym.run.unread_keys import check_keys_are_read
from s3gcl_plugin.options import check_range
from s3gcl_plugin.pipeline.config import Overrides, parse_overrides
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.storage import lock_path

logger = logging.getLogger(__name__)


@dataclass
class _PreparedRun:
    """A run that is ready to train.

    Attributes:
        module: The network, with its loss and its optimizer.
        loaders: The data loader of each split.
        start_time: The value of `time.perf_counter` when the preparation began.
        input_graph: The graph before `dataset.transform`, which an exported model is built for.
        graph: The graph of a node task, after `dataset.transform`.
        transform_summary: The transform's entries for the summary file.
    """

    module: TrainingModule
    loaders: list[Iterable[Any]]
    start_time: float
    input_graph: Data | None = None
    graph: Data | None = None
    transform_summary: dict[str, Any] = field(default_factory=dict)


def run_config(config: str | Path, overrides: Overrides | None = None, repeat: int = 1) -> Results:
    """Run a GraphGym config in this process, with every installed plugin, and return its results.

    This is the Python equivalent of `graphgym --cfg CONFIG --repeat N KEY VALUE ...`. The results
    are also written to `<out_dir>/<config name>`, and earlier results there are moved to
    `<out_dir>/earlier`.

    GraphGym's global config, the global random generators, torch's thread count, the environment
    variables, the logging setup and the working directory are restored afterwards, also on an
    error. A run uses those globals, so run concurrent configs in processes, not in threads.

    Args:
        config: The path of a YAML file, or the name of a bundled config, such as `s3gcl_cora`.
        overrides: Values that replace those of `config`, by dotted key or as nested mappings.
        repeat: The number of runs. Run `i` uses the seed `seed + i` and split `i`.

    Returns:
        The metrics of each split, averaged over the runs, and the model of the last run.

    Raises:
        InputError: The config or the data is invalid, or the run never reads a key of `overrides`.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from s3gcl_plugin.graphgym import run_config
        >>> overrides = {"csbm.num_nodes": 200, "csbm.num_features": 16, "optim.max_epoch": 2}
        >>> with TemporaryDirectory() as directory:
        ...     results = run_config("s3gcl_csbm", overrides | {"out_dir": directory})
        >>> list(results.best)
        ['train', 'val', 'test']
        >>> results.best["test"]["accuracy"] > 0.5
        True
    """
    with preserve_process_state(), preserve_config():
        config_path = load_config(config, overrides or ())
        check_overrides_are_read(overrides or ())
        return run_experiment(config_path.stem, repeat)


def check_overrides_are_read(overrides: Overrides) -> None:
    """Raise :class:`InputError` if a run of the global config never reads a key of `overrides`."""
    check_keys_are_read(dict(parse_overrides(overrides)), prepare_trial_run)


def prepare_trial_run() -> _PreparedRun:
    """Load the data, and prepare the first run of the global config for a single process."""
    ranks = Ranks()
    _configure_device(ranks)
    with directories.lock_dataset_directory():
        source = _load_with_seed(load_source, cfg.seed, ranks)
    return _prepare_run(source, 0, cfg.seed, ranks)


@preserve_process_state()
def run_experiment(name: str, repeat: int = 1, load: Callable[[], Source] = load_source) -> Results:
    """Run the global config `repeat` times, and write the results to `<out_dir>/<name>`.

    Call `load_config` first. Nothing is written until the data has loaded, every split has passed
    its checks and the first model is built. The caller's process state is restored afterwards,
    but the global config keeps the values that the last run derived.

    Args:
        name: The name of the output directory.
        repeat: The number of runs. Run `i` uses the seed `seed + i` and split `i`.
        load: Returns the data set. It may be a cached `load_source`.
    """
    check_range("repeat", repeat, at_least=1)
    check_samplers()
    ranks = Ranks.from_environment()
    settings = dump_config() | {"devices": ranks.world_size}
    output_directory = Path(cfg.out_dir, name).expanduser()
    is_resuming = directories.should_resume(output_directory)
    if is_resuming:
        changes = directories.describe_config_changes(output_directory, settings)
        if changes:
            raise _build_resume_error(output_directory, "; ".join(changes))
    _configure_device(ranks)

    seeds = range(cfg.seed, cfg.seed + repeat)
    source = _load_with_seed(load, seeds[0], ranks)
    fingerprint = compute_fingerprint(source)
    if is_resuming and directories.has_data_changed(output_directory, fingerprint):
        raise _build_resume_error(output_directory, "the data has changed")
    if cfg.dataset.task == "node":
        for split_index in range(1, repeat):
            graphs.split_graph(source, split_index)  # raises if the split is invalid

    def prepare_run(index: int) -> _PreparedRun:
        run_source = source
        if index > 0 and get_custom_loaders():  # a plugin's loader may depend on the seed
            run_source = _load_with_seed(load, seeds[index], ranks)
        return _prepare_run(run_source, index, seeds[index], ranks)

    run_directories = [output_directory / str(seed) for seed in seeds]
    pending_indices = [
        index
        for index, directory in enumerate(run_directories)
        if not (is_resuming and (directory / SUMMARY_FILE).exists())
    ]
    run = prepare_run(pending_indices[0]) if pending_indices else None
    model = None
    with _open_output_directory(output_directory, settings, fingerprint, ranks) as rank_directory:
        for index in pending_indices:
            cfg.run_dir = str(run_directories[index])
            checkpoint = find_resume_checkpoint() if is_resuming else None
            if run is None:
                run = prepare_run(index)
            run_directory = rank_directory / str(seeds[index])
            _train_run(run, run_directory, ranks, checkpoint, title=f"run {index + 1}/{repeat}")
            model = _save_run(run, run_directory, ranks)
            run = None  # frees its memory before the next run is prepared
        best_stats = aggregate_runs(output_directory, run_directories) if ranks.is_writer else {}
    return Results(output_directory, repeat, best_stats, model)


def _build_resume_error(output_directory: Path, reason: str) -> InputError:
    return InputError(
        f"Can't resume {output_directory}: {reason}. "
        "Undo the change, or set train.auto_resume to False to start again."
    )


def _configure_device(ranks: Ranks) -> None:
    device = ranks.select_device()
    # A plugin's components may read either key.
    cfg.device = str(device)
    cfg.accelerator = device.type
    torch.set_num_threads(cfg.num_threads)


@contextmanager
def _open_output_directory(
    directory: Path, settings: dict[str, Any], fingerprint: str, ranks: Ranks
) -> Iterator[Path]:
    """Yield `directory`, locked and prepared, on rank 0, and a temporary directory on the rest."""
    if ranks.is_writer:
        with lock_path(directory):
            directories.prepare_output_directory(directory, settings, fingerprint)
            yield directory
    else:
        with TemporaryDirectory() as temporary_directory:
            yield Path(temporary_directory)


def _set_seed(seed: int) -> None:
    cfg.seed = seed
    seed_everything(seed)


def _load_with_seed(load: Callable[[], Source], seed: int, ranks: Ranks) -> Source:
    _set_seed(seed)
    with directories.lock_dataset_directory() if ranks.world_size > 1 else nullcontext():
        return load()


def _prepare_run(source: Source, split_index: int, seed: int, ranks: Ranks) -> _PreparedRun:
    _set_seed(seed)
    if cfg.dataset.task == "node":
        return _prepare_node_run(source, split_index, ranks)
    return _prepare_dataset_run(source, split_index, ranks)


def _prepare_node_run(source: Source, split_index: int, ranks: Ranks) -> _PreparedRun:
    start_time = time.perf_counter()
    input_graph = graphs.build_run_graph(source, split_index)
    graph, transform_summary = graphs.apply_transform(input_graph)
    graphs.set_dimensions([[graph]])
    module = build_model()
    check_outputs(module.model, graph)
    if not isinstance(module.model, SelfSupervised):
        if graph.y is None:
            raise InputError(f"model.type {cfg.model.type} needs labels, and the graph has none.")
        if cfg.probe.cold_start:
            raise InputError(f"probe.cold_start needs a probe, and {cfg.model.type} has none.")
    loaders = build_node_loaders(graph, module.model, ranks)
    return _PreparedRun(module, loaders, start_time, input_graph, graph, transform_summary)


def _prepare_dataset_run(source: Source, split_index: int, ranks: Ranks) -> _PreparedRun:
    """Prepare a run of a graph-level or link-level task."""
    start_time = time.perf_counter()
    datasets = build_run_datasets(source, split_index)
    graphs.set_dimensions(datasets)
    module = build_model()
    check_outputs(module.model, None)
    loaders = build_dataset_loaders(datasets, module.model, ranks)
    input_graph = None
    if isinstance(module.model, SelfSupervised):
        train_graph = datasets[0][0]
        input_graph = Data(edge_index=get_known_edges(train_graph))
    return _PreparedRun(module, loaders, start_time, input_graph)


def _train_run(
    run: _PreparedRun, run_directory: Path, ranks: Ranks, checkpoint: str | None, title: str
) -> None:
    cfg.run_dir = str(run_directory)
    run_directory.mkdir(exist_ok=True)
    has_custom_loop = cfg.train.mode != "standard"
    with log_to_file(run_directory / "logging.log", include_root=has_custom_loop):
        logger.debug("%s\nParameters: %s\n%s", run.module, cfg.params, run.transform_summary or "")
        if checkpoint:
            logger.info("Resuming from %s", checkpoint)
        if has_custom_loop:
            run_custom_loop(run.module, run.loaders, checkpoint)
        else:
            train_model(run.module, run.loaders, ranks, checkpoint, title)


def _save_run(run: _PreparedRun, run_directory: Path, ranks: Ranks) -> Model | None:
    """Write the model, the output tables and the summary of a trained run, and return the model."""
    # Lightning moves the weights to the CPU after training, but not the network's graph.
    run.module.to(cfg.device).eval()
    network = run.module.model
    rows_by_split = read_rows(run_directory)
    best_epoch = find_best_epoch(rows_by_split)
    summary = run.transform_summary | {
        "best_epoch": best_epoch,
        "seconds": round(time.perf_counter() - run.start_time, 3),
    }
    model = None
    if isinstance(network, SelfSupervised):
        summary |= network.summarize_method()
        model = network.export(run.input_graph)
    if model is not None:
        model.save(run_directory / "model", overwrite=True)
    if ranks.is_writer:
        write_outputs(network, run.graph, run_directory)
    if best_epoch is not None and (cfg.tensorboard_each_run or cfg.tensorboard_agg):
        best_rows = {
            split: get_row_at_epoch(rows, best_epoch) for split, rows in rows_by_split.items()
        }
        write_hyperparameters(best_rows, run_directory)
    directories.write_rows(run_directory / SUMMARY_FILE, [summary])
    return model
