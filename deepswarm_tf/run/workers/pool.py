"""Workers in other processes, near or far. One that dies, hangs or has leaked memory is replaced."""

import gc
import math
import time
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Protocol

import psutil

from deepswarm_tf.clock import Clock, format_duration
from deepswarm_tf.errors import SearchError, UserError
from deepswarm_tf.jobs import TrainingProgress
from deepswarm_tf.run.workers.base import Lost, MakeBackend, Order, Workers, carry_out
from deepswarm_tf.run.workers.user_objects import pack, unpack
from deepswarm_tf.train.orders import Backend, Setup, TrainOrder

_ORDERS_TO_SETTLE = 20  # by then the libraries' caches have grown, and further growth is a leak
_GROWTH_ALLOWED = 1.15
_FAILED_STARTS_ALLOWED = 3
_WAIT_FOR_A_WORKER_SECONDS = 300
_PROGRESS_SECONDS = 1.0  # between a worker's progress messages

# Set in worker processes only.
_backend: Backend
_send_progress: Callable[[TrainingProgress], None]
_progress_sent_at = -math.inf


def connect_progress(send: Callable[[TrainingProgress], None]) -> None:
    """Called as a worker starts, with its end of the channel that `Process.receive_progress` reads."""
    global _send_progress
    _send_progress = send


def _report_progress(progress: TrainingProgress) -> None:
    global _progress_sent_at
    if time.monotonic() - _progress_sent_at >= _PROGRESS_SECONDS:
        _progress_sent_at = time.monotonic()
        _send_progress(progress)


def _load(make_backend: MakeBackend, setup: Setup, user_objects: dict[str, bytes]) -> UserError | None:
    global _backend
    try:
        _backend = make_backend(replace(unpack(setup, user_objects), report_progress=_report_progress))
    except UserError as error:
        return error
    gc.freeze()  # spares every later collection a walk over TensorFlow's modules
    return None


def _is_fit(order: Order) -> bool:
    """It takes less time than tidying up after it would, and the cache that it fills is no leak."""
    return isinstance(order, TrainOrder) and order.job.is_fitted


def _work(order: Order) -> tuple[Any, int]:
    answer = carry_out(_backend, order)
    if _is_fit(order):
        return answer, 0
    gc.collect()
    return answer, psutil.Process().memory_info().rss


class Process(Protocol):
    def call(self, function: Callable[..., Any], *arguments: Any) -> "Future[Any]": ...

    def receive_progress(self) -> list[TrainingProgress]:
        """Returns the messages since the last call, without waiting for any."""

    def kill(self) -> None: ...


@dataclass
class _Slot:
    process: Process
    busy: "Future[Any] | None" = None
    ticket: int | None = None  # None while it loads
    last_ticket: int | None = None
    timeout: float = math.inf
    since: float = 0.0
    is_searching: bool = False
    orders_done: int = 0
    settled_bytes: int = 0


class Pool(Workers):
    def __init__(self, count: int) -> None:
        self.count, self._clock, self._failed_starts = count, Clock(), 0
        self._slots = [_Slot(self._start(place)) for place in range(count)]

    @abstractmethod
    def _start(self, place: int) -> Process: ...

    @abstractmethod
    def _why_it_died(self, error: BaseException) -> str | None:
        """None when the error is not the death of a process."""

    def _for_sending(self, setup: Setup) -> Any:
        return setup

    def load(self, make_backend: MakeBackend, setup: Setup) -> None:
        setup, user_objects = pack(setup)
        self._loading = (make_backend, self._for_sending(setup), user_objects)
        self._load_all()

    def _load_all(self) -> None:
        for slot in self._slots:
            self._begin_loading(slot)
        while not self.has_idle:
            self.wait()

    @property
    def has_idle(self) -> bool:
        return any(slot.busy is None for slot in self._slots)

    def submit(self, ticket: int, order: Order, timeout: float) -> None:
        # A paused training goes back to the worker that holds its traced model and its callbacks' state.
        slot = max((slot for slot in self._slots if slot.busy is None), key=lambda slot: slot.last_ticket == ticket)
        slot.last_ticket = ticket
        slot.ticket, slot.timeout, slot.since = ticket, timeout, self._clock.now()
        slot.is_searching = isinstance(order, TrainOrder) and order.job.purpose == "search"
        slot.busy = slot.process.call(_work, order)

    def wait(self) -> list[tuple[int, Any]]:
        wait([slot.busy for slot in self._slots if slot.busy], timeout=0.5, return_when=FIRST_COMPLETED)
        answers = []
        for place, slot in enumerate(self._slots):
            for progress in slot.process.receive_progress():
                self.report_progress(progress)
            ticket = slot.ticket
            answer = self._collect(place) if slot.busy else None
            if ticket is not None and answer is not None:
                answers.append((ticket, answer))
        starting = [slot.since for slot in self._slots if slot.busy and slot.ticket is None]
        if len(starting) == self.count and self._clock.now() - max(starting) > _WAIT_FOR_A_WORKER_SECONDS:
            raise SearchError(
                f"No worker started in {format_duration(_WAIT_FOR_A_WORKER_SECONDS)}. Is a processor free?"
            )
        return answers

    def close(self) -> None:
        for slot in self._slots:
            slot.process.kill()

    def _collect(self, place: int) -> Any:
        slot = self._slots[place]
        assert slot.busy
        if not slot.busy.done():
            if self._clock.now() - slot.since < slot.timeout:
                return None
            self._replace(place)
            return Lost(f"timed out: no answer in {format_duration(slot.timeout)}")
        if error := slot.busy.exception():
            cause = self._why_it_died(error)
            if cause is None:
                raise error
            self._failed_starts += slot.ticket is None
            if self._failed_starts > _FAILED_STARTS_ALLOWED * self.count:
                raise SearchError(f"Workers keep dying as they start: {cause}.") from error
            self._replace(place)
            return Lost(f"crashed: {cause}")
        result, slot.busy = slot.busy.result(), None
        if slot.ticket is None:
            if result:
                raise result
            self._failed_starts = 0
            return None
        slot.ticket, (answer, resident_bytes) = None, result
        slot.orders_done += bool(resident_bytes)
        if slot.orders_done <= _ORDERS_TO_SETTLE:
            slot.settled_bytes = max(slot.settled_bytes, resident_bytes)
        elif slot.is_searching and resident_bytes > _GROWTH_ALLOWED * slot.settled_bytes:
            self._replace(place)
        return answer

    def _replace(self, place: int) -> None:
        self._slots[place].process.kill()
        self._slots[place] = _Slot(self._start(place))
        self._begin_loading(self._slots[place])

    def _begin_loading(self, slot: _Slot) -> None:
        slot.busy, slot.since = slot.process.call(_load, *self._loading), self._clock.now()
