from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed.backbone.identity import BackboneIdentity


def clips(
    corpus="a",
    n_speakers=24,
    *,
    tasks=("vowel", "vowel", "read"),
    patient_share=0.5,
    signal=2.0,
    column=0,
    offset=0.0,
    dim=12,
    n_layers=4,
    first=0,
    seed=0,
):
    """Synthetic clips with a speaker offset. The label moves one column, the next if not vowels."""
    rng = np.random.default_rng([seed, first, *corpus.encode()])
    speaker = np.repeat(np.arange(n_speakers), len(tasks))
    meta = pd.DataFrame(
        {
            "corpus": corpus,
            "speaker": [f"s{first + number}" for number in speaker],
            "task": list(tasks) * n_speakers,
            "label": (speaker < patient_share * n_speakers).astype(int),
        }
    )
    means, stds = rng.normal(0, 0.5, (2, len(meta), n_layers + 1, dim))
    means += rng.normal(size=(n_speakers, 1, dim))[speaker] + offset
    moved = column + (meta["task"] != "vowel").to_numpy(int)
    means[np.arange(len(meta)), :, moved] += signal * meta["label"].to_numpy()[:, None]
    data = pdembed.Embeddings.from_arrays(means, meta, std=np.exp(stds))
    return replace(
        data.assign(audio_id=[f"{corpus}-{first}-{seed}-{row}" for row in range(len(meta))]),
        backbone=BackboneIdentity(
            name="tiny", revision="", fingerprint="abc", n_layers=n_layers, dim=dim
        ),
        recipes={corpus: pdembed.ClipRecipe()},
    )


@pytest.fixture(name="clips")
def clips_fixture():
    return clips


@pytest.fixture(params=["HeadClassifier", "PaperHeadClassifier"])
def head(request):
    return getattr(pdembed, request.param)()
