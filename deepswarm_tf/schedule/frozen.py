"""What frozen features cost, and which pretrained ones are worth their price.

A backbone's pass over the data can take most of a run, after which every trial that reads it is nearly free. So each
backbone is first judged, and timed, on a sample. The best are then paid for at the highest resolution that time allows.
"""

import heapq
import math
import statistics
from collections import deque
from dataclasses import dataclass
from functools import cached_property

from deepswarm_tf.schedule.costs import assembly_seconds, work
from deepswarm_tf.schedule.sizing import Sizing, TrialBudget
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.choices import Candidate
from deepswarm_tf.space.layers import LayerSpace
from deepswarm_tf.storage.record import Training

# Shares of the run's time.
_SURVEY_SHARE, _FIRST_MODEL_SHARE = 0.08, 0.06
_SHARE_IF_AHEAD, _SHARE_IF_BEHIND = 0.86, 0.08  # by whether frozen features are likely to beat fine-tuning
_GOOD_SURVEY = 0.45  # of the constant guess's error
_PHOTO_PIXELS = 100 * 100
_SURVEY_RESOLUTION, _SURVEY_ROWS_PER_SECOND, _SURVEY_ROWS = 112, 2, (120, 600)
_FEWEST_TRIALS = 8  # with fewer, all are trained ones
_PRICES_WITH_SURVEY = 2  # it is traced twice, and its pace is a guess
_PASSES_PER_STEP = 5  # training on an example, against a frozen pass over it
_FEWEST_TUNING_EPOCHS, _MANY_TUNING_EXAMPLES = 6, 30_000
_REFITS = 4  # for the members of a blend
_UNPLANNED_SHARE = 0.25  # of the time that is left, for the new features of one trial

Pass = tuple[str, bool]  # a branch's source, and whether it reads the mirror image


@dataclass(frozen=True)
class Introduce:
    candidate: Candidate
    is_survey: bool = False


def passes_of(architecture: Architecture) -> dict[Pass, Architecture]:
    views = (False, True)[: 1 + architecture.is_mirrored]
    return {(branch.source, view): branch for branch in architecture.branches for view in views}


class Frozen:
    def __init__(self, sizing: Sizing, budget: TrialBudget, space: LayerSpace) -> None:
        self._sizing, self._record, self._space = sizing, sizing.record, space
        held_out = min(len(sizing.problem.validation or ()), budget.scored_rows or sizing.rows)
        self._rows = min(sizing.rows, budget.fitted_rows or sizing.rows) + held_out
        # What the record's trainings add up to, brought up to date as they finish.
        self._paid: dict[Pass, Architecture] = {}
        self._timed: dict[str, tuple[float, int]] = {}  # by backbone, or "": the seconds and the work of its passes
        self._surveys: list[Training] = []
        self._fits: deque[float] = deque(maxlen=9)
        self._read, self.paid_at = 0, 0.0  # when the latest pretrained features were ready
        fewest, most = _SURVEY_ROWS
        self.survey_rows = min(sizing.rows, most, max(fewest, round(_SURVEY_ROWS_PER_SECOND * self._seconds)))

    @property
    def _seconds(self) -> float:
        return self._sizing.seconds if self._sizing.is_timed else self._sizing.final_seconds

    # Prices

    @property
    def paid(self) -> dict[Pass, Architecture]:
        """In this cycle, since a finished run keeps no features."""
        trainings = self._record.trainings
        while self._read < len(trainings) and (each := trainings[self._read]).number not in self._record.unfinished:
            self._read += 1
            self._surveys += [each] * (each.job.purpose == "survey")
            if each.job.is_fitted and each.succeeded:
                self._learn_from(each)
        return self._paid

    def _learn_from(self, training: Training) -> None:
        assert training.outcome
        passes, job = passes_of(self.architecture_of(training)), training.job
        new = [branch for key, branch in passes.items() if key not in self._paid]
        if new and training.outcome.step_seconds and self._sizing.is_timed:
            examples = (job.fitted_rows or 1) if job.purpose == "survey" else self._rows
            # Over all its passes, since that of a tiny branch is all overhead.
            family, (seconds, done) = _family(new[0]), self._timed.get(_family(new[0]), (0.0, 0))
            seconds, done = seconds + training.outcome.step_seconds, done + examples * sum(map(_whole_work, new))
            self._timed[family] = seconds, done
        if not new:
            self._fits.append(training.outcome.seconds)
        if job.purpose != "survey" and training.number >= self._record.cycle_began_at_training:
            self._paid |= passes
            self.paid_at = training.ended_at if any(each.backbones for each in new) else self.paid_at

    def architecture_of(self, training: Training) -> Architecture:
        return self._architecture(self._record.trials[training.job.trial].candidate)

    def _architecture(self, candidate: Candidate) -> Architecture:
        architecture = self._space.architecture(candidate)
        assert architecture
        return architecture

    @property
    def _paces(self) -> dict[str, float]:
        """Seconds for one example and one unit of work."""
        return {family: seconds / max(done, 1) for family, (seconds, done) in self._timed.items()}

    def _seconds_each(self, branch: Architecture) -> float:
        return self._paces.get(_family(branch), self._sizing.speed.frozen_pace) * _whole_work(branch)

    def delivery_seconds(self, branch: Architecture) -> float:
        """To build it into the delivered model, and to run that on the test data."""
        return self._build_seconds(branch) + len(self._sizing.problem.test or ()) * self._seconds_each(branch)

    def _build_seconds(self, branch: Architecture) -> float:
        return assembly_seconds(branch) + self._sizing.speed.forward_compile_seconds

    def price(self, architecture: Architecture) -> float:
        """Seconds for the features that no trial has needed yet."""
        paid = self.paid
        return sum(
            self._rows * self._seconds_each(branch) + self._build_seconds(branch) + self.delivery_seconds(branch)
            for key, branch in passes_of(architecture).items()
            if key not in paid
        )

    def is_affordable(self, architecture: Architecture, seconds_left: float) -> bool:
        """For a trial that the strategy proposes. Which backbones are paid for is settled beforehand."""
        price = self.price(architecture)
        is_needed = not (self._space.can_train or self.paid)  # or else there would be no model at all
        return not price or is_needed or (price <= _UNPLANNED_SHARE * seconds_left and not architecture.backbones)

    @property
    def reserved_seconds(self) -> float:
        """For delivering a blend of fitted trials."""
        return sum(map(self.delivery_seconds, self.paid.values())) + _REFITS * self.fit_seconds

    def seconds_for_the_fittest(self) -> float:
        """The same, once the fitted trials are over and it is known which features the best of them read."""
        mine = self._record.trainings[self._record.cycle_began_at_training :]
        fits = (each for each in mine if each.job.is_fitted and each.succeeded and each.job.purpose == "search")
        fittest = heapq.nlargest(_REFITS, fits, key=lambda each: each.fitness or 0.0)
        passes = {key: branch for each in fittest for key, branch in passes_of(self.architecture_of(each)).items()}
        return sum(map(self.delivery_seconds, passes.values())) + len(fittest) * self.fit_seconds

    @property
    def has_backbones(self) -> bool:
        return any(branch.backbones for branch in self.paid.values())

    @property
    def is_ahead(self) -> bool:
        """Whether pretrained features are at hand that a short fine-tuning is unlikely to beat."""
        return self.has_backbones and self._share(next(iter(self._best_surveys), None)) == _SHARE_IF_AHEAD

    @property
    def _best_surveys(self) -> list[Training]:
        return sorted((each for each in self._surveys if each.succeeded), key=lambda each: -(each.fitness or 0.0))

    def is_worth_tuning(self, architecture: Architecture) -> bool:
        """Small images are learnt better from nothing than by a backbone that has time for only a glance at them."""
        sizing, paces = self._sizing, self._paces
        if not sizing.is_timed or math.prod(sizing.problem.shape[:2]) >= _PHOTO_PIXELS:
            return True
        is_halved = any(each.outcome and each.outcome.precision == "mixed_bfloat16" for each in self._surveys)
        pace = paces.get(_family(architecture), min(paces.values(), default=self._sizing.speed.frozen_pace))
        each = _PASSES_PER_STEP * pace * work(architecture) / (1 + is_halved)
        return sizing.final_seconds / sizing.folds / each >= min(
            _FEWEST_TUNING_EPOCHS * sizing.rows, _MANY_TUNING_EXAMPLES
        )

    @property
    def fit_seconds(self) -> float:
        """Of a trial whose features are at hand."""
        return statistics.median(self._fits or [0.0])

    # Which backbones to pay for

    def next_step(self, now: float) -> Introduce | None:
        """None when no more are worth having."""
        sizing, record = self._sizing, self._record
        if (sizing.settings.trials or _FEWEST_TRIALS) < _FEWEST_TRIALS:
            return None
        mine = [each for each in record.trainings[record.cycle_began_at_training :] if each.job.is_fitted]
        tried = {record.trials[each.job.trial].candidate.key for each in mine if each.job.purpose != "survey"}
        seconds = self._seconds
        if sizing.is_timed:
            spent = now - sizing.began + self.reserved_seconds
        else:
            spent = self._rows * sum(map(self._seconds_each, self.paid.values()))
        surveys = {self.architecture_of(each).backbones[0]: each for each in self._surveys}
        unjudged = [each for each in self._to_survey if self._backbone(each) not in surveys]
        for candidate in unjudged:
            is_due = not surveys or spent < _SURVEY_SHARE * seconds
            if is_due and not tried and self._price(candidate) <= 1.5 * self._share() * seconds:
                return Introduce(candidate, is_survey=True)
        ranked = [self.architecture_of(each).backbones[0] for each in self._best_surveys]
        if not ranked:
            return None
        left = self._share(surveys[ranked[0]]) * seconds - spent
        # A cheap one goes first, so that a run that is stopped early has a model.
        for most in [left] if tried else [min(left, _FIRST_MODEL_SHARE * seconds), left]:
            offers = [each for each in self._offers if each.key not in tried and self._backbone(each) in ranked]
            if offers := [each for each in offers if 0 < self._price(each) <= most and self._is_step_up(each)]:
                return Introduce(min(offers, key=lambda each: self._precedence(each, ranked)))
        # What is left buys no more of those, but it may buy one that there was no time to judge.
        cheaper = (each for each in unjudged if _PRICES_WITH_SURVEY * self._price(each) <= left)
        return next((Introduce(each, is_survey=True) for each in cheaper), None)

    def _share(self, best: Training | None = None) -> float:
        """At most, until the `best` survey is known.

        A CPU fine-tunes only small images to any effect. That wins if there are many more of them than a fit can take,
        or if they are unlike what the backbones know. An accelerator fine-tunes any.
        """
        if self._sizing.speed.is_accelerator and self._can_tune:
            return _SHARE_IF_BEHIND
        (height, width, _), record = self._sizing.problem.shape, self._record
        if height * width >= _PHOTO_PIXELS:
            return _SHARE_IF_AHEAD
        perfect = 1.0 if record.data["maximise"] else 0.0
        error = abs(perfect - best.score) if best and best.score is not None else 0.0
        is_good = error <= _GOOD_SURVEY * abs(perfect - record.data["baseline_score"])
        return _SHARE_IF_AHEAD if is_good and self._sizing.rows <= 2 * self._rows else _SHARE_IF_BEHIND

    def _is_step_up(self, candidate: Candidate) -> bool:
        """A backbone is paid for again only at a higher resolution, or to see the same one mirrored."""
        architecture = self._architecture(candidate)
        branch = architecture.branches[0]
        highest = max((_resolution(each) for each in self.paid.values() if _family(each) == _family(branch)), default=0)
        return _resolution(branch) == highest if architecture.is_mirrored else _resolution(branch) > highest

    def _precedence(self, candidate: Candidate, ranked: list[str]) -> tuple[bool, int, int]:
        """Another backbone or more pixels add more than a mirror image does."""
        architecture = self._architecture(candidate)
        return architecture.is_mirrored, ranked.index(self._backbone(candidate)), -_resolution(architecture)

    def _price(self, candidate: Candidate) -> float:
        return self.price(self._architecture(candidate))

    def _backbone(self, candidate: Candidate) -> str:
        return self._architecture(candidate).backbones[0]

    @cached_property
    def _can_tune(self) -> bool:
        return len(self._offers) < len(self._space.pretrained_starts)

    @cached_property
    def _offers(self) -> list[Candidate]:
        return [each for each in self._space.pretrained_starts if "fitted" in each.traits]

    @cached_property
    def _to_survey(self) -> list[Candidate]:
        """Each backbone once, in the order in which the Nodes list them."""
        plain = [each for each in self._offers if not self._architecture(each).is_mirrored]
        return [
            min(
                (each for each in plain if self._backbone(each) == name),
                key=lambda each: abs(_resolution(self._architecture(each)) - _SURVEY_RESOLUTION),
            )
            for name in dict.fromkeys(map(self._backbone, plain))
        ]


def _family(branch: Architecture) -> str:
    return "".join(branch.backbones)


def _resolution(architecture: Architecture) -> int:
    drawn = (dict(layer.attributes) for layer in architecture.layers if layer.type == "Pretrained")
    return next(drawn, {}).get("resolution", 0)


def _whole_work(branch: Architecture) -> int:
    return work(branch.reading())
