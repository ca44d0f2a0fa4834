"""A `Dataset` → a `Problem`. Only training and validation data decide anything."""

import hashlib
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from deepswarm_tf.errors import DataError, RunFolderError
from deepswarm_tf.problem import leaks, shapes, splits, trends, weights
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.columns import FileCode
from deepswarm_tf.problem.encoding import values_of
from deepswarm_tf.problem.fit_files import FileFeatures, FileFit, RunBranches
from deepswarm_tf.problem.labels import LabelCode, tidy_labels
from deepswarm_tf.problem.metrics import Metric, check_metric, check_targets, choose_metric
from deepswarm_tf.problem.near_copies import near_copies
from deepswarm_tf.problem.problem import SPLIT_FILE, Part, Problem
from deepswarm_tf.problem.reading import read_source
from deepswarm_tf.problem.scales import Scale
from deepswarm_tf.problem.splits import Split
from deepswarm_tf.problem.standard_targets import Targets
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources.dataset import Dataset
from deepswarm_tf.sources.examples import Examples, Source
from deepswarm_tf.sources.rows import IN_MEMORY_BYTES, Rows, stored
from deepswarm_tf.wording import counted, dimensions

FEWEST_ROWS = 6


def prepare(
    dataset: Dataset,
    settings: DataSettings,
    *,
    seed: int,
    metric: str | Metric | None = None,
    cache: Path,
    saved: Path | None = None,
    seconds: float | None = None,
    has_backbones: Callable[[], bool] = lambda: False,
    run_branches: RunBranches | None = None,
) -> Problem:
    """Read, check, code and split the data.

    Decoded data goes to `cache`. `saved` is where `Problem.save` wrote the split and codec to use again.
    `seconds`, the run's budget, informs the resolution of photos, and so does `has_backbones`: whether pretrained
    ones will read them. That is asked only of image files, since it may start a download. Without `run_branches`,
    the features of a table's files stay 0, so the problem can be described but not trained on.
    """
    check_metric(metric)
    if dataset.validation_split is not None and dataset.validation_data is None:
        settings = settings.model_copy(update={"validation_split": dataset.validation_split})
    codec = None if saved is None else Codec.load(saved)
    source, form, file_codes = read_source(dataset, settings, cache, codec, seconds, has_backbones)
    if (count := len(source.train.inputs)) < FEWEST_ROWS:
        raise DataError(f"The training data has {counted(count, 'example')}. A search needs at least {FEWEST_ROWS}.")
    hashes = [examples.inputs.hashes() for examples in filter(None, (source.train, source.validation))]
    if saved is None or codec is None:
        fingerprint = _fingerprint(source, hashes)
        codec, split = _learn(source, hashes, settings, seed, file_codes)
        codec = replace(codec, crop=False, **form)
    else:
        if not all(isinstance(name, str) for name in codec.classes or [0]):
            _read_labels_as_numbers(source)
        split = _saved_split(saved, fingerprint := _fingerprint(source, hashes))

    code = codec.labels
    labels = code.encode(source.train.labels, "training")
    by_class = weights.class_weights(settings.class_weight, code, labels[split.train])

    kinds = {examples.origin_kind for examples in (source.train, source.validation, source.test) if examples}
    origin_kind = kinds.pop() if len(kinds) == 1 else "row"

    files = FileFeatures(codec, source, split, run_branches)

    def part(examples: Examples, role: str) -> Part:
        coded = labels if role == "training" else code.encode(examples.labels, role)
        weight = None if role == "test" else weights.checked_sample_weights(examples.weights)
        if by_class is not None and role != "test":
            weight = by_class[coded] * (1 if weight is None else weight)
        scaled = None if weight is None else weights.with_mean_one(weight)
        rows = files.filled(codec.rows(examples.inputs, role), examples)
        from_files = examples.file_digests is not None
        if role != "training" and not (from_files and source.train.file_digests is not None):
            rows = codec.like_training(rows, role, from_files=from_files)
        origins = examples.places if origin_kind == "row" or examples.names is None else examples.names
        return Part(rows, coded, scaled, code.task, seed, origins=origins)

    whole = replace(part(source.train, "training"), units=split.units)
    whole, *by_fold = _cross_fitted(whole, source.train, codec, split, files.fits)
    if codec.table and len(whole) * codec.size * 4 > IN_MEMORY_BYTES:  # workers then read it, and are sent no copy
        whole = replace(whole, rows=Rows.of(stored(whole.rows.chunks(), cache)))
    validation = whole.select(split.validation) if len(split.validation) else None
    imbalanced = weights.is_imbalanced(code, labels[split.train])
    validation = part(source.validation, "validation") if source.validation else validation
    test, copies = None, 0
    if source.test:
        test = part(source.test, "test")
        is_copy = _copies(source, codec, hashes, test.rows)
        test, copies = None if is_copy.all() else test.select(np.flatnonzero(~is_copy)), int(is_copy.sum())
    is_topped_up = codec.kind == "flat" and not (source.validation or settings.validation_split)
    chosen = choose_metric(metric, code.task, imbalanced=imbalanced, outputs=code.outputs)
    check_targets(chosen, code, [each.labels for each in (whole, validation, test) if each])
    problem = Problem(
        train=whole.select(split.train),
        validation=validation,
        test=test,
        folds=tuple(
            (own.select(train), own.select(held)) for own, (train, held) in zip(by_fold, split.folds, strict=True)
        ),
        metric=chosen,
        codec=codec,
        fingerprint=fingerprint,
        location=source.location if _is_located(dataset) else None,
        split=split,
        notes=_notes(source, codec, weighted=by_class is not None),
        class_weights=by_class,
        costs=None if settings.class_weight == "auto" else by_class,
        test_copies=copies,
        origin_kind=origin_kind,
        trend=_trend(whole, source.train, codec, split.train),
        every_row=whole.select(split.known) if is_topped_up else None,
        file_heads=files.heads,
    )
    if not codec.files:
        return problem
    return replace(problem, sample_files=files.beside(problem.sampled, source.validation or source.train))


def _cross_fitted(whole: Part, examples: Examples, codec: Codec, split: Split, files: dict[str, FileFit]) -> list[Part]:
    """All rows, as they are for a model that learns from the training rows, and then from those of each fold."""
    if split.blocks is None:
        return [whole] * (1 + len(split.folds))
    from deepswarm_tf.problem.cross_fitting import CrossFitter

    features = whole.rows.store
    assert codec.table and isinstance(features, np.ndarray) and not isinstance(examples.inputs, Rows)
    fitter = CrossFitter(codec.table, examples.inputs, Targets.of(examples, codec.labels), split, files)
    by_fold = [fitter.refit(features.copy(), train) for train, _ in split.folds]
    return [replace(whole, rows=Rows.of(each)) for each in (fitter.refit(features, split.train), *by_fold)]


def _trend(whole: Part, examples: Examples, codec: Codec, train: np.ndarray) -> trends.Trend | None:
    if codec.kind != "flat" or codec.labels.task != "regression":
        return None
    rows = train[:: 1 + len(train) // (trends.MOST_ROWS if codec.shape[0] <= trends.MOST_FEATURES else 1)]
    inputs, numbers = whole.inputs(rows).astype(np.float32), {}
    if isinstance(table := examples.inputs, Rows):
        if codec.shape[0] > trends.MOST_FEATURES:
            return None
        ends = np.array([(chunk.min(axis=0), chunk.max(axis=0)) for chunk in whole.rows.select(train).chunks()])
        numbers = dict(enumerate(zip(inputs.T, ends.min(axis=(0, 1)), ends.max(axis=(0, 1)), strict=True)))
    elif code := codec.table:
        for column, places in zip(code.columns, code.places, strict=True):
            if column.ends:
                values = values_of(code, column, table)[rows]
                shares = (values - column.ends[0]) / (column.ends[1] - column.ends[0])
                filled = np.nan_to_num(shares, nan=0.5)  # a gap has a flag of its own
                numbers[places.start] = (filled, *column.encode(np.array(column.ends))[:, 0])
    return trends.Trend.learn(inputs, whole.labels[rows], numbers) if numbers else None


def _copies(source: Source, codec: Codec, hashes: list[np.ndarray], test: Rows) -> np.ndarray:
    """A mask of the test examples whose inputs the model has met in training or validation."""
    assert source.test
    if codec.table:
        from deepswarm_tf.problem.fit_columns import ColumnChoice

        learnt = ColumnChoice(
            codec.kind, {each.name: each.kind for each in codec.table.columns}, {}, codec.table.header
        )
        *hashes, tested = (
            learnt.hashes(each.inputs) for each in (source.train, source.validation, source.test) if each
        )
    else:
        hashes, tested = _hashes_less(codec.offset, source) if codec.offset else hashes, test.hashes()
    return splits.copies_among(tested, np.concatenate(hashes))


def _is_located(dataset: Dataset) -> bool:
    """Whether the training source's location is all that is needed to load the data again."""
    extras = (dataset.validation_data, dataset.testing_examples, dataset.groups, dataset.sample_weight)
    return all(extra is None for extra in extras)


def _group_numbers(groups: np.ndarray | None) -> np.ndarray | None:
    return None if groups is None else np.unique(groups.astype(str), return_inverse=True)[1]


def _fingerprint(source: Source, hashes: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for examples, inputs in zip((source.train, source.validation), hashes, strict=False):
        assert examples is not None
        identity = inputs if examples.file_digests is None else examples.file_digests
        for values in (identity, examples.labels, _group_numbers(examples.groups), examples.weights):
            if values is None:
                digest.update(b"-")
            elif values.dtype.kind in "biuf":
                digest.update(values.astype("<u8" if values is identity else "<f8").tobytes())
            else:
                digest.update(repr(values.tolist()).encode())
    return digest.hexdigest()[:16]


def _saved_split(folder: Path, fingerprint: str) -> Split:
    try:
        split, expected = Split.load(folder / SPLIT_FILE)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise RunFolderError(f"{folder / SPLIT_FILE} is missing or damaged. Restore it, or start a new run.") from error
    if fingerprint != expected:
        raise DataError(
            f"This is not the data that the run in {folder} began with: examples, labels, groups or weights differ. "
            f"Give the same data, or start a new run; --from {folder} lets it begin with this one's best architectures."
        )
    return split


def _read_labels_as_numbers(source: Source) -> None:
    """Format 1 read a table's text labels as numbers wherever they could be."""
    for examples in filter(None, (source.train, source.validation, source.test)):
        if examples.labels.dtype.kind == "U" and not isinstance(examples.inputs, Rows):
            with suppress(ValueError):
                examples.labels = examples.labels.astype(np.float64)


def _learn(
    source: Source, hashes: list[np.ndarray], settings: DataSettings, seed: int, files: dict[str, FileCode]
) -> tuple[Codec, Split]:
    train, inputs = source.train, source.train.inputs
    given_labels = tidy_labels(train.labels, "training")
    if isinstance(inputs, Rows):
        from_files = train.file_digests is not None
        if train.kind and settings.kind not in (None, train.kind):
            raise DataError(f"data.kind is {settings.kind}, but the examples are {train.kind}s. Remove the setting.")
        kind, shape = (
            (train.kind, inputs.shape)
            if train.kind
            else shapes.understand(inputs, settings.kind or ("image" if from_files else None))
        )
        if len(inputs.shape) == 1:
            leaks.refuse_labels_among(inputs, given_labels)
        offset = None if kind == "image" or from_files else inputs.reshape(shape).large_offset()
        if offset:  # examples that float32 would have made alike are not copies
            hashes = _hashes_less(offset, source)
    else:
        from deepswarm_tf.problem.fit_columns import choose_columns
        from deepswarm_tf.problem.fit_series import check_not_long

        choice = choose_columns(inputs, settings, given_labels, named=bool(train.targets), files=files)
        check_not_long(train, choice, settings)
        kind = choice.kind
        # Rows that differ only in columns that are not learnt from are the same example.
        hashes = [choice.hashes(examples.inputs) for examples in filter(None, (train, source.validation))]
    code = LabelCode.learn(train.labels, train.targets, settings.task or train.task, kind)
    if source.validation is None:
        labels, groups = code.encode(train.labels, "training"), _group_numbers(train.groups)
        if isinstance(inputs, Rows):
            structure = _structure(train, groups, settings)
            if kind == "image" and settings.split == "auto" and groups is None and structure.times is None:
                classes = labels if labels.ndim == 1 else np.zeros(len(labels), int)
                structure = structure._replace(alike=near_copies(inputs.reshape(shape), classes))
        else:
            from deepswarm_tf.problem.structure import find_structure

            structure = find_structure(inputs, choice, train.targets, labels, groups, settings)
            if files and settings.split != "random":
                from deepswarm_tf.problem.file_columns import with_copies_together

                structure = with_copies_together(structure, train.files, labels)
        split = splits.make_split(labels, code.task != "regression", hashes[0], structure, settings, seed)
    elif (settings.folds or 1) > 1:
        raise DataError("data.folds asks for cross-validation, but validation data is given. Remove one of them.")
    else:
        split, structure = splits.beside_validation(*hashes), _structure(train, _group_numbers(train.groups), settings)
    if not isinstance(inputs, Rows):
        table = choice.learn(inputs, split.train, files, is_regression=code.task == "regression")
        if kind == "flat":
            from deepswarm_tf.problem.cross_fitting import with_label_features
            from deepswarm_tf.problem.fit_crosses import find_crosses

            targets = Targets.of(train, code)
            blocked = replace(split, blocks=splits.blocks_of(hashes[0], structure, seed))
            table = with_label_features(table, inputs, choice.texts, targets, blocked)
            if structure.times is None:  # the means of a few rows each would say more of their period than of the next
                table = replace(table, crosses=find_crosses(table, inputs, targets, blocked))
            is_from_labels = table.crosses or any(each.lookup or each.text or each.file for each in table.columns)
            split = blocked if is_from_labels else split
        shape = (table.width, 1) if kind == "signal" else (table.width,)
        return Codec(kind, shape, shape, code, table), split
    sample = inputs.select(split.train).reshape(shape).less(offset).sample()
    codec = Codec(kind, shape, inputs.shape, code, offset=offset, scale=Scale.learn(sample))
    if kind == "image":
        white = 255.0 if from_files else shapes.white_level(sample)
        codec = replace(codec, white=white if shape[2] in (1, 3) else None, brightest=float(np.abs(sample).max()))
    return codec, split


def _structure(train: Examples, groups: np.ndarray | None, settings: DataSettings) -> splits.Structure:
    times = train.places if settings.split == "time" else None
    if train.times is not None:
        times = np.nan_to_num(train.times, nan=np.nanmin(train.times))  # undated examples train
    return splits.Structure(groups, times, f"each '{train.grouped_by}' on one side" if train.grouped_by else "")


def _hashes_less(offset: list[float], source: Source) -> list[np.ndarray]:
    inputs = [examples.inputs for examples in (source.train, source.validation) if examples]
    return [rows.less(offset).hashes() for rows in inputs if isinstance(rows, Rows)]


def _notes(source: Source, codec: Codec, *, weighted: bool) -> tuple[str, ...]:
    notes = ["Classes are weighted in training"] if weighted else []
    if source.train.file_digests is not None and codec.kind == "image":
        how = "cover that, and cropped about the centre" if codec.crop else "fit inside that, whole"
        notes.append(
            f"Images are decoded at {dimensions(codec.shape[:2])}; those of another size are scaled to {how} "
            "(data.image_size sets the side)"
        )
    elif codec.sample_rate:
        seconds = codec.shape[0] / codec.sample_rate
        notes.append(f"Sounds are read as one channel at {codec.sample_rate:,} Hz, up to {seconds:.3g} s long")
    elif codec.series:
        notes += codec.series.describe()
    elif codec.padded:
        notes.append(
            "The examples are read as signals of unequal length (for features with gaps, set data.kind to flat)"
        )
    elif codec.kind == "signal" and (codec.table or len(codec.raw_shape) == 1):
        notes.append("Each row is read as a signal (for separate features, set data.kind to flat)")
    if codec.table:
        notes += codec.table.describe()
    for examples in filter(None, (source.train, source.validation, source.test)):
        notes += examples.notes
    return tuple(notes)
