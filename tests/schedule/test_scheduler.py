"""Budgets, on a clock that the fake backend moves: nothing here depends on the machine's speed."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from fakes import FakeBackend, SimulatedClock

from deepswarm_tf import Dataset, clock
from deepswarm_tf.api import carry_out
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.session import Session
from deepswarm_tf.schedule.costs import step_cost
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.space.architecture import Architecture


class SimulatedMachine(FakeBackend):
    """`surprise` multiplies each network's cost by a factor of up to that much, either way, that no estimate knows."""

    start_seconds = 0.7

    def __init__(self, clock, slowness, surprise):
        super().__init__()
        self.clock, self.slowness, self.surprise = clock, slowness, surprise

    def train(self, order):
        each = step_cost(order.architecture, order.job.batch_size) * self.slowness * (len(self.problem.folds) or 1)
        each *= self.surprise ** Random(order.architecture.key).uniform(-1, 1)
        steps, seconds = 0, 0.05
        if not order.job.is_fitted:
            steps = max(1, min(order.job.steps, int((order.seconds - self.start_seconds) / each)))
            seconds = self.start_seconds + steps * each
        self.clock.add(seconds)
        trained = super().train(replace(order, job=replace(order.job, steps=steps)))
        return replace(trained, outcome=replace(trained.outcome, step_seconds=steps * each, seconds=seconds))


def simulate(folder, seconds, side=28, rows=30_000, slowness=1.0, surprise=1.0, verbose=False, **overrides):
    rng, time = np.random.default_rng(0), SimulatedClock()
    dataset = Dataset(rng.integers(0, 255, (rows, side, side), np.uint8), np.arange(rows) % 4)
    settings = load_settings(
        None, {"time": seconds, "save_folder": str(folder), "aco.guided": False, "pretrained": False, **overrides}
    )
    return carry_out(
        Request(settings, dataset, make_backend=SimulatedMachine(time, slowness, surprise)), Session.run, time, verbose
    )


@pytest.mark.parametrize(
    ("seconds", "options"),
    [
        (60, {}),
        (60, {"slowness": 6}),
        (300, {"slowness": 0.1}),
        (40, {"side": 8, "rows": 1500}),
        (300, {"side": 224, "rows": 1000}),
        (300, {"strategy": "ga"}),
        (120, {"backend.epochs": 500}),
        (120, {"workers": 1, "trials": 1}),
    ],
)
def test_the_limit_is_kept_and_used(tmp_path, seconds, options):
    record = simulate(tmp_path, seconds, **options)
    assert 0.85 * seconds < record.elapsed <= seconds
    assert record.trainings[-1].job.purpose == "final"


@pytest.mark.parametrize("seed", range(20))
def test_the_limit_is_kept_and_used_whatever_the_data_and_however_wrong_the_estimates(tmp_path, seed):
    rng = Random(seed)
    seconds, kind = rng.randint(25, 90), rng.choice(["image", "signal", "flat"])
    options = {"side": rng.choice([8, 30]), "rows": rng.choice([120, 500, 1500, 9000]), "surprise": 3}
    options |= {"slowness": rng.choice([0.3, 1, 5]), "data.kind": kind, "strategy": "random"}
    record = simulate(tmp_path, seconds, **options)
    assert record.trainings[-1].job.purpose == "final"
    assert 0.85 * seconds < record.elapsed <= seconds


def test_small_data_gets_fitted_trials_and_many_final_trainings(tmp_path):
    record = simulate(tmp_path, 120, side=4, rows=500, strategy="random", **{"data.kind": "flat"})
    finals = [each.job.trial for each in record.trainings if each.job.purpose == "final"]
    assert len(record.trials) - len(record.trained_trials) > 100 and len(record.trained_trials) > 10
    assert len(set(finals)) >= 3 and record.trainings[0].job.is_fitted


@pytest.mark.parametrize(("rival_error", "is_start"), [(0.19, True), (0.1, False)])
def test_on_large_images_the_start_keeps_its_place_unless_it_is_clearly_beaten(
    tmp_path, monkeypatch, rival_error, is_start
):
    def train(self, order, original=FakeBackend.train):
        trained, error = original(self, order), 0.2 if order.job.trial == 1 else rival_error
        return replace(trained, outcome=replace(trained.outcome, score=1 - error, squared_error=error))

    monkeypatch.setattr(FakeBackend, "train", train)
    record = simulate(tmp_path, 300, slowness=4)
    final = record.trainings[-1]
    assert (final.job.trial == 1) == is_start == ("clearly beaten" in record.decisions["0:search_ended"])
    assert final.outcome.seconds > (0.85 if is_start else 0.65) * 295


def test_a_run_that_ends_early_says_why(tmp_path, capsys):
    record = simulate(tmp_path, 3600, side=4, rows=300, trials=2, verbose=True, **{"data.kind": "flat"})
    assert record.elapsed < 1800
    assert "Ending before the limit: 40 final trainings" in capsys.readouterr().out


def test_on_a_somewhat_slow_machine_the_first_candidate_trains_no_longer_than_the_rest(tmp_path):
    usual, slow = (simulate(tmp_path / str(s), 300, slowness=s, strategy="random") for s in (1.0, 1.4))
    assert [each.job.steps for each in slow.trainings[:4]] == [each.job.steps for each in usual.trainings[:4]]


@pytest.mark.parametrize(("slowness", "in_tests"), [(7, 10), (10, 7)])
def test_augmentation_gets_the_steps_of_a_trial_that_the_clock_cut_short(tmp_path, monkeypatch, slowness, in_tests):
    train = SimulatedMachine.train

    def unsteadily(machine, order):
        machine.slowness = in_tests if order.job.purpose == "augmentation" else slowness
        return train(machine, order)

    monkeypatch.setattr(SimulatedMachine, "train", unsteadily)
    plain, tested, *_ = simulate(tmp_path, 60, trials=1).trainings
    assert tested.job.augmentation
    assert tested.outcome.steps == plain.outcome.steps < plain.job.steps


def test_flips_are_tested_on_another_trial_if_the_leaders_was_cut_short(tmp_path, monkeypatch):
    train = SimulatedMachine.train

    def first_is_cut_but_best(machine, order):
        trained = train(machine, order)
        if (order.job.trial, order.job.purpose) != (1, "search"):
            return trained
        return replace(trained, outcome=replace(trained.outcome, steps=3, score=0.999, squared_error=0.001))

    monkeypatch.setattr(SimulatedMachine, "train", first_is_cut_but_best)
    record = simulate(tmp_path, 100, **{"backend.augmentation": "none"})
    tested = next(each.job for each in record.trainings if each.job.purpose == "augmentation")
    final = record.trainings[-1].job
    assert final.trial == 1 != tested.trial and final.augmentation["horizontal_flip"]


def test_a_trial_cut_to_a_few_steps_is_no_evidence_for_augmentation(tmp_path):
    record = simulate(tmp_path, 60, slowness=40, trials=1)
    assert [each.job.purpose for each in record.trainings] == ["search", "final"]
    assert not record.best.job.augmentation


def test_a_slow_start_leaves_a_trial_time_to_train(tmp_path, monkeypatch):
    monkeypatch.setattr(SimulatedMachine, "start_seconds", 3.0)
    first = simulate(tmp_path, 60).trainings[0]
    assert first.outcome.steps == first.job.steps


def test_a_training_that_the_clock_will_cut_short_is_not_checked_for_every_epoch_asked(tmp_path):
    record = simulate(tmp_path, 120, **{"backend.epochs": 20, "final.epochs": 500})
    for each in record.trainings:
        assert each.job.checks <= 1 + 1.2 * each.outcome.steps * each.job.batch_size / record.data["rows"]


def test_a_large_validation_set_is_sampled_only_when_time_is_short(tmp_path):
    for seconds, is_whole in ((300, True), (20, False)):
        simulate(tmp_path / str(seconds), seconds, trials=1, **{"data.validation_split": 0.9})
        assert (len(np.load(tmp_path / str(seconds) / "validation.npz")["labels"]) == 27_000) == is_whole


def test_more_time_buys_more_trials_a_larger_winner_and_more_epochs(tmp_path):
    runs = [simulate(tmp_path / str(seconds), seconds, slowness=3) for seconds in (60, 300, 1500)]
    for measure in (
        lambda run: len(run.trials),
        lambda run: run.trainings[-1].multiply_adds,
        lambda run: run.trainings[-1].outcome.steps * run.trainings[-1].job.batch_size,
    ):
        assert measure(runs[0]) < measure(runs[1]) < measure(runs[2])


def test_a_winner_is_not_resized_to_widths_that_fill_a_vector_badly(tmp_path):
    for seconds in (40, 100, 200, 500):
        winner = Architecture.from_plain(simulate(tmp_path / str(seconds), seconds, trials=1).result["architecture"])
        resized = [layer for layer in winner.layers[1:] if len(layer.shape) > 1 and layer.type != "Whitening"]
        assert all(layer.shape[-1] % 16 == 0 for layer in resized)


@pytest.mark.parametrize(("squared_error", "is_warped"), [(0.005, True), (0.05, False)])
def test_only_data_that_is_soon_learnt_is_warped(tmp_path, monkeypatch, squared_error, is_warped):
    def train(self, order, original=FakeBackend.train):
        trained = original(self, order)
        return replace(trained, outcome=replace(trained.outcome, squared_error=squared_error))

    monkeypatch.setattr(FakeBackend, "train", train)
    assert ("rotation_range" in simulate(tmp_path, 300, trials=1).trainings[-1].job.augmentation) == is_warped


def test_a_little_more_time_goes_on_from_the_delivered_model(tmp_path):
    first = simulate(tmp_path, 300, slowness=3)
    extended = simulate(tmp_path, 360, slowness=3)
    assert extended.trainings[-1].job.start_from == first.best.number
    assert 330 < extended.elapsed <= 360


def test_an_extension_that_changes_nothing_says_why(tmp_path, capsys):
    first, extended = (simulate(tmp_path, seconds, rows=600, slowness=3, verbose=True) for seconds in (120, 121))
    assert extended.result["members"] == first.result["members"] and extended.finished
    assert "The model stays as it was" in capsys.readouterr().out


def test_time_spent_suspended_does_not_count(monkeypatch):
    class Readings:
        wall = cpu = 0.0
        monotonic, process_time, sleep = (lambda: Readings.wall), (lambda: Readings.cpu), clock.time.sleep

    monkeypatch.setattr(clock, "time", Readings)
    monkeypatch.setattr(clock, "_keep_reading", lambda reference: None)
    stopwatch = clock.Clock()
    Readings.wall = Readings.cpu = 10.0
    assert stopwatch.now() == 10
    Readings.wall = 3610.0
    assert stopwatch.now() < 11
