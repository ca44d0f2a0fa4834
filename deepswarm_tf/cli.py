"""The command line's grammar and exit codes. What the commands do is in `commands`."""

import argparse
import os
import sys
from collections.abc import Sequence

from deepswarm_tf import __version__
from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import SearchError, UserError

_COMMANDS = {
    "resume": "go on with a run; a limit given here is the new total",
    "status": "show how far a run is, and its best model",
    "report": "write a run's report.html",
    "predict": "write predictions as CSV",
    "train": "train another trial to the end, such as a smaller one",
    "export": "convert a model and check the copy",
}
# option → (the settings key that it sets, its placeholder, its help)
_OPTIONS = {
    "--data": ("data.source", "X", "a data set's name, an .npz, a table, or a folder of idx files or of class folders"),
    "--target": ("data.target", "COLUMN", "the table's column to predict; repeat it for several"),
    "--task": ("data.task", "TASK", "classification, multilabel or regression, where the labels leave doubt"),
    "--series": ("data.series", "COLUMN", "a long table holds one signal for each value of this column"),
    "--group": ("data.group", "COLUMN", "keep rows with equal values here on one side of every split"),
    "--test": ("data.test", "X", "test data, read once to score the chosen model"),
    "--metric": ("metrics", "NAME", "the validation score that chooses"),
    "--strategy": ("strategy", "NAME", "aco, ga, random, or module:Class"),
    "--run": ("save_folder", "DIR", "the run folder; an existing one is resumed"),
    "--from": ("from_run", "DIR", "begin with an earlier run's best architectures"),
    "--seed": ("seed", "N", "seeds the split, the search and the training"),
    "--time": ("time", "10m", "wall time for everything: start-up, search, final training, saving"),
    "--trials": ("trials", "N", "number of candidates; given alone, it lifts the time limit"),
    "--max-size": ("max_size", "100kB", "the largest int8 LiteRT export"),
    "--max-latency": ("max_latency", "2ms", "its longest time for one example, on one core of this machine"),
    "--baseline": ("baseline", "FILE", "your own .keras model, to be scored and trained afresh beside ours"),
    "--workers": ("workers", "N", "candidates trained at once"),
    "--ray": ("ray", "ADDRESS", "train on this Ray cluster"),
}
_REPEATED = ("--target", "--series")
_ON_RESUME = ("--data", "--time", "--trials", "--baseline", "--workers", "--ray")


def main(arguments: Sequence[str] | None = None) -> int:
    clock = Clock()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    command = arguments.pop(0) if arguments and arguments[0] in _COMMANDS else "search"
    parsed = _parser(command).parse_args(arguments)
    parsed.given = {key: value for key, _, _ in _OPTIONS.values() if (value := getattr(parsed, key, None)) is not None}
    try:
        from deepswarm_tf import commands

        getattr(commands, command)(parsed, clock)
    except (UserError, SearchError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        print("Stopped. Finished trials are saved; `resume` with the run folder goes on.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _parser(command: str) -> argparse.ArgumentParser:
    if command == "search":
        return _search_parser()
    parser = argparse.ArgumentParser(f"deepswarm-tf {command}", description=_COMMANDS[command], allow_abbrev=False)
    parser.add_argument("folder", metavar="DIR", help="the run folder")
    if command == "resume":
        _add_options(parser, _ON_RESUME)
    if command == "predict":
        parser.add_argument(
            "input", nargs="+", metavar="INPUT", help="a table, .npz or .npy, images, sounds or a folder"
        )
        parser.add_argument("-o", "--output", metavar="FILE", help="a new file for the CSV (default: standard output)")
    if command == "export":
        parser.add_argument("--format", required=True, help="savedmodel, litert, litert-int8 or onnx")
        parser.add_argument("-o", "--output", metavar="DIR", help="default: export/ in the run folder")
        parser.add_argument("--data", metavar="INPUT", help="inputs to check it on (default: the run's own, if found)")
    if command in ("predict", "export"):
        parser.add_argument("--trial", type=int, metavar="N", help="use the model that `train` made of this trial")
    if command == "train":
        parser.add_argument("--trial", type=int, required=True, metavar="N", help="its number in trials.csv")
        parser.add_argument("--time", metavar="5m", help="default: as long as the winner had")
    return parser


def _search_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "deepswarm-tf",
        usage="%(prog)s [SETTINGS] [options]\n       %(prog)s COMMAND DIR ...",
        description="Search for a network, train the winner, test it once, and save it as a plain Keras model.",
        epilog="commands (each has its own --help):\n"
        + "\n".join(f"  {name:<9}{text}" for name, text in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    settings = parser.add_mutually_exclusive_group()
    settings.add_argument(
        "settings",
        nargs="?",
        metavar="SETTINGS",
        help="a YAML file, or a shipped one: digits, mnist, fashion-mnist, cifar10, ... "
        "(default: what fits --data, else cifar10)",
    )
    settings.add_argument("-s", "--settings", dest="named_settings", metavar="NAME", help="the same as SETTINGS")
    _add_options(parser, tuple(_OPTIONS))
    parser.add_argument(
        "--dry-run", action="store_true", help="show the data, the plan and sample networks; train nothing"
    )
    parser.add_argument("--version", action="version", version=__version__)
    return parser


def _add_options(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for name in names:
        key, placeholder, text = _OPTIONS[name]
        parser.add_argument(
            name, dest=key, metavar=placeholder, help=text, action="append" if name in _REPEATED else "store"
        )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any setting, such as aco.ant_count=8"
    )
