"""Which of a run's trainings are delivered, and in what shares."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from deepswarm_tf.model.blend import Blend, Entry, choose_blend, metric_loss, smooth_loss
from deepswarm_tf.problem.calibration import Calibration
from deepswarm_tf.run.dispatch import Dispatcher
from deepswarm_tf.schedule.frozen import passes_of
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.space.cost import Cost, Limits
from deepswarm_tf.storage.record import Training, by_fitness

_MOST_NETWORKS = 20  # beyond this, a blend is slower to load and to run than its gain is worth
_LEAST_SECONDS = 0.7  # for assembling a blend, even if the last training ran over
_MOST_SCORED_BY_METRIC = 200  # the user's own metric may be slow


class Candidates:
    """The trainings that succeeded, as possible members. `labels` are those of the held-out rows."""

    def __init__(self, dispatcher: Dispatcher, trainings: Trainings, labels: np.ndarray) -> None:
        sizing, self._frozen = trainings.sizing, trainings.frozen
        self._dispatcher, self._record, self._sizing, self._labels = dispatcher, dispatcher.record, sizing, labels
        self._problem, self._settings = sizing.problem, sizing.settings
        self._shared: dict[Hashable, Cost] = {}  # the most that each pass of a frozen branch adds to a blend
        self.limits, self._ruled_out = trainings.space.limits, set[Training]()

    def tighten(self, limits: Limits, blend: Blend) -> None:
        """After the export of this blend was over. If that was one network, nothing like it can be delivered."""
        first, *others = (self._record.trainings[number] for number in blend.shares)
        if not others and self.cost(first)[0] == 1:
            # Estimates are off by different factors for fitted and for trained networks.
            alike = (each for each in self._record.trainings if each.job.is_fitted == first.job.is_fitted)
            self._ruled_out |= {first, *(each for each in alike if not limits.admits(self.cost(each)[1]))}
        else:
            self.limits = limits

    def choose(self) -> Blend:
        """Without shares if no weights are left to deliver."""
        record, final, problem = self._record, self._settings.final, self._problem
        pool = [each for each in record.trainings if each.succeeded and each.job.purpose != "survey"]
        pool = [each for each in pool if each not in self._ruled_out]
        finals = [each for each in pool if each.job.purpose == "final" and self._has_weights(each)]
        latest = [each for each in finals if each.number >= record.cycle_began_at_training]
        if (final.ensemble or 1) > 1 and latest:
            while latest[1:] and not self.limits.admits(
                sum((self.cost(each, len(latest))[1] for each in latest), Cost(0, 0))
            ):
                latest.pop()
            return Blend({each.number: 1 / len(latest) for each in latest})
        if (
            finals and problem.every_row and problem.split.is_in_time_order
        ):  # only they have learnt from the latest rows
            pool = [each for each in pool if each.job.purpose == "final"]
        is_penalised = self._settings.penalty.kind != "none"
        is_single = bool(final.ensemble or final.epochs is not None or is_penalised)
        if is_single:
            pool = self._for_a_single(pool, finals, is_penalised)
        by_metric = is_single or problem.metric.reads == "anything"
        entries = list(filter(None, map(self._entry, self._thinned(pool) if by_metric else pool)))
        comparable = {entry.training for entry in entries if entry.has_weights}
        if not comparable or (finals and not any(self.logits(each) is not None for each in finals)):
            usable = finals or list(filter(self._has_weights, pool))
            return Blend({max(usable, key=lambda each: record.merit(each.score)).number: 1.0} if usable else {})
        loss = smooth_loss(self._labels, problem.task, problem.metric)
        if by_metric:
            loss = metric_loss(self._labels, problem.task, problem.metric, record.decision_weights)
        left = max(self._sizing.limit - self._dispatcher.folder.clock.now(), _LEAST_SECONDS)
        limits = replace(self.limits, seconds=left, networks=_MOST_NETWORKS)
        return choose_blend(entries, loss, limits.admits, 1 if is_single else None, averages=problem.kind == "flat")

    def logits(self, training: Training) -> np.ndarray | None:
        """Raw, for each kept check; None unless they are for all the held-out rows."""
        logits = self._dispatcher.held_out_logits(training)
        return logits if logits is not None and logits.shape[1] == len(self._labels) else None

    def calibration(self, training: Training) -> Calibration:
        return Calibration.from_plain(self._problem.task, training.outcome.calibration if training.outcome else None)

    def cost(self, training: Training, among: int = 1) -> tuple[int, Cost]:
        """How many of its fold models would be delivered, and what they cost."""
        job, mirrored = training.job, bool(training.outcome and training.outcome.mirrored)
        return self._sizing.delivered_cost(self._dispatcher.architecture_of(job), mirrored, among, self.limits)

    def _for_a_single(self, pool: list[Training], finals: list[Training], is_penalised: bool) -> list[Training]:
        if is_penalised:  # the fittest is wanted, which need not score best
            fittest = (trial.latest for trial in by_fitness(self._record.trials.values()))
            return finals or [each for each in fittest if each and each in pool and self._has_weights(each)][:1]
        if not finals:
            return pool
        # The best of many short trials owes part of its score to luck, so it must be clearly ahead.
        bar = max(self._record.merit(end) for each in finals if each.outcome for end in each.outcome.interval or ())
        return finals + [each for each in pool if self._record.merit(each.score) > bar and self._has_weights(each)]

    def _thinned(self, pool: list[Training]) -> list[Training]:
        """The best, and an even sample of the rest."""
        if len(pool) <= _MOST_SCORED_BY_METRIC:
            return pool
        ranked, half = sorted(pool, key=lambda each: -self._record.merit(each.score)), _MOST_SCORED_BY_METRIC // 2
        return ranked[:half] + ranked[half :: len(ranked) // half]

    def _has_weights(self, training: Training) -> bool:
        """Under cross-validation its held-out outputs are needed too, which format 1 did not keep."""
        is_stored = training.number in self._dispatcher.store.sizes
        if training.job.is_fitted:  # it is fitted again, which takes too long if a backbone must run again too
            passes = passes_of(self._frozen.architecture_of(training))
            is_stored = all(key in self._frozen.paid for key, branch in passes.items() if branch.backbones)
        return is_stored and (not self._problem.folds or self.logits(training) is not None)

    def _entry(self, training: Training) -> Entry | None:
        if (logits := self.logits(training)) is None:
            return None
        calibrated = self.calibration(training).on_logits(logits)
        # A fit is scored without one row, as the best of hundreds. A table's fold models are scored singly, without a
        # whole fold and before their top-up, so their bag is far better than it seems.
        is_halved, has_weights = bool(self._problem.folds and self._problem.every_row), self._has_weights(training)
        if not training.job.is_fitted:
            entry = Entry(training.number, calibrated, self.cost(training)[1], has_weights)
            return replace(entry, half="bagged") if is_halved and training.job.purpose == "final" else entry
        architecture = self._frozen.architecture_of(training)
        head = architecture.layers[-1]
        own = Cost(head.parameters, head.multiply_adds, self._frozen.fit_seconds, 0, head.size, head.latency)
        shared: dict[Hashable, Cost] = {}
        for key, branch in passes_of(architecture).items():
            if key not in self._shared:
                whole, seconds = branch.reading(), self._frozen.delivery_seconds(branch)
                self._shared[key] = replace(whole.cost_with(False), seconds=seconds, networks=0)
            shared[key] = self._shared[key]
        return Entry(training.number, calibrated, own, has_weights, shared, "fitted" if is_halved else None)
