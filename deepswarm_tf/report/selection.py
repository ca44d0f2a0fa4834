"""Which of a run's trials there is room to show."""

from collections.abc import Iterable

from deepswarm_tf.storage.record import Record, Training, Trial

_BEST_FITTED, _DRAWN_FITTED = 30, 300


def new_bests(record: Record, trainings: Iterable[Training]) -> list[Training]:
    """Those that scored better than all that ended before them. A survey's score is of other rows, and never counts."""
    bests: list[Training] = []
    for training in sorted(trainings, key=lambda each: each.ended_at):
        to_beat = record.merit(bests[-1].score if bests else None)
        if training.job.purpose != "survey" and record.merit(training.score) > to_beat:
            bests.append(training)
    return bests


def listed_trials(record: Record) -> list[Trial]:
    """All that were trained by gradient or delivered, and the best of the fitted ones."""
    members = [record.trials[record.trainings[number].job.trial] for number in record.delivered.get("members", ())]
    return sorted({*record.trained_trials, *members, *_fitted(record)[:_BEST_FITTED]}, key=lambda trial: trial.number)


def drawn_trials(record: Record) -> set[int]:
    """The listed ones, and an even sample of the rest."""
    fitted = _fitted(record)
    return {trial.number for trial in (*listed_trials(record), *fitted[:: 1 + len(fitted) // _DRAWN_FITTED])}


def _fitted(record: Record) -> list[Trial]:
    """Those that have a score, the best first."""
    fitted = (trial for trial in record.trials.values() if "fitted" in trial.proposal["traits"])
    scores = {trial: latest.score for trial in fitted if (latest := trial.latest) and latest.score is not None}
    return sorted(scores, key=lambda trial: -record.merit(scores[trial]))
