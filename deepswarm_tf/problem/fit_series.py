"""Decides how a long table is read: which column orders it, which are channels, and whether it is cut into windows."""

import re
from dataclasses import replace

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem import windows
from deepswarm_tf.problem.fit_columns import ColumnChoice, choose_columns, is_identifier
from deepswarm_tf.problem.identifiers import IDENTIFIER, words_of
from deepswarm_tf.problem.labels import tidy_labels
from deepswarm_tf.problem.series import Recordings, SeriesCode, numbered
from deepswarm_tf.problem.structure import find_subject
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources.cells import Table
from deepswarm_tf.sources.examples import Examples
from deepswarm_tf.wording import counted, some

_UNIT = r"(?:s|secs?|seconds|ms|millis|milliseconds|us|ns|min|minutes)"
_STEP_NAME = re.compile(
    rf"(?:(?:elapsed|rel|relative|unix|epoch) )?(?:t|ts|time ?(?:step|stamp|point)?|date ?time|step|tick|frame|cycles?|"
    rf"elapsed|seconds|ms|millis|(?:sample|measurement)(?= ))(?: (?:{_UNIT}|idx|index|no|nr|num|number|utc))?"
)
_MIXED = 0.1  # of the series: where fewer have several labels, those are likelier to be mistakes
_RESTLESS = 0.1  # of the steps: a column that changes more often is a measurement
# Rows for each value from which a repeated identifier is plainly a signal's, and not a patient's with some visits.
_FEWEST_STEPS, _FEWEST_UNNAMED_STEPS, _FEWEST_SERIES, _SHORTEST_BOUT = 10, 30, 3, 20


def _is_named_as_step(table: Table, name: str) -> bool:
    return bool(_STEP_NAME.fullmatch(words_of(name))) and table.cells(name).written_kind != "category"


def _is_evenly_spaced(table: Table, name: str, rows: np.ndarray) -> bool:
    try:
        values = table.days(name) if table.cells(name).written_kind == "date" else table.numbers(name)
    except DataError:
        return False
    steps = np.diff(np.sort(values[rows]))
    return len(steps) > 3 and bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def _step_columns(table: Table, names: list[str], series: np.ndarray) -> list[str]:
    """Those that tell the time within a series, the likeliest first. One that counts the rows is no channel either."""
    rows = np.flatnonzero(series == np.bincount(series).argmax())
    found = {}
    for name in names:
        kind, is_named = table.cells(name).written_kind, _is_named_as_step(table, name)
        if is_named or kind == "date" or (table.is_whole(name) and _is_evenly_spaced(table, name, rows)):
            distinct = len(set(table.cells(name).series.iloc[rows].tolist()))
            if distinct > 1:
                found[name] = (is_named or kind == "date", distinct, is_named)
    return sorted(found, key=found.__getitem__, reverse=True)


def _row_labels(examples: Examples) -> np.ndarray:
    labels = tidy_labels(examples.labels, "training")
    return numbered(*labels.reshape(len(labels), -1).T)


def choose_series(examples: Examples, settings: DataSettings) -> tuple[SeriesCode, list[str]]:
    """The code, and notes. `examples` are the labelled rows."""
    table = examples.inputs
    assert isinstance(table, Table)
    if settings.kind not in (None, "signal"):
        raise DataError(f"data.kind is {settings.kind}, but data.series and data.window make signals. Remove one.")
    whole, labels = table.unfiltered or table, _row_labels(examples)
    keys, subject = _keys(table, labels, examples.groups is None and settings.split != "random", settings)
    if taken := set(keys) & set(table.targets):
        raise DataError(f"'{taken.pop()}' is the target, so it cannot also say which series a row is in. Name another.")
    others = [name for name in whole.inputs if name not in (*keys, subject)]
    series = numbered(np.zeros(len(whole)), *map(whole.texts, keys))
    steps = _step_columns(whole, others, series)
    step = whole.find(settings.step) if settings.step else next(iter(steps), None)
    is_date = step and whole.cells(step).written_kind == "date"
    code = SeriesCode(
        keys,
        step,
        window=settings.window,
        subject=subject,
        header=tuple(table.inputs),
        decimal=whole.shown_mark,
        day_first=whole.day_order(step) if step and is_date else None,
        format=table.saved_format,
    )
    recordings = Recordings(whole, code, examples.groups if settings.window and whole is table else None)
    kept = set(map(table.find, settings.keep))
    unused = {name: "it counts the steps" for name in steps if name != step and name not in kept}
    others = [name for name in others if name != step and name not in unused]
    _refuse_stacked_channels(recordings, others)
    channels = _channels(examples, recordings, others, settings, unused)
    window = settings.window or _window_if_labels_vary(examples, labels, recordings)
    notes = ["Not learnt from: " + some((f"{name} ({why})" for name, why in unused.items()), 40)] if unused else []
    return replace(code, channels=channels, window=window), notes


def _keys(
    table: Table, labels: np.ndarray, seeks_subject: bool, settings: DataSettings
) -> tuple[tuple[str, ...], str | None]:
    """The columns that name a series, and an identifier that groups the series."""
    keys = tuple(map(table.find, settings.series or ()))
    series = numbered(np.zeros(len(table)), *map(table.texts, keys))

    def divides_series(name: str) -> bool:
        return bool(numbered(series, table.texts(name)).max() > series.max())

    if settings.group and divides_series(group := table.find(settings.group)):
        keys += (group,)  # trial 1 of one subject is not trial 1 of another
    if not seeks_subject:
        return keys, None
    names = [name for name in table.inputs if name not in keys and is_identifier(table, name)]
    if keys:
        names = [name for name in names if not divides_series(name) and len(table.cells(name).texts) <= series.max()]
    else:
        names = [name for name in names if len(table.cells(name).texts) * (settings.window or 1) <= len(table)]
    subject = find_subject(table, names, labels)
    return keys or ((subject,) if subject else ()), subject


def _refuse_stacked_channels(recordings: Recordings, names: list[str]) -> None:
    table, ties = recordings.table, recordings.ties
    for name in names if ties.any() else ():
        if table.cells(name).kind == "category" and recordings.changes(table.texts(name))[ties].mean() > 0.9:
            raise DataError(
                f"{table.title} has several rows for one '{recordings.step}' of a series, which differ in '{name}'. "
                f"If that tells series apart, add --series {name}. If it names the channel, pivot the table so that "
                "each channel is a column."
            )


def _channels(
    examples: Examples, recordings: Recordings, names: list[str], settings: DataSettings, unused: dict[str, str]
) -> tuple[str, ...]:
    """Those of `names` that are learnt from. The others are added to `unused`, each with the reason."""
    table, whole = examples.inputs, recordings.table
    assert isinstance(table, Table)
    numbers = [name for name in names if whole.cells(name).kind == "number"]
    unused |= {name: "not numbers" for name in names if name not in numbers}
    unused |= {name: "empty" for name in numbers if np.isnan(whole.numbers(name)).all()}
    if not (numbers := [name for name in numbers if name not in unused]):
        raise DataError(f"{table.title} has no column of numbers that could be a channel of a signal. Add one.")
    # Readings in whole numbers can look like identifiers.
    restless = [
        name
        for name in numbers
        if is_identifier(table, name) and recordings.changes(whole.numbers(name)).mean() > _RESTLESS
    ]
    hidden = table.hidden
    table.hidden = tuple(name for name in table.frame.columns if name not in numbers)
    try:
        told = settings.model_copy(update={"kind": "flat", "keep": (*settings.keep, *restless)})
        choice = choose_columns(table, told, tidy_labels(examples.labels, "training"), named=bool(examples.targets))
    finally:
        table.hidden = hidden
    unused |= choice.dropped
    return tuple(name for name in numbers if name in choice.used)


def _window_if_labels_vary(examples: Examples, labels: np.ndarray, recordings: Recordings) -> int | None:
    by_row = np.full(len(recordings.rows), -1)
    by_row[examples.places] = labels
    known = by_row[recordings.rows] >= 0
    labels, series = by_row[recordings.rows][known], recordings.series[known]
    changes = (np.diff(labels) != 0) & (np.diff(series) == 0)
    mixed = np.unique(series[1:][changes])
    if len(mixed) > _MIXED * len(recordings):
        return windows.usual_window(np.diff(recordings.bounds), int(changes.sum()))
    return None


def check_not_long(examples: Examples, choice: ColumnChoice, settings: DataSettings) -> None:
    """A table that plainly holds signals is not learnt row by row, unless the settings say what a row is."""
    table = examples.inputs
    assert isinstance(table, Table)
    if settings.kind or choice.kind != "flat":
        return
    names = [name for name, why in choice.dropped.items() if why == IDENTIFIER]
    names += [table.find(settings.group)] if settings.group else []
    if any(_is_named_as_step(table, name) for name in table.inputs):
        names += [name for name, kind in choice.used.items() if kind == "category" or table.is_whole(name)]
    for name in names:
        if not _FEWEST_SERIES <= len(table.cells(name).texts) <= len(table) / _FEWEST_STEPS:
            continue
        if step := _step_of_signals(examples, choice, name):
            raise DataError(
                f"{table.title} looks like {counted(len(table.cells(name).texts), 'signal')}, one for each '{name}', "
                f"with a row for each '{step}'. To learn from the signals, give --series {name} (the setting "
                "data.series). To learn from each row by itself, set data.kind to flat."
            )


def _step_of_signals(examples: Examples, choice: ColumnChoice, key: str) -> str | None:
    """The column that orders the rows of each `key`, if they are steps of signals whose labels last."""
    table = examples.inputs
    assert isinstance(table, Table)
    series, others = numbered(table.texts(key)), [name for name in table.inputs if name != key]
    sizes = np.bincount(series)
    if np.median(sizes) < _FEWEST_STEPS or not (steps := _step_columns(table, others, series)):
        return None
    if not _is_named_as_step(table, step := steps[0]) and (
        np.median(sizes) < _FEWEST_UNNAMED_STEPS
        or step in choice.dropped
        or not _is_evenly_spaced(table, step, np.flatnonzero(series == sizes.argmax()))
    ):
        return None
    try:
        recordings = Recordings(table, SeriesCode((key,), step))
    except DataError:
        return None
    varying = {
        kind
        for name, kind in choice.used.items()
        if name not in steps and recordings.changes(table.values(name, kind)).any()
    }
    labels_last = recordings.changes(_row_labels(examples)).sum() * _SHORTEST_BOUT <= len(table)
    return step if varying == {"number"} and labels_last and not recordings.ties.any() else None
