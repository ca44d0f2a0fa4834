"""What a front asks for, and the data and the space that this comes to."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from deepswarm_tf.errors import DataError, SettingsError
from deepswarm_tf.model.timing import has_litert
from deepswarm_tf.problem.features import features_of
from deepswarm_tf.problem.fit_files import RunBranches
from deepswarm_tf.problem.log_targets import target_scales
from deepswarm_tf.problem.metrics import Metric, check_metric
from deepswarm_tf.problem.preparation import prepare
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.run.backbones import Backbones
from deepswarm_tf.run.workers import with_workers_for
from deepswarm_tf.run.workers.base import MakeBackend, keras_backend
from deepswarm_tf.schedule.augmentations import augmentation_named, check_augmentation
from deepswarm_tf.settings.load import load_settings, shipped_nodes_for, with_nodes_for
from deepswarm_tf.settings.schema import USUAL_LOSSES, Augmentation, Settings
from deepswarm_tf.sources.dataset import Dataset
from deepswarm_tf.space.grammar import Grammar
from deepswarm_tf.space.layers import LayerSpace
from deepswarm_tf.space.net import Facts
from deepswarm_tf.storage.migration import with_defaults_of_format_1, with_recorded_nodes
from deepswarm_tf.storage.record import Record
from deepswarm_tf.strategies import check_strategy
from deepswarm_tf.train.orders import Custom

_MOST_FITTED_OUTPUTS = 1000
_MOST_PARAMETERS_WITHOUT_BACKBONES = 20_000_000


@dataclass(frozen=True)
class Request:
    settings: Settings
    dataset: Dataset | None = None  # None: the settings' data.source
    metric: Metric | None = None
    custom: Custom = field(default_factory=Custom)
    isolate_by_default: bool = False
    make_backend: MakeBackend = keras_backend
    origin: str = "as given in the call"  # of the settings
    baseline: bytes | None = None  # a .keras file; None: the one that the settings name, if any

    def check(self) -> None:
        """Everything that can be found wrong without the data."""
        search = self.settings.search
        check_strategy(search.strategy)
        check_metric(self.metric or search.metrics)
        if self.settings.nodes:
            Grammar(self.settings)
        if (search.max_size or search.max_latency) and not has_litert():
            raise SettingsError(
                "max_size and max_latency are checked on a LiteRT export, but ai-edge-litert is not installed. "
                "Run `pip install ai-edge-litert`, or use max_parameters and max_multiply_adds."
            )
        if self.dataset is None and not search.data.source:
            raise DataError("There is no data to search on. Give --data, or data.source in the settings.")
        if not (
            search.time or search.trials or {"aco": search.aco.rounds, "ga": search.ga.generations}.get(search.strategy)
        ):
            raise SettingsError("DeepSwarm.time is empty and nothing else would end the search. Give time or trials.")

    def describe(self, problem: Problem) -> list[str]:
        nodes = (
            ""
            if self.settings.nodes
            else f", with the shipped nodes of {shipped_nodes_for(_kind_of_nodes(problem)).name}"
        )
        return [*problem.describe(), f"Settings: {self.origin}{nodes}"]

    def read_data(
        self, cache: Path, backbones: Backbones, earlier: Record | None = None, run_branches: RunBranches | None = None
    ) -> tuple[Settings, Problem, LayerSpace]:
        """`earlier` is the record of the run that is resumed."""
        search = self.settings.search
        problem = prepare(
            self.dataset or Dataset(search.data.source),
            search.data,
            seed=search.seed,
            metric=self.metric or search.metrics,
            cache=cache,
            saved=earlier.folder if earlier else None,
            seconds=search.time,
            has_backbones=lambda: bool(
                backbones.within_reach(Grammar(with_nodes_for("image", self.settings)).backbones)
            ),
            run_branches=run_branches,
        )
        settings = with_nodes_for(_kind_of_nodes(problem), self.settings, has_own_optimizer=bool(self.custom.optimizer))
        if earlier and earlier.format == 1:
            settings = with_defaults_of_format_1(settings, earlier.session["settings"])
        elif earlier:
            settings = with_recorded_nodes(settings, earlier.session["settings"])
        search, grammar = with_workers_for(problem, settings.search, self.isolate_by_default), Grammar(settings)
        is_own = bool(grammar.backbones) and settings.nodes != load_settings(shipped_nodes_for("image")).nodes
        grammar.keep_backbones(backbones.for_problem(grammar.backbones, problem, is_own))
        if not (grammar.backbones or problem.codec.files) and "max_parameters" not in search.model_fields_set:
            search = search.model_copy(update={"max_parameters": _MOST_PARAMETERS_WITHOUT_BACKBONES})
        settings = settings.model_copy(update={"search": search})
        grammar.check_against(problem.shape, problem.task, problem.outputs)
        if problem.trend and any(node.type == "Features" for node in grammar.nodes.values()):
            problem = replace(problem, trend=problem.trend.level())  # a column that no branch reads must not count
        if search.final.augment != "auto":
            check_augmentation(search.final.augment, problem.kind, "DeepSwarm.final.augment")
        for names in search.backend.augmentation or ():
            wanted = Augmentation(**augmentation_named(names, problem.shape))
            check_augmentation(wanted, problem.kind, "DeepSwarm.backend.augmentation")
        # A closed-form fit knows one loss only.
        has_own_loss = self.custom.loss or search.backend.loss not in (None, *USUAL_LOSSES)
        may_fit = not has_own_loss and problem.outputs <= _MOST_FITTED_OUTPUTS
        codec = problem.codec
        facts = Facts(is_padded=codec.padded, sample_rate=codec.sample_rate, target_scales=target_scales(problem))
        space = LayerSpace(grammar, search, problem.shape, problem.outputs, may_fit, features_of(problem.codec), facts)
        return settings, problem, space


def _kind_of_nodes(problem: Problem) -> str:
    return "sound" if problem.codec.sample_rate else problem.kind
