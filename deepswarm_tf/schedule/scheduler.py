"""What to run next, from the record and the time alone.

1. Search: pretrained features are paid for (frozen.py), then come fitted trials, then a starting model and short
   trainings, until the search's time is up or it stops paying.
2. If there is time for only one final training, the best few train afresh to settle which gets it.
3. The leader's training is repeated with each augmentation that a long training could gain from.
4. Final trainings use up the time: one long one on large data, or many of the best in turn on small.

Nothing is planned ahead. Each answer rests on the speed measured so far, and a resumed run gets the same answers.
"""

import math
from dataclasses import dataclass
from typing import Any

from deepswarm_tf.jobs import Job
from deepswarm_tf.schedule.augmentations import augmentation_named, by_evidence, for_tuning, worth_testing
from deepswarm_tf.schedule.frozen import Introduce
from deepswarm_tf.schedule.outlook import FINALISTS_SHARE, MARGIN, Outlook
from deepswarm_tf.schedule.standings import by_finalist_score, known_start, most_varied, rivals_of
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.storage.record import Training, Trial, by_fitness

# Shares of the run's time.
_FITTED_SHARE = {"image": 0.08, "signal": 0.3, "flat": 0.08}
_LEAST_TRAINING_SHARE, _LEAST_TRAINING_SECONDS = 0.15, 12.0  # with less, fitted trials go on instead
_LEAST_SECONDS_TO_BEAT_FROZEN = 60.0  # tracing a backbone, for a trial and for its final training, can take 20
_PATIENCE_SHARE = 0.05  # for beating the start
_LARGEST_LEFTOVER = 0.08
_NEGLIGIBLE_TEST_FRACTION = 0.02  # of the remaining time: such an augmentation test runs even if the search overran

_FITTED_PATIENCE = 500  # trials without a new best
_TRAINED_FIRST, _TRAINED_EVERY = 12, 20  # without a clock, so many trials are trained, and then one in so many
_TUNED_FIRST = 2  # fewer where they are pretrained, and so dear
_FEWEST_TELLING_STEPS = 40  # a network that has learnt nothing is harmed by no augmentation
_MOST_FINAL_EPOCHS = 100
_MOST_FINALS, _TRIALS_IN_TURN, _FAILURES_ALLOWED = 40, 5, 2


@dataclass(frozen=True)
class Propose:
    fitted: bool
    progress: float
    expected: int | None  # trials in the whole search
    seconds: float = 0.0  # left for fitted trials


@dataclass(frozen=True)
class Decide:
    """Ends a part of the search, for good."""

    name: str
    value: Any
    ends_search: bool = False


@dataclass(frozen=True)
class Finish:
    reason: str


Step = Introduce | Propose | Decide | Job | Finish | None  # None: wait for a result


class Scheduler:
    def __init__(self, trainings: Trainings) -> None:
        self._trainings, self._sizing, self.outlook = trainings, trainings.sizing, Outlook(trainings)
        self._settings, self._record = self._sizing.settings, self._sizing.record
        self._final, self._most_trials = self._settings.final, self._settings.trials or math.inf

    def next_step(self, now: float) -> Step:
        if not self._is_decided("search_ended"):
            if len(self._record.trials) >= self._most_trials:
                return self.end_search("the number of trials is reached")
            if self._trainings.space.pretrained_starts and not self._is_decided("features_paid"):
                if self._record.unfinished:
                    return None
                return self._trainings.frozen.next_step(now) or Decide(self._label("features_paid"), True)
            return self._timed_search(now) if self._sizing.is_timed else self._counted_search()
        if self._final.epochs == 0 or not self._ranking():
            reason = "final.epochs is 0" if self._ranking() else self._record.decisions[self._label("search_ended")]
            return None if self._record.unfinished else Finish(reason)
        # Each step needs the results of the one before, and none is gone back to.
        steps = {"finalist": self._finalist, "augmentation": self._augmentation_test, "final": self._final_training}
        reached = max((place for place, purpose in enumerate(steps) if self._begun(purpose)), default=0)
        for purpose, next_job in list(steps.items())[reached:]:
            if any(each.job.purpose != purpose for each in self._record.unfinished.values()):
                return None
            if step := next_job(now):
                return step
        return None

    def _begun(self, purpose: str) -> list[Training]:
        """In this cycle, whether finished or not."""
        return [each for each in self._record.by_gradient if each.job.label.startswith(self._label(purpose, ""))]

    def _label(self, *names: object) -> str:
        return ":".join(map(str, (self._record.cycle, *names)))

    def _is_decided(self, name: str) -> bool:
        return self._label(name) in self._record.decisions

    # 1. The search

    def end_search(self, reason: str | None) -> Decide:
        return Decide(self._label("search_ended"), reason, ends_search=True)

    def end_fitting(self, now: float) -> Decide:
        return Decide(
            self._label("fitting_ended"), {"at": now, "reserved": self._trainings.frozen.seconds_for_the_fittest()}
        )

    @property
    def _may_fit(self) -> bool:
        return self._trainings.space.can_fit and not self._is_decided("fitting_ended")

    def _counted_search(self) -> Step:
        record, count = self._record, len(self._record.trials)
        first = _TUNED_FIRST if self._trainings.frozen.has_backbones else _TRAINED_FIRST
        is_trained = self._trainings.space.can_train and (
            len(record.trained_trials) < first or not count % _TRAINED_EVERY
        )
        progress = (count + 1) / self._most_trials
        return Propose(self._may_fit and not is_trained, progress, self._settings.trials, self._sizing.final_seconds)

    def _timed_search(self, now: float) -> Step:
        record, settings, sizing, count = self._record, self._settings, self._sizing, len(self._record.trained_trials)
        if self._may_fit:
            ends = self._fitting_ends()
            return Propose(True, 1.0, None, ends - now) if now < ends else self.end_fitting(now)
        if (
            record.best
            and not count
            and not (self._trainings.space.can_train and self._is_worth_training(sizing.seconds))
        ):
            is_spent = sizing.ends - now < _LEAST_TRAINING_SHARE * sizing.limit
            return self.end_search("the time is spent" if is_spent else "fitted trials have stopped gaining")
        # Until there is a model, the winner's time is the search's too.
        ends = self._search_ends() if record.best or record.unfinished else sizing.ends
        each = sizing.speed.trial_seconds or self._trainings.budget.seconds * sizing.folds + sizing.speed.overhead
        if count and now + each / 2 > ends:
            is_alone = len(record.trials) == 1
            return self.end_search("there is time for only one trial" if is_alone else "its share of the time is spent")
        is_counted = settings.trials or settings.aco.rounds or settings.ga.generations
        has_waited = now + each - sizing.began > _PATIENCE_SHARE * sizing.seconds  # once another trial has run
        if has_waited and not is_counted and (start := self._start()) and not rivals_of(record, start):
            if count == 1:
                return self.end_search("another trial would take more from the final training than it could gain")
            return self.end_search("nothing has clearly beaten the first model, and a longer training gains more")
        seconds = max(ends - sizing.began, each)
        progress = min(1.0, max((now - sizing.began) / seconds, len(record.trials) / self._most_trials))
        return Propose(False, progress, round(min(seconds / each * settings.workers, self._most_trials)))

    def _fitting_ends(self) -> float:
        record, sizing, frozen = self._record, self._sizing, self._trainings.frozen
        can_train, fittest = self._trainings.space.can_train, record.fittest_fit
        if can_train and len(record.trials) + _TRAINED_FIRST >= self._most_trials:  # those are kept for trained ones
            return 0.0
        latest = sizing.ends - frozen.reserved_seconds - frozen.fit_seconds
        ends = max(sizing.began, frozen.paid_at) + _FITTED_SHARE[sizing.problem.kind] * sizing.seconds
        if can_train and not self._is_worth_training(latest - ends):
            return latest
        if len(record.trainings) - (fittest.number if fittest else record.cycle_began_at_training) > _FITTED_PATIENCE:
            return 0.0
        return ends if can_train else latest

    def _is_worth_training(self, seconds: float) -> bool:
        least = _LEAST_SECONDS_TO_BEAT_FROZEN if self._trainings.frozen.is_ahead else _LEAST_TRAINING_SECONDS
        return seconds >= max(least, _LEAST_TRAINING_SHARE * self._sizing.limit)

    def _search_ends(self) -> float:
        """Leaves time for the next two steps."""
        sizing, ends = self._sizing, self.outlook.choosing_ends()
        test_seconds = max(0.0, (sizing.speed.trial_seconds or 0.0) - sizing.speed.compile_seconds)
        tests = math.ceil(len(self._tests()) / self._settings.workers) * test_seconds
        finalists = FINALISTS_SHARE * sizing.seconds if self.outlook.has_finalists else 0.0
        return ends - finalists - min(tests, (ends - sizing.began) / 2)

    def _start(self) -> Trial | None:
        """The trial that keeps its place unless it is clearly beaten."""
        return known_start(self._record) if self.outlook.has_one_long_final else None

    # 2. The finalists

    def _contenders(self) -> list[Trial]:
        if start := self._start():
            return [*rivals_of(self._record, start)[: max(1, self._final.finalists - 1)], start]
        varied = most_varied(self._record, max(_TRIALS_IN_TURN, self._final.finalists))
        sizing, start = self._sizing, known_start(self._record)
        # A large table's trials are a small part of a whole training, so a narrow lead in one says little.
        if start and sizing.problem.kind == "flat" and sizing.folds == 1 and self.outlook.has_several_finals:
            return list(dict.fromkeys([*rivals_of(self._record, start)[:1], start, *varied]))
        return varied

    def _finalist(self, now: float) -> Job | None:
        sizing, begun, contenders = self._sizing, self._begun("finalist"), self._contenders()[: self._final.finalists]
        if len(contenders) < max(2, len(begun) + 1) or not (begun or self.outlook.has_finalists):
            return None
        if begun:
            examples: float = begun[0].job.steps * begun[0].job.batch_size
        else:
            seconds = FINALISTS_SHARE * sizing.seconds if sizing.is_timed else sizing.final_seconds / 8
            examples = self._trainings.finalist_length(seconds / math.ceil(len(contenders) / self._settings.workers))
        trial = contenders[len(begun)]
        job = self._trainings.finalist(self._label("finalist", trial.number), trial, examples)
        return job if self.outlook.may_choose_until(now) and job.label not in self._record.by_label else None

    def _ranking(self) -> list[Trial]:
        """The trials that get final trainings, in turn."""
        others = most_varied(self._record, max(_TRIALS_IN_TURN, self._final.ensemble or 0))
        return list(
            dict.fromkeys([*by_finalist_score(self._record, self._begun("finalist")), *self._contenders(), *others])
        )

    # 3. Augmentation

    def _tests(self, squared_error: float | None = None) -> dict[str, dict[str, Any]]:
        """By their labels."""
        if self._final.augment != "auto" or self._final.epochs == 0 or not self._final.finalists:
            return {}
        if any(trial.architecture.backbones for trial in by_fitness(self._record.trained_trials)[:1]):
            return {}  # such tests would take as long as the training that they prepare
        problem, epochs = self._sizing.problem, self.outlook.likely_length() / self._sizing.rows
        names = worth_testing(problem, epochs, math.inf if squared_error is None else squared_error)
        return {self._label("augmentation", name): augmentation_named(name, problem.shape, epochs) for name in names}

    def _augmentation_test(self, now: float) -> Job | None:
        # If the clock cut the leader's trial short, the next best can tell as well what suits the data.
        plain = next(filter(_is_telling, (trial.searched[0] for trial in self._ranking())), None)
        if not (plain and plain.outcome):
            return None
        # The first test is the likeliest to pay, so it may run over.
        seconds = plain.outcome.step_seconds if self._sizing.speed.is_accelerator else plain.outcome.seconds
        is_negligible = seconds <= _NEGLIGIBLE_TEST_FRACTION * (self._sizing.ends - now)
        if not (is_negligible or self.outlook.may_choose_until(now + seconds * bool(self._begun("augmentation")))):
            return None
        for label, test in self._tests(plain.outcome.squared_error).items():
            if label not in self._record.by_label and not test.keys() <= plain.job.augmentation.keys():
                return self._trainings.augmentation_test(label, plain, test)
        return None

    def augmentation_for(self, trial: Trial) -> dict[str, Any]:
        if self._final.augment != "auto":
            return self._final.augment.model_dump(exclude_defaults=True)
        if trial.architecture.backbones:
            return for_tuning(trial, self._sizing.problem.shape)
        examples = self.outlook.likely_length()
        own = augmentation_named(
            trial.spec.recipe.augmentation, self._sizing.problem.shape, examples / self._sizing.rows
        )
        return by_evidence(own, self._record, self._begun("augmentation"), examples)

    # 4. The final trainings

    @property
    def finals_at_once(self) -> int:
        """A table's network is too small to gain from more cores."""
        is_side_by_side = self.outlook.has_several_finals or (
            self._sizing.problem.kind == "flat" and self._sizing.is_timed
        )
        return self._final.ensemble or (self._settings.workers if is_side_by_side else 1)

    def _final_training(self, now: float) -> Step:
        sizing, begun, ranking = self._sizing, self._begun("final"), self._ranking()
        wanted, running = self._members_wanted(ranking), len(self._record.unfinished)
        left = self.outlook.training_ends() - now if sizing.is_timed else sizing.final_seconds
        if reason := self._reason_to_finish(begun, wanted, left):
            return None if running else Finish(reason)
        if running >= self.finals_at_once:
            return None
        seconds, examples = self._next_length(begun, wanted, left)
        trial = ranking[len(begun) % min(len(ranking), wanted or _TRIALS_IN_TURN)]
        augmentation, source = self.augmentation_for(trial), None
        if examples is None and not begun and (wanted or 1) == 1 and (source := self._delivered_if_ahead(seconds)):
            trial, augmentation = self._record.trials[source.job.trial], source.job.augmentation
        label = self._label("final", f"{len(begun)}:{trial.number}")
        return self._trainings.final(label, trial, augmentation, seconds, examples, wanted or 1, source)

    def _members_wanted(self, ranking: list[Trial]) -> int | None:
        """None for as many as the time allows. An ensemble shares the limits equally, and shrinks if it must."""
        if not self._final.ensemble:
            return None if self._sizing.is_timed and not self._final.epochs else 1
        for count in range(min(self._final.ensemble, len(ranking)), 1, -1):
            if all(self._trainings.sizes(trial, among=count) for trial in ranking[:count]):
                return count
        return 1

    def _reason_to_finish(self, begun: list[Training], wanted: int | None, left: float) -> str | None:
        if wanted and len(begun) >= wanted:
            return "the final training that was asked for is done"
        if sum(each.finished and not each.succeeded for each in begun) >= _FAILURES_ALLOWED:
            return "final trainings keep failing"
        if len(begun) >= _MOST_FINALS:
            return f"{len(begun)} final trainings are more than a blend can gain from"
        last = next((each.outcome.seconds for each in reversed(begun) if each.outcome), 0.0)
        min_seconds = 2 * self._sizing.speed.overhead - self._sizing.speed.compile_seconds / 2
        if left < max(min_seconds, min(last / 4, _LARGEST_LEFTOVER * self._sizing.seconds)):
            return "the time is spent" if begun else "no time is left for a final training"
        return None

    def _next_length(self, begun: list[Training], wanted: int | None, left: float) -> tuple[float, float | None]:
        """Its most seconds, and its examples; or None if it is to train until the clock ends it."""
        sizing, examples = self._sizing, self.outlook.usual_length()
        if not sizing.is_timed:
            return left / (wanted or 1), examples
        last = next((each.outcome for each in reversed(begun) if each.succeeded), None)
        if last and not wanted:  # shorter after one that peaked early, and longer after one that was best at its end
            factor = 0.5 if last.best_at <= 0.5 else 1.5 if last.best_at > 0.95 else 1.0
            longest = max(3 * examples, _MOST_FINAL_EPOCHS * sizing.rows)
            examples = min(max(factor * last.steps * last.batch_size, sizing.enough_examples("search")), longest)
        seconds = left / math.ceil((wanted - len(begun)) / self._settings.workers) if wanted else left
        needed = self.outlook.final_seconds(examples)
        if seconds < 2 * needed and not self._final.epochs:  # there would be no room for another
            is_learnt_by_heart = sizing.problem.kind == "flat" and last and last.best_at <= 0.95
            return seconds, examples if is_learnt_by_heart else None
        return (seconds if wanted else MARGIN * needed), examples

    def _delivered_if_ahead(self, seconds: float) -> Training | None:
        """In an extension with little time, starting over could not catch up with the delivered model."""
        members = [self._record.trainings[number] for number in self._record.delivered.get("members", ())]
        ahead = (each for each in members if each.outcome and 1.5 * each.outcome.step_seconds > seconds)
        return next((each for each in ahead if each.number in self._trainings.stored), None)


def _is_telling(training: Training) -> bool:
    outcome = training.outcome
    return bool(outcome and training.succeeded and outcome.steps >= min(training.job.steps, _FEWEST_TELLING_STEPS))
