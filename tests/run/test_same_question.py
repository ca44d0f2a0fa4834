"""A resumed run never answers another question than the one now asked."""

import keras
import numpy as np
import pytest
from fakes import FakeBackend, fake_search, images

import deepswarm_tf
from deepswarm_tf import Dataset, Metric
from deepswarm_tf.api import carry_out
from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import SettingsError
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.session import Session
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.space.node_types import NODE_TYPES
from deepswarm_tf.train.orders import Custom

X = np.random.default_rng(0).normal(size=(900, 3))
Y = X[:, 0] + X[:, 1] ** 2


def ask(folder, metric=None, nodes=None, validation_split=None, **custom):
    settings = load_settings({"save_folder": str(folder), "trials": 1, "Nodes": nodes})
    dataset = Dataset(X, Y, validation_split=validation_split)
    return carry_out(
        Request(settings, dataset, metric, Custom(**custom), make_backend=FakeBackend()), Session.run, Clock(), False
    )


def quantile(share):
    return lambda truth, guess: keras.ops.maximum(share * (truth - guess), (share - 1) * (truth - guess))


def within(tolerance):
    return Metric("near", lambda labels, outputs: np.mean(np.abs(labels - outputs) < tolerance), maximise=True)


def decay(factor):
    return keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * factor)


class StopsAt(keras.callbacks.Callback):
    def __init__(self, loss):
        self.loss, self.checks = loss, 0

    def on_epoch_end(self, epoch, logs):
        self.checks += 1
        self.model.stop_training = logs["loss"] < self.loss


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("loss", lambda value: {"loss": quantile(value)}),
        ("loss", lambda value: {"loss": keras.losses.Huber(value)}),
        ("metric", lambda value: {"metric": within(value)}),
        ("optimizer", lambda value: {"optimizer": keras.optimizers.SGD(momentum=value)}),
        ("optimizer", lambda value: {"optimizer": lambda: keras.optimizers.Adam(value)}),
        ("callbacks", lambda value: {"callbacks": [keras.callbacks.EarlyStopping(min_delta=value)]}),
        ("callbacks", lambda value: {"callbacks": [decay(value)]}),
        ("callbacks", lambda value: {"callbacks": [StopsAt(value)]}),
    ],
)
def test_a_change_in_the_users_own_code_is_refused_by_name(tmp_path, name, make):
    ask(tmp_path, **make(0.1))
    assert ask(tmp_path, **make(0.1)).finished
    with pytest.raises(SettingsError, match=f"Your own {name} changed"):
        ask(tmp_path, **make(0.9))
    with pytest.raises(SettingsError, match="began with"):
        ask(tmp_path)


def test_what_only_watches_or_was_merely_used_or_rewritten_is_no_change(tmp_path):
    stops, early = StopsAt(0.1), keras.callbacks.EarlyStopping(min_delta=0.1)
    ask(tmp_path, callbacks=[stops, early], loss=lambda truth, guess: (truth - guess) ** 2)
    stops.checks += 1
    early._set_monitor_op()
    watching = [stops, early, keras.callbacks.CSVLogger(tmp_path / "log.csv")]
    assert ask(tmp_path, callbacks=watching, loss=lambda a, b: keras.ops.square(b - a)).finished


def test_a_changed_node_type_is_refused_by_name(tmp_path, monkeypatch):
    def register(activation):
        monkeypatch.setitem(NODE_TYPES, "Mine", None)
        deepswarm_tf.node_type("Mine")(lambda net, x: net.activation(net.dense(x, 8), activation))

    nodes = {
        "Input": {"type": "Input", "transitions": {"Mine": 1}},
        "Mine": {"type": "Mine", "transitions": {"Output": 1}},
        "Output": {"type": "Output"},
    }
    for _ in range(2):
        register("relu")
        assert ask(tmp_path, nodes=nodes).finished
    register("tanh")
    with pytest.raises(SettingsError, match="Your own node type Mine changed"):
        ask(tmp_path, nodes=nodes)


def test_another_metric_direction_or_share_is_named_with_the_old_one(tmp_path):
    fake_search(tmp_path / "named", trials=1, metrics="loss")
    with pytest.raises(SettingsError, match=r"metric loss \(lower is better\), and is now given accuracy \(higher"):
        fake_search(tmp_path / "named", trials=2, metrics="accuracy")
    ask(tmp_path / "own", within(1), validation_split=0.2)
    with pytest.raises(SettingsError, match=r"near \(higher is better\), and is now given near \(lower"):
        ask(tmp_path / "own", Metric("near", within(1).function, maximise=False), validation_split=0.2)
    with pytest.raises(SettingsError, match=r"validation_split=0\.2, not 0\.3"):
        ask(tmp_path / "own", within(1), validation_split=0.3)


def test_one_changed_test_example_is_scored_again(tmp_path):
    (x, y), (x_test, y_test) = images(), images(500, seed=1)
    first = fake_search(tmp_path, Dataset(x, y, x_test, y_test), trials=1).result
    x_test[1, 0, 0] += 1
    assert fake_search(tmp_path, Dataset(x, y, x_test, y_test), trials=1).result["at"] > first["at"]
