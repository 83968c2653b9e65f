"""One writer for each folder and file."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bimanual.files import InputError, lock_file, lock_folder, write_text

HOLDER = """
import sys
from pathlib import Path
from bimanual.files import lock_folder
with lock_folder(Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_folder_is_refused_while_another_process_writes_there_and_is_free_once_that_is_killed(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        (tmp_path / "alias").symlink_to(tmp_path / "out")
        with pytest.raises(InputError, match="is writing here"), lock_folder(tmp_path / "alias"):
            pass
        holder.send_signal(signal.SIGKILL)
    with lock_folder(tmp_path / "out", empty=True):
        (tmp_path / "out/result").touch()
    with pytest.raises(InputError, match="not empty"), lock_folder(tmp_path / "out", empty=True):
        pass


def test_only_a_folder_that_the_lock_made_and_that_stayed_empty_is_removed(tmp_path):
    with lock_folder(tmp_path), lock_folder(tmp_path / "runs/first"):
        assert (tmp_path / "runs/first").is_dir()
    assert not list(tmp_path.iterdir())


def test_writers_of_one_file_take_turns_and_leave_nothing_beside_it(tmp_path):
    def count(_):
        with lock_file(path):
            write_text(path, str(int(path.read_text()) + 1))

    path = tmp_path / "count"
    write_text(path, "0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(200)))
    assert path.read_text() == "200" and list(tmp_path.iterdir()) == [path]
