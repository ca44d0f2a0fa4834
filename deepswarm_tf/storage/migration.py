"""Run folders of earlier releases, read as today's. Nothing in them is rewritten."""

from typing import Any

from deepswarm_tf.settings.load import load_settings, shipped_names
from deepswarm_tf.settings.schema import Settings
from deepswarm_tf.storage.journal import Event

_RENAMED_IN_JOB = {"donor": "start_from", "effort": "fidelity"}
_OLD_DEFAULTS = {  # then, and now
    ("data", "split"): ("random", "auto"),
    ("final", "ensemble"): (1, None),
    ("", "max_parameters"): (20_000_000, 100_000_000),
}


def from_format_1(event: Event) -> Event:
    """Events that a later release added to the folder pass unchanged."""
    if event["event"] == "job":
        return {**event, "job": {_RENAMED_IN_JOB.get(key, key): value for key, value in event["job"].items()}}
    if event["event"] == "outcome":
        return {**event, "outcome": {key: value for key, value in event["outcome"].items() if key != "held_out"}}
    if event["event"] == "decision" and event["name"] == "effort":
        return {**event, "name": "trial_budget"}
    return event


def with_defaults_of_format_1(settings: Settings, recorded: dict[str, Any]) -> Settings:
    """The call that began the run must resume it, although defaults and shipped files have changed since."""
    plain, before = settings.to_plain(), recorded["DeepSwarm"]
    search = plain["DeepSwarm"]
    for (section, key), (then, now) in _OLD_DEFAULTS.items():
        if (before.get(section, before)[key], search.get(section, search)[key]) == (then, now):
            search.get(section, search)[key] = then
    for key in settings.search.backend.searched:  # format 1 had no lists
        if before["backend"].get(key) is None:
            search["backend"][key] = None
    return with_recorded_nodes(Settings.model_validate({**plain, "Starts": []}), recorded)


def with_recorded_nodes(settings: Settings, recorded: dict[str, Any]) -> Settings:
    """Where a shipped file has gained nodes or attributes since the run began, the run keeps those that it had."""
    if not _names(recorded) < _names(settings.to_plain()):
        return settings
    shipped = next((each for each in map(load_settings, shipped_names()) if each.nodes == settings.nodes), None)
    if shipped is None:
        return settings
    earlier = Settings.model_validate(recorded)
    starts = earlier.starts if settings.starts == shipped.starts else settings.starts
    return settings.model_copy(update={"nodes": earlier.nodes, "starts": starts})


def _names(plain: dict[str, Any]) -> set[tuple[str, str]]:
    return {(name, key) for name, node in plain["Nodes"].items() for key in ("", *node.get("attributes", ()))}
