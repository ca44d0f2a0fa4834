"""How much narrower than the Nodes list them a run's networks must be, for the limits to leave a choice."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Candidate
from deepswarm_tf.space.cost import Cost, Limits
from deepswarm_tf.space.layers import LayerSpace

_SAMPLED = 200
WIDTHS = [round(2 ** (-eighth / 8), 3) for eighth in range(41)]
_PLANNED_LATENCY = 0.85  # of the limit, since the estimate is rough
_SPARE_SIZE, _SPARE_LATENCY = 1.15, 1.5  # in a limit that is suggested, since it rests on estimates


def limit_export(space: LayerSpace, settings: SearchSettings, slowness: float, arithmetic: float) -> None:
    """The space holds estimates, for which this machine takes `slowness` times as long."""
    space.time_arithmetic(arithmetic)
    export = Limits.on_export(settings)
    space.limits = replace(space.limits, size=export.size, latency=_PLANNED_LATENCY * export.latency / slowness)


def fitting_width(space: LayerSpace, slowness: float) -> float:
    """Under a limit on the export, the best network is as large as it may be, so the usual ones are brought within."""
    limits = space.limits
    if not limits.bind_export and any(_walks(space)):
        return 1.0
    free = space.unlimited()
    walks = list(filter(None, _walks(free)))
    if not walks:
        raise SettingsError(f"No network can be built from these Nodes: {free.refusal}. Relax them.")

    def costs(candidates: list[Candidate], width: float) -> list[Cost]:
        return [network.cost for each in candidates if (network := free.architecture(each, width))]

    def widest(candidates: list[Candidate], share: float, widths: list[float]) -> float | None:
        wanted = max(1, share * len(candidates))
        return next((width for width in widths if sum(map(limits.admits, costs(candidates, width))) >= wanted), None)

    starts = [each for each in free.starts if "fitted" not in each.traits] if limits.bind_export else []
    if width := widest(starts, 1 / 2, WIDTHS) or widest(walks, 1 / 4, WIDTHS[::8]):
        return width
    smallest = min(costs(walks, WIDTHS[-1]), key=limits.load)
    if limits.admits(smallest):
        return WIDTHS[-1]
    latency_unit = slowness / _PLANNED_LATENCY
    enough = replace(
        smallest, size=_SPARE_SIZE * smallest.size, latency=_SPARE_LATENCY * latency_unit * smallest.latency
    )
    raise SettingsError(
        f"No network of these Nodes is within DeepSwarm.max_{limits.passed_by(smallest)}, however narrow. "
        f"Allow {replace(limits, latency=latency_unit * limits.latency).remedy(enough)}."
    )


def _walks(space: LayerSpace) -> Iterator[Candidate | None]:
    rng = Random(0)
    return (
        space.walk(lambda choice: rng.choice(choice.options), rng.randint(1, space.max_depth)) for _ in range(_SAMPLED)
    )
