"""Sizing by the device's profile, on a simulated clock."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeBackend, SimulatedClock

from deepswarm_tf import Dataset
from deepswarm_tf.api import carry_out
from deepswarm_tf.jobs import DeviceProfile
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.session import Session
from deepswarm_tf.schedule.costs import get_work_per_second, step_cost
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.storage import pretrained

LARGE_GPU, SLOW_CPU = DeviceProfile(True, 8e14), DeviceProfile(False, 6e10)


class SimulatedDevice(FakeBackend):
    """Compiles for every job but an augmentation test."""

    def __init__(self, clock, profile):
        super().__init__()
        self.clock, self.profile, self.compile_seconds = clock, profile, 17.0 if profile.is_accelerator else 3.0

    def profile_device(self, order):
        return self.profile

    def train(self, order):
        job = order.job
        if job.is_fitted:
            self.clock.add(0.1)
            return super().train(order)
        overhead = 0.3 if job.purpose == "augmentation" else self.compile_seconds
        step_seconds = step_cost(order.architecture, job.batch_size, get_work_per_second(self.profile))
        steps = max(1, min(job.steps, int((order.seconds - overhead) / step_seconds)))
        self.clock.add(seconds := overhead + steps * step_seconds)
        trained = super().train(replace(order, job=replace(job, steps=steps)))
        return replace(trained, outcome=replace(trained.outcome, step_seconds=steps * step_seconds, seconds=seconds))


def simulate(directory, profile, seconds, shape=(50_000, 32, 32, 3), **overrides):
    clock, inputs = SimulatedClock(), np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    defaults = {"save_folder": str(directory), "aco.guided": False, "pretrained": False, "data.split": "random"}
    settings = load_settings(None, {"time": seconds, **defaults, **overrides})
    request = Request(settings, Dataset(inputs, np.arange(shape[0]) % 10), make_backend=SimulatedDevice(clock, profile))
    return carry_out(request, Session.run, clock, False)


@pytest.mark.parametrize("seconds", [120, 300])
def test_a_gpu_trains_one_large_network_on_large_batches_within_the_limit(tmp_path, seconds):
    record = simulate(tmp_path, LARGE_GPU, seconds)
    (final,) = (training for training in record.trainings if training.job.purpose == "final")
    assert final.parameters > 5e6 and final.job.batch_size == 1024 and final.job.augmentation["cutout"]
    assert final.outcome.step_seconds > 0.45 * seconds and 0.85 * seconds < record.elapsed <= seconds
    assert record.trainings[0].outcome.steps == record.trainings[0].job.steps


def test_an_extended_gpu_run_keeps_its_widths(tmp_path):
    first, extended = (simulate(tmp_path, LARGE_GPU, seconds) for seconds in (120, 400))
    assert extended.decisions["device_width"] == first.decisions["device_width"] > 1


def test_a_slow_cpu_completes_its_first_trial_and_spends_little_on_choosing(tmp_path):
    record = simulate(tmp_path, SLOW_CPU, 300)
    first, *_, final = record.trainings
    assert first.outcome.steps == first.job.steps and final.outcome.seconds > 0.82 * 300
    assert "device_width" not in record.decisions and record.elapsed <= 300


@pytest.mark.parametrize(
    ("profile", "trials", "backbone"), [(LARGE_GPU, None, "dinov2_small"), (DeviceProfile(False, 1e14), 3, "resnet18")]
)
def test_only_a_gpu_fine_tunes_dinov2(tmp_path, monkeypatch, profile, trials, backbone):
    monkeypatch.setattr(pretrained, "at_hand", lambda name, directory: Path(__file__))
    record = simulate(tmp_path, profile, 60, (600, 128, 128, 3), pretrained=True, trials=trials, **{"data.folds": 1})
    tuned = [dict(trial.architecture.layers[1].attributes) for trial in record.trained_trials]
    assert (tuned[0]["backbone"], tuned[0]["resolution"]) == (backbone, 224)
    assert ("dinov2_small" in [attributes.get("backbone") for attributes in tuned]) == profile.is_accelerator
    assert record.by_gradient[0].outcome.steps >= 80 and record.elapsed <= 60
