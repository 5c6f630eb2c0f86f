"""Network shares and Windows, with mocks."""

import errno
import os
import stat
import sys
from pathlib import Path

import filelock
import h5py
import pytest

import pdembed
from pdembed import CacheError
from pdembed.cache import access, journal
from pdembed.extraction import files


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_share_without_locks_or_folder_fsync_works(extract, manifest, cache, monkeypatch, code):
    fsync = os.fsync

    def only_files(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        fsync(descriptor)

    def no_lock(*args, **kwargs):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", only_files)
    monkeypatch.setattr(filelock, "FileLock", no_lock)
    extract(manifest)
    assert len(pdembed.load(cache)) == 8


def test_only_a_full_disk_is_told_to_free_space(cache):
    for code, full in ((errno.ENOSPC, True), (errno.EIO, False)):
        with pytest.raises(CacheError) as error, access.writing(cache):
            raise OSError(code, os.strerror(code))
        assert ("Free some space" in str(error.value)) == full


def test_a_journal_that_a_reader_holds_does_no_harm(extract, manifest, cache, monkeypatch):
    unlink = Path.unlink

    def held(path, **options):
        if path.suffix == ".journal" and path.name.startswith(cache.name + ".j") and path.exists():
            raise PermissionError(errno.EACCES, "in use")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", held)
    monkeypatch.setattr(journal, "BUSY_SECONDS", 0)
    table = pdembed.read_corpus(manifest)
    for rows in (table[:4], table):
        extract(rows)
    assert journal.beside(cache, "journal").exists()
    assert len(pdembed.load(cache)) == 8


def test_windows_times_do_not_vouch_for_a_file(extract, manifest, monkeypatch):
    extract(manifest)
    content_hash, read = files._content_hash, []
    monkeypatch.setattr(
        files, "_content_hash", lambda file: read.append(file) or content_hash(file)
    )
    monkeypatch.setattr(files, "sys", type(sys)("sys"))
    monkeypatch.setattr(files.sys, "platform", "win32", raising=False)
    extract(manifest)
    assert len(read) == 8


def test_a_row_that_points_past_the_vectors_is_damage(extract, manifest, cache):
    extract(manifest)
    with h5py.File(cache, "r+") as file:
        file["corpora/clinic/rows/_vector"][0] = 99
    with pytest.raises(CacheError, match="damaged"):
        pdembed.load(cache)
