import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from ood_engine.storage import files
from ood_engine.storage.files import atomic, locate, read_json, write_json

SAVING = """
import pathlib, sys
from ood_engine.storage.files import write_json
write_json(pathlib.Path(sys.argv[1]), 2)
"""

KILLED_WHILE_SAVING = """
import os, pathlib, signal, sys
from ood_engine.storage.files import atomic
with atomic(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text('{"half": ')
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_kill_while_saving_leaves_the_earlier_file_whole(tmp_path):
    write_json(tmp_path / "a.json", {"whole": True})
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / "a.json"])
    assert killed.returncode == -signal.SIGKILL
    assert read_json(tmp_path / "a.json") == {"whole": True}


def test_only_files_are_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="a folder or a device"):
        write_json(tmp_path / "pipe", 1)
    assert (tmp_path / "pipe").is_fifo()


def test_locating():
    assert locate("~/a") == Path.home() / "a"
    assert locate("~$draft.png") == Path("~$draft.png")
    assert locate("demo:../../known.npz") == locate("demo:known.npz")


def test_the_next_run_removes_what_a_killed_run_left(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path / "a.json"])
    assert list(tmp_path.glob(".*.part"))
    (tmp_path / ".download.part").touch()  # not ours
    write_json(tmp_path / "b.json", 1)
    assert sorted(os.listdir(tmp_path)) == [".download.part", "b.json"]


def test_another_run_leaves_a_scratch_file_in_use_alone(tmp_path):
    with atomic(tmp_path / "a.json") as scratch:
        scratch.write_text("1")
        subprocess.run([sys.executable, "-c", SAVING, tmp_path / "b.json"], check=True)
    assert read_json(tmp_path / "a.json") == 1
    assert sorted(os.listdir(tmp_path)) == ["a.json", "b.json"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_replaced_file_keeps_its_permissions_and_is_never_more_open(tmp_path, mode):
    (tmp_path / "a").touch()
    (tmp_path / "a").chmod(mode)
    with atomic(tmp_path / "a") as scratch:
        scratch.write_text("private")
        assert scratch.stat().st_mode & 0o077 == 0
    assert (tmp_path / "a").stat().st_mode & 0o777 == mode


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    write_json(tmp_path / "a", 1)
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "latest").symlink_to("runs/a.json")
    for content in (1, 2):  # the link dangles the first time
        write_json(tmp_path / "latest", content)
        assert (tmp_path / "latest").is_symlink()
        assert read_json(tmp_path / "runs/a.json") == content


@pytest.mark.parametrize("method", ["replace", "read_bytes"])
def test_on_windows_a_file_in_use_is_waited_for(tmp_path, monkeypatch, method):
    real, refusals = getattr(Path, method), [PermissionError(13, "Access is denied")] * 3

    def refusing(*arguments):
        if refusals:
            raise refusals.pop()
        return real(*arguments)

    monkeypatch.setattr(files, "_IS_WINDOWS", True)
    monkeypatch.setattr(Path, method, refusing)
    write_json(tmp_path / "status.json", "done")
    assert (read_json(tmp_path / "status.json"), refusals) == ("done", [])


def test_a_lasting_refusal_is_raised(monkeypatch):
    monkeypatch.setattr(files, "_IS_WINDOWS", True)
    monkeypatch.setattr(files, "_IN_USE_SECONDS", 0.05)
    with pytest.raises(PermissionError):
        files.retry_while_in_use(mock.Mock(side_effect=PermissionError))
