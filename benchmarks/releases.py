"""Validation error of this checkout against another, without pretrained weights, at one time limit.

    python -m benchmarks.releases --machine NAME --checkouts 0.5.0=DIRECTORY current=. --data NAME=PATH ...

The checkouts alternate on each seed. Rows that are already recorded are skipped.
"""

import argparse
import json
import statistics
import sys
import tempfile
from itertools import product
from pathlib import Path

from benchmarks import records

RESULTS = records.RESULTS / "releases.jsonl"
KEY_NAMES = ("machine", "minutes", "data", "seed", "checkout")
SUMMARY_NAMES = ("validation_score", "test_score", "trials", "step_seconds", "parameters")


def measure_run(checkout, source, minutes, seed, run_directory):
    command = [sys.executable, "-m", "deepswarm_tf", "--data", Path(source).absolute(), "--time", f"{minutes}m"]
    command += ["--seed", seed, "--run", run_directory, "--set=pretrained=false"]
    seconds, peak_bytes = records.watch(command, cwd=checkout)
    summary = json.loads((run_directory / "summary.json").read_text())
    return {"seconds": round(seconds, 1), "peak_gb": round(peak_bytes / 1e9, 2)} | {
        name: summary.get(name) for name in SUMMARY_NAMES
    }


def format_results(rows):
    lines = []
    for data in dict.fromkeys(row["data"] for row in rows):
        reference_error = None
        for checkout in dict.fromkeys(row["checkout"] for row in rows if row["data"] == data):
            runs = [row for row in rows if (row["data"], row["checkout"]) == (data, checkout)]
            validation, test = ([100 * (1 - run[name]) for run in runs] for name in SUMMARY_NAMES[:2])
            reference_error = reference_error or statistics.median(validation)
            ratio = f"{statistics.median(validation) / reference_error:.2f}"
            longest = f"{max(run['seconds'] for run in runs):.0f}"
            lines.append([data, checkout, len(runs), records.spread(validation), ratio, records.spread(test), longest])
    headings = ["Data", "Release", "Seeds", "Validation error, %", "Ratio", "Test error, %", "Longest, s"]
    return records.table(headings, lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--machine", required=True, help="a name for this machine, which keeps its rows apart")
    parser.add_argument("--checkouts", nargs="+", default=[], metavar="NAME=DIRECTORY", help="the reference first")
    parser.add_argument("--data", nargs="+", default=[], metavar="NAME=PATH")
    parser.add_argument("--minutes", type=float, default=5.0)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, help="keep the run directories here")
    arguments = parser.parse_args()
    sources, checkouts = (dict(pair.split("=", 1) for pair in pairs) for pairs in (arguments.data, arguments.checkouts))
    recorded = {tuple(row[name] for name in KEY_NAMES) for row in records.read(RESULTS)}
    for seed, data, checkout in product(arguments.seeds, sources, checkouts):
        key = (arguments.machine, arguments.minutes, data, seed, checkout)
        if key not in recorded:
            with tempfile.TemporaryDirectory() as scratch:
                run_directory = Path(arguments.keep or scratch, f"{data}-{checkout}-{seed}").absolute()
                result = measure_run(checkouts[checkout], sources[data], arguments.minutes, seed, run_directory)
            records.append(RESULTS, dict(zip(KEY_NAMES, key, strict=True)) | result)
    setting = (arguments.machine, arguments.minutes)
    print(format_results([row for row in records.read(RESULTS) if (row["machine"], row["minutes"]) == setting]))


if __name__ == "__main__":
    main()
