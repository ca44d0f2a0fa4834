"""The training loop. Its schedule ends on the last step or on the last second, and it can pause and go on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

import keras
import numpy as np

from deepswarm_tf.clock import Clock
from deepswarm_tf.storage.weights import Weights
from deepswarm_tf.train.batches import Batches
from deepswarm_tf.train.hooks import has_batch_hooks
from deepswarm_tf.train.learner import Learner
from deepswarm_tf.train.optimisation import Optimisation

_CURVE_POINTS = 10
_INTERVAL_SECONDS = 0.5  # the clock is read about this often, unless one step takes longer
_MOST_KEPT_CHECKS, _MOST_KEPT_OUTPUTS = 10, 1_000_000


class Diverged(Exception):
    pass


@dataclass
class Progress:
    """Plain data: with the model's and the optimizer's variables, it is a checkpoint."""

    step: int = 0
    share: float = 0.0  # of the schedule
    step_seconds: float = 0.0
    rate_scale: float = 1.0  # what the user's callbacks have done to the rate
    losses: list[float] = field(default_factory=list)  # since the curve's last point
    curve: list[dict[str, float]] = field(default_factory=list)
    checks: int = 0
    checks_without_gain: int = 0
    best_merit: float = -math.inf
    best_check: int = 0
    # By check. The outputs of checks that were passed over tell how much the choice among them flatters the best.
    weights: dict[int, Weights] = field(default_factory=dict)
    outputs: dict[int, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    outputs: np.ndarray
    merit: float | None  # None where the folds choose a check together, afterwards
    logs: dict[str, float]  # "score", and the names that Keras callbacks monitor


@dataclass
class Fit:
    learner: Learner
    optimisation: Optimisation
    batches: Batches
    clock: Clock
    validate: Callable[[], Check]
    steps: int
    first_step: int
    steps_per_epoch: float
    checks: int
    validation_steps: float  # a validation takes about as long as this many steps
    patience: int | None
    chance_merit: float
    peak_rate: float | None  # None when the optimizer brings its own schedule
    hooks: keras.callbacks.CallbackList
    progress: Progress
    report_progress: Callable[[Progress], None]
    _has_begun: bool = False

    @property
    def model(self) -> keras.Model:
        return self.learner.model

    @cached_property
    def _has_batch_hooks(self) -> bool:
        return has_batch_hooks(self.hooks.callbacks)

    def run(self, ends_at: float, pauses_at: float) -> bool:
        """True when the training is over, False when it paused."""
        if not self._has_begun:
            self._has_begun, self.model.stop_training = True, False
            self.hooks.on_train_begin()
            self._call_hook(self.hooks.on_epoch_begin, self.progress.checks)
            self.learner.prepare(self.batches.get_block(self.first_step + self.progress.step))
        is_over = True
        try:
            is_over = self._train_intervals(ends_at, pauses_at)
        finally:  # after a failure too, so that loggers close their files
            if is_over:
                self.hooks.on_train_end()
        return is_over

    def _train_intervals(self, ends_at: float, pauses_at: float) -> bool:
        """An interval is a run of steps that the host queues on the device without waiting for any of them."""
        progress, step_seconds = self.progress, 0.0
        for interval_index in count():
            max_steps = math.ceil(_INTERVAL_SECONDS / step_seconds) if step_seconds else 1
            began = self.clock.now()
            steps_left = max(1.0, self._count_steps_left(ends_at - began, step_seconds))
            fractions = self._plan_interval(steps_left, 1 if self._has_batch_hooks else max_steps)
            self._train_interval(fractions[:-1])
            now, progress.share = self.clock.now(), fractions[-1]
            if interval_index:  # the first step includes compilation
                measured = max(now - began, 1e-9) / (len(fractions) - 1)
                step_seconds = (measured + (step_seconds or measured)) / 2
                progress.step_seconds += now - began
            is_over = self._count_steps_left(ends_at - now, step_seconds) < 1 or self.model.stop_training
            self.report_progress(progress)
            is_check = is_over or self._is_check_due(progress.share)
            if is_check or self._is_curve_point_due(progress.share):
                progress.curve.append({"step": progress.step, "loss": round(float(np.mean(progress.losses)), 5)})
                progress.losses = []
            if (is_check and self._check_says_stop()) or is_over:
                return True
            if is_check:
                self._call_hook(self.hooks.on_epoch_begin, progress.checks)
            if now > pauses_at:
                break
        return False

    def _count_steps_left(self, seconds_left: float, step_seconds: float) -> float:
        """Leaves time for the last validation. `step_seconds` is 0 until it has been measured."""
        if self.progress.share >= 1:
            return 0.0
        affordable = seconds_left / max(step_seconds, 1e-9) - self.validation_steps
        return min(self.steps - self.progress.step, affordable)

    def _plan_interval(self, steps_left: float, max_steps: int) -> list[float]:
        """Returns the fraction of the schedule before each step of the next interval, and after its last step."""
        progress, block_steps = self.progress, self.batches.block_steps
        steps_in_block = block_steps - (self.first_step + progress.step) % block_steps
        fractions = [progress.share]
        for offset in range(min(max_steps, steps_in_block, int(steps_left))):
            fractions.append(fraction := fractions[-1] + (1 - fractions[-1]) / (steps_left - offset))
            if self._is_check_due(fraction) or self._is_curve_point_due(fraction):
                break
        return fractions

    def _is_check_due(self, fraction: float) -> bool:
        return fraction * self.checks >= self.progress.checks + 1 - 1e-9

    def _is_curve_point_due(self, fraction: float) -> bool:
        return fraction * _CURVE_POINTS >= len(self.progress.curve) + 1 - 1e-9

    def _train_interval(self, fractions: list[float]) -> None:
        progress, step, optimizer = self.progress, self.first_step + self.progress.step, self.model.optimizer
        peak_rate = (self.peak_rate or 0.0) * progress.rate_scale
        rates = [
            peak_rate * self.optimisation.rate_factor(fraction, (step + offset) / self.steps_per_epoch)
            for offset, fraction in enumerate(fractions)
        ]
        if self._has_batch_hooks:  # they may read the rate, or set it for this step
            if self.peak_rate is not None:
                optimizer.learning_rate = rates[0]
            self.hooks.on_train_batch_begin(progress.step)
            rates = [float(optimizer.learning_rate)]
        block, first_index = self.batches.get_block(step), step % self.batches.block_steps
        for loss in self.learner.train_steps(block, first_index, rates):
            if not math.isfinite(loss):
                raise Diverged(f"the loss became {'NaN' if math.isnan(loss) else loss} at step {progress.step + 1}")
            if self._has_batch_hooks:
                self.hooks.on_train_batch_end(progress.step, {"loss": loss})
            progress.step += 1
            progress.losses.append(loss)

    def _check_says_stop(self) -> bool:
        progress = self.progress
        progress.checks += 1
        logs = {"loss": progress.curve[-1]["loss"]}
        check = self.validate()
        logs.update(check.logs)
        if check.merit is None:
            progress.best_check = progress.checks
        else:
            progress.curve[-1]["score"] = logs.pop("score")
            progress.checks_without_gain = 0 if check.merit > progress.best_merit else progress.checks_without_gain + 1
            if check.merit >= progress.best_merit:
                progress.best_merit, progress.best_check, progress.weights = check.merit, progress.checks, {}
        progress.outputs[progress.checks] = check.outputs
        if progress.best_check == progress.checks:
            progress.weights[progress.checks] = self.learner.network.get_weights()
        while len(progress.outputs) > max(1, min(_MOST_KEPT_CHECKS, _MOST_KEPT_OUTPUTS // check.outputs.size)):
            oldest = next(number for number in progress.outputs if number != progress.best_check)
            del progress.outputs[oldest]
            progress.weights.pop(oldest, None)
        self._call_hook(self.hooks.on_epoch_end, progress.checks - 1, logs)
        stalled = self.patience is not None and progress.checks_without_gain >= max(1, self.patience)
        # Under a decaying rate the gain comes last, so only a training that has learnt nothing is given up.
        hopeless = not self.optimisation.is_fast or progress.best_merit <= self.chance_merit
        return self.model.stop_training or (stalled and hopeless)

    def _call_hook(self, hook: Callable[..., None], *arguments: Any) -> None:
        if not self.hooks.callbacks:
            return
        before = float(self.model.optimizer.learning_rate)
        hook(*arguments)
        if before:
            self.progress.rate_scale *= float(self.model.optimizer.learning_rate) / before
