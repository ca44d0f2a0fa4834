"""Embeddings of numbers and levels, the linear path, and targets on a logarithmic scale."""

import math

import keras
import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.data import Dataset
from deepswarm_tf.errors import SettingsError
from deepswarm_tf.jobs import Job
from deepswarm_tf.model.export import export
from deepswarm_tf.model.inference import from_bytes
from deepswarm_tf.model.network import Network, Scaling
from deepswarm_tf.run.request import Request
from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.train.orders import Setup, TrainOrder
from deepswarm_tf.train.trainer import KerasBackend

pytestmark = pytest.mark.filterwarnings("ignore::deepswarm_tf.errors.DataWarning")

RNG = np.random.default_rng(0)
AREA, TOWN = RNG.lognormal(4, 0.5, 1200), RNG.integers(0, 100, 1200)
HOUSES = pd.DataFrame({"area": AREA, "age": RNG.uniform(0, 80, 1200), "town": [f"t{n}" for n in TOWN]})
PRICE = 3000 * AREA + 200 * TOWN + RNG.normal(0, 3000, 1200)


class NoBackbones:
    def for_problem(self, *_):
        return ()


def read(tmp_path, x, y, *starts, **overrides):
    settings = load_settings({"extends": "tables", "Starts": list(starts)}, overrides)
    _, problem, space = Request(settings, Dataset(x, y)).read_data(tmp_path, NoBackbones())
    return problem, [space.architecture(start) for start in space.starts], Setup(problem, settings.search.backend)


def train(setup, architecture, steps=150, purpose="search"):
    job = Job("own", 1, purpose, 0 if architecture.is_fitted else steps, 64, 0)
    trained = KerasBackend(setup).train(TrainOrder(job, architecture, None, [], -math.inf))
    assert trained.outcome.status == "ok", trained.outcome.cause
    return trained


def test_ramps_rise_one_after_another_and_each_level_has_its_own_row(tmp_path):
    problem, (network,), _ = read(tmp_path, HOUSES, PRICE, "Ramps(8, 0, 4) Dense")
    built, x = Network(type(network)(network.layers[:2]), Scaling.learn(problem, True)), problem.codec.encode(HOUSES)
    outputs = keras.ops.convert_to_numpy(built.features(keras.ops.array(x)))[:, x.shape[1] :]
    ramps = outputs[:, :-4].reshape(len(x), 8, -1)[HOUSES.age.argsort(), :, 0]
    assert (np.diff(ramps, axis=0) >= 0).all() and (np.diff(ramps, axis=1) <= 0).all()
    np.testing.assert_allclose((ramps > 0).mean(axis=0), np.arange(7.5, 0, -1) / 8, atol=0.03)
    ranks = x[:, -1]
    assert len(np.unique(outputs[:, -4:], axis=0)) == len(np.unique(ranks)) > 50


@pytest.mark.parametrize("form", ["litert", "onnx"])
def test_every_embedding_and_the_linear_path_are_learnt_saved_and_exported(tmp_path, form):
    walk = {
        "litert": "Input(false, log) Ramps(8, 4, 4) Dense(64)",
        "onnx": "Input(false, log) Waves(8, 0.3, 4, 4) Dense(64)",
    }[form]
    problem, (network,), setup = read(tmp_path, HOUSES, PRICE, walk)
    trained = train(setup, network)
    assert network.has_log_target and trained.outcome.score < 0.25 * PRICE.std()
    (tmp_path / "model.keras").write_bytes(trained.model)
    x = problem.codec.encode(HOUSES[:50].assign(area=5 * AREA[:50]))
    export(tmp_path / "model.keras", form, tmp_path / "out", problem.codec, problem.metric, x, None)


@pytest.mark.parametrize("as_array", [False, True])
def test_a_clear_trend_goes_on_beyond_the_training_range_and_noise_does_not(tmp_path, as_array):
    def given(frame):
        return frame[["area", "age"]].to_numpy() if as_array else frame

    problem, (network,), setup = read(tmp_path, given(HOUSES), PRICE, "Ramps(8, 0, 0) Ridge")
    model, far = from_bytes(train(setup, network).model), 10 * AREA.max()
    frames = HOUSES[:20].assign(area=far), HOUSES[:20].assign(age=100), HOUSES[:20].assign(age=1e9)
    large, old, absurd = (np.array(model(problem.codec.encode(given(each)))) for each in frames)
    np.testing.assert_allclose(large, 3000 * far, rtol=0.03)
    np.testing.assert_array_equal(absurd, old)


def test_rmsle_is_learnt_on_the_logarithmic_scale_and_refuses_negative_targets(tmp_path):
    y = np.expm1(HOUSES.age.to_numpy() / 8)
    problem, networks, setup = read(tmp_path, HOUSES, y, "Dense(64)", "Ridge", metrics="rmsle")
    for network in networks:
        trained = train(setup, network)
        assert trained.outcome.score < 0.5
    outputs = np.array(from_bytes(trained.model)(problem.validation.inputs(np.arange(len(problem.validation)))))
    errors = np.log1p(outputs) - np.log1p(problem.validation.labels)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(trained.outcome.score, abs=0.01)
    with pytest.raises(SettingsError, match="rmsle needs targets from 0 up, but one is -"):
        read(tmp_path, HOUSES, y - 5, metrics="rmsle")


@pytest.mark.parametrize("rows", [600, 1200])
def test_a_fitted_trial_finds_nothing_in_the_target_means_of_random_labels(tmp_path, rows):
    frame = pd.DataFrame({name: [f"v{n}" for n in RNG.integers(0, rows // 6, rows)] for name in "abcdef"})
    y = RNG.normal(size=rows)
    problem, networks, setup = read(tmp_path, frame, y, "Ridge(0.01)", "Random(512, 2.0) Branch Ridge(0.01)")
    held = np.concatenate([part.labels for part in problem.held_out()])[:, 0]
    for network in networks:
        assert abs(np.corrcoef(train(setup, network).logits[0, :, 0], held)[0, 1]) < 3.5 / len(held) ** 0.5


@pytest.mark.parametrize("rows", [300, 900])
def test_a_final_training_learns_from_the_held_out_rows_only_after_it_is_scored(tmp_path, rows):
    problem, (network,), setup = read(tmp_path, HOUSES[["area", "age"]][:rows], PRICE[:rows], "Dense(32)")
    short, final = (train(setup, network, 20, purpose) for purpose in ("search", "final"))
    folds = len(problem.folds) or 1
    assert (len(problem.every_row), len(short.weights), len(final.weights)) == (rows, folds, 2 * folds)
    np.testing.assert_allclose(final.logits, short.logits, rtol=1e-4)
    assert not np.allclose(final.weights[0][-1][0], final.weights[folds][-1][0])
    # A training that goes on from it starts with the weights that were scored.
    job = Job("on", 1, "search", 2, 64, 0, learning_rate=1e-9)
    continued = KerasBackend(setup).train(TrainOrder(job, network, None, final.weights, math.inf))
    np.testing.assert_allclose(continued.logits, short.logits, rtol=1e-4)


def test_a_network_can_do_without_crosses(tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"day": rng.integers(0, 9, 3000), "hour": rng.integers(0, 9, 3000), "noise": rng.random(3000)})
    y = rng.normal(size=(9, 9))[x.day, x.hour] + rng.normal(0, 0.1, 3000)
    problem, walks, setup = read(tmp_path, x, y, "Input(true) Ramps(8) Ridge", "Input(false) Ramps(8) Ridge")
    crossed, plain = (train(setup, each) for each in walks)
    assert crossed.outcome.score < 0.3 * plain.outcome.score
    inputs, model = problem.codec.encode(x[:9]), from_bytes(plain.model)
    changed = inputs + (np.arange(inputs.shape[1]) >= problem.codec.table.cross_places[0].start)
    np.testing.assert_array_equal(model(inputs), model(changed))
