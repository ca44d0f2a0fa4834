import pytest

from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.settings.schema import DataSettings


@pytest.fixture
def problem_of(tmp_path):
    """`prepare`, with keywords sorted between it, the Dataset and the settings."""

    def build(*data, seed=0, metric=None, saved=None, seconds=None, **keywords):
        settings = DataSettings(
            **{key: keywords.pop(key) for key in list(keywords) if key in DataSettings.model_fields}
        )
        dataset = data[0] if isinstance(data[0], Dataset) else Dataset(*data, **keywords)
        return prepare(
            dataset, settings, seed=seed, metric=metric, cache=tmp_path / "cache", saved=saved, seconds=seconds
        )

    return build
