"""Which settings may change while a run goes on."""

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.settings.load import flatten
from deepswarm_tf.settings.schema import Settings
from deepswarm_tf.storage.record import Record

_FREE = (
    *("save_folder", "time", "trials", "workers", "isolate", "ray", "max_weights_mb", "from_run", "baseline"),
    *("data.source", "data.test", "aco.pheromone.verbose", "backend.verbose", "backend.timeout"),
    "backend.device_data_mb",
)
_LIMITS = ("time", "trials", "aco.rounds", "ga.generations")


def begins_new_cycle(record: Record, settings: Settings) -> bool:
    """Whether the new settings ask for more search or another final training. Refuses what cannot be applied."""
    before, after = (
        {key.removeprefix("DeepSwarm."): value for key, value in flatten(each.to_plain()).items()}
        for each in (Settings.model_validate(record.session["settings"]), settings)
    )
    changed = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    refused = [key for key in changed if key not in (*_FREE, *_LIMITS) and not key.startswith("final.")]
    if before["pretrained"] and after["pretrained"]:  # the weights may move, since their hashes are checked
        refused = [key for key in refused if key != "pretrained"]
    if refused:
        listed = "; ".join(f"{key} was {before.get(key)}, and is now {after.get(key)}" for key in refused[:8])
        raise SettingsError(
            f"This run began with other settings: {listed}. Its trials could not be compared with new ones. "
            "Restore them (`resume` does), or start another run folder; --from begins it with this one's best."
        )
    grown = [key for key in _LIMITS if before[key] is not None and (after[key] is None or after[key] > before[key])]
    return bool(grown) or any(key.startswith("final.") for key in changed)
