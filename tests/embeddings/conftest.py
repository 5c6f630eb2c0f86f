import numpy as np
import pandas as pd
import pytest

from pdembed import Embeddings


@pytest.fixture
def make_data():
    """Three clips a speaker, whose one feature is the row's number."""

    def make(n_speakers=40, n_patients=20, corpus="a", **columns):
        speaker = np.repeat(np.arange(n_speakers), 3)
        meta = {
            "corpus": corpus,
            "speaker": [f"s{number}" for number in speaker],
            "label": (speaker < n_patients).astype(int),
            "task": ["vowel", "read", "ddk"] * n_speakers,
        }
        return Embeddings.from_arrays(
            np.arange(len(speaker))[:, None], pd.DataFrame(meta | columns)
        )

    return make
