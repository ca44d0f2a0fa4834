import csv
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from fakes import fake_search, images

from benchmarks import kills
from deepswarm_tf.cli import main

COMMAND = [sys.executable, "-m", "deepswarm_tf"]
QUICK = ["--set=backend.epochs=2", "--set=final.epochs=2", "--set=final.finalists=0", "--set=max_parameters=60000"]


@pytest.fixture(autouse=True)
def from_anywhere(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A real run, on labels that a spreadsheet would take for formulas."""
    folder = tmp_path_factory.mktemp("command")
    (x, y), (x_test, y_test), names = images(1500), images(60, seed=1), np.array(["=low", "middle", "high"])
    np.savez(folder / "data.npz", x_train=x, y_train=names[y], x_test=x_test, y_test=names[y_test])
    arguments = ["--data", folder / "data.npz", "--trials", "2", "--run", folder / "run", *QUICK]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    return folder, done


def test_piped_output_is_plain_and_free_of_noise(finished):
    folder, done = finished
    assert (done.returncode, done.stderr) == (0, "")
    assert "\x1b" not in done.stdout and "\r" not in done.stdout
    assert all(text in done.stdout for text in ("Limit: 2 trials", "ConvBlock(", str(folder / "run/best.keras")))


def test_the_model_gives_the_reported_score_without_this_package(finished):
    folder, _ = finished
    script = (
        "import sys; sys.modules['deepswarm_tf'] = None\n"
        "import json, keras, numpy as np\n"
        "data, summary = np.load('data.npz'), json.load(open('run/summary.json'))\n"
        "guesses = keras.models.load_model('run/best.keras').predict(data['x_test']).argmax(1)\n"
        "assert np.mean(np.array(summary['classes'])[guesses] == data['y_test']) == summary['test_score'] > 0.9"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_predict_writes_labels_as_text_and_overwrites_nothing(finished):
    arguments = ["predict", str(finished[0] / "run"), str(finished[0] / "data.npz"), "-o", "out.csv"]
    assert main(arguments) == 0
    assert main(arguments) == 2
    with open("out.csv") as file:
        assert [row["label"] for row in csv.DictReader(file)][:3] == ["'=low", "middle", "high"]


def test_another_trial_can_be_trained_and_exported(finished, capsys):
    run = finished[0] / "run"
    best = (run / "best.keras").read_bytes()
    assert main(["export", str(run), "--trial", "2", "--format", "litert"]) == 2
    assert main(["train", str(run), "--trial", "2"]) == 0
    assert main(["export", str(run), "--trial", "2", "--format", "litert", "-o", "small.tflite"]) == 0
    assert "small.tflite" in capsys.readouterr().out and Path("small.tflite").exists()
    assert (run / "best.keras").read_bytes() == best


def test_quick_commands_do_not_import_keras(finished):
    script = "import sys; from deepswarm_tf.cli import main\ntry: main()\nfinally: assert 'keras' not in sys.modules"
    run = finished[0] / "run"
    for arguments in (["--help"], ["status", run], ["report", run], ["digits", "--dry-run"], ["--set", "sed=1"]):
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
        assert "Traceback" not in done.stderr and done.stdout + done.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["digits", "--set", "aco.ants=3"], "DeepSwarm.aco.ants is not a setting"),
        (["digits", "--strategy", "acoo"], "Did you mean 'aco'"),
        (["digits", "--time", "0"], "DeepSwarm.time"),
        (["digits", "--set", "time="], "nothing else would end the search"),
        (["images"], "Give --data"),
        (["--data", "nowhere"], "nowhere"),
        (["status", "."], "not a run folder"),
    ],
)
def test_a_mistake_exits_with_2_and_leaves_nothing(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_the_bare_command_uses_an_edited_cifar10_file(capsys):
    Path("settings").mkdir()
    Path("settings/cifar10.yaml").write_text("DeepSwarm: {time: 7m, data: {source: digits}}")
    assert main(["--dry-run"]) == 0
    assert "Plan for 7m" in capsys.readouterr().out


def test_resume_neither_guesses_at_arrays_nor_imports_what_a_folder_names(capsys):
    fake_search("run", trials=2)
    assert main(["resume", "run"]) == 2
    settings = Path("run/settings.yaml")
    settings.write_text(settings.read_text().replace("strategy: aco", "strategy: this:Strategy"))
    assert main(["resume", "run", "--data", "digits"]) == 2
    assert capsys.readouterr().err.count("Make the same call again") == 2
    assert "this" not in sys.modules


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_best_so_far(number):
    arguments = [*COMMAND, "digits", "--trials", "50", "--run", "run", *QUICK]
    # A job in the background, as the tests may be, is started with SIGINT ignored.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=listen
    ) as process:
        next(line for line in process.stdout if " trial 1 " in line and "parameters" in line)
        os.killpg(process.pid, number)
        output, errors = process.communicate()
    assert process.returncode == 130
    assert "Best so far" in output and "Traceback" not in errors
    assert Path("run/best.keras").exists()
    assert json.loads(Path("run/summary.json").read_text())["failed_trials"] == 0


def test_killed_runs_end_as_an_unbroken_one_does(tmp_path):
    assert kills.survive(tmp_path, kills=3, trials=2, epochs=12).total() == 3
