"""Kill real runs at random moments and resume them: python -m benchmarks.kills --kills 100

After every kill the finished trials must all be there and best.keras must load. Each run must end with the trials
and scores of one that was never killed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

import psutil

from deepswarm_tf.startup import import_keras
from deepswarm_tf.storage.record import Record

# The final training is saved twice a second here, so that kills fall on its checkpoints too.
COMMAND = [
    sys.executable,
    "-c",
    "import sys; from deepswarm_tf import cli; from deepswarm_tf.run import dispatch; "
    "dispatch.LEG_SECONDS = 0.5; sys.exit(cli.main())",
]


def start_arguments(trials, epochs):
    settings = ["backend.epochs=1", f"final.epochs={epochs}", "final.finalists=0", "max_parameters=60000"]
    return ["digits", "--trials", str(trials), "--seed", "0", *(f"--set={each}" for each in settings)]


def lines(folder):
    journal = folder / "journal.jsonl"
    return journal.read_bytes().count(b"\n") if journal.exists() else 0


def finished(folder):
    return [(each.job, each.score) for each in Record(folder).trainings if each.finished]


def ending(folder):
    summary = json.loads((folder / "summary.json").read_text())
    return finished(folder), summary["validation_score"], summary["test_score"]


def kill_soon(process, folder, rng):
    """Waits for some progress, and then for a moment or hardly at all, which falls in the saving that follows."""
    wanted = lines(folder) + rng.randint(2, 6)
    while process.poll() is None and lines(folder) < wanted:
        time.sleep(0.002)
    time.sleep(rng.choice([0.02, 1.0]) * rng.random())
    if process.poll() is not None:
        return False
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    deadline = time.monotonic() + 60
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline, "a worker outlived its parent"
        time.sleep(0.05)
    return True


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survive(scratch, kills, seed=0, trials=5, epochs=24):
    """Returns how many kills fell in each stage."""
    keras, rng, stages, start = import_keras(), Random(seed), Counter(), start_arguments(trials, epochs)
    subprocess.run([*COMMAND, *start, "--run", scratch / "unbroken"], check=True, stdout=subprocess.DEVNULL)
    while stages.total() < kills:
        folder, before = Path(tempfile.mkdtemp(dir=scratch)), []
        arguments = [*start, "--run", folder]
        while True:
            process = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            if stages.total() >= kills or not kill_soon(process, folder, rng):
                break
            record, now = Record(folder), finished(folder)
            assert now[: len(before)] == before, "a finished training was lost"
            if now:
                keras.models.load_model(folder / "best.keras")
            last = record.trainings[-1] if record.trainings else None
            stage = (
                "start"
                if not last
                else "delivery"
                if last.job.purpose == "final" and last.finished
                else last.job.purpose
            )
            stages[stage] += 1
            before, arguments = now, ["resume", folder]
        assert process.wait() == 0
        assert ending(folder) == ending(scratch / "unbroken"), f"{folder} differs from the unbroken run"
    return stages


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        print("Survived:", dict(survive(Path(temporary), options.kills, options.seed)))
