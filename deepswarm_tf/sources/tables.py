"""Tables as examples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepswarm_tf.errors import DataError, suggest
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources.cells import Table
from deepswarm_tf.sources.csvfile import Reading
from deepswarm_tf.sources.examples import Examples
from deepswarm_tf.sources.formats import FileFormat
from deepswarm_tf.sources.frames import as_frame, is_frame
from deepswarm_tf.sources.plain_reader import as_matrix
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.sources.tablefiles import read_table
from deepswarm_tf.sources.targets import labels_of, unlabelled
from deepswarm_tf.wording import counted, some

_TO_PREDICT = (
    " Test and validation data need labels. To predict for these rows, train without them (leave out --test), then run "
    "`deepswarm-tf predict RUN FILE` or call result.predict."
)


def as_table(given: Any, reading: Reading | None = None, header: Sequence[str] | None = None) -> Table:
    """`reading` is for a file. `header` names the columns of an array."""
    if isinstance(given, Table):
        return given
    if isinstance(given, Path):
        return read_table(given, reading or Reading())
    if is_frame(given):
        return Table(as_frame(given))
    if isinstance(given, Rows):
        given = given.store[given.index].reshape(len(given), *given.shape)  # `take` would round to float32
    return Table(pd.DataFrame(as_matrix(given, header), columns=header))


def table_examples(given: Any, settings: DataSettings, first: Examples | None, *, labelled: bool) -> Examples:
    """With `labelled`, the target columns are taken as labels. `first` is the training data, for any other."""
    training = first is None
    like = first.inputs if first and isinstance(first.inputs, Table) else None
    form = FileFormat(settings.encoding, settings.header, settings.sheet, like.layouts if like else ())
    expected = [*(settings.target or ()), *(like.inputs if like else ())]
    table = as_table(
        given, Reading("training" if training else "held out", expected, form), like.inputs if like else None
    )
    if labelled and not training:
        _require_labels(table, settings.target or (), like)
    if labelled and not settings.target:
        raise DataError(
            f"Which column is to be predicted? Name it with --target COLUMN (the setting data.target), or pass "
            f"labels. {table.title} has the columns {some(table.frame.columns, 30)}."
        )

    def columns(names: Sequence[str | None], required: bool) -> tuple[str, ...]:
        return tuple(filter(None, map(table.find if required else table.match, filter(None, names))))

    targets = columns(settings.target or (), labelled)
    group, weight = columns([settings.group], training), columns([settings.weight], training)
    ignored = columns(settings.ignore, training)
    table.decimal, table.day_first, table.hidden = (
        settings.decimal,
        settings.day_first,
        targets + group + weight + ignored,
    )
    table.like, table.targets = like, targets
    if targets and training and not labelled:
        table.notes.append(f"Not learnt from, as the target: {some(targets)}")
    kept = None
    if labelled:
        kept = ~np.any([unlabelled(table, name) for name in targets], axis=0)
        if not kept.any():
            raise DataError(
                f"{table.title} has no row with a value for {some(targets)}.{'' if training else _TO_PREDICT}"
            )
        if not kept.all():
            # A frame's index may hold names, and notes are saved in the run folder.
            where = (
                f"line {some(table.frame.index[~kept], 5)}" if table.file else f"row {some(np.flatnonzero(~kept), 5)}"
            )
            if not (settings.series or settings.window):  # there such rows are steps like any other
                table.notes.append(f"Left out {counted((~kept).sum(), 'row')} with no target: {where}")
            table = replace(table, frame=table.frame[kept], unfiltered=table)
    if not table.inputs:
        raise DataError(f"{table.title} has no column to learn from besides {some(table.hidden)}.")
    return Examples(
        table,
        labels_of(table, settings.task, first.labels if first else None) if labelled else np.empty(0),
        targets,
        task="classification" if labelled and len(targets) == 1 and table.cells(targets[0]).is_categorical else None,
        groups=_groups(table, group[0]) if group and training else None,
        weights=table.numbers(weight[0]) if weight else None,
        positions=None if kept is None else np.flatnonzero(kept),
        given=None if kept is None else len(kept),
        notes=table.notes + [f"Left out by data.ignore: {some(ignored)}"] * bool(ignored and training),
    )


def label_of_each_row(given: Any, keys: Sequence[str], labels: Any) -> np.ndarray:
    """Positions among labels that are indexed by the names of a long table's series."""
    table, index = as_table(given), getattr(labels, "index", None)
    if (
        isinstance(index, pd.Index)
        and index.is_unique
        and len(keys) == 1
        and (index.name or not isinstance(index, pd.RangeIndex))
    ):
        positions = index.astype(str).get_indexer(table.texts(table.find(keys[0])))
        if (positions >= 0).all():
            return positions
    raise DataError(
        f"{table.title} has {len(table):,} rows but there are {len(labels):,} labels. Give one for each row, or a "
        f"pandas Series with one for every '{keys[0]}', whose index has that name."
    )


def _require_labels(table: Table, targets: Sequence[str], like: Table | None) -> None:
    others = [name for name in table.inputs if not (like and like.match(name))]
    for name in targets:
        if not table.match(name) and (like is None or len(others) < len(table.inputs)):
            hint = suggest(name, others)
            raise DataError(
                f"{table.title} has no column '{name}', so it cannot be scored."
                + (f" {hint}" if hint.startswith("Did") else _TO_PREDICT)
            )


def _groups(table: Table, name: str) -> np.ndarray:
    groups = table.categories(name)
    if (empty := table.texts(name) == "").any():
        raise DataError(f"{table.where(name, int(empty.argmax()))} is empty. Give every row a group.")
    return groups
