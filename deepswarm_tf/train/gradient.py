"""Trains one candidate by gradient, fold by fold, in legs that can be saved and taken up again."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import keras
import numpy as np

from deepswarm_tf.clock import Clock
from deepswarm_tf.jobs import TOP_UP_SHARE, Job, TrainingProgress
from deepswarm_tf.model.network import Scaling, assign_variables, read_variables
from deepswarm_tf.problem.metrics import cross_entropy
from deepswarm_tf.problem.problem import Part
from deepswarm_tf.problem.scoring import Scorer
from deepswarm_tf.settings.schema import Augmentation
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.storage.weights import Weights, as_scored
from deepswarm_tf.train.augmentation import Transforms
from deepswarm_tf.train.batches import Batches
from deepswarm_tf.train.device_data import ResidentData
from deepswarm_tf.train.fit import Check, Diverged, Fit, Progress
from deepswarm_tf.train.hooks import hooks_for
from deepswarm_tf.train.learner import Learner
from deepswarm_tf.train.optimisation import Optimisation
from deepswarm_tf.train.orders import Setup, TrainOrder

_FORWARD_SHARE = 0.45  # of a training step's time, for as many examples
_TOP_UP_RATE, _LONGEST_TOP_UP_SECONDS = 0.5, 20.0  # of the peak rate


@dataclass(frozen=True)
class Leg:
    job: Job
    learner: Learner
    folds: list[Progress]  # those begun so far
    checkpoint: dict[str, Any] | None  # None when the training is over


class GradientTrainer:
    def __init__(self, setup: Setup, scaling: Scaling, scorer: Scorer, clock: Clock, is_accelerator: bool) -> None:
        self._setup, self._problem, self._is_accelerator = setup, setup.problem, is_accelerator
        self._scaling, self._scorer, self._clock = scaling, scorer, clock
        self.optimisation = Optimisation(setup, scaling, is_accelerator)
        self.resident_data = ResidentData(setup.problem, setup.settings.device_data_mb, is_accelerator)
        self._paused: tuple[Job, Fit] | None = None
        self._cached_learner: dict[str, Learner] = {}

    def train(self, order: TrainOrder, began: float) -> Leg:
        problem, job, paused, self._paused = self._problem, order.job, self._paused, None
        saved = self._usable(order.checkpoint)
        # Where the last leg was this process's own, it is simply gone on with: to callbacks, it is one training.
        fit = paused[1] if paused and saved and _is_at(*paused, job, saved) else None
        learner = fit.learner if fit else self._get_learner(job, order.architecture)
        splits = problem.splits(job.validation_rows)
        ends_at = began + (math.inf if order.seconds is None else order.seconds - self._top_up_seconds(job))
        pauses_at = began + (order.pause_after or math.inf)
        folds = [Progress(**each) for each in saved["folds"][:-1]] if saved else []
        if len(splits) > 1 and order.seconds and not saved:  # or else tracing would use up the first fold's time
            learner.train_steps(self._batches(splits[0][0], job).get_block(0), 0, [0.0])
        for train, held_out in splits[len(folds) :]:
            assign_variables(learner.variables, saved["variables"] if saved else learner.initial_values)
            # Another fold's weights have seen these held-out rows.
            if not saved and len(inherited := as_scored(order.inherited, len(splits))) == len(splits):
                learner.network.set_weights(inherited[len(folds)])
            now, left = self._clock.now(), len(splits) - len(folds)
            if not (saved and fit):
                progress = Progress(**saved["folds"][-1]) if saved else Progress()
                fit = self._fit(job, learner, train, held_out, progress, len(folds) + 1 if problem.folds else None)
            folds.append(fit.progress)
            saved, share = None, (1 - fit.progress.share) / (left - fit.progress.share)
            if not fit.run(now + (ends_at - now) * share, pauses_at):
                self._paused = job, fit
                state = {"variables": read_variables(learner.variables), "batch_size": job.batch_size}
                return Leg(job, learner, folds, {"folds": list(map(vars, folds)), **state})
        return Leg(job, learner, folds, None)

    def _get_learner(self, job: Job, architecture: Architecture) -> Learner:
        """The latest one is reused by a job that would compile the same step, as an augmentation test does."""
        is_image = self._problem.kind == "image"
        transforms = Transforms.select_for_device(Augmentation(**job.augmentation), is_image, self._is_accelerator)
        recipe = (job.seed, job.steps, job.batch_size, job.learning_rate, job.weight_decay)
        key = repr((architecture.key, transforms, recipe, job.candidates_per_example, job.purpose == "final"))
        if key not in self._cached_learner or self._setup.custom.callbacks:  # a callback may have changed the model
            self._cached_learner.clear()
            row_count = self.resident_data.max_row_count
            learner = Learner(job, architecture, self._scaling, self.optimisation, transforms, row_count)
            self._cached_learner[key] = learner
        return self._cached_learner[key]

    def discard_learner(self) -> None:
        """After a failure, which may have left its variables invalid."""
        self._cached_learner.clear()

    def topped_up(self, leg: Leg, scored: list[Weights], best_at: float) -> list[Weights]:
        """Each fold's weights after a little more training, on the held-out rows too; or none.

        Once a final training is scored, those rows are free to learn from. In time order they are the latest.
        """
        learner, job, weights = leg.learner, leg.job, list[Weights]()
        if leg.checkpoint or not (rows := self._top_up_rows(job)) or not learner.peak_rate:
            return []
        for own, progress in zip(scored, leg.folds, strict=True):
            learner.network.set_weights(own)
            replace(
                self._fit(job, learner, rows, rows, Progress(), None),
                batches=self._batches(rows, replace(job, seed=job.seed + len(weights))),
                validate=lambda: Check(np.zeros(1), None, {}),
                steps=math.ceil(TOP_UP_SHARE * best_at * progress.step),
                checks=1,
                validation_steps=0,
                peak_rate=_TOP_UP_RATE * learner.peak_rate,
            ).run(self._clock.now() + (self._top_up_seconds(job) or math.inf) / len(scored), math.inf)
            weights.append(learner.network.get_weights())
        return weights

    def _top_up_rows(self, job: Job) -> Part | None:
        """Only under the usual recipe. In a lower precision, the delivered model would be scored again."""
        custom, optimisation = self._setup.custom, self.optimisation
        is_usual = optimisation.uses_muon and optimisation.precision == "float32" and not custom.callbacks
        return self._problem.every_row if job.purpose == "final" and is_usual else None

    def _top_up_seconds(self, job: Job) -> float:
        seconds = (job.seconds or 0.0) * TOP_UP_SHARE / (1 + TOP_UP_SHARE)
        return min(seconds, _LONGEST_TOP_UP_SECONDS) if self._top_up_rows(job) else 0.0

    def _usable(self, checkpoint: dict[str, Any] | None) -> dict[str, Any] | None:
        """Format 1 saved one training, which under cross-validation had seen every row."""
        if not checkpoint or "folds" in checkpoint:
            return checkpoint
        old = checkpoint["progress"]
        progress = {each.name: old[each.name] for each in fields(Progress) if each.name in old}
        if old["best_outputs"] is not None:
            progress |= {"weights": {0: old["best_weights"]}, "outputs": {0: old["best_outputs"]}}
        return None if self._problem.folds else {**checkpoint, "folds": [progress]}

    def _fit(
        self, job: Job, learner: Learner, train: Part, held_out: Part, progress: Progress, fold: int | None
    ) -> Fit:
        metric, callbacks = self._problem.metric, self._setup.custom.callbacks
        # A metric that counts labels moves in steps, and would keep a lucky check from the middle of the schedule.
        by_loss = self._problem.kind == "flat" and metric.reads == "labels" and self.optimisation.is_fast

        def validate() -> Check:
            outputs = learner.predict(held_out)
            if not np.isfinite(outputs).all():
                raise Diverged(f"the outputs became NaN by step {progress.step}")
            # A fold is too small to pick weights by, and may lack a class: the folds are scored together.
            judged = None if self._problem.folds else self._scorer.judge([held_out], outputs)
            score = judged.score if judged else 0.0
            logs = {"score": score, f"val_{metric.name}": score}
            if callbacks:
                loss = keras.losses.get(learner.model.loss)(self.optimisation.encode_targets(held_out.labels), outputs)
                logs["val_loss"] = float(keras.ops.mean(loss))
            if judged and by_loss:
                return Check(outputs, -cross_entropy(held_out.labels, judged.outputs), logs)
            return Check(outputs, metric.merit(score) if judged else None, logs)

        def report_progress(progress: Progress) -> None:
            fraction = ((fold or 1) - 1 + progress.share) / (len(self._problem.folds) or 1)
            epochs = (job.first_step + progress.step) * job.batch_size / len(train)
            self._setup.report_progress(TrainingProgress(job.label, fraction, epochs, progress.losses[-1]))

        return Fit(
            learner,
            self.optimisation,
            self._batches(train, job),
            self._clock,
            validate,
            steps=job.steps,
            first_step=job.first_step,
            steps_per_epoch=len(train) / job.batch_size,
            checks=job.checks,
            validation_steps=_FORWARD_SHARE * (1 + job.may_mirror) * len(held_out) / job.batch_size,
            patience=None if self._problem.folds else self._setup.settings.patience,
            chance_merit=-self._scorer.baseline_loss if by_loss else self._chance_merit,
            peak_rate=learner.peak_rate,
            hooks=hooks_for(callbacks, learner.model, job, fold),
            progress=progress,
            report_progress=report_progress,
        )

    def _batches(self, train: Part, job: Job) -> Batches:
        size, augmentation = job.batch_size * job.candidates_per_example, Augmentation(**job.augmentation)
        return Batches(train, size, job.seed, augmentation, self.resident_data.get_examples(train))

    @cached_property
    def _chance_merit(self) -> float:
        return self._problem.metric.merit(self._scorer.baseline_score(self._problem.train.sample(2000).labels))


def _is_at(job: Job, fit: Fit, requested_job: Job, checkpoint: dict[str, Any]) -> bool:
    return job == requested_job and fit.progress.step == checkpoint["folds"][-1]["step"]
