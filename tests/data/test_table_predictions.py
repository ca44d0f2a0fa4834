import io

import numpy as np
import pandas as pd
import pytest

from deepswarm_tf.errors import DataWarning
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.predictions import write_predictions
from deepswarm_tf.sources import rows

pytestmark = pytest.mark.filterwarnings("error::deepswarm_tf.errors.DataWarning")

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": np.arange(100),
        "town": ["New York", "Oslo"] * 49 + ["Lima", "Rome"],
        "area": RNG.uniform(0, 10, 100),
        "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 700, 100), "D"),
        "y": RNG.normal(size=100),
    }
)


@pytest.fixture
def codec(problem_of):
    return Codec.from_plain(problem_of(FRAME, target="y", split="random").codec.to_plain())


def written(codec, path, text):
    path.write_text(text)
    write_predictions(codec, path, lambda x: x[:, :1] != 0, stream := io.StringIO())
    return stream.getvalue().splitlines()


def test_every_row_gets_its_output_beside_its_identifier(codec, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_BYTES", 100)
    text = "town,area,sold,ID\nOslo,1,,007\n,,,\n\nOslo,2,,=1+1\nOslo,3,,1e3\n,,,\nNew York,,,\n\n"
    assert written(codec, tmp_path / "new.csv", text) == [
        *("row,ID,y", "1,007,1.0", "2,,0.0", "3,'=1+1,1.0"),
        *("4,1e3,1.0", "5,,0.0", "6,,0.0"),
    ]


def test_a_blank_line_in_a_single_column_is_a_row(problem_of, tmp_path):
    codec = problem_of(FRAME[["area", "y"]], target="y").codec
    assert written(codec, tmp_path / "new.csv", "area\n1\n\n2\n\n") == ["row,y", "1,1.0", "2,0.0", "3,1.0"]
    np.testing.assert_array_equal(codec.encode(FRAME.area), codec.encode(FRAME))
    np.testing.assert_array_equal(codec.encode(FRAME.iloc[5]), codec.encode(FRAME)[5:6])


def test_a_group_or_ignored_identifier_is_written_too(problem_of, tmp_path):
    frame = FRAME[["id", "area", "y"]].assign(patient=np.arange(100) // 5)
    codec = problem_of(frame, target="y", group="patient", ignore="id").codec
    assert written(codec, tmp_path / "new.csv", "patient,area,id\nP1,1,9\n") == ["row,id,patient,y", "1,9,P1,1.0"]


def test_rows_are_matched_by_name_in_any_container(codec):
    turned, expected = FRAME.iloc[:2, ::-1], codec.encode(FRAME[:2])
    for both in (turned.to_dict("records"), turned.to_dict("list"), turned.to_records(index=False)):
        np.testing.assert_array_equal(codec.encode(both), expected)
    for one in (turned.iloc[0], turned.iloc[0].to_dict(), turned.to_records(index=False)[0]):
        np.testing.assert_array_equal(codec.encode(one), expected[:1])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("town", ["Lima", "Olso", "Olso"], "'town' has 2 values that training never saw, such as 'Olso'"),
        ("area", [11, 5, 400], "'area' has 1 value far outside the training range, such as '400'"),
        ("sold", ["2022-01-15", "2025-01-01", None], "'sold' has 1 value far from the training dates.*'2025-01-01'"),
    ],
)
def test_only_prediction_warns_of_unfamiliar_values(problem_of, name, values, message):
    new = FRAME[:3].assign(**{name: values})
    codec = problem_of(FRAME, None, new, target="y", split="random").codec
    with pytest.warns(DataWarning, match=message) as caught:
        codec.encode(new)
    assert len(caught) == 1


def test_a_codec_that_holds_its_levels_as_text_still_matches_them(codec):
    plain = codec.to_plain()
    plain["shape"] = plain["raw_shape"] = [3]
    plain["table"] = {
        "header": ["town", "zip"],
        "columns": [
            {"name": "town", "kind": "category", "levels": ["oslo"], "flag": True},
            {"name": "zip", "kind": "number", "centre": 2000.0, "spread": 134.0},
        ],
        "dropped": {},
        "decimal": None,
    }
    assert Codec.from_plain(plain).encode({"town": ["Oslo", "Bern"], "zip": ["02134"] * 2}).tolist() == [
        [1, 0, 1],
        [0, 1, 1],
    ]
