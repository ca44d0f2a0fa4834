"""The tuners, training real but tiny Keras models."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf
from keras_tuner.src import protos
from keras_tuner.src.distribute.oracle_chief import OracleServicer

from deepswarm_tf.errors import UserError
from deepswarm_tf.tuner import AntColony, Genetic, budget, callbacks

X = np.random.default_rng(0).normal(size=(16, 2)).astype("float32")
Y = X.sum(axis=1, keepdims=True)


def build_model(hp):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(
        keras.optimizers.SGD(hp.Float("rate", 1e-4, 1e-1, sampling="log"), momentum=0.1), "mse", run_eagerly=True
    )
    return model


def fit(tuner, **arguments):
    tuner.search(X, Y, validation_data=(X, Y), verbose=0, **arguments)


class Counting(keras_tuner.HyperModel):
    """Notes how many epochs each execution lasted."""

    def __init__(self):
        super().__init__()
        self.epochs = []

    def build(self, hp):
        return build_model(hp)

    def fit(self, hp, model, *arguments, **options):
        history = model.fit(*arguments, shuffle=hp.Boolean("shuffle"), **options)
        self.epochs.append(len(history.epoch))
        return history


@pytest.fixture(autouse=True)
def no_collection(monkeypatch):
    """KerasTuner collects garbage twice for each model, which would be most of these tests' time."""
    monkeypatch.setattr("gc.collect", lambda: 0)


@pytest.fixture
def each_batch_takes_a_second(monkeypatch):
    class Tick(keras.callbacks.Callback):
        now = 0.0

        def on_train_batch_end(self, batch, logs=None):
            Tick.now += 1

    for module in (budget, callbacks):
        monkeypatch.setattr(module, "monotonic", lambda: Tick.now)
    return Tick


@pytest.mark.parametrize("tuner_type", [AntColony, Genetic])
def test_only_the_best_checkpoints_stay_and_they_load(tuner_type, tmp_path, capsys):
    tuner = tuner_type(build_model, "val_loss", max_trials=4, seed=0, keep_checkpoints=2, directory=tmp_path)
    fit(tuner)
    best = tuner.oracle.get_best_trials(2)
    assert {path.parent.name for path in tmp_path.rglob("*.h5")} == {f"trial_{trial.trial_id}" for trial in best}
    losses = [model.evaluate(X, Y, verbose=0) for model in tuner.get_best_models(2)]
    assert losses == pytest.approx([trial.score for trial in best])
    with pytest.raises(UserError, match="keep_checkpoints"):
        tuner.get_best_models(3)
    tuner.results_summary()
    assert f"rate: {tuner.get_best_hyperparameters()[0]['rate']}" in capsys.readouterr().out


def test_a_dropped_trial_has_all_its_executions_and_they_are_equally_long(tmp_path):
    counting = Counting()
    tuner = AntColony(counting, "val_loss", 6, seed=0, max_epochs=4, executions_per_trial=2, directory=tmp_path)
    fit(tuner, epochs=50)
    told = [tuner.oracle.trials[trial_id].hyperparameters["tuner/epochs"] for trial_id in tuner.oracle.start_order]
    assert counting.epochs[::2] == counting.epochs[1::2] == told
    assert {1, 4} <= set(told) <= {1, 3, 4}
    assert tuner.oracle.get_best_trials()[0].best_step == 3


def test_executions_share_the_time_that_is_left(tmp_path, each_batch_takes_a_second):
    counting = Counting()
    tuner = AntColony(counting, "val_loss", time_budget=6, executions_per_trial=3, directory=tmp_path)
    fit(tuner, epochs=100, callbacks=[each_batch_takes_a_second()])
    assert counting.epochs == [2, 2, 2]


def test_an_execution_that_the_budget_has_no_room_for_is_named_and_not_counted(tmp_path, each_batch_takes_a_second):
    class Scripted(Counting):
        def fit(self, *arguments, **options):
            super().fit(*arguments, **options)
            return float(len(self.epochs))

    tuner = AntColony(Scripted(), "val_loss", time_budget=2, executions_per_trial=3, directory=tmp_path)
    with pytest.warns(UserWarning, match="after 2 of the 3 executions"):
        fit(tuner, callbacks=[each_batch_takes_a_second()])
    assert tuner.oracle.get_best_trials()[0].score == 1.5


@pytest.mark.parametrize(("arguments", "epochs"), [({"max_epochs": 3}, 3), ({"factor": 3}, 2)])
def test_a_script_for_hyperband_finds_its_values(arguments, epochs, tmp_path):
    seen = []

    class Reading(Counting):
        def fit(self, hp, *arguments, **options):
            seen.append([hp.values[f"tuner/{name}"] for name in ("epochs", "initial_epoch", "bracket", "round")])
            return super().fit(hp, *arguments, **options)

    options = {"max_trials": 2, "seed": 0, "directory": tmp_path, **arguments}
    fit(Genetic(Reading(), "val_loss", **options), epochs=2)
    assert seen == [[epochs, 0, 1, 0]] * 2
    (best,) = Genetic(Reading(), "val_loss", **options).get_best_hyperparameters()
    assert (best["tuner/epochs"], best["tuner/round"]) == (epochs, 1)


def test_without_early_dropping_the_missing_value_names_the_remedy(tmp_path):
    tuner = AntColony(build_model, "val_loss", max_trials=1, directory=tmp_path)
    fit(tuner)
    (best,) = tuner.get_best_hyperparameters()
    assert list(best.values) == ["rate"] and "tuner/epochs" not in best
    with pytest.raises(KeyError, match="Give the tuner max_epochs"):
        best["tuner/epochs"]


def test_the_time_budget_stops_a_trial_in_mid_epoch(tmp_path, each_batch_takes_a_second):
    tuner = AntColony(build_model, "val_loss", time_budget=5, directory=tmp_path)
    fit(tuner, epochs=100, batch_size=1, callbacks=[each_batch_takes_a_second()])
    assert each_batch_takes_a_second.now == 5
    assert tuner.get_best_models()[0].evaluate(X, Y, verbose=0) == pytest.approx(
        tuner.oracle.get_best_trials()[0].score
    )


def test_a_short_budget_is_shared_out_and_the_best_trial_goes_on(tmp_path, each_batch_takes_a_second):
    counting = Counting()
    tuner = AntColony(counting, "val_loss", seed=0, time_budget=10, max_epochs=100, directory=tmp_path)
    fit(tuner, callbacks=[each_batch_takes_a_second()])
    assert counting.epochs == [1, 1, 1, 1, 1, 2, 2, 1]
    first_turns = [tuner.oracle.trials[trial_id] for trial_id in tuner.oracle.start_order[:5]]
    best = tuner.oracle.get_best_trials()[0]
    assert best.hyperparameters["rate"] == min(first_turns, key=lambda trial: trial.score).hyperparameters["rate"]
    assert (best.hyperparameters["tuner/initial_epoch"], best.hyperparameters["tuner/epochs"]) == (5, 6)
    unbroken = build_model(best.hyperparameters).fit(X, Y, validation_data=(X, Y), epochs=6, verbose=0)
    assert tuner.get_best_models()[0].evaluate(X, Y, verbose=0) == pytest.approx(unbroken.history["val_loss"][-1], 1e-3)


def test_an_overridden_run_trial_can_use_the_referee(tmp_path, each_batch_takes_a_second):
    class OwnLoop(Genetic):
        def run_trial(self, trial):
            model = build_model(trial.hyperparameters)
            return model.fit(X, Y, epochs=100, verbose=0, callbacks=[each_batch_takes_a_second(), self.referee])

    OwnLoop(objective="loss", time_budget=3, directory=tmp_path).search()
    assert each_batch_takes_a_second.now == 3


def test_arrays_are_fed_without_the_autotuner_that_stalls_each_epoch(tmp_path, monkeypatch):
    tuned, iterate = [], tf.data.Dataset.__iter__

    def watched(dataset):
        tuned.append(dataset.options().autotune.enabled)
        return iterate(dataset)

    monkeypatch.setattr(tf.data.Dataset, "__iter__", watched)
    fit(AntColony(build_model, "val_loss", max_trials=1, directory=tmp_path))
    assert set(tuned) == {False}
    build_model(keras_tuner.HyperParameters()).fit(X, Y, verbose=0)
    assert tuned[-1] is None, "outside a search, Keras is as it was"


def test_workers_share_a_chief_and_its_rungs(tmp_path, monkeypatch):
    options = {"objective": "val_loss", "max_trials": 6, "seed": 0, "max_epochs": 2, "time_budget": "1h"}
    chief = AntColony(Counting(), directory=tmp_path, **options)
    server = grpc.server(ThreadPoolExecutor(1))
    protos.get_service_grpc().add_OracleServicer_to_server(OracleServicer(chief.oracle), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
        monkeypatch.setenv("KERASTUNER_ORACLE_PORT", str(port))
        monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
        counting, workers = Counting(), []
        for name in ("tuner1", "tuner2"):
            monkeypatch.setenv("KERASTUNER_TUNER_ID", name)
            workers.append(AntColony(counting, directory=tmp_path, keep_checkpoints=1, **options))
        held = workers[0].oracle.create_trial("tuner1")
        assert 0 < held.metrics.get_last_value("tuner/seconds_left") <= 3600
        fit(workers[1])
        fit(workers[0])
    finally:
        server.stop(None)
    assert len({trial.hyperparameters["rate"] for trial in chief.oracle.get_best_trials(10)}) == 6
    assert set(counting.epochs) == {1, 2}
    assert len(list(tmp_path.rglob("*.h5"))) == 1


def test_the_example_learns_digits():
    keras.utils.set_random_seed(0)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "keras_tuner_swap.py"))
    assert example["main"](max_trials=3) > 0.8
