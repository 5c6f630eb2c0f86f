import multiprocessing
import os
import signal
import sys
import time

import h5py
import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed import CacheError
from pdembed.cache import access, columns

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")
PATIENCE = 120  # Seconds: only a hang takes so long.

WRITER = """
import resource, signal, sys
import pdembed
from pdembed.extraction import engine, jobs

engine.COMMIT_SECONDS, jobs.JOB_SECONDS["cpu"] = 0, 2
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
try:
    options = {"precision": "float32", "device": "cpu", "progress": False}
    pdembed.extract(manifest, cache, backbone=backbone, **options)
    signal.pause()  # However slow the test is, there is still a process to signal.
except pdembed.CacheError as error:
    sys.exit(3 if "What it held is safe" in str(error) else 4)
except KeyboardInterrupt:
    sys.exit(2)
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, write_corpus, tiny_backbone):
    """A manifest, and the result of an undisturbed run."""
    folder = tmp_path_factory.mktemp("corpus")
    manifest = write_corpus(folder / "clinic", n_speakers=150)
    options = {"backbone": tiny_backbone, "precision": "float32", "device": "cpu"}
    return manifest, pdembed.extract(manifest, folder / "whole.h5", progress=False, **options)


@pytest.fixture
def start_writer(corpus, cache, tiny_backbone):
    """Start a process that commits after every clip, so that it is mostly committing."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pdembed.extraction.api", "pdembed.backbone.runner", "pytest"])

    processes = []

    def start(most_bytes=-1):
        names = {"manifest": corpus[0], "cache": cache, "backbone": tiny_backbone}
        process = context.Process(target=exec, args=(WRITER, names | {"most_bytes": most_bytes}))
        process.start()
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()


def stored(cache):
    return len(pdembed.load(cache)) if cache.exists() else 0


def wait_for_more(cache, count, process):
    deadline = time.monotonic() + PATIENCE
    while (now := stored(cache)) <= count:
        assert process.is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return now


def assert_start_of(whole, cache):
    data = pdembed.load(cache)
    pd.testing.assert_frame_equal(data.meta, whole.meta[: len(data)])
    for layer in data.layers:
        np.testing.assert_allclose(
            data.features(layer), whole.features(layer)[: len(data)], atol=1e-4
        )
    return len(data)


@posix
def test_thirty_kills_and_five_interrupts_harm_nothing(start_writer, corpus, cache, extract):
    manifest, whole = corpus
    rng, count = np.random.default_rng(0), 0
    to_send, too_late = [signal.SIGKILL] * 30 + [signal.SIGINT] * 5, 0
    while to_send:
        sent = to_send[0]
        if count > len(whole) - 60:
            cache.unlink()
            count = 0
        process = start_writer()
        seen = wait_for_more(cache, count, process)
        time.sleep(rng.uniform(0, 0.06))
        os.kill(process.pid, sent)
        process.join(PATIENCE)
        assert process.exitcode == (2 if sent == signal.SIGINT else -signal.SIGKILL)
        count = assert_start_of(whole, cache)
        assert count >= seen
        # Only a signal that stopped the writing counts.
        if count < len(whole):
            to_send.pop(0)
        else:
            too_late += 1
            assert too_late < 10
    extract(manifest, precision="float32", device="cpu")
    assert assert_start_of(whole, cache) == len(whole)
    assert {file.name for file in cache.parent.iterdir()} <= {"cache.h5", "cache.h5.lock"}


@posix
def test_a_full_disk_harms_nothing(start_writer, corpus, cache, extract):
    manifest, whole = corpus
    for most_bytes in (300, 20_000, 310_000, 400_000):
        process = start_writer(most_bytes)
        process.join(PATIENCE)
        assert process.exitcode == 3
        assert not cache.exists() or assert_start_of(whole, cache)
    assert 0 < stored(cache) < len(whole)
    extract(manifest, precision="float32", device="cpu")
    assert assert_start_of(whole, cache) == len(whole)


@posix
def test_readers_neither_block_a_writer_nor_see_half_a_commit(start_writer, corpus, cache):
    _, whole = corpus
    process = start_writer()
    wait_for_more(cache, 0, process)
    notebook = pdembed.load(cache)
    count = len(notebook)
    assert count < len(whole)
    while count < min(len(notebook) + 20, len(whole)):
        wait_for_more(cache, count, process)
        count = assert_start_of(whole, cache)
    np.testing.assert_allclose(notebook.features(), whole.features()[: len(notebook)], atol=1e-4)


def test_commits_during_its_decoding_do_not_make_a_load_start_again(
    extract, manifest, cache, monkeypatch
):
    expected, decode, decoded = extract(manifest).meta, columns._decode, []

    def decode_during_a_commit(stored):
        decoded.append(stored)
        assert len(decoded) < 100
        access.change(cache, lambda file: True)
        return decode(stored)

    monkeypatch.setattr(columns, "_decode", decode_during_a_commit)
    pd.testing.assert_frame_equal(pdembed.load(cache).meta, expected)
    assert decoded


def test_a_second_writer_is_told_why_not(extract, manifest, cache, monkeypatch):
    monkeypatch.setattr(access, "LOCK_WAIT_SECONDS", 0.1)
    with access.locked(cache), pytest.raises(CacheError, match="Another process is writing"):
        extract(manifest)
    assert len(extract(manifest)) == 8


def test_a_read_only_cache_loads_and_confirms_but_takes_nothing_new(
    extract, manifest, cache, monkeypatch, write_corpus, tmp_path
):
    extract(manifest)
    before = cache.read_bytes()
    cache.chmod(0o444)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write regardless.
    (manifest.parent / "p0/0.wav").touch()
    assert pdembed.load(cache).features().shape == extract(manifest).features().shape == (8, 32)
    with pytest.raises(CacheError, match="read-only"):
        extract(write_corpus(tmp_path / "other", seed=1))
    assert cache.read_bytes() == before


def cut_short(cache):
    cache.write_bytes(cache.read_bytes()[:50_000])


def other_hdf5(cache):
    with h5py.File(cache, "w") as file:
        file["results"] = [1, 2, 3]


def newer(cache):
    with h5py.File(cache, "r+") as file:
        file.attrs["format_version"] = access.FORMAT_VERSION + 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut_short, "is damaged"),
        (
            lambda cache: cache.write_bytes(cache.read_bytes().replace(b"p1/0.wav", b"p1/9.wav")),
            "is damaged",
        ),
        (lambda cache: cache.write_text("path,speaker\n"), "not a pdembed cache"),
        (other_hdf5, "not a pdembed cache"),
        (newer, "newer pdembed"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_named_and_left(
    extract, manifest, cache, spoil, message
):
    extract(manifest)
    spoil(cache)
    before = cache.read_bytes()
    for use in (
        lambda: pdembed.load(cache),
        lambda: extract(manifest),
        lambda: pdembed.remove(cache, speaker="p0"),
    ):
        with pytest.raises(CacheError, match=message):
            use()
    assert cache.read_bytes() == before


def test_damage_to_a_long_text_is_named(extract, manifest, cache):
    """Text of variable length has no checksum, so only decoding it can find the damage."""
    pd.read_csv(manifest).assign(remark="hoarse " * 100).to_csv(manifest, index=False)
    extract(manifest)
    cache.write_bytes(cache.read_bytes().replace(b"hoarse", b"ho\xffrse"))
    with pytest.raises(CacheError, match="is damaged"):
        pdembed.load(cache)


def test_a_changed_vector_is_never_returned(extract, manifest, cache):
    vector = extract(manifest).features(2)[5].tobytes()
    cache.write_bytes(cache.read_bytes().replace(vector, vector[::-1]))
    with pytest.raises(CacheError, match="is damaged"):
        pdembed.load(cache).features(2)
