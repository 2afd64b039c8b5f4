import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ood_engine.storage.files import locate, read_json, write_json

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
