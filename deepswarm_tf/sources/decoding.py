"""Decoding many files on every core, a batch at a time."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from deepswarm_tf.processes import exit_with_parent
from deepswarm_tf.sources.rows import CHUNK_BYTES

_PARALLEL_FILES = 3000  # starting processes costs about what decoding this many small files does


class Decoded(NamedTuple):
    paths: Sequence[str]
    examples: np.ndarray  # of the readable files
    digests: list[int]  # likewise
    failures: dict[str, str]  # path → cause
    partial: list[str]  # files of which only a part was read


@contextmanager
def processes(count: int, initializer: Callable[[int], None]) -> Iterator[Executor]:
    import loky

    pool = loky.ProcessPoolExecutor(count, initializer=initializer, initargs=(os.getpid(),))
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def in_batches(
    work: Callable[[Sequence[str]], Decoded], paths: Sequence[str], shape: tuple[int, ...]
) -> Iterator[Decoded]:
    size = max(4, min(len(paths) // 32, 512, CHUNK_BYTES // math.prod(shape)))
    batches = [paths[start : start + size] for start in range(0, len(paths), size)]
    if len(batches) < 2:
        yield from map(work, batches)
        return
    import loky

    workers = min(loky.cpu_count(), len(batches), 16)
    # Decoders release the GIL, but the Python around them does not, and that is most of the work for small files.
    with ThreadPoolExecutor(workers) if len(paths) < _PARALLEL_FILES else processes(workers, exit_with_parent) as pool:
        # A window at a time, so that finished batches cannot pile up in memory.
        for start in range(0, len(batches), 8 * workers):
            yield from pool.map(work, batches[start : start + 8 * workers])
