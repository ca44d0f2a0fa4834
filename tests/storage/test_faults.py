import errno
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeBackend, fake_search

from deepswarm_tf import load
from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import RunFolderError
from deepswarm_tf.storage.folder import RunFolder, is_running
from deepswarm_tf.storage.record import Record
from deepswarm_tf.storage.weights import DamagedWeights, load_plain, save_plain


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_that_names_another_type_is_refused_unexecuted(tmp_path):
    (tmp_path / "w.pkl").write_bytes(pickle.dumps({"weights": MakesAFolder(tmp_path / "made")}))
    with pytest.raises(DamagedWeights, match="mkdir, which is not plain data"):
        load_plain(tmp_path / "w.pkl")
    assert not (tmp_path / "made").exists()


def test_one_flipped_bit_is_noticed(tmp_path):
    save_plain(tmp_path / "w.pkl", {"weights": [np.ones(1000)]})
    assert load_plain(tmp_path / "w.pkl")["weights"][0].sum() == 1000
    content = bytearray((tmp_path / "w.pkl").read_bytes())
    content[4000] ^= 1
    (tmp_path / "w.pkl").write_bytes(content)
    with pytest.raises(DamagedWeights, match="checksum"):
        load_plain(tmp_path / "w.pkl")


def test_damaged_weights_cost_no_trial_and_not_the_model(tmp_path):
    fake_search(tmp_path, final__epochs=0, final__finalists=0)
    for path in tmp_path.glob("weights/*"):
        path.write_bytes(b"rubbish")
    record = fake_search(tmp_path, trials=12, final__epochs=0, final__finalists=0)
    assert record.finished
    assert sum(trial.latest.succeeded for trial in record.trials.values()) == 12
    assert (tmp_path / "best.keras").read_bytes() == b"delivered"


def test_a_torn_last_line_is_cut_off(tmp_path):
    fake_search(tmp_path, trials=3)
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('{"event":"outc')
    assert Record(tmp_path).finished
    assert len(fake_search(tmp_path, trials=4).trials) == 4


def test_damage_further_up_is_named(tmp_path):
    fake_search(tmp_path, trials=3)
    path = tmp_path / "journal.jsonl"
    path.write_bytes(path.read_bytes().replace(b'{"event":"job"', b"?", 1))
    with pytest.raises(RunFolderError, match=r"Line \d+ of .* is damaged"):
        Record(tmp_path)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    content = json.dumps({"event": "created", "format": 99, "at": 0}) + "\ntorn"
    (tmp_path / "journal.jsonl").write_text(content)
    with pytest.raises(RunFolderError, match="Upgrade"):
        fake_search(tmp_path)
    assert (tmp_path / "journal.jsonl").read_text() == content


@pytest.mark.parametrize("writes_that_fit", range(3, 66, 7))
def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, monkeypatch, writes_that_fit):
    monkeypatch.setattr("deepswarm_tf.storage.folder._SYNC_SECONDS", -1)  # every write is counted, at any speed
    unbroken, writes = fake_search(tmp_path / "unbroken"), iter(range(writes_that_fit))

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(RunFolderError, match="No space left"):
            fake_search(tmp_path / "run")
    resumed = fake_search(tmp_path / "run")
    assert [(each.job, each.score) for each in resumed.trainings] == [
        (each.job, each.score) for each in unbroken.trainings
    ]
    assert not list((tmp_path / "run").rglob("*.partial"))


def test_a_read_only_folder_can_be_read_and_not_resumed(tmp_path, monkeypatch):
    fake_search(tmp_path)

    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "open", refuse)  # permissions would not stop root
    assert not is_running(tmp_path)
    assert len(load(tmp_path).trials) == 8
    with pytest.raises(RunFolderError, match=r"Read-only file system.*writable place"):
        fake_search(tmp_path, trials=9)


def test_a_second_writer_is_refused(tmp_path):
    first = RunFolder(tmp_path, Clock(), print)
    assert is_running(tmp_path)
    with pytest.raises(RunFolderError, match="Another process"):
        fake_search(tmp_path)
    first.close()
    assert not is_running(tmp_path)


def test_other_peoples_files_are_not_written_among(tmp_path):
    (tmp_path / "best.keras").write_text("mine")
    with pytest.raises(RunFolderError, match="not a run folder"):
        fake_search(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["best.keras"]


def test_weights_stay_under_their_cap_and_keep_the_best(tmp_path, monkeypatch):
    sizes = []  # at every write
    monkeypatch.setattr(
        os, "fsync", lambda _: sizes.append(sum(path.stat().st_size for path in tmp_path.glob("weights/*")))
    )
    record = fake_search(tmp_path, trials=30, max_weights_mb=0.15)
    files = list(tmp_path.glob("weights/*"))
    assert 1 < len(files) < 10
    assert 100_000 < max(sizes) <= 150_000
    assert record.best.number in [int(path.stem) for path in files]


def test_a_moved_folder_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fake_search(tmp_path / "a", backend=FakeBackend({4: "interrupt"}))
    shutil.move(tmp_path / "a", tmp_path / "b")
    assert fake_search(tmp_path / "b").finished
    assert not Path(tmp_path / "a").exists()
