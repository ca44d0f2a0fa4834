"""The errors that a user can act on. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in what the user gave. The command prints it without a traceback and exits with 2."""


class SettingsError(UserError):
    """A mistake in the settings."""


class DataError(UserError):
    """A mistake in the data."""


class RunFolderError(UserError):
    """A run folder that cannot be used as asked."""


class SearchError(RuntimeError):
    """The search could not deliver a model."""


class DataWarning(UserWarning):
    """Inputs that got a prediction, but are unlike those that the model learnt from."""


def suggest(found: object, valid: Iterable[object]) -> str:
    """The nearest valid spelling, or else everything that is valid."""
    names = {str(name).lower(): str(name) for name in valid}
    nearest = difflib.get_close_matches(str(found).lower(), names, n=1)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "Remove it."
