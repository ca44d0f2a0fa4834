"""Checks of the arguments that KerasTuner does not have."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from deepswarm_tf.errors import SettingsError, suggest


def checked(name: str, value: Any, kind: Any) -> Any:
    """The value as `kind`, which is one of the settings' types. None passes."""
    try:
        return None if value is None else TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join([name, *map(str, problem["loc"])])
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            raise SettingsError(f"{place} is not a setting. {suggest(problem['loc'][0], kind.model_fields)}") from None
        raise SettingsError(f"{place}={problem['input']!r}: {reason}.") from None
