import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from fakes import images

import deepswarm_tf
from deepswarm_tf import Dataset, DeepSwarm, TFKerasBackend
from deepswarm_tf.errors import UserError
from deepswarm_tf.storage.record import Record

QUICK = {"backend.epochs": 2, "final.epochs": 2, "final.finalists": 0, "max_parameters": 60_000}
# In the authors' format, with their way of writing each thing.
AUTHORS_FILE = """
DeepSwarm:
    save_folder:
    metrics: loss
    max_depth: 1
    reuse_patience: 1
    aco:
        pheromone: {start: 0.1, decay: 0.1, evaporation: 0.1, verbose: True}
        greediness: 0.5
        ant_count: 2
    backend: {epochs: 2, batch_size: 64, patience: 5, loss: sparse_categorical_crossentropy, verbose: False}
    spatial_nodes: [InputNode, Conv2DNode]
    flat_nodes: [FlattenNode]
Nodes:
    InputNode:
        type: Input
        attributes:
            shape: [!!python/tuple [12, 12, 1]]
        transitions: {Conv2DNode: 1.0}
    Conv2DNode:
        type: Conv2D
        attributes: {filter_count: [4], kernel_size: [1, 3], activation: [LeakyReLU]}
        transitions: {Conv2DNode: 0.8, FlattenNode: 1.0}
    FlattenNode: {type: Flatten, attributes: {}, transitions: {OutputNode: 0.8}}
    OutputNode: {type: Output, attributes: {output_size: [3], activation: [Softmax]}, transitions: {}}
"""


def test_test_labels_change_no_trial_and_the_result_travels(tmp_path):
    (x, y), (x_test, y_test) = images(1500), images(90, seed=1)
    honest, scrambled = (
        deepswarm_tf.search(
            x, y * 10, test_data=(x_test, labels * 10), trials=2, run=tmp_path / name, overrides=QUICK, verbose=False
        )
        for name, labels in (("honest", y_test), ("scrambled", np.random.default_rng(0).permutation(y_test)))
    )
    assert [(row["architecture"], row["score"]) for row in honest.trials] == [
        (row["architecture"], row["score"]) for row in scrambled.trials
    ]
    assert np.array_equal(honest.predict_proba(x_test), scrambled.predict_proba(x_test))
    assert np.mean(honest.predict(x_test) == y_test * 10) == honest.test_score > 0.9 > scrambled.test_score
    assert deepswarm_tf.load(tmp_path / "honest").summary == honest.summary
    assert "100.00%" in honest._repr_html_()
    again = {"trials": 2, "run": tmp_path / "honest", "overrides": QUICK, "verbose": False}
    second = deepswarm_tf.search(x, y * 10, test_data=(x_test, y_test * 10), train_trial=2, **again)
    assert second.model.count_params() == second.summary["parameters"] == honest.trials[1]["parameters"]
    shutil.rmtree(tmp_path / "honest")
    assert np.array_equal(pickle.loads(pickle.dumps(honest)).predict(x_test), honest.predict(x_test))


@pytest.mark.parametrize("task", ["imbalanced", "multilabel", "two targets"])
def test_other_tasks_are_learnt(tmp_path, task):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4))
    y = {
        "imbalanced": np.where(x[:, 0] + 0.5 * rng.normal(size=3000) > 1.85, "rare", "usual"),
        "multilabel": (x[:, :3] > 0).astype(int),
        "two targets": np.stack([1e6 + 1e4 * x[:, 0], 1e-3 * x[:, 1]], axis=1),
    }[task]
    result = deepswarm_tf.search(
        1000 + x * 50, y, trials=1, run=tmp_path, overrides={**QUICK, "final.epochs": 5}, verbose=False
    )
    predicted = result.predict(1000 + x * 50)
    assert predicted.shape == y.shape
    assert result.validation_score > 0.85
    if task == "imbalanced":
        assert np.mean(predicted[y == "rare"] == "rare") > 0.8
    if task == "two targets":
        assert (np.abs(predicted - y).mean(0) < 0.25 * y.std(0)).all()


def test_a_script_and_a_file_for_the_authors_package(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["bands.py"])
    Path("settings").mkdir()
    Path("settings/bands.yaml").write_text(AUTHORS_FILE)
    x, y = images(1500)
    x, y = x[..., None] / 255, keras.utils.to_categorical(y)
    dataset = Dataset(
        training_examples=x, training_labels=y, testing_examples=x[:90], testing_labels=y[:90], validation_split=0.1
    )
    deepswarm = DeepSwarm(backend=TFKerasBackend(dataset=dataset, optimizer=keras.optimizers.Adam(0.01)))
    model = deepswarm.find_topology()
    before = deepswarm.evaluate_topology(model)
    trained = deepswarm.train_topology(model, 4, augment={"width_shift_range": 0.1, "horizontal_flip": True})
    further = Record(deepswarm.result.folder).trainings[-1]
    assert (further.job.start_from is not None, len(further.job.augmentation), further.job.checks) == (True, 2, 4)
    assert deepswarm.evaluate_topology(trained) <= before
    assert trained.evaluate(x[:90], y[:90], verbose=0)[1] > 0.9
    output = capsys.readouterr().out
    assert all(
        text in output for text in ("settings/bands.yaml", "pheromone 1:Conv2DNode.kernel_size", "has been tried")
    )
    assert len(list(Path("runs").iterdir())) == 1


def test_workers_need_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
        "import deepswarm_tf\n"
        "print('began')\n"
        "metric = deepswarm_tf.Metric('mine', lambda y, p: (p.argmax(1) == y).mean(), maximise=True)\n"
        f"result = deepswarm_tf.search('digits', trials=2, workers=2, metric=metric, overrides={QUICK}, verbose=0)\n"
        "print([row['status'] for row in result.trials])\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("began\n['ok', 'ok']\n", "")


def test_branches_read_named_columns_through_stock_layers(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=900),
            "b": rng.choice(["p", "q"], 900),
            "c": rng.normal(size=900),
            "d": rng.normal(size=900),
        }
    )
    nodes = {
        "Input": {"type": "Input", "transitions": {"Some": 1}},
        "Some": {"type": "Features", "attributes": {"names": "a+c"}, "transitions": {"Stock": 0}},
        "Stock": {"type": "keras.layers.Dense", "attributes": {"units": 8}, "transitions": {"Branch": 0}},
        "Branch": {"type": "Branch", "transitions": {"Kinds": 0}},
        "Kinds": {"type": "Features", "attributes": {"names": "categories"}, "transitions": {"Output": 0}},
        "Output": {"type": "Output"},
    }
    y, call = frame["a"] + (frame["b"] == "p") + frame["d"], {"trials": 1, "overrides": QUICK, "verbose": False}
    result = deepswarm_tf.search(frame, y.to_numpy(), settings={"Nodes": nodes}, run=tmp_path / "run", **call)
    predicted = result.predict(frame)
    assert np.array_equal(predicted, result.predict(frame.assign(d=0.0)))
    assert np.corrcoef(predicted, y - frame["d"])[0, 1] > 0.8 and result.export("litert").largest_difference < 1e-4
    nodes["Some"]["attributes"]["names"] = "a+e"
    with pytest.raises(UserError, match="'e' is not a column"):
        deepswarm_tf.search(frame, y.to_numpy(), settings={"Nodes": nodes}, run=tmp_path / "other", **call)


def test_a_table_whose_features_go_to_the_cache_is_searched_and_exported(quickly, monkeypatch):
    for module in ("problem.preparation", "sources.rows"):
        monkeypatch.setattr(f"deepswarm_tf.{module}.IN_MEMORY_BYTES", 0)
    x = np.random.default_rng(0).normal(size=900)
    result = deepswarm_tf.search({"x": x, "sign": np.where(x > 0, "up", "down")}, 3 * x, verbose=False)
    assert result.validation_score < 1.5 and not (result.folder / "cache").exists()
    assert result.export("litert").checked_on == "validation examples"
