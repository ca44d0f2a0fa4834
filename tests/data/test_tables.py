import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepswarm_tf.errors import DataError, DataWarning
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.predictions import safe_cell, write_predictions
from deepswarm_tf.sources import notation

RNG = np.random.default_rng(0)
HOUSES = pd.DataFrame(
    {
        "id": np.arange(1000, 1060),
        "town": RNG.choice(["Zürich", "New York", "Oslo"], 60),
        "area": RNG.normal(2000, 900, 60).round(2),
        "rooms": np.where(np.arange(60) % 9 == 4, np.nan, RNG.integers(1, 6, 60)),
        "sold": pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 700, 60), "D"),
        "garden": RNG.random(60) > 0.5,
        "country": "here",
        "price": RNG.integers(100_000, 900_000, 60),
    }
)
CLEAN = HOUSES.to_csv(index=False)


def everything(part):
    return part.inputs(np.arange(len(part)))


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": HOUSES.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "tabs": HOUSES.to_csv(index=False, sep="\t", na_rep="n/a"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Sales, by town\nExported,2024-03-01\n\n" + CLEAN,
    "padded title and empty rows": "Sales,,,,,,,\n" + CLEAN.replace("\n", "\n,,,,,,,\n", 3) + "\n\n",
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "total": CLEAN + "Total,,,,,,,123456789\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other order": HOUSES.iloc[:, ::-1].to_csv(index=False),
    "index": HOUSES.to_csv(),
    "american": HOUSES.assign(price=HOUSES.price.map("${:,}".format), area=HOUSES.area.map("{:,}".format)).to_csv(
        index=False, date_format="%m/%d/%Y"
    ),
    "words": HOUSES.replace({"garden": {True: "Yes", False: "No"}}).to_csv(index=False, date_format="%d %b %Y"),
    "row without a target": CLEAN + "2000,Oslo,1.5,1,2023-05-05,True,here,\n",
}


@pytest.mark.filterwarnings("ignore:Left out line")
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_what_the_frame_gives(problem_of, saved, form):
    expected, problem = problem_of(HOUSES, target="price"), problem_of(saved(FORMS[form]), target="price")
    np.testing.assert_array_equal(everything(problem.train), everything(expected.train))
    np.testing.assert_array_equal(problem.train.labels[:, 0], HOUSES.price)
    np.testing.assert_array_equal(problem.folds[0][1].labels, expected.folds[0][1].labels)
    encoded = expected.codec.encode(saved(FORMS[form]))
    if "empty rows" in form:  # to predict for, they are inputs
        encoded = np.delete(encoded, [0, 2, 4], axis=0)
    np.testing.assert_array_equal(encoded[:60], everything(expected.train))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("price", "prize"), "no column 'price'. Did you mean 'prize'"),
        (CLEAN.split("\n", 1)[1], "no header"),
        (CLEAN.replace("rooms", "area"), "more than one column named 'area'"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN + "1,Oslo,about 90,1,2023-05-05,True,here,5\n", "line 62, column 'area': 'about 90' is not a number"),
        (CLEAN + "1,Oslo,90,1,2023-02-31,True,here,5\n", "line 62, column 'sold': '2023-02-31' is not a date"),
        (CLEAN + "1,Oslo,90,5,1,2023-05-05,True,here,5\n", "line 62, has 9 cells"),
        (CLEAN.replace("1003,", '1003,"'), "line 5.*quotation mark"),
        ("a;price\n" + "".join(f"1.{n}00;{n}\n" for n in range(9)), "could be 1 or 1000.*data.decimal"),
        ("day,price\n" + "".join(f"0{n}/02/2024,{n}.5\n" for n in range(1, 9)), "01/02/2024.*data.day_first"),
        (HOUSES.assign(area=HOUSES.area.map("{} m²".format)).to_csv(), "'area' holds numbers with a unit"),
        ("took,price\n" + "1:02:03,1\n59:30,2\n" * 4, "line 3, column 'took': '59:30' could be minutes"),
        ("a,price\n", "no rows"),
        ("", "no rows"),
    ],
    ids=range(14),
)
def test_a_doubtful_or_damaged_file_is_explained(problem_of, saved, text, message):
    with pytest.raises(DataError, match=message):
        problem_of(saved(text), target="price")


def test_a_narrow_table_keeps_its_header_and_last_row(problem_of, saved):
    text = ",y,at\n" + "".join(f"{n},{['product', 'sum'][n % 2]},{n}:30\n" for n in range(12))
    problem = problem_of(saved(text), target="y")
    assert (len(problem.train), problem.codec.table.columns[0].centre) == (12, 6)
    problem = problem_of(
        saved("y,month\n" + "".join(f"{['a', 'sum'][n % 2]},20{n}-03\n" for n in range(10, 22))), target="y"
    )
    assert (len(problem.train), problem.codec.table.columns[0].kind) == (12, "date")


def test_settings_settle_what_a_file_leaves_open(problem_of, saved):
    path = saved("day;price\n" + "".join(f"0{n}/02/2024;{n}.250\n" for n in range(1, 9)))
    problem = problem_of(path, target="price", decimal="comma", day_first=True, task="regression")
    assert problem.train.labels[0] == 1250
    np.testing.assert_array_equal(problem.codec.encode({"day": "2024-02-01"}), everything(problem.train)[:1])


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.integers(-(10**11), 10**11), st.sampled_from(["", ",", " ", "'"]), st.sampled_from(["{}", "${}", "{} €"]))
def test_numbers_survive_any_notation(cents, thousands, dress):
    text = dress.format(f"{cents / 100:,.2f}".replace(",", thousands))
    assert notation.number(text, "point") == cents / 100
    assert notation.number(text.translate(str.maketrans(".,", ",.")), "comma") == cents / 100


def test_identifiers_and_constants_are_dropped_but_measurements_are_not(problem_of):
    frame = HOUSES.assign(
        name=[f"house {n}" for n in range(60)],
        counter=RNG.permutation(60),
        ownerId=np.arange(60) // 2 * 77,
        value=RNG.integers(10**6, 10**7, 60),
    )
    for table in (frame, pd.concat([frame, frame])):
        dropped = problem_of(table, target="price", task="regression").codec.table.dropped
        assert set(dropped) == {"id", "name", "counter", "ownerId", "country"}
    assert "counter" not in problem_of(frame, target="price", keep="counter").codec.table.dropped


def test_labels_left_in_the_frame_are_not_learnt_from(problem_of):
    assert problem_of(HOUSES, HOUSES.price).codec == problem_of(HOUSES, target="price").codec


@pytest.mark.parametrize(
    ("names", "dtype"),
    [
        ("price", None),
        ("area", "float32"),
        ("area", object),
        ("town", None),
        ("garden", None),
        (["area", "price"], None),
    ],
)
def test_nor_are_labels_that_have_lost_their_name(problem_of, names, dtype):
    labels = HOUSES[names].to_numpy(dtype)
    assert set(problem_of(HOUSES, labels).codec.table.dropped) == {"id", "country", *np.atleast_1d(names)}
    assert set(problem_of(HOUSES, labels[::-1]).codec.table.dropped) == {"id", "country"}


@pytest.mark.parametrize("recoded", [HOUSES.town.map(len), HOUSES.town.str[:2], pd.get_dummies(HOUSES.town)])
def test_the_labels_in_other_words_stop_the_run(problem_of, recoded):
    with pytest.raises(DataError, match=r"'town' has one value for each label.*data\.ignore.*data\.keep"):
        problem_of(HOUSES, recoded.to_numpy())
    for setting, is_used in (("keep", True), ("ignore", False)):
        columns = problem_of(HOUSES, recoded.to_numpy(), **{setting: "town"}).codec.table.columns
        assert ("town" in [column.name for column in columns]) == is_used


def test_so_does_a_twin_of_the_target_unless_it_differs_or_could_be_chance(problem_of):
    twins = HOUSES.assign(paved=np.where(HOUSES.garden, "lawn", "stone"))
    with pytest.raises(DataError, match="'paved' has one value for each label"):
        problem_of(twins, target="garden")
    many = pd.concat([twins] * 3, ignore_index=True).assign(area=np.arange(180) / 7)
    many.loc[179, "garden"] ^= True
    for table in (many, twins[:24]):
        assert "paved" in [column.name for column in problem_of(table, target="garden").codec.table.columns]


@pytest.mark.parametrize("name", ["area", "garden"])
def test_the_labels_among_the_columns_of_an_array_stop_the_run(problem_of, name):
    x, y = HOUSES[["price", name]].to_numpy(float), HOUSES[name].to_numpy()
    with pytest.raises(DataError, match=r"same as the labels.*numpy\.delete\(x, 1, axis=1\)"):
        problem_of(x, y)
    assert problem_of(x, y[::-1]).shape == (2,)


def test_clock_times_may_leave_out_the_seconds(problem_of, saved):
    problem = problem_of(saved("at,y\n" + "".join(f"{n}:30{':00' * (n < 9)},{n % 2}\n" for n in range(24))), target="y")
    assert problem.codec.table.columns[0].centre == 12


def test_copies_under_another_identifier_stay_together(problem_of):
    twice = pd.concat([HOUSES, HOUSES]).assign(id=np.arange(120))
    for train, held in problem_of(twice, target="price", task="regression").folds:
        assert not set(train.labels[:, 0]) & set(held.labels[:, 0])


def test_group_weight_and_ignored_columns_are_not_features(problem_of):
    problem = problem_of(HOUSES, target="price", group="town", weight="id", ignore=["sold", "Area"])
    assert [column.name for column in problem.codec.table.columns] == ["garden", "rooms"]
    assert [HOUSES.town[held].nunique() for _, held in problem.split.folds] == [1, 1, 1]
    np.testing.assert_allclose(problem.train.weights, HOUSES.id / HOUSES.id.mean(), rtol=1e-6)


def test_only_training_rows_shape_the_encoding(problem_of):
    changed = HOUSES.copy()
    changed.loc[48:, ["area", "town"]] = [1e9, "Lima"]
    first, second = (
        problem_of(frame, None, frame, target="price", split="time", validation_split=0.2)
        for frame in (HOUSES, changed)
    )
    assert first.codec == second.codec


def test_outliers_and_long_tails_are_tamed_in_order(problem_of):
    tail, spike = np.sort(RNG.lognormal(0, 2, 500)), np.sort(np.r_[RNG.normal(size=499), 1e4])
    x = everything(problem_of(pd.DataFrame({"spike": spike, "tail": tail}), RNG.normal(size=500)).train)
    assert (np.diff(x, axis=0) >= 0).all() and x.max() < 14
    assert abs(x[:, 1].mean() - np.median(x[:, 1])) < 0.2


def test_many_categories_are_capped(problem_of):
    problem = problem_of(pd.DataFrame({"street": [f"s{n % 200}" for n in range(1000)]}), RNG.normal(size=1000))
    assert problem.shape == (65 + 3,)
    with pytest.warns(DataWarning, match="never saw"):
        assert problem.codec.encode({"street": "unseen"})[0].tolist() == [0] * 64 + [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["cat", "Cat ", "cat", "cat.", "ｃａｔ", "dog"], ["cat", "dog"]),
        (["007", "010"], ["007", "010"]),
        (["1", "2.0"], [1, 2]),
        (["EU", "NA"], ["EU", "NA"]),
        (["None", "mild", "NA"], ["None", "mild"]),
        (["+", "-"], ["+", "-"]),
    ],
)
def test_labels_in_a_file_stay_the_users_own(problem_of, saved, written, classes):
    text = "x,label\n" + "".join(f"{n}.5,{label}\n" for n, label in enumerate(written * 6))
    assert problem_of(saved(text), target="label").codec.classes == classes


def test_several_targets_and_signals_in_columns(problem_of, saved):
    frame = pd.DataFrame(RNG.normal(size=(40, 50)).cumsum(axis=1)).assign(a=["yes", "no"] * 20, b=[0, 0, 1, 1] * 10)
    problem = problem_of(saved(frame.to_csv(index=False)), target=["a", "b"])
    assert (problem.kind, problem.task, problem.codec.classes) == ("signal", "multilabel", ["a", "b"])
    np.testing.assert_allclose(everything(problem.train)[..., 0], frame.iloc[:, :50], rtol=1e-6)


def test_predict_takes_any_table_with_the_columns(problem_of, saved, tmp_path):
    problem = problem_of(saved(CLEAN), target="price")
    problem.save(tmp_path)
    codec, expected = Codec.load(tmp_path), everything(problem.train)
    np.testing.assert_array_equal(codec.encode(saved(FORMS["american"])), expected)
    inputs = HOUSES.drop(columns=["price", "id"]).iloc[:, ::-1]
    np.testing.assert_array_equal(codec.encode(inputs), expected)
    np.testing.assert_array_equal(codec.encode(saved(inputs[:1].to_csv(index=False))), expected[:1])
    with pytest.warns(DataWarning, match="Lima"):
        assert np.isfinite(codec.encode(inputs.assign(town="Lima", area=None, sold=None))).all()
    with pytest.raises(DataError, match="no column 'area'"):
        codec.encode(inputs.drop(columns="area"))
    stream = io.StringIO()
    write_predictions(codec, inputs[:2], lambda x: np.full((len(x), 1), -1.5), stream)
    assert stream.getvalue() == "row,price\n1,-1.5\n2,-1.5\n"


def test_text_cannot_act_as_a_formula(problem_of):
    assert [safe_cell(text) for text in ("=1+1", " @x", "-cmd", "\tx", "-1.5", "a=b", -2)] == [
        *("'=1+1", "' @x", "'-cmd", "'\tx"),
        *("-1.5", "a=b", -2),
    ]
    x, stream = RNG.normal(size=(10, 2)), io.StringIO()
    write_predictions(problem_of(x, ["=A1", "b"] * 5).codec, x[0], lambda x: np.array([[1, 0]]), stream)
    assert stream.getvalue() == "row,label,probability_=A1,probability_b\n1,'=A1,1.0,0.0\n"


def test_origins_count_the_rows_that_were_left_out(problem_of):
    table = pd.DataFrame({"x": np.arange(40) ** 1.5, "y": ["a", "b", None, "a"] * 10})
    problem = problem_of(table, target="y")
    assert problem.origin_kind == "row" and problem.train.origins.tolist() == [n for n in range(40) if n % 4 != 2]
    assert sorted(np.concatenate([held.origins for _, held in problem.folds])) == problem.train.origins.tolist()
