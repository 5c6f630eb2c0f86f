import os
import shutil

import numpy as np
import pytest

from pdembed.cache import journal
from pdembed.cache.journal import FileView, beside


class Crash(BaseException):
    pass


def scribble(view, expected, rng):
    """Make the same random writes to a view and to plain bytes."""
    for _ in range(rng.integers(1, 8)):
        start, data = rng.integers(32, len(expected) + 9000), rng.bytes(rng.integers(1, 20000))
        expected += bytes(max(start - len(expected), 0))
        expected[start : start + len(data)] = data
        view.seek(int(start))
        view.write(data)


def body(path):
    with FileView(path) as view:
        size = view.seek(0, os.SEEK_END)
        view.seek(32)
        return view.read(size - 32)


@pytest.mark.parametrize("seed", range(10))
def test_a_view_acts_as_a_file_and_touches_nothing_until_it_commits(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "file"
    path.write_bytes(old := rng.bytes(rng.integers(40, 50000)))
    expected = bytearray(old)
    with FileView(path) as view:
        scribble(view, expected, rng)
        view.seek(0)
        assert view.read(len(expected)) == expected
        assert path.read_bytes() == old
        view.commit()
    assert path.read_bytes()[32:] == expected[32:]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("seed", range(5))
def test_a_crash_in_any_write_leaves_the_old_or_the_new_file(tmp_path, monkeypatch, seed):
    path, write_at, outcomes = tmp_path / "file", journal._write_at, set()
    for crash_at in range(100):
        rng, calls = np.random.default_rng(seed), iter(range(1000))
        path.write_bytes(old := rng.bytes(60000))
        new = bytearray(old)

        def torn_write(file, offset, data, calls=calls, crash_at=crash_at):
            crashes = next(calls) == crash_at
            write_at(file, offset, data[: len(data) // 2] if crashes else data)
            if crashes:
                raise Crash

        with FileView(path) as view, monkeypatch.context() as patch:
            scribble(view, new, rng)
            patch.setattr(journal, "_write_at", torn_write)
            try:
                view.commit()
                break
            except Crash:
                pass
        seen = body(path)
        outcomes.add("new" if seen == new[32:] else "old" if seen.startswith(old[32:]) else "torn")
        with FileView(path) as view:
            view.recover()
        assert path.read_bytes()[32:] == seen
    assert outcomes == {"old", "new"}


def test_a_journal_is_not_applied_to_another_file(tmp_path, monkeypatch):
    path, other = tmp_path / "file", tmp_path / "other"
    path.write_bytes(bytes(20000))
    other.write_bytes(b"x" * 30000)
    monkeypatch.setattr(FileView, "_overwrite_pages", lambda self: None)
    with FileView(path) as view:
        view.seek(100)
        view.write(b"change")
        view.commit()
    assert b"change" in body(path)
    shutil.copy(other, path)
    with FileView(path) as view:
        view.recover()
    assert path.read_bytes() == other.read_bytes()
    assert not beside(path, "journal").exists()
