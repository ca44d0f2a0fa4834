"""Us, our controls and the peers, one after another, with the same split and the same wall time.

    python -m benchmarks.headline --machine NAME --data fashion-mnist=DIR mnist=FILE.npz cifar10-jpeg=DIR

Run it again to go on; our rows are measured anew for each minor release. It rewrites the tables in
docs/benchmarks.md, and its plot, after every run.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import records
from benchmarks.headline_page import CONTROLS, PEERS, RESULTS, SETS, publish, release, series
from deepswarm_tf import __version__
from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.storage.record import Record

HERE = Path(__file__).parent
PLAIN_COLONY = ["aco.guided=false", "aco.depth=progressive", "aco.pheromone.deposit=score", "aco.ant_count=16"]
OURS = {
    "ants": [],
    "ants, from arrays": None,
    "genetic": ["--strategy", "ga"],
    "ants, 2 workers": ["--workers", "2"],
    "random search": ["--strategy", "random"],
    "plain colony": [f"--set={each}" for each in PLAIN_COLONY],
    "fixed network": [str(HERE / "fixed_network.yaml")],
}
# (data, minutes, tool, seeds)
ROWS = [
    *[("fashion-mnist", minutes, "ants", 3) for minutes in (1, 5, 10)],
    ("fashion-mnist", 10, "genetic", 1),
    ("fashion-mnist", 1, "ants, from arrays", 3),
    ("fashion-mnist", 1, "ants, 2 workers", 1),
    *[("fashion-mnist", 10, peer, 1) for peer in PEERS],
    *[("mnist", 5, tool, 3) for tool in ("ants", "ants, from arrays")],
    *[("cifar10-jpeg", minutes, "ants", 1) for minutes in (5, 20)],
    *[(data, 5, control, 1) for data in SETS for control in CONTROLS],
]
FROM_ARRAYS = """
import sys, numpy, deepswarm_tf
data = numpy.load(sys.argv[1])
deepswarm_tf.search(data["x"], data["y"], test_data=(data["x_test"], data["y_test"]), time=sys.argv[2],
                    seed=int(sys.argv[3]), run=sys.argv[4], overrides={"pretrained": False})
"""


def save_arrays(source, seed, path):
    """All rows, with our split of them, for those who cannot read the source."""
    problem = prepare(Dataset(source), DataSettings(), seed=seed, cache=path.parent / "cache")
    train, validation, test = (
        (part.inputs(np.arange(len(part))), part.labels) for part in (problem.train, problem.validation, problem.test)
    )
    x, y = (np.concatenate(pair) for pair in zip(train, validation, strict=True))
    original_order = np.argsort(np.concatenate([problem.split.train, problem.split.validation]))
    np.savez(
        path,
        x=x[original_order],
        y=y[original_order],
        x_test=test[0],
        y_test=test[1],
        validation=problem.split.validation,
    )


def measure(source, minutes, tool, seed, folder, peers_python):
    with tempfile.TemporaryDirectory() as scratch:
        arrays, folder = Path(scratch, "data.npz"), folder or Path(scratch, "run")
        if OURS.get(tool) is None:
            save_arrays(source, seed, arrays)
        if tool in PEERS:
            command = [peers_python, HERE / "peers.py", tool, arrays, minutes * 60, seed, folder]
        elif OURS[tool] is None:
            command = [sys.executable, "-c", FROM_ARRAYS, arrays, f"{minutes}m", seed, folder]
        else:
            command = [sys.executable, "-m", "deepswarm_tf", *OURS[tool], "--data", source]
            command += ["--time", f"{minutes}m", "--seed", seed, "--run", folder, "--set=pretrained=false"]
        seconds, peak = records.watch(command)
        summary = json.loads((folder / "summary.json").read_text())
        session = summary if tool in PEERS else Record(folder).session
    return {
        "seconds": round(seconds, 1),
        "peak_gb": round(peak / 1e9, 2),
        **{
            key: summary.get(key)
            for key in ("validation_score", "test_score", "trials", "step_seconds", "architecture")
        },
        **{key: session.get(key) for key in ("versions", "hardware")},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", nargs="+", default=[], metavar="NAME=PATH", help=f"any of {', '.join(SETS)}")
    parser.add_argument("--tools", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    parser.add_argument("--minutes", nargs="+", type=float, help="only the rows with these limits")
    parser.add_argument("--seeds", nargs="+", type=int, help="these, in place of each row's own")
    parser.add_argument("--machine", required=True, help="a name for this machine, which keeps its rows apart")
    parser.add_argument("--keep", type=Path, help="keep the run folders here")
    parser.add_argument("--peers-python", default=sys.executable, help="a Python that has autokeras and keras-tuner")
    arguments = parser.parse_args()
    sources = dict(each.split("=", 1) for each in arguments.data)
    done = {
        (row["data"], row["minutes"], row["tool"], row["seed"])
        for row in records.read(RESULTS)
        if row["machine"] == arguments.machine and release(row) in ("", series(__version__))
    }
    for data, minutes, tool, seeds in ROWS:
        if data not in sources or tool not in arguments.tools or minutes not in (arguments.minutes or [minutes]):
            continue
        for seed in (seed for seed in arguments.seeds or range(seeds) if (data, minutes, tool, seed) not in done):
            kept = arguments.keep and Path(
                tempfile.mkdtemp(prefix=f"{data}-{minutes}m-{tool}-{seed}-", dir=arguments.keep)
            )
            row = {"data": data, "minutes": minutes, "tool": tool, "seed": seed, "machine": arguments.machine}
            records.append(RESULTS, row | measure(sources[data], minutes, tool, seed, kept, arguments.peers_python))
            publish()


if __name__ == "__main__":
    main()
