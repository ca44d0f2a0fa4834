"""Large searches: python -m benchmarks.scaling local | ray | ray-training | journal | memory | large"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import deepswarm_tf
from benchmarks.loopback import ray_cluster
from benchmarks.records import resident_bytes
from deepswarm_tf.run.workers.local import LocalWorkers
from deepswarm_tf.storage.record import Record
from tests.fakes import FakeBackend, fake_search, images

SEARCH_ONLY = {"final__finalists": 0, "final__epochs": 0}
COMMAND = [sys.executable, "-m", "deepswarm_tf"]


def speed_up(scratch, **where):
    """Trials sleep for 1 to 7 s. Work is seconds slept, for each second from the first trial to the last."""
    LocalWorkers.warm_up = None
    for strategy in ("aco", "ga"):
        rates = {}
        for workers, trials in ((1, 6), (16, 320)):
            options = {
                "strategy": strategy,
                "workers": workers,
                "trials": trials,
                "isolate": True,
                **SEARCH_ONLY,
                **where,
            }
            record = fake_search(scratch / f"{strategy}-{workers}", backend=FakeBackend(pause=4.0), **options)
            slept = sum(FakeBackend(pause=4.0).pause_for(each.job) for each in record.trainings)
            rates[workers] = slept / (max(each.ended_at for each in record.trainings) - record.decisions["0:began"])
        print(f"{strategy}: 16 workers do {rates[16] / rates[1]:.1f} times the work of one")


def on_ray(scratch):
    with ray_cluster(cpus_per_node=8) as (cluster, _):
        speed_up(scratch, ray=cluster.address)


def training_on_ray(scratch):
    """A real search, with Keras on both nodes."""
    with ray_cluster(cpus_per_node=1) as (cluster, _):
        overrides = {"ray": cluster.address}
        result = deepswarm_tf.search("digits", time="90s", workers=2, run=scratch / "run", overrides=overrides)
    print({key: result.summary[key] for key in ("trials", "failed_trials", "seconds", "test_score")})


def long_journal(scratch):
    """Random search makes the journal, since that takes least time; its lines are as long as any other's."""
    options = {"trials": 10_000, "strategy": "random", **SEARCH_ONLY}
    fake_search(scratch / "run", **options)
    began = time.perf_counter()
    subprocess.run([*COMMAND, "status", scratch / "run"], check=True, stdout=subprocess.DEVNULL)
    print(f"status: {time.perf_counter() - began:.2f} s")
    before, began = Record(scratch / "run").elapsed, time.perf_counter()
    record = fake_search(scratch / "run", **{**options, "trials": 10_001})
    print(f"replay, up to the next trial's end: {record.trainings[-1].ended_at - before:.2f} s")
    print(f"with the summary and the report: {time.perf_counter() - began:.2f} s")


def memory(scratch):
    folder = scratch / "run"
    settings = [
        "backend.epochs=0.3",
        "final.epochs=0",
        "final.finalists=0",
        "max_weights_mb=20",
        "max_parameters=150000",
    ]
    command = [*COMMAND, "digits", "--trials", "500", "--run", folder, *(f"--set={each}" for each in settings)]
    process, resident, stored = subprocess.Popen(command, stdout=subprocess.PIPE, text=True), [], 0
    for line in process.stdout:
        if " trial " in line and "parameters" in line:
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            resident.append(sum(map(resident_bytes, family)))
            stored = max(stored, sum(map(size, folder.glob("weights/*.pkl"))))
    assert process.wait() == 0 and len(Record(folder).trials) == 500
    with (folder / "trials.csv").open() as file:
        failed = sum(row["status"] != "ok" for row in csv.DictReader(file))
    print(f"resident after 50: {resident[49] / 1e6:.0f} MB; after 500: {resident[-1] / 1e6:.0f} MB")
    print(f"most: {max(resident) / 1e6:.0f} MB; weights at most: {stored / 1e6:.1f} of 20 MB; failed: {failed}")


def large_data(scratch, count=163_000):
    """8 GB of made-up images, searched for a minute."""
    pattern, labels = images(1000, side=128)
    x = np.lib.format.open_memmap(scratch / "x.npy", "w+", np.uint8, (count, 128, 128, 3))
    for start in range(0, count, 1000):
        x[start : start + 1000] = pattern[..., None]
        x[start : start + 1000, -1, 0] = np.arange(start, start + 1000)[:, None] >> np.array([0, 8, 16])  # no two alike
    np.save(scratch / "y.npy", np.resize(labels, count))
    del x
    script = "import numpy, deepswarm_tf; deepswarm_tf.search('x.npy', numpy.load('y.npy'), time='1m', run='run')"
    script += "; print(next(line for line in open('/proc/self/status') if 'VmHWM' in line))"
    subprocess.run(
        [sys.executable, "-c", script], cwd=scratch, check=True, env={**os.environ, "PYTHONPATH": os.getcwd()}
    )


def size(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


if __name__ == "__main__":
    checks = {"local": speed_up, "ray": on_ray, "journal": long_journal, "memory": memory, "large": large_data}
    checks["ray-training"] = training_on_ray
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    with tempfile.TemporaryDirectory() as temporary:
        checks[parser.parse_args().check](Path(temporary))
