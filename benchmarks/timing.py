"""What the benchmarks share: timers, tables and inputs."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import pdembed
from pdembed.audio.facts import N_MFCC, N_PAUSE_BANDS
from pdembed.audio.prints import PRINT_BYTES
from pdembed.backbone.checkpoint import find_checkpoint
from pdembed.backbone.identity import DEFAULT_BACKBONE, STATS
from pdembed.cache.store import layer_bits
from pdembed.cache.writer import Writer
from pdembed.embeddings.vectors import PRINT, layer_name

BUILD = Path(__file__).parents[1] / "build"

# Speakers, patients, vowel clips and other clips in the calibration paper's Table 2.
PAPER_CORPORA = {
    "neurovoz": (107, 52, 837, 855),
    "ewa_db": (630, 92, 630, 5040),
    "ipvs": (65, 28, 397, 334),
    "mdvr_kcl": (37, 16, 0, 73),
    "ah": (81, 40, 81, 0),
}


def seconds(job, repeats=3):
    """Return the median wall time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def print_table(title, rows):
    """Print a list of dicts as a Markdown table."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)]
    lines += [[_cell(row.get(column, "")) for column in columns] for row in rows]
    print(
        f"\n### {title}\n",
        *("| " + " | ".join(line) + " |" for line in lines),
        sep="\n",
        flush=True,
    )


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


def real_data():
    """Return the folder of real recordings."""
    if "PDEMBED_DATA" not in os.environ:
        raise SystemExit("Set PDEMBED_DATA to the folder of real recordings.")
    return Path(os.environ["PDEMBED_DATA"]).resolve()


def real_embeddings(**options):
    """Return Ah, SVD and VOICED, embedded once into the build folder."""
    data = real_data()
    sources = [data / "ah", data / "svd/manifest.csv", data / "voiced/manifest.csv"]
    voices = pdembed.extract(sources, BUILD / "voices.h5", progress=False, **options)
    # SVD's visit 139 holds an electroglottograph in place of the voice.
    return voices[~voices.meta["path"].str.contains(r"[\\/]139-")]


def paper_sized_meta(scale=1):
    """Return a synthetic table with Table 2's shape: 8,247 clips of 920 speakers, times scale."""
    rng = np.random.default_rng(0)
    tables = []
    for corpus, counts in PAPER_CORPORA.items():
        n_speakers, n_patients, n_vowels, n_other = (count * scale for count in counts)
        speaker = np.append(np.arange(n_vowels), np.arange(n_other)) % n_speakers
        label = (rng.permutation(n_speakers) < n_patients).astype(float)
        tables.append(
            pd.DataFrame(
                {
                    "corpus": corpus,
                    "speaker": [f"s{number}" for number in speaker],
                    "task": ["vowel"] * n_vowels + ["read"] * n_other,
                    "sex": rng.choice(["F", "M"], n_speakers)[speaker],
                    "age": rng.normal(60 + 6 * label, 9).round()[speaker],
                    "label": label[speaker],
                }
            )
        )
    return pd.concat(tables, ignore_index=True)


def synthetic_vectors(meta, dim=768, random_state=0):
    """Return noise with a corpus offset, a speaker offset and a weak trace of the label."""
    rng = np.random.default_rng(random_state)
    vectors = rng.standard_normal((len(meta), dim), np.float32)
    for columns in (["corpus"], ["corpus", "speaker"]):
        group = meta.groupby(columns).ngroup().to_numpy()
        vectors += rng.standard_normal((group.max() + 1, dim), np.float32)[group]
    direction = np.random.default_rng(0).standard_normal(dim, np.float32)
    vectors += 0.1 * meta["label"].to_numpy(np.float32)[:, None] * direction
    return vectors


def synthetic_cache(name, meta, layers=range(13)):
    """Write a cache of synthetic vectors for these rows into the build folder, once."""
    path, draft = BUILD / f"{name}.h5", BUILD / f"{name}.unfinished.h5"
    if path.exists():
        return path
    BUILD.mkdir(exist_ok=True)
    draft.unlink(missing_ok=True)
    recipes = dict.fromkeys(meta["corpus"].unique(), pdembed.ClipRecipe())
    writer = Writer(draft, find_checkpoint(DEFAULT_BACKBONE).identity, recipes)
    rng, base = np.random.default_rng(0), synthetic_vectors(meta)
    noise = rng.standard_normal((16384, base.shape[1]), np.float32)
    for start in range(0, len(meta), 4096):
        rows = meta[start : start + 4096]
        size, number = len(rows), start + np.arange(len(rows))
        ids = [f"{each:032x}" for each in number]
        facts = dict.fromkeys(["clip_start", "clip_end", "clip_duration"], 2.0) | {
            "detector": "webrtc",
            "source_rate": 16000,
            "source_duration": rng.uniform(2, 9, size),
            "source_level": rng.normal(-25, 3, size),
            "speech_duration": 2.0,
            "source_missing": 0.0,
            "sound": np.where(rows["task"] == "vowel", "vowel", "speech"),
            "audio_id": ids,
            "recording_id": ids,
            "precision": "bfloat16",
            "key": number,
            "layers": layer_bits(layers),
        }
        matrices = {
            layer_name(layer, stat): base[number] + noise[rng.permutation(len(noise))[:size]]
            for layer in layers
            for stat in STATS
        }
        matrices["mfcc"] = base[number, : 2 * N_MFCC]
        matrices["pause_spectrum"] = rng.standard_normal((size, N_PAUSE_BANDS))
        matrices[PRINT] = rng.integers(256, size=(size, PRINT_BYTES), dtype=np.uint8)
        paths = [f"/synthetic/{each}.wav" for each in ids]
        rows = rows.assign(path=paths, _file_hash=ids, _file_stamp=number + 1, _vector=number)
        writer.store(rows.assign(recipe="default", _position=-1), pd.DataFrame(facts), matrices)
    return draft.rename(path)
