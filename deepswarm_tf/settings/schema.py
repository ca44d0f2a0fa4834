"""Every setting, with its type, default and meaning. docs/settings.md is generated from this file."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\s*"
_UNIT_BYTES = {"b": 1, "k": 1e3, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_UNIT_MILLISECONDS = {"us": 1e-3, "µs": 1e-3, "μs": 1e-3, "ms": 1, "s": 1e3}
DEPTH_LIMIT = 200


def _seconds(value: Any) -> Any:
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    if not isinstance(value, str) or re.fullmatch(r"\d+\.?\d*", value):
        return _not_bool(value)
    text = value.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("should be a duration such as 90s, 5m or 1h30m")
    return sum(float(number) * _UNIT_SECONDS[unit[0]] for number, unit in re.findall(_DURATION_PART, text))


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return _not_bool(value)
    return round(_in_units(value, _UNIT_BYTES, "a size such as 100kB, 64KiB or 1.5MB"))


def _milliseconds(value: Any) -> Any:
    if hasattr(value, "total_seconds"):
        return 1000 * value.total_seconds()
    if not isinstance(value, str):
        return _not_bool(value)
    return _in_units(value, _UNIT_MILLISECONDS, "a time such as 2ms, 500us or 0.1s")


def _in_units(text: str, units: dict[str, float], wanted: str) -> float:
    found = re.fullmatch(rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(units)})?", text.strip().lower())
    if not found:
        raise ValueError(f"should be {wanted}")
    return float(found[1]) * units.get(found[2], 1)


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_Number = BeforeValidator(_not_bool)
Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
Bytes = Annotated[int, Field(ge=1), BeforeValidator(_bytes)]
Milliseconds = Annotated[float, Field(gt=0), BeforeValidator(_milliseconds)]
Count = Annotated[int, Field(ge=1), _Number]
Whole = Annotated[int, Field(ge=0), _Number]
Depth = Annotated[int, Field(ge=1, le=DEPTH_LIMIT), _Number]
Share = Annotated[float, Field(ge=0, le=1), _Number]
OpenShare = Annotated[float, Field(gt=0, lt=1), _Number]
Positive = Annotated[float, Field(gt=0), _Number]
Amount = Annotated[float, Field(ge=0), _Number]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


# Keras's names, listed here so that a slip is found without the seconds that importing it takes.
OptimizerName = Annotated[
    Literal["adam", "adamw", "sgd", "rmsprop", "nadam", "adamax", "adagrad", "adadelta", "adafactor", "lamb", "lion"],
    BeforeValidator(lambda name: name.lower() if isinstance(name, str) else name),
]
LossName = Literal[
    "categorical_crossentropy",
    "sparse_categorical_crossentropy",
    "binary_crossentropy",
    "categorical_focal_crossentropy",
    "binary_focal_crossentropy",
    "categorical_hinge",
    "hinge",
    "squared_hinge",
    "kl_divergence",
    "mean_squared_error",
    "mse",
    "mean_absolute_error",
    "mae",
    "mean_absolute_percentage_error",
    "mean_squared_logarithmic_error",
    "huber",
    "log_cosh",
    "poisson",
    "cosine_similarity",
]


USUAL_LOSSES = (
    "categorical_crossentropy",
    "sparse_categorical_crossentropy",
    "binary_crossentropy",
    "mse",
    "mean_squared_error",
)
_AUGMENTATION = "(flips|shifts|warps|cutout)"


def _augmentation_names(value: str) -> str:
    if not re.fullmatch(rf"none|{_AUGMENTATION}(\+{_AUGMENTATION})*", value):
        raise ValueError("should be none, flips, shifts, warps or cutout, or several joined by +")
    return value


_Auto = Literal["auto"]
_NotEmpty = Field(min_length=1)
Rates = Annotated[tuple[Positive | _Auto, ...], _NotEmpty]
Amounts = Annotated[tuple[Amount | _Auto, ...], _NotEmpty]
Counts = Annotated[tuple[Count | _Auto, ...], _NotEmpty]
Augmentations = Annotated[
    tuple[Annotated[str, AfterValidator(_augmentation_names)], ...], _NotEmpty, BeforeValidator(_listed)
]


def _setting(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, value: Any) -> Any:
        return {} if value is None else value


class DataSettings(Section):
    source: str | None = _setting(None, "A data set's name, an `.npz`, a CSV, or a folder of idx files or of classes.")
    target: Names | None = _setting(None, "The column, or columns, of a table to predict.")
    task: Literal["classification", "multilabel", "regression"] | None = _setting(None, "Empty: from the labels.")
    group: str | None = _setting(None, "A column whose equal values stay on one side of every split.")
    split: Literal["auto", "random", "time"] = _setting(
        "auto",
        "`auto` heeds dates, repeated identifiers and near-identical images; `random` does not. "
        "`time`: the last rows validate.",
    )
    date: str | None = _setting(None, "A column of dates or numbers. The rows that are latest by it validate.")
    validation_split: OpenShare | None = _setting(None, "Share held out. Empty: 0.1, or up to 0.2 of a small set.")
    folds: Count | None = _setting(None, "Cross-validation folds; 1 is a plain split. Empty: by the number of rows.")
    class_weight: Literal["auto", "balanced", "none"] | dict[str, Positive] = _setting(
        "auto", "`auto` balances imbalanced classes. Or `balanced`, `none`, or a weight for each class."
    )
    image_size: Count | None = _setting(None, "Side at which image files are decoded. Empty: from the files.")
    signal_length: Count | None = _setting(
        None, "Steps that signals of unequal length, and sounds, are padded or cut to. Empty: from the data."
    )
    series: Names | None = _setting(None, "The column, or columns, that say which signal a row of a long table is in.")
    step: str | None = _setting(None, "The time or step column that orders a long table. Empty: it is found.")
    window: Annotated[int, Field(ge=2), _Number] | None = _setting(
        None, "Rows in each window that a recording with a label on each row is cut into."
    )
    test: str | None = _setting(None, "A separate file or folder of test data.")
    kind: Literal["image", "signal", "flat"] | None = _setting(None, "What one example is. Empty: from the data.")
    weight: str | None = _setting(None, "A column that holds each row's weight.")
    ignore: Names = _setting((), "Columns that are not learnt from.")
    keep: Names = _setting((), "Columns that are learnt from although they look like identifiers or the target.")
    encoding: str | None = _setting(None, "A CSV's encoding, such as `cp1252` or `utf-16`. Empty: UTF-8.")
    header: bool | None = _setting(None, "Whether a table's file has a row of names. Empty: it should have one.")
    sheet: str | None = _setting(None, "The sheet of a workbook. Empty: the only one that holds data.")
    decimal: Literal["point", "comma"] | None = _setting(None, "A table's decimal mark. Empty: from its numbers.")
    day_first: bool | None = _setting(None, "Whether 01/02/2024 is in February. Empty: from the column's dates.")


class PheromoneSettings(Section):
    start: Positive = _setting(0.1, "τ0, the pheromone on an untried option.")
    decay: Share = _setting(0.1, "ρ of the local update, after each ant.")
    evaporation: Annotated[float, Field(ge=0, lt=1), _Number] = _setting(0.1, "α of the global update, each round.")
    deposit: Literal["rank", "score"] = _setting("rank", "`rank`: the best few lay by rank. `score`: the paper's rule.")
    verbose: bool = _setting(False, "Print the pheromone after each round.")


class ColonySettings(Section):
    ant_count: Count = _setting(4, "Ants in a round.")
    greediness: Share = _setting(0.5, "q0, the chance that an ant takes the heaviest option.")
    beta: Amount = _setting(1.0, "β, the power of the heuristic.")
    depth: Literal["paced", "progressive", "full"] = _setting(
        "paced", "`progressive`: one deeper each round. `paced`: sooner, if the budget is short. `full`: no growth."
    )
    rounds: Count | None = _setting(None, "End the search after this many rounds.")
    guided: bool = _setting(True, "Many ants walk, and a surrogate picks the one to train.")
    pheromone: PheromoneSettings = PheromoneSettings()


class MutationSettings(Section):
    insert: Amount = _setting(0.7, "Weight of inserting a layer that is not a pool.")
    insert_pool: Amount = _setting(0.1, "Weight of inserting a layer that pools.")
    remove: Amount = _setting(0.1, "Weight of removing a layer.")
    alter: Amount = _setting(0.1, "Weight of redrawing a layer's attributes.")

    @model_validator(mode="after")
    def _one_is_possible(self) -> "MutationSettings":
        if not (self.insert or self.insert_pool or self.remove or self.alter):
            raise ValueError("should give at least one mutation a weight above 0")
        return self


class GeneticSettings(Section):
    population: Annotated[int, Field(ge=2)] | None = _setting(None, "Individuals. Empty: sized to the budget.")
    generations: Count | None = _setting(None, "End the search after this many. Empty: when the budget ends.")
    tournament: Count = _setting(2, "Distinct individuals that compete to be a parent.")
    crossover: Share = _setting(0.9, "Chance of one-point crossover.")
    mutation: Share = _setting(0.2, "Chance of a mutation.")
    mutations: MutationSettings = MutationSettings()
    elites: Whole = _setting(1, "Best individuals that replace the weakest when a new generation lacks them.")
    first_depth: tuple[Depth, Depth] | None = _setting(None, "Depth range of the first generation. Empty: any.")
    guided: bool = _setting(True, "Breed many offspring, and let the surrogate pick the one to train.")


class OptimizerSettings(BaseModel, frozen=True, extra="allow"):
    name: OptimizerName


class BackendSettings(Section):
    recipe: Literal["fast", "plain"] = _setting(
        "fast", "`fast`: warm-up, decay to zero, label smoothing. `plain`: Adam at a constant rate."
    )
    optimizer: Annotated[OptimizerSettings | None, BeforeValidator(_named)] = _setting(
        None, "A Keras optimizer's name, or its arguments with `name`. Empty: the recipe's."
    )
    learning_rate: Positive | Rates | None = _setting(
        None, "The peak rate, or a list to search. Empty: the recipe's or the optimizer's."
    )
    weight_decay: Amount | Amounts | None = _setting(
        None, "Decoupled weight decay, or a list. Empty: by the training's length, or the optimizer's."
    )
    augmentation: Augmentations | None = _setting(
        None, "A list to search, of `none`, `flips`, `shifts`, `warps`, `cutout`, and such as `flips+shifts`."
    )
    rate_drops: dict[int, Positive] = _setting({}, "With `plain`: epoch → the factor on the rate from then on.")
    epochs: Positive | None = _setting(None, "Epochs for each candidate. Empty: planned from the budget.")
    batch_size: Count | Counts | None = _setting(None, "A size, or a list. Empty: by the size of the data.")
    patience: Whole | None = _setting(5, "Validation checks without a gain before a training stops. Empty: never.")
    loss: LossName | None = _setting(None, "A Keras loss name. Empty: by the task.")
    precision: Literal["auto", "float32", "mixed_bfloat16"] = _setting(
        "auto", "`auto`: bfloat16 for images, on devices that have it. The saved model is always float32."
    )
    jit_compile: bool | Literal["auto"] = _setting(
        "auto", "Compile steps with XLA. `auto`: on JAX, and on TensorFlow with a GPU."
    )
    device_data_mb: Amount | None = _setting(
        None, "Training data up to this size stays on the device; more is streamed. Empty: 4000 on a GPU, 200 on a CPU."
    )
    timeout: Duration | None = _setting(None, "A worker is killed when one training takes this long. Empty: estimated.")
    verbose: bool = _setting(False, "Print every validation check.")

    @property
    def searched(self) -> dict[str, tuple[Any, ...]]:
        """The keys that hold a list of choices."""
        return {name: tuple(dict.fromkeys(value)) for name, value in self if isinstance(value, tuple)}

    def fixed(self, name: str) -> Any:
        return None if name in self.searched else getattr(self, name)


class PartialSettings(Section):
    schedule: Literal["flat", "linear", "adaptive"] = _setting(
        "flat", "How a candidate's training grows: not at all, as the search goes on, or when the best score stalls."
    )
    first: Positive = _setting(0.25, "Training at the start, as a multiple of the flat amount.")
    last: Positive = _setting(1.0, "Training at the end, likewise.")


class PenaltySettings(Section):
    kind: Literal["none", "time", "multiply_adds"] = _setting("none", "The cost that is taken off a fitness.")
    weight: Amount = _setting(0.01, "Share of a usual score that a candidate of usual cost loses.")
    per_hour: Amount | None = _setting(None, "Instead of `weight`: fitness lost for each hour of training.")
    charge: Literal["rate", "total"] = _setting(
        "rate", "`rate`: the time that the flat amount of training would take. `total`: all time spent so far."
    )


class Augmentation(Section):
    horizontal_flip: bool = _setting(False, "Mirror each image on alternate epochs.")
    width_shift_range: Amount = _setting(0.0, "Largest shift sideways: a share of the width, or pixels from 1 up.")
    height_shift_range: Amount = _setting(0.0, "Largest shift up or down, likewise.")
    rotation_range: Amount = _setting(0.0, "Largest rotation, in degrees.")
    zoom_range: Annotated[float, Field(ge=0, lt=1)] = _setting(0.0, "Largest change of scale, as a share.")
    cutout: Share = _setting(0.0, "Side of a blanked patch, as a share of the input's.")


class FinalSettings(Section):
    share: OpenShare = _setting(0.75, "The share of `time` that is kept for final trainings.")
    epochs: Amount | None = _setting(None, "Epochs for the winner; 0 keeps it as searched. Empty: planned.")
    finalists: Whole = _setting(3, "Best candidates that are trained afresh, on equal terms, to pick a lone winner.")
    resize: bool = _setting(True, "Widen or narrow the winner to suit the time that it gets.")
    augment: Literal["auto"] | Augmentation = _setting("auto", "`auto`: what trials support. Or the keys below.")
    mirror: bool = _setting(True, "After training with flips, average over an image and its mirror, if that helps.")
    ensemble: Count | None = _setting(
        None, "Train this many of the best, and average them. Empty: blend whatever helps."
    )


class SearchSettings(Section):
    save_folder: str | None = _setting(None, "The run folder (`--run`); an existing one is resumed. Empty: a new one.")
    time: Duration | None = _setting(600.0, "Wall time for everything: seconds, or such as `5m` and `1h30m`.")
    trials: Count | None = _setting(None, "Number of candidates. Given without `time`, it lifts the time limit.")
    strategy: str = _setting("aco", "`aco`, `ga`, `random`, or your own as `module:Class`.")
    seed: Whole = _setting(0, "Seeds the split, the search and the training.")
    metrics: str | None = _setting(None, "The validation score that chooses. Empty: by the task.")
    max_depth: Depth = _setting(10, "Most nodes on a walk, not counting the input and the completion.")
    pretrained: bool | str = _setting(
        True, "Whether `Pretrained` nodes are used. Or a folder that holds their weights, and nothing is downloaded."
    )
    max_parameters: Count | None = _setting(
        100_000_000,
        "No candidate, and no delivered model, has more. Without pretrained weights, the default is 20 million.",
    )
    max_multiply_adds: Count | None = _setting(None, "Likewise, for one prediction.")
    max_size: Bytes | None = _setting(None, "Largest int8 LiteRT export: bytes, or such as `100kB`.")
    max_latency: Milliseconds | None = _setting(
        None, "Its longest time for one example on one core of this machine: milliseconds, or such as `500us`."
    )
    cells: Count | None = _setting(None, "Search for one cell, and stack it this many times.")
    reuse_weights: bool = _setting(True, "Start a candidate from the weights of the longest shared prefix.")
    reuse_patience: Count = _setting(
        2, "Stored weights are passed over after this many warm starts from them gained nothing."
    )
    max_weights_mb: Positive = _setting(500.0, "Size cap of the `weights/` folder.")
    baseline: str | None = _setting(None, "Your own model, as a .keras file, to compare with (`--baseline`).")
    from_run: str | None = _setting(None, "Begin with the best architectures of this earlier run (`--from`).")
    workers: Count = _setting(1, "Candidates trained at once. On the command line, a table gets one for each core.")
    isolate: bool | None = _setting(None, "Train in a separate process. Empty: on the command line, or with workers.")
    ray: str | None = _setting(None, "Address of a Ray cluster to train on.")
    spatial_nodes: Names | None = _setting(None, "Nodes allowed before flattening. Empty: by their types.")
    flat_nodes: Names | None = _setting(None, "Nodes allowed after flattening. Empty: by their types.")
    data: DataSettings = DataSettings()
    aco: ColonySettings = ColonySettings()
    ga: GeneticSettings = GeneticSettings()
    backend: BackendSettings = BackendSettings()
    partial: PartialSettings = PartialSettings()
    penalty: PenaltySettings = PenaltySettings()
    final: FinalSettings = FinalSettings()


_Mapping = BeforeValidator(lambda value: {} if value is None else value)


class NodeSettings(Section):
    type: str
    attributes: Annotated[dict[str, Annotated[tuple[Any, ...], BeforeValidator(_listed)]], _Mapping] = {}
    transitions: Annotated[dict[str, Amount], _Mapping] = {}


class Settings(Section):
    """A whole settings file. Without `Nodes`, the shipped nodes that fit the data are used."""

    search: SearchSettings = Field(SearchSettings(), alias="DeepSwarm")
    nodes: Annotated[dict[str, NodeSettings], _Mapping] = Field({}, alias="Nodes")
    starts: Annotated[Names, BeforeValidator(lambda value: value or ())] = Field((), alias="Starts")

    def to_plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)
