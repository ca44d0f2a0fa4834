"""One training as plain data: what is asked, and what came of it."""

from dataclasses import dataclass, field
from typing import Any, Literal

TOP_UP_SHARE = 0.4  # of its steps, which a table's final training adds once it may see the held-out rows
Purpose = Literal["survey", "search", "finalist", "augmentation", "final"]


@dataclass(frozen=True)
class Job:
    """On each fold, its schedule ends after `steps` or its part of `seconds`. With no steps it is a closed-form fit."""

    label: str  # unique in the run: asking for the same label again resumes the training, or finds it done
    trial: int
    purpose: Purpose
    steps: int
    batch_size: int
    seed: int
    seconds: float | None = None
    checks: int = 1
    validation_rows: int | None = None
    fitted_rows: int | None = None  # the sample of the training data that a closed-form fit gets
    width: float = 1.0
    augmentation: dict[str, Any] = field(default_factory=dict)
    learning_rate: float | None = None  # None: that of the settings, or else the recipe's own
    weight_decay: float | None = None
    may_mirror: bool = False  # whether to try averaging over an image and its mirror
    start_from: int | None = None  # the training whose weights it starts with
    inherited_steps: int = 0  # all the training behind those weights
    first_step: int = 0  # above 0 when it goes on from the same trial's checkpoint
    fidelity: float = 1.0  # under partial training, the multiple of the flat amount that it ends at
    proposal: int | None = None
    candidates_per_example: int = 1  # above 1, a batch is sampled by error from so many times its size

    @property
    def is_fitted(self) -> bool:
        return not self.steps


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "failed", "paused"]
    score: float | None = None
    cause: str = ""
    squared_error: float | None = None  # of the raw held-out outputs: smoother than most metrics
    smooth_score: float | None = None  # of a fit or a table's network, if the metric moves in steps
    mirror_lead: float | None = None  # the share of its lead over the constant guess that it keeps on mirror images
    interval: tuple[float, float] | None = None
    curve: list[dict[str, float]] = field(default_factory=list)  # step, loss and, at a check, score
    steps: int = 0
    batch_size: int = 0
    step_seconds: float = (
        0.0  # inside training steps or passes of frozen branches, without start-up, tracing and validation
    )
    seconds: float = 0.0
    device: str = ""
    precision: str = ""  # in which that device trains by gradient
    best_at: float = 1.0  # the share of the schedule at which the kept weights were reached
    mirrored: bool = False
    calibration: list[float] | None = None  # the scale on its logits, and then an offset for each
    decision_weights: list[float] | None = None  # of a training that became best.keras
    outputs_at: list[int] | None = None  # where its held-out outputs are in the run's log of them


@dataclass(frozen=True)
class TrainingProgress:
    """Of a running job. It is displayed, and not recorded."""

    label: str
    fraction: float  # of the schedule, over all folds
    epochs: float
    loss: float


@dataclass(frozen=True)
class DeviceProfile:
    """What the workers train on. The defaults describe a CPU of nominal speed."""

    is_accelerator: bool = False
    matmul_flops: float | None = None  # measured, in the precision of training
