"""Holds a run to `max_size` and `max_latency`. Estimates steer the search, and real exports have the last word."""

from dataclasses import replace

from deepswarm_tf.errors import SearchError
from deepswarm_tf.jobs import Job
from deepswarm_tf.run.dispatch import Dispatcher
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.cost import Cost, Limits
from deepswarm_tf.space.narrowing import WIDTHS
from deepswarm_tf.storage.journal import Event
from deepswarm_tf.train.orders import ExportOrder
from deepswarm_tf.wording import in_bytes, in_milliseconds

_SECONDS, _SECONDS_WITH_BACKBONE, _MOST_TIME_SHARE = 5.0, 25.0, 0.3  # for converting what is delivered
# Shares of a limit: what a model aims at, since weights change its file a little and no two timings agree;
_AIM_SIZE, _AIM_LATENCY = 0.99, 0.9
# and the estimate under which it is safe without a look.
_SAFE_SIZE, _SAFE_LATENCY = 0.8, 0.4
_MOST_NARROWINGS = 3


def export_seconds(settings: SearchSettings, has_backbones: bool) -> float:
    if not (settings.time and Limits.on_export(settings).bind_export):
        return 0.0
    return min(_SECONDS_WITH_BACKBONE if has_backbones else _SECONDS, _MOST_TIME_SHARE * settings.time)


class ExportCheck:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._folder, settings = dispatcher, dispatcher.folder, dispatcher.settings
        self.limits = Limits.on_export(settings)
        self._aim = _shares(self.limits, _AIM_SIZE, _AIM_LATENCY)

    def facts(self, model: bytes, estimate: Cost) -> Event:
        """For the record. Only under a limit is a conversion worth its seconds."""
        is_measured = self.limits.bind_export
        cost = self._dispatcher.ask(ExportOrder(model)) if is_measured else self._here(estimate)
        return {
            "size_bytes": round(cost.size),
            "latency_ms": float(f"{cost.latency:.3g}"),
            "export_measured": is_measured,
        }

    def admits(self, result: Event) -> bool:
        return self.limits.admits(_cost_of(result))

    def tightened(self, limits: Limits, estimate: Cost, result: Event) -> Limits:
        """The limits on estimates, lowered by as much as this one's export was over."""
        real, names = _cost_of(result), ("size", "latency")
        shares = {name: getattr(self._aim, name) / getattr(real, name) for name in names}
        over = (name for name in names if shares[name] < 1)
        return replace(
            limits, **{name: min(getattr(limits, name), getattr(estimate, name)) * shares[name] for name in over}
        )

    def before_final(self, job: Job) -> Job:
        """Narrows its network if that exports over a limit, which it would be too late to learn after the training."""
        architecture = self._dispatcher.architecture_of(job)
        safe = _shares(self.limits, _SAFE_SIZE, _SAFE_LATENCY)
        if job.start_from is not None or safe.admits(self._here(architecture.cost_with(job.may_mirror))):
            return job
        real = self._untrained(architecture)
        for _ in range(_MOST_NARROWINGS):
            if self._aim.admits(real) or not (width := self._narrower(job, real)):
                break
            self._folder.say(
                f"Trial {job.trial} exports at {_in_words(real)}, which leaves no margin, so it is narrowed."
            )
            job = replace(job, width=width)
            real = self._untrained(self._dispatcher.architecture_of(job))
        return replace(job, may_mirror=job.may_mirror and self._aim.admits(real.mirrored()))

    def _narrower(self, job: Job, real: Cost) -> float | None:
        """The widest at which it should fit, if the estimate is off by the same factor there; or else the cheapest."""
        candidate, before = self._folder.record.trials[job.trial].candidate, self._dispatcher.architecture_of(job).cost
        loads = {}
        for width in (round(job.width * each, 3) for each in WIDTHS):
            if architecture := self._dispatcher.space.architecture(candidate, width):
                cost = architecture.cost
                size, latency = real.size * cost.size / before.size, real.latency * cost.latency / before.latency
                loads[width] = max(1.0, self._aim.load(Cost(0, 0, size=size, latency=latency)))
        best = min(loads, key=loads.__getitem__)
        return best if best < round(job.width, 3) else None

    def _untrained(self, architecture: Architecture) -> Cost:
        name = f"export:{architecture.key}"
        return Cost(**self._folder.decide(name, lambda: vars(self._dispatcher.ask(ExportOrder(architecture)))))

    def _here(self, estimate: Cost) -> Cost:
        return replace(estimate, latency=estimate.latency * self._folder.record.litert_slowness)


def refuse_if_over(settings: SearchSettings, result: Event) -> None:
    limits, cost = Limits.on_export(settings), _cost_of(result)
    if name := limits.passed_by(cost):
        enough = replace(cost, size=cost.size / _AIM_SIZE, latency=cost.latency / _AIM_LATENCY)
        raise SearchError(
            f"No model that this run trained is within DeepSwarm.max_{name}: best.keras exports at {_in_words(cost)}. "
            f"Start another run with {limits.remedy(enough)}."
        )


def _shares(limits: Limits, size: float, latency: float) -> Limits:
    return Limits(size=size * limits.size, latency=latency * limits.latency)


def _cost_of(result: Event) -> Cost:
    return Cost(0, 0, size=result.get("size_bytes", 0), latency=result.get("latency_ms", 0.0))


def _in_words(cost: Cost) -> str:
    return f"{in_bytes(cost.size)} and {in_milliseconds(cost.latency)}"
