import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.errors import DataError, DataWarning

Y = np.arange(40) % 2


def signals(seed=0, channels=(2,)):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, *channels)) for length in [30, *rng.integers(10, 31, 38), 30]]


def padded(given, steps):
    array = np.full((len(given), steps, *given[0].shape[1:]), np.nan)
    for row, signal in zip(array, given, strict=True):
        row[: len(signal)] = signal
    return array


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("channels", [(), (1,), (3,)])
def test_the_amount_of_padding_changes_nothing(problem_of, seed, channels):
    x = signals(seed, channels)
    expected = padded(x, 30).reshape(40, 30, -1).astype(np.float32)
    forms = [x, [each.tolist() for each in x], pd.Series(x), padded(x, 30), padded(x, 77)]
    problems = [problem_of(form, Y) for form in forms]
    assert len({problem.fingerprint for problem in problems}) == 1
    for problem, form in zip(problems, forms, strict=True):
        assert (problem.kind, problem.codec.padded) == ("signal", True)
        np.testing.assert_array_equal(problem.train.inputs(np.arange(40)), expected, strict=True)
        np.testing.assert_array_equal(problems[0].codec.encode(form), expected, strict=True)
    for one in (x[1], x[1:2], padded(x[1:2], 50)):
        np.testing.assert_array_equal(problems[0].codec.encode(one), expected[1:2])


def test_an_outlier_is_cut_and_does_not_set_the_length(problem_of):
    x = signals()
    x[5] = np.linspace(0, 1, 20_000).reshape(-1, 2)
    problem = problem_of(x, Y)
    assert problem.shape == (30, 2) and "first 30 steps of 1 signal" in problem.describe()[-1]
    with pytest.warns(DataWarning, match="the longest has 10,000"):
        assert problem.codec.encode(x[5])[0] == pytest.approx(x[5][:30])
    assert problem_of(x, Y, signal_length=100).shape == (100, 2)


def test_test_data_does_not_set_the_length_and_a_resume_keeps_it(problem_of, tmp_path):
    x, test = signals(), [np.ones((length, 2)) for length in (5, 90)]
    problem = problem_of(x, Y, test, [0, 1])
    assert problem.test.inputs(np.arange(2)).shape == (2, 30, 2)
    problem.save(tmp_path)
    assert problem_of(padded(x, 99), Y, saved=tmp_path).fingerprint == problem.fingerprint


def test_a_gap_is_bridged(problem_of):
    x = signals()
    x[0][:4, 0] = [np.nan, 1, np.nan, 2]
    problem = problem_of(x, Y)
    assert problem.train.inputs([0])[0, :4, 0].tolist() == [1, 1, 1.5, 2]
    assert "gaps inside 1 signal" in problem.describe()[-1]


def test_statistics_pass_over_the_padding(problem_of):
    x = [signal + np.array([1e9, 0]) for signal in signals()]
    codec = problem_of(x, Y).codec
    assert codec.offset == pytest.approx([1e9, 0], abs=1) and np.isfinite(codec.scale.low + codec.scale.high).all()
    assert codec.encode(x[1])[0, : len(x[1])] == pytest.approx(x[1] - codec.offset, abs=1e-5)
    with pytest.warns(DataWarning, match="far outside"):
        codec.encode(x[1] * [1, 1000])


def test_a_table_with_gaps_in_its_last_column_stays_a_table(problem_of):
    x = np.random.default_rng(0).normal(size=(40, 20))
    x[::3, -1] = np.nan
    assert problem_of(x, Y).kind == "flat"


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([each.T for each in signals()], r"signal\.T"),
        (np.moveaxis(padded(signals(), 30), 1, -1), "moveaxis"),
        ([*signals()[:39], np.ones((7, 3))], "same channels"),
        ([*signals()[:39], np.ones((0, 2))], "index 39 .* no values"),
        ([*signals()[:39], np.full((7, 2), np.inf)], "index 39 holds infinity"),
    ],
)
def test_mistakes_are_explained(problem_of, x, message):
    with pytest.raises(DataError, match=message):
        problem_of(x, Y)


def test_shorter_signals_need_a_model_that_takes_them(problem_of):
    x = np.random.default_rng(0).normal(size=(40, 30, 2))
    with pytest.raises(DataError, match=r"data\.signal_length"):
        problem_of(x, Y, signals(), Y)
    with pytest.raises(DataError, match=r"data\.signal_length=30"):
        problem_of(x, Y).codec.encode(signals())
    assert problem_of(x, Y, signal_length=30).codec.encode(signals()).shape == (40, 30, 2)
