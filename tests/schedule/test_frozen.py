"""Paying for pretrained features, on a simulated clock. No weights are read."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeBackend, SimulatedClock

from deepswarm_tf import Dataset
from deepswarm_tf.api import carry_out
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.session import Session
from deepswarm_tf.schedule.costs import step_cost, work
from deepswarm_tf.schedule.frozen import passes_of
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.storage import pretrained


class Machine(FakeBackend):
    """`scores` are those of each backbone's survey."""

    def __init__(self, clock, pace, scores):
        super().__init__()
        self.clock, self.pace, self.scores, self.passes = clock, pace, scores, {}

    def train(self, order):
        job, architecture, trained = order.job, order.architecture, super().train(order)
        if not job.is_fitted:
            seconds = min(order.seconds, job.steps * step_cost(architecture, job.batch_size))
        elif job.purpose == "survey":
            seconds = job.fitted_rows * self.pace * work(architecture)
            trained = replace(
                trained, outcome=replace(trained.outcome, score=self.scores.get(*architecture.backbones, 0.3))
            )
        else:
            new = {key: branch for key, branch in passes_of(architecture).items() if key not in self.passes}
            seconds, self.passes = 600 * self.pace * sum(map(work, new.values())), self.passes | new
        self.clock.add(seconds + 0.1)
        return replace(trained, outcome=replace(trained.outcome, step_seconds=seconds, seconds=seconds + 0.1))

    def deliver(self, order):
        used = {key: each for member in order.members for key, each in passes_of(member.architecture).items()}
        self.clock.add(len(self.problem.test) * self.pace * sum(work(each) for each in used.values() if each.backbones))
        return super().deliver(order)


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "at_hand", lambda name, folder: Path(__file__))

    def run(seconds, side=112, pace=8e-12, tested=300, strategy="aco", **scores):
        rng, clock = np.random.default_rng(0), SimulatedClock()
        x, y = rng.integers(0, 255, (600 + tested, side, side, 1), np.uint8), np.arange(600 + tested) % 4
        overrides = {"time": seconds, "save_folder": str(tmp_path / f"{seconds}-{tested}"), "aco.guided": False}
        overrides["strategy"] = strategy
        machine = Machine(clock, pace, scores or {"dinov2_small": 0.9})
        request = Request(
            load_settings(None, overrides), Dataset(x[:600], y[:600], x[600:], y[600:]), make_backend=machine
        )
        record = carry_out(request, Session.run, clock, False)
        drawn = (dict(each.layers[1].attributes) for each in machine.passes.values())
        return record, [(each["backbone"], each["resolution"]) for each in drawn]

    return run


@pytest.mark.parametrize(("seconds", "pace"), [(40, 8e-12), (60, 3e-11), (120, 3e-12)])
def test_the_limit_holds_on_fast_and_slow_machines_and_most_trials_are_free(simulate, seconds, pace):
    record, paid = simulate(seconds, pace=pace)
    assert 0.7 * seconds < record.elapsed <= seconds
    assert len(record.trials) > 4 * len(paid) > 0 and record.trainings[0].job.purpose == "survey"


@pytest.mark.parametrize("strategy", ["random", "ga"])
def test_every_strategy_finds_trials_on_the_features_that_are_paid_for(simulate, strategy):
    record, _ = simulate(40, strategy=strategy)
    assert sum(each.job.is_fitted for each in record.trainings) > 30


@pytest.mark.parametrize("best", ["dinov2_small", "resnet18"])
def test_the_backbone_that_does_best_on_the_sample_gets_the_most_time(simulate, best):
    _, paid = simulate(40, **{best: 0.9})
    assert max(resolution for name, resolution in paid if name == best) >= 140 and best in (paid[0][0], paid[1][0])


def test_a_large_test_set_is_paid_for_with_fewer_pixels(simulate):
    few, many = (dict(simulate(50, tested=tested)[1])["dinov2_small"] for tested in (50, 1500))
    assert few > many


def test_small_images_that_backbones_read_poorly_go_to_fine_tuning(simulate):
    record, paid = simulate(60, side=32, pace=4e-12, resnet18=0.4)
    tuned = record.trained_trials[0]
    final = tuned.trainings[-1]
    assert tuned.architecture.backbones == ["resnet18"] and final.job.purpose == "final" and final.outcome.seconds > 25
    assert "dinov2_small" not in dict(paid) and not final.job.augmentation.get("horizontal_flip")


def test_where_the_first_backbone_proves_too_dear_a_cheaper_one_is_judged_and_paid_for(simulate):
    _, paid = simulate(60, pace=7e-11)
    assert paid and "dinov2_small" not in dict(paid)


def test_small_images_are_learnt_from_nothing_where_fine_tuning_would_get_few_epochs(simulate):
    record, _ = simulate(60, side=32, pace=3e-11, resnet18=0.4)
    assert not record.trained_trials[0].architecture.backbones


def test_the_overhead_of_a_tiny_branch_does_not_make_all_others_seem_dear(tmp_path):
    class WithOverhead(FakeBackend):
        def train(self, order):
            trained, seconds = super().train(order), 0.01 + 1e-10 * work(order.architecture)
            clock.add(0.5)
            return replace(trained, outcome=replace(trained.outcome, step_seconds=seconds, seconds=0.5))

    clock, x = SimulatedClock(), np.random.default_rng(0).normal(size=(2060, 24, 1))
    given = {"extends": "signals", "Starts": ["Filters(signal) Ridge", "Filters(signal) Branch Ridge"]}
    settings = load_settings(given, {"time": 20, "save_folder": str(tmp_path), "aco.guided": False})
    data = Dataset(x[:60], np.arange(60) % 2, x[60:], np.arange(2000) % 2)
    record = carry_out(Request(settings, data, make_backend=WithOverhead()), Session.run, clock, False)
    assert len(record.trials) > 8
