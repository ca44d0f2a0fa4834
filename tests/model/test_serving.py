"""An export's predict.py answers as the package does, without it."""

import importlib.util
import io
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import keras
import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.errors import DataError
from deepswarm_tf.model.export import export
from deepswarm_tf.result import Result
from deepswarm_tf.settings.schema import DataSettings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
ODD_TEXT = '"""\\ {x} \'); raise SystemExit # é'
FRAME = pd.DataFrame(
    {
        "id": np.arange(90),
        ODD_TEXT: RNG.choice(["Zürich", "Oslo", "yes"], 90),
        "zip": RNG.choice(["02134", "10001", "00501"], 90),
        "area": np.where(RNG.random(90) < 0.1, np.nan, RNG.lognormal(4, 1.5, 90)),
        "rooms": RNG.integers(1, 9, 90),
        "lift": RNG.random(90) < 0.5,
        "sold": (pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 700, 90), "D")).strftime("%d/%m/%Y"),
        "waited": pd.to_timedelta(RNG.integers(0, 700, 90), "s"),
    }
)
ROWS = FRAME[:20].to_dict("records")
NAMES = np.array(["cat", "=señor", ODD_TEXT + "\nx"] * 30)
# Runs each script where only NumPy, the runtimes and the decoders can be imported.
ALONE = """
import pickle, runpy, sys, warnings
class OnlyWhatIsPromised:
    def find_spec(name, path, target=None):
        if name.split(".")[0] in "deepswarm_tf keras tensorflow pandas pydantic scipy sklearn pyarrow loky".split():
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, OnlyWhatIsPromised)
warnings.simplefilter("ignore")
answers = {}
for name, (path, inputs) in pickle.load(sys.stdin.buffer).items():
    script = runpy.run_path(path)
    answers[name] = [(script["predict"](each), script["predict_proba"](each)) for each in inputs]
pickle.dump(answers, sys.stdout.buffer)
"""


def imported(path):
    spec = importlib.util.spec_from_file_location("predict", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def exported(folder, *data, form="onnx", decision_weights=None, **options):
    """The script, and a `Result` of the same random model."""
    folder.mkdir()
    problem = prepare(Dataset(*data), DataSettings(split="random", **options), seed=0, cache=folder / "cache")
    codec = replace(problem.codec, labels=replace(problem.codec.labels, decision_weights=decision_weights))
    inputs, labels = problem.export_sample()
    keras.utils.set_random_seed(0)
    entry = keras.Input(codec.shape)
    flat = keras.layers.Flatten()(keras.ops.where(keras.ops.isnan(entry), -1.0, entry) if codec.padded else entry)
    activation = {"classification": "softmax", "multilabel": "sigmoid"}.get(problem.task)
    scaled = keras.layers.Rescaling(2 / float(np.nanstd(inputs)))(flat)
    result = object.__new__(Result)
    result.codec, result.model = codec, keras.Model(entry, keras.layers.Dense(problem.outputs, activation)(scaled))
    result.model.save(folder / "best.keras")
    with mock.patch("deepswarm_tf.model.export._latency_ms"):
        report = export(folder / "best.keras", form, folder / "out", codec, problem.metric, inputs, labels)
    return SimpleNamespace(script=report.script_path, result=result)


def photos(folder):
    for number in range(12):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(RNG.integers(0, 256, (9 + number, 20, 4), np.uint8))
        image = image.convert(["RGB", "RGBA", "L"][number % 3])
        image.save(folder / "ab"[number % 2] / f"{number}.{'png' if number % 3 else 'jpg'}")
    return sorted(map(str, folder.glob("*/*")))


def sounds(folder):
    folder.mkdir()
    for number in range(12):
        wave = RNG.uniform(-1, 1, (200 + 60 * number, 1 + number % 2))
        soundfile.write(folder / f"{number}.wav", wave, 11025 if number % 3 == 0 else 8000)
    return sorted(map(str, folder.iterdir()))


def long_table():
    lengths = RNG.integers(12, 20, 14)
    series = np.repeat(np.arange(14), lengths)
    time = [f"2024-01-{1 + step:02}" for length in lengths for step in range(length)]
    x, y = RNG.normal(size=(2, len(series)))
    table = pd.DataFrame({"clip": series, "time": time, "x": x, "y": y, "label": NAMES[series % 2]})
    table.loc[5, "x"] = np.nan
    return table.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """For each kind of data, an export and inputs in the forms that it takes."""
    root = tmp_path_factory.mktemp("serving")
    images, waves, steps = photos(root / "photos"), sounds(root / "sounds"), long_table()
    flat, pixels = RNG.normal([0, 0, 0, 1.7e9], size=(90, 4)), RNG.random((90, 8, 8))
    signals = [RNG.normal(size=(20 + number % 9, 2)) for number in range(90)]
    rows = [row | {"waited": row["waited"].to_pytimedelta()} for row in ROWS]
    FRAME.assign(waited=7).to_csv(root / "rows.csv", sep=";", decimal=",", index=False)
    np.save(root / "flat.npy", flat)
    listed, long_rows = [{"file": path} for path in waves], steps.to_dict("records")
    made = {
        "table": ((FRAME, NAMES), {"decision_weights": [1, 9, 3]}, [rows, rows[0], str(root / "rows.csv")]),
        "amounts": ((flat, 1.7e9 + flat[:, 0]), {}, [flat, flat[0].tolist(), root / "flat.npy"]),
        "several labels": ((pixels, RNG.random((90, 3)) < 0.5), {"form": "litert"}, [pixels, images]),
        "photos": ((root / "photos",), {"image_size": 8}, [images, images[0], root / "photos"]),
        "unequal": ((signals, NAMES), {}, [signals, signals[0], [np.ones((99, 2))]]),
        "sound": ((listed, NAMES[:12]), {"signal_length": 500}, [waves, listed, root / "sounds"]),
        "series": ((steps,), {"target": "label", "series": "clip"}, [long_rows]),
        "windows": ((steps,), {"target": "label", "series": "clip", "window": 6}, [long_rows]),
    }
    cases = {name: exported(root / name.title(), *data, **options) for name, (data, options, _) in made.items()}
    for name, case in cases.items():
        case.inputs = made[name][2]
    return cases


def test_every_kind_of_data_gets_the_packages_answers_without_it(cases):
    asked = pickle.dumps({name: (str(case.script), case.inputs) for name, case in cases.items()})
    done = subprocess.run([sys.executable, "-c", ALONE], input=asked, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for name, answers in pickle.loads(done.stdout).items():
        result = cases[name].result
        for inputs, (labels, probabilities) in zip(cases[name].inputs, answers, strict=True):
            np.testing.assert_allclose(probabilities, result.predict_proba(inputs), rtol=0, atol=1e-4, err_msg=name)
            if result.classes:
                np.testing.assert_array_equal(labels, np.asarray(result.predict(inputs)), err_msg=name)
            else:
                np.testing.assert_allclose(labels, result.predict(inputs), rtol=0, atol=1e-4)


def test_the_decision_rule_is_applied(cases):
    script = imported(cases["table"].script)
    probabilities = script.predict_proba(FRAME)
    assert sorted(set(NAMES)) == script.CLASSES
    assert ((probabilities * [1, 9, 3]).argmax(1) != probabilities.argmax(1)).any()
    assert script.predict(FRAME).tolist() == [script.CLASSES[at] for at in (probabilities * [1, 9, 3]).argmax(1)]


GAPS = st.sampled_from([None, np.nan, "", "NA", " n/a ", "?"])
NUMBERS = st.one_of(
    st.integers(-5, 10**6),
    st.floats(-1e9, 1e9),
    st.booleans(),
    st.sampled_from(["12", "1.5", "1,5", "1,234", "1.234", "1.234,5", "$ 3", "(4)", "7%", "1e3", "10:30", "x", "inf"]),
)
DATES = st.one_of(
    st.dates(date(1990, 1, 1), date(2050, 1, 1)),
    st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)),
    st.sampled_from(["2021-03-04", "03/04/2021", "04/23/21", "4 Mar 2021 1:30 PM", "2021-03-04T10:00+02:00", "soon"]),
)
CELLS = {
    ODD_TEXT: st.sampled_from(["zürich", "Zu\u0308rich ", "OSLO.", "Lima", True, 1]),
    "ZIP": st.sampled_from(["02134", 2134, 2134.0, "'00501", 10001, "10001.0"]),
    "area": NUMBERS,
    "rooms": NUMBERS,
    "lift": st.sampled_from([True, False, "Yes", "no", 0, 1.0]),
    "sold": DATES,
}
RECORDS = st.fixed_dictionaries(
    {name: cells | GAPS for name, cells in CELLS.items()},
    optional={"waited": st.sampled_from([timedelta(seconds=5), timedelta(days=1), None])},
)


@pytest.fixture(scope="module")
def table_script(cases):
    return imported(cases["table"].script)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(rows=st.lists(RECORDS, min_size=1, max_size=3))
def test_any_rows_are_encoded_or_refused_as_the_package_does(cases, table_script, rows):
    rows[0].setdefault("waited", None)
    table_script.PREDICTOR.run = lambda features: features
    try:
        expected = cases["table"].result.codec.encode(rows)
    except DataError as error:
        with pytest.raises(table_script.DataError) as refusal:
            table_script.predict_proba(rows)
        assert str(refusal.value) == str(error)
    else:
        np.testing.assert_array_equal(table_script.predict_proba(rows), expected)


def test_rows_are_matched_by_name_in_any_container(cases):
    script, turned = imported(cases["table"].script), FRAME.iloc[:3, ::-1]
    expected = script.predict_proba(ROWS[:3])
    for rows in (turned, turned.to_dict("list"), turned.to_records(index=False), iter(ROWS[:3]), FRAME[:3].to_numpy()):
        np.testing.assert_array_equal(script.predict_proba(rows), expected)
    np.testing.assert_allclose(script.predict_proba(turned.iloc[0]), expected[:1], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("table", [{"area": 1}], "has no column"),
        ("table", [], "empty"),
        ("table", {"area": [1, 2], "zip": [1]}, "do not form a table"),
        ("table", "nowhere.csv", "There is no file"),
        ("amounts", [[1, 2]], "shape 2, but the training examples have 4"),
        ("amounts", [1, 2, 3, np.nan], "NaN"),
        ("several labels", np.full((8, 8), 200), "Divide them by 255"),
        ("photos", ["nowhere.png"], "Cannot read nowhere.png"),
        ("photos", [{"file": "a.png"}], "paths in a list"),
        ("photos", [], "empty"),
    ],
)
def test_bad_input_is_explained(cases, name, rows, message):
    with pytest.raises(ValueError, match=message):
        imported(cases[name].script).predict(rows)


def test_unfamiliar_values_get_a_warning(cases):
    script = imported(cases["table"].script)
    with pytest.warns(script.DataWarning, match="'rooms' has 1 value far outside"):
        script.predict(ROWS[0] | {"rooms": 500})


@pytest.mark.parametrize("name", ["table", "photos"])
def test_the_command_writes_what_the_packages_does(cases, name):
    case, expected = cases[name], io.StringIO()
    case.result.write_predictions(case.inputs[2], expected)
    done = subprocess.run([sys.executable, case.script, case.inputs[2]], capture_output=True, check=True)
    found, expected = pd.read_csv(io.BytesIO(done.stdout)), pd.read_csv(io.StringIO(expected.getvalue()))
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_threads_may_share_a_litert_model(cases):
    script, pixels = imported(cases["several labels"].script), cases["several labels"].inputs[0]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(script.predict_proba, [pixels] * 16))
    np.testing.assert_array_equal(answers, [script.predict_proba(pixels)] * 16)


def test_a_script_refuses_another_model(cases, tmp_path):
    shutil.copy(cases["table"].script, tmp_path)
    with pytest.raises(ValueError, match="Keep the model in the folder"):
        imported(tmp_path / "predict.py").predict(ROWS)
    (tmp_path / "model.onnx").write_bytes(b"another")
    with pytest.raises(ValueError, match="not the model that this script was written for"):
        imported(tmp_path / "predict.py").predict(ROWS)


def test_a_script_holds_only_what_its_kind_of_data_takes(cases):
    for name, case in cases.items():
        text = case.script.read_text("utf-8")
        assert "import pandas" not in text and "from deepswarm_tf" not in text, name
        assert ("import soundfile" in text) == (name == "sound")
        assert ("from PIL" in text) == (name in ("photos", "several labels"))
    assert "zürich" not in cases["table"].script.read_text("utf-8").lower()
