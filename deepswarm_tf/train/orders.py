"""What travels to a worker and back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from deepswarm_tf.jobs import DeviceProfile, Job, Outcome, TrainingProgress
from deepswarm_tf.problem.calibration import Calibration
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.settings.schema import BackendSettings
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.cost import Cost
from deepswarm_tf.space.file_branches import FileBranch
from deepswarm_tf.storage.importance import Importance
from deepswarm_tf.storage.weights import Weights


@dataclass(frozen=True)
class Custom:
    """The user's own Keras objects."""

    loss: Any = None
    optimizer: Any = None  # copied for each training; or a function that makes one
    callbacks: Sequence[Any] = ()


def takes_class_indices(loss: Any) -> bool:
    return "sparse" in getattr(loss, "__name__", type(loss).__name__).lower()


def ignore_progress(progress: TrainingProgress) -> None:
    pass


@dataclass(frozen=True)
class Setup:
    """All that a worker needs, sent once."""

    problem: Problem
    settings: BackendSettings
    custom: Custom = field(default_factory=Custom)
    weights_folder: str | None = None  # of pretrained weights, if the user names one
    cache: Path | None = None
    exports: bool = False  # whether an `ExportOrder` will come
    file_branches: Mapping[str, FileBranch] = field(default_factory=dict)
    report_progress: Callable[[TrainingProgress], None] = ignore_progress  # set in the process that trains


@dataclass(frozen=True)
class TrainOrder:
    job: Job
    architecture: Architecture
    seconds: float | None  # for what is left of the job, validation included
    inherited: list[Weights]  # for the first layers, on each fold
    merit_to_beat: float  # a model that beats it comes back as a .keras file too
    pause_after: float | None = None
    checkpoint: dict[str, Any] | None = None


@dataclass(frozen=True)
class Trained:
    outcome: Outcome
    weights: list[Weights] | None = None  # for each fold
    model: bytes | None = None
    checkpoint: dict[str, Any] | None = None
    logits: np.ndarray | None = None  # held-out: (checks, examples, outputs), first the check whose weights were kept


@dataclass(frozen=True)
class Member:
    """A training's part in the delivered model: `share` times its calibrated logits, averaged over its bag."""

    architecture: Architecture
    bag: list[Weights]  # empty for a fitted trial, which is fitted again
    share: float
    calibration: Calibration
    mirrored: bool = False


@dataclass(frozen=True)
class DeliveryOrder:
    """Assemble a model, calibrate it and test it. Without members, `model` is tested as it is."""

    members: Sequence[Member]
    validation_rows: int | None = None
    held_out: np.ndarray | None = None  # the members' blended logits, if they are known
    model: bytes | None = None
    decision_weights: list[float] | None = None  # those of `model`
    fitted_rows: int | None = None
    explained: Member | None = None  # whose columns are ranked. Its bag has each fold's weights as they were scored
    explaining_seconds: float = 0.0


@dataclass(frozen=True)
class BaselineOrder:
    """Compare the user's model with `ours`. Without that, only say why it does not fit the data, if it does not."""

    model: bytes
    ours: bytes | None = None
    held_out: np.ndarray | None = None  # our outputs, where there is no test data
    decision_weights: list[float] | None = None
    validation_rows: int | None = None
    seconds: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class Delivery:
    model: bytes
    outputs: np.ndarray  # for the held-out rows
    test_answers: np.ndarray | None  # what the metric reads
    decision_weights: list[float] | None = None
    cost: Cost | None = None  # as built: fitted members share their branches
    importance: Sequence[Importance] = ()


@dataclass(frozen=True)
class ExportOrder:
    """Convert a saved model, or an untrained network, to int8, and answer with its size and latency."""

    model: bytes | Architecture


@dataclass(frozen=True)
class ProfileOrder:
    """Describe the device that trains."""

    measures_speed: bool


class Backend(Protocol):
    def profile_device(self, order: ProfileOrder) -> DeviceProfile: ...

    def train(self, order: TrainOrder) -> Trained: ...

    def deliver(self, order: DeliveryOrder) -> Delivery: ...

    def measure(self, order: ExportOrder) -> Cost: ...

    def compare(self, order: BaselineOrder) -> Any: ...
