"""The user's own model beside ours."""

import keras
import numpy as np
import pytest

import deepswarm_tf
from deepswarm_tf.errors import UserError

LINEAR = {
    "Input": {"type": "Input", "transitions": {"Ridge": 1}},
    "Ridge": {"type": "Ridge", "transitions": {"Output": 1}},
    "Output": {"type": "Output"},
}
X = np.random.default_rng(0).normal(size=(600, 2)).astype(np.float32)


def search(y, baseline, run, **options):
    settings = {"DeepSwarm": {"data": {"folds": 1}}, "Nodes": LINEAR}
    return deepswarm_tf.search(
        X[:300], y[:300], trials=1, settings=settings, baseline=baseline, run=run, verbose=False, **options
    )


def model(*layers, width=2):
    return keras.Sequential([keras.Input((width,)), *layers])


def test_a_better_model_is_said_to_be_so_and_a_finished_run_can_be_given_one(tmp_path):
    y = (abs(X[:, 0]) > 0.7).astype(int)
    mine = model(keras.layers.Dense(2, "relu"), keras.layers.Dense(1))
    mine.set_weights([np.array([[1, -1], [0, 0]]), np.zeros(2), np.ones((2, 1)), np.array([-0.7])])
    mine.compile(keras.optimizers.Adam(0.1), "mse")
    mine.save(tmp_path / "mine.keras")
    assert search(y, None, tmp_path / "run", test_data=(X[300:], y[300:])).summary["your_model"] is None
    result = search(y, tmp_path / "mine.keras", tmp_path / "run", test_data=(X[300:], y[300:]))
    given = result.summary["your_model"]["given"]
    assert given["score"] == 1 and given["our_lead"] == pytest.approx(result.test_score - 1)
    assert given["interval"][0] < given["our_lead"] < given["interval"][1] < 0
    assert "Your model is better than ours" in repr(result)
    assert "Your model is better than ours" in (tmp_path / "run/report.html").read_text()


def test_an_untrained_model_is_trained_afresh_and_compared_on_the_held_out_rows(tmp_path):
    mine = model(keras.layers.Dense(1, kernel_initializer="zeros"))
    mine.compile(keras.optimizers.SGD(0.2), "mse")
    compared = search(X @ [3, 4] + 0.5 * np.sin(99 * X[:, 0]), mine, tmp_path).summary["your_model"]
    assert compared["on"] == "validation" and compared["given"]["interval"][0] > 2
    assert compared["afresh"]["score"] < 0.5 and not mine.get_weights()[0].any()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: model(keras.layers.Dense(2), width=5), "takes examples of 5, but these are 2"),
        (lambda: model(keras.layers.Dense(3)), "gives 3 outputs, but this data needs 2"),
        (lambda: "missing.keras", "missing.keras cannot be read"),
        (lambda: __file__, "cannot be loaded"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_before_any_trial(tmp_path, make, cause):
    with pytest.raises(UserError, match=cause):
        search((X[:, 0] > 0).astype(int), make(), tmp_path / "run")
    assert not (tmp_path / "run").exists()
