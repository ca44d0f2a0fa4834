import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.splits import Structure, make_split
from deepswarm_tf.settings.schema import DataSettings

RNG = np.random.default_rng(0)
X = np.column_stack([np.arange(2000), RNG.normal(size=2000)])  # the first feature names the row


def row_numbers(part):
    return part.inputs(np.arange(len(part)))[:, 0].astype(int)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10_000), st.integers(60, 300), st.sampled_from([1, 3, None]), st.booleans())
def test_no_copy_or_group_straddles_and_every_class_trains(seed, count, folds, grouped):
    rng = np.random.default_rng(seed)
    labels = rng.geometric(0.6, count) - 1
    hashes = rng.integers(0, 8 * count, count)
    groups = rng.integers(0, count // 2, count) if grouped else None
    split = make_split(labels, True, hashes, Structure(groups), DataSettings(folds=folds), seed)
    pairs = split.folds or [(split.train, split.validation)]
    assert len(pairs) == (folds or 5)
    for train, held in pairs:
        assert sorted([*train, *held]) == list(range(count))
        assert set(labels[train]) == set(labels)
        for together in (hashes, groups) if grouped else (hashes,):
            assert not set(together[train]) & set(together[held])
    all_held = np.concatenate([held for _, held in pairs])
    assert len(set(all_held)) == len(all_held)


def test_sorted_imbalanced_classes_are_stratified_weighted_and_scored_fairly(problem_of):
    problem = problem_of(X, ["common"] * 1899 + ["rare"] * 100 + ["single"])
    assert np.bincount(problem.validation.labels).tolist() == [380, 20]
    assert problem.metric.name == "balanced_accuracy"
    common, rare, single = np.bincount(problem.train.labels, problem.train.weights)
    assert common == pytest.approx(rare) and single < rare / 4
    assert problem.train.weights.mean() == pytest.approx(1)


def test_one_stray_label_does_not_make_even_classes_imbalanced(problem_of):
    problem = problem_of(X, [0] * 1000 + [1] * 999 + [2])
    assert (problem.metric.name, problem.train.weights) == ("accuracy", None)


def test_class_and_sample_weights_multiply(problem_of):
    y, given = np.arange(2000) % 2, RNG.uniform(1, 2, 2000)
    train = problem_of(X, y, sample_weight=given, class_weight={"1": 3}).train
    expected = (given * (1 + 2 * y))[row_numbers(train)]
    np.testing.assert_allclose(train.weights, expected / expected.mean(), rtol=1e-5)
    with pytest.raises(DataError, match="not a class"):
        problem_of(X, y, class_weight={"2": 3})
    with pytest.raises(DataError, match="from 0 up"):
        problem_of(X, y, sample_weight=-given)


def test_a_few_hundred_rows_are_cross_validated(problem_of):
    problem = problem_of(X[:300], RNG.normal(size=300))
    assert problem.validation is None and len(problem.train) == 300
    assert sorted(np.concatenate([row_numbers(held) for _, held in problem.folds])) == list(range(300))
    assert len(problem_of(X[:300], RNG.normal(size=300), validation_split=0.1).validation) == 30


@pytest.mark.parametrize("count", [200, 2000])
def test_time_order_validates_on_later_rows(problem_of, count):
    problem = problem_of(X[:count], RNG.normal(size=count), split="time")
    for train, held in problem.folds or [(problem.train, problem.validation)]:
        assert row_numbers(train).max() < row_numbers(held).min()
    assert row_numbers(held).max() == count - 1


def test_groups_stay_whole_and_one_group_is_refused(problem_of):
    groups = np.array([f"patient {row % 10}" for row in range(2000)])
    problem = problem_of(X, RNG.normal(size=2000), groups=groups)
    assert len(problem.validation) == 400
    assert not set(groups[row_numbers(problem.train)]) & set(groups[row_numbers(problem.validation)])
    with pytest.raises(DataError, match="only 1 separate group"):
        problem_of(X, RNG.normal(size=2000), groups=["one"] * 2000)


def test_copies_of_given_validation_examples_do_not_train(problem_of):
    y = np.arange(2000) % 2
    problem = problem_of(X, y, validation_data=(X[:100], y[:100]))
    assert (row_numbers(problem.train).min(), len(problem.validation)) == (100, 100)
    with pytest.raises(DataError, match="also in the validation data"):
        problem_of(X, y, validation_data=(X, y))


def test_a_handful_of_recurring_inputs_is_split_row_by_row(problem_of):
    x = RNG.integers(0, 2, (1000, 2))
    problem = problem_of(x, x[:, 0] ^ x[:, 1])
    assert len(np.unique(problem.train.inputs(np.arange(len(problem.train))), axis=0)) == 4


def test_a_sample_is_stratified_fixed_and_nested(problem_of):
    train = problem_of(X, [0] * 1800 + [1] * 200).train
    assert np.bincount(train.sample(100).labels).tolist() == [90, 10]
    assert set(row_numbers(train.sample(100))) < set(row_numbers(train.sample(400)))
    assert set(train.sample(2).labels) == {0, 1}
    assert train.sample(5000) is train
