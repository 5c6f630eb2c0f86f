import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from filelock import FileLock

import pdembed


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings."""
    if "PDEMBED_DATA" not in os.environ:
        pytest.skip("PDEMBED_DATA does not name a folder of real recordings")
    return Path(os.environ["PDEMBED_DATA"]).resolve()


@pytest.fixture(scope="session")
def real_cache(real_data, tmp_path_factory):
    """A cache of Ah, SVD and VOICED, which all of a run's processes share. Do not write to it."""
    folder = tmp_path_factory.getbasetemp()
    cache = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "voices.h5"
    sources = [real_data / "ah", *(real_data / name / "manifest.csv" for name in ("svd", "voiced"))]
    with FileLock(cache.with_name("making.lock")):
        if not cache.exists():
            import torch

            threads = torch.get_num_threads()
            torch.set_num_threads(os.cpu_count())  # The other processes are waiting for it too.
            pdembed.extract(sources, cache.with_name("draft.h5"), progress=False)
            torch.set_num_threads(threads)
            cache.with_name("draft.h5").rename(cache)
    return cache


@pytest.fixture(scope="session")
def real_embeddings(real_cache):
    return pdembed.load(real_cache)


@pytest.fixture(scope="session")
def make_backbone(tmp_path_factory):
    """Save a tiny checkpoint with random weights, biases and norms, and return its folder."""

    def make(model_type="wav2vec2", seed=0, **settings):
        import torch
        import transformers

        tiny = {
            "hidden_size": 32,
            "num_hidden_layers": 4,
            "num_attention_heads": 2,
            "intermediate_size": 48,
            "conv_dim": (16,) * 7,
            "num_conv_pos_embeddings": 16,
            "num_conv_pos_embedding_groups": 4,
        }
        torch.manual_seed(seed)
        config = transformers.AutoConfig.for_model(model_type, **tiny | settings)
        model = transformers.AutoModel.from_config(config)
        for parameter in model.parameters():
            parameter.data += 0.15 * torch.randn_like(parameter)
        folder = tmp_path_factory.mktemp(model_type)
        model.save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def tiny_backbone(make_backbone):
    return make_backbone()


@pytest.fixture(scope="session")
def write_voice():
    """Write a synthetic buzz that differs with the seed."""

    def write(path, seed, seconds=0.6, rate=16000):
        rng, time = np.random.default_rng(seed), np.arange(int(seconds * rate)) / rate
        pitch = rng.uniform(100, 250)
        buzz = sum(rng.random() / k * np.sin(2 * np.pi * k * pitch * time) for k in range(1, 12))
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.2 * buzz + rng.normal(0, 0.005, len(time)), rate)
        return path

    return write


@pytest.fixture(scope="session")
def write_corpus(write_voice):
    """Write synthetic recordings with a manifest, and return the manifest's path."""

    def write(folder, n_speakers=4, tasks=("vowel", "read"), seed=0):
        rows = [
            {
                "path": f"p{speaker}/{number}.wav",
                "speaker": f"p{speaker}",
                "label": speaker % 2,
                "task": task,
                "sex": "FM"[speaker // 2 % 2],
                "age": 50 + (speaker + 7 * seed) % 30,
            }
            for speaker in range(n_speakers)
            for number, task in enumerate(tasks)
        ]
        for number, row in enumerate(rows):
            write_voice(folder / row["path"], [seed, number])
        pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
        return folder / "manifest.csv"

    return write


@pytest.fixture
def manifest(tmp_path, write_corpus):
    """A corpus named clinic: four speakers with a vowel and a reading each."""
    return write_corpus(tmp_path / "clinic")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache.h5"


@pytest.fixture
def extract(cache, tiny_backbone):
    """`pdembed.extract` with the tiny backbone and this test's cache."""
    return partial(pdembed.extract, cache=cache, backbone=tiny_backbone, progress=False)


@pytest.fixture
def embedded(monkeypatch):
    """The lengths of the clips that reach the backbone during a test."""
    from pdembed.backbone.runner import Backbone

    lengths, call = [], Backbone.__call__

    def counting(self, waveforms):
        lengths.extend(map(len, waveforms))
        return call(self, waveforms)

    monkeypatch.setattr(Backbone, "__call__", counting)
    return lengths
