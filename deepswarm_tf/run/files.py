"""Chooses a branch for each of a table's columns of files, and runs it over them, once, before the search."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.model.timing import litert_arithmetic
from deepswarm_tf.problem.columns import FileCode
from deepswarm_tf.run.backbones import Backbones
from deepswarm_tf.schedule.costs import FROZEN_PACE, assembly_seconds, work
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.sources.examples import FileCells
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.space.cost import Cost, Limits
from deepswarm_tf.space.file_branches import FILE_BACKBONES, FileBranch, Nodes, branch_of, branches_for
from deepswarm_tf.startup import import_keras
from deepswarm_tf.storage.cached import cached_array
from deepswarm_tf.storage.folder import CACHE, RunFolder

_TIME_SHARE, _UNTIMED_SECONDS = 0.5, 120.0  # at the nominal pace
_START_SECONDS = 6.0  # to import Keras
_LIMITS_SHARE = 0.75  # the table's networks have the rest
_SAMPLED_SOUNDS = 16
_BUILDS_TO_SAVE = 1.5  # writing a branch takes so many times as long as building it


class FileBranches:
    def __init__(self, settings: SearchSettings, folder: RunFolder, backbones: Backbones) -> None:
        self._settings, self._folder, self._backbones = settings, folder, backbones
        self.chosen: dict[str, FileBranch] = {}

    @property
    def cost(self) -> Cost:
        return sum((each.architecture.cost for each in self.chosen.values()), Cost(0, 0, networks=0))

    @property
    def saving_seconds(self) -> float:
        """What they add to saving a model."""
        return _BUILDS_TO_SAVE * sum(assembly_seconds(each.architecture) for each in self.chosen.values())

    def __call__(self, columns: dict[str, tuple[FileCode, Rows, Sequence[FileCells]]]) -> dict[str, list[np.ndarray]]:
        if Limits.on_export(self._settings).bind_export:
            raise SettingsError(
                "max_size and max_latency cannot be kept for a table with files beside other columns. Use "
                "max_parameters and max_multiply_adds, or learn from one side: set data.kind to image, signal or flat."
            )
        counts = {name: sum(len(each.decoded) for each in cells) for name, (_, _, cells) in columns.items()}
        choices = self._folder.decide(
            "file_branches",
            lambda: {name: self._choice(columns[name][0], counts[name], len(columns)) for name in columns},
        )
        for name, (code, trained, _) in columns.items():
            sample = trained.take(
                slice(None, None, 1 + len(trained) // _SAMPLED_SOUNDS) if code.sample_rate else slice(0)
            )
            self.chosen[name] = FileBranch(
                code, branch_of(code, choices[name], litert_arithmetic()), sample.astype(np.float32)
            )
        self._backbones.for_files([name for each in self.chosen.values() for name in each.architecture.backbones])
        return {name: self._outputs(self.chosen[name], cells) for name, (_, _, cells) in columns.items()}

    def describe(self) -> list[str]:
        return [f"Branch for '{name}': {each.architecture.brief()}, frozen" for name, each in self.chosen.items()]

    def _choice(self, code: FileCode, files: int, among: int) -> Nodes:
        """The most accurate that the time and the limits allow."""
        left = (
            self._settings.time - self._folder.clock.now() - _START_SECONDS if self._settings.time else _UNTIMED_SECONDS
        )
        seconds, limits = _TIME_SHARE * left / among, Limits.of(self._settings)
        backbones = [] if code.sample_rate else self._backbones.within_reach(list(FILE_BACKBONES))
        options = list(branches_for(code, backbones))
        if not (allowed := [each for each in options if limits.admits(each[1].cost * (among / _LIMITS_SHARE))]):
            remedy = limits.remedy(options[-1][1].cost * (among / _LIMITS_SHARE)) if options else "longer recordings"
            raise SettingsError(f"No branch can read these {code.describe()} within the limits. It takes {remedy}.")
        # However short the time, a pretrained network is worth being late for.
        allowed = [each for each in allowed if each[1].backbones] or allowed
        for nodes, branch in allowed:
            if files * FROZEN_PACE * work(branch) + (1 + _BUILDS_TO_SAVE) * assembly_seconds(branch) <= seconds:
                return nodes
        return allowed[-1][0]

    def _outputs(self, branch: FileBranch, cells: Sequence[FileCells]) -> list[np.ndarray]:
        import_keras()
        from deepswarm_tf.model.files import branch_outputs

        parts, digest = [each.decoded for each in cells], hashlib.sha256(branch.architecture.key.encode())
        for each in cells:
            digest.update(each.digests.tobytes())
        path = self._folder.path / CACHE / f"features-{digest.hexdigest()[:16]}.npy"
        outputs = cached_array(path, partial(branch_outputs, branch, self._backbones.weights_folder, parts))
        return np.split(outputs, np.cumsum(list(map(len, parts)))[:-1])
