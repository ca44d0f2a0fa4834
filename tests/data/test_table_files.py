import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.sources import notation, textfile
from deepswarm_tf.sources.cells import Table, hash_rows

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "town": RNG.choice(["Zürich", "Köln", "Oslo"], 60),
        "zip": RNG.choice(["02134", "10001", "00501"], 60),
        "area": RNG.normal(5, 1, 60).round(3),
        "sold": pd.Timestamp("1990-01-01") + pd.to_timedelta(RNG.integers(0, 4, 60), "D"),
        "garden": RNG.random(60) > 0.5,
        "grade": RNG.choice(["low", "high"], 60),
    }
)
INPUTS = FRAME.drop(columns="grade")


def everything(part):
    return part.inputs(np.arange(len(part)))


def kinds(problem):
    return {column.name: column.kind for column in problem.codec.table.columns}


def save(frame, path, **options):
    writer = {".parquet": "to_parquet", ".feather": "to_feather", ".xlsx": "to_excel"}.get(path.suffix, "to_csv")
    getattr(frame, writer)(path, **({} if writer == "to_feather" else {"index": False}), **options)
    return path


@pytest.mark.parametrize("suffix", ["parquet", "feather", "xlsx", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "data"])
def test_every_format_gives_what_the_frame_gives(problem_of, tmp_path, suffix):
    path = save(FRAME, tmp_path / f"table.{suffix}")
    expected, problem = problem_of(FRAME, target="grade"), problem_of(path, target="grade")
    assert (problem.codec.table.columns, kinds(problem)["zip"]) == (expected.codec.table.columns, "category")
    np.testing.assert_array_equal(problem.codec.encode(path), everything(expected.train))
    if suffix != "data":
        path.write_bytes(path.read_bytes()[:200])
        with pytest.raises(DataError, match="cannot be read as"):
            problem_of(path, target="grade")


def test_other_libraries_tables_keep_their_declared_types(problem_of, tmp_path):
    polars = pytest.importorskip("polars")
    frame = FRAME.assign(shop=pd.Categorical(RNG.choice(["7", "18", "240"], 60)))
    expected = problem_of(frame, target="grade")
    for table in (pa.table(frame), polars.from_pandas(frame), polars.from_pandas(frame).lazy()):
        problem = problem_of(table, target="grade")
        assert (problem.codec, kinds(problem)["shop"]) == (expected.codec, "category")
        np.testing.assert_array_equal(problem.codec.encode(table), everything(expected.train))
    shops = pa.array(RNG.choice([7, 18, 240], 60)).dictionary_encode()
    parquet.write_table(pa.table({"shop": shops, "y": FRAME.area}), tmp_path / "shops.parquet")
    assert kinds(problem_of(tmp_path / "shops.parquet", target="y")) == {"shop": "category"}


def test_a_workbook_may_have_a_title_but_several_sheets_need_a_choice(problem_of, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        FRAME[:9].to_excel(book, sheet_name="Draft", index=False)
        pd.DataFrame([["Sales by town"]]).to_excel(book, sheet_name="Sales", index=False, header=False)
        FRAME.to_excel(book, sheet_name="Sales", index=False, startrow=2, startcol=1)
    with pytest.raises(DataError, match=r"Draft, Sales.*data\.sheet"):
        problem_of(path, target="garden")
    with pytest.raises(DataError, match="Did you mean 'Sales'"):
        problem_of(path, target="garden", sheet="Sale")
    problem = problem_of(path, target="garden", sheet="Sales")
    assert repr(problem.codec.classes) == "[False, True]"
    for book in (path, save(FRAME, tmp_path / "new.xlsx")):
        np.testing.assert_array_equal(problem.codec.encode(book), everything(problem_of(FRAME, target="garden").train))


def test_the_size_limit_holds_for_unpacked_text(problem_of, tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "LARGEST_BYTES", 10_000)
    (path := tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 5000))
    with pytest.raises(DataError, match="the limit for a CSV"):
        problem_of(path, target="y")
    with zipfile.ZipFile(path := tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", "x")
        archive.writestr("b.csv", "x")
    with pytest.raises(DataError, match=r"2 files\. Unpack"):
        problem_of(path, target="y")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_kept_for_prediction_and_does_not_garble_utf8(problem_of, tmp_path, encoding):
    path = save(FRAME, tmp_path / "table.csv", encoding=encoding)
    with pytest.raises(DataError, match=r"not UTF-8.*data\.encoding"):
        problem_of(path, target="grade")
    with pytest.raises(DataError, match="no text encoding"):
        problem_of(path, target="grade", encoding="western")
    codec = Codec.from_plain(problem_of(path, target="grade", encoding=encoding).codec.to_plain())
    for file in (path, save(INPUTS, tmp_path / "utf8.csv")):
        np.testing.assert_array_equal(codec.encode(file), everything(problem_of(FRAME, target="grade").train))


@pytest.mark.parametrize("names", [["area", "grade"], ["town", "grade"], ["area", "zip"], list(FRAME)])
def test_a_file_with_no_header_is_named_whatever_the_target(problem_of, tmp_path, names):
    path = save(FRAME[names], tmp_path / "table.data", header=False)
    for target in (None, "1", "grade", FRAME[names[-1]][0]):
        with pytest.raises(DataError, match=r"no header.*data\.header"):
            problem_of(path, target=target)
    problem = problem_of(path, target=str(len(names)), header=False)
    assert (len(problem.train), problem.codec.classes) == (60, sorted(set(FRAME[names[-1]])))


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [2019, 2020, 2021, 2022], [400.5, 402, 407, "kind"]])
def test_numbers_can_be_names(problem_of, tmp_path, names):
    frame = pd.DataFrame(RNG.normal(size=(60, 3))).assign(y=FRAME.grade).set_axis(names, axis=1)
    assert len(problem_of(save(frame, tmp_path / "table.csv"), target=str(names[-1])).train) == 60


def test_a_first_row_of_data_may_happen_to_count_the_columns(problem_of, tmp_path):
    (path := tmp_path / "table.csv").write_text("1,2\n2,2\n1,1\n3,1\n" * 5)
    with pytest.raises(DataError, match="no header"):
        problem_of(path, target="2")
    assert problem_of(path, target="2", header=True).codec.classes == [1, 2]


def test_a_model_of_a_headerless_file_predicts_for_one_like_it(problem_of, tmp_path):
    frame = FRAME[["grade", "town", "area", "zip", "garden"]]
    problem = problem_of(path := save(frame, tmp_path / "a.csv", header=False), target="1", header=False)
    codec, inputs = Codec.from_plain(problem.codec.to_plain()), frame.iloc[:, 1:]
    numbered = save(inputs.set_axis([2, 3, 4, 5], axis=1).iloc[:, ::-1], tmp_path / "numbered.csv")
    for file in (path, save(inputs, tmp_path / "b.csv", header=False), numbered):
        np.testing.assert_array_equal(codec.encode(file), everything(problem.train))
    with pytest.raises(DataError, match="seems to begin with a header"):
        codec.encode(save(inputs, tmp_path / "named.csv"))


@pytest.mark.parametrize("frame", [INPUTS, FRAME.assign(grade=None)])
def test_an_unlabelled_test_file_is_sent_to_predict(problem_of, tmp_path, frame):
    with pytest.raises(DataError, match=r"leave out --test.*predict RUN FILE"):
        problem_of(FRAME, target="grade", test=str(save(frame, tmp_path / "test.csv")))


def test_the_remedy_for_labels_saved_as_objects_works(problem_of, tmp_path):
    x, path = RNG.normal(size=(60, 3)), tmp_path / "data.npz"
    np.savez(path, x=x, y=FRAME.grade.to_numpy())
    with pytest.raises(DataError, match=r"'y' in .*numpy\.asarray\(labels, dtype=str\)"):
        problem_of(path)
    np.savez(path, x=x, y=np.asarray(FRAME.grade, dtype=str))
    assert problem_of(path).codec.classes == ["high", "low"]


@pytest.mark.parametrize("text", ["9999-12-31", "31/12/9999", "31 Dec 9999", "9999-12-31 00:00:00"])
def test_dates_that_stand_for_never(text):
    days = Table(pd.DataFrame({"ends": ["1970-01-02", text]})).days("ends")
    assert days.tolist() == [1, 2932896]


@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(st.lists(st.from_regex(r"[-+]?[015]{0,5}(\.[05]{0,4})?(e-?1)?|NA", fullmatch=True), min_size=1, max_size=3))
def test_reading_a_column_at_once_agrees_with_reading_each_cell(texts):
    point, comma = (np.array([notation.number(text, mark) for text in texts]) for mark in ("point", "comma"))
    if plain := notation.plain_numbers(np.array(texts, object)):
        np.testing.assert_array_equal(plain.values, point)
        assert plain.shows_point == (np.isnan(comma) & ~np.isnan(point)).any()
    else:
        assert np.isnan(point).any()


def test_row_digests_are_those_that_run_folders_hold():
    columns = [FRAME.area.to_numpy(), FRAME.town.str.lower().to_numpy(object), FRAME.zip.to_numpy(float)]
    expected = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)
    np.testing.assert_array_equal(hash_rows(columns), expected)
    for frame in (FRAME, FRAME.astype("category")):
        np.testing.assert_array_equal(Table(frame[["zip", "town", "area"]]).hashes(), expected)
