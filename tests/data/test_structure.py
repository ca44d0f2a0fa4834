"""By default, the rows that validate are like those that the model will meet: new subjects and later days."""

import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.errors import DataError


def pairs(problem):
    return problem.split.folds or [(problem.split.train, problem.split.validation)]


def assert_apart(problem, values):
    for train, held in pairs(problem):
        assert not set(np.asarray(values)[train]) & set(np.asarray(values)[held])


def assert_later(problem, values):
    for train, held in pairs(problem):
        assert np.asarray(values)[train].max() < np.asarray(values)[held].min()


def visits(patients=100, each=10):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(patients * each, 3)), columns=list("abc"))
    return frame.assign(ill=np.repeat(rng.integers(0, 2, patients), each)), np.repeat(np.arange(patients), each)


def walk(days=1000, each=1):
    rng = np.random.default_rng(0)
    dates = np.repeat(pd.date_range("2020-01-01", periods=days), each)
    prices = np.repeat(rng.normal(size=days).cumsum(), each) + rng.normal(size=days * each) / 10
    return pd.DataFrame({"date": dates, "x": rng.normal(size=days * each), "price": prices})


@pytest.mark.parametrize("patients", [20, 100])
@pytest.mark.parametrize("name", ["patient_id", "PatientID", "subject", "customer"])
@pytest.mark.parametrize("spell", [lambda ids: ids, lambda ids: [f"P{number:03}" for number in ids]])
def test_a_repeated_identifier_stays_on_one_side(problem_of, patients, name, spell):
    frame, ids = visits(patients)
    order = np.random.default_rng(1).permutation(len(ids))
    problem = problem_of(frame.assign(**{name: spell(ids)}).iloc[order], target="ill")
    assert_apart(problem, ids[order])
    assert f"each '{name}' on one side" in problem.describe()[3]


def test_an_identifier_counts_when_ignored_or_in_the_index_but_not_when_the_split_is_random(problem_of):
    frame, ids = visits()
    frame["patient_id"] = ids
    assert_apart(problem_of(frame, target="ill", ignore="patient_id"), ids)
    assert_apart(problem_of(frame.set_index("patient_id"), target="ill"), ids)
    assert_apart(problem_of(frame.drop(columns="ill"), frame["ill"].to_numpy()), ids)
    split = problem_of(frame, target="ill", split="random").split
    assert set(ids[split.train]) & set(ids[split.validation])


def test_nested_identifiers_both_stay_whole_and_crossed_ones_go_by_the_labels(problem_of):
    frame, ids = visits()
    assert_apart(problem_of(frame.assign(patient_id=ids, visit_id=np.arange(1000) // 2), target="ill"), ids)
    items = np.random.default_rng(0).integers(0, 50, 1000)
    crossed = frame.assign(user_id=ids, item_id=items)
    assert_apart(problem_of(crossed, target="ill"), ids)
    with pytest.raises(DataError, match=r"'item_id' and 'user_id'.*--group"):
        problem_of(crossed.assign(ill=ids % 7 + items % 7 + frame["a"]), target="ill")


@pytest.mark.parametrize("days", [300, 1000])
@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_the_latest_days_validate_whatever_the_order(problem_of, tmp_path, days, order):
    frame = walk(days, each=2)
    frame = {"rising": frame, "falling": frame[::-1], "shuffled": frame.sample(frac=1, random_state=0)}[order]
    frame.to_csv(tmp_path / "prices.csv", index=False, date_format="%d %b %Y")
    for data in (frame, tmp_path / "prices.csv", frame.set_index("date"), frame.set_index(frame["date"].to_numpy())):
        assert_later(problem_of(data, target="price"), frame["date"])
    assert_later(problem_of(frame, target="price", ignore="date"), frame["date"])


@pytest.mark.parametrize("name", ["timestamp", "year"])
def test_numbers_can_be_times(problem_of, name):
    frame = walk()[::-1]
    times = frame["date"].astype("datetime64[s]").astype(int) if name == "timestamp" else 1950 + frame.index // 20
    assert_later(problem_of(frame.drop(columns="date").assign(**{name: times}), target="price"), times)


def test_a_birth_date_or_a_cycle_is_not_when_a_row_happened(problem_of):
    frame = walk().rename(columns={"date": "date_of_birth"}).assign(month=np.arange(1000) % 12)
    assert "(stratified)" in problem_of(frame, target="price").describe()[3]


def test_time_order_asked_for_follows_a_falling_date_or_a_named_column(problem_of):
    frame = walk()[::-1].assign(batch=np.random.default_rng(0).permutation(1000) // 10)
    assert_later(problem_of(frame, target="price", split="time"), frame["date"])
    assert_later(problem_of(frame, target="price", date="batch"), frame["batch"])


def test_subjects_and_dates_together(problem_of):
    frame, rng = walk(200, each=30), np.random.default_rng(0)
    users, orders = np.arange(6000) % 30, np.arange(6000) // 45
    problem = problem_of(frame.assign(order_id=orders), target="price")  # each is brief, so both can hold
    assert_later(problem, orders)
    frame["user_id"], of_user, noise = users, 5 * rng.normal(size=30)[users], rng.normal(size=6000)
    assert_later(problem_of(frame, target="price"), frame["date"])
    assert_apart(problem_of(frame.assign(price=of_user + 5 * noise), target="price"), users)
    with pytest.raises(DataError, match=r"--group.*data\.date"):
        problem_of(frame.assign(price=frame["price"] + of_user), target="price")


def test_classes_collected_one_after_another_are_asked_about(problem_of):
    frame = walk().assign(price=["cat"] * 500 + ["dog"] * 500)
    with pytest.raises(DataError, match=r"only one class.*data\.split"):
        problem_of(frame, target="price")


@pytest.mark.parametrize("form", ["array", "table"])
def test_copies_among_the_test_examples_are_counted_and_left_out(problem_of, form):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1200, 4)), rng.integers(0, 2, 1200)

    def given(rows, first_id):
        table = pd.DataFrame(x[rows], columns=list("abcd"))
        return x[rows].astype("f4") if form == "array" else table.assign(id=first_id + table.index)

    problem = problem_of(given(slice(1000), 0), y[:1000], given(slice(700, None), 5000), y[700:])
    assert (problem.test_copies, problem.test.labels.tolist()) == (300, y[1000:].tolist())
    assert "300 test examples left out as copies" in problem.describe()[-1]
    assert problem_of(given(slice(1000), 0), y[:1000], given(slice(300), 5000), y[:300]).test is None
