"""What ties a table's rows together: the subject that they describe, and when they happened.

A random split would put a subject, or the days around a date, on both sides, and so flatter the model.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.fit_columns import ColumnChoice, is_identifier
from deepswarm_tf.problem.identifiers import IDENTIFIER
from deepswarm_tf.problem.splits import Structure, joined
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources.cells import Table

_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)
_STAMP_NAME = re.compile(r"time.?stamp|date.?time|unix|(?<![a-z])(date|ts)(?![a-z])", re.IGNORECASE)
_PERIOD_NAME = re.compile(r"(?<![a-z])(time|year|quarter|month|week|day)(?![a-z])", re.IGNORECASE)
_LEAST_STAMP = 19_000_101  # a date written as digits; Unix times are larger still
_FEWEST_MOMENTS = 5
_SORTED = 0.9  # of the steps from row to row go one way; the rest are where the next subject begins
_BRIEF = 0.2  # of the whole period: subjects that last less follow one another
_MATTERS, _DECIDES = 0.05, 0.9  # shares of the labels' variance
_CLEAR = 3  # standard deviations
_PERIODS = 20


class _Column(NamedTuple):
    name: str
    values: np.ndarray


def find_structure(
    table: Table,
    choice: ColumnChoice,
    targets: tuple[str, ...],
    labels: np.ndarray,
    groups: np.ndarray | None,
    settings: DataSettings,
) -> Structure:
    """What the settings leave open is read from the columns and from a DataFrame's index. `labels` are coded."""
    index = _index_of(table)
    columns = [(table, name) for name in table.frame.columns if name not in targets]
    columns += [(index, name) for name in index.frame.columns] if index else []
    if settings.date:
        name = table.find(settings.date)
        return _by(_Column(name, moments_in(table, name)), None, groups)
    if settings.split == "random" or (settings.split == "auto" and groups is not None):
        return Structure(groups)
    dates = sorted(
        _dates(columns), key=lambda date: (-_sortedness(date.values), np.isnan(date.values).sum(), date.name)
    )
    date = dates[0] if dates else None
    if settings.split == "time":
        is_ordered = date and _sortedness(date.values) >= _SORTED
        return _by(date, None, groups) if is_ordered else Structure(groups, np.arange(len(table)))
    unlearnt = [(source, name) for source, name in columns if source is index or name not in choice.used]
    subject = _one_subject(list(_subjects(unlearnt, choice)), labels)
    if date and subject:
        return _reconciled(date, subject, labels)
    return _by(date, subject)


def find_subject(table: Table, identifiers: list[str], labels: np.ndarray) -> str | None:
    """The identifier that keeps most together, of those that repeat and have no gaps. `labels` are numbered."""
    whole = [name for name in identifiers if (table.categories(name) != "").all()]
    counts = {name: len(table.cells(name).texts) for name in whole}
    # One that is merely the label in other words would leave no class on both sides.
    found = [name for name in whole if counts[name] < len(table) and not _is_the_label(table.texts(name), labels)]
    return min(found, key=counts.__getitem__, default=None)


def _is_the_label(values: np.ndarray, labels: np.ndarray) -> bool:
    return bool((pd.factorize(values)[0] == pd.factorize(labels)[0]).all())


def _by(date: _Column | None, subject: _Column | None, groups: np.ndarray | None = None) -> Structure:
    reasons = [f"the latest by '{date.name}'"] if date else []
    reasons += [f"each '{subject.name}' on one side"] if subject else []
    times = None if date is None else np.nan_to_num(date.values, nan=np.nanmin(date.values))  # undated rows train
    return Structure(subject.values if subject else groups, times, ", ".join(reasons))


def _index_of(table: Table) -> Table | None:
    index = table.frame.index
    if table.file or (index.names == [None] and not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)):
        return None
    names = [name or f"index {level + 1}" for level, name in enumerate(index.names)]
    return Table((index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index).to_frame(False, _or_one(names)))


def _or_one(names: list[str]) -> list[str] | str:
    return names if len(names) > 1 else names[0]


def moments_in(table: Table, name: str) -> np.ndarray:
    moments = table.days(name) if table.cells(name).kind == "date" else table.numbers(name)
    if np.isnan(moments).all():
        raise DataError(f"data.date names the column '{name}', which is empty. Name one with dates or numbers.")
    return moments


def _dates(columns: list[tuple[Table, str]]) -> Iterator[_Column]:
    """Columns that say when a row happened. A number is one only by its name, and its size or its order."""
    for table, name in columns:
        kind, is_stamp = table.cells(name).kind, _STAMP_NAME.search(name)
        if _BIRTH.search(name) or not (
            kind == "date" or (kind == "number" and (is_stamp or _PERIOD_NAME.search(name)))
        ):
            continue
        try:
            moments = moments_in(table, name)
        except DataError:  # an ignored column may hold anything
            continue
        known = moments[~np.isnan(moments)]
        is_time = kind == "date" or (is_stamp and known.min() >= _LEAST_STAMP) or _sortedness(known) == 1
        if is_time and 2 * len(known) > len(moments) and len(np.unique(known)) >= _FEWEST_MOMENTS:
            yield _Column(name, moments)


def _sortedness(moments: np.ndarray) -> float:
    steps = np.diff(moments[~np.isnan(moments)])
    rising, falling = int((steps > 0).sum()), int((steps < 0).sum())
    return max(rising, falling) / max(rising + falling, 1)


def _subjects(columns: list[tuple[Table, str]], choice: ColumnChoice) -> Iterator[_Column]:
    """Identifiers that repeat, with a number for each row. A row with none stands alone."""
    for table, name in sorted(columns, key=lambda column: column[1]):
        if choice.dropped.get(name) == IDENTIFIER or is_identifier(table, name):
            texts = table.categories(name)
            numbers = np.where(texts == "", -1 - np.arange(len(texts)), pd.factorize(texts)[0])
            if (numbers := pd.factorize(numbers)[0]).max() + 1 < len(numbers):
                yield _Column(name, numbers)


def _one_subject(subjects: list[_Column], labels: np.ndarray) -> _Column | None:
    """Visits nest inside patients, so both can stay whole. Customers and products cross, so only one can."""
    if len(subjects) < 2:
        return subjects[0] if subjects else None
    together = subjects[0].values
    for subject in subjects[1:]:
        together = joined(together, subject.values)
    if np.bincount(together).max() <= max(len(together) // 10, *(np.bincount(each.values).max() for each in subjects)):
        return _Column("', '".join(subject.name for subject in subjects), together)
    shares = [_explained(subject.values, labels) for subject in subjects]
    telling = [subject.name for subject, share in zip(subjects, shares, strict=True) if share > _MATTERS]
    if len(telling) > 1 and max(shares) < _DECIDES:
        raise DataError(
            f"The identifiers '{telling[0]}' and '{telling[1]}' both repeat and bear on the target, and rows cannot be "
            "split by both. Name the one that will be new when the model is used with --group COLUMN; if neither will "
            "be, set data.split to random."
        )
    return subjects[int(np.argmax(shares))]


def _reconciled(date: _Column, subject: _Column, labels: np.ndarray) -> Structure:
    ranks = pd.Series(date.values).rank(method="min", pct=True, na_option="top")
    by_subject = ranks.groupby(subject.values)
    first = by_subject.transform("min").to_numpy()
    if np.median(by_subject.transform("max") - first) < _BRIEF:
        return _by(_Column(date.name, first), subject)
    of_subject, of_date = (_explained(each, labels) for each in (subject.values, (ranks * _PERIODS).to_numpy(int)))
    if of_subject > _DECIDES or of_date <= _MATTERS:
        return _by(None, subject)
    if of_subject <= _MATTERS:
        return _by(date, None)
    raise DataError(
        f"The target depends both on '{subject.name}' and on '{date.name}', so the score depends on what the model is "
        f"for. For new values of '{subject.name}', give --group with that column; for later dates of the same ones, "
        f"set data.date to '{date.name}'."
    )


def _explained(groups: np.ndarray, labels: np.ndarray) -> float:
    """The share of the labels' variance that lies between groups (adjusted R²), or 0 if it is within chance.

    Classes count as one-hot rows.
    """
    sizes = np.bincount(groups)
    if labels.ndim == 1:
        counts = pd.DataFrame({"group": groups, "label": labels}).value_counts()
        within = len(labels) - (counts.to_numpy() ** 2 / sizes[counts.index.get_level_values("group")]).sum()
        total = len(labels) - (np.bincount(labels) ** 2).sum() / len(labels)
    else:
        ranks = pd.DataFrame(labels).rank()  # so that no outlier decides
        within = ((ranks - ranks.groupby(groups).transform("mean")) ** 2).to_numpy().sum()
        total = ((ranks - ranks.mean()) ** 2).to_numpy().sum()
    between, left = int(np.count_nonzero(sizes)) - 1, max(len(labels) - int(np.count_nonzero(sizes)), 1)
    share, by_chance = 1 - (within / left) / (total / (len(labels) - 1)), math.sqrt(2 * between / left / len(labels))
    return float(share) if share > _CLEAR * by_chance or share > _DECIDES else 0.0
