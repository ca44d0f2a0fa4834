"""Score against cost, and the trials that nothing cheaper matches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from deepswarm_tf.report.charts import Chart, Point, Series, cost_axis, score_axis
from deepswarm_tf.report.selection import drawn_trials
from deepswarm_tf.report.wording import format_count, format_score
from deepswarm_tf.storage.record import Record, Training
from deepswarm_tf.wording import in_bytes, in_milliseconds


class Measure(NamedTuple):
    field: str  # of a training
    title: str
    label: Callable[[float], str]


_OF_EXPORTS = Measure("latency_ms", "latency", in_milliseconds), Measure("size_bytes", "size", in_bytes)
# For runs from before those were recorded.
_COUNTS = Measure("multiply_adds", "multiply-adds", format_count), Measure("parameters", "parameters", format_count)


@dataclass(frozen=True)
class Front:
    charts: list[Chart]
    members: list[Training]  # of either cost's front, cheapest first
    is_effort_equal: bool
    costs: tuple[Measure, ...]


def pareto_front(record: Record, trainings: list[Training], cost: str) -> list[Training]:
    """Cheapest first."""
    members: list[Training] = []
    for training in sorted(trainings, key=lambda each: (getattr(each, cost), -record.merit(each.score))):
        if not members or record.merit(training.score) > record.merit(members[-1].score):
            members.append(training)
    return members


def front(record: Record) -> Front | None:
    scored = [latest for trial in record.trials.values() if (latest := trial.latest) and latest.score is not None]
    if not scored:
        return None
    costs = _OF_EXPORTS if all(each.size_bytes for each in scored) else _COUNTS
    fronts = {cost: pareto_front(record, scored, cost.field) for cost in costs}
    members = {each.number: each for members in fronts.values() for each in members}
    drawn = drawn_trials(record)
    scored = [each for each in scored if each.job.trial in drawn or each.number in members]
    return Front(
        [
            _chart(record, scored, fronts[cost], cost)
            for cost in costs
            if len({getattr(each, cost.field) for each in scored}) > 1
        ],
        sorted(members.values(), key=lambda each: getattr(each, costs[0].field)),
        len({each.job.fidelity for each in scored}) == 1,
        costs,
    )


def _chart(record: Record, scored: list[Training], members: list[Training], cost: Measure) -> Chart:
    def point(training: Training) -> Point:
        assert training.score is not None
        count, score = getattr(training, cost.field), format_score(record, training.score)
        return Point(count, training.score, f"Trial {training.job.trial}: {score}, {cost.label(count)}")

    points = {each.number: point(each) for each in scored}
    costs, scores, _ = zip(*points.values(), strict=True)
    best = [points.pop(each.number) for each in members]
    series = [
        Series("Trials", "dot", "search", list(points.values())),
        Series("", "stairs", "marked", best),
        Series("Pareto front", "diamond", "marked", best),
    ]
    return Chart(
        f"Score against {cost.title}", cost_axis(cost.title, costs, cost.label), score_axis(record, scores), series
    )
