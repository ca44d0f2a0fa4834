"""What the time allows, at the speed measured so far: one final training or several, and when each step must end."""

import math

from deepswarm_tf.jobs import TOP_UP_SHARE
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.storage.record import by_fitness

MARGIN = 1.25  # on an estimate of time
FINALISTS_SHARE, _SHORTEST_FINALISTS_SECONDS = 0.08, 10.0
_LEAST_FINAL_SHARE = 0.4  # on small data, where a trial is nearly as good as a final training
_FEWEST_FINALS, _FEWEST_EPOCHS_EACH = 3, 6
_BLENDED_NETWORKS = 10  # for whose assembly and test time is kept
_OVERRUN = 0.1  # of the final trainings' time, which choosing may take when estimates were low


class Outlook:
    def __init__(self, trainings: Trainings) -> None:
        self._trainings, self._sizing, self._record = trainings, trainings.sizing, trainings.sizing.record
        self._final = self._sizing.settings.final
        self._is_open = self._sizing.is_timed and not (self._final.epochs or self._final.ensemble)

    @property
    def has_several_finals(self) -> bool:
        return self._is_open and 2 * self.final_seconds() <= self._sizing.final_seconds

    @property
    def has_one_long_final(self) -> bool:
        """Then every second spent on choosing is one that the winner lacks."""
        return self._sizing.is_timed and self._sizing.resizes and not self.has_several_finals

    @property
    def has_finalists(self) -> bool:
        is_needed = self._final.finalists > 1 and self._final.epochs != 0 and not self.has_several_finals
        return is_needed and FINALISTS_SHARE * self._sizing.seconds >= _SHORTEST_FINALISTS_SECONDS

    def training_ends(self) -> float:
        """Leaves the time to assemble and test what is delivered."""
        sizing = self._sizing
        if not (sizing.is_timed and self._record.trained_trials):
            return sizing.ends
        mirrored = self._final.mirror and sizing.problem.kind == "image"
        copies, cost = sizing.delivered_cost(self._likely_winner(), mirrored)
        network_count = _FEWEST_FINALS if sizing.speed.is_accelerator else _BLENDED_NETWORKS  # each is compiled
        members = 1 if self.has_one_long_final else max(2, network_count / copies)
        return sizing.ends - cost.seconds * (self._final.ensemble or members)

    def choosing_ends(self) -> float:
        """Final trainings get their share of the time, or less where they cannot use it."""
        ends, each = self.training_ends(), MARGIN * self.final_seconds()
        if self._final.epochs == 0:
            return ends
        needed = (self._final.ensemble or 1) * each
        if self._is_open:
            needed = max(_FEWEST_FINALS * each, _LEAST_FINAL_SHARE * self._sizing.seconds)
        return ends - min(needed, self._final.share * (ends - self._sizing.began))

    def may_choose_until(self, moment: float) -> bool:
        if not self._sizing.is_timed:
            return True
        ends = self.choosing_ends()
        return moment < ends + _OVERRUN * (self._sizing.ends - ends)

    def usual_length(self) -> float:
        """Of a final training, in examples. On flat features several shorter ones beat one long one."""
        sizing, enough = self._sizing, self._sizing.enough_examples("final")
        if sizing.problem.kind != "flat" or not self._is_open:
            return enough
        in_turn = math.ceil(_FEWEST_FINALS / sizing.settings.workers)
        affordable = self._examples_within(sizing.final_seconds / (MARGIN * in_turn), sizing.batch_size(enough))
        return min(enough, max(affordable, _FEWEST_EPOCHS_EACH * sizing.rows))

    def likely_length(self) -> float:
        """The same, as far as the time allows."""
        enough = self._sizing.enough_examples("final")
        if self._final.epochs or not self._record.trained_trials:
            return max(1.0, enough)
        sizing, seconds = self._sizing, self._sizing.final_seconds / (self._final.ensemble or 1)
        # A long training has larger batches than a trial, and so sees more examples in a second.
        batch_size = sizing.batch_size(self._examples_within(seconds, self._trainings.budget.batch_size))
        return min(enough, self._examples_within(seconds, batch_size))

    def final_seconds(self, examples: float | None = None) -> float:
        """For a final training that is not cut short."""
        if not self._record.trained_trials:
            return math.inf
        examples = examples or self.usual_length()
        batch_size = self._sizing.batch_size(examples)
        steps = examples / batch_size * (1 + TOP_UP_SHARE * bool(self._sizing.problem.every_row))
        return self._sizing.seconds_for(steps, self._likely_winner(), batch_size)

    def _examples_within(self, seconds: float, batch_size: int) -> float:
        return self._sizing.steps_within(seconds, self._likely_winner(), batch_size) * batch_size

    def _likely_winner(self) -> Architecture:
        sizes = self._trainings.sizes((by_fitness(self._record.trained_trials) or self._record.trained_trials)[0])
        return sizes[self._sizing.width_for(sizes, self._sizing.ideal_work(self._sizing.final_seconds))]
