"""A run as it happens: a line for each training, under a progress bar when there is a terminal."""

import os
import sys
import threading
import time
from math import inf
from typing import Any

from colorama import Fore, Style, just_fix_windows_console
from tqdm import tqdm

from deepswarm_tf.clock import Clock, format_duration
from deepswarm_tf.jobs import Job
from deepswarm_tf.report.selection import new_bests
from deepswarm_tf.report.wording import brief, format_count, format_score, result_rows
from deepswarm_tf.storage.folder import BEST_MODEL, REPORT
from deepswarm_tf.storage.journal import Event
from deepswarm_tf.storage.record import Record, Training
from deepswarm_tf.wording import counted, in_bytes, in_milliseconds

_STAGES = {"survey": "surveying", "search": "searching", "finalist": "finalists", "final": "final training"}
_FITTED_LINE_SECONDS = 5
_PROGRESS_LINE_SECONDS, _REFRESH_SECONDS = 4.0, 0.5
_EARLY = 0.85  # of the limit
_EMPHASIS = {**dict.fromkeys(("Validation", "Cross-validation", "Test"), Style.BRIGHT), "Verdict": Fore.YELLOW}


def printable(text: str) -> str:
    """Users' text may hold escape codes."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class Terminal:
    def __init__(self, clock: Clock | None = None) -> None:
        self._clock, self._is_terminal = clock, sys.stdout.isatty()
        self._is_coloured = self._is_terminal and not os.environ.get("NO_COLOR")
        self._bar: Any = None
        self._has_announced_finals, self._fitted_line_at = False, 0.0
        self._bests: list[Training] = []  # by score: best.keras may lag behind
        self._closed, self._last_line_at = threading.Event(), time.monotonic()
        self._refresher: threading.Thread | None = None
        self._progress: Event = {}  # the latest message from a training
        if self._is_coloured:
            just_fix_windows_console()

    def __call__(self, record: Record, event: Event) -> None:
        match event["event"]:
            case "data":
                self._opening(record)
            case "notice":
                self.line(event["text"], Fore.YELLOW)
            case "job":
                self._job(record, record.trainings[-1].job)
            case "outcome":
                self._outcome(record, record.trainings[event["training"]])
            case "progress":
                self._progress = event
            case "pheromone":
                for key, options in event["levels"].items():
                    self.line(f"  pheromone {key}: " + ", ".join(f"{name} {tau:.3f}" for name, tau in options.items()))
            case "decision" if event["name"].endswith(":search_ended"):
                self.line(f"The search has ended: {event['value']}.", Style.BRIGHT)
            case "decision" if event["name"].endswith(":ended") and record.settings["time"]:
                if record.elapsed < _EARLY * record.settings["time"] and event["value"] != "the time is spent":
                    self.line(f"Ending before the limit: {event['value']}.", Style.BRIGHT)

    def line(self, text: str, colour: str = "") -> None:
        text = printable(text).encode(encoding := sys.stdout.encoding or "utf-8", "replace").decode(encoding)
        tqdm.write(f"{colour}{text}{Style.RESET_ALL}" if colour and self._is_coloured else text, sys.stdout)
        sys.stdout.flush()
        self._last_line_at = time.monotonic()

    def close(self) -> None:
        self._closed.set()
        if self._refresher:
            self._refresher.join()
        if self._bar is not None:
            self._bar.close()

    def summarise(self, record: Record, delivered: Event | None = None) -> None:
        rows, model = result_rows(record, delivered), delivered["file"] if delivered else BEST_MODEL
        rows += [
            (heading, str(path))
            for heading, name in (("Model", model), ("Report", REPORT))
            if (path := record.folder / name).exists()
        ]
        width = max(len(heading) for heading, _ in rows)
        for heading, text in rows:
            self.line(f"{heading:<{width}}  {text}", _EMPHASIS.get(heading, ""))

    def _opening(self, record: Record) -> None:
        settings, self._bests = record.settings, new_bests(record, record.trainings)
        for text in record.data["description"]:
            self.line(text)
        groups = {"aco": ("round", settings["aco"]["rounds"]), "ga": ("generation", settings["ga"]["generations"])}
        counts = (("trial", settings["trials"]), groups.get(settings["strategy"], ("", None)))
        limits = [
            *[format_duration(settings["time"] or 0)] * bool(settings["time"]),
            *(counted(n, name) for name, n in counts if n),
        ]
        size, latency = settings["max_size"], settings["max_latency"]
        if size or latency:
            within = filter(None, (size and in_bytes(size), latency and in_milliseconds(latency)))
            self.line(f"The int8 export must be within {' and '.join(within)}.")
        self.line(f"Limit: {' or '.join(limits)}. Strategy: {settings['strategy']}. Seed: {settings['seed']}.")
        state = "finished; a higher limit would extend it" if record.finished else "resumed" if record.trials else "new"
        self.line(f"Run folder: {record.folder} ({state})")
        if self._is_terminal and not record.finished and self._bar is None:
            self._bar = tqdm(
                total=1.0,
                desc="starting",
                leave=False,
                file=sys.stdout,
                dynamic_ncols=True,
                bar_format="{percentage:3.0f}%|{bar}| {desc}{postfix}",
            )
        if self._clock and not self._refresher:
            self._refresher = threading.Thread(target=self._keep_refreshing, args=(record, self._clock), daemon=True)
            self._refresher.start()

    def _keep_refreshing(self, record: Record, clock: Clock) -> None:
        """Moves the bar. A log file or a notebook has none, and gets a line whenever a job has been silent."""
        seconds, trials = record.settings["time"], record.settings["trials"]
        while not self._closed.wait(_REFRESH_SECONDS):
            now, (job, status) = clock.now(), self._describe_running_job(record)
            if self._bar is not None:
                self._bar.n = min(1.0, now / seconds if seconds else max(0, len(record.trials) - 1) / (trials or inf))
                best = f"best {format_score(record, self._bests[-1].score)}" if self._bests else ""
                self._bar.set_postfix_str(", ".join(filter(None, (format_duration(round(now)), best, status))))
            elif job and time.monotonic() - self._last_line_at >= _PROGRESS_LINE_SECONDS:
                self.line(f"{_format_heading(now, job)} {status or 'running'}", Style.DIM)

    def _describe_running_job(self, record: Record) -> tuple[Job | None, str]:
        """Returns the unfinished job that last reported, with its progress; or else any unfinished job."""
        progress, jobs = self._progress, [training.job for training in list(record.unfinished.values())]
        for job in jobs:
            if job.label == progress.get("label"):
                return job, "{fraction:.0%} done, epoch {epochs:.1f}, loss {loss:.4g}".format_map(progress)
        return next(iter(jobs), None), ""

    def _job(self, record: Record, job: Job) -> None:
        if self._bar is not None:
            self._bar.set_description_str(_STAGES.get(job.purpose, job.purpose), refresh=False)
        if job.purpose == "final" and not self._has_announced_finals:
            self._has_announced_finals, augmentation = True, _augmentation(job.augmentation) or "no augmentation"
            self.line(f"Training trial {job.trial} to the end, with {augmentation}.", Style.BRIGHT)

    def _outcome(self, record: Record, training: Training) -> None:
        job, outcome = training.job, training.outcome
        assert outcome
        heading = _format_heading(training.ended_at, job)
        self._bests = new_bests(record, [*self._bests, training])
        is_best = training in self._bests
        if job.is_fitted and job.purpose != "survey" and not is_best:  # they come by the hundred
            if training.ended_at > self._fitted_line_at + _FITTED_LINE_SECONDS and self._bests:
                self._fitted_line_at = training.ended_at
                fitted = sum(each.job.is_fitted and each.job.purpose == "search" for each in record.trainings)
                best = format_score(record, self._bests[-1].score)
                self.line(f"{heading} {counted(fitted, 'fitted trial')} so far; the best score is {best}", Style.DIM)
            return
        if job.is_fitted:
            self._fitted_line_at = training.ended_at
        if outcome.status == "failed":
            self.line(f"{heading} failed: {outcome.cause}", Fore.RED)
            return
        if job.purpose == "survey":
            score, layers = format_score(record, outcome.score), brief(record.trials[job.trial].spec)
            self.line(f"{heading} {score:>7}  {outcome.seconds:5.1f}s {'on a sample':>16}  {layers}", Style.DIM)
            return
        if record.settings["backend"]["verbose"]:
            for point in outcome.curve:
                self.line("    " + ", ".join(f"{key} {value:.5g}" for key, value in point.items()), Style.DIM)
        epochs = f"{outcome.steps * outcome.batch_size / record.data['rows']:.1f} epochs"
        stopped = f" (stopped after {epochs})" * (outcome.steps < 0.9 * job.steps)
        details = {
            "search": brief(record.trials[job.trial].spec) + stopped,
            "finalist": "afresh, on equal terms",
            "augmentation": f"with {_augmentation(job.augmentation)}",
            "final": f"{epochs} so far" if outcome.status == "paused" else epochs,
        }[job.purpose]
        score = "" if outcome.score is None else format_score(record, outcome.score) + ("*" if is_best else " ")
        size = f"{format_count(training.parameters):>5} parameters"
        self.line(
            f"{heading} {score:>8} {outcome.seconds:5.1f}s {size}  {details}", Fore.GREEN if is_best else Fore.CYAN
        )


def _format_heading(elapsed_seconds: float, job: Job) -> str:
    name = {"search": "trial", "augmentation": "leader"}.get(job.purpose, job.purpose)
    return f"{format_duration(round(elapsed_seconds)):>6} {f'{name} {job.trial}':<13}"


def _augmentation(augmentation: dict[str, Any]) -> str:
    words = {"horizontal_flip": "flips", "rotation_range": "rotation", "zoom_range": "zoom", "cutout": "cutout"}
    return ", ".join(dict.fromkeys(words.get(key, "shifts") for key in augmentation))
