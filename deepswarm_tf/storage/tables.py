"""trials.csv and summary.json: the record, as people and scripts read it."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

from deepswarm_tf.atomic import write_atomically, writing
from deepswarm_tf.problem.predictions import safe_cell
from deepswarm_tf.storage.journal import Event
from deepswarm_tf.storage.record import Record, Training, Trial

_COLUMNS = (
    *("trial", "architecture", "status", "score", "fitness", "parameters", "multiply_adds"),
    *("seconds", "steps", "inherited_steps", "round", "finished_at", "cause", "size_bytes", "latency_ms"),
)


def trial_row(trial: Trial) -> dict[str, Any]:
    searched, latest = trial.searched, trial.latest
    assert latest and latest.outcome
    return {
        "trial": trial.number,
        "architecture": str(trial.spec),
        "status": latest.outcome.status,
        "score": latest.score,
        "fitness": latest.fitness,
        "parameters": latest.parameters,
        "multiply_adds": latest.multiply_adds,
        "seconds": round(sum(each.outcome.seconds for each in searched if each.outcome), 2),
        "steps": latest.job.first_step + latest.outcome.steps,
        "inherited_steps": latest.job.inherited_steps,
        "round": trial.proposal["group"] + 1,
        "finished_at": round(latest.ended_at, 1),
        "cause": latest.outcome.cause,
        "size_bytes": latest.size_bytes,
        "latency_ms": latest.latency_ms,
    }


def finished_trials(record: Record) -> list[Trial]:
    return [trial for trial in record.trials.values() if trial.searched]


def summary(record: Record, delivered: Event | None = None) -> dict[str, Any]:
    """Of best.keras, unless another delivery is given."""
    delivered, trials = delivered or record.delivered, finished_trials(record)
    members = [record.trainings[number] for number in delivered.get("members", ())]
    best = members[0] if members else record.best
    return {
        "finished": record.finished,
        "task": record.data.get("task"),
        "metric": record.data.get("metric"),
        "validation_score": delivered.get("validation_score", best and best.score),
        "uncorrected_score": delivered.get("uncorrected_score"),
        "validation_interval": delivered.get("validation_interval"),
        "test_score": delivered.get("test_score"),
        "test_interval": delivered.get("test_interval"),
        "baseline_score": delivered.get("baseline_score", record.data.get("baseline_score")),
        "test_baseline_score": delivered.get("test_baseline_score"),
        "beats_baseline": delivered.get("beats_baseline"),
        "your_model": record.comparison if delivered is record.delivered else None,
        "test_copies": record.data.get("test_copies"),
        "decision_weights": delivered.get("decision_weights") if delivered else record.decision_weights,
        "classes": record.data.get("classes"),
        "trials": len(trials),
        "failed_trials": sum(not (trial.latest and trial.latest.succeeded) for trial in trials),
        "seconds": round(record.elapsed, 2),
        "step_seconds": round(sum(each.outcome.step_seconds for each in record.trainings if each.outcome), 2),
        "best_trial": best and best.job.trial,
        "architecture": delivered.get("description", best and str(record.trials[best.job.trial].architecture)),
        "parameters": delivered.get("parameters", best and best.parameters),
        "multiply_adds": delivered.get("multiply_adds", best and best.multiply_adds),
        "size_bytes": delivered.get("size_bytes", best and best.size_bytes),
        "latency_ms": delivered.get("latency_ms", best and best.latency_ms),
        "export_measured": delivered.get("export_measured", False),
        "max_size": record.settings.get("max_size"),
        "max_latency_ms": record.settings.get("max_latency"),
        "members": [member.job.trial for member in members],
        "pretrained": _backbones_of(record, members or filter(None, [best])),
        "ended": record.decisions.get(f"{record.cycle}:ended"),
        "search_ended": record.decisions.get(f"{record.cycle}:search_ended"),
    }


def _backbones_of(record: Record, trainings: Iterable[Training]) -> dict[str, dict[str, str]]:
    """The source, licence and hash of the pretrained weights that they use, by name."""
    used = {name for each in trainings for name in record.trials[each.job.trial].architecture.backbones}
    branches = record.decisions.get("file_branches", {}).values()
    used |= {attributes.get("backbone") for nodes in branches for _, attributes in nodes}
    return {name: facts for name, facts in record.decisions.get("backbones", {}).items() if name in used}


def write_summary(record: Record) -> None:
    write_atomically(record.folder / "summary.json", json.dumps(summary(record), indent=2).encode() + b"\n")


def write_trials(record: Record) -> None:
    rows = (trial_row(trial).values() for trial in finished_trials(record))
    write_atomically(record.folder / "trials.csv", csv_bytes([_COLUMNS, *rows]))


def append_trial(record: Record, trial: Trial) -> None:
    path = record.folder / "trials.csv"
    with writing(path), path.open("ab") as file:
        file.write(csv_bytes([trial_row(trial).values()]))


def csv_bytes(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(safe_cell, row) for row in rows)
    # A file name that is not valid UTF-8 reaches Python as lone surrogates.
    return text.getvalue().encode(errors="backslashreplace")
