"""The genetic paper's two speed-ups, for any strategy: a cost penalty, and training that grows as the search goes."""

import statistics
from itertools import islice

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.jobs import Outcome
from deepswarm_tf.settings.schema import PartialSettings, PenaltySettings
from deepswarm_tf.storage.record import Record, Training

_REFERENCE_TRIALS = 8
_ADAPTIVE_STEPS = 3


def fitness(settings: PenaltySettings, record: Record, training: Training, outcome: Outcome) -> float | None:
    if outcome.score is None:
        return None
    if settings.kind == "none":
        # An older release's trained trials have no smooth score, and those that extend its run are ranked with them.
        first = next((each.outcome for each in record.by_gradient if each.succeeded and each.outcome), outcome)
        if outcome.smooth_score is None or (first.smooth_score is None and not training.job.is_fitted):
            return record.merit(outcome.score)
        return outcome.smooth_score
    earlier = ((each, each.outcome) for each in record.by_gradient if each.succeeded and each.outcome)
    reference = [*islice(earlier, _REFERENCE_TRIALS), (training, outcome)][:_REFERENCE_TRIALS]
    if settings.kind == "time" and outcome.device != reference[0][1].device:
        raise SettingsError(
            f"DeepSwarm.penalty.kind is time, but trials ran on both {reference[0][1].device} and {outcome.device}, "
            "whose times cannot be compared. Use one kind of device, or start a run with penalty.kind: multiply_adds."
        )
    cost = _cost(settings, record, training, outcome)
    if settings.kind == "time" and settings.per_hour is not None:
        return record.merit(outcome.score) - settings.per_hour * cost / 3600
    usual_cost = statistics.median(_cost(settings, record, *pair) for pair in reference)
    usual_score = statistics.median(abs(each.score or 0.0) for _, each in reference)
    return record.merit(outcome.score) - settings.weight * usual_score * cost / max(usual_cost, 1e-9)


def _cost(settings: PenaltySettings, record: Record, training: Training, outcome: Outcome) -> float:
    if settings.kind == "multiply_adds":
        return training.multiply_adds
    before = [each for each in record.trials[training.job.trial].searched if each.number < training.number]
    continued = sum(each.outcome.step_seconds for each in before if each.outcome) if training.job.first_step else 0.0
    return (continued + outcome.step_seconds) / (training.job.fidelity if settings.charge == "rate" else 1)


def fidelity(settings: PartialSettings, record: Record, progress: float) -> float:
    """How much of the flat amount of training the next round or generation gets."""
    if settings.schedule == "flat":
        return 1.0
    if settings.schedule == "adaptive":
        progress = _stalled_groups(record) / _ADAPTIVE_STEPS
    return settings.first + (settings.last - settings.first) * min(progress, 1.0)


def _stalled_groups(record: Record) -> int:
    """Groups whose new candidates did not beat the best: short training has told all that it can."""
    best_by_group: dict[int, float] = {}
    for trial in record.trained_trials:
        if trial.searched:
            group, merit = trial.proposal["group"], record.merit(trial.searched[0].score)
            best_by_group[group] = max(merit, best_by_group.get(group, merit))
    merits = [merit for _, merit in sorted(best_by_group.items())]
    return sum(merit <= max(merits[:place]) for place, merit in enumerate(merits) if place)
