"""Wav2Vec2, Whisper, Praat and eGeMAPS on the real corpora; and Whisper against transformers."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

import pdembed
from benchmarks.extraction import (
    RECIPE,
    as_array,
    pooled,
    time_pdembed,
    worst_cosine,
    write_workload,
)
from benchmarks.timing import print_table, real_embeddings, seconds
from pdembed.audio import SAMPLE_RATE, make_clip
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.evaluation.metrics import auroc

WHISPER = "openai/whisper-tiny"
SETS = {
    "Ah": {"corpus": "ah"},
    "SVD vowels": {"corpus": "svd", "task": "vowel"},
    "SVD read": {"task": "read"},
    "VOICED": {"corpus": "voiced"},
}


class Reference:
    """Whisper's encoder in transformers. Both ways pool only the frames of the clip itself."""

    def __init__(self):
        folder = find_checkpoint(WHISPER).folder
        self.encoder = transformers.WhisperModel.from_pretrained(folder).encoder.eval()
        self.extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)

    def _mel(self, clip, **options):
        return self.extractor(
            clip, sampling_rate=SAMPLE_RATE, return_tensors="pt", **options
        ).input_features

    @torch.inference_mode()
    def padded(self, clip):
        states = self.encoder(self._mel(clip), output_hidden_states=True).hidden_states
        return pooled(torch.cat(states)[:, : (len(clip) // 160 + 1) // 2])

    @torch.inference_mode()
    def unpadded(self, clip):
        encoder, gelu = self.encoder, torch.nn.functional.gelu
        frames = gelu(encoder.conv2(gelu(encoder.conv1(self._mel(clip, padding=False))))).mT
        states = [frames + encoder.embed_positions.weight[: frames.shape[1]]]
        for layer in encoder.layers:
            states.append(layer(states[-1], None))
        return pooled(torch.cat([*states[:-1], encoder.layer_norm(states[-1])]))


def whisper_speed(reference, folder):
    table = write_workload(Path(folder), "mixed", 1, synthetic=False)
    data, took, _ = time_pdembed(table, folder, {"backbone": WHISPER}, 3)
    duration, rows = data.meta["clip_duration"].sum(), []
    for way in (reference.unpadded, reference.padded):
        vectors = []

        def embed(way=way, vectors=vectors):
            clips = (make_clip(path, RECIPE, vowel=False).waveform for path in table["path"])
            vectors.append(list(map(way, clips)))

        peer = seconds(embed)
        rows.append(
            {
                "transformers": way.__name__,
                "its times real time": duration / peer,
                f"pdembed's, in {data.meta['precision'][0]}": duration / took,
                "ratio": peer / took,
                "worst cosine": f"{worst_cosine(as_array(data), vectors[0]):.5f}",
            }
        )
    print_table(f"{WHISPER}, on clips of 1-8 s", rows)


def accuracy(data):
    row = {}
    for name, wanted in SETS.items():
        result = pdembed.cross_evaluate(None, data.select(**wanted), n_rounds=50)
        row[name] = f"{float(result.auroc):.2f} / {result.matched['auroc']:.2f}"
    vowels, across = data.select(task="vowel"), []
    for corpus in vowels.people.corpora:
        target = vowels.select(corpus=corpus)
        head = pdembed.HeadClassifier().fit(vowels.exclude(corpus=corpus))
        matched = pdembed.evaluate(head, target, n_rounds=50).matched["auroc"]
        across.append([auroc(target.y, head.scores(target)), matched])
    return row | {"Across": "{:.2f} / {:.2f}".format(*np.mean(across, axis=0))}


def main():
    meta, reference, rows = real_embeddings().meta, Reference(), []

    def measured(name, make):
        start = time.perf_counter()
        data = make()
        took = time.perf_counter() - start
        rows.append({"features": name} | accuracy(data) | {"seconds": took})
        return data

    def padded(data):
        X = np.array([reference.padded(data.clip(row)) for row in range(len(data))])
        wrapped = pdembed.Embeddings.from_arrays(X[:, :, 0], data.meta, std=X[:, :, 1])
        return replace(wrapped, backbone=data.backbone)

    with tempfile.TemporaryDirectory() as folder:
        whisper_speed(reference, folder)

        def extract(name, **options):
            return pdembed.extract(meta, Path(folder, name), progress=False, **options)

        data = measured("Wav2Vec2", lambda: extract("wav2vec2", layers=range(5)))
        whisper = measured("Whisper", lambda: extract("whisper", backbone=WHISPER))
        measured("Whisper, padded", lambda: padded(whisper))
        measured("Praat", lambda: pdembed.acoustic_features(data, progress=False))
        measured("eGeMAPS", lambda: pdembed.acoustic_features(data, "egemaps", progress=False))
    print_table(f"AUROC / matched AUROC, and the time for {len(meta)} recordings", rows)


if __name__ == "__main__":
    main()
