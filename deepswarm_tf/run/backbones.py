"""Which pretrained weights a run has. They are fetched once, off the clock, and a resumed run needs the same."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.backbones import BACKBONES
from deepswarm_tf.storage import pretrained
from deepswarm_tf.storage.folder import RunFolder

_SMALLEST_SIDE = 24
# So many small grey images, such as of writing, are learnt sooner from nothing than by a network made for photos.
_SMALL_GREY_VALUES, _MANY_ROWS = 32 * 32, 10_000


class Backbones:
    def __init__(self, settings: SearchSettings, folder: RunFolder | None = None) -> None:
        """Without a run's `folder`, nothing is downloaded."""
        self._settings, self._folder = settings, folder
        self._chosen: dict[str, dict[str, str]] = {}
        self._download_sizes: dict[str, int] = {}
        self._is_offline, self.weights_folder = False, None
        if isinstance(settings.pretrained, str):
            self.weights_folder = str(Path(settings.pretrained).expanduser().absolute())

    def within_reach(self, names: list[str]) -> list[str]:
        """Those within the limits that are at hand or can be downloaded."""
        limit = min(self._settings.max_parameters or math.inf, self._settings.max_size or math.inf)  # a byte each
        wanted = [name for name in names if self._settings.pretrained and BACKBONES[name].parameters <= limit]
        found = [name for name in wanted if pretrained.at_hand(name, self.weights_folder) or self._is_online(name)]
        if self.weights_folder and wanted and not found:
            raise SettingsError(
                f"DeepSwarm.pretrained: {self.weights_folder} holds no weights. Save each backbone's model.safetensors "
                f"there as NAME.safetensors, for any of {', '.join(wanted)}; or set it to true or false."
            )
        return found

    def for_problem(self, names: list[str], problem: Problem, is_asked: bool) -> list[str]:
        """`is_asked` where the Nodes are the user's own, which are taken at their word."""
        record = self._folder and self._folder.record
        if record and record.trials:
            self._chosen = record.decisions.get("backbones", {})
        elif names and (is_asked or _suit(problem)):
            for name in self.within_reach(names):
                if described := self._described(name) if self._folder else {"source": name}:
                    self._chosen[name] = described
        return list(self._chosen)

    def for_files(self, names: list[str]) -> None:
        """Those that a table's branches read with. They are needed at once."""
        assert self._folder
        self._chosen = dict(self._folder.record.decisions.get("backbones", {}))
        self.check_unchanged()
        for name in names:
            if not (described := self._described(name)):
                raise SettingsError(
                    f"The weights of {name} cannot be had now. Go online, name a folder that holds them in "
                    "DeepSwarm.pretrained, or start another run with that set to false."
                )
            self._chosen[name] = described

    def record(self) -> None:
        assert self._folder
        if self._chosen != self._folder.record.decisions.get("backbones", {}):
            self._folder.write("decision", name="backbones", value=self._chosen)

    def _is_online(self, name: str) -> bool:
        if not (self.weights_folder or self._is_offline or name in self._download_sizes):
            with self._downloading(name):
                self._download_sizes[name] = pretrained.download_size(name)
        return name in self._download_sizes

    def _described(self, name: str) -> dict[str, str] | None:
        if not (pretrained.at_hand(name, self.weights_folder) or self._is_offline) and self._is_online(name):
            size = f"{self._download_sizes[name] / 1e6:.0f} MB"
            self._say(f"Downloading {BACKBONES[name].source} ({size}). This happens once, and is not timed.")
            with self._downloading(name):
                pretrained.fetched(name, None)
        if not (path := pretrained.at_hand(name, self.weights_folder)):
            return None
        source = str(path) if self.weights_folder else BACKBONES[name].source
        return {"source": source, "licence": BACKBONES[name].licence, "sha256": pretrained.sha256(path)}

    def check_unchanged(self) -> None:
        for name, known in self._chosen.items():
            found = self._described(name)
            if not found or found["sha256"] != known["sha256"]:
                raise SettingsError(
                    f"This run began with the weights of {name} from {known['source']}, which "
                    f"{'have changed' if found else 'cannot be had now'}. Go online, name a folder that holds them in "
                    "DeepSwarm.pretrained, or start another run."
                )

    def _say(self, text: str) -> None:
        if self._folder:
            self._folder.say(text)

    @contextmanager
    def _downloading(self, name: str) -> Iterator[None]:
        began = self._folder.clock.now() if self._folder else 0.0
        try:
            yield
        except Exception as error:  # the hub's client raises its own errors, its transport's, and the disk's
            self._is_offline = True
            self._say(
                f"Cannot download {BACKBONES[name].source} ({type(error).__name__}), so the run goes on with only the "
                "pretrained weights that are on this machine, if any. DeepSwarm.pretrained can name a folder of them."
            )
        finally:
            if self._folder:
                self._folder.clock.add(began - self._folder.clock.now())


def _suit(problem: Problem) -> bool:
    if problem.kind != "image" or problem.shape[2] not in (1, 3) or min(problem.shape[:2]) < _SMALLEST_SIDE:
        return False
    return math.prod(problem.shape) > _SMALL_GREY_VALUES or len(problem.train) < _MANY_ROWS
