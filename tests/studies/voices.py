"""Synthetic corpora for the studies' tests."""

import numpy as np
import pandas as pd

import pdembed


def speakers(corpora="abc", n=40, tasks=("vowel", "read", "read"), seed=0):
    """Return clips of speakers whose label has nothing to do with their sex or age."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(
        {
            "corpus": corpus,
            "speaker": f"s{number}",
            "label": number % 2,
            "sex": "FM"[number // 2 % 2],
        }
        for corpus in corpora
        for number in range(n)
    )
    people["age"] = rng.integers(55, 70, len(people))
    return people.merge(
        pd.DataFrame({"task": tasks, "item": map(str, range(len(tasks)))}), how="cross"
    )


def embedded(meta, signal=1.0, seed=0, *, shared=True, labels=None):
    """Return two layers of noise; the first four columns, or a corpus's own, carry the label."""
    rng = np.random.default_rng(seed)
    speaker, corpus = (
        meta.groupby(keys).ngroup().to_numpy() for keys in (["corpus", "speaker"], "corpus")
    )
    X = rng.normal(size=(len(meta), 2, 16)) + rng.normal(size=(len(meta), 1, 16))[speaker]
    X += rng.normal(size=(len(meta), 1, 16))[corpus]
    carriers = np.arange(16) // 4 == (0 * corpus if shared else corpus)[:, None]
    X += signal * (meta["label"].fillna(0).to_numpy()[:, None] * carriers)[:, None]
    return pdembed.Embeddings.from_arrays(X, meta if labels is None else meta.assign(label=labels))
