import csv
import io

import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.errors import DataError, DataWarning
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.predictions import write_predictions


def long_table(seed=0, count=30):
    rng = np.random.default_rng(seed)
    lengths = np.append([20, 20], rng.integers(12, 21, count - 2))
    series = np.repeat(np.arange(count), lengths)
    return pd.DataFrame(
        {
            "trial": [f"t{number:02}" for number in series],
            "time": np.concatenate([np.arange(length) / 4 for length in lengths]),
            "x": rng.normal(size=len(series)).round(3),
            "y": rng.integers(0, 1000, len(series)),
            "label": np.array(["up", "down"])[series % 2],
        }
    )


def recording(rows=3000, bout=100):
    """The channel `at` gives away each row's place."""
    steps = np.arange(rows)
    noise = np.random.default_rng(0).normal(size=rows)
    return pd.DataFrame(
        {"time": steps, "at": steps + 0.5, "x": noise, "label": np.array(list("abc"))[steps // bout % 3]}
    )


def everything(part):
    return part.inputs(np.arange(len(part)))


def predicted(codec, inputs, predict):
    write_predictions(Codec.from_plain(codec.to_plain()), inputs, predict, stream := io.StringIO())
    return list(csv.reader(stream.getvalue().splitlines()))


@pytest.mark.parametrize("seed", range(5))
def test_each_series_is_one_example_whatever_the_order_of_the_rows(problem_of, tmp_path, seed):
    table = long_table(seed)
    table.sample(frac=1, random_state=seed).to_csv(tmp_path / "shuffled.csv", index=False)
    problem, shuffled = (
        problem_of(each, target="label", series="trial") for each in (table, tmp_path / "shuffled.csv")
    )
    assert (problem.kind, problem.shape, problem.origin_kind) == ("signal", (20, 2), "series")
    assert problem.fingerprint == shuffled.fingerprint
    for signal, name, label in zip(
        everything(shuffled.train), shuffled.train.origins, shuffled.train.labels, strict=True
    ):
        rows = table[table.trial == name]
        assert signal[: len(rows)] == pytest.approx(rows[["x", "y"]].to_numpy())
        assert np.isnan(signal[len(rows) :]).all() and problem.codec.classes[label] == rows.label.iloc[0]


def test_the_series_and_the_time_may_be_the_index_and_test_data_arrays(problem_of):
    table = long_table()
    indexed, test = table.set_index(["trial", "time"])[::-1], [np.ones((5, 2)), np.ones((9, 2))]
    problem = problem_of(indexed, None, test, ["up", "down"], target="label", series="trial")
    assert problem.fingerprint == problem_of(table, target="label", series="trial").fingerprint
    np.testing.assert_array_equal(problem.codec.encode(indexed)[::-1], everything(problem.train))
    assert everything(problem.test).shape == (2, 20, 2)


def test_predictions_name_their_series(problem_of):
    table = long_table().assign(label=lambda rows: rows.groupby("trial").x.transform("first"))
    problem = problem_of(table, target="label", series="trial")
    header, *rows = predicted(problem.codec, table[::-1].drop(columns="label"), lambda x: x[:, 0, :1])
    assert problem.task == "regression" and header == ["trial", "label"]
    assert [(name, float(value)) for name, value in rows] == list(table.groupby("trial").label.first()[::-1].items())


def test_labels_may_be_given_once_for_each_series(problem_of):
    table = long_table()
    expected = problem_of(table, target="label", series="trial").fingerprint
    sparse = table.assign(label=table.label.where(table.time == 0))
    assert problem_of(sparse, target="label", series="trial").fingerprint == expected
    inputs, labels = table.drop(columns="label"), table.groupby("trial").label.first()[::-1]
    assert problem_of(inputs, labels, series="trial").fingerprint == expected
    with pytest.raises(DataError, match="one for each row"):
        problem_of(inputs, labels.to_numpy(), series="trial")


@pytest.mark.parametrize("how", ["found", "column", "argument"])
def test_a_subject_stays_on_one_side_and_is_no_channel(problem_of, tmp_path, how):
    table = long_table().assign(subject=lambda rows: rows.trial.str[1:].astype(int) // 5)
    options = {"found": {}, "column": {"group": "subject"}, "argument": {"groups": table.subject}}[how]
    problem = problem_of(table, target="label", series="trial", **options)
    assert problem.codec.series.channels == ("x", "y")
    for parts in problem.folds:
        train, held = ({int(name[1:]) // 5 for name in part.origins} for part in parts)
        assert not train & held
    problem.save(tmp_path)
    assert problem_of(table, target="label", series="trial", saved=tmp_path, **options).shape == problem.shape


def test_series_numbers_may_begin_again_for_each_subject(problem_of):
    table = long_table().assign(subject=lambda rows: rows.trial.str[1:].astype(int) // 5)
    table["trial"] = table.trial.str[1:].astype(int) % 5
    with pytest.raises(DataError, match=r"more than once.*--series"):
        problem_of(table, target="label", series="trial")
    assert len(problem_of(table, target="label", series="trial", group="subject").train) == 30
    assert problem_of(table, target="label", series=["subject", "trial"]).train.origins[7] == "1/2"


@pytest.mark.parametrize(
    ("name", "steps"),
    [("when", lambda t: pd.Timestamp("2024-01-31") + pd.to_timedelta(t, "s")), ("k", lambda t: (4 * t).astype(int))],
)
def test_the_step_column_is_found_by_its_values(problem_of, name, steps):
    table = long_table()
    other = table.assign(**{name: steps(table.time)}).drop(columns="time").sample(frac=1, random_state=0)
    first, second = (problem_of(each, target="label", series="trial") for each in (table, other))
    assert second.codec.series.step == name and first.fingerprint == second.fingerprint


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {}, r"30 signals.*--series trial.*data\.kind to flat"),
        (lambda t: t, {"group": "trial"}, "--series trial"),
        (lambda t: t.assign(label=t.label.mask(t.index == 3, "down")), {"series": "trial"}, "'t00' has more than one"),
        (lambda t: t.assign(time=t.time.mask(t.index == 3)), {"series": "trial"}, "row 3, column 'time' has no value"),
        (lambda t: t.assign(code=(t.label == "up") * 1), {"series": "trial"}, "'code' has one value for each label"),
        (lambda t: t, {"series": "trail"}, "Did you mean 'trial'"),
        (lambda t: t.drop(columns=["x", "y"]), {"series": "trial"}, "no column of numbers"),
        (
            lambda t: t.melt(["trial", "time", "label"]).sort_values(["trial", "time"]),
            {"series": "trial"},
            "differ in 'variable'",
        ),
    ],
)
def test_doubts_and_mistakes_are_explained(problem_of, change, options, message):
    with pytest.raises(DataError, match=message):
        problem_of(change(long_table()), target="label", **options)


def test_ordinary_tables_are_still_learnt_row_by_row(problem_of):
    table = long_table()
    assert problem_of(table, target="label", kind="flat").kind == "flat"
    visits = table.rename(columns={"trial": "patient_id"})
    assert problem_of(visits[visits.time < 1], target="label").kind == "flat"
    assert problem_of(visits.drop(columns="time"), target="label").kind == "flat"
    assert problem_of(visits.assign(label=visits.x * 2 + visits.y), target="label").kind == "flat"


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("options", [{}, {"split": "time"}, {"split": "random"}, {"series": "log"}])
def test_windows_on_two_sides_are_a_window_apart(problem_of, seed, options):
    rng = np.random.default_rng(seed)
    window, table = int(rng.integers(2, 40)), recording(int(rng.integers(3000, 6000)), int(rng.integers(50, 200)))
    table["log"] = np.where(table.time < 1234, "first", "second")
    problem = problem_of(table, target="label", window=window, seed=seed, **options)
    assert problem.shape == (window, 2) and not problem.codec.padded
    for parts in problem.folds or [(problem.train, problem.validation)]:
        train, held = (everything(part)[..., 0].astype(int) for part in parts)
        assert np.abs(train[:, :1] - held[:, 0]).min() >= 2 * window or "series" in options
        assert not set(train.flat) & set(held.flat) and (np.diff(train) == 1).all()
        assert "series" not in options or not ((train[:, 0] < 1234) & (train[:, -1] >= 1234)).any()
        assert (parts[0].origins == train[:, window // 2]).all()
        assert (np.array(problem.codec.classes)[parts[0].labels] == table.label[parts[0].origins]).all()


@pytest.mark.parametrize("options", [{"series": "subject"}, {"group": "subject", "window": 45}, {"window": 45}])
def test_many_recordings_are_held_out_whole(problem_of, options):
    table = recording(6000).assign(subject=lambda rows: rows.time // 600)
    problem = problem_of(table.assign(time=table.time % 600), target="label", **options)
    assert problem.shape == (options.get("window", 50), 2)
    for parts in problem.folds:
        train, held = (everything(part)[..., 0] // 600 for part in parts)
        assert not set(train.flat) & set(held.flat) and not np.ptp(train, axis=1).any()


def test_each_row_gets_the_answer_of_the_window_around_it(problem_of):
    table = recording().assign(label=lambda rows: rows["at"] * 2.1)
    codec = problem_of(table, target="label", window=20).codec
    given = table[:333].sample(frac=1, random_state=0)
    header, *rows = predicted(codec, given, lambda x: x[:, 10, :1])
    numbers, times, centres = np.array(rows, float).T
    assert header == ["row", "time", "label"] and (numbers == np.arange(1, 334)).all() and (times == given.time).all()
    assert np.abs(centres - 0.5 - times.clip(10, 323)).max() <= 2.5
    with pytest.warns(DataWarning, match="shorter than the window"):
        assert len(predicted(codec, table[:5], lambda x: x[:, 10, :1])) == 6


def test_an_array_can_be_a_recording(problem_of):
    x, y = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) // 100 % 2
    x[50, 1] = np.nan
    problem = problem_of(x, y, x[:200] / 2, y[:200], window=20)
    assert problem.shape == (20, 3) and len(problem.test) == 19 and np.isfinite(everything(problem.train)).all()
    assert problem.codec.encode(x[100:120])[0] == pytest.approx(x[100:120])
    with pytest.raises(DataError, match=r"Lower data\.window"):
        problem_of(x, y, window=5000)
