"""Files that survive a crash, a full disk and a second user, and CSV that survives a spreadsheet."""

import csv
import errno
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from bsnn_lib import atomic
from bsnn_lib.atomic import locked, replacing, write, write_new
from bsnn_lib.teaching.files.spreadsheet import as_text, csv_line, csv_output, four_places, from_text

ANN, BOB, LAB = 61_001, 61_002, 61_000  # two users, and the group that they share
as_root = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can act as two users")


@contextmanager
def acting_as(user, groups):
    before = os.getgroups(), os.getegid(), os.umask(0o077)
    os.setgroups(groups), os.setegid(user), os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0), os.setgroups(before[0]), os.setegid(before[1]), os.umask(before[2])


@pytest.fixture
def shared():
    """Ann's model, which her group may change. pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        write(model := Path(folder, "model"), b"first")
        os.chown(model, ANN, LAB)
        model.chmod(0o660)
        with locked(Path(folder, "other")):  # Other users may be unable to read the library, so it is imported now.
            pass
        yield model


def access(file):
    return file.stat().st_uid, file.stat().st_gid, file.stat().st_mode & 0o777


@as_root
def test_colleagues_take_turns_with_a_shared_file(shared):
    write(shared, b"root")
    assert access(shared) == (ANN, LAB, 0o660)
    for user in ANN, BOB, ANN:
        with acting_as(user, [LAB]), locked(shared):
            write(shared, shared.read_bytes() + b"+")
        assert access(shared) == (user, LAB, 0o660)
    assert shared.read_bytes() == b"root+++"


@as_root
def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(shared):
    with acting_as(ANN, []):
        write(shared, b"second")
    assert access(shared) == (ANN, ANN, 0o600)


def test_a_new_version_keeps_the_attributes_but_not_the_date(tmp_path):
    write(file := tmp_path / "model", b"first")
    os.utime(file, (0, 0))
    try:
        os.setxattr(file, "user.note", b"kept")  # Linux stores access lists in the same way.
    except (AttributeError, OSError):
        pytest.skip("no extended attributes here")
    write(file, b"second")
    assert os.getxattr(file, "user.note") == b"kept" and file.stat().st_mtime > time.time() - 600


def test_the_lock_keeps_a_second_writer_waiting(tmp_path):
    (tmp_path / "link").symlink_to("model")
    with locked(tmp_path / "model"), pytest.raises(TimeoutError):
        locked(tmp_path / "link").acquire(blocking=False)


def test_the_content_is_on_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    file, flushed = tmp_path / "model", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append((os.fstat(descriptor).st_ino, file.exists())))
    write(file, b"content")
    assert flushed == [(file.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_the_next_save_clears_what_a_killed_one_left_and_nothing_else(tmp_path):
    saving = (
        "import runpy, sys, pathlib\nwith runpy.run_path(sys.argv[1])['replacing'](pathlib.Path('model')) as partial:"
    )
    saving += " partial.write_text('half'); print(flush=True); input()"
    command = [sys.executable, "-c", saving, atomic.__file__]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        write(tmp_path / "model", b"while the other one lives")
        assert len(list(tmp_path.glob(".partial-*"))) == 1
        other.kill()
    elsewhere, old, foreign = f".partial-00000000-{other.pid}-{'a' * 32}", f".partial-{'a' * 32}.bsnn", ".partial-notes"
    for name in elsewhere, old, foreign:
        (tmp_path / name).touch()
    for name in old, foreign:
        os.utime(tmp_path / name, (0, 0))
    write(tmp_path / "model", b"afterwards")
    assert {file.name for file in tmp_path.iterdir()} == {"model", elsewhere, foreign}


@pytest.mark.parametrize("save", [write, write_new])
def test_a_full_disk_is_reported_by_name_and_loses_nothing(save, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write(file := tmp_path / "scan.png", b"first")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: '.*scan\.png'"):
        save(file, b"second")
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == b"first"


def test_an_error_about_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), replacing(tmp_path / "answers"):
        (tmp_path / "absent").read_bytes()


def test_a_new_file_takes_a_free_name(tmp_path):
    files = [write_new(tmp_path / "scan.png", content) for content in (b"1", b"2", b"3")]
    assert {file.name: file.read_bytes() for file in files} == {
        "scan.png": b"1",
        "scan (2).png": b"2",
        "scan (3).png": b"3",
    }


def test_a_csv_file_declares_its_encoding_and_standard_output_does_not(tmp_path, capsys):
    labels = ["α", "字", "=A1", "007", "7", "'", "'a", "a,\r\nb"]
    for path in tmp_path / "answers.csv", None:
        with csv_output(path) as out:
            out.write(csv_line(*labels, four_places(0.5), -3))
    printed = capsys.readouterr().out
    assert (tmp_path / "answers.csv").read_bytes() == b"\xef\xbb\xbf" + printed.encode()
    [row] = csv.reader([printed])
    assert row == [*map(as_text, labels), "0.5000", "-3"] and list(map(from_text, row[:-2])) == labels
    assert [from_text(typed) for typed in ["'", "'a", "", "007"]] == ["'", "'a", "", "007"]


def test_answers_replace_only_answers_and_only_if_there_are_any(tmp_path):
    def answer(name, *lines):
        with csv_output(tmp_path / name) as out:
            out.writelines(map(csv_line, lines))

    (tmp_path / "scan.png").write_bytes(b"a picture")
    with pytest.raises(ValueError, match=r"scan\.png: exists and is no CSV"):
        answer("scan.png", "label", "a")
    answer("answers", "label", "a")
    answer("answers", "label", "b")
    with pytest.raises(ValueError, match="no answers"):
        answer("answers", "label")
    assert {file.name: file.read_text("utf-8-sig") for file in tmp_path.iterdir()} == {
        "scan.png": "a picture",
        "answers": "label\nb\n",
    }
