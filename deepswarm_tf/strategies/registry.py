"""From the `strategy` setting to a strategy."""

import importlib

from deepswarm_tf.errors import SettingsError, suggest
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Space
from deepswarm_tf.strategies.base import Strategy
from deepswarm_tf.strategies.colony import Colony
from deepswarm_tf.strategies.genetic import GeneticSearch
from deepswarm_tf.strategies.random_search import RandomSearch

_BUILT_IN: dict[str, type[Strategy]] = {"aco": Colony, "ga": GeneticSearch, "random": RandomSearch}


def check_strategy(name: str) -> type[Strategy]:
    """The class that a name stands for. A `module:Class` name imports that module."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    problem = f"DeepSwarm.strategy: '{name}'"
    module_name, _, class_name = name.partition(":")
    if not (class_name and all(part.isidentifier() for part in module_name.split("."))):
        raise SettingsError(f"{problem} is not a strategy. {suggest(name, _BUILT_IN)} Name your own as module:Class.")
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise SettingsError(f"{problem} cannot be imported ({error}). Install it, or put it on PYTHONPATH.") from error
    offered = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy) and value is not Strategy
    }
    if class_name not in offered:
        remedy = suggest(class_name, offered) if offered else f"Define one in {module_name}."
        raise SettingsError(f"{problem} is not a subclass of deepswarm_tf.strategies.Strategy. {remedy}")
    return offered[class_name]


def make_strategy(space: Space, settings: SearchSettings, *, minimise: bool = False) -> Strategy:
    return check_strategy(settings.strategy)(space, settings, minimise=minimise)
