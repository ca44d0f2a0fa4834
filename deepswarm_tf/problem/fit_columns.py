"""Decides which columns are learnt from, and fits each one's encoding to the training rows."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem import identifiers, leaks, shapes
from deepswarm_tf.problem.columns import (
    PERIOD_DAYS,
    RARE_DIGITS,
    Column,
    ColumnKind,
    FileCode,
    TableCode,
    digest,
    straighten,
)
from deepswarm_tf.problem.identifiers import FREE_TEXT, IDENTIFIER
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources.cells import Table, hash_rows
from deepswarm_tf.sources.examples import Kind
from deepswarm_tf.sources.notation import WITH_UNIT
from deepswarm_tf.sources.tables import as_table
from deepswarm_tf.wording import some

MOST_LEVELS = 64
_MOST_RARE = 2000
_LARGE_OFFSET = 100  # in spans of the signal; float32 then keeps under five digits of what varies
_SKEWED = 1.0
_SPLIT_NAME = re.compile(r"k? ?fold|split|subset|partition|(data ?)?set|usage|is (train|valid|test)\w*")


@dataclass(frozen=True)
class ColumnChoice:
    kind: Kind
    used: dict[str, ColumnKind]
    dropped: dict[str, str]
    header: tuple[str, ...]
    identifiers: tuple[str, ...] = ()  # also those that are kept, ignored or the group
    texts: frozenset[str] = frozenset()  # those of `used` that are free text

    def hashes(self, given: object) -> np.ndarray:
        table = as_table(given, header=self.header)
        return hash_rows([table.values(table.find(name), kind) for name, kind in self.used.items()])

    def learn(
        self, table: Table, rows: np.ndarray, files: Mapping[str, FileCode], *, is_regression: bool = False
    ) -> TableCode:
        dropped = dict(self.dropped)
        columns = _signal(table, list(self.used), rows) if self.kind == "signal" else []
        for name, kind in self.used.items() if self.kind != "signal" else ():
            values = table.values(name, kind)[rows]
            if (values == values[0]).all() or (kind != "category" and np.isnan(values).all()):
                dropped[name] = "constant"
            elif name in self.texts or name in files:
                columns.append(Column(name, kind, file=files.get(name)))
            elif kind == "category":
                columns.append(_category(name, values))
            else:
                column = _quantity(name, kind, values, table.day_order(name) if kind == "date" else None)
                low, high = float(np.nanmin(values)), float(np.nanmax(values))
                columns.append(replace(column, ends=(low, high)) if is_regression and low < high else column)
        if not columns:
            raise _nothing_left(dropped)
        return TableCode(self.header, tuple(columns), dropped, table.shown_mark, table.saved_format, self.identifiers)


def is_identifier(table: Table, name: str) -> bool:
    """Whether any column, hidden or not, says who or what its row is about. Free text and constants do not.

    Codes that only the labels reveal are found by `choose_columns`.
    """
    try:
        return identifiers.reason_to_drop(table, name) == IDENTIFIER
    except DataError:  # an ignored column need not be readable
        return False


def choose_columns(
    table: Table, settings: DataSettings, labels: np.ndarray, *, named: bool, files: Collection[str] = ()
) -> ColumnChoice:
    """Labels that are `named` come from a column that the table already hides. `files` are columns of them."""
    if settings.kind == "image":
        raise DataError("data.kind is image, but the data is a table. Reshape its rows to an array of images.")
    keep = {table.find(name) for name in settings.keep}
    classes = leaks.Classes(labels)
    used: dict[str, ColumnKind] = {}
    dropped, texts = {}, set[str]()
    for name in table.inputs:
        kind = table.cells(name).kind
        values = table.values(name, kind)
        if name in files:
            used[name] = "category"
        elif name in keep:
            used[name] = kind
            texts |= {name} if identifiers.is_free_text(table, name, is_wanted=True) else set()
        elif not named and classes.taken_from(table, name):
            dropped[name] = "the same as the labels"
        elif files and _SPLIT_NAME.fullmatch(identifiers.words_of(name)):
            dropped[name] = "names a split"
        elif files and classes.recoded_as(values):
            dropped[name] = "the labels in other words"
        elif why := identifiers.reason_to_drop(table, name, labels):
            if kind == "category" and np.mean([bool(WITH_UNIT.fullmatch(text)) for text in values if text]) > 0.9:
                raise DataError(
                    f"{table.title}: column '{name}' holds numbers with a unit, such as '{max(values)}'. Bring them "
                    "to one unit and remove it from the cells, or leave the column out with data.ignore."
                )
            dropped[name] = why
        elif not table.has_one_input and classes.recoded_as(values):
            raise DataError(
                f"{table.title}: column '{name}' has one value for each label, so a model would only copy it. If it is "
                "the target in other words, leave it out with data.ignore; if not, name it in data.keep."
            )
        else:
            # Shop 7 is not less than shop 8.
            used[name] = "category" if identifiers.ID_NAME.search(name) and table.is_whole(name) else kind
    codes = [name for name in used if name not in {*keep, *files} and identifiers.fixes_the_label(table, name, classes)]
    for name in codes if len(codes) < len(used) else ():
        del used[name]
        dropped[name] = IDENTIFIER
    texts |= {name for name in used if identifiers.is_free_text(table, name)}
    # Text is no reason to doubt that the other columns are a signal.
    unused_texts = [
        name
        for name, why in dropped.items()
        if why == FREE_TEXT and identifiers.is_free_text(table, name, is_wanted=table.has_one_input)
    ]
    if not used and (not unused_texts or settings.kind == "signal"):
        raise _nothing_left(dropped)
    others = [name for name, kind in used.items() if kind != "number"]
    if settings.kind == "signal" and others:
        raise DataError(f"data.kind is signal, but {some(others)} holds no numbers. Leave it out with data.ignore.")
    is_signal = settings.kind == "signal"
    if settings.kind is None and used and not others:
        step = max(1, len(table) // 1000)
        is_signal = shapes.is_smooth(np.column_stack([table.numbers(name)[::step] for name in used]))
        is_signal = is_signal and not any(np.isnan(table.numbers(name)).any() for name in used)
    undecided = keep.union(table.hidden).difference(table.targets)
    naming = tuple(
        name
        for name in table.frame.columns.tolist()
        if dropped.get(name) == IDENTIFIER or name in files or (name in undecided and is_identifier(table, name))
    )
    if is_signal:
        return ColumnChoice("signal", used, dropped, tuple(table.inputs), naming)
    for name in unused_texts:
        used[name] = "category"
        del dropped[name]
    # By name, so that the order of a file's columns changes no result.
    return ColumnChoice(
        "flat", dict(sorted(used.items())), dropped, tuple(table.inputs), naming, frozenset({*texts, *unused_texts})
    )


def _nothing_left(dropped: dict[str, str]) -> DataError:
    reasons = some(f"{name} ({why})" for name, why in dropped.items())
    return DataError(f"No column is left to learn from: {reasons}. Add columns, or name some in data.keep.")


def _signal(table: Table, names: list[str], rows: np.ndarray) -> list[Column]:
    """One centre serves all samples, so that the signal keeps its shape."""
    ends = np.array([(values.min(), values.max()) for values in (table.numbers(name)[rows] for name in names)])
    low, high = float(ends.min()), float(ends.max())
    span, middle = high - low, (low + high) / 2
    centre = middle if abs(middle) > _LARGE_OFFSET * span else 0.0
    return [Column(name, "number", raw=True, centre=centre, usual=(low - span, high + span)) for name in names]


def _category(name: str, values: np.ndarray) -> Column:
    counts = Counter(values.tolist())
    commonest = sorted(counts, key=lambda level: (-counts[level], level))[:MOST_LEVELS]
    levels = tuple(sorted(level for level in commonest if counts[level] > 1 or level == commonest[0]))
    rest = counts.keys() - levels
    return Column(
        name,
        "category",
        tuple(map(digest, levels)),
        flag=bool(rest),
        digests=True,
        rare=tuple(sorted(digest(text)[:RARE_DIGITS] for text in rest)) if len(rest) <= _MOST_RARE else None,
        digits=max((len(text) for text in counts if text[:1] == "0" and text.isdecimal()), default=0),
    )


def _quantity(name: str, kind: ColumnKind, values: np.ndarray, day_first: bool | None) -> Column:
    known = np.sort(values[~np.isnan(values)])
    log_unit = _log_unit(known) if kind == "number" else None
    straight = straighten(known, log_unit)
    low, centre, high = _quantiles(straight, 0.1, 0.5, 0.9)
    spread = (high - low) / 2.563 or np.ptp(straight) or 1.0  # for normal data, the standard deviation
    periods = tuple(
        period
        for period in (PERIOD_DAYS if kind == "date" else ())
        if np.ptp(known) >= period and np.ptp(known % period) > 1e-6
    )
    return Column(
        name,
        kind,
        flag=len(known) < len(values),
        log_unit=log_unit,
        centre=float(centre),
        spread=float(spread),
        periods=periods,
        day_first=day_first,
        usual=_usual(kind, float(known[0]), float(known[-1]), log_unit),
    )


def _usual(kind: ColumnKind, low: float, high: float, log_unit: float | None) -> tuple[float, float]:
    """The training range, widened by half on each side: by a year at most, and by more above a long tail."""
    margin = min((high - low) / 2, PERIOD_DAYS[0] if kind == "date" else np.inf)
    if log_unit is None:
        return low - margin, high + margin
    return low - log_unit, high + 4 * margin


def _quantiles(ordered: np.ndarray, *shares: float) -> list[float]:
    """As numpy.quantile, whose overhead would be most of the time that a wide table takes."""
    last = len(ordered) - 1
    places = [divmod(share * last, 1) for share in shares]
    pairs = [(ordered[int(below)], ordered[min(int(below) + 1, last)], part) for below, part in places]
    return [low + part * (high - low) for low, high, part in pairs]


def _log_unit(values: np.ndarray) -> float | None:
    """The size below which the logarithm turns linear, if one makes the bulk of sorted values much more symmetric."""
    if values[0] < 0:
        return None
    low, high = _quantiles(values, 0.005, 0.995)
    bulk = np.clip(values, low, high)
    if np.count_nonzero(bulk[1:] != bulk[:-1]) < 10 or (skew := _skew(bulk)) < _SKEWED:
        return None
    unit = float(_quantiles(values[values > 0], 0.05)[0])
    return unit if abs(_skew(straighten(bulk, unit))) < skew / 2 else None


def _skew(values: np.ndarray) -> float:
    centred = values / np.abs(values).max()
    centred -= centred.sum() / len(values)
    squares = centred * centred
    return float((squares * centred).sum() / squares.sum() ** 1.5 * len(values) ** 0.5)
