"""Data that is ready to train on."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.metrics import Metric
from deepswarm_tf.problem.splits import Split, strata_of
from deepswarm_tf.problem.trends import Trend
from deepswarm_tf.problem.weights import with_mean_one
from deepswarm_tf.sources.examples import Kind, OriginKind, Task
from deepswarm_tf.sources.rows import FileArray, Rows
from deepswarm_tf.wording import counted, dimensions, some

SPLIT_FILE = "split.npz"
_MOST_VALIDATION_OUTPUTS, _FEWEST_VALIDATED = 10_000_000, 1000
_SAMPLED_WITH_FILES = 48
_ENOUGH_TO_BAG = 0.8  # of the rows that the largest fold trains on


def sample_size(codec: Codec) -> int:
    """How many examples it takes to check an export."""
    return _SAMPLED_WITH_FILES if codec.files else min(500, max(16, 400_000 // math.prod(codec.shape)))


@dataclass(frozen=True, eq=False)
class Part:
    """Rows on one side of a split. Labels are class indices (n,), or else float32 (n, outputs)."""

    rows: Rows
    labels: np.ndarray
    weights: np.ndarray | None
    task: Task
    seed: int
    # Rows that share a number are left out together. None where order or the user decides what is held out.
    units: np.ndarray | None = None
    # Where the user finds each row: a file's absolute path, a series' name, or its position in what they gave.
    origins: np.ndarray = field(default_factory=lambda: np.arange(0))

    def __post_init__(self) -> None:
        if not len(self.origins):
            object.__setattr__(self, "origins", np.arange(len(self.rows)))

    def __len__(self) -> int:
        return len(self.rows)

    def inputs(self, positions: np.ndarray) -> np.ndarray:
        """A fresh array (n, *shape), unscaled: uint8 where that is stored, and otherwise float32."""
        return self.rows.take(positions)

    def select(self, positions: np.ndarray) -> "Part":
        weights = None if self.weights is None else with_mean_one(self.weights[positions])
        units = None if self.units is None else self.units[positions]
        rows, labels = self.rows.select(positions), self.labels[positions]
        return replace(self, rows=rows, labels=labels, weights=weights, units=units, origins=self.origins[positions])

    def sample(self, count: int) -> "Part":
        """A fixed stratified subset of at most `count` rows, which holds every smaller one."""
        if count >= len(self):
            return self
        order = np.random.default_rng(self.seed).permutation(len(self))
        strata = strata_of(self.labels, self.task != "regression")[order]
        sizes, by_stratum = np.bincount(strata), strata.argsort(kind="stable")
        rank = np.arange(len(self)) - np.repeat(sizes.cumsum() - sizes, sizes)
        # Rows are taken by how far into its stratum each lies, so the first of every stratum comes first.
        taken = (rank / np.repeat(sizes, sizes)).argsort(kind="stable")[:count]
        return self.select(np.sort(order[by_stratum[taken]]))


@dataclass(frozen=True, eq=False)
class Problem:
    train: Part
    validation: Part | None
    test: Part | None
    folds: tuple[tuple[Part, Part], ...]
    metric: Metric
    codec: Codec
    fingerprint: str
    location: str | None
    split: Split
    notes: tuple[str, ...]
    class_weights: np.ndarray | None = None  # in the loss, and part of each training row's weight
    costs: np.ndarray | None = None  # the same, if the user asked for them: then they choose the labels too
    test_copies: int = 0  # test examples that are left out because they repeat others
    origin_kind: OriginKind = "row"  # what the parts' `origins` are
    trend: Trend | None = None
    every_row: Part | None = None  # of flat features: the training rows and those held out, unless the user chose them
    # For each column of files: the kernel and bias that end its branch, and its values for the `sampled` rows.
    file_heads: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    sample_files: tuple[np.ndarray, ...] = ()

    @property
    def kind(self) -> Kind:
        return self.codec.kind

    @property
    def shape(self) -> tuple[int, ...]:
        """One example, with the channel axis last."""
        return self.codec.shape

    @property
    def raw_shape(self) -> tuple[int, ...]:
        """One example as the user gave it; for a table, as encoded. It reshapes to `shape`."""
        return self.codec.raw_shape

    @property
    def task(self) -> Task:
        return self.codec.labels.task

    @property
    def outputs(self) -> int:
        return self.codec.labels.outputs

    def validation_sample(self, count: int | None) -> Part | None:
        """At most `count` rows, and with very many classes no more than their outputs leave room for."""
        most = max(_FEWEST_VALIDATED, _MOST_VALIDATION_OUTPUTS // self.outputs)
        return self.validation and self.validation.sample(min(count or most, most))

    def held_out(self, count: int | None = None) -> list[Part]:
        """The rows that trainings are scored on: a sample of the validation data, or each fold's in turn."""
        sample = self.validation_sample(count)
        return [sample] if sample else [part for _, part in self.folds]

    def splits(self, count: int | None = None) -> tuple[tuple[Part, Part], ...]:
        """For each of `held_out`, the rows that train and then those rows."""
        return self.folds or ((self.train, self.held_out(count)[0]),)

    @property
    def bagged_folds(self) -> list[int]:
        """The folds whose models are delivered. In time order, the early ones have learnt from too little."""
        sizes = [len(train) for train, _ in self.folds] or [1]
        return [fold for fold, size in enumerate(sizes) if size >= _ENOUGH_TO_BAG * max(sizes)]

    @property
    def sampled(self) -> Part:
        return (self.validation or self.train).sample(sample_size(self.codec))

    def export_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, as the delivered model takes them, and labels."""
        sample = self.sampled
        return np.concatenate([sample.inputs(np.arange(len(sample))), *self.sample_files], axis=1), sample.labels

    def save(self, folder: Path) -> None:
        """Write what `prepare(saved=folder)` and `Codec.load` read."""
        self.codec.save(folder)
        self.split.save(folder / SPLIT_FILE, self.fingerprint)

    def in_memory(self) -> "Problem":
        """A copy that refers to no file."""
        loaded: dict[FileArray, np.ndarray] = {}

        def load(part: Part) -> Part:
            store = part.rows.store
            if not isinstance(store, FileArray):
                return part
            if store not in loaded:
                loaded[store] = store.whole()
            return replace(part, rows=replace(part.rows, store=loaded[store]))

        return replace(
            self,
            train=load(self.train),
            validation=None if self.validation is None else load(self.validation),
            test=None if self.test is None else load(self.test),
            every_row=None if self.every_row is None else load(self.every_row),
            folds=tuple((load(train), load(held)) for train, held in self.folds),
        )

    def describe(self) -> list[str]:
        """What was understood, a line for each fact."""
        method, *split_notes = self.split.notes
        if self.validation is None:
            sizes = f"{len(self.train):,} training, in {len(self.folds)} cross-validation folds ({method})"
        else:
            sizes = f"{len(self.train):,} training, {len(self.validation):,} validation ({method})"
        shape = counted(self.shape[0], "feature") if self.kind == "flat" else f"{self.kind}, {dimensions(self.shape)}"
        return [
            f"Task: {self.task}",
            f"Input: {shape}",
            self._describe_labels(),
            f"Split: {sizes}, {'no test data' if self.test is None else f'{len(self.test):,} test'}",
            f"Metric: {self.metric.name} ({'higher' if self.metric.maximise else 'lower'} is better)",
            *self.notes,
            *split_notes,
            *self._describe_copies(),
        ]

    def _describe_copies(self) -> list[str]:
        left = "so there is no test score" if self.test is None else "so the test score is that of the others"
        copies = f"{counted(self.test_copies, 'test example')} left out as copies of training or validation examples"
        return [f"{copies}, {left}"] if self.test_copies else []

    def _describe_labels(self) -> str:
        labels = self.train.labels
        if self.codec.classes is None:
            ends = self.codec.labels.in_units(np.array([labels.min(axis=0), labels.max(axis=0)]))
            ranges = zip(self.codec.output_names, *ends, strict=True)
            return "Targets: " + some(f"{name} ({low:,.7g} to {high:,.7g})" for name, low, high in ranges)
        counts = np.bincount(labels, minlength=self.outputs) if labels.ndim == 1 else np.count_nonzero(labels, axis=0)
        listed = some((f"{name} ({count:,})" for name, count in zip(self.codec.classes, counts, strict=True)), 20)
        return f"Classes ({self.outputs}, with training counts): {listed}"
