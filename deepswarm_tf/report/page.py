"""report.html: one self-contained page, made from the run folder alone."""

import math
import os
import shlex
import subprocess
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from deepswarm_tf.atomic import write_atomically
from deepswarm_tf.clock import format_duration
from deepswarm_tf.report.answer import answer
from deepswarm_tf.report.columns import columns
from deepswarm_tf.report.gallery import gallery
from deepswarm_tf.report.generations import evolution
from deepswarm_tf.report.mistakes import mistakes
from deepswarm_tf.report.pareto import front
from deepswarm_tf.report.progress import STAGES, score_over_time, time_by_stage
from deepswarm_tf.report.selection import listed_trials
from deepswarm_tf.report.trails import trails
from deepswarm_tf.report.wording import brief, format_count, format_score, rounded_like
from deepswarm_tf.storage.folder import BEST_MODEL, REPORT, is_running
from deepswarm_tf.storage.record import Record
from deepswarm_tf.storage.tables import summary, trial_row
from deepswarm_tf.wording import counted, dimensions, some

_STRATEGIES = {"aco": "ant colony", "ga": "genetic search", "random": "random search"}


def write_report(record: Record) -> Path:
    path = record.folder / REPORT
    # A file name that is not valid UTF-8 reaches Python as lone surrogates.
    write_atomically(path, _render(record).encode(errors="backslashreplace"))
    return path


def _render(record: Record) -> str:
    folder, strategy = Path(os.path.abspath(record.folder)), record.settings.get("strategy", "")
    context = {
        "record": record,
        "facts": summary(record),
        "folder": folder,
        "model_path": folder / BEST_MODEL,
        "state": "finished" if record.finished else "running" if is_running(folder) else "stopped",
        "strategy": _STRATEGIES.get(strategy, strategy),
        "has_its_inputs": record.names_its_inputs,
        "answer": answer(record),
        "progress": score_over_time(record),
        "front": front(record),
        "listed_trials": listed_trials(record),
        "mistakes": mistakes(record),
        "columns": columns(record),
        "gallery": gallery(record),
        "trails": trails(record),
        "evolution": evolution(record),
        "stages": time_by_stage(record),
        "stage_names": STAGES,
        "score": partial(format_score, record),
    }
    return _templates().get_template("page.html").render(context)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("deepswarm_tf.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        brief=brief,
        brief_count=format_count,
        counted=counted,
        dimensions=dimensions,
        duration=format_duration,
        grouped="{:,}".format,
        for_python=lambda path: repr(str(path)),
        for_shell=lambda path: subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path)),
        rounded_like=rounded_like,
        some=some,
        trial_row=trial_row,
    )
    templates.tests["finite"] = math.isfinite
    return templates
