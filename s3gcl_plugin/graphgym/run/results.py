"""Aggregating an experiment's runs, including the test split, which stock GraphGym omits."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from tensorboardX import SummaryWriter
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.utils.agg_runs import agg_dict_list
from torch_geometric.graphgym.utils.io import dict_list_to_tb

from s3gcl_plugin.datasets.splits import SPLITS
from s3gcl_plugin.graphgym.run.directories import read_record, write_rows
from s3gcl_plugin.graphgym.run.logger import Stats
from s3gcl_plugin.graphgym.run.metrics import get_selection_metric
from s3gcl_plugin.pipeline.serving.model import Model

SUMMARY_FILE = "summary.json"
"""The last file that a run writes, so a run that has it is finished."""
_PERCENTAGE_METRICS = ("accuracy", "f1", "auc", "ap", "recall_at_20", "nmi", "ari")
_PRINTED_METRICS = (*_PERCENTAGE_METRICS, "mae", "rmse")


@dataclass(frozen=True)
class Results:
    """The results of an experiment, as :func:`run_config` returns them.

    Printing it gives the summary that the `graphgym` command prints.

    Attributes:
        directory: The output directory, with one subdirectory per seed and the aggregate in `agg`.
        run_count: The number of runs.
        best: For each split (`train`, `val`, `test`), the mean of each metric over the runs, and
            its standard deviation as `<metric>_std`. Each run contributes its best validation
            epoch, or its last epoch if there is no validation split.
        model: The last run's model. It is `None` if the network has no saved form, or if every
            run had already finished.

    Example:
        >>> from pathlib import Path
        >>> from s3gcl_plugin.graphgym import Results
        >>> best = {"val": {"accuracy": 0.9, "accuracy_std": 0.01}}
        >>> print(Results(Path("s3gcl_cora"), run_count=10, best=best))
        s3gcl_cora: 10 runs, at the best validation epoch
          val    accuracy 90.00% +- 1.00%
        Results are in s3gcl_cora
    """

    directory: Path
    run_count: int
    best: dict[str, Stats]
    model: Model | None = field(default=None, repr=False)

    def __str__(self) -> str:
        runs = "1 run" if self.run_count == 1 else f"{self.run_count} runs"
        epoch = "best validation epoch" if "val" in self.best else "last epoch"
        lines = [f"{self.directory.name}: {runs}, at the {epoch}"]
        for split, stats in self.best.items():
            names = [name for name in _PRINTED_METRICS if name in stats] or ["loss"]
            metrics = "   ".join(self._format_metric(name, stats) for name in names)
            lines.append(f"  {split:<5}  {metrics}")
        lines.append(f"Results are in {self.directory}")
        return "\n".join(lines)

    def _format_metric(self, name: str, stats: Stats) -> str:
        format_spec = ".2%" if name in _PERCENTAGE_METRICS else ".4f"
        text = f"{name} {stats[name]:{format_spec}}"
        if self.run_count > 1:
            deviation = stats[f"{name}_std"]
            text += f" +- {deviation:{format_spec}}"
        return text


def read_rows(run_directory: Path) -> dict[str, list[Stats]]:
    """Return the rows of each split that a run logged. A repeated epoch keeps its last row."""
    rows_by_split = {}
    for split in SPLITS:
        path = run_directory / split / "stats.json"
        lines = path.read_bytes().splitlines() if path.exists() else []
        rows_by_epoch = {row["epoch"]: row for row in map(json.loads, lines)}
        if rows_by_epoch:
            rows_by_split[split] = list(rows_by_epoch.values())
    return rows_by_split


def find_best_epoch(rows_by_split: dict[str, list[Stats]]) -> int | None:
    """Return the best validation epoch, or else the last epoch, or `None` if there are no rows."""
    if "val" not in rows_by_split:
        return max((rows[-1]["epoch"] for rows in rows_by_split.values()), default=None)

    candidates = rows_by_split["val"]
    metric, sign = get_selection_metric(cfg, candidates[0])
    tested_epochs = {row["epoch"] for row in rows_by_split.get("test", [])}
    if len(tested_epochs) > 1:  # a loop that tests periodically has no test row for other epochs
        candidates = [row for row in candidates if row["epoch"] in tested_epochs] or candidates
    best_row = max(candidates, key=lambda row: sign * row[metric])
    return best_row["epoch"]


def get_row_at_epoch(rows: list[Stats], epoch: int) -> Stats:
    """Return the row of `epoch`, or else the last row: a custom loop may test only at its end."""
    return next((row for row in rows if row["epoch"] == epoch), rows[-1])


def aggregate_runs(output_directory: Path, run_directories: list[Path]) -> dict[str, Stats]:
    """Write `agg/<split>/{stats,best}.json` from finished runs, and return each `best.json`."""
    best_epochs = [read_record(path / SUMMARY_FILE)["best_epoch"] for path in run_directories]
    runs = [read_rows(path) for path in run_directories]
    best_stats = {}
    for split in SPLITS:
        if not all(split in run for run in runs):
            continue
        rows_by_run = [run[split] for run in runs]
        best_rows = list(map(get_row_at_epoch, rows_by_run, best_epochs, strict=True))
        best_stats[split] = _average_rows(best_rows)
        is_tested_once = split == "test" and all(len(rows) == 1 for rows in rows_by_run)
        epoch_rows = [best_stats[split]] if is_tested_once else _average_by_epoch(rows_by_run)

        split_directory = output_directory / "agg" / split
        write_rows(split_directory / "stats.json", epoch_rows)
        write_rows(split_directory / "best.json", [best_stats[split]])
        if cfg.tensorboard_agg:
            with SummaryWriter(str(split_directory)) as writer:
                dict_list_to_tb(epoch_rows, writer)
    return best_stats


def _average_by_epoch(rows_by_run: list[list[Stats]]) -> list[Stats]:
    rows_by_epoch = defaultdict(list)
    for row in chain.from_iterable(rows_by_run):
        rows_by_epoch[row["epoch"]].append(row)
    return [_average_rows(rows_by_epoch[epoch]) for epoch in sorted(rows_by_epoch)]


def _average_rows(rows: list[Stats]) -> Stats:
    """Average the metrics that every row has. S3GCL's runs may differ in their loss terms."""
    common_keys = [key for key in rows[0] if all(key in row for row in rows)]
    means = agg_dict_list([{key: row[key] for key in common_keys} for row in rows])
    return {key: mean if key == "epoch" else float(mean) for key, mean in means.items()}
