"""Which augmentations suit the data, and what the evidence says of them."""

from typing import Any

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.settings.schema import Augmentation
from deepswarm_tf.storage.record import Record, Training, Trial

_ONLY_FOR_IMAGES = ("horizontal_flip", "rotation_range", "zoom_range")
# Stronger distortion pays only over more epochs.
_SHIFT_FROM_EPOCHS, _WIDE_SHIFT_FROM_EPOCHS, _CUTOUT_FROM_EPOCHS = 6, 25, 50
_WARP_FROM_EPOCHS_PER_ERROR = 250  # the less a short trial gets wrong, the sooner a long one has learnt it all by heart
# Augmentation slows learning at first, so in a short training it may raise the squared error by this share, and lose
# this share of the score's lead over the constant guess.
_MORE_ERROR, _LESS_LEAD = 0.2, 0.08
_LEAD_ON_MIRROR_IMAGES = 0.95


def check_augmentation(wanted: Augmentation, kind: str, name: str) -> None:
    asked = wanted.model_dump(exclude_defaults=True)
    unfit = [key for key in asked if kind == "flat" or (kind == "signal" and key in _ONLY_FOR_IMAGES)]
    if unfit:
        raise SettingsError(f"{name} has {' and '.join(unfit)}, which {kind} data cannot take. Remove it.")


def augmentation_named(names: str | None, shape: tuple[int, ...], epochs: float = 0.0) -> dict[str, Any]:
    """The settings that a name such as `flips+shifts` stands for."""
    pixels = [max(1, round(side / (16 if epochs >= _WIDE_SHIFT_FROM_EPOCHS else 32))) for side in reversed(shape[:-1])]
    known: dict[str, dict[str, Any]] = {
        "none": {},
        "flips": {"horizontal_flip": True},
        "shifts": dict(zip(("width_shift_range", "height_shift_range"), pixels or [1], strict=False)),
        "warps": {"rotation_range": 12.0, "zoom_range": 0.12},
        "cutout": {"cutout": 0.25},
    }
    return {key: value for name in (names or "none").split("+") for key, value in known[name].items()}


def worth_testing(problem: Problem, epochs: float, squared_error: float) -> list[str]:
    """The most promising first. `epochs` are the final training's, and `squared_error` is a short trial's."""
    warp_from = max(_SHIFT_FROM_EPOCHS, _WARP_FROM_EPOCHS_PER_ERROR * squared_error * problem.outputs)
    from_epochs = {
        "image": {"flips": 0, "shifts": _SHIFT_FROM_EPOCHS, "warps": warp_from, "cutout": _CUTOUT_FROM_EPOCHS},
        "signal": {"shifts": _SHIFT_FROM_EPOCHS},
        "flat": {},
    }
    return [name for name, least in from_epochs[problem.kind].items() if epochs >= least]  # type: ignore[attr-defined]


def for_tuning(trial: Trial, shape: tuple[int, ...]) -> dict[str, Any]:
    """Shifts and warps; and flips if the trial, which saw none, does about as well on mirror images."""
    outcome = trial.searched[0].outcome
    is_symmetric = outcome and (outcome.mirror_lead or 0.0) >= _LEAD_ON_MIRROR_IMAGES
    return augmentation_named("shifts+warps" + "+flips" * bool(is_symmetric), shape, _WIDE_SHIFT_FROM_EPOCHS)


def by_evidence(own: dict[str, Any], record: Record, tests: list[Training], final_examples: float) -> dict[str, Any]:
    """A trial's own augmentation and whatever the tests support, less whatever they speak against."""
    for tested in tests:
        plain = record.trials[tested.job.trial].searched[0]
        added = {key: value for key, value in tested.job.augmentation.items() if key not in plain.job.augmentation}
        shortness = max(0.0, 1 - tested.job.steps * tested.job.batch_size / final_examples)
        is_good = _is_supported(record, plain, tested, shortness)
        own = own | added if is_good else {key: value for key, value in own.items() if key not in added}
    return own


def _is_supported(record: Record, plain: Training, tested: Training, shortness: float) -> bool:
    """The two differ only in the augmentation. `shortness` runs from 0, for the final training's length, to 1."""
    if not (plain.outcome and tested.outcome and tested.succeeded and tested.outcome.steps >= plain.outcome.steps):
        return False
    assert plain.outcome.squared_error is not None and tested.outcome.squared_error is not None
    lead, kept = (record.merit(each.score) - record.merit(record.data["baseline_score"]) for each in (plain, tested))
    is_near = tested.outcome.squared_error <= plain.outcome.squared_error * (1 + _MORE_ERROR * shortness)
    return is_near and kept > 0 and kept >= lead * (1 - _LESS_LEAD * shortness)
