import os
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import pdembed
from pdembed.backbone import hardware
from pdembed.cli import main
from pdembed.extraction import cluster, jobs

# A killed worker leaves its sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


def assert_same(a, b):
    pd.testing.assert_frame_equal(a.meta, b.meta)
    pd.testing.assert_frame_equal(a.skipped, b.skipped)
    np.testing.assert_allclose(a.features(), b.features(), atol=1e-4)


def test_the_command_gives_the_one_process_result(
    client, extract, write_corpus, tmp_path, tiny_backbone, embedded
):
    manifest, spread = write_corpus(tmp_path / "clinic", n_speakers=12), tmp_path / "spread.h5"
    (manifest.parent / "p5/0.wav").write_text("not audio")
    arguments = ["extract", manifest, "--cache", spread, "--backbone", tiny_backbone]
    assert (
        main(
            [
                *map(str, arguments),
                "--precision",
                "float32",
                "--scheduler",
                client.scheduler.address,
            ]
        )
        == 0
    )
    assert not embedded
    assert_same(pdembed.load(spread), extract(manifest, precision="float32"))
    assert set(client.run(lambda: cluster._load.cache_info().misses).values()) == {1}


def test_each_worker_claims_a_gpu_of_its_own(client, tmp_path):
    names = (f"{tmp_path.name}-{os.getpid()}-a", f"{tmp_path.name}-{os.getpid()}-b")
    assert sorted(client.run(lambda: hardware.claim_gpu(names)[0]).values()) == [0, 1]


def test_a_study_on_the_cluster_gives_the_same_tables(
    client, extract, write_corpus, tmp_path, cache
):
    extract([write_corpus(tmp_path / f"c{seed}", 14, seed=seed) for seed in range(2)])
    study = ["study", str(cache), "--target", "c1", "--head", "paper", "--out"]
    assert main([*study, str(tmp_path / "here")]) == 0
    before = len(client.cluster.scheduler.transition_log)
    assert main([*study, str(tmp_path / "there"), "--scheduler", client.scheduler.address]) == 0
    assert len(client.cluster.scheduler.transition_log) > before
    tables = sorted((tmp_path / "here").rglob("*.csv"))
    assert tables
    for table in tables:
        twin = tmp_path / "there" / table.relative_to(tmp_path / "here")
        pd.testing.assert_frame_equal(pd.read_csv(table), pd.read_csv(twin), atol=1e-4)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_worker_killed_halfway_loses_nothing(
    client, extract, write_corpus, tmp_path, monkeypatch
):
    manifest = write_corpus(tmp_path / "clinic", n_speakers=30)
    expected = extract(manifest, precision="float32")
    monkeypatch.setitem(jobs.JOB_SECONDS, "cpu", 4.0)
    victim, submit, submitted = min(client.run(os.getpid).values()), client.submit, []

    def submit_and_kill(*args, **kwargs):
        submitted.append(submit(*args, **kwargs))
        if len(submitted) == 16:
            os.kill(victim, signal.SIGKILL)
        return submitted[-1]

    monkeypatch.setattr(client, "submit", submit_and_kill)
    data = extract(manifest, cache=tmp_path / "spread.h5", precision="float32", client=client)
    assert_same(data, expected)
    assert victim not in client.run(os.getpid).values()
