import numpy as np
import pytest
from sklearn import metrics as reference

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.problem.metrics import Metric, built_in_metric, check_metric, choose_metric

RNG = np.random.default_rng(0)
CLASSES, CHANCES = RNG.integers(0, 3, 300), RNG.dirichlet([1, 1, 1], 30)[RNG.integers(0, 30, 300)]  # with ties
TAGS, VALUES = RNG.integers(0, 2, (300, 3)).astype(np.float32), RNG.normal(size=(300, 3))
LABELS = {"classification": CLASSES, "multilabel": TAGS, "regression": VALUES}


@pytest.mark.parametrize(
    ("task", "name", "expected"),
    [
        ("classification", "accuracy", reference.accuracy_score(CLASSES, CHANCES.argmax(1))),
        ("classification", "balanced_accuracy", reference.balanced_accuracy_score(CLASSES, CHANCES.argmax(1))),
        ("classification", "f1", reference.f1_score(CLASSES, CHANCES.argmax(1), average="macro")),
        ("classification", "auc", reference.roc_auc_score(CLASSES, CHANCES, multi_class="ovr")),
        ("classification", "loss", reference.log_loss(CLASSES, CHANCES)),
        ("multilabel", "accuracy", 1 - reference.hamming_loss(TAGS, CHANCES >= 0.5)),
        ("multilabel", "f1", reference.f1_score(TAGS, CHANCES >= 0.5, average="macro")),
        ("multilabel", "auc", reference.roc_auc_score(TAGS, CHANCES)),
        ("multilabel", "loss", reference.log_loss(TAGS.ravel(), CHANCES.ravel())),
        ("regression", "rmse", reference.mean_squared_error(VALUES, CHANCES) ** 0.5),
        ("regression", "loss", reference.mean_squared_error(VALUES, CHANCES)),
        ("regression", "mae", reference.mean_absolute_error(VALUES, CHANCES)),
        ("regression", "r2", reference.r2_score(VALUES, CHANCES)),
    ],
)
def test_scores_agree_with_scikit_learn(task, name, expected):
    metric = choose_metric(name, task)
    assert metric.score(LABELS[task], CHANCES) == pytest.approx(expected)
    low, high = metric.interval(LABELS[task], CHANCES)
    assert low < expected < high
    assert metric.interval(LABELS[task], CHANCES) == (low, high)
    assert np.isnan(metric.score(LABELS[task], CHANCES * np.nan))


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "f1", "auc"])
def test_a_perfect_score_is_still_uncertain(name):
    low, high = choose_metric(name, "classification").interval(CLASSES, np.eye(3)[CLASSES])
    assert 0.98 < low < 0.99 and high == 1


def test_an_interval_on_many_rows_has_the_textbook_width():
    errors = np.random.default_rng(1).normal(size=(10_000, 1))
    low, high = choose_metric("mae", "regression").interval(errors * 0, errors)
    assert high - low == pytest.approx(2 * 1.96 * np.abs(errors).std() / 100, rel=0.2)


def test_names_and_directions_are_checked():
    with pytest.raises(SettingsError, match="Did you mean 'accuracy'"):
        check_metric("acuracy")
    with pytest.raises(SettingsError, match="does not apply to regression"):
        choose_metric("accuracy", "regression")
    with pytest.raises(SettingsError, match="needs a direction"):
        check_metric(reference.f1_score)
    with pytest.raises(SettingsError, match="maximise"):
        Metric("mine", reference.f1_score, None)


def test_a_saved_run_gets_its_metric_back_or_else_the_default(problem_of):
    codec = problem_of(VALUES, CLASSES).codec
    assert [built_in_metric(name, codec).name for name in ("auc", "mine")] == ["auc", "accuracy"]
