"""Checks of the training loop that every Keras backend must pass. `test_backends.py` runs them on each."""

import importlib
import math
from dataclasses import replace

import keras
import numpy as np
import pytest
from fakes import images
from spaces import space_of

from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.jobs import Job
from deepswarm_tf.model.inference import from_bytes
from deepswarm_tf.settings.schema import BackendSettings, DataSettings
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.train import device, fit, trainer
from deepswarm_tf.train.batches import MAX_BLOCK_STEPS
from deepswarm_tf.train.orders import Custom, ProfileOrder, Setup, TrainOrder

AUGMENTATION = {"horizontal_flip": True, "width_shift_range": 1, "cutout": 0.2, "rotation_range": 5}
NODES = {
    "Input": {"type": "Input", "transitions": {"Hidden": 1}},
    "Drop": {"type": "Dropout", "attributes": {"rate": 0.1}, "transitions": {"Output": 1}},
    "Output": {"type": "Output"},
}
CONVOLUTION = {"type": "ConvBlock", "attributes": {"filter_count": 8, "pool": "max"}, "transitions": {"Pool": 1}}
WHITENING = {"type": "Whitening", "transitions": {"Convolution": 1}}
POOL = {"type": "GlobalPool", "attributes": {"pool_type": "max"}, "transitions": {"Drop": 1, "Output": 1}}
DENSE = {"type": "Dense", "attributes": {"output_size": 16}, "transitions": {"Drop": 1}}


def make_order(problem, depth=3, **job):
    hidden = {"Hidden": DENSE} if problem.kind == "flat" else {"Hidden": CONVOLUTION, "Pool": POOL}
    if problem.kind == "image":
        hidden, depth = hidden | {"Hidden": WHITENING, "Convolution": CONVOLUTION}, depth + 1
    space = space_of({"Nodes": NODES | hidden}, problem.shape, problem.outputs)
    architecture = space.architecture(space.walk(lambda choice: choice.options[0], depth))
    job = Job("job", 1, "search", **{"steps": 40, "batch_size": 16, "seed": 0, **job})
    return TrainOrder(job, architecture, None, [], math.inf)


def make_backend(problem, custom=None, **settings):
    return trainer.KerasBackend(Setup(problem, BackendSettings(**settings), custom or Custom()))


@pytest.fixture(scope="module")
def image_problem(tmp_path_factory):
    return prepare(Dataset(*images(300)), DataSettings(folds=1), seed=0, cache=tmp_path_factory.mktemp("cache"))


@pytest.fixture
def device_reads(monkeypatch):
    """Gets an entry for each tensor whose value reaches the host, by Keras's conversion or by the backend's own."""
    reads, converting = [], []

    def count_calls(function):
        def counted(*arguments, **options):
            reads.extend([] if converting else [function.__name__])
            converting.append(function)
            try:
                return function(*arguments, **options)
            finally:
                converting.pop()

        return counted

    monkeypatch.setattr(keras.ops, "convert_to_numpy", count_calls(keras.ops.convert_to_numpy))
    if keras.backend.backend() == "jax":
        array_class = importlib.import_module("jax._src.array").ArrayImpl
        monkeypatch.setattr(array_class, "_value", property(count_calls(array_class._value.fget)))
    else:
        tensor_class = type(keras.ops.zeros(1))
        owner = next(base for base in tensor_class.__mro__ if "numpy" in vars(base))
        names = ("numpy", "__float__", "__int__", "__bool__")
        for name in names:
            monkeypatch.setattr(
                tensor_class if keras.backend.backend() == "torch" else owner, name, count_calls(getattr(owner, name))
            )
    float(keras.ops.sum(keras.ops.ones(2)))
    assert reads
    return reads


@pytest.mark.parametrize("device_data_mb", [None, 0])
def test_the_host_reads_from_the_device_once_in_a_block_of_steps(
    image_problem, device_reads, monkeypatch, device_data_mb
):
    class EpochCallback(keras.callbacks.Callback):
        def on_train_begin(self, logs):
            device_reads.clear()

        def on_epoch_end(self, epoch, logs):
            counts.append(len(device_reads))

    monkeypatch.setattr(fit, "_INTERVAL_SECONDS", 1e6)  # so that the count does not depend on this machine's speed
    backend = make_backend(image_problem, Custom(callbacks=[EpochCallback()]), device_data_mb=device_data_mb)
    counts = []
    for block_count in (10, 20):
        steps = block_count * MAX_BLOCK_STEPS
        depth = 2 if keras.backend.backend() == "torch" else 3  # there, Keras's Dropout reads its seed in each step
        outcome = backend.train(make_order(image_problem, depth, steps=steps, augmentation=AUGMENTATION)).outcome
        assert (outcome.status, outcome.steps) == ("ok", steps), outcome.cause
    assert counts[1] - counts[0] == 10


def test_a_resumed_training_equals_an_unbroken_one(image_problem):
    options = {"augmentation": AUGMENTATION, "candidates_per_example": 2}
    order, backend = make_order(image_problem, checks=2, **options), make_backend(image_problem)
    paused = replace(order, pause_after=1e-9)
    for _ in range(3):
        paused = replace(paused, checkpoint=backend.train(paused).checkpoint)
    resumed = make_backend(image_problem, device_data_mb=0).train(replace(paused, pause_after=None))
    unbroken = backend.train(order)
    assert resumed.outcome.status == "ok", resumed.outcome.cause
    assert resumed.outcome.curve == unbroken.outcome.curve
    np.testing.assert_equal(resumed.weights, unbroken.weights)


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression", "skewed regression", "signal"])
def test_every_task_is_learnt_and_saved(tmp_path, task):
    x = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
    labels = {
        "classification": x[:, 0] > 0.8,  # imbalanced, so the rows are weighted
        "multilabel": (x[:, :3] > 0).astype(int),
        "regression": x[:, :2] * 100,
        "skewed regression": np.exp(1.5 * x[:, 0]),
        "signal": x[:, 0] > 0,
    }[task]
    inputs = x[:, None].repeat(20, 1) if task == "signal" else x
    settings = DataSettings(folds=2, kind="signal" if task == "signal" else "flat")
    problem = prepare(Dataset(inputs, labels), settings, seed=0, cache=tmp_path)
    order = replace(make_order(problem, steps=150), merit_to_beat=-math.inf)
    if task == "skewed regression":
        first, *other_layers = order.architecture.layers
        order = replace(
            order, architecture=Architecture((replace(first, attributes=(("target", "log"),)), *other_layers))
        )
    trained = make_backend(problem).train(order)
    assert trained.outcome.status == "ok", trained.outcome.cause
    assert trained.outcome.curve[-1]["loss"] < 0.7 * trained.outcome.curve[0]["loss"]
    model = from_bytes(trained.model)
    assert model.predict_on_batch(inputs[:5]).shape == (5, problem.outputs)
    assert any(layer.name.startswith("logarithms") for layer in model.layers) == (task == "skewed regression")


def test_a_custom_loss_and_optimizer_train(image_problem):
    custom = Custom(keras.losses.SparseCategoricalCrossentropy(), keras.optimizers.AdamW(0.02, clipnorm=1.0))
    outcome = make_backend(image_problem, custom).train(make_order(image_problem, steps=100)).outcome
    assert outcome.status == "ok", outcome.cause
    assert outcome.curve[-1]["loss"] < 0.7 * outcome.curve[0]["loss"]


def test_the_accelerator_path_runs_on_a_cpu(image_problem, monkeypatch, tmp_path):
    """In bfloat16, with XLA and every transform in the step."""
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr(trainer, "keras_sees_gpu", lambda: True)
    monkeypatch.setattr(device, "_ACCELERATOR_PROBE_SIDE", 64)
    backend, order = make_backend(image_problem, precision="mixed_bfloat16"), make_order(image_problem, steps=100)
    profile = backend.profile_device(ProfileOrder(True))
    assert profile.is_accelerator and profile.matmul_flops > 0
    plain = backend.train(order)
    assert plain.outcome.status == "ok", plain.outcome.cause
    assert plain.outcome.curve[-1]["loss"] < plain.outcome.curve[0]["loss"]
    monkeypatch.setattr("deepswarm_tf.train.gradient.Learner", None)  # the compiled one must be reused
    augmented = backend.train(replace(order, job=replace(order.job, augmentation=AUGMENTATION)))
    assert augmented.outcome.status == "ok" and augmented.outcome.curve != plain.outcome.curve
    assert backend.train(order).outcome.curve == plain.outcome.curve


def test_a_small_table_stays_on_the_cpu_beside_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(trainer, "keras_sees_gpu", lambda: True)
    x = np.random.default_rng(0).normal(size=(200, 4))
    problem = prepare(Dataset(x, x[:, 0] > 0), DataSettings(folds=1), seed=0, cache=tmp_path)
    backend = make_backend(problem)
    assert backend.avoids_gpu and not backend.profile_device(ProfileOrder(True)).is_accelerator
    outcome = backend.train(make_order(problem, steps=5)).outcome
    assert outcome.status == "ok", outcome.cause
