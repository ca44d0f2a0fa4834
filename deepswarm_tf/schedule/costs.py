"""How long training takes: a count of work, and this machine's measured pace against it."""

import statistics
from collections.abc import Iterable
from itertools import islice

from deepswarm_tf.jobs import DeviceProfile
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.storage.record import Record, Training

# Nominal figures for two laptop cores. With a time limit they are only the first guess.
WORK_PER_SECOND = 1.1e11
FROZEN_PACE = 1.2 / WORK_PER_SECOND  # seconds for each unit of work in a pass without gradients
STEP_OVERHEAD_SECONDS = 2.5e-3  # of a network of usual depth
_USUAL_LAYERS = 7
_WORK_PER_ACTIVATION = 25
_WORK_PER_PARAMETER = 600  # the optimizer's, each step
_START_SECONDS = 0.8
_SECONDS_PER_OPERATION, _PARAMETERS_SAVED_PER_SECOND = 0.003, 4e7
_ACCELERATOR_WORK_PER_SECOND = 2e13  # in a run that is counted in trials, and so measures nothing
_WORK_PER_MATMUL_FLOP = 0.09  # a step takes 6 FLOPs for each multiply-add, at about half a matrix product's speed
_ACCELERATOR_START_SECONDS = 15.0  # compiling a step
_FORWARD_COMPILE_FRACTION = 0.3  # of the time to compile a step
_RECENT, _FIRST = 9, 3
_SMALL_MISS = 1.5


def work(architecture: Architecture) -> int:
    """For one example, in multiply-adds of the forward pass."""
    return architecture.multiply_adds + _WORK_PER_ACTIVATION * architecture.activations


def assembly_seconds(architecture: Architecture) -> float:
    """To build it in Keras and save it."""
    operations = sum(len(layer.operations) for layer in architecture.layers)
    return _SECONDS_PER_OPERATION * operations + architecture.parameters / _PARAMETERS_SAVED_PER_SECOND


def get_work_per_second(device: DeviceProfile) -> float:
    if device.matmul_flops:
        return _WORK_PER_MATMUL_FLOP * device.matmul_flops
    return _ACCELERATOR_WORK_PER_SECOND if device.is_accelerator else WORK_PER_SECOND


def step_cost(architecture: Architecture, batch_size: int, work_per_second: float = WORK_PER_SECOND) -> float:
    """Nominal seconds."""
    total = batch_size * work(architecture) + _WORK_PER_PARAMETER * architecture.parameters
    return STEP_OVERHEAD_SECONDS * len(architecture.layers) / _USUAL_LAYERS + total / work_per_second


class Speed:
    """With `measured` off it stays nominal, so that a run counted in trials does not depend on the clock."""

    def __init__(self, record: Record, folds: int, measured: bool) -> None:
        self._record, self._folds, self._measured = record, folds, measured
        self.is_accelerator, self.work_per_second = record.device.is_accelerator, get_work_per_second(record.device)
        self.frozen_pace = FROZEN_PACE * (WORK_PER_SECOND / self.work_per_second if self.is_accelerator else 1)

    @property
    def compile_seconds(self) -> float:
        """For a new architecture's training step. On a CPU it is too short to plan for."""
        return self.overhead if self.is_accelerator else 0.0

    @property
    def forward_compile_seconds(self) -> float:
        return _FORWARD_COMPILE_FRACTION * self.compile_seconds

    @property
    def slowness(self) -> float:
        """Real seconds for each nominal one."""
        return self._slowness(self._recent())

    @property
    def first_slowness(self) -> float:
        """For the length of candidates' training. It soon stops changing, so that a busy spell shortens none.

        The first candidate runs before anything is measured, so a small miss is left uncorrected: all get its length.
        """
        first = islice((each for each in self._record.by_gradient if each.succeeded), _FIRST * self._measured)
        measured = self._slowness(first)
        return measured / min(max(measured, 1 / _SMALL_MISS), _SMALL_MISS)

    @property
    def overhead(self) -> float:
        """Seconds of a training spent outside its steps. An augmentation test has fewer, since it compiles nothing."""
        latest = reversed(self._record.by_gradient)
        short = islice((training for training in latest if training.job.purpose in ("search", "finalist")), _RECENT)
        outcomes = (each.outcome for each in short if each.succeeded and self._measured)
        outside = [each.seconds - each.step_seconds for each in outcomes if each]
        return statistics.median(outside or [_ACCELERATOR_START_SECONDS if self.is_accelerator else _START_SECONDS])

    @property
    def trial_seconds(self) -> float | None:
        whole = [each.outcome.seconds for each in self._recent() if each.outcome and each.job.purpose == "search"]
        return statistics.mean(whole) if whole else None

    def _slowness(self, trainings: Iterable[Training]) -> float:
        ratios = [
            each.outcome.step_seconds / ((each.outcome.steps - 1) * self._folds * each.step_cost)
            for each in trainings
            if each.outcome and each.outcome.steps > 1 and each.outcome.step_seconds
        ]
        return statistics.median(ratios) if ratios else 1.0

    def _recent(self) -> list[Training]:
        usable = (each for each in reversed(self._record.by_gradient) if each.succeeded)
        return list(islice(usable, _RECENT)) if self._measured else []
