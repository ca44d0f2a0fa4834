"""Worker processes on this machine. They need no `__main__` guard, and do not outlive their parent."""

import os
import re
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from deepswarm_tf.jobs import TrainingProgress
from deepswarm_tf.processes import exit_with_parent
from deepswarm_tf.run.workers.pool import Pool, Process, connect_progress
from deepswarm_tf.train.device import gpus, keras_sees_gpu


def _initialize_worker(parent_pid: int, sender: Any) -> None:
    exit_with_parent(parent_pid)
    connect_progress(sender.send)


class _LocalProcess:
    def __init__(self, environment: dict[str, str]) -> None:
        self._receiver, sender = Pipe(duplex=False)
        arguments = (os.getpid(), sender)
        self._executor = ProcessPoolExecutor(1, initializer=_initialize_worker, initargs=arguments, env=environment)

    def receive_progress(self) -> list[TrainingProgress]:
        messages = []
        with suppress(EOFError, OSError):  # the worker has died, which its future reports
            while self._receiver.poll():
                messages.append(self._receiver.recv())
        return messages

    def call(self, function: Callable[..., Any], *arguments: Any) -> "Future[Any]":
        try:
            return self._executor.submit(function, *arguments)
        except BrokenProcessPool as error:  # it died while idle
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed

    def kill(self) -> None:
        self._executor.shutdown(kill_workers=True)


class LocalWorkers(Pool):
    # Imports Keras in a new worker, and answers whether it has a GPU there.
    warm_up: Callable[[], bool] | None = staticmethod(keras_sees_gpu)

    def __init__(self, count: int) -> None:
        self._warm_ups: dict[int, Future[bool]] = {}
        super().__init__(count)

    def shrink_pool(self, count: int) -> None:
        # A process cannot be given more threads, so fewer processes are started with more each.
        on_gpu = any(each.done() and not each.exception() and each.result() for each in self._warm_ups.values())
        if count < self.count and not on_gpu:
            self.close()
            LocalWorkers.__init__(self, count)
            self._load_all()

    def _start(self, place: int) -> Process:
        # Left alone, loky swaps a process that has grown by 300 MB for a new one that lacks the data.
        environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
        if self.count > 1:
            threads = str(max(1, cpu_count() // self.count))
            environment |= dict.fromkeys(
                ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"), threads
            )
            if gpus():
                environment["CUDA_VISIBLE_DEVICES"] = list(gpus())[place % len(gpus())]
        process = _LocalProcess(environment)
        if self.warm_up:
            self._warm_ups[place] = process.call(self.warm_up)  # Keras is imported while the parent reads the data
        return process

    def _why_it_died(self, error: BaseException) -> str | None:
        if not isinstance(error, BrokenProcessPool):
            return None
        if type(error).__name__ != "TerminatedWorkerError":  # the last line of the worker's traceback says why
            reason = str(error.__cause__ or error).strip('"\n').splitlines()[-1]
            return f"a message to or from the worker could not be read ({reason})"
        name = re.search(r"SIG\w+|EXIT\(\d+\)", str(error))
        if name and name[0] == "SIGKILL":
            return "the worker was killed, most likely for memory"
        return f"the worker ended with {name[0] if name else 'no signal'}"
