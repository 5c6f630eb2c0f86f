"""Time the adversarial study on embeddings, and the networks' epochs against a plain loop.

python -m benchmarks.adversarial [study] [epochs] [segments] [--device cuda]
"""

import argparse
import tempfile
import time
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pdembed
from benchmarks.timing import print_table, seconds, synthetic_vectors
from pdembed.adversarial.layers import reverse_gradient
from pdembed.adversarial.spectrogram import NETWORKS

# Speakers in the four corpora of Ibarra et al.
PAPER_SPEAKERS = {"gita": 100, "neurovoz": 91, "german": 176, "czech": 100}
BATCH = 16


def block(dimensions, n_in, n_out, kernel, pool):
    convolution, norm, pooling = {
        1: (nn.Conv1d, nn.BatchNorm1d, nn.MaxPool1d),
        2: (nn.Conv2d, nn.BatchNorm2d, nn.MaxPool2d),
    }[dimensions]
    layers = [convolution(n_in, n_out, kernel, bias=False), norm(n_out), nn.ReLU()]
    return nn.Sequential(*layers, *([pooling(pool)] if pool else []), nn.Dropout(0.2))


class PlainTrunk(nn.Module):
    """The same networks from stock layers. The tests hold ours to their values and gradients."""

    def __init__(self, network):
        super().__init__()
        self.network = network
        self.width = 128 if network == "2d-cnn" else 32
        if network == "1d-cnn":
            sizes = [(1, 1, 32, 5, 6), (1, 32, 32, 11, 6), (1, 32, 64, 21, None)]
        else:
            sizes = [(2, 1, 32, 4, 3), (2, 32, 32, 9, 3)]
        self.blocks = nn.Sequential(*(block(*size) for size in sizes))
        if network == "time-cnn-lstm":
            self.lstm = nn.LSTM(128, 16, batch_first=True, bidirectional=True)

    def forward(self, segments):
        if self.network == "1d-cnn":
            values, attention = self.blocks(segments.mT.flatten(2)).chunk(2, dim=1)
            return (values * attention.softmax(2)).sum(2)
        features = self.blocks(segments.flatten(0, 1)[:, None]).flatten(1)
        if self.network == "2d-cnn":
            return features
        last = self.lstm(features.unflatten(0, segments.shape[:2]))[1][0]
        return last.transpose(0, 1).flatten(1)


def plain_epochs(network, segments, label, corpus, epochs, device):
    """The loop that most people would write, on segments that are already in memory."""
    trunk = PlainTrunk(network)
    detector, adversary = (
        nn.Sequential(nn.Linear(trunk.width, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, n))
        for n in (2, int(corpus.max()) + 1)
    )
    model = nn.ModuleList([trunk, detector, adversary]).to(device)
    optimiser, loss = torch.optim.SGD(model.parameters(), 0.1), nn.CrossEntropyLoss()
    loader = DataLoader(TensorDataset(segments, label, corpus), BATCH, shuffle=True)
    for _ in range(epochs):
        for batch in loader:
            x, y, c = (part.to(device) for part in batch)
            optimiser.zero_grad()
            features = trunk(x)
            total = loss(detector(features), y) + loss(adversary(reverse_gradient(features, 1)), c)
            total.backward()
            optimiser.step()


def time_epochs(device, n_recordings=64, epochs=1):
    """Time whole fits of ours, in turn with the peer.

    Each recording fills one sequence, so the peer pads nothing.
    """
    import soundfile

    from pdembed.audio.decode import decode

    # Once a large block has been freed, glibc keeps memory between steps: the peer's best case.
    torch.ones(7_000_000)
    rng = np.random.default_rng(0)
    number = np.arange(n_recordings)
    meta = pd.DataFrame({"speaker": number, "label": number % 2, "corpus": number // 2 % 4})
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{n}.wav" for n in number]
        for path in paths:
            soundfile.write(path, rng.uniform(-0.5, 0.5, 8 * 8820), 44_100)
        audio = [decode(path, 44_100) for path in paths]
        data = pdembed.Embeddings.from_arrays(
            np.zeros((n_recordings, 1)), meta.assign(task="vowel")
        )
        data = data.assign(path=paths, audio_id=[own.audio_id for own in audio])
        segments = torch.tensor(np.stack([pdembed.mel_segments(own.samples[:]) for own in audio]))
        cores = torch.get_num_threads()
        for threads, network in product(sorted({1, cores}), NETWORKS):
            torch.set_num_threads(threads)
            length = 7 if network == "time-cnn-lstm" else 1
            inputs = segments.reshape(-1, length, 65, 41)
            label, corpus = (
                torch.tensor(meta[name].to_numpy().repeat(7 // length))
                for name in ("label", "corpus")
            )
            model = pdembed.SpectrogramClassifier(network, epochs=epochs, device=device)
            jobs = [
                lambda model=model: model.fit(data),
                lambda given=(network, inputs, label, corpus): plain_epochs(*given, epochs, device),
            ]
            times = [[seconds(_finished(job), 1) for job in jobs] for _ in range(6)]
            ours, plain = np.median(times[1:], axis=0) / epochs
            rows.append(
                {
                    "network": network,
                    "threads": threads,
                    "pdembed (s)": ours,
                    "plain loop (s)": plain,
                    "ratio": plain / ours,
                }
            )
    title = (
        f"An adversarial epoch on {7 * n_recordings:,} segments, batch {BATCH}, float32, {device}"
    )
    print_table(title, rows)


def _finished(job):
    def run():
        job()
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    return run


def time_segments():
    import librosa

    samples = np.random.default_rng(0).uniform(-1, 1, 30 * 44_100).astype(np.float32)

    def with_librosa():
        pieces = librosa.util.frame(samples, frame_length=17_640, hop_length=8820, axis=0)
        options = {"n_fft": 2048, "hop_length": 441, "win_length": 1764, "n_mels": 65}
        powers = librosa.feature.melspectrogram(y=pieces, sr=44_100, **options)
        return [(db - db.mean()) / db.std() for db in map(librosa.power_to_db, powers)]

    ours, peer = (seconds(job, 5) for job in (lambda: pdembed.mel_segments(samples), with_librosa))
    row = {"pdembed (s)": ours, "librosa (s)": peer, "ratio": peer / ours}
    print_table("Mel segments of 30 s of audio", [row])


def study_data(n_clips=2600):
    """Synthetic vectors for the paper's 467 speakers, half vowels and half /pa-ta-ka/."""
    corpus = np.repeat(list(PAPER_SPEAKERS), list(PAPER_SPEAKERS.values()))
    speaker = np.arange(n_clips) % len(corpus)
    task = np.where(np.arange(n_clips) < n_clips // 2, "vowel", "ddk")
    meta = pd.DataFrame(
        {"corpus": corpus[speaker], "speaker": speaker, "label": speaker % 2, "task": task}
    )
    mean, std = (synthetic_vectors(meta, random_state=seed) for seed in (0, 1))
    return pdembed.Embeddings.from_arrays(mean, meta, std=std)


def time_study():
    data, rows = study_data(), []
    for n_jobs in (None, 2):
        start = time.perf_counter()
        study = pdembed.adversarial_study(data, n_jobs=n_jobs, progress=False)
        middle = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            study.save(folder)
        times = {"study (s)": middle - start, "report (s)": time.perf_counter() - middle}
        rows.append({"n_jobs": n_jobs} | times)
    title = (
        "adversarial_study on 2,600 clips of 1,536 values: 2 tasks, 4 corpora, 10 folds, 136 fits"
    )
    print_table(title, rows)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["study", "epochs", "segments"])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    parts = {
        "study": time_study,
        "epochs": lambda: time_epochs(options.device),
        "segments": time_segments,
    }
    for name in options.parts:
        parts[name]()


if __name__ == "__main__":
    main(None)
