"""Where a backbone's weights are: in a folder that the user names, or else in the Hugging Face cache."""

import hashlib
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.space.backbones import BACKBONES

_FILE = "model.safetensors"
_ANSWER_SECONDS = 3.0


def at_hand(name: str, folder: str | None) -> Path | None:
    """Without a download."""
    source = BACKBONES[name].source
    if folder:
        places = (f"{name}.safetensors", f"{source}/{_FILE}", f"{Path(source).name}/{_FILE}")
        return next((path for place in places if (path := Path(folder).expanduser() / place).is_file()), None)
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(source, _FILE)
    return Path(cached) if isinstance(cached, str) else None


def download_size(name: str) -> int:
    """Raises within seconds where the hub cannot be reached; a download would keep trying for much longer."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    return get_hf_file_metadata(hf_hub_url(BACKBONES[name].source, _FILE), timeout=_ANSWER_SECONDS).size or 0


def fetched(name: str, folder: str | None) -> Path:
    if path := at_hand(name, folder):
        return path
    if folder:
        raise SettingsError(f"DeepSwarm.pretrained: {folder} holds no {name}.safetensors. Put it there.")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(BACKBONES[name].source, _FILE))


@cache
def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=len(BACKBONES))
def tensors(folder: str | None, name: str) -> dict[str, np.ndarray]:
    """A worker on another machine downloads its own copy."""
    from safetensors.numpy import load_file

    return load_file(fetched(name, folder))
