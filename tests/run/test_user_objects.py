import sys
import threading
from dataclasses import dataclass

import keras
import numpy as np
import pytest
from fakes import images

import deepswarm_tf
from deepswarm_tf.errors import UserError
from deepswarm_tf.run.workers.local import LocalWorkers
from deepswarm_tf.run.workers.user_objects import pack, unpack
from deepswarm_tf.train.orders import Custom, Setup


@dataclass
class Problem:
    metric: str = "accuracy"


def test_unregistered_classes_train_in_a_worker(quickly, tmp_path):
    class Scaled(keras.Loss):  # with no get_config
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        def call(self, truth, guess):
            return self.factor * keras.losses.categorical_crossentropy(truth, guess)

    class Own(keras.optimizers.SGD):
        pass

    class Witness(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            optimizer = self.model.optimizer
            (tmp_path / "seen").write_text(f"{self.model.loss.factor} {type(optimizer).__name__} {optimizer.momentum}")

    own = {"loss": Scaled(3), "optimizer": Own(momentum=0.5), "callbacks": [Witness()]}
    result = deepswarm_tf.search(*images(300), overrides={"isolate": True}, verbose=False, **own)
    assert not result.summary["failed_trials"]
    assert (tmp_path / "seen").read_text() == "3 Own 0.5"


def test_an_optimizer_takes_its_own_schedule_along_and_a_callback_leaves_its_last_model():
    class Halving(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.25 * 0.5 ** keras.ops.cast(step, "float32")

        def get_config(self):
            return {}

    used = keras.callbacks.EarlyStopping(patience=7)
    used.set_model(threading.Lock())
    sent = unpack(*pack(Setup(Problem(), None, Custom(None, keras.optimizers.SGD(Halving()), [used]))))
    assert np.isclose(sent.custom.optimizer.learning_rate, 0.25)
    assert (sent.custom.callbacks[0].patience, sent.custom.callbacks[0].model) == (7, None)
    assert sent.problem.metric == "accuracy"


def test_what_cannot_be_pickled_is_named():
    callback = keras.callbacks.Callback()
    callback.lock = threading.Lock()
    with pytest.raises(UserError, match=r"Your callbacks cannot be sent.*lock.*isolate: false"):
        pack(Setup(Problem(), None, Custom(callbacks=[callback])))


def test_what_a_worker_cannot_import_is_named(monkeypatch):
    module = type(sys)("only_here")
    exec("def score(): ...", vars(module))
    monkeypatch.setitem(sys.modules, "only_here", module)
    monkeypatch.setattr(LocalWorkers, "warm_up", None)
    workers = LocalWorkers(1)
    try:
        with pytest.raises(UserError, match=r"cannot rebuild your metric.*only_here"):
            workers.load(str, Setup(Problem(module.score), None))
    finally:
        workers.close()
