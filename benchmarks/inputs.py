"""Cutting clips, against the usual librosa script, and reading manifests of growing size."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import soundfile
import webrtcvad

from benchmarks.timing import print_table, real_data, seconds
from pdembed.audio import ClipRecipe, make_clip
from pdembed.corpora import RECIPES, read_corpus


def librosa_clip(path, vowel):
    """Cut the same clip and take its MFCCs. It has no energy detector, hash or pause spectrum."""
    sound, _ = librosa.load(path, sr=16_000)
    sound *= min(0.1 / np.sqrt(np.mean(sound**2)), 10 ** (18 / 20))
    sound *= min(1, 10 ** (-1 / 20) / np.abs(sound).max())
    pcm, vad, stretches = (sound * 32767).astype(np.int16), webrtcvad.Vad(2), []
    for at in range(0, len(pcm) - 479, 480):
        if vad.is_speech(pcm[at : at + 480].tobytes(), 16_000):
            start, end = max(at - 4000, 0), min(at + 4480, len(pcm))
            if stretches and start <= stretches[-1][1]:
                start = stretches.pop()[0]
            stretches.append((start, end))
    clip = sound[slice(*max(stretches, key=lambda each: each[1] - each[0]))]
    clip = clip[max(len(clip) - 32_000, 0) // 2 :][:32_000] if vowel else clip[:128_000]
    librosa.feature.mfcc(y=clip, sr=16_000, n_mfcc=13, n_fft=512, hop_length=160, n_mels=40)
    return clip


def time_clips(name, paths, vowel):
    def ours():
        return [make_clip(path, ClipRecipe(), vowel=vowel).waveform for path in paths]

    def theirs():
        return [librosa_clip(path, vowel) for path in paths]

    pairs = zip(ours(), theirs(), strict=True)
    same = sum(a.shape == b.shape and np.allclose(a, b, atol=1e-3) for a, b in pairs)
    audio = sum(soundfile.info(path).duration for path in paths)
    own, peer = seconds(ours), seconds(theirs)
    return {
        "Files": name,
        "Same clip": f"{same} of {len(paths)}",
        "pdembed, ms a file": 1000 * own / len(paths),
        "Times real time": audio / own,
        "librosa, ms a file": 1000 * peer / len(paths),
        "Speed-up": peer / own,
    }


def time_manifest(folder, n_rows):
    """Time a manifest of files that exist: a thousand, seen through many linked folders."""
    (folder / "audio").mkdir(parents=True)
    for number in range(1000):
        (folder / f"audio/{number}.wav").touch()
    for number in range(n_rows // 1000):
        (folder / str(number)).symlink_to("audio")
    speaker = np.arange(n_rows) // 10
    paths = [f"{row // 1000}/{row % 1000}.wav" for row in range(n_rows)]
    columns = {"path": paths, "speaker": speaker, "label": speaker % 2, "age": 40 + speaker % 50}
    pd.DataFrame(columns).assign(task="vowel", sex="F").to_csv(folder / "manifest.csv")
    return {"Rows": f"{n_rows:,}", "Seconds": seconds(partial(read_corpus, folder), repeats=1)}


def main():
    table = read_corpus([real_data() / name for name in ("ah", "svd", "voiced")])
    detectors = Counter(
        (
            row.corpus,
            row.task,
            "patients" if row.label else "controls",
            make_clip(row.path, RECIPES[row.recipe], vowel=row.task == "vowel").facts["detector"],
        )
        for row in table.itertuples()
    )
    headers = "Corpus", "Task", "Class", "Detector", "Clips"
    counts = [dict(zip(headers, (*key, n), strict=True)) for key, n in sorted(detectors.items())]
    print_table("Which detector found the speech", counts)

    with tempfile.TemporaryDirectory() as scratch:
        long = Path(scratch, "long.wav")
        excerpts = [soundfile.read(f)[0] for f in sorted(real_data().glob("mdvr_kcl_excerpts/*"))]
        soundfile.write(long, np.resize(np.concatenate(excerpts), 180 * 44_100), 44_100, "PCM_24")
        vowels = table.loc[table["corpus"] == "ah", "path"].tolist()
        rows = [
            time_clips("Ah: 3 s at 8 kHz", vowels, vowel=True),
            time_clips("3 minutes at 44.1 kHz", [long], vowel=False),
        ]
        print_table("File to clip", rows)
        sizes = [time_manifest(Path(scratch, str(n)), n) for n in (8_000, 100_000, 1_000_000)]
        print_table("Reading and checking a manifest", sizes)


if __name__ == "__main__":
    main()
