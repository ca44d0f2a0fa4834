"""Pretrained weights, surveys and fitted trials, in the terminal and on the page. Their journal is made up."""

import json
import re

import numpy as np
import pytest
from fakes import fake_search
from report.pages import Page

from deepswarm_tf.report.progress import score_over_time, time_by_stage
from deepswarm_tf.report.terminal import Terminal
from deepswarm_tf.report.wording import result_rows
from deepswarm_tf.storage.journal import read_events
from deepswarm_tf.storage.record import Record
from deepswarm_tf.storage.tables import write_summary

BACKBONES = {
    name: {"source": f"made-up/{name}", "licence": f"Licence of {name}", "sha256": letter * 64}
    for name, letter in (("tiny", "a"), ("strong", "b"), ("unused", "c"))
}


def fitted_on(backbones):
    layers, ends = [["Input", {}, [-1], [32, 32, 3], 0, 0, 0]], []
    for name in backbones:
        layers += [["Branch", {}, [0], [32, 32, 3], 0, 0, 0]] * bool(ends)
        attributes = {"backbone": name, "resolution": 224, "stages": 2, "pool_type": "average", "tune": "none"}
        ends.append(len(layers))
        layers.append(["Pretrained", attributes, [len(layers) - 1], [384], 10**6, 10**8, 0])
    head = (("Join", ends), ("Ridge", [len(layers)]), ("Output", [len(layers) + 1]))
    return layers + [[name, {}, inputs, [2], 0, 0, 0] for name, inputs in head]


def journal(folder):
    """A survey with the highest score, a failed one, a saved trial, a better one that is not, and a fitter one."""
    x = np.random.default_rng(0).normal(size=(60, 4))
    fake_search(folder, x, np.arange(60) % 2, trials=1, strategy="random")
    real = read_events(folder)
    first = {event["event"]: event for event in reversed(real)}
    events = [*real[: real.index(first["proposal"])], {"event": "decision", "name": "backbones", "value": BACKBONES}]
    proposal = {**first["proposal"]["proposal"], "traits": ["fitted"]}
    for number, (purpose, backbones, score, fitness) in enumerate(
        [
            ("survey", ["unused"], 0.99, 9),
            ("survey", ["strong"], None, None),
            ("search", ["tiny"], 0.7, 2),
            ("search", ["strong"] * 9 + ["tiny"] * 3, 0.9, 1),
            ("search", ["unused"], 0.8, 3),
        ]
    ):
        job = {**first["job"]["job"], "label": str(number), "trial": number + 1, "purpose": purpose, "steps": 0}
        outcome = {"status": "ok" if score else "failed", "score": score, "cause": "" if score else "out of memory"}
        events += [
            {**first["proposal"], "trial": number + 1, "proposal": proposal, "architecture": fitted_on(backbones)},
            {**first["job"], "job": job},
            {"event": "outcome", "training": number, "outcome": outcome, "fitness": fitness, "best": number == 2},
        ]
    events.append(
        {**first["result"], "members": [3, 2], "shares": [0.6, 0.4], "architecture": events[-6]["architecture"]}
    )
    return [{**event, "at": 10.0 * place} for place, event in enumerate(events)]


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return journal(tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize(("end", "used"), [(None, ["tiny", "strong"]), (-1, ["tiny"]), (-10, [])])
def test_the_weights_of_the_saved_model_are_named_and_no_others(events, tmp_path, end, used):
    record = Record(tmp_path, events[:end])
    write_summary(record)
    assert json.loads((tmp_path / "summary.json").read_bytes())["pretrained"] == {
        each: BACKBONES[each] for each in used
    }
    answer, line = Page(record).sections.get("model", ""), dict(result_rows(record)).get("Pretrained", "")
    assert ("uses pretrained weights" in answer) == bool(line) == bool(used)
    for name, facts in BACKBONES.items():
        assert {text in answer for text in facts.values()} == {name in used}
        assert (f"{facts['source']} ({facts['licence']}; SHA-256 {facts['sha256'][:12]})" in line) == (name in used)


def test_the_terminal_follows_the_scores_of_trials_in_short_lines(events, tmp_path, capsys):
    record, terminal = Record(tmp_path, []), Terminal()
    for event in events:
        record.apply(event)
        terminal(record, event)
    survey, failed, saved, better, fitter = re.findall(r"(?m)^ *\w+ ((?:survey|trial) \d.*)", capsys.readouterr().out)
    assert "99.00% " in survey and "on a sample" in survey and "failed: out of memory" in failed
    assert "70.00%*" in saved and "90.00%*" in better and better.endswith("12 branches: strong ×9, tiny ×3")
    assert fitter.endswith("3 fitted trials so far; the best score is 90.00%")


def test_the_page_keeps_surveys_apart_and_follows_the_scores(events, tmp_path):
    record = Record(tmp_path, events[:-1])
    series = {each.name: [point.y for point in each.points] for each in score_over_time(record).series}
    assert series["Best trial so far"] == [0.7, 0.9, 0.9] and series["Trials"] == [0.7, 0.9, 0.8]
    assert [(each.colour, each.trainings) for each in time_by_stage(record)[1:]] == [("survey", 2), ("search", 3)]
    page = Page(record)
    assert "Best so far: trial 3, though trial 4 scored 90.00%" in page.sections["answer"]
    assert page.source.count("99.00%") == 1 and "99.00%" in page.sections["trials"].split("Surveys of backbones")[1]


def test_the_page_can_be_written_after_any_event(events, tmp_path):
    for end in range(len(events)):
        assert not re.search(r"\b(None|nan|inf)\b", " ".join(Page(Record(tmp_path, events[:end])).sections.values()))
