import os

import pytest

from voxllr.runtime.files import replacing


def write(path, text):
    with replacing(path) as scratch:
        scratch.write_text(text)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write(file := tmp_path / "scores", "old")
    with pytest.raises(UnicodeError):
        write(file, "new\ud800")
    assert file.read_text() == "old" and list(tmp_path.iterdir()) == [file]


def test_a_private_file_stays_private_and_a_link_to_it_stays_a_link(tmp_path):
    (file := tmp_path / "scores").touch(0o600)
    (link := tmp_path / "latest").symlink_to(file)
    write(link, "new")
    assert link.is_symlink() and file.read_text() == "new" and file.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(pipe, "scores")
        assert reader.read() == "scores" and pipe.is_fifo()
