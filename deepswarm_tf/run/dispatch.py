"""Hands jobs to workers, and records what comes back. The only writer of weights and of best.keras."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.atomic import write_atomically
from deepswarm_tf.errors import SearchError
from deepswarm_tf.jobs import Job, Outcome
from deepswarm_tf.run.workers import Lost, Workers
from deepswarm_tf.run.workers.base import Order
from deepswarm_tf.schedule.costs import assembly_seconds, get_work_per_second, step_cost
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.layers import LayerSpace
from deepswarm_tf.storage import tables
from deepswarm_tf.storage.folder import BEST_MODEL, RunFolder
from deepswarm_tf.storage.outputs import OutputLog
from deepswarm_tf.storage.record import Training
from deepswarm_tf.storage.weights import DamagedWeights, Weights, WeightStore, load_plain, save_plain
from deepswarm_tf.train.device import unused_gpu_advice
from deepswarm_tf.train.orders import Trained, TrainOrder

LEG_SECONDS = 45.0  # the final training is saved this often
_FINAL_ATTEMPTS = 3
_COMPILE_TIMEOUT_SECONDS = 120.0  # on an accelerator
_SAVING_SHARE = 0.04  # of the time
_MOST_OUTPUT_BYTES = 30e6  # past this, only the outputs of final trainings and of new bests are kept

Fitness = Callable[[Training, Outcome], float | None]


class Dispatcher:
    def __init__(
        self,
        folder: RunFolder,
        settings: SearchSettings,
        space: LayerSpace,
        workers: Workers,
        files_seconds: float,
        benefits_from_gpu: bool,
    ) -> None:
        """`files_seconds` is what the branches for a table's files add to saving a model."""
        self._files_seconds = files_seconds
        self.folder, self.record, self.space, self.workers = folder, folder.record, space, workers
        self.store = WeightStore(folder.path / "weights", settings.max_weights_mb * 1e6)
        self.in_flight: dict[int, float] = {}  # training → when it must end
        self.may_replace_best = True
        self.settings, self._outputs = settings, OutputLog(folder.path)
        self._waiting: list[tuple[Training, float]] = []
        self._losses: dict[int, int] = {}
        self._checks_device = benefits_from_gpu  # once, to report a GPU that Keras cannot use
        for number in set(self.store.sizes) - {each.number for each in self.record.trainings if each.outcome}:
            self.store.remove(number)  # a kill came between the file and the journal
        self._evict()

    def architecture_of(self, job: Job) -> Architecture:
        architecture = self.space.architecture(self.record.trials[job.trial].candidate, job.width)
        assert architecture
        return architecture

    def held_out_logits(self, training: Training) -> np.ndarray | None:
        place = training.outcome.outputs_at if training.outcome else None
        return self._outputs.read(place) if place else None

    def weights(self, number: int) -> list[Weights] | None:
        if number not in self.store.sizes:
            return None
        try:
            return self.store.load(number)
        except DamagedWeights as error:
            self.folder.say(f"{error}. Going on without it.")
            self.store.remove(number)
            return None

    @property
    def has_room(self) -> bool:
        return self.workers.has_idle and not self._waiting

    @property
    def is_busy(self) -> bool:
        return bool(self.in_flight or self._waiting)

    def start(self, job: Job, ends_at: float = math.inf) -> Training:
        """A label that the journal knows keeps its recorded job, and is not trained again once finished."""
        if job.label not in self.record.by_label:
            architecture = self.architecture_of(job)
            latency = architecture.cost.latency * self.record.litert_slowness
            size: dict[str, float] = {
                "parameters": architecture.parameters,
                "multiply_adds": architecture.multiply_adds,
            }
            size |= {"size_bytes": round(architecture.cost.size), "latency_ms": float(f"{latency:.3g}")}
            size["step_cost"] = step_cost(architecture, job.batch_size, get_work_per_second(self.record.device))
            self.folder.write("job", job=vars(job), size=size)
        training = self.record.by_label[job.label]
        if not training.finished:
            self._waiting.append((training, ends_at))
            self._submit_waiting()
        return training

    def collect(self, fitness: Fitness | None = None) -> Iterable[Training]:
        """Waits a moment, and yields each training that has finished, once it is in the journal."""
        for number, answer in self.workers.wait():
            training, ends_at = self.record.trainings[number], self.in_flight.pop(number)
            if isinstance(answer, Lost):
                self._losses[number] = self._losses.get(number, 0) + 1
                if training.job.purpose == "final" and self._losses[number] < _FINAL_ATTEMPTS:
                    self.folder.say(f"The final training {answer.cause}. Going on from its last checkpoint.")
                    self._waiting.append((training, ends_at))
                    continue
                answer = Trained(Outcome("failed", cause=answer.cause))
            self._record(training, answer, fitness(training, answer.outcome) if fitness else None)
            if training.finished:
                yield training
            else:
                self._waiting.append((training, ends_at))
        self._submit_waiting()

    def train(self, job: Job, ends_at: float) -> Training:
        training = self.start(job, ends_at)
        while self.is_busy:
            list(self.collect())
        return training

    def ask(self, order: Order) -> Any:
        """Waits for the answer to an order that is not a training. No training may be in flight."""
        for _ in range(_FINAL_ATTEMPTS):
            while not self.workers.has_idle:
                self.workers.wait()
            self.workers.submit(-1, order, math.inf)
            while not (answers := self.workers.wait()):
                pass
            if not isinstance(answer := answers[0][1], Lost):
                return answer
        raise SearchError(f"Scoring the chosen model {answer.cause}. Resume the run to try again.")

    def tidy(self) -> None:
        """After a delivery: drops what abandoned trainings and an earlier winner left."""
        for checkpoint in self.folder.path.glob("checkpoint-*.pkl"):
            checkpoint.unlink()
        self._evict()

    def _evict(self) -> None:
        record = self.record
        latest = record.by_gradient[-(self.settings.final.ensemble or 1) :]
        finals = (each.number for each in latest if each.job.purpose == "final")
        kept = {*finals, *record.result.get("members", ()), record.best and record.best.number}

        def usefulness(number: int) -> tuple[bool, float, int]:
            training = record.trainings[number]
            is_current = training.job.purpose != "search" or record.trials[training.job.trial].latest is training
            return is_current, record.merit(training.score), number

        self.store.settle(sorted(set(self.store.sizes) - kept, key=usefulness))

    def _submit_waiting(self) -> None:
        while self._waiting and self.workers.has_idle:
            training, ends_at = self._waiting.pop(0)
            order = self._order(training, ends_at)
            self.in_flight[training.number] = ends_at
            self.workers.submit(training.number, order, self._timeout(training, order, ends_at))

    def _order(self, training: Training, ends_at: float) -> TrainOrder:
        job, architecture = training.job, self.architecture_of(training.job)
        inherited: list[Weights] = []
        if job.start_from is not None:
            shared = architecture.shared_layers(self.architecture_of(self.record.trainings[job.start_from].job))
            inherited = [weights[:shared] for weights in self.weights(job.start_from) or ()]
        checkpoint = self._checkpoint(training)
        spent = checkpoint["seconds"] if checkpoint else 0.0
        seconds = min((job.seconds or math.inf) - spent, ends_at - self.folder.clock.now())
        return TrainOrder(
            job,
            architecture,
            seconds if math.isfinite(seconds) else None,
            inherited,
            self._merit_to_beat(job),
            LEG_SECONDS if job.purpose == "final" else None,
            checkpoint,
        )

    def _timeout(self, training: Training, order: TrainOrder, ends_at: float) -> float:
        seconds = min(order.seconds or math.inf, order.pause_after or math.inf)
        if not math.isfinite(seconds):
            steps = training.job.steps or self.record.data["rows"] / training.job.batch_size  # a fit is one pass
            seconds = 60 + 50 * training.step_cost * steps  # a slow machine, five folds
        compile_timeout = _COMPILE_TIMEOUT_SECONDS * self.record.device.is_accelerator
        if training.job.is_fitted:  # its features may take most of the run
            return self.settings.backend.timeout or 2 * seconds + 30 + compile_timeout
        # Once there is a model to deliver, a hang may not outlast the run.
        left = max(0.0, ends_at - self.folder.clock.now()) + 10 if self.record.best else math.inf
        return self.settings.backend.timeout or min(2 * max(seconds, 0) + 30 + compile_timeout, left)

    def _merit_to_beat(self, job: Job) -> float:
        record = self.record
        if not self.may_replace_best or job.purpose == "survey":
            return math.inf
        if record.best and self.settings.time:  # saving a model can take longer than hundreds of trials
            seconds = self._files_seconds + (assembly_seconds(self.architecture_of(job)) if job.is_fitted else 0.0)
            if seconds > _SAVING_SHARE * (self.folder.clock.now() - record.best.ended_at):
                return math.inf
        if record.delivered:  # a trial must be clearly better to displace a finished model
            ends = record.delivered.get("validation_interval") or [record.delivered["validation_score"]]
            return max(map(record.merit, ends))
        return record.merit(record.best.score if record.best else None)

    def _record(self, training: Training, trained: Trained, fitness: float | None) -> None:
        """Files first and the journal after, so that the journal never speaks of what is not there."""
        job, record = training.job, self.record
        if trained.weights:
            self.store.save(training.number, self.architecture_of(job).to_plain(), trained.weights)
        if trained.checkpoint:
            save_plain(self._checkpoint_path(training), trained.checkpoint)
        outcome = trained.outcome
        is_best = bool(trained.model) and record.merit(outcome.score) > self._merit_to_beat(job)
        if trained.model and is_best:
            write_atomically(self.folder.path / BEST_MODEL, trained.model)
        if trained.logits is not None and (
            is_best or job.purpose == "final" or self._outputs.size < _MOST_OUTPUT_BYTES
        ):
            outcome = replace(outcome, outputs_at=self._outputs.append(trained.logits))
        self.folder.write("outcome", training=training.number, outcome=vars(outcome), fitness=fitness, best=is_best)
        if training.finished and job.purpose == "final":
            self._checkpoint_path(training).unlink(missing_ok=True)
        if job.purpose == "search":
            trial = record.trials[job.trial]
            tables.append_trial(record, trial) if len(trial.searched) == 1 else tables.write_trials(record)
        if trained.outcome.device and self._checks_device:
            self._checks_device = False
            if advice := unused_gpu_advice(trained.outcome.device):
                self.folder.say(advice)
        if is_best:
            tables.write_summary(record)
        if trained.weights:
            self._evict()

    def _checkpoint(self, training: Training) -> dict[str, Any] | None:
        path = self._checkpoint_path(training)
        try:
            return load_plain(path) if path.exists() else None
        except DamagedWeights as error:
            self.folder.say(f"{error}. The final training starts again.")
            return None

    def _checkpoint_path(self, training: Training) -> Path:
        return self.folder.path / f"checkpoint-{training.number}.pkl"
