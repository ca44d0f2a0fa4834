"""A long table's labelled rows → an example for each series, or for each window."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem import windows
from deepswarm_tf.problem.series import Recordings, SeriesCode, numbered
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources.examples import Examples
from deepswarm_tf.sources.rows import Rows, stored
from deepswarm_tf.sources.signals import SignalReader
from deepswarm_tf.sources.tables import as_table
from deepswarm_tf.wording import counted, some

_FEWEST_SERIES = 5  # with fewer, too much would hang on which one is held out
_IN_ONE_SERIES = 0.1  # of the rows may have a class that no other series has


def series_examples(
    examples: Examples, code: SeriesCode, reader: SignalReader, settings: DataSettings, *, to_split: bool
) -> Examples:
    if isinstance(examples.inputs, Rows) and len(examples.inputs.shape) > 1:
        return examples  # test data may come as arrays of signals
    table = as_table(examples.inputs, header=code.header)
    table = table.unfiltered or table
    apart = None
    if code.window and examples.groups is not None and not (settings.group or code.subject):
        apart = np.full(len(table), -1)
        apart[examples.places] = numbered(examples.groups)
    recordings = Recordings(table, code, apart)
    labelled = np.full(len(table), -1)
    labelled[examples.places] = np.arange(len(examples.labels))
    labelled = labelled[recordings.rows]  # for each of the recordings' rows, its position in `examples` or -1
    if code.window:
        return _windows(examples, recordings, labelled, code.window, reader, settings if to_split else None)
    return _whole_series(examples, recordings, labelled, reader)


def _label_numbers(examples: Examples) -> np.ndarray:
    return numbered(*examples.labels.reshape(len(examples.labels), -1).T)


def _whole_series(examples: Examples, recordings: Recordings, labelled: np.ndarray, reader: SignalReader) -> Examples:
    series, rows = recordings.series[labelled >= 0], labelled[labelled >= 0]
    remedies = {
        "label": "Correct it; or, for an answer at each row, train with data.window set to a number of rows.",
        "group": "Give all rows of a series the same one.",
    }
    groups = None if examples.groups is None else numbered(examples.groups)
    for what, values in (("label", _label_numbers(examples)), ("group", groups)):
        if values is not None and (mixed := (np.diff(values[rows]) != 0) & (np.diff(series) == 0)).any():
            names = some(map(repr, recordings.names[np.unique(series[1:][mixed])].tolist()), 3)
            raise DataError(f"{recordings.table.title}: series {names} has more than one {what}. {remedies[what]}")
    chosen, first = np.unique(series, return_index=True)
    by_name = recordings.names[chosen].argsort()  # so that the order of the rows changes no result
    chosen, signals = chosen[by_name], recordings.signals(chosen[by_name])
    inputs = reader.rows(signals)
    found = examples.selected(inputs, rows[first][by_name])
    found.notes += signals.changes(inputs.shape[0])
    if unlabelled := len(recordings) - len(chosen):
        found.notes.append(f"Left out {unlabelled:,} series with no target")
    return replace(found, kind="signal", names=recordings.names[chosen])


def _windows(
    examples: Examples,
    recordings: Recordings,
    labelled: np.ndarray,
    window: int,
    reader: SignalReader,
    settings: DataSettings | None,
) -> Examples:
    """`settings` are given for the training data, which is yet to be split."""
    spans, notes = list(pairwise(recordings.bounds.tolist())), windows.gap_notes(recordings)
    labels = np.append(_label_numbers(examples), -1)[labelled]
    if settings and examples.groups is None:
        if _splits_by_series(examples, labels, recordings, settings):
            notes.append("The windows of a series stay on one side of the split")
        else:
            spans = windows.blocks(recordings.bounds, window, np.flatnonzero(np.diff(labels)) + 1)
            notes.append(f"The split deals out {counted(len(spans), 'block')} of rows, a window's length apart")
    starts, span_numbers = windows.starts_within(spans, window)
    centres = labelled[starts + window // 2]
    if not (usable := centres >= 0).any():
        raise DataError(
            f"{recordings.table.title} has no window of {window:,} rows with a label at its centre: its longest "
            f"series has {counted(np.diff(recordings.bounds).max(), 'row')}. Lower data.window."
        )
    if short := int((np.diff(recordings.bounds) < window).sum()):
        notes.append(f"Left out {short:,} series shorter than a window")
    if not usable.all():
        notes.append(f"Left out {counted((~usable).sum(), 'window')} with no target at the centre")
    inputs = Rows.of(stored(windows.cut(recordings, starts[usable], window), reader.cache))
    found = examples.selected(inputs, centres[usable])
    groups = span_numbers[usable] if settings and found.groups is None else found.groups
    return replace(found, kind="signal", groups=groups, notes=found.notes + notes)


def _splits_by_series(examples: Examples, labels: np.ndarray, recordings: Recordings, settings: DataSettings) -> bool:
    if len(recordings) < _FEWEST_SERIES or settings.split == "time" or settings.date:
        return False
    if (settings.task or examples.task) == "regression" or examples.labels.dtype.kind == "f":
        return True
    pairs = np.unique((labels + 1) * len(recordings) + recordings.series)
    return bool((np.bincount(pairs // len(recordings))[labels + 1] == 1).mean() < _IN_ONE_SERIES)
