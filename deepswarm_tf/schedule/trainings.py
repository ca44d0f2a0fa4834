"""The job for each kind of training: a short trial, a finalist, a test of augmentation, and a final training."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any

from deepswarm_tf.jobs import Job, Purpose
from deepswarm_tf.schedule.augmentations import augmentation_named
from deepswarm_tf.schedule.costs import work
from deepswarm_tf.schedule.frozen import Frozen
from deepswarm_tf.schedule.sizing import Sizing, TrialBudget
from deepswarm_tf.schedule.warm_starts import best_warm_start, steps_after_warm_start
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.layers import LayerSpace
from deepswarm_tf.storage.record import Training, Trial

_SLACK = 3  # a short training is cut off at this many times its expected length
_TIGHTEST_LIMIT_SECONDS = 5.0  # on a slow machine, tracing alone can take three
_MOST_IN_SHORT_TUNING_BATCH, _MOST_SHORT_TUNING_ROWS = 32, 600
_LONGEST_TRIAL = 1 / 12  # of the run
_MAX_VALIDATION_FRACTION = 0.03  # of a final training's time
_CANDIDATES_PER_EXAMPLE, _MAX_SAMPLED_VALUES = 3, 2e9  # more input values than that may not fit on a GPU
_MOST_CHECKS, _EPOCHS_PER_CHECK, _SECONDS_PER_CHECK = 10, 3, 60


@dataclass(frozen=True)
class Trainings:
    sizing: Sizing
    budget: TrialBudget
    space: LayerSpace
    stored: Collection[int]  # the trainings whose weights are at hand

    @cached_property
    def frozen(self) -> Frozen:
        return Frozen(self.sizing, self.budget, self.space)

    def fitted(self, label: str, trial: Trial, is_survey: bool = False) -> Job:
        job = self._job(label, trial, "survey" if is_survey else "search", self.budget.batch_size)
        return replace(job, fitted_rows=self.frozen.survey_rows if is_survey else self.budget.fitted_rows)

    def short(self, trial: Trial, proposal: int, fidelity: float) -> Job | None:
        """None for a known candidate that has had its training."""
        sizing, settings, previous = self.sizing, self.sizing.settings, trial.latest
        if previous and (not previous.succeeded or previous.job.is_fitted or fidelity < 1.01 * previous.job.fidelity):
            return None
        if trial.architecture.is_fitted:
            return replace(self.fitted(f"search:{proposal}", trial), proposal=proposal)
        job = replace(self._job(f"search:{proposal}", trial, "search", self.budget.batch_size), proposal=proposal)
        if trial.architecture.backbones:  # its answers for mirror images say whether flips would mislead it
            job = replace(job, may_mirror=True, batch_size=min(job.batch_size, _MOST_IN_SHORT_TUNING_BATCH))
        steps = max(1, round(fidelity * sizing.search_steps(self.budget, trial.architecture, job.batch_size)))
        if trial.architecture.backbones and sizing.speed.is_accelerator and not settings.backend.epochs:
            # There may be no time to compile a backbone again, so the trial trains for up to as long as it compiles.
            affordable = sizing.steps_within(2 * sizing.speed.overhead, trial.architecture, job.batch_size)
            enough = sizing.steps_for(sizing.enough_examples("search"), job.batch_size)
            steps = max(steps, min(round(affordable), enough))
        if sizing.folds == 1 and previous and previous.outcome and previous.number in self.stored:
            job = replace(job, start_from=previous.number, inherited_steps=previous.job.inherited_steps)
            job = replace(job, first_step=previous.job.first_step + previous.outcome.steps)
            steps = max(1, round(steps * (1 - previous.job.fidelity / fidelity)))
        elif source := self._warm_start(trial):
            job = _starting_from(job, source)
            if not settings.backend.epochs:
                steps = steps_after_warm_start(sizing.record, trial.architecture, source, steps, fidelity)
        longest = max(_TIGHTEST_LIMIT_SECONDS, _LONGEST_TRIAL * sizing.seconds) + _SLACK * sizing.speed.compile_seconds
        seconds = min(_SLACK * sizing.seconds_for(steps, trial.architecture, job.batch_size), longest)
        job = replace(job, steps=steps, seconds=seconds if sizing.is_timed else None, fidelity=fidelity)
        checks = (
            max(1, round(self._epochs(job, trial.architecture))) if settings.backend.epochs and sizing.folds == 1 else 1
        )
        rows = self.budget.validation_rows
        if trial.architecture.backbones:  # the budget's are counted for a network that is many times cheaper
            rows = min(rows or _MOST_SHORT_TUNING_ROWS, _MOST_SHORT_TUNING_ROWS)
        return replace(job, checks=checks, validation_rows=rows)

    def finalist_length(self, seconds: float) -> float:
        """In examples: what fits in the time, and no less than a short trial had."""
        sizing, budget = self.sizing, self.budget
        if epochs := sizing.settings.backend.epochs:
            return epochs * sizing.rows
        seconds = max(seconds - sizing.speed.overhead, budget.seconds * sizing.folds)
        return min(sizing.enough_examples("finalist"), sizing.examples_within(seconds, budget.work))

    def finalist(self, label: str, trial: Trial, examples: float) -> Job:
        """Warm starts flatter a late candidate, and a short training a small one. Here neither counts."""
        width = self.sizing.width_for(self.sizes(trial), self.budget.work)
        job = self._job(label, trial, "finalist", self.budget.batch_size, seed_name="finalists")
        steps = self.sizing.steps_for(examples, job.batch_size)
        seconds = _SLACK * self.sizing.seconds_for(steps, self.sizes(trial)[width], job.batch_size)
        rows = self.budget.validation_rows and min(3 * self.budget.validation_rows, self.budget.scored_rows or 10**9)
        return replace(
            job, steps=steps, seconds=seconds if self.sizing.is_timed else None, width=width, validation_rows=rows
        )

    def augmentation_test(self, label: str, plain: Training, augmentation: dict[str, Any]) -> Job:
        """The same training again, for as many steps as it really had."""
        assert plain.outcome
        job = replace(plain.job, label=label, purpose="augmentation", proposal=None)
        job = replace(job, steps=plain.outcome.steps, seconds=_SLACK * job.seconds) if job.seconds else job
        return replace(job, augmentation=job.augmentation | augmentation)

    def final(
        self,
        label: str,
        trial: Trial,
        augmentation: dict[str, Any],
        seconds: float,
        examples: float | None,
        among: int = 1,
        source: Training | None = None,
    ) -> Job:
        """For so many `examples`, or without them until the clock ends it. It is one `among` so many equal members."""
        sizing, final, sizes = self.sizing, self.sizing.settings.final, self.sizes(trial, among)
        if final.epochs or (trial.architecture.backbones and not source):  # it goes on from the trial's best weights
            own = (
                each
                for each in trial.trainings
                if each.succeeded and each.number in self.stored and each.job.width in sizes
            )
            source = max(own, key=lambda each: sizing.record.merit(each.score), default=None)
        width = source.job.width if source else sizing.width_for(sizes, sizing.ideal_work(seconds))
        architecture = sizes.get(width) or trial.architecture
        affordable = sizing.examples_within(seconds, work(architecture))
        seen = (
            examples if examples and final.epochs else min(affordable, examples or 2 * sizing.enough_examples("final"))
        )
        job = self._job(label, trial, "final", sizing.batch_size(seen), seed_name=label)
        most = sizing.steps_within(seconds, architecture, job.batch_size) * (2 if sizing.is_timed else 1)
        steps = sizing.steps_for(examples, job.batch_size) if examples else math.inf
        job = replace(job, steps=max(2, round(steps if final.epochs else min(steps, most))), width=width)
        job = replace(job, seconds=seconds if sizing.is_timed else None, augmentation=augmentation)
        epochs = self._epochs(job, architecture)
        checks = (
            epochs if final.epochs else min(_MOST_CHECKS, max(epochs / _EPOCHS_PER_CHECK, seconds / _SECONDS_PER_CHECK))
        )
        if sizing.resizes and sizing.is_timed:  # then the best weights are nearly always the last
            checks = min(checks, _MAX_VALIDATION_FRACTION * seconds / sizing.estimate_validation_seconds(architecture))
        has_room = self.space.limits.admits(architecture.cost_with(mirrored=True) * among)
        may_mirror = final.mirror and has_room and bool(augmentation.get("horizontal_flip"))
        job = replace(job, checks=max(1, round(checks)), may_mirror=may_mirror)
        if self._samples_by_error(architecture):
            job = replace(job, candidates_per_example=_CANDIDATES_PER_EXAMPLE)
        return _starting_from(job, source) if source else job

    def _samples_by_error(self, architecture: Architecture) -> bool:
        """Whether a final training skips examples that it has learnt. Streamed data would be read for nothing."""
        sizing, problem = self.sizing, self.sizing.problem
        is_planned = sizing.resizes and sizing.settings.backend.recipe == "fast" and sizing.folds == 1
        is_image_classifier = (problem.kind, problem.task) == ("image", "classification") and not architecture.backbones
        return is_planned and is_image_classifier and sizing.rows * math.prod(problem.shape) <= _MAX_SAMPLED_VALUES

    def sizes(self, trial: Trial, among: int = 1) -> dict[float, Architecture]:
        """The trial at each width at which so many like it are within the limits."""
        sized = {width: self.space.architecture(trial.candidate, width) for width in self.sizing.widths}
        return {width: each for width, each in sized.items() if each and self.space.limits.admits(each.cost * among)}

    def _warm_start(self, trial: Trial) -> Training | None:
        """None on small data, where a trial is nearly a whole training and more of it would only flatter."""
        settings = self.sizing.settings
        if self.sizing.folds > 1 or not settings.reuse_weights:
            return None
        return best_warm_start(self.sizing.record, trial.architecture, self.stored, settings.reuse_patience)

    def _job(self, label: str, trial: Trial, purpose: Purpose, batch_size: int, seed_name: object = None) -> Job:
        recipe, sizing = trial.spec.recipe, self.sizing
        return Job(
            label,
            trial.number,
            purpose,
            steps=0,
            batch_size=min(recipe.batch_size or batch_size, sizing.rows),
            seed=Random(repr((sizing.settings.seed, seed_name or trial.number))).randrange(2**31),
            validation_rows=self.budget.scored_rows,
            augmentation=augmentation_named(recipe.augmentation, sizing.problem.shape),
            learning_rate=recipe.learning_rate,
            weight_decay=recipe.weight_decay,
        )

    def _epochs(self, job: Job, architecture: Architecture) -> float:
        steps = min(job.steps, self.sizing.steps_within(job.seconds or math.inf, architecture, job.batch_size))
        return steps * job.batch_size / self.sizing.rows


def _starting_from(job: Job, source: Training) -> Job:
    assert source.outcome
    behind = source.job.inherited_steps + source.job.first_step + source.outcome.steps
    return replace(job, start_from=source.number, inherited_steps=behind)
