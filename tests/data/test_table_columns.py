import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.fit_columns import is_identifier
from deepswarm_tf.sources.cells import Table

RNG = np.random.default_rng(0)
ROWS = np.arange(240)
BASE = pd.DataFrame({"x": RNG.normal(size=240), "y": RNG.choice(["p", "q"], 240)})


def kinds(problem):
    return {column.name: column.kind for column in problem.codec.table.columns}


def as_file(frame, path):
    frame.to_csv(path, index=False)
    return path


def test_declared_types_and_leading_zeros_make_categories(problem_of, tmp_path):
    frame = BASE.assign(
        shop=pd.Categorical(RNG.choice([7, 18, 3020], 240)),
        size=pd.Categorical(RNG.choice([*map(str, range(20)), "20+"], 240)),
        open=pd.array(RNG.choice([True, False, None], 240), "boolean"),
        zip=RNG.choice(["02134", "00501", "90876"], 240),
        share=RNG.choice(["0", "0.5", "10"], 240),
    )
    problem = problem_of(frame, target="y")
    assert [name for name, kind in kinds(problem).items() if kind == "number"] == ["share", "x"]
    assert kinds(problem_of(as_file(frame.drop(columns="size"), tmp_path / "a.csv"), target="y"))["zip"] == "category"
    for retyped in (frame.astype({"zip": int, "shop": float, "open": float}), frame.astype({"zip": float})):
        for inputs in (retyped, as_file(retyped, tmp_path / "b.csv")):
            np.testing.assert_array_equal(problem.codec.encode(inputs), problem.codec.encode(frame))


def test_a_categorical_target_is_classified(problem_of):
    labels = pd.Categorical(ROWS % 120 * 7)
    for problem in (problem_of(BASE.assign(y=labels), target="y"), problem_of(BASE[["x"]].to_numpy(), labels)):
        assert (problem.task, problem.codec.classes[:2]) == ("classification", [0, 7])


@pytest.mark.parametrize(
    "labels",
    [
        pd.array(["0", "1", "2"], "string"),
        np.array(["1.1", "1.10", "2"], object),
        pd.Categorical(["1", "2", "3"]),
        pd.array([False, True], "boolean"),
        np.array([False, True], object),
    ],
)
def test_a_frames_labels_come_back_as_given(problem_of, labels):
    problem = problem_of(BASE.assign(y=labels[ROWS % len(labels)]), target="y")
    assert repr(problem.codec.decode(np.eye(len(labels))).tolist()) == repr(labels.tolist())


def test_a_files_labels_are_text_where_numbers_would_merge_them(problem_of, tmp_path):
    train = as_file(BASE.assign(y=["1.1", "1.10", "1.2"] * 80), tmp_path / "train.csv")
    test = as_file(BASE[:4].assign(x=[0.5, 1.5, 2.5, 3.5], y="1.10"), tmp_path / "test.csv")
    problem = problem_of(train, target="y", test=str(test))
    assert (problem.codec.classes, problem.test.labels.tolist()) == (["1.1", "1.10", "1.2"], [1] * 4)
    prices = BASE.assign(y=["1.1", "1.10", *(f"{price:.2f}" for price in RNG.uniform(0, 99, 238))])
    assert problem_of(prices, target="y").task == problem_of(as_file(prices, train), target="y").task == "regression"


@pytest.mark.parametrize("other", [("<=50K.", ">50K."), ("<=50k", ">50k")])
@pytest.mark.parametrize("swap", [False, True])
def test_labels_are_spelt_alike_between_files(problem_of, tmp_path, other, swap):
    first, second = (other, ("<=50K", ">50K")) if swap else (("<=50K", ">50K"), other)
    train = as_file(BASE[:200].assign(y=first * 100), tmp_path / "train.csv")
    held = as_file(BASE[200:].assign(y=second * 20), tmp_path / "held.csv")
    assert problem_of(train, target="y", test=str(held)).test.labels.tolist() == [0, 1] * 20
    problem = problem_of(train, target="y", validation_data=held)
    assert (problem.codec.classes, problem.validation.labels.tolist()) == (list(first), [0, 1] * 20)


def test_a_long_number_is_an_amount_if_its_name_or_the_labels_say_so(problem_of):
    price, deciding, code = RNG.integers(10**8, 10**9, (3, 240))
    frame = BASE.assign(price_cents=price, v=deciding, w=code, y=deciding > 5e8)
    assert problem_of(frame, target="y").codec.table.dropped == {"w": "identifier"}


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("patient", ROWS % 6, True),
        ("SubjectNo", ROWS % 8, True),
        ("speaker", np.array(["ann", "bo", "cy", "di", "ed"])[ROWS % 5], True),
        ("sensor_unit", [f"u{n % 8}" for n in ROWS], True),
        ("series_id", ROWS // 24, True),
        ("userid", ROWS % 40 * 13, True),
        ("ticket", [f"T-{n}" for n in ROWS], True),
        ("who", [f"p{n % 3}@example.org" for n in ROWS], True),
        ("reach", [f"(555) 010-{n % 9:04}" for n in ROWS], True),
        ("reach", [f"+4915100000{n % 9}" for n in ROWS], True),
        ("Phone", 5550100000 + ROWS % 9, True),
        ("phone", ["yes", "no"] * 120, False),
        ("shop_id", ROWS % 6, False),
        ("ROLE_ID", ROWS % 60 * 13, False),
        ("device", ["phone", "tablet", "laptop", "watch", "tv"] * 48, False),
        ("engine", 1000 + ROWS % 8 * 200, False),
        ("sensor", RNG.normal(500, 15, 240).round(), False),
        ("unit", ROWS % 8, True),
        ("sensor_2", ROWS % 30, False),
        ("per_person", ROWS % 9, False),
        ("subject", [f"about the order of week {n}" for n in ROWS], False),
        ("patient_id", 7, False),
    ],
)
def test_identifiers_are_known_by_name_or_content(problem_of, name, values, expected):
    frame = BASE.assign(**{name: values})
    assert is_identifier(Table(frame, hidden=(name,)), name) == expected
    assert (problem_of(frame, target="y").codec.table.dropped.get(name) == "identifier") == expected
    if expected:
        assert name in kinds(problem_of(frame, target="y", keep=name))


def test_a_code_that_fixes_the_label_is_an_identifier_but_an_amount_is_not(problem_of):
    batch = ROWS // 6
    ill = RNG.integers(0, 2, 40)[batch]
    for values in (batch * 3, [f"b{n}" for n in batch]):
        frame = BASE.assign(batch=values, y=ill)
        assert problem_of(frame, target="y").codec.table.dropped == {"batch": "identifier"}
        assert not problem_of(frame.drop(columns="x"), target="y").codec.table.dropped
        assert not problem_of(frame.assign(y=BASE.y), target="y").codec.table.dropped
    assert not problem_of(BASE.assign(age=batch + 20, y=batch // 10 % 2), target="y").codec.table.dropped


def test_no_cell_is_saved_with_the_codec_or_the_notes(problem_of):
    frame = BASE.assign(
        town=["Secretville", "Hiddenton"] * 119 + ["Rareham", "Lonely"], who=[f"p{n % 60}@example.org" for n in ROWS]
    ).set_axis([f"Private {n}" for n in ROWS])
    frame.loc["Private 3", "y"] = None
    problem = problem_of(frame, target="y")
    saved = (json.dumps(problem.codec.to_plain()) + str(problem.notes)).lower()
    assert not [word for word in ("secretville", "rareham", "@", "private") if word in saved]
    assert problem.codec.table.columns[0].levels[1] == hashlib.sha256(b"secretville").hexdigest()[:12]


def test_a_signal_with_a_large_offset_keeps_its_shape(problem_of):
    waves = RNG.normal(size=(60, 40)).cumsum(axis=1)
    problem = problem_of(pd.DataFrame(1.7e9 + waves), ROWS[:60] % 2)
    encoded = problem.codec.encode(pd.DataFrame(1.7e9 + waves))[..., 0]
    np.testing.assert_allclose(encoded - encoded[0, 0], waves - waves[0, 0], atol=1e-4)


def test_a_large_offset_does_not_make_columns_the_same_as_the_labels(problem_of):
    x = 1.7e9 + RNG.normal(0, 20, (240, 3))
    assert problem_of(x[:, :2], x[:, 2]).shape == (2,)
    assert problem_of(pd.DataFrame(x), x[:, 2]).codec.table.dropped == {"2": "the same as the labels"}
    with pytest.raises(DataError, match=r"Column 2 .* same as the labels"):
        problem_of(x, x[:, 2])


def test_the_columns_are_listed_no_more_often_in_a_wider_table(problem_of, monkeypatch):
    calls, inputs = [], Table.inputs.fget
    monkeypatch.setattr(Table, "inputs", property(lambda table: calls.append(table.frame.shape[1]) or inputs(table)))
    for width in (10, 200):
        frame = pd.DataFrame(RNG.integers(0, 10**6, (30, width)))
        problem_of(frame, ROWS[:30] % 2).codec.encode(frame)
    assert calls.count(200) == calls.count(10) > 0
