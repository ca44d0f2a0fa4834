"""The oracles under KerasTuner's own search loop, with functions in place of training."""

import json
import math
import shutil

import keras_tuner
import numpy as np
import pytest
from keras_tuner.engine.base_tuner import BaseTuner
from sklearn.datasets import load_wine
from sklearn.tree import DecisionTreeClassifier

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.tuner import AntColonyOracle, GeneticOracle, budget

both = pytest.mark.parametrize("oracle_type", [AntColonyOracle, GeneticOracle])


def search(oracle, loss, directory):
    class FunctionTuner(BaseTuner):
        def run_trial(self, trial):
            return loss(trial.hyperparameters)

    oracle.verbose = 0
    FunctionTuner(oracle, directory=directory).search()
    return [oracle.trials[trial_id].hyperparameters.values for trial_id in oracle.start_order]


def mixed(hp):
    loss = (math.log10(hp.Float("rate", 1e-6, 1, sampling="log")) + 2) ** 2 + abs(
        hp.Int("units", 0, 90, step=10) - 30
    ) / 30
    hp.Choice("kind", ["a", "b"])
    with hp.conditional_scope("kind", ["b"]):
        return loss + (hp.Float("extra", 0, 1) or 0)


@both
def test_seed_zero_is_a_seed_and_a_reload_continues_the_same_search(oracle_type, tmp_path):
    def oracle(trials, seed=0):
        return oracle_type(
            max_trials=trials, seed=seed, settings={"population": 4} if oracle_type is GeneticOracle else {}
        )

    unbroken = search(oracle(12), mixed, tmp_path / "unbroken")
    search(oracle(6), mixed, tmp_path / "broken")
    assert search(oracle(12), mixed, tmp_path / "broken") == unbroken
    assert search(oracle(6, seed=1), mixed, tmp_path / "other") != unbroken[:6]


@both
def test_it_homes_in_on_a_log_scale(oracle_type, tmp_path):
    oracle = oracle_type(max_trials=30, seed=0)
    tried = search(oracle, mixed, tmp_path)
    assert oracle.get_best_trials()[0].score < 0.1
    assert all(("extra" in values) == (values["kind"] == "b") for values in tried)


@both
def test_every_kind_of_value_is_tried_once_and_then_it_ends(oracle_type, tmp_path):
    def loss(hp):
        hp.Fixed("fixed", "x")
        return hp.Boolean("flag") + hp.Float("rate", 1, 4, step=2, sampling="log") + hp.Int("n", 1, 3, sampling="log")

    tried = search(oracle_type(max_trials=100, seed=0), loss, tmp_path)
    assert sorted((one["flag"], one["rate"], one["n"], one["fixed"]) for one in tried) == [
        (flag, rate, n, "x") for flag in (False, True) for rate in (1.0, 2.0, 4.0) for n in (1, 2, 3)
    ]


@both
def test_names_that_a_trial_never_reads_do_not_make_it_new(oracle_type, tmp_path):
    networks = []

    def loss(hp):
        networks.append(tuple(hp.Choice(f"units_{at}", [8, 16]) for at in range(hp.Int("layers", 1, 3))))
        return float(sum(networks[-1]))

    search(oracle_type(max_trials=100, seed=0), loss, tmp_path)
    assert len(networks) == len(set(networks)) == 2 + 4 + 8


def test_names_taken_straight_from_the_values_still_count(tmp_path):
    space = keras_tuner.HyperParameters()
    space.Int("a", 1, 2)
    space.Int("b", 1, 3)
    oracle = AntColonyOracle(max_trials=100, hyperparameters=space)
    assert len(search(oracle, lambda hp: hp.get("a") + hp.values["b"], tmp_path)) == 6


def test_one_name_may_have_another_range_in_each_scope(tmp_path):
    space = keras_tuner.HyperParameters()
    space.Choice("kind", ["a", "b"])
    space.Int("size", 1, 2, parent_name="kind", parent_values=["a"])
    space.Int("size", 8, 9, parent_name="kind", parent_values=["b"])
    tried = search(AntColonyOracle(hyperparameters=space), lambda hp: hp.get("size") + len(hp.get("kind")), tmp_path)
    assert sorted((one["kind"], one["size"]) for one in tried) == [("a", 1), ("a", 2), ("b", 8), ("b", 9)]


@both
def test_failures_are_retried_and_never_among_the_best(oracle_type, tmp_path):
    attempts = []

    def loss(hp):
        attempts.append(n := hp.Int("n", 0, 3))
        if n == 1 and attempts.count(1) == 1:
            raise OSError("once")
        if n == 3 and attempts.count(3) == 1:
            return math.nan
        return [math.nan, 1.0, -math.inf, 3.0][n]

    oracle = oracle_type(max_retries_per_trial=1, seed=0)
    search(oracle, loss, tmp_path)
    assert sorted(attempts) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert [trial.score for trial in oracle.get_best_trials(4)] == [1.0, 3.0]


def test_a_good_accuracy_with_a_nan_loss_does_not_win(tmp_path):
    def result(hp):
        return {"val_accuracy": 0.95, "loss": math.nan} if hp.Boolean("diverges") else {"val_accuracy": 0.9, "loss": 1}

    oracle = AntColonyOracle("val_accuracy")
    search(oracle, result, tmp_path)
    assert [trial.score for trial in oracle.get_best_trials(2)] == [0.9]


def test_a_reload_reruns_only_the_trial_that_a_kill_interrupted(tmp_path):
    calls = []

    def loss(hp):
        calls.append(hp.Int("n", 0, 99))
        if len(calls) == 3:
            shutil.copytree(tmp_path / "whole", tmp_path / "killed")
        return calls[-1]

    whole = search(AntColonyOracle(max_trials=5, seed=0), loss, tmp_path / "whole")
    assert search(AntColonyOracle(max_trials=5, seed=0), loss, tmp_path / "killed") == whole
    assert calls[5:] == calls[2:5]

    # KerasTuner first saves an ended trial as still running.
    path = tmp_path / "killed" / "untitled_project" / "oracle.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"ongoing_trials": {"tuner0": "4"}}))
    search(AntColonyOracle(max_trials=5), loss, tmp_path / "killed")
    assert len(calls) == 8


def test_it_takes_over_the_folder_of_another_oracle(tmp_path):
    def loss(hp):
        return hp.Int("n", 0, 11)

    search(keras_tuner.oracles.RandomSearchOracle(max_trials=4, seed=1), loss, tmp_path)
    search(GeneticOracle(max_trials=8), loss, tmp_path)
    assert sorted(one["n"] for one in search(AntColonyOracle(max_trials=50), loss, tmp_path)) == list(range(12))


def test_the_time_budget_is_a_total_over_reloads(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(budget, "monotonic", lambda: now[0])

    def loss(hp):
        now[0] += 4
        return hp.Float("x", 0, 1)

    assert len(search(AntColonyOracle(time_budget="1m"), loss, tmp_path)) == 15
    now[0] += 1000
    assert len(search(AntColonyOracle(time_budget=80), loss, tmp_path)) == 20


def test_a_rung_lets_the_best_third_through(tmp_path):
    space = keras_tuner.HyperParameters()
    space.Float("x", 0, 1)
    oracle = AntColonyOracle("val_loss", hyperparameters=space, max_epochs=9)
    BaseTuner(oracle, directory=tmp_path)

    def goes_on(worker, loss, epoch=1):
        trial = oracle.create_trial(worker)
        return oracle.update_trial(trial.trial_id, {"tuner/progress": loss}, step=epoch).status == "RUNNING"

    verdicts = [goes_on(f"worker{at}", loss) for at, loss in enumerate([5, 6, 4, 4.5, 5.5, math.nan])]
    assert verdicts == [True, False, True, True, False, False]
    assert goes_on("worker0", 1, epoch=2) and goes_on("worker2", 2, epoch=2), "not a rung"
    assert goes_on("worker0", 1, epoch=3) and not goes_on("worker2", 2, epoch=3)


@both
def test_sklearn_tuner(oracle_type, tmp_path):
    oracle = oracle_type(keras_tuner.Objective("score", "max"), max_trials=4, seed=np.int64(0))
    tuner = keras_tuner.SklearnTuner(
        oracle, lambda hp: DecisionTreeClassifier(max_depth=hp.Int("depth", 1, 4), random_state=0), directory=tmp_path
    )
    tuner.search(*load_wine(return_X_y=True))
    assert tuner.get_best_models()[0].max_depth > 1


def test_f1_and_r2_are_maximised():
    objective = AntColonyOracle(["val_f1_score", "val_r2_score", "fbeta_score", "val_loss"]).objective
    assert list(objective.name_to_direction.values()) == ["max", "max", "max", "min"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time_budget": "soon"}, "time_budget='soon'.*90s"),
        ({"factor": 1}, "factor=1.*greater than or equal to 2"),
        ({"max_epochs": 0}, "max_epochs=0"),
        ({"settings": {"ant_cont": 3}}, "settings.ant_cont.*Did you mean 'ant_count'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(SettingsError, match=message):
        AntColonyOracle("val_loss", **arguments)
