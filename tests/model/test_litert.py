import keras
import numpy as np
import tensorflow as tf

from deepswarm_tf.model.litert import run_litert


def test_a_model_runs_without_tensorflows_interpreter(tmp_path, monkeypatch):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, kernel_initializer="ones")])
    model.export(str(tmp_path / "sum.tflite"), format="litert", verbose=False)
    monkeypatch.delattr(tf.lite, "Interpreter", raising=False)
    outputs = run_litert((tmp_path / "sum.tflite").read_bytes(), np.arange(9).reshape(3, 3))
    assert outputs.tolist() == [[3, 3], [12, 12], [21, 21]]
