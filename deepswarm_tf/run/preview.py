"""What a run would do, without training anything."""

import tempfile
from pathlib import Path

from deepswarm_tf.clock import format_duration
from deepswarm_tf.errors import SettingsError
from deepswarm_tf.model.timing import litert_arithmetic, litert_slowness
from deepswarm_tf.run.backbones import Backbones
from deepswarm_tf.run.request import Request
from deepswarm_tf.schedule.pace import pace_for
from deepswarm_tf.schedule.sizing import Sizing
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.narrowing import fitting_width, limit_export
from deepswarm_tf.storage.record import Record
from deepswarm_tf.strategies import make_strategy
from deepswarm_tf.wording import in_bytes, in_milliseconds

_SAMPLES = 5
_START_UP_SECONDS = 5.0


def preview(request: Request) -> list[str]:
    request.check()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        settings, problem, space = request.read_data(Path(scratch), Backbones(request.settings.search))
    search = settings.search
    limit_export(space, search, slowness := litert_slowness(), litert_arithmetic())
    space.narrow(fitting_width(space, slowness))
    sizing = Sizing(search, problem, Record(Path(), events=[]), _START_UP_SECONDS)
    budget, at_full_depth = sizing.trial_budget(), search.aco.model_copy(update={"depth": "full"})
    strategy = make_strategy(space, search.model_copy(update={"aco": at_full_depth}))
    pace = pace_for(Trainings(sizing, budget, space, ()), False, 0.0, search.trials)
    lines, durations = [], []
    for proposal in filter(None, (strategy.ask(pace) for _ in range(_SAMPLES))):
        spec = space.spec(proposal.candidate)
        assert spec
        architecture, batch_size = spec.architecture, spec.recipe.batch_size or budget.batch_size
        steps = sizing.search_steps(budget, architecture, batch_size)
        durations.append(sizing.seconds_for(steps, architecture, batch_size))
        length = f"{steps:,} steps of {batch_size} examples take about {format_duration(durations[-1])}"
        size, latency = architecture.cost.size, slowness * architecture.cost.latency
        lines += [
            f"  {spec.brief()}",
            f"    {architecture.parameters:,} parameters, {architecture.multiply_adds:,} multiply-adds; "
            f"as int8 about {in_bytes(size)} and {in_milliseconds(latency)}; "
            + ("fitted in a moment" if architecture.is_fitted else length),
        ]
    if not durations:
        raise SettingsError(f"No network can be built from these Nodes: {space.refusal}. Relax them.")
    outline = _outline(search, sum(durations) / len(durations) / search.workers)
    return [*request.describe(problem), outline, "Sample candidates, with times for two laptop cores:", *lines]


def _outline(search: SearchSettings, seconds_each: float) -> str:
    if search.time:
        seconds = max(seconds_each, (1 - search.final.share) * search.time)
        fitting = round(seconds / seconds_each)
        return (
            f"Plan for {format_duration(search.time)}: about {min(fitting, search.trials or fitting)} candidates in "
            f"{format_duration(seconds)}, while searching pays; the rest goes to final trainings."
        )
    by_groups = {"ga": (search.ga.generations or 0) * (search.ga.population or 20)}
    trials = search.trials or by_groups.get(search.strategy, (search.aco.rounds or 0) * search.aco.ant_count)
    return (
        f"Plan: up to {trials} candidates in about {format_duration(trials * seconds_each)}, then the final training."
    )
