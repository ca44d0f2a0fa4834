"""The outputs of frozen branches, computed once for all the trials that read them."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from deepswarm_tf.model.inference import predict_rows
from deepswarm_tf.model.network import Network, Scaling
from deepswarm_tf.problem.linear import unit_rows
from deepswarm_tf.problem.problem import Part
from deepswarm_tf.sources.rows import taken_from
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.storage.cached import cached_array

FEATURE_BYTES, GRAM_BYTES = 600 << 20, 300 << 20


@dataclass(frozen=True)
class Readout:
    """For every row: standardised, and scaled so that a row's squares add up to 1 on average."""

    key: Hashable
    values: np.ndarray
    mean: np.ndarray
    spread: np.ndarray


class _Bounded:
    """Forgets what was used longest ago."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Any], size: Callable[[Any], int]) -> Any:
        if key not in self._kept:
            made = make()
            self._kept[key] = made, size(made)
        self._kept.move_to_end(key)
        found = self._kept[key][0]
        while sum(size for _, size in self._kept.values()) > self._most:
            self._kept.popitem(last=False)
        return found


class FeatureCache:
    def __init__(self, parts: Sequence[Part], scaling: Scaling, folder: Path | None) -> None:
        """The first part is the one that trains. `folder` is in the run's own, which another machine lacks."""
        self._parts, self._scaling, self._folder = parts, scaling, folder
        self._count = sum(map(len, parts))
        self._features, self._grams = _Bounded(FEATURE_BYTES), _Bounded(GRAM_BYTES)
        self.pass_seconds = 0.0  # spent running networks so far, without building or tracing them

    def readouts(self, branch: Architecture, mirror: bool) -> dict[str, Readout]:
        """With `mirror`, of the mean over each image and its mirror image."""
        every = self._features.get(
            (branch.source, mirror),
            lambda: self._standardised(branch.reading(), mirror),
            lambda made: sum(each.values.nbytes for each in made.values()),
        )
        return {name: every[name] for name in branch.readouts}

    def gram(self, readout: Readout) -> np.ndarray:
        return self._grams.get(readout.key, lambda: readout.values @ readout.values.T, lambda made: made.nbytes)

    def _standardised(self, whole: Architecture, mirror: bool) -> dict[str, Readout]:
        outputs = self._outputs(whole, mirrored=False)
        if mirror:
            outputs = (outputs + self._outputs(whole, mirrored=True)) / 2
        readouts, ends = {}, np.cumsum(list(whole.readouts.values()))
        for name, values in zip(whole.readouts, np.split(outputs, ends[:-1], axis=1), strict=True):
            mean, spread = unit_rows(values[: len(self._parts[0])])
            readouts[name] = Readout((whole.source, mirror, name), (values - mean) / spread, mean, spread)
        return readouts

    def _outputs(self, whole: Architecture, mirrored: bool) -> np.ndarray:
        """A backbone's are kept on disk too, for other workers and for a resumed run."""
        if not (self._folder and whole.backbones):
            return self._computed(whole, mirrored)
        path = self._folder / f"features-{whole.source}-{self._count}{'-mirrored' * mirrored}.npy"
        return cached_array(path, lambda: self._computed(whole, mirrored))

    def _computed(self, whole: Architecture, mirrored: bool) -> np.ndarray:
        inputs, times = keras.Input(self._scaling.shape, dtype="float32"), []
        network = Network(whole, self._scaling)
        flat = keras.layers.Flatten(data_format="channels_last", dtype="float32")

        def batch(rows: np.ndarray) -> np.ndarray:
            times.append(time.monotonic())
            taken = taken_from([part.rows for part in self._parts], rows)
            taken = trend.held(taken) if (trend := self._scaling.trend) else taken
            return np.flip(taken, 2) if mirrored else taken

        model = keras.Model(inputs, flat(network.features(inputs)))
        outputs = predict_rows(model, self._count, batch)
        steps = np.diff([*times, time.monotonic()])
        self.pass_seconds += float(np.median(steps) * len(steps))
        return outputs
