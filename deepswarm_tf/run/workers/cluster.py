"""Workers as Ray actors. Ray places them, and copies the data to each node once."""

import logging
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.jobs import TrainingProgress
from deepswarm_tf.run.workers.pool import Pool, Process, connect_progress
from deepswarm_tf.train.device import keras_sees_gpu
from deepswarm_tf.train.orders import Setup

try:
    import ray
except ImportError:
    raise SettingsError("--ray needs Ray. Install it: pip install ray") from None

_GPU_CHECK_SECONDS = 60


class _Actor:
    def __init__(self, threads: int) -> None:
        os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
        self._progress: deque[TrainingProgress] = deque(maxlen=1)
        connect_progress(self._progress.append)

    def pop_progress(self) -> list[TrainingProgress]:
        return [self._progress.pop()] if self._progress else []

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)


class _RayProcess:
    def __init__(self, cpus: float, gpus: float) -> None:
        actor: Any = ray.remote(_Actor)
        # The second thread answers `pop_progress` while the first trains.
        options = {"num_cpus": cpus, "num_gpus": gpus, "scheduling_strategy": "SPREAD", "max_concurrency": 2}
        self._actor = actor.options(**options).remote(max(1, int(cpus)))
        self._progress: Future[list[TrainingProgress]] = self._actor.pop_progress.remote().future()

    def receive_progress(self) -> list[TrainingProgress]:
        if not self._progress.done() or self._progress.exception():
            return []
        messages, self._progress = self._progress.result(), self._actor.pop_progress.remote().future()
        return messages

    def call(self, function: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        return self._actor.call.remote(function, *arguments).future()

    def kill(self) -> None:
        ray.kill(self._actor)


class RayWorkers(Pool):
    def __init__(self, address: str, count: int) -> None:
        self._connected_here = not ray.is_initialized()
        if self._connected_here:
            _connect(address)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._gpus = _share("GPU", nodes, count, most=1)
        # Asking for a GPU keeps workers off the nodes that have none, which is a loss if Keras cannot use it.
        if self._gpus and not all(node.get("GPU") for node in nodes) and not _keras_sees_gpu_on_a_node(self._gpus):
            self._gpus = 0
        self._cpus = _share("CPU", [node for node in nodes if node.get("GPU") or not self._gpus], count)
        super().__init__(count)

    def _for_sending(self, setup: Setup) -> Any:
        return ray.put(replace(setup, problem=setup.problem.in_memory()))  # workers get the value

    def close(self) -> None:
        super().close()
        if self._connected_here:
            ray.shutdown()

    def _start(self, place: int) -> Process:
        return _RayProcess(self._cpus, self._gpus)

    def _why_it_died(self, error: BaseException) -> str | None:
        died = isinstance(error, ray.exceptions.RayError) and not isinstance(error, ray.exceptions.RayTaskError)
        return f"the worker or its node was lost ({type(error).__name__})" if died else None


def _connect(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise SettingsError(
            f"DeepSwarm.ray: this machine has no token that the cluster at {address} accepts. Run `ray get-auth-token` "
            "on the head node, and save what it prints as ~/.ray/auth_token here. If the cluster was started with "
            "RAY_AUTH_MODE=disabled, set that here too."
        ) from error
    except (ConnectionError, ValueError) as error:
        raise SettingsError(
            f"DeepSwarm.ray: no cluster answers at {address}. Start one with `ray get-auth-token --generate` and "
            "then `ray start --head`."
        ) from error


def _keras_sees_gpu_on_a_node(gpus: float) -> bool:
    process = _RayProcess(0, gpus)
    try:
        return process.call(keras_sees_gpu).result(_GPU_CHECK_SECONDS)
    except (TimeoutError, ray.exceptions.RayError):  # the GPUs are busy, say: go by what Ray reports
        return True
    finally:
        process.kill()


def _share(resource: str, nodes: list[dict[str, float]], count: int, most: int | None = None) -> float:
    """The most of a resource that each of `count` workers can have. Ray allows whole amounts, or a part of one."""
    amounts = [int(node.get(resource, 0)) for node in nodes]
    if not any(amounts):
        return 0
    fitting = (each for each in range(most or max(amounts), 0, -1) if sum(total // each for total in amounts) >= count)
    return next(fitting, 1 / -(-count // sum(amounts)))
