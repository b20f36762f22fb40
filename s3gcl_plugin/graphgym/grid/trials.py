"""Sampling the points of a grid with Optuna, for `--trials`."""

import json
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.datasets import identify_datasets
from s3gcl_plugin.graphgym.grid.plan import archive_stale_results, select_pending_tasks
from s3gcl_plugin.graphgym.grid.points import (
    Block,
    Choice,
    Point,
    deduplicate_points,
    iterate_points,
    read_blocks,
)
from s3gcl_plugin.graphgym.grid.summary import read_validation_score
from s3gcl_plugin.graphgym.grid.task import Task
from s3gcl_plugin.graphgym.host.process_state import preserve_logger
from s3gcl_plugin.graphgym.run.directories import write_rows

logger = logging.getLogger(__name__)

_TRIALS_FILE = "trials.json"
_MAX_DRAWS_PER_SAMPLER = 10

type _Parameters = dict[str, int]  # `block`, and the index of a choice for each `<block>/<line>`


class Search:
    """The trials of a search, each of which is a distinct point of the grid.

    Optuna's study is rebuilt from the results for each new trial. So it never holds the score of
    an older config or of older data, and an interruption does not change the sequence.

    Args:
        grid_path: The grid file.
        config_name: The prefix of the points' names.
        build_tasks: Validates points, and returns their tasks.

    Attributes:
        covering_tasks: Tasks that together have every value of every line. They are not run.
        tasks: The trials so far, in order.
    """

    def __init__(
        self, grid_path: Path, config_name: str, build_tasks: Callable[[list[Point]], list[Task]]
    ) -> None:
        self._blocks = [list(map(_sort_numbers, block)) for block in read_blocks(grid_path)]
        self._config_name = config_name
        self._build_tasks = build_tasks
        self._distributions = _build_distributions(self._blocks)
        self._invalid_points: list[Point] = []
        self.covering_tasks = build_tasks(deduplicate_points(self._iterate_covering_points()))
        self.tasks: list[Task] = []
        _check_comparable(self.covering_tasks)
        self._trials_path = self.covering_tasks[0].output_directory.with_name(_TRIALS_FILE)

    def restore_tasks(self) -> list[Task]:
        """Read and return the trials of earlier commands that are still points of the grid."""
        lines = self._trials_path.read_bytes().splitlines() if self._trials_path.exists() else []
        try:
            records = [json.loads(line)["values"] for line in lines]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._trials_path} is truncated or corrupt: {error!r}.") from error
        for parameters in filter(None, map(self._find_parameters, records)):
            self._add_trial(self._build_point(parameters))
        return self.tasks

    def sample_tasks(self, trial_count: int) -> Iterator[Task]:
        """Add trials until there are `trial_count`, and yield those that have to run."""
        while len(self.tasks) < trial_count:
            point = self._sample_point()
            if point is None:
                logger.info("The grid has only %d valid points.", len(self.tasks))
                return
            new_tasks = self._add_trial(point)
            points = [task.point for task in self.tasks]
            rows = [{"point": point.name, "values": _format_values(point)} for point in points]
            write_rows(self._trials_path, rows)
            archive_stale_results(new_tasks)
            yield from select_pending_tasks(new_tasks)

    def _add_trial(self, point: Point) -> list[Task]:
        """Add and return the task of `point`, or none if its combination of values is invalid."""
        try:
            new_tasks = self._build_tasks([point])
        except InputError as error:
            logger.warning("%s is invalid, and is no trial. %s", point.name, error.__cause__)
            self._invalid_points.append(point)
            return []
        self.tasks += new_tasks
        return new_tasks

    def _sample_point(self) -> Point | None:
        """Return a point that is not yet a trial, or `None` if there is none."""
        history = [(task.point, read_validation_score(task)) for task in self.tasks]
        history += [(point, None) for point in self._invalid_points]
        visited_names = {point.name.lower() for point, _ in history}
        with preserve_logger(logging.getLogger("optuna")):
            optuna.logging.set_verbosity(logging.WARNING)
            study = optuna.create_study(direction="maximize")
            study.add_trials([self._create_trial(point, score) for point, score in history])
            seed = self.covering_tasks[0].settings["seed"] + len(history)
            candidates = self._iterate_candidates(study, seed)
            new_points = (point for point in candidates if point.name.lower() not in visited_names)
            return next(new_points, None)

    def _iterate_candidates(self, study: optuna.Study, seed: int) -> Iterator[Point]:
        """Yield TPE's suggestions, then random points, and then every point."""
        for sampler_class in (optuna.samplers.TPESampler, optuna.samplers.RandomSampler):
            study.sampler = sampler_class(seed=seed)
            for _ in range(_MAX_DRAWS_PER_SAMPLER):
                yield self._build_point(study.ask(self._distributions).params)
        yield from iterate_points(self._blocks, self._config_name)

    def _iterate_covering_points(self) -> Iterator[Point]:
        """Yield a point for each value of each line, with the first value of the other lines."""
        for block in self._blocks:
            first_choices = [line[:1] for line in block]
            for index, line in enumerate(block):
                varied_block = [*first_choices[:index], line, *first_choices[index + 1 :]]
                yield from iterate_points([varied_block], self._config_name)

    def _create_trial(self, point: Point, score: float | None) -> FrozenTrial:
        """A running or failed point has no score. As a pruned trial, TPE ranks it last."""
        parameters = self._find_parameters(_format_values(point))
        distributions = {name: self._distributions[name] for name in parameters}
        has_score = score is not None and math.isfinite(score)
        return optuna.create_trial(
            state=TrialState.COMPLETE if has_score else TrialState.PRUNED,
            value=score if has_score else None,
            params=parameters,
            distributions=distributions,
        )

    def _build_point(self, parameters: _Parameters) -> Point:
        block_index = parameters["block"]
        lines = enumerate(self._blocks[block_index])
        choices = tuple(line[parameters[f"{block_index}/{index}"]] for index, line in lines)
        return Point.from_choices(self._config_name, choices)

    def _find_parameters(self, values: dict[str, str]) -> _Parameters:
        """Return the parameters of the point with `values`, or none if no block has that point."""
        for block_index, block in enumerate(self._blocks):
            indices = {
                f"{block_index}/{line_index}": choice_index
                for line_index, line in enumerate(block)
                for choice_index, choice in enumerate(line)
                if values.get(choice.key) == repr(choice.value)
            }
            if len(indices) == len(block) == len(values):
                return {"block": block_index, **indices}
        return {}


def _format_values(point: Point) -> dict[str, str]:
    return {key: repr(value) for key, value in point.values.items()}


def _is_numeric(line: list[Choice]) -> bool:
    return all(type(choice.value) in (int, float) for choice in line)


def _sort_numbers(line: list[Choice]) -> list[Choice]:
    return sorted(line, key=lambda choice: choice.value) if _is_numeric(line) else line


def _build_distributions(blocks: list[Block]) -> dict[str, BaseDistribution]:
    """A numeric line is ordinal, so a score also informs the adjacent values."""
    distributions: dict[str, BaseDistribution] = {}
    distributions["block"] = CategoricalDistribution(range(len(blocks)))
    for block_index, block in enumerate(blocks):
        for line_index, line in enumerate(block):
            name = f"{block_index}/{line_index}"
            if _is_numeric(line):
                distributions[name] = IntDistribution(0, len(line) - 1)
            else:
                distributions[name] = CategoricalDistribution(range(len(line)))
    return distributions


def _check_comparable(tasks: list[Task]) -> None:
    """A search over several data sets would converge on the easiest one."""
    configs = [task.settings for task in tasks]
    dataset_names = list(dict.fromkeys(map(str, identify_datasets(configs))))
    if len(dataset_names) > 1:
        raise InputError(
            f"--trials needs one data set, but the grid has {dataset_names[0]} and "
            f"{dataset_names[1]}. Run a search for each, with its own out_dir."
        )
    if len({(settings["metric_best"], settings["metric_agg"]) for settings in configs}) > 1:
        raise InputError("--trials needs one metric_best and one metric_agg for all points.")
