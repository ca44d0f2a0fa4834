"""The Python front, and the one way into a run that every front shares."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import DataError, RunFolderError, UserError
from deepswarm_tf.problem.metrics import Metric
from deepswarm_tf.report.page import write_report
from deepswarm_tf.report.terminal import Terminal
from deepswarm_tf.result import Result
from deepswarm_tf.run import on_request
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.session import Session, open_session
from deepswarm_tf.settings.load import SettingsSource, describe_source, load_settings
from deepswarm_tf.sources.dataset import Dataset
from deepswarm_tf.startup import import_keras
from deepswarm_tf.storage.record import Record
from deepswarm_tf.train.orders import Custom


def search(
    x: Any = None,
    y: Any = None,
    *,
    time: str | float | timedelta | None = None,
    trials: int | None = None,
    max_size: str | int | None = None,
    max_latency: str | float | timedelta | None = None,
    run: str | os.PathLike[str] | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    settings: SettingsSource = None,
    overrides: Mapping[str, Any] | None = None,
    validation_data: Any = None,
    test_data: Any = None,
    target: str | Sequence[str] | None = None,
    series: str | Sequence[str] | None = None,
    task: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    length: int | None = None,
    metric: str | Metric | None = None,
    loss: Any = None,
    optimizer: Any = None,
    callbacks: Sequence[Any] = (),
    from_run: str | os.PathLike[str] | None = None,
    baseline: Any = None,
    train_trial: int | None = None,
    verbose: bool = True,
) -> Result:
    """Search, train the winner, test it once and save it. The same call again resumes the run.

    See docs/python.md for the arguments.
    """
    clock, is_file = Clock(), isinstance(baseline, str | os.PathLike)
    named = {
        "time": time,
        "trials": trials,
        "max_size": max_size,
        "max_latency": max_latency,
        "save_folder": run and os.fspath(run),
        "strategy": strategy,
        "seed": seed,
        "workers": workers,
        "from_run": from_run and os.fspath(from_run),
        "baseline": os.fspath(baseline) if is_file else None,
        "data.target": target,
        "data.series": series,
        "data.task": task,
        "data.class_weight": class_weight,
        "metrics": metric if isinstance(metric, str) else None,
        "backend.loss": loss if isinstance(loss, str) else None,
        "backend.optimizer": optimizer if isinstance(optimizer, str) else None,
    }
    loaded = load_settings(
        settings, {**(overrides or {}), **{key: value for key, value in named.items() if value is not None}}
    )
    extras = {"validation_data": validation_data, "groups": groups, "sample_weight": sample_weight, "length": length}
    if isinstance(x, Dataset):
        if any(given is not None for given in (y, test_data, *extras.values())):
            raise DataError("With a Dataset, labels, groups, weights, validation and test data go into the Dataset.")
        dataset: Dataset | None = x
    else:
        is_pair = isinstance(test_data, tuple | list) and len(test_data) == 2
        test_x, test_y = test_data if is_pair else (test_data, None)
        source = loaded.search.data.source if x is None else x
        dataset = None if source is None else Dataset(source, y, test_x, test_y, **extras)
    own_metric, own_loss, own_optimizer = (
        None if isinstance(each, str) else each for each in (metric, loss, optimizer)
    )
    custom = Custom(own_loss, own_optimizer, tuple(callbacks))
    action = Session.run if train_trial is None else partial(on_request.train_trial, trial=train_trial)
    request = Request(loaded, dataset, own_metric, custom, origin=describe_source(settings))
    if baseline is not None and not is_file:
        request = replace(request, baseline=_saved(baseline))
    return result_of(request, action, clock, verbose, train_trial)


def _saved(model: Any) -> bytes:
    if not isinstance(model, import_keras().Model):
        raise UserError(f"The baseline is a {type(model).__name__}. Give a Keras model, or the path of a .keras file.")
    from deepswarm_tf.model.inference import to_bytes

    return to_bytes(model)


def result_of(
    request: Request, action: Callable[[Session], Any], clock: Clock, verbose: bool = True, trial: int | None = None
) -> Result:
    samples = []

    def act(session: Session) -> Any:
        samples.append(session.problem.export_sample())
        return action(session)

    return Result(carry_out(request, act, clock, verbose), trial, samples[0])


def carry_out(request: Request, action: Callable[[Session], Any], clock: Clock, verbose: bool = True) -> Record:
    """Opens the run, acts, and leaves the summary and the report up to date however the action ends."""
    terminal, session, delivered, record = Terminal(clock), None, None, None
    try:
        with open_session(request, clock, terminal if verbose else lambda record, event: None) as session:
            delivered = action(session)
        record = session.record
    finally:
        terminal.close()
        if session and session.record.trials:
            # An interrupt may have come between the journal and the live record.
            record = record or Record(session.folder.path)
            with suppress(RunFolderError):
                write_report(record)
            if verbose:
                terminal.line("")
                terminal.summarise(record, delivered)
    return session.record
