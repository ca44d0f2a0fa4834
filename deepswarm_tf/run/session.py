"""One process's stay in a run folder: open or resume it, read the data, and take the run as far as it goes."""

import hashlib
import os
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import yaml

from deepswarm_tf import __version__
from deepswarm_tf.atomic import write_atomically, writing
from deepswarm_tf.clock import Clock, format_duration
from deepswarm_tf.errors import RunFolderError, UserError
from deepswarm_tf.model.timing import litert_arithmetic, litert_slowness
from deepswarm_tf.problem.problem import Part
from deepswarm_tf.problem.scoring import Scorer
from deepswarm_tf.run.backbones import Backbones
from deepswarm_tf.run.changes import begins_new_cycle
from deepswarm_tf.run.comparison import BASELINE_SHARE, check_baseline, compare, digest_of, read_baseline
from deepswarm_tf.run.delivery import Deliverer
from deepswarm_tf.run.dispatch import Dispatcher
from deepswarm_tf.run.export_check import export_seconds, refuse_if_over
from deepswarm_tf.run.files import FileBranches
from deepswarm_tf.run.loop import train_until_finished
from deepswarm_tf.run.question import own_code, python_series, refuse_another_question
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.workers import Workers, start_workers
from deepswarm_tf.schedule.sizing import Sizing, TrialBudget
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.settings.schema import SearchSettings, Settings
from deepswarm_tf.space.cost import Limits
from deepswarm_tf.space.narrowing import fitting_width, limit_export
from deepswarm_tf.storage import tables
from deepswarm_tf.storage.folder import CACHE, SETTINGS, Observer, RunFolder
from deepswarm_tf.train.device import benefits_from_accelerator, cpu_name, gpus
from deepswarm_tf.train.orders import ProfileOrder, Setup

# Threads that start in the same second must not choose the same folder.
_NAMING, _NAMED = threading.Lock(), set[Path]()


class Session:
    def __init__(self, request: Request, folder: RunFolder, workers: Callable[[SearchSettings], Workers]) -> None:
        self.folder, self.record, self._request, self._workers = folder, folder.record, request, workers
        self._baseline = request.baseline or read_baseline(request.settings.search)
        resumed = bool(self.record.data)
        self._backbones, earlier = Backbones(request.settings.search, folder), self.record if resumed else None
        self._files = FileBranches(request.settings.search, folder, self._backbones)
        self.settings, self.problem, self._space = request.read_data(
            folder.path / CACHE, self._backbones, earlier, self._files
        )
        self._space.limits = self._space.limits.less(self._files.cost)
        self.search = self.settings.search
        if not resumed:
            with writing(folder.path):
                self.problem.save(folder.path)

    def begin(self) -> None:
        problem, record = self.problem, self.record
        data = self._facts()
        if record.data:
            refuse_another_question(record.data, data)
            if begins_new_cycle(record, self.settings):
                self.folder.write("cycle")
        self._narrow_to_limits()
        _write_settings(self.folder, self.settings, problem.location)
        self.folder.write("data", **data)
        self._backbones.record()
        tables.write_trials(record)
        if self._request.custom.callbacks and not record.trials:
            from deepswarm_tf.train.hooks import clear_logs

            clear_logs(self._request.custom.callbacks)
        if self.search.time and not record.trials and self.folder.clock.now() > self.search.time - 8:
            self.folder.say(
                f"{format_duration(self.search.time)} is too little: {format_duration(self.folder.clock.now())} has "
                "gone, and starting Keras and one trial take some seconds more. Expect a rough model, a little late."
            )

    def _facts(self) -> dict[str, Any]:
        problem, request = self.problem, self._request
        return {
            "location": problem.location,
            "fingerprint": problem.fingerprint,
            "test_fingerprint": _fingerprint(problem.test),
            "test_digest": problem.test and hashlib.sha256(problem.test.rows.hashes().data).hexdigest()[:16],
            "test_copies": problem.test_copies,
            "validation_split": request.dataset and request.dataset.validation_split,
            "custom": self._custom_parts(),
            "own_code": own_code(problem, self.settings, request.custom),
            "python": python_series(),
            **{name: getattr(problem, name) for name in ("kind", "shape", "task")},
            "classes": problem.codec.classes,
            "output_names": problem.codec.output_names,
            "metric": problem.metric.name,
            "maximise": problem.metric.maximise,
            "baseline_score": Scorer(problem).baseline_score(
                np.concatenate([part.labels for part in problem.held_out()])
            ),
            "rows": len(problem.train),
            "folds": len(problem.folds),
            "description": [*request.describe(problem), *self._files.describe()],
        }

    def _narrow_to_limits(self) -> None:
        is_new = "width" not in self.record.decisions and not self.record.trials
        is_timed = "litert_slowness" in self.record.decisions  # if by an earlier release, that one figure stands
        arithmetic = self.folder.decide("litert_arithmetic", lambda: 1.0 if is_timed else litert_arithmetic())
        slowness = self.folder.decide("litert_slowness", litert_slowness)
        limit_export(self._space, self.search, slowness, arithmetic)
        width = self.folder.decide("width", lambda: fitting_width(self._space, slowness) if is_new else 1.0)
        self._space.narrow(width)
        for mistake in self._space.unfit_starts if is_new else ():
            self.folder.say(mistake)
        if is_new and width < 1:
            self.folder.say(f"To be within the limits, the networks of these Nodes are made {width:.2g} times as wide.")

    @cached_property
    def dispatcher(self) -> Dispatcher:
        self._backbones.check_unchanged()
        workers = self._workers(self.search)
        cache = (self.folder.path / CACHE).absolute()
        custom, exports = self._request.custom, Limits.on_export(self.search).bind_export
        weights_folder, files = self._backbones.weights_folder, self._files
        setup = Setup(self.problem, self.search.backend, custom, weights_folder, cache, exports, files.chosen)
        workers.report_progress = self.folder.report_progress
        workers.load(self._request.make_backend, setup)
        benefits_from_gpu = benefits_from_accelerator(self.problem)
        dispatcher = Dispatcher(self.folder, self.search, self._space, workers, files.saving_seconds, benefits_from_gpu)
        self._size_for_device(dispatcher)
        return dispatcher

    def _size_for_device(self, dispatcher: Dispatcher) -> None:
        """A run of an earlier release keeps the nominal CPU that its trials were sized for."""
        if "trial_budget" not in self.record.decisions:
            self.folder.decide("device", lambda: asdict(dispatcher.ask(ProfileOrder(self.search.time is not None))))
        if self.record.device.is_accelerator and self.record.decisions["width"] == 1:
            sizing = Sizing(self.search, self.problem, self.record, self.folder.clock.now())
            self._space.narrow(self.folder.decide("device_width", lambda: sizing.get_base_width(self._space)))

    def trainings(self, settings: SearchSettings | None = None) -> Trainings:
        """With other `settings`, for a training that begins now."""
        folder, stored = self.folder, self.dispatcher.store.sizes
        began = folder.clock.now() if settings else folder.decide(f"{self.record.cycle}:began", folder.clock.now)
        compares, settings = bool(self._baseline and not settings), settings or self.search
        if settings.time:
            kept = BASELINE_SHARE * settings.time if compares else 0.0
            kept += export_seconds(settings, bool(self._space.pretrained_starts)) + self._files.saving_seconds
            settings = settings.model_copy(update={"time": settings.time - kept})
        sizing = Sizing(settings, self.problem, self.record, began)
        budget = TrialBudget(**folder.decide("trial_budget", lambda: asdict(sizing.trial_budget())))
        return Trainings(sizing, budget, self._space, stored)

    def run(self) -> None:
        baseline, compared = self._baseline, self.record.comparison
        if baseline and self.record.finished and compared and compared["digest"] == digest_of(baseline):
            baseline = None
        if baseline:
            check_baseline(self.dispatcher, self.problem, baseline)
        if not self.record.finished:
            dispatcher, trainings = self.dispatcher, self.trainings()
            self.folder.decide(f"{self.record.cycle}:ended", lambda: train_until_finished(dispatcher, trainings))
            Deliverer(dispatcher, trainings).deliver_best()
            dispatcher.tidy()
        if baseline:
            compare(self.dispatcher, self.problem, baseline)
        refuse_if_over(self.search, self.record.delivered)

    def _custom_parts(self) -> list[str]:
        given = {**vars(self._request.custom), "metric": self._request.metric, "strategy": ":" in self.search.strategy}
        return [name for name, value in given.items() if value]


@contextmanager
def open_session(request: Request, clock: Clock, observer: Observer) -> Iterator[Session]:
    request.check()
    search = request.settings.search
    folder = RunFolder(Path(search.save_folder).expanduser() if search.save_folder else _new_folder(), clock, observer)
    with ExitStack() as stack:
        stack.callback(lambda: folder.close(discard_if_new=discard))
        discard = False
        stack.callback(folder.remove_cache_if_finished)
        stack.enter_context(_terminate_as_interrupt())
        started: list[Workers] = []

        def workers(settings: SearchSettings) -> Workers:
            if started and started[0].count < settings.workers:  # the data has called for more, with fewer threads
                started.pop().close()
            if not started:
                started.append(start_workers(settings, request.isolate_by_default))
                stack.callback(started[0].close)
            return started[0]

        try:
            if not folder.record.data:  # from here on, `resume` has all that it needs
                _write_settings(folder, request.settings, None)
            if not folder.record.finished:
                workers(search)  # they start up while the data is read
            session = Session(request, folder, workers)
            session.begin()
            yield session
        except UserError:
            discard = not folder.record.trials
            raise
        finally:
            with suppress(RunFolderError):  # the error that is on its way out says it better
                tables.write_summary(folder.record)


def _new_folder() -> Path:
    stamp = time.strftime("%Y-%m-%d-%H%M%S")
    paths = (Path("runs", stamp + f"-{number}" * bool(number)).absolute() for number in count())
    with _NAMING:
        path = next(path for path in paths if not path.exists() and path not in _NAMED)
        _NAMED.add(path)
    return path.relative_to(Path.cwd())


def _write_settings(folder: RunFolder, settings: Settings, location: str | None) -> None:
    plain = settings.to_plain()
    search = plain["DeepSwarm"]
    search["save_folder"] = None  # the folder can be moved
    search["data"]["source"] = location or search["data"]["source"]
    for section, key in (
        (search, "from_run"),
        (search, "baseline"),
        (search, "pretrained"),
        (search["data"], "source"),
        (search["data"], "test"),
    ):
        if isinstance(section.get(key), str) and Path(section[key]).exists():
            section[key] = str(Path(section[key]).absolute())
    write_atomically(folder.path / SETTINGS, yaml.safe_dump(plain, sort_keys=False, allow_unicode=True).encode())
    folder.write("session", settings=plain, versions=_versions(), hardware=_hardware())


def _versions() -> dict[str, str]:
    versions = {"deepswarm_tf": __version__, "python": platform.python_version()}
    for name in ("keras", "tensorflow", "torch", "jax", "numpy"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _hardware() -> dict[str, Any]:
    memory = round(psutil.virtual_memory().total / 2**30)
    return {
        "cpu": cpu_name(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gib": memory,
        "gpus": list(gpus().values()),
    }


def _fingerprint(test: Part | None) -> str | None:
    if test is None:
        return None
    some = np.linspace(0, len(test) - 1, 32).astype(int)
    return hashlib.sha256(test.labels.tobytes() + test.inputs(some).tobytes()).hexdigest()[:16]


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
