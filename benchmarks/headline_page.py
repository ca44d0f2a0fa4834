"""The tables and the plot of docs/benchmarks.md, from the saved runs: python -m benchmarks.headline_page"""

import math
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks import records

RESULTS, PAGE = records.RESULTS / "headline.jsonl", Path(__file__).parent.parent / "docs/benchmarks.md"
CONTROLS = ("random search", "fixed network", "plain colony")
PEERS = ("textbook", "hyperband", "autokeras")
SETS = ("fashion-mnist", "mnist", "cifar10-jpeg")
SCORES = ("validation_score", "test_score")


def series(version):
    """Releases that differ only in their last number plan and train alike."""
    return version.rpartition(".")[0]


def release(run):
    return series(run["versions"].get("deepswarm_tf", ""))


def latest_groups():
    """(machine, data, minutes, tool) → the runs of a peer, or of the release that was measured last."""
    groups, runs = defaultdict(list), records.read(RESULTS)
    latest = next(filter(None, map(release, reversed(runs))), "")
    for run in runs:
        if release(run) in ("", latest):
            groups[run["machine"], run["data"], run["minutes"], run["tool"]].append(run)
    order = sorted(groups, key=lambda key: (key[3] in PEERS, key[0], SETS.index(key[1]), *key[2:]))
    return {key: groups[key] for key in order}


def errors(runs, score="test_score"):
    return [100 * (1 - run[score]) for run in runs]


def overview(groups):
    rows = []
    for (machine, data, minutes, tool), runs in groups.items():
        in_steps = [100 * run["step_seconds"] / run["seconds"] for run in runs if run["step_seconds"]]
        rows.append(
            {
                "Machine": machine,
                "Data": data,
                "`--time`": f"{minutes:g}m",
                "Tool": tool,
                "Seeds": len(runs),
                "Validation error, %": records.spread(errors(runs, "validation_score")),
                "Test error, %": records.spread(errors(runs)),
                "Trials": records.spread([run["trials"] for run in runs], 0),
                "Longest, s": f"{max(run['seconds'] for run in runs):.0f}",
                "Peak, GB": max(run["peak_gb"] for run in runs),
                "In steps, %": f"{statistics.median(in_steps):.0f}" if in_steps else "",
            }
        )
    return records.table(list(rows[0]), [row.values() for row in rows])


def comparison(groups):
    """Each control against the ants' run with the same machine, data, limit and seed. Empty if there is none."""
    pairs = defaultdict(list)
    for (machine, data, minutes, tool), runs in groups.items():
        ants = {run["seed"]: run for run in groups.get((machine, data, minutes, "ants"), [])}
        for run in runs if tool in CONTROLS else ():
            if twin := ants.get(run["seed"]):
                pairs[tool, data].append((run, twin))
    rows = []
    for tool, data in sorted(pairs, key=lambda key: (CONTROLS.index(key[0]), SETS.index(key[1]))):
        leads = [[100 * (twin[score] - run[score]) for run, twin in pairs[tool, data]] for score in SCORES]
        rows.append([tool, data, len(pairs[tool, data]), *map(mean_and_error, leads)])
    return records.table(["Control", "Data", "Pairs", "Ants' lead on validation", "On test"], rows) if rows else ""


def mean_and_error(values):
    error = f" ± {statistics.stdev(values) / math.sqrt(len(values)):.2f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):+z.2f}{error}".replace("-", "−")


def plot(groups):
    curves = defaultdict(lambda: defaultdict(list))
    for (machine, data, _, tool), runs in groups.items():
        minutes, tested = statistics.median(run["seconds"] for run in runs) / 60, errors(runs)
        curves[data][tool, machine].append((minutes, statistics.median(tested), min(tested), max(tested)))
    # A lone point says no more than its row in the table.
    curves = {data: tools for data, tools in curves.items() if sum(map(len, tools.values())) > 1}
    figure = Figure(figsize=(6 * max(1, len(curves)), 3.6), layout="constrained")
    for place, (data, tools) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(1, len(curves), place)
        for (tool, machine), points in tools.items():
            minutes, middle, least, most = np.transpose(points)
            style = "s" if tool in PEERS else "x" if tool in CONTROLS else "o-"
            axes.errorbar(minutes, middle, (middle - least, most - middle), fmt=style, label=f"{tool}, {machine}")
        axes.set(title=data, xlabel="wall time, minutes", ylabel="test error, %", xlim=(0, None))
        axes.legend(fontsize="small")
    figure.savefig(PAGE.parent / "images/headline.png", dpi=100)


def publish():
    groups = latest_groups()
    records.rewrite(PAGE, "table", [overview(groups), comparison(groups)])
    plot(groups)


if __name__ == "__main__":
    publish()
