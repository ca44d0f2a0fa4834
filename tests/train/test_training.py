import csv
import math
import random
from dataclasses import replace
from typing import get_args

import keras
import numpy as np
import pytest
from fakes import images
from spaces import family, shape_for, space_of

from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.errors import SettingsError
from deepswarm_tf.jobs import Job
from deepswarm_tf.model.inference import from_bytes
from deepswarm_tf.model.network import Network, Scaling, assemble
from deepswarm_tf.problem.calibration import Calibration
from deepswarm_tf.settings.schema import BackendSettings, DataSettings, LossName, OptimizerName
from deepswarm_tf.space.net import Supply
from deepswarm_tf.train.hooks import clear_logs
from deepswarm_tf.train.orders import Custom, DeliveryOrder, Member, Setup, TrainOrder
from deepswarm_tf.train.trainer import KerasBackend

SMALL = {
    "Input": {"type": "Input", "transitions": {"Conv": 1}},
    "Conv": {
        "type": "ConvBlock",
        "attributes": {"filter_count": 8, "pool": "max"},
        "transitions": {"Conv": 1, "Drop": 1},
    },
    "Drop": {"type": "Dropout", "attributes": {"rate": 0.1}, "transitions": {"Output": 1}},
    "Output": {"type": "Output"},
}


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    return prepare(Dataset(*images(600)), DataSettings(folds=1), seed=0, cache=tmp_path_factory.mktemp("cache"))


def order(depth=2, **job):
    space = space_of({"Nodes": SMALL}, (12, 12, 1))
    architecture = space.architecture(space.walk(lambda choice: choice.options[0], depth))
    return TrainOrder(
        Job("job", 1, "search", **{"steps": 40, "batch_size": 32, "seed": 0, **job}), architecture, None, [], math.inf
    )


def backend(problem, custom=None, **settings):
    return KerasBackend(Setup(problem, BackendSettings(**settings), custom or Custom()))


def scaling(shape):
    zero, one, sample = np.zeros(1), np.ones(1), np.random.default_rng(0).random((4, *shape), np.float32)
    supply = Supply(None, np.zeros(shape[-1]), np.ones(shape[-1]), None, sample, sample)
    return Scaling(shape, "classification", zero, one, zero, one, True, supply)


def same(first, second):
    return all(
        np.array_equal(a, b) for x, y in zip(first[0], second[0], strict=True) for a, b in zip(x, y, strict=True)
    )


# The other shipped files have the nodes of one of these, or those with other numbers.
@pytest.mark.parametrize("name", ["images", "signals", "tables", "cells", "paper/deepswarm-mnist", "paper/ga-base"])
def test_whatever_a_space_gives_builds_with_the_predicted_size(name):
    space, shape = space_of(name, shape_for(name)), shape_for(name)
    for candidate in (each for seed in range(5) for each in family(space, seed)):
        architecture = space.architecture(candidate, random.Random(candidate.key).choice([1.0, 0.5]))
        model = assemble([Network(architecture, scaling(shape))], scaling(shape))
        assert (model.count_params(), model.output_shape) == (architecture.parameters, (None, 3))
        assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)


@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize(("name", "seed"), [("cells", 0), ("paper/deepswarm-mnist", 5)])
def test_other_node_types_train(problem, precision, name, seed):
    space = space_of(name, problem.shape, max_parameters=300_000)
    candidates = (each for number in range(seed, seed + 9) for each in family(space, number))
    varied = max(map(space.architecture, candidates), key=lambda each: len({layer.type for layer in each.layers}))
    outcome = backend(problem, precision=precision).train(replace(order(steps=3), architecture=varied)).outcome
    assert outcome.status == "ok", outcome.cause


def test_the_saved_model_takes_raw_pixels_and_gives_the_score(problem):
    state = random.getstate()
    trained = backend(problem, precision="float32").train(replace(order(), merit_to_beat=0))
    assert random.getstate() == state
    outputs = from_bytes(trained.model).predict(
        problem.validation.inputs(np.arange(len(problem.validation))), verbose=0
    )
    assert trained.outcome.score == np.mean(outputs.argmax(1) == problem.validation.labels) > 0.95
    assert outputs.max(axis=1).mean() > 0.98  # label smoothing alone would keep it under 0.94


def test_a_paused_training_ends_as_an_unbroken_one_does(problem):
    whole = order(steps=12, checks=3, augmentation={"horizontal_flip": True, "width_shift_range": 1})
    first, leg = backend(problem), replace(whole, pause_after=1e-9)
    for _ in range(5):
        leg = replace(leg, checkpoint=first.train(leg).checkpoint)
    assert leg.checkpoint["folds"][0]["step"] == 5
    resumed, unbroken = backend(problem).train(replace(leg, pause_after=None)), first.train(whole)
    assert resumed.outcome.curve == unbroken.outcome.curve
    assert same(resumed.weights, unbroken.weights)


def test_inherited_layers_start_from_the_donors_weights(problem):
    donor = backend(problem).train(order(depth=1, steps=5)).weights
    heir = backend(problem, recipe="plain", learning_rate=1e-30).train(
        replace(order(steps=1, seed=9), inherited=[donor[0][:2]])
    )
    assert np.array_equal(heir.weights[0][1][0], donor[0][1][0])


def test_early_stopping_keeps_the_best_weights(problem):
    class Ruins(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            if epoch == 1:
                self.kept = self.model.get_weights()
                self.model.set_weights([weight * 0 for weight in self.kept])
            assert {"loss", "val_loss", "val_accuracy"} <= set(logs)

    ruins = Ruins()
    trained = backend(problem, Custom(callbacks=[ruins]), recipe="plain", patience=2).train(order(steps=400, checks=20))
    assert trained.outcome.steps <= 80, trained.outcome.cause
    assert np.array_equal(trained.weights[0][1][0], ruins.kept[0])


def test_the_fast_rate_warms_up_and_ends_at_zero_and_the_plain_one_drops(problem):
    class Rates(keras.callbacks.Callback):
        def on_train_begin(self, logs):
            self.seen = []

        def on_train_batch_end(self, batch, logs):
            self.seen.append(float(self.model.optimizer.learning_rate))

    rates, optimizer = Rates(), keras.optimizers.SGD(0.1)
    backend(problem, Custom(optimizer=optimizer, callbacks=[rates])).train(order(steps=40))
    assert rates.seen[0] < 0.01 and max(rates.seen) == pytest.approx(0.1) and rates.seen[-1] < 0.004
    assert not optimizer.built
    backend(problem, Custom(callbacks=[rates]), recipe="plain", rate_drops={1: 0.5}).train(order(steps=20))
    assert (rates.seen[0], rates.seen[-1]) == pytest.approx((1e-3, 5e-4))


def test_out_of_time_a_training_ends_with_a_score(problem):
    outcome = backend(problem).train(replace(order(steps=10**6), seconds=0.0)).outcome
    assert (outcome.status, outcome.steps) == ("ok", 1)


def test_a_nan_loss_fails_the_trial(problem):
    custom = Custom(loss=lambda truth, guess: keras.ops.mean(guess, axis=-1) * np.nan)
    assert backend(problem, custom).train(order()).outcome.cause == "diverged: the loss became NaN at step 1"


@pytest.mark.parametrize(("failures", "status", "batch_size"), [(1, "ok", 16), (9, "failed", 0)])
def test_a_memory_error_halves_the_batch(problem, failures, status, batch_size):
    class Greedy(keras.callbacks.Callback):
        left = failures

        def on_train_begin(self, logs):
            self.left -= 1
            if self.left >= 0:
                raise MemoryError

    outcome = backend(problem, Custom(callbacks=[Greedy()]), device_data_mb=0).train(order(steps=2)).outcome
    assert (outcome.status, outcome.batch_size) == (status, batch_size)
    assert outcome.cause.startswith("out of memory") == (status == "failed")


def test_the_names_in_the_schema_are_keras_names(problem):
    for name in get_args(get_args(OptimizerName)[0]):
        assert type(keras.optimizers.get(name)).__name__.lower() == name
    assert all(callable(keras.losses.get(name)) for name in get_args(LossName))
    with pytest.raises(SettingsError, match="momentun"):
        backend(problem, optimizer={"name": "sgd", "momentun": 0.9})


def test_a_blend_gives_what_its_members_held_out_outputs_promised(problem):
    trainer, members, logits = backend(problem, precision="float32"), [], 0
    for seed, share in ((1, 0.75), (2, 0.25)):
        flipped = order(steps=8, seed=seed, augmentation={"horizontal_flip": True}, may_mirror=seed == 1)
        trained = trainer.train(flipped)
        calibration = Calibration.from_plain("classification", trained.outcome.calibration)
        members.append(Member(flipped.architecture, trained.weights, share, calibration, trained.outcome.mirrored))
        logits += share * calibration.on_logits(trained.logits[0])
    delivery = trainer.deliver(DeliveryOrder(members, held_out=logits))
    model = from_bytes(delivery.model)
    assert model.count_params() == 2 * order().architecture.parameters
    assert np.allclose(
        delivery.outputs, model(problem.validation.inputs(np.arange(len(problem.validation)))), atol=1e-4
    )


def test_the_mirror_image_is_not_averaged_in_where_it_misleads(tmp_path):
    x, y = images(600)
    sideways = prepare(Dataset(x.transpose(0, 2, 1), y), DataSettings(folds=1), seed=0, cache=tmp_path)
    assert not backend(sideways).train(order(may_mirror=True)).outcome.mirrored


def test_under_cross_validation_each_fold_gives_a_model_also_after_a_pause(tmp_path):
    folded = prepare(Dataset(*images(90)), DataSettings(folds=3), seed=0, cache=tmp_path)
    whole, trainer = order(steps=4, checks=2), backend(folded)
    leg = replace(whole, pause_after=1e-9)
    for _ in range(5):
        leg = replace(leg, checkpoint=trainer.train(leg).checkpoint)
    resumed, unbroken = backend(folded).train(replace(leg, pause_after=None)), trainer.train(whole)
    assert len(leg.checkpoint["folds"]) == 2 and unbroken.logits.shape == (2, 90, 3) and len(unbroken.weights) == 3
    assert np.array_equal(resumed.logits, unbroken.logits)


def test_a_listed_rate_and_decay_are_used(problem):
    class Notes(keras.callbacks.Callback):
        def on_train_begin(self, logs):
            self.seen = float(self.model.optimizer.learning_rate), self.model.optimizer.weight_decay

    notes = Notes()
    trainer = backend(problem, Custom(callbacks=[notes]), optimizer="sgd", learning_rate=[0.5, 0.25])
    trainer.train(order(steps=1, learning_rate=0.25, weight_decay=0.1))
    assert notes.seen == (0.25, 0.1)


@pytest.mark.parametrize("batch_size", [8, 32])
def test_data_on_the_device_trains_the_same_weights_and_gives_way_when_memory_is_short(problem, batch_size):
    class Greedy(keras.callbacks.Callback):
        is_first = True

        def on_train_begin(self, logs):
            if self.is_first:
                self.is_first = False
                raise MemoryError

    shifted = order(steps=4, batch_size=batch_size, augmentation={"horizontal_flip": True, "width_shift_range": 1})
    on_host, holding = backend(problem, device_data_mb=0).train(shifted), backend(problem, device_data_mb=1)
    assert (
        holding.gradient.resident_data.is_enabled
        and not backend(problem, device_data_mb=0.01).gradient.resident_data.is_enabled
    )
    assert same(holding.train(shifted).weights, on_host.weights)
    assert same(
        backend(problem, Custom(callbacks=[Greedy()]), device_data_mb=1).train(shifted).weights, on_host.weights
    )


def test_callbacks_see_a_paused_training_as_one_and_can_tell_trainings_apart(problem, tmp_path):
    class Notes(keras.callbacks.Callback):
        def on_train_begin(self, logs):
            seen.append(("begin", self.params["training"]))

        def on_train_end(self, logs):
            seen.append(("end", self.params["training"]))

    seen, log = [], tmp_path / "log.csv"
    log.write_text("from another run\n")
    callbacks = [Notes(), keras.callbacks.CSVLogger(log), keras.callbacks.TensorBoard(tmp_path / "board")]
    clear_logs(callbacks)
    trainer = backend(problem, Custom(callbacks=callbacks))
    first, legs = replace(order(steps=4, checks=2), pause_after=1e-9), 1
    while checkpoint := trainer.train(first).checkpoint:
        first, legs = replace(first, checkpoint=checkpoint), legs + 1
    second = order(steps=2)
    trainer.train(replace(second, job=replace(second.job, label="search:2", trial=2)))
    names = ["trial1_job", "trial2_search-2"]
    assert legs == 4 and seen == [(event, name) for name in names for event in ("begin", "end")]
    rows = [(row["training"], row["epoch"]) for row in csv.DictReader(log.read_text().splitlines())]
    assert rows == [(names[0], "0"), (names[0], "1"), (names[1], "0")]
    assert sorted(each.name for each in (tmp_path / "board").iterdir()) == names


def test_sampling_by_error_trains_mostly_on_the_examples_that_are_not_learnt(tmp_path):
    """A tenth of the images are blank, so their labels cannot be learnt."""
    x, y = images(600)
    x[::10] = 0
    problem = prepare(Dataset(x, y), DataSettings(folds=1, split="random"), seed=0, cache=tmp_path)
    outcomes = [backend(problem).train(order(steps=150, candidates_per_example=n)).outcome for n in (1, 3)]
    uniform_loss, sampled_loss = (outcome.curve[-1]["loss"] for outcome in outcomes)
    assert sampled_loss > uniform_loss + 0.08 and outcomes[1].score > 0.85


def test_a_batch_hook_can_set_the_rate_of_its_step(problem):
    class Freezes(keras.callbacks.Callback):
        def on_train_begin(self, logs):
            self.initial_kernel = self.model.get_weights()[0]

        def on_train_batch_begin(self, batch, logs):
            self.model.optimizer.learning_rate = 0.0

    callback = Freezes()
    trained = backend(problem, Custom(callbacks=[callback])).train(order(steps=4))
    assert np.array_equal(trained.weights[0][1][0], callback.initial_kernel)
