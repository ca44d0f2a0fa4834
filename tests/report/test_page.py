"""The page as a reader gets it, for every kind of run and at every moment of one."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeBackend, fake_search, images
from report.pages import MARKUP, Page

import deepswarm_tf
from deepswarm_tf import Dataset
from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import SearchError
from deepswarm_tf.storage.folder import RunFolder
from deepswarm_tf.storage.journal import read_events
from deepswarm_tf.storage.record import Record

ALWAYS = ["answer", "mistakes", "model", "curves", "progress", "front", "trials", "time", "run"]


@pytest.fixture(scope="module")
def colony(tmp_path_factory):
    """From a file, with test data, a failed trial and a final training that pauses once."""
    home = tmp_path_factory.mktemp("colony")
    (x, y), (test_x, test_y) = images(), images(300, seed=1)
    np.savez(home / "data.npz", x_train=x, y_train=y, x_test=test_x, y_test=test_y)
    backend = FakeBackend({3: "fail"}, legs=2)
    return fake_search(home / "run", Dataset(str(home / "data.npz")), backend=backend, aco__guided=False)


def copied(record, folder):
    shutil.copytree(record.folder, folder)
    return Record(folder)


def test_it_opens_with_the_delivered_model(colony):
    page, result = Page(colony), colony.result
    assert list(page.sections) == ["header", *ALWAYS[:6], "trails", *ALWAYS[6:]]
    answer = page.sections["answer"]
    assert f"Winner: trial {colony.best.job.trial}" in answer
    assert f"Validation accuracy\n{result['validation_score']:.2%}" in answer
    assert f"Test accuracy\n{result['test_score']:.2%}" in answer
    assert f"{result['parameters']:,}" in answer
    assert all("×".join(map(str, layer[3])) in page.sections["model"] for layer in result["architecture"])


def test_the_table_gives_causes_and_inherited_training(colony):
    text = Page(colony).sections["trials"]
    assert "failed: diverged: the loss became NaN at step 3" in text
    heir = next(each.job for each in colony.trainings if each.job.purpose == "search" and each.job.inherited_steps)
    assert f"{heir.inherited_steps:,} from trial {colony.trainings[heir.start_from].job.trial}" in text
    trials, longer = text.split("Longer trainings")
    assert "Final training" in longer and "Final training" not in trials


def test_it_asks_for_nothing_outside_itself(colony):
    page = Page(colony)
    addresses = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("href", "src")]
    assert addresses and all(address.startswith(("#", "data:")) for address in addresses)
    assert not re.search(r"url\(|@import|https?:", page.source)


def test_commands_and_code_quote_the_folder(colony, tmp_path):
    record = copied(colony, tmp_path / 'it\'s a "run" $HOME \\ <é>')
    page, folder = Page(record), str(record.folder)
    [(trained_in, _, trial)] = page.commands("train")
    assert trained_in == folder and record.trials[int(trial)].latest.succeeded
    assert page.commands("export") == [[folder, "--trial", trial, "--format", "litert"]]
    nodes = [node for block in page.code if block.startswith("import") for node in ast.walk(ast.parse(block))]
    assert [node.value for node in nodes if isinstance(node, ast.Constant)] == [folder, f"{folder}/best.keras"]


@pytest.mark.parametrize("strategy", ["aco", "ga"])
def test_users_text_stays_text(tmp_path, strategy):
    node = f"1.{MARKUP}"
    nodes = {
        "Input": {"type": "Input", "transitions": {node: 1}},
        node: {"type": "Dense", "attributes": {"output_size": [8, 16]}, "transitions": {node: 1, "Output": 1}},
        "Output": {"type": "Output"},
    }
    x, y = np.random.default_rng(0).normal(size=(90, 4)), np.array([MARKUP, "b", "c"] * 30)
    folder = tmp_path / MARKUP.replace("/", "")
    fake_search(folder, x, y, FakeBackend({2: "fail"}), {"Nodes": nodes}, strategy=strategy, trials=4)
    events = read_events(folder)
    next(each["outcome"] for each in events if each.get("outcome", {}).get("cause"))["cause"] = MARKUP
    page = Page(Record(folder, events))
    assert "blink" not in [tag for tag, _ in page.tags]
    assert not any("onclick" in attributes for _, attributes in page.tags)
    for section in ("mistakes", "trials", "run", {"aco": "trails", "ga": "generations"}[strategy]):
        assert MARKUP in page.sections[section]


@pytest.mark.parametrize("strategy", ["aco", "ga"])
def test_it_can_be_written_after_any_event(tmp_path, strategy):
    backend = FakeBackend({1: "fail"}, legs=2)
    fake_search(tmp_path, backend=backend, strategy=strategy, trials=5, ga__population=2, partial__schedule="linear")
    record = Record(tmp_path, [])
    for event in read_events(tmp_path):
        record.apply(event)
        page = Page(record)
        expected = "Winner" if event["event"] == "result" else "Best so far" if record.best else "No model yet"
        assert expected in page.sections["answer"]
        assert ("mistakes" in page.sections) == record.finished
        assert not re.search(r"\b(None|nan|inf)\b", " ".join(page.sections.values()))


def test_it_tells_a_running_run_from_a_stopped_one(colony, tmp_path):
    folder = copied(colony, tmp_path / "run").folder
    record = Record(folder, read_events(folder)[:12])
    assert Page(record).commands("resume") == [[str(folder)]]
    held = RunFolder(folder, Clock(), lambda record, event: None)
    try:
        page = Page(record)
    finally:
        held.close()
    assert "still going" in page.sections["header"] and not page.commands("resume")


def test_a_run_of_failures_gives_their_causes(tmp_path):
    with pytest.raises(SearchError):
        fake_search(tmp_path, backend=FakeBackend({"all": "fail"}))
    page = Page(Record(tmp_path))
    assert "Every trial so far has failed" in page.sections["answer"]
    assert page.sections["trials"].count("failed: diverged") == 3


@pytest.mark.parametrize(
    ("labels", "folds", "expected"),
    [
        (lambda x: x[:, 0] * 1e3, 1, "Residuals of value"),
        (lambda x: x[:, :2], 3, "Residuals of value_1"),
        (lambda x: (x > 0).astype(int), 1, "False alarms"),
        (lambda x: x[:, 0] > 0, 3, "Confusion matrix"),
    ],
    ids=["regression", "two targets in folds", "multilabel", "two classes in folds"],
)
def test_each_task_shows_its_own_mistakes(tmp_path, labels, folds, expected):
    x = np.random.default_rng(0).normal(size=(200, 4))
    page = Page(fake_search(tmp_path, x, labels(x), strategy="random", trials=2, data__folds=folds))
    assert list(page.sections) == ["header", *ALWAYS]
    assert expected in page.sections["mistakes"]
    assert ("Cross-validation" in page.sections["answer"]) == (folds > 1)
    assert not page.commands("train"), "the folder holds no arrays to train on"


@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 torn"])
def test_lost_validation_outputs_cost_one_section(colony, tmp_path, content):
    record = copied(colony, tmp_path / "run")
    path = record.folder / "validation.npz"
    path.unlink() if content is None else path.write_bytes(content)
    assert "missing or damaged" in Page(record).sections["mistakes"]


def test_the_command_imports_neither_keras_nor_the_runs_own_strategy(colony, tmp_path):
    folder = copied(colony, tmp_path / "run").folder
    journal = folder / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"strategy":"aco"', '"strategy":"their_own:Strategy"'))
    (tmp_path / "their_own.py").write_text("")
    command = [sys.executable, "-X", "importtime", "-m", "deepswarm_tf", "report", "run"]
    environment = {**os.environ, "PYTHONPATH": str(Path(deepswarm_tf.__file__).parents[1])}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "jinja2" in imported and not imported & {"keras", "tensorflow", "their_own"}
    source = (folder / "report.html").read_text(encoding="utf-8")
    assert "their_own:Strategy" in source and 'id="trails"' not in source
