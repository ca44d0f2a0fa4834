"""What each command does. Each imports what it needs, so that the quick ones stay quick."""

import sys
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import RunFolderError, UserError
from deepswarm_tf.report.terminal import Terminal, printable
from deepswarm_tf.settings.load import describe_source, load_settings, parse_assignments
from deepswarm_tf.storage.folder import SETTINGS, is_running
from deepswarm_tf.storage.record import Record

if TYPE_CHECKING:
    from deepswarm_tf.run.request import Request


def search(arguments: Namespace, clock: Clock) -> None:
    overrides = _overrides(arguments)
    name = arguments.settings or arguments.named_settings or (None if "data.source" in overrides else "cifar10")
    settings = load_settings(name, overrides)
    from deepswarm_tf.api import carry_out
    from deepswarm_tf.run.preview import preview
    from deepswarm_tf.run.request import Request
    from deepswarm_tf.run.session import Session

    request = Request(settings, isolate_by_default=True, origin=describe_source(name))
    if arguments.dry_run:
        for line in preview(request):
            Terminal().line(line)
    else:
        carry_out(request, Session.run, clock)


def resume(arguments: Namespace, clock: Clock) -> None:
    from deepswarm_tf.api import carry_out
    from deepswarm_tf.run.session import Session

    carry_out(_same_request(Path(arguments.folder), _overrides(arguments)), Session.run, clock)


def train(arguments: Namespace, clock: Clock) -> None:
    from deepswarm_tf.api import carry_out
    from deepswarm_tf.run.on_request import train_trial

    seconds = load_settings({"time": arguments.time}).search.time
    carry_out(
        _same_request(Path(arguments.folder), {}), partial(train_trial, trial=arguments.trial, seconds=seconds), clock
    )


def status(arguments: Namespace, clock: Clock) -> None:
    record, terminal = Record(Path(arguments.folder)), Terminal()
    stopped = "finished" if record.finished else "stopped; `resume` goes on"
    terminal.line(f"{record.folder}: {'running' if is_running(record.folder) else stopped}")
    terminal.summarise(record)


def report(arguments: Namespace, clock: Clock) -> None:
    from deepswarm_tf.report.page import write_report

    print(write_report(Record(Path(arguments.folder))))


def predict(arguments: Namespace, clock: Clock) -> None:
    from deepswarm_tf.result import load

    result = load(arguments.folder, arguments.trial)
    inputs = arguments.input if len(arguments.input) > 1 else arguments.input[0]
    warnings.showwarning = _warn_plainly
    if arguments.output is None:
        unreadable = result.write_predictions(inputs, sys.stdout)
    else:
        try:
            stream = Path(arguments.output).open("x", encoding="utf-8", newline="")  # noqa: SIM115
        except OSError as error:
            raise UserError(f"Cannot create {arguments.output}: {error.strerror}. Name a new file.") from None
        try:
            with stream:
                unreadable = result.write_predictions(inputs, stream)
        except BaseException:
            Path(arguments.output).unlink()
            raise
    for file in unreadable:
        print(f"Skipped {file}", file=sys.stderr)


def _warn_plainly(message: Warning | str, *where: Any, **options: Any) -> None:
    print("Warning: " + printable(str(message)), file=sys.stderr)


def export(arguments: Namespace, clock: Clock) -> None:
    from deepswarm_tf.result import load

    print(load(arguments.folder, arguments.trial).export(arguments.format, arguments.output, arguments.data))


def _overrides(arguments: Namespace) -> dict[str, Any]:
    return {**parse_assignments(arguments.set), **arguments.given}


def _same_request(folder: Path, overrides: dict[str, Any]) -> "Request":
    from deepswarm_tf.run.request import Request

    record = Record(folder)
    if not (folder / SETTINGS).exists():
        raise RunFolderError(f"{folder} has no {SETTINGS}. Repeat the command that started it.")
    if "time" in overrides and len(record.trials) >= (record.settings.get("trials") or float("inf")):
        overrides = {"trials": None, **overrides}  # more time would be no use under a count that is reached
    settings = load_settings(folder / SETTINGS, {**overrides, "save_folder": str(folder)})
    # A name in someone else's folder must not make this process import a module.
    if ":" in settings.search.strategy or not record.names_its_inputs:
        raise RunFolderError(
            f"{folder} began from arrays or from your own code, which it does not hold. "
            "Make the same call again, with this run folder."
        )
    return Request(settings, isolate_by_default=True, origin=str(folder / SETTINGS))
