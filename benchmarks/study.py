"""Repeat a search over seeds and the values of any setting, and write a table with spreads and a plot.

    python -m benchmarks.study OUT SETTINGS --data X --vary aco.ant_count 1 2 4 8 --seeds 3

A value can also be a named group of settings: --vary variant 'both: {penalty.kind: time, partial.schedule: linear}'.
Run it again to go on: finished runs are kept, and an unfinished one resumes.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.records import spread, table
from deepswarm_tf.settings.load import flatten, load_settings, parse_assignments
from deepswarm_tf.settings.yaml_text import parse_yaml


def variants(key, values):
    for text in values:
        value = parse_yaml(text, "--vary")
        is_group = isinstance(value, dict) and len(value) == 1 and isinstance(next(iter(value.values())), dict)
        yield next(iter(value.items())) if is_group else (text, {key: value})


def run(arguments, overrides):
    # Named by the settings in force, so that studies in one folder share the runs that they have in common.
    settings = flatten(load_settings(arguments.settings, overrides).to_plain())
    folder = arguments.out / "runs" / hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]
    summary = folder / "summary.json"
    if not (summary.exists() and json.loads(summary.read_text())["finished"]):
        command = [sys.executable, "-m", "deepswarm_tf", arguments.settings, "--run", folder]
        command += [f"--set={key}={json.dumps(value)}" for key, value in overrides.items()]
        threads = str(max(1, os.cpu_count() // arguments.jobs))
        shares = dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"), threads)
        environment = {**os.environ, **(shares if arguments.jobs > 1 else {})}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
    return json.loads(summary.read_text())


def write(out, key, summaries):
    first = next(iter(summaries.values()))[0]
    scale, unit = (100, ", %") if first["metric"].endswith("accuracy") else (1, "")
    columns = {
        f"Validation {first['metric']}{unit}": ("validation_score", scale, 2),
        f"Test {first['metric']}{unit}": ("test_score", scale, 2),
        "Trials": ("trials", 1, 0),
        "Training, s": ("step_seconds", 1, 0),
        "Wall, s": ("seconds", 1, 0),
    }
    columns = {heading: column for heading, column in columns.items() if first[column[0]] is not None}
    rows = [
        [
            name,
            len(runs),
            *(spread([times * run[field] for run in runs], digits) for field, times, digits in columns.values()),
        ]
        for name, runs in summaries.items()
    ]
    text = table([key, "Seeds", *columns], rows)
    (out / f"{key}.md").write_text(f"{text}\n\nMedian (least–most).\n")
    print(text)
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, heading in zip(figure.subplots(1, 2), (next(iter(columns)), "Training, s"), strict=True):
        field, times, _ = columns[heading]
        for place, runs in enumerate(summaries.values()):
            values = [times * run[field] for run in runs]
            axes.plot([place] * len(values), values, "o", color="C0", alpha=0.6)
            axes.hlines(statistics.median(values), place - 0.25, place + 0.25, color="black")
        axes.set(xlabel=key, ylabel=heading)
        axes.set_xticks(range(len(summaries)), list(summaries), rotation=20, parse_math=False)
    figure.savefig(out / f"{key}.png", dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("settings")
    parser.add_argument("--data")
    parser.add_argument("--vary", nargs="+", required=True, metavar=("KEY", "VALUE"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, with the cores shared out")
    arguments = parser.parse_args()
    key, *values = arguments.vary
    common = parse_assignments(arguments.set) | ({"data.source": arguments.data} if arguments.data else {})
    named = dict(variants(key, values))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        futures = {
            (name, seed): pool.submit(run, arguments, {**common, **overrides, "seed": seed})
            for seed in range(arguments.seeds)
            for name, overrides in named.items()
        }
    write(
        arguments.out, key, {name: [futures[name, seed].result() for seed in range(arguments.seeds)] for name in named}
    )


if __name__ == "__main__":
    main()
