"""Tables in memory, whichever library made them. Asking about them does not import pandas."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deepswarm_tf.errors import DataError

if TYPE_CHECKING:
    import pandas as pd


def is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and getattr(value, "ndim", None) == 1


def _is_lazy(value: Any) -> bool:
    return hasattr(type(value), "collect")


def _is_structured(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.void) and value.dtype.names is not None


def is_records(value: Any) -> bool:
    """Whether this is a list of rows that name their values."""
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(row, Mapping) for row in value)


def is_frame(value: Any) -> bool:
    """Whether the columns have names."""
    if _is_lazy(value) or _is_structured(value) or is_records(value):
        return True
    return isinstance(value, Mapping) or (hasattr(value, "columns") and not is_series(value))


def is_categorical(column: Any) -> bool:
    """Whether pandas, polars or pyarrow declares this column, or this table's only one, to hold categories."""
    if getattr(column, "shape", ())[1:] == (1,) and hasattr(column, "dtypes"):
        declared = next(iter(column.dtypes))
    else:
        declared = column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)
    if isinstance(declared, np.dtype):
        return False
    return str(declared).startswith(("category", "Categorical", "Enum", "dictionary"))


def with_index_as_columns(given: Any) -> Any:
    """A DataFrame with the named levels of its index as columns. Anything else as it is."""
    names = given.index.names if hasattr(given, "reset_index") and not is_series(given) else ()
    named = [name for name in names if name is not None and name not in given]
    return given.reset_index(named) if named else given


def named_columns(given: Any) -> dict[Any, Any]:
    """From a structured array, a mapping of columns or of one row's values, or whatever has `columns`."""
    if _is_structured(given):
        rows = np.atleast_1d(given)
        return {
            name: rows[name].astype(str) if rows[name].dtype.kind == "S" else rows[name]
            for name in rows.dtype.names or ()
        }
    if isinstance(given, Mapping):
        return {name: [value] if _is_one_value(value) else value for name, value in given.items()}
    return {name: np.asarray(given[name]) for name in given.columns}


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def as_frame(given: Any) -> "pd.DataFrame":
    import pandas as pd

    if isinstance(given, pd.DataFrame):
        return given
    if _is_lazy(given):
        given = given.collect()
    if hasattr(given, "to_pandas"):
        return given.to_pandas()
    given = [dict(row) for row in given] if is_records(given) else named_columns(given)
    try:
        return pd.DataFrame(given)
    except ValueError as error:
        raise DataError(f"The columns do not form a table: {error}.") from None
