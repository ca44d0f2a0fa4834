"""Validation examples for checking an export. A run folder holds none, so they are read from where the data lies."""

import tempfile
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from deepswarm_tf.errors import UserError
from deepswarm_tf.problem.preparation import prepare
from deepswarm_tf.settings.schema import Settings
from deepswarm_tf.sources.dataset import Dataset
from deepswarm_tf.storage.record import Record
from deepswarm_tf.storage.validation import VALIDATION

Sample = tuple[np.ndarray, np.ndarray]  # inputs and labels


def sample_of_run(folder: Path) -> Sample | None:
    """None for a run that began from arrays, and when its data has moved or changed."""
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(folder / VALIDATION) as saved:
        return saved["sample_inputs"], saved["sample_labels"]  # format 1 kept them
    record = Record(folder)
    if location := record.data["location"]:
        search = Settings.model_validate(record.session["settings"]).search
        with suppress(UserError), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            settings = search.data.model_copy(update={"test": None})
            return prepare(
                Dataset(location), settings, seed=search.seed, cache=Path(cache), saved=folder
            ).export_sample()
    return None
