"""What replacing an output keeps, and what a killed run leaves."""

import os
import stat
import struct
import subprocess
import sys

import pytest

from fairteach.data.output import ACCESS_LISTS, require_replaceable, whole_file, whole_folder

OUTPUTS = [{"model", "report"}]
WRITER = """
import sys
from pathlib import Path
from fairteach.data.output import whole_file

with whole_file(Path(sys.argv[1])) as new:
    new.write_text("slow")
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def names(folder):
    return {path.name for path in folder.iterdir()}


def write_file(path):
    with whole_file(path) as new:
        new.write_text("new")


def write_folder(folder, files=("model", "report"), text="new"):
    with whole_folder(folder, OUTPUTS) as new:
        for name in files:
            (new / name).write_text(text)


def test_new_outputs_follow_the_umask_whatever_the_length_of_their_names(tmp_path):
    file = tmp_path / ("f" * 255)
    write_file(file)
    write_folder(tmp_path / "m")
    assert [mode(file), mode(tmp_path / "m"), mode(tmp_path / "m/model")] == [0o644, 0o755, 0o644]


@pytest.mark.parametrize("before", [0o600, 0o640, 0o664, 0o400])
def test_a_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, before):
    path = tmp_path / "p.csv"
    path.touch()
    path.chmod(before)
    with whole_file(path) as new:
        new.write_text("new")
        assert mode(new.parent) == 0o700
    assert (mode(path), path.read_text()) == (before, "new")


def test_a_folder_and_its_files_keep_their_modes_and_an_added_file_is_as_private(tmp_path):
    folder = tmp_path / "m"
    write_folder(folder)
    before = {folder: 0o2750, folder / "model": 0o600, folder / "report": 0o664}
    for path, value in before.items():
        path.chmod(value)
    write_folder(folder, ["model", "report", "added"])
    assert {path: mode(path) for path in before} == before
    assert mode(folder / "added") == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_and_group_are_kept_or_else_the_group_has_no_rights(tmp_path, monkeypatch):
    path = tmp_path / "p.csv"
    path.touch(0o640)
    os.chown(path, 1234, 5678)
    write_file(path)
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 5678, 0o640)

    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    write_file(path)
    assert mode(path) == 0o600


def test_an_access_list_is_kept_and_none_is_gained(tmp_path):
    of_file, inherited = ACCESS_LISTS
    # Linux's form of `user::rw, user:1234:r, group::-, mask::r, other::-`.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    one_reader = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    shared = tmp_path / "shared.csv"
    plain = tmp_path / "plain.csv"
    shared.touch()
    plain.touch(0o640)
    try:
        os.setxattr(shared, of_file, one_reader)
    except (OSError, AttributeError):
        pytest.skip("this file system has no access lists")
    write_file(shared)
    assert os.getxattr(shared, of_file) == one_reader

    with whole_file(plain) as new:
        os.setxattr(new.parent, inherited, one_reader)
        new.touch()
    assert of_file not in os.listxattr(plain)


def test_a_live_runs_folder_stays_and_a_killed_runs_is_cleared(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "p.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_file(tmp_path / "p.csv")
        assert [path.read_text() for path in tmp_path.glob(".unfinished.*/new")] == ["slow"]
        writer.kill()
    without_lock = [f".unfinished.{process}.p.csv" for process in (writer.pid, os.getpid())]
    for name in [*without_lock, ".unfinished.notes"]:
        (tmp_path / name).mkdir()
    write_file(tmp_path / "other.csv")
    assert names(tmp_path) == {"p.csv", "other.csv", without_lock[1], ".unfinished.notes"}


def test_remains_inside_a_folder_do_not_keep_it_from_being_replaced(tmp_path):
    write_folder(tmp_path / "m")
    (tmp_path / "m/.unfinished.1.x").mkdir()  # the number of a process may be given out again
    (tmp_path / "m/.unfinished.1.x/lock").touch()
    write_folder(tmp_path / "m")
    assert names(tmp_path / "m") == {"model", "report"}


def test_a_run_killed_between_its_two_renames_loses_no_folder(tmp_path, monkeypatch):
    folder = tmp_path / "m"
    write_folder(folder, text="old")
    rename = type(folder).rename

    def stop_at_the_second(path, target):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as killed:
        killed.setattr(type(folder), "rename", stop_at_the_second)
        killed.setattr("fairteach.data.output._remove_staging", lambda staging: None)
        with pytest.raises(KeyboardInterrupt):
            write_folder(folder)
    assert not folder.exists()
    require_replaceable(folder, OUTPUTS)
    assert (names(tmp_path), (folder / "model").read_text()) == ({"m"}, "old")
