"""Files of format 1, built from literal values. Every later release must pass this unchanged."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pdembed
from pdembed.backbone.identity import BackboneIdentity

BACKBONE = {"name": "tiny", "revision": "r1", "fingerprint": "abc", "n_layers": 1, "dim": 2}
HEADER = {
    "format": 1,
    "written_by": "0.1.0",
    "threshold_": 0.75,
    "classes_": [0, 1],
    "n_features_in_": 2,
    "feature_names_in_": None,
    "backbone_": BACKBONE,
    "recipes_": {"clinic": {"stitch": True, "gate_percentiles": [65.0, 35.0]}},
    "routes_": ["vowel"],
    "corpora_": ["clinic"],
}
HASHES = {
    "hashes/train": [2393813815940217633, 16601254041147176074],
    "hashes/validation": [],
    "hashes/adapt": [2011221870121868279],
}


@pytest.fixture
def data():
    meta = pd.DataFrame(
        {"corpus": ["clinic", "clinic", "new"], "speaker": ["p1", "p2", "p1"], "task": "vowel"}
    )
    means = np.array([[[1, 0], [5, 2]], [[0, 0], [0, 2]], [[1, 0], [5, 2]]])
    data = pdembed.Embeddings.from_arrays(means, meta, std=np.full(means.shape, np.e))
    data = data.assign(audio_id=["a" * 32, "b" * 32, "0123456789abcdef" * 2])
    return replace(data, backbone=BackboneIdentity(**BACKBONE))


def load(path, header, weights):
    arrays = {key: np.array(values, np.uint64) for key, values in HASHES.items()}
    arrays |= {f"weights/{key}": values for key, values in weights.items()}
    text = json.dumps(HEADER | header).encode()
    np.savez(path / "model.npz", pdembed_model=np.frombuffer(text, np.uint8), **arrays)
    return pdembed.load_model(path / "model.npz")


def test_the_default_head(data, tmp_path):
    params = {"layers": None, "stats": None, "C": None, "rescale": False, "recalibrate": False}
    params |= {"balance": True, "centre": True, "lean": True, "smooth": True}
    header = {
        "head": "HeadClassifier",
        "params": params,
        "layers_": [0, 1],
        "stats_": ["mean", "std"],
    }
    shared = [0.5, 0, 0, 0]
    numbers = {
        "coef": [[[1, -1, 2, 0], shared], [shared, shared]],
        "centre": [[[1, 1, 0.5, 0], [2, 0, 0, 0]], [[2, 0, 0, 0], [2, 0, 0, 0]]],
        "intercept": [[0.25, -1], [-1, -1]],
        "size": [[24, 0], [0, 0]],
        "unlabelled": [[1, 0], [0, 0]],
        "validated": [[0, 0], [0, 0]],
        "lean": [[0.5, 0], [0, 0]],
        "vowel/own": [[1, -1]],
        "vowel/shared": shared,
    }
    weights = {key: np.array(values, np.float32) for key, values in numbers.items()}
    weights |= {"corpora": ["clinic"], "vowel/left_out": [False], "vowel/joined": [False]}
    head = load(tmp_path, header, weights)
    np.testing.assert_allclose(head.decision_function(data), [3.25, 0.25, -0.5], atol=1e-6)
    assert head.predict(data).tolist() == [1, 0, 0]
    assert head.seen(data).tolist() == [True, False, True]
    assert head.adapted_on(data).tolist() == [False, True, False]
    assert head.recipes_ == {"clinic": pdembed.ClipRecipe(stitch=True, gate_percentiles=(65, 35))}
    assert "no statistics for the vowels of new" in head.notes(data)[0]


def test_the_papers_head(data, tmp_path):
    params = {"random_state": 7777, "layers": None, "stats": None, "learning_rate": 0.001}
    params |= {"batch_size": 64, "max_epochs": 10, "patience": 2, "dropout": 0.2}
    header = {"head": "PaperHeadClassifier", "params": params, "layers_": [1], "stats_": ["mean"]}
    head = load(tmp_path, header, {"vowel": np.array([2, 1, 0, 1, 1, -1, 0.5], np.float32)})
    np.testing.assert_allclose(head.decision_function(data), [2.5, -3.5, 2.5], atol=1e-4)
