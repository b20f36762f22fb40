"""Rejecting a grid whose points would differ in name only."""

from collections import defaultdict
from collections.abc import Iterable

from s3gcl_plugin.graphgym.grid.task import Task
from s3gcl_plugin.graphgym.run import unread_keys
from s3gcl_plugin.graphgym.run.experiment import prepare_trial_run


def check_grid_keys_are_read(tasks: list[Task], override_keys: Iterable[str]) -> None:
    """Raise :class:`InputError` for a key of the grid or of the command line that has no effect.

    A key that varies among the points of one network must be read by one of those points. Any
    other key must be read by some point, so one command may configure several networks.
    """
    tasks_by_network = defaultdict(list)
    for task in tasks:
        tasks_by_network[task.settings["model.type"]].append(task)

    constant_keys = set(override_keys).union(*(task.point.settings for task in tasks))
    for network_tasks in tasks_by_network.values():
        varied_keys = _find_varied_keys(network_tasks)
        _check_some_task_reads(varied_keys, network_tasks)
        constant_keys -= varied_keys
    _check_some_task_reads(constant_keys, tasks)


def _find_varied_keys(tasks: list[Task]) -> set[str]:
    values_by_key = defaultdict(set)
    for task in tasks:
        for key, value in task.point.settings.items():
            values_by_key[key].add(repr(value))
    return {key for key, values in values_by_key.items() if len(values) > 1}


def _check_some_task_reads(keys: set[str], tasks: list[Task]) -> None:
    for task in tasks:
        if keys:
            task.apply_config()
            keys = unread_keys.find_unread_at_construction(keys)
    if not keys:
        return

    # Tasks that differ only in the size of a number run the same code, so one represents them.
    representatives = {_describe_code_path(task, keys): task for task in tasks}
    for task in representatives.values():
        task.apply_config()
        keys = unread_keys.find_unread_in_steps(keys, prepare_trial_run)
    if keys:
        model_types = {task.settings["model.type"] for task in tasks}
        raise unread_keys.build_unread_keys_error(keys, model_types)


def _describe_code_path(task: Task, ignored_keys: set[str]) -> tuple[str | bool, ...]:
    values = [value for key, value in task.settings.items() if key not in ignored_keys]
    return tuple(value if isinstance(value, str) else bool(value) for value in values)
