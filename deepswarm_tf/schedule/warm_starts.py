"""Weight reuse: whose weights a candidate starts from, and how much training that stands for."""

import math
from collections import Counter
from collections.abc import Iterable

from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.storage.record import Record, Training

_HEAD_START = 0.5  # of a short training, for a candidate that inherits all its weights
_STEPS_FOR_NEW_LAYERS = 64


def best_warm_start(
    record: Record, architecture: Architecture, stored: Iterable[int], patience: int
) -> Training | None:
    """The best of those that share the longest prefix with weights, unless `patience` others gained nothing by it."""
    no_gain = Counter(
        source
        for each in record.by_gradient
        if (source := each.job.start_from) is not None and each.finished and each.job.purpose == "search"
        if not each.job.first_step and record.merit(each.score) <= record.merit(record.trainings[source].score)
    )
    is_trained = [bool(layer.parameters) and layer.type != "Whitening" for layer in architecture.layers]
    unweighted, ranked = is_trained.index(True), []
    for number in stored:
        other = record.trainings[number]
        if other.job.purpose == "search" and other.succeeded and no_gain[number] < patience:
            shared = architecture.shared_layers(record.trials[other.job.trial].architecture)
            if shared > unweighted:
                ranked.append((shared, record.merit(other.score), number))
    return record.trainings[max(ranked)[-1]] if ranked else None


def steps_after_warm_start(
    record: Record, architecture: Architecture, source: Training, steps: int, fidelity: float
) -> int:
    """What it needs to be level with a candidate that trains afresh for `steps`.

    Given all of them, each would beat its source, and the search would never leave its first candidate's line.
    """
    inherited = architecture.shared_work(record.trials[source.job.trial].architecture)
    # The first layers are worth more than their share of the work.
    spared = _HEAD_START * math.sqrt(inherited) * min(1.0, source.job.fidelity / fidelity)
    return max(round(steps * (1 - spared)), min(steps, _STEPS_FOR_NEW_LAYERS))
