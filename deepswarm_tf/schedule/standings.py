"""Which trained trials deserve more training."""

from deepswarm_tf.storage.record import Record, Training, Trial, by_fitness

_CLEARLY_LESS_ERROR = 0.92  # about two standard errors of a short trial's squared error
_NEAR_COPY = 0.75  # of the work, in shared first layers


def known_start(record: Record) -> Trial | None:
    """The first trained trial, if it is a model that is known to do well in a long training."""
    first = next(iter(record.trained_trials), None)
    is_known = first and first.proposal["notes"].get("introduced") and first in by_fitness(record.trained_trials)
    return first if is_known else None


def rivals_of(record: Record, start: Trial) -> list[Trial]:
    """Those that clearly beat it, the best first. A narrow lead in a short trial says nothing of a long one."""
    ranked, bar = by_fitness(record.trained_trials), _CLEARLY_LESS_ERROR * _error(start.latest)
    return [trial for trial in ranked[: ranked.index(start)] if _error(trial.latest) < bar]


def most_varied(record: Record, count: int) -> list[Trial]:
    """The best, passing over near copies of a better one while the upper half of the ranking has others."""
    ranked, unlike = by_fitness(record.trained_trials), list[Trial]()
    for trial in ranked[: len(ranked) // 2]:
        is_new = all(trial.architecture.shared_work(other.architecture) < _NEAR_COPY for other in unlike)
        if is_new and len(unlike) < count:
            unlike.append(trial)
    return list(dict.fromkeys([*unlike, *ranked]))[:count]


def by_finalist_score(record: Record, finalists: list[Training]) -> list[Trial]:
    """Empty unless two or more can be compared. Each keeps the penalty that it had in the search."""

    def standing(finalist: Training) -> tuple[float, float]:
        searched = record.trials[finalist.job.trial].latest
        assert searched and searched.outcome and searched.fitness is not None and finalist.outcome
        if searched.fitness == searched.outcome.smooth_score:  # so there was no penalty
            return finalist.outcome.smooth_score or 0.0, -_error(finalist)
        return record.merit(finalist.score) - (record.merit(searched.score) - searched.fitness), -_error(finalist)

    ranked = sorted((each for each in finalists if each.succeeded), key=standing, reverse=True)
    return [record.trials[each.job.trial] for each in ranked] if len(ranked) > 1 else []


def _error(training: Training | None) -> float:
    assert training and training.outcome and training.outcome.squared_error is not None
    return training.outcome.squared_error
