"""Us, two controls and each field's usual tools, on photos, signals, sound and tables.

    python -m benchmarks.suite --data DIR --machine NAME --peers-python PYTHON

Each run has a process of its own, and is saved when it ends. Run the command again to go on. See docs/suite.md.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import records, suite_ours
from benchmarks.headline_page import series
from benchmarks.suite_ours import OURS
from benchmarks.suite_page import KEY, latest, limit_of, publish, tables
from benchmarks.suite_peers import PEERS, versions
from benchmarks.suite_sets import SETS
from deepswarm_tf import __version__

RESULTS, VALIDATION_RESULTS = records.RESULTS / "suite.jsonl", records.RESULTS / "suite-validation.jsonl"
USER_ERROR = 2  # our command's exit code for data or options that it does not accept


def planned(options):
    """Each run's key. Seeds come last, so that a benchmark stopped early has covered every set."""
    for seed in options.seeds:
        for name in options.sets:
            for tool in options.tools:
                if tool in OURS or (SETS[name].kind in PEERS[tool].kinds and not options.validation):
                    release = series(__version__) if tool in OURS else None
                    limit = limit_of(tool, options.time or SETS[name].limit)
                    yield options.machine, release, options.validation, name, tool, limit, seed


def is_done(row):
    """A failed run is always tried again, and an unreadable set by any other version."""
    return row["status"] == "ok" or (row["status"] == "unreadable" and row["versions"]["deepswarm_tf"] == __version__)


def cause(log):
    """A process's last complaint on one line, with paths cut to their last part."""
    lines = log.strip().splitlines() or ["no message"]
    start = max((at for at, line in enumerate(lines) if line.startswith("Error: ")), default=len(lines) - 1)
    return re.sub(r"(?<![\w/.])(?:/[^\s/]+)+/", "", " ".join(" ".join(lines[start:]).split()))


def measure(run, data_folder, peers_python, scratch):
    tool, data, folder = run["tool"], SETS[run["data"]], data_folder / run["data"]
    run_folder, predictions, log = scratch / "run", scratch / "predictions.npz", scratch / "errors.txt"
    if tool in OURS:
        row = {"versions": {"deepswarm_tf": __version__} | versions("keras", "tensorflow", "numpy")}
        command = [sys.executable, "-m", "deepswarm_tf", *suite_ours.arguments(folder, scratch, run["validation"])]
        command += [*OURS[tool], "--time", f"{run['limit']:g}s", "--seed", run["seed"], "--run", run_folder]
    else:
        row = {}
        command = [peers_python, "-m", "benchmarks.suite_peers", tool, folder, run["limit"] or "inf", run["seed"]]
        command += [run_folder, predictions]
    try:
        with log.open("w") as errors:
            seconds, peak = records.watch(command, stdout=subprocess.DEVNULL, stderr=errors)
            if tool in OURS and not run["validation"]:
                predict = [sys.executable, "-m", "benchmarks.suite_ours", folder, run_folder, predictions]
                subprocess.run(predict, stderr=errors, check=True)
    except subprocess.CalledProcessError as error:
        said = log.read_text(errors="replace")
        message = cause(said.replace(f"{data_folder}/", ""))
        if tool in OURS and error.returncode == USER_ERROR:
            return row | {"status": "unreadable", "message": message}
        print(said[-3000:], file=sys.stderr)
        return row | {"status": "failed", "message": f"exit code {error.returncode}: {message}"}
    summary = json.loads((run_folder / "summary.json").read_text())
    row |= {"status": "ok", "seconds": round(seconds, 1), "peak_gb": round(peak / 1e9, 2)}
    row |= {key: summary.get(key) for key in ("trials", "metric", "validation_score", "ended")}
    if tool in PEERS:
        row["versions"] = summary["versions"]
    if not run["validation"]:
        labels = data.read(folder, "test")[1]
        with np.load(predictions) as saved:
            row |= {"test_rows": len(labels), "test_error": data.error(labels, **saved)}
    return row


def duration(text):
    return float(text[:-1]) * 60 if text.endswith("m") else float(text.removesuffix("s"))


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), help="holds a folder for each set")
    parser.add_argument("--machine", required=True, help="a name for this machine, which keeps its rows apart")
    parser.add_argument("--peers-python", default=sys.executable, help="a Python that has the peers' libraries")
    parser.add_argument("--tools", nargs="*", choices=[*OURS, *PEERS], help="default: all; with no names, only print")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--time", type=duration, help="such as 15s or 5m (default: 2m for photos, else 1m)")
    parser.add_argument("--validation", action="store_true", help="for tuning: no test data is read, and no peer runs")
    parser.add_argument("--again", action="store_true", help="repeat runs that are already saved")
    parser.add_argument("--results", type=Path, help="another file for the rows; the page is then left alone")
    options = parser.parse_args(arguments)
    if options.tools is None:
        options.tools = [*OURS, *PEERS]
    missing = [name for name in options.sets if not (options.data and (options.data / name).is_dir())]
    if options.tools and missing:
        parser.error(f"--data must hold a folder for each of {', '.join(missing)}; or choose others with --sets")
    return options


def main(arguments=None):
    options = parse(arguments)
    path = options.results or (VALIDATION_RESULTS if options.validation else RESULTS)
    saved, failures = latest(records.read(path)), 0
    for key in planned(options):
        if key in saved and is_done(saved[key]) and not options.again:
            continue
        run = dict(zip(KEY, key, strict=True))
        with tempfile.TemporaryDirectory() as scratch:
            row = run | measure(run, options.data, options.peers_python, Path(scratch))
        records.append(path, row)
        failures += row["status"] == "failed"
        print(json.dumps(row), file=sys.stderr)
        if path == RESULTS:
            publish(records.read(path))
    print(tables(records.read(path), options.machine, options.validation) or f"No runs of {options.machine} are saved.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
