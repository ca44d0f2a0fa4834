"""Training batches, as a pure function of (seed, step). They reach the device in blocks of consecutive steps."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np

from deepswarm_tf.problem.problem import Part
from deepswarm_tf.settings.schema import Augmentation
from deepswarm_tf.train.augmentation import draw_parameters
from deepswarm_tf.train.device_data import Tensors, copy_to_device, get_example_bytes, read_examples

MAX_BLOCK_STEPS = 32
_MAX_STREAMED_BLOCK_BYTES = 64e6


class Batches:
    """Every batch is full, so that one compiled step serves: the epochs follow each other without a break.

    A block maps "inputs", "labels" and "weights" to tensors of examples. For each of its steps, "rows" has the batch's
    rows in `part`, "indices" has their indices in those tensors, and "augmentation" has their parameters.
    With `resident_examples`, which is all of `part` on the device, no examples are transferred. Otherwise each
    block's are read on a thread, while the block before it trains.
    """

    def __init__(
        self, part: Part, size: int, seed: int, augmentation: Augmentation, resident_examples: Tensors | None = None
    ) -> None:
        self._part, self._size, self._seed, self._augmentation = part, size, seed, augmentation
        self._resident_examples, self._sides = resident_examples, part.inputs(np.arange(1)).shape[1:-1]
        streamed_steps = int(np.clip(_MAX_STREAMED_BLOCK_BYTES // (size * get_example_bytes(part)), 1, MAX_BLOCK_STEPS))
        self.block_steps = MAX_BLOCK_STEPS if resident_examples else streamed_steps
        self._starts_flipped = np.random.default_rng([seed, 1]).integers(0, 2, len(part), dtype=np.int8)
        self._get_epoch = lru_cache(maxsize=2)(self._draw_epoch)
        self._current: tuple[int, Tensors] = (-1, {})
        self._prefetched: dict[int, Future[dict[str, np.ndarray]]] = {}

    def get_block(self, step: int) -> Tensors:
        """Returns the block that contains `step`, at the index `step % block_steps`."""
        number = step // self.block_steps
        if number != self._current[0]:
            arrays = self._prefetched[number].result() if number in self._prefetched else self._read_block(number)
            self._current = number, copy_to_device(arrays) | (self._resident_examples or {})
            if not self._resident_examples:
                executor = ThreadPoolExecutor(1)
                self._prefetched = {number + 1: executor.submit(self._read_block, number + 1)}
                executor.shutdown(wait=False)
        return self._current[1]

    def _read_block(self, number: int) -> dict[str, np.ndarray]:
        count, row_count = self.block_steps * self._size, len(self._part)
        start, stop = number * count, (number + 1) * count
        pieces = [
            [array[max(0, start - epoch * row_count) : stop - epoch * row_count] for array in self._get_epoch(epoch)]
            for epoch in range(start // row_count, (stop - 1) // row_count + 1)
        ]
        rows, parameters = map(np.concatenate, zip(*pieces, strict=True))
        indices = rows if self._resident_examples else np.arange(count, dtype=np.int32)
        by_step = {"rows": rows, "indices": indices, "augmentation": parameters}
        block = {name: array.reshape(self.block_steps, self._size, *array.shape[1:]) for name, array in by_step.items()}
        return block if self._resident_examples else block | read_examples(self._part, rows)

    def _draw_epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the order of the rows, and their augmentation parameters. Flips alternate between epochs."""
        rng = np.random.default_rng([self._seed, 0, epoch])
        rows = rng.permutation(len(self._part)).astype(np.int32)
        if not self._sides:
            return rows, np.zeros((len(rows), 1), np.float32)
        is_flipped = (self._starts_flipped[rows] + epoch % 2) % 2 == 1
        return rows, draw_parameters(self._augmentation, self._sides, is_flipped, rng)
