"""Where the delivered model goes wrong, from its saved validation outputs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from deepswarm_tf.report.charts import Chart, Point, Series, linear_axis
from deepswarm_tf.report.diagrams import Cell, Heatmap
from deepswarm_tf.storage.record import Record
from deepswarm_tf.storage.validation import load_validation

_MOST_CLASSES, _MOST_PAIRS, _MOST_TARGETS = 20, 8, 6
_MOST_RESIDUALS, _LARGEST_RESIDUALS = 600, 30


class LabelTally(NamedTuple):
    name: str
    found: int
    missed: int
    false_alarms: int


@dataclass(frozen=True)
class Mistakes:
    """Holds the one view that fits the task."""

    rows: int
    left_out: int  # classes, labels or targets
    confusion: Heatmap | None = None
    commonest: list[tuple[str, str, int]] = field(default_factory=list)  # the true class, the predicted, how often
    labels: list[LabelTally] = field(default_factory=list)
    residuals: list[Chart] = field(default_factory=list)


def mistakes(record: Record) -> Mistakes | None:
    """None without a delivered model, or when its outputs cannot be read."""
    if not record.delivered:
        return None
    if (saved := load_validation(record.folder)) is None:
        return None
    view = {"classification": _confusion, "multilabel": _tallies, "regression": _residuals}[record.data["task"]]
    return view(record.data["output_names"], *saved)


def _confusion(names: list[str], labels: np.ndarray, predicted: np.ndarray) -> Mistakes:
    is_wrong = labels != predicted
    wrong = np.bincount(labels[is_wrong], minlength=len(names))
    shown = np.sort(np.argsort(-wrong, kind="stable")[:_MOST_CLASSES])
    left_out = len(names) - len(shown)
    place = np.full(len(names), len(shown))  # every other class shares one last place
    place[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1, len(shown) + bool(left_out)), int)
    np.add.at(counts, (place[labels], place[predicted]), 1)
    rows = []
    for row, (index, tally) in enumerate(zip(shown, counts.tolist(), strict=False)):
        # The root keeps rare mistakes visible beside a full diagonal.
        shades = np.sqrt(np.array(tally) / max(sum(tally), 1)).tolist()
        cells = [Cell(f"{count:,}", shades[column], column != row) for column, count in enumerate(tally)]
        rows.append((names[index], cells))
    columns = [name for name, _ in rows] + ["any other"] * bool(left_out)
    pairs = Counter(zip(labels[is_wrong].tolist(), predicted[is_wrong].tolist(), strict=True))
    commonest = [(names[true], names[taken], count) for (true, taken), count in pairs.most_common(_MOST_PAIRS)]
    return Mistakes(len(labels), left_out, Heatmap("Confusion matrix", columns, rows), commonest)


def _tallies(names: list[str], labels: np.ndarray, outputs: np.ndarray) -> Mistakes:
    true, predicted = labels > 0, outputs >= 0.5
    counts = (cases.sum(axis=0).tolist() for cases in (true & predicted, true & ~predicted, ~true & predicted))
    tallies = sorted(map(LabelTally, names, *counts), key=lambda each: -each.missed - each.false_alarms)
    return Mistakes(len(labels), len(tallies[_MOST_CLASSES:]), labels=tallies[:_MOST_CLASSES])


def _residuals(names: list[str], labels: np.ndarray, outputs: np.ndarray) -> Mistakes:
    columns = (values.reshape(len(labels), -1).T.astype(float) for values in (labels, outputs))
    charts = map(_residual_chart, names[:_MOST_TARGETS], *columns)
    return Mistakes(len(labels), len(names[_MOST_TARGETS:]), residuals=[chart for chart in charts if chart])


def _residual_chart(name: str, true: np.ndarray, predicted: np.ndarray) -> Chart | None:
    residuals = true - predicted
    rows = np.flatnonzero(np.isfinite(residuals))
    if not len(rows):
        return None
    title = f"Residuals of {name}"
    if len(rows) > _MOST_RESIDUALS:
        by_size = rows[np.argsort(-np.abs(residuals[rows]))]
        others = np.linspace(_LARGEST_RESIDUALS, len(rows) - 1, _MOST_RESIDUALS - _LARGEST_RESIDUALS).astype(int)
        rows = np.concatenate([by_size[:_LARGEST_RESIDUALS], by_size[others]])
        title += f": the {_LARGEST_RESIDUALS} largest, and a sample of the rest"
    xs, ys = predicted[rows].tolist(), residuals[rows].tolist()
    across = linear_axis("predicted", xs)
    series = [
        Series("", "line", "rest", [Point(across.low, 0), Point(across.high, 0)]),
        Series("", "dot", "search", list(map(Point, xs, ys))),
    ]
    return Chart(title, across, linear_axis("true − predicted", [0, *ys]), series)
