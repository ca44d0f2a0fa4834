"""Where orders are carried out: in this process, in local processes, or on a Ray cluster."""

import psutil
from loky import cpu_count

from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.run.workers.base import InProcess, Lost, Workers
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.train.device import benefits_from_accelerator

__all__ = ["Lost", "Workers", "start_workers", "with_workers_for"]

_MOST_UNASKED, _LEAST_SECONDS = 4, 20.0
_BYTES_EACH = 2e9


def with_workers_for(problem: Problem, settings: SearchSettings, isolate_by_default: bool) -> SearchSettings:
    """A table's networks train no faster on several cores than on one, so each core gets a worker unless told."""
    is_open = "workers" not in settings.model_fields_set and _isolates(settings, isolate_by_default)
    # That excludes a table with files: by now its first worker is ready, and new ones would be late.
    is_small = problem.kind == "flat" and not benefits_from_accelerator(problem)
    if not (is_open and is_small and (settings.time or 0) >= _LEAST_SECONDS) or settings.ray:
        return settings
    count = min(cpu_count(), _MOST_UNASKED, int(psutil.virtual_memory().available // _BYTES_EACH))
    return settings.model_copy(update={"workers": max(1, count)})


def _isolates(settings: SearchSettings, by_default: bool) -> bool:
    return by_default if settings.isolate is None else settings.isolate


def start_workers(settings: SearchSettings, isolate_by_default: bool) -> Workers:
    if settings.ray:
        from deepswarm_tf.run.workers.cluster import RayWorkers

        return RayWorkers(settings.ray, settings.workers)
    if settings.workers > 1 or _isolates(settings, isolate_by_default):
        from deepswarm_tf.run.workers.local import LocalWorkers

        return LocalWorkers(settings.workers)
    return InProcess()
