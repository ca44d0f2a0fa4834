"""Finds the reader for each thing in a `Dataset`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError, suggest
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources import arrays, named, streams
from deepswarm_tf.sources.dataset import Dataset
from deepswarm_tf.sources.examples import Examples, Source
from deepswarm_tf.sources.files import FileReaders
from deepswarm_tf.sources.folders import folder_source
from deepswarm_tf.sources.frames import is_categorical, is_frame, is_records, with_index_as_columns
from deepswarm_tf.sources.media import IMAGES, medium_of
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.sources.signals import SignalReader, Signals, is_padded, ragged
from deepswarm_tf.sources.suffixes import check_table_suffix


def existing_path(text: str | os.PathLike, names: tuple[str, ...] = ()) -> Path:
    path = Path(os.path.abspath(Path(text).expanduser()))
    if not path.exists():
        nearby = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggest(path.name, [*names, *nearby])
        if not hint.startswith("Did"):
            hint = f"Give a path that exists, or one of {', '.join(names)}." if names else "Check the path."
        raise DataError(f"There is no file or folder {path}. {hint}")
    if not os.access(path, os.R_OK):
        raise DataError(f"{path} may not be read by this user. Change its permissions.")
    return path


@dataclass
class SourceReader:
    dataset: Dataset
    settings: DataSettings
    files: FileReaders
    signals: SignalReader
    resumed: bool = False  # then `signals` already says whether arrays are padded
    first: Examples | None = None  # the training examples, once read

    def training(self) -> Source:
        dataset = self.dataset
        given = dataset.training_examples if dataset.training_examples is not None else self.settings.source
        if given is None:
            raise DataError("There is no data. Give --data, or pass examples and labels.")
        source = self._read(given, dataset.training_labels, "training")
        source.train = train = replace(source.train)
        self.first = train
        if dataset.groups is not None:
            train.groups = _per_example(dataset.groups, train, "groups")
        if dataset.sample_weight is not None:
            train.weights = _per_example(dataset.sample_weight, train, "sample weights")
        return source

    def add_held_out(self, source: Source) -> None:
        """Validation and test data that was given apart takes the place of the source's own."""
        dataset, files, train = self.dataset, self.files, source.train
        if files.sounds.rate:
            self.signals.shape, self.signals.padded = files.sounds.shape, True
        elif isinstance(train.inputs, Rows):
            files.medium, files.images.shape = IMAGES, files.images.shape or (*train.inputs.shape, 1)[:3]
        if dataset.validation_data is not None:
            source.validation = self._held_out(dataset.validation_data, None, "validation")
        test = dataset.testing_examples if dataset.testing_examples is not None else self.settings.test
        if test is not None:
            source.test = self._held_out(test, dataset.testing_labels, "test")

    def _held_out(self, given: Any, labels: Any, role: str) -> Examples:
        if role == "validation" and isinstance(given, tuple) and len(given) == 3:
            raise DataError("validation_data has three parts. Give (examples, labels): scores are not weighted.")
        source = self._read(given, labels, role)
        if part := getattr(source, role):
            used = f"Of {source.location}, only the {role} split is used"
            return replace(part, notes=[*part.notes, used, *source.train.notes])
        if (source.validation or source.test) and not self.files.images.crop:
            raise DataError(
                f"{source.location} is given as {role} data, but it has splits of its own, and none is for {role}. "
                "Give only the one to use."
            )
        return source.train

    def _read(self, given: Any, labels: Any, role: str) -> Source:
        if labels is None and isinstance(given, tuple | list) and len(given) == 2 and not is_records(given):
            given, labels = given
        if isinstance(given, str | os.PathLike):
            source = self._located(given, labels, role)
        elif streams.is_stream(given):
            _refuse_labels(labels, "A stream yields its own labels")
            source = Source(self._stream(given))
        else:
            source = Source(self._in_memory(given, labels, role))
        if is_categorical(labels):
            source.train.task = "classification"
        for examples in filter(None, (source.train, source.validation, source.test)):
            _check_counts(len(examples.inputs), examples.labels, role)
        if isinstance(source.train.inputs, Rows) and role == "training":
            for key in ("target", "group", "weight", "ignore", "keep", "series"):
                is_for_test = key == "target" and source.train.names is not None and self.settings.test
                if getattr(self.settings, key) and not is_for_test:
                    raise DataError(f"data.{key} names a column, but the data is not a table. Remove the setting.")
        source.train = self._evened(source.train, decides=role == "training" and not self.resumed)
        source.validation, source.test = (each and self._evened(each) for each in (source.validation, source.test))
        return source

    def _evened(self, examples: Examples, decides: bool = False) -> Examples:
        """Arrays of signals at the model's length. The training arrays decide whether that is what they are."""
        rows, settings = examples.inputs, self.settings
        if not isinstance(rows, Rows) or examples.kind or len(rows.shape) not in (1, 2) or settings.window:
            return examples
        if self.signals.padded or (decides and (settings.signal_length or is_padded(rows, settings.kind))):
            return self.signals.read(Signals(rows), examples)
        return examples

    def _located(self, given: str | os.PathLike, labels: Any, role: str) -> Source:
        if isinstance(given, str) and (name := named.known_name(given)) and not os.path.exists(given):
            _refuse_labels(labels, f"{name} has its own labels")
            return named.named_source(name)
        path = existing_path(given, named.NAMES)
        if path.is_dir() or path.suffix.lower() == ".npz":
            _refuse_labels(labels, f"{path} holds its own labels")
            if path.is_dir():
                source = arrays.idx_source(path) or folder_source(path, self.files)
            else:
                source = arrays.npz_source(path, self.signals.cache)
        elif path.suffix.lower() == ".npy":
            source = Source(self._in_memory(arrays.read_npy(path), labels, role))
        else:
            check_table_suffix(path)
            source = Source(self._table(path, labels, role))
        return replace(source, location=str(path) if labels is None else None)

    def _stream(self, given: Any) -> Examples:
        dataset = self.dataset
        if id(given) not in dataset.drained:
            ordered = self.settings.split == "time" or dataset.groups is not None or dataset.sample_weight is not None
            examples = streams.read_stream(given, dataset.length, self.signals.cache, keep_order=ordered)
            dataset.drained[id(given)] = examples
        return dataset.drained[id(given)]

    def _in_memory(self, given: Any, labels: Any, role: str) -> Examples:
        if is_frame(given):
            return self._table(given, labels, role)
        if labels is None:
            raise DataError(f"The {role} examples have no labels. Give one label for each example.")
        y = arrays.as_array(labels, f"{role} labels")
        if unequal := ragged(given):
            if self.first and not self.signals.padded:
                raise DataError(
                    f"The {role} examples differ in length, but the training examples do not. Bring them to that "
                    "length, or set data.signal_length to it for a model that takes any."
                )
            _check_counts(len(unequal), y, role)
            return self.signals.read(unequal, Examples.unread(y, label_names(labels)))
        array = arrays.as_array(given, f"{role} examples")
        if array.ndim == 1 and medium_of(array[:1]):
            _check_counts(len(array), y, role)
            paths = [os.path.abspath(path) for path in array.tolist()]
            return self.files.reader_for(paths).read(paths, Examples.unread(y))
        if array.ndim == 2 and array.dtype.kind in "OU":
            return self._table(array, labels, role)
        return Examples(arrays.as_rows(array, f"{role} examples"), y, label_names(labels))

    def _table(self, given: Any, labels: Any, role: str) -> Examples:
        from deepswarm_tf.sources.tables import label_of_each_row, table_examples
        from deepswarm_tf.sources.targets import spelt_as

        settings = self.settings
        if settings.series or settings.window:
            given = with_index_as_columns(given)
        if hasattr(labels, "index") and not settings.target:
            # Labels that were taken from the frame may still be in it.
            settings = settings.model_copy(update={"target": label_names(labels)})
        if labels is None and self.first and self.first.targets and not settings.target:
            settings = settings.model_copy(update={"target": self.first.targets})
        examples = table_examples(given, settings, self.first, labelled=labels is None)
        if labels is not None:
            y = arrays.as_array(labels, f"{role} labels")
            if settings.series and len(y) != len(examples.inputs):
                y = y[label_of_each_row(examples.inputs, settings.series, labels)]
            _check_counts(len(examples.inputs), y, role)
            examples.labels, examples.targets = y, label_names(labels)
        if self.first and examples.labels.dtype.kind in "UO":
            examples.labels = spelt_as(examples.labels, self.first.labels)
        return examples


def label_names(labels: Any) -> tuple[str, ...]:
    names = tuple(getattr(labels, "columns", [getattr(labels, "name", None)]))
    return names if all(isinstance(name, str) for name in names) else ()


def _refuse_labels(labels: Any, reason: str) -> None:
    if labels is not None:
        raise DataError(f"{reason}. Leave the labels argument out.")


def _check_counts(count: int, labels: np.ndarray, role: str) -> None:
    if labels.shape[:1] != (count,):
        found = len(np.atleast_1d(labels))
        raise DataError(f"The {role} data has {count:,} examples but {found:,} labels. Give one label for each.")


def _per_example(given: Any, train: Examples, what: str) -> np.ndarray:
    values = arrays.as_array(given, what)
    count = train.given or len(train.inputs)
    if values.shape not in ((count,), (count, 1)):
        raise DataError(f"The {what} have shape {values.shape}. Give one for each of the {count:,} training examples.")
    return values.reshape(-1)[train.places]
