"""Numbers and results in words, for the terminal and the notebook alike."""

from collections import Counter

from deepswarm_tf.clock import format_duration
from deepswarm_tf.report.selection import new_bests
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.spec import ModelSpec
from deepswarm_tf.storage.journal import Event
from deepswarm_tf.storage.record import Record
from deepswarm_tf.storage.tables import summary
from deepswarm_tf.wording import in_bytes, in_milliseconds, some

_NO_GAIN = (
    "This model is no better than a constant guess, as far as the held-out examples can tell. "
    "Check that the inputs bear on the target, or give more examples or more time."
)
_PERCENTAGES = ("accuracy", "balanced_accuracy")
_BRIEF_LETTERS, _BRIEF_KINDS = 80, 3
_HASH_LETTERS = 12


def format_score(record: Record, score: float | None) -> str:
    if score is None:
        return "no score"
    return f"{score:.2%}" if record.data["metric"] in _PERCENTAGES else f"{score:.5g}"


def rounded_like(value: float, error: float) -> str:
    """To the third digit of its error."""
    decimals = 2 - int(f"{error:e}".partition("e")[2] or 0)
    return f"{value:.{max(0, decimals)}f}" if decimals < 10 else f"{value:.5g}"


def format_count(count: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return str(round(count))


def brief(model: Architecture | ModelSpec) -> str:
    """Its layers; or, where many branches would make that too long, how many there are of each kind."""
    text, architecture = model.brief(), model if isinstance(model, Architecture) else model.architecture
    if len(text) <= _BRIEF_LETTERS or not architecture.is_fitted or len(branches := architecture.branches) == 1:
        return text
    kinds = Counter(map(_branch_kind, branches)).most_common()
    named = [kind + f" ×{count}" * (count > 1) for kind, count in kinds]
    return f"{len(branches)} branches: {some(named, _BRIEF_KINDS)}"


def _branch_kind(branch: Architecture) -> str:
    """Its backbone, or else the layer that does most of its work."""
    busiest = max(branch.layers[1:] or branch.layers, key=lambda layer: layer.multiply_adds)
    return "".join(branch.backbones) or busiest.type


def model_heading(delivered: Event) -> str:
    if not delivered:
        return "Best so far"
    return "Trained" if "file" in delivered else "Best found" if delivered.get("beats_baseline") is False else "Winner"


def selection_note(delivered: Event) -> str:
    if "uncorrected_score" not in delivered:
        return "the validation score was used for choosing, so it flatters the model"
    return "the validation score allows for the choice among trainings"


def _export_rows(facts: Event) -> list[tuple[str, str]]:
    if facts["size_bytes"] is None:  # an older run
        return []
    text = f"{in_bytes(facts['size_bytes'])}, and {in_milliseconds(facts['latency_ms'])} for one example on one core"
    return [("As int8", f"{text}, measured on its export" if facts["export_measured"] else f"about {text} (estimated)")]


def result_rows(record: Record, delivered: Event | None = None) -> list[tuple[str, str]]:
    """The answer, as (heading, text) rows."""
    delivered = delivered or record.delivered
    facts = summary(record, delivered)
    failed = f", {facts['failed_trials']} failed" * bool(facts["failed_trials"])
    rows = [("Trials", f"{facts['trials']:,}{failed}, in {format_duration(facts['seconds'])}")]
    if record.best is None:
        return rows

    def scored(name: str) -> str:
        text = f"{facts['metric']} {format_score(record, facts[f'{name}_score'])}"
        if interval := facts[f"{name}_interval"]:
            text += f" (95% interval {format_score(record, interval[0])} to {format_score(record, interval[1])})"
        if (baseline := facts["test_baseline_score" if name == "test" else "baseline_score"]) is not None:
            text += f"; a constant guess gets {format_score(record, baseline)}"
        return text

    job = (record.trainings[delivered["members"][0]] if delivered else record.best).job
    architecture = (
        Architecture.from_plain(delivered["architecture"]) if delivered else record.trials[job.trial].architecture
    )
    members = [record.trainings[number].job.trial for number in delivered.get("members", ())]
    networks, others = (
        delivered.get("networks", len(members)),
        list(dict.fromkeys(each for each in members if each != job.trial)),
    )
    traits = [
        f"trial {job.trial}",
        *[f"resized ×{job.width:.2g}"] * (job.width != 1),
        *["averaged with its mirror image"] * delivered.get("mirrored", False),
        *[f"blended with trial{'s' * (len(others) > 1)} {some(others)}"] * bool(others),
        *[f"making one model of {networks} networks"] * (networks > 1),
    ]
    if not delivered and (bests := new_bests(record, record.trainings)) and bests[-1].score != record.best.score:
        traits.append(
            f"though trial {bests[-1].job.trial} scored {format_score(record, bests[-1].score)} and is not saved"
        )
    weights = [
        f"{each['source']} ({each['licence']}; SHA-256 {each['sha256'][:_HASH_LETTERS]})"
        for each in facts["pretrained"].values()
    ]
    rows += [
        (model_heading(delivered), ", ".join(traits)),
        ("Layers", brief(architecture)),
        *[("Pretrained", f"weights from {', '.join(weights)}")] * bool(weights),
        ("Size", f"{facts['parameters']:,} parameters, {format_count(facts['multiply_adds'])} multiply-adds"),
        *_export_rows(facts),
        (
            "Cross-validation" if record.data["folds"] else "Validation",
            scored("validation"),
        ),
    ]
    if facts["test_score"] is not None:
        rows.append(("Test", scored("test")))
    elif delivered:
        why = "every test example is a copy of a training example" if facts["test_copies"] else "no test data"
        rows.append(("Test", f"{why}; {selection_note(delivered)}"))
    verdicts = [_NO_GAIN] * (facts["beats_baseline"] is False)
    if compared := facts["your_model"]:
        rows += _baseline_rows(record, compared)
        verdicts.append(_baseline_verdict(compared))
    return rows + [("Verdict", " ".join(verdicts))] * bool(verdicts)


def _baseline_rows(record: Record, compared: Event) -> list[tuple[str, str]]:
    def in_words(theirs: Event | None) -> str:
        if theirs is None:
            return "its outputs are not finite"
        lead, low, high = (format_score(record, each) for each in (theirs["our_lead"], *theirs["interval"]))
        score = f"{compared['on']} {record.data['metric']} {format_score(record, theirs['score'])}"
        return f"{score}; our lead is {lead} (95% interval {low} to {high})"

    caution = ". It may have trained on these examples" * (compared["on"] == "validation")
    return [
        ("Yours as given", in_words(compared["given"]) + caution),
        ("Yours afresh", f"{in_words(compared['afresh'])}. It had {compared['epochs']:g} epochs"),
    ]


def _baseline_verdict(compared: Event) -> str:
    fair = ("given", "afresh") if compared["on"] == "test" else ("afresh",)
    intervals = [compared[name]["interval"] for name in fair if compared[name]]
    if any(high < 0 for _, high in intervals):
        return "Your model is better than ours."
    if all(low > 0 for low, _ in intervals):
        return "Our model is better than yours" + ("." if len(fair) > 1 else " trained afresh.")
    return f"The {compared['on']} data cannot tell our model from yours."
