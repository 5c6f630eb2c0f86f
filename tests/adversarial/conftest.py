import numpy as np
import pandas as pd
import pytest
import soundfile

import pdembed
from pdembed.audio.decode import decode


@pytest.fixture(scope="session")
def shifted():
    """Make vectors whose first axis holds the disease, and whose others hold the corpus."""

    def make(n, prevalence=(0.5, 0.5), *, seed=0, dim=24, tasks=("vowel",)):
        rng = np.random.default_rng(seed)
        corpus = np.arange(n) % len(prevalence)
        label = (rng.random(n) < np.take(prevalence, corpus)).astype(int)
        speaker = np.repeat(np.arange(n), len(tasks))
        vectors = rng.normal(size=(len(speaker), dim)) + 4 * np.eye(dim)[1 + corpus[speaker]]
        vectors[:, 0] += 1.8 * label[speaker]
        meta = {
            "corpus": [f"c{number}" for number in corpus[speaker]],
            "speaker": [f"{seed}-{number}" for number in speaker],
            "label": label[speaker],
            "task": list(tasks) * n,
        }
        return pdembed.Embeddings.from_arrays(vectors, pd.DataFrame(meta))

    return make


@pytest.fixture(scope="session")
def voices():
    """Write synthetic vowels of 0.6 to 1.2 s. Patients' are breathy; corpus b's lack treble."""

    def write(folder, n, *, seed=0):
        rng = np.random.default_rng(seed)
        rows = []
        for number in range(n):
            label, rate = number % 2, (16_000, 8000)[number // 2 % 2]
            time = np.arange(int(rate * rng.uniform(0.6, 1.2))) / rate
            pitch = rng.uniform(110, 220)
            sound = sum(np.sin(2 * np.pi * pitch * k * time) / k for k in range(1, 15))
            sound += rng.normal(size=len(time)) * (0.003, 0.4)[label]
            path = folder / f"{seed}-{number}.wav"
            soundfile.write(path, 0.1 * sound, rate)
            audio_id = decode(path, rate).audio_id
            rows.append((path.stem, "ab"[rate == 8000], label, "vowel", str(path), audio_id))
        columns = ["speaker", "corpus", "label", "task", "path", "audio_id"]
        meta = pd.DataFrame(rows, columns=columns)
        data = pdembed.Embeddings.from_arrays(np.zeros((n, 1)), meta[columns[:4]])
        return data.assign(path=meta["path"], audio_id=meta["audio_id"])

    return write


@pytest.fixture(scope="session")
def vowels(voices, tmp_path_factory):
    return voices(tmp_path_factory.mktemp("vowels"), 48)
