"""The run along its clock: how the score rose, and where the time went."""

from dataclasses import dataclass

from deepswarm_tf.report.charts import Chart, Mark, Point, Series, score_axis, time_axis
from deepswarm_tf.report.selection import drawn_trials, new_bests
from deepswarm_tf.report.wording import format_score
from deepswarm_tf.storage.record import Record, Training

STAGES = {
    "survey": "Surveys of backbones",
    "search": "Trials",
    "finalist": "Finalists",
    "augmentation": "Augmentation tests",
    "final": "Final training",
}
_MARKS: dict[str, Mark] = {"search": "dot", "finalist": "diamond", "augmentation": "triangle", "final": "square"}


@dataclass
class Stage:
    name: str
    colour: str
    seconds: float = 0.0  # on the run's clock
    trainings: int = 0
    step_seconds: float = 0.0  # summed over the workers


def score_over_time(record: Record) -> Chart | None:
    def point(training: Training) -> Point:
        assert training.score is not None
        note = f"Trial {training.job.trial}: {format_score(record, training.score)}"
        return Point(training.ended_at, training.score, note)

    bests = new_bests(record, (each for each in record.trainings if each.job.purpose == "search"))
    if not bests:
        return None
    points: dict[str, list[Point]] = {purpose: [] for purpose in _MARKS}
    drawn = drawn_trials(record) | {each.job.trial for each in bests}
    for training in sorted(record.trainings, key=lambda each: each.ended_at):
        if training.score is not None and training.job.trial in drawn and training.job.purpose in points:
            points[training.job.purpose].append(point(training))
    if sum(map(len, points.values())) < 2:
        return None
    gains = list(map(point, bests))
    series = [
        Series("Best trial so far", "stairs", "search", [*gains, Point(points["search"][-1].x, gains[-1].y)]),
        *(Series(STAGES[purpose], _MARKS[purpose], purpose, each) for purpose, each in points.items()),
    ]
    scores = score_axis(record, [y for each in points.values() for _, y, _ in each])
    return Chart("Score against time", time_axis("time since the start", record.elapsed), scores, series)


def time_by_stage(record: Record) -> list[Stage]:
    """The wait for each result is charged to that result's stage, so the stages add up to the run's time."""
    reached = record.decisions.get("0:began", record.elapsed)
    start_up = Stage("Start-up and reading the data", "idle", reached)
    stages = {purpose: Stage(name, purpose) for purpose, name in STAGES.items()}
    for training in sorted(record.trainings, key=lambda each: each.ended_at):
        if training.outcome:
            stage = stages[training.job.purpose]
            stage.seconds += training.ended_at - reached
            stage.trainings += 1
            stage.step_seconds += training.outcome.step_seconds
            reached = training.ended_at
    rest = Stage("Scoring and saving" if record.finished else "Since the last result", "rest", record.elapsed - reached)
    return [stage for stage in (start_up, *stages.values(), rest) if stage.trainings or stage.seconds > 0]
