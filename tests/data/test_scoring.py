import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import brier_score_loss, f1_score

from deepswarm_tf import Metric
from deepswarm_tf.problem.calibration import fit_rates, keeping_sign
from deepswarm_tf.problem.scoring import Scorer


def rare(count=20_000, seed=0):
    """Inputs, labels, and the true chance of the rare class."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 2))
    chance = expit(1.5 * x[:, 0] - 4)
    return x, (rng.random(count) < chance).astype(int), chance


def as_trained(problem, part):
    """What a perfect network gives under the problem's class weights."""
    chance = expit(1.5 * part.inputs(np.arange(len(part)))[:, 0] - 4)
    weighted = np.column_stack([1 - chance, chance]) * (1 if problem.class_weights is None else problem.class_weights)
    return (weighted / weighted.sum(axis=1, keepdims=True)).astype(np.float32), chance


@pytest.mark.parametrize("seed", range(5))
def test_weights_and_overconfidence_are_undone(seed):
    rng = np.random.default_rng(seed)
    classes, sharpness = rng.integers(2, 7), rng.uniform(0.4, 3)
    rates = softmax(rng.normal(size=(20_000, classes)) + rng.normal(size=classes), axis=1)
    labels = (rates.cumsum(axis=1) < rng.random((len(rates), 1))).sum(axis=1)
    base = rates.mean(axis=0)
    raw = softmax(sharpness * np.log(rates / base), axis=1).astype(np.float32)
    assert np.abs(fit_rates(labels, raw, base, 1 / base).apply(raw) - rates).mean() < 0.01


def test_each_of_several_labels_is_calibrated():
    rng = np.random.default_rng(0)
    rates = expit(rng.normal(size=(10_000, 3)) + np.array([-3, 0, 1]))
    labels, raw = (rng.random(rates.shape) < rates).astype(np.float32), expit(2 * logit(rates) + 1)
    assert np.abs(fit_rates(labels, raw, rates.mean(axis=0)).apply(raw) - rates).mean() < 0.01


def test_outputs_that_know_nothing_become_the_base_rates():
    rng = np.random.default_rng(0)
    raw, labels = rng.dirichlet([0.2, 0.2], 3000), (rng.random(3000) < 0.1).astype(int)
    assert np.abs(fit_rates(labels, raw, np.array([0.9, 0.1])).apply(raw)[:, 1] - 0.1).mean() < 0.015


@pytest.mark.parametrize("class_weight", ["auto", "none"])
@pytest.mark.parametrize(
    ("metric", "flagged"), [(None, (0.15, 0.4)), ("accuracy", (0, 0.02)), ("f1", (0.02, 0.12)), ("loss", (0, 0.02))]
)
def test_probabilities_are_rates_and_labels_follow_the_metric(problem_of, class_weight, metric, flagged):
    problem = problem_of(*rare()[:2], metric=metric, class_weight=class_weight)
    raw, chance = as_trained(problem, problem.validation)
    judged = Scorer(problem).judge([problem.validation], raw)
    assert judged.outputs[:, 1].mean() == pytest.approx(chance.mean(), rel=0.1)
    assert flagged[0] <= (judged.outputs * (judged.decision_weights or 1)).argmax(axis=1).mean() <= flagged[1]


def test_class_weights_that_the_user_gives_are_costs(problem_of):
    problem = problem_of(*rare()[:2], metric="accuracy", class_weight={"1": 10})
    raw, _ = as_trained(problem, problem.validation)
    assert Scorer(problem).judge([problem.validation], raw).decision_weights == [1, 10]


def test_the_users_own_metric_gets_rates_unless_it_takes_labels_from_them(problem_of):
    brier = Metric("brier", lambda labels, outputs: brier_score_loss(labels, outputs[:, 1]), maximise=False)
    f1 = Metric("rare_f1", lambda labels, outputs: f1_score(labels, outputs.argmax(axis=1)), maximise=True)
    for metric in (brier, f1):
        problem = problem_of(*rare()[:2], metric=metric)
        judged = Scorer(problem).judge([problem.validation], as_trained(problem, problem.validation)[0])
        assert (judged.decision_weights is None) == (metric is brier)


def test_a_target_keeps_its_sign():
    targets = np.array([[1, 0, -1, -5], [2, 4, -3, 5.0]], np.float32)
    low, high = (keeping_sign(targets).apply(np.full((1, 4), value, np.float32))[0] for value in (-9, 9))
    assert low[0] > 0 == low[1] and high[2] < 0
    assert (low[2:].tolist(), high[[0, 1, 3]].tolist()) == ([-9, -9], [9, 9, 9])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("accuracy", 0.9), ("balanced_accuracy", 0.5), ("auc", 0.5), ("loss", 0.325), ("rmse", 0.3), ("mae", 0.1)],
)
def test_the_constant_guess_and_what_beats_it(problem_of, metric, expected):
    y = (np.arange(2000) % 10 == 0).astype(int)
    task = "regression" if metric in ("rmse", "mae") else None
    problem = problem_of(np.random.default_rng(0).normal(size=(2000, 2)), y, metric=metric, task=task)
    labels, scorer = problem.validation.labels, Scorer(problem)
    perfect = labels if task else np.eye(2)[labels]
    for outputs, is_better in ((perfect, True), (np.random.default_rng(0).permutation(perfect), False)):
        scores = scorer.scores("validation", labels, problem.metric.answers(outputs, None))
        assert (scores["baseline_score"], scores["beats_baseline"]) == (pytest.approx(expected, abs=1e-3), is_better)
