"""From the outputs of a column's frozen branch to the few features that the table's networks read."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.columns import FileCode
from deepswarm_tf.problem.linear import principal_axes, ridge_kernel, unit_rows
from deepswarm_tf.problem.problem import Part
from deepswarm_tf.problem.splits import Split
from deepswarm_tf.problem.standard_targets import Targets
from deepswarm_tf.problem.target_means import totals
from deepswarm_tf.sources.examples import Examples, FileCells, Source
from deepswarm_tf.sources.rows import Rows

MOST_FILE_SCORES = 256
# Scores hold what a file says of the target by itself. Components let it interact with the other columns.
_MOST_COMPONENTS, _FILES_PER_COMPONENT = 16, 60
_MOST_FILES_FOR_AXES = 5000

Head = tuple[np.ndarray, np.ndarray]  # a kernel and a bias
# Each column's code, its training files, and its cells in each table → the branch's outputs for each table's files.
RunBranches = Callable[[dict[str, tuple[FileCode, Rows, Sequence[FileCells]]]], dict[str, list[np.ndarray]]]


def plan_files(code: FileCode, different: int, scores: int) -> FileCode:
    """For so many `different` files."""
    return replace(code, components=min(_MOST_COMPONENTS, max(2, different // _FILES_PER_COMPONENT)), scores=scores)


def _files_in(cells: FileCells, rows: np.ndarray) -> np.ndarray:
    return np.setdiff1d(cells.positions[rows], -1)


class FileFit:
    """`outputs` are the branch's for each file of the training source, whose rows `train` are."""

    def __init__(self, code: FileCode, cells: FileCells, outputs: np.ndarray, train: np.ndarray) -> None:
        seen, self._positions = _files_in(cells, train), cells.positions
        self._mean, self._spread = unit_rows(outputs[seen])
        self._values = (outputs - self._mean) / self._spread
        self._axes = principal_axes(self._values[seen[:: 1 + len(seen) // _MOST_FILES_FOR_AXES]], code.components)

    def head(self, targets: np.ndarray, weights: np.ndarray) -> Head:
        """For the branch's outputs as they come. `targets` and `weights` are for every row."""
        kernel = self._kernel(targets, weights) / self._spread[:, None]
        return kernel, -self._mean @ kernel

    def features(self, targets: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return _by_row(self._values @ self._kernel(targets, weights), self._positions[rows])

    def _kernel(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A file stands for all its rows, with their mean target and their total weight."""
        sums = totals(self._positions + 1, len(self._values) + 1, targets, weights)[1:]
        means = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-12)
        return np.hstack([self._axes, ridge_kernel(self._values, means, sums[:, -1])])


def _by_row(by_file: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Zeros for a row with no file."""
    return np.vstack([by_file, np.zeros((1, by_file.shape[1]), np.float32)])[positions]


class FileFeatures:
    """For every column of files in a source, if it has any."""

    def __init__(self, codec: Codec, source: Source, split: Split, run_branches: RunBranches | None) -> None:
        self._codec, self.fits, self.heads = codec, dict[str, FileFit](), dict[str, Head]()
        self._tables, self._outputs = [each for each in (source.train, source.validation, source.test) if each], {}
        if not (codec.files and run_branches):
            return
        own, targets, known = source.train.files, Targets.of(source.train, codec.labels), split.known
        trained = {name: own[name].decoded.select(_files_in(own[name], split.train)) for name in codec.files}
        self._outputs = run_branches(
            {
                name: (code, trained[name], [each.files[name] for each in self._tables])
                for name, code in codec.files.items()
            }
        )
        weights = targets.weights * np.isin(np.arange(len(targets.weights)), known)
        for name, code in codec.files.items():
            self.fits[name] = FileFit(code, own[name], self._outputs[name][0], split.train)
            self.heads[name] = self.fits[name].head(targets.standardised(MOST_FILE_SCORES, known), weights)

    def filled(self, rows: Rows, examples: Examples) -> Rows:
        """An encoded table, with what the delivered model's branches give for its files."""
        for name, (kernel, bias) in self.heads.items():
            assert self._codec.table and isinstance(rows.store, np.ndarray)
            outputs, places = self._outputs[name][self._tables.index(examples)], self._codec.table.places_of(name)
            rows.store[:, places[1:]] = _by_row(outputs @ kernel + bias, examples.files[name].positions)
        return rows

    def beside(self, part: Part, examples: Examples) -> tuple[np.ndarray, ...]:
        """For each column, the values of the files in those of the examples that the part holds."""
        found = []
        for name, code in self._codec.files.items():
            positions, values = examples.files[name].positions[part.rows.index], np.zeros((len(part), code.size), "f4")
            values[positions >= 0] = examples.files[name].decoded.take(positions[positions >= 0]).reshape(-1, code.size)
            found.append(values)
        return tuple(found)
