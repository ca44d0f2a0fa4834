"""What the user brought."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from typing import Any

from deepswarm_tf.errors import DataError


@dataclass(eq=False, repr=False)
class Dataset:
    """Examples and labels in any supported form. Nothing is read until a search needs it.

    Examples are arrays, a DataFrame, a `tf.data.Dataset`, a `PyDataset`, a generator, a data set's name or a path.
    `groups` and `sample_weight` have one value for each training example. `length` is the most examples to take
    from a generator or a `tf.data.Dataset`.
    """

    training_examples: Any
    training_labels: Any = None
    testing_examples: Any = None
    testing_labels: Any = None
    validation_data: Any = None
    validation_split: float | None = None
    _: KW_ONLY
    groups: Any = None
    sample_weight: Any = None
    length: int | None = None
    # A generator can be read only once, but a Dataset may serve several searches.
    drained: dict[int, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        share: Any = self.validation_split
        if (
            share is not None
            and self.validation_data is None
            and not (isinstance(share, Real) and 0 < float(share) < 1)
        ):
            raise DataError(f"validation_split should be a share between 0 and 1, such as 0.1, not {share!r}.")
        if self.length is not None and not (isinstance(self.length, Integral) and self.length > 0):
            raise DataError(f"length should be a number of examples, not {self.length!r}.")
        if self.testing_examples is None and self.testing_labels is not None:
            raise DataError("There are testing labels but no testing examples. Give both, or neither.")
