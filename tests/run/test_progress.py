"""A running training's progress reaches the user, from this process and from a worker."""

import os
import sys
import time

import pytest
from fakes import FakeBackend, fake_search

from deepswarm_tf.jobs import TrainingProgress
from deepswarm_tf.report import terminal
from deepswarm_tf.storage.journal import JOURNAL

STATUS = "25% done, epoch 1.5, loss 0.75"


class ReportingBackend(FakeBackend):
    """Its final training lasts until `signal_path` exists."""

    def __init__(self, signal_path):
        super().__init__()
        self.signal_path = signal_path

    def __call__(self, setup):
        self.report_progress = setup.report_progress
        return super().__call__(setup)

    def train(self, order):
        deadline = time.monotonic() + 20
        while order.job.purpose == "final" and not os.path.exists(self.signal_path) and time.monotonic() < deadline:
            self.report_progress(TrainingProgress(order.job.label, 0.25, 1.5, 0.75))
            time.sleep(0.02)
        return super().train(order)


@pytest.mark.parametrize(("isolate", "is_terminal"), [(False, False), (False, True), (True, False)])
def test_progress_is_shown_during_a_training_and_not_recorded(tmp_path, monkeypatch, capsys, isolate, is_terminal):
    signal_path, write = tmp_path / "shown", sys.stdout.write

    def write_and_signal(text):
        if STATUS in text:
            signal_path.touch()
        return write(text)

    monkeypatch.setattr(terminal, "_PROGRESS_LINE_SECONDS", 0.1)
    monkeypatch.setattr("deepswarm_tf.run.workers.local.LocalWorkers.warm_up", None)
    monkeypatch.setattr(sys.stdout, "write", write_and_signal)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    fake_search(tmp_path / "run", backend=ReportingBackend(signal_path), verbose=True, trials=1, isolate=isolate)
    (shown, *_) = (line for line in capsys.readouterr().out.splitlines() if STATUS in line)
    assert ("%|" in shown) == is_terminal and "final" in shown
    assert '"epochs":1.5' not in (tmp_path / "run" / JOURNAL).read_text()
