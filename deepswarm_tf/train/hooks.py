"""The user's Keras callbacks, which were written for one training and here see many."""

import copy
import os
from collections.abc import Sequence
from typing import Any

import keras

from deepswarm_tf.jobs import Job


def hooks_for(callbacks: Sequence[Any], model: keras.Model, job: Job, fold: int | None) -> keras.callbacks.CallbackList:
    """For one job on one fold. Each callback finds in its `params` which that is."""
    name = f"trial{job.trial}_{job.label.replace(':', '-')}" + (f"_fold{fold}" if fold else "")
    which = {"training": name, "trial": job.trial, "purpose": job.purpose}
    own = [_for_one_training(callback, which) for callback in callbacks]
    return keras.callbacks.CallbackList(
        own, model=model, epochs=job.checks, steps=job.steps // job.checks, verbose=0, **which
    )


def has_batch_hooks(callbacks: Sequence[Any]) -> bool:
    """Whether a callback overrides a method that is called around each training step."""
    return any(
        getattr(getattr(callback, name), "__func__", None) is not getattr(keras.callbacks.Callback, name)
        for callback in callbacks
        for name in ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
    )


def _for_one_training(callback: Any, which: dict[str, Any]) -> Any:
    if isinstance(callback, keras.callbacks.CSVLogger):
        return _SharedLog(callback, which)
    if isinstance(callback, keras.callbacks.TensorBoard):
        callback = copy.copy(callback)
        callback.log_dir = os.path.join(callback.log_dir, which["training"])
    return callback


class _SharedLog(keras.callbacks.Callback):
    """Opens the file for each row, since other workers add theirs meanwhile."""

    def __init__(self, logger: keras.callbacks.CSVLogger, which: dict[str, Any]) -> None:
        super().__init__()
        self._logger, self._which = copy.copy(logger), which
        self._logger.append = True

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        self._logger.set_model(self.model)
        self._logger.on_train_begin()
        self._logger.on_epoch_end(epoch, {**(logs or {}), **self._which})
        self._logger.on_train_end()


def clear_logs(callbacks: Sequence[Any]) -> None:
    """As a new run begins, which to a `CSVLogger` that does not append is the time to start its file afresh."""
    for callback in callbacks:
        if isinstance(callback, keras.callbacks.CSVLogger) and not callback.append:
            callback.on_train_begin()
            callback.on_train_end()
            callback.csv_file = None  # even a closed file could not be sent to a worker
