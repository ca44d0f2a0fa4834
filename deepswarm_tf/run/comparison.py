"""Has the user's own model checked before the search, and compared with ours after it."""

import hashlib
import math
from pathlib import Path

from deepswarm_tf.errors import UserError
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.run.dispatch import Dispatcher
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.storage.folder import BEST_MODEL
from deepswarm_tf.storage.validation import MOST_PROBABILITIES, load_outputs
from deepswarm_tf.train.orders import BaselineOrder

BASELINE_SHARE = 0.25  # of the time


def read_baseline(settings: SearchSettings) -> bytes | None:
    if not settings.baseline:
        return None
    try:
        return Path(settings.baseline).expanduser().read_bytes()
    except OSError as error:
        raise UserError(
            f"The baseline {settings.baseline} cannot be read ({error.strerror}). Name a .keras file."
        ) from None


def digest_of(model: bytes) -> str:
    return hashlib.sha256(model).hexdigest()[:16]


def check_baseline(dispatcher: Dispatcher, problem: Problem, model: bytes) -> None:
    if problem.codec.table and problem.kind == "flat":
        raise UserError(
            "A baseline cannot be given a table, since only you know how it encodes the columns. "
            "Search on the arrays that it takes."
        )
    if not problem.test and problem.outputs * sum(map(len, problem.held_out())) > MOST_PROBABILITIES:
        raise UserError("With so many outputs, a baseline can be compared only on test data. Give --test.")
    if refusal := dispatcher.ask(BaselineOrder(model)):
        raise refusal


def compare(dispatcher: Dispatcher, problem: Problem, model: bytes) -> None:
    folder, record, settings = dispatcher.folder, dispatcher.record, dispatcher.settings
    folder.say("Training your baseline afresh on the same split.")
    order = BaselineOrder(
        model,
        (folder.path / BEST_MODEL).read_bytes(),
        None if problem.test else load_outputs(folder.path, problem),
        record.decision_weights,
        record.decisions["trial_budget"].get("scored_rows"),
        BASELINE_SHARE * (settings.time or math.inf),
        settings.seed,
    )
    value = {**dispatcher.ask(order), "digest": digest_of(model), "result_at": record.result["at"]}
    folder.write("decision", name="baseline", value=value)
