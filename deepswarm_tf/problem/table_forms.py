"""Tables whose rows are not themselves the examples: lists of files, and signals with a row for each step."""

import pandas as pd

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.fit_columns import choose_columns, is_identifier
from deepswarm_tf.problem.fit_series import choose_series
from deepswarm_tf.problem.labels import tidy_labels
from deepswarm_tf.problem.series import SeriesCode, numbered
from deepswarm_tf.problem.structure import find_subject, moments_in
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources import listings
from deepswarm_tf.sources.examples import Examples
from deepswarm_tf.sources.formats import Listing
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.sources.tables import as_table
from deepswarm_tf.wording import some


def series_code(train: Examples, settings: DataSettings, saved: SeriesCode | None) -> SeriesCode:
    """`saved` is that of a run that is resumed."""
    if isinstance(train.inputs, Rows) and len(train.inputs.shape) > 1:
        raise DataError("data.window cuts one recording of (rows, channels), but the examples are signals already.")
    train.inputs = as_table(train.inputs)
    code, notes = (saved, []) if saved else choose_series(train, settings)
    train.notes = train.notes + notes
    _note_structure(train, code.subject, settings)
    return code


def files_of(train: Examples, settings: DataSettings) -> list[str]:
    """The columns whose files are read."""
    table = as_table(train.inputs)
    if settings.kind == "flat" or not (names := listings.file_columns(table)):
        return []
    if found := [name for name in names if listings.finds_files(table, name)]:
        return found
    example = next(filter(None, table.as_written(names[0])))
    missing = f"The files in '{names[0]}', such as {example}, are not in {listings.folder_of(table)}"
    if settings.kind or not any(table.cells(name).kind == "number" for name in table.inputs):
        raise DataError(
            f"{missing}. Write their names relative to that folder, or in full. To learn from the other columns "
            "instead, set data.kind to flat."
        )
    train.notes.append(f"{missing}, so only the other columns are learnt from")
    return []


def is_a_listing(train: Examples, settings: DataSettings, files: list[str]) -> bool:
    """Whether one column of files is all that is learnt from. Then the examples are images or sounds, not rows."""
    if settings.kind or len(files) > 1:
        return bool(settings.kind)
    table, labels = as_table(train.inputs), tidy_labels(train.labels, "training")
    used = choose_columns(table, settings, labels, named=bool(train.targets), files=files).used
    return all(name in files or len(pd.unique(table.values(name, kind))) < 2 for name, kind in used.items())


def listing_of(train: Examples, settings: DataSettings, files: list[str], saved: Listing | None) -> Listing:
    table = as_table(train.inputs)
    listing = saved or Listing(listings.only_column(table, files), table.saved_format)
    others, subject = [name for name in table.inputs if name != listing.column], None
    if train.groups is None and settings.split != "random":
        labels = numbered(*train.labels.reshape(len(table), -1).T)
        subject = find_subject(table, [name for name in others if is_identifier(table, name)], labels)
    _note_structure(train, subject, settings)
    if others:
        train.notes.append(f"Only the files in '{listing.column}' are learnt from, not {some(others)}")
    return listing


def _note_structure(train: Examples, subject: str | None, settings: DataSettings) -> None:
    """Takes what the split must respect from the table, before that is replaced."""
    table = as_table(train.inputs)
    if subject and train.groups is None:
        train.groups, train.grouped_by = table.categories(table.find(subject)), subject
    if settings.date:
        train.times = moments_in(table, table.find(settings.date))
