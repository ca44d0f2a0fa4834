"""Results that are saved as they come, so that a benchmark can be stopped and started again."""

import json
import math
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

RESULTS = Path(__file__).parent / "results"


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append(path, row):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(row) + "\n")


def resident_bytes(process):
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def watch(command, **streams):
    """Wall seconds, and the most memory that the process and its children held together."""
    began, peak = time.monotonic(), 0
    process = psutil.Popen([str(part) for part in command], **streams)
    while True:
        try:
            if code := process.wait(0.5):
                raise subprocess.CalledProcessError(int(code), command)
            return time.monotonic() - began, peak
        except psutil.TimeoutExpired:
            peak = max(peak, sum(map(resident_bytes, [process, *process.children(recursive=True)])))


def spread(values, digits=2):
    """The median, and the range if there is one."""
    median = f"{statistics.median(values):.{digits}f}"
    return median if len(values) == 1 else f"{median} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def measured(path: Path, row: str, run: Callable[[int], float], seeds: range, *, again: bool) -> list[float]:
    """`run(seed)` for each seed, so that a slow peer is measured once. Null is a target never reached."""

    def load() -> dict[str, dict[str, float | None]]:
        return json.loads(path.read_text()) if path.exists() else {}

    known = {} if again else load().get(row, {})
    for seed in seeds:
        if str(seed) not in known:
            value = run(seed)
            known[str(seed)] = round(value, 6) if math.isfinite(value) else None
            lines = (f" {json.dumps(name)}: {json.dumps(values)}" for name, values in (load() | {row: known}).items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return [math.inf if (value := known[str(seed)]) is None else value for seed in seeds]


def quartiles(values: list[float]) -> str:
    """Median (quartiles)."""
    low, high = np.quantile(values, [0.25, 0.75], method="nearest")
    return f"{np.median(values):.4g} ({low:.4g} to {high:.4g})"


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def rewrite(page, mark, parts):
    """Replaces what stands between <!-- mark --> and <!-- end -->."""
    block = "\n".join([f"<!-- {mark} -->", *(part + "\n" for part in parts if part), "<!-- end -->"])
    text = re.sub(f"(?s)<!-- {mark} -->.*?<!-- end -->", lambda _: block, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
