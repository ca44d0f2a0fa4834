"""A `Dataset` → its examples, in whichever form they came."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.columns import FileCode
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources import listings
from deepswarm_tf.sources.dataset import Dataset
from deepswarm_tf.sources.examples import Examples, Source
from deepswarm_tf.sources.files import FileReaders, ImageReader, SoundReader
from deepswarm_tf.sources.media import IMAGES, SOUNDS
from deepswarm_tf.sources.reader import SourceReader
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.sources.signals import SignalReader


def read_source(
    dataset: Dataset,
    settings: DataSettings,
    cache: Path,
    saved: Codec | None,
    seconds: float | None,
    has_backbones: Callable[[], bool],
) -> tuple[Source, dict[str, Any], dict[str, FileCode]]:
    """The examples, the fields of a `Codec` that say how they were read, and the same for each column of files.

    A `saved` codec is followed.
    """
    if settings.step and not (settings.series or settings.window):
        raise DataError("data.step orders the rows of a long table. Give --series or data.window with it.")
    images = ImageReader(cache, settings.image_size, seconds, has_backbones=has_backbones)
    sounds, signals = SoundReader(cache, settings.signal_length), SignalReader(cache, settings.signal_length)
    files = FileReaders(images, sounds, {"image": IMAGES, "signal": SOUNDS}.get(settings.kind or ""))
    if saved:
        images.shape, images.crop, images.white_levels = saved.shape, saved.crop, saved.white_levels
        sounds.shape, sounds.rate = saved.shape, saved.sample_rate or 0
        signals.shape, signals.padded = saved.shape, saved.padded
        files.medium = SOUNDS if saved.sample_rate else IMAGES
    reader = SourceReader(dataset, settings, files, signals, resumed=bool(saved))
    source, series, listing, columns = reader.training(), None, None, None
    if settings.series or settings.window:
        from deepswarm_tf.problem.table_forms import series_code

        series = series_code(source.train, settings, saved.series if saved else None)
    elif not isinstance(source.train.inputs, Rows):
        from deepswarm_tf.problem.file_columns import FileColumns
        from deepswarm_tf.problem.table_forms import files_of, is_a_listing, listing_of

        if saved and saved.table:
            columns = FileColumns(dict(saved.files), images, sounds) if saved.files else None
        elif saved and saved.listing:
            listing = listing_of(source.train, settings, [], saved.listing)
        elif (named := files_of(source.train, settings)) and is_a_listing(source.train, settings, named):
            listing = listing_of(source.train, settings, named, None)
        elif named:
            columns = FileColumns(dict.fromkeys(named), images, sounds)

    def converted(examples: Examples, to_split: bool = False) -> Examples:
        if series:
            from deepswarm_tf.problem.long_tables import series_examples

            return series_examples(examples, series, signals, settings, to_split=to_split)
        if columns and isinstance(examples.inputs, Rows):
            raise DataError(
                "The training data is a table with files beside other columns, so the validation and test data must "
                "be such tables too. To learn from the files alone, set data.kind to image or signal."
            )
        if columns:
            return columns.read(examples)
        if isinstance(examples.inputs, Rows) or not (listing or source.train.origin_kind == "file"):
            return examples
        paths = listings.paths_in(examples.inputs, listings.column_of(examples.inputs, listing))
        return files.reader_for(paths).read(paths, examples)

    # The training data comes first, since it settles the shape.
    source.train = converted(source.train, to_split=dataset.validation_data is None and not source.validation)
    reader.add_held_out(source)
    source.validation, source.test = (each and converted(each) for each in (source.validation, source.test))
    _gaps_make_a_table(source, settings)
    form: dict[str, Any] = {"padded": signals.padded or bool(sounds.rate), "sample_rate": sounds.rate or None}
    white_levels = images.white_levels if source.train.file_digests is not None else None
    form |= {"white_levels": white_levels, "series": series, "listing": listing}
    return source, form, columns.codes if columns else {}


def _gaps_make_a_table(source: Source, settings: DataSettings) -> None:
    """Flat features with NaN among them are treated as a table, whose gaps are filled in and flagged."""
    inputs = source.train.inputs
    if not isinstance(inputs, Rows) or len(inputs.shape) != 1 or settings.kind not in (None, "flat"):
        return
    if inputs.first_not_finite() is not None:
        from deepswarm_tf.sources.tables import as_table

        source.train.inputs = as_table(inputs)
