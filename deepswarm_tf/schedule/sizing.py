"""How large a network, how long a training and how large a batch suit the data and the time."""

import math
from dataclasses import dataclass, replace

from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.schedule.costs import STEP_OVERHEAD_SECONDS, Speed, assembly_seconds, step_cost, work
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.cost import Cost, Limits
from deepswarm_tf.space.layers import LayerSpace
from deepswarm_tf.storage.record import Record

# A run that is counted in trials is sized as if it had these nominal seconds, so that it repeats exactly.
_COUNTED_TRIAL_SECONDS, _COUNTED_RUN_SECONDS, _COUNTED_FINAL_SECONDS_PER_TRIAL = 1.5, 60.0, 8.0
_SEARCHING = 0.6  # of the time before the final trainings; the rest is for finalists and tests
_SHORTEST_TRIAL_SECONDS = 0.8
_MIN_TRIAL_PER_COMPILE_SECOND = 0.12  # a shorter trial would save little, and tell less
_FEWEST_STEPS = 80  # fewer say more about the start than about the network
# (epochs, or steps if that is more), past which a training mostly learns its examples by heart.
_ENOUGH = {"search": (10, 150), "finalist": (30, 450), "final": (100, 900)}
# Flat features are learnt by heart sooner, and their classes sooner than their amounts.
_ENOUGH_IF_FLAT = {"regression": {"final": (30, 600)}, "classes": {"search": (3, 100), "final": (6, 200)}}
_ENOUGH_IF_ACCELERATED_IMAGES = {"final": (400, 900)}  # with cutout they gain for longer, and a restart compiles again
# The best work for an example grows as the root of the time and of the pixels. Fitted on three sets of small images.
_IDEAL_WORK = 0.2055
# Candidates are this much cheaper than the ideal winner: far cheaper, if it can be widened afterwards.
_CHEAPER_WITH_RESIZING, _CHEAPER_WITHOUT = 3.25, 1.3
_TUNING_EPOCHS = 30
_WIDTHS = sorted((round(2 ** (eighth / 8), 3) for eighth in range(-16, 17)), key=lambda width: abs(math.log(width)))
_NEAR_ENOUGH, _RAGGED_PENALTY = 0.2, 0.7  # in logarithms of work
# Scoring an example with the delivered model, against training on it: at most, and for images that train in float32.
# That is over a third, since the delivered model's convolutions are direct and training's are partly Winograd's.
_FORWARD, _FORWARD_IN_SAME_PRECISION = 0.6, 0.43
_ASSEMBLY = 0.06  # building and saving one network, against tracing and validating one
_VALIDATION_SHARE, _FEWEST_VALIDATION_ROWS = 0.04, 1000
_FEWEST_FITTED_ROWS, _FITTED_ROWS_IN_A_MINUTE, _MOST_FITTED_ROWS = 1000, 3200, 10_000
_MOST_FITTED_VALUES = 20_000_000  # of input
_MAX_CPU_BATCH_SIZE, _MAX_ACCELERATOR_BATCH_SIZE = 256, 1024
_BASE_WIDTHS = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0)
_CLOSING_SECONDS = 1.5  # choosing the blend, the report, and leaving the process


@dataclass(frozen=True)
class TrialBudget:
    """What every candidate of a run gets. It is fixed at the start, so that their scores can be compared."""

    seconds: float  # for one fold of a candidate that costs `work`
    work: float
    batch_size: int
    validation_rows: int | None  # for a short trial
    scored_rows: int | None = None  # for all that may be blended
    fitted_rows: int | None = None  # of the training data, for a closed-form fit


class Sizing:
    def __init__(self, settings: SearchSettings, problem: Problem, record: Record, began: float) -> None:
        self.settings, self.problem, self.record, self._began = settings, problem, record, began
        self.folds, self.rows = len(problem.folds) or 1, len(problem.train)
        self.is_timed = settings.time is not None
        self.speed = Speed(record, self.folds, measured=self.is_timed)
        self.limit = max(began + 1, (settings.time or math.inf) - _CLOSING_SECONDS)
        # Settings counted in epochs, with no time limit, take candidates as they come.
        self.sizes_candidates = self.is_timed or settings.backend.epochs is None
        is_compute_bound = problem.kind == "image" or (problem.kind == "signal" and self.folds == 1)
        self.resizes = settings.final.resize and settings.final.epochs is None and is_compute_bound

    # Once the fitted trials are over, all else shares the time that they have left.

    @property
    def began(self) -> float:
        return max(self._began, self._after_fitting.get("at", 0.0))

    @property
    def ends(self) -> float:
        return max(self.began + 1, self.limit - self._after_fitting.get("reserved", 0.0))

    @property
    def seconds(self) -> float:
        return self.ends - self.began

    @property
    def _after_fitting(self) -> dict[str, float]:
        ended = self.record.decisions.get(f"{self.record.cycle}:fitting_ended", {})
        return ended if ended.get("at", 0.0) >= self._began else {}

    @property
    def final_seconds(self) -> float:
        """The share of the time that is meant for final trainings."""
        if self.is_timed:
            return self.settings.final.share * self.seconds
        return _COUNTED_FINAL_SECONDS_PER_TRIAL * min(self.settings.trials or 30, 30)

    def trial_budget(self) -> TrialBudget:
        settings, seconds, scored_rows = self.settings, _COUNTED_TRIAL_SECONDS, None
        winner = self.ideal_work(self.final_seconds if self.is_timed else _COUNTED_RUN_SECONDS)
        target = winner / (_CHEAPER_WITH_RESIZING if self.resizes else _CHEAPER_WITHOUT)
        if self.is_timed:
            search_seconds = max(1.0, _SEARCHING * (self.seconds - self.final_seconds * (settings.final.epochs != 0)))
            trials = max(3 * math.sqrt(search_seconds), (settings.trials or 0) / settings.workers)
            min_seconds = max(_SHORTEST_TRIAL_SECONDS, _MIN_TRIAL_PER_COMPILE_SECOND * self.speed.compile_seconds)
            seconds = max(min_seconds, search_seconds / trials - self.speed.overhead) / self.folds
            affordable = _VALIDATION_SHARE * self.seconds / self._scoring_seconds(2 * winner)
            scored_rows = max(_FEWEST_VALIDATION_ROWS, round(affordable))
        if settings.backend.epochs:
            batch_size = self.batch_size(settings.backend.epochs * self.rows)
            return TrialBudget(seconds, target, batch_size, scored_rows, scored_rows, self._fitted_rows())
        examples = min(seconds * self.speed.work_per_second / target, self.enough_examples("search"))
        rows = min(max(256, round(examples / 4)), scored_rows or len(self.problem.validation or self.problem.train))
        return TrialBudget(seconds, target, self.batch_size(examples), rows, scored_rows, self._fitted_rows())

    def get_base_width(self, space: LayerSpace) -> float:
        """The factor on all the Nodes' widths at which its largest start costs at most what trials aim at."""
        starts = [start for start in space.starts if "fitted" not in start.traits]
        if not (self.resizes and starts) or Limits.on_export(self.settings).bind_export:
            return 1.0
        target_work = self.trial_budget().work

        def is_affordable(width: float) -> bool:
            architectures = (space.architecture(start, width) for start in starts)
            return all(architecture and work(architecture) <= target_work for architecture in architectures)

        return max(filter(is_affordable, _BASE_WIDTHS), default=1.0)

    def _fitted_rows(self) -> int:
        """Images and signals give thousands of features, and then a fit takes the cube of its rows."""
        if self.problem.kind == "flat":
            return max(_FEWEST_FITTED_ROWS, min(_MOST_FITTED_ROWS, _MOST_FITTED_VALUES // self.problem.shape[0]))
        rows = _FITTED_ROWS_IN_A_MINUTE * (min(self.settings.time or 60, 600) / 60) ** (1 / 3)
        steps = self.problem.shape[0] if self.problem.kind == "signal" else 1
        return max(_FEWEST_FITTED_ROWS, round(min(rows, _MOST_FITTED_VALUES // steps)))

    def ideal_work(self, seconds: float) -> float:
        """The size that makes most of a training time: more time buys a larger network and more epochs alike."""
        affordable = seconds / self.folds / self.speed.slowness * self.speed.work_per_second
        return _IDEAL_WORK * math.sqrt(affordable * math.prod(self.problem.shape[:-1]))

    def tuning_work(self) -> float:
        """Likewise for a pretrained network, whose size is its resolution."""
        return self.examples_within(self.final_seconds, 1.0) / (_TUNING_EPOCHS * self.rows)

    def batch_size(self, examples: float) -> int:
        """A power of two near the root of the examples seen, which keeps steps and their size in balance."""
        max_size = _MAX_ACCELERATOR_BATCH_SIZE if self.speed.is_accelerator else _MAX_CPU_BATCH_SIZE
        size = min(max(math.sqrt(examples) / 2.5, 16), max(self.rows / 8, 16), max_size)
        size *= 1 + (self.problem.kind == "flat")  # most of a small network's step is overhead
        return min(self.rows, self.settings.backend.fixed("batch_size") or 2 ** round(math.log2(size)))

    def steps_for(self, examples: float, batch_size: int) -> int:
        return max(1, round(examples / batch_size))

    def enough_examples(self, purpose: str) -> float:
        if purpose == "final" and self.settings.final.epochs is not None:
            return self.settings.final.epochs * self.rows
        if_flat = _ENOUGH_IF_FLAT["regression" if self.problem.task == "regression" else "classes"]
        if_image = _ENOUGH_IF_ACCELERATED_IMAGES if self.speed.is_accelerator else {}
        epochs, steps = (_ENOUGH | {"flat": if_flat, "image": if_image}.get(self.problem.kind, {}))[purpose]
        return max(epochs * self.rows, steps * self.batch_size(epochs * self.rows))

    def search_steps(self, budget: TrialBudget, architecture: Architecture, batch_size: int) -> int:
        if epochs := self.settings.backend.epochs:
            return self.steps_for(epochs * self.rows, batch_size)
        # Equal steps would favour large networks, and equal time small ones: this is half way.
        usual = STEP_OVERHEAD_SECONDS + batch_size * budget.work / self.speed.work_per_second
        nominal = step_cost(architecture, batch_size, self.speed.work_per_second)
        cost = math.sqrt(usual * nominal) * self.speed.first_slowness
        enough = self.steps_for(self.enough_examples("search"), batch_size)
        return max(_FEWEST_STEPS, min(round(budget.seconds / cost), enough))

    def seconds_for(self, steps: float, architecture: Architecture, batch_size: int) -> float:
        """For a whole training, on every fold."""
        return self.speed.overhead + steps * self._estimate_step_seconds(architecture, batch_size)

    def steps_within(self, seconds: float, architecture: Architecture, batch_size: int) -> float:
        return max(1.0, (seconds - self.speed.overhead) / self._estimate_step_seconds(architecture, batch_size))

    def _estimate_step_seconds(self, architecture: Architecture, batch_size: int) -> float:
        """For one step on every fold, at the measured speed."""
        return self.folds * step_cost(architecture, batch_size, self.speed.work_per_second) * self.speed.slowness

    def examples_within(self, seconds: float, example_work: float) -> float:
        """On each fold, counting repeats."""
        return seconds / self.folds / self.speed.slowness * self.speed.work_per_second / example_work

    def width_for(self, sized: dict[float, Architecture], target_work: float) -> float:
        """Of one trial at several widths, the one whose cost is nearest to the target."""
        ragged = _ragged(sized[1.0]) if 1.0 in sized else 0
        distances = {
            width: abs(math.log(work(each) / target_work)) + _RAGGED_PENALTY * (_ragged(each) > ragged)
            for width, each in sized.items()
        }
        return 1.0 if distances.get(1.0, math.inf) < _NEAR_ENOUGH else min(distances, key=distances.__getitem__)

    @property
    def widths(self) -> list[float]:
        return _WIDTHS if self.resizes else [1.0]

    def delivered_cost(
        self, architecture: Architecture, mirrored: bool = False, among: int = 1, limits: Limits | None = None
    ) -> tuple[int, Cost]:
        """How many of a training's fold models are delivered, as one of so many members, and what they cost."""
        views, scored = 1 + mirrored, len(self.problem.test or ()) + self._rescored_rows
        is_intricate = bool(architecture.backbones) or self.problem.kind == "flat"  # many operations, for its work
        seconds = _ASSEMBLY * self.speed.overhead + is_intricate * assembly_seconds(architecture)
        seconds += self.speed.forward_compile_seconds
        seconds += views * scored * self._scoring_seconds(work(architecture))
        each, limits = replace(architecture.cost_with(mirrored), seconds=seconds), limits or Limits.of(self.settings)
        most = 1 if architecture.is_fitted else len(self.problem.bagged_folds)
        copies = next((count for count in range(most, 1, -1) if limits.admits(each * (count * among))), 1)
        return copies, each * copies

    @property
    def _rescored_rows(self) -> int:
        is_rescored = self.problem.kind == "image" and not self._images_train_in_float32
        return min(len(self.problem.validation or ()), self._scored_rows or self.rows) if is_rescored else 0

    @property
    def _scored_rows(self) -> int | None:
        return self.record.decisions.get("trial_budget", {}).get("scored_rows")

    @property
    def _images_train_in_float32(self) -> bool:
        latest = next((each.outcome for each in reversed(self.record.by_gradient) if each.succeeded), None)
        return self.problem.kind == "image" and latest is not None and latest.precision == "float32"

    def estimate_validation_seconds(self, architecture: Architecture) -> float:
        return sum(map(len, self.problem.held_out(self._scored_rows))) * self._scoring_seconds(work(architecture))

    def _scoring_seconds(self, example_work: float) -> float:
        forward = _FORWARD_IN_SAME_PRECISION if self._images_train_in_float32 else _FORWARD
        return forward * example_work / self.speed.work_per_second * self.speed.slowness


def _ragged(architecture: Architecture) -> int:
    """Convolutions that leave a vector of 16 channels partly empty, and so are slower than wider ones."""
    return sum(len(each.shape) > 1 and each.shape[-1] % 16 > 0 for each in architecture.layers if each.multiply_adds)
