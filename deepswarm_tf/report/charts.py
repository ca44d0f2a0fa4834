"""Points and lines on two axes. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from deepswarm_tf.clock import format_duration
from deepswarm_tf.report.wording import format_count, format_score
from deepswarm_tf.storage.record import Record

_INTERVALS = 4
_NARROWEST = 2e-3  # of the values' size; below it, neighbouring ticks would read the same
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_FAR_BEHIND = 5  # times the distance from the best score to the worst quartile
_ALWAYS_NEAR = 0.25  # of the best score

Mark = Literal["line", "stairs", "dot", "diamond", "triangle", "square"]


class Point(NamedTuple):
    x: float
    y: float
    note: str = ""


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]
    is_logarithmic: bool = False

    def holds(self, value: float) -> bool:
        rounding = 1e-6 * (self.high - self.low)
        return self.low - rounding <= value <= self.high + rounding

    def place(self, value: float) -> float:
        """From 0 to 100. A value off the scale is put at its edge."""
        scale: Callable[[float], float] = math.log if self.is_logarithmic else float
        inside = min(self.high, max(self.low, value))
        return round(100 * (scale(inside) - scale(self.low)) / (scale(self.high) - scale(self.low)), 2)


@dataclass(frozen=True)
class Series:
    name: str  # empty: not in the legend
    mark: Mark
    colour: str  # a class of the style sheet
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]

    @property
    def off_scale(self) -> int:
        marks = (each for each in self.series if each.mark not in ("line", "stairs"))
        return sum(not self.y.holds(point.y) for each in marks for point in each.points)

    def placed(self, series: Series) -> list[Point]:
        return [Point(self.x.place(x), round(100 - self.y.place(y), 2), note) for x, y, note in series.points]

    def path(self, series: Series) -> str:
        first, *rest = self.placed(series)
        step = "H{}V{}" if series.mark == "stairs" else "L{} {}"
        return f"M{first.x} {first.y}" + "".join(step.format(x, y) for x, y, _ in rest)


def linear_axis(title: str, values: Sequence[float], label: Callable[[float], str] = "{:.5g}".format) -> Axis:
    low, high = min(values), max(values)
    if high - low <= _NARROWEST * abs(high):
        # Downwards, so that the axis of a perfect score ends at 100%.
        low, high = (low - 2 * _NARROWEST * abs(low), high) if low else (0.0, 1.0)
    return _ticked(title, low, high, _round_step((high - low) / _INTERVALS), label)


def count_axis(title: str, first: int, last: int) -> Axis:
    last = max(last, first + 1)
    step = max(1, _round_step((last - first) / _INTERVALS))
    ticks = [(tick * step, format_count(tick * step)) for tick in range(math.ceil(first / step), int(last / step) + 1)]
    return Axis(title, first, last, ticks)


def time_axis(title: str, seconds: float) -> Axis:
    seconds = max(seconds, 1.0)
    least = seconds / (_INTERVALS + 1)
    step = next((each for each in _TIME_STEPS if each >= least), 86400 * math.ceil(least / 86400))
    return _ticked(title, 0, seconds, step, format_duration)


def cost_axis(title: str, costs: Sequence[float], label: Callable[[float], str] = format_count) -> Axis:
    positive = [each for each in costs if each > 0] or [1]
    low, high = min(positive) / 1.25, max(positive) * 1.25
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 4, 5, 7)):
        ticks = [tick for decade in decades for each in multiples if low <= (tick := each * 10**decade) <= high]
        if len(ticks) >= 3:
            break
    return Axis(f"{title} (log scale)", low, high, [(tick, label(tick)) for tick in ticks], is_logarithmic=True)


def score_axis(record: Record, scores: Sequence[float]) -> Axis:
    """Leaves out scores so far behind that they would flatten all the others."""
    ranked = sorted(scores, key=record.merit, reverse=True)
    spread = abs(ranked[0] - ranked[(len(ranked) - 1) * 3 // 4])
    reach = max(_FAR_BEHIND * spread, _ALWAYS_NEAR * abs(ranked[0])) or math.inf
    direction = "higher" if record.data["maximise"] else "lower"
    return linear_axis(
        f"{record.data['metric']} ({direction} is better)",
        [score for score in ranked if abs(score - ranked[0]) <= reach],
        lambda score: format_score(record, score).replace(".00%", "%"),
    )


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(multiple * power for multiple in (1, 2, 5, 10) if multiple * power >= 0.8 * rough)


def _ticked(title: str, low: float, high: float, step: float, label: Callable[[float], str]) -> Axis:
    ticks = [index * step for index in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
    return Axis(title, ticks[0], ticks[-1], [(tick, label(tick)) for tick in ticks])
