"""How long data takes to be ready, at first and on resume, and how much memory reading all of it takes.

    python benchmarks/loading.py FOLDER_OR_NPZ... [CSV:TARGET]... [--synthetic GIGABYTES] [--photos COUNT]

Every measurement is a fresh process, and its time includes importing the package. Unix only.
"""

import argparse
import io
import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BATCH = 128
SYNTHETIC_SHAPE = (64, 64, 3)


def measure(source: str, run: Path) -> dict[str, float]:
    started = time.perf_counter()
    sys.path.insert(0, str(ROOT))
    import numpy as np

    from deepswarm_tf.data import Dataset, prepare
    from deepswarm_tf.settings.schema import DataSettings

    location, _, target = source.partition(":")
    dataset = Dataset(location, np.arange(len(np.load(location, "r"))) % 10 if location.endswith(".npy") else None)
    saved = run if (run / "codec.json").exists() else None
    problem = prepare(
        dataset, DataSettings(target=(target,) if target else None), seed=0, cache=run / "cache", saved=saved
    )
    ready = time.perf_counter()
    problem.save(run)
    order = np.random.default_rng(0).permutation(len(problem.train))
    reading = time.perf_counter()
    for start in range(0, len(order), BATCH):
        problem.train.inputs(order[start : start + BATCH])
    return {
        "ready": ready - started,
        "rows_per_second": len(order) / (time.perf_counter() - reading),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        / (1e6 if sys.platform == "darwin" else 1e6 / 1024),
        "examples": sum(len(part) for part in (problem.train, problem.validation, problem.test) if part is not None),
    }


def first_and_resumed(source: str) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, __file__, source, "--one", run]
        return [json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout) for _ in range(2)]


def summarise(source: str, repeats: int) -> dict[str, Any]:
    first, resumed = zip(*(first_and_resumed(source) for _ in range(repeats)), strict=True)
    return {
        "data": Path(source).name,
        "examples": first[0]["examples"],
        "first_seconds": [round(run["ready"], 2) for run in first],
        "resume_seconds": [round(run["ready"], 2) for run in resumed],
        "rows_per_second": round(statistics.median(run["rows_per_second"] for run in resumed)),
        "peak_mb": round(max(run["peak_mb"] for run in first + resumed)),
    }


def write_synthetic(folder: Path, gigabytes: float) -> str:
    import numpy as np

    path, row_bytes = folder / f"random-{gigabytes:g}GB.npy", int(np.prod(SYNTHETIC_SHAPE))
    count, rng = int(gigabytes * 1e9 / row_bytes), np.random.default_rng(0)
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (count, *SYNTHETIC_SHAPE)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(count):
            file.write(rng.bytes(row_bytes))
    return str(path)


def write_photos(folder: Path, count: int) -> str:
    """Copies of one grainy 12-megapixel JPEG of about the size that a phone writes."""
    import numpy as np
    from PIL import Image

    rng = np.random.default_rng(0)
    scene = Image.fromarray(rng.integers(20, 236, (24, 32, 3), np.uint8)).resize((4032, 3024))
    photo = io.BytesIO()
    Image.fromarray(np.asarray(scene) + rng.integers(0, 18, (3024, 4032, 1), np.uint8)).save(photo, "JPEG", quality=88)
    root = folder / f"photos-12MP-{photo.tell() / 1e6:.1f}MB"
    for number in range(count):
        path = root / f"class-{number % 2}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo.getvalue())
    return str(root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*")
    parser.add_argument("--synthetic", type=float, help="also measure this many gigabytes of random images")
    parser.add_argument("--photos", type=int, help="also measure this many made-up phone photos")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / "results" / "loading.json")
    parser.add_argument("--one", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(options.sources[0], options.one)))
        return

    with tempfile.TemporaryDirectory() as scratch:
        synthetic = [write_synthetic(Path(scratch), options.synthetic)] if options.synthetic else []
        results = [summarise(source, options.repeats) for source in options.sources + synthetic]
        if options.photos:  # last, since a child inherits this process's peak memory
            results.append(summarise(write_photos(Path(scratch), options.photos), options.repeats))
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    options.results.write_text(json.dumps({"machine": machine, "results": results}, indent=1) + "\n")
    print(
        "| Data | Examples | Ready, s | On resume, s | Shuffled rows a second | Peak memory, MB |\n" + "|---" * 6 + "|"
    )
    for result in results:
        first, resumed = (statistics.median(result[key]) for key in ("first_seconds", "resume_seconds"))
        print(
            f"| {result['data']} | {result['examples']:,} | {first:.1f} | {resumed:.1f} "
            f"| {result['rows_per_second']:,} | {result['peak_mb']:,} |"
        )


if __name__ == "__main__":
    main()
