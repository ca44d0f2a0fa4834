"""What a strategy is told of the budget: which candidates are wanted, and which look sound before any training."""

import math

from deepswarm_tf.schedule.costs import work
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.space.backbones import BACKBONES
from deepswarm_tf.space.choices import Candidate
from deepswarm_tf.space.prior import soundness
from deepswarm_tf.space.spec import ModelSpec
from deepswarm_tf.strategies import Pace

_AFFORDABLE = math.log2(3)  # doublings of the work that trials aim at
_AFFORDABLE_START, _BEHIND_ALL = 2.0, -1000
_WORK_FOR_FOUR_CONVOLUTIONS = 4e6
_EPOCHS_FOR_AUGMENTATION = 4  # in fewer it can only harm


def pace_for(trainings: Trainings, fitted: bool, progress: float, expected: int | None, seconds: float = 0.0) -> Pace:
    """`seconds` are those left for fitted trials."""
    rating = Rating(trainings, seconds)

    def is_wanted(candidate: Candidate) -> bool:
        return ("fitted" in candidate.traits) == fitted

    relevant = is_wanted if trainings.space.can_fit else None
    return Pace(progress, expected, rating.log_prior, rating.is_affordable, relevant, is_cheap=fitted)


class Rating:
    def __init__(self, trainings: Trainings, seconds: float = 0.0) -> None:
        self._frozen, self._seconds = trainings.frozen, seconds
        self._space, self._sizing, self._budget = trainings.space, trainings.sizing, trainings.budget

    def log_prior(self, candidate: Candidate) -> float:
        spec = self._spec(candidate)
        if spec.architecture.is_fitted:
            return 0.0
        size, epochs = (
            self._size(spec),
            self._sizing.examples_within(self._budget.seconds, self._budget.work) / self._sizing.rows,
        )
        too_short = (
            spec.recipe.augmentation not in (None, "none") and epochs * self._sizing.folds < _EPOCHS_FOR_AUGMENTATION
        )
        is_flat = len(self._sizing.problem.shape) == 1  # then small is no fault
        return self._soundness(spec) - (max(0.0, size) if is_flat else size**2) - too_short

    def is_affordable(self, candidate: Candidate) -> bool:
        spec = self._spec(candidate)
        if spec.architecture.is_fitted:
            return self._frozen.is_affordable(spec.architecture, self._seconds)
        return self._size(spec) <= _AFFORDABLE and not self._tunes_slowly(spec)

    def as_start(self, candidate: Candidate) -> float:
        """Its shape must suit the input. Its size hardly matters, since the winner is resized."""
        spec = self._spec(candidate)
        if spec.architecture.backbones:  # ahead of all that learn from nothing, or behind them all
            place = 1 if self._frozen.is_worth_tuning(spec.architecture) else _BEHIND_ALL
            return place + (not self._tunes_slowly(spec)) / (1 + abs(self._size(spec)))
        return self._soundness(spec) - max(0.0, self._size(spec) - _AFFORDABLE_START)

    def _tunes_slowly(self, spec: ModelSpec) -> bool:
        backbones = (BACKBONES[name] for name in spec.architecture.backbones)
        return not self._sizing.speed.is_accelerator and any(backbone.tuning_needs_gpu for backbone in backbones)

    def _spec(self, candidate: Candidate) -> ModelSpec:
        spec = self._space.spec(candidate)
        assert spec
        return spec

    def _soundness(self, spec: ModelSpec) -> float:
        # Short trials flatter shallow networks, but the longer the winner trains, the more it gains from depth.
        deeper = min(4, max(0, int(math.log2(self._budget.work / _WORK_FOR_FOUR_CONVOLUTIONS))))
        is_photo = self._sizing.problem.shape[2:] == (3,)  # they need more of it than grey shapes do
        return soundness(spec.architecture, 4 + deeper + is_photo)

    def _size(self, spec: ModelSpec) -> float:
        """In doublings of the work that trials aim at."""
        aim = self._sizing.tuning_work() if spec.architecture.backbones else self._budget.work
        return math.log2(work(spec.architecture) / aim) if self._sizing.sizes_candidates else 0.0
