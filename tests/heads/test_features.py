import gc

import numpy as np
import pytest

from pdembed.heads import Rows, features


def by_hand(data, layers):
    mean, std = (
        np.mean([data.features(layer, stat) for layer in layers], axis=0)
        for stat in ("mean", "std")
    )
    return np.hstack([mean, np.log(std)])


@pytest.mark.parametrize("remembered_bytes", [0, 3000, 1 << 29])
def test_any_order_of_reads_gives_the_average_by_hand(clips, monkeypatch, remembered_bytes):
    monkeypatch.setattr(features, "REMEMBERED_BYTES", remembered_bytes)
    data, rng = clips() + clips("b"), np.random.default_rng(0)
    for number in range(40):
        part = data[rng.integers(3 + 3 * number, size=rng.integers(30))]
        layers = [(0, 1, 2), (0, 1, 2), (0, 1, 2), (1, 4), (3,)][rng.integers(5)]
        X = Rows.of(part).features(layers, ("mean", "std"), log_std=True)
        np.testing.assert_allclose(X, by_hand(part, layers), atol=1e-6)
        X[:] = np.nan


def test_what_is_remembered_goes_with_the_data(clips):
    gc.collect()
    data, before = clips(), len(features._memories)
    Rows.of(data).features((0, 1), ("mean",))
    assert len(features._memories) == before + 1
    del data
    gc.collect()
    assert len(features._memories) == before
