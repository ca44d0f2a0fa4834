"""mistakes.csv, and the report's gallery of it."""

import csv
import wave
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
from fakes import FakeBackend, fake_search, images
from PIL import Image
from report.pages import MARKUP, Page

from deepswarm_tf import Dataset
from deepswarm_tf.storage.tables import csv_bytes

X = np.random.default_rng(0).normal(size=(60, 4))
HEADINGS = ["file", "data", "label", "predicted", "probability"]


class Answers(FakeBackend):
    """Delivers the right outputs, but for the rows of X that are given others."""

    def __init__(self, others, decision_weights=None):
        super().__init__()
        self.others, self.decision_weights = others, decision_weights

    def deliver(self, order):
        delivery, parts = super().deliver(order), self.problem.held_out(order.validation_rows)
        labels = np.concatenate([part.labels for part in parts])
        inputs = np.concatenate([part.inputs(np.arange(len(part))) for part in parts])
        outputs = np.eye(self.problem.outputs, dtype=np.float32)[labels] if labels.ndim == 1 else labels
        for row, other in self.others.items():
            outputs[np.isclose(inputs, X[row]).all(axis=1)] = other - self.problem.codec.labels.in_units(np.zeros(1))
        return replace(delivery, outputs=outputs, decision_weights=self.decision_weights)


def lines(record):
    with (record.folder / "mistakes.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def search(folder, labels, others, **arguments):
    return fake_search(folder, X, labels, Answers(others, **arguments), trials=1)


def test_wrong_classes_come_surest_first_in_the_users_words_and_stay_text(tmp_path):
    others = {0: [0.1, 0.6, 0.3], 4: [0.9, 0.1, 0], 5: [0.3, 0.3, 0.4], 7: [0.9, 0, 0.1]}
    record = search(tmp_path, np.array(["=1+1", "cat", "dög"] * 20), others)
    assert lines(record) == [
        ["row", *HEADINGS[1:]],
        ["8", "training", "cat", "'=1+1", "0.9"],
        ["5", "training", "cat", "'=1+1", "0.9"],
        ["1", "training", "'=1+1", "cat", "0.6"],
    ]
    assert "8cat=1+1\n90.0%" in Page(record).sections["mistakes"]


def test_the_prediction_follows_the_decision_weights(tmp_path):
    record = search(tmp_path, np.arange(60) % 2, {0: [0.7, 0.3], 1: [0.7, 0.3]}, decision_weights=[1, 5])
    assert lines(record)[1:] == [["1", "training", "0", "1", "0.3"]]


def test_a_row_with_wrong_labels_names_the_surest_of_them(tmp_path):
    labels = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 1]] * 20)
    record = search(tmp_path, labels, {0: [0.25, 0.9, 0.6], 1: [0.1, 0.1, 0.875], 2: [0.4, 0.6, 0.6]})
    assert lines(record) == [
        ["row", "data", "label", "predicted", "output", "probability"],
        ["2", "training", "", "2", "2", "0.875"],
        ["1", "training", "0|1", "1|2", "0", "0.75"],
    ]


def test_a_regression_lists_its_worst_tenth_with_each_target_on_its_own_scale(tmp_path):
    labels = np.arange(60.0)[:, None] * [1.5, 1000] + [0, 1.7e12]
    outputs = labels + [[-20, 500] if row == 3 else [0, row] for row in range(60)]
    headings, *listed = lines(search(tmp_path, labels, dict(enumerate(outputs))))
    assert headings == ["row", "data", "label", "predicted", "output", "error"] and len(listed) == 6
    assert listed[0] == ["4", "training", "4.5", "-15.5", "value_0", "-20.0"]
    assert listed[1] == ["60", "training", "1700000059000.0", "1700000059059.0", "value_1", "59.0"]


def test_rows_of_validation_data_are_counted_in_it_and_test_rows_never_appear(tmp_path):
    y, others = np.arange(60) % 2, {row: [0.25, 0.75] for row in (0, 32, 50)}
    data = Dataset(X[:30], y[:30], X[45:], y[45:], validation_data=(X[30:45], y[30:45]))
    record = fake_search(tmp_path, data, backend=Answers(others), trials=1)
    assert lines(record)[1:] == [["3", "validation", "0", "1", "0.75"]]
    assert "the validation data that you gave" in Page(record).sections["mistakes"]


def test_it_is_rewritten_with_the_model_and_only_then(tmp_path):
    for trials, wrong, expected in ((1, (0, 2), ["1", "3"]), (2, (0, 2, 4), ["1", "3"]), (3, (), [])):
        backend = Answers({row: [0.25, 0.75] for row in wrong})
        record = fake_search(tmp_path, X, np.arange(60) % 2, backend, trials=trials)
        assert sorted(line[0] for line in lines(record)[1:]) == expected


@pytest.fixture
def photos(tmp_path):
    for number, (pixels, label) in enumerate(zip(*images(300), strict=True)):
        (folder := tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number} #1 & 50% é.png")
    return fake_search(tmp_path / "run", Dataset(str(tmp_path / "photos")), trials=1)


@pytest.fixture
def small(tmp_path):
    return search(tmp_path / "run", np.arange(60) % 2, {})


def sources(page, tag):
    addresses = [urlsplit(attributes["src"]) for name, attributes in page.tags if name == tag]
    assert all((each.scheme, each.netloc, each.query, each.fragment) == ("file", "", "", "") for each in addresses)
    return [url2pathname(each.path) for each in addresses]


def listing(record, files):
    content = csv_bytes([HEADINGS, *([str(file), "training", MARKUP, "b", 0.5] for file in files)])
    (record.folder / "mistakes.csv").write_bytes(content)
    return Page(record)


def test_the_gallery_points_to_the_users_files(photos):
    (headings, *listed), page = lines(photos), Page(photos)
    assert headings == HEADINGS and listed and all(Path(file).parent.name == label for file, _, label, *_ in listed)
    assert sources(page, "img") == [file for file, *_ in listed[:36]]
    assert all(attributes["loading"] == "lazy" for tag, attributes in page.tags if tag == "img")
    assert "base64" not in page.source


def test_sound_is_loaded_only_when_played(small, tmp_path):
    with wave.open(str(path := tmp_path / "a bark.WAV"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
    page = listing(small, [path])
    assert sources(page, "audio") == [str(path)] and dict(page.tags)["audio"]["preload"] == "none"


def test_what_cannot_be_shown_from_this_machine_is_only_named(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("scan.tif", "page.svg", "here.png"):
        Path(name).touch()
    # Two slashes name a host on Windows. Here they name a file that exists, so only the guard leaves it out.
    files = ["here.png", f"/{tmp_path}/here.png", *(tmp_path / name for name in ("scan.tif", "page.svg", "gone.png"))]
    page = listing(small, [*files, tmp_path / "\udce9.png", "javascript:here.png"])
    assert "file:/" not in page.source and not {"img", "blink"} & set(dict(page.tags))
    assert all(text in page.sections["mistakes"] for text in (MARKUP, "here.png", "scan.tif", "gone.png"))


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe", b"\n\n", b"file,data\na\n", b"row,error\n1,much\n"])
def test_without_a_readable_list_the_rest_is_still_reported(small, content):
    path = small.folder / "mistakes.csv"
    path.unlink() if content is None else path.write_bytes(content)
    text = Page(small).sections["mistakes"]
    assert "Confusion matrix" in text and "surest" not in text
