"""The suite's arithmetic and bookkeeping. Nothing here trains."""

import math
import subprocess

import numpy as np
import pytest

from benchmarks import records, suite, suite_ours, suite_page
from benchmarks.suite_sets import SETS


def row(data, tool, error, **other):
    ours = tool in suite_ours.OURS
    return {
        "machine": "here",
        "release": "1.0" if ours else None,
        "validation": False,
        "data": data,
        "tool": tool,
        "limit": suite_page.limit_of(tool, SETS[data].limit),
        "seed": 0,
        "status": "ok",
        "seconds": 54.0,
        "trials": 7,
        "test_rows": 100,
        "test_error": error,
    } | other


def cells(text):
    """(first cell, heading) → cell, of the only table in `text`."""
    headings, _, *lines = (line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("|"))
    return {(line[0], heading): cell for line in lines for heading, cell in zip(headings, line, strict=True)}


def test_errors_are_plain_and_follow_the_order_of_classes():
    labels = np.array(["1", "1", "1", "0"])
    assert SETS["Adiac"].error(labels, np.array([1, 1, 1, 1])) == 0.25
    probabilities = np.array([[0.8, 0.2]] * 4)
    assert SETS["adult"].error(labels, probabilities, [1, 0]) == pytest.approx(-math.log(0.8**3 * 0.2) / 4)
    assert SETS["concrete"].error(np.array([1.0, 2.0]), np.array([[2.0], [9.0]])) == 5
    with pytest.raises(ValueError, match="3 predictions for 4"):
        SETS["adult"].error(labels, probabilities[:3], [1, 0])


def test_ratios_are_of_medians_on_the_sets_that_both_have():
    rows = [row("adult", "ants", error, seed=seed) for seed, error in enumerate((0.1, 0.2, 0.9))]
    rows += [row("concrete", "ants", 8.0), row("credit_g", "ants", 0.5)]
    rows += [row("adult", "catboost", 1.6), row("concrete", "catboost", 4.0), row("bike_sharing", "catboost", 1.0)]
    table = cells(suite_page.tables(rows, "here"))
    assert table["adult", "ants"] == "0.2000 (n=3)"
    assert table["Ants' error ÷ this", "catboost"] == "0.50, ahead on 1 of 2"
    assert table["concrete", "Ants: limit used, %"] == "90"


def test_the_verdict_is_over_all_sets_at_their_usual_limits():
    rows = [row("adult", "ants", 0.2), row("adult", "no search", 0.1), row("adult", "random search", 0.25)]
    rows += [row("Adiac", "ants", 0.1), row("Adiac", "no search", 0.8), row("Adiac", "ants", 0.9, limit=15)]
    rows += [row("adult", "ants", 0.01, machine="faster")]
    table = cells(suite_page.verdict(rows))
    assert table["Tables", "no search"] == "2.00, ahead on 0 of 1"
    assert table["All", "no search"] == "0.50, ahead on 1 of 2"
    assert table["All", "random search"] == "0.80, ahead on 1 of 1"
    assert not suite_page.verdict(rows[:1])


def test_no_error_counts_as_half_an_example():
    rows = [row("Adiac", "ants", 0.0), row("Adiac", "no search", 0.02), row("Adiac", "boosting", 0.0)]
    table = cells(suite_page.tables(rows, "here"))
    assert table["Ants' error ÷ this", "no search"] == "0.25, ahead on 1 of 1"
    assert table["Ants' error ÷ this", "boosting"] == "1.00, ahead on 0 of 1"
    assert table["Adiac", "HIVE-COTE 2, published"] == "19.4"


def test_machines_releases_limits_and_modes_stay_apart():
    rows = [
        row("adult", "catboost", 0.4),
        row("adult", "no search", 0.9, release="0.9"),
        row("adult", "ants", 0.9, release="0.9", seed=1),
        row("adult", "ants", 0.2),
        row("adult", "ants", 0.3, limit=15.0),
        row("adult", "random search", 0.6, limit=15.0),
        row("adult", "ants", 0.9, machine="there", release="2.0"),
        row("adult", "ants", None, validation=True, metric="accuracy", validation_score=0.75),
    ]
    minute, short = map(cells, suite_page.tables(rows, "here").split("###")[1:])
    assert (minute["adult", "ants"], short["adult", "ants"]) == ("0.2000", "0.3000")
    assert minute["adult", "catboost"] == short["adult", "catboost"] == "0.4000"
    assert not {("adult", "no search"), ("adult", "random search")} & minute.keys()
    tuning = cells(suite_page.tables(rows, "here", validation=True))
    assert tuning["adult", "ants"] == "0.75" and ("adult", "catboost") not in tuning


def test_the_page_is_rewritten_between_its_marks(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- table -->\n<!-- end -->\nafter\n")
    suite_page.publish([row("adult", "ants", 0.9)], page)
    suite_page.publish([row("adult", "ants", 0.2, ended="nothing left to try")], page)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("before\n") and text.endswith("after\n")
    assert cells(text)["adult", "ants"] == "0.2000"
    assert "- adult (ants): nothing left to try" in text


@pytest.fixture
def command(tmp_path):
    (tmp_path / "adult").mkdir()
    common = ["--data", str(tmp_path), "--results", str(tmp_path / "rows.jsonl"), "--sets", "adult"]
    return lambda *more, machine="here": suite.main([*common, "--machine", machine, *more])


def test_only_what_is_missing_is_run(command, monkeypatch):
    ran, outcomes = [], {"catboost": {"status": "failed"}}

    def measure(run, *_):
        ran.append(run["tool"])
        return row("adult", run["tool"], 0.3) | run | outcomes.pop(run["tool"], {})

    def runs(*more, **options):
        ran.clear()
        return command("--tools", "ants", "catboost", "fine-tuning", *more, **options), ran

    monkeypatch.setattr(suite, "measure", measure)
    assert runs() == (1, ["ants", "catboost"])
    assert runs() == (0, ["catboost"])
    assert runs() == (0, [])
    assert runs("--time", "15s") == (0, ["ants"])
    assert runs("--validation") == (0, ["ants"])
    assert runs("--seeds", "0", "1") == (0, ["ants", "catboost"])
    assert runs("--again") == (0, ["ants", "catboost"])
    assert runs("--tools", machine="there") == (0, [])
    assert runs(machine="there") == (0, ["ants", "catboost"])
    monkeypatch.setattr(suite, "__version__", "99.0.0")
    assert runs() == (0, ["ants"])


def test_an_unreadable_set_is_shown_and_waits_for_another_version(command, monkeypatch, tmp_path, capsys):
    def refuse(command, stdout, stderr):
        stderr.write(f"Reading\nError: {tmp_path}/adult/train.csv has no\nuse for /some/where/run.\n")
        raise subprocess.CalledProcessError(2, command)

    monkeypatch.setattr(records, "watch", refuse)
    for version, count in (("1.0.0", 1), ("1.0.0", 1), ("1.0.1", 2)):
        monkeypatch.setattr(suite, "__version__", version)
        capsys.readouterr()
        assert command("--tools", "ants") == 0
        assert len(records.read(tmp_path / "rows.jsonl")) == count
    printed = capsys.readouterr().out
    assert cells(printed)["adult", "ants"] == "unreadable"
    assert "Error: adult/train.csv has no use for run." in printed


def test_tuning_is_given_no_test_data(tmp_path):
    (tmp_path / "Adiac").mkdir()
    np.savez(tmp_path / "Adiac/data.npz", **dict.fromkeys(("x_train", "y_train", "x_test", "y_test"), np.zeros(2)))
    with np.load(suite_ours.arguments(tmp_path / "Adiac", tmp_path, validation=True)[1]) as arrays:
        assert arrays.files == ["x_train", "y_train"]
    for name in ("adult", "eurosat"):
        assert "--test" not in suite_ours.arguments(tmp_path / name, tmp_path, validation=True)
        assert "--test" in suite_ours.arguments(tmp_path / name, tmp_path, validation=False)
