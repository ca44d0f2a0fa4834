import math

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from spaces import space_of

from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.jobs import Job
from deepswarm_tf.model.inference import from_bytes
from deepswarm_tf.model.network import Scaling
from deepswarm_tf.problem.calibration import Calibration
from deepswarm_tf.settings.schema import BackendSettings, DataSettings
from deepswarm_tf.train import features, fitted
from deepswarm_tf.train.orders import DeliveryOrder, Member, Setup, TrainOrder
from deepswarm_tf.train.ridge import OnFeatures, OnGram
from deepswarm_tf.train.trainer import KerasBackend

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 4))
LABELS = {
    "classes": (X[:, 0] * X[:, 1] > 0).astype(int),
    "labels": (X[:, :3] > 0).astype(int),
    "values": 5 + np.sin(X[:, :2]),
}


def architecture(walk, shape=(4,), outputs=3, nodes="tables"):
    space = space_of({"extends": nodes, "Starts": [walk]}, shape, outputs)
    return space.architecture(space.starts[0])


def problem_for(tmp_path, y, rows=900, **options):
    settings = DataSettings(**{key: options.pop(key) for key in list(options) if key in DataSettings.model_fields})
    return prepare(Dataset(X[:rows], y[:rows], **options), settings, seed=0, cache=tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_ridge_agrees_with_scikit_learn_in_either_form_and_so_do_its_left_out_outputs(seed):
    rng = np.random.default_rng(seed)
    rows, features = rng.integers(8, 60, 2)
    x, y, weights = rng.normal(0, 1, (rows, features)).astype("f4"), rng.normal(size=(rows, 2)), rng.uniform(0, 3, rows)
    x /= np.float32(features**0.5)  # as a branch's are
    weights[0], units = 0, rng.integers(0, rows // 2, rows)
    whole, left_out = Ridge(0.7).fit(x, y, weights), np.empty(y.shape)
    for held in units == np.unique(units)[:, None]:
        left_out[held] = Ridge(0.7).fit(x[~held], y[~held], weights[~held]).predict(x[held])
    for solved in (OnFeatures(x, y, weights, 0.7), OnGram(x @ x.T, y, weights, 0.7)):
        np.testing.assert_allclose(solved.head(x), [*whole.coef_.T, whole.intercept_], atol=2e-2)
        np.testing.assert_allclose(solved.left_out(units), left_out, atol=5e-2)


@pytest.mark.parametrize("rows", [200, 900])
@pytest.mark.parametrize("options", ["", "groups", "time"])
def test_held_out_outputs_owe_nothing_to_their_own_or_their_groups_labels(tmp_path, rows, options):
    given = {"": {}, "groups": {"groups": np.arange(rows) // 10}, "time": {"split": "time"}}[options]
    network, labels, outputs = architecture("Random(512) Branch Ridge", outputs=2), LABELS["values"].copy(), []
    problem = problem_for(tmp_path, labels, rows, sample_weight=RNG.uniform(size=rows), **given)
    scaling, held = Scaling.learn(problem, True), problem.held_out()[0].origins[0]
    own = [held] if options != "groups" else np.flatnonzero(np.arange(rows) // 10 == held // 10)
    for change in (0, 10):
        for part in filter(None, (problem.train, problem.validation)):
            part.labels[np.isin(part.origins, own)] += change
        outputs.append(fitted.Fitter(problem, scaling).fit(network).logits)
    np.testing.assert_allclose(outputs[0][0], outputs[1][0], atol=1e-2)
    assert np.allclose(*outputs, atol=0.05) == (options == "time" and rows == 900)


@pytest.mark.parametrize("task", LABELS)
def test_a_fitted_trial_learns_and_its_saved_model_gives_its_outputs(tmp_path, task):
    problem = problem_for(tmp_path, LABELS[task], split="time")  # the held-out rows are then no part of the fit
    network = architecture("Random(512, 1.0) Branch Random(512, 2.0, tanh) Branch Ridge(0.03)", outputs=problem.outputs)
    backend = KerasBackend(Setup(problem, BackendSettings()))
    trained = backend.train(TrainOrder(Job("fit", 1, "search", 0, 32, 0), network, None, [], -math.inf))
    assert trained.outcome.score > 0.85, trained.outcome.cause
    delivery = backend.deliver(
        DeliveryOrder([Member(network, [], 1.0, Calibration(problem.task))], None, trained.logits[0])
    )
    for model in (trained.model, delivery.model):
        outputs = from_bytes(model)(problem.validation.inputs(np.arange(len(problem.validation))))
        np.testing.assert_allclose(outputs, delivery.outputs, atol=2e-3)


def test_a_branch_is_computed_once_wherever_it_stands_and_the_cache_is_bounded(tmp_path, monkeypatch):
    problem, computed, compute = problem_for(tmp_path, LABELS["labels"], 100), [], features.FeatureCache._computed
    monkeypatch.setattr(
        features.FeatureCache, "_computed", lambda *given, **more: computed.append(given) or compute(*given, **more)
    )
    walks = ["Random(512, 1.0) Branch Random(512, 2.0) Ridge", "Random(512, 2.0) Branch Random(512, 1.0) Ridge(3.0)"]
    for limit, expected in ((10**9, 2), (1000, 4)):
        monkeypatch.setattr(features, "FEATURE_BYTES", limit)
        fitter = fitted.Fitter(problem, Scaling.learn(problem, True), None)
        computed.clear()
        for walk in walks:
            fitter.fit(architecture(walk))
        assert len(computed) == expected


@pytest.mark.parametrize("task", ["classes", "values"])
def test_fitted_members_become_one_layer_on_their_shared_branches(tmp_path, task):
    problem = problem_for(tmp_path, LABELS[task], split="time")
    backend, members, logits = KerasBackend(Setup(problem, BackendSettings())), [], 0
    for walk, share in (
        ("Random(512, 1.0) Branch Ridge", 0.7),
        ("Random(512, 2.0) Branch Random(512, 1.0) Ridge", 0.3),
    ):
        network = architecture(walk, outputs=2)
        trained = backend.train(TrainOrder(Job("fit", 1, "search", 0, 32, 0), network, None, [], math.inf))
        members.append(Member(network, [], share, Calibration.from_plain(problem.task, trained.outcome.calibration)))
        logits += share * members[-1].calibration.on_logits(trained.logits[0])
    delivery = backend.deliver(DeliveryOrder(members, None, logits))
    outputs = from_bytes(delivery.model)(problem.validation.inputs(np.arange(len(problem.validation))))
    np.testing.assert_allclose(outputs, delivery.outputs, atol=2e-3)
    assert (delivery.cost.networks, delivery.cost.parameters) == (1, 2 * 5 * 512 + (2 * 512 + 4 + 1) * 2)
