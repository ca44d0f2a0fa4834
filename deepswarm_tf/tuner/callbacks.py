"""The training side of time limits and early dropping."""

import math
from time import monotonic
from typing import Any

import keras
from keras_tuner.engine.trial import TrialStatus

from deepswarm_tf.tuner.budget import PROGRESS, SECONDS_LEFT, TURN_LEFT


class StopTrial(keras.callbacks.Callback):
    """Stops one trial's training when its time is up, or when the oracle drops it.

    The first execution speaks for the trial. The others stop where it did, so that their scores can be averaged.
    """

    def __init__(
        self, oracle: Any, trial: Any, *, reports: bool, executions: int = 1, validation_seconds: float = 0.0
    ) -> None:
        super().__init__()
        self.trial_id = trial.trial_id
        self.validation_seconds = validation_seconds  # kept back, since Keras validates after a stop
        self._oracle = oracle
        self._reports = reports
        self._executions = executions
        self._is_first = True
        self._steps, self._last_step = 0, math.inf  # the ends of batches and of epochs, in one execution
        self._best: float | None = None
        self._began, self._validation_began = monotonic(), 0.0
        self._search_deadline = self._first_deadline = math.inf
        self._read_deadlines(trial)

    def __deepcopy__(self, memo: dict[int, Any]) -> "StopTrial":
        return self  # KerasTuner copies callbacks for each execution, but the limits are the whole trial's

    @property
    def is_out_of_time(self) -> bool:
        deadline = self._first_deadline if self._is_first else self._search_deadline
        return monotonic() + self.validation_seconds >= deadline

    @property
    def stopped(self) -> bool:
        return self._steps >= self._last_step or self.is_out_of_time

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._step()

    def on_test_begin(self, logs: Any = None) -> None:
        self._validation_began = monotonic()

    def on_test_end(self, logs: Any = None) -> None:
        self.validation_seconds = monotonic() - self._validation_began

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        objective, is_dropped = self._oracle.objective, False
        if self._reports and self._is_first and objective.has_value(logs or {}):
            value = float(objective.get_value(logs))
            if self._best is None or math.isnan(self._best) or objective.better_than(value, self._best):
                self._best = value
            answer = self._oracle.update_trial(self.trial_id, {PROGRESS: self._best}, step=epoch + 1)
            is_dropped = answer.status == TrialStatus.STOPPED
            self._read_deadlines(answer)
        self._step(is_dropped)

    def on_train_end(self, logs: Any = None) -> None:
        self._is_first, self._steps = False, 0

    def _step(self, is_dropped: bool = False) -> None:
        self._steps += 1
        if is_dropped or self.stopped:
            self._last_step = min(self._last_step, self._steps)
            self.model.stop_training = True

    def _read_deadlines(self, trial: Any) -> None:
        if trial.metrics.exists(SECONDS_LEFT):
            now, left = monotonic(), trial.metrics.get_last_value
            self._search_deadline = now + left(SECONDS_LEFT)
            own_share = (self._search_deadline - self._began) / self._executions
            self._first_deadline = min(now + left(TURN_LEFT), self._began + own_share)
